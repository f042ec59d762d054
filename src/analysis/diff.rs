//! Compares two sides function by function. It finds what changed, tests whether that is more than noise, and has the
//! checks that fail a build.

use std::cmp::Reverse;

use ethnum::I256;

use super::figures::{Figures, GroupedProfile};
use crate::io::Result;
use crate::io::limits::{NAMES, TREE_NODES};
use crate::profile::{ColumnId, GroupId, IdVec, Profile, Tally, Weight};

/// What a comparison measures.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Measure {
    /// Each function's share of its side's total.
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
    id: GroupId,
    pub before: Figures,
    pub after: Figures,
    /// The changes of the self share and the total share. They are multiplied by both sides' totals, which keeps them
    /// exact.
    pub own: I256,
    pub total: I256,
    is_total_share_noise: bool,
    pub own_weight: Estimate,
    pub total_weight: Estimate,
    /// Both the self change and the total change are noise, in the comparison's measure.
    pub is_noise: bool,
}

pub struct Diff<'a> {
    pub profile: &'a Profile,
    pub sides: &'a Sides,
    pub measure: Measure,
    functions: GroupedProfile<'a>,
    /// The changes are sorted from the largest growth to the largest decrease.
    pub changes: Vec<Change>,
}

/// A function's self and total amount in one run that has the function.
struct InRun {
    run: usize,
    amounts: [Amount; 2],
}

/// Returns for each function the runs that have it. With many runs, most functions are in only a few.
fn amounts_in_runs(functions: &GroupedProfile<'_>, sides: &Sides) -> Result<IdVec<GroupId, Vec<InRun>>> {
    let mut by_function = IdVec::from_iter(functions.ids().map(|_| Vec::new()));
    for (index, run) in sides.runs().enumerate() {
        let samples = match run.sampling {
            Some(Sampling::Counted) => functions.figures(run.column, |tally| tally.samples.into())?,
            _ => IdVec::default(),
        };
        let weights = functions.figures(run.column, |tally| tally.weight)?;
        for (function, weights) in weights.iter().filter(|(_, weights)| !weights.total.is_zero()) {
            let samples = samples.get(function).copied().unwrap_or_default();
            let amount = |weight, samples: Weight| run.amount(Tally::sampled(weight, samples.rounded() as u64));
            let amounts = [amount(weights.own, samples.own), amount(weights.total, samples.total)];
            by_function[function].push(InRun { run: index, amounts });
        }
    }
    Ok(by_function)
}

impl<'a> Diff<'a> {
    pub fn new(
        profile: &'a Profile,
        sides: &'a Sides,
        functions: GroupedProfile<'a>,
        measure: Measure,
    ) -> Result<Diff<'a>> {
        let in_runs = amounts_in_runs(&functions, sides)?;
        let before = functions.figures(ColumnId::BEFORE, |tally| tally.weight)?;
        let after = functions.figures(ColumnId::MAIN, |tally| tally.weight)?;
        let [whole_before, whole_after] = totals(profile);
        let wholes = sides.wholes(profile);
        let growth =
            |before: Weight, after: Weight| after.wide() * whole_before.wide() - before.wide() * whole_after.wide();

