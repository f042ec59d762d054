//! How much went into the steps, and how much came out.

use std::fmt;

use crate::io::text::{counted, grouped};
use crate::profile::{Tally, Weight};

#[derive(Clone, Copy, Default)]
pub struct Flows {
    pub read: Flow,
    pub kept: Flow,
    /// Some input was not empty.
    pub(super) had_records: bool,
    /// Some weight came with no number of samples.
    pub uncounted: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Flow {
    pub records: u64,
    pub weight: Weight,
}

impl Flow {
    pub(super) fn add(&mut self, tally: Tally) {
        self.records += 1;
        self.weight += tally.weight;
    }
}

impl fmt::Display for Flows {
    /// The lines for `--stats`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (label, flow) in [("read", self.read), ("kept", self.kept)] {
            writeln!(f, "{label}: {}, weighing {}", counted(flow.records, "record"), grouped(flow.weight))?;
        }
        Ok(())
    }
}
