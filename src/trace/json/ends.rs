//! Decides which end events to keep when `trace-strip` has no filter, and so reads the trace only once.
//!
//! An end is dropped if its begin is a memory diagnostic, and which begin that is depends on time order. Chrome gives
//! an end the category of its begin, which settles the question at once. Any other end is ambiguous, and the output is
//! held back from there on: until the last event if the trace has diagnostics, and otherwise only for a short stretch.
//! The stretch after the first end is always held, so a small trace is paired by time alone.

use ahash::HashMap;

use super::JsonEvent;
use super::strip::Target;
use crate::io::limits::{OPEN_SLICES, TABLE_ENTRIES};
use crate::io::{PackedList, Result, Spool};
use crate::profile::Nanos;
use crate::trace::Phase;
use crate::trace::budget::Priority;
use crate::trace::event::Event;
use crate::trace::pairs::{Pair, Pairing, SliceBoundary};
use crate::trace::prescan::{FilteredEvent, PairDecision, PairDecisions};

/// The most output that is held while no diagnostic has been seen. This is little enough to need no temporary file.
const MAX_HELD_BYTES: u64 = 192 << 10;
const READ_SIZE: u64 = 64 << 10;
const NO_TIME: i64 = i64::MIN;

#[derive(Default)]
pub struct EndFilter {
    /// The number of begins and ends so far.
    position: u64,
    open: OpenBegins,
    has_ends: bool,
    has_diagnostics: bool,
    /// For each track, the latest time of the ambiguous ends that have been written.
    written_until: HashMap<u64, i64>,
    held: Option<Box<HeldOutput>>,
}

#[derive(Default)]
struct HeldOutput {
    /// The position of the end at which holding started.
    start: u64,
    /// Whether any held end has a category that does not settle whether to keep it.
    has_ambiguous_end: bool,
    /// The begins from before `start` that have ended since, with their tracks.
    earlier_begins: Vec<(u64, OpenBegin)>,
    text: Spool,
    events: PackedList<4>,
    spool: Spool,
}

#[derive(Clone, Copy)]
struct HeldEvent {
    length: u64,
    phase: Phase,
    /// Whether the event would be kept going by its own category.
    is_kept: bool,
    track: u64,
    time: i64,
}

impl HeldEvent {
    fn to_record(self) -> [u64; 4] {
        [self.length, u64::from(self.phase.letter()) << 1 | u64::from(self.is_kept), self.track, self.time as u64]
    }

    fn from_record([length, flags, track, time]: [u64; 4]) -> HeldEvent {
        HeldEvent {
            length,
            phase: Phase::from_letter((flags >> 1) as u8),
            is_kept: flags & 1 == 1,
            track,
            time: time as i64,
        }
    }
}

impl EndFilter {
    /// Whether this event must go through `add`. Any other event can be written directly.
    #[inline]
    pub fn must_see(&self, event: &JsonEvent<'_>) -> bool {
        event.phase.is_sync_boundary() || self.held.is_some()
    }

    /// Writes, drops or holds an event. `is_kept` says whether its own category keeps it.
    #[inline(never)]
    pub fn add(
        &mut self,
        event: &JsonEvent<'_>,
        text: [&[u8]; 2],
        is_kept: bool,
        target: &mut impl Target,
    ) -> Result<()> {
        let mut record = HeldEvent { length: 0, phase: event.phase, is_kept, track: 0, time: NO_TIME };
        if event.phase.is_sync_boundary() {
            record.track = event.track();
            record.time = event.timestamp().and_then(|time| time.get().try_into().ok()).unwrap_or(NO_TIME);
            self.pair_in_file_order(&mut record, event)?;
        }
        let Some(held) = &mut self.held else {
            return if record.is_kept { target.event(text, Priority::HIGHEST) } else { Ok(()) };
        };
        if record.is_kept || record.phase == Phase::End {
            record.length = (text[0].len() + text[1].len()) as u64;
            text.iter().try_for_each(|part| held.text.append(part))?;
        }
        held.events.push(record.to_record(), &mut held.spool)?;
        let must_wait = self.has_diagnostics && held.has_ambiguous_end;
        if !must_wait && held.text.len() > MAX_HELD_BYTES { self.release(target) } else { Ok(()) }
    }

    /// Tracks the open begins, and starts holding the output at an ambiguous end.
    fn pair_in_file_order(&mut self, record: &mut HeldEvent, event: &JsonEvent<'_>) -> Result<()> {
        self.position += 1;
        self.has_diagnostics |= !record.is_kept;
        if record.phase == Phase::Begin {
            // A diagnostic whose end may have been written must be kept, or that end would close another slice.
            record.is_kept =
                record.is_kept || self.written_until.get(&record.track).is_some_and(|&until| record.time < until);
            return self.open.begin(
                record.track,
                OpenBegin { position: self.position, time: record.time, is_kept: record.is_kept },
            );
        }
        let begin = self.open.end(record.track);
        let is_ambiguous = event.category().is_empty() || begin.is_some_and(|begin| begin.is_kept != record.is_kept);
        let is_first_end = !self.has_ends;
        self.has_ends = true;
        if is_first_end || is_ambiguous {
            let held =
                self.held.get_or_insert_with(|| Box::new(HeldOutput { start: self.position, ..HeldOutput::default() }));
            held.has_ambiguous_end |= is_ambiguous;
        }
        match (&mut self.held, begin) {
            (Some(held), Some(begin)) if begin.position < held.start => {
                OPEN_SLICES.push(&mut held.earlier_begins, (record.track, begin))
            }
            _ => Ok(()),
        }
    }

