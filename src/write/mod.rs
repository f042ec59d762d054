//! Profiles in the formats that other programs read.

pub mod flame;
pub mod folded;
pub mod pprof;
pub mod pstats;
pub mod speedscope;
