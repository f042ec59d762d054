//! What the viewer's filters leave of a live profile.
//!
//! The samples take the path that they take in `fold-top`: they are selected, added up by stack, reshaped by `Steps`,
//! and grouped for their figures. So the viewer shows the numbers that the command which it prints would give.

use std::cell::OnceCell;
use std::ops::{AddAssign, Range};

use super::figures::{GroupedProfile, sum_subtrees};
use super::listing::{Listing, listings};
use crate::io::Result;
use crate::io::limits::{NAMES, TREE_NODES};
use crate::profile::{
    Children, ColumnId, FinishedTree, FrameGroups, FrameId, FrameNameId, Frames, GroupId, GroupedTree, Id, IdVec,
    LabelId, LiveProfile, Metric, MetricId, NodeId, RowId, StoredSample, Weight, Weights,
};
use crate::symbol::FrameInfo;
use crate::transform::{FrameTest, Reshaper, Step, Steps};

/// The steps that a key of the viewer can add.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StepKind {
    Focus,
    Hide,
    Ignore,
}

impl StepKind {
    /// Returns the name of the flag that adds this step in the other tools.
    pub fn name(self) -> &'static str {
        match self {
            StepKind::Focus => "focus",
            StepKind::Hide => "hide",
            StepKind::Ignore => "ignore",
        }
    }

    fn step(self, function: FrameNameId) -> Step {
        let test = FrameTest::named(function);
        match self {
            StepKind::Focus => Step::Focus(test),
            StepKind::Hide => Step::Hide(test),
            StepKind::Ignore => Step::Ignore(test),
        }
    }
}

/// What the user has chosen in the viewer. Each field has a flag in `fold-filter`.
#[derive(Clone, Default, PartialEq)]
pub struct ViewFilters {
    /// `None` stands for the metric that was chosen on reading.
    pub metric: Option<MetricId>,
    /// A sample must have all of these labels.
    pub labels: Vec<LabelId>,
    /// In nanoseconds from the first sample.
    pub time: Option<Range<i64>>,
    pub steps: Vec<(StepKind, FrameNameId)>,
    /// The flame graph starts at the leaves. This changes no figure.
    pub is_bottom_up: bool,
}

impl ViewFilters {
    fn samples_of_metric<'p>(&self, profile: &'p LiveProfile) -> impl Iterator<Item = &'p StoredSample> + use<'p> {
        let is_picked =
            |(index, metric): (usize, &Metric)| self.metric.map_or(metric.is_chosen, |picked| picked.index() == index);
        let metrics = IdVec::from_iter(profile.metrics.iter().enumerate().map(is_picked));
        profile.samples.rows().iter().filter(move |sample| metrics[sample.metric])
    }

    fn label_test(&self, profile: &LiveProfile) -> impl Fn(&StoredSample) -> bool + use<> {
        let has_all = |set: &Vec<LabelId>| self.labels.iter().all(|label| set.contains(label));
        let sets = IdVec::from_iter(profile.label_sets.iter().map(has_all));
        move |sample| sets[sample.labels]
    }

    /// Returns the samples that have the metric and the labels, at any time.
    pub fn samples<'p>(&self, profile: &'p LiveProfile) -> impl Iterator<Item = &'p StoredSample> + use<'p> {
        let has_labels = self.label_test(profile);
        self.samples_of_metric(profile).filter(move |sample| has_labels(sample))
    }

    /// Returns the part of a sample's weight that is in the range of time.
    #[inline]
    pub fn weight_of(&self, sample: &StoredSample) -> Result<Weight> {
        self.time.as_ref().map_or(Ok(sample.weight), |time| sample.weight_within(time))
    }
}

/// A weight, with its earlier value under `--diff`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Amount {
    pub now: Weight,
    pub before: Weight,
    /// The part of `now` that is time off the CPU. It is known only for the nodes of the tree.
    pub waiting: Weight,
}

impl Amount {
    pub fn is_zero(self) -> bool {
        self == Amount::default()
    }

    /// Returns the size of the change. Without `--diff`, that is the weight itself.
    pub fn change(self) -> Weight {
        self.now.max(self.before) - self.now.min(self.before)
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Amount) {
        self.now += other.now;
        self.before += other.before;
        self.waiting += other.waiting;
    }
}

/// The self and total weight of a function, a file or a module, now and before.
#[derive(Clone, Copy, Default)]
pub struct Amounts {
    pub own: Amount,
    pub total: Amount,
}

