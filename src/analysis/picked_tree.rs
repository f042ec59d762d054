//! The call tree that the picks leave, and the sums by function that the tables show.

use std::ops::AddAssign;

use super::picks::Picks;
use crate::profile::{FrameId, Id, LiveProfile, NodeId, StoredSample};

/// A weight, and under `--diff` what it was before.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Amount {
    pub now: f64,
    pub before: f64,
}

impl Amount {
    pub fn is_zero(self) -> bool {
        self == Amount::default()
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Amount) {
        self.now += other.now;
        self.before += other.before;
    }
}

/// By node. A tree has millions, so the weights before take room only in a comparison.
#[derive(Clone, Default)]
pub(super) struct Amounts {
    pub now: Vec<f64>,
    pub before: Vec<f64>,
}

impl Amounts {
    /// It keeps its memory, since fresh pages would cost as much as the sums do.
    pub fn reset(&mut self, length: usize, is_diff: bool) {
        for (weights, length) in [(&mut self.now, length), (&mut self.before, if is_diff { length } else { 0 })] {
            weights.clear();
            weights.resize(length, 0.0);
        }
    }

    #[inline]
    pub fn add_sample(&mut self, node: NodeId, sample: &StoredSample, weight: f64) {
        (if sample.is_before { &mut self.before } else { &mut self.now })[node.index()] += weight;
    }

    #[inline]
    fn get(&self, node: NodeId) -> Amount {
        Amount { now: self.now[node.index()], before: self.before.get(node.index()).copied().unwrap_or(0.0) }
    }

    fn sides(&mut self) -> impl Iterator<Item = &mut Vec<f64>> {
        [&mut self.now, &mut self.before].into_iter().filter(|weights| !weights.is_empty())
    }
}

/// Its nodes are those of the profile, as they were when it was made. Those that are hidden or weigh nothing are not linked.
#[derive(Default)]
pub struct PickedTree {
    nodes: Vec<Links>,
    own: Amounts,
    totals: Amounts,
    pub function_count: usize,
    /// The whole weight of the metric, before anything else was picked.
    pub whole: f64,
}

/// `NodeId::ROOT` stands for no child, and for no next sibling.
#[derive(Clone, Copy)]
struct Links {
    function: FrameId,
    parent: NodeId,
    first_child: NodeId,
    next_sibling: NodeId,
}

impl Links {
    fn new(function: FrameId, parent: NodeId) -> Links {
        Links { function, parent, first_child: NodeId::ROOT, next_sibling: NodeId::ROOT }
    }
}

impl PickedTree {
    pub fn new(profile: &LiveProfile, picks: &Picks) -> PickedTree {
        let mut graph = PickedTree::default();
        graph.refill(profile, picks);
        graph
    }

    pub fn refill(&mut self, profile: &LiveProfile, picks: &Picks) {
        self.own.reset(profile.tree.len(), profile.settings.is_diff);
        for (sample, weight) in picks.kept_samples(profile) {
            self.own.add_sample(profile.exact[sample.node.index()].by_text, sample, weight);
        }
        let is_hidden = picks.hidden(profile);
        let unfiltered = Picks { metric: picks.metric, ..Picks::default() };
        self.whole =
            unfiltered.samples(profile).filter(|(sample, _)| !sample.is_before).map(|(_, weight)| weight).sum();
        self.function_count = is_hidden.len();
        self.link(profile, &is_hidden);
    }

