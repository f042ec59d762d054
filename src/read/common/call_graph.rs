//! Estimates stacks from a call graph, which only records who calls whom and at what cost.
//!
//! Cycles are removed first. A depth-first walk from the roots follows the costliest calls first, and drops each back
//! edge. The caller of that edge would lose the cost of all the work below it, so it takes over an equal cost from the
//! callee's other calls. For example, `exec › import › exec › setup` becomes `exec › import › setup`.
//!
//! Each function's total is then divided among its callers in proportion to the costs of their calls, and weight flows
//! down from the roots. A heavy path is split among the callees in proportion. A light path goes whole to one callee
//! that still has room, which keeps every total exact with few paths.

use std::cmp::Reverse;

use ahash::HashMap;

use super::replay::Replay;
use crate::io::limits::TABLE_ENTRIES;
use crate::io::{Position, Result};
use crate::profile::{Children, DeclaredMetric, FrameId, Id, NodeId, Sample, Tally, Tree, Weight};
use crate::read::emit::Emitter;

/// A path counts as heavy if it has at least the total weight divided by this.
const HEAVY_PARTS: u64 = 20_000;
/// Once the tree exceeds `MAX_NODES`, plus `MAX_NODES_PER_CALL` for each call, light paths are merged into the heaviest
/// path to the same function.
const MAX_NODES: usize = 200_000;
const MAX_NODES_PER_CALL: usize = 8;

/// `fit_totals` adjusts only the functions whose total exceeds the whole weight divided by this.
const FITTED_PARTS: u64 = 10;
const FITTING_ROUNDS: usize = 40;

const ESTIMATED: &str = "this format holds calls and not stacks, so the stacks are estimated; self weights are exact";
const AROUND_CYCLES: &str = ", but some functions call each other, and the totals in and above those may be far off";

/// A function's callees, each with the weight that it receives.
type Shares = Vec<(usize, u64)>;

/// A destination for a function's weight: the frame to add, and the callee that receives the weight, or `None` for self
/// weight.
type Outlet = (FrameId, Option<usize>);

/// An amount of weight, with the stack along which it has reached a function.
#[derive(Clone, Copy)]
struct Flow {
    node: NodeId,
    weight: u64,
}

impl CallGraph {
    /// Reports the estimated stacks. `weight_of` converts a cost into a weight.
    pub fn emit(self, metric: DeclaredMetric, weight_of: fn(u64) -> Weight, emit: &mut Emitter<'_>) -> Result<()> {
        let whole = self.functions.iter().try_fold(0u64, |sum, function| sum.checked_add(function.own));
        let whole = whole.ok_or_else(Weight::overflow)?;
        let heavy = (whole / HEAVY_PARTS).max(1);
        let max_nodes = MAX_NODES + MAX_NODES_PER_CALL * self.calls.len();
        let mut folded = fold_cycles(&self);
        self.fit_totals(&mut folded, whole);
        let Folded { order, .. } = &folded;
        let (callees, mut arriving) = self.share_totals(&folded)?;
        let mut tree = Tree::default();
        let mut leaves = Vec::new();
        for &index in order.iter().rev() {
            let mut flows = std::mem::take(&mut arriving[index]);
            flows.sort_by_key(|flow| Reverse(flow.weight));
            if tree.len() > max_nodes {
                join_light(&mut flows, heavy);
            }
            let mut outlets = self.outlets(index, &callees[index]);
            distribute(&flows, &mut outlets, heavy, |(frame, callee), flow| {
                let flow = Flow { node: tree.child(flow.node, frame)?, ..flow };
                TABLE_ENTRIES.push(callee.map_or(&mut leaves, |callee| &mut arriving[callee]), flow)
            })?;
        }
        let recursion = if folded.reaches_cycle.contains(&true) { AROUND_CYCLES } else { "" };
        emit.log.note_at(Position::Whole, format!("{ESTIMATED}{recursion}"));
        let ranks = depth_first_ranks(&tree)?;
        leaves.sort_by_key(|leaf| ranks[leaf.node.index()]);
        let mut replay = Replay::new(&tree, emit, |frame, stack| stack.push(frame));
        leaves
            .iter()
            .try_for_each(|leaf| replay.sample(leaf.node, Sample::new(metric, Tally::of(weight_of(leaf.weight))), emit))
    }

