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
        let mut cut = None;
        if let Some(prescan) = &prescan {
            // A pipe cannot be read ahead in the middle of a pass.
            if !source.is_regular_file() {
                prescan.origin()?;
            }
            if let Some(most) = self.max_size {
                let find_cut =
                    if perfetto::is_trace(&mut trace.open()?)? { perfetto::find_cut } else { json::find_cut };
                cut = find_cut(self, &trace, prescan, most, &mut log.separate())?;
            }
        }
        let input = &mut if needs_pairs { trace.open()? } else { trace.open_last()? };
        let write = if perfetto::is_trace(input)? { perfetto::write } else { json::write };
        let Outcome { mut stats, lost_args, cut, over_budget } =
            write(self, input, prescan.as_ref(), cut, output, log)?;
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
