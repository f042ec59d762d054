//! Samples kept one by one, with their times and labels. One thread may add to them while another reads them.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{
    ColumnId, FrameId, Frames, Id, Interner, LabelSetId, Metric, MetricId, Nanos, NodeId, Sample, Scale, Tree, Unit,
    Weight, Window, id_type,
};
use crate::io::Result;
use crate::symbol::FrameParts;

id_type! {
    /// A label's key and value, with a newline between them.
    pub LabelId
}

/// Beyond so many samples, those that nothing can tell apart are joined.
const MIN_JOINED: usize = 1 << 20;
/// No terminal has more columns, so no range of time is picked more finely.
const MAX_TIME_STEPS: i64 = 1000;
const NO_TIME: i64 = i64::MIN;

/// What the command line has said about the weights.
#[derive(Clone, Copy, Default)]
pub struct Settings {
    pub is_diff: bool,
    pub is_counted: bool,
    pub scale: Option<Scale>,
    pub window: Option<Window>,
}

#[derive(Clone, Copy)]
pub struct StoredSample {
    /// Its place in `Samples::exact`.
    pub node: NodeId,
    pub labels: LabelSetId,
    pub metric: MetricId,
    pub column: ColumnId,
    /// In nanoseconds. An `Option` would add a sixth to a sample's size.
    time: i64,
    duration: i64,
    pub weight: Weight,
}

impl StoredSample {
    pub(super) fn new(node: NodeId, sample: &Sample) -> StoredSample {
        const LIMIT: i128 = 1 << 60;
        let nanos = |time: Nanos| time.get().clamp(-LIMIT, LIMIT) as i64;
        let Sample { labels, metric, column, time, duration, tally, .. } = *sample;
        let time = time.map_or(NO_TIME, nanos);
        StoredSample { node, labels, metric, column, time, duration: nanos(duration), weight: tally.weight }
    }

    /// The nanoseconds that it covers, which are at least one. `None` if it has no time.
    pub fn span(&self) -> Option<Range<i64>> {
        (self.time != NO_TIME).then(|| self.time..self.time + self.duration.max(1))
    }

    /// A slice is clipped, and a sample with no time is in every range.
    pub fn share_within(&self, range: &Range<i64>) -> f64 {
        let Some(Range { start, end }) = self.span() else { return 1.0 };
        (end.min(range.end) - start.max(range.start)).max(0) as f64 / (end - start) as f64
    }

    pub fn is_before(&self) -> bool {
        self.column == ColumnId::BEFORE
    }
}

/// A node of the reader's own tree, whose frames may have modules and lines.
#[derive(Clone, Copy)]
pub struct ExactNode {
    pub parent: NodeId,
    pub frame: FrameId,
    /// The node of `Samples::tree` that reads the same.
    pub by_text: NodeId,
}

pub struct Samples {
    pub settings: Settings,
    pub frames: Frames,
    /// Its frames are known by their text alone.
    pub tree: Tree,
    /// By node: the first frame that it was seen with, which may have a module and a position.
    pub described: Vec<FrameId>,
    pub exact: Vec<ExactNode>,
    /// The frame of the root, which no stack has.
    pub all: FrameId,
    /// The stack that stands for those whose frames are all hidden.
    pub hidden: NodeId,
    pub labels: Interner<LabelId>,
    pub label_sets: Vec<Vec<LabelId>>,
    pub metrics: Vec<Metric>,
    pub rows: Vec<StoredSample>,
    /// The end of the last sample that has a time.
    pub end: Option<i64>,
    /// It grows with every change.
    pub version: u64,
    joins_at: usize,
}

#[derive(Clone)]
pub struct SharedSamples(Arc<Mutex<Samples>>);

impl SharedSamples {
    pub fn new(settings: Settings) -> Result<SharedSamples> {
        let mut frames = Frames::default();
        let mut tree = Tree::default();
        let [all, hidden] = [frames.intern(b"all")?, frames.intern(b"[hidden]")?];
        let all = frames.describe(all, FrameParts::named(b"all"))?;
        let samples = Samples {
            settings,
            frames,
            described: vec![all, hidden],
            exact: vec![ExactNode { parent: NodeId::ROOT, frame: all, by_text: NodeId::ROOT }],
            all,
            hidden: tree.child(NodeId::ROOT, hidden)?,
            tree,
            labels: Interner::default(),
            label_sets: Vec::new(),
            metrics: Vec::new(),
            rows: Vec::new(),
            end: None,
            version: 0,
            joins_at: MIN_JOINED,
        };
        Ok(SharedSamples(Arc::new(Mutex::new(samples))))
    }

    pub fn lock(&self) -> MutexGuard<'_, Samples> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Samples {
    pub fn name(&self, frame: FrameId) -> &[u8] {
        self.frames.name(frame)
    }

    pub fn key_and_value(&self, label: LabelId) -> (&[u8], &[u8]) {
        bstr::ByteSlice::split_once_str(self.labels.get(label), "\n").unwrap_or_default()
    }

    /// `None` stands for the metrics that were chosen on reading.
    pub fn metric(&self, id: Option<MetricId>) -> Option<&Metric> {
        id.map_or_else(|| self.metrics.iter().find(|metric| metric.is_chosen), |id| self.metrics.get(id.index()))
    }

    pub fn unit(&self, metric: Option<MetricId>) -> Option<Unit> {
        let unit = if self.settings.is_counted { Unit::samples() } else { self.metric(metric)?.unit.clone()? };
        self.settings.scale.map_or(Some(unit.clone()), |scale| unit.scaled(scale))
    }

    /// Rounds the times down as far as the timeline allows, and joins the samples that are then alike.
    pub(super) fn join_if_many(&mut self) {
        if self.rows.len() < self.joins_at {
            return;
        }
        let grain = 10_i64.pow((self.end.unwrap_or(0) / MAX_TIME_STEPS).max(1).ilog10());
        for sample in self.rows.iter_mut().filter(|sample| sample.time > 0 && sample.duration == 0) {
            sample.time -= sample.time % grain;
        }
        let key = |row: &StoredSample| (row.node, row.labels, row.metric, row.column.index(), row.time, row.duration);
        self.rows.sort_unstable_by_key(key);
        self.rows.dedup_by(|next, kept| {
            key(next) == key(kept) && kept.weight.checked_add(next.weight).map(|sum| kept.weight = sum).is_ok()
        });
        self.joins_at = MIN_JOINED.max(2 * self.rows.len());
    }
}
