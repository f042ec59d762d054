//! The durations of each name's slices, in memory that follows the names and not the slices.

use ahash::HashMap;

use crate::io::Result;
use crate::io::limits::{NAMES, TABLE_ENTRIES};
use crate::profile::{Id, Interner, Nanos, id_type};

id_type!(pub NameId);

/// Durations that agree in their first seven bits after the highest share a bucket, which is then under 1% wide.
const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - 1 - 7;
const MAX_PENDING: usize = 256;

/// The slices of one name.
pub struct NameRow {
    pub name: Vec<u8>,
    pub count: u64,
    pub total: Nanos,
    /// Less their children; 0 unless it was asked for.
    pub own: Nanos,
    pub median: Nanos,
    pub p99: Nanos,
    pub max: Nanos,
}

impl NameRow {
    pub fn mean(&self) -> Nanos {
        Nanos::new((self.total.get() + i128::from(self.count / 2)) / i128::from(self.count))
    }
}

#[derive(Clone, Copy, Default)]
struct Bucket {
    count: u64,
    longest: Nanos,
}

#[derive(Clone, Copy, Default)]
pub struct Sums {
    total: Nanos,
    pub own: Nanos,
}

#[derive(Default)]
pub struct Rows {
    pub names: Interner<NameId>,
    /// By name.
    pub sums: Vec<Sums>,
    buckets: HashMap<(NameId, u32), Bucket>,
    /// Slices that are not in their buckets yet. They go there together, so that their waits for memory overlap.
    pending: Vec<(NameId, Nanos)>,
}

impl Rows {
    #[inline]
    pub fn add(&mut self, name: NameId, duration: Nanos) -> Result<()> {
        NAMES.extend_to(&mut self.sums, name.index() + 1, Sums::default())?;
        self.sums[name.index()].total = self.sums[name.index()].total + duration;
        self.pending.push((name, duration));
        if self.pending.len() < MAX_PENDING { Ok(()) } else { self.add_pending() }
    }

    fn add_pending(&mut self) -> Result<()> {
        for (name, duration) in self.pending.drain(..) {
            let bucket = ((duration.get() as f64).to_bits() >> DROPPED_BITS) as u32;
            let bucket = TABLE_ENTRIES.room_in(&mut self.buckets)?.entry((name, bucket)).or_default();
            *bucket = Bucket { count: bucket.count + 1, longest: bucket.longest.max(duration) };
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<NameRow>> {
        self.add_pending()?;
        let mut buckets = Vec::from_iter(self.buckets);
        buckets.sort_unstable_by_key(|&(key, _)| key);
        let row = |buckets: &[((NameId, u32), Bucket)]| {
            let name = buckets[0].0.0;
            let count = buckets.iter().map(|(_, bucket)| bucket.count).sum::<u64>();
            // The least duration that so many percent do not exceed.
            let percentile = |percent: u64| {
                let mut seen = 0;
                let reaches = |(_, bucket): &&(_, Bucket)| {
                    seen += bucket.count;
                    100 * seen >= percent * count
                };
                buckets.iter().find(reaches).map_or(Nanos::ZERO, |(_, bucket)| bucket.longest)
            };
            let [median, p99, max] = [50, 99, 100].map(percentile);
            let Sums { total, own } = self.sums[name.index()];
            NameRow { name: self.names.get(name).to_vec(), count, total, own, median, p99, max }
        };
        Ok(buckets.chunk_by(|a, b| a.0.0 == b.0.0).map(row).collect())
    }
}
