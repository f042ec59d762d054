//! The analysis behind `trace-top`: statistics on the durations of each slice name, and the longest single slices, over
//! any number of traces.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ahash::HashMap;
use indexmap::IndexMap;

use super::Phase;
use super::event::{ArgumentPath, Event, EventVisitor, Role, add_arguments};
use super::nesting::{Nesting, NestingEvent};
use super::pairs::{Pair, Pairing, Payload, PayloadWords, SliceBoundary};
use super::prescan::Origin;
use super::{Filter, read_events};
use crate::io::limits::{NAMES, TABLE_ENTRIES};
use crate::io::text::counted;
use crate::io::{Log, Position, Rereadable, Result, Source};
use crate::profile::{Id, Interner, Nanos, id_type};

/// What `trace-top` is asked to compute.
pub struct DurationQuery {
    pub filter: Filter,
    /// Paths of keys within `args`. The value at each path is appended to the slice's name.
    pub name_arguments: Vec<ArgumentPath>,
    pub longest: usize,
    /// Whether to compute self time, which takes memory for every slice.
    pub finds_self_time: bool,
    pub salvage: bool,
}

/// One of the longest slices. Slices are ordered by duration, and of two equal ones the earlier counts as longer.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct LongSlice {
    pub duration: Nanos,
    /// The index of the slice's file, and the number of that file's events that had been read when the slice ended.
    order: Reverse<(usize, u64)>,
    /// The start on the trace's own clock.
    pub start: Nanos,
    pub name: Vec<u8>,
    pub pid: Vec<u8>,
    pub tid: Vec<u8>,
    /// The thread's name, which is empty if the trace gives none.
    pub thread: Vec<u8>,
}

impl LongSlice {
    pub fn file(&self) -> usize {
        let Reverse((file, _)) = self.order;
        file
    }
}

pub struct TraceFile {
    pub name: String,
    /// The time of the first event, from which `--since` and `--until` count.
    pub origin: Nanos,
    pub is_protobuf: bool,
}

#[derive(Default)]
pub struct Durations {
    pub rows: Vec<NameStats>,
    /// The longest slices, in descending order.
    pub longest: Vec<LongSlice>,
    pub files: Vec<TraceFile>,
    pub events: u64,
    /// Whether any slice had a value at one of the query's `name_arguments`.
    pub has_arguments: bool,
}

impl Durations {
    pub fn slices(&self) -> u64 {
        self.rows.iter().map(|row| row.count).sum()
    }
}

impl DurationQuery {
    pub fn run(&self, sources: &[Source], log: &mut Log) -> Result<Durations> {
        let mut durations = Durations::default();
        let mut rows = Histograms::default();
        let empty_name = rows.names.intern(b"")?;
        for source in sources {
            log.within(&source.name(), |log| {
                let trace = Rereadable::new(source);
                let mut origin = Origin::default();
                if self.filter.window.is_some() {
                    read_events(&mut trace.open()?, &mut origin, self.salvage, &mut log.separate())?;
                }
                let input = &mut trace.open_last()?;
                let is_protobuf = super::perfetto::is_trace(input)?;
                let state = FileState { origin, ..FileState::default() };
                let mut pass = Pass { query: self, rows: &mut rows, durations: &mut durations, state, empty_name };
                read_events(input, &mut pass, self.salvage, log)?;
                let origin = pass.finish(log)?;
                durations.files.push(TraceFile { name: source.name(), origin, is_protobuf });
                Ok(())
            })?;
        }
        durations.longest.sort_unstable_by(|a, b| b.cmp(a));
        durations.longest.truncate(self.longest);
        Ok(Durations { rows: rows.finish(), ..durations })
    }
}

/// The pairing payload of a begin or an end.
#[derive(Clone, Copy)]
struct BoundaryInfo {
    /// The slice's name, or `None` if the filters drop the event. An end has only the suffix that its arguments add.
    name: Option<NameId>,
    has_arguments: bool,
    /// For a begin: its index in `FileState::threads`, if the longest slices are wanted.
    thread: u32,
    /// For a begin: the index of its slice in `FileState::nesting`. For an end: the number of events read so far.
    number: u64,
}

