//! An extra pass for `trace-strip`, which finds what a single event cannot tell: when the trace starts, and whether
//! each pair of a begin and an end is kept.

use std::cell::OnceCell;

use super::Phase;
use super::event::{Event, EventVisitor};
use super::pairs::{Pair, Pairing, Payload, PayloadWords, SliceBoundary};
use super::strip::StripOptions;
use super::{Filter, perfetto, read_events};
use crate::io::{ErrorKind, Input, Log, PackedList, Rereadable, Result, Spool};
use crate::profile::Nanos;

/// Makes the extra pass when a result is first asked for. A trace without end events often never needs it.
pub struct Prescan<'a> {
    trace: &'a Rereadable<'a>,
    strip: &'a StripOptions,
    /// This log only says whether to be strict. The notes come from the pass that writes the output.
    log: Log,
    result: OnceCell<PrescanResult>,
}

struct PrescanResult {
    origin: Nanos,
    decisions: PairDecisions,
}

struct PrescanVisitor<'a> {
    filter: &'a Filter,
    origin: Origin,
    /// The number of events so far. `EventFilter` counts the same way, and looks up decisions by that number.
    position: u64,
    pairing: Pairing<FilteredEvent>,
    /// Every event that may be dropped gets a decision, so that the writing pass need not decode the others.
    marks_all_dropped: bool,
    decisions: PairDecisions,
}

/// The pairing payload of `trace-strip`, which only needs to find an event again.
#[derive(Clone, Copy)]
pub struct FilteredEvent {
    /// The event's position in the trace, from 1.
    pub position: u64,
    /// Whether it passes the filters that do not depend on time. For an end, this is known only if all dropped events
    /// are marked.
    pub is_kept: bool,
}

impl Payload for FilteredEvent {
    fn to_words(self) -> PayloadWords {
        [self.position, self.is_kept.into()]
    }

    fn from_words([position, is_kept]: PayloadWords) -> FilteredEvent {
        FilteredEvent { position, is_kept: is_kept != 0 }
    }
}

/// The earliest time of any event.
#[derive(Default)]
pub struct Origin(pub Option<Nanos>);

impl EventVisitor for Origin {
    fn needs_pid_and_tid(&self) -> bool {
        false
    }

    #[inline]
    fn event(&mut self, event: &impl Event) -> Result<()> {
        if let Some(time) = event.time_for_origin()
            && self.0.is_none_or(|earliest| time < earliest)
        {
            self.0 = Some(time);
        }
        Ok(())
    }
}

impl EventVisitor for PrescanVisitor<'_> {
    fn needs_pid_and_tid(&self) -> bool {
        self.filter.needs_pid_and_tid()
    }

    #[inline]
    fn event(&mut self, event: &impl Event) -> Result<()> {
        self.position += 1;
        if self.filter.window.is_some() {
            self.origin.event(event)?;
        }
        let is_kept = (event.begins() || self.marks_all_dropped) && self.filter.keeps(event, None)?;
        // A V8 profile's event may belong to another thread than its own, which only the writing pass finds out.
        if self.marks_all_dropped && !event.ends() && (!is_kept || event.phase() == Phase::Sample) {
            self.decisions.drop_alone(self.position)?;
        }
        if !event.begins() && !event.ends() {
            return Ok(());
        }
        self.pairing.add(event, FilteredEvent { position: self.position, is_kept })
    }
}

impl PrescanResult {
    fn read(input: &mut Input, strip: &StripOptions, log: &mut Log) -> Result<PrescanResult> {
        let filter = &strip.filter;
        let marks_all_dropped = !strip.needs_times() && perfetto::is_trace(input)?;
        let mut scanner = PrescanVisitor {
            filter,
            origin: Origin::default(),
            position: 0,
            pairing: Pairing::default(),
            marks_all_dropped,
            decisions: PairDecisions::default(),
        };
        read_events(input, &mut scanner, strip.salvage, log)?;
        let origin = scanner.origin.0.unwrap_or_default();
        let mut decisions = scanner.decisions;
        scanner.pairing.finish(|pair| {
            let decide = |begin: SliceBoundary<FilteredEvent>, end: SliceBoundary<FilteredEvent>| {
                let [start, stop] = [begin, end].map(|boundary| boundary.time().unwrap_or_default());
                let is_kept =
                    begin.payload.is_kept && filter.keeps_span(Phase::Begin, &(start - origin..stop - origin));
                PairDecision { is_kept, begin: begin.payload.position, length: stop - start }
            };
            match pair {
                Pair::Matched { begin, end } => {
                    let decision = decide(begin, end);
                    // Without a filter on time, the writing pass can decide on a begin by itself.
                    if strip.needs_times() {
                        decisions.set(begin.payload.position, decision)?;
                    }
                    decisions.set(end.payload.position, decision)
                }
                // In these two cases the end belongs to another pair, and gets its decision from that one.
                Pair::ClosedByParent { begin, end } => decisions.set(begin.payload.position, decide(begin, end)),
                Pair::RepeatedBegin { repeat, begin, end } => {
                    decisions.set(repeat.payload.position, decide(begin, end))
                }
                Pair::UnmatchedEnd(end) if marks_all_dropped && !end.payload.is_kept => {
                    decisions.drop_alone(end.payload.position)
                }
                Pair::UnmatchedBegin(_) | Pair::UnmatchedEnd(_) => Ok(()),
            }
        })?;
        decisions.flush()?;
        Ok(PrescanResult { origin, decisions })
    }
}

