//! The samples that have been read so far. One thread adds to them while another shows them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::io::Result;
use crate::profile::{Id, Interner, LabelSetId, Metric, MetricId, Scale, Unit, Window, id_type};

id_type! {
    /// A frame's text. Frames that differ only in their origins are one function.
    pub FunctionId
}
id_type! {
    /// A label's key and value, with a newline between them.
    pub LabelId
}

/// The nodes that every store has: the empty stack, and that of the stacks whose frames are all hidden.
pub const ROOT: u32 = 0;
pub const ALL_HIDDEN: u32 = 1;
/// Beyond so many samples, those that no choice can tell apart are joined.
const MIN_JOINED: usize = 1 << 20;
/// No terminal has more columns, so no range of time is picked more finely.
const MAX_TIME_STEPS: i64 = 1000;

/// What the command line has said about the weights.
#[derive(Clone, Copy, Default)]
pub struct Settings {
    pub is_diff: bool,
    pub is_counted: bool,
    pub scale: Option<Scale>,
    pub window: Option<Window>,
}

#[derive(Clone, Copy)]
pub struct Node {
    pub parent: u32,
    pub function: FunctionId,
    /// The place in `Store::origins` of the first that it was seen with.
    pub origin: u32,
}

#[derive(Clone, Copy)]
pub struct KeptSample {
    pub node: u32,
    pub labels: LabelSetId,
    pub metric: MetricId,
    pub is_before: bool,
    /// In nanoseconds; `NO_TIME` if it has none.
    pub time: i64,
    pub duration: i64,
    pub weight: f64,
}

pub const NO_TIME: i64 = i64::MIN;

#[derive(Default)]
pub struct Origin {
    pub module: Box<[u8]>,
    /// `file:line`.
    pub position: Box<[u8]>,
}

pub struct Store {
    pub settings: Settings,
    pub functions: Interner<FunctionId>,
    pub origins: Vec<Origin>,
    /// A node comes after its parent.
    pub nodes: Vec<Node>,
    pub labels: Interner<LabelId>,
    pub label_sets: Vec<Vec<LabelId>>,
    pub metrics: Vec<Metric>,
    pub samples: Vec<KeptSample>,
    /// The end of the last sample that has a time.
    pub end: Option<i64>,
    /// It grows with every change.
    pub version: u64,
    joins_at: usize,
}

#[derive(Clone)]
pub struct SharedStore(Arc<Mutex<Store>>);

impl SharedStore {
    pub fn new(settings: Settings) -> Result<SharedStore> {
        let mut functions = Interner::default();
        // The root's name is no frame's, so that a function called `all` is not taken for it.
        let [root, hidden] = [functions.intern(b"")?, functions.intern(b"[hidden]")?];
        let store = Store {
            settings,
            functions,
            origins: vec![Origin::default()],
            nodes: [root, hidden].map(|function| Node { parent: ROOT, function, origin: 0 }).into(),
            labels: Interner::default(),
            label_sets: Vec::new(),
            metrics: Vec::new(),
            samples: Vec::new(),
            end: None,
            version: 0,
            joins_at: MIN_JOINED,
        };
        Ok(SharedStore(Arc::new(Mutex::new(store))))
    }

    pub fn lock(&self) -> MutexGuard<'_, Store> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Store {
    pub fn name(&self, function: FunctionId) -> &[u8] {
        if function == self.nodes[ROOT as usize].function { b"all" } else { self.functions.get(function) }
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
    pub fn join_samples_if_many(&mut self) {
        if self.samples.len() < self.joins_at {
            return;
        }
        let grain = 10_i64.pow((self.end.unwrap_or(0) / MAX_TIME_STEPS).max(1).ilog10());
        for sample in self.samples.iter_mut().filter(|sample| sample.time > 0 && sample.duration == 0) {
            sample.time -= sample.time % grain;
        }
        let key = |sample: &KeptSample| {
            (sample.node, sample.labels, sample.metric, sample.is_before, sample.time, sample.duration)
        };
        self.samples.sort_unstable_by_key(key);
        self.samples.dedup_by(|next, kept| {
            let is_alike = key(next) == key(kept);
            kept.weight += if is_alike { next.weight } else { 0.0 };
            is_alike
        });
        self.joins_at = MIN_JOINED.max(2 * self.samples.len());
    }
}
