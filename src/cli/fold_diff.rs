//! `fold-diff`

use std::process::ExitCode;

use clap::{ArgMatches, Parser, ValueEnum};

use super::common::Common;
use super::flags::{LimitFlag, MinFlag, UnitFlag};
use super::profiles::{Load, Profiles, no_samples};
use super::tool::{self, Tool};
use crate::analysis::diff::{Diff, Sampling, weight_growth};
use crate::io::text::{counted, excerpt};
use crate::io::{Error, ErrorKind, Log, Output, Result, Source};
use crate::profile::{ColumnId, Profile, Tally, Weight, Weights};
use crate::read::Demand;
use crate::report::diff::UNTESTED;
use crate::transform::{Pattern, PatternOptions, Rename, Step};
use crate::write::folded::{Columns, Order, Writer};

/// Show what changed between two profiles
///
/// Writes `stack before after` for a flame graph, or ranks functions by the change in their share, and tells
/// real changes from sampling noise. Reads any profile, and takes fold-filter's steps. Exits 3 if a --fail
/// check trips.
#[derive(Parser)]
#[command(name = "fold-diff", override_usage = "fold-diff [OPTIONS] BEFORE AFTER")]
#[command(mut_arg("files", |files| files.help("BEFORE and AFTER; one may be -, for stdin")))]
#[command(mut_arg("limit", |flag| flag.short(None).help("Show N rows, half from each end, 0 for all [default: 20; all in JSON]")))]
struct FoldDiff {
    /// The output's format
    #[arg(long, value_name = "FORMAT", default_value = "folded")]
    to: Report,

    /// In folded output, scale BEFORE to AFTER's total
    #[arg(short, long)]
    normalize: bool,

    /// Write every hex address as 0x...
    #[arg(short, long)]
    strip_hex: bool,

    #[command(flatten)]
    limit: LimitFlag,
    #[command(flatten)]
    unit: UnitFlag,

    /// The weight of one sample, for input that does not count them; turns on the test for noise
    #[arg(long, value_name = "N", value_parser = parse_sample_weight)]
    sample_weight: Option<Weight>,

    /// Exit 3 if a function's total share grew by more than P points, beyond noise
    #[arg(long, value_name = "P", value_parser = parse_percent)]
    fail_share_above: Option<Weight>,

    /// Exit 3 if the whole weight grew by more than P%
    #[arg(long, value_name = "P%", value_parser = parse_percent)]
    fail_weight_above: Option<Weight>,

    #[command(flatten)]
    min: MinFlag,

    #[command(flatten)]
    profiles: Profiles,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Report {
    Folded,
    Table,
    Markdown,
    Json,
}

/// Runs the tool on the process's arguments.
pub fn main() -> ExitCode {
    tool::main::<FoldDiff>()
}

impl Tool for FoldDiff {
    const EXAMPLES: &str = "  fold-diff --to table before.txt after.txt
  fold-diff -n before.txt after.txt | fold-flame --diff > change.svg
  fold-diff --to markdown --fail-share-above 2 main.pb.gz branch.pb.gz";

    fn common(&self) -> &Common {
        &self.profiles.common
    }

    fn run(&self, matches: &ArgMatches, log: &mut Log) -> Result<()> {
        let mut output = self.common().open_output()?;
        let (profile, sampling) = self.load(matches, log)?;
        let mut tripped = Vec::from_iter(self.weight_check(&profile));
        let mut written = Ok(());
        if self.to != Report::Folded || self.fail_share_above.is_some() {
            let diff = Diff::new(&profile, sampling)?;
            tripped.extend(self.share_check(&diff));
            written = self.write_report(&diff, &mut output, log);
            if sampling.is_none() && matches!(self.to, Report::Json | Report::Folded) {
                log.note(UNTESTED.into());
            }
        }
        if self.to == Report::Folded {
            written = self.write_folded(profile, &mut output);
        }
        let check =
            || if tripped.is_empty() { Ok(()) } else { Err(Error::new(ErrorKind::Tripped, tripped.join("; "))) };
        tool::then_check(written.and_then(|()| output.finish()), check)
    }
}

impl FoldDiff {
    fn write_report(&self, diff: &Diff<'_>, output: &mut Output, log: &mut Log) -> Result<()> {
        let limit = self.limit.rows(if self.to == Report::Json { 0 } else { 20 });
        let theme = self.unit.apply(self.common().theme(output), diff.profile.unit.as_ref(), log);
        match self.to {
            Report::Table => diff.write_table(limit, theme, output),
            Report::Markdown => diff.write_markdown(limit, theme, output),
            Report::Json => diff.write_json(limit, output),
            Report::Folded => Ok(()),
        }
    }

