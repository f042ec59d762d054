//! Matches each end event with its begin: in time order, and in file order where times are equal.
//!
//! The last event of a file can change every pair on its track, so this is an external merge sort. Begins and ends,
//! together called boundaries, are collected in a `Batch`. Each full batch is sorted by pairing key and time, and
//! spooled as a run. `RunMerger` then yields the boundaries of one key after another, and `OpenStack` pairs them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::marker::PhantomData;

use ahash::HashMap;

use super::Event;
use super::event::{NameHash, Role, fingerprint};
use crate::io::limits::OPEN_SLICES;
use crate::io::{PackedList, Records, Result, Spool};
use crate::profile::Nanos;

/// What a caller remembers of a begin or an end until its partner is found. It is spooled as two words.
pub trait Payload: Copy {
    fn to_words(self) -> PayloadWords;
    fn from_words(words: PayloadWords) -> Self;
}

pub type PayloadWords = [u64; 2];

/// Collects begins and ends in any order, and pairs them in `finish`.
pub struct Pairing<T> {
    batch: Batch,
    runs: Vec<PackedList<RECORD_WORDS>>,
    spool: Spool,
    /// The number of begins minus the number of ends. The limit on open slices is checked here, since the merge sees
    /// only one track at a time.
    open: usize,
    headers: HeaderKeys,
    payload: PhantomData<T>,
}

impl<T> Default for Pairing<T> {
    fn default() -> Self {
        Pairing {
            batch: Batch::default(),
            runs: Vec::new(),
            spool: Spool::default(),
            open: 0,
            headers: HeaderKeys::default(),
            payload: PhantomData,
        }
    }
}

impl<T: Payload> Pairing<T> {
    /// Adds an event that begins or ends a slice.
    #[inline(always)]
    pub fn add(&mut self, event: &impl Event, payload: T) -> Result<()> {
        let mut boundary = SliceBoundary::new(event.timestamp(), event.begins(), payload);
        boundary.set_name_hash(event.name_hash());
        if event.is_unnestable() {
            boundary.set_unnestable();
        }
        let is_async = !event.phase().is_sync_boundary();
        let key =
            if is_async && event.role() == Role::Header { self.headers.key_of(event)? } else { event.pairing_key() };
        self.add_boundary(key, is_async, boundary)
    }

    #[inline(always)]
    pub(super) fn add_boundary(&mut self, key: u64, is_async: bool, boundary: SliceBoundary<T>) -> Result<()> {
        self.open = if boundary.is_begin() { self.open + 1 } else { self.open.saturating_sub(1) };
        OPEN_SLICES.check(self.open)?;
        if self.batch.is_full() {
            self.spool_batch()?;
        }
        self.batch.add(key, is_async, SliceBoundary { packed: boundary.packed, payload: boundary.payload.to_words() });
        Ok(())
    }

    #[inline(never)]
    fn spool_batch(&mut self) -> Result<()> {
        let mut run = PackedList::default();
        self.batch.drain(|key, boundary| run.push(boundary.to_record(key), &mut self.spool))?;
        run.flush(&mut self.spool)?;
        self.runs.push(run);
        Ok(())
    }

    /// Calls `visit` once for every slice, and for every boundary without a partner. Keys are hashes, so the caller
    /// must not depend on the order of the tracks.
    pub fn finish(mut self, mut visit: impl FnMut(Pair<T>) -> Result<()>) -> Result<()> {
        self.spool_batch()?;
        drop(self.batch);
        let mut merge = RunMerger::new(&self.runs, &self.spool)?;
        let mut stack = OpenStack::default();
        while merge.start_next_key() {
            while let Some(boundary) = merge.next_of_key()? {
                if let Some(pair) = stack.add(boundary)? {
                    visit(pair.decode())?;
                }
            }
            while let Some(pair) = stack.next_leftover() {
                visit(pair.decode())?;
            }
        }
        Ok(())
    }
}

/// Gives each of clang's headers a pairing key of its own, by the order of the file. Clang gives them all one id, and
/// writes each end straight after its begin, so time order would mix up two that start in the same microsecond.
#[derive(Default)]
struct HeaderKeys {
    count: u64,
    /// The keys of the headers that have begun and not ended, by `Event::thread_key`.
    open: HashMap<u64, Vec<u64>>,
}

impl HeaderKeys {
    fn key_of(&mut self, event: &impl Event) -> Result<u64> {
        self.count += 1;
        let new_key = fingerprint(("header", self.count));
        let open = OPEN_SLICES.reserve_entry(&mut self.open)?.entry(event.thread_key()).or_default();
        if event.ends() {
            return Ok(open.pop().unwrap_or(new_key));
        }
        OPEN_SLICES.push(open, new_key)?;
        Ok(new_key)
    }
}