        let mut changes = Vec::new();
        for id in functions.ids() {
            let [before, after] = [before[id], after[id]];
            if before.total.is_zero() && after.total.is_zero() || functions.name(id) == super::matching::NOT_A_FUNCTION
            {
                continue;
            }
            let mut amounts = [(); 2].map(|()| vec![Amount::default(); wholes.len()]);
            for &InRun { run, amounts: [own, total] } in &in_runs[id] {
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

/// Returns the total weight before and after.
pub fn totals(profile: &Profile) -> [Weight; 2] {
    [ColumnId::BEFORE, ColumnId::MAIN].map(|column| profile.weights.total(column).weight)
}

/// Returns by how many percent the total weight grew.
pub fn weight_growth(profile: &Profile) -> f64 {
    let [before, after] = totals(profile);
    percentage(after.wide() - before.wide(), before.wide())
}

/// The result is rounded to nine decimals, so that a change of exactly 10 is not above 10.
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

    /// Returns a sort key that is highest for the largest growth.
    fn rank(&self, measure: Measure) -> [I256; 2] {
        match measure {
            Measure::Share => [if self.total.abs() > self.own.abs() { self.total } else { self.own }, self.own],
            Measure::Weight => {
                [self.after.own.wide() - self.before.own.wide(), self.after.total.wide() - self.before.total.wide()]
            }
        }
    }
}

/// How the number of samples behind a run's weights is known.
#[derive(Clone, Copy)]
pub enum Sampling {
    Counted,
    /// Every sample has this weight.
    Even(Weight),
}

#[derive(Clone, Copy)]
pub struct Run {
    pub column: ColumnId,
    pub sampling: Option<Sampling>,
}

/// The runs before, and the runs after. Neither list is empty.
#[derive(Clone)]
pub struct Sides(pub [Vec<Run>; 2]);

/// The weight of something in one run, and its number of samples.
#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub weight: f64,
    pub samples: f64,
}

impl Run {
    pub fn amount(self, tally: Tally) -> Amount {
        let samples = match self.sampling {
            Some(Sampling::Even(each)) => tally.weight.share_of(each),
            _ => tally.samples as f64,
        };
        Amount { weight: tally.weight.to_f64(), samples }
    }
}

impl Sides {
    pub fn has_spread(&self) -> bool {
        self.0.iter().any(|runs| runs.len() > 1)
    }

    fn has_samples(&self) -> bool {
        self.runs().all(|run| run.sampling.is_some())
    }

    pub fn is_tested(&self) -> bool {
        self.has_spread() || self.has_samples()
    }

    /// Returns the runs before, and then the runs after. Every list of amounts is in this order.
    pub fn runs(&self) -> impl Iterator<Item = Run> {
        self.0.iter().flatten().copied()
    }

    pub fn wholes(&self, profile: &Profile) -> Vec<Amount> {
        self.runs().map(|run| run.amount(profile.weights.total(run.column))).collect()
    }

    /// Stores the mean of a side's runs in that side's column, if it has several runs.
    pub fn average(&self, profile: &mut Profile) -> Result<()> {
        for (runs, mean) in self.0.iter().zip([ColumnId::BEFORE, ColumnId::MAIN]).filter(|(runs, _)| runs.len() > 1) {
            profile.set_mean(mean, &Vec::from_iter(runs.iter().map(|run| run.column)))?;
        }
        Ok(())
    }

    fn split<'a, T>(&self, by_run: &'a [T]) -> [&'a [T]; 2] {
        by_run.split_at(self.0[0].len()).into()
    }

    pub fn weight_change(&self, amounts: &[Amount]) -> Estimate {
        let weights = Vec::from_iter(amounts.iter().map(|amount| amount.weight));
        let [before, after] = self.split(&weights);
        let [sampled_before, sampled_after] = self.split(amounts).map(|runs| {
            let Amount { weight, samples } = sum(runs);
            (weight / runs.len() as f64, samples)
        });
        let by_sampling = self.has_samples().then(|| Estimate::of_samples(sampled_before, sampled_after));
        Estimate::of_runs(before, after).at_least_as_wide_as(by_sampling)
    }

    /// Whether the change in the share that `parts` are of `wholes` is no more than noise.
    pub fn is_share_noise(&self, parts: &[Amount], wholes: &[Amount]) -> bool {
        let shares = Vec::from_iter(parts.iter().zip(wholes).map(|(part, whole)| part.weight / whole.weight));
        let [before, after] = self.split(&shares);
        let parts = self.split(parts);
        let wholes = self.split(wholes);
        let sampled = |side: usize| (sum(parts[side]).samples / sum(wholes[side]).samples, sum(wholes[side]).samples);
        self.has_spread() && Estimate::of_runs(before, after).is_noise()
            || self.has_samples() && are_alike(sampled(0), sampled(1))
    }
}

fn sum(amounts: &[Amount]) -> Amount {
    let add =
        |sum: Amount, next: &Amount| Amount { weight: sum.weight + next.weight, samples: sum.samples + next.samples };
    amounts.iter().fold(Amount::default(), add)
}

