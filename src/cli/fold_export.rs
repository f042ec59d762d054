//! `fold-export`

use std::process::ExitCode;

use clap::{ArgMatches, Parser, ValueEnum};

use super::common::Common;
use super::flags::{IntervalFlag, MinFlag};
use super::profiles::{ProfileFlags, scale_and_trim};
use super::tool::{self, Tool};
use crate::analysis::tracks::tracks;
use crate::io::{Error, Log, Output, Result};
use crate::profile::{FrameDetail, Metrics, Profile, RowPer, Samples, Unit, Weights};
use crate::read::ReportRequirements;
use crate::write::pstats::Flavour;
use crate::write::{pprof, pstats, speedscope};

/// Convert any profile for pstats, pprof or speedscope
///
/// Reads any profile, and takes fold-filter's steps. pprof keeps all metrics, labels, modules, files and lines.
/// pstats holds seconds: the weights, if they are times and no --interval is given, and else 1ms for each sample. Memory is refused.
#[derive(Parser)]
#[command(name = "fold-export")]
struct FoldExport {
    /// The output's format [default: by -o's suffix: .pstats, .prof, .pb, .pprof, .json]
    #[arg(long, value_name = "FORMAT")]
    to: Option<Target>,

    /// For speedscope: keep each thread's samples in time order, where they are otherwise merged
    #[arg(long, conflicts_with = "min")]
    timeline: bool,

    #[command(flatten)]
    interval: IntervalFlag,

    #[command(flatten)]
    min: MinFlag,

    #[command(flatten)]
    profiles: ProfileFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Target {
    /// For Python's pstats, snakeviz and gprof2dot
    Pstats,
    /// As CPython's sampling profiler writes it
    PstatsSampled,
    /// For `go tool pprof`
    Pprof,
    /// For speedscope
    Speedscope,
}

const DEFAULT_INTERVAL_SECONDS: f64 = 0.001;

/// Runs the tool on the process's arguments.
pub fn main() -> ExitCode {
    tool::main::<FoldExport>()
}

impl Tool for FoldExport {
    const EXAMPLES: &str = "  fold-export -o cpu.pb.gz perf.txt.gz && go tool pprof -top cpu.pb.gz
  fold-export --interval 10ms -o run.pstats py-spy.folded
  fold-export --timeline -o run.speedscope.json perf.data
  fold-export --to speedscope run.cali > run.json";

    fn common(&self) -> &Common {
        &self.profiles.common
    }

    fn run(&self, matches: &ArgMatches, log: &mut Log) -> Result<()> {
        let target = self.to.or_else(|| self.target_by_suffix()).or(self.timeline.then_some(Target::Speedscope));
        let target = target.ok_or_else(|| Error::usage("give --to pstats, pstats-sampled, pprof or speedscope"))?;
        let mut output = self.common().open_output()?;
        if output.is_terminal() && target != Target::Speedscope {
            return Err(Error::usage("this format is binary, and is not written to a terminal; use -o FILE"));
        }
        match target {
            Target::Speedscope if self.timeline => self.write_timeline(matches, &mut output, log)?,
            _ if self.timeline => {
                return Err(Error::usage("--timeline is for speedscope, since the others hold no times"));
            }
            Target::Speedscope => self.write_speedscope(matches, &mut output, log)?,
            Target::Pprof => self.write_pprof(matches, &mut output, log)?,
            Target::Pstats => self.write_pstats(Flavour::Classic, matches, &mut output, log)?,
            Target::PstatsSampled => self.write_pstats(Flavour::Sampled, matches, &mut output, log)?,
        }
        output.finish()
    }
}

impl FoldExport {
    /// Applies --scale and --min, and gives times a unit that other programs know.
    fn prepare(&self, profile: Profile, log: &mut Log) -> Result<Profile> {
        let mut profile = scale_and_trim(profile, self.profiles.reading.scale, self.min.min, log)?;
        if profile.unit.as_ref().is_some_and(Unit::is_unusual_time) {
            profile.convert_to_nanoseconds()?;
        }
        Ok(profile)
    }

    fn write_pstats(&self, flavour: Flavour, matches: &ArgMatches, output: &mut Output, log: &mut Log) -> Result<()> {
        let requirements = ReportRequirements { frames: FrameDetail::Parts, ..ReportRequirements::default() };
        let profile = self.profiles.collect(requirements, Weights::default(), matches, log)?;
        // The unit is taken before scaling, since scaled memory has no unit and is still not a time.
        let memory_unit = profile.unit.clone().filter(|_| profile.measures_memory());
        let profile = self.prepare(profile, log)?;
        let seconds = match (self.interval.interval, &profile.unit) {
            (Some(interval), _) => interval.seconds().to_f64(),
            (None, Some(unit)) if let Some(seconds) = unit.seconds() => seconds,
            _ if let Some(unit) = memory_unit => {
                let error = Error::failed(format!("pstats holds times, and the weights are {unit}"));
                return Err(error.advise("export them with --to pprof, or let --interval give each a time"));
            }
            _ => {
                log.note(
                    "the weights are no times, so each sample is taken to last 1ms; --interval gives the true time",
                );
                DEFAULT_INTERVAL_SECONDS
            }
        };
        pstats::write(&profile, flavour, seconds, output)
    }

    fn write_pprof(&self, matches: &ArgMatches, output: &mut Output, log: &mut Log) -> Result<()> {
        let flags = &self.profiles.reading;
        // Under `--count` every metric would be a number of samples, which its name would not say.
        let all_metrics = !flags.count;
        let requirements = ReportRequirements {
            frames: FrameDetail::Origins,
            labels: true,
            times: true,
            all_metrics,
            ..ReportRequirements::default()
        };
        let profile = self.profiles.collect(requirements, Weights::new(RowPer::StackAndLabels), matches, log)?;
        let mut profile = scale_and_trim(profile, flags.scale, self.min.min, log)?;
        if flags.count && profile.unit.is_some() {
            profile.tables.metrics = Metrics::default();
        }
        pprof::write(&profile, output, log)
    }

    fn write_speedscope(&self, matches: &ArgMatches, output: &mut Output, log: &mut Log) -> Result<()> {
        let requirements = ReportRequirements { times: true, ..ReportRequirements::default() };
        let profile = self.prepare(self.profiles.collect(requirements, Weights::default(), matches, log)?, log)?;
        if profile.recording.has_times {
            log.note("equal stacks are merged, so the Time Order view is not the order in time; --timeline keeps that");
        }
        speedscope::write(&profile, output)
    }

    fn write_timeline(&self, matches: &ArgMatches, output: &mut Output, log: &mut Log) -> Result<()> {
        let requirements = ReportRequirements {
            frames: FrameDetail::Lines,
            labels: true,
            times: true,
            ..ReportRequirements::default()
        };
        let mut profile = self.profiles.collect(requirements, Samples::default(), matches, log)?;
        let tracks = tracks(&mut profile, self.profiles.reading.scale)?;
        speedscope::write_timeline(&profile, &tracks, output)
    }

    fn target_by_suffix(&self) -> Option<Target> {
        let name = self.common().output.as_ref()?.file_name()?.to_string_lossy();
        match name.rsplit('.').find(|&suffix| suffix != "gz" && suffix != "zst")? {
            "pstats" | "pstat" | "prof" => Some(Target::Pstats),
            "pb" | "pprof" => Some(Target::Pprof),
            "json" | "speedscope" => Some(Target::Speedscope),
            _ => None,
        }
    }
}
