//! Writes a comparison as a table, as Markdown or as JSON. A table goes either by share, or by weight.

use super::table::{Cell, Row, Table, both_ends};
use super::weights::{WeightFormat, heading};
use super::{Emphasis, Theme};
use crate::analysis::diff::{Change, Diff, Estimate, Measure, Status, totals, weight_growth};
use crate::io::text::{counted, grouped};
use crate::io::{Output, Result};
use crate::json::{ExactNumber, Text, Writer};
use crate::profile::{ColumnId, Weight};

impl Diff<'_> {
    /// Returns the heading. `shown` are the two totals, perhaps rounded.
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
        let [before, after] = ["total before", "total after"].map(|name| format.header(name));
        let mut table = Table::new(["self change", "total change", &before, &after, "status", "name"]);
        let (grown, shrunk) = both_ends(&self.changes, limit);
        grown.iter().for_each(|change| table.push(row(change)));
        if let between @ 1.. = self.changes.len() - grown.len() - shrunk.len() {
            table.push(Row::more(between));
        }
        shrunk.iter().for_each(|change| table.push(row(change)));
        table
    }

    /// `remark` is written under a table of shares that could not be tested for noise.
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
        let (grown, shrunk) = both_ends(&self.changes, limit);
        for change @ Change { before, after, .. } in grown.iter().chain(shrunk) {
            json.on_new_line().open_object(None)?;
            json.member("name", Text(self.name(change)))?;
            json.member("self", [before.own, after.own])?;
            json.member("total", [before.total, after.total])?;
            json.member("self_change", ExactNumber(self.points(change.own)))?;
            json.member("total_change", ExactNumber(self.points(change.total)))?;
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
    let rounded = |value: f64| ExactNumber((value * 1e9).round() / 1e9 + 0.0);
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

/// A change that is a smaller part of the total is not listed. Among a thousand functions, a few tiny ones pass the
/// test for noise by chance.
const MIN_CHANGE: f64 = 0.001;

fn sign(change: f64) -> &'static str {
    if change < 0.0 { "-" } else { "+" }
}

impl Diff<'_> {
    pub(super) fn weight_summary(&self, format: WeightFormat<'_>) -> String {
        let [before, after] = totals(self.profile);
        let whole = self.whole_change();
        let mut summary = self.share_summary(format, [before, after].map(|total| Weight::near(total.to_f64())));
        if let Some(margin) = whole.margin {
            let verdict = if whole.is_noise() && weight_growth(self.profile) != 0.0 { ", which is noise" } else { "" };
            summary += &format!(" ±{:.1}%{verdict}", 100.0 * margin / before.to_f64());
        }
        let [before, after] = self.sides.0.each_ref().map(Vec::len);
        if self.sides.has_spread() { format!("{summary}; means of {before} and {after} runs") } else { summary }
    }

    pub(super) fn weight_legend(&self) -> &'static str {
        match (self.sides.has_spread(), self.sides.is_tested()) {
            (true, _) => "Weights are each function's own. The margins come from the spread between runs.",
            (false, true) => {
                "Weights are each function's own. The margins cover sampling alone; give several runs a side."
            }
            (false, false) => {
                "Weights are each function's own. With one run a side and no samples, there is no test for noise."
            }
        }
    }

    pub(super) fn weight_table(&self, limit: usize, format: WeightFormat<'_>) -> Table<'_> {
        let [before, after, change, margin, with_callees] =
            ["before", "after", "change", "margin", "with callees"].map(|name| format.header(name));
        let margin = self.sides.is_tested().then_some(&*margin);
        let headers = [&*before, &after, &change].into_iter().chain(margin).chain(["change%", &with_callees, "name"]);
        let mut table = Table::new(headers);
        let least = if self.sides.is_tested() { MIN_CHANGE * totals(self.profile)[0].to_f64() } else { 0.0 };
        let is_real = |change: &&Change| !change.own_weight.is_noise() && change.own_weight.change.abs() >= least;
        let (mut changed, same): (Vec<&Change>, Vec<_>) = self.changes.iter().partition(is_real);
        changed.sort_by(|a, b| b.own_weight.change.abs().total_cmp(&a.own_weight.change.abs()));
        let others = changed.split_off(limit.min(changed.len()));
        changed.sort_by_key(|change| change.own_weight.change < 0.0);
        for change in changed {
            table.push(Row::new(weight_cells(change, format), self.name(change)));
        }
        let smaller = format!("({} more that changed)", grouped(others.len()));
        let verdict = if self.sides.is_tested() {
            "changed by no more than noise, or 0.1% of the total"
        } else {
            "did not change"
        };
        let unchanged = format!("({} that {verdict})", counted(same.len(), "function"));
        for (group, text) in [(others, smaller), (same, unchanged)].into_iter().filter(|(group, _)| !group.is_empty()) {
            let sum = |part: fn(&Change) -> Weight| group.iter().copied().map(part).sum::<Weight>();
            let sums = [sum(|change| change.before.own), sum(|change| change.after.own)];
            let cells = sums.map(|sum| Cell::new(format.short(Weight::near(sum.to_f64())), Emphasis::Faint));
            table.push(Row { emphasis: Emphasis::Faint, ..Row::new(cells.into(), text.into_bytes()) });
        }
        table
    }
}

fn weight_cells(change: &Change, format: WeightFormat<'_>) -> Vec<Cell> {
    let Change { before, after, own_weight: own, total_weight: total, .. } = *change;
    let emphasis = |Estimate { change, .. }| if change > 0.0 { Emphasis::Alarm } else { Emphasis::Good };
    let signed = |estimate: Estimate| match estimate.is_noise() {
        true => Cell::new("~", Emphasis::Faint),
        false => Cell::new(
            sign(estimate.change).to_owned() + &format.short(Weight::near(estimate.change)),
            emphasis(estimate),
        ),
    };
    let relative = match (before.own.is_zero(), after.own.is_zero()) {
        (true, _) => "new".into(),
        (_, true) => "gone".into(),
        _ => format!("{:+.1}%", 100.0 * own.change / before.own.to_f64()),
    };
    let weights = [before.own, after.own].map(|weight| Cell::plain(format.short(Weight::near(weight.to_f64()))));
    let margin =
        own.margin.map(|margin| Cell::new(format!("±{}", format.short(Weight::near(margin))), Emphasis::Faint));
    let rest = [Cell::new(relative, emphasis(own)), signed(total)];
    weights.into_iter().chain([signed(own)]).chain(margin).chain(rest).collect()
}
