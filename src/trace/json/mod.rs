//! Chrome's JSON traces: reading their events, stripping them, and merging several.

mod document;
mod ends;
mod event;
mod merge;
mod strip;
pub mod system_trace;

pub use document::{Visitor, walk};
pub use event::JsonEvent;
pub use merge::merge;
pub use strip::{find_cut, write};
