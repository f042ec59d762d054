//! What a recording holds: its metrics, and its weight by label, by module, by function and over time.

use std::cmp::Reverse;

use ahash::HashMap;
use indexmap::IndexMap;

use super::timeline::Timeline;
use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::profile::{Collector, FrameId, Id, LabelSetId, Metric, NodeId, Sample, Scale, Tables, Tally, Tree, Weight};
use crate::symbol::basename;

/// Names with their weights: heaviest first, and ties by name.
pub type Shares<'a> = Vec<(&'a [u8], Weight)>;

#[derive(Default)]
pub struct Inventory {
    scale: Option<Scale>,
    by_metric: Vec<Tally>,
    /// The rest is in the chosen metric.
    pub total: Weight,
    by_labels: Vec<Weight>,
    by_leaf: Vec<Weight>,
    pub timeline: Timeline,
}

impl Collector for Inventory {
    fn add(&mut self, tables: &Tables, tree: &Tree, node: NodeId, sample: &Sample) -> Result<()> {
        let is_chosen = tables.metrics.get(sample.metric).is_chosen;
        let tally = match self.scale {
            Some(scale) if is_chosen => sample.tally.scaled(scale)?,
            _ => sample.tally,
        };
        entry(&mut self.by_metric, sample.metric)?.add(tally)?;
        if !is_chosen {
            return Ok(());
        }
        let leaf = tree.frame(node);
        self.total = self.total.checked_add(tally.weight)?;
        *entry(&mut self.by_labels, sample.labels)? += tally.weight;
        *entry(&mut self.by_leaf, leaf)? += tally.weight;
        match sample.time {
            Some(time) => self.timeline.add(time, sample.duration, tables.frames.by_text(leaf), tally.weight),
            None => Ok(()),
        }
    }
}

fn entry<T: Clone + Default>(table: &mut Vec<T>, id: impl Id) -> Result<&mut T> {
    TABLE_ENTRIES.extend_to(table, id.index() + 1, T::default())?;
    Ok(&mut table[id.index()])
}

fn weighed<K: Id>(table: &[Weight]) -> impl Iterator<Item = (K, Weight)> {
    table
        .iter()
        .enumerate()
        .filter(|(_, weight)| !weight.is_zero())
        .map(|(index, &weight)| (K::from_index(index), weight))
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
        Inventory { scale, ..Inventory::default() }
    }

    /// The chosen metric first, and then the others as first seen.
    pub fn metrics<'a>(&self, tables: &'a Tables) -> Vec<(&'a Metric, Tally)> {
        let with_tally = tables
            .metrics
            .iter()
            .map(|(id, metric)| (metric, self.by_metric.get(id.index()).copied().unwrap_or_default()));
        let mut metrics = Vec::from_iter(with_tally);
        metrics.sort_by_key(|(metric, _)| !metric.is_chosen);
        metrics
    }

    /// Each key as first seen, with its values.
    pub fn labels<'a>(&self, tables: &'a Tables) -> Vec<(&'a [u8], Shares<'a>)> {
        let mut by_key = IndexMap::<&[u8], Shares<'_>>::new();
        for (set, weight) in weighed::<LabelSetId>(&self.by_labels) {
            for (key, value) in tables.labels_of(set).filter(|(_, value)| !value.is_empty()) {
                by_key.entry(key).or_default().push((value, weight));
            }
        }
        by_key.into_iter().map(|(key, values)| (key, shares(values))).collect()
    }

    /// By self weight.
    pub fn modules<'a>(&self, tables: &'a Tables) -> Shares<'a> {
        shares(
            weighed(&self.by_leaf)
                .filter_map(|(leaf, weight)| Some((basename(tables.frames.parts(leaf).module?), weight))),
        )
    }

    /// By self weight.
    pub fn functions<'a>(&self, tables: &'a Tables) -> Shares<'a> {
        shares(weighed::<FrameId>(&self.by_leaf).map(|(leaf, weight)| (tables.frames.name(leaf), weight)))
    }
}
