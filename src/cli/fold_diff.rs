//! `fold-diff`, and its checks for CI.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, Args, Parser, ValueEnum};

use super::common::Common;
use super::flags::{LimitFlag, MinFlag, SourceFlag, UnitFlag};
use super::listings::{Sources, matching_listings};
use super::profiles::{ProfileFlags, no_samples, scale_and_trim};
use super::tool;
use super::tool::Tool;
use crate::analysis::diff::{Diff, Measure, Run, Sampling, Sides, totals, whole_grown_beyond};
use crate::analysis::listing_diff::listing_changes;
use crate::analysis::matching::FunctionMatcher;
use crate::io::text::{counted, excerpt_of_name};
use crate::io::{Error, ErrorKind, Log, Output, Result, Source};
use crate::native::SourceSearch;
use crate::profile::{By, ColumnId, FrameDetail, Id, Profile, Tally, Weight, Weights};
use crate::read::ReportRequirements;
use crate::report::listing_diff::ListingDiffReport;
use crate::report::{Theme, UnitChoice};
use crate::transform::{Counts, Pattern, PatternOptions, Rename, Step};
use crate::write::folded::{Columns, Order, Writer};

const UNTESTED: &str =
    "No test for sampling noise was run, since the numbers of samples are not known; --sample-weight N gives them.";

/// Show what changed between two profiles, or two sets of runs
///
/// Writes `stack before after` for a flame graph, or ranks functions by their change, and tells real changes
/// from noise. Two profiles are compared by share, and memory by growth; --before and --after compare weights, and take the noise from
/// the spread between runs. Reads any profile, and takes fold-filter's steps. Exits 3 if a --fail check trips.
#[derive(Parser)]
#[command(name = "fold-diff")]
#[command(
    override_usage = "fold-diff [OPTIONS] BEFORE AFTER\n       fold-diff [OPTIONS] --before FILE... --after FILE..."
)]
#[command(mut_arg("files", |files| files.help("BEFORE and AFTER; one may be -, for stdin")))]
#[command(mut_arg("limit", |flag| flag.short(None).help("Show N rows, 0 for all [default: 20; all in JSON]")))]
struct FoldDiff {
    /// The earlier side's runs, one in each file
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "after", conflicts_with = "files")]
    before: Vec<PathBuf>,

    /// The later side's runs
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "before", conflicts_with = "files")]
    after: Vec<PathBuf>,

    /// The output's format [default: folded; table for --list]
    #[arg(long, value_name = "FORMAT")]
    to: Option<Report>,

    /// Show the matching functions' source, with the weight of each line before and after
    #[arg(long, value_name = "RE", conflicts_with_all = ["by", "normalize"])]
    list: Option<String>,
    #[command(flatten)]
    source: SourceFlag,

    /// What a row or a folded frame stands for, and what the checks go by [default: frame; function for the checks]
    #[arg(long, value_name = "WHAT")]
    by: Option<By>,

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

    /// The weight of one sample, for input that does not count them; turns on the test for sampling noise
    #[arg(long, value_name = "N", value_parser = parse_sample_weight)]
    sample_weight: Option<Weight>,

    #[command(flatten)]
    gates: Gates,
    #[command(flatten)]
    min: MinFlag,
    #[command(flatten)]
    profiles: ProfileFlags,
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
  fold-diff --list enqueue early.heap late.heap
  fold-diff --to markdown --fail-growth-above 2% --before main-*.data --after branch-*.data";

    fn common(&self) -> &Common {
        &self.profiles.common
    }

    fn lacks_input(&self) -> bool {
        self.common().files.is_empty() && self.before.is_empty()
    }

    fn run(&self, matches: &ArgMatches, log: &mut Log) -> Result<()> {
        let list = self.list_request(log)?;
        let mut output = self.common().open_output()?;
        let (profile, mut sides, measure) = self.load(matches, log)?;
        let failures = self.gates.check(&profile, &sides, self.by, log)?;
        let profile = self.scale_and_trim(profile, &mut sides, log)?;
        if let Some(note) = self.by.and_then(|by| profile.missing_field_note(by)) {
            log.note(note);
        }
        let to = self.to();
        let shows_noise = to == Report::Json && list.is_none();
        let hides_checks = (to == Report::Folded || list.is_some()) && self.gates.checks_functions();
        if !sides.is_tested() && (shows_noise || hides_checks) {
            log.note(UNTESTED);
        }
        let written = match list {
            Some(list) => self.write_listings(&profile, &list, &mut output, log),
            None if to == Report::Folded => self.write_folded(profile, &mut output),
            None => self.write_report(&profile, &sides, measure, &mut output, log),
        };
        let check =
            || if failures.is_empty() { Ok(()) } else { Err(Error::new(ErrorKind::CheckFailed, failures.join("; "))) };
        tool::then_check(written.and_then(|()| output.finish()), check)
    }
}

/// What `--list` asks for. It is checked before any input is read.
struct ListRequest<'a> {
    text: &'a str,
    pattern: Pattern,
    search: SourceSearch,
}

