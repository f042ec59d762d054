//! `fold-export`

use std::process::ExitCode;

use clap::{ArgMatches, Parser, ValueEnum};

use super::common::Common;
use super::flags::{IntervalFlag, MinFlag};
use super::profiles::Profiles;
use super::tool::{self, Tool};
use crate::io::{Error, Log, Result};
use crate::profile::{FrameDetail, RowPer, Unit};
use crate::read::Demand;
use crate::write::pstats::Flavour;
use crate::write::{pprof, pstats, speedscope};

/// Convert any profile for pstats, pprof or speedscope
///
/// Reads any profile, and takes fold-filter's steps. pprof keeps labels, modules, files and lines. pstats holds
/// seconds: the weights, if they are times and no --interval is given, and else 1ms for each unit of weight.
#[derive(Parser)]
#[command(name = "fold-export")]
struct FoldExport {
    /// The output's format [default: by -o's suffix: .pstats, .prof, .pb, .pprof, .json]
    #[arg(long, value_name = "FORMAT")]
    to: Option<Target>,

    #[command(flatten)]
    interval: IntervalFlag,

    #[command(flatten)]
    min: MinFlag,

    #[command(flatten)]
    profiles: Profiles,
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
  fold-export --to speedscope run.cali > run.json";

    fn common(&self) -> &Common {
        &self.profiles.common
    }

    fn run(&self, matches: &ArgMatches, log: &mut Log) -> Result<()> {
        let target = self.to.or_else(|| self.target_by_suffix());
        let target = target.ok_or_else(|| Error::usage("give --to pstats, pstats-sampled, pprof or speedscope"))?;
        let mut output = self.common().open_output()?;
        if output.is_terminal() && target != Target::Speedscope {
            return Err(Error::usage("this format is binary, and is not written to a terminal; use -o FILE"));
        }
        let keeps_facts = target == Target::Pprof;
        let frames = match target {
            Target::Pprof => FrameDetail::Origins,
            Target::Pstats | Target::PstatsSampled => FrameDetail::Parts,
            Target::Speedscope => FrameDetail::Text,
        };
        let demand = Demand { frames, labels: keeps_facts, ..Demand::default() };
        let row_per = if keeps_facts { RowPer::StackAndLabels } else { RowPer::Stack };
        let mut profile = self.profiles.load(demand, row_per, self.min.min, matches, log)?;
        // pprof holds whole numbers, which seconds seldom are.
        let is_coarse = |unit: &Unit| target == Target::Pprof && unit.name() == "seconds";
        if profile.unit.as_ref().is_some_and(|unit| is_coarse(unit) || unit.is_unusual_time()) {
            profile.convert_to_nanoseconds()?;
        }
        let given = self.interval.interval.map(|interval| interval.seconds().to_f64());
        let seconds =
            given.or_else(|| profile.unit.as_ref().and_then(Unit::seconds)).unwrap_or(DEFAULT_INTERVAL_SECONDS);
        match target {
            Target::Pstats => pstats::write(&profile, Flavour::Classic, seconds, &mut output)?,
            Target::PstatsSampled => pstats::write(&profile, Flavour::Sampled, seconds, &mut output)?,
            Target::Pprof => pprof::write(&profile, &mut output)?,
            Target::Speedscope => speedscope::write(&profile, &mut output)?,
        }
        output.finish()
    }
}

impl FoldExport {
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
