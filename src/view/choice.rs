//! What the user has picked. Each part has its flag in `fold-filter`.

use std::ops::Range;

use super::store::{FunctionId, KeptSample, LabelId, NO_TIME, Store};
use crate::profile::{Id, Metric, MetricId};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Focus,
    Hide,
    Ignore,
}

impl Step {
    pub fn name(self) -> &'static str {
        match self {
            Step::Focus => "focus",
            Step::Hide => "hide",
            Step::Ignore => "ignore",
        }
    }
}

#[derive(Clone, Default, PartialEq)]
pub struct Choice {
    /// `None` is the one that was chosen on reading.
    pub metric: Option<MetricId>,
    /// A sample must have all of them.
    pub labels: Vec<LabelId>,
    /// In nanoseconds.
    pub time: Option<Range<i64>>,
    pub steps: Vec<(Step, FunctionId)>,
    /// Stacks start at their leaves.
    pub is_bottom_up: bool,
}

impl Choice {
    /// The samples of its metric and labels, each with the weight that it has within the range of time.
    pub fn samples<'s>(&self, store: &'s Store) -> impl Iterator<Item = (&'s KeptSample, f64)> + use<'s> {
        let is_picked =
            |(index, metric): (usize, &Metric)| self.metric.map_or(metric.is_chosen, |picked| picked.index() == index);
        let metrics = Vec::from_iter(store.metrics.iter().enumerate().map(is_picked));
        let sets =
            Vec::from_iter(store.label_sets.iter().map(|set| self.labels.iter().all(|label| set.contains(label))));
        let time = self.time.clone();
        let kept =
            store.samples.iter().filter(move |sample| metrics[sample.metric.index()] && sets[sample.labels.index()]);
        kept.map(move |sample| (sample, time.as_ref().map_or(sample.weight, |time| weight_within(sample, time))))
    }
}

/// A slice is clipped, and a sample with no time is in every range.
pub fn weight_within(sample: &KeptSample, range: &Range<i64>) -> f64 {
    match sample.duration {
        _ if sample.time == NO_TIME => sample.weight,
        0 if range.contains(&sample.time) => sample.weight,
        0 => 0.0,
        duration => {
            let inside = (sample.time + duration).min(range.end) - sample.time.max(range.start);
            sample.weight * inside.max(0) as f64 / duration as f64
        }
    }
}
