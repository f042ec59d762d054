//! What the user has picked. Each part has its flag in `fold-filter`.

use std::ops::Range;

use crate::profile::{FrameId, Id, LabelId, LiveProfile, Metric, MetricId, Scale, StoredSample};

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
pub struct Picks {
    /// `None` is the one that was chosen on reading.
    pub metric: Option<MetricId>,
    /// A sample must have all of them.
    pub labels: Vec<LabelId>,
    /// In nanoseconds.
    pub time: Option<Range<i64>>,
    pub steps: Vec<(Step, FrameId)>,
    /// Stacks start at their leaves.
    pub is_bottom_up: bool,
}

impl Picks {
    /// The samples of its metric and labels, each with the weight that it has within the range of time.
    pub fn samples<'s>(&self, profile: &'s LiveProfile) -> impl Iterator<Item = (&'s StoredSample, f64)> + use<'s> {
        let is_picked =
            |(index, metric): (usize, &Metric)| self.metric.map_or(metric.is_chosen, |picked| picked.index() == index);
        let metrics = Vec::from_iter(profile.metrics.iter().enumerate().map(is_picked));
        let sets =
            Vec::from_iter(profile.label_sets.iter().map(|set| self.labels.iter().all(|label| set.contains(label))));
        let time = self.time.clone();
        let kept = profile
            .samples
            .rows()
            .iter()
            .filter(move |sample| metrics[sample.metric.index()] && sets[sample.labels.index()]);
        let factor = profile.settings.scale.map_or(1.0, Scale::to_f64);
        kept.map(move |sample| {
            (sample, sample.weight.to_f64() * factor * time.as_ref().map_or(1.0, |time| sample.share_within(time)))
        })
    }

    /// Likewise, less those that a step drops.
    pub fn kept_samples<'s>(
        &self,
        profile: &'s LiveProfile,
    ) -> impl Iterator<Item = (&'s StoredSample, f64)> + use<'s> {
        let tree = &profile.tree;
        let mut is_dropped = Vec::new();
        for &(step, function) in self.steps.iter().filter(|(step, _)| *step != Step::Hide) {
            is_dropped.resize(tree.len(), false);
            let mut has_it = vec![false; tree.len()];
            for node in tree.nodes() {
                has_it[node.index()] = tree.frame(node) == function || has_it[tree.parent(node).index()];
                is_dropped[node.index()] |= has_it[node.index()] == (step == Step::Ignore);
            }
        }
        self.samples(profile).filter(move |(sample, _)| {
            is_dropped.is_empty() || !is_dropped[profile.exact[sample.node.index()].by_text.index()]
        })
    }

    /// By function.
    pub fn hidden(&self, profile: &LiveProfile) -> Vec<bool> {
        let mut is_hidden = vec![false; profile.frames.len()];
        for &(_, function) in self.steps.iter().filter(|(step, _)| *step == Step::Hide) {
            is_hidden[function.index()] = true;
        }
        is_hidden
    }
}
