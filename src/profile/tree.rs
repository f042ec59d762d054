//! Stacks that share their prefixes: a table of `(parent, frame)` nodes.

use super::branches::Branches;
use super::{FrameId, Id, NodeId};
use crate::io::Result;
use crate::io::limits::TREE_NODES;
use crate::simd::prefetch;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Node<F> {
    parent: NodeId,
    frame: F,
}

/// `F` is the id of whatever a stack is made of: frames, or the entries of an input's own table.
pub struct Tree<F = FrameId, B = Branches> {
    nodes: Vec<Node<F>>,
    /// The nodes that do not stand right after their parent. A new stack adds a run of nodes and only
    /// its first is listed, so most steps down the tree need no hashing.
    branches: B,
}

/// A tree that can grow no more, and so needs no table of its branches.
pub type FinishedTree = Tree<FrameId, ()>;

impl<F: Id> Default for Tree<F> {
    fn default() -> Tree<F> {
        Tree { nodes: vec![Node { parent: NodeId::ROOT, frame: F::from_index(0) }], branches: Branches::default() }
    }
}

impl<F: Id> Tree<F> {
    /// The stack `parent` with `frame` called from it.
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
        TREE_NODES.push(&mut self.nodes, Node { parent, frame })?;
        Ok(new)
    }

    #[inline]
    fn next_in_run(&self, parent: NodeId, frame: F) -> Option<NodeId> {
        (self.nodes.get(parent.index() + 1) == Some(&Node { parent, frame })).then_some(NodeId(parent.0 + 1))
    }

    /// Takes each descent as far down as the tree goes already. They move in turn, and each asks for what it
    /// will need next, so that their waits for memory overlap.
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

    /// The stack of `frames`, root first.
    pub fn insert(&mut self, frames: impl IntoIterator<Item = F>) -> Result<NodeId> {
        frames.into_iter().try_fold(NodeId::ROOT, |parent, frame| self.child(parent, frame))
    }

    pub fn finish(self) -> Tree<F, ()> {
        Tree { nodes: self.nodes, branches: () }
    }
}

impl FinishedTree {
    /// `nodes` start with the root. Each has its parent, which must come before it.
    pub fn of(nodes: Vec<(NodeId, FrameId)>) -> FinishedTree {
        Tree { nodes: nodes.into_iter().map(|(parent, frame)| Node { parent, frame }).collect(), branches: () }
    }
}

impl<F: Id, B> Tree<F, B> {
    #[inline]
    pub fn prefetch(&self, node: NodeId) {
        prefetch(self.nodes.get(node.index()));
    }

    #[inline]
    pub fn parent(&self, node: NodeId) -> NodeId {
        self.nodes[node.index()].parent
    }

    /// The innermost frame of any stack but the root.
    #[inline]
    pub fn frame(&self, node: NodeId) -> F {
        self.nodes[node.index()].frame
    }

    /// The number of nodes, with the root.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Every node but the root, parents before their children.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> + use<F, B> {
        (1..self.nodes.len() as u32).map(NodeId)
    }

    /// A stack's frames, leaf first.
    pub fn frames_up(&self, node: NodeId) -> impl Iterator<Item = F> {
        std::iter::successors(Some(node), |&node| Some(self.parent(node)))
            .take_while(|&node| node != NodeId::ROOT)
            .map(|node| self.frame(node))
    }
}

/// A stack on its way down a tree: the node reached, and where its other frames are in some list.
pub struct Descent {
    pub node: NodeId,
    pub rest: std::ops::Range<usize>,
}

#[derive(Clone, Copy)]
pub enum Move {
    Leave(NodeId),
    Enter(NodeId),
}

/// Goes from stack to stack by the frames in which they differ.
#[derive(Default)]
pub struct Cursor {
    path: Vec<NodeId>,
    to_enter: Vec<NodeId>,
}

impl Cursor {
    #[inline]
    pub fn move_to<B>(
        &mut self,
        tree: &Tree<impl Id, B>,
        mut target: NodeId,
        mut step: impl FnMut(Move) -> Result<()>,
    ) -> Result<()> {
        // The greater id is never the other's ancestor, so that side climbs.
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

#[cfg(test)]
mod tests {
    use super::*;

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
