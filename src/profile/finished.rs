//! A profile that has been read to its end, and the changes that are made to it as a whole.

use super::{
    By, ColumnId, FinishedTree, FrameGroups, FrameId, GroupedTree, Id, IdVec, Memo, Nanos, NodeId, RowId, RowPer,
    Scale, Tables, Tally, Threshold, Unit, Weight, Weights,
};
use crate::io::limits::{NAMES, TREE_NODES};
use crate::io::{Advice, Message, Result};

/// `W` is what has been kept of the samples. Most tools need only their sums, which are `Weights`.
pub struct Profile<W = Weights> {
    pub tables: Tables,
    pub tree: FinishedTree,
    pub weights: W,
    /// The unit of the weights, if the input states one.
    pub unit: Option<Unit>,
    /// For each column, the total weight before any filter.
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

    /// Updates the unit and the unfiltered totals, for weights that are multiplied by `scale`.
    pub fn scale_unit(&mut self, scale: Scale) -> Result<()> {
        for weight in &mut self.unfiltered {
            *weight = scale.apply(*weight)?;
        }
        self.unit = self.unit.take().and_then(|unit| unit.scaled(scale));
        Ok(())
    }
}

impl Profile {
    /// Returns the total weight of the main column.
    pub fn total(&self) -> Weight {
        self.weights.total(ColumnId::MAIN).weight
    }

    /// Returns the stacks of the main column, in the order first seen.
    pub fn stacks(&self) -> impl Iterator<Item = (NodeId, Tally)> {
        self.weights.rows().map(|row| (self.weights.node(row), self.weights.tally(row, ColumnId::MAIN)))
    }

    /// Returns the name of a stack's innermost frame.
    #[inline]
    pub fn name(&self, node: NodeId) -> &[u8] {
        self.tables.frames.name(self.tree.frame(node))
    }

    pub fn scale(&mut self, scale: Scale) -> Result<()> {
        self.weights.scale(scale)?;
        self.scale_unit(scale)
    }

    /// Converts weights that are times to nanoseconds, and leaves any others alone.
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

    pub fn group_by(&self, by: By) -> Result<FrameGroups> {
        FrameGroups::new(&self.tables.frames, |frame| by.key(&self.tables.frames, frame))
    }

    /// Returns a note for the user if no frame has the file or the module that `by` groups by.
    pub fn missing_field_note(&self, by: By) -> Option<Message> {
        let note = match by {
            By::Frame | By::Function => return None,
            By::File => Message::from("no frame has a file").advise(Advice::FoldWithLines),
            By::Module => Message::from("no frame has a module").advise(Advice::FoldWithModules),
        };
        let lacks_field = |node| by.origin(&self.tables.frames, self.tree.frame(node)).is_none();
        self.tree.nodes().all(lacks_field).then_some(note)
    }

    /// Returns the profile with each frame replaced by its group, and the stacks that are then equal added up. The
    /// columns of single runs are left out.
    pub fn regrouped(&self, groups: &FrameGroups) -> Result<Profile> {
        let old = &self.tables.frames;
        let mut tables = Tables::default();
        let frames = old.ids().map(|frame| tables.frames.intern(groups.name(old, groups.of(old, frame))));
        let frames: IdVec<FrameId, FrameId> = frames.collect::<Result<_>>()?;
        let grouped = GroupedTree::new(&self.tree, |frame| frames[frame])?;
        Ok(Profile {
            tables,
            weights: self.weights.moved_to(&grouped)?,
            tree: grouped.tree.finish(),
            unit: self.unit.clone(),
            unfiltered: self.unfiltered.clone(),
            recording: self.recording.clone(),
        })
    }

    /// Returns the frames of the stacks that have weight in `column`. The table also holds those that steps removed.
    pub fn used_frames(&self, column: ColumnId) -> Result<Vec<FrameId>> {
        let Profile { tree, weights, tables: Tables { frames, .. }, .. } = self;
        let mut has_weight = IdVec::filled(&TREE_NODES, tree.len(), false)?;
        let mut is_used = IdVec::filled(&NAMES, frames.len(), false)?;
        for (row, tally) in weights.tallies(column) {
            has_weight[weights.node(row)] |= !tally.weight.is_zero();
        }
        for node in tree.nodes().rev() {
            if has_weight[node] {
                has_weight[tree.parent(node)] = true;
                is_used[tree.frame(node)] = true;
            }
        }
        Ok(frames.ids().filter(|&frame| is_used[frame]).collect())
    }

    /// Drops the stacks that are under `threshold` in every column.
    pub fn drop_lighter(&mut self, threshold: Threshold) -> Result<()> {
        let first_rows = self.first_rows_by_name()?;
        let mut is_kept = IdVec::filled(&TREE_NODES, first_rows.len(), false)?;
        let mut sums = IdVec::filled(&TREE_NODES, first_rows.len(), Weight::ZERO)?;
        for column in self.weights.columns() {
            for (row, tally) in self.weights.tallies(column) {
                sums[first_rows[row]] += tally.weight;
            }
            let total = self.weights.total(column).weight;
            for (row, _) in self.weights.tallies(column) {
                let sum = std::mem::take(&mut sums[first_rows[row]]);
                is_kept[first_rows[row]] |= !sum.is_zero() && threshold.keeps(sum, total);
            }
        }
        self.weights.update_all(|row, tally| Ok(if is_kept[first_rows[row]] { tally } else { Tally::default() }))
    }

    /// Maps each row to the first row whose stack has the same frame names. Labels, lines and modules split what the
    /// user sees as one stack into several rows.
    fn first_rows_by_name(&self) -> Result<IdVec<RowId, RowId>> {
        let frames = &self.tables.frames;
        let rows = (0..self.weights.len()).map(RowId::from_index);
        if !frames.any_is_described() && self.weights.row_per() != RowPer::StackAndLabels {
            return Ok(rows.collect());
        }
        let by_name = GroupedTree::new(&self.tree, |frame| frames.name_id(frame))?;
        let mut first_rows = Memo::default();
        rows.map(|row| first_rows.get_or(by_name.node_of(self.weights.node(row)), || Ok(row))).collect()
    }
}

/// What is known about all the inputs of a run together.
#[derive(Clone, Default)]
pub struct Recording {
    /// The names of the formats, in the order in which they were first read.
    pub formats: Vec<&'static str>,
    /// The time from the first sample that was kept to the last. Where samples have no times, it is the length that the
    /// input states.
    pub length: Option<Nanos>,
    pub has_times: bool,
    /// When the recording began, since the Unix epoch.
    pub date: Option<Nanos>,
}