/// A boundary and its key, as they are spooled.
pub type Record = [u64; RECORD_WORDS];
pub const RECORD_WORDS: usize = 5;

const IS_BEGIN: i128 = 1;
const HAS_TIME: i128 = 2;
const IS_UNNESTABLE: i128 = 4;
const FLAG_BITS: u32 = 3;
/// A time has at most 101 bits, so it and the flags leave room for a `NameHash`.
const NAME_HASH_SHIFT: u32 = i128::BITS - NameHash::BITS;
const BELOW_NAME_HASH: i128 = (1 << NAME_HASH_SHIFT) - 1;

/// A begin or an end, packed tightly because millions of them are sorted.
#[derive(Clone, Copy, Default)]
pub struct SliceBoundary<T = PayloadWords> {
    /// From the highest bits down: the name hash, the time and the flags.
    packed: i128,
    pub payload: T,
}

impl<T: Copy> SliceBoundary<T> {
    #[inline]
    pub fn new(time: Option<Nanos>, is_begin: bool, payload: T) -> SliceBoundary<T> {
        let packed = time.map_or(0, |time| time.get() << FLAG_BITS & BELOW_NAME_HASH | HAS_TIME);
        SliceBoundary { packed: packed | if is_begin { IS_BEGIN } else { 0 }, payload }
    }

    #[inline]
    pub(super) fn set_name_hash(&mut self, name_hash: NameHash) {
        self.packed |= i128::from(name_hash.0) << NAME_HASH_SHIFT;
    }

    #[inline]
    pub(super) fn name_hash(self) -> NameHash {
        NameHash((self.packed as u128 >> NAME_HASH_SHIFT) as u32)
    }

    pub fn set_unnestable(&mut self) {
        self.packed |= IS_UNNESTABLE;
    }

    pub(super) fn is_unnestable(self) -> bool {
        self.packed & IS_UNNESTABLE != 0
    }

    pub fn time(self) -> Option<Nanos> {
        (self.packed & HAS_TIME != 0).then(|| self.pairing_time())
    }

    /// Returns the time to sort by. An event without a time takes that of the previous boundary on its track.
    pub(super) fn pairing_time(self) -> Nanos {
        Nanos::new(self.packed << NameHash::BITS >> (NameHash::BITS + FLAG_BITS))
    }

    pub(super) fn is_begin(self) -> bool {
        self.packed & IS_BEGIN != 0
    }

    /// Sets the time to sort by, for a boundary that has no time of its own.
    pub(super) fn assume_time(&mut self, time: Nanos) {
        self.packed |= time.get() << FLAG_BITS & BELOW_NAME_HASH;
    }
}

impl SliceBoundary {
    fn decode<T: Payload>(self) -> SliceBoundary<T> {
        SliceBoundary { packed: self.packed, payload: T::from_words(self.payload) }
    }

    fn to_record(self, key: u64) -> Record {
        [key, self.packed as u64, (self.packed >> 64) as u64, self.payload[0], self.payload[1]]
    }

    pub(super) fn from_record([_, low, high, payload @ ..]: Record) -> SliceBoundary {
        SliceBoundary { packed: i128::from(high) << 64 | i128::from(low), payload }
    }
}

/// An end searches this many open slices for the begin with its name. Perfetto nests no deeper.
const MAX_SEARCHED: usize = 512;

/// The outcome for one slice, or for a boundary that has no partner.
pub enum Pair<T = PayloadWords> {
    Matched {
        begin: SliceBoundary<T>,
        end: SliceBoundary<T>,
    },
    /// A slice that was still open when a slice around it ended. `end` belongs to that outer slice.
    ClosedByParent {
        begin: SliceBoundary<T>,
        end: SliceBoundary<T>,
    },
    UnmatchedBegin(SliceBoundary<T>),
    UnmatchedEnd(SliceBoundary<T>),
    /// An unnestable begin that came while `begin` was open, and so begins nothing.
    RepeatedBegin {
        repeat: SliceBoundary<T>,
        begin: SliceBoundary<T>,
        end: SliceBoundary<T>,
    },
}

