//! The tree of stacks. Stacks share their prefixes, as a table of `(parent, frame)` nodes.

use std::cmp::Ordering;
use std::ops::Deref;

use ahash::RandomState;
use stackpipe_simd::prefetch;

use super::{FrameId, Id, IdVec, id_type};
use crate::io::Result;
use crate::io::limits::TREE_NODES;
use crate::io::memory::Slots;

id_type! {
    /// One stack of a tree. A node's id is greater than its parent's.
    pub NodeId
}

impl NodeId {
    /// The empty stack.
    pub const ROOT: NodeId = NodeId(0);

    pub fn to_bytes(self) -> [u8; 4] {
        self.0.to_ne_bytes()
    }

    pub fn from_bytes(bytes: [u8; 4]) -> NodeId {
        NodeId(u32::from_ne_bytes(bytes))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Node<F> {
    parent: NodeId,
    frame: F,
}

/// A tree of stacks that can be read, but not searched. `F` is the id of whatever a stack is made of: frames, their
/// names, or the entries of an input's own table.
pub struct FinishedTree<F = FrameId> {
    nodes: Vec<Node<F>>,
}

/// A tree of stacks that finds the node of a stack, and adds the stack if it is new.
pub struct Tree<F = FrameId> {
    finished: FinishedTree<F>,
    /// Holds the nodes that do not come right after their parent. A new stack adds a run of nodes, of which only the
    /// first is listed here, so most steps down the tree need no hashing.
    branches: Branches,
}

impl<F> Deref for Tree<F> {
    type Target = FinishedTree<F>;

    fn deref(&self) -> &FinishedTree<F> {
        &self.finished
    }
}

impl<F: Id> Default for FinishedTree<F> {
    fn default() -> FinishedTree<F> {
        FinishedTree { nodes: vec![Node { parent: NodeId::ROOT, frame: F::from_index(0) }] }
    }
}

impl<F: Id> Default for Tree<F> {
    fn default() -> Tree<F> {
        Tree { finished: FinishedTree::default(), branches: Branches::default() }
    }
}

impl<F: Id> Tree<F> {
    /// Returns the stack `parent` with `frame` called from it, and adds that stack if it is new.
    #[inline]
    pub fn child(&mut self, parent: NodeId, frame: F) -> Result<NodeId> {
        let new = NodeId(self.nodes.len() as u32);
        // The newest node has no children, and its first will stand right after it.
        if parent.0 + 1 != new.0 {
            if let Some(known) =
                self.next_in_run(parent, frame).or_else(|| self.branches.get(parent, frame.index() as u32))
            {
                return Ok(known);
            }
            self.branches.insert(parent, frame.index() as u32, new)?;
        }
        self.finished.append(parent, frame)?;
        Ok(new)
    }

    /// Returns the stack `node` with `frames` called from it in turn, and adds the stacks that are new.
    #[inline]
    pub fn extend(&mut self, mut node: NodeId, frames: &[F]) -> Result<NodeId> {
        let mut frames = frames.iter();
        while !self.is_newest(node) {
            let Some(&frame) = frames.next() else { return Ok(node) };
            node = self.child(node, frame)?;
        }
        // The newest node has no children, so the rest is a run of new nodes.
        TREE_NODES.reserve(&mut self.finished.nodes, frames.len())?;
        self.finished.nodes.extend(frames.zip(node.0..).map(|(&frame, parent)| Node { parent: NodeId(parent), frame }));
        Ok(NodeId(self.nodes.len() as u32 - 1))
    }

    /// Whether a node is the last that was added. The nodes that `extend` adds to it are numbered on from it.
    #[inline]
    pub fn is_newest(&self, node: NodeId) -> bool {
        node.index() + 1 == self.nodes.len()
    }

    #[inline]
    fn next_in_run(&self, parent: NodeId, frame: F) -> Option<NodeId> {
        (self.nodes.get(parent.index() + 1) == Some(&Node { parent, frame })).then_some(NodeId(parent.0 + 1))
    }

    /// Moves each descent down as far as the tree already goes. The descents take turns, and each prefetches what it
    /// needs next, so that their cache misses overlap.
    pub fn descend_together(&self, descents: &mut [Descent], frames: &[F]) {
        let mut moving: Vec<&mut Descent> = descents.iter_mut().filter(|descent| !descent.rest.is_empty()).collect();
        while !moving.is_empty() {
            moving.retain_mut(|descent| {
                let mut node = descent.node;
                let rest = &frames[descent.rest.clone()];
                let mut taken = 0;
                while let Some(next) = rest.get(taken).and_then(|&frame| self.next_in_run(node, frame)) {
                    node = next;
                    taken += 1;
                }
                if taken == 0 {
                    let Some(child) = self.branches.get(node, rest[0].index() as u32) else { return false };
                    node = child;
                    taken = 1;
                    self.prefetch(NodeId(child.0 + 1));
                }
                descent.node = node;
                descent.rest.start += taken;
                let Some(next) = rest.get(taken) else { return false };
                self.branches.prefetch(node, next.index() as u32);
                true
            });
        }
    }

    /// Returns the node of the stack `frames`, which is given root first.
    pub fn insert(&mut self, frames: impl IntoIterator<Item = F>) -> Result<NodeId> {
        frames.into_iter().try_fold(NodeId::ROOT, |parent, frame| self.child(parent, frame))
    }

    pub fn finish(self) -> FinishedTree<F> {
        self.finished
    }
}

impl FinishedTree {
    /// Builds a tree from each node's parent and frame. The first node is the root, and a parent must come before its
    /// children.
    pub fn of(nodes: Vec<(NodeId, FrameId)>) -> FinishedTree {
        FinishedTree { nodes: nodes.into_iter().map(|(parent, frame)| Node { parent, frame }).collect() }
    }
}

impl<F: Id> FinishedTree<F> {
    /// Adds a node that the caller knows to be new, as when it copies another tree.
    #[inline]
    pub fn append(&mut self, parent: NodeId, frame: F) -> Result<()> {
        TREE_NODES.push(&mut self.nodes, Node { parent, frame })
    }

    #[inline]
    pub fn prefetch(&self, node: NodeId) {
        prefetch(self.nodes.get(node.index()));
    }

    #[inline]
    pub fn parent(&self, node: NodeId) -> NodeId {
        self.nodes[node.index()].parent
    }

    /// Returns the innermost frame of any stack but the root.
    #[inline]
    pub fn frame(&self, node: NodeId) -> F {
        self.nodes[node.index()].frame
    }

    /// Returns the number of nodes, including the root.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Returns every node but the root, parents before their children.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> + use<F> {
        (1..self.nodes.len() as u32).map(NodeId)
    }

    /// Returns a key for each node, which sorts the nodes of every subtree next to each other.
    pub fn subtree_keys(&self) -> Result<IdVec<NodeId, u32>> {
        // The entries are first the sizes of the subtrees, and then where each ends in a depth-first order.
        let mut keys = IdVec::filled(&TREE_NODES, self.len(), 1)?;
        for node in self.nodes().rev() {
            keys[self.parent(node)] += keys[node];
        }
        keys[NodeId::ROOT] = 0;
        for node in self.nodes() {
            let start = keys[self.parent(node)];
            keys[self.parent(node)] += std::mem::replace(&mut keys[node], start + 1);
        }
        Ok(keys)
    }

    /// Returns a stack's frames, leaf first.
    pub fn frames_up(&self, node: NodeId) -> impl Iterator<Item = F> {
        std::iter::successors(Some(node), |&node| Some(self.parent(node)))
            .take_while(|&node| node != NodeId::ROOT)
            .map(|node| self.frame(node))
    }

    /// Replaces the content of `frames` with a stack's frames, root first.
    pub fn read_stack(&self, node: NodeId, frames: &mut Vec<F>) {
        frames.clear();
        frames.extend(self.frames_up(node));
        frames.reverse();
    }
}

/// A stack that is being looked up: the node reached so far, and where its remaining frames are in the caller's list.
pub struct Descent {
    pub node: NodeId,
    pub rest: std::ops::Range<usize>,
}

#[derive(Clone, Copy)]
pub enum Move {
    Leave(NodeId),
    Enter(NodeId),
}

/// Moves from one stack to the next by leaving and entering only the frames in which they differ.
#[derive(Default)]
pub struct Cursor {
    path: Vec<NodeId>,
    to_enter: Vec<NodeId>,
}

impl Cursor {
    #[inline]
    pub fn move_to(
        &mut self,
        tree: &FinishedTree<impl Id>,
        mut target: NodeId,
        mut step: impl FnMut(Move) -> Result<()>,
    ) -> Result<()> {
        // The node with the greater id cannot be an ancestor of the other, so that node climbs.
        loop {
            let here = self.path.last().copied().unwrap_or(NodeId::ROOT);
            while target > here {
                self.to_enter.push(target);
                target = tree.parent(target);
            }
            if target == here {
                break;
            }
            self.path.pop();
            step(Move::Leave(here))?;
        }
        while let Some(node) = self.to_enter.pop() {
            self.path.push(node);
            step(Move::Enter(node))?;
        }
        Ok(())
    }
}

/// A parent, a frame and their child. The root is never a child, so a slot whose child is zero is free.
type Slot = [u32; 3];

const SMALL_TABLE: usize = 1 << 14;

/// Maps a parent and a frame to their child, by linear probing, and is at most five eighths full. A library's table
/// will not do, since a slot must be prefetched without reading memory first.
pub struct Branches {
    slots: Slots<3>,
    used: usize,
    /// The seed is random, so that no input can be made to fill one run of slots.
    seed: u64,
}

impl Default for Branches {
    fn default() -> Branches {
        Branches { slots: Slots::new(256), used: 0, seed: RandomState::default().hash_one(0) }
    }
}

impl Branches {
    #[inline]
    fn home(&self, parent: NodeId, frame: u32) -> usize {
        let key = (parent.index() as u64) << 32 | u64::from(frame);
        let product = u128::from(key ^ self.seed) * 0x9e37_79b9_7f4a_7c15;
        (product as u64 ^ (product >> 64) as u64) as usize & (self.slots.len() - 1)
    }

