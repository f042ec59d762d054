//! Each event's fate in one pass of `trace-strip`: whether it stays, and how readily a size limit drops it.

use ahash::HashMap;

use super::budget::{Prioritizer, Priority};
use super::event::{Event, Kind, fingerprint};
use super::pairs::OpenBegins;
use super::prescan::{Partner, Prescan};
use super::{Filter, Stats};
use crate::io::Result;
use crate::profile::Nanos;

pub struct Judge<'a> {
    filter: &'a Filter,
    prescan: Option<&'a Prescan<'a>>,
    partners: Option<Box<dyn Iterator<Item = Result<Option<Partner>>> + 'a>>,
    /// The begins whose partners have been of no interest, since the last that was.
    passed_over: usize,
    /// With no prescan, only the default rule can drop a begin. This says whether each open one stayed.
    open: OpenBegins<bool>,
    profiled_threads: HashMap<u64, Vec<u8>>,
    prioritizer: Option<Prioritizer>,
    counts_by_name: bool,
    pub stats: Stats,
}

impl<'a> Judge<'a> {
    pub fn new(
        filter: &'a Filter,
        prescan: Option<&'a Prescan<'a>>,
        has_budget: bool,
        counts_by_name: bool,
    ) -> Judge<'a> {
        Judge {
            filter,
            prescan,
            partners: None,
            passed_over: 0,
            open: OpenBegins::default(),
            profiled_threads: HashMap::default(),
            prioritizer: has_budget.then(Prioritizer::default),
            counts_by_name,
            stats: Stats::default(),
        }
    }

    /// The event's priority, if it stays. It must be given every event, in order.
    #[inline(always)]
    pub fn fate(&mut self, event: &impl Event) -> Result<Option<Priority>> {
        self.stats.read.events += 1;
        if self.counts_by_name {
            self.stats.add(event)?;
        }
        let thread = if event.phase() == b'P' { self.profiled_thread(event) } else { None };
        let mut passes = self.filter.keeps(event, thread.as_deref())?;
        if let Some(prescan) = self.prescan {
            return self.fate_in_time(event, passes, prescan);
        }
        match event.phase() {
            b'B' => self.open.begin(event.track(), passes)?,
            b'E' => passes = self.open.end(event.track()).unwrap_or(passes),
            _ => {}
        }
        Ok(passes.then_some(Priority::HIGHEST))
    }

    fn fate_in_time(
        &mut self,
        event: &impl Event,
        mut passes: bool,
        prescan: &'a Prescan<'a>,
    ) -> Result<Option<Priority>> {
        let mut position = self.stats.read.events;
        let needs_times = self.filter.needs_times() || self.prioritizer.is_some();
        let time = needs_times.then(|| event.timestamp()).flatten().unwrap_or_default();
        let origin = if self.filter.window.is_some() { prescan.origin()? } else { Nanos::ZERO };
        let mut partner = None;
        if event.ends() || event.begins() && needs_times {
            let partners = match &mut self.partners {
                Some(partners) => partners,
                none => none.insert(Box::new(prescan.partners()?)),
            };
            for _ in 0..=std::mem::take(&mut self.passed_over) {
                partner = partners.next().transpose()?.flatten();
            }
        } else {
            self.passed_over += usize::from(event.begins());
        }
        let span = match partner {
            _ if event.kind() != Kind::Event && event.timestamp().is_none() => Nanos::SINCE_EVER..Nanos::FOREVER,
            _ if event.begins() => time..partner.map_or(Nanos::FOREVER, |end| end.time),
            Some(begin) => {
                passes = begin.passes;
                position = begin.position;
                begin.time..time
            }
            None if event.ends() => Nanos::SINCE_EVER..time,
            None if event.phase() == b'X' || event.kind() == Kind::Bulk => time..time + event.duration(),
            None => time..time,
        };
        if !passes || !self.filter.keeps_span(event.phase(), &(span.start - origin..span.end - origin)) {
            return Ok(None);
        }
        let priority = self.prioritizer.as_mut().map(|it| it.priority(event, span.end - span.start, position));
        Ok(Some(priority.unwrap_or(Priority::HIGHEST)))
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