    /// Returns the destinations of a function's weight, each with its amount. If costs by line are known, each amount
    /// is divided among the lines.
    fn outlets(&self, index: usize, callees: &Shares) -> Vec<(Outlet, u64)> {
        let function = &self.functions[index];
        let mut outlets = Vec::new();
        for (callee, mut left) in
            callees.iter().map(|&(callee, share)| (Some(callee), share)).chain([(None, function.own)])
        {
            let Some(sites) = self.sites.get(&(index, callee)) else {
                outlets.push(((function.frame, callee), left));
                continue;
            };
            let mut costs_left = sites.iter().map(|&(_, cost)| u128::from(cost)).sum();
            for &(frame, cost) in sites {
                outlets.push(((frame, callee), take_share(&mut left, cost, &mut costs_left)));
            }
        }
        outlets
    }

    /// Removing cycles leaves some functions above their recorded totals and others below. This iteratively scales the
    /// costs of the calls that lead into cycles, to bring the totals closer to the recorded ones.
    fn fit_totals(&self, folded: &mut Folded, whole: u64) {
        let Folded { order, calls, reaches_cycle } = folded;
        let callers = Vec::from_iter(order.iter().map(|&index| calls_to(calls, index)));
        let mut costs = Vec::from_iter(calls.iter().map(|call| call.cost.max(1) as f64));
        for _ in 0..FITTING_ROUNDS {
            let mut totals = Vec::from_iter(self.functions.iter().map(|function| function.own as f64));
            for (&index, callers) in order.iter().zip(&callers) {
                let outside = self.functions[index].from_outside.unwrap_or(0) as f64;
                let each = totals[index] / (costs[callers.clone()].iter().sum::<f64>() + outside);
                callers.clone().for_each(|at| totals[calls[at].caller] += costs[at] * each);
            }
            for (_, callers) in order.iter().zip(&callers).filter(|&(&index, _)| reaches_cycle[index]) {
                let before: f64 = costs[callers.clone()].iter().sum();
                for at in callers.clone().filter(|&at| self.functions[calls[at].caller].total > whole / FITTED_PARTS) {
                    let caller = calls[at].caller;
                    costs[at] *= ((self.functions[caller].total as f64 + 1.0) / (totals[caller] + 1.0)).clamp(0.5, 2.0);
                }
                let growth = costs[callers.clone()].iter().sum::<f64>() / before;
                costs[callers.clone()].iter_mut().for_each(|cost| *cost /= growth);
            }
        }
        for (call, cost) in calls.iter_mut().zip(costs).filter(|(call, _)| reaches_cycle[call.callee]) {
            call.cost = cost as u64;
        }
    }

    /// Returns two lists by function: the weight that it passes to each callee, and the weight that it receives as a
    /// root.
    fn share_totals(&self, Folded { order, calls, .. }: &Folded) -> Result<(Vec<Shares>, Vec<Vec<Flow>>)> {
        let mut callees = vec![Shares::new(); order.len()];
        let mut as_root = vec![Vec::new(); order.len()];
        for &index in order {
            let calls = &calls[calls_to(calls, index)];
            let function = &self.functions[index];
            let mut left = function.own + callees[index].iter().map(|&(_, weight)| weight).sum::<u64>();
            // A call that was too short to measure still gets a share.
            let costs = calls.iter().map(|call| u128::from(call.cost.max(1)));
            let mut costs_left = costs.sum::<u128>() + u128::from(function.from_outside.unwrap_or(0));
            for call in calls {
                let share = take_share(&mut left, call.cost.max(1), &mut costs_left);
                TABLE_ENTRIES.push(&mut callees[call.caller], (index, share))?;
            }
            as_root[index].extend((left > 0).then_some(Flow { node: NodeId::ROOT, weight: left }));
        }
        Ok((callees, as_root))
    }
}

/// Removes and returns the fraction `cost / costs_left` of `left`. Both shrink, so the last cost receives the exact
/// remainder.
fn take_share(left: &mut u64, cost: u64, costs_left: &mut u128) -> u64 {
    let share = (u128::from(*left) * u128::from(cost) / *costs_left) as u64;
    *left -= share;
    *costs_left -= u128::from(cost);
    share
}

/// Merges the light flows into the heaviest. `flows` must be sorted heaviest first.
fn join_light(flows: &mut Vec<Flow>, heavy: u64) {
    let kept = flows.partition_point(|flow| flow.weight >= heavy).max(1).min(flows.len());
    let light: u64 = flows.drain(kept..).map(|flow| flow.weight).sum();
    flows.iter_mut().take(1).for_each(|heaviest| heaviest.weight += light);
}

