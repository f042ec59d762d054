//! The reading thread's way into a store.

use super::store::{ALL_HIDDEN, FunctionId, KeptSample, NO_TIME, Node, Origin, ROOT, SharedStore};
use crate::io::Result;
use crate::io::limits::{TABLE_ENTRIES, TREE_NODES};
use crate::profile::{Collector, ColumnId, FrameId, Id, LabelSetId, Nanos, NodeId, Sample, Scale, Tables, Tree};

/// Samples are handed over at least in batches of this size.
const MAX_BATCH: usize = 8192;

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
        store.join_samples_if_many();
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
