//! `trace-strip`'s passes over a trace: one in most cases, and more for the flags that need them.

use super::options::{Outcome, Strip};
use super::prescan::Prescan;
use super::{Stats, json, perfetto};
use crate::io::text::{counted, grouped};
use crate::io::{Advice, Log, Message, Output, Position, Rereadable, Result, Source};

impl Strip {
    pub fn run(&self, source: &Source, output: &mut Output, log: &mut Log) -> Result<Stats> {
        let trace = Rereadable::new(source);
        let needs_pairs = self.filter.could_part_pairs() || self.max_size.is_some();
        let prescan = needs_pairs.then(|| Prescan::new(&trace, self, log.separate()));
        let prescan = prescan.as_ref();
        // A pipe cannot be read ahead in the middle of a pass.
        if let Some(prescan) = prescan.filter(|_| !source.is_regular_file()) {
            prescan.origin()?;
        }
        let input = &mut if needs_pairs { trace.open()? } else { trace.open_last()? };
        let limit = prescan.zip(self.max_size);
        let quiet = &mut log.separate();
        let Outcome { mut stats, lost_args, cut, over_budget } = if perfetto::is_trace(input)? {
            let cut =
                limit.map_or(Ok(None), |(prescan, most)| perfetto::find_cut(self, &trace, prescan, most, quiet))?;
            perfetto::write(self, input, prescan, cut, output, log)?
        } else {
            let cut = limit.map_or(Ok(None), |(prescan, most)| json::find_cut(self, &trace, prescan, most, quiet))?;
            json::write(self, input, prescan, cut, output, log)?
        };
        stats.read.bytes = input.offset() + input.buffered().len() as u64;

        if let Some(cut) = cut {
            let dropped = counted(over_budget, "event");
            let note = Message::from(Advice::SizeLimitCut { dropped, kept: grouped(stats.written.events) });
            log.note_at(Position::Whole, note.advise(&format!("the cut reached {}", cut.describe_cut())));
        } else if stats.written.events == stats.read.events && !lost_args {
            log.note_at(Position::Whole, Message::from("nothing was removed").advise(Advice::SeeTraceSizes));
        }
        Ok(stats)
    }
}
