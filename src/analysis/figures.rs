//! Computes the self and total weight of functions, files, modules and calls.
//!
//! A cursor goes from stack to stack, with a running sum of their weights. A function's total is how much that sum
//! grows while the function is on the stack. So recursion counts once, and the time does not grow with the square of
//! the depth.

use std::borrow::Borrow;

use ahash::RandomState;
use indexmap::IndexMap;

use crate::io::Result;
use crate::io::limits::{NAMES, TREE_NODES};
use crate::profile::{
    ColumnId, Cursor, FinishedTree, FrameGroups, Frames, GroupId, Id, IdVec, Move, NodeId, Profile, RowId, Tally,
    Weight, Weights,
};

#[derive(Clone, Copy, Default)]
pub struct Figures {
    /// The self weight, which is that of the stacks that end in the function.
    pub own: Weight,
    /// The weight of the stacks that contain the function, each counted once.
    pub total: Weight,
}

/// While a function is on the stack, `total` holds the weight that has passed without it instead. That and the
/// true total add up to the running sum, so one subtraction turns either into the other.
impl Figures {
    /// `depth` is the number of times that the function is on the stack.
    #[inline]
    fn enter(&mut self, depth: &mut u32, sum: Weight) {
        if *depth == 0 {
            self.total = sum - self.total;
        }
        *depth += 1;
    }

    #[inline]
    fn leave(&mut self, depth: &mut u32, sum: Weight) {
        *depth -= 1;
        if *depth == 0 {
            self.total = sum - self.total;
        }
    }

    #[inline]
    fn count(&mut self, visit: Visit, depth: &mut u32, sum: Weight) {
        match visit {
            Visit::Move(Move::Enter(_)) => self.enter(depth, sum),
            Visit::Move(Move::Leave(_)) => self.leave(depth, sum),
            Visit::Weigh(_, weight) => self.own += weight,
        }
    }
}

/// The figures of one function or call while a walk is under way.
#[derive(Default)]
pub(super) struct Counter {
    pub figures: Figures,
    depth: u32,
}

impl Counter {
    #[inline]
    pub fn count(&mut self, visit: Visit, sum: Weight) {
        self.figures.count(visit, &mut self.depth, sum);
    }
}

#[derive(Clone, Copy)]
pub(super) enum Visit {
    Move(Move),
    /// A stack ends at this node.
    Weigh(NodeId, Weight),
}

impl Visit {
    #[inline]
    pub fn node(self) -> NodeId {
        let (Visit::Move(Move::Enter(node) | Move::Leave(node)) | Visit::Weigh(node, _)) = self;
        node
    }
}

/// Walks through the stacks in order. `visit` gets each move, with the sum of the weights before it.
#[inline]
pub(super) fn walk(
    tree: &FinishedTree,
    stacks: impl Iterator<Item = (NodeId, Weight)>,
    mut visit: impl FnMut(Visit, Weight),
) -> Result<()> {
    let mut cursor = Cursor::default();
    let mut sum = Weight::ZERO;
    for (node, weight) in stacks.chain([(NodeId::ROOT, Weight::ZERO)]) {
        cursor.move_to(tree, node, |step| {
            visit(Visit::Move(step), sum);
            Ok(())
        })?;
        if node != NodeId::ROOT {
            visit(Visit::Weigh(node, weight), sum);
        }
        sum += weight;
    }
    Ok(())
}

/// A profile whose frames are sorted into groups, which are usually its functions. All tables take their figures from it.
pub struct GroupedProfile<'a, G = FrameGroups> {
    pub frames: &'a Frames,
    pub tree: &'a FinishedTree,
    pub weights: &'a Weights,
    pub groups: G,
    /// The order in which to walk the rows, if not their own. It changes no figure, but a walk is shorter where
    /// neighbouring stacks share more frames.
    pub row_order: Option<&'a [RowId]>,
}

#[derive(Clone, Copy)]
pub struct Call {
    pub caller: GroupId,
    pub callee: GroupId,
    pub figures: Figures,
    /// Like the total, but a stack counts each time that it has the call.
    pub every_time: Weight,
}

#[derive(Default)]
struct CallCounter {
    counter: Counter,
    every_time: Weight,
}

impl<'a> GroupedProfile<'a> {
    pub fn new(profile: &'a Profile, groups: FrameGroups) -> GroupedProfile<'a> {
        let Profile { tables, tree, weights, .. } = profile;
        GroupedProfile { frames: &tables.frames, tree, weights, groups, row_order: None }
    }
}

impl<G: Borrow<FrameGroups>> GroupedProfile<'_, G> {
    pub fn len(&self) -> usize {
        self.groups.borrow().len(self.frames)
    }

    pub fn ids(&self) -> impl Iterator<Item = GroupId> + use<G> {
        (0..self.len()).map(GroupId::from_index)
    }

    #[inline]
    pub fn name(&self, group: GroupId) -> &[u8] {
        self.groups.borrow().name(self.frames, group)
    }

    /// Returns the group of a stack's innermost frame.
    #[inline]
    pub(super) fn of(&self, node: NodeId) -> GroupId {
        self.groups.borrow().of(self.frames, self.tree.frame(node))
    }

