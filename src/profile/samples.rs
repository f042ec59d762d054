//! Samples that are kept one by one, with their times and labels. The viewer, `fold-info`'s timeline and the timed
//! export need them.

use std::ops::Range;

use ahash::RandomState;
use hashbrown::HashTable;

use super::{Collector, ColumnId, LabelSetId, MetricId, Nanos, NodeId, Sample, Scale, Tables, Tree, Weight};
use crate::io::limits::TABLE_ENTRIES;
use crate::io::{Error, Result};

#[derive(Clone, Copy)]
pub struct StoredSample {
    pub node: NodeId,
    pub labels: LabelSetId,
    pub metric: MetricId,
    /// The sample belongs to the earlier side of a comparison.
    pub is_before: bool,
    /// The weight is time off the CPU.
    pub is_waiting: bool,
    /// The time is not an `Option`, since that would make a sample a sixth larger.
    has_time: bool,
    /// The time and the duration are in nanoseconds.
    time: i64,
    duration: i64,
    pub weight: Weight,
}

impl StoredSample {
    #[inline]
    pub fn new(node: NodeId, sample: &Sample) -> StoredSample {
        const LIMIT: i128 = 1 << 60;
        let Sample { labels, metric, column, time, duration, tally, is_waiting, .. } = *sample;
        let has_time = time.is_some();
        let [time, duration] = [time.unwrap_or_default(), duration].map(|time| time.get().clamp(-LIMIT, LIMIT) as i64);
        let is_before = column == ColumnId::BEFORE;
        StoredSample {
            node,
            labels,
            metric: metric.id,
            is_before,
            is_waiting,
            has_time,
            time,
            duration,
            weight: tally.weight,
        }
    }

    pub fn time(&self) -> Option<i64> {
        self.has_time.then_some(self.time)
    }

    pub fn is_slice(&self) -> bool {
        self.duration > 0
    }

    /// Returns the range of time that the sample covers, which is at least one nanosecond long.
    pub fn span(&self) -> Option<Range<i64>> {
        self.time().map(|time| time..time + self.duration.max(1))
    }

    pub fn column(&self) -> ColumnId {
        if self.is_before { ColumnId::BEFORE } else { ColumnId::MAIN }
    }

    /// Returns the weight that falls in a range of time. A slice is clipped, and a sample with no time is in every range.
    #[inline]
    pub fn weight_within(&self, range: &Range<i64>) -> Result<Weight> {
        let Some(Range { start, end }) = self.span() else { return Ok(self.weight) };
        let inside = end.min(range.end) - start.max(range.start);
        if inside <= 0 {
            Ok(Weight::ZERO)
        } else if inside == end - start {
            Ok(self.weight)
        } else {
            self.weight.times_ratio(inside.unsigned_abs().into(), (end - start).unsigned_abs().into())
        }
    }

    /// Splits the weight among buckets of `length` nanoseconds, and returns each bucket's number with its part. What
    /// comes before the first sample goes into the first bucket.
    pub fn spread(&self, length: i64) -> impl Iterator<Item = (i64, Weight)> {
        let start = self.time;
        let last = (start + self.duration.max(1) - 1).max(0) / length;
        let mut given = Weight::ZERO;
        (start.max(0) / length..last + i64::from(self.has_time)).map(move |step| {
            let seconds = |nanos: i64| Nanos::new(nanos.into()).seconds();
            let part = || self.weight.times_ratio(seconds((step + 1) * length - start), seconds(self.duration));
            // A part is less than the whole weight, so it cannot overflow.
            let so_far = if step == last { self.weight } else { part().unwrap_or_default() };
            (step, so_far - std::mem::replace(&mut given, so_far))
        })
    }
}

/// A list of samples. By default, every sample is kept as it came.
#[derive(Default)]
pub struct Samples {
    rows: Vec<StoredSample>,
    /// The time from the earliest start to the latest end, if any sample has a time.
    pub span: Option<Range<i64>>,
    compaction: Option<Compaction>,
}

struct Compaction {
    at_rows: usize,
    time_steps: i64,
}

impl Samples {
    /// Returns a list that bounds its memory. Past `at_rows` rows, it merges the samples that differ only in their time
    /// within one bucket. The recording has at least `time_steps` buckets.
    pub fn compacting(at_rows: usize, time_steps: i64) -> Samples {
        Samples { compaction: Some(Compaction { at_rows, time_steps }), ..Samples::default() }
    }

    pub fn rows(&self) -> &[StoredSample] {
        &self.rows
    }

    #[inline]
    pub fn push(&mut self, sample: StoredSample) -> Result<()> {
        if let Some(Range { start, end }) = sample.span() {
            let span = self.span.get_or_insert(start..end);
            *span = span.start.min(start)..span.end.max(end);
        }
        if self.compaction.as_ref().is_some_and(|compaction| self.rows.len() == compaction.at_rows) {
            self.compact();
        }
        TABLE_ENTRIES.push(&mut self.rows, sample)
    }

    pub fn scale(&mut self, scale: Scale) -> Result<()> {
        self.rows.iter_mut().try_for_each(|row| scale.apply(row.weight).map(|scaled| row.weight = scaled))
    }

    #[cold]
    fn compact(&mut self) {
        let Some(Compaction { at_rows, time_steps }) = &mut self.compaction else { return };
        let length = self.span.as_ref().map_or(0, |span| span.end - span.start.max(0));
        let step = 10_i64.pow((length / *time_steps).max(1).ilog10());
        for row in self.rows.iter_mut().filter(|row| row.time >= 0 && row.time % step + row.duration <= step) {
            row.time -= row.time % step;
            row.duration = 0;
        }
        let key = |row: &StoredSample| {
            (row.time(), row.node, row.labels, row.metric, row.is_before, row.is_waiting, row.duration)
        };
        let hasher = RandomState::new();
        let mut kept = HashTable::<u32>::with_capacity(self.rows.len());
        let mut count = 0;
        for index in 0..self.rows.len() {
            let row = self.rows[index];
            let hash = hasher.hash_one(key(&row));
            if let Some(&same) = kept.find(hash, |&earlier| key(&self.rows[earlier as usize]) == key(&row))
                && let Ok(sum) = self.rows[same as usize].weight.checked_add(row.weight)
            {
                self.rows[same as usize].weight = sum;
            } else {
                kept.insert_unique(hash, count as u32, |_| unreachable!("it has room"));
                self.rows[count] = row;
                count += 1;
            }
        }
        self.rows.truncate(count);
        *at_rows = (*at_rows).max(2 * self.rows.len());
    }
}

/// Collects every sample, for a timeline.
impl Collector for Samples {
    fn add(&mut self, _: &Tables, _: &Tree, node: NodeId, sample: &Sample) -> Result<()> {
        if sample.time.is_none() {
            return Err(Error::failed("a timeline needs the time of each sample, and this input has none"));
        }
        self.push(StoredSample::new(node, sample))
    }
}