    /// Returns the slot that holds this branch, or else the free slot where it would go.
    #[inline]
    fn position(&self, parent: NodeId, frame: u32) -> usize {
        let mut at = self.home(parent, frame);
        loop {
            let [its_parent, its_frame, child] = self.slots[at];
            if its_parent == parent.0 && its_frame == frame || child == 0 {
                return at;
            }
            at = (at + 1) & (self.slots.len() - 1);
        }
    }

    #[inline]
    pub fn prefetch(&self, parent: NodeId, frame: u32) {
        prefetch(self.slots.get(self.home(parent, frame)));
    }

    #[inline]
    pub fn get(&self, parent: NodeId, frame: u32) -> Option<NodeId> {
        let [.., child] = self.slots[self.position(parent, frame)];
        (child != 0).then_some(NodeId(child))
    }

    /// Adds a branch that is not there yet.
    pub fn insert(&mut self, parent: NodeId, frame: u32, child: NodeId) -> Result<()> {
        self.used += 1;
        if 8 * self.used > 5 * self.slots.len() {
            // A small table grows in larger steps, which saves mapping and filling the sizes in between.
            let factor = if self.slots.len() < SMALL_TABLE { 8 } else { 2 };
            let larger =
                Slots::try_new(factor * self.slots.len()).ok_or_else(|| TREE_NODES.out_of_memory(child.index()))?;
            let old = std::mem::replace(&mut self.slots, larger);
            old.iter().filter(|[.., child]| *child != 0).for_each(|&slot| self.place(slot));
        }
        self.place([parent.0, frame, child.0]);
        Ok(())
    }

