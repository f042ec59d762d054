//! What a tree's stacks weigh: one row a stack, and any number of columns.

use ahash::HashMap;
use indexmap::IndexMap;

use super::{Collector, ColumnId, Id, LabelSetId, MetricId, NodeId, Sample, Tables, Tally, Tree, id_type};
use crate::io::Result;
use crate::io::limits::TREE_NODES;
use crate::simd::prefetch;

id_type! {
    /// Rows count from 0, as first seen.
    pub RowId
}

const NO_ROW: RowId = RowId(u32::MAX);

/// Which samples share a row.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum RowPer {
    #[default]
    Stack,
    StackAndLabels,
    /// Only neighbours with the same stack, so that rows keep their order in time.
    Run,
}

#[derive(Default)]
pub struct Weights {
    row_per: RowPer,
    nodes: Vec<NodeId>,
    /// By node: its latest row.
    rows: Vec<RowId>,
    /// These two stay empty unless labels part the rows.
    labels: Vec<LabelSetId>,
    labelled_rows: HashMap<(NodeId, LabelSetId), RowId>,
    columns: Vec<Column>,
    /// The metrics that were not chosen, where they are kept.
    others: IndexMap<MetricId, Column>,
}

#[derive(Default)]
struct Column {
    /// By row. Those beyond its end weigh nothing.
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

impl Collector for Weights {
    #[inline]
    fn add(&mut self, _: &Tables, tree: &Tree, node: NodeId, sample: &Sample) -> Result<()> {
        let row = self.row_for(tree, node, sample.labels)?;
        if !sample.metric.is_chosen() {
            return self.others.entry(sample.metric.id).or_default().add(row, sample.tally);
        }
        if self.columns.len() <= sample.column.index() {
            self.columns.resize_with(sample.column.index() + 1, Column::default);
        }
        self.columns[sample.column.index()].add(row, sample.tally)
    }

    #[inline]
    fn prefetch(&self, nodes: impl Iterator<Item = NodeId> + Clone) {
        let rows = nodes.map(|node| self.rows.get(node.index()));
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

    #[inline]
    fn row_for(&mut self, tree: &Tree, node: NodeId, labels: LabelSetId) -> Result<RowId> {
        TREE_NODES.extend_to(&mut self.rows, tree.len(), NO_ROW)?;
        let latest = self.rows[node.index()];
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
        self.rows[node.index()] = row;
        if self.row_per == RowPer::StackAndLabels {
            TREE_NODES.push(&mut self.labels, labels)?;
            TREE_NODES.room_in(&mut self.labelled_rows)?.insert((node, labels), row);
        }
        Ok(row)
    }

    pub fn row_per(&self) -> RowPer {
        self.row_per
    }

    /// The number of rows, whether or not they weigh anything.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    /// The rows that weigh anything in any column.
    pub fn rows(&self) -> impl Iterator<Item = RowId> {
        (0..self.len()).map(RowId::from_index).filter(|&row| self.has_weight(row))
    }

    #[inline]
    pub fn has_weight(&self, row: RowId) -> bool {
        self.columns.iter().any(|column| column.tallies.get(row.index()).is_some_and(|tally| !tally.weight.is_zero()))
    }

    /// The row of what ends exactly at `node`, if anything does. It is for profiles with one row a stack.
    #[inline]
    pub fn row_of(&self, node: NodeId) -> Option<RowId> {
        self.rows.get(node.index()).copied().filter(|&row| row != NO_ROW)
    }

    #[inline]
    pub fn node(&self, row: RowId) -> NodeId {
        self.nodes[row.index()]
    }

    pub fn labels(&self, row: RowId) -> LabelSetId {
        self.labels.get(row.index()).copied().unwrap_or_default()
    }

    #[inline]
    pub fn tally(&self, row: RowId, column: ColumnId) -> Tally {
        self.columns.get(column.index()).map_or(Tally::default(), |column| column.get(row))
    }

    /// What a row weighs in a metric that was not chosen.
    pub fn other_tally(&self, row: RowId, metric: MetricId) -> Tally {
        self.others.get(&metric).map_or(Tally::default(), |column| column.get(row))
    }

    #[inline]
    pub fn prefetch_row(&self, row: RowId) {
        prefetch(self.nodes.get(row.index()));
        self.columns.iter().for_each(|column| prefetch(column.tallies.get(row.index())));
    }

    pub fn total(&self, column: ColumnId) -> Tally {
        self.columns.get(column.index()).map_or(Tally::default(), |column| column.total)
    }

    pub fn columns(&self) -> impl Iterator<Item = ColumnId> + use<> {
        (0..self.columns.len()).map(ColumnId::from_index)
    }

    /// `tallies` are by row. The column must not be beyond the last.
    pub(super) fn set_column(&mut self, column: ColumnId, tallies: Vec<Tally>) -> Result<()> {
        self.columns[column.index()].tallies = tallies;
        self.update(column, |_, tally| Ok(tally))
    }

    /// Changes every tally of a column, and its total with them.
    pub fn update(&mut self, column: ColumnId, change: impl Fn(RowId, Tally) -> Result<Tally>) -> Result<()> {
        self.columns.get_mut(column.index()).map_or(Ok(()), |column| column.update(change))
    }

    /// Likewise for every column, and every other metric.
    pub(super) fn update_all(&mut self, change: impl Fn(RowId, Tally) -> Result<Tally>) -> Result<()> {
        self.columns.iter_mut().chain(self.others.values_mut()).try_for_each(|column| column.update(&change))
    }
}
