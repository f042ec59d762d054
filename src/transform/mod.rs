//! The user's choices, applied between a reader and a sink: names, the selection of samples, and the steps.

mod label_filter;
mod merger;
mod metric_choice;
mod naming;
mod own_code;
mod pattern;
mod ranks;
mod select;
mod sinks;
mod steps;

pub use label_filter::{KeysSeen, LabelFilter};
pub use merger::{Merger, Reshaper};
pub use metric_choice::MetricOffer;
pub use naming::{Namer, Naming};
pub use own_code::OwnCode;
pub use pattern::{Pattern, PatternOptions, literal_pattern};
pub use ranks::{Rank, RankChoice};
pub use select::{Counts, InputFact, Root, Select, Selection, is_root_frame_of};
pub use sinks::{SampleCount, SampleCounts, Streamer};
pub use steps::{Extract, FrameTest, HIDDEN, Rename, StackEntry, Step, Steps};
