//! Matching each end with its begin: in time order, and in file order where times are equal.
//!
//! Only the end of the file shows whether a track was in order, so the marks are spooled until then. Those of the
//! tracks that were, as most are, then pair as they come. The others are sorted first.

use ahash::{HashMap, HashSet};

use super::Event;
use crate::io::limits::OPEN_SLICES;
use crate::io::{Column, Result, Sorter};
use crate::profile::Nanos;

const NONE: u32 = u32::MAX;
/// In bytes, without its number.
const MARK_SIZE: usize = 41;
const LEFT_SLOTS: usize = 1 << 17;
const NO_THREAD_TIME: i64 = i64::MIN;

/// A begin or an end.
#[derive(Clone, Copy)]
pub struct Mark {
    key: u64,
    /// Where its event has none, that of the mark before it on its track.
    pub time: Nanos,
    pub has_time: bool,
    pub is_begin: bool,
    pub thread_time: Option<Nanos>,
    /// What the caller has to remember of the event.
    pub tag: u64,
    /// Counts the marks in file order, from 0.
    pub number: u64,
}

impl Mark {
    /// The time is first, for `Sorter`.
    fn to_bytes(self) -> [u8; MARK_SIZE] {
        let mut bytes = [0; _];
        let thread_time = self.thread_time.and_then(|time| time.get().try_into().ok()).unwrap_or(NO_THREAD_TIME);
        bytes[..16].copy_from_slice(&self.time.to_bytes());
        for (place, word) in bytes[16..].as_chunks_mut().0.iter_mut().zip([self.key, self.tag, thread_time as u64]) {
            *place = word.to_ne_bytes();
        }
        bytes[40] = u8::from(self.is_begin) | u8::from(self.has_time) << 1;
        bytes
    }

    fn from_bytes(bytes: &[u8; MARK_SIZE], number: u64) -> Mark {
        let [key, tag, thread_time] = [2, 3, 4].map(|index| u64::from_ne_bytes(bytes.as_chunks().0[index]));
        let thread_time =
            Some(thread_time as i64).filter(|&time| time != NO_THREAD_TIME).map(|time| Nanos::new(time.into()));
        let time = Nanos::from_bytes(bytes.as_chunks().0[0]);
        Mark { key, time, has_time: bytes[40] & 2 != 0, is_begin: bytes[40] & 1 != 0, thread_time, tag, number }
    }
}

pub enum Pair {
    Whole { begin: Mark, end: Mark },
    Unended(Mark),
    Unbegun(Mark),
}

#[derive(Default)]
pub struct Pairing {
    marks: Column<MARK_SIZE>,
    /// By key: the time of the latest mark, and the begins less the ends. Async keys leave when that is 0.
    latest: HashMap<u64, (Nanos, i64)>,
    /// The latest time of the keys that have left, by their low bits. Keys that share a slot are at worst sorted
    /// for nothing.
    left: Vec<i64>,
    out_of_order: HashSet<u64>,
}

impl Pairing {
    /// Takes an event that begins or ends a slice.
    pub fn add(&mut self, event: &impl Event, tag: u64, thread_time: Option<Nanos>) -> Result<()> {
        let key = event.pairing_key();
        let stated = event.timestamp();
        let (latest, open) =
            OPEN_SLICES.room_in(&mut self.latest)?.entry(key).or_insert((stated.unwrap_or_default(), 0));
        let time = stated.unwrap_or(*latest);
        let slot = key as usize % LEFT_SLOTS;
        let is_async = !matches!(event.phase(), b'B' | b'E');
        let nanos = time.get().clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        if time < *latest || is_async && self.left.get(slot).is_some_and(|&left| nanos < left) {
            self.out_of_order.insert(key);
        }
        *latest = time;
        *open += if event.begins() { 1 } else { -1 };
        if *open == 0 && is_async {
            self.latest.remove(&key);
            self.left.resize(LEFT_SLOTS, i64::MIN);
            self.left[slot] = self.left[slot].max(nanos);
        }
        let mark =
            Mark { key, time, has_time: stated.is_some(), is_begin: event.begins(), thread_time, tag, number: 0 };
        self.marks.push(mark.to_bytes())
    }

    /// Shows every mark once, in its pair or alone.
    pub fn finish(self, mut visit: impl FnMut(Pair) -> Result<()>) -> Result<()> {
        drop(self.latest);
        let mut open = OpenBegins::default();
        let mut take = |mark: Mark| match mark.is_begin {
            true => open.begin(mark.key, mark),
            false => visit(open.end(mark.key).map_or(Pair::Unbegun(mark), |begin| Pair::Whole { begin, end: mark })),
        };
        let mut by_time = Sorter::default();
        for (bytes, number) in self.marks.iter().zip(0..) {
            let bytes = bytes?;
            let mark = Mark::from_bytes(&bytes, number);
            if self.out_of_order.contains(&mark.key) {
                let mut numbered = [0; MARK_SIZE + size_of::<u64>()];
                numbered[..MARK_SIZE].copy_from_slice(&bytes);
                numbered[MARK_SIZE..].copy_from_slice(&number.to_ne_bytes());
                by_time.push(numbered)?;
            } else {
                take(mark)?;
            }
        }
        drop(self.marks);
        by_time.finish(|numbered| {
            let number = u64::from_ne_bytes(numbered[MARK_SIZE..].as_chunks().0[0]);
            take(Mark::from_bytes(&numbered.as_chunks().0[0], number))
        })?;
        open.into_unended().try_for_each(|begin| visit(Pair::Unended(begin)))
    }
}

/// What is known of each begin that has not ended. One costs a hash, a link and a `T`.
pub struct OpenBegins<T> {
    /// By key: the slot of the latest begin.
    latest: HashMap<u64, u32>,
    /// Each links to the begin before it with the same key, or if it is free to the next free one.
    slots: Vec<(Option<T>, u32)>,
    free: u32,
}

impl<T> Default for OpenBegins<T> {
    fn default() -> Self {
        OpenBegins { latest: HashMap::default(), slots: Vec::new(), free: NONE }
    }
}

impl<T> OpenBegins<T> {
    pub fn begin(&mut self, key: u64, known: T) -> Result<()> {
        if self.free == NONE {
            self.free = self.slots.len() as u32;
            OPEN_SLICES.push(&mut self.slots, (None, NONE))?;
        }
        let slot = self.free;
        let earlier = OPEN_SLICES.room_in(&mut self.latest)?.insert(key, slot);
        self.free = self.slots[slot as usize].1;
        self.slots[slot as usize] = (Some(known), earlier.unwrap_or(NONE));
        Ok(())
    }

    /// What was known of the latest begin with this key, if there is one.
    pub fn end(&mut self, key: u64) -> Option<T> {
        let slot = self.latest.remove(&key)?;
        let (known, earlier) = std::mem::replace(&mut self.slots[slot as usize], (None, self.free));
        if earlier != NONE {
            self.latest.insert(key, earlier);
        }
        self.free = slot;
        known
    }

    fn into_unended(self) -> impl Iterator<Item = T> {
        self.slots.into_iter().filter_map(|(known, _)| known)
    }
}