/// Divides `flows` among the destinations so that each receives exactly its amount. The flows must be sorted heaviest
/// first, and both lists must have the same sum.
fn distribute<T: Copy>(
    flows: &[Flow],
    outlets: &mut [(T, u64)],
    heavy: u64,
    mut pass: impl FnMut(T, Flow) -> Result<()>,
) -> Result<()> {
    outlets.sort_by_key(|&(_, weight)| Reverse(weight));
    let total: u128 = flows.iter().map(|flow| u128::from(flow.weight)).sum();
    let part = |flow: &Flow, outlet: u64| (u128::from(flow.weight) * u128::from(outlet) / total) as u64;
    let mut left = Vec::from_iter(flows.iter().map(|flow| flow.weight));
    // The index of the flow whose remainder is handed out next.
    let mut donor = 0;
    let parts_of = |outlet: u64| flows.iter().map(move |flow| part(flow, outlet)).take_while(|&part| part >= heavy);
    for &(_, outlet) in outlets.iter() {
        left.iter_mut().zip(parts_of(outlet)).for_each(|(left, part)| *left -= part);
    }
    for &(target, outlet) in outlets.iter() {
        let mut parts = Vec::from_iter(parts_of(outlet));
        let mut room = outlet - parts.iter().sum::<u64>();
        while room > 0 {
            let weight = room.min(left[donor]);
            match parts.get_mut(donor) {
                Some(part) => *part += weight,
                None if weight > 0 => pass(target, Flow { node: flows[donor].node, weight })?,
                None => {}
            }
            (room, left[donor]) = (room - weight, left[donor] - weight);
            donor += usize::from(left[donor] == 0);
        }
        flows.iter().zip(parts).try_for_each(|(flow, weight)| pass(target, Flow { node: flow.node, weight }))?;
    }
    Ok(())
}

/// Numbers the nodes in depth-first order, in which replaying all stacks takes time linear in the size of the tree.
fn depth_first_ranks(tree: &Tree) -> Result<Vec<u32>> {
    let mut ranks = TABLE_ENTRIES.filled(tree.len(), 0)?;
    for (node, rank) in Children::of(tree)?.depth_first().zip(1..) {
        ranks[node.index()] = rank;
    }
    Ok(ranks)
}

pub struct Function {
    pub frame: FrameId,
    pub own: u64,
    /// The inclusive cost, in which recursive calls are counted once.
    pub total: u64,
    /// The cost of the calls from code that was not profiled, or `None` if there were no such calls.
    pub from_outside: Option<u64>,
}

impl Function {
    pub fn new(frame: FrameId) -> Function {
        Function { frame, own: 0, total: 0, from_outside: None }
    }
}

/// An edge of the graph. The caller and the callee are indexes into `CallGraph::functions`.
#[derive(Clone, Copy)]
pub struct Call {
    pub caller: usize,
    pub callee: usize,
    pub cost: u64,
}

#[derive(Default)]
pub struct CallGraph {
    pub functions: Vec<Function>,
    pub calls: Vec<Call>,
    /// The costs by source line, if they are known. Each line is given as the function's frame at that line.
    pub sites: HashMap<Callee, Vec<(FrameId, u64)>>,
}

/// A function and one of its callees. The callee is `None` for the function's self cost.
type Callee = (usize, Option<usize>);

/// One call can be moved to a deeper caller many times, so the total number of moves is limited to this many per call.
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
    /// The calls that the walk has yet to follow, with the costliest last.
    pending: Vec<Call>,
    /// The amount by which the function's calls cost more than its total. Recursive invocations must have made those
    /// calls.
    excess: u64,
    calls_back: bool,
}

struct Walk<'a> {
    graph: &'a CallGraph,
    visits: Vec<Visit>,
    kept: Vec<Call>,
    moves_left: usize,
}

/// A call graph whose cycles have been removed.
pub struct Folded {
    /// The functions in postorder, so that each comes after all of its callees.
    pub order: Vec<usize>,
    /// The remaining calls, sorted by callee.
    pub calls: Vec<Call>,
    /// For each function, whether it was part of a cycle or leads to one.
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

/// Returns the range of the calls to `callee`, in a list that is sorted by callee.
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

    /// Moves calls from the callee of the back edge `back` to its caller, and returns their cost.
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
