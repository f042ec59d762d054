//! Thread dumps.

pub mod eu_stack;
pub mod faulthandler;
pub mod gdb;
pub mod go;
pub mod jstack;
pub mod lldb;
mod mutex;
pub mod py_spy;
