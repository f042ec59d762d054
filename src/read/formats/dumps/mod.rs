//! Thread dumps.

pub mod asyncio;
pub mod coredumpctl;
pub mod eu_stack;
pub mod faulthandler;
pub mod gdb;
pub mod go;
pub mod groups;
pub mod java;
pub mod lldb;
pub mod py_spy;
mod text;
