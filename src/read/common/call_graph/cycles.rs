//! Folding a call graph's recursion, so that it has no cycles.
//!
//! The walk goes down from the roots, by the costliest calls first, and drops each call that leads back up. Its
//! caller would then lose all that the call went on to do. So it takes over as much of the callee's other calls:
//! `exec › import › exec › setup` is folded to `exec › import › setup`.

use std::cmp::Reverse;

use super::graph::{Call, CallGraph};

/// A call may be handed down many times, so all handing down is limited to so much for each call.
const MAX_MOVES_PER_CALL: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, Default)]
enum State {
    #[default]
    New,
    OnPath,
    Done,
}

#[derive(Clone, Default)]
struct Visit {
    state: State,
    /// The calls that have not been followed, the costliest last.
    pending: Vec<Call>,
    /// By how much its calls cost more than its total allows: those were made by itself within itself.
    excess: u64,
    calls_back: bool,
}

struct Walk<'a> {
    graph: &'a CallGraph,
    visits: Vec<Visit>,
    kept: Vec<Call>,
    moves_left: usize,
}

pub struct Folded {
    /// The functions, each after all that it calls.
    pub order: Vec<usize>,
    /// By callee.
    pub calls: Vec<Call>,
    /// By function: it is in a cycle, or leads to one.
    pub reaches_cycle: Vec<bool>,
}

pub fn fold_cycles(graph: &CallGraph) -> Folded {
    let mut visits = vec![Visit::default(); graph.functions.len()];
    let mut is_root = vec![true; visits.len()];
    for call in graph.calls.iter().filter(|call| call.caller != call.callee) {
        visits[call.caller].pending.push(*call);
        is_root[call.callee] = graph.functions[call.callee].from_outside.is_some();
    }
    let mut starts = Vec::from_iter(0..visits.len());
    starts.sort_by_key(|&index| Reverse((is_root[index], graph.functions[index].total)));

    let mut walk = Walk { graph, visits, kept: Vec::new(), moves_left: MAX_MOVES_PER_CALL * graph.calls.len() };
    let mut order = Vec::new();
    let mut path = Vec::new();
    for start in starts {
        walk.enter_if_new(start, &mut path);
        while let Some(&function) = path.last() {
            if let Some(call) = walk.visits[function].pending.pop() {
                walk.kept.push(call);
                walk.enter_if_new(call.callee, &mut path);
            } else {
                walk.visits[function].state = State::Done;
                order.extend(path.pop());
            }
        }
    }
    let mut calls = walk.kept;
    let mut reaches_cycle = Vec::from_iter(walk.visits.iter().map(|visit| visit.calls_back));
    calls.sort_by_key(|call| call.callee);
    for &index in &order {
        let reaches = reaches_cycle[index];
        calls_to(&calls, index).for_each(|at| reaches_cycle[calls[at].caller] |= reaches);
    }
    Folded { order, calls, reaches_cycle }
}

/// The places of a function's calls, in a list that is sorted by callee.
pub fn calls_to(calls: &[Call], callee: usize) -> std::ops::Range<usize> {
    calls.partition_point(|call| call.callee < callee)..calls.partition_point(|call| call.callee <= callee)
}

impl Walk<'_> {
    fn enter_if_new(&mut self, index: usize, path: &mut Vec<usize>) {
        if self.visits[index].state != State::New {
            return;
        }
        path.push(index);
        self.visits[index].state = State::OnPath;
        let mut calls = std::mem::take(&mut self.visits[index].pending);
        calls.sort_by_key(|call| Reverse(call.cost));
        let (back, mut onward): (Vec<_>, Vec<_>) = calls.into_iter().partition(|call| self.is_on_path(call.callee));
        let function = &self.graph.functions[index];
        let spent = onward.iter().fold(function.own, |sum, call| sum.saturating_add(call.cost));
        let mut room = function.total.saturating_sub(spent);
        self.visits[index].calls_back = !back.is_empty();
        for call in back {
            room -= self.take_over(call, room, &mut onward);
        }
        onward.sort_by_key(|call| call.cost);
        (self.visits[index].pending, self.visits[index].excess) = (onward, spent.saturating_sub(function.total));
    }

    fn is_on_path(&self, index: usize) -> bool {
        self.visits[index].state == State::OnPath
    }

    /// Moves calls from the callee of `back` to its caller, and gives their cost.
    fn take_over(&mut self, back: Call, room: u64, onward: &mut Vec<Call>) -> u64 {
        let wanted = back.cost.min(room).min(self.visits[back.callee].excess);
        let mut moved = 0;
        while moved < wanted
            && self.moves_left > 0
            && let Some(call) = self.visits[back.callee].pending.pop()
        {
            if self.is_on_path(call.callee) {
                self.kept.push(call);
                continue;
            }
            let cost = call.cost.min(wanted - moved);
            onward.push(Call { caller: back.caller, cost, ..call });
            self.visits[back.callee]
                .pending
                .extend((cost < call.cost).then_some(Call { cost: call.cost - cost, ..call }));
            moved += cost;
            self.moves_left -= 1;
        }
        self.visits[back.callee].excess -= moved;
        moved
    }
}
