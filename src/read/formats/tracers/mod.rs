//! Dynamic tracers, which add up stacks themselves and print each with its count.

pub mod bpftrace;
pub mod dtrace;
mod keys;
pub mod stap;
