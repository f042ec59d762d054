//! The call tree that the picks leave, and the sums by function that the tables show.

use std::ops::{Add, AddAssign};

use super::picks::Picks;
use crate::profile::{FrameId, Id, NodeId, Samples, StoredSample};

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

    #[inline]
    pub(super) fn add_sample(&mut self, sample: &StoredSample, weight: f64) {
        *if sample.is_before() { &mut self.before } else { &mut self.now } += weight;
    }
}

impl Add for Amount {
    type Output = Amount;

    fn add(self, other: Amount) -> Amount {
        Amount { now: self.now + other.now, before: self.before + other.before }
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Amount) {
        *self = *self + other;
    }
}

/// Its nodes are those of the samples, as they were when it was made. Those that are hidden or weigh nothing are not linked.
#[derive(Default)]
pub struct PickedTree {
    nodes: Vec<Links>,
    own: Vec<Amount>,
    totals: Vec<Amount>,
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
    pub fn new(samples: &Samples, picks: &Picks) -> PickedTree {
        let mut graph = PickedTree::default();
        graph.refill(samples, picks);
        graph
    }

    /// It keeps its memory, since fresh pages would cost as much as the sums do.
    pub fn refill(&mut self, samples: &Samples, picks: &Picks) {
        let own = &mut self.own;
        own.clear();
        own.resize(samples.tree.len(), Amount::default());
        for (sample, weight) in picks.kept_samples(samples) {
            own[samples.exact[sample.node.index()].by_text.index()].add_sample(sample, weight);
        }
        let is_hidden = picks.hidden(samples);
        let unfiltered = Picks { metric: picks.metric, ..Picks::default() };
        self.whole =
            unfiltered.samples(samples).filter(|(sample, _)| !sample.is_before()).map(|(_, weight)| weight).sum();
        self.function_count = is_hidden.len();
        self.link(samples, &is_hidden);
    }

    fn link(&mut self, samples: &Samples, is_hidden: &[bool]) {
        self.nodes.clear();
        self.nodes.reserve(samples.tree.len());
        self.nodes.push(Links::new(samples.all, NodeId::ROOT));
        for node in samples.tree.nodes() {
            let function = samples.tree.frame(node);
            let mut parent = samples.tree.parent(node);
            if is_hidden[self.function(parent).index()] {
                parent = self.parent(parent);
            }
            self.nodes.push(Links::new(function, parent));
            if is_hidden[function.index()] {
                let own = std::mem::take(&mut self.own[node.index()]);
                self.own[if parent == NodeId::ROOT { samples.hidden } else { parent }.index()] += own;
            }
        }
        self.totals.clone_from(&self.own);
        for index in (1..self.nodes.len()).rev() {
            let parent = self.nodes[index].parent.index();
            let total = self.totals[index];
            if !total.is_zero() {
                self.totals[parent] += total;
                self.nodes[index].next_sibling = self.nodes[parent].first_child;
                self.nodes[parent].first_child = NodeId::from_index(index);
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
        self.own[node.index()]
    }

    pub fn total(&self, node: NodeId) -> Amount {
        self.totals[node.index()]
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
