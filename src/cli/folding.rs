//! The job that `stackcollapse` and `fold-filter` share. They read any profile, and write folded stacks.

use super::profiles::scale_and_trim;
use super::read_flags::ReadFlags;
use crate::io::text::counted;
use crate::io::{Log, Output, Result, Source};
use crate::profile::{ColumnId, Threshold, Weights};
use crate::read::{ReadSummary, ReportRequirements};
use crate::transform::{Merger, Steps, Streamer};
use crate::write::folded::{Columns, Order, Stream, Writer};

pub struct Folding<'a> {
    pub flags: &'a ReadFlags,
    pub steps: Steps,
    pub columns: Columns,
    pub merging: Merging,
}

pub enum Merging {
    /// All equal stacks become one line.
    All { order: Order, min: Option<Threshold> },
    /// Under `--no-merge`, the samples stay in order, and only equal stacks in a row become one line.
    Neighbours,
}

pub struct LineCounts {
    pub reading: ReadSummary,
    pub written: u64,
}

impl LineCounts {
    pub fn add_to(&self, log: &mut Log) {
        log.add_stats(format!("{}written: {}\n", self.reading, counted(self.written, "stack")).as_bytes());
    }
}

impl Folding<'_> {
    pub fn run(self, sources: &[Source], mut output: Output, log: &mut Log) -> Result<LineCounts> {
        let requirements = ReportRequirements {
            two_weights: self.columns == Columns::BeforeAndAfter,
            ..ReportRequirements::default()
        };
        let mut writer = Writer::new(&mut output, self.columns);
        let mut loader = self.flags.loader(requirements.with_steps(&self.steps))?;
        let counts = match self.merging {
            Merging::Neighbours => {
                let mut streamer = Streamer::new(self.steps, Stream::new(writer, self.flags.scale));
                let reading = loader.stream(sources, &mut streamer, log)?;
                loader.note_unused_options(log);
                LineCounts { reading, written: streamer.sink.finish(log)? }
            }
            Merging::All { order, min } => {
                let mut merger = Merger::new(self.steps, Weights::default());
                let reading = loader.merge(sources, ColumnId::MAIN, &mut merger, log)?;
                let profile = scale_and_trim(loader.finish(merger, log), self.flags.scale, min, log)?;
                writer.write_profile(&profile, order, self.flags.threads())?;
                LineCounts { reading, written: writer.finish(log) }
            }
        };
        output.finish()?;
        Ok(counts)
    }
}
