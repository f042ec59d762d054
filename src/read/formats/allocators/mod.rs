//! The profiles of native allocators and of gperftools: stacks of addresses, and then the process's mappings.

pub mod cpu;
pub mod heap;
mod stacks;
mod symbols;
