//! What `fold-info` reports: a recording's metrics, and its weight by label, by module, by function and over time.

use std::cmp::Reverse;

use ahash::HashMap;
use indexmap::IndexMap;

use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::profile::{
    By, Collector, FinishedTree, FrameId, FrameNameId, Frames, Id, LabelSetId, Memo, Metric, MetricId, Nanos, NodeId,
    Profile, Sample, Samples, Scale, StoredSample, Tables, Tally, Tree, Weight,
};

/// Names with their weights, heaviest first. Ties are sorted by name.
pub type Shares<'a> = Vec<(&'a [u8], Weight)>;

const MIN_COMPACTED_ROWS: usize = 1 << 15;

#[derive(Default)]
pub struct Inventory {
    scale: Option<Scale>,
    by_metric: Vec<Tally>,
    /// This field and those below it count only the chosen metric.
    pub total: Tally,
    by_labels: Vec<Weight>,
    by_leaf: Vec<Weight>,
    /// The timeline shows only leaf functions. So one stack stands for all stacks with its leaf, and memory grows only
    /// with the number of functions.
    timed: Samples,
    first_stacks: Memo<FrameNameId, NodeId>,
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
        let node = self.first_stacks.get_or(tables.frames.name_id(leaf), || Ok(node))?;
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
        Inventory { scale, timed: Samples::compacting(MIN_COMPACTED_ROWS, MIN_STEPS), ..Inventory::default() }
    }
}

impl Profile<Inventory> {
    /// Returns the chosen metric, and then the others in the order first seen.
    pub fn metrics(&self) -> Vec<(&Metric, Tally)> {
        let tally = |id: MetricId| self.weights.by_metric.get(id.index()).copied().unwrap_or_default();
        let mut metrics = Vec::from_iter(self.tables.metrics.iter().map(|(id, metric)| (metric, tally(id))));
        metrics.sort_by_key(|(metric, _)| !metric.is_chosen);
        metrics
    }

    /// Returns each label key in the order first seen, with the weight of each of its values.
    pub fn labels(&self) -> Vec<(&[u8], Shares<'_>)> {
        let mut by_key = IndexMap::<&[u8], Shares<'_>>::new();
        for (set, weight) in weighed(&self.weights.by_labels) {
            for (key, value) in self.tables.labels_of(set).filter(|(_, value)| !value.is_empty()) {
                by_key.entry(key).or_default().push((value, weight));
            }
        }
        by_key.into_iter().map(|(key, values)| (key, shares(values))).collect()
    }

    /// Adds up the self weight of the frames by the name that `name` gives them, such as their module.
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
        timeline_parts(&self.weights.timed, &self.tree, &self.tables.frames)
    }
}

/// The timeline has ten to fifteen parts of a round length. A part is a whole number of steps, whose length is a power
/// of ten. The recording has at most this many steps.
const MAX_STEPS: i64 = 1000;
/// A recording has at least this many steps, unless it is very short.
pub const MIN_STEPS: i64 = 101;
const MIN_PARTS: i64 = 10;
const STEPS_PER_PART: [i64; 17] = [100, 80, 60, 50, 40, 30, 25, 20, 15, 10, 8, 6, 5, 4, 3, 2, 1];

pub struct Part<'a> {
    pub start: Nanos,
    pub length: Nanos,
    pub weight: Weight,
    /// The name of the leaf with most weight, and that weight.
    pub hottest: Option<(&'a [u8], Weight)>,
}

/// Returns the parts in time order. There are none if no sample has a time.
fn timeline_parts<'a>(samples: &Samples, tree: &FinishedTree, frames: &'a Frames) -> Vec<Part<'a>> {
    let Some(span) = &samples.span else { return Vec::new() };
    let first = span.start.max(0);
    let last = (span.end - 1).max(0);
    let count = |length: i64| last / length - first / length + 1;
    let mut step = 1;
    while count(step) > MAX_STEPS {
        step *= 10;
    }
    let length = STEPS_PER_PART.map(|steps| steps * step).into_iter().find(|&length| count(length) >= MIN_PARTS);
    let length = length.unwrap_or(step);
    let mut leaves = vec![HashMap::<_, Weight>::default(); count(length).max(MIN_PARTS) as usize];
    for sample in samples.rows() {
        let leaf = frames.name_id(tree.frame(sample.node));
        for (number, weight) in sample.spread(length).filter(|(_, weight)| !weight.is_zero()) {
            *leaves[(number - first / length) as usize].entry(leaf).or_default() += weight;
        }
    }
    let part = |(leaves, number): (HashMap<_, Weight>, i64)| Part {
        start: Nanos::new((number * length).into()),
        length: Nanos::new(length.into()),
        weight: leaves.values().copied().sum(),
        hottest: leaves
            .into_iter()
            .map(|(leaf, weight)| (frames.text(leaf), weight))
            .min_by_key(|&(name, weight)| (Reverse(weight), name)),
    };
    leaves.into_iter().zip(first / length..).map(part).collect()
}
