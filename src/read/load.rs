//! The path from any inputs to a sink, which all the profile tools share.

use super::detect::detect;
use super::{Flows, Format, Options};
use crate::io::text::counted;
use crate::io::{Error, Input, Log, Position, Result, Source};
use crate::profile::{Profile, Sink, Stacks, Threshold, Unit};
use crate::read::context::{Context, Run};
use crate::transform::Steps;

pub struct Loader {
    options: Options,
    run: Run,
    /// Some weight, in any call of `read`, came with no number of samples.
    uncounted: bool,
}

impl Loader {
    pub fn new(options: Options, steps: Steps) -> Loader {
        let mut run = Run::default();
        run.steps = steps;
        Loader { options, run, uncounted: false }
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Pushes every source into `sink`, opening one at a time.
    pub fn read(&mut self, sources: &[Source], sink: &mut dyn Sink, log: &mut Log) -> Result<Flows> {
        for source in sources {
            log.within(&source.name(), |log| self.read_input(&mut source.open()?, sink, log))?;
        }
        let flows = std::mem::take(&mut self.run.flows);
        self.uncounted |= flows.uncounted;
        if flows.read.records == 0 && flows.had_records {
            log.note("the input has no sample that counts".into());
        } else if flows.kept.records == 0 && flows.had_records {
            log.note(format!("the steps left none of the {} read", counted(flows.read.records, "stack")));
        }
        Ok(flows)
    }

    pub fn read_input(&mut self, input: &mut Input, sink: &mut dyn Sink, log: &mut Log) -> Result<()> {
        let format = match self.options.format {
            Some(format) => format,
            None => detect(input, sink.streams())?,
        };
        let mut cx = Context::new(&self.options, log, &mut self.run, sink);
        format.read_samples(input, &mut cx).map_err(|error| error.at(input.position()))?;
        cx.flush()?;
        check_found(format, input, &mut cx)
    }

    /// The profile of the stacks that were read, less those lighter than `min`.
    pub fn finish(self, mut stacks: Stacks, min: Option<Threshold>, log: &mut Log) -> Result<Profile> {
        let mut unit = if self.options.count { (!self.uncounted).then(Unit::samples) } else { self.run.unit };
        if let Some(scale) = self.options.scale {
            stacks.update(|tally| tally.scaled(scale))?;
            unit = unit.and_then(|unit| unit.scaled(scale));
        }
        if let Some(min) = min.filter(|_| !stacks.total().is_zero()) {
            stacks.drop_lighter(min)?;
            if stacks.total().is_zero() {
                log.note("--min left no stack".into());
            }
        }
        Ok(Profile { frames: self.run.frames, stacks, unit })
    }
}

/// Refuses an input with no record, and says which options it could not honour.
fn check_found(format: &Format, input: &Input, cx: &mut Context<'_>) -> Result<()> {
    let name = format.name;
    if !cx.found.records && input.offset() > 0 {
        let nothing = format!("read as {name}, this has no samples; `stackcollapse --list-formats` shows the formats");
        return Err(cx.log.first_problem().map_or_else(|| Error::failed(&nothing), |problem| problem.advise(&nothing)));
    }
    cx.run.flows.uncounted |= cx.found.uncounted;
    cx.run.flows.had_records |= input.offset() > 0;
    let ignored = [
        (cx.options.window.is_some() && !cx.found.times, "times, so --since and --until do"),
        (cx.options.metric.is_some() && !cx.found.metrics, "choice of weights, so --metric does"),
        (cx.options.count && cx.found.uncounted, "numbers of samples, so --count does"),
    ];
    for (_, what) in ignored.iter().filter(|(applies, _)| *applies) {
        cx.log.note_at(Position::Whole, &format!("this {name} input has no {what} nothing here"));
    }
    Ok(())
}
