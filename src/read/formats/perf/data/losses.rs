//! Counts what a recording lacks: lost samples, and the outer frames of stacks. Each gets one note with advice.

use crate::io::text::{counted, grouped, percent};
use crate::io::{Log, Position};

/// Why a stack lacks its outer frames.
#[derive(Clone, Copy)]
pub enum Truncation {
    NoUnwindInfo,
    CopyTooShort,
    NoCopy,
}

impl Truncation {
    const ALL: [Truncation; 3] = [Truncation::NoUnwindInfo, Truncation::NoCopy, Truncation::CopyTooShort];

    fn cause(self) -> &'static str {
        match self {
            Truncation::NoUnwindInfo => "where no unwind table or frame pointer leads to a caller on the same stack",
            Truncation::CopyTooShort => "where the copy of the stack ends; record with --call-graph dwarf,65528",
            Truncation::NoCopy => {
                "where the kernel could not copy the stack, as during an exec or at an untouched page"
            }
        }
    }
}

#[derive(Default)]
pub struct Losses {
    samples: u64,
    /// The kernel reports losses as they happen, and again as totals at the end. These two fields count the same
    /// losses.
    pub lost_records: u64,
    pub lost_samples: u64,
    /// How often the kernel stopped sampling until its next tick, because samples came too fast.
    pub throttles: u64,
    truncations: [u64; Truncation::ALL.len()],
}

impl Losses {
    #[inline]
    pub fn count_sample(&mut self, truncation: Option<Truncation>) {
        self.samples += 1;
        if let Some(truncation) = truncation {
            self.truncations[truncation as usize] += 1;
        }
    }

    pub fn report(&self, log: &mut Log) {
        for note in [self.loss_note(), self.throttle_note(), self.truncation_note()].iter().flatten() {
            log.note_at(Position::Whole, note);
        }
    }

    fn loss_note(&self) -> Option<String> {
        let lost = Some(self.lost_records.max(self.lost_samples)).filter(|&lost| lost > 0)?;
        Some(format!(
            "perf lost {}, beside {}; record with a larger buffer (-m 4096) or a lower rate (-F)",
            counted(lost, "record"),
            counted(self.samples, "sample")
        ))
    }

    fn throttle_note(&self) -> Option<String> {
        (self.throttles > 0).then(|| {
            let times = counted(self.throttles, "time");
            format!("the kernel throttled sampling {times}, and took no samples meanwhile; record at a lower rate (-F)")
        })
    }

    fn truncation_note(&self) -> Option<String> {
        let mut parts = Vec::new();
        for truncation in Truncation::ALL {
            let count = self.truncations[truncation as usize];
            if count > 0 {
                parts.push(format!("{} ({}) {}", grouped(count), percent(count, self.samples), truncation.cause()));
            }
        }
        (!parts.is_empty()).then(|| format!("some stacks lack their outer frames: {}", parts.join(", and ")))
    }
}
