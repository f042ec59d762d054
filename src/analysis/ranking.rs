//! Functions by their self and total weight, with their callers and callees.

use std::cmp::Reverse;

use super::functions::{By, Figures, FunctionId, Functions};
use crate::io::Result;
use crate::profile::{ColumnId, Id, Nanos, Profile, Weight};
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
    /// Keeps the matching functions, and adds their callers and callees.
    pub peek: Option<Pattern>,
    /// The time per sample.
    pub interval: Option<Nanos>,
}

pub struct Ranking<'a> {
    pub functions: Functions<'a>,
    pub entries: Vec<Entry>,
    /// How many functions weigh anything.
    pub weighed: usize,
}

#[derive(Default)]
pub struct Entry {
    pub id: FunctionId,
    pub figures: Figures,
    pub seconds: Option<Figures>,
    /// Heaviest first.
    pub callers: Vec<(FunctionId, Weight)>,
    pub callees: Vec<(FunctionId, Weight)>,
}

impl<'a> Ranking<'a> {
    pub fn new(profile: &'a Profile, query: &Query) -> Result<Ranking<'a>> {
        let functions = Functions::new(profile, |frame| query.by.name(&profile.tables, frame))?;
        let figures = functions.figures(ColumnId::MAIN, |tally| tally.weight)?;
        let weighed: Vec<_> = functions.names.ids().filter(|id| !figures[id.index()].total.is_zero()).collect();
        let mut chosen = Vec::new();
        for &id in &weighed {
            if query.peek.as_ref().map_or(Ok(true), |peek| peek.is_match(functions.names.get(id)))? {
                chosen.push(id);
            }
        }
        chosen.sort_unstable_by_key(|&id| (Reverse(query.sort.weight(figures[id.index()])), functions.names.get(id)));
        chosen.truncate(query.limit);
        let entries =
            chosen.into_iter().map(|id| Entry { id, figures: figures[id.index()], ..Entry::default() }).collect();
        let mut ranking = Ranking { functions, entries, weighed: weighed.len() };
        if query.peek.is_some() {
            ranking.add_calls()?;
        }
        if let Some(interval) = query.interval {
            ranking.add_times(interval)?;
        }
        Ok(ranking)
    }

    pub fn name(&self, id: FunctionId) -> &[u8] {
        self.functions.names.get(id)
    }

    fn add_calls(&mut self) -> Result<()> {
        let mut rows = vec![None; self.functions.names.len()];
        self.entries.iter().enumerate().for_each(|(row, entry)| rows[entry.id.index()] = Some(row));
        let mut calls = self.functions.calls()?;
        calls.sort_by_key(|call| (Reverse(call.figures.total), self.name(call.caller), self.name(call.callee)));
        for call in calls {
            if let Some(row) = rows[call.callee.index()] {
                self.entries[row].callers.push((call.caller, call.figures.total));
            }
            if let Some(row) = rows[call.caller.index()] {
                self.entries[row].callees.push((call.callee, call.figures.total));
            }
        }
        Ok(())
    }

    /// A weight may be a period, so the samples are used where the reader counted them.
    fn add_times(&mut self, interval: Nanos) -> Result<()> {
        let samples = self
            .functions
            .figures(ColumnId::MAIN, |tally| if tally.samples > 0 { tally.samples.into() } else { tally.weight })?;
        let seconds = |count: Weight| count.times_ratio(interval.seconds(), Weight::ONE);
        for entry in &mut self.entries {
            let Figures { own, total } = samples[entry.id.index()];
            entry.seconds = Some(Figures { own: seconds(own)?, total: seconds(total)? });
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
