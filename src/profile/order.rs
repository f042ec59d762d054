//! Sorts a profile's stacks by the bytes of their folded text, without building that text. The subtrees are sorted on
//! several threads.

use std::cmp::Reverse;

use super::{Children, FrameNameId, Frames, IdVec, NodeId, Profile, RowId};
use crate::io::limits::TREE_NODES;
use crate::io::{Result, both, map_in_parallel};

/// A profile with fewer rows than this is sorted on one thread.
const MIN_SHARED_ROWS: usize = 1 << 13;
/// The subtrees differ widely in size, so the tree is split into many more of them than there are threads.
const SUBTREES: usize = 1 << 12;
const SUBTREES_PER_JOB: usize = 32;
/// The tree is split no deeper than this.
const MAX_SPLIT_DEPTH: usize = 64;

/// Some stacks that are neighbours in the sorted text.
#[derive(Clone, Copy)]
enum Stacks {
    /// The one stack that ends at a node.
    At(NodeId),
    /// The stacks that go on past a node.
    Below(NodeId),
}

struct Sorter<'a> {
    profile: &'a Profile,
    children: Children,
    ranks: IdVec<FrameNameId, [u32; 2]>,
}

impl Profile {
    /// Some of the rows may have no weight.
    pub fn rows_by_name(&self, threads: usize) -> Result<Vec<RowId>> {
        let threads = if self.weights.len() < MIN_SHARED_ROWS { 1 } else { threads };
        let (children, ranks) = both(threads, || Children::of(&self.tree), || name_ranks(&self.tables.frames));
        let sorter = Sorter { profile: self, children: children?, ranks: ranks? };
        if threads == 1 {
            return sorter.rows_of(&[Stacks::Below(NodeId::ROOT)]);
        }
        let subtrees = sorter.subtrees();
        let jobs = Vec::from_iter(subtrees.chunks(SUBTREES_PER_JOB.max(subtrees.len() / SUBTREES)));
        let parts = map_in_parallel(jobs, threads, |subtrees| sorter.rows_of(subtrees));
        Ok(parts.into_iter().collect::<Result<Vec<_>>>()?.concat())
    }
}

impl Sorter<'_> {
    /// Splits the tree level by level, and returns the parts in order.
    fn subtrees(&self) -> Vec<Stacks> {
        let mut parts = vec![Stacks::Below(NodeId::ROOT)];
        for _ in 0..MAX_SPLIT_DEPTH {
            if parts.len() >= SUBTREES {
                break;
            }
            for part in std::mem::take(&mut parts) {
                let start = parts.len();
                match part {
                    Stacks::At(_) => parts.push(part),
                    Stacks::Below(node) => self.push_in_reverse(node, &mut parts),
                }
                parts[start..].reverse();
            }
        }
        parts
    }

    fn rows_of(&self, parts: &[Stacks]) -> Result<Vec<RowId>> {
        let mut rows = Vec::new();
        let mut pending = Vec::from_iter(parts.iter().rev().copied());
        while let Some(part) = pending.pop() {
            match part {
                Stacks::At(node) => {
                    self.profile.weights.row_of(node).map_or(Ok(()), |row| TREE_NODES.push(&mut rows, row))?
                }
                Stacks::Below(node) => self.push_in_reverse(node, &mut pending),
            }
        }
        Ok(rows)
    }

    /// Appends the parts that the stacks below a node fall into, last first.
    #[inline]
    fn push_in_reverse(&self, node: NodeId, parts: &mut Vec<Stacks>) {
        let Profile { tree, weights, tables, .. } = self.profile;
        let mut children = self.children.get(node);
        // Most nodes have one child, and no stack ends at them.
        while let &[only] = children
            && weights.row_of(only).is_none()
        {
            children = self.children.get(only);
        }
        let first = parts.len();
        for &child in children {
            if !self.children.get(child).is_empty() {
                parts.push(Stacks::Below(child));
            }
            if weights.row_of(child).is_some() {
                parts.push(Stacks::At(child));
            }
        }
        let ranks = |node| self.ranks[tables.frames.name_id(tree.frame(node))];
        parts[first..].sort_unstable_by_key(|&part| match part {
            Stacks::At(node) => Reverse(ranks(node)[0]),
            Stacks::Below(node) => Reverse(ranks(node)[1]),
        });
    }
}

/// Ranks the names as they sort inside folded text, where `a` comes before `a.b`, and `a.b` before `a;b`. So a name
/// has one rank for when it ends a stack, and a second for when a `;` follows it.
fn name_ranks(frames: &Frames) -> Result<IdVec<FrameNameId, [u32; 2]>> {
    let mut sorted = Vec::from_iter(frames.name_ids());
    sorted.sort_unstable_by_key(|&name| frames.text(name));
    let mut ranks = IdVec::filled(&TREE_NODES, sorted.len(), [0; 2])?;
    let mut next_rank = 0;
    // These names have no second rank yet. Each is a prefix of the next.
    let mut prefixes: Vec<FrameNameId> = Vec::new();
    for name in sorted {
        let sorts_before_name = |prefix: &mut FrameNameId| {
            let rest = frames.text(name).strip_prefix(frames.text(*prefix));
            rest.is_none_or(|rest| rest.first().is_some_and(|&byte| byte > b';'))
        };
        while let Some(prefix) = prefixes.pop_if(sorts_before_name) {
            ranks[prefix][1] = next_rank;
            next_rank += 1;
        }
        ranks[name][0] = next_rank;
        next_rank += 1;
        prefixes.push(name);
    }
    for (prefix, rank) in prefixes.into_iter().rev().zip(next_rank..) {
        ranks[prefix][1] = rank;
    }
    Ok(ranks)
}
