//! Chrome trace events: their fields, the filters, pairing, memory dumps and the size budget.

mod budget;
mod document;
mod durations;
mod event;
mod filter;
mod memory_dumps;
mod pairs;
mod prescan;
mod slices;
mod stats;
mod strip;
mod target;

pub use document::{Visitor, walk};
pub use durations::{DurationQuery, Durations, LongSlice, NameRow};
pub use event::Event;
pub use filter::Filter;
pub use memory_dumps::KeepDumps;
pub use slices::{Edge, Flaws, Timeline};
pub use stats::{Share, Stats};
pub use strip::Strip;
