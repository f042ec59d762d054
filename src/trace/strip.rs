//! `trace-strip`'s passes over a trace: one in most cases, and up to two more for the flags that need them.

use std::ops::Range;

use super::budget::{Appraiser, Worth};
use super::memory_dumps::MemoryDumps;
use super::pairs::OpenBegins;
use super::survey::Survey;
use super::target::{Scales, Target, Writer};
use super::{Event, Filter, KeepDumps, Share, Stats, Visitor, walk};
use crate::io::text::{counted, grouped};
use crate::io::{Input, Log, Output, Replay, Result, Source, Spot};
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
        let mut replay = Replay::new(source);
        // Only the last pass reports, but a strict run should stop at the first.
        let mut early_log = log.muted();
        let mut survey = None;
        if self.filter.needs_times() || self.max_size.is_some() {
            walk(&mut replay.open()?, survey.insert(Survey::default()), self.salvage, &mut early_log)?;
        }
        let mut writer = Writer { output, cut: None, written: Share::default(), over_budget: 0 };
        if let Some(most) = self.max_size {
            let mut scales = Scales::default();
            self.pass(&mut replay.open()?, survey.as_ref(), &mut scales, &mut early_log)?;
            writer.cut = scales.cut(most)?;
        }

        let (mut stats, lost_args) = self.pass(&mut replay.open_last()?, survey.as_ref(), &mut writer, log)?;
        stats.written = writer.written;
        if let Some(cut) = writer.cut {
            let (dropped, kept) = (counted(writer.over_budget, "event"), grouped(writer.written.events));
            log.note_at(
                Spot::Whole,
                &format!("--max-size dropped {dropped} and kept {kept}; the cut reached {}", cut.describe_cut()),
            );
        } else if stats.written.events == stats.read.events && !lost_args {
            let advice = "nothing was removed; --stats shows what takes the bytes, and --max-size cuts to a size";
            log.note_at(Spot::Whole, advice);
        }
        Ok(stats)
    }

    /// Sends what the filters keep to `target`. Also gives whether any event lost its arguments.
    fn pass(
        &self,
        input: &mut Input,
        survey: Option<&Survey>,
        target: &mut impl Target,
        log: &mut Log,
    ) -> Result<(Stats, bool)> {
        let mut pass = Pass {
            strip: self,
            target,
            origin: survey.map(Survey::origin),
            ends: Box::new(survey.into_iter().flat_map(Survey::ends)),
            pairs_async: survey.is_some() || self.filter.could_part_async_pairs(),
            open: OpenBegins::default(),
            appraiser: self.max_size.map(|_| Appraiser::default()),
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
    /// Following `b` and `e` takes memory for each that is open, so it is done only where needed.
    pairs_async: bool,
    /// Each open begin's worth, or `None` if it was dropped.
    open: OpenBegins<Option<Worth>>,
    appraiser: Option<Appraiser>,
    dumps: Option<MemoryDumps>,
    stats: Stats,
    lost_args: bool,
}

impl<T: Target> Pass<'_, T> {
    /// The event's worth, if it stays.
    #[inline]
    fn judge(&mut self, event: &Event<'_>) -> Result<Option<Worth>> {
        let Some(origin) = self.origin else {
            return Ok(self.strip.filter.keeps(event)?.then_some(Worth::PRICELESS));
        };
        let span = self.span(event)?;
        let from_origin = span.start - origin..span.end - origin;
        let stays = self.strip.filter.keeps_span(event.phase, &from_origin) && self.strip.filter.keeps(event)?;
        let appraiser = self.appraiser.as_mut();
        Ok(stays.then(|| appraiser.map_or(Worth::PRICELESS, |appraiser| appraiser.worth(event, span.end - span.start))))
    }

    fn span(&mut self, event: &Event<'_>) -> Result<Range<Nanos>> {
        let time = event.timestamp().unwrap_or_default();
        Ok(match event.phase {
            b'X' => time..time + event.duration(),
            b'B' | b'b' => time..self.ends.next().transpose()?.unwrap_or(Nanos::FOREVER),
            // An end is judged on its own only if it has no begin.
            b'E' | b'e' => Nanos::SINCE_EVER..time,
            _ => time..time,
        })
    }
}

impl<T: Target> Visitor for Pass<'_, T> {
    #[inline]
    fn event(&mut self, event: &Event<'_>) -> Result<()> {
        self.stats.read.events += 1;
        if self.strip.breakdown {
            self.stats.add(event);
        }
        let (phase, pairs_async) = (event.phase, self.pairs_async);
        let begins_fate = if phase == b'E' || phase == b'e' && pairs_async { self.open.end(event) } else { None };
        let fate = match begins_fate {
            Some(fate) => fate,
            None => self.judge(event)?,
        };
        if phase == b'B' || phase == b'b' && pairs_async {
            self.open.begin(event, fate);
        }

        let mut text = [event.text, b""];
        if self.strip.drop_args && !matches!(phase, b'M' | b'C' | b'v' | b'V' | b'P') {
            text = event.without_args();
            self.lost_args |= !text[1].is_empty();
        }
        match (&mut self.dumps, fate) {
            (Some(dumps), _) if phase == b'v' => dumps.add(event, fate.map(|worth| (event.text, worth))),
            (_, Some(worth)) => self.target.event(text, worth),
            (_, None) => Ok(()),
        }
    }

    fn end_of_events(&mut self) -> Result<()> {
        self.dumps.take().map_or(Ok(()), |dumps| dumps.release(|text, worth| self.target.event([text, b""], worth)))
    }

    fn outside(&mut self, text: &[u8]) -> Result<()> {
        self.target.outside(text)
    }
}
