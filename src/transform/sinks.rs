//! `Streamer`, the sink for `--no-merge`, which keeps no stacks and so runs the steps for every sample. Both it and
//! `Merger` count the samples that the steps let through.

use std::fmt;

use super::Steps;
use crate::io::Result;
use crate::io::text::{counted, grouped};
use crate::profile::{ColumnId, FrameId, Id, Sample, Sink, Stack, Tables, Weight};

pub struct Streamer<S> {
    steps: Steps,
    frames: Vec<FrameId>,
    reshaped: Stack,
    pub sink: S,
    /// The samples that the steps have let through.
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

/// The number and the weight of the samples that have passed some point between the input and the sink.
#[derive(Clone, Copy, Default)]
pub struct SampleCount {
    pub records: u64,
    pub weight: Weight,
}

impl fmt::Display for SampleCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, weighing {}", counted(self.records, "record"), grouped(self.weight))
    }
}

/// A count for each column.
#[derive(Default)]
pub struct SampleCounts(Vec<SampleCount>);

impl SampleCounts {
    #[inline]
    pub(super) fn add(&mut self, sample: &Sample) {
        if self.0.len() <= sample.column.index() {
            self.0.resize(sample.column.index() + 1, SampleCount::default());
        }
        let volume = &mut self.0[sample.column.index()];
        volume.records += sample.records;
        volume.weight += sample.tally.weight;
    }

    pub fn of(&self, column: ColumnId) -> SampleCount {
        self.0.get(column.index()).copied().unwrap_or_default()
    }

    pub fn weights(&self) -> Vec<Weight> {
        self.0.iter().map(|volume| volume.weight).collect()
    }
}
