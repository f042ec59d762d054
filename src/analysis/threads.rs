//! Arranges groups of threads by the outer frames that they share, for the tree report and for the layered text report.

use std::borrow::Cow;
use std::cmp::Reverse;

use crate::dump::{Group, TextId, ThreadFrame, ThreadIndex, ThreadTable};
use crate::io::Result;
use crate::profile::{Children, FrameNameId, Id, Interner, Memo, NodeId, Tree, id_type};

/// What the threads that pass through one node have in common.
pub struct Branch {
    pub frame: ThreadFrame,
    /// The least and the most times in a row that a thread has this frame.
    pub repeats: (usize, usize),
    pub threads: usize,
    /// The threads whose stack ends at this node.
    pub ending: Vec<ThreadIndex>,
    /// The index of the group of the first such thread.
    pub first_group: Option<usize>,
}

/// Returns the states of some threads, the commonest first. Each comes with the most minutes that a thread has been in
/// it.
pub fn commonest_states(table: &ThreadTable, threads: &[ThreadIndex]) -> Vec<(TextId, u32)> {
    let mut states = indexmap::IndexMap::<TextId, (usize, u32)>::new();
    for thread in threads.iter().map(|&thread| &table.threads[thread]) {
        let Some(state) = thread.state else { continue };
        let (count, minutes) = states.entry(state).or_default();
        (*count, *minutes) = (*count + 1, thread.minutes.max(*minutes));
    }
    states.sort_by_key(|_, &(count, _)| Reverse(count));
    states.into_iter().map(|(state, (_, minutes))| (state, minutes)).collect()
}

id_type!(CaptionId);

/// The tree of all groups, with recursion folded. The branch with the most threads comes first.
pub struct ThreadTree {
    pub children: Children,
    /// There is a branch for each node but the root.
    branches: Vec<Branch>,
}

impl ThreadTree {
    /// Frames to which `caption` gives the same text are one branch.
    pub fn new<'t>(groups: &[Group], caption: impl Fn(FrameNameId) -> Cow<'t, [u8]>) -> Result<ThreadTree> {
        let mut tree = Tree::default();
        let mut branches = Vec::new();
        let mut captions = Interner::<CaptionId>::default();
        let mut caption_ids = Memo::default();
        for (index, group) in groups.iter().enumerate() {
            let mut node = NodeId::ROOT;
            let mut outer = group.keys.len();
            for run in group.keys.chunk_by(|a, b| a == b).rev() {
                outer -= run.len();
                node = tree.child(node, caption_ids.get_or(run[0], || captions.intern(&caption(run[0])))?)?;
                if node.index() > branches.len() {
                    branches.push(Branch {
                        frame: group.frames[outer],
                        repeats: (usize::MAX, 0),
                        threads: 0,
                        ending: Vec::new(),
                        first_group: None,
                    });
                }
                let branch = &mut branches[node.index() - 1];
                branch.repeats = (branch.repeats.0.min(run.len()), branch.repeats.1.max(run.len()));
                branch.threads += group.threads.len();
            }
            let last = &mut branches[node.index() - 1];
            last.ending.extend(&group.threads);
            last.first_group.get_or_insert(index);
        }
        let threads = |node: NodeId| branches[node.index() - 1].threads;
        let children = Children::of(&tree)?.sorted_by(|a, b| threads(b).cmp(&threads(a)));
        Ok(ThreadTree { children, branches })
    }

    pub fn branch(&self, node: NodeId) -> &Branch {
        &self.branches[node.index() - 1]
    }
}

/// The groups that share the outer frames of one node of the tree.
#[derive(Clone, Copy, Default)]
struct Layer {
    threads: usize,
    groups: usize,
    first_group: usize,
    /// The group whose stack ends at this node.
    ending: Option<usize>,
}

enum Pending {
    Node(NodeId),
    Group(usize),
}

/// Returns the groups in the order of their outer frames, each with the depth at which it branches off from the others.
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
