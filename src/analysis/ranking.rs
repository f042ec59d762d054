//! Ranks functions by their self or total weight, and finds their callers and callees.

use std::cmp::Reverse;

use super::figures::{Figures, GroupedProfile};
use crate::io::Result;
use crate::io::limits::NAMES;
use crate::profile::{By, ColumnId, GroupId, IdVec, Nanos, Profile, Weight};
use crate::transform::Pattern;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum SortBy {
    #[value(name = "self")]
    Own,
    Total,
    Name,
}

pub struct Query {
    pub by: By,
    pub sort: SortBy,
    pub limit: usize,
    /// The pattern of `--peek`, which keeps the matching functions and adds their callers and callees.
    pub peek: Option<Pattern>,
    /// The time per sample.
    pub interval: Option<Nanos>,
}

pub struct Ranking<'a> {
    pub functions: GroupedProfile<'a>,
    /// The number of functions that have any weight.
    pub count_with_weight: usize,
    /// The functions that are shown, in order.
    chosen: Vec<GroupId>,
    figures: IdVec<GroupId, Figures>,
    /// These two are in the order of `chosen`. They are empty unless the query asks for them.
    seconds: Vec<Figures>,
    neighbours: Vec<Neighbours>,
}

/// A function's callers and callees, heaviest first.
#[derive(Clone, Default)]
struct Neighbours {
    callers: Vec<(GroupId, Weight)>,
    callees: Vec<(GroupId, Weight)>,
}

pub struct Entry<'a> {
    pub id: GroupId,
    pub figures: Figures,
    pub seconds: Option<Figures>,
    /// The callers and the callees are sorted heaviest first.
    pub callers: &'a [(GroupId, Weight)],
    pub callees: &'a [(GroupId, Weight)],
}

impl<'a> Ranking<'a> {
    pub fn new(profile: &'a Profile, query: &Query) -> Result<Ranking<'a>> {
        let functions = GroupedProfile::new(profile, profile.group_by(query.by)?);
        let figures = functions.figures(ColumnId::MAIN, |tally| tally.weight)?;
        let mut chosen = Vec::new();
        let mut count_with_weight = 0;
        for id in functions.ids().filter(|id| !figures[*id].total.is_zero()) {
            count_with_weight += 1;
            if query.peek.as_ref().map_or(Ok(true), |peek| peek.is_match(functions.name(id)))? {
                chosen.push(id);
            }
        }
        let weight = |id: GroupId| query.sort.weight(figures[id]);
        let order = |&a: &GroupId, &b: &GroupId| {
            weight(b).cmp(&weight(a)).then_with(|| functions.name(a).cmp(functions.name(b)))
        };
        if query.limit < chosen.len() {
            chosen.select_nth_unstable_by(query.limit, order);
            chosen.truncate(query.limit);
        }
        chosen.sort_unstable_by(order);
        let mut ranking =
            Ranking { functions, count_with_weight, chosen, figures, seconds: Vec::new(), neighbours: Vec::new() };
        if query.peek.is_some() {
            ranking.add_calls()?;
        }
        if let Some(interval) = query.interval {
            ranking.add_times(interval)?;
        }
        Ok(ranking)
    }

    pub fn name(&self, id: GroupId) -> &[u8] {
        self.functions.name(id)
    }

    pub fn entries(&self) -> impl ExactSizeIterator<Item = Entry<'_>> {
        self.chosen.iter().enumerate().map(|(row, &id)| Entry {
            id,
            figures: self.figures[id],
            seconds: self.seconds.get(row).copied(),
            callers: self.neighbours.get(row).map_or(&[], |neighbours| &neighbours.callers),
            callees: self.neighbours.get(row).map_or(&[], |neighbours| &neighbours.callees),
        })
    }

    fn add_calls(&mut self) -> Result<()> {
        let mut rows = IdVec::filled(&NAMES, self.functions.len(), None)?;
        for (row, &group) in self.chosen.iter().enumerate() {
            rows[group] = Some(row as u32);
        }
        let has_row = |caller, callee| rows[caller].is_some() || rows[callee].is_some();
        let mut calls = self.functions.calls(ColumnId::MAIN, has_row)?;
        calls.sort_by_key(|call| (Reverse(call.figures.total), self.name(call.caller), self.name(call.callee)));
        self.neighbours = vec![Neighbours::default(); self.chosen.len()];
        for call in calls {
            if let Some(row) = rows[call.callee] {
                self.neighbours[row as usize].callers.push((call.caller, call.figures.total));
            }
            if let Some(row) = rows[call.caller] {
                self.neighbours[row as usize].callees.push((call.callee, call.figures.total));
            }
        }
        Ok(())
    }

    /// Adds each function's time under `--interval`. A weight may be a period, so the number of samples is used where
    /// the reader counted them.
    fn add_times(&mut self, interval: Nanos) -> Result<()> {
        let samples = self
            .functions
            .figures(ColumnId::MAIN, |tally| if tally.samples > 0 { tally.samples.into() } else { tally.weight })?;
        let seconds = |count: Weight| count.times_ratio(interval.seconds(), Weight::ONE);
        for id in &self.chosen {
            let Figures { own, total } = samples[*id];
            self.seconds.push(Figures { own: seconds(own)?, total: seconds(total)? });
        }
        Ok(())
    }
}

impl SortBy {
    fn weight(self, figures: Figures) -> Weight {
        match self {
            SortBy::Own => figures.own,
            SortBy::Total => figures.total,
            SortBy::Name => Weight::ZERO,
        }
    }
}
