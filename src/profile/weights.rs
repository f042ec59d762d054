//! The weights of a tree's stacks, with one row for each stack and any number of columns.

use ahash::{HashMap, RandomState};
use indexmap::IndexMap;
use stackpipe_simd::prefetch;

use super::{
    Collector, ColumnId, FinishedTree, FrameId, GroupedTree, Id, IdVec, LabelSetId, MetricId, NodeId, Sample, Scale,
    Tables, Tally, Tree, Weight, id_type,
};
use crate::io::Result;
use crate::io::limits::TREE_NODES;

id_type! {
    /// Rows are numbered from 0, in the order in which they were first seen.
    pub RowId
}

const NO_ROW: RowId = RowId(u32::MAX);
/// The columns of the two sides are `ColumnId::MAIN` and `ColumnId::BEFORE`.
const SIDE_COLUMNS: usize = 2;

/// Which samples share a row.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum RowPer {
    #[default]
    Stack,
    StackAndLabels,
    /// Only consecutive samples with the same stack share a row, so that the rows stay in time order.
    Run,
}

#[derive(Default)]
pub struct Weights {
    row_per: RowPer,
    nodes: Vec<NodeId>,
    /// The latest row of each node.
    rows: IdVec<NodeId, RowId>,
    /// This field and the next stay empty unless the rows are split by labels.
    labels: Vec<LabelSetId>,
    labelled_rows: HashMap<(NodeId, LabelSetId), RowId>,
    /// The main column, and the earlier side of a comparison.
    columns: Vec<Column>,
    /// The further columns, which are the single runs of a comparison.
    runs: Vec<RunColumn>,
    /// The metrics that were not chosen, for the reports that keep them.
    others: IndexMap<MetricId, Column>,
    /// The part of the main column that is time off the CPU.
    waiting: Column,
}

#[derive(Default)]
struct Column {
    /// The tally of each row. Rows beyond the end of the vector have no weight.
    tallies: Vec<Tally>,
    total: Tally,
}

impl Column {
    #[inline]
    fn add(&mut self, row: RowId, tally: Tally) -> Result<()> {
        TREE_NODES.extend_to(&mut self.tallies, row.index() + 1, Tally::default())?;
        self.total.add(tally)?;
        self.tallies[row.index()].add(tally)
    }

    #[inline]
    fn get(&self, row: RowId) -> Tally {
        self.tallies.get(row.index()).copied().unwrap_or_default()
    }

    fn update(&mut self, change: impl Fn(RowId, Tally) -> Result<Tally>) -> Result<()> {
        self.total = Tally::default();
        for (row, tally) in self.tallies.iter_mut().enumerate() {
            *tally = change(RowId::from_index(row), *tally)?;
            self.total.add(*tally)?;
        }
        Ok(())
    }
}

/// The column of one run among many. It is sparse, since each run has only a few of the stacks of all runs.
#[derive(Default)]
struct RunColumn {
    tallies: IndexMap<RowId, Tally, RandomState>,
    total: Tally,
}

impl RunColumn {
    fn add(&mut self, row: RowId, tally: Tally) -> Result<()> {
        self.total.add(tally)?;
        self.tallies.entry(row).or_default().add(tally)
    }

    fn update(&mut self, change: impl Fn(RowId, Tally) -> Result<Tally>) -> Result<()> {
        self.total = Tally::default();
        for (&row, tally) in &mut self.tallies {
            *tally = change(row, *tally)?;
            self.total.add(*tally)?;
        }
        Ok(())
    }
}

/// Returns a column's index in `Weights::runs`, if it is the column of a single run.
#[inline]
fn run_index(column: ColumnId) -> Option<usize> {
    column.index().checked_sub(SIDE_COLUMNS)
}

impl Collector for Weights {
    const READS_TABLES: bool = false;

    fn only_sums(&self) -> bool {
        self.row_per() != RowPer::Run
    }

    #[inline]
    fn add(&mut self, _: &Tables, tree: &Tree, node: NodeId, sample: &Sample) -> Result<()> {
        let row = self.row_for(tree.len(), node, sample.labels)?;
        if !sample.metric.is_chosen() {
            return self.others.entry(sample.metric.id).or_default().add(row, sample.tally);
        }
        if sample.is_waiting && sample.column == ColumnId::MAIN {
            self.waiting.add(row, sample.tally)?;
        }
        self.add_to_row(sample.column, row, sample.tally)
    }

    #[inline]
    fn prefetch(&self, nodes: impl Iterator<Item = NodeId> + Clone) {
        let rows = nodes.map(|node| self.rows.get(node));
        rows.clone().for_each(prefetch);
        if let Some(column) = self.columns.first() {
            rows.flatten().for_each(|row| prefetch(column.tallies.get(row.index())));
        }
    }
}

impl Weights {
    pub fn new(row_per: RowPer) -> Weights {
        Weights { row_per, ..Weights::default() }
    }

