//! Traces: events of either format, and on those the filters, pairing, the size budget and the durations.

mod budget;
mod durations;
mod event;
mod filter;
mod format;
pub mod json;
mod judge;
mod nesting;
mod options;
mod pairs;
pub mod perfetto;
mod prescan;
mod rows;
mod stats;
mod strip;
mod verdicts;

pub use durations::{DurationQuery, Durations, LongSlice};
pub use event::{Event, EventVisitor, Role, dotnet_sample_kind, thread_track};
pub use filter::Filter;
pub use format::read_events;
pub use nesting::{Clipped, Nesting, Slice, Step};
pub use options::{KeepDumps, Strip};
pub use pairs::{Pair, Pairing};
pub use rows::NameRow;
pub use stats::{Share, Stats};
