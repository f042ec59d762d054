//! The comparison as a table, as Markdown and as JSON.

mod weights;

use crate::analysis::diff::{Change, Diff, Estimate, Measure, Status, totals, weight_growth};
use crate::io::{Output, Result};
use crate::json::{Digits, Text, Writer};
use crate::profile::{ColumnId, Weight};
use crate::report::table::{Cell, Row, Table};
use crate::report::weights::{WeightFormat, heading};
use crate::report::{Emphasis, Theme};

impl Diff<'_> {
    /// At most `limit` changes: those from the top, and those from the bottom.
    fn both_ends(&self, limit: usize) -> (&[Change], &[Change]) {
        match self.changes.len().checked_sub(limit) {
            None | Some(0) => (&self.changes, &[]),
            Some(_) => (&self.changes[..limit.div_ceil(2)], &self.changes[self.changes.len() - limit / 2..]),
        }
    }

    /// `shown` are the two totals, perhaps rounded.
    fn share_summary(&self, format: WeightFormat<'_>, shown: [Weight; 2]) -> String {
        let [before, after] = totals(self.profile);
        let shown = shown.map(|total| format.amount(total));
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

    /// `remark` stands under a table of shares, if they could not be tested for noise.
    pub fn write_table(&self, limit: usize, theme: Theme, remark: &str, output: &mut Output) -> Result<()> {
        let format = WeightFormat::of(self.profile, theme);
        let (summary, table, legend) = match self.measure {
            Measure::Share => (
                self.share_summary(format, totals(self.profile)),
                self.table(limit, format),
                "Changes are in percentage points of each side's total.",
            ),
            Measure::Weight => (self.weight_summary(format), self.weight_table(limit, format), self.weight_legend()),
        };
        output.write(&[heading(&summary, theme), table.text(theme), format!("\n{legend}\n").into()].concat())?;
        if self.measure == Measure::Share && !self.sides.is_tested() { writeln!(output, "{remark}") } else { Ok(()) }
    }

    pub fn write_json(&self, limit: usize, output: &mut Output) -> Result<()> {
        let [before, after] = totals(self.profile);
        let mut json = Writer::new(output)?;
        json.member("before", before)?;
        json.member("after", after)?;
        if self.measure == Measure::Weight {
            json.member("runs", self.sides.0.each_ref().map(|runs| runs.len()))?;
        }
        json.open_array("rows")?;
        let (grown, shrunk) = self.both_ends(limit);
        for change @ Change { before, after, .. } in grown.iter().chain(shrunk) {
            json.on_new_line().open_object(None)?;
            json.member("name", Text(self.name(change)))?;
            json.member("self", [before.own, after.own])?;
            json.member("total", [before.total, after.total])?;
            json.member("self_change", Digits(self.points(change.own)))?;
            json.member("total_change", Digits(self.points(change.total)))?;
            if self.measure == Measure::Weight {
                write_estimate("self", change.own_weight, &mut json)?;
                write_estimate("total", change.total_weight, &mut json)?;
            }
            json.member("status", change.status().name())?;
            json.close(1)?;
        }
        json.finish()
    }
}

fn write_estimate(part: &str, estimate: Estimate, json: &mut Writer<'_>) -> Result<()> {
    // Adding zero turns -0 into 0.
    let rounded = |value: f64| Digits((value * 1e9).round() / 1e9 + 0.0);
    json.member(format!("{part}_weight_change"), rounded(estimate.change))?;
    let interval = estimate.margin.map(|_| [estimate.low(), estimate.high()].map(rounded));
    json.member(format!("{part}_weight_interval"), interval)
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
