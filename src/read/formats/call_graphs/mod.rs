//! Profiles that hold calls, from which stacks are estimated.

pub mod callgrind;
mod marshal;
pub mod pstats;
