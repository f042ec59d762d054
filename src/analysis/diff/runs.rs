//! The runs of both sides, and the tests for noise on anything that can be measured in each.

use super::noise::{Estimate, are_alike};
use crate::io::Result;
use crate::profile::{ColumnId, Profile, Tally, Weight};

/// How the number of samples behind a run's weights is known.
#[derive(Clone, Copy)]
pub enum Sampling {
    Counted,
    /// Each sample weighs this.
    Even(Weight),
}

#[derive(Clone, Copy)]
pub struct Run {
    pub column: ColumnId,
    pub sampling: Option<Sampling>,
}

/// Before, and after. Neither is empty.
#[derive(Clone)]
pub struct Sides(pub [Vec<Run>; 2]);

/// What something weighs in one run, and how many samples that is.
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

    /// Those before, and then those after. Lists of amounts are in this order.
    pub fn runs(&self) -> impl Iterator<Item = Run> {
        self.0.iter().flatten().copied()
    }

    pub fn wholes(&self, profile: &Profile) -> Vec<Amount> {
        self.runs().map(|run| run.amount(profile.weights.total(run.column))).collect()
    }

    /// Gives a side with several runs their mean, in its own column.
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
