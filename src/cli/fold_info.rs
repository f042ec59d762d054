//! `fold-info`

use std::process::ExitCode;

use clap::{ArgMatches, Parser, ValueEnum};

use super::common::Common;
use super::flags::UnitFlag;
use super::profiles::{Load, Profiles};
use super::tool::{self, Tool};
use crate::analysis::inventory::Inventory;
use crate::io::{Log, Result};
use crate::profile::{ColumnId, FrameDetail};
use crate::read::Demand;
use crate::report::info::InfoReport;
use crate::report::{Theme, UnitChoice};

/// Say what a recording holds, and where to look next
///
/// Gives its format, length and metrics, the heaviest values of each label, its modules, and a timeline with the
/// hottest function of each part. Reads any profile, and takes fold-filter's steps.
#[derive(Parser)]
#[command(name = "fold-info")]
struct FoldInfo {
    /// The output's format
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    to: Report,
    #[command(flatten)]
    unit: UnitFlag,
    #[command(flatten)]
    profiles: Profiles,
}

#[derive(Clone, Copy, ValueEnum)]
enum Report {
    Text,
    Json,
}

/// Runs the tool on the process's arguments.
pub fn main() -> ExitCode {
    tool::main::<FoldInfo>()
}

impl Tool for FoldInfo {
    const EXAMPLES: &str = "  perf script -F +pid | fold-info
  fold-info --where tenant=acme cpu.pb.gz
  fold-info --to json trace.json.gz";

    fn common(&self) -> &Common {
        &self.profiles.common
    }

    fn run(&self, matches: &ArgMatches, log: &mut Log) -> Result<()> {
        let flags = &self.profiles.reading;
        let mut output = self.common().open_output()?;
        let demand =
            Demand { frames: FrameDetail::Origins, labels: true, times: true, all_metrics: true, ..Demand::default() };
        let mut load = Load::new(flags, demand, self.profiles.steps(matches)?, Inventory::new(flags.scale))?;
        self.profiles.read(&mut load, &self.common().sources(), ColumnId::MAIN, log)?;
        let (_, inventory, summary) = load.finish(log);
        let mut unit = summary.unit;
        let mut unfiltered = summary.unfiltered.first().copied().unwrap_or_default();
        if let Some(scale) = flags.scale {
            unit = unit.and_then(|unit| unit.scaled(scale));
            unfiltered = scale.apply(unfiltered)?;
        }
        let report = InfoReport {
            inventory: &inventory,
            tables: &summary.tables,
            recording: &summary.recording,
            unit: unit.as_ref(),
            is_counted: flags.count,
            unfiltered,
        };
        match self.to {
            Report::Text => {
                // No script reads this text, so its units are a person's wherever it goes.
                let theme = Theme { units: UnitChoice::Auto, ..self.common().theme(&output) };
                report.write_text(self.unit.apply(theme, unit.as_ref(), log), &mut output)?;
            }
            Report::Json => {
                self.unit.note_if_given(log);
                report.write_json(&mut output)?;
            }
        }
        output.finish()
    }
}
