//! The order of the groups in the layered report: by the outer frames that they share.

use std::cmp::Reverse;

use crate::dump::Group;
use crate::io::Result;
use crate::profile::{Children, Id, NodeId, Tree};

/// The groups whose outer frames are one node of the tree.
#[derive(Clone, Copy, Default)]
struct Layer {
    threads: usize,
    groups: usize,
    first_group: usize,
    /// The group that has no more frames than these.
    ending: Option<usize>,
}

enum Pending {
    Node(NodeId),
    Group(usize),
}

/// The groups in the order of their outer frames, each with the depth at which it parts from the others.
pub fn layered(groups: &[Group]) -> Result<Vec<(&Group, usize)>> {
    let mut tree = Tree::default();
    let mut layers: Vec<Layer> = Vec::new();
    for (index, group) in groups.iter().enumerate() {
        let mut node = NodeId::ROOT;
        for &key in group.keys.iter().rev() {
            node = tree.child(node, key)?;
            layers.resize(tree.len(), Layer { first_group: index, ..Layer::default() });
            layers[node.index()].threads += group.threads.len();
            layers[node.index()].groups += 1;
        }
        layers[node.index()].ending = Some(index);
    }
    let children = Children::of(&tree)?;
    let mut order = Vec::new();
    let mut pending: Vec<_> = children.get(NodeId::ROOT).iter().rev().map(|&node| (Pending::Node(node), 1)).collect();
    while let Some((next, depth)) = pending.pop() {
        match next {
            Pending::Group(group) => order.push((&groups[group], depth)),
            Pending::Node(node) if layers[node.index()].groups == 1 => {
                order.push((&groups[layers[node.index()].first_group], depth));
            }
            Pending::Node(node) => {
                let first = pending.len();
                pending.extend(children.get(node).iter().map(|&child| (Pending::Node(child), depth + 1)));
                pending.extend(layers[node.index()].ending.map(|group| (Pending::Group(group), depth + 1)));
                pending[first..].sort_by_key(|(part, _)| match *part {
                    Pending::Node(node) => (layers[node.index()].threads, Reverse(layers[node.index()].first_group)),
                    Pending::Group(group) => (groups[group].threads.len(), Reverse(group)),
                });
            }
        }
    }
    Ok(order)
}