    fn link(&mut self, profile: &LiveProfile, is_hidden: &[bool]) {
        self.nodes.clear();
        self.nodes.reserve(profile.tree.len());
        self.nodes.push(Links::new(profile.all, NodeId::ROOT));
        for node in profile.tree.nodes() {
            let function = profile.tree.frame(node);
            let mut parent = profile.tree.parent(node);
            if is_hidden[self.function(parent).index()] {
                parent = self.parent(parent);
            }
            self.nodes.push(Links::new(function, parent));
            if is_hidden[function.index()] {
                let heir = if parent == NodeId::ROOT { profile.hidden } else { parent };
                self.own.sides().for_each(|own| own[heir.index()] += std::mem::take(&mut own[node.index()]));
            }
        }
        self.totals.now.clone_from(&self.own.now);
        self.totals.before.clone_from(&self.own.before);
        for node in profile.tree.nodes().rev() {
            if !self.total(node).is_zero() {
                let parent = self.parent(node).index();
                self.totals.sides().for_each(|totals| totals[parent] += totals[node.index()]);
                self.nodes[node.index()].next_sibling = std::mem::replace(&mut self.nodes[parent].first_child, node);
            }
        }
    }

    pub fn function(&self, node: NodeId) -> FrameId {
        self.nodes[node.index()].function
    }

    pub fn parent(&self, node: NodeId) -> NodeId {
        self.nodes[node.index()].parent
    }

    pub fn own(&self, node: NodeId) -> Amount {
        self.own.get(node)
    }

    pub fn total(&self, node: NodeId) -> Amount {
        self.totals.get(node)
    }

    pub fn children(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let linked = |node: NodeId| (node != NodeId::ROOT).then_some(node);
        let first = linked(self.nodes[node.index()].first_child);
        std::iter::successors(first, move |&child| linked(self.nodes[child.index()].next_sibling))
    }

    /// All that weigh anything, but the root.
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        (1..self.nodes.len()).map(NodeId::from_index).filter(|&node| !self.total(node).is_zero())
    }

    /// A node and those above it, but the root.
    pub fn upwards(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        std::iter::successors(Some(node), |&node| Some(self.parent(node))).take_while(|&node| node != NodeId::ROOT)
    }

    /// By function.
    pub fn own_weights(&self) -> Vec<Amount> {
        let mut sums = vec![Amount::default(); self.function_count];
        self.nodes().for_each(|node| sums[self.function(node).index()] += self.own(node));
        sums
    }

    /// The function with the most self weight in and below a node.
    pub fn hottest_below(&self, top: NodeId) -> Option<FrameId> {
        let mut sums = vec![0.0; self.function_count];
        let mut pending = vec![top];
        while let Some(node) = pending.pop() {
            sums[self.function(node).index()] += self.own(node).now;
            pending.extend(self.children(node));
        }
        (0..sums.len()).rev().max_by(|&a, &b| sums[a].total_cmp(&sums[b])).map(FrameId::from_index)
    }

    /// The weight of the stacks that have any of some functions.
    pub fn weight_with(&self, is_wanted: impl Fn(FrameId) -> bool) -> f64 {
        let mut has_one = vec![false; self.nodes.len()];
        let mut weight = 0.0;
        for node in self.nodes() {
            let is_below_one = has_one[self.parent(node).index()];
            has_one[node.index()] = is_below_one || is_wanted(self.function(node));
            if has_one[node.index()] && !is_below_one {
                weight += self.total(node).now;
            }
        }
        weight
    }

    /// By function: the weight of the stacks with a node that `counts_for` it. Each stack counts once.
    pub fn totals_by(&self, counts_for: impl Fn(NodeId) -> Option<FrameId>) -> Vec<Amount> {
        let mut sums = vec![Amount::default(); self.function_count];
        let mut depths = vec![0u32; self.function_count];
        let mut node = self.nodes[NodeId::ROOT.index()].first_child;
        while node != NodeId::ROOT {
            if let Some(function) = counts_for(node).map(FrameId::index) {
                if depths[function] == 0 {
                    sums[function] += self.total(node);
                }
                depths[function] += 1;
            }
            let mut next = self.nodes[node.index()].first_child;
            while next == NodeId::ROOT && node != NodeId::ROOT {
                if let Some(function) = counts_for(node) {
                    depths[function.index()] -= 1;
                }
                next = self.nodes[node.index()].next_sibling;
                node = self.parent(node);
            }
            node = next;
        }
        sums
    }
}
