//! The rows of the table of functions, and of that of one function's callers and callees.

use super::app::{App, View};
use super::graph::Amount;
use super::store::{FunctionId, ROOT, Store};
use crate::profile::Id;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Function,
    Caller,
    Callee,
}

/// A line of either table.
#[derive(Clone, Copy)]
pub struct Row {
    pub function: FunctionId,
    pub role: Role,
    pub own: Amount,
    /// For a caller or a callee: the weight of that call.
    pub total: Amount,
}

impl App {
    pub(super) fn sums_of(&self, function: FunctionId) -> [Amount; 2] {
        let totals = || self.graph.totals_by(|node| Some(self.graph.function(node)));
        let sums = self.sums.get_or_init(|| [self.graph.own_weights(), totals()]);
        sums.each_ref().map(|sums| sums[function.index()])
    }

    fn row_of(&self, function: FunctionId) -> Row {
        let [own, total] = self.sums_of(function);
        Row { function, role: Role::Function, own, total }
    }

    pub(super) fn function_rows(&self, store: &Store) -> Vec<Row> {
        let rows = (0..self.graph.function_count).map(|index| self.row_of(FunctionId::from_index(index)));
        sorted(rows, |row| if self.sorts_by_total { row.total } else { row.own }, store)
    }

    fn call_rows(&self, function: FunctionId, store: &Store) -> Vec<Row> {
        let graph = &self.graph;
        let ends = |node| {
            Some((graph.function(graph.parent(node)), graph.function(node))).filter(|_| graph.parent(node) != ROOT)
        };
        let callers =
            graph.totals_by(|node| ends(node).filter(|&(_, callee)| callee == function).map(|(caller, _)| caller));
        let callees =
            graph.totals_by(|node| ends(node).filter(|&(caller, _)| caller == function).map(|(_, callee)| callee));
        let [callers, callees] = [(Role::Caller, callers), (Role::Callee, callees)].map(|(role, totals)| {
            let row =
                |(index, total)| Row { function: FunctionId::from_index(index), role, own: Amount::default(), total };
            sorted(totals.into_iter().enumerate().map(row), |row| row.total, store)
        });
        // The heaviest of each stand next to the function.
        callers.into_iter().rev().chain([self.row_of(function)]).chain(callees).collect()
    }

    /// Makes the current view's table, with the cursor on `chosen` if that is in it.
    pub(super) fn fill_table(&mut self, chosen: Option<FunctionId>, store: &Store) {
        self.rows = match (self.view, self.trail.last()) {
            (View::Functions, _) => self.function_rows(store),
            (View::Calls, Some(&function)) => self.call_rows(function, store),
            _ => Vec::new(),
        };
        let places = || self.rows.iter().enumerate().filter(|(_, row)| Some(row.function) == chosen);
        let place = places().find(|(_, row)| row.role == Role::Function).or_else(|| places().next());
        self.row = place.map_or(self.row.min(self.rows.len().saturating_sub(1)), |(place, _)| place);
    }
}

/// The rows that weigh anything, the heaviest first. Under `--diff`, those that changed most are first.
fn sorted(rows: impl Iterator<Item = Row>, amount: impl Fn(&Row) -> Amount, store: &Store) -> Vec<Row> {
    let size = |amount: Amount| (amount.now - amount.before).abs();
    let mut rows = Vec::from_iter(rows.filter(|row| !row.total.is_zero()));
    rows.sort_by(|a, b| {
        let by_weight = size(amount(b)).total_cmp(&size(amount(a))).then(b.total.now.total_cmp(&a.total.now));
        by_weight.then_with(|| store.name(a.function).cmp(store.name(b.function)))
    });
    rows
}
