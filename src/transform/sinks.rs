//! The two sinks that run the steps. `Merger` merges equal stacks into a tree, and runs the steps once for each
//! distinct stack. `Streamer` keeps no stacks, for `--no-merge`, and so runs them for every sample.

use std::fmt;
use std::ops::Range;

use ahash::HashMap;

use super::Steps;
use crate::io::Result;
use crate::io::limits::TREE_NODES;
use crate::io::text::{counted, grouped};
use crate::profile::Frames;
use crate::profile::{
    Collector, ColumnId, Descent, Fingerprint, FingerprintCache, FinishedTree, FrameId, Id, Nanos, NodeId, Sample,
    Sink, Stack, Tables, Tree, Weight,
};

const MAX_PENDING_FRAMES: usize = 2048;

pub struct Merger<C> {
    /// The stacks before the steps.
    selected: GrowingTree,
    pending: PendingSamples,
    /// It is `None` where there are no steps.
    reshaper: Option<Reshaper>,
    pub collector: C,
    /// The samples that the steps have let through.
    pub kept: SampleCounts,
    /// The time from the earliest start to the latest end of those samples.
    pub time_span: Option<Range<Nanos>>,
}

/// Scattered samples that are not in the tree yet. Looking up many together lets their cache misses overlap.
#[derive(Default)]
struct PendingSamples {
    frames: Vec<FrameId>,
    descents: Vec<Descent>,
    samples: Vec<(Sample, Fingerprint)>,
    /// The nodes of recent stacks, by a hash of the whole stack. A hit saves the walk down the tree.
    known: Option<FingerprintCache<NodeId, { 1 << 13 }>>,
    /// A buffer for the bytes of a stack's ids, which are hashed.
    ids: Vec<[u8; 4]>,
}

impl PendingSamples {
    #[inline]
    fn push(&mut self, stack: &Stack, sample: &Sample) {
        self.ids.clear();
        self.ids.extend(stack.frames().iter().map(|frame| (frame.index() as u32).to_ne_bytes()));
        let known = self.known.get_or_insert_default();
        let fingerprint = known.fingerprint([self.ids.as_flattened()]);
        known.prefetch(fingerprint);
        let start = self.frames.len();
        self.frames.extend_from_slice(stack.frames());
        self.descents.push(Descent { node: NodeId::ROOT, rest: start..start + stack.len() });
        self.samples.push((*sample, fingerprint));
    }
}

impl<C: Collector> Sink for Merger<C> {
    #[inline]
    fn sample(&mut self, tables: &mut Tables, stack: &Stack, sample: &Sample) -> Result<()> {
        if !stack.is_scattered {
            if !self.pending.descents.is_empty() {
                self.add_pending(tables)?;
            }
            let node = self.selected.insert(stack)?;
            return self.collect(tables, node, sample);
        }
        self.pending.push(stack, sample);
        self.selected.path.clear();
        if self.pending.frames.len() < MAX_PENDING_FRAMES { Ok(()) } else { self.add_pending(tables) }
    }

    #[inline]
    fn flush(&mut self, tables: &mut Tables) -> Result<()> {
        self.add_pending(tables)?;
        let tree = self.reshaper.as_ref().map_or(&self.selected.tree, |reshaper| &reshaper.reshaped.tree);
        self.collector.flush(tables, tree)
    }
}

impl<C: Collector> Merger<C> {
    pub fn new(steps: Steps, collector: C) -> Merger<C> {
        let reshaper = (!steps.is_empty()).then(|| Reshaper::new(steps));
        let selected = GrowingTree::default();
        let pending = PendingSamples::default();
        Merger { selected, pending, reshaper, collector, kept: SampleCounts::default(), time_span: None }
    }

    fn add_pending(&mut self, tables: &mut Tables) -> Result<()> {
        if self.pending.samples.is_empty() {
            return Ok(());
        }
        let mut pending = std::mem::take(&mut self.pending);
        let known = pending.known.get_or_insert_default();
        for (descent, &(_, fingerprint)) in pending.descents.iter_mut().zip(&pending.samples) {
            if let Some(node) = known.get(fingerprint) {
                *descent = Descent { node, rest: 0..0 };
            }
        }
        self.selected.tree.descend_together(&mut pending.descents, &pending.frames);
        if self.reshaper.is_none() {
            let arrived = pending.descents.iter().filter(|descent| descent.rest.is_empty());
            self.collector.prefetch(arrived.map(|descent| descent.node));
        }
        for (Descent { mut node, rest }, (sample, fingerprint)) in pending.descents.drain(..).zip(&pending.samples) {
            // Only a stack that was found in the cache has its range reset to zero.
            let was_known = rest.end == 0;
            for &frame in &pending.frames[rest] {
                node = self.selected.tree.child(node, frame)?;
            }
            if !was_known {
                known.insert(*fingerprint, node);
            }
            self.collect(tables, node, sample)?;
        }
        pending.frames.clear();
        pending.samples.clear();
        self.pending = pending;
        Ok(())
    }

