//! The timeline: how much weight falls in each column. A column is a round length of time.

use std::ops::Range;

use crate::analysis::picks::Picks;
use crate::profile::LiveProfile;

const ROUND_LENGTHS: [i64; 8] = [1, 2, 3, 4, 5, 6, 8, 10];

pub struct Strip {
    /// Of one column, in nanoseconds.
    pub step: i64,
    pub weights: Vec<f64>,
}

impl Strip {
    /// It shows the picks' metric and labels over all of the recording. `None` if the samples have no times.
    pub fn new(profile: &LiveProfile, picks: &Picks, max_columns: usize) -> Option<Strip> {
        let end = profile.end()?.max(1);
        let least = (end - 1) / max_columns.max(1) as i64 + 1;
        let step =
            ROUND_LENGTHS.iter().map(|length| length * 10_i64.pow(least.ilog10())).find(|&step| step >= least)?;
        let mut weights = vec![0.0; ((end - 1) / step + 1) as usize];
        let at_any_time = Picks { time: None, ..picks.clone() };
        for (sample, weight) in at_any_time.samples(profile).filter(|(sample, _)| !sample.is_before) {
            let Some(span) = sample.span() else { continue };
            for column in span.start.max(0) / step..=(span.end - 1).max(0) / step {
                weights[column as usize] += weight * sample.share_within(&(column * step..(column + 1) * step));
            }
        }
        Some(Strip { step, weights })
    }

    pub fn time_of(&self, columns: Range<usize>) -> Range<i64> {
        columns.start as i64 * self.step..columns.end as i64 * self.step
    }

    /// At least one.
    pub fn columns_of(&self, time: &Range<i64>) -> Range<usize> {
        let last = self.weights.len() - 1;
        let start = ((time.start / self.step) as usize).min(last);
        start..(((time.end - 1) / self.step) as usize).clamp(start, last) + 1
    }
}
