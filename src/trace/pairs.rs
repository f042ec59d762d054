//! Matching each end with its begin: in time order, and in file order where times are equal.
//!
//! The last event of a file can change every pair on its track, so the marks wait until then. Each batch of them is
//! spooled as a run, in the order of key and time. Merging the runs then gives one key's marks after another's.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use ahash::HashMap;

use super::Event;
use crate::io::limits::OPEN_SLICES;
use crate::io::{PackedList, Result, Spool};
use crate::profile::Nanos;

const BATCH_MARKS: usize = 1 << 15;

/// A begin or an end.
#[derive(Clone, Copy)]
pub struct Mark {
    /// Where its event has none, that of the mark before it on its track.
    pub time: Nanos,
    pub has_time: bool,
    pub is_begin: bool,
    /// What the caller has to remember of the event.
    pub tag: [u64; 2],
}

impl Mark {
    fn to_record(self, key: u64) -> [u64; 5] {
        let flags = u64::from(self.has_time) << 1 | u64::from(self.is_begin);
        let time = self.time.get();
        [key, time as u64, ((time >> 64) as u64) << 2 | flags, self.tag[0], self.tag[1]]
    }

    fn from_record([_, low, high, tag @ ..]: [u64; 5]) -> Mark {
        let time = Nanos::new(i128::from(high as i64 >> 2) << 64 | i128::from(low));
        Mark { time, has_time: high & 2 != 0, is_begin: high & 1 != 0, tag }
    }
}

pub enum Pair {
    Whole { begin: Mark, end: Mark },
    Unended(Mark),
    Unbegun(Mark),
}

/// The marks of one key in the batch.
struct Chain {
    first: u32,
    last: u32,
    is_async: bool,
}

#[derive(Default)]
pub struct Pairing {
    /// In file order.
    batch: Vec<Mark>,
    /// For each mark of the batch, the next with its key, if there is one.
    next: Vec<u32>,
    chains: HashMap<u64, Chain>,
    /// By key, in the runs: the time of the last mark, and the begins less the ends. Async keys leave when that is 0.
    latest: HashMap<u64, (Nanos, i64)>,
    runs: Vec<PackedList<5>>,
    spool: Spool,
}

impl Pairing {
    /// Takes an event that begins or ends a slice.
    #[inline(always)]
    pub fn add(&mut self, event: &impl Event, tag: [u64; 2]) -> Result<()> {
        if self.batch.len() == BATCH_MARKS {
            self.spool_batch()?;
        }
        let index = self.batch.len() as u32;
        let is_async = !matches!(event.phase(), b'B' | b'E');
        let chain = self.chains.entry(event.pairing_key()).or_insert(Chain { first: index, last: index, is_async });
        self.next.push(0);
        self.next[chain.last as usize] = index;
        chain.last = index;
        let time = event.timestamp();
        self.batch.push(Mark {
            time: time.unwrap_or_default(),
            has_time: time.is_some(),
            is_begin: event.begins(),
            tag,
        });
        Ok(())
    }

    #[inline(never)]
    fn spool_batch(&mut self) -> Result<()> {
        let mut chains = Vec::from_iter(self.chains.drain());
        chains.sort_unstable_by_key(|&(key, _)| key);
        let mut run = PackedList::default();
        let mut order = Vec::new();
        for (key, chain) in chains {
            let (mut latest, mut open) = self.latest.remove(&key).unwrap_or_default();
            let mut is_sorted = true;
            let mut index = chain.first;
            order.clear();
            loop {
                order.push(index);
                let mark = &mut self.batch[index as usize];
                if !mark.has_time {
                    mark.time = latest;
                }
                is_sorted &= latest <= mark.time;
                latest = mark.time;
                open += if mark.is_begin { 1 } else { -1 };
                if index == chain.last {
                    break;
                }
                index = self.next[index as usize];
            }
            if open != 0 || !chain.is_async {
                OPEN_SLICES.room_in(&mut self.latest)?.insert(key, (latest, open));
            }
            if !is_sorted {
                order.sort_by_key(|&index| self.batch[index as usize].time);
            }
            for &index in &order {
                run.push(self.batch[index as usize].to_record(key), &mut self.spool)?;
            }
        }
        run.flush(&mut self.spool)?;
        self.runs.push(run);
        self.batch.clear();
        self.next.clear();
        Ok(())
    }

    /// Shows every mark once, in its pair or alone. The order of the tracks differs from one time to the next.
    pub fn finish(mut self, mut visit: impl FnMut(Pair) -> Result<()>) -> Result<()> {
        self.spool_batch()?;
        let Pairing { runs, spool, .. } = { self };
        let mut rests = Vec::new();
        // The key and the time of each run's next mark, with the run.
        let mut least_first = BinaryHeap::new();
        for run in &runs {
            let mut rest = run.records(&spool);
            if let Some(record) = rest.next()? {
                least_first.push(Reverse((record[0], Mark::from_record(record).time, rests.len())));
                rests.push((record, rest));
            }
        }
        let mut open = Vec::new();
        let mut open_key = 0;
        while let Some(mut least) = least_first.peek_mut() {
            let Reverse((key, _, run)) = *least;
            if key != open_key {
                open.drain(..).try_for_each(|begin| visit(Pair::Unended(begin)))?;
                open_key = key;
            }
            let (record, rest) = &mut rests[run];
            let mark = Mark::from_record(*record);
            if let Some(next) = rest.next()? {
                *record = next;
                *least = Reverse((next[0], Mark::from_record(next).time, run));
            } else {
                PeekMut::pop(least);
            }
            if mark.is_begin {
                OPEN_SLICES.push(&mut open, mark)?;
            } else {
                visit(open.pop().map_or(Pair::Unbegun(mark), |begin| Pair::Whole { begin, end: mark }))?;
            }
        }
        open.into_iter().try_for_each(|begin| visit(Pair::Unended(begin)))
    }
}
