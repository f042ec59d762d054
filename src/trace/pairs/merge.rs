//! Taking the marks of all runs key by key, and those of a key by time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use super::mark::{Mark, RECORD_WORDS, Record};
use crate::io::{PackedList, Records, Result, Spool};

/// A time has at most 101 bits, which leaves these.
const RUN_BITS: u32 = 26;

pub struct Merge<'a> {
    /// In file order. Each has its next mark at hand.
    runs: Vec<Records<'a, RECORD_WORDS>>,
    /// The runs that have moved on to later keys, each with its next key.
    by_key: BinaryHeap<Reverse<(u64, usize)>>,
    /// The turns of the runs that still have marks of this key.
    by_time: BinaryHeap<Reverse<i128>>,
}

/// The time, and below it the run: a heap of single numbers is much faster than one of pairs.
fn turn_of(record: Record, run: usize) -> Reverse<i128> {
    Reverse(Mark::from_record(record).pairing_time().get() << RUN_BITS | run as i128)
}

impl<'a> Merge<'a> {
    pub fn new(lists: &'a [PackedList<RECORD_WORDS>], spool: &'a Spool) -> Result<Merge<'a>> {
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

    /// False if no key is left.
    #[inline]
    pub fn start_next_key(&mut self) -> bool {
        let Some(&Reverse((key, _))) = self.by_key.peek() else { return false };
        while let Some(least) = self.by_key.peek_mut().filter(|least| least.0.0 == key) {
            let Reverse((_, run)) = PeekMut::pop(least);
            self.by_time.push(turn_of(self.runs[run].latest(), run));
        }
        true
    }

    #[inline(always)]
    pub fn next_of_key(&mut self) -> Result<Option<Mark>> {
        let Some(mut earliest) = self.by_time.peek_mut() else { return Ok(None) };
        let run = earliest.0 as usize % (1 << RUN_BITS);
        let record = self.runs[run].latest();
        match self.runs[run].next()? {
            Some(next) if next[0] == record[0] => *earliest = turn_of(next, run),
            next => {
                PeekMut::pop(earliest);
                if let Some([key, ..]) = next {
                    self.by_key.push(Reverse((key, run)));
                }
            }
        }
        Ok(Some(Mark::from_record(record)))
    }
}
