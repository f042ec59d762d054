//! What changed between two sides, function by function, and whether that is more than noise.

mod gates;
mod identity;
mod noise;
mod runs;

use std::cmp::Reverse;

use ethnum::I256;

use super::figures::Figures;
use super::functions::{FunctionId, Functions};
use crate::io::Result;
use crate::profile::{ColumnId, Id, Profile, Tally, Weight};
pub use gates::whole_grown_beyond;
pub use identity::Identity;
pub use noise::Estimate;
use runs::Amount;
pub use runs::{Run, Sampling, Sides};

/// What a report goes by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    /// Each function's part of its side's whole.
    Share,
    Weight,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    New,
    Gone,
    Noise,
    Changed,
}

pub struct Change {
    id: FunctionId,
    pub before: Figures,
    pub after: Figures,
    /// The changes of share, times both sides' totals, which keeps them exact.
    pub own: I256,
    pub total: I256,
    is_total_share_noise: bool,
    pub own_weight: Estimate,
    pub total_weight: Estimate,
    /// In the diff's measure, for both self and total.
    pub is_noise: bool,
}

pub struct Diff<'a> {
    pub profile: &'a Profile,
    pub sides: &'a Sides,
    pub measure: Measure,
    functions: Functions<'a>,
    /// From the most grown to the most shrunk.
    pub changes: Vec<Change>,
}

/// What one function weighs in a run in which it has any weight: its own amount, and its total.
struct InRun {
    run: usize,
    amounts: [Amount; 2],
}

/// By function: the runs that have it. With many runs, most functions are in few of them.
fn amounts_in_runs(functions: &Functions<'_>, sides: &Sides) -> Result<Vec<Vec<InRun>>> {
    let mut by_function = Vec::from_iter(functions.ids().map(|_| Vec::new()));
    for (index, run) in sides.runs().enumerate() {
        let samples = match run.sampling {
            Some(Sampling::Counted) => functions.figures(run.column, |tally| tally.samples.into())?,
            _ => Vec::new(),
        };
        let weights = functions.figures(run.column, |tally| tally.weight)?;
        for (function, weights) in weights.into_iter().enumerate().filter(|(_, weights)| !weights.total.is_zero()) {
            let samples = samples.get(function).copied().unwrap_or_default();
            let amount = |weight, samples: Weight| run.amount(Tally::sampled(weight, samples.rounded() as u64));
            let amounts = [amount(weights.own, samples.own), amount(weights.total, samples.total)];
            by_function[function].push(InRun { run: index, amounts });
        }
    }
    Ok(by_function)
}

impl<'a> Diff<'a> {
    pub fn new(profile: &'a Profile, sides: &'a Sides, functions: Functions<'a>, measure: Measure) -> Result<Diff<'a>> {
        let in_runs = amounts_in_runs(&functions, sides)?;
        let before = functions.figures(ColumnId::BEFORE, |tally| tally.weight)?;
        let after = functions.figures(ColumnId::MAIN, |tally| tally.weight)?;
        let [whole_before, whole_after] = totals(profile);
        let wholes = sides.wholes(profile);
        let growth =
            |before: Weight, after: Weight| after.wide() * whole_before.wide() - before.wide() * whole_after.wide();

        let mut changes = Vec::new();
        for (id, (before, after)) in functions.ids().zip(before.into_iter().zip(after)) {
            if before.total.is_zero() && after.total.is_zero() || functions.name(id) == identity::UNJUDGED {
                continue;
            }
            let mut amounts = [(); 2].map(|()| vec![Amount::default(); wholes.len()]);
            for &InRun { run, amounts: [own, total] } in &in_runs[id.index()] {
                amounts[0][run] = own;
                amounts[1][run] = total;
            }
            let [own_weight, total_weight] = amounts.each_ref().map(|amounts| sides.weight_change(amounts));
            let [is_own_share_noise, is_total_share_noise] = amounts.map(|parts| sides.is_share_noise(&parts, &wholes));
            let own = growth(before.own, after.own);
            let total = growth(before.total, after.total);
            let is_noise = match measure {
                Measure::Share => own == 0 && total == 0 || is_own_share_noise && is_total_share_noise,
                Measure::Weight => own_weight.is_noise() && total_weight.is_noise(),
            };
            changes.push(Change {
                id,
                before,
                after,
                own,
                total,
                is_total_share_noise,
                own_weight,
                total_weight,
                is_noise,
            });
        }
        changes.sort_unstable_by_key(|change| (Reverse(change.rank(measure)), functions.name(change.id)));
        Ok(Diff { profile, sides, measure, functions, changes })
    }

    pub fn name(&self, change: &Change) -> &[u8] {
        self.functions.name(change.id)
    }

    pub fn points(&self, growth: I256) -> f64 {
        let [before, after] = totals(self.profile);
        percentage(growth, before.wide() * after.wide())
    }

    pub fn whole_change(&self) -> Estimate {
        self.sides.weight_change(&self.sides.wholes(self.profile))
    }
}

/// The whole weight, before and after.
pub fn totals(profile: &Profile) -> [Weight; 2] {
    [ColumnId::BEFORE, ColumnId::MAIN].map(|column| profile.weights.total(column).weight)
}

/// By how many percent the whole weight grew.
pub fn weight_growth(profile: &Profile) -> f64 {
    let [before, after] = totals(profile);
    percentage(after.wide() - before.wide(), before.wide())
}

/// To nine decimals, so that a change of exactly 10 is not above 10.
fn percentage(part: I256, whole: I256) -> f64 {
    // Adding zero turns -0 into 0.
    (part.as_f64() / whole.as_f64() * 1e11).round() / 1e9 + 0.0
}

impl Change {
    pub fn status(&self) -> Status {
        match (self.before.total.is_zero(), self.after.total.is_zero()) {
            (true, _) => Status::New,
            (_, true) => Status::Gone,
            _ if self.is_noise => Status::Noise,
            _ => Status::Changed,
        }
    }

    /// The most grown has the highest.
    fn rank(&self, measure: Measure) -> [I256; 2] {
        match measure {
            Measure::Share => [if self.total.abs() > self.own.abs() { self.total } else { self.own }, self.own],
            Measure::Weight => {
                [self.after.own.wide() - self.before.own.wide(), self.after.total.wide() - self.before.total.wide()]
            }
        }
    }
}
