//! How the weight is spread over a recording, in ten to fifteen parts of a round length.

use std::cmp::Reverse;

use ahash::HashMap;

use crate::profile::{FinishedTree, Frames, Nanos, Samples, Weight};

/// A part is made of steps whose length is a power of ten, and the recording has fewer than so many.
const MAX_STEPS: i64 = 1000;
/// So it has at least this many, unless it is very short.
pub const MIN_STEPS: i64 = 101;
const MIN_PARTS: i64 = 10;
const STEPS_PER_PART: [i64; 17] = [100, 80, 60, 50, 40, 30, 25, 20, 15, 10, 8, 6, 5, 4, 3, 2, 1];

pub struct Part<'a> {
    pub start: Nanos,
    pub length: Nanos,
    pub weight: Weight,
    /// The name of the leaf with most weight, and that weight.
    pub hottest: Option<(&'a [u8], Weight)>,
}

/// In time order; none if no sample has a time.
pub fn parts<'a>(samples: &Samples, tree: &FinishedTree, frames: &'a Frames) -> Vec<Part<'a>> {
    let Some(span) = &samples.span else { return Vec::new() };
    let first = span.start.max(0);
    let last = (span.end - 1).max(0);
    let count = |length: i64| last / length - first / length + 1;
    let mut step = 1;
    while count(step) > MAX_STEPS {
        step *= 10;
    }
    let length = STEPS_PER_PART.map(|steps| steps * step).into_iter().find(|&length| count(length) >= MIN_PARTS);
    let length = length.unwrap_or(step);
    let mut leaves = vec![HashMap::<_, Weight>::default(); count(length).max(MIN_PARTS) as usize];
    for sample in samples.rows() {
        let leaf = frames.by_text(tree.frame(sample.node));
        for (number, weight) in sample.spread(length).filter(|(_, weight)| !weight.is_zero()) {
            *leaves[(number - first / length) as usize].entry(leaf).or_default() += weight;
        }
    }
    let part = |(leaves, number): (HashMap<_, Weight>, i64)| Part {
        start: Nanos::new((number * length).into()),
        length: Nanos::new(length.into()),
        weight: leaves.values().copied().sum(),
        hottest: leaves
            .into_iter()
            .map(|(leaf, weight)| (frames.name(leaf), weight))
            .min_by_key(|&(name, weight)| (Reverse(weight), name)),
    };
    leaves.into_iter().zip(first / length..).map(part).collect()
}
