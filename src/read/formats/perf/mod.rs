//! Linux perf.

pub mod data;
mod event;
mod facts;
pub mod script;
