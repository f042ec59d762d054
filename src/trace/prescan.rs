//! A pass ahead, for what one event cannot tell: when the trace starts, and what each begin and end is paired with.

use std::cell::OnceCell;

use super::event::{Event, EventVisitor};
use super::pairs::{Mark, Pair, Pairing};
use super::{Filter, read_events};
use crate::io::{Column, ErrorKind, Input, Log, Rereadable, Result, Sorter};
use crate::profile::Nanos;

/// What a begin or an end needs to know of the other.
#[derive(Clone, Copy)]
pub struct Partner {
    pub time: Nanos,
    /// Among all events, from 1.
    pub position: u64,
    /// For a begin: whether the filters on all but times keep it.
    pub passes: bool,
}

/// The pass is made when it is first asked for. A trace with no ends often has no need of it.
pub struct Prescan<'a> {
    findings: OnceCell<Findings>,
    scan: Box<dyn Fn() -> Result<Findings> + 'a>,
}

struct Findings {
    origin: Nanos,
    /// By mark: the time and the tag of its partner, or zeros.
    partners: Column<24>,
}

struct Scanner<'a> {
    filter: &'a Filter,
    origin: Origin,
    position: u64,
    pairing: Pairing,
}

/// The earliest time of any event.
#[derive(Default)]
pub struct Origin(pub Option<Nanos>);

impl EventVisitor for Origin {
    #[inline]
    fn event(&mut self, event: &impl Event) -> Result<()> {
        self.0 = self.0.into_iter().chain(event.time_for_origin()).min();
        Ok(())
    }
}

impl EventVisitor for Scanner<'_> {
    #[inline]
    fn event(&mut self, event: &impl Event) -> Result<()> {
        self.position += 1;
        if self.filter.window.is_some() {
            self.origin.event(event)?;
        }
        if !event.begins() && !event.ends() {
            return Ok(());
        }
        let passes = event.begins() && self.filter.keeps(event, None)?;
        self.pairing.add(event, self.position << 1 | u64::from(passes), None)
    }
}

impl Findings {
    fn read(input: &mut Input, filter: &Filter, salvage: bool, log: &mut Log) -> Result<Findings> {
        let mut scanner = Scanner { filter, origin: Origin::default(), position: 0, pairing: Pairing::default() };
        read_events(input, &mut scanner, salvage, log)?;
        let mut by_mark = Sorter::default();
        let mut link = |mark: Mark, partner: Mark| {
            let mut record = [0; 40];
            record[..16].copy_from_slice(&i128::from(mark.number).to_ne_bytes());
            record[16..32].copy_from_slice(&partner.time.to_bytes());
            record[32..].copy_from_slice(&partner.tag.to_ne_bytes());
            by_mark.push(record)
        };
        scanner.pairing.finish(|pair| match pair {
            Pair::Whole { begin, end } => link(begin, end).and_then(|()| link(end, begin)),
            Pair::Unended(_) | Pair::Unbegun(_) => Ok(()),
        })?;
        let mut partners = Column::default();
        by_mark.finish(|record| {
            let number = i128::from_ne_bytes(record.as_chunks().0[0]);
            while i128::from(partners.len()) < number {
                partners.push([0; _])?;
            }
            partners.push(record.as_rchunks().1[0])
        })?;
        Ok(Findings { origin: scanner.origin.0.unwrap_or_default(), partners })
    }
}

impl<'a> Prescan<'a> {
    /// `log` only says how strict to be, since the last pass reports.
    pub fn new(trace: &'a Rereadable<'_>, filter: &'a Filter, salvage: bool, log: Log) -> Prescan<'a> {
        let scan = move || Findings::read(&mut trace.open()?, filter, salvage, &mut log.separate());
        Prescan { findings: OnceCell::new(), scan: Box::new(scan) }
    }

    fn findings(&self) -> Result<&Findings> {
        if let Some(known) = self.findings.get() {
            return Ok(known);
        }
        // The pass that asks must not take this one's cut for its own.
        let found = (self.scan)().map_err(|error| error.with_kind(ErrorKind::Failed))?;
        Ok(self.findings.get_or_init(|| found))
    }

    pub fn origin(&self) -> Result<Nanos> {
        Ok(self.findings()?.origin)
    }

    /// For each begin and end in file order. It may stop early, where the rest have none.
    pub fn partners(&self) -> Result<impl Iterator<Item = Result<Option<Partner>>> + '_> {
        Ok(self.findings()?.partners.iter().map(|record| {
            let record = record?;
            let time = Nanos::from_bytes(record.as_chunks().0[0]);
            let tag = u64::from_ne_bytes(record.as_chunks().0[2]);
            Ok((tag != 0).then_some(Partner { time, position: tag >> 1, passes: tag & 1 == 1 }))
        }))
    }
}
