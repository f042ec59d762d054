//! The steps for `--no-merge`, which keeps no stacks and so runs them for every sample.

use super::{SampleCounts, Steps};
use crate::io::Result;
use crate::profile::{FrameId, Sample, Sink, Stack, Tables};

pub struct Streamer<S> {
    steps: Steps,
    frames: Vec<FrameId>,
    reshaped: Stack,
    pub sink: S,
    /// What the steps have let through.
    pub kept: SampleCounts,
}

impl<S> Streamer<S> {
    pub fn new(steps: Steps, sink: S) -> Streamer<S> {
        Streamer { steps, frames: Vec::new(), reshaped: Stack::default(), sink, kept: SampleCounts::default() }
    }
}

impl<S: Sink> Sink for Streamer<S> {
    fn sample(&mut self, tables: &mut Tables, stack: &Stack, sample: &Sample) -> Result<()> {
        if self.steps.is_empty() {
            self.kept.add(sample);
            return self.sink.sample(tables, stack, sample);
        }
        self.frames.clear();
        self.frames.extend(stack.frames());
        self.steps.apply(&mut tables.frames, &mut self.frames)?;
        if self.frames.is_empty() {
            return Ok(());
        }
        self.kept.add(sample);
        self.reshaped.assign(&self.frames);
        self.sink.sample(tables, &self.reshaped, sample)?;
        self.reshaped.mark_delivered();
        Ok(())
    }

    fn flush(&mut self, tables: &mut Tables) -> Result<()> {
        self.sink.flush(tables)
    }

    fn streams(&self) -> bool {
        self.sink.streams()
    }

    fn forget_ids(&mut self) {
        self.steps.forget_frames();
        self.reshaped.truncate(0);
        self.sink.forget_ids();
    }
}
