//! The sink that merges equal stacks into a tree, and runs the steps once for each distinct stack.
//!
//! Samples whose stacks are scattered over the tree are gathered in batches. Once the tree is large, a helper
//! thread takes over the tree and the collector, and adds each batch while the reader fills the next. That needs a
//! collector that does not read the tables, and no steps. The batches are added in order, so the result does not
//! depend on which thread adds them.

use std::ops::Range;
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::thread::{self, JoinHandle};

use ahash::HashMap;

use super::{SampleCounts, Steps};
use crate::io::limits::TREE_NODES;
use crate::io::{Result, result_of};
use crate::profile::{
    Collector, Descent, Fingerprint, FingerprintCache, FinishedTree, FrameId, Frames, Id, Nanos, NodeId, Sample, Sink,
    Stack, Tables, Tree,
};

/// This many stacks are looked up together, so that their cache misses overlap.
const STACKS_AT_ONCE: usize = 96;
/// Waking a thread is slow, so the helper gets this many samples at a time.
const SAMPLES_FOR_HELPER: usize = 16 * STACKS_AT_ONCE;
/// A batch of deep stacks is full sooner.
const MAX_BATCH_FRAMES: usize = 1 << 16;
/// A smaller tree stays in the CPU's caches, and adding a sample to it costs less than handing the sample over.
const NODES_FOR_HELPER: usize = 1 << 15;

pub struct Merger<C> {
    batch: Batch,
    /// It is `None` while the helper has it.
    builder: Option<Box<Builder<C>>>,
    helper: Option<Helper<C>>,
    may_start_helper: bool,
    only_sums: bool,
    scattered_in_a_row: usize,
}

/// The samples that the steps have let through.
#[derive(Default)]
pub struct Kept {
    pub counts: SampleCounts,
    /// The time from their earliest start to their latest end.
    pub time_span: Option<Range<Nanos>>,
}

/// Samples that are not in the tree yet.
#[derive(Default)]
struct Batch {
    /// The frames of each sample in turn, root first.
    frames: Vec<FrameId>,
    /// Each sample, with the range of its frames.
    samples: Vec<(Range<usize>, Sample)>,
}

impl<C: Collector> Sink for Merger<C> {
    #[inline]
    fn sample(&mut self, tables: &mut Tables, stack: &Stack, sample: &Sample) -> Result<()> {
        if !stack.is_scattered {
            if self.scattered_in_a_row > 0 {
                self.end_input(tables)?;
            }
            return self.builder().add_sample(tables, stack, sample);
        }
        self.scattered_in_a_row += 1;
        let Batch { frames, samples } = &mut self.batch;
        samples.push((frames.len()..frames.len() + stack.len(), *sample));
        frames.extend_from_slice(stack.frames());
        let most = if self.helper.is_some() { SAMPLES_FOR_HELPER } else { STACKS_AT_ONCE };
        if samples.len() < most && frames.len() < MAX_BATCH_FRAMES { Ok(()) } else { self.pass_on_batch(tables) }
    }

    #[inline]
    fn flush(&mut self, tables: &mut Tables) -> Result<()> {
        // A collector that can run on the helper shows nothing before the end.
        let Some(builder) = &mut self.builder else { return Ok(()) };
        builder.add_batch(tables, &mut self.batch)?;
        builder.flush(tables)
    }

    fn only_sums(&self) -> bool {
        self.only_sums
    }

    fn allow_helper(&mut self, is_allowed: bool) {
        // The reader goes on adding to the tables, so the helper cannot have them.
        self.may_start_helper = is_allowed && self.builder().reshaper.is_none() && !C::READS_TABLES;
    }

    fn end_input(&mut self, tables: &mut Tables) -> Result<()> {
        self.scattered_in_a_row = 0;
        if let Some(helper) = self.helper.take() {
            self.builder = Some(helper.stop()?);
        }
        self.add_batch_here(tables)
    }
}

const IS_AT_HAND: &str = "only a helper takes the builder, and it stops when the scattered samples or the input end";

