//! What is known of a run's inputs as a whole.

use super::Nanos;

#[derive(Clone, Default)]
pub struct Recording {
    /// As first read.
    pub formats: Vec<&'static str>,
    /// From the first sample that was kept to the last. Where samples have no times, it is what the input says.
    pub length: Option<Nanos>,
    pub has_times: bool,
    /// When it began, since the Unix epoch.
    pub date: Option<Nanos>,
}
