//! How much has passed some point between the input and the sink.

use std::fmt;

use crate::io::text::{counted, grouped};
use crate::profile::{ColumnId, Id, Sample, Weight};

#[derive(Clone, Copy, Default)]
pub struct SampleCount {
    pub records: u64,
    pub weight: Weight,
}

impl fmt::Display for SampleCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, weighing {}", counted(self.records, "record"), grouped(self.weight))
    }
}

/// A volume for each column.
#[derive(Default)]
pub struct SampleCounts(Vec<SampleCount>);

impl SampleCounts {
    #[inline]
    pub(super) fn add(&mut self, sample: &Sample) {
        if self.0.len() <= sample.column.index() {
            self.0.resize(sample.column.index() + 1, SampleCount::default());
        }
        let volume = &mut self.0[sample.column.index()];
        volume.records += 1;
        volume.weight += sample.tally.weight;
    }

    pub fn of(&self, column: ColumnId) -> SampleCount {
        self.0.get(column.index()).copied().unwrap_or_default()
    }

    pub fn weights(&self) -> Vec<Weight> {
        self.0.iter().map(|volume| volume.weight).collect()
    }
}