impl<C: Collector> Merger<C> {
    pub fn new(steps: Steps, collector: C) -> Merger<C> {
        let reshaper = (!steps.is_empty()).then(|| Reshaper::new(steps));
        let only_sums = collector.only_sums();
        let builder = Builder {
            selected: GrowingTree::default(),
            known: None,
            ids: Vec::new(),
            descents: Vec::new(),
            reshaper,
            collector,
            kept: Kept::default(),
        };
        let builder = Some(Box::new(builder));
        Merger {
            batch: Batch::default(),
            builder,
            helper: None,
            may_start_helper: false,
            only_sums,
            scattered_in_a_row: 0,
        }
    }

    #[inline]
    fn builder(&mut self) -> &mut Builder<C> {
        self.builder.as_mut().expect(IS_AT_HAND)
    }

    fn add_batch_here(&mut self, tables: &mut Tables) -> Result<()> {
        self.builder.as_mut().expect(IS_AT_HAND).add_batch(tables, &mut self.batch)
    }

    fn pass_on_batch(&mut self, tables: &mut Tables) -> Result<()> {
        if let Some(helper) = &self.helper {
            // If the helper has failed, stopping it gives its error.
            return if helper.exchange(&mut self.batch) { Ok(()) } else { self.end_input(tables) };
        }
        self.add_batch_here(tables)?;
        let would_pay =
            self.scattered_in_a_row >= SAMPLES_FOR_HELPER && self.builder().selected.tree.len() >= NODES_FOR_HELPER;
        if self.may_start_helper && would_pay {
            self.helper = Helper::start(&mut self.builder);
            self.may_start_helper = self.helper.is_some();
        }
        Ok(())
    }

    /// This is asked for between inputs.
    pub fn kept(&self) -> &Kept {
        &self.builder.as_ref().expect(IS_AT_HAND).kept
    }

    /// Returns the tree that the collector's nodes belong to, and the collector.
    pub fn finish(self) -> (FinishedTree, C) {
        let Builder { selected, reshaper, collector, .. } = *self.builder.expect(IS_AT_HAND);
        (reshaper.map_or(selected.tree, |reshaper| reshaper.reshaped.tree).finish(), collector)
    }
}

/// A thread that has the builder, and adds the batches that it is sent.
struct Helper<C> {
    full: SyncSender<Batch>,
    emptied: Receiver<Batch>,
    thread: JoinHandle<Result<Box<Builder<C>>>>,
}

impl<C: Collector> Helper<C> {
    /// Takes the builder, unless no thread can be started.
    #[cold]
    fn start(builder: &mut Option<Box<Builder<C>>>) -> Option<Helper<C>> {
        let (give_builder, given) = channel::<Box<Builder<C>>>();
        let (full, batches) = sync_channel::<Batch>(2);
        let (give_back, emptied) = channel();
        let work = move || {
            let mut builder = given.recv().expect("it is sent as soon as the thread has started");
            let no_tables = &mut Tables::default();
            for mut batch in batches {
                builder.add_batch(no_tables, &mut batch)?;
                let _ = give_back.send(batch);
            }
            Ok(builder)
        };
        let thread = thread::Builder::new().spawn(work).ok()?;
        let _ = give_builder.send(builder.take()?);
        Some(Helper { full, emptied, thread })
    }

    /// Sends `batch`, and leaves an empty one in its place. Returns false if the helper has ended in an error.
    fn exchange(&self, batch: &mut Batch) -> bool {
        let empty = self.emptied.try_recv().unwrap_or_default();
        self.full.send(std::mem::replace(batch, empty)).is_ok()
    }

    /// Waits until all the batches have been added.
    fn stop(self) -> Result<Box<Builder<C>>> {
        drop(self.full);
        result_of(self.thread.join())
    }
}

