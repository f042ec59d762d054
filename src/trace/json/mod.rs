//! Chrome's JSON traces: reading their events, writing those that stay, and joining several.

mod document;
mod ends;
mod event;
mod memory_dumps;
mod merge;
mod open_begins;
mod strip;
mod target;

pub use document::{SYSTEM_TRACE_KEY, SYSTEM_TRACE_UNREAD, Visitor, skip_system_trace, walk};
pub use event::JsonEvent;
pub use merge::merge;
pub use strip::{find_cut, write};
