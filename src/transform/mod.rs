//! The steps that reshape stacks on their way from a reader to a sink.

mod extract;
mod pattern;
mod python_syntax;
mod steps;

pub use extract::Extract;
pub use pattern::{Pattern, PatternOptions};
pub use steps::{FrameTest, Rename, Step, Steps};