impl FoldDiff {
    fn to(&self) -> Report {
        self.to.unwrap_or(if self.list.is_some() { Report::Table } else { Report::Folded })
    }

    fn list_request(&self, log: &mut Log) -> Result<Option<ListRequest<'_>>> {
        let Some(text) = &self.list else {
            if !self.source.source.is_empty() {
                log.note("--source does nothing without --list");
            }
            return Ok(None);
        };
        if self.to() == Report::Folded {
            return Err(Error::usage("--list writes a table, Markdown or JSON, and no folded stacks"));
        }
        let flags = &self.profiles.reading;
        let pattern = flags.select.patterns.compile("--list", text)?;
        Ok(Some(ListRequest { text, pattern, search: self.source.search(&flags.symbols)? }))
    }

    fn rows(&self) -> usize {
        self.limit.rows(if self.to() == Report::Json { 0 } else { 20 })
    }

    fn write_listings(
        &self,
        profile: &Profile,
        list: &ListRequest<'_>,
        output: &mut Output,
        log: &mut Log,
    ) -> Result<()> {
        let frames = &profile.tables.frames;
        let sides = matching_listings(profile, &list.pattern, list.text, [ColumnId::BEFORE, ColumnId::MAIN], log)?;
        let changes = listing_changes(&sides, frames);
        let shown = &changes[..changes.len().min(self.rows())];
        let sources = Sources::read(shown.iter().map(|change| &change.outline), frames, &list.search, log);
        let report =
            ListingDiffReport { profile, listings: shown.iter().zip(sources.iter()).collect(), count: changes.len() };
        let theme = Theme { units: UnitChoice::Auto, ..self.common().theme(output) };
        let theme = self.unit.apply(theme, profile.unit.as_ref(), log);
        match self.to() {
            Report::Json => report.write_json(output),
            Report::Markdown => report.write_table(theme.for_markdown(), output),
            _ => report.write_table(theme, output),
        }
    }

    fn write_report(
        &self,
        profile: &Profile,
        sides: &Sides,
        measure: Measure,
        output: &mut Output,
        log: &mut Log,
    ) -> Result<()> {
        let diff = Diff::new(
            profile,
            sides,
            FunctionMatcher::new(profile, self.by.unwrap_or(By::Frame))?.functions()?,
            measure,
        )?;
        let limit = self.rows();
        let mut theme = self.common().theme(output);
        if measure == Measure::Weight {
            theme = Theme { units: UnitChoice::Auto, ..theme };
        }
        let theme = self.unit.apply(theme, profile.unit.as_ref(), log);
        match self.to() {
            Report::Json => diff.write_json(limit, output),
            Report::Markdown => diff.write_table(limit, theme.for_markdown(), UNTESTED, output),
            _ => diff.write_table(limit, theme, UNTESTED, output),
        }
    }

    fn write_folded(&self, mut profile: Profile, output: &mut Output) -> Result<()> {
        if self.by.is_some() || profile.tables.frames.any_is_described() {
            let functions = FunctionMatcher::new(&profile, self.by.unwrap_or(By::Frame))?.functions()?;
            profile = profile.regrouped(&functions.groups)?;
        }
        if self.normalize {
            let [before, after] = totals(&profile);
            let scaled = |_, tally: Tally| Ok(Tally { weight: tally.weight.times_ratio(after, before)?, ..tally });
            profile.weights.update(ColumnId::BEFORE, scaled)?;
        }
        Writer::new(output, Columns::BeforeAndAfter).write_profile(
            &profile,
            Order::Name,
            self.profiles.reading.threads(),
        )
    }

    /// Returns the sources of the earlier side, and those of the later side.
    fn sources(&self) -> Result<[Vec<Source>; 2]> {
        let sides = match (&self.common().files[..], &self.before[..]) {
            ([before, after], _) => [before, after].map(std::slice::from_ref),
            (_, []) => return Err(Error::usage("give two profiles, BEFORE and AFTER, or --before and --after")),
            _ => [&self.before[..], &self.after],
        };
        self.common().sources_of_sides(sides)
    }

    /// Reads both sides into one profile, with the weights as they were recorded.
    fn load(&self, matches: &ArgMatches, log: &mut Log) -> Result<(Profile, Sides, Measure)> {
        let sources = self.sources()?;
        let mut steps = self.profiles.steps(matches)?;
        if self.strip_hex {
            let address = Pattern::new("--strip-hex", "0x[0-9a-fA-F]+", PatternOptions::default())?;
            steps.0.push(Step::Rename(Rename::new(address, "0x...")));
        }
        // The checks must tell a function's name from its file, and a function from the name of a thread.
        let for_checks = if self.gates.checks_functions() { FrameDetail::Parts } else { FrameDetail::Text };
        let for_report = if self.list.is_some() { Some(FrameDetail::Lines) } else { self.by.map(By::detail) };
        let requirements = ReportRequirements {
            frames: for_report.map_or(for_checks, |detail| detail.max(for_checks)),
            inlined: self.list.is_some(),
            ..ReportRequirements::default()
        };
        let mut load = self.profiles.start(requirements, steps, Weights::default())?;
        let mut sides = Sides(Default::default());
        let mut last_column = ColumnId::BEFORE;
        for ((sources, runs), own_column) in sources.iter().zip(&mut sides.0).zip([ColumnId::BEFORE, ColumnId::MAIN]) {
            for source in sources.chunks(1) {
                last_column = ColumnId::from_index(last_column.index() + usize::from(sources.len() > 1));
                let column = if sources.len() > 1 { last_column } else { own_column };
                let reading = load.read(source, column, log)?;
                if reading.kept.weight.is_zero() {
                    return Err(no_samples(source));
                }
                runs.push(Run { column, sampling: self.sampling(reading.counts) });
            }
        }
        let mut profile = load.loader.finish(load.merger, log);
        // Memory is compared by weight, since a leak that is already most of a heap hardly changes its share.
        let measure =
            if self.before.is_empty() && !profile.measures_memory() { Measure::Share } else { Measure::Weight };
        sides.average(&mut profile)?;
        Ok((profile, sides, measure))
    }

    fn sampling(&self, counts: Counts) -> Option<Sampling> {
        match (counts, self.sample_weight) {
            (Counts::Known, _) | (Counts::Guessed, None) => Some(Sampling::Counted),
            (_, given) => given.map(Sampling::Even),
        }
    }

    /// Applies `--scale` and `--min`, which affect the report and not the checks.
    fn scale_and_trim(&self, profile: Profile, sides: &mut Sides, log: &mut Log) -> Result<Profile> {
        let scale = self.profiles.reading.scale;
        let profile = scale_and_trim(profile, scale, self.min.min, log)?;
        for run in sides.0.iter_mut().flatten() {
            if let (Some(Sampling::Even(each)), Some(scale)) = (&mut run.sampling, scale) {
                *each = scale.apply(*each)?;
            }
        }
        if totals(&profile).contains(&Weight::ZERO) { Err(no_samples(&[])) } else { Ok(profile) }
    }
}

