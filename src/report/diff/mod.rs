//! The comparison as a table, as Markdown and as JSON.

mod weights;

use crate::analysis::diff::{Change, Diff, Estimate, Measure, Status, totals, weight_growth};
use crate::io::{Output, Result};
use crate::json::quoted;
use crate::profile::{ColumnId, Weight};
use crate::report::table::{Cell, Row, Table, markdown_text};
use crate::report::weights::{WeightFormat, heading};
use crate::report::{Emphasis, Theme};

pub const UNTESTED: &str = "No test for sampling noise was run, since the numbers of samples are not known; \
    --sample-weight N gives them.";

impl Diff<'_> {
    /// At most `limit` changes: those from the top, and those from the bottom.
    fn both_ends(&self, limit: usize) -> (&[Change], &[Change]) {
        match self.changes.len().checked_sub(limit) {
            None | Some(0) => (&self.changes, &[]),
            Some(_) => (&self.changes[..limit.div_ceil(2)], &self.changes[self.changes.len() - limit / 2..]),
        }
    }

    /// The line above the table, the table, and what is said under it.
    fn parts(&self, limit: usize, theme: Theme) -> (String, Table<'_>, String) {
        let format = WeightFormat::of(self.profile, theme);
        match self.measure {
            Measure::Share => {
                (self.share_summary(format, totals(self.profile)), self.table(limit, format), self.legend())
            }
            Measure::Weight => {
                (self.weight_summary(format), self.weight_table(limit, format), format!("\n{}\n", self.weight_legend()))
            }
        }
    }

    /// `shown` are the two totals, perhaps rounded.
    fn share_summary(&self, format: WeightFormat<'_>, shown: [Weight; 2]) -> String {
        let ([before, after], shown) = (totals(self.profile), shown.map(|total| format.amount(total)));
        let mut summary =
            format!("Total {} before, {} after: {:+.1}%", shown[0], shown[1], weight_growth(self.profile));
        for (side, kept, column) in [("before", before, ColumnId::BEFORE), ("after", after, ColumnId::MAIN)] {
            let left = format.share_left(kept, self.profile.unfiltered(column));
            if !left.is_empty() {
                summary += &format!("{left} {side}");
            }
        }
        summary
    }

    fn legend(&self) -> String {
        let untested = if self.sides.is_tested() { String::new() } else { format!("\n{UNTESTED}") };
        format!("\nChanges are in percentage points of each side's total.{untested}\n")
    }

    fn table(&self, limit: usize, format: WeightFormat<'_>) -> Table<'_> {
        let row = |change: &Change| {
            let signed = |growth| {
                let emphasis = if change.is_noise || growth == 0 {
                    Emphasis::Faint
                } else if growth > 0 {
                    Emphasis::Alarm
                } else {
                    Emphasis::Good
                };
                Cell::new(format!("{:+.2}", self.points(growth)), emphasis)
            };
            let status = Cell::new(
                change.status().name(),
                if change.status() == Status::Noise { Emphasis::Faint } else { Emphasis::Plain },
            );
            let totals = [format.cell(change.before.total), format.cell(change.after.total)];
            Row::new(
                [signed(change.own), signed(change.total)].into_iter().chain(totals).chain([status]).collect(),
                self.name(change),
            )
        };
        let mut table = Table::new(["self change", "total change", "total before", "total after", "status", "name"]);
        let (grown, shrunk) = self.both_ends(limit);
        grown.iter().for_each(|change| table.push(row(change)));
        if let between @ 1.. = self.changes.len() - grown.len() - shrunk.len() {
            table.push(Row::more(between));
        }
        shrunk.iter().for_each(|change| table.push(row(change)));
        table
    }

    pub fn write_table(&self, limit: usize, theme: Theme, output: &mut Output) -> Result<()> {
        let (summary, table, legend) = self.parts(limit, theme);
        output.write(&[heading(&summary, theme), table.text(theme), legend.into()].concat())
    }

    pub fn write_markdown(&self, limit: usize, theme: Theme, output: &mut Output) -> Result<()> {
        let (summary, table, legend) = self.parts(limit, theme);
        output.write(&[markdown_text(summary.as_bytes()), "\n\n".into(), table.markdown(), legend.into()].concat())
    }

    pub fn write_json(&self, limit: usize, output: &mut Output) -> Result<()> {
        let [before, after] = totals(self.profile);
        write!(output, "{{\"before\":{before},\"after\":{after},")?;
        if self.measure == Measure::Weight {
            write!(output, "\"runs\":[{},{}],", self.sides.0[0].len(), self.sides.0[1].len())?;
        }
        write!(output, "\"rows\":[")?;
        let (grown, shrunk) = self.both_ends(limit);
        for (index, change @ Change { before, after, .. }) in grown.iter().chain(shrunk).enumerate() {
            write!(output, "{}\n{{\"name\":{}", if index > 0 { "," } else { "" }, quoted(self.name(change)))?;
            write!(output, ",\"self\":[{},{}],\"total\":[{},{}]", before.own, after.own, before.total, after.total)?;
            write!(
                output,
                ",\"self_change\":{},\"total_change\":{}",
                self.points(change.own),
                self.points(change.total)
            )?;
            if self.measure == Measure::Weight {
                write_estimate("self", change.own_weight, output)?;
                write_estimate("total", change.total_weight, output)?;
            }
            write!(output, ",\"status\":\"{}\"}}", change.status().name())?;
        }
        writeln!(output, "]}}")
    }
}

fn write_estimate(part: &str, estimate: Estimate, output: &mut Output) -> Result<()> {
    // Adding zero turns -0 into 0.
    let [change, low, high] =
        [estimate.change, estimate.low(), estimate.high()].map(|value| (value * 1e9).round() / 1e9 + 0.0);
    let interval = if estimate.margin.is_some() { format!("[{low},{high}]") } else { "null".into() };
    write!(output, ",\"{part}_weight_change\":{change},\"{part}_weight_interval\":{interval}")
}

impl Status {
    fn name(self) -> &'static str {
        match self {
            Status::New => "new",
            Status::Gone => "gone",
            Status::Noise => "noise",
            Status::Changed => "changed",
        }
    }
}
