//! What the ids in stacks and samples stand for.
//!
//! What a sample's input knows of it. A whole set is interned, so that a sample carries four bytes.
//!
//! The things that a recording measures: perf's events, pprof's sample types, a table's columns.

use ahash::RandomState;
use indexmap::IndexSet;

use super::{Frames, Id, Interner, StrId, Unit, id_type};
use crate::io::{Result, limits};

#[derive(Default)]
pub struct Tables {
    pub frames: Frames,
    pub strings: Interner<StrId>,
    pub labels: LabelSets,
    pub metrics: Metrics,
}

impl Tables {
    /// Each label's key and value.
    pub fn labels_of(&self, set: LabelSetId) -> impl Iterator<Item = (&[u8], &[u8])> + Clone {
        self.labels.get(set).labels.iter().map(|label| (self.strings.get(label.key), self.strings.get(label.value)))
    }

    /// The first value of a key.
    pub fn label(&self, set: LabelSetId, key: &[u8]) -> Option<&[u8]> {
        self.labels_of(set).find(|label| label.0 == key).map(|label| label.1)
    }

    /// Whether a run that streams should start them afresh.
    pub fn is_large(&self) -> bool {
        self.frames.is_large() || self.strings.is_large() || self.labels.is_large()
    }

    /// Makes every id void but those of metrics.
    pub fn forget(&mut self) {
        *self = Tables { metrics: std::mem::take(&mut self.metrics), ..Tables::default() };
    }
}

id_type! {
    /// The default is the empty set.
    pub LabelSetId
}

/// The keys that formats share. Tags have keys of their own.
pub mod keys {
    pub const PROCESS: &[u8] = b"process";
    pub const PID: &[u8] = b"pid";
    pub const THREAD: &[u8] = b"thread";
    pub const TID: &[u8] = b"tid";
    pub const CPU: &[u8] = b"cpu";
    pub const STATE: &[u8] = b"state";
    pub const FILE: &[u8] = b"file";
    pub const RANK: &[u8] = b"rank";

    /// The keys whose values say which process or thread a sample is from, and so differ from run to run.
    pub const OF_TASKS: [&[u8]; 5] = [PROCESS, PID, THREAD, TID, FILE];
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Label {
    pub key: StrId,
    pub value: StrId,
    /// Set, perhaps to the empty text, where the input holds the value as a number.
    pub unit: Option<StrId>,
}

/// How a format's own tools write the root frame that says whose a stack is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum RootStyle {
    /// Blanks are written `_`, and ids may follow.
    Process,
    /// As it is, and ids may follow.
    Thread,
    /// Like `Thread`, and only there if ids are asked for.
    WithIdsOnly,
    /// Blanks are written `_`.
    MapKey,
    /// As it is.
    Title,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct LabelSet {
    /// The names that the format puts above a stack, outermost first.
    pub roots: Vec<(RootStyle, StrId)>,
    /// A key may repeat.
    pub labels: Vec<Label>,
}

pub struct LabelSets(IndexSet<LabelSet, RandomState>);

impl Default for LabelSets {
    fn default() -> LabelSets {
        LabelSets(IndexSet::from_iter([LabelSet::default()]))
    }
}

impl LabelSets {
    pub fn intern(&mut self, set: &LabelSet) -> Result<LabelSetId> {
        limits::TABLE_ENTRIES.intern(&mut self.0, set).map(LabelSetId::from_index)
    }

    pub fn get(&self, id: LabelSetId) -> &LabelSet {
        &self.0[id.index()]
    }

    pub(super) fn is_large(&self) -> bool {
        self.0.len() > 1 << 14
    }
}

id_type!(pub MetricId);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Metric {
    pub name: Vec<u8>,
    pub unit: Option<Unit>,
    /// Its values are the run's weights.
    pub is_chosen: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum MetricNeed {
    None,
    /// A fault in its values is passed over.
    Optional,
    /// Its values are the run's weights.
    #[default]
    Chosen,
}

/// What a reader gets for a metric that it declares.
#[derive(Clone, Copy, Default)]
pub struct DeclaredMetric {
    pub id: MetricId,
    pub need: MetricNeed,
}

impl DeclaredMetric {
    pub fn is_needed(self) -> bool {
        self.need != MetricNeed::None
    }

    pub fn is_chosen(self) -> bool {
        self.need == MetricNeed::Chosen
    }
}

#[derive(Default)]
pub struct Metrics(IndexSet<Metric, RandomState>);

impl Metrics {
    pub fn intern(&mut self, metric: Metric) -> Result<MetricId> {
        limits::TABLE_ENTRIES.intern(&mut self.0, &metric).map(MetricId::from_index)
    }

    /// The name of the chosen metric, unless it has none to speak of or the inputs differ in it.
    pub fn chosen_name(&self) -> Option<&[u8]> {
        let mut names = self.0.iter().filter(|metric| metric.is_chosen).map(|metric| &metric.name[..]);
        names.next().filter(|&name| name != b"weight" && names.next().is_none())
    }

    /// As first seen.
    pub fn iter(&self) -> impl Iterator<Item = (MetricId, &Metric)> {
        self.0.iter().enumerate().map(|(index, metric)| (MetricId::from_index(index), metric))
    }
}