/// The sums for one set of filters. They cover the samples that the live profile had when they were last updated.
#[derive(Default)]
pub struct FilteredSums {
    filters: ViewFilters,
    /// `None` where there are no steps, and the live profile's own trees serve.
    reshaped: Option<Reshaped>,
    weights: Weights,
    /// The next four fields are for the nodes of the tree by name.
    children: Children,
    totals: IdVec<NodeId, Weight>,
    /// This stays empty without `--diff`.
    totals_before: IdVec<NodeId, Weight>,
    /// This stays empty if no weight is time off the CPU.
    totals_waiting: IdVec<NodeId, Weight>,
    unfiltered: Weight,
    /// A walk over all stacks gives these, so it waits until a table needs them.
    functions: OnceCell<IdVec<GroupId, Amounts>>,
    /// The order in which such walks are shortest. It too waits until it is needed.
    rows_by_subtree: OnceCell<Vec<RowId>>,
}

struct Reshaped {
    reshaper: Reshaper,
    by_name: GroupedTree<FrameNameId>,
}

impl FilteredSums {
    pub fn filters(&self) -> &ViewFilters {
        &self.filters
    }

    /// Sets the direction of the flame graph, which leaves all the sums as they are.
    pub fn set_bottom_up(&mut self, is_bottom_up: bool) {
        self.filters.is_bottom_up = is_bottom_up;
    }

    pub fn update(&mut self, filters: ViewFilters, profile: &mut LiveProfile) -> Result<()> {
        if filters.steps != self.filters.steps {
            let steps = Steps(filters.steps.iter().map(|&(kind, function)| kind.step(function)).collect());
            self.reshaped = (!steps.is_empty())
                .then(|| Reshaped { reshaper: Reshaper::new(steps), by_name: GroupedTree::default() });
            self.children = Children::default();
        }
        self.filters = filters;
        self.functions.take();
        self.rows_by_subtree.take();
        self.add_up_samples(profile)?;
        self.run_steps(profile)?;
        if let Some(scale) = profile.settings.scale {
            self.weights.scale(scale)?;
            self.unfiltered = scale.apply(self.unfiltered)?;
        }

        let by_name = self.reshaped.as_ref().map_or(&profile.by_name, |reshaped| &reshaped.by_name);
        if self.children.node_count() != by_name.tree.len() {
            self.children = Children::default();
            self.children = Children::of(&by_name.tree)?;
        }
        let stacks = |column| self.weights.stacks(column).map(|(node, weight)| (by_name.node_of(node), weight));
        sum_subtrees(&by_name.tree, stacks(ColumnId::MAIN), &mut self.totals)?;
        if profile.settings.is_diff {
            sum_subtrees(&by_name.tree, stacks(ColumnId::BEFORE), &mut self.totals_before)?;
        }
        self.totals_waiting.clear();
        if self.weights.has_waits() {
            let stacks = self.weights.waiting_stacks().map(|(node, weight)| (by_name.node_of(node), weight));
            sum_subtrees(&by_name.tree, stacks, &mut self.totals_waiting)?;
        }
        Ok(())
    }

    fn add_up_samples(&mut self, profile: &LiveProfile) -> Result<()> {
        self.weights.clear();
        self.unfiltered = Weight::ZERO;
        let has_labels = self.filters.label_test(profile);
        for sample in self.filters.samples_of_metric(profile) {
            if !sample.is_before {
                self.unfiltered += sample.weight;
            }
            let weight = if has_labels(sample) { self.filters.weight_of(sample)? } else { Weight::ZERO };
            if !weight.is_zero() {
                self.weights.add_weight(&profile.tree, sample.node, sample.column(), weight)?;
                if sample.is_waiting && !profile.settings.is_diff {
                    self.weights.add_waiting(&profile.tree, sample.node, weight)?;
                }
            }
        }
        Ok(())
    }

    fn run_steps(&mut self, profile: &mut LiveProfile) -> Result<()> {
        let Some(Reshaped { reshaper, by_name }) = &mut self.reshaped else { return Ok(()) };
        let selected = std::mem::take(&mut self.weights);
        for column in selected.columns() {
            for (node, weight) in selected.stacks(column) {
                let node = reshaper.reshape(&mut profile.frames, &profile.tree, node)?;
                if node != NodeId::ROOT {
                    self.weights.add_weight(reshaper.tree(), node, column, weight)?;
                }
            }
        }
        for (node, weight) in selected.waiting_stacks() {
            let node = reshaper.reshape(&mut profile.frames, &profile.tree, node)?;
            if node != NodeId::ROOT {
                self.weights.add_waiting(reshaper.tree(), node, weight)?;
            }
        }
        by_name.add_new_nodes(reshaper.tree(), |frame| profile.frames.name_id(frame))
    }

