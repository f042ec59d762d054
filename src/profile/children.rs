//! The way down a tree, which itself only knows the way up.

use std::cmp::Ordering;

use super::{Id, NodeId, Tree};
use crate::io::Result;
use crate::io::limits::TREE_NODES;

pub struct Children {
    /// Where each node's children start in `nodes`.
    starts: Vec<u32>,
    nodes: Vec<NodeId>,
}

impl Children {
    /// Each node's children, in the order in which they were first seen.
    pub fn of<B>(tree: &Tree<impl Id, B>) -> Result<Children> {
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

    /// Sorts every node's children; equal ones keep their order.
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

    /// Every node but the root, each followed by all that is under it.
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