    /// Adds weight to a stack of `tree`, for a caller that has sums and not samples.
    #[inline]
    pub fn add_weight(&mut self, tree: &FinishedTree, node: NodeId, column: ColumnId, weight: Weight) -> Result<()> {
        let row = self.row_for(tree.len(), node, LabelSetId::default())?;
        self.add_to_row(column, row, Tally::of(weight))
    }

    /// Marks part of a stack's weight in the main column as time off the CPU.
    pub fn add_waiting(&mut self, tree: &FinishedTree, node: NodeId, weight: Weight) -> Result<()> {
        let row = self.row_for(tree.len(), node, LabelSetId::default())?;
        self.waiting.add(row, Tally::of(weight))
    }

    #[inline]
    fn add_to_row(&mut self, column: ColumnId, row: RowId, tally: Tally) -> Result<()> {
        match self.columns.get_mut(column.index()) {
            Some(column) => column.add(row, tally),
            None => self.add_elsewhere(column, row, tally),
        }
    }

    pub fn scale(&mut self, scale: Scale) -> Result<()> {
        self.waiting.update(|_, tally| tally.scaled(scale))?;
        self.columns().try_for_each(|column| self.update(column, |_, tally| tally.scaled(scale)))
    }

    /// Adds to the column of a single run, or to a column that is still empty.
    fn add_elsewhere(&mut self, column: ColumnId, row: RowId, tally: Tally) -> Result<()> {
        self.columns.resize_with(SIDE_COLUMNS.min(column.index() + 1), Column::default);
        let Some(run) = run_index(column) else { return self.columns[column.index()].add(row, tally) };
        self.runs.resize_with(self.runs.len().max(run + 1), RunColumn::default);
        self.runs[run].add(row, tally)
    }

    #[inline]
    fn row_for(&mut self, node_count: usize, node: NodeId, labels: LabelSetId) -> Result<RowId> {
        self.rows.extend_to(&TREE_NODES, node_count, NO_ROW)?;
        let latest = self.rows[node];
        let known = match self.row_per {
            RowPer::Stack => latest,
            RowPer::Run if self.nodes.last() == Some(&node) => latest,
            RowPer::Run => NO_ROW,
            RowPer::StackAndLabels => self.labelled_rows.get(&(node, labels)).copied().unwrap_or(NO_ROW),
        };
        if known != NO_ROW {
            return Ok(known);
        }
        let row = RowId::from_index(self.nodes.len());
        TREE_NODES.push(&mut self.nodes, node)?;
        self.rows[node] = row;
        if self.row_per == RowPer::StackAndLabels {
            TREE_NODES.push(&mut self.labels, labels)?;
            TREE_NODES.reserve_entry(&mut self.labelled_rows)?.insert((node, labels), row);
        }
        Ok(row)
    }

    /// Returns the weights of both sides on a grouped tree. The rows of stacks that were merged there are added up.
    pub(super) fn moved_to(&self, grouped: &GroupedTree<FrameId>) -> Result<Weights> {
        let mut moved = Weights::default();
        moved.columns.resize_with(self.columns.len(), Column::default);
        for row in self.rows() {
            let new_row = moved.row_for(grouped.tree.len(), grouped.node_of(self.node(row)), LabelSetId::default())?;
            for (new, old) in moved.columns.iter_mut().zip(&self.columns) {
                new.add(new_row, old.get(row))?;
            }
        }
        Ok(moved)
    }

    /// Removes all rows, and keeps their memory.
    pub fn clear(&mut self) {
        let Weights { mut nodes, mut rows, mut columns, row_per, .. } = std::mem::take(self);
        nodes.clear();
        rows.clear();
        for column in &mut columns {
            column.tallies.clear();
            column.total = Tally::default();
        }
        *self = Weights { nodes, rows, columns, row_per, ..Weights::default() };
    }

    /// Returns the nodes that the tree had when the last weight was added.
    pub fn nodes_covered(&self) -> impl Iterator<Item = NodeId> + use<> {
        (0..self.rows.len()).map(NodeId::from_index)
    }

    /// Returns each stack that has weight in a column, with that weight.
    pub fn stacks(&self, column: ColumnId) -> impl Iterator<Item = (NodeId, Weight)> {
        self.tallies(column).map(|(row, tally)| (self.node(row), tally.weight))
    }

    pub fn row_per(&self) -> RowPer {
        self.row_per
    }

    /// Returns the number of rows, including those with no weight.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// Returns the rows that have weight in the main column or on the earlier side.
    pub fn rows(&self) -> impl Iterator<Item = RowId> {
        (0..self.len()).map(RowId::from_index).filter(|&row| self.has_weight(row))
    }

    /// Returns each row's stack with three weights: in the main column, on the earlier side, and of the first the part that
    /// is time off the CPU.
    #[inline]
    pub fn each_row(&self) -> impl Iterator<Item = (NodeId, [Weight; 3])> {
        let side = |column: ColumnId| self.columns.get(column.index()).map_or(&[][..], |column| &column.tallies);
        let columns = [side(ColumnId::MAIN), side(ColumnId::BEFORE), &self.waiting.tallies];
        let weight = |tallies: &[Tally], row: usize| tallies.get(row).map_or(Weight::ZERO, |tally| tally.weight);
        self.nodes.iter().enumerate().map(move |(row, &node)| (node, columns.map(|tallies| weight(tallies, row))))
    }