    /// `live` must be the profile that the sums were updated from. It may have grown since.
    pub fn of<'a>(&'a self, live: &'a LiveProfile) -> FilteredProfile<'a> {
        let (tree, by_name) = match &self.reshaped {
            Some(Reshaped { reshaper, by_name }) => (reshaper.tree(), by_name),
            None => (&live.tree, &live.by_name),
        };
        FilteredProfile { live, frames: &live.frames, filters: &self.filters, sums: self, tree, by_name }
    }
}

/// Answers the views' questions. A function here is a frame's name, and a node is one of the tree by name.
#[derive(Clone, Copy)]
pub struct FilteredProfile<'a> {
    pub live: &'a LiveProfile,
    pub frames: &'a Frames,
    pub filters: &'a ViewFilters,
    sums: &'a FilteredSums,
    tree: &'a FinishedTree,
    by_name: &'a GroupedTree<FrameNameId>,
}

impl<'a> FilteredProfile<'a> {
    pub fn is_diff(self) -> bool {
        self.live.settings.is_diff
    }

    /// Whether any of the weight is time off the CPU.
    pub fn has_waits(self) -> bool {
        self.sums.weights.has_waits()
    }

    /// Returns the weight of the metric before any other filter.
    pub fn unfiltered(self) -> Weight {
        self.sums.unfiltered
    }

    /// Returns the function of any node but the root.
    pub fn function(self, node: NodeId) -> FrameNameId {
        self.by_name.tree.frame(node)
    }

    pub fn parent(self, node: NodeId) -> NodeId {
        self.by_name.tree.parent(node)
    }

    #[inline]
    pub fn total(self, node: NodeId) -> Amount {
        let FilteredSums { totals, totals_before, totals_waiting, .. } = self.sums;
        let [before, waiting] = [totals_before, totals_waiting].map(|sums| sums.get(node).copied().unwrap_or_default());
        Amount { now: totals[node], before, waiting }
    }

    /// Returns a node's self weight. It is not stored, since a tree may have millions of nodes.
    pub fn own(self, node: NodeId) -> Amount {
        let mut called = Amount::default();
        self.children(node).for_each(|child| called += self.total(child));
        let total = self.total(node);
        Amount {
            now: total.now - called.now,
            before: total.before - called.before,
            waiting: total.waiting - called.waiting,
        }
    }

    /// Returns the children that have weight.
    pub fn children(self, node: NodeId) -> impl Iterator<Item = NodeId> {
        self.sums.children.get(node).iter().copied().filter(move |&child| !self.total(child).is_zero())
    }

    /// Returns the nodes with weight whose function `is_wanted`, parents before their children.
    pub fn nodes_of(self, is_wanted: impl Fn(FrameNameId) -> bool) -> impl Iterator<Item = NodeId> {
        let nodes = (1..self.sums.totals.len()).map(NodeId::from_index);
        nodes.filter(move |&node| is_wanted(self.function(node)) && !self.total(node).is_zero())
    }

    /// Returns the node at which each stack ends, with the stack's row. A node may come more than once.
    pub fn leaves(self) -> impl Iterator<Item = (NodeId, RowId)> {
        let weights = &self.sums.weights;
        weights.rows().map(move |row| (self.by_name.node_of(weights.node(row)), row))
    }

    /// Returns the weight of one stack.
    #[inline]
    pub fn amount(self, row: RowId) -> Amount {
        let weights = &self.sums.weights;
        let [now, before] = [ColumnId::MAIN, ColumnId::BEFORE].map(|column| weights.tally(row, column).weight);
        Amount { now, before, waiting: weights.waiting(row) }
    }

    /// Returns the frame of each node that the sums cover, so a frame may come more than once.
    pub fn frames_in_use(self) -> impl Iterator<Item = FrameId> {
        self.sums.weights.nodes_covered().skip(1).map(move |node| self.tree.frame(node))
    }

    /// Returns the functions from the root down to a node.
    pub fn path(self, node: NodeId) -> Vec<FrameNameId> {
        let mut path = Vec::new();
        self.by_name.tree.read_stack(node, &mut path);
        path
    }

