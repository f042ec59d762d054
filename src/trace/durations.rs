//! How long the slices of each name took, and which were the longest, in one pass.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use ahash::HashMap;

use super::budget::fingerprint;
use super::pairs::OpenBegins;
use super::prescan::Prescan;
use super::{Event, Filter, Visitor, walk};
use crate::io::limits::{NAMES, TABLE_ENTRIES};
use crate::io::text::counted;
use crate::io::{Log, Position, Rereadable, Result, Source};
use crate::json::text_of;
use crate::profile::{Id, Interner, Nanos, id_type};

id_type!(NameId);

/// Durations that agree in their first seven bits after the highest share a bucket, which is then under 1% wide.
const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - 1 - 7;

pub struct DurationQuery {
    pub filter: Filter,
    /// Each is a path of keys within `args`, whose value is added to the name.
    pub name_arguments: Vec<Vec<String>>,
    pub longest: usize,
    pub salvage: bool,
}

/// The slices of one name.
pub struct NameRow {
    pub name: Vec<u8>,
    pub count: u64,
    pub total: Nanos,
    pub median: Nanos,
    pub p99: Nanos,
    pub max: Nanos,
}

impl NameRow {
    pub fn mean(&self) -> Nanos {
        Nanos::new((self.total.get() + i128::from(self.count / 2)) / i128::from(self.count))
    }
}

/// They are ordered by their duration, and the earlier in the file counts as the longer of two equal ones.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct LongSlice {
    pub duration: Nanos,
    order: Reverse<u64>,
    /// By the trace's own clock.
    pub start: Nanos,
    pub name: Vec<u8>,
    pub pid: Vec<u8>,
    pub tid: Vec<u8>,
    /// Empty if the trace gives none.
    pub thread: Vec<u8>,
}

pub struct Durations {
    pub rows: Vec<NameRow>,
    /// The longest first.
    pub longest: Vec<LongSlice>,
    /// What `--since` and `--until` count from.
    pub origin: Nanos,
    pub events: u64,
    /// Some slice had one of the arguments that are added to names.
    pub has_arguments: bool,
}

impl Durations {
    pub fn slices(&self) -> u64 {
        self.rows.iter().map(|row| row.count).sum()
    }
}

impl DurationQuery {
    pub fn run(&self, source: &Source, log: &mut Log) -> Result<Durations> {
        let mut trace = Rereadable::new(source);
        let mut pass = Pass { query: self, state: State::default() };
        if self.filter.window.is_some() {
            let mut prescan = Prescan::default();
            walk(&mut trace.open()?, &mut prescan, self.salvage, &mut log.separate())?;
            pass.state.origin = Some(prescan.origin());
        }
        walk(&mut trace.open_last()?, &mut pass, self.salvage, log)?;
        pass.state.note_flaws(log);
        Ok(pass.state.finish())
    }
}

#[derive(Clone, Copy)]
struct Begin {
    name: NameId,
    /// Its end may have the arguments that it lacks.
    has_arguments: bool,
    start: Nanos,
}

#[derive(Clone, Copy, Default)]
struct Bucket {
    count: u64,
    longest: Nanos,
}

#[derive(Default)]
struct State {
    names: Interner<NameId>,
    /// By name.
    totals: Vec<Nanos>,
    buckets: HashMap<(NameId, u32), Bucket>,
    longest: BinaryHeap<Reverse<LongSlice>>,
    /// `None` for a begin that the filters drop.
    open: OpenBegins<Option<Begin>>,
    thread_names: HashMap<u64, Vec<u8>>,
    origin: Option<Nanos>,
    has_arguments: bool,
    events: u64,
    unended: u64,
    unbegun: u64,
    backwards: u64,
    untimed: u64,
}

struct Pass<'a> {
    query: &'a DurationQuery,
    state: State,
}

