//! The way down a tree, which itself only knows the way up.

use std::cmp::Ordering;

use super::{NodeId, Tree};

pub struct Children {
    /// Where each node's children start in `nodes`.
    starts: Vec<u32>,
    nodes: Vec<NodeId>,
}

impl Children {
    /// Each node's children, in the order in which they were first seen.
    pub fn of(tree: &Tree) -> Children {
        let mut starts = vec![0u32; tree.len() + 1];
        for node in tree.nodes() {
            starts[tree.parent(node).index()] += 1;
        }
        for index in 1..starts.len() {
            starts[index] += starts[index - 1];
        }
        let mut nodes = vec![NodeId::ROOT; tree.len() - 1];
        for node in tree.nodes().rev() {
            let start = &mut starts[tree.parent(node).index()];
            *start -= 1;
            nodes[*start as usize] = node;
        }
        Children { starts, nodes }
    }

    /// Sorts every node's children; equal ones keep their order.
    pub fn sorted_by(mut self, compare: impl Fn(NodeId, NodeId) -> Ordering) -> Children {
        for bounds in self.starts.windows(2).filter(|bounds| bounds[1] - bounds[0] > 1) {
            self.nodes[bounds[0] as usize..bounds[1] as usize].sort_by(|&a, &b| compare(a, b));
        }
        self
    }

    #[inline]
    pub fn get(&self, node: NodeId) -> &[NodeId] {
        &self.nodes[self.starts[node.index()] as usize..self.starts[node.index() + 1] as usize]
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
