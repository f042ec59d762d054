//! What a recording holds: its metrics, and its weight by label, by module, by function and over time.

use std::cmp::Reverse;

use ahash::HashMap;
use indexmap::IndexMap;

use super::functions::By;
use super::timeline::{self, Part};
use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::profile::{
    Collector, FrameId, Frames, Id, LabelSetId, Memo, Metric, MetricId, NodeId, Profile, Sample, Samples, Scale,
    StoredSample, Tables, Tally, Tree, Weight,
};

/// Names with their weights: heaviest first, and ties by name.
pub type Shares<'a> = Vec<(&'a [u8], Weight)>;

const MIN_JOINED: usize = 1 << 15;

#[derive(Default)]
pub struct Inventory {
    scale: Option<Scale>,
    by_metric: Vec<Tally>,
    /// The rest is in the chosen metric.
    pub total: Tally,
    by_labels: Vec<Weight>,
    by_leaf: Vec<Weight>,
    /// The timeline shows only leaves. So one stack stands for all with its leaf, and memory follows the functions.
    timed: Samples,
    first_stacks: Memo<FrameId, NodeId>,
}

impl Collector for Inventory {
    fn add(&mut self, tables: &Tables, tree: &Tree, node: NodeId, sample: &Sample) -> Result<()> {
        let is_chosen = sample.metric.is_chosen();
        let tally = match self.scale {
            Some(scale) if is_chosen => sample.tally.scaled(scale)?,
            _ => sample.tally,
        };
        entry(&mut self.by_metric, sample.metric.id)?.add(tally)?;
        if !is_chosen {
            return Ok(());
        }
        let leaf = tree.frame(node);
        self.total.add(tally)?;
        *entry(&mut self.by_labels, sample.labels)? += tally.weight;
        *entry(&mut self.by_leaf, leaf)? += tally.weight;
        if sample.time.is_none() {
            return Ok(());
        }
        let node = self.first_stacks.get_or(tables.frames.by_text(leaf), || Ok(node))?;
        self.timed.push(StoredSample::new(node, &Sample { tally, labels: LabelSetId::default(), ..*sample }))
    }
}

fn entry<T: Clone + Default>(table: &mut Vec<T>, id: impl Id) -> Result<&mut T> {
    TABLE_ENTRIES.extend_to(table, id.index() + 1, T::default())?;
    Ok(&mut table[id.index()])
}

fn weighed<K: Id>(table: &[Weight]) -> impl Iterator<Item = (K, Weight)> {
    (0..).map(K::from_index).zip(table.iter().copied()).filter(|(_, weight)| !weight.is_zero())
}

fn shares<'a>(weights: impl IntoIterator<Item = (&'a [u8], Weight)>) -> Shares<'a> {
    let mut sums = HashMap::<&[u8], Weight>::default();
    for (name, weight) in weights {
        *sums.entry(name).or_default() += weight;
    }
    let mut shares = Vec::from_iter(sums);
    shares.sort_unstable_by_key(|&(name, weight)| (Reverse(weight), name));
    shares
}

impl Inventory {
    pub fn new(scale: Option<Scale>) -> Inventory {
        Inventory { scale, timed: Samples::joining(MIN_JOINED, timeline::MIN_STEPS), ..Inventory::default() }
    }
}

impl Profile<Inventory> {
    /// The chosen metric first, and then the others as first seen.
    pub fn metrics(&self) -> Vec<(&Metric, Tally)> {
        let tally = |id: MetricId| self.weights.by_metric.get(id.index()).copied().unwrap_or_default();
        let mut metrics = Vec::from_iter(self.tables.metrics.iter().map(|(id, metric)| (metric, tally(id))));
        metrics.sort_by_key(|(metric, _)| !metric.is_chosen);
        metrics
    }

    /// Each key as first seen, with its values.
    pub fn labels(&self) -> Vec<(&[u8], Shares<'_>)> {
        let mut by_key = IndexMap::<&[u8], Shares<'_>>::new();
        for (set, weight) in weighed(&self.weights.by_labels) {
            for (key, value) in self.tables.labels_of(set).filter(|(_, value)| !value.is_empty()) {
                by_key.entry(key).or_default().push((value, weight));
            }
        }
        by_key.into_iter().map(|(key, values)| (key, shares(values))).collect()
    }

    /// By the self weight of their frames, for which `name` gives a module, say.
    pub fn leaves_by(&self, name: impl Fn(&Frames, FrameId) -> Option<&[u8]>) -> Shares<'_> {
        shares(
            weighed(&self.weights.by_leaf)
                .filter_map(|(leaf, weight)| Some((name(&self.tables.frames, leaf)?, weight))),
        )
    }

    pub fn modules(&self) -> Shares<'_> {
        self.leaves_by(|frames, leaf| By::Module.origin(frames, leaf))
    }

    pub fn timeline(&self) -> Vec<Part<'_>> {
        timeline::parts(&self.weights.timed, &self.tree, &self.tables.frames)
    }
}
