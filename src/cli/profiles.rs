//! The job that the `fold-*` tools share. They read any profiles through the steps into memory.

use clap::{ArgMatches, Args};

use super::common::Common;
use super::flags::StepFlags;
use super::read_flags::ReadFlags;
use crate::io::{Error, Log, Result, Source};
use crate::profile::{Collector, ColumnId, Profile, Scale, Threshold, Weights};
use crate::read::{Loader, ReadSummary, ReportRequirements};
use crate::transform::{Merger, Steps};

#[derive(Args)]
pub struct ProfileFlags {
    #[command(flatten)]
    step_flags: StepFlags,
    #[command(flatten)]
    pub reading: ReadFlags,
    #[command(flatten)]
    pub common: Common,
}

impl ProfileFlags {
    pub fn steps(&self, matches: &ArgMatches) -> Result<Steps> {
        self.step_flags.steps(matches, &self.reading.select.patterns)
    }

    pub fn start<C: Collector>(&self, requirements: ReportRequirements, steps: Steps, collector: C) -> Result<Load<C>> {
        let loader = self.reading.loader(requirements.with_steps(&steps))?;
        Ok(Load { loader, merger: Merger::new(steps, collector), requirements, wants_stats: self.common.stats })
    }

    /// Reads all the inputs into `collector`. The weights are not scaled.
    pub fn collect<C: Collector>(
        &self,
        requirements: ReportRequirements,
        collector: C,
        matches: &ArgMatches,
        log: &mut Log,
    ) -> Result<Profile<C>> {
        self.start(requirements, self.steps(matches)?, collector)?.read_all(&self.common.sources(), log)
    }

    /// Returns the merged profile of all the inputs. It is scaled, and lacks the stacks that are lighter than `min`.
    pub fn load(
        &self,
        requirements: ReportRequirements,
        min: Option<Threshold>,
        matches: &ArgMatches,
        log: &mut Log,
    ) -> Result<Profile> {
        scale_and_trim(self.collect(requirements, Weights::default(), matches, log)?, self.reading.scale, min, log)
    }
}

/// A run that is reading its inputs into a collector.
pub struct Load<C> {
    pub loader: Loader,
    pub merger: Merger<C>,
    requirements: ReportRequirements,
    wants_stats: bool,
}

impl<C: Collector> Load<C> {
    /// Adds `sources` to a column. It is an error if they have no weight at all.
    pub fn read(&mut self, sources: &[Source], column: ColumnId, log: &mut Log) -> Result<ReadSummary> {
        let reading = self.loader.merge(sources, column, &mut self.merger, log)?;
        if self.wants_stats {
            log.add_stats(reading.to_string().as_bytes());
        }
        let has_a_before =
            self.requirements.two_weights && !self.merger.kept().counts.of(ColumnId::BEFORE).weight.is_zero();
        if reading.read.weight.is_zero() && !has_a_before { Err(no_samples(sources)) } else { Ok(reading) }
    }

    pub fn read_all(mut self, sources: &[Source], log: &mut Log) -> Result<Profile<C>> {
        self.read(sources, ColumnId::MAIN, log)?;
        Ok(self.loader.finish(self.merger, log))
    }
}

/// Applies --scale, and then --min.
pub fn scale_and_trim(
    mut profile: Profile,
    scale: Option<Scale>,
    min: Option<Threshold>,
    log: &mut Log,
) -> Result<Profile> {
    if let Some(scale) = scale {
        profile.scale(scale)?;
    }
    let is_empty = |profile: &Profile| profile.weights.rows().next().is_none();
    if let Some(min) = min.filter(|_| !is_empty(&profile)) {
        profile.drop_lighter(min)?;
        if is_empty(&profile) {
            log.note("--min left no stack");
        }
    }
    Ok(profile)
}

pub fn no_samples(sources: &[Source]) -> Error {
    let error = Error::failed("the profile is empty: there are no samples to report on");
    if let [only] = sources { error.in_file(&only.name()) } else { error }
}
