//! The rows of the table of functions, and of that of one function's callers and callees.

use super::app::{App, Role, Row, View};
use crate::analysis::picked_tree::Amount;
use crate::profile::{FrameId, Id, NodeId, Samples};

impl App {
    pub(super) fn sums_of(&self, function: FrameId) -> [Amount; 2] {
        let totals = || self.graph.totals_by(|node| Some(self.graph.function(node)));
        let sums = self.sums.get_or_init(|| [self.graph.own_weights(), totals()]);
        sums.each_ref().map(|sums| sums[function.index()])
    }

    fn row_of(&self, function: FrameId) -> Row {
        let [own, total] = self.sums_of(function);
        Row { function, role: Role::Function, own, total }
    }

    pub(super) fn function_rows(&self, samples: &Samples) -> Vec<Row> {
        let rows = (0..self.graph.function_count).map(|index| self.row_of(FrameId::from_index(index)));
        sorted(rows, |row| if self.sorts_by_total { row.total } else { row.own }, samples)
    }

    fn call_rows(&self, function: FrameId, samples: &Samples) -> Vec<Row> {
        let graph = &self.graph;
        let ends = |node| {
            Some((graph.function(graph.parent(node)), graph.function(node)))
                .filter(|_| graph.parent(node) != NodeId::ROOT)
        };
        let callers =
            graph.totals_by(|node| ends(node).filter(|&(_, callee)| callee == function).map(|(caller, _)| caller));
        let callees =
            graph.totals_by(|node| ends(node).filter(|&(caller, _)| caller == function).map(|(_, callee)| callee));
        let [callers, callees] = [(Role::Caller, callers), (Role::Callee, callees)].map(|(role, totals)| {
            let row =
                |(index, total)| Row { function: FrameId::from_index(index), role, own: Amount::default(), total };
            sorted(totals.into_iter().enumerate().map(row), |row| row.total, samples)
        });
        // The heaviest of each stand next to the function.
        callers.into_iter().rev().chain([self.row_of(function)]).chain(callees).collect()
    }

    /// Makes the current view's table, with the cursor on `chosen` if that is in it.
    pub(super) fn fill_table(&mut self, chosen: Option<FrameId>, samples: &Samples) {
        self.rows = match (self.view, self.trail.last()) {
            (View::Functions, _) => self.function_rows(samples),
            (View::Calls, Some(&function)) => self.call_rows(function, samples),
            _ => Vec::new(),
        };
        let places = || self.rows.iter().enumerate().filter(|(_, row)| Some(row.function) == chosen);
        let place = places().find(|(_, row)| row.role == Role::Function).or_else(|| places().next());
        self.row = place.map_or(self.row.min(self.rows.len().saturating_sub(1)), |(place, _)| place);
    }
}

/// The rows that weigh anything, the heaviest first. Under `--diff`, those that changed most are first.
fn sorted(rows: impl Iterator<Item = Row>, amount: impl Fn(&Row) -> Amount, samples: &Samples) -> Vec<Row> {
    let size = |amount: Amount| (amount.now - amount.before).abs();
    let mut rows = Vec::from_iter(rows.filter(|row| !row.total.is_zero()));
    rows.sort_by(|a, b| {
        let by_weight = size(amount(b)).total_cmp(&size(amount(a))).then(b.total.now.total_cmp(&a.total.now));
        by_weight.then_with(|| samples.name(a.function).cmp(samples.name(b.function)))
    });
    rows
}
