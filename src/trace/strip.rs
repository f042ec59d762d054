//! The part of `trace-strip` that does not depend on the format: its options, the order of its passes, and the decision
//! on each event.
//!
//! Most runs read the trace once. A filter may add a prescan, and a size limit adds passes that measure the result.

use std::str::FromStr;

use ahash::HashMap;

use super::Phase;
use super::budget::{Prioritizer, Priority};
use super::event::{Event, Kind, fingerprint};
use super::prescan::{DecisionReader, Prescan};
use super::{Filter, Stats, json, perfetto};
use crate::io::text::{counted, grouped};
use crate::io::{Advice, Log, Message, Output, Position, Rereadable, Result, Source};
use crate::profile::Nanos;

/// The options of `trace-strip`.
pub struct StripOptions {
    pub filter: Filter,
    pub keep_dumps: KeepDumps,
    pub drop_args: bool,
    pub max_size: Option<u64>,
    pub salvage: bool,
    /// Whether to count events by phase, category and name.
    pub breakdown: bool,
}

impl StripOptions {
    pub(super) fn needs_times(&self) -> bool {
        self.filter.needs_times() || self.max_size.is_some()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeepDumps {
    Last(usize),
    /// Keep every dump, in its original position.
    All,
}

impl FromStr for KeepDumps {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<KeepDumps, Self::Err> {
        match text {
            "all" => Ok(KeepDumps::All),
            _ => text.parse().map(KeepDumps::Last).map_err(|_| "expected a number, or all"),
        }
    }
}

/// What the pass that wrote the output has done.
pub struct PassResult {
    pub stats: Stats,
    pub dropped_args: bool,
    /// Events of this priority or lower were dropped to meet the size limit. `over_budget` is their number.
    pub cut: Option<Priority>,
    pub over_budget: u64,
}

impl StripOptions {
    pub fn run(&self, source: &Source, output: &mut Output, log: &mut Log) -> Result<Stats> {
        let trace = Rereadable::new(source);
        let needs_pairs = self.filter.could_split_pairs() || self.max_size.is_some();
        let prescan = needs_pairs.then(|| Prescan::new(&trace, self, log.separate()));
        let prescan = prescan.as_ref();
        // A pipe cannot be reopened in the middle of a pass, so its prescan must come first.
        if let Some(prescan) = prescan.filter(|_| !source.is_regular_file()) {
            prescan.origin()?;
        }
        let input = &mut if needs_pairs { trace.open()? } else { trace.open_last()? };
        let size_limit = prescan.zip(self.max_size);
        let quiet = &mut log.separate();
        let PassResult { mut stats, dropped_args, cut, over_budget } = if perfetto::is_trace(input)? {
            let cut = match size_limit {
                Some((prescan, limit)) => perfetto::find_cut(self, &trace, prescan, limit, quiet)?,
                None => None,
            };
            perfetto::write(self, input, prescan, cut, output, log)?
        } else {
            let cut = match size_limit {
                Some((prescan, limit)) => json::find_cut(self, &trace, prescan, limit, quiet)?,
                None => None,
            };
            json::write(self, input, prescan, cut, output, log)?
        };
        stats.read.bytes = input.offset() + input.buffered().len() as u64;

        if let Some(cut) = cut {
            let dropped = counted(over_budget, "event");
            let note = Message::from(Advice::SizeLimitCut { dropped, kept: grouped(stats.written.events) });
            log.note_at(Position::Whole, note.advise(&format!("the cut reached {}", cut.describe_cut())));
        } else if stats.written.events == stats.read.events && !dropped_args {
            log.note_at(Position::Whole, Message::from("nothing was removed").advise(Advice::SeeTraceSizes));
        }
        Ok(stats)
    }
}

/// Decides during one pass whether each event is kept, and how readily a size limit drops it.
pub struct EventFilter<'a> {
    filter: &'a Filter,
    prescan: Option<&'a Prescan<'a>>,
    decisions: Option<DecisionReader<'a>>,
    needs_times: bool,
    profiled_threads: HashMap<u64, Vec<u8>>,
    prioritizer: Option<Prioritizer>,
    counts_by_name: bool,
    pub stats: Stats,
}

impl<'a> EventFilter<'a> {
    pub fn new(strip: &'a StripOptions, prescan: Option<&'a Prescan<'a>>) -> EventFilter<'a> {
        EventFilter {
            filter: &strip.filter,
            prescan,
            decisions: None,
            needs_times: strip.needs_times(),
            profiled_threads: HashMap::default(),
            prioritizer: strip.max_size.map(|_| Prioritizer::default()),
            counts_by_name: strip.breakdown,
            stats: Stats::default(),
        }
    }

    /// Returns the event's priority, or `None` if it is dropped. This must be called for every event, in order. Without
    /// a prescan, an end is filtered on its own, regardless of its begin.
    #[inline(always)]
    pub fn priority_if_kept(&mut self, event: &impl Event) -> Result<Option<Priority>> {
        self.stats.read.events += 1;
        if self.counts_by_name {
            self.stats.add(event)?;
        }
        match self.prescan {
            Some(prescan) => self.priority_with_prescan(event, prescan),
            None => Ok(self.passes_filters(event)?.then_some(Priority::HIGHEST)),
        }
    }

    /// Whether the prescan has found that the next event of a protobuf trace is kept, so that it need not be decoded.
    #[inline]
    pub fn is_next_surely_kept(&mut self) -> Result<bool> {
        let Some(decisions) = self.decisions.as_mut().filter(|_| !self.needs_times) else { return Ok(false) };
        Ok(decisions.get(self.stats.read.events + 1)?.is_none_or(|decision| decision.is_kept))
    }

    /// Applies the filters that do not depend on time.
    #[inline(always)]
    fn passes_filters(&mut self, event: &impl Event) -> Result<bool> {
        if event.phase() == Phase::Sample {
            let thread = self.profiled_thread(event);
            return self.filter.keeps(event, thread.as_deref());
        }
        self.filter.keeps(event, None)
    }

    fn priority_with_prescan(&mut self, event: &impl Event, prescan: &'a Prescan<'a>) -> Result<Option<Priority>> {
        let position = self.stats.read.events;
        // The prescan has decided for whole pairs, so the patterns need not run on these events again.
        if event.ends() || event.begins() && (self.needs_times || event.is_unnestable()) {
            let decisions = match &mut self.decisions {
                Some(decisions) => decisions,
                none => none.insert(prescan.decisions()?),
            };
            if let Some(decision) = decisions.get(position)? {
                return Ok(decision.is_kept.then(|| self.priority(event, decision.length, decision.begin)));
            }
        }
        if !self.passes_filters(event)? {
            return Ok(None);
        }
        if !self.needs_times {
            return Ok(Some(Priority::HIGHEST));
        }
        let time = event.timestamp().unwrap_or_default();
        let span = match event.kind() {
            Kind::Kernel | Kind::Unknown if event.timestamp().is_none() => Nanos::SINCE_EVER..Nanos::FOREVER,
            _ if event.begins() => time..Nanos::FOREVER,
            _ if event.ends() => Nanos::SINCE_EVER..time,
            kind if kind == Kind::Kernel || event.phase() == Phase::Complete => time..time + event.duration(),
            _ => time..time,
        };
        let origin = if self.filter.window.is_some() { prescan.origin()? } else { Nanos::ZERO };
        let is_kept = self.filter.keeps_span(event.phase(), &(span.start - origin..span.end - origin));
        Ok(is_kept.then(|| self.priority(event, span.end - span.start, position)))
    }

    fn priority(&mut self, event: &impl Event, length: Nanos, position: u64) -> Priority {
        match &mut self.prioritizer {
            Some(prioritizer) => prioritizer.priority(event, length, position),
            None => Priority::HIGHEST,
        }
    }

    /// Returns the start of the time window on the trace's own clock.
    pub fn window_start(&self) -> Result<Option<Nanos>> {
        let (Some(prescan), Some(window)) = (self.prescan, self.filter.window) else { return Ok(None) };
        Ok(Some(prescan.origin()? + window.since))
    }

    /// Returns the thread that a V8 profile's event belongs to. That is the thread of the `Profile` event, although
    /// another thread writes the chunks.
    #[cold]
    fn profiled_thread(&mut self, event: &impl Event) -> Option<Vec<u8>> {
        let profile = fingerprint([event.pid(), event.id()]);
        if *event.name() == *b"Profile" {
            self.profiled_threads.insert(profile, event.tid().into_owned());
        }
        self.profiled_threads.get(&profile).cloned()
    }
}
