//! `fold-info`

use std::process::ExitCode;

use clap::{ArgMatches, Parser, ValueEnum};

use super::common::Common;
use super::flags::UnitFlag;
use super::profiles::ProfileFlags;
use super::tool::{self, Tool};
use crate::analysis::inventory::{Inventory, Part};
use crate::io::text::shell_word;
use crate::io::{Log, Result};
use crate::profile::{FrameDetail, Profile};
use crate::read::{GPU, LIVE, OFF_CPU, ReportRequirements, WALL};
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
    profiles: ProfileFlags,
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
        let requirements = ReportRequirements {
            frames: FrameDetail::Origins,
            labels: true,
            times: true,
            all_metrics: true,
            ..ReportRequirements::default()
        };
        let mut profile = self.profiles.collect(requirements, Inventory::new(flags.scale), matches, log)?;
        flags.scale.map_or(Ok(()), |scale| profile.scale_unit(scale))?;
        let report = InfoReport { profile: &profile, is_counted: flags.count };
        match self.to {
            Report::Text => {
                // No script reads this text, so it has readable units even in a pipe.
                let theme = Theme { units: UnitChoice::Auto, ..self.common().theme(&output) };
                let theme = self.unit.apply(theme, profile.unit.as_ref(), log);
                report.write_text(theme, "--metric", |parts| next_commands(&profile, parts), &mut output)?;
            }
            Report::Json => {
                self.unit.note_if_given(log);
                report.write_json(&mut output)?;
            }
        }
        output.finish()
    }
}

/// Returns the commands to suggest. They say `FILE`, so that the report does not depend on the file's name.
fn next_commands(profile: &Profile<Inventory>, parts: &[Part<'_>]) -> Vec<String> {
    let mut labels = profile.labels().into_iter().filter(|(key, values)| values.len() > 1 && !key.contains(&b'='));
    let by_label = labels.find_map(|(key, values)| {
        let filter = format!("{}={}", str::from_utf8(key).ok()?, regex::escape(str::from_utf8(values[0].0).ok()?));
        (filter.len() < 60 && !filter.starts_with('-'))
            .then(|| format!("fold-top --where {} FILE", shell_word(&filter)))
    });
    let busiest = parts.iter().rev().max_by_key(|part| part.weight);
    let by_time =
        busiest.map(|part| format!("fold-tree --since {} --until {} FILE", part.start, part.start + part.length));
    let by_module = (profile.modules().len() > 1).then(|| "fold-top --by module FILE".into());
    let always = ["fold-tree --min 2% FILE", "fold-flame FILE > profile.svg"].map(String::from);
    let has_metric = |name: &str| profile.metrics().iter().any(|(metric, _)| metric.name == name.as_bytes());
    let where_it_waits =
        has_metric(OFF_CPU).then(|| "fold-top --metric off-cpu --skip-idle --own-code --lines FILE".into());
    // Only a recording of switches has both metrics, and it was made to find waits. Most of a JVM's have `off-cpu`.
    if has_metric(OFF_CPU) && has_metric(WALL) {
        return where_it_waits.into_iter().chain(["fold-flame --metric wall FILE > wall.svg".into()]).collect();
    }
    let mut commands = Vec::from_iter([by_label, by_time, by_module].into_iter().flatten().chain(always));
    commands.splice(1..1, where_it_waits);
    commands.extend(has_metric(LIVE).then(|| "fold-top --metric live --own-code --lines FILE".into()));
    // A trace with work on a GPU was recorded for that.
    commands.splice(0..0, has_metric(GPU).then(|| "fold-tree --metric gpu --min 2% FILE".into()));
    commands
}
