//! What the `fold-*` tools share: any profiles, through the steps, into memory.

use clap::{ArgMatches, Args};

use super::common::Common;
use super::read_flags::ReadFlags;
use super::step_flags::StepFlags;
use crate::io::{Error, Log, Result, Source};
use crate::profile::{Collector, ColumnId, FinishedTree, Profile, RowPer, Scale, Threshold, Weights};
use crate::read::{Demand, Loader, Reading, Summary};
use crate::transform::{Merger, Steps};

#[derive(Args)]
pub struct Profiles {
    #[command(flatten)]
    step_flags: StepFlags,
    #[command(flatten)]
    pub reading: ReadFlags,
    #[command(flatten)]
    pub common: Common,
}

impl Profiles {
    pub fn steps(&self, matches: &ArgMatches) -> Result<Steps> {
        self.step_flags.steps(matches, &self.reading.select.patterns)
    }

    /// The merged profile of all the inputs, less the stacks lighter than `min`.
    pub fn load(
        &self,
        demand: Demand,
        row_per: RowPer,
        min: Option<Threshold>,
        matches: &ArgMatches,
        log: &mut Log,
    ) -> Result<Profile> {
        let mut load = Load::new(&self.reading, demand, self.steps(matches)?, Weights::new(row_per))?;
        self.read(&mut load, &self.common.sources(), ColumnId::MAIN, log)?;
        load.into_profile(min, log)
    }

    /// Adds `sources` to a column. It is an error if they have no weight at all.
    pub fn read(
        &self,
        load: &mut Load<impl Collector>,
        sources: &[Source],
        column: ColumnId,
        log: &mut Log,
    ) -> Result<Reading> {
        load.read_some(sources, column, self.common.stats, log)
    }
}

/// Inputs on their way into a collector.
pub struct Load<C> {
    loader: Loader,
    merger: Merger<C>,
    scale: Option<Scale>,
    reads_two_weights: bool,
}

impl<C: Collector> Load<C> {
    pub fn new(flags: &ReadFlags, demand: Demand, steps: Steps, collector: C) -> Result<Load<C>> {
        let loader = flags.loader(demand)?;
        let merger = Merger::new(steps, collector);
        Ok(Load { loader, merger, scale: flags.scale, reads_two_weights: demand.two_weights })
    }

    pub fn read(&mut self, sources: &[Source], column: ColumnId, log: &mut Log) -> Result<Reading> {
        self.loader.merge(sources, column, &mut self.merger, log)
    }

    /// Like `read`, and it is an error if the sources have no weight at all.
    pub fn read_some(
        &mut self,
        sources: &[Source],
        column: ColumnId,
        wants_stats: bool,
        log: &mut Log,
    ) -> Result<Reading> {
        let reading = self.read(sources, column, log)?;
        if wants_stats {
            log.add_stats(reading.to_string().as_bytes());
        }
        let has_only_a_before = column == ColumnId::MAIN
            && self.reads_two_weights
            && !self.merger.kept.of(ColumnId::BEFORE).weight.is_zero();
        if reading.read.weight.is_zero() && !has_only_a_before {
            return Err(no_samples(sources));
        }
        Ok(reading)
    }

    pub fn has_read_only_heaps(&self) -> bool {
        self.loader.has_read_only_heaps()
    }

    pub fn finish(self, log: &mut Log) -> (FinishedTree, C, Summary) {
        let (tree, collector) = self.merger.finish();
        (tree, collector, self.loader.finish(log))
    }
}

impl<C: Collector + Into<Weights>> Load<C> {
    /// The profile, scaled, and less the stacks lighter than `min`.
    pub fn into_profile(self, min: Option<Threshold>, log: &mut Log) -> Result<Profile> {
        let scale = self.scale;
        let mut profile = self.into_unrefined(log);
        refine(&mut profile, scale, min, log)?;
        Ok(profile)
    }

    /// The profile as it was read.
    pub fn into_unrefined(self, log: &mut Log) -> Profile {
        let (tree, weights, Summary { tables, unit, unfiltered, recording }) = self.finish(log);
        Profile { tables, tree, weights: weights.into(), unit, unfiltered, recording }
    }
}

/// Applies --scale, and then --min.
pub fn refine(profile: &mut Profile, scale: Option<Scale>, min: Option<Threshold>, log: &mut Log) -> Result<()> {
    if let Some(scale) = scale {
        profile.scale(scale)?;
    }
    let is_empty = |profile: &Profile| profile.weights.rows().next().is_none();
    if let Some(min) = min.filter(|_| !is_empty(profile)) {
        profile.drop_lighter(min)?;
        if is_empty(profile) {
            log.note("--min left no stack");
        }
    }
    Ok(())
}

pub fn no_samples(sources: &[Source]) -> Error {
    let error = Error::failed("the profile is empty: there are no samples to report on");
    if let [only] = sources { error.in_file(&only.name()) } else { error }
}