impl Payload for BoundaryInfo {
    fn to_words(self) -> PayloadWords {
        let name = self.name.map_or(0, |name| name.index() as u64 + 1);
        [u64::from(self.thread) << 32 | name, self.number << 1 | u64::from(self.has_arguments)]
    }

    fn from_words([ids, rest]: PayloadWords) -> BoundaryInfo {
        let name = (ids as u32 as usize).checked_sub(1).map(NameId::from_index);
        BoundaryInfo { name, thread: (ids >> 32) as u32, number: rest >> 1, has_arguments: rest & 1 == 1 }
    }
}

#[derive(Clone)]
struct ThreadInfo {
    pid: Vec<u8>,
    tid: Vec<u8>,
    name: Vec<u8>,
}

/// What has been gathered from the current trace file.
#[derive(Default)]
struct FileState {
    origin: Origin,
    events: u64,
    pairing: Pairing<BoundaryInfo>,
    /// The threads, by `Event::thread_key`.
    threads: IndexMap<u64, ThreadInfo, ahash::RandomState>,
    last_thread: usize,
    /// The longest slices so far, shortest on top, each with its index in `threads`.
    longest: BinaryHeap<Reverse<(LongSlice, u32)>>,
    /// All slices, if self time is wanted. One that the filters drop has no name, but still reduces its parent's self
    /// time.
    nesting: Nesting<Option<NameId>>,
    tracks: HashMap<u64, u32>,
    unmatched_begins: u64,
    unmatched_ends: u64,
    negative: u64,
    untimed: u64,
    without_duration: u64,
}

/// Adds the events of one file to the results.
struct Pass<'a> {
    query: &'a DurationQuery,
    rows: &'a mut Histograms,
    durations: &'a mut Durations,
    state: FileState,
    /// The id of the empty name, which nearly every end has. Looking it up makes `trace-top` a third slower on
    /// protobuf.
    empty_name: NameId,
}

impl EventVisitor for Pass<'_> {
    const WANTS_SYSTEM_SLICES: bool = true;

    fn needs_pid_and_tid(&self) -> bool {
        self.query.filter.needs_pid_and_tid()
    }

    fn resolve_track_owner(&mut self, owner: &impl Event) {
        let threads = &mut self.state.threads;
        let name = threads.get(&owner.thread_key()).map(|thread| thread.name.clone()).unwrap_or_default();
        if let Some(thread) = threads.get_mut(&owner.track()) {
            *thread = ThreadInfo { pid: owner.pid().into(), tid: owner.tid().into(), name };
        }
    }

    #[inline]
    fn event(&mut self, event: &impl Event) -> Result<()> {
        self.state.events += 1;
        if self.query.longest > 0 {
            self.state.origin.event(event)?;
        }
        match event.phase() {
            Phase::Complete => self.add_complete(event),
            Phase::Metadata if *event.name() == *b"thread_name" => {
                let thread = self.thread_of(event)?;
                self.state.threads[thread as usize].name = event.argument_text(&["name"]).unwrap_or_default().into();
                Ok(())
            }
            _ if event.begins() || event.ends() => self.add_boundary(event),
            _ => Ok(()),
        }
    }
}

