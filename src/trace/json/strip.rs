//! One pass of `trace-strip` over JSON.

use std::ops::Range;

use super::ends::Ends;
use super::memory_dumps::MemoryDumps;
use super::target::{SizeMeter, Target, Writer};
use super::{JsonEvent, Visitor, walk};
use crate::io::{Input, Log, Output, Rereadable, Result};
use crate::trace::budget::Priority;
use crate::trace::judge::{Judge, keeps_arguments};
use crate::trace::options::{KeepDumps, Outcome, Strip};
use crate::trace::prescan::Prescan;
use crate::trace::stats::Share;

/// The greatest priority that must go for the rest to fit in `most` bytes.
pub fn find_cut(
    strip: &Strip,
    trace: &Rereadable<'_>,
    prescan: &Prescan<'_>,
    most: u64,
    log: &mut Log,
) -> Result<Option<Priority>> {
    let input = &mut trace.open()?;
    let mut pass = Pass::new(strip, input, Some(prescan), SizeMeter::default());
    walk(input, &mut pass, strip.salvage, log)?;
    pass.target.cut(most, &pass.judge.stats.large_keys)
}

pub fn write(
    strip: &Strip,
    input: &mut Input,
    prescan: Option<&Prescan<'_>>,
    cut: Option<Priority>,
    output: &mut Output,
    log: &mut Log,
) -> Result<Outcome> {
    let mut pass = Pass::new(strip, input, prescan, Writer { output, cut, written: Share::default(), over_budget: 0 });
    walk(input, &mut pass, strip.salvage, log)?;
    pass.judge.stats.written = pass.target.written;
    Ok(Outcome { stats: pass.judge.stats, lost_args: pass.lost_args, cut, over_budget: pass.target.over_budget })
}

struct Pass<'a, T> {
    judge: Judge<'a>,
    target: T,
    /// Where there is a prescan, the judge pairs the ends.
    ends: Option<Ends>,
    dumps: Option<MemoryDumps>,
    drops_args: bool,
    lost_args: bool,
}

impl<'a, T> Pass<'a, T> {
    fn new(strip: &'a Strip, input: &Input, prescan: Option<&'a Prescan<'a>>, target: T) -> Pass<'a, T> {
        let dumps = match strip.keep_dumps {
            KeepDumps::Last(most) => Some(MemoryDumps::keeping(most, input.plain_file())),
            KeepDumps::All => None,
        };
        Pass {
            judge: Judge::new(strip, prescan),
            target,
            ends: prescan.is_none().then(Ends::default),
            dumps,
            drops_args: strip.drop_args,
            lost_args: false,
        }
    }
}

impl<T: Target> Visitor for Pass<'_, T> {
    #[inline(always)]
    fn event(&mut self, event: &JsonEvent<'_>) -> Result<()> {
        let fate = self.judge.fate(event)?;
        let mut text = [event.text, b""];
        if self.drops_args && !keeps_arguments(event.phase) {
            text = event.without_args();
            self.lost_args |= !text[1].is_empty();
        }
        match (&mut self.dumps, fate) {
            (Some(dumps), _) if event.phase == b'v' => dumps.add(event, fate),
            _ if let Some(ends) = self.ends.as_mut().filter(|ends| ends.concerns(event)) => {
                ends.add(event, text, fate.is_some(), &mut self.target)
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
        self.judge.stats.dropped_dumps = dumps.given_up();
        dumps.release(|text, priority| self.target.event([text, b""], priority))
    }

    fn copied_key(&mut self, key: &[u8], place: Range<u64>) {
        self.judge.stats.large_keys.add(key, place.end - place.start, place.end);
    }

    fn outside(&mut self, text: &[u8]) -> Result<()> {
        self.target.outside(text)
    }
}
