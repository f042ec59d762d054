//! Stacks that share their prefixes: a table of `(parent, frame)` nodes.

use ahash::AHashMap;

use super::FrameId;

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

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    parent: NodeId,
    frame: FrameId,
}

pub struct Tree {
    nodes: Vec<Node>,
    /// The nodes that do not stand right after their parent. A new stack adds a run of nodes and only
    /// its first is listed, so most steps down the tree need no hashing.
    branches: AHashMap<u64, NodeId>,
}

impl Default for Tree {
    fn default() -> Tree {
        Tree { nodes: vec![Node { parent: NodeId::ROOT, frame: FrameId::from_index(0) }], branches: AHashMap::new() }
    }
}

impl Tree {
    /// The stack `parent` with `frame` called from it.
    #[inline]
    pub fn child(&mut self, parent: NodeId, frame: FrameId) -> NodeId {
        let node = Node { parent, frame };
        let new = NodeId(self.nodes.len() as u32);
        let child = match self.nodes.get(parent.index() + 1) {
            Some(&next) if next == node => return NodeId(parent.0 + 1),
            Some(_) => *self.branches.entry(u64::from(parent.0) << 32 | frame.index() as u64).or_insert(new),
            None => new,
        };
        if child == new {
            self.nodes.push(node);
        }
        child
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