impl<'a> Prescan<'a> {
    pub fn new(trace: &'a Rereadable<'a>, strip: &'a StripOptions, log: Log) -> Prescan<'a> {
        Prescan { trace, strip, log, result: OnceCell::new() }
    }

    fn result(&self) -> Result<&PrescanResult> {
        if let Some(known) = self.result.get() {
            return Ok(known);
        }
        let found = self
            .trace
            .open()
            .and_then(|mut input| PrescanResult::read(&mut input, self.strip, &mut self.log.separate()));
        // The calling pass must not mistake a truncation that this pass has met for one at its own position.
        let found = found.map_err(|error| error.with_kind(ErrorKind::Failed))?;
        Ok(self.result.get_or_init(|| found))
    }

    pub fn origin(&self) -> Result<Nanos> {
        Ok(self.result()?.origin)
    }

    pub fn decisions(&self) -> Result<DecisionReader<'_>> {
        Ok(self.result()?.decisions.reader())
    }
}

const PAGE_EVENTS: u64 = 1 << 16;

/// What `trace-strip` does with a begin and its end.
#[derive(Clone, Copy)]
pub struct PairDecision {
    /// Whether the filters keep the slice. A size limit may still drop it.
    pub is_kept: bool,
    /// The position of the begin among all events, from 1.
    pub begin: u64,
    pub length: Nanos,
}

/// The decisions by event position. They are made track by track but asked for in file order, so they are spooled in
/// one list for each page of events, and a page is put in order when it is reached.
#[derive(Default)]
pub struct PairDecisions {
    pages: Vec<PackedList<3>>,
    spool: Spool,
}

impl PairDecisions {
    #[inline]
    pub fn set(&mut self, position: u64, decision: PairDecision) -> Result<()> {
        let page = (position / PAGE_EVENTS) as usize;
        if page >= self.pages.len() {
            self.pages.resize_with(page + 1, PackedList::default);
        }
        let length = decision.length.get().clamp(0, u64::MAX.into()) as u64;
        self.pages[page].push([position, decision.begin << 1 | u64::from(decision.is_kept), length], &mut self.spool)
    }

    /// Marks an event as dropped, unless a later `set` gives it the decision of a pair.
    fn drop_alone(&mut self, position: u64) -> Result<()> {
        self.set(position, PairDecision { is_kept: false, begin: position, length: Nanos::ZERO })
    }

    /// Must be called after the last `set`, and before `reader`.
    pub fn flush(&mut self) -> Result<()> {
        self.pages.iter_mut().try_for_each(|page| page.flush(&mut self.spool))
    }

    pub fn reader(&self) -> DecisionReader<'_> {
        DecisionReader { decisions: self, page: None, table: Vec::new() }
    }
}

pub struct DecisionReader<'a> {
    decisions: &'a PairDecisions,
    page: Option<u64>,
    /// For each event of the current page: its record without the position, or zeros if it has none.
    table: Vec<[u64; 2]>,
}

impl DecisionReader<'_> {
    /// Returns the decision for the event at `position`, or `None` if it has none. Ascending positions are
    /// fastest.
    #[inline]
    pub fn get(&mut self, position: u64) -> Result<Option<PairDecision>> {
        if self.page != Some(position / PAGE_EVENTS) {
            self.load_page(position / PAGE_EVENTS)?;
        }
        let [begin, length] = self.table[(position % PAGE_EVENTS) as usize];
        Ok((begin != 0).then(|| PairDecision {
            is_kept: begin & 1 == 1,
            begin: begin >> 1,
            length: Nanos::new(length.into()),
        }))
    }

    #[inline(never)]
    fn load_page(&mut self, page: u64) -> Result<()> {
        self.page = Some(page);
        self.table.clear();
        self.table.resize(PAGE_EVENTS as usize, [0; 2]);
        let Some(list) = self.decisions.pages.get(page as usize) else { return Ok(()) };
        let mut records = list.records(&self.decisions.spool);
        while let Some([position, rest @ ..]) = records.next()? {
            self.table[(position % PAGE_EVENTS) as usize] = rest;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decisions_that_are_set_in_any_order_are_found_by_position() {
        let cases =
            [(3 * PAGE_EVENTS + 1, true, 9), (1, false, 0), (PAGE_EVENTS, true, 1 << 50), (PAGE_EVENTS - 1, false, 4)];
        let mut decisions = PairDecisions::default();
        for (position, is_kept, length) in cases {
            decisions.set(position, PairDecision { is_kept, begin: position, length: Nanos::new(length) }).unwrap();
        }
        decisions.flush().unwrap();
        let mut reader = decisions.reader();
        for (position, is_kept, length) in cases {
            let found = reader.get(position).unwrap().unwrap();
            assert_eq!((found.is_kept, found.begin, found.length.get()), (is_kept, position, length));
        }
        for position in [2, 2 * PAGE_EVENTS + 1, 9 * PAGE_EVENTS] {
            assert!(reader.get(position).unwrap().is_none());
        }
    }
}