    fn place(&mut self, slot @ [parent, frame, _]: Slot) {
        let at = self.position(NodeId(parent), frame);
        self.slots[at] = slot;
    }
}

/// Lists each node's children, since a tree itself only knows each node's parent.
#[derive(Default)]
pub struct Children {
    /// Where each node's children start in `nodes`.
    starts: Vec<u32>,
    nodes: Vec<NodeId>,
}

impl Children {
    /// Lists the children of each node in the order in which they were first seen.
    pub fn of(tree: &FinishedTree<impl Id>) -> Result<Children> {
        let mut starts = TREE_NODES.filled(tree.len(), 0u32)?;
        for node in tree.nodes() {
            starts[tree.parent(node).index()] += 1;
        }
        for index in 1..starts.len() {
            starts[index] += starts[index - 1];
        }
        let mut nodes = TREE_NODES.filled(tree.len() - 1, NodeId::ROOT)?;
        for node in tree.nodes().rev() {
            let start = &mut starts[tree.parent(node).index()];
            *start -= 1;
            nodes[*start as usize] = node;
        }
        Ok(Children { starts, nodes })
    }

    pub fn node_count(&self) -> usize {
        self.starts.len()
    }

    /// Sorts every node's children. Equal ones keep their order.
    pub fn sorted_by(mut self, compare: impl Fn(NodeId, NodeId) -> Ordering) -> Children {
        for node in (0..self.starts.len()).map(NodeId::from_index) {
            let range = self.range(node);
            if range.len() > 1 {
                self.nodes[range].sort_by(|&a, &b| compare(a, b));
            }
        }
        self
    }

