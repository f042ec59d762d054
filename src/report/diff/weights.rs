//! The table that goes by weight: each function that really changed, and one line for all the others.

use crate::analysis::diff::{Change, Diff, Estimate, totals, weight_growth};
use crate::io::text::{counted, grouped};
use crate::profile::Weight;
use crate::report::Emphasis;
use crate::report::table::{Cell, Row, Table};
use crate::report::weights::WeightFormat;

/// Of the whole. Among a thousand functions, a few tiny ones pass the test for noise by chance.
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
        let margin = self.sides.is_tested().then_some("margin");
        let headers =
            ["before", "after", "change"].into_iter().chain(margin).chain(["change%", "with callees", "name"]);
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
