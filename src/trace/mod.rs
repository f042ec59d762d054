//! Traces in Chrome's JSON and Perfetto's protobuf: reading, filtering, pairing and nesting their events, fitting them
//! to a size, and adding up their durations.
//!
//! The functions that every event passes through are forced inline where the compiler declines. Without that, here and
//! in the layers below, `trace-top` runs 31% more instructions on protobuf, and `trace-strip` 29% more on JSON.

mod budget;
mod diff;
mod durations;
mod event;
mod filter;
pub mod json;
mod nesting;
mod pairs;
pub mod perfetto;
mod phase;
mod prescan;
mod stats;
mod strip;

pub use diff::{NameChange, SliceDiff};
pub use durations::{DurationQuery, Durations, LongSlice, NameStats};
pub use event::{
    ArgumentPath, Event, EventVisitor, Role, add_arguments, argument_path, dotnet_sample_kind, fingerprint,
    read_events, thread_track,
};
pub use filter::Filter;
pub use nesting::{Clipped, Nesting, NestingEvent, Slice};
pub use pairs::{Pair, Pairing, Payload, PayloadWords};
pub use phase::Phase;
pub use stats::{Stats, Volume};
pub use strip::{KeepDumps, StripOptions};
