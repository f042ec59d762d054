//! The sink that merges equal stacks.

use super::{Children, Descent, FrameId, Frames, NodeId, Sink, Stack, Tally, Threshold, Tree, Weight};
use crate::io::Result;
use crate::simd::prefetch;

const NO_ENTRY: u32 = u32::MAX;
const MAX_FRAMES_WAITING: usize = 1024;

#[derive(Default)]
pub struct Stacks {
    tree: Tree,
    /// The weighed stacks in first-seen order, and what each weighs.
    nodes: Vec<NodeId>,
    tallies: Vec<Tally>,
    /// By node: its place in those two lists.
    entries: Vec<u32>,
    total: Tally,
    /// The nodes of the last sample, root first.
    path: Vec<NodeId>,
    neighbours_only: bool,
    waiting: Waiting,
}

/// Scattered samples that are not in the tree yet. They go down it together, which is faster.
#[derive(Default)]
struct Waiting {
    frames: Vec<FrameId>,
    descents: Vec<Descent>,
    tallies: Vec<Tally>,
}

impl Sink for Stacks {
    #[inline]
    fn sample(&mut self, _: &Frames, stack: &Stack, tally: Tally) -> Result<()> {
        self.total.add(tally)?;
        if stack.is_scattered {
            let start = self.waiting.frames.len();
            self.waiting.frames.extend_from_slice(stack.frames());
            self.waiting.descents.push(Descent { node: NodeId::ROOT, rest: start..start + stack.len() });
            self.waiting.tallies.push(tally);
            self.path.clear();
            return if self.waiting.frames.len() < MAX_FRAMES_WAITING { Ok(()) } else { self.flush() };
        }
        self.flush()?;
        self.path.truncate(stack.unchanged());
        let mut node = self.path.last().copied().unwrap_or(NodeId::ROOT);
        for &frame in &stack.frames()[self.path.len()..] {
            node = self.tree.child(node, frame);
            self.path.push(node);
        }
        self.weigh(node, tally)
    }

    #[inline]
    fn flush(&mut self) -> Result<()> {
        if self.waiting.descents.is_empty() { Ok(()) } else { self.add_waiting() }
    }
}

impl Stacks {
    /// Stacks that keep their order in time, with only equal neighbours joined. Use `iter` on them.
    pub fn in_sequence() -> Stacks {
        Stacks { neighbours_only: true, ..Stacks::default() }
    }

    fn add_waiting(&mut self) -> Result<()> {
        let mut waiting = std::mem::take(&mut self.waiting);
        self.tree.descend_together(&mut waiting.descents, &waiting.frames);
        let entry = |descent: &Descent| self.entries.get(descent.node.index()).filter(|_| descent.rest.is_empty());
        waiting.descents.iter().for_each(|descent| prefetch(entry(descent)));
        waiting.descents.iter().filter_map(entry).for_each(|&entry| prefetch(self.tallies.get(entry as usize)));
        for (Descent { node, rest }, tally) in waiting.descents.drain(..).zip(waiting.tallies.drain(..)) {
            let node = waiting.frames[rest].iter().fold(node, |node, &frame| self.tree.child(node, frame));
            self.weigh(node, tally)?;
        }
        waiting.frames.clear();
        self.waiting = waiting;
        Ok(())
    }

    #[inline]
    fn weigh(&mut self, node: NodeId, tally: Tally) -> Result<()> {
        self.entries.resize(self.tree.len(), NO_ENTRY);
        let entry = &mut self.entries[node.index()];
        if *entry == NO_ENTRY || self.neighbours_only && self.nodes.last() != Some(&node) {
            *entry = self.nodes.len() as u32;
            self.nodes.push(node);
            self.tallies.push(tally);
            return Ok(());
        }
        self.tallies[*entry as usize].add(tally)
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn total(&self) -> Tally {
        self.total
    }

    /// The stacks that weigh anything, in first-seen order.
    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &Tally)> {
        self.nodes.iter().copied().zip(&self.tallies).filter(|(_, tally)| !tally.is_zero())
    }

    /// What ends exactly at `node`, if anything does.
    #[inline]
    pub fn get(&self, node: NodeId) -> Option<(NodeId, &Tally)> {
        let tally = self.tallies.get(*self.entries.get(node.index())? as usize)?;
        (!tally.is_zero()).then_some((node, tally))
    }

    /// Changes every stack's tally, and the total with them.
    pub fn update(&mut self, change: impl Fn(Tally) -> Result<Tally>) -> Result<()> {
        self.total = Tally::default();
        for tally in &mut self.tallies {
            *tally = change(*tally)?;
            self.total.add(*tally)?;
        }
        Ok(())
    }

    /// Drops the stacks that are under `threshold` on both sides.
    pub fn drop_lighter(&mut self, threshold: Threshold) -> Result<()> {
        let total = self.total;
        let keeps = |weight: Weight, total| !weight.is_zero() && threshold.keeps(weight, total);
        self.update(|tally| {
            let kept = keeps(tally.weight, total.weight) || keeps(tally.before, total.before);
            Ok(if kept { tally } else { Tally::default() })
        })
    }

    /// The stacks in the order of their folded text's bytes, found without making that text. Some may weigh
    /// nothing.
    pub fn sorted(&self, frames: &Frames) -> Vec<(NodeId, &Tally)> {
        // `a` sorts before `a.b`, and that before `a;b`: a frame has one rank where it ends a stack, and
        // another where more follows.
        let mut spellings: Vec<(Vec<u8>, usize)> =
            frames.names().flat_map(|name| [name.to_vec(), [name, b";"].concat()]).zip(0..).collect();
        spellings.sort_unstable();
        let mut ranks = vec![0; spellings.len()];
        for (rank, (_, spelling)) in spellings.into_iter().enumerate() {
            ranks[spelling] = rank;
        }

        let children = Children::of(&self.tree);
        let mut sorted = Vec::with_capacity(self.nodes.len());
        let mut pending = vec![(NodeId::ROOT, true)];
        while let Some((node, continues)) = pending.pop() {
            if !continues {
                sorted.push((node, &self.tallies[self.entries[node.index()] as usize]));
                continue;
            }
            let first = pending.len();
            for &child in children.get(node) {
                if !children.get(child).is_empty() {
                    pending.push((child, true));
                }
                if self.entries[child.index()] != NO_ENTRY {
                    pending.push((child, false));
                }
            }
            pending[first..].sort_unstable_by_key(|&(node, continues)| {
                std::cmp::Reverse(ranks[2 * self.tree.frame(node).index() + usize::from(continues)])
            });
        }
        sorted
    }
}
