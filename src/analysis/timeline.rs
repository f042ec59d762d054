//! How the weight is spread over a recording whose length is not known until its end.
//!
//! Samples go into fine buckets. Whenever the recording outgrows them, they are joined ten to one, so memory
//! follows the distinct leaves and not the samples.

use std::cmp::Reverse;

use ahash::HashMap;

use crate::io::Result;
use crate::profile::{FrameId, Frames, Nanos, Weight};

const MAX_BUCKETS: i128 = 1000;
const MIN_PARTS: i128 = 10;
/// How many buckets may make a part. With these, a part's length is a round number, and there are 15 parts at most.
const PART_SIZES: [i128; 17] = [100, 80, 60, 50, 40, 30, 25, 20, 15, 10, 8, 6, 5, 4, 3, 2, 1];

pub struct Timeline {
    /// In nanoseconds.
    bucket_length: i128,
    /// The self weight of each leaf in each bucket, which is known by its start over its length.
    weights: HashMap<(i64, FrameId), Weight>,
    /// The earliest start.
    first: Option<Nanos>,
    /// The last instant that has any weight.
    last: Nanos,
}

pub struct Part {
    pub start: Nanos,
    pub length: Nanos,
    pub weight: Weight,
    /// The leaf with most weight, and that weight.
    pub hottest: Option<(FrameId, Weight)>,
}

impl Default for Timeline {
    fn default() -> Timeline {
        Timeline { bucket_length: 1, weights: HashMap::default(), first: None, last: Nanos::ZERO }
    }
}

impl Timeline {
    /// Spreads `weight` evenly over `duration` from `time`.
    pub fn add(&mut self, time: Nanos, duration: Nanos, leaf: FrameId, weight: Weight) -> Result<()> {
        self.first = Some(self.first.map_or(time, |first| first.min(time)));
        // A sample may be a little older than the one that came first. It belongs to the first part.
        let start = time.get().max(0);
        let last = start + (duration.get() - 1).max(0);
        self.last = self.last.max(Nanos::new(last));
        while self.bucket_of(self.last.get()) - self.first_bucket() >= MAX_BUCKETS
            || self.bucket_of(last) > i128::from(i64::MAX)
        {
            self.coarsen();
        }
        let mut given = Weight::ZERO;
        let last_bucket = self.bucket_of(last);
        for bucket in self.bucket_of(start)..last_bucket {
            let elapsed = Nanos::new((bucket + 1) * self.bucket_length - start);
            let so_far = weight.times_ratio(elapsed.seconds(), duration.seconds())?;
            *self.weights.entry((bucket as i64, leaf)).or_default() += so_far - given;
            given = so_far;
        }
        *self.weights.entry((last_bucket as i64, leaf)).or_default() += weight - given;
        Ok(())
    }

    fn bucket_of(&self, nanos: i128) -> i128 {
        nanos / self.bucket_length
    }

    fn first_bucket(&self) -> i128 {
        self.first.map_or(0, |first| self.bucket_of(first.get().max(0)))
    }

    fn coarsen(&mut self) {
        self.bucket_length *= 10;
        for ((bucket, leaf), weight) in std::mem::take(&mut self.weights) {
            *self.weights.entry((bucket / 10, leaf)).or_default() += weight;
        }
    }

    /// At least ten equal parts, in time order; none if no sample had a time.
    pub fn parts(&self, frames: &Frames) -> Vec<Part> {
        if self.first.is_none() {
            return Vec::new();
        }
        let first = self.first_bucket();
        let last = self.bucket_of(self.last.get());
        let count = |size: i128| last / size - first / size + 1;
        let size = PART_SIZES.into_iter().find(|&size| count(size) >= MIN_PARTS).unwrap_or(1);
        let mut leaves = vec![HashMap::<FrameId, Weight>::default(); count(size).max(MIN_PARTS) as usize];
        for (&(bucket, leaf), &weight) in &self.weights {
            *leaves[(i128::from(bucket) / size - first / size) as usize].entry(leaf).or_default() += weight;
        }
        let length = size * self.bucket_length;
        let part = |(leaves, number): (HashMap<FrameId, Weight>, i128)| Part {
            start: Nanos::new(number * length),
            length: Nanos::new(length),
            weight: leaves.values().copied().sum(),
            hottest: leaves
                .into_iter()
                .filter(|(_, weight)| !weight.is_zero())
                .min_by_key(|&(leaf, weight)| (Reverse(weight), frames.name(leaf))),
        };
        leaves.into_iter().zip(first / size..).map(part).collect()
    }
}
