//! The tables that give the ids in a sample their meaning: frames, labels and metrics.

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
    /// Returns the key and the value of each label in a set.
    pub fn labels_of(&self, set: LabelSetId) -> impl Iterator<Item = (&[u8], &[u8])> + Clone {
        self.labels.get(set).labels.iter().map(|label| (self.strings.get(label.key), self.strings.get(label.value)))
    }

    /// Returns the first value that a set has for `key`.
    pub fn label(&self, set: LabelSetId, key: &[u8]) -> Option<&[u8]> {
        self.labels_of(set).find(|label| label.0 == key).map(|label| label.1)
    }

    /// Whether the tables have grown so large that a streaming run should empty them.
    pub fn is_large(&self) -> bool {
        self.frames.is_large() || self.strings.is_large() || self.labels.is_large()
    }

    /// Empties the tables. Only the ids of metrics stay valid.
    pub fn forget(&mut self) {
        *self = Tables { metrics: std::mem::take(&mut self.metrics), ..Tables::default() };
    }
}

id_type! {
    /// The labels of a sample. Whole sets are interned, so that a sample carries only four bytes. The default id is the
    /// empty set.
    pub LabelSetId
}

/// The label keys that all formats use. A profile's own tags have other keys.
pub mod keys {
    pub const PROCESS: &[u8] = b"process";
    pub const PID: &[u8] = b"pid";
    pub const THREAD: &[u8] = b"thread";
    pub const TID: &[u8] = b"tid";
    pub const CPU: &[u8] = b"cpu";
    pub const STATE: &[u8] = b"state";
    pub const FILE: &[u8] = b"file";
    pub const RANK: &[u8] = b"rank";
    pub const TRACK: &[u8] = b"track";

    /// These keys name the process or thread that a sample is from, so their values differ from run to run.
    pub const OF_TASKS: [&[u8]; 5] = [PROCESS, PID, THREAD, TID, FILE];
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Label {
    pub key: StrId,
    pub value: StrId,
    /// It is `Some`, perhaps of the empty text, where the input holds the value as a number.
    pub unit: Option<StrId>,
}

/// How a format's own tools write the root frame that names a stack's process or thread.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum RootStyle {
    /// Blanks become `_`, and `--pid` or `--tid` append ids.
    Process,
    /// The name is unchanged, and `--pid` or `--tid` append ids.
    Thread,
    /// Like `Thread`, but the frame is there only under `--pid` or `--tid`.
    WithIdsOnly,
    /// A key of a tracer's map. Blanks become `_`.
    MapKey,
    /// The name is unchanged.
    Title,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct LabelSet {
    /// The names that the format puts above a stack, outermost first.
    pub roots: Vec<(RootStyle, StrId)>,
    /// Several labels may have the same key.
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

/// Something that a recording measures, such as a perf event, a pprof sample type or a column of a table.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Metric {
    pub name: Vec<u8>,
    pub unit: Option<Unit>,
    /// This metric gives the weights of the run.
    pub is_chosen: bool,
}

/// Whether the run has a use for a metric's values.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum MetricNeed {
    None,
    /// The metric is kept beside the chosen one. A value that cannot be read is no error.
    Optional,
    /// The metric gives the weights of the run.
    #[default]
    Chosen,
}

/// The reader's handle on a metric that it has declared.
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

    /// Returns the name of the chosen metric. It is `None` if that is the generic `weight`, or if the inputs chose
    /// different ones.
    pub fn chosen_name(&self) -> Option<&[u8]> {
        let mut names = self.0.iter().filter(|metric| metric.is_chosen).map(|metric| &metric.name[..]);
        names.next().filter(|&name| name != b"weight" && names.next().is_none())
    }

    /// Returns the metrics in the order in which they were declared.
    pub fn iter(&self) -> impl Iterator<Item = (MetricId, &Metric)> {
        self.0.iter().enumerate().map(|(index, metric)| (MetricId::from_index(index), metric))
    }
}
