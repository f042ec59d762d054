//! A profile that has been read to its end.
//!
//! What is known of a run's inputs as a whole.

use super::{
    Children, ColumnId, FinishedTree, FrameId, Id, Nanos, NodeId, RowId, RowPer, Scale, Tables, Tally, Threshold, Tree,
    Unit, Weight, Weights,
};
use crate::io::Result;
use crate::io::limits::TREE_NODES;

/// `W` is what has been kept of the samples. Most tools need only their sums.
pub struct Profile<W = Weights> {
    pub tables: Tables,
    pub tree: FinishedTree,
    pub weights: W,
    /// What the weights measure, where the input says.
    pub unit: Option<Unit>,
    /// By column: the whole weight before any filter.
    pub unfiltered: Vec<Weight>,
    pub recording: Recording,
}

impl<W> Profile<W> {
    pub fn unfiltered(&self, column: ColumnId) -> Weight {
        self.unfiltered.get(column.index()).copied().unwrap_or_default()
    }

    /// Whether the weights are bytes, or numbers of objects on a heap.
    pub fn measures_memory(&self) -> bool {
        let is_objects = |unit: &Unit| matches!(unit.name(), "objects" | "inuse_objects" | "alloc_objects");
        self.unit.as_ref().is_some_and(|unit| unit.bytes().is_some() || is_objects(unit))
    }

    /// Makes what it says of its weights hold for them once they are scaled.
    pub fn scale_unit(&mut self, scale: Scale) -> Result<()> {
        for weight in &mut self.unfiltered {
            *weight = scale.apply(*weight)?;
        }
        self.unit = self.unit.take().and_then(|unit| unit.scaled(scale));
        Ok(())
    }
}

impl Profile {
    /// The main column's whole weight.
    pub fn total(&self) -> Weight {
        self.weights.total(ColumnId::MAIN).weight
    }

    /// The main column's stacks, as first seen.
    pub fn stacks(&self) -> impl Iterator<Item = (NodeId, Tally)> {
        self.weights.rows().map(|row| (self.weights.node(row), self.weights.tally(row, ColumnId::MAIN)))
    }

    /// The text of a stack's innermost frame.
    #[inline]
    pub fn name(&self, node: NodeId) -> &[u8] {
        self.tables.frames.name(self.tree.frame(node))
    }

    pub fn scale(&mut self, scale: Scale) -> Result<()> {
        for column in self.weights.columns() {
            self.weights.update(column, |_, tally| tally.scaled(scale))?;
        }
        self.scale_unit(scale)
    }

    /// For weights that are times.
    pub fn convert_to_nanoseconds(&mut self) -> Result<()> {
        self.unit.as_ref().and_then(Unit::nanoseconds).map_or(Ok(()), |factor| self.scale(Scale::whole(factor)))
    }

    /// Fills an empty column with the mean of `runs`.
    pub fn set_mean(&mut self, column: ColumnId, runs: &[ColumnId]) -> Result<()> {
        let mean = |sum: Weight| sum.times_ratio(Weight::ONE, (runs.len() as u64).into());
        let mut means = TREE_NODES.filled(self.weights.len(), Tally::default())?;
        for (row, tally) in runs.iter().flat_map(|&run| self.weights.tallies(run)) {
            means[row.index()].add(Tally::of(tally.weight))?;
        }
        for sum in &mut means {
            sum.weight = mean(sum.weight)?;
        }
        let unfiltered = runs.iter().try_fold(Weight::ZERO, |sum, &run| sum.checked_add(self.unfiltered(run)));
        self.unfiltered[column.index()] = mean(unfiltered?)?;
        self.weights.set_column(column, means)
    }