impl Pass<'_> {
    #[inline]
    fn add_complete(&mut self, event: &impl Event) -> Result<()> {
        let name = self.name_of(event)?.0;
        let Some(start) = event.timestamp() else {
            self.state.untimed += u64::from(name.is_some());
            return Ok(());
        };
        let duration = event.duration();
        let mut counted = None;
        if let Some(name) = name
            && self.count(name, start, duration)?
        {
            counted = Some(name);
            self.state.without_duration += u64::from(event.lacks_duration());
            if self.is_among_longest(duration) {
                let thread = self.thread_of(event)?;
                self.add_longest(name, start, duration, thread, self.state.events);
            }
        }
        if self.query.finds_self_time {
            self.nest(event, counted, start, duration)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn add_boundary(&mut self, event: &impl Event) -> Result<()> {
        let (name, has_arguments) = self.name_of(event)?;
        let thread = if self.query.longest > 0 && event.begins() { self.thread_of(event)? } else { 0 };
        let number = if event.begins() && self.query.finds_self_time {
            self.nest(event, None, event.timestamp().unwrap_or_default(), Nanos::ZERO)?.into()
        } else {
            self.state.events
        };
        self.state.pairing.add(event, BoundaryInfo { name, has_arguments, thread, number })
    }

    /// Returns the event's name with its arguments appended, or `None` if the filters drop the event. Also returns
    /// whether any argument was appended.
    #[inline(always)]
    fn name_of(&mut self, event: &impl Event) -> Result<(Option<NameId>, bool)> {
        let is_kept = self.query.filter.user_filters_keep(event, None)?;
        let mut name = if event.ends() { Cow::default() } else { event.name() };
        // An end is kept if its begin is, so its arguments count even if the filters would drop the end alone.
        let has_arguments = add_arguments(event, &self.query.name_arguments, &mut name) && (is_kept || event.ends());
        self.durations.has_arguments |= has_arguments;
        if !is_kept && !has_arguments {
            return Ok((None, false));
        }
        let id = if name.is_empty() { self.empty_name } else { self.rows.names.intern(&name)? };
        Ok((Some(id), has_arguments))
    }

    #[inline]
    fn thread_of(&mut self, event: &impl Event) -> Result<u32> {
        let key = event.thread_key();
        // A thread's events come in runs, so try the previous event's thread first. That saves 2% of the time of
        // `trace-top`.
        if self.state.threads.get_index(self.state.last_thread).is_some_and(|(&last, _)| last == key) {
            return Ok(self.state.last_thread as u32);
        }
        let entry = self.state.threads.entry(key);
        let index = entry.index();
        self.state.last_thread = index;
        entry.or_insert_with(|| ThreadInfo { pid: event.pid().into(), tid: event.tid().into(), name: Vec::new() });
        TABLE_ENTRIES.check(index)?;
        Ok(index as u32)
    }

    fn nest(&mut self, event: &impl Event, name: Option<NameId>, start: Nanos, duration: Nanos) -> Result<u32> {
        let next = self.state.tracks.len() as u32;
        let role = event.role();
        let key = if role == Role::Header { event.thread_key() } else { event.track() };
        let track = *TABLE_ENTRIES.reserve_entry(&mut self.state.tracks)?.entry(key).or_insert(next);
        self.state.nesting.add(track, name, role, start, duration)
    }

    /// Adds a slice to its name's statistics. Returns false if it is negative, too short or outside the window.
    #[inline]
    fn count(&mut self, name: NameId, start: Nanos, duration: Nanos) -> Result<bool> {
        if duration < Nanos::ZERO {
            self.state.negative += 1;
            return Ok(false);
        }
        let from_origin = start - self.state.origin.0.unwrap_or_default();
        let counts = self.query.filter.keeps_span(Phase::Complete, &(from_origin..from_origin + duration));
        if counts {
            self.rows.add(name, duration)?;
        }
        Ok(counts)
    }

    #[inline]
    fn is_among_longest(&self, duration: Nanos) -> bool {
        let longest = &self.state.longest;
        longest.len() < self.query.longest
            || longest.peek().is_some_and(|Reverse((shortest, _))| shortest.duration <= duration)
    }

    fn add_longest(&mut self, name: NameId, start: Nanos, duration: Nanos, thread: u32, position: u64) {
        let name = self.rows.names.get(name).to_vec();
        let order = Reverse((self.durations.files.len(), position));
        let slice = LongSlice { duration, order, start, name, pid: Vec::new(), tid: Vec::new(), thread: Vec::new() };
        self.state.longest.push(Reverse((slice, thread)));
        if self.state.longest.len() > self.query.longest {
            self.state.longest.pop();
        }
    }

    fn add_pair(&mut self, begin: SliceBoundary<BoundaryInfo>, end: SliceBoundary<BoundaryInfo>) -> Result<()> {
        let [first, last] = [begin.payload, end.payload];
        let (Some(start), Some(end)) = (begin.time(), end.time()) else {
            self.state.untimed += u64::from(first.name.is_some());
            return Ok(());
        };
        let duration = end - start;
        let mut counted = None;
        if let Some(mut name) = first.name {
            if let Some(added) = last.name
                && last.has_arguments
                && !first.has_arguments
            {
                name = self.rows.names.intern(&[name, added].map(|part| self.rows.names.get(part)).concat())?;
            }
            if self.count(name, start, duration)? {
                counted = Some(name);
            }
        }
        if let Some(name) = counted
            && self.is_among_longest(duration)
        {
            self.add_longest(name, start, duration, first.thread, last.number);
        }
        if self.query.finds_self_time {
            let slice = &mut self.state.nesting.slices[first.number as usize];
            slice.name = counted;
            slice.end = end;
        }
        Ok(())
    }

    /// Pairs the file's begins and ends, adds up the results, and returns the time of the file's first event.
    fn finish(mut self, log: &mut Log) -> Result<Nanos> {
        std::mem::take(&mut self.state.pairing).finish(|pair| {
            match pair {
                Pair::Matched { begin, end } | Pair::ClosedByParent { begin, end } => self.add_pair(begin, end)?,
                Pair::UnmatchedBegin(begin) => self.state.unmatched_begins += u64::from(begin.payload.name.is_some()),
                Pair::RepeatedBegin { .. } => {}
                Pair::UnmatchedEnd(end) => self.state.unmatched_ends += u64::from(end.payload.name.is_some()),
            }
            Ok(())
        })?;
        let Pass { rows, durations, state, .. } = self;
        state.note_skipped(log);
        let clipped = state.nesting.sweep(|step| {
            if let NestingEvent::SelfTime(slice, from, to) = step
                && let Some(name) = slice.name
            {
                rows.sums[name.index()].self_time = rows.sums[name.index()].self_time + (to - from);
            }
            Ok(())
        })?;
        clipped.note(log);
        for Reverse((slice, thread)) in state.longest {
            let ThreadInfo { pid, tid, name: thread } = state.threads[thread as usize].clone();
            durations.longest.push(LongSlice { pid, tid, thread, ..slice });
        }
        durations.events += state.events;
        Ok(state.origin.0.unwrap_or_default())
    }
}

impl FileState {
    fn note_skipped(&self, log: &mut Log) {
        let skipped = [
            (self.unmatched_begins, "begin", "with no end"),
            (self.unmatched_ends, "end", "with no begin"),
            (self.negative, "slice", "of less than no time"),
            (self.untimed, "slice", "with no ts"),
        ];
        let found = skipped.iter().filter(|(count, ..)| *count > 0);
        let found = Vec::from_iter(found.map(|(count, noun, reason)| format!("{} {reason}", counted(count, noun))));
        if !found.is_empty() {
            log.note_at(Position::Whole, format!("left out {}", found.join(", ")));
        }
        if self.without_duration > 0 {
            let slices = counted(self.without_duration, "slice");
            log.note_at(Position::Whole, format!("counted no time for {slices} with no dur"));
        }
    }
}

id_type!(pub NameId);

/// A duration's bucket is its float's exponent and first seven mantissa bits, so a bucket is under 1% wide.
const IGNORED_MANTISSA_BITS: u32 = f64::MANTISSA_DIGITS - 1 - 7;

const MAX_PENDING: usize = 256;

/// The statistics of all slices with one name.
pub struct NameStats {
    pub name: Vec<u8>,
    pub count: u64,
    pub total: Nanos,
    /// The total without the time in child slices, or 0 if that was not asked for.
    pub self_time: Nanos,
    pub median: Nanos,
    pub p99: Nanos,
    pub max: Nanos,
}

impl NameStats {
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
pub struct Totals {
    total: Nanos,
    pub self_time: Nanos,
}

/// A histogram of durations for each name, so that memory grows with the names and not with the slices.
#[derive(Default)]
pub struct Histograms {
    pub names: Interner<NameId>,
    /// The totals, indexed by `NameId`.
    pub sums: Vec<Totals>,
    buckets: HashMap<(NameId, u32), Bucket>,
    /// Durations go into their buckets many at a time, so that the cache misses overlap.
    pending: Vec<(NameId, Nanos)>,
}

impl Histograms {
    #[inline]
    pub fn add(&mut self, name: NameId, duration: Nanos) -> Result<()> {
        NAMES.extend_to(&mut self.sums, name.index() + 1, Totals::default())?;
        self.sums[name.index()].total = self.sums[name.index()].total + duration;
        if self.pending.len() == MAX_PENDING {
            TABLE_ENTRIES.reserve_entry(&mut self.buckets)?;
            self.add_pending();
        }
        self.pending.push((name, duration));
        Ok(())
    }

    fn add_pending(&mut self) {
        for (name, duration) in self.pending.drain(..) {
            // Converting 128 bits to a float takes a library call.
            let length =
                i64::try_from(duration.get()).map_or_else(|_| duration.seconds().to_f64() * 1e9, |it| it as f64);
            let bucket = self.buckets.entry((name, (length.to_bits() >> IGNORED_MANTISSA_BITS) as u32)).or_default();
            *bucket = Bucket { count: bucket.count + 1, longest: bucket.longest.max(duration) };
        }
    }

    pub fn finish(mut self) -> Vec<NameStats> {
        self.add_pending();
        let mut buckets = Vec::from_iter(self.buckets);
        buckets.sort_unstable_by_key(|&(key, _)| key);
        let row = |buckets: &[((NameId, u32), Bucket)]| {
            let ((name, _), _) = buckets[0];
            let count = buckets.iter().map(|(_, bucket)| bucket.count).sum::<u64>();
            // A percentile is the shortest duration that this share of the slices does not exceed.
            let percentile = |percent: u64| {
                let mut seen = 0;
                for (_, bucket) in buckets {
                    seen += bucket.count;
                    if 100 * seen >= percent * count {
                        return bucket.longest;
                    }
                }
                Nanos::ZERO
            };
            let [median, p99, max] = [50, 99, 100].map(percentile);
            let Totals { total, self_time } = self.sums[name.index()];
            NameStats { name: self.names.get(name).to_vec(), count, total, self_time, median, p99, max }
        };
        buckets.chunk_by(|((a, _), _), ((b, _), _)| a == b).map(row).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_durations_that_occurred() {
        let hundred = Vec::from_iter(1..=100);
        // The durations, and their mean, median, 99th percentile and maximum.
        let cases: [(&[i128], [i128; 4]); 5] = [
            (&[7], [7, 7, 7, 7]),
            (&[0, 3], [2, 0, 3, 3]),
            (&[1, 1, 1000], [334, 1, 1000, 1000]),
            (&hundred, [51, 50, 99, 100]),
            // These share a bucket, which reports its longest.
            (&[1 << 20, (1 << 20) + 2], [(1 << 20) + 1, (1 << 20) + 2, (1 << 20) + 2, (1 << 20) + 2]),
        ];
        for (durations, expected) in cases {
            let mut histograms = Histograms::default();
            let name = histograms.names.intern(b"draw").unwrap();
            for &duration in durations {
                histograms.add(name, Nanos::new(duration)).unwrap();
            }
            let row = &histograms.finish()[0];
            assert_eq!([row.mean(), row.median, row.p99, row.max].map(Nanos::get), expected);
        }
    }
}