    #[inline]
    pub fn has_weight(&self, row: RowId) -> bool {
        self.columns.iter().any(|column| column.tallies.get(row.index()).is_some_and(|tally| !tally.weight.is_zero()))
    }

    /// Returns the row of the stack that ends at `node`, if there is one. The profile must have one row for each stack.
    #[inline]
    pub fn row_of(&self, node: NodeId) -> Option<RowId> {
        self.rows.get(node).copied().filter(|&row| row != NO_ROW)
    }

    #[inline]
    pub fn node(&self, row: RowId) -> NodeId {
        self.nodes[row.index()]
    }

    pub fn labels(&self, row: RowId) -> LabelSetId {
        self.labels.get(row.index()).copied().unwrap_or_default()
    }

    /// Returns the rows that have weight in one column, which may be that of a single run.
    pub fn tallies(&self, column: ColumnId) -> impl Iterator<Item = (RowId, Tally)> {
        let of_side = self.columns.get(column.index()).into_iter().flat_map(|side| side.tallies.iter().enumerate());
        let of_run = run_index(column).and_then(|run| self.runs.get(run)).into_iter().flat_map(|run| &run.tallies);
        let of_side = of_side.map(|(row, &tally)| (RowId::from_index(row), tally));
        of_side.chain(of_run.map(|(&row, &tally)| (row, tally))).filter(|(_, tally)| !tally.is_empty())
    }

    /// Returns a row's tally in the main column or on the earlier side.
    #[inline]
    pub fn tally(&self, row: RowId, column: ColumnId) -> Tally {
        self.columns.get(column.index()).map_or(Tally::default(), |column| column.get(row))
    }

    /// Whether any of the weight is time off the CPU.
    pub fn has_waits(&self) -> bool {
        !self.waiting.total.weight.is_zero()
    }

    /// Returns the part of a row's weight in the main column that is time off the CPU.
    #[inline]
    pub fn waiting(&self, row: RowId) -> Weight {
        self.waiting.get(row).weight
    }

    /// Returns each stack that has time off the CPU, with that time.
    pub fn waiting_stacks(&self) -> impl Iterator<Item = (NodeId, Weight)> {
        let weights = self.nodes.iter().zip(&self.waiting.tallies).map(|(&node, tally)| (node, tally.weight));
        weights.filter(|(_, weight)| !weight.is_zero())
    }

    /// Returns a row's tally in a metric that was not chosen.
    pub fn other_tally(&self, row: RowId, metric: MetricId) -> Tally {
        self.others.get(&metric).map_or(Tally::default(), |column| column.get(row))
    }

    /// Prefetches for a walk over rows that are not in their own order. `rows` starts with the current one.
    #[inline]
    pub fn prefetch_ahead(&self, rows: &[RowId], tree: &FinishedTree) {
        const LOOK_AHEAD: usize = 6;
        let Some(&[near, .., far]) = rows.get(LOOK_AHEAD..2 * LOOK_AHEAD) else { return };
        prefetch(self.nodes.get(far.index()));
        self.columns.iter().for_each(|column| prefetch(column.tallies.get(far.index())));
        tree.prefetch(self.node(near));
    }

    pub fn total(&self, column: ColumnId) -> Tally {
        match run_index(column) {
            Some(run) => self.runs.get(run).map_or(Tally::default(), |run| run.total),
            None => self.columns.get(column.index()).map_or(Tally::default(), |column| column.total),
        }
    }

    pub fn columns(&self) -> impl Iterator<Item = ColumnId> + use<> {
        (0..self.columns.len() + self.runs.len()).map(ColumnId::from_index)
    }

    /// Replaces the tallies of a side's column, which must exist already.
    pub(super) fn set_column(&mut self, column: ColumnId, tallies: Vec<Tally>) -> Result<()> {
        self.columns[column.index()].tallies = tallies;
        self.update(column, |_, tally| Ok(tally))
    }

    /// Changes every tally of a column, and its total with them.
    pub fn update(&mut self, column: ColumnId, change: impl Fn(RowId, Tally) -> Result<Tally>) -> Result<()> {
        match run_index(column) {
            Some(run) => self.runs.get_mut(run).map_or(Ok(()), |run| run.update(change)),
            None => self.columns.get_mut(column.index()).map_or(Ok(()), |column| column.update(change)),
        }
    }

    /// Changes every tally of every column, including those of the other metrics.
    pub(super) fn update_all(&mut self, change: impl Fn(RowId, Tally) -> Result<Tally>) -> Result<()> {
        self.runs.iter_mut().try_for_each(|run| run.update(&change))?;
        self.waiting.update(&change)?;
        self.columns.iter_mut().chain(self.others.values_mut()).try_for_each(|column| column.update(&change))
    }
}