    /// Returns what is known of the first frame that a node was seen with.
    pub fn info(self, node: NodeId) -> FrameInfo<'a> {
        let first = self.tree.nodes().find(|&original| self.by_name.node_of(original) == node);
        first.map_or(FrameInfo::default(), |original| self.frames.info(self.tree.frame(original)))
    }

    fn grouped(self, groups: &'a FrameGroups) -> Result<GroupedProfile<'a, &'a FrameGroups>> {
        let FilteredSums { weights, rows_by_subtree, .. } = self.sums;
        if rows_by_subtree.get().is_none() {
            let keys = self.tree.subtree_keys()?;
            let mut rows = Vec::from_iter(weights.rows());
            rows.sort_by_cached_key(|&row| keys[weights.node(row)]);
            rows_by_subtree.get_or_init(|| rows);
        }
        let row_order = rows_by_subtree.get().map(Vec::as_slice);
        Ok(GroupedProfile { frames: self.frames, tree: self.tree, weights, groups, row_order })
    }

    pub fn figures_by(self, groups: &'a FrameGroups) -> Result<IdVec<GroupId, Amounts>> {
        let grouped = self.grouped(groups)?;
        let now = grouped.figures(ColumnId::MAIN, |tally| tally.weight)?;
        let before = grouped.figures(ColumnId::BEFORE, |tally| tally.weight)?;
        let amounts = |group| Amounts {
            own: Amount { now: now[group].own, before: before[group].own, ..Amount::default() },
            total: Amount { now: now[group].total, before: before[group].total, ..Amount::default() },
        };
        Ok(grouped.ids().map(amounts).collect())
    }

    pub fn figures_of(self, function: FrameNameId) -> Result<Amounts> {
        let functions = match self.sums.functions.get() {
            Some(functions) => functions,
            None => {
                let functions = self.figures_by(&FrameGroups::ByName)?;
                self.sums.functions.get_or_init(|| functions)
            }
        };
        Ok(functions.get(function.into()).copied().unwrap_or_default())
    }

    /// Returns the weight of a function's calls from each caller, and of its calls to each callee.
    pub fn calls_of(self, function: FrameNameId) -> Result<[IdVec<FrameNameId, Amount>; 2]> {
        let group = GroupId::from(function);
        let mut callers = IdVec::filled(&NAMES, self.frames.name_count(), Amount::default())?;
        let mut callees = callers.clone();
        for column in self.sums.weights.columns() {
            for call in self
                .grouped(&FrameGroups::ByName)?
                .calls(column, |caller, callee| caller == group || callee == group)?
            {
                let amount = match column {
                    ColumnId::MAIN => Amount { now: call.figures.total, ..Amount::default() },
                    _ => Amount { before: call.figures.total, ..Amount::default() },
                };
                if call.callee == group {
                    callers[FrameNameId::from(call.caller)] += amount;
                }
                if call.caller == group {
                    callees[FrameNameId::from(call.callee)] += amount;
                }
            }
        }
        Ok([callers, callees])
    }

    pub fn listings(self, wanted: &[FrameId]) -> Result<Vec<Listing>> {
        listings(self.tree, self.frames, self.sums.weights.stacks(ColumnId::MAIN), wanted)
    }

    /// Returns the function with the most self weight in and below a node.
    pub fn hottest_below(self, top: NodeId) -> Result<Option<FrameNameId>> {
        let mut sums = IdVec::filled(&NAMES, self.frames.name_count(), Weight::ZERO)?;
        let mut is_below = IdVec::filled(&TREE_NODES, self.sums.totals.len(), false)?;
        is_below[top] = true;
        for node in (top.index() + 1..is_below.len()).map(NodeId::from_index) {
            is_below[node] = is_below[self.parent(node)];
        }
        for (node, row) in self.leaves().filter(|&(node, _)| is_below[node]) {
            sums[self.function(node)] += self.amount(row).now;
        }
        Ok(sums.iter().min_by_key(|&(_, &sum)| std::cmp::Reverse(sum)).map(|(function, _)| function))
    }

    /// Returns the weight of the stacks that have any function for which `is_wanted` holds.
    pub fn weight_with(self, is_wanted: impl Fn(FrameNameId) -> bool) -> Result<Weight> {
        let mut has_one = IdVec::filled(&TREE_NODES, self.sums.totals.len(), false)?;
        let mut weight = Weight::ZERO;
        for node in self.nodes_of(|_| true) {
            let is_below_one = has_one[self.parent(node)];
            has_one[node] = is_below_one || is_wanted(self.function(node));
            if has_one[node] && !is_below_one {
                weight += self.total(node).now;
            }
        }
        Ok(weight)
    }
}
