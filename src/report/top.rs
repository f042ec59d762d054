//! `fold-top`'s report: self and total weight by function.

use std::cmp::Reverse;

use super::figures::{WeightColumn, amount, bar, heading, percent};
use super::table::{Cell, Row, Table, markdown_text};
use super::{Emphasis, Theme};
use crate::analysis::functions::{By, Figures, Functions};
use crate::io::text::{counted, escape_controls, grouped};
use crate::io::{Output, Result};
use crate::json::{array, quoted};
use crate::profile::{FrameId, Nanos, Profile, Weight};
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
    pub peek: Option<Pattern>,
    pub interval: Option<Nanos>,
}

pub struct Top<'a> {
    profile: &'a Profile,
    functions: Functions<'a>,
    entries: Vec<Entry>,
    /// How many functions weigh anything.
    all: usize,
    peeks: bool,
    has_times: bool,
    sort: SortBy,
}

struct Entry {
    id: FrameId,
    figures: Figures,
    /// Self and total, under `--interval`.
    seconds: Vec<Weight>,
    callers: Vec<(FrameId, Weight)>,
    callees: Vec<(FrameId, Weight)>,
}

impl<'a> Top<'a> {
    pub fn new(profile: &'a Profile, query: &Query) -> Result<Top<'a>> {
        let functions = Functions::new(profile, |frame| query.by.name(frame));
        let figures = functions.figures(|tally| tally.weight);
        let name = |id: FrameId| functions.names.name(id);
        let weighed: Vec<FrameId> = functions.names.ids().filter(|id| !figures[id.index()].total.is_zero()).collect();
        let mut entries = Vec::new();
        for &id in &weighed {
            if query.peek.as_ref().map_or(Ok(true), |peek| peek.is_match(name(id)))? {
                let (seconds, callers, callees) = Default::default();
                entries.push(Entry { id, figures: figures[id.index()], seconds, callers, callees });
            }
        }
        entries.sort_unstable_by_key(|entry| (Reverse(query.sort.weight(entry.figures)), name(entry.id)));
        entries.truncate(query.limit);

        let (peeks, has_times) = (query.peek.is_some(), query.interval.is_some());
        let mut top = Top { profile, functions, entries, all: weighed.len(), peeks, has_times, sort: query.sort };
        if peeks {
            top.add_calls();
        }
        query.interval.map_or(Ok(()), |interval| top.add_times(interval))?;
        Ok(top)
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    fn name(&self, id: FrameId) -> &[u8] {
        self.functions.names.name(id)
    }

    fn add_calls(&mut self) {
        let mut places = vec![None; self.functions.names.len()];
        self.entries.iter().enumerate().for_each(|(place, entry)| places[entry.id.index()] = Some(place));
        let mut calls = self.functions.calls();
        calls.sort_by_key(|call| (Reverse(call.figures.total), self.name(call.caller), self.name(call.callee)));
        for call in calls {
            if let Some(place) = places[call.callee.index()] {
                self.entries[place].callers.push((call.caller, call.figures.total));
            }
            if let Some(place) = places[call.caller.index()] {
                self.entries[place].callees.push((call.callee, call.figures.total));
            }
        }
    }

    /// A weight may be a period, so the samples are used where the reader counted them.
    fn add_times(&mut self, interval: Nanos) -> Result<()> {
        let samples =
            self.functions.figures(|tally| if tally.samples > 0 { tally.samples.into() } else { tally.weight });
        for entry in &mut self.entries {
            let Figures { own, total } = samples[entry.id.index()];
            entry.seconds = [own, total]
                .iter()
                .map(|count| count.times_ratio(interval.seconds(), Weight::ONE))
                .collect::<Result<_>>()?;
        }
        Ok(())
    }

    fn summary(&self) -> String {
        let total = amount(self.profile.stacks.total().weight, self.profile);
        let some =
            if self.entries.len() < self.all { format!("{} of ", grouped(self.entries.len())) } else { String::new() };
        format!("Total {total}; {some}{}", counted(self.all, "name"))
    }

    fn table(&self, theme: Theme, with_bar: bool) -> Table<'_> {
        let (whole, column) = (self.profile.stacks.total().weight, WeightColumn::of(self.profile));
        let times = ["self time", "total time"].into_iter().filter(|_| self.has_times);
        let headers = ["self", "self%", "total", "total%"].into_iter().chain(times).chain(with_bar.then_some(""));
        let mut table = Table::new(headers.chain(["name"]));
        let pair = |weight: Weight| [column.cell(weight), percent(weight.share_of(whole))];
        for Entry { id, figures, seconds, callers, callees } in &self.entries {
            let mut cells: Vec<Cell> = [figures.own, figures.total].into_iter().flat_map(pair).collect();
            cells.extend(
                seconds.iter().map(|seconds| Cell::plain(format!("{} s", grouped(format!("{:.3}", seconds.to_f64()))))),
            );
            let shown = if self.sort == SortBy::Total { figures.total } else { figures.own };
            cells.extend(with_bar.then(|| bar(shown.share_of(whole), theme)));
            table.push(Row {
                emphasis: if self.peeks { Emphasis::Strong } else { Emphasis::Plain },
                ..Row::new(cells, self.name(*id))
            });
            for (relation, others) in [("  called by ", callers), ("  calls ", callees)] {
                for &(other, weight) in others {
                    let cells = [Cell::plain(""), Cell::plain("")].into_iter().chain(pair(weight)).collect();
                    table.push(Row { lead: relation.into(), ..Row::new(cells, self.name(other)) });
                }
            }
        }
        table
    }

    pub fn write_table(&self, theme: Theme, output: &mut Output) -> Result<()> {
        output.write(&heading(&self.summary(), theme))?;
        output.write(&self.table(theme, true).text(theme))
    }

    pub fn write_markdown(&self, output: &mut Output) -> Result<()> {
        output.write(&markdown_text(self.summary().as_bytes()))?;
        output.write(b"\n\n")?;
        output.write(&self.table(Theme::default(), false).markdown())
    }

    pub fn write_tsv(&self, output: &mut Output) -> Result<()> {
        writeln!(output, "self\ttotal\tname{}", if self.has_times { "\tself_seconds\ttotal_seconds" } else { "" })?;
        for Entry { id, figures, seconds, .. } in &self.entries {
            let name = self.name(*id);
            // A spreadsheet would run it as a formula, or take the quote for its own.
            let guard = if matches!(name, [b'=' | b'+' | b'-' | b'@' | b'"', ..]) { "'" } else { "" };
            write!(output, "{}\t{}\t{guard}", figures.own, figures.total)?;
            output.write(&escape_controls(name))?;
            writeln!(output, "{}", seconds.iter().map(|seconds| format!("\t{seconds}")).collect::<String>())?;
        }
        Ok(())
    }

    pub fn write_json(&self, output: &mut Output) -> Result<()> {
        write!(output, "{{\"total\":{},\"rows\":[", self.profile.stacks.total().weight)?;
        for (index, Entry { id, figures, seconds, callers, callees }) in self.entries.iter().enumerate() {
            let (comma, name) = (if index > 0 { "," } else { "" }, quoted(self.name(*id)));
            write!(output, "{comma}\n{{\"name\":{name},\"self\":{},\"total\":{}", figures.own, figures.total)?;
            if let [own, total] = seconds[..] {
                write!(output, ",\"self_seconds\":{own},\"total_seconds\":{total}")?;
            }
            for (key, others) in [("callers", callers), ("callees", callees)].into_iter().filter(|_| self.peeks) {
                let other = |&(id, weight): &(FrameId, Weight)| {
                    format!("{{\"name\":{},\"weight\":{weight}}}", quoted(self.name(id)))
                };
                write!(output, ",\"{key}\":{}", array(others.iter().map(other)))?;
            }
            write!(output, "}}")?;
        }
        writeln!(output, "]}}")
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