fn parse_sample_weight(text: &str) -> Result<Weight, &'static str> {
    text.parse().ok().filter(|weight: &Weight| !weight.is_zero()).ok_or("expected a number above 0")
}

const MAX_NAMED: usize = 8;

#[derive(Args)]
struct Gates {
    /// Exit 3 if a function's total weight grew by more than P% of BEFORE's whole, beyond noise
    #[arg(long, value_name = "P%", value_parser = parse_percent)]
    fail_growth_above: Option<Weight>,

    /// Exit 3 if a function's total share grew by more than P points, beyond noise
    #[arg(long, value_name = "P", value_parser = parse_percent)]
    fail_share_above: Option<Weight>,

    /// Exit 3 if the whole weight grew by more than P%
    #[arg(long, value_name = "P%", value_parser = parse_percent)]
    fail_weight_above: Option<Weight>,
}

impl Gates {
    /// Whether any check goes function by function, and so also tests for noise.
    pub fn checks_functions(&self) -> bool {
        self.fail_growth_above.is_some() || self.fail_share_above.is_some()
    }

    /// Returns a sentence for each check that fails.
    pub fn check(&self, profile: &Profile, sides: &Sides, by: Option<By>, log: &mut Log) -> Result<Vec<String>> {
        let mut failures = Vec::new();
        let diff = |measure| {
            let functions = FunctionMatcher::new(profile, by.unwrap_or(By::Function))?.functions_without_tasks()?;
            Diff::new(profile, sides, functions, measure)
        };
        if let Some(most) = self.fail_growth_above {
            if !sides.has_spread() {
                log.note("one run a side cannot show how much runs differ; give five each to --before and --after");
            }
            let diff = diff(Measure::Weight)?;
            let grown = diff.weights_grown_beyond(most)?;
            failures.extend(named(&grown, "%").map(|(count, names)| {
                format!("{count} grew by more than {most}% of the earlier whole, beyond noise: {names}")
            }));
        }
        if let Some(most) = self.fail_weight_above
            && let Some(growth) = whole_grown_beyond(profile, sides, most)
        {
            failures.push(format!("the whole weight grew by {growth:.1}%, and --fail-weight-above allows {most}%"));
        }
        if let Some(most) = self.fail_share_above {
            let diff = diff(Measure::Share)?;
            let grown = named(&diff.shares_grown_beyond(most), "");
            failures.extend(
                grown.map(|(count, names)| format!("the share of {count} grew by more than {most} points: {names}")),
            );
        }
        Ok(failures)
    }
}

/// Returns the number of functions, and the first few with their growth. It is `None` if there are no functions.
fn named(grown: &[(&[u8], f64)], unit: &str) -> Option<(String, String)> {
    let names =
        grown.iter().take(MAX_NAMED).map(|(name, growth)| format!("{} {growth:+.1}{unit}", excerpt_of_name(name)));
    (!grown.is_empty()).then(|| (counted(grown.len(), "function"), Vec::from_iter(names).join(", ")))
}

fn parse_percent(text: &str) -> Result<Weight, &'static str> {
    text.strip_suffix('%').unwrap_or(text).parse()
}
