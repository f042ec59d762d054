//! The call tree that a choice leaves, and the sums by function that the tables show.

use std::ops::{Add, AddAssign};

use super::choice::{Choice, Step};
use super::store::{ALL_HIDDEN, FunctionId, ROOT, Store};
use crate::profile::Id;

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

/// Its nodes are the store's, as they were when it was made. Those that are hidden or weigh nothing are not linked.
#[derive(Default)]
pub struct Graph {
    nodes: Vec<Links>,
    own: Vec<Amount>,
    totals: Vec<Amount>,
    pub function_count: usize,
    /// The whole weight of the metric, before anything else was picked.
    pub whole: f64,
}

/// `ROOT` stands for no child, and for no next sibling.
#[derive(Clone, Copy)]
struct Links {
    function: FunctionId,
    parent: u32,
    first_child: u32,
    next_sibling: u32,
}

impl Graph {
    pub fn new(store: &Store, choice: &Choice) -> Graph {
        let mut graph = Graph::default();
        graph.refill(store, choice);
        graph
    }

    /// It keeps its memory, since fresh pages would cost as much as the sums do.
    pub fn refill(&mut self, store: &Store, choice: &Choice) {
        let own = &mut self.own;
        own.clear();
        own.resize(store.nodes.len(), Amount::default());
        for (sample, weight) in choice.samples(store) {
            let amount = &mut own[sample.node as usize];
            *if sample.is_before { &mut amount.before } else { &mut amount.now } += weight;
        }
        let mut is_hidden = vec![false; store.functions.len()];
        for &(step, function) in &choice.steps {
            match step {
                Step::Hide => is_hidden[function.index()] = true,
                _ => keep_stacks(store, function, step == Step::Focus, own),
            }
        }
        let unfiltered = Choice { metric: choice.metric, ..Choice::default() };
        self.whole = unfiltered.samples(store).filter(|(sample, _)| !sample.is_before).map(|(_, weight)| weight).sum();
        self.function_count = is_hidden.len();
        self.link(store, &is_hidden);
    }

    fn link(&mut self, store: &Store, is_hidden: &[bool]) {
        self.nodes.clear();
        self.nodes.reserve(store.nodes.len());
        for (index, node) in store.nodes.iter().enumerate() {
            let above = self.nodes.get(node.parent as usize).filter(|parent| is_hidden[parent.function.index()]);
            let parent = above.map_or(node.parent, |hidden| hidden.parent);
            self.nodes.push(Links { function: node.function, parent, first_child: ROOT, next_sibling: ROOT });
            if is_hidden[node.function.index()] {
                let own = std::mem::take(&mut self.own[index]);
                self.own[if parent == ROOT { ALL_HIDDEN } else { parent } as usize] += own;
            }
        }
        self.totals.clone_from(&self.own);
        for index in (1..self.nodes.len()).rev() {
            let (parent, total) = (self.nodes[index].parent as usize, self.totals[index]);
            if !total.is_zero() {
                self.totals[parent] += total;
                self.nodes[index].next_sibling = self.nodes[parent].first_child;
                self.nodes[parent].first_child = index as u32;
            }
        }
    }

    pub fn function(&self, node: u32) -> FunctionId {
        self.nodes[node as usize].function
    }

    pub fn parent(&self, node: u32) -> u32 {
        self.nodes[node as usize].parent
    }

    pub fn own(&self, node: u32) -> Amount {
        self.own[node as usize]
    }

    pub fn total(&self, node: u32) -> Amount {
        self.totals[node as usize]
    }

    pub fn children(&self, node: u32) -> impl Iterator<Item = u32> {
        let linked = |node: u32| (node != ROOT).then_some(node);
        let first = linked(self.nodes[node as usize].first_child);
        std::iter::successors(first, move |&child| linked(self.nodes[child as usize].next_sibling))
    }

    /// All that weigh anything, but the root.
    pub fn nodes(&self) -> impl Iterator<Item = u32> {
        (1..self.nodes.len() as u32).filter(|&node| !self.total(node).is_zero())
    }

    /// A node and those above it, but the root.
    pub fn upwards(&self, node: u32) -> impl Iterator<Item = u32> {
        std::iter::successors(Some(node), |&node| Some(self.parent(node))).take_while(|&node| node != ROOT)
    }

    /// By function.
    pub fn own_weights(&self) -> Vec<Amount> {
        let mut sums = vec![Amount::default(); self.function_count];
        self.nodes().for_each(|node| sums[self.function(node).index()] += self.own(node));
        sums
    }

    /// The weight of the stacks that have any of some functions.
    pub fn weight_with(&self, is_wanted: impl Fn(FunctionId) -> bool) -> f64 {
        let (mut has_one, mut weight) = (vec![false; self.nodes.len()], 0.0);
        for node in self.nodes() {
            let is_below_one = has_one[self.parent(node) as usize];
            has_one[node as usize] = is_below_one || is_wanted(self.function(node));
            if has_one[node as usize] && !is_below_one {
                weight += self.total(node).now;
            }
        }
        weight
    }

    /// By function: the weight of the stacks with a node that `counts_for` it. Each stack counts once.
    pub fn totals_by(&self, counts_for: impl Fn(u32) -> Option<FunctionId>) -> Vec<Amount> {
        let (mut sums, mut depths) = (vec![Amount::default(); self.function_count], vec![0u32; self.function_count]);
        let mut node = self.nodes[ROOT as usize].first_child;
        while node != ROOT {
            if let Some(function) = counts_for(node).map(FunctionId::index) {
                if depths[function] == 0 {
                    sums[function] += self.total(node);
                }
                depths[function] += 1;
            }
            let mut next = self.nodes[node as usize].first_child;
            while next == ROOT && node != ROOT {
                if let Some(function) = counts_for(node) {
                    depths[function.index()] -= 1;
                }
                (next, node) = (self.nodes[node as usize].next_sibling, self.parent(node));
            }
            node = next;
        }
        sums
    }
}

/// Clears the stacks that lack a function, or else those that have it.
fn keep_stacks(store: &Store, function: FunctionId, keeps_those_with: bool, own: &mut [Amount]) {
    let mut has_it = vec![false; own.len()];
    for (index, node) in store.nodes.iter().enumerate() {
        has_it[index] = node.function == function || has_it[node.parent as usize];
        if has_it[index] != keeps_those_with {
            own[index] = Amount::default();
        }
    }
}