impl Pair {
    #[inline]
    fn decode<T: Payload>(self) -> Pair<T> {
        match self {
            Pair::Matched { begin, end } => Pair::Matched { begin: begin.decode(), end: end.decode() },
            Pair::ClosedByParent { begin, end } => Pair::ClosedByParent { begin: begin.decode(), end: end.decode() },
            Pair::UnmatchedBegin(begin) => Pair::UnmatchedBegin(begin.decode()),
            Pair::UnmatchedEnd(end) => Pair::UnmatchedEnd(end.decode()),
            Pair::RepeatedBegin { repeat, begin, end } => {
                Pair::RepeatedBegin { repeat: repeat.decode(), begin: begin.decode(), end: end.decode() }
            }
        }
    }
}

/// The open begins of one key, while its boundaries arrive in time order.
#[derive(Default)]
pub struct OpenStack {
    open: Vec<SliceBoundary>,
    repeats: Vec<SliceBoundary>,
    deferred_pairs: Vec<Pair>,
    /// An end that has closed an outer slice by name, and the index in `open` at which that slice's children start.
    closed_parent: Option<(SliceBoundary, usize)>,
}

impl OpenStack {
    /// Takes the next boundary in time order. For an end, returns its pair. Any further pairs that result are returned
    /// later by `next_leftover`.
    #[inline(always)]
    pub fn add(&mut self, boundary: SliceBoundary) -> Result<Option<Pair>> {
        if self.closed_parent.is_some() {
            self.close_children(boundary)?;
        }
        if boundary.is_begin() {
            let list =
                if boundary.is_unnestable() && !self.open.is_empty() { &mut self.repeats } else { &mut self.open };
            OPEN_SLICES.push(list, boundary)?;
            return Ok(None);
        }
        let name_hash = boundary.name_hash();
        let is_latest =
            |begin: &mut SliceBoundary| name_hash == NameHash::default() || name_hash.closes(begin.name_hash());
        let Some(begin) = self.open.pop_if(is_latest).or_else(|| self.take_outer_begin(boundary)) else {
            return Ok(Some(Pair::UnmatchedEnd(boundary)));
        };
        if !self.repeats.is_empty() {
            self.end_repeats(begin, boundary)?;
        }
        Ok(Some(Pair::Matched { begin, end: boundary }))
    }

    #[cold]
    fn take_outer_begin(&mut self, end: SliceBoundary) -> Option<SliceBoundary> {
        let depth =
            self.open.iter().rev().take(MAX_SEARCHED).position(|begin| end.name_hash().closes(begin.name_hash()))?;
        let index = self.open.len() - 1 - depth;
        self.closed_parent = Some((end, self.closed_parent.map_or(index, |(_, carried_over)| carried_over.min(index))));
        Some(self.open.remove(index))
    }

    /// Closes the children that are still open inside a slice that has ended. This waits until time advances, since
    /// their own ends may follow with the same timestamp.
    #[cold]
    fn close_children(&mut self, next: SliceBoundary) -> Result<()> {
        let Some((end, index)) = self.closed_parent.take_if(|(end, _)| end.pairing_time() < next.pairing_time()) else {
            return Ok(());
        };
        let mut inner = self.open.drain(index.min(self.open.len())..);
        inner.try_for_each(|begin| OPEN_SLICES.push(&mut self.deferred_pairs, Pair::ClosedByParent { begin, end }))
    }

    #[cold]
    fn end_repeats(&mut self, begin: SliceBoundary, end: SliceBoundary) -> Result<()> {
        self.repeats.drain(..).try_for_each(|repeat| {
            OPEN_SLICES.push(&mut self.deferred_pairs, Pair::RepeatedBegin { repeat, begin, end })
        })
    }

    /// Called after a key's last boundary. Returns the deferred pairs, and then the begins that are still open.
    #[inline]
    pub fn next_leftover(&mut self) -> Option<Pair> {
        self.closed_parent = None;
        self.repeats.clear();
        self.deferred_pairs.pop().or_else(|| self.open.pop().map(Pair::UnmatchedBegin))
    }
}

/// A larger batch would not fit in a core's cache. A smaller one would mean more runs, each with a buffer during the
/// merge.
const MAX_BOUNDARIES: usize = 1 << 15;

/// The boundaries of a batch that share one key.
struct Group {
    is_async: bool,
    count: u32,
    /// During the counting sort: the index in `Batch::grouped` of the group's next boundary.
    index: u32,
}

/// The boundaries that are still in memory.
#[derive(Default)]
pub struct Batch {
    /// The boundaries in file order.
    boundaries: Vec<SliceBoundary>,
    /// The index in `groups` for each of `boundaries`.
    group_of: Vec<u32>,
    last_key: u64,
    groups: Vec<Group>,
    groups_by_key: HashMap<u64, u32>,
    grouped: Vec<SliceBoundary>,
    /// For each key of earlier batches: the time of its last boundary, and its begins minus its ends. An async key is
    /// removed once it is balanced, since there may be millions of those.
    carried_over: HashMap<u64, (Nanos, i64)>,
}