    /// The same stacks with other texts for their frames. Those that then read the same are added up, and single
    /// runs are left out.
    pub fn with_names<'a>(&'a self, name: impl Fn(FrameId) -> &'a [u8]) -> Result<Profile> {
        let mut tables = Tables::default();
        let mut tree = Tree::default();
        let frames =
            self.tables.frames.ids().map(|frame| tables.frames.intern(name(frame))).collect::<Result<Vec<_>>>()?;
        let mut nodes = TREE_NODES.filled(self.tree.len(), NodeId::ROOT)?;
        for node in self.tree.nodes() {
            let parent = nodes[self.tree.parent(node).index()];
            nodes[node.index()] = tree.child(parent, frames[self.tree.frame(node).index()])?;
        }
        Ok(Profile {
            tables,
            weights: self.weights.moved_to(&tree, &nodes)?,
            tree: tree.finish(),
            unit: self.unit.clone(),
            unfiltered: self.unfiltered.clone(),
            recording: self.recording.clone(),
        })
    }

    /// Drops the stacks that are under `threshold` in every column.
    pub fn drop_lighter(&mut self, threshold: Threshold) -> Result<()> {
        let groups = self.rows_by_text()?;
        let mut is_kept = TREE_NODES.filled(groups.len(), false)?;
        let mut sums = TREE_NODES.filled(groups.len(), Weight::ZERO)?;
        for column in self.weights.columns() {
            for (row, tally) in self.weights.tallies(column) {
                sums[groups[row.index()].index()] += tally.weight;
            }
            let total = self.weights.total(column).weight;
            for (row, _) in self.weights.tallies(column) {
                let group = groups[row.index()].index();
                let sum = std::mem::take(&mut sums[group]);
                is_kept[group] |= !sum.is_zero() && threshold.keeps(sum, total);
            }
        }
        let keep_or_clear =
            |row: RowId, tally| Ok(if is_kept[groups[row.index()].index()] { tally } else { Tally::default() });
        self.weights.update_all(keep_or_clear)
    }

    /// For each row, the first that reads the same. Labels and origins part rows that a user takes for one stack.
    fn rows_by_text(&self) -> Result<Vec<RowId>> {
        let mut groups = Vec::new();
        TREE_NODES.reserve(&mut groups, self.weights.len())?;
        groups.extend((0..self.weights.len()).map(RowId::from_index));
        if !self.tables.frames.any_is_described() && self.weights.row_per() != RowPer::StackAndLabels {
            return Ok(groups);
        }
        let mut by_text = Tree::<FrameId>::default();
        let mut text_nodes = TREE_NODES.filled(self.tree.len(), NodeId::ROOT)?;
        for node in self.tree.nodes() {
            let parent = text_nodes[self.tree.parent(node).index()];
            text_nodes[node.index()] = by_text.child(parent, self.tables.frames.by_text(self.tree.frame(node)))?;
        }
        let mut first_rows = TREE_NODES.filled(by_text.len(), None)?;
        for row in &mut groups {
            *row = *first_rows[text_nodes[self.weights.node(*row).index()].index()].get_or_insert(*row);
        }
        Ok(groups)
    }

    /// The rows in the order of their folded text's bytes, found without making that text. Some may weigh nothing.
    pub fn rows_by_name(&self) -> Result<Vec<RowId>> {
        let ranks = self.name_ranks()?;
        let children = Children::of(&self.tree)?;
        let mut sorted = Vec::new();
        TREE_NODES.reserve(&mut sorted, self.weights.len())?;
        let mut pending = vec![(NodeId::ROOT, true)];
        while let Some((node, continues)) = pending.pop() {
            if !continues {
                sorted.extend(self.weights.row_of(node));
                continue;
            }
            let first = pending.len();
            for &child in children.get(node) {
                if !children.get(child).is_empty() {
                    pending.push((child, true));
                }
                if self.weights.row_of(child).is_some() {
                    pending.push((child, false));
                }
            }
            pending[first..].sort_unstable_by_key(|&(node, continues)| {
                std::cmp::Reverse(ranks[self.tree.frame(node).index()][usize::from(continues)])
            });
        }
        Ok(sorted)
    }

    /// `a` sorts before `a.b`, and that before `a;b`. So a frame has one rank where it ends a stack, and another
    /// where more follows.
    fn name_ranks(&self) -> Result<Vec<[u32; 2]>> {
        let frames = &self.tables.frames;
        let mut sorted = Vec::from_iter(frames.ids());
        sorted.sort_unstable_by_key(|&frame| frames.name(frame));
        let mut ranks = TREE_NODES.filled(sorted.len(), [0; 2])?;
        let mut next_rank = 0..;
        // Those that have no second rank yet. Each starts with the one before.
        let mut open: Vec<FrameId> = Vec::new();
        for frame in sorted.into_iter().map(Some).chain([None]) {
            let comes_first = |start: &mut FrameId| {
                let rest = frame.and_then(|frame| frames.name(frame).strip_prefix(frames.name(*start)));
                rest.is_none_or(|rest| rest.first().is_some_and(|&byte| byte > b';'))
            };
            for (closed, rank) in std::iter::from_fn(|| open.pop_if(comes_first)).zip(&mut next_rank) {
                ranks[closed.index()][1] = rank;
            }
            for (frame, rank) in frame.into_iter().zip(&mut next_rank) {
                ranks[frame.index()][0] = rank;
                open.push(frame);
            }
        }
        Ok(ranks)
    }
}

#[derive(Clone, Default)]
pub struct Recording {
    /// As first read.
    pub formats: Vec<&'static str>,
    /// From the first sample that was kept to the last. Where samples have no times, it is what the input says.
    pub length: Option<Nanos>,
    pub has_times: bool,
    /// When it began, since the Unix epoch.
    pub date: Option<Nanos>,
}
