//! Threads that come as registers and memory: from a live process, or from its core file.
//!
//! Each source makes a `ProcessImage`, whose stacks the `Dumper` then unwinds and names.

pub mod core;
mod dumper;
mod evidence;
mod futex;
mod image;
#[cfg_attr(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))), path = "elsewhere.rs")]
pub mod live;
mod registers;