impl Batch {
    pub fn is_full(&self) -> bool {
        self.boundaries.len() == MAX_BOUNDARIES
    }

    #[inline(always)]
    pub fn add(&mut self, key: u64, is_async: bool, boundary: SliceBoundary) {
        let group = match self.group_of.last() {
            // A track's events come in runs.
            Some(&last) if key == self.last_key => last,
            _ => *self.groups_by_key.entry(key).or_insert_with(|| {
                self.groups.push(Group { is_async, count: 0, index: 0 });
                self.groups.len() as u32 - 1
            }),
        };
        self.last_key = key;
        self.groups[group as usize].count += 1;
        self.group_of.push(group);
        self.boundaries.push(boundary);
    }

    /// Empties the batch, and calls `visit` with each key and boundary in sorted order. After grouping by key, most
    /// groups are in time order already, which the stable sort detects in one pass.
    #[inline]
    pub fn drain(&mut self, mut visit: impl FnMut(u64, SliceBoundary) -> Result<()>) -> Result<()> {
        let by_key = self.group_by_key();
        let mut rest = &mut self.grouped[..];
        for (key, group) in by_key {
            let group = &self.groups[group as usize];
            let boundaries;
            (boundaries, rest) = rest.split_at_mut(group.count as usize);
            let (mut time, mut open) = self.carried_over.remove(&key).unwrap_or_default();
            for boundary in &mut *boundaries {
                if boundary.time().is_none() {
                    boundary.assume_time(time);
                }
                time = boundary.pairing_time();
                open += if boundary.is_begin() { 1 } else { -1 };
            }
            if open != 0 || !group.is_async {
                OPEN_SLICES.reserve_entry(&mut self.carried_over)?.insert(key, (time, open));
            }
            boundaries.sort_by_key(|boundary| boundary.pairing_time());
            boundaries.iter().try_for_each(|&boundary| visit(key, boundary))?;
        }
        self.groups.clear();
        Ok(())
    }

    /// Moves the boundaries to `grouped` with a counting sort, and returns the keys with their groups in that order.
    fn group_by_key(&mut self) -> Vec<(u64, u32)> {
        let mut by_key = Vec::from_iter(self.groups_by_key.drain());
        by_key.sort_unstable_by_key(|&(key, _)| key);
        let mut index = 0;
        for &(_, group) in &by_key {
            self.groups[group as usize].index = index;
            index += self.groups[group as usize].count;
        }
        self.grouped.resize(self.boundaries.len(), SliceBoundary::default());
        for (boundary, group) in self.boundaries.drain(..).zip(self.group_of.drain(..)) {
            let index = &mut self.groups[group as usize].index;
            self.grouped[*index as usize] = boundary;
            *index += 1;
        }
        by_key
    }
}

/// The bits for a run's index in `merge_order`. A time has at most 101 bits, which leaves room for these.
const RUN_BITS: u32 = 26;

/// Merges the spooled runs key by key, and the boundaries of one key by time.
pub struct RunMerger<'a> {
    /// The runs in file order. The `latest` record of each is its next boundary.
    runs: Vec<Records<'a, RECORD_WORDS>>,
    /// The runs that are waiting at a later key, as pairs of that key and the run's index.
    by_key: BinaryHeap<Reverse<(u64, usize)>>,
    /// The `merge_order` of each run that still has boundaries with the current key.
    by_time: BinaryHeap<Reverse<i128>>,
}

/// Packs the time and the run's index into one number, since a heap of numbers is much faster than a heap of pairs.
fn merge_order(record: Record, run: usize) -> Reverse<i128> {
    Reverse(SliceBoundary::from_record(record).pairing_time().get() << RUN_BITS | run as i128)
}