    #[inline]
    fn range(&self, node: NodeId) -> std::ops::Range<usize> {
        self.starts[node.index()] as usize
            ..self.starts.get(node.index() + 1).map_or(self.nodes.len(), |&end| end as usize)
    }

    #[inline]
    pub fn get(&self, node: NodeId) -> &[NodeId] {
        &self.nodes[self.range(node)]
    }

    /// Returns every node but the root, each followed by its descendants.
    pub fn depth_first(&self) -> impl Iterator<Item = NodeId> {
        let mut pending = vec![NodeId::ROOT];
        let walk = std::iter::from_fn(move || {
            let node = pending.pop()?;
            pending.extend(self.get(node).iter().rev());
            Some(node)
        });
        walk.skip(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stacks_sorted_by_their_subtree_keys_enter_each_node_once() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut tree = Tree::<FrameId>::default();
        let mut leaves = Vec::from_iter(
            (0..300).map(|_| tree.insert((0..6).map(|_| FrameId::from_index(random.usize(..3)))).unwrap()),
        );
        let keys = tree.subtree_keys().unwrap();
        leaves.sort_by_key(|&leaf| keys[leaf]);
        let mut cursor = Cursor::default();
        let mut entered = 0;
        for leaf in leaves {
            let count = |step| {
                entered += usize::from(matches!(step, Move::Enter(_)));
                Ok(())
            };
            cursor.move_to(&tree, leaf, count).unwrap();
        }
        assert_eq!(entered, tree.len() - 1);
    }

    #[test]
    fn stacks_that_descend_together_reach_the_nodes_that_they_reach_alone() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut tree = Tree::<FrameId>::default();
        for _ in 0..500 {
            let mut frames = Vec::new();
            let mut descents = Vec::new();
            for _ in 0..20 {
                let start = frames.len();
                frames.extend((0..random.usize(1..12)).map(|_| FrameId::from_index(random.usize(..3))));
                descents.push(Descent { node: NodeId::ROOT, rest: start..frames.len() });
            }
            let wholes: Vec<_> = descents.iter().map(|descent| descent.rest.clone()).collect();
            tree.descend_together(&mut descents, &frames);
            let known = tree.len();
            for (Descent { node, rest }, whole) in descents.into_iter().zip(wholes) {
                assert!(tree.frames_up(node).eq(frames[whole.start..rest.start].iter().rev().copied()));
                let alone = tree.insert(frames[whole].iter().copied()).unwrap();
                assert!(if rest.is_empty() { alone == node } else { alone.index() >= known });
            }
        }
    }
}