    #[inline]
    fn collect(&mut self, tables: &mut Tables, node: NodeId, sample: &Sample) -> Result<()> {
        let (node, tree) = match &mut self.reshaper {
            Some(reshaper) => {
                (reshaper.reshape(&mut tables.frames, &self.selected.tree, node)?, &reshaper.reshaped.tree)
            }
            None => (node, &self.selected.tree),
        };
        if node == NodeId::ROOT {
            return Ok(());
        }
        if sample.metric.is_chosen() {
            self.kept.add(sample);
            if let Some(time) = sample.time {
                let span = self.time_span.get_or_insert(time..time);
                *span = span.start.min(time)..span.end.max(time + sample.duration);
            }
        }
        self.collector.add(tables, tree, node, sample)
    }

    /// Returns the tree that the collector's nodes belong to, and the collector.
    pub fn finish(self) -> (FinishedTree, C) {
        (self.reshaper.map_or(self.selected.tree, |reshaper| reshaper.reshaped.tree).finish(), self.collector)
    }
}

/// A tree that remembers the last stack, so that adding the next costs only the frames in which they differ.
#[derive(Default)]
struct GrowingTree {
    tree: Tree,
    /// The nodes of the last stack, root first.
    path: Vec<NodeId>,
}

impl GrowingTree {
    #[inline]
    fn insert(&mut self, stack: &Stack) -> Result<NodeId> {
        self.path.truncate(stack.unchanged());
        let mut node = self.path.last().copied().unwrap_or(NodeId::ROOT);
        for &frame in &stack.frames()[self.path.len()..] {
            node = self.tree.child(node, frame)?;
            self.path.push(node);
        }
        Ok(node)
    }
}

/// Runs the steps once for each distinct stack of a tree, and builds the tree of the results.
#[derive(Default)]
pub struct Reshaper {
    steps: Steps,
    reshaped: GrowingTree,
    /// Maps each stack to the one that the steps made of it, or to the root if they dropped it.
    outcomes: HashMap<NodeId, NodeId>,
    frames: Vec<FrameId>,
    stack: Stack,
}

impl Reshaper {
    pub fn new(steps: Steps) -> Reshaper {
        Reshaper { steps, ..Reshaper::default() }
    }

    pub fn tree(&self) -> &FinishedTree {
        &self.reshaped.tree
    }

    /// Returns the node of `tree()` that a stack of `selected` becomes. That is the root if a step drops the stack.
    pub fn reshape(&mut self, frames: &mut Frames, selected: &FinishedTree, node: NodeId) -> Result<NodeId> {
        if let Some(&known) = self.outcomes.get(&node) {
            return Ok(known);
        }
        self.frames.clear();
        self.frames.extend(selected.frames_up(node));
        self.frames.reverse();
        self.steps.apply(frames, &mut self.frames)?;
        let mut outcome = NodeId::ROOT;
        if !self.frames.is_empty() {
            self.stack.assign(&self.frames);
            outcome = self.reshaped.insert(&self.stack)?;
            self.stack.mark_delivered();
        }
        TREE_NODES.reserve_entry(&mut self.outcomes)?.insert(node, outcome);
        Ok(outcome)
    }
}

pub struct Streamer<S> {
    steps: Steps,
    frames: Vec<FrameId>,
    reshaped: Stack,
    pub sink: S,
    /// The samples that the steps have let through.
    pub kept: SampleCounts,
}

impl<S> Streamer<S> {
    pub fn new(steps: Steps, sink: S) -> Streamer<S> {
        Streamer { steps, frames: Vec::new(), reshaped: Stack::default(), sink, kept: SampleCounts::default() }
    }
}

impl<S: Sink> Sink for Streamer<S> {
    fn sample(&mut self, tables: &mut Tables, stack: &Stack, sample: &Sample) -> Result<()> {
        if self.steps.is_empty() {
            self.kept.add(sample);
            return self.sink.sample(tables, stack, sample);
        }
        self.frames.clear();
        self.frames.extend(stack.frames());
        self.steps.apply(&mut tables.frames, &mut self.frames)?;
        if self.frames.is_empty() {
            return Ok(());
        }
        self.kept.add(sample);
        self.reshaped.assign(&self.frames);
        self.sink.sample(tables, &self.reshaped, sample)?;
        self.reshaped.mark_delivered();
        Ok(())
    }

    fn flush(&mut self, tables: &mut Tables) -> Result<()> {
        self.sink.flush(tables)
    }

    fn streams(&self) -> bool {
        self.sink.streams()
    }

    fn forget_ids(&mut self) {
        self.steps.forget_frames();
        self.reshaped.truncate(0);
        self.sink.forget_ids();
    }
}

/// The number and the weight of the samples that have passed some point between the input and the sink.
#[derive(Clone, Copy, Default)]
pub struct SampleCount {
    pub records: u64,
    pub weight: Weight,
}

impl fmt::Display for SampleCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, weighing {}", counted(self.records, "record"), grouped(self.weight))
    }
}

/// A count for each column.
#[derive(Default)]
pub struct SampleCounts(Vec<SampleCount>);

impl SampleCounts {
    #[inline]
    pub(super) fn add(&mut self, sample: &Sample) {
        if self.0.len() <= sample.column.index() {
            self.0.resize(sample.column.index() + 1, SampleCount::default());
        }
        let volume = &mut self.0[sample.column.index()];
        volume.records += 1;
        volume.weight += sample.tally.weight;
    }

    pub fn of(&self, column: ColumnId) -> SampleCount {
        self.0.get(column.index()).copied().unwrap_or_default()
    }

    pub fn weights(&self) -> Vec<Weight> {
        self.0.iter().map(|volume| volume.weight).collect()
    }
}