impl<'a> RunMerger<'a> {
    pub fn new(lists: &'a [PackedList<RECORD_WORDS>], spool: &'a Spool) -> Result<RunMerger<'a>> {
        let mut merge = RunMerger { runs: Vec::new(), by_key: BinaryHeap::new(), by_time: BinaryHeap::new() };
        for list in lists {
            let mut run = list.records(spool);
            if let Some([key, ..]) = run.next()? {
                merge.by_key.push(Reverse((key, merge.runs.len())));
                merge.runs.push(run);
            }
        }
        Ok(merge)
    }

    /// Moves on to the next key. Returns false if none is left.
    #[inline]
    pub fn start_next_key(&mut self) -> bool {
        let Some(&Reverse((key, _))) = self.by_key.peek() else { return false };
        while let Some(least) = self.by_key.peek_mut().filter(|least| least.0.0 == key) {
            let Reverse((_, run)) = PeekMut::pop(least);
            self.by_time.push(merge_order(self.runs[run].latest(), run));
        }
        true
    }

    #[inline(always)]
    pub fn next_of_key(&mut self) -> Result<Option<SliceBoundary>> {
        let Some(mut earliest) = self.by_time.peek_mut() else { return Ok(None) };
        let run = earliest.0 as usize % (1 << RUN_BITS);
        let record = self.runs[run].latest();
        match self.runs[run].next()? {
            Some(next) if next[0] == record[0] => *earliest = merge_order(next, run),
            next => {
                PeekMut::pop(earliest);
                if let Some([key, ..]) = next {
                    self.by_key.push(Reverse((key, run)));
                }
            }
        }
        Ok(Some(SliceBoundary::from_record(record)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The position of a boundary in its test case.
    impl Payload for usize {
        fn to_words(self) -> PayloadWords {
            [self as u64, 0]
        }

        fn from_words([position, _]: PayloadWords) -> usize {
            position as usize
        }
    }

    /// Pairs boundaries on one track. Each is `B`, `E` or the unnestable begin `U`, then its time if it has one, and
    /// then perhaps `:NAME`. The result names them by their positions.
    fn pairs_of(boundaries: &str) -> String {
        let mut pairing = Pairing::default();
        for (position, word) in boundaries.split(' ').enumerate() {
            let (word, name) = word.split_once(':').unwrap_or((word, ""));
            let (kind, time) = word.split_at(1);
            let mut boundary = SliceBoundary::new(time.parse().ok().map(Nanos::new), kind != "E", position);
            boundary.set_name_hash(NameHash::of(name.as_bytes(), b""));
            if kind == "U" {
                boundary.set_unnestable();
            }
            pairing.add_boundary(1, false, boundary).unwrap();
        }
        let mut found = Vec::new();
        let describe = |pair: Pair<usize>| {
            found.push(match pair {
                Pair::Matched { begin, end } => format!("{}-{}", begin.payload, end.payload),
                Pair::ClosedByParent { begin, end } => format!("{} closed by {}", begin.payload, end.payload),
                Pair::UnmatchedBegin(begin) => format!("{} open", begin.payload),
                Pair::UnmatchedEnd(end) => format!("{} stray", end.payload),
                Pair::RepeatedBegin { repeat, begin, .. } => format!("{} repeats {}", repeat.payload, begin.payload),
            });
            Ok(())
        };
        pairing.finish(describe).unwrap();
        found.sort();
        found.join(", ")
    }

    #[test]
    fn an_end_closes_the_latest_matching_begin_in_time_order() {
        let cases = [
            ("B1 B2 E3 E4", "0-3, 1-2"),
            ("E4 B1 E3 B2", "1-0, 3-2"),
            ("B-5 E-2", "0-1"),
            // Equal times keep their file order.
            ("B1 E1 B1 E1", "0-1, 2-3"),
            ("E1 B1", "0 stray, 1 open"),
            // A boundary without a time stays behind the one before it.
            ("B5 E B1 E2", "0-1, 2-3"),
            ("B1:a E2:b", "0 open, 1 stray"),
            ("B1:a B2:b E3:a B4:c", "0-2, 1 closed by 2, 3 open"),
            ("B1:a B2:b E3:a E3:b", "0-2, 1-3"),
            ("U1 U2 E3 E4", "0-2, 1 repeats 0, 3 stray"),
        ];
        for (boundaries, expected) in cases {
            assert_eq!(pairs_of(boundaries), expected, "{boundaries}");
        }
    }

    #[test]
    fn shuffled_boundaries_find_their_partners_across_spooled_runs() {
        let count = 3 * MAX_BOUNDARIES;
        let mut times = Vec::from_iter(0..count);
        fastrand::Rng::with_seed(1).shuffle(&mut times);
        let mut pairing = Pairing::default();
        for time in times {
            let track = (time / 2 % 7) as u64;
            pairing
                .add_boundary(track, false, SliceBoundary::new(Some(Nanos::new(time as i128)), time % 2 == 0, time))
                .unwrap();
        }
        let mut matched = 0;
        let check = |pair: Pair<usize>| {
            assert!(matches!(pair, Pair::Matched { begin, end } if begin.payload + 1 == end.payload));
            matched += 1;
            Ok(())
        };
        pairing.finish(check).unwrap();
        assert_eq!(matched, count / 2);
    }
}
