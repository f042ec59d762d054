//! A profile that one thread adds to while another looks at it. The samples are handed over in batches, with what
//! their ids stand for.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::IndexSet;

use super::{
    Collector, FrameId, Frames, Id, LabelSetId, Metric, MetricId, NodeId, Sample, Samples, Scale, StoredSample, Tables,
    Tree, Unit, id_type,
};
use crate::io::Result;
use crate::io::limits::{TABLE_ENTRIES, TREE_NODES};
use crate::symbol::FrameParts;

id_type! {
    /// A key with one of its values.
    pub LabelId
}

const MAX_BATCH: usize = 8192;
const MIN_COMPACTED_ROWS: usize = 1 << 20;
/// No terminal has more columns, so no range of time is picked more finely.
const MAX_TIME_STEPS: i64 = 1000;

/// What the command line has said about the weights.
#[derive(Clone, Copy, Default)]
pub struct WeightSettings {
    pub is_diff: bool,
    pub is_counted: bool,
    pub scale: Option<Scale>,
}

/// A node of the reader's own tree, whose frames may have modules and lines.
#[derive(Clone, Copy, Default)]
pub struct ExactNode {
    pub parent: NodeId,
    pub frame: FrameId,
    /// The node of `LiveProfile::tree` that reads the same.
    pub by_text: NodeId,
}

#[derive(Default)]
pub struct LiveProfile {
    pub settings: WeightSettings,
    pub frames: Frames,
    /// Its frames are known by their text alone.
    pub tree: Tree,
    /// By the node of a sample.
    pub exact: Vec<ExactNode>,
    /// The frame of the root, which no stack has.
    pub all: FrameId,
    /// The stack that stands for those whose frames are all hidden.
    pub hidden: NodeId,
    pub labels: IndexSet<(Vec<u8>, Vec<u8>), ahash::RandomState>,
    pub label_sets: Vec<Vec<LabelId>>,
    pub metrics: Vec<Metric>,
    pub samples: Samples,
    /// It grows with every change.
    pub version: u64,
}

impl LiveProfile {
    pub fn name(&self, frame: FrameId) -> &[u8] {
        self.frames.name(frame)
    }

    /// What is known of the first frame that a node of `tree` was seen with.
    pub fn parts(&self, node: NodeId) -> FrameParts<'_> {
        self.frames.parts(self.exact.iter().find(|exact| exact.by_text == node).map_or(self.all, |exact| exact.frame))
    }

    pub fn key_and_value(&self, label: LabelId) -> (&[u8], &[u8]) {
        let (key, value) = &self.labels[label.index()];
        (key, value)
    }

    /// `None` stands for the metrics that were chosen on reading.
    pub fn metric(&self, id: Option<MetricId>) -> Option<&Metric> {
        id.map_or_else(|| self.metrics.iter().find(|metric| metric.is_chosen), |id| self.metrics.get(id.index()))
    }

    pub fn unit(&self, metric: Option<MetricId>) -> Option<Unit> {
        let unit = if self.settings.is_counted { Unit::samples() } else { self.metric(metric)?.unit.clone()? };
        self.settings.scale.map_or(Some(unit.clone()), |scale| unit.scaled(scale))
    }

    /// The end of the last sample that has a time.
    pub fn end(&self) -> Option<i64> {
        self.samples.span.as_ref().map(|span| span.end)
    }
}

#[derive(Clone)]
pub struct SharedProfile(Arc<Mutex<LiveProfile>>);

impl SharedProfile {
    pub fn new(settings: WeightSettings) -> Result<SharedProfile> {
        let samples = Samples::compacting(MIN_COMPACTED_ROWS, MAX_TIME_STEPS);
        let mut profile = LiveProfile { settings, samples, ..LiveProfile::default() };
        let all = profile.frames.intern(b"all")?;
        profile.hidden = profile.tree.child(NodeId::ROOT, profile.frames.intern(b"[hidden]")?)?;
        profile.all = profile.frames.describe(all, FrameParts::named(b"all"))?;
        profile.exact.push(ExactNode { frame: profile.all, ..ExactNode::default() });
        Ok(SharedProfile(Arc::new(Mutex::new(profile))))
    }

    pub fn lock(&self) -> MutexGuard<'_, LiveProfile> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn writer(&self) -> ProfileWriter {
        ProfileWriter { shared: self.clone(), batch: Vec::new(), frames: Vec::new() }
    }
}

pub struct ProfileWriter {
    shared: SharedProfile,
    batch: Vec<StoredSample>,
    /// What each of the reader's frames is among the shared ones.
    frames: Vec<FrameId>,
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
                let parts = tables.frames.parts(frame);
                copy = profile.frames.describe(copy, parts)?;
                let file = parts.file.unwrap_or_default();
                for &version in tables.frames.source_versions(file) {
                    profile.frames.add_source_version(file, version);
                }
            }
            self.frames.push(copy);
        }
        for node in (profile.exact.len()..tree.len()).map(NodeId::from_index) {
            let frame = self.frames[tree.frame(node).index()];
            let parent = tree.parent(node);
            let by_text = profile.tree.child(profile.exact[parent.index()].by_text, profile.frames.by_text(frame))?;
            TREE_NODES.push(&mut profile.exact, ExactNode { parent, frame, by_text })?;
        }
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
