//! The rows of the table of functions, files or modules, and of that of one function's callers and callees.

use super::app::App;
use super::state::{Role, Row, Subject, View};
use crate::analysis::functions::By;
use crate::analysis::picked_stacks::{GroupId, Groups, PickedStacks};
use crate::analysis::picked_tree::Amount;
use crate::io::Result;
use crate::profile::{FrameId, Id, LiveProfile, NodeId};

impl App {
    pub(super) fn sums_of(&self, function: FrameId) -> [Amount; 2] {
        let totals = || self.graph.totals_by(|node| Some(self.graph.function(node)));
        let sums = self.sums.get_or_init(|| [self.graph.own_weights(), totals()]);
        sums.each_ref().map(|sums| sums.get(function.index()).copied().unwrap_or_default())
    }

    fn row_of(&self, function: FrameId) -> Row {
        let [own, total] = self.sums_of(function);
        Row { subject: Subject::Function(function), role: Role::Function, own, total }
    }

    pub(super) fn name_of<'a>(&'a self, subject: Subject, profile: &'a LiveProfile) -> &'a [u8] {
        match subject {
            Subject::Function(function) => profile.name(function),
            Subject::Group(group) => self.groups.as_ref().map_or(&[], |groups| groups.names.get(group)),
        }
    }

    /// The functions by their self weight: those of the chosen file or module, if there is one.
    pub(super) fn hottest_functions(&self, profile: &LiveProfile) -> Vec<FrameId> {
        let group = if let Some(Subject::Group(group)) = self.subject() { Some(group) } else { None };
        let weighed = self.functions_in(group, profile).map(|function| (function, self.sums_of(function)));
        let mut weighed = Vec::from_iter(weighed.filter(|(_, [_, total])| total.now > 0.0));
        weighed.sort_by(|(_, a), (_, b)| b[0].now.total_cmp(&a[0].now).then(b[1].now.total_cmp(&a[1].now)));
        weighed.into_iter().map(|(function, _)| function).collect()
    }

    fn functions_in(&self, group: Option<GroupId>, profile: &LiveProfile) -> impl Iterator<Item = FrameId> + use<> {
        let members = self.groups.as_ref().zip(group).map(|(groups, group)| groups.members(group, profile));
        let is_member = move |&index: &usize| members.as_ref().is_none_or(|members| members[index]);
        (0..self.graph.function_count).filter(is_member).map(FrameId::from_index)
    }

    /// Goes on to the next of function, file and module that the frames have.
    pub(super) fn regroup(&mut self, profile: &LiveProfile) {
        let next: &[By] = match self.groups.as_ref().map(|groups| groups.by) {
            None => &[By::File, By::Module],
            Some(By::File) => &[By::Module],
            Some(_) => &[],
        };
        let by = next.iter().find(|by| profile.frames.ids().any(|frame| by.origin(&profile.frames, frame).is_some()));
        if by.is_none() && self.groups.is_none() {
            self.message = "No frame has a file or a module.".into();
        }
        self.groups = by.copied().map(Groups::new);
        self.within = None;
        self.row = 0;
        self.end_search_typed_here();
        self.fill_table(None, profile);
    }

    fn top_rows(&mut self, profile: &LiveProfile) -> Result<Vec<Row>> {
        self.groups.iter_mut().try_for_each(|groups| groups.catch_up(&profile.frames))?;
        let rows: Vec<Row> = match self.shown_groups() {
            None => self.functions_in(self.within, profile).map(|function| self.row_of(function)).collect(),
            Some(groups) => {
                let sums = self.stacks.get_or_init(|| PickedStacks::new(profile, &self.picks)).sums(groups)?;
                let row = |(group, [own, total]): (_, [Amount; 2])| Row {
                    subject: Subject::Group(group),
                    role: Role::Function,
                    own,
                    total,
                };
                groups.names.ids().zip(sums).map(row).collect()
            }
        };
        Ok(self.sorted(rows.into_iter(), |row| if self.sorts_by_total { row.total } else { row.own }, profile))
    }

    fn call_rows(&self, function: FrameId, profile: &LiveProfile) -> Vec<Row> {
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
            let subject = |index| Subject::Function(FrameId::from_index(index));
            let row = |(index, total)| Row { subject: subject(index), role, own: Amount::default(), total };
            self.sorted(totals.into_iter().enumerate().map(row), |row| row.total, profile)
        });
        // The heaviest of each stand next to the function.
        callers.into_iter().rev().chain([self.row_of(function)]).chain(callees).collect()
    }

    pub(super) fn fill_table(&mut self, subject: Option<Subject>, profile: &LiveProfile) {
        self.rows = match (self.view, self.visited()) {
            (View::Functions, _) => self.top_rows(profile).unwrap_or_else(|error| {
                self.message = error.to_string();
                Vec::new()
            }),
            (View::Calls, Some(function)) => self.call_rows(function, profile),
            _ => Vec::new(),
        };
        let places = || self.rows.iter().enumerate().filter(|(_, row)| Some(row.subject) == subject);
        let place = places().find(|(_, row)| row.role == Role::Function).or_else(|| places().next());
        self.row = place.map_or(self.row.min(self.rows.len().saturating_sub(1)), |(place, _)| place);
    }

    /// The rows that weigh anything and that a search leaves, the heaviest first. Under `--diff`, those that changed
    /// most are first.
    fn sorted(
        &self,
        rows: impl Iterator<Item = Row>,
        amount: impl Fn(&Row) -> Amount,
        profile: &LiveProfile,
    ) -> Vec<Row> {
        let name = |row: &Row| self.name_of(row.subject, profile);
        let is_left = |row: &Row| match (self.search_typed_here(), row.subject) {
            (None, _) => true,
            (Some(search), Subject::Function(function)) => search.matches(function),
            (Some(search), Subject::Group(_)) => search.matches_text(name(row)),
        };
        let size = |amount: Amount| (amount.now - amount.before).abs();
        let mut rows = Vec::from_iter(rows.filter(|row| !row.total.is_zero() && is_left(row)));
        rows.sort_by(|a, b| {
            let by_weight = size(amount(b)).total_cmp(&size(amount(a))).then(b.total.now.total_cmp(&a.total.now));
            by_weight.then_with(|| name(a).cmp(name(b)))
        });
        rows
    }
}
