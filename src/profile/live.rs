//! A profile that one thread adds to while another shows it. Samples are handed over in batches, together with the
//! frames, nodes and labels that they refer to.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::IndexSet;

use super::{
    Collector, FinishedTree, FrameId, FrameNameId, Frames, GroupedTree, Id, IdVec, LabelSetId, Metric, MetricId,
    NodeId, Sample, Samples, Scale, StoredSample, Tables, Tree, Unit, id_type,
};
use crate::io::Result;
use crate::io::limits::{NAMES, TABLE_ENTRIES};

id_type! {
    /// One label, which is a key together with one of its values.
    pub LabelId
}

const MAX_BATCH: usize = 8192;
const MIN_COMPACTED_ROWS: usize = 1 << 20;
/// No terminal has more columns than this, so the user cannot pick a range of time more finely.
const MAX_TIME_STEPS: i64 = 1000;

/// The flags that affect how the weights are shown.
#[derive(Clone, Copy, Default)]
pub struct WeightSettings {
    pub is_diff: bool,
    pub is_counted: bool,
    pub scale: Option<Scale>,
}

#[derive(Default)]
pub struct LiveProfile {
    pub settings: WeightSettings,
    pub frames: Frames,
    /// A copy of the reader's tree, which the samples refer to.
    pub tree: FinishedTree,
    /// The same stacks by the names of their frames, which is how the flame graph shows them.
    pub by_name: GroupedTree<FrameNameId>,
    pub labels: IndexSet<(Vec<u8>, Vec<u8>), ahash::RandomState>,
    pub label_sets: Vec<Vec<LabelId>>,
    pub metrics: Vec<Metric>,
    pub samples: Samples,
    /// This counter goes up with every batch, so that the viewer can tell whether its sums are out of date.
    pub version: u64,
}

impl LiveProfile {
    pub fn key_and_value(&self, label: LabelId) -> (&[u8], &[u8]) {
        let (key, value) = &self.labels[label.index()];
        (key, value)
    }

    /// Returns a metric. `None` stands for the one that was chosen on reading.
    pub fn metric(&self, id: Option<MetricId>) -> Option<&Metric> {
        id.map_or_else(|| self.metrics.iter().find(|metric| metric.is_chosen), |id| self.metrics.get(id.index()))
    }

    pub fn unit(&self, metric: Option<MetricId>) -> Option<Unit> {
        let unit = if self.settings.is_counted { Unit::samples() } else { self.metric(metric)?.unit.clone()? };
        self.settings.scale.map_or(Some(unit.clone()), |scale| unit.scaled(scale))
    }

    /// Returns the end of the last sample that has a time, in nanoseconds.
    pub fn end(&self) -> Option<i64> {
        self.samples.span.as_ref().map(|span| span.end)
    }
}

#[derive(Clone)]
pub struct SharedProfile(Arc<Mutex<LiveProfile>>);

impl SharedProfile {
    pub fn new(settings: WeightSettings) -> SharedProfile {
        let samples = Samples::compacting(MIN_COMPACTED_ROWS, MAX_TIME_STEPS);
        SharedProfile(Arc::new(Mutex::new(LiveProfile { settings, samples, ..LiveProfile::default() })))
    }

    pub fn lock(&self) -> MutexGuard<'_, LiveProfile> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn writer(&self) -> ProfileWriter {
        ProfileWriter { shared: self.clone(), batch: Vec::new(), frames: IdVec::default() }
    }
}

pub struct ProfileWriter {
    shared: SharedProfile,
    batch: Vec<StoredSample>,
    /// Maps the reader's frames to those of the shared profile.
    frames: IdVec<FrameId, FrameId>,
}

impl Collector for ProfileWriter {
    #[inline]
    fn add(&mut self, tables: &Tables, tree: &Tree, node: NodeId, sample: &Sample) -> Result<()> {
        self.batch.push(StoredSample::new(node, sample));
        if self.batch.len() < MAX_BATCH { Ok(()) } else { self.flush(tables, tree) }
    }

    fn flush(&mut self, tables: &Tables, tree: &Tree) -> Result<()> {
        let Some(last_set) = self.batch.iter().map(|sample| sample.labels.index()).max() else { return Ok(()) };
        let profile = &mut *self.shared.lock();
        for frame in tables.frames.ids().skip(self.frames.len()) {
            let mut copy = profile.frames.intern(tables.frames.name(frame))?;
            if tables.frames.is_described(frame) {
                let info = tables.frames.info(frame);
                copy = profile.frames.describe(profile.frames.name_id(copy), info)?;
                let file = info.file;
                for &version in tables.frames.source_versions(file) {
                    profile.frames.add_source_version(file, version);
                }
            }
            self.frames.push(&NAMES, copy)?;
        }
        for node in (profile.tree.len()..tree.len()).map(NodeId::from_index) {
            profile.tree.append(tree.parent(node), self.frames[tree.frame(node)])?;
        }
        profile.by_name.add_new_nodes(&profile.tree, |frame| profile.frames.name_id(frame))?;
        for set in (profile.label_sets.len()..=last_set).map(LabelSetId::from_index) {
            let places =
                tables.labels_of(set).map(|(key, value)| profile.labels.insert_full((key.into(), value.into())).0);
            TABLE_ENTRIES.push(&mut profile.label_sets, places.map(LabelId::from_index).collect())?;
        }
        profile.metrics.extend(tables.metrics.iter().skip(profile.metrics.len()).map(|(_, metric)| metric.clone()));
        profile.version += 1;
        self.batch.drain(..).try_for_each(|sample| profile.samples.push(sample))
    }
}
