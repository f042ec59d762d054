//! Self and total weight by function, and by call.
//!
//! A cursor goes from stack to stack with a running sum of their weights. A function's total is how much that
//! sum grows while the function is on the stack, so recursion counts once and depth costs no square.

use std::borrow::Cow;

use ahash::AHashMap;

use crate::profile::{Cursor, FrameId, Frames, Move, NodeId, Profile, Tally, Weight};
use crate::symbol::{SourceLocation, with_position};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum By {
    /// Frames as they are
    Frame,
    /// A function's lines joined, as `name (file)`
    Function,
    /// The source file
    File,
}

impl By {
    pub fn name(self, frame: &[u8]) -> Cow<'_, [u8]> {
        match (self, SourceLocation::of(frame)) {
            (By::Function, Some(location)) => with_position(location.name, location.file).into(),
            (By::File, location) => location.map_or(&b"[unknown]"[..], |location| location.file).into(),
            _ => frame.into(),
        }
    }
}

/// A profile's frames, sorted into functions.
pub struct Functions<'a> {
    profile: &'a Profile,
    pub names: Frames,
    of_frame: Vec<FrameId>,
}

#[derive(Clone, Copy, Default)]
pub struct Figures {
    /// The weight of the stacks that end in it.
    pub own: Weight,
    /// The weight of the stacks that hold it, once each.
    pub total: Weight,
}

#[derive(Clone, Copy)]
pub struct Call {
    pub caller: FrameId,
    pub callee: FrameId,
    pub figures: Figures,
    /// Like the total, but counted each time that the call is in a stack.
    pub every_time: Weight,
}

#[derive(Clone, Copy, Default)]
struct Counter {
    figures: Figures,
    /// How often it is on the stack now, and the running sum when it came.
    depth: u32,
    since: Weight,
}

impl Counter {
    #[inline]
    fn enter(&mut self, sum: Weight) {
        if self.depth == 0 {
            self.since = sum;
        }
        self.depth += 1;
    }

    #[inline]
    fn leave(&mut self, sum: Weight) {
        self.depth -= 1;
        if self.depth == 0 {
            self.figures.total += sum - self.since;
        }
    }
}

enum Visit {
    Move(Move),
    /// A stack ends at this node.
    Weigh(NodeId, Weight),
}

impl<'a> Functions<'a> {
    /// Frames to which `name` gives the same text are one function.
    pub fn new(profile: &'a Profile, name: impl Fn(&[u8]) -> Cow<'_, [u8]>) -> Functions<'a> {
        let mut names = Frames::default();
        let of_frame = profile.frames.names().map(|frame| names.intern_exact(&name(frame))).collect();
        Functions { profile, names, of_frame }
    }

    #[inline]
    fn of(&self, node: NodeId) -> FrameId {
        self.of_frame[self.profile.stacks.tree().frame(node).index()]
    }

    #[inline]
    fn walk(&self, measure: impl Fn(&Tally) -> Weight, mut visit: impl FnMut(Visit, Weight)) {
        let (tree, mut cursor, mut sum) = (self.profile.stacks.tree(), Cursor::default(), Weight::ZERO);
        for (node, tally) in self.profile.stacks.iter() {
            cursor.move_to(tree, node, |step| visit(Visit::Move(step), sum));
            visit(Visit::Weigh(node, measure(tally)), sum);
            sum += measure(tally);
        }
        cursor.move_to(tree, NodeId::ROOT, |step| visit(Visit::Move(step), sum));
    }

    /// Each function's figures, by its id.
    pub fn figures(&self, measure: impl Fn(&Tally) -> Weight) -> Vec<Figures> {
        let mut counters = vec![Counter::default(); self.names.len()];
        self.walk(measure, |visit, sum| match visit {
            Visit::Move(Move::Enter(node)) => counters[self.of(node).index()].enter(sum),
            Visit::Move(Move::Leave(node)) => counters[self.of(node).index()].leave(sum),
            Visit::Weigh(node, weight) => counters[self.of(node).index()].figures.own += weight,
        });
        counters.into_iter().map(|counter| counter.figures).collect()
    }

    /// Every direct call, as first seen.
    pub fn calls(&self) -> Vec<Call> {
        let tree = self.profile.stacks.tree();
        let mut indexes = AHashMap::new();
        let mut calls: Vec<(Call, Counter)> = Vec::new();
        // For each open frame but the outermost: its call, and the running sum when it was made.
        let mut open: Vec<(usize, Weight)> = Vec::new();
        let visit = |visit, sum| match visit {
            Visit::Move(Move::Enter(node)) if tree.parent(node) != NodeId::ROOT => {
                let (caller, callee) = (self.of(tree.parent(node)), self.of(node));
                let index = *indexes.entry((caller, callee)).or_insert_with(|| {
                    calls.push((
                        Call { caller, callee, figures: Figures::default(), every_time: Weight::ZERO },
                        Counter::default(),
                    ));
                    calls.len() - 1
                });
                calls[index].1.enter(sum);
                open.push((index, sum));
            }
            Visit::Move(Move::Leave(_)) if let Some((index, since)) = open.pop() => {
                calls[index].1.leave(sum);
                calls[index].0.every_time += sum - since;
            }
            Visit::Weigh(_, weight) if let Some(&(index, _)) = open.last() => calls[index].1.figures.own += weight,
            _ => {}
        };
        self.walk(|tally| tally.weight, visit);
        calls.into_iter().map(|(call, counter)| Call { figures: counter.figures, ..call }).collect()
    }
}