    fn stacks(&self, column: ColumnId) -> impl Iterator<Item = (NodeId, Tally)> {
        let weights = self.weights;
        let in_own_order = self.row_order.is_none().then(|| weights.tallies(column)).into_iter().flatten();
        let order = self.row_order.filter(|_| !weights.total(column).is_empty()).unwrap_or_default();
        let reordered = order.iter().enumerate().map(move |(index, &row)| {
            weights.prefetch_ahead(&order[index..], self.tree);
            (row, weights.tally(row, column))
        });
        let rows = in_own_order.chain(reordered.filter(|(_, tally)| !tally.is_empty()));
        rows.map(|(row, tally)| (weights.node(row), tally))
    }

    /// Returns each group's self and total weight in one column. `measure` says what a stack weighs.
    pub fn figures(&self, column: ColumnId, measure: impl Fn(Tally) -> Weight) -> Result<IdVec<GroupId, Figures>> {
        let mut figures = IdVec::filled(&NAMES, self.len(), Figures::default())?;
        let mut depths = IdVec::filled(&NAMES, self.len(), 0)?;
        let stacks = self.stacks(column).map(|(node, tally)| (node, measure(tally)));
        walk(self.tree, stacks, |visit, sum| {
            let group = self.of(visit.node());
            figures[group].count(visit, &mut depths[group], sum);
        })?;
        Ok(figures)
    }

    /// Returns the direct calls for whose caller and callee `is_wanted` holds, in the order first seen.
    pub fn calls(&self, column: ColumnId, is_wanted: impl Fn(GroupId, GroupId) -> bool) -> Result<Vec<Call>> {
        let mut calls: IndexMap<(GroupId, GroupId), CallCounter, RandomState> = IndexMap::default();
        // For each frame of the current stack: its group, and if its call is wanted, the call's index and the running
        // sum at which it was made.
        let mut open: Vec<(GroupId, Option<(usize, Weight)>)> = Vec::new();
        let stacks = self.stacks(column).map(|(node, tally)| (node, tally.weight));
        walk(self.tree, stacks, |visit, sum| match visit {
            Visit::Move(Move::Enter(node)) => {
                let callee = self.of(node);
                let caller = open.last().map(|&(caller, _)| caller).filter(|&caller| is_wanted(caller, callee));
                let call = caller.map(|caller| {
                    let entry = calls.entry((caller, callee));
                    let index = entry.index();
                    entry.or_default().counter.count(visit, sum);
                    (index, sum)
                });
                open.push((callee, call));
            }
            Visit::Move(Move::Leave(_)) => {
                if let Some((_, Some((index, since)))) = open.pop() {
                    calls[index].counter.count(visit, sum);
                    calls[index].every_time += sum - since;
                }
            }
            Visit::Weigh(..) => {
                if let Some(&(_, Some((index, _)))) = open.last() {
                    calls[index].counter.count(visit, sum);
                }
            }
        })?;
        let call = |((caller, callee), CallCounter { counter, every_time })| Call {
            caller,
            callee,
            figures: counter.figures,
            every_time,
        };
        Ok(calls.into_iter().map(call).collect())
    }
}

/// Sets `totals` to the weight of all the stacks that go through each node of `tree`.
pub(super) fn sum_subtrees(
    tree: &FinishedTree<impl Id>,
    stacks: impl Iterator<Item = (NodeId, Weight)>,
    totals: &mut IdVec<NodeId, Weight>,
) -> Result<()> {
    totals.clear();
    totals.extend_to(&TREE_NODES, tree.len(), Weight::ZERO)?;
    for (node, weight) in stacks {
        totals[node] += weight;
    }
    for node in tree.nodes().rev() {
        let total = totals[node];
        if !total.is_zero() {
            totals[tree.parent(node)] += total;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Tree;

    const NAMES: [&str; 4] = ["a", "b", "c", "d"];

    /// The walk is compared with adding up each stack by itself, on stacks with much recursion.
    #[test]
    fn figures_and_calls_count_each_stack_once() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut frames = Frames::default();
        let ids = NAMES.map(|name| frames.intern(name.as_bytes()).unwrap());
        let mut tree = Tree::default();
        let mut weights = Weights::default();
        let mut stacks = Vec::new();
        for _ in 0..300 {
            let stack = Vec::from_iter((0..random.usize(1..8)).map(|_| random.usize(..NAMES.len())));
            let weight = Weight::from(random.u64(1..100));
            let node = tree.insert(stack.iter().map(|&index| ids[index])).unwrap();
            weights.add_weight(&tree, node, ColumnId::MAIN, weight).unwrap();
            stacks.push((stack, weight));
        }
        let sum = |counts: &dyn Fn(&[usize]) -> bool| {
            stacks.iter().filter(|(stack, _)| counts(stack)).map(|stack| stack.1).sum::<Weight>()
        };

        let grouped = GroupedProfile {
            frames: &frames,
            tree: &tree,
            weights: &weights,
            groups: FrameGroups::ByName,
            row_order: None,
        };
        for (group, figures) in grouped.figures(ColumnId::MAIN, |tally| tally.weight).unwrap().iter() {
            assert_eq!(figures.own, sum(&|stack| stack.last() == Some(&group.index())));
            assert_eq!(figures.total, sum(&|stack| stack.contains(&group.index())));
        }
        let calls = grouped.calls(ColumnId::MAIN, |caller, _| caller.index() > 0).unwrap();
        assert_eq!(calls.len(), 3 * NAMES.len());
        for Call { caller, callee, figures, .. } in calls {
            assert_eq!(
                figures.total,
                sum(&|stack| stack.windows(2).any(|pair| pair == [caller.index(), callee.index()]))
            );
        }
    }
}
