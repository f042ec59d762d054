//! Perfetto's protobuf traces. Only the fields that are needed are decoded, and the rest are copied as they are.

mod clocks;
mod decoder;
mod event;
mod ftrace;
mod numbers;
mod profiles;
mod rewrite;
mod stream;
mod strip;
mod system;
mod track_event;
mod tracks;

pub use decoder::read_events;
pub use ftrace::TextMarks;
pub use profiles::{StackFrame, StackProfiles};
pub use stream::is_trace;
pub use strip::{find_cut, write};
