//! The code behind stackpipe's twelve filters for stacks, thread dumps and traces.
//!
//! The tools are the product. This library gives each binary its `main`, and the tests a way to run `stackcollapse`
//! without starting a process.

// A few items serve only the reader of live processes, which is built only for Linux.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

mod analysis;
pub mod cli;
mod dump;
#[cfg(fuzzing)]
pub mod fuzz;
mod io;
mod json;
mod native;
mod profile;
mod proto;
mod read;
mod report;
mod symbol;
mod trace;
mod transform;
mod view;
mod write;