    fn write_folded(&self, mut profile: Profile, output: &mut Output) -> Result<()> {
        if self.normalize {
            let (before, after) = (profile.weights.total(ColumnId::BEFORE).weight, profile.total());
            let scaled = |_, tally: Tally| Ok(Tally { weight: tally.weight.times_ratio(after, before)?, ..tally });
            profile.weights.update(ColumnId::BEFORE, scaled)?;
        }
        Writer::new(output, Columns::BeforeAndAfter).write_profile(&profile, Order::Name)
    }

    /// Both sides in one profile, and how their samples can be counted, if they can.
    fn load(&self, matches: &ArgMatches, log: &mut Log) -> Result<(Profile, Option<[Sampling; 2]>)> {
        let sources = self.common().sources();
        let [before, after] = &sources[..] else { return Err(Error::usage("give two profiles, BEFORE and AFTER")) };
        if before.is_stdin() && after.is_stdin() {
            return Err(Error::usage("only one of the two profiles can be stdin"));
        }
        let mut steps = self.profiles.steps(matches)?;
        if self.strip_hex {
            let address = Pattern::new("--strip-hex", "0x[0-9a-fA-F]+", PatternOptions::default())?;
            steps.0.push(Step::Rename(Rename::new(address, "0x...")));
        }
        let mut load = Load::new(&self.profiles.reading, Demand::default(), steps, Weights::default())?;
        let mut read_side = |source: &Source, column| {
            let sources = std::slice::from_ref(source);
            let reading = self.profiles.read(&mut load, sources, column, log)?;
            if reading.kept.weight.is_zero() {
                return Err(no_samples(sources));
            }
            Ok(if reading.is_counted { Some(Sampling::Counted) } else { self.sample_weight.map(Sampling::Even) })
        };
        let (before, after) = (read_side(before, ColumnId::BEFORE)?, read_side(after, ColumnId::MAIN)?);
        let profile = load.into_profile(self.min.min, log)?;
        if profile.weights.total(ColumnId::BEFORE).weight.is_zero() || profile.total().is_zero() {
            return Err(no_samples(&sources));
        }
        Ok((profile, before.zip(after).map(Into::into)))
    }

    fn weight_check(&self, profile: &Profile) -> Option<String> {
        let growth = weight_growth(profile);
        let most = self.fail_weight_above.filter(|most| growth > most.to_f64())?;
        Some(format!("the whole weight grew by {growth:.1}%, and --fail-weight-above allows {most}%"))
    }

    fn share_check(&self, diff: &Diff<'_>) -> Option<String> {
        const MAX_NAMED: usize = 8;
        let most = self.fail_share_above?;
        let grown = diff.grown_beyond(most);
        let named: Vec<_> =
            grown.iter().take(MAX_NAMED).map(|(name, points)| format!("{} {points:+.1}", excerpt(name))).collect();
        let count = counted(grown.len(), "function");
        (!grown.is_empty())
            .then(|| format!("the share of {count} grew by more than {most} points: {}", named.join(", ")))
    }
}

fn parse_percent(text: &str) -> Result<Weight, &'static str> {
    text.strip_suffix('%').unwrap_or(text).parse()
}

fn parse_sample_weight(text: &str) -> Result<Weight, &'static str> {
    text.parse().ok().filter(|weight: &Weight| !weight.is_zero()).ok_or("expected a number above 0")
}
