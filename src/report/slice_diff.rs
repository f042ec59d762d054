//! `trace-top`'s comparison of two sets of traces.

use super::table::{Cell, Row, Table, both_ends, tsv_text};
use super::weights::{WeightFormat, heading, shown_of};
use super::{Emphasis, Theme};
use crate::io::text::{counted, grouped};
use crate::io::{Output, Result};
use crate::json::{ExactNumber, Text, Writer};
use crate::profile::{Nanos, Unit, Weight};
use crate::trace::{NameChange, SliceDiff};

const FIGURES: [&str; 4] = ["count", "total", "p50", "p99"];

pub struct SliceDiffReport<'a> {
    pub diff: &'a SliceDiff<'a>,
    pub limit: usize,
}

/// Returns a name's figures before and after, in the order of `FIGURES`.
fn figures(change: &NameChange<'_>) -> [[Option<Weight>; 2]; 4] {
    [change.count.map(Some), change.total.map(Some), change.median, change.p99]
}

fn exact_change([before, after]: [Weight; 2]) -> String {
    if after < before { format!("-{}", before - after) } else { (after - before).to_string() }
}

impl SliceDiffReport<'_> {
    fn shown(&self) -> impl Iterator<Item = &NameChange<'_>> {
        let (grown, shrunk) = both_ends(&self.diff.changes, self.limit);
        grown.iter().chain(shrunk)
    }

    pub fn write_table(&self, theme: Theme, output: &mut Output) -> Result<()> {
        let unit = Unit::named("microseconds");
        let format = WeightFormat::new(Some(&unit), Nanos::new(1).micros(), theme);
        let row = |change: &NameChange<'_>| {
            let count = |mean: Weight| {
                Cell::plain(if mean.is_whole() { grouped(mean) } else { format!("{:.1}", mean.to_f64()) })
            };
            let time = |time: Option<Weight>| time.map_or(Cell::new("-", Emphasis::Faint), |time| format.cell(time));
            let mut cells = vec![format.change(change.total)];
            cells.extend(change.count.map(count));
            cells.extend(figures(change)[1..].as_flattened().iter().copied().map(time));
            Row::new(cells, change.name.to_vec())
        };
        let pairs = FIGURES.iter().flat_map(|figure| [figure.to_string(), "after".into()]);
        let mut table = Table::new(["change".into()].into_iter().chain(pairs).chain(["name".into()]));
        let changes = &self.diff.changes;
        let (grown, shrunk) = both_ends(changes, self.limit);
        grown.iter().for_each(|change| table.push(row(change)));
        if let between @ 1.. = changes.len() - grown.len() - shrunk.len() {
            table.push(Row::more(between));
        }
        shrunk.iter().for_each(|change| table.push(row(change)));
        let [before, after] = self.diff.runs;
        let shown = shown_of(grown.len() + shrunk.len(), changes.len(), "name");
        let means = if before.max(after) > 1 { ", whose counts and totals are averaged" } else { "" };
        let summary = format!("{} before and {} after{means}{shown}", counted(before, "run"), grouped(after));
        output.write(&[heading(&summary, theme), table.text(theme)].concat())
    }

    pub fn write_tsv(&self, output: &mut Output) -> Result<()> {
        let pairs = FIGURES.map(|figure| format!("{figure}_before\t{figure}_after"));
        writeln!(output, "{}\ttotal_change\tname", pairs.join("\t"))?;
        for change in self.shown() {
            for figure in figures(change).as_flattened() {
                write!(output, "{}\t", figure.map_or(String::new(), |figure| figure.to_string()))?;
            }
            output.write(&[exact_change(change.total).as_bytes(), b"\t", &tsv_text(change.name), b"\n"].concat())?;
        }
        Ok(())
    }

    pub fn write_json(&self, output: &mut Output) -> Result<()> {
        let mut json = Writer::new(output)?;
        json.member("runs", self.diff.runs)?;
        json.open_array("rows")?;
        for change in self.shown() {
            json.on_new_line().open_object(None)?;
            json.member("name", Text(change.name))?;
            for (key, pair) in FIGURES.iter().zip(figures(change)) {
                json.member(key, pair)?;
            }
            json.member("total_change", ExactNumber(exact_change(change.total)))?;
            json.close(1)?;
        }
        json.finish()
    }
}
