//! The samples that have been read so far. One thread adds to them while another shows them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::io::Result;
use crate::io::limits::{TABLE_ENTRIES, TREE_NODES};
use crate::profile::{
    Collector, ColumnId, FrameId, Id, Interner, LabelSetId, Metric, MetricId, Nanos, NodeId, Sample, Scale, Tables,
    Tree, Unit, Window, id_type,
};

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
/// Samples are handed over at least in batches of this size.
const MAX_BATCH: usize = 8192;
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
    fn join_samples(&mut self) {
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

/// The reading thread's way into a store.
pub struct Feed {
    store: SharedStore,
    factor: f64,
    batch: Vec<KeptSample>,
    /// By frame: its function, and its place among the origins.
    frames: Vec<(FunctionId, u32)>,
    /// The store's stacks, which no origin parts, and each of the reader's nodes among those.
    stacks: Tree<FunctionId>,
    stack_of: Vec<NodeId>,
}

impl Feed {
    pub fn new(store: &SharedStore) -> Feed {
        let factor = store.lock().settings.scale.map_or(1.0, Scale::to_f64);
        Feed {
            store: store.clone(),
            factor,
            batch: Vec::new(),
            frames: Vec::new(),
            stacks: Tree::default(),
            stack_of: vec![NodeId::ROOT],
        }
    }
}

/// The store has one node of its own after the root.
fn stored(node: NodeId) -> u32 {
    if node == NodeId::ROOT { ROOT } else { node.index() as u32 + ALL_HIDDEN }
}

impl Collector for Feed {
    #[inline]
    fn add(&mut self, tables: &Tables, tree: &Tree, node: NodeId, sample: &Sample) -> Result<()> {
        const LIMIT: i128 = 1 << 60;
        let nanos = |time: Nanos| time.get().clamp(-LIMIT, LIMIT) as i64;
        self.batch.push(KeptSample {
            // The reader's node, until the batch is handed over.
            node: node.index() as u32,
            labels: sample.labels,
            metric: sample.metric,
            is_before: sample.column == ColumnId::BEFORE,
            time: sample.time.map_or(NO_TIME, nanos),
            duration: nanos(sample.duration),
            weight: sample.tally.weight.to_f64() * self.factor,
        });
        if self.batch.len() < MAX_BATCH { Ok(()) } else { self.flush(tables, tree) }
    }

    fn flush(&mut self, tables: &Tables, tree: &Tree) -> Result<()> {
        if self.batch.is_empty() {
            return Ok(());
        }
        let store = &mut *self.store.lock();
        for frame in (self.frames.len()..tables.frames.len()).map(FrameId::from_index) {
            let function = store.functions.intern(tables.frames.name(frame))?;
            self.frames.push((function, add_origin(frame, tables, &mut store.origins)?));
        }
        for node in (self.stack_of.len()..tree.len()).map(NodeId::from_index) {
            let ((function, origin), parent) =
                (self.frames[tree.frame(node).index()], self.stack_of[tree.parent(node).index()]);
            let stack = self.stacks.child(parent, function)?;
            TREE_NODES.push(&mut self.stack_of, stack)?;
            if stored(stack) as usize == store.nodes.len() {
                TREE_NODES.push(&mut store.nodes, Node { parent: stored(parent), function, origin })?;
            }
        }
        self.batch.iter_mut().for_each(|sample| sample.node = stored(self.stack_of[sample.node as usize]));
        let sets = self.batch.iter().map(|sample| sample.labels.index() + 1).max().unwrap_or(0);
        for set in (store.label_sets.len()..sets).map(LabelSetId::from_index) {
            let labels = tables.labels_of(set).map(|(key, value)| store.labels.intern(&[key, b"\n", value].concat()));
            let labels = labels.collect::<Result<_>>()?;
            TABLE_ENTRIES.push(&mut store.label_sets, labels)?;
        }
        store.metrics.extend(tables.metrics.iter().skip(store.metrics.len()).map(|(_, metric)| metric.clone()));
        let timed = self.batch.iter().filter(|sample| sample.time != NO_TIME);
        store.end = timed.map(|sample| sample.time + sample.duration.max(1)).chain(store.end).max();
        TABLE_ENTRIES.reserve(&mut store.samples, self.batch.len())?;
        store.samples.append(&mut self.batch);
        if store.samples.len() >= store.joins_at {
            store.join_samples();
        }
        store.version += 1;
        Ok(())
    }
}

fn add_origin(frame: FrameId, tables: &Tables, origins: &mut Vec<Origin>) -> Result<u32> {
    let position = tables.file_and_line(frame).map(|(file, line)| match line {
        Some(line @ 1..) => [file, format!(":{line}").as_bytes()].concat(),
        _ => file.to_vec(),
    });
    let module = tables.module(frame);
    if module.is_none() && position.is_none() {
        return Ok(0);
    }
    let origin = Origin { module: module.unwrap_or_default().into(), position: position.unwrap_or_default().into() };
    TABLE_ENTRIES.push(origins, origin)?;
    Ok(origins.len() as u32 - 1)
}
