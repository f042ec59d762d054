//! The readers, with one file or folder for each format, grouped by family.

pub mod allocators;
pub mod apple;
pub mod caliper;
pub mod call_graphs;
pub mod call_trees;
pub mod class_histogram;
pub mod dumps;
pub mod firefox;
pub mod folded;
pub mod jfr;
pub mod perf;
pub mod pprof;
pub mod process;
pub mod speedscope;
pub mod trace;
pub mod tracemalloc;
pub mod tracers;
pub mod v8;
