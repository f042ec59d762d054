//! One pass of `trace-strip` over a JSON trace.
//!
//! A pass sends the kept events to a `Target`: the output, or a meter that sizes the result for `--max-size`. Memory
//! dumps are held back until it is known which are the last ones.

use std::collections::VecDeque;
use std::ops::Range;

use ahash::HashSet;

use super::ends::EndFilter;
use super::{JsonEvent, Visitor, walk};
use crate::io::text::{counted, excerpt, grouped};
use crate::io::{Advice, Error, Input, Log, Output, PlainFile, Rereadable, Result, Spool};
use crate::json::text_of;
use crate::trace::Phase;
use crate::trace::budget::{Priority, SizeTable};
use crate::trace::event::{Event, fingerprint};
use crate::trace::prescan::Prescan;
use crate::trace::stats::{LargeKeys, Volume};
use crate::trace::strip::{EventFilter, KeepDumps, PassResult, StripOptions};

/// Returns the highest priority that must be dropped for the rest to fit in `limit` bytes.
pub fn find_cut(
    strip: &StripOptions,
    trace: &Rereadable<'_>,
    prescan: &Prescan<'_>,
    limit: u64,
    log: &mut Log,
) -> Result<Option<Priority>> {
    let input = &mut trace.open()?;
    let mut pass = Pass::new(strip, input, Some(prescan), SizeMeter::default());
    walk(input, &mut pass, strip.salvage, log)?;
    pass.target.cut(limit, &pass.filter.stats.large_keys)
}

pub fn write(
    strip: &StripOptions,
    input: &mut Input,
    prescan: Option<&Prescan<'_>>,
    cut: Option<Priority>,
    output: &mut Output,
    log: &mut Log,
) -> Result<PassResult> {
    let mut pass = Pass::new(strip, input, prescan, Writer { output, cut, written: Volume::default(), over_budget: 0 });
    walk(input, &mut pass, strip.salvage, log)?;
    pass.filter.stats.written = pass.target.written;
    Ok(PassResult {
        stats: pass.filter.stats,
        dropped_args: pass.dropped_args,
        cut,
        over_budget: pass.target.over_budget,
    })
}

struct Pass<'a, T> {
    filter: EventFilter<'a>,
    target: T,
    /// Decides on the end events, unless a prescan has paired them already.
    ends: Option<EndFilter>,
    dumps: Option<MemoryDumps>,
    drops_args: bool,
    dropped_args: bool,
}

impl<'a, T> Pass<'a, T> {
    fn new(strip: &'a StripOptions, input: &Input, prescan: Option<&'a Prescan<'a>>, target: T) -> Pass<'a, T> {
        let dumps = match strip.keep_dumps {
            KeepDumps::Last(limit) => Some(MemoryDumps::keeping(limit, input.plain_file())),
            KeepDumps::All => None,
        };
        Pass {
            filter: EventFilter::new(strip, prescan),
            target,
            ends: prescan.is_none().then(EndFilter::default),
            dumps,
            drops_args: strip.drop_args,
            dropped_args: false,
        }
    }
}

impl<T: Target> Visitor for Pass<'_, T> {
    #[inline(always)]
    fn event(&mut self, event: &JsonEvent<'_>) -> Result<()> {
        let priority_if_kept = self.filter.priority_if_kept(event)?;
        let mut text = [event.text, b""];
        if self.drops_args && !event.phase.needs_arguments() {
            text = event.without_args();
            self.dropped_args |= !text[1].is_empty();
        }
        match (&mut self.dumps, priority_if_kept) {
            (Some(dumps), _) if event.phase == Phase::ProcessMemoryDump => dumps.add(event, priority_if_kept),
            _ if let Some(ends) = self.ends.as_mut().filter(|ends| ends.must_see(event)) => {
                ends.add(event, text, priority_if_kept.is_some(), &mut self.target)
            }
            (_, Some(priority)) => self.target.event(text, priority),
            (_, None) => Ok(()),
        }
    }

    fn end_of_events(&mut self) -> Result<()> {
        if let Some(ends) = &mut self.ends {
            ends.release(&mut self.target)?;
        }
        let Some(dumps) = self.dumps.take() else { return Ok(()) };
        self.filter.stats.dropped_dumps = dumps.discarded();
        dumps.release(|text, priority| self.target.event([text, b""], priority))
    }

    fn copied_key(&mut self, key: &[u8], place: Range<u64>) {
        self.filter.stats.large_keys.add(key, place.end - place.start, place.end);
    }

    fn surrounding_text(&mut self, text: &[u8]) -> Result<()> {
        self.target.surrounding_text(text)
    }
}

const MAX_KEYS_NAMED: usize = 3;

/// Receives the stripped trace. An event's text comes in two parts, because its `args` may have been cut out.
pub trait Target {
    fn event(&mut self, text: [&[u8]; 2], priority: Priority) -> Result<()>;

    fn surrounding_text(&mut self, text: &[u8]) -> Result<()>;
}

pub struct Writer<'a> {
    pub output: &'a mut Output,
    /// Events of this priority or lower are dropped to meet the size limit.
    pub cut: Option<Priority>,
    pub written: Volume,
    pub over_budget: u64,
}

impl Target for Writer<'_> {
    #[inline(always)]
    fn event(&mut self, [head, tail]: [&[u8]; 2], priority: Priority) -> Result<()> {
        if self.cut.is_some_and(|cut| priority <= cut) {
            self.over_budget += 1;
            return Ok(());
        }
        if self.written.events > 0 {
            self.surrounding_text(b",")?;
        }
        self.written.events += 1;
        self.surrounding_text(head)?;
        if tail.is_empty() { Ok(()) } else { self.surrounding_text(tail) }
    }

    #[inline]
    fn surrounding_text(&mut self, text: &[u8]) -> Result<()> {
        self.written.bytes += text.len() as u64;
        self.output.write(text)
    }
}