/// Finds each sample's node in the tree, and gives the sample to the collector.
struct Builder<C> {
    /// The stacks before the steps.
    selected: GrowingTree,
    /// The nodes of recent scattered stacks, by a hash of the whole stack. A hit saves the walk down the tree.
    known: Option<FingerprintCache<NodeId, { 1 << 13 }>>,
    /// Buffers for the stacks that are being looked up: the bytes of their ids, which are hashed, and how far each has come.
    ids: Vec<[u8; 4]>,
    descents: Vec<Descent>,
    /// It is `None` where there are no steps.
    reshaper: Option<Reshaper>,
    collector: C,
    kept: Kept,
}

impl<C: Collector> Builder<C> {
    #[inline]
    fn add_sample(&mut self, tables: &mut Tables, stack: &Stack, sample: &Sample) -> Result<()> {
        let node = self.selected.insert(stack)?;
        self.collect(tables, node, sample)
    }

    /// Adds the batch's samples, and empties it.
    fn add_batch(&mut self, tables: &mut Tables, batch: &mut Batch) -> Result<()> {
        for samples in batch.samples.chunks(STACKS_AT_ONCE) {
            self.selected.path.clear();
            self.add_together(tables, samples, &batch.frames)?;
        }
        batch.frames.clear();
        batch.samples.clear();
        Ok(())
    }

    fn add_together(
        &mut self,
        tables: &mut Tables,
        samples: &[(Range<usize>, Sample)],
        frames: &[FrameId],
    ) -> Result<()> {
        let known = self.known.get_or_insert_default();
        let start = samples[0].0.start;
        let end = samples[samples.len() - 1].0.end;
        self.ids.clear();
        self.ids.extend(frames[start..end].iter().map(|frame| (frame.index() as u32).to_ne_bytes()));
        let mut fingerprints = [Fingerprint::default(); STACKS_AT_ONCE];
        for ((stack, _), fingerprint) in samples.iter().zip(&mut fingerprints) {
            *fingerprint = known.fingerprint([self.ids[stack.start - start..stack.end - start].as_flattened()]);
            known.prefetch(*fingerprint);
        }
        let mut descents = std::mem::take(&mut self.descents);
        descents.extend(samples.iter().zip(fingerprints).map(|((stack, _), fingerprint)| {
            let from_root = Descent { node: NodeId::ROOT, rest: stack.clone() };
            known.get(fingerprint).map_or(from_root, |node| Descent { node, rest: 0..0 })
        }));
        self.selected.tree.descend_together(&mut descents, frames);
        for (Descent { node, rest }, fingerprint) in descents.iter_mut().zip(fingerprints) {
            // Only a stack that was found in the cache has its range reset to zero.
            if rest.end > 0 {
                *node = self.selected.tree.extend(*node, &frames[rest.clone()])?;
                known.insert(fingerprint, *node);
            }
        }
        if self.reshaper.is_none() {
            self.collector.prefetch(descents.iter().map(|descent| descent.node));
        }
        for (Descent { node, .. }, (_, sample)) in descents.drain(..).zip(samples) {
            self.collect(tables, node, sample)?;
        }
        self.descents = descents;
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
            self.kept.counts.add(sample);
            if let Some(time) = sample.time {
                let span = self.kept.time_span.get_or_insert(time..time);
                *span = span.start.min(time)..span.end.max(time + sample.duration);
            }
        }
        self.collector.add(tables, tree, node, sample)
    }

    fn flush(&mut self, tables: &Tables) -> Result<()> {
        let tree = self.reshaper.as_ref().map_or(&self.selected.tree, |reshaper| &reshaper.reshaped.tree);
        self.collector.flush(tables, tree)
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
        let mut frames = stack.frames()[self.path.len()..].iter();
        while !self.tree.is_newest(node) {
            let Some(&frame) = frames.next() else { return Ok(node) };
            node = self.tree.child(node, frame)?;
            self.path.push(node);
        }
        let leaf = self.tree.extend(node, frames.as_slice())?;
        self.path.extend((node.index() + 1..leaf.index() + 1).map(NodeId::from_index));
        Ok(leaf)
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
        selected.read_stack(node, &mut self.frames);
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
