//! Threads that come as registers and memory: from a live process, or from its core file.
//!
//! Each source makes a `ProcessImage`, whose stacks the `Dumper` then unwinds and names. Where the process runs
//! Python or Go, that language's own stacks are read from its memory too.

pub mod core;
mod dumper;
mod evidence;
mod futex;
mod goroutines;
mod image;
mod language;
#[cfg_attr(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))), path = "elsewhere.rs")]
pub mod live;
mod notes;
mod pages;
mod python;
mod registers;

/// Reads arbitrary bytes as the memory of a Python process and of a Go process.
#[cfg(fuzzing)]
pub fn read_arbitrary_memory(bytes: &[u8]) {
    python::read_arbitrary(bytes);
    goroutines::read_arbitrary(bytes);
}

/// The running processes to take dumps of.
pub struct ProcessChoice {
    /// A thread's id stands for its process.
    pub pids: Vec<i32>,
    pub with_descendants: bool,
}
