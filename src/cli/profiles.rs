//! What the `fold-*` tools share: any profiles, through the steps, into memory.

use std::path::PathBuf;

use clap::{ArgMatches, Args};

use super::common::Common;
use super::reading::Reading;
use super::steps::StepFlags;
use crate::io::{Error, Log, Result, Source};
use crate::profile::{Profile, Stacks, Threshold};
use crate::read::{Flows, Loader, Options};

#[derive(Args)]
pub struct Profiles {
    #[command(flatten)]
    pub steps: StepFlags,

    #[command(flatten)]
    pub reading: Reading,

    #[command(flatten)]
    pub common: Common,
}

impl Profiles {
    /// `two_weights` reads folded lines as before and after.
    pub fn loader(&self, matches: &ArgMatches, two_weights: bool) -> Result<Loader> {
        Ok(Loader::new(Options { two_weights, ..self.reading.options() }, self.steps.steps(matches)?))
    }

    /// The merged profile of `files`, less the stacks lighter than `min`.
    pub fn load(
        &self,
        files: &[PathBuf],
        min: Option<Threshold>,
        matches: &ArgMatches,
        log: &mut Log,
    ) -> Result<Profile> {
        let (mut loader, mut stacks) = (self.loader(matches, false)?, Stacks::default());
        self.read(&mut loader, &self.common.sources(files), &mut stacks, log)?;
        loader.finish(stacks, min, log)
    }

    /// Adds `sources` to `stacks`. It is an error if they have no weight at all.
    pub fn read(&self, loader: &mut Loader, sources: &[Source], stacks: &mut Stacks, log: &mut Log) -> Result<Flows> {
        let flows = loader.read(sources, stacks, log)?;
        if self.common.stats {
            log.add_stats(flows.to_string().as_bytes());
        }
        if flows.read.weight.is_zero() && stacks.total().is_zero() {
            return Err(no_samples(sources));
        }
        Ok(flows)
    }
}

pub fn no_samples(sources: &[Source]) -> Error {
    let error = Error::failed("the profile is empty: there are no samples to report on");
    if let [only] = sources { error.in_file(&only.name()) } else { error }
}

/// `--limit`, where 0 is no limit.
pub fn row_limit(given: Option<usize>, default: usize) -> usize {
    given.or(Some(default)).filter(|&limit| limit > 0).unwrap_or(usize::MAX)
}