/// A change of fewer standard errors than this is noise.
const STANDARD_ERRORS: f64 = 3.0;
/// With few runs, the spread is itself uncertain. These are the 99th percentiles of Student's t, by degrees of freedom.
const WITH_FEW_RUNS: [f64; 6] = [31.821, 6.965, 4.541, 3.747, 3.365, 3.143];

/// A change, and the margin by which noise may have put it off.
#[derive(Clone, Copy)]
pub struct Estimate {
    pub change: f64,
    /// It is `None` where nothing is known about the noise.
    pub margin: Option<f64>,
}

impl Estimate {
    /// Estimates the change from the spread between runs, by Welch's method. A side with one run is assumed to spread
    /// as the other does.
    pub fn of_runs(before: &[f64], after: &[f64]) -> Estimate {
        let change = mean(after) - mean(before);
        let (variance, freedom) = match [before, after].map(|runs| (variance(runs), runs.len() as f64)) {
            [(None, _), (None, _)] => return Estimate { change, margin: None },
            [(Some(variance), runs), (None, _)] | [(None, _), (Some(variance), runs)] => {
                (variance + variance / runs, runs - 1.0)
            }
            [(Some(before), m), (Some(after), n)] => {
                let a = before / m;
                let b = after / n;
                (a + b, (a + b).powi(2) / (a * a / (m - 1.0) + b * b / (n - 1.0)))
            }
        };
        let errors = WITH_FEW_RUNS.get((freedom.round() as usize).saturating_sub(1)).unwrap_or(&STANDARD_ERRORS);
        Estimate { change, margin: Some(errors * variance.sqrt()) }
    }

    /// Estimates the change from the chance in sampling. Each side is a mean weight and the number of samples in all
    /// its runs. A number of samples varies by its square root.
    pub fn of_samples(before: (f64, f64), after: (f64, f64)) -> Estimate {
        let variance = |(weight, samples): (f64, f64)| if samples > 0.0 { weight * weight / samples } else { 0.0 };
        Estimate {
            change: after.0 - before.0,
            margin: Some(STANDARD_ERRORS * (variance(before) + variance(after)).sqrt()),
        }
    }

    /// Widens the margin to that of `other`. A few runs may agree by chance more closely than sampling allows.
    pub fn at_least_as_wide_as(self, other: Option<Estimate>) -> Estimate {
        let margins = self.margin.into_iter().chain(other.and_then(|other| other.margin));
        Estimate { margin: margins.reduce(f64::max), ..self }
    }

    /// Returns the lower end of the interval.
    pub fn low(self) -> f64 {
        self.change - self.margin.unwrap_or(0.0)
    }

    pub fn high(self) -> f64 {
        self.change + self.margin.unwrap_or(0.0)
    }

    pub fn is_noise(self) -> bool {
        self.low() <= 0.0 && 0.0 <= self.high()
    }
}

fn mean(runs: &[f64]) -> f64 {
    // The mean is taken relative to the first run, so that equal runs have exactly their own value as the mean.
    runs[0] + runs.iter().map(|run| run - runs[0]).sum::<f64>() / runs.len() as f64
}

fn variance(runs: &[f64]) -> Option<f64> {
    let mean = mean(runs);
    (runs.len() > 1).then(|| runs.iter().map(|run| (run - mean).powi(2)).sum::<f64>() / (runs.len() - 1) as f64)
}

/// A pooled two-proportion test. Each side is a share, and the number of samples that it is a share of.
pub fn are_alike((p1, n1): (f64, f64), (p2, n2): (f64, f64)) -> bool {
    let pooled = (p1 * n1 + p2 * n2) / (n1 + n2);
    let standard_error = (pooled * (1.0 - pooled) * (1.0 / n1 + 1.0 / n2)).sqrt();
    p1 == p2 || (p2 - p1).abs() < STANDARD_ERRORS * standard_error
}

/// A function is reported if at least this part of the bound is its own growth, and not that of a callee which is over
/// the bound too.
const OWN_PART: f64 = 0.25;

/// Returns by how many percent the total grew, if that is more than `percent`. With several runs, the growth must be
/// above the bound even after its margin is subtracted.
pub fn whole_grown_beyond(profile: &Profile, sides: &Sides, percent: Weight) -> Option<f64> {
    let mut least = weight_growth(profile);
    if sides.has_spread() {
        least = 100.0 * sides.weight_change(&sides.wholes(profile)).low() / totals(profile)[0].to_f64();
    }
    (least > percent.to_f64()).then(|| weight_growth(profile))
}

