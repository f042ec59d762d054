//! Each event's fate in one pass of `trace-strip`: whether it stays, and how readily a size limit drops it.

use ahash::HashMap;

use super::budget::{Prioritizer, Priority};
use super::event::{Event, Kind, fingerprint};
use super::options::Strip;
use super::prescan::Prescan;
use super::verdicts::VerdictReader;
use super::{Filter, Stats};
use crate::io::Result;
use crate::profile::Nanos;

pub struct Judge<'a> {
    filter: &'a Filter,
    prescan: Option<&'a Prescan<'a>>,
    verdicts: Option<VerdictReader<'a>>,
    needs_times: bool,
    profiled_threads: HashMap<u64, Vec<u8>>,
    prioritizer: Option<Prioritizer>,
    counts_by_name: bool,
    pub stats: Stats,
}

impl<'a> Judge<'a> {
    pub fn new(strip: &'a Strip, prescan: Option<&'a Prescan<'a>>) -> Judge<'a> {
        Judge {
            filter: &strip.filter,
            prescan,
            verdicts: None,
            needs_times: strip.needs_times(),
            profiled_threads: HashMap::default(),
            prioritizer: strip.max_size.map(|_| Prioritizer::default()),
            counts_by_name: strip.breakdown,
            stats: Stats::default(),
        }
    }

    /// The event's priority, if it stays. It must be given every event, in order. With no prescan, an end is judged
    /// by itself.
    #[inline(always)]
    pub fn fate(&mut self, event: &impl Event) -> Result<Option<Priority>> {
        self.stats.read.events += 1;
        if self.counts_by_name {
            self.stats.add(event)?;
        }
        let thread = if event.phase() == b'P' { self.profiled_thread(event) } else { None };
        let passes = self.filter.keeps(event, thread.as_deref())?;
        if let Some(prescan) = self.prescan {
            return self.fate_in_time(event, passes, prescan);
        }
        Ok(passes.then_some(Priority::HIGHEST))
    }

    fn fate_in_time(&mut self, event: &impl Event, passes: bool, prescan: &'a Prescan<'a>) -> Result<Option<Priority>> {
        let position = self.stats.read.events;
        if event.ends() || event.begins() && (self.needs_times || event.is_unnestable()) {
            let verdicts = match &mut self.verdicts {
                Some(verdicts) => verdicts,
                none => none.insert(prescan.verdicts()?),
            };
            if let Some(verdict) = verdicts.get(position)? {
                return Ok(verdict.stays.then(|| self.priority(event, verdict.length, verdict.begin)));
            }
        }
        if !passes || !self.needs_times {
            return Ok(passes.then_some(Priority::HIGHEST));
        }
        let time = event.timestamp().unwrap_or_default();
        let span = match event.kind() {
            Kind::Bulk | Kind::Unknown if event.timestamp().is_none() => Nanos::SINCE_EVER..Nanos::FOREVER,
            _ if event.begins() => time..Nanos::FOREVER,
            _ if event.ends() => Nanos::SINCE_EVER..time,
            kind if kind == Kind::Bulk || event.phase() == b'X' => time..time + event.duration(),
            _ => time..time,
        };
        let origin = if self.filter.window.is_some() { prescan.origin()? } else { Nanos::ZERO };
        let stays = self.filter.keeps_span(event.phase(), &(span.start - origin..span.end - origin));
        Ok(stays.then(|| self.priority(event, span.end - span.start, position)))
    }

    fn priority(&mut self, event: &impl Event, length: Nanos, position: u64) -> Priority {
        self.prioritizer.as_mut().map_or(Priority::HIGHEST, |it| it.priority(event, length, position))
    }

    /// When the window starts, by the trace's own clock.
    pub fn window_start(&self) -> Result<Option<Nanos>> {
        self.prescan.zip(self.filter.window).map(|(prescan, window)| Ok(prescan.origin()? + window.since)).transpose()
    }

    /// A V8 profile belongs to the thread of its `Profile` event. Another thread writes its chunks.
    #[cold]
    fn profiled_thread(&mut self, event: &impl Event) -> Option<Vec<u8>> {
        let profile = fingerprint([event.pid(), event.id()]);
        if *event.name() == *b"Profile" {
            self.profiled_threads.insert(profile, event.tid().into_owned());
        }
        self.profiled_threads.get(&profile).cloned()
    }
}

/// Whether `--drop-args` leaves the arguments of an event of this phase, since they are all that it has.
pub fn keeps_arguments(phase: u8) -> bool {
    matches!(phase, b'M' | b'C' | b'v' | b'V' | b'P')
}
