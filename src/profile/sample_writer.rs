//! The reading thread's way into shared samples. It hands them over in batches, with what their ids stand for.

use super::samples::{ExactNode, SharedSamples, StoredSample};
use super::{Collector, FrameId, Id, LabelSetId, NodeId, Sample, Tables, Tree};
use crate::io::Result;
use crate::io::limits::{TABLE_ENTRIES, TREE_NODES};

const MAX_BATCH: usize = 8192;

pub struct SampleWriter {
    shared: SharedSamples,
    batch: Vec<StoredSample>,
    /// What each of the reader's frames is among the shared ones.
    frames: Vec<FrameId>,
}

impl SampleWriter {
    pub fn new(shared: &SharedSamples) -> SampleWriter {
        SampleWriter { shared: shared.clone(), batch: Vec::new(), frames: Vec::new() }
    }
}

impl Collector for SampleWriter {
    #[inline]
    fn add(&mut self, tables: &Tables, tree: &Tree, node: NodeId, sample: &Sample) -> Result<()> {
        self.batch.push(StoredSample::new(node, sample));
        if self.batch.len() < MAX_BATCH { Ok(()) } else { self.flush(tables, tree) }
    }

    fn flush(&mut self, tables: &Tables, tree: &Tree) -> Result<()> {
        if self.batch.is_empty() {
            return Ok(());
        }
        let samples = &mut *self.shared.lock();
        for frame in tables.frames.ids().skip(self.frames.len()) {
            let mut copy = samples.frames.intern(tables.frames.name(frame))?;
            if tables.frames.is_described(frame) {
                copy = samples.frames.describe(copy, tables.frames.parts(frame))?;
            }
            self.frames.push(copy);
        }
        for node in (samples.exact.len()..tree.len()).map(NodeId::from_index) {
            let frame = self.frames[tree.frame(node).index()];
            let parent = tree.parent(node);
            let by_text = samples.tree.child(samples.exact[parent.index()].by_text, samples.frames.by_text(frame))?;
            TREE_NODES.push(&mut samples.exact, ExactNode { parent, frame, by_text })?;
            TREE_NODES.extend_to(&mut samples.described, by_text.index() + 1, frame)?;
        }
        let sets = self.batch.iter().map(|sample| sample.labels.index() + 1).max().unwrap_or(0);
        for set in (samples.label_sets.len()..sets).map(LabelSetId::from_index) {
            let labels = tables.labels_of(set).map(|(key, value)| samples.labels.intern(&[key, b"\n", value].concat()));
            let labels = labels.collect::<Result<_>>()?;
            TABLE_ENTRIES.push(&mut samples.label_sets, labels)?;
        }
        samples.metrics.extend(tables.metrics.iter().skip(samples.metrics.len()).map(|(_, metric)| metric.clone()));
        samples.end = self.batch.iter().filter_map(|sample| Some(sample.span()?.end)).chain(samples.end).max();
        TABLE_ENTRIES.reserve(&mut samples.rows, self.batch.len())?;
        samples.rows.append(&mut self.batch);
        samples.join_if_many();
        samples.version += 1;
        Ok(())
    }
}
