//! Compares the durations of each slice name between two sets of traces. Each trace is one run.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Durations;
use crate::io::Result;
use crate::profile::Weight;

/// Each figure is a pair of its values before and after. Times are in microseconds.
#[derive(Default)]
pub struct NameChange<'d> {
    pub name: &'d [u8],
    /// The count and the total are means over the runs.
    pub count: [Weight; 2],
    pub total: [Weight; 2],
    /// The percentiles are of all a side's slices, and are `None` if it has none.
    pub median: [Option<Weight>; 2],
    pub p99: [Option<Weight>; 2],
}

pub struct SliceDiff<'d> {
    pub runs: [usize; 2],
    /// The names, from the one whose total has grown most to the one whose total has shrunk most.
    pub changes: Vec<NameChange<'d>>,
}

impl<'d> SliceDiff<'d> {
    pub fn new(sides: &'d [Durations; 2]) -> Result<SliceDiff<'d>> {
        let runs = sides.each_ref().map(|side| side.files.len());
        let mut changes = BTreeMap::<&[u8], NameChange<'_>>::new();
        for (side, durations) in sides.iter().enumerate() {
            let mean = |sum: Weight| sum.times_ratio(Weight::ONE, (runs[side] as u64).into());
            for row in &durations.rows {
                let change = changes.entry(&row.name).or_default();
                change.name = &row.name;
                change.count[side] = mean(row.count.into())?;
                change.total[side] = mean(row.total.micros())?;
                change.median[side] = Some(row.median.micros());
                change.p99[side] = Some(row.p99.micros());
            }
        }
        let mut changes = Vec::from_iter(changes.into_values());
        changes.sort_by_key(|change| Reverse(change.total[1].wide() - change.total[0].wide()));
        Ok(SliceDiff { runs, changes })
    }
}