    /// Writes the held events that are to be kept.
    pub fn release(&mut self, target: &mut impl Target) -> Result<()> {
        let Some(mut held) = self.held.take() else { return Ok(()) };
        held.events.flush(&mut held.spool)?;
        let decisions = if self.has_diagnostics { Some(held.pair_in_time_order(&self.open)?) } else { None };
        let mut decisions = decisions.as_ref().map(PairDecisions::reader);
        let mut records = held.events.records(&held.spool);
        let (mut buffer, mut buffer_start) = (Vec::new(), 0);
        let (mut index, mut offset) = (0, 0);
        while let Some(event) = records.next()?.map(HeldEvent::from_record) {
            index += 1;
            if offset + event.length > buffer_start + buffer.len() as u64 {
                buffer_start = offset;
                buffer.resize(event.length.max(READ_SIZE).min(held.text.len() - offset) as usize, 0);
                held.text.read_at(offset, &mut buffer)?;
            }
            let text = &buffer[(offset - buffer_start) as usize..][..event.length as usize];
            offset += event.length;
            let mut is_kept = event.is_kept;
            if event.phase == Phase::End {
                if held.has_ambiguous_end {
                    let until =
                        TABLE_ENTRIES.reserve_entry(&mut self.written_until)?.entry(event.track).or_insert(NO_TIME);
                    *until = event.time.max(*until);
                }
                if let Some(decisions) = &mut decisions
                    && let Some(decision) = decisions.get(index)?
                {
                    is_kept = decision.is_kept;
                }
            }
            if is_kept {
                target.event([text, b""], Priority::HIGHEST)?;
            }
        }
        Ok(())
    }
}

impl HeldOutput {
    /// Decides on each held end that has a begin. The decisions are keyed by position among the held events, from 1.
    fn pair_in_time_order(&mut self, open: &OpenBegins) -> Result<PairDecisions> {
        let mut pairing = Pairing::default();
        let mut add = |track: u64, time: i64, is_begin: bool, event: FilteredEvent| {
            let time = (time != NO_TIME).then(|| Nanos::new(time.into()));
            pairing.add_boundary(track, false, SliceBoundary::new(time, is_begin, event))
        };
        self.earlier_begins.extend(open.iter().filter(|(_, begin)| begin.position < self.start));
        self.earlier_begins.sort_unstable_by_key(|(_, begin)| begin.position);
        for &(track, begin) in &self.earlier_begins {
            add(track, begin.time, true, FilteredEvent { position: 0, is_kept: begin.is_kept })?;
        }
        let mut records = self.events.records(&self.spool);
        let mut index = 0;
        while let Some(event) = records.next()?.map(HeldEvent::from_record) {
            index += 1;
            if event.phase.is_sync_boundary() {
                let payload = FilteredEvent { position: index, is_kept: event.is_kept };
                add(event.track, event.time, event.phase == Phase::Begin, payload)?;
            }
        }
        let mut decisions = PairDecisions::default();
        pairing.finish(|pair| {
            let Pair::Matched { begin, end } = pair else { return Ok(()) };
            let index = end.payload.position;
            decisions.set(index, PairDecision { is_kept: begin.payload.is_kept, begin: index, length: Nanos::ZERO })
        })?;
        decisions.flush()?;
        Ok(decisions)
    }
}

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
pub struct OpenBegin {
    pub position: u64,
    pub time: i64,
    pub is_kept: bool,
}

/// A stack of open begins for each track, in file order. All stacks share one vector, as linked lists.
pub struct OpenBegins {
    /// The slot of the latest begin, by track.
    latest: HashMap<u64, u32>,
    /// Each slot links to the previous begin on its track. A free slot links to the next free one.
    slots: Vec<(OpenBegin, u32)>,
    free: u32,
}

impl Default for OpenBegins {
    fn default() -> Self {
        OpenBegins { latest: HashMap::default(), slots: Vec::new(), free: NONE }
    }
}

impl OpenBegins {
    pub fn begin(&mut self, key: u64, begin: OpenBegin) -> Result<()> {
        if self.free == NONE {
            self.free = self.slots.len() as u32;
            OPEN_SLICES.push(&mut self.slots, (begin, NONE))?;
        }
        let slot = self.free;
        let earlier = OPEN_SLICES.reserve_entry(&mut self.latest)?.insert(key, slot);
        self.free = self.slots[slot as usize].1;
        self.slots[slot as usize] = (begin, earlier.unwrap_or(NONE));
        Ok(())
    }

    /// Removes and returns the latest begin on a track.
    pub fn end(&mut self, key: u64) -> Option<OpenBegin> {
        let slot = self.latest.remove(&key)?;
        let (begin, earlier) = std::mem::replace(&mut self.slots[slot as usize], (OpenBegin::default(), self.free));
        if earlier != NONE {
            self.latest.insert(key, earlier);
        }
        self.free = slot;
        Some(begin)
    }

    /// Returns each open begin with its track, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (u64, OpenBegin)> {
        self.latest.iter().flat_map(|(&key, &latest)| {
            let slots = std::iter::successors(self.slots.get(latest as usize), |&&(_, earlier)| {
                self.slots.get(earlier as usize)
            });
            slots.map(move |&(begin, _)| (key, begin))
        })
    }
}
