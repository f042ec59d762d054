//! Stacks that share their prefixes: a table of `(parent, frame)` nodes.

use super::FrameId;
use super::branches::Branches;
use crate::simd::prefetch;

/// A stack. A node's id is greater than its parent's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u32);

impl NodeId {
    /// The empty stack.
    pub const ROOT: NodeId = NodeId(0);

    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn to_bytes(self) -> [u8; 4] {
        self.0.to_ne_bytes()
    }

    pub fn from_bytes(bytes: [u8; 4]) -> NodeId {
        NodeId(u32::from_ne_bytes(bytes))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Node {
    parent: NodeId,
    frame: FrameId,
}

pub struct Tree {
    nodes: Vec<Node>,
    /// The nodes that do not stand right after their parent. A new stack adds a run of nodes and only
    /// its first is listed, so most steps down the tree need no hashing.
    branches: Branches,
}

impl Default for Tree {
    fn default() -> Tree {
        Tree {
            nodes: vec![Node { parent: NodeId::ROOT, frame: FrameId::from_index(0) }],
            branches: Branches::default(),
        }
    }
}

impl Tree {
    /// The stack `parent` with `frame` called from it.
    #[inline]
    pub fn child(&mut self, parent: NodeId, frame: FrameId) -> NodeId {
        let new = NodeId(self.nodes.len() as u32);
        // The newest node has no children, and its first will stand right after it.
        if parent.0 + 1 != new.0 {
            if let Some(known) = self.next_in_run(parent, frame).or_else(|| self.branches.get(parent, frame)) {
                return known;
            }
            self.branches.insert(parent, frame, new);
        }
        self.nodes.push(Node { parent, frame });
        new
    }

    #[inline]
    fn next_in_run(&self, parent: NodeId, frame: FrameId) -> Option<NodeId> {
        (self.nodes.get(parent.index() + 1) == Some(&Node { parent, frame })).then_some(NodeId(parent.0 + 1))
    }

    /// Takes each descent as far down as the tree goes already. They move in turn, and each asks for what it
    /// will need next, so that their waits for memory overlap.
    pub fn descend_together(&self, descents: &mut [Descent], frames: &[FrameId]) {
        let mut moving: Vec<&mut Descent> = descents.iter_mut().collect();
        while !moving.is_empty() {
            moving.retain_mut(|descent| {
                let (mut node, rest) = (descent.node, &frames[descent.rest.clone()]);
                let Some(&first) = rest.first() else { return false };
                let mut taken = 0;
                while let Some(next) = rest.get(taken).and_then(|&frame| self.next_in_run(node, frame)) {
                    (node, taken) = (next, taken + 1);
                }
                if taken == 0 {
                    let Some(child) = self.branches.get(node, first) else { return false };
                    (node, taken) = (child, 1);
                    self.prefetch(NodeId(child.0 + 1));
                }
                (descent.node, descent.rest.start) = (node, descent.rest.start + taken);
                rest.get(taken).map(|&frame| self.branches.prefetch(node, frame)).is_some()
            });
        }
    }

    #[inline]
    pub fn prefetch(&self, node: NodeId) {
        prefetch(self.nodes.get(node.index()));
    }

    /// The stack of `frames`, root first.
    pub fn insert(&mut self, frames: impl IntoIterator<Item = FrameId>) -> NodeId {
        frames.into_iter().fold(NodeId::ROOT, |parent, frame| self.child(parent, frame))
    }

    #[inline]
    pub fn parent(&self, node: NodeId) -> NodeId {
        self.nodes[node.index()].parent
    }

    /// The innermost frame of any stack but the root.
    #[inline]
    pub fn frame(&self, node: NodeId) -> FrameId {
        self.nodes[node.index()].frame
    }

    /// The number of nodes, with the root.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Every node but the root, parents before their children.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> + use<> {
        (1..self.nodes.len() as u32).map(NodeId)
    }

    /// A stack's frames, leaf first.
    pub fn frames_up(&self, node: NodeId) -> impl Iterator<Item = FrameId> {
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
    pub fn move_to(&mut self, tree: &Tree, mut target: NodeId, mut step: impl FnMut(Move)) {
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
            step(Move::Leave(here));
        }
        while let Some(node) = self.to_enter.pop() {
            self.path.push(node);
            step(Move::Enter(node));
        }
    }
}
