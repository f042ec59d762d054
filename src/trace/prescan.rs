//! A pass ahead, for what one event cannot tell: when the trace starts, and what becomes of each begin with its end.
//!
//! What becomes of each begin with its end. That is found track by track, and asked for in file order.
//!
//! So the verdicts wait in a spool, in one list for each page of events. A page is put in order when it is reached.

use std::cell::OnceCell;

use super::Phase;
use super::event::{Event, EventVisitor};
use super::pairs::{Mark, Pair, Pairing, Payload, PayloadWords};
use super::strip::Strip;
use super::{Filter, read_events};
use crate::io::{ErrorKind, Input, Log, PackedList, Rereadable, Result, Spool};
use crate::profile::Nanos;

/// The pass is made when it is first asked for. A trace with no ends often has no need of it.
pub struct Prescan<'a> {
    trace: &'a Rereadable<'a>,
    strip: &'a Strip,
    /// It only says how strict to be, since the last pass reports.
    log: Log,
    findings: OnceCell<Findings>,
}

struct Findings {
    origin: Nanos,
    verdicts: Verdicts,
}

struct Scanner<'a> {
    filter: &'a Filter,
    origin: Origin,
    /// Counts the events as `Judge` does, which asks for verdicts by it.
    position: u64,
    pairing: Pairing<FilteredEvent>,
}

/// The pairing payload of `trace-strip`, which only needs to find an event again.
#[derive(Clone, Copy)]
pub struct FilteredEvent {
    /// The event's position in the trace, from 1.
    pub position: u64,
    /// For a begin: whether it passes the filters that do not depend on time.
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
    fn needs_owners(&self) -> bool {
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

impl EventVisitor for Scanner<'_> {
    fn needs_owners(&self) -> bool {
        self.filter.needs_owners()
    }

    #[inline]
    fn event(&mut self, event: &impl Event) -> Result<()> {
        self.position += 1;
        if self.filter.window.is_some() {
            self.origin.event(event)?;
        }
        if !event.begins() && !event.ends() {
            return Ok(());
        }
        let is_kept = event.begins() && self.filter.keeps(event, None)?;
        self.pairing.add(event, FilteredEvent { position: self.position, is_kept })
    }
}

impl Findings {
    fn read(input: &mut Input, strip: &Strip, log: &mut Log) -> Result<Findings> {
        let filter = &strip.filter;
        let mut scanner = Scanner { filter, origin: Origin::default(), position: 0, pairing: Pairing::default() };
        read_events(input, &mut scanner, strip.salvage, log)?;
        let origin = scanner.origin.0.unwrap_or_default();
        let mut verdicts = Verdicts::default();
        scanner.pairing.finish(|pair| {
            let decide = |begin: Mark<FilteredEvent>, end: Mark<FilteredEvent>| {
                let [start, stop] = [begin, end].map(|boundary| boundary.time().unwrap_or_default());
                let stays = begin.payload.is_kept && filter.keeps_span(Phase::Begin, &(start - origin..stop - origin));
                Verdict { stays, begin: begin.payload.position, length: stop - start }
            };
            match pair {
                Pair::Whole { begin, end } => {
                    let verdict = decide(begin, end);
                    // Without a filter on time, the writing pass can decide on a begin by itself.
                    if strip.needs_times() {
                        verdicts.set(begin.payload.position, verdict)?;
                    }
                    verdicts.set(end.payload.position, verdict)
                }
                // In these two cases the end belongs to another pair, and gets its decision from that one.
                Pair::Overtaken { begin, end } => verdicts.set(begin.payload.position, decide(begin, end)),
                Pair::Repeated { repeat, begin, end } => verdicts.set(repeat.payload.position, decide(begin, end)),
                Pair::Unended(_) | Pair::Unbegun(_) => Ok(()),
            }
        })?;
        verdicts.flush()?;
        Ok(Findings { origin, verdicts })
    }
}

impl<'a> Prescan<'a> {
    pub fn new(trace: &'a Rereadable<'a>, strip: &'a Strip, log: Log) -> Prescan<'a> {
        Prescan { trace, strip, log, findings: OnceCell::new() }
    }

    fn findings(&self) -> Result<&Findings> {
        if let Some(known) = self.findings.get() {
            return Ok(known);
        }
        let found =
            self.trace.open().and_then(|mut input| Findings::read(&mut input, self.strip, &mut self.log.separate()));
        // The pass that asks must not take this one's cut for its own.
        let found = found.map_err(|error| error.with_kind(ErrorKind::Failed))?;
        Ok(self.findings.get_or_init(|| found))
    }

    pub fn origin(&self) -> Result<Nanos> {
        Ok(self.findings()?.origin)
    }

    pub fn verdicts(&self) -> Result<VerdictReader<'_>> {
        Ok(self.findings()?.verdicts.reader())
    }
}

const PAGE_EVENTS: u64 = 1 << 16;

#[derive(Clone, Copy)]
pub struct Verdict {
    /// By the filters. A size limit may still drop the slice.
    pub stays: bool,
    /// The position of the begin among all events, from 1.
    pub begin: u64,
    pub length: Nanos,
}

#[derive(Default)]
pub struct Verdicts {
    pages: Vec<PackedList<3>>,
    spool: Spool,
}

impl Verdicts {
    #[inline]
    pub fn set(&mut self, position: u64, verdict: Verdict) -> Result<()> {
        let page = (position / PAGE_EVENTS) as usize;
        if page >= self.pages.len() {
            self.pages.resize_with(page + 1, PackedList::default);
        }
        let length = verdict.length.get().clamp(0, u64::MAX.into()) as u64;
        self.pages[page].push([position, verdict.begin << 1 | u64::from(verdict.stays), length], &mut self.spool)
    }

    /// To be called after the last `set`.
    pub fn flush(&mut self) -> Result<()> {
        self.pages.iter_mut().try_for_each(|page| page.flush(&mut self.spool))
    }

    pub fn reader(&self) -> VerdictReader<'_> {
        VerdictReader { verdicts: self, page: None, table: Vec::new() }
    }
}

pub struct VerdictReader<'a> {
    verdicts: &'a Verdicts,
    page: Option<u64>,
    /// For each event of the page: a record without its position, or zeros.
    table: Vec<[u64; 2]>,
}

impl VerdictReader<'_> {
    /// `None` for an event that is in no pair. It is fast for positions that come in order.
    #[inline]
    pub fn get(&mut self, position: u64) -> Result<Option<Verdict>> {
        if self.page != Some(position / PAGE_EVENTS) {
            self.turn_to(position / PAGE_EVENTS)?;
        }
        let [begin, length] = self.table[(position % PAGE_EVENTS) as usize];
        Ok((begin != 0).then(|| Verdict {
            stays: begin & 1 == 1,
            begin: begin >> 1,
            length: Nanos::new(length.into()),
        }))
    }

    #[inline(never)]
    fn turn_to(&mut self, page: u64) -> Result<()> {
        self.page = Some(page);
        self.table.clear();
        self.table.resize(PAGE_EVENTS as usize, [0; 2]);
        let Some(list) = self.verdicts.pages.get(page as usize) else { return Ok(()) };
        let mut records = list.records(&self.verdicts.spool);
        while let Some([position, rest @ ..]) = records.next()? {
            self.table[(position % PAGE_EVENTS) as usize] = rest;
        }
        Ok(())
    }
}