impl Visitor for Pass<'_> {
    #[inline]
    fn event(&mut self, event: &Event<'_>) -> Result<()> {
        self.state.events += 1;
        if self.query.longest > 0 {
            self.state.origin = self.state.origin.into_iter().chain(event.time_for_origin()).min();
        }
        match event.phase {
            b'X' if let Some(begin) = self.begin(event)? => self.add(begin, event.duration(), event),
            b'B' => {
                let begin = self.begin(event)?;
                self.state.unended += u64::from(begin.is_some());
                self.state.open.begin(event, begin)
            }
            b'E' => self.end(event),
            b'M' if *event.name() == *b"thread_name" => {
                let name = text_of(event.argument(&["name"]).unwrap_or_default()).into_owned();
                TABLE_ENTRIES
                    .room_in(&mut self.state.thread_names)?
                    .insert(fingerprint(&[event.pid(), event.tid()]), name);
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

impl Pass<'_> {
    #[inline]
    fn begin(&mut self, event: &Event<'_>) -> Result<Option<Begin>> {
        if !self.query.filter.flags_keep(event, None)? {
            return Ok(None);
        }
        let Some(start) = event.timestamp() else {
            self.state.untimed += 1;
            return Ok(None);
        };
        let mut name = event.name();
        let has_arguments = self.add_arguments(&mut name, event);
        Ok(Some(Begin { name: self.state.names.intern(&name)?, has_arguments, start }))
    }

    /// False if the event has none of them.
    #[inline]
    fn add_arguments(&mut self, name: &mut Cow<'_, [u8]>, event: &Event<'_>) -> bool {
        let length = name.len();
        for value in self.query.name_arguments.iter().filter_map(|path| event.argument(path)) {
            name.to_mut().extend([b" ", &*text_of(value)].into_iter().flatten());
        }
        self.state.has_arguments |= name.len() > length;
        name.len() > length
    }

    fn end(&mut self, event: &Event<'_>) -> Result<()> {
        let Some(begin) = self.state.open.end(event) else {
            self.state.unbegun += u64::from(self.query.filter.flags_keep(event, None)?);
            return Ok(());
        };
        let Some(mut begin) = begin else { return Ok(()) };
        self.state.unended -= 1;
        let Some(end) = event.timestamp() else {
            self.state.untimed += 1;
            return Ok(());
        };
        if !begin.has_arguments && !self.query.name_arguments.is_empty() {
            let mut name = Cow::Owned(self.state.names.get(begin.name).to_vec());
            self.add_arguments(&mut name, event);
            begin.name = self.state.names.intern(&name)?;
        }
        self.add(begin, end - begin.start, event)
    }

    #[inline]
    fn add(&mut self, Begin { name, start, .. }: Begin, duration: Nanos, event: &Event<'_>) -> Result<()> {
        let state = &mut self.state;
        if duration < Nanos::ZERO {
            state.backwards += 1;
            return Ok(());
        }
        let from_origin = start - state.origin.unwrap_or_default();
        if !self.query.filter.keeps_span(b'X', &(from_origin..from_origin + duration)) {
            return Ok(());
        }
        NAMES.extend_to(&mut state.totals, name.index() + 1, Nanos::ZERO)?;
        state.totals[name.index()] = state.totals[name.index()] + duration;
        let bucket = ((duration.get() as f64).to_bits() >> DROPPED_BITS) as u32;
        let bucket = TABLE_ENTRIES.room_in(&mut state.buckets)?.entry((name, bucket)).or_default();
        *bucket = Bucket { count: bucket.count + 1, longest: bucket.longest.max(duration) };

        if state.longest.len() < self.query.longest
            || state.longest.peek().is_some_and(|last| last.0.duration < duration)
        {
            let name = state.names.get(name).to_vec();
            let pid = event.pid().into();
            let tid = event.tid().into();
            let order = Reverse(state.events);
            state.longest.push(Reverse(LongSlice { duration, order, start, name, pid, tid, thread: Vec::new() }));
            if state.longest.len() > self.query.longest {
                state.longest.pop();
            }
        }
        Ok(())
    }
}

impl State {
    fn note_flaws(&self, log: &mut Log) {
        let flaws = [
            (self.unended, "begin", "with no end"),
            (self.unbegun, "end", "with no begin"),
            (self.backwards, "slice", "of less than no time"),
            (self.untimed, "slice", "with no ts"),
        ];
        let found = flaws.iter().filter(|(count, ..)| *count > 0);
        let found = Vec::from_iter(found.map(|(count, noun, flaw)| format!("{} {flaw}", counted(count, noun))));
        if !found.is_empty() {
            log.note_at(Position::Whole, format!("left out {}", found.join(", ")));
        }
    }

    fn finish(self) -> Durations {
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
            NameRow { name: self.names.get(name).to_vec(), count, total: self.totals[name.index()], median, p99, max }
        };
        let rows = buckets.chunk_by(|a, b| a.0.0 == b.0.0).map(row).collect();
        let mut longest = Vec::from_iter(self.longest.into_sorted_vec().into_iter().map(|Reverse(slice)| slice));
        for slice in &mut longest {
            let thread = fingerprint(&[slice.pid.as_slice().into(), slice.tid.as_slice().into()]);
            slice.thread = self.thread_names.get(&thread).cloned().unwrap_or_default();
        }
        Durations {
            rows,
            longest,
            origin: self.origin.unwrap_or_default(),
            events: self.events,
            has_arguments: self.has_arguments,
        }
    }
}
