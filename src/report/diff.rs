//! The comparison as a table, as Markdown and as JSON.

use crate::analysis::diff::{Change, Diff, Status, totals, weight_growth};
use crate::io::{Output, Result};
use crate::json::quoted;
use crate::profile::ColumnId;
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

    fn summary(&self, format: WeightFormat<'_>) -> String {
        let [before, after] = totals(self.profile);
        let growth = weight_growth(self.profile);
        let mut summary =
            format!("Total {} before, {} after: {growth:+.1}%", format.amount(before), format.amount(after));
        for (side, kept, column) in [("before", before, ColumnId::BEFORE), ("after", after, ColumnId::MAIN)] {
            let left = format.share_left(kept, self.profile.unfiltered(column));
            if !left.is_empty() {
                summary += &format!("{left} {side}");
            }
        }
        summary
    }

    fn legend(&self) -> String {
        let untested = if self.is_tested { String::new() } else { format!("\n{UNTESTED}") };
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
        let format = WeightFormat::of(self.profile, theme);
        output.write(&heading(&self.summary(format), theme))?;
        output.write(&self.table(limit, format).text(theme))?;
        output.write(self.legend().as_bytes())
    }

    pub fn write_markdown(&self, limit: usize, theme: Theme, output: &mut Output) -> Result<()> {
        let format = WeightFormat::of(self.profile, theme);
        output.write(&markdown_text(self.summary(format).as_bytes()))?;
        output.write(b"\n\n")?;
        output.write(&self.table(limit, format).markdown())?;
        output.write(self.legend().as_bytes())
    }

    pub fn write_json(&self, limit: usize, output: &mut Output) -> Result<()> {
        let [before, after] = totals(self.profile);
        write!(output, "{{\"before\":{before},\"after\":{after},\"rows\":[")?;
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
            write!(output, ",\"status\":\"{}\"}}", change.status().name())?;
        }
        writeln!(output, "]}}")
    }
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
