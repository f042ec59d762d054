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
use crate::io::{PackedList, Records, Result, Spool};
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
        let mut merge = Merge::new(&runs, &spool)?;
        let mut open = Vec::new();
        while merge.start_next_key() {
            while let Some(mark) = merge.next_of_key()? {
                if mark.is_begin {
                    OPEN_SLICES.push(&mut open, mark)?;
                } else {
                    visit(open.pop().map_or(Pair::Unbegun(mark), |begin| Pair::Whole { begin, end: mark }))?;
                }
            }
            open.drain(..).try_for_each(|begin| visit(Pair::Unended(begin)))?;
        }
        Ok(())
    }
}

/// Takes the marks of all runs key by key, and those of a key by time.
struct Merge<'a> {
    /// Each has its next mark at hand.
    runs: Vec<Records<'a, 5>>,
    /// The runs that have moved on to later keys, each with its next.
    by_key: BinaryHeap<Reverse<(u64, usize)>>,
    /// The runs that still have marks of this key: the next one's time, and below it the run.
    by_time: BinaryHeap<Reverse<i128>>,
}

impl<'a> Merge<'a> {
    /// Times leave so many bits free. With one number to compare, the heap is twice as fast.
    const RUN_BITS: u32 = 26;

    fn new(lists: &'a [PackedList<5>], spool: &'a Spool) -> Result<Merge<'a>> {
        let mut merge = Merge { runs: Vec::new(), by_key: BinaryHeap::new(), by_time: BinaryHeap::new() };
        for list in lists {
            let mut run = list.records(spool);
            if let Some([key, ..]) = run.next()? {
                merge.by_key.push(Reverse((key, merge.runs.len())));
                merge.runs.push(run);
            }
        }
        Ok(merge)
    }

    fn turn_of(record: [u64; 5], run: usize) -> Reverse<i128> {
        Reverse(Mark::from_record(record).time.get() << Self::RUN_BITS | run as i128)
    }

    /// False if no key is left.
    #[inline]
    fn start_next_key(&mut self) -> bool {
        let Some(&Reverse((key, _))) = self.by_key.peek() else { return false };
        while let Some(least) = self.by_key.peek_mut().filter(|least| least.0.0 == key) {
            let Reverse((_, run)) = PeekMut::pop(least);
            self.by_time.push(Self::turn_of(self.runs[run].latest(), run));
        }
        true
    }

    #[inline(always)]
    fn next_of_key(&mut self) -> Result<Option<Mark>> {
        let Some(mut earliest) = self.by_time.peek_mut() else { return Ok(None) };
        let run = earliest.0 as usize % (1 << Self::RUN_BITS);
        let record = self.runs[run].latest();
        match self.runs[run].next()? {
            Some(next) if next[0] == record[0] => *earliest = Self::turn_of(next, run),
            next => {
                PeekMut::pop(earliest);
                self.by_key.extend(next.map(|[key, ..]| Reverse((key, run))));
            }
        }
        Ok(Some(Mark::from_record(record)))
    }
}
