//! The user's choices, applied between a reader and a sink: names, the selection of samples, and the steps.

mod extract;
mod facts;
mod label_filter;
mod merger;
mod metric_choice;
mod naming;
mod pattern;
mod python_syntax;
mod ranks;
mod roots;
mod sample_count;
mod select;
mod steps;
mod streamer;

pub use extract::Extract;
pub use facts::Fact;
pub use label_filter::{KeysSeen, LabelFilter};
pub use merger::Merger;
pub use metric_choice::MetricOffer;
pub use naming::{Namer, Naming, Spelling, Symbol};
pub use pattern::{Pattern, PatternOptions, literal_pattern};
pub use ranks::{Rank, RankChoice};
pub use roots::Root;
pub use sample_count::{SampleCount, SampleCounts};
pub use select::{Counts, Select, Selection};
pub use steps::{FrameTest, Rename, Step, Steps};
pub use streamer::Streamer;
