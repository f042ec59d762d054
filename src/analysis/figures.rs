//! Self and total weight of whatever frames are sorted into.
//!
//! A cursor goes from stack to stack with a running sum of their weights. A function's total is how much that
//! sum grows while the function is on the stack, so recursion counts once and depth costs no square.

use crate::io::Result;
use crate::io::limits::NAMES;
use crate::profile::{Cursor, FinishedTree, Move, NodeId, Weight};

#[derive(Clone, Copy, Default)]
pub struct Figures {
    /// The weight of the stacks that end in it.
    pub own: Weight,
    /// The weight of the stacks that hold it, once each.
    pub total: Weight,
}

/// While a function is on the stack, `total` holds the weight that has passed without it instead. That and the
/// true total add up to the running sum, so one subtraction turns either into the other.
impl Figures {
    /// `depth` is how often it is on the stack.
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

/// Figures during a walk.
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

/// `visit` gets each step, with the sum of the weights before it.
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

/// The figures of `count` groups, where `group_of` gives the index of a node's.
pub(super) fn figures_by(
    tree: &FinishedTree,
    stacks: impl Iterator<Item = (NodeId, Weight)>,
    count: usize,
    group_of: impl Fn(NodeId) -> usize,
) -> Result<Vec<Figures>> {
    let mut figures = NAMES.filled(count, Figures::default())?;
    let mut depths = NAMES.filled(count, 0)?;
    walk(tree, stacks, |visit, sum| {
        let group = group_of(visit.node());
        figures[group].count(visit, &mut depths[group], sum);
    })?;
    Ok(figures)
}