/// Measures what `Writer` would write.
#[derive(Default)]
pub struct SizeMeter {
    /// The metadata and the text around the events, which cannot be dropped.
    fixed: Volume,
    sizes: SizeTable,
}

impl Target for SizeMeter {
    fn event(&mut self, [head, tail]: [&[u8]; 2], priority: Priority) -> Result<()> {
        let with_comma = (head.len() + tail.len() + 1) as u64;
        if priority != Priority::HIGHEST {
            return self.sizes.add(priority, with_comma);
        }
        self.fixed.events += 1;
        self.fixed.bytes += with_comma;
        Ok(())
    }

    fn surrounding_text(&mut self, text: &[u8]) -> Result<()> {
        self.fixed.bytes += text.len() as u64;
        Ok(())
    }
}

impl SizeMeter {
    pub fn cut(&mut self, limit: u64, keys: &LargeKeys) -> Result<Option<Priority>> {
        // The first event needs no comma.
        let least = self.fixed.bytes - self.fixed.events.min(1);
        if least > limit {
            let mut cause = format!("the metadata alone takes {}", counted(least, "byte"));
            for (key, bytes) in keys.of_total(least).into_iter().take(MAX_KEYS_NAMED) {
                cause += &format!(", {} of them in the key {}", grouped(bytes), excerpt(key));
            }
            let error = Error::failed(cause);
            return Err(error.advise(Advice::SizeLimitTooSmall(limit)));
        }
        self.sizes.cut(limit.saturating_add(1) - self.fixed.bytes)
    }
}

/// The spool is compacted once discarded dumps take this many bytes more than the dumps that are still held.
const MAX_WASTE: u64 = 64 << 20;

struct Dump {
    id: u64,
    events: Vec<HeldEvent>,
}

struct HeldEvent {
    /// Whether `start` is an offset in the spool. Otherwise it is one in the input file, which saves copying events
    /// that are mostly discarded.
    is_spooled: bool,
    start: u64,
    length: usize,
    priority: Priority,
}

/// Holds back the memory dumps that may turn out to be the last ones.
#[derive(Default)]
pub struct MemoryDumps {
    limit: usize,
    seen: HashSet<u64>,
    /// The detailed dumps that may be kept, oldest first. `others` has the rest in the same order.
    detailed: VecDeque<Dump>,
    others: VecDeque<Dump>,
    file: Option<PlainFile>,
    spool: Spool,
    wasted: u64,
}

impl MemoryDumps {
    pub fn keeping(limit: usize, file: Option<PlainFile>) -> MemoryDumps {
        MemoryDumps { limit, file, ..MemoryDumps::default() }
    }

    /// Holds a process's memory dump event. `priority` is `None` if the filters drop the event.
    pub fn add(&mut self, event: &JsonEvent<'_>, priority: Option<Priority>) -> Result<()> {
        let id = fingerprint(event.id());
        if self.seen.insert(id) {
            let level = event.argument(&["dumps", "level_of_detail"]).map(text_of);
            let queue = if level.as_deref() == Some(b"detailed") { &mut self.detailed } else { &mut self.others };
            queue.push_back(Dump { id, events: Vec::new() });
            self.discard_surplus()?;
        }
        let dump = self.detailed.iter_mut().rev().chain(self.others.iter_mut().rev()).find(|dump| dump.id == id);
        let (Some(dump), Some(priority)) = (dump, priority) else { return Ok(()) };
        let in_file = event.offset.filter(|_| self.file.is_some());
        let start = in_file.unwrap_or(self.spool.len());
        dump.events.push(HeldEvent { is_spooled: in_file.is_none(), start, length: event.text.len(), priority });
        if in_file.is_none() { self.spool.append(event.text) } else { Ok(()) }
    }

    fn discard_surplus(&mut self) -> Result<()> {
        let surplus = self.detailed.len().saturating_sub(self.limit);
        let room_for_others = self.limit - (self.detailed.len() - surplus);
        let other_surplus = self.others.len().saturating_sub(room_for_others);
        let discarded = self.detailed.drain(..surplus).chain(self.others.drain(..other_surplus));
        let spooled = discarded.flat_map(|dump| dump.events).filter(|event| event.is_spooled);
        self.wasted += spooled.map(|event| event.length as u64).sum::<u64>();
        if self.wasted > MAX_WASTE + (self.spool.len() - self.wasted) {
            let old = std::mem::take(&mut self.spool);
            let held = self.detailed.iter_mut().chain(&mut self.others).flat_map(|dump| &mut dump.events);
            for event in held.filter(|event| event.is_spooled) {
                let start = std::mem::replace(&mut event.start, self.spool.len());
                old.copy(start..start + event.length as u64, |text| self.spool.append(text))?;
            }
            self.wasted = 0;
        }
        Ok(())
    }

    /// Returns the number of dumps beyond the number to keep.
    pub fn discarded(&self) -> u64 {
        (self.seen.len() - self.detailed.len() - self.others.len()) as u64
    }

    /// Passes the events of the kept dumps to `emit`, the detailed dumps first.
    pub fn release(&self, mut emit: impl FnMut(&[u8], Priority) -> Result<()>) -> Result<()> {
        let mut text = Vec::new();
        for event in self.detailed.iter().chain(&self.others).flat_map(|dump| &dump.events) {
            text.resize(event.length, 0);
            match &self.file {
                Some(file) if !event.is_spooled => file.read_at(event.start, &mut text)?,
                _ => self.spool.read_at(event.start, &mut text)?,
            }
            emit(&text, event.priority)?;
        }
        Ok(())
    }
}
