//! Linux perf.

mod event;
pub mod script;