impl Diff<'_> {
    /// Returns the functions whose total share grew by more than `points` and beyond noise, each with its growth.
    pub fn shares_grown_beyond(&self, points: Weight) -> Vec<(&[u8], f64)> {
        let real = self.changes.iter().filter(|change| !change.is_total_share_noise);
        let mut grown: Vec<_> = real.map(|change| (self.name(change), self.points(change.total))).collect();
        grown.retain(|&(_, growth)| growth > points.to_f64());
        grown.sort_by(|a, b| b.1.total_cmp(&a.1));
        grown
    }

    /// Returns the innermost functions whose total weight grew beyond noise by more than `percent` of the earlier
    /// total, each with that percentage.
    pub fn weights_grown_beyond(&self, percent: Weight) -> Result<Vec<(&[u8], f64)>> {
        let one_percent = totals(self.profile)[0].to_f64() / 100.0;
        let bound = percent.to_f64() * one_percent * (1.0 + 1e-12);
        let over_bound = Vec::from_iter(self.changes.iter().filter(|change| change.total_weight.low() > bound));
        let mut places = IdVec::filled(&NAMES, self.functions.len(), None)?;
        for (change, place) in over_bound.iter().zip(0..) {
            places[change.id] = Some(place);
        }
        let mut own = Vec::from_iter(over_bound.iter().zip(self.growth_where_innermost(&places, over_bound.len())?));
        own.sort_by(|a, b| b.1.low().total_cmp(&a.1.low()));
        let named = own
            .iter()
            .enumerate()
            .filter(|(rank, (_, own))| *rank == 0 || own.low() > 0.0 && own.change > OWN_PART * bound);
        let mut grown =
            Vec::from_iter(named.map(|(_, (change, _))| (self.name(change), change.total_weight.change / one_percent)));
        grown.sort_by(|a, b| b.1.total_cmp(&a.1));
        Ok(grown)
    }

    /// Returns for each of `count` functions the growth of the stacks in which it is the innermost of them. `places`
    /// maps a function to its index in the result.
    fn growth_where_innermost(&self, places: &IdVec<GroupId, Option<u32>>, count: usize) -> Result<Vec<Estimate>> {
        let Profile { tree, weights, .. } = self.profile;
        let mut innermost = IdVec::filled(&TREE_NODES, tree.len(), None)?;
        for node in tree.nodes() {
            innermost[node] = places[self.functions.of(node)].or(innermost[tree.parent(node)]);
        }
        let mut amounts = vec![vec![Amount::default(); self.sides.runs().count()]; count];
        for (index, run) in self.sides.runs().enumerate() {
            for (row, tally) in weights.tallies(run.column) {
                let Some(place) = innermost[weights.node(row)] else { continue };
                let Amount { weight, samples } = run.amount(tally);
                let sum = &mut amounts[place as usize][index];
                *sum = Amount { weight: sum.weight + weight, samples: sum.samples + samples };
            }
        }
        Ok(amounts.iter().map(|amounts| self.sides.weight_change(amounts)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_margin_between_runs_is_welchs_interval() {
        // Each side has a variance of 2.5, so the standard error is 1, with 8 degrees of freedom.
        let estimate = Estimate::of_runs(&[8.0, 9.0, 10.0, 11.0, 12.0], &[12.0, 13.0, 14.0, 15.0, 16.0]);
        assert_eq!((estimate.change, estimate.margin, estimate.is_noise()), (4.0, Some(3.0), false));
        assert!(Estimate::of_runs(&[9.0, 11.0], &[14.0]).is_noise());
        assert_eq!(Estimate::of_runs(&[9.0], &[14.0]).margin, None);
    }

    #[test]
    fn the_same_change_of_share_is_noise_only_with_few_samples() {
        assert!(are_alike((0.10, 100.0), (0.15, 100.0)));
        assert!(!are_alike((0.10, 10_000.0), (0.15, 10_000.0)));
        assert_eq!(Estimate::of_samples((900.0, 900.0), (1600.0, 1600.0)).margin, Some(150.0));
    }
}
