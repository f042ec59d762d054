//! Linux perf.

mod event;
mod facts;
pub mod script;
