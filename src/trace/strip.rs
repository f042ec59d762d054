//! `trace-strip`'s passes over a trace: one in most cases, and up to two more for the flags that need them.

use std::ops::Range;

use ahash::HashMap;

use super::budget::{Prioritizer, Priority, fingerprint};
use super::memory_dumps::MemoryDumps;
use super::pairs::OpenBegins;
use super::prescan::Prescan;
use super::target::{SizeMeter, Target, Writer};
use super::{Event, Filter, KeepDumps, Share, Stats, Visitor, walk};
use crate::io::text::{counted, grouped};
use crate::io::{Advice, Input, Log, Message, Output, Position, Rereadable, Result, Source};
use crate::profile::Nanos;

pub struct Strip {
    pub filter: Filter,
    pub keep_dumps: KeepDumps,
    pub drop_args: bool,
    pub max_size: Option<u64>,
    pub salvage: bool,
    /// Count events by phase, category and name.
    pub breakdown: bool,
}

impl Strip {
    pub fn run(&self, source: &Source, output: &mut Output, log: &mut Log) -> Result<Stats> {
        let mut trace = Rereadable::new(source);
        // Only the last pass reports, but a strict run should stop at the first.
        let mut early_log = log.separate();
        let mut prescan = None;
        if self.filter.needs_times() || self.max_size.is_some() {
            walk(&mut trace.open()?, prescan.insert(Prescan::default()), self.salvage, &mut early_log)?;
        }
        let mut writer = Writer { output, cut: None, written: Share::default(), over_budget: 0 };
        if let Some(most) = self.max_size {
            let mut meter = SizeMeter::default();
            self.pass(&mut trace.open()?, prescan.as_ref(), &mut meter, &mut early_log)?;
            writer.cut = meter.cut(most)?;
        }

        let (mut stats, lost_args) = self.pass(&mut trace.open_last()?, prescan.as_ref(), &mut writer, log)?;
        stats.written = writer.written;
        if let Some(cut) = writer.cut {
            let dropped = counted(writer.over_budget, "event");
            let kept = grouped(writer.written.events);
            let note = Message::from(Advice::SizeLimitCut { dropped, kept });
            log.note_at(Position::Whole, note.advise(&format!("the cut reached {}", cut.describe_cut())));
        } else if stats.written.events == stats.read.events && !lost_args {
            log.note_at(Position::Whole, Message::from("nothing was removed").advise(Advice::SeeTraceSizes));
        }
        Ok(stats)
    }

    /// Sends what the filters keep to `target`. Also gives whether any event lost its arguments.
    fn pass(
        &self,
        input: &mut Input,
        prescan: Option<&Prescan>,
        target: &mut impl Target,
        log: &mut Log,
    ) -> Result<(Stats, bool)> {
        let mut pass = Pass {
            strip: self,
            target,
            origin: prescan.map(Prescan::origin),
            ends: Box::new(prescan.into_iter().flat_map(Prescan::ends)),
            pairs_async: prescan.is_some() || self.filter.could_part_async_pairs(),
            open: OpenBegins::default(),
            profiled_threads: HashMap::default(),
            prioritizer: self.max_size.map(|_| Prioritizer::default()),
            dumps: match self.keep_dumps {
                KeepDumps::Last(most) => Some(MemoryDumps::keeping(most)),
                KeepDumps::All => None,
            },
            stats: Stats::default(),
            lost_args: false,
        };
        walk(input, &mut pass, self.salvage, log)?;
        pass.stats.read.bytes = input.offset() + input.buffered().len() as u64;
        Ok((pass.stats, pass.lost_args))
    }
}

struct Pass<'a, T> {
    strip: &'a Strip,
    target: &'a mut T,
    /// `None` where times do not matter.
    origin: Option<Nanos>,
    ends: Box<dyn Iterator<Item = Result<Nanos>> + 'a>,
    /// Following async slices takes memory for each that is open, so it is done only where needed.
    pairs_async: bool,
    /// Each open begin's priority, or `None` if it was dropped.
    open: OpenBegins<Option<Priority>>,
    profiled_threads: HashMap<u64, Vec<u8>>,
    prioritizer: Option<Prioritizer>,
    dumps: Option<MemoryDumps>,
    stats: Stats,
    lost_args: bool,
}

impl<T: Target> Pass<'_, T> {
    /// The event's priority, if it stays.
    #[inline]
    fn judge(&mut self, event: &Event<'_>) -> Result<Option<Priority>> {
        let thread = if event.phase == b'P' { self.profiled_thread(event) } else { None };
        let passes = self.strip.filter.keeps(event, thread.as_deref())?;
        let Some(origin) = self.origin else {
            return Ok(passes.then_some(Priority::HIGHEST));
        };
        let span = self.span(event)?;
        let from_origin = span.start - origin..span.end - origin;
        let stays = passes && self.strip.filter.keeps_span(event.phase, &from_origin);
        let prioritizer = self.prioritizer.as_mut();
        Ok(stays.then(|| {
            prioritizer.map_or(Priority::HIGHEST, |prioritizer| prioritizer.priority(event, span.end - span.start))
        }))
    }

    /// A V8 profile belongs to the thread of its `Profile` event. Another thread writes its chunks.
    #[cold]
    fn profiled_thread(&mut self, event: &Event<'_>) -> Option<Vec<u8>> {
        let profile = fingerprint(&[event.pid(), event.id()]);
        if *event.name() == *b"Profile" {
            self.profiled_threads.insert(profile, event.tid().into_owned());
        }
        self.profiled_threads.get(&profile).cloned()
    }

    fn span(&mut self, event: &Event<'_>) -> Result<Range<Nanos>> {
        let time = event.timestamp().unwrap_or_default();
        Ok(match event.phase {
            b'X' => time..time + event.duration(),
            b'B' | b'b' | b'S' => time..self.ends.next().transpose()?.unwrap_or(Nanos::FOREVER),
            // An end is judged on its own only if it has no begin.
            b'E' | b'e' | b'F' => Nanos::SINCE_EVER..time,
            _ => time..time,
        })
    }
}

impl<T: Target> Visitor for Pass<'_, T> {
    #[inline]
    fn event(&mut self, event: &Event<'_>) -> Result<()> {
        self.stats.read.events += 1;
        if self.strip.breakdown {
            self.stats.add(event)?;
        }
        let phase = event.phase;
        let pairs_async = self.pairs_async;
        let begins_fate = if phase == b'E' || event.ends_async() && pairs_async { self.open.end(event) } else { None };
        let fate = match begins_fate {
            Some(fate) => fate,
            None => self.judge(event)?,
        };
        if phase == b'B' || event.begins_async() && pairs_async {
            self.open.begin(event, fate)?;
        }

        let mut text = [event.text, b""];
        if self.strip.drop_args && !matches!(phase, b'M' | b'C' | b'v' | b'V' | b'P') {
            text = event.without_args();
            self.lost_args |= !text[1].is_empty();
        }
        match (&mut self.dumps, fate) {
            (Some(dumps), _) if phase == b'v' => dumps.add(event, fate.map(|priority| (event.text, priority))),
            (_, Some(priority)) => self.target.event(text, priority),
            (_, None) => Ok(()),
        }
    }

    fn end_of_events(&mut self) -> Result<()> {
        self.dumps
            .take()
            .map_or(Ok(()), |dumps| dumps.release(|text, priority| self.target.event([text, b""], priority)))
    }

    fn outside(&mut self, text: &[u8]) -> Result<()> {
        self.target.outside(text)
    }
}
