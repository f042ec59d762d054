//! `fold-top`, which ranks functions or lists their source.

use std::cmp::Reverse;
use std::process::ExitCode;

use clap::{ArgMatches, Parser};

use super::common::Common;
use super::flags::{IntervalFlag, LimitFlag, MinFlag, SourceFlag, TableFormat, UnitFlag};
use super::listings::{Sources, matching_listings};
use super::profiles::ProfileFlags;
use super::tool;
use super::tool::Tool;
use crate::analysis::ranking::{Query, Ranking, SortBy};
use crate::io::{Log, Result};
use crate::profile::{By, ColumnId, FrameDetail};
use crate::read::ReportRequirements;
use crate::report::listing::ListingReport;
use crate::report::top::TopReport;
use crate::symbol::kernel::is_scheduler;

/// Rank functions by self and total weight
///
/// Self is the weight of the stacks that end in a function. Total is the weight of those that hold it, once
/// each, however deep the recursion. Reads any profile, and takes fold-filter's steps.
#[derive(Parser)]
#[command(name = "fold-top")]
struct FoldTop {
    #[command(flatten)]
    limit: LimitFlag,

    /// The order of the rows [default: self; total for --list]
    #[arg(long, value_name = "ORDER")]
    sort: Option<SortBy>,

    /// What a row stands for
    #[arg(long, value_name = "WHAT", default_value = "frame")]
    by: By,

    /// Show the matching rows, with their callers and callees
    #[arg(long, value_name = "RE")]
    peek: Option<String>,

    /// Show the matching functions' source, with the weight of each line
    #[arg(long, value_name = "RE", conflicts_with_all = ["by", "peek", "interval"])]
    list: Option<String>,
    #[command(flatten)]
    source: SourceFlag,

    #[command(flatten)]
    interval: IntervalFlag,
    #[command(flatten)]
    unit: UnitFlag,

    /// The output's format
    #[arg(long, value_name = "FORMAT", default_value = "table")]
    to: TableFormat,

    #[command(flatten)]
    min: MinFlag,

    #[command(flatten)]
    profiles: ProfileFlags,
}

/// Runs the tool on the process's arguments.
pub fn main() -> ExitCode {
    tool::main::<FoldTop>()
}

impl Tool for FoldTop {
    const EXAMPLES: &str = "  fold-top --hide '^std::' perf.txt.gz
  fold-top --sort total --by function -n 10 py-spy.folded
  fold-top --by module --where 'thread=worker.*' perf.txt.gz
  fold-top --peek '^malloc$' cpu.pb.gz
  fold-top --list add_document --source ~/src/indexer perf.data";

    fn common(&self) -> &Common {
        &self.profiles.common
    }

    fn run(&self, matches: &ArgMatches, log: &mut Log) -> Result<()> {
        match &self.list {
            Some(pattern) => self.list(pattern, matches, log),
            None => self.rank(matches, log),
        }
    }
}

impl FoldTop {
    fn rank(&self, matches: &ArgMatches, log: &mut Log) -> Result<()> {
        let query = Query {
            by: self.by,
            sort: self.sort.unwrap_or(SortBy::Own),
            limit: self.limit.rows(self.to.usual_rows()),
            peek: self.profiles.reading.select.patterns.compile_all("--peek", self.peek.as_slice())?.pop(),
            interval: self.interval.interval,
        };
        if !self.source.source.is_empty() {
            log.note("--source does nothing without --list");
        }
        let mut output = self.common().open_output()?;
        let requirements = ReportRequirements { frames: self.by.detail(), ..ReportRequirements::default() };
        let profile = self.profiles.load(requirements, self.min.min, matches, log)?;
        let ranking = Ranking::new(&profile, &query)?;
        if ranking.entries().len() == 0 && self.peek.is_some() {
            log.note("no name matches --peek");
        }
        if let Some(note) = profile.missing_field_note(self.by) {
            log.note(note);
        }
        let ends_in_scheduler = |(leaf, _)| is_scheduler(profile.tables.frames.info(profile.tree.frame(leaf)));
        if query.sort == SortBy::Own && self.peek.is_none() && profile.weights.waiting_stacks().any(ends_in_scheduler) {
            log.note("every wait ends in the scheduler; --own-code --lines gives its weight to the line that waited");
        }
        let report = TopReport { profile: &profile, query: &query, ranking: &ranking };
        let theme = self.unit.apply_to_table(self.to, self.common().theme(&output), profile.unit.as_ref(), log);
        match self.to {
            TableFormat::Table | TableFormat::Markdown => report.write_table(theme, &mut output)?,
            TableFormat::Tsv => report.write_tsv(&mut output)?,
            TableFormat::Json => report.write_json(&mut output)?,
        }
        output.finish()
    }

    fn list(&self, text: &str, matches: &ArgMatches, log: &mut Log) -> Result<()> {
        let flags = &self.profiles.reading;
        let pattern = flags.select.patterns.compile("--list", text)?;
        let search = self.source.search(&flags.symbols)?;
        let mut output = self.common().open_output()?;
        let requirements =
            ReportRequirements { frames: FrameDetail::Lines, inlined: true, ..ReportRequirements::default() };
        let profile = self.profiles.load(requirements, self.min.min, matches, log)?;
        let [mut listings] = matching_listings(&profile, &pattern, text, [ColumnId::MAIN], log)?;
        match self.sort.unwrap_or(SortBy::Total) {
            SortBy::Total => {}
            SortBy::Own => listings.sort_by_key(|listing| Reverse(listing.figures.own)),
            SortBy::Name => listings.sort_by_key(|listing| listing.name(&profile.tables.frames)),
        }
        let shown = &listings[..listings.len().min(self.limit.rows(self.to.usual_rows()))];
        let sources = Sources::read(shown.iter(), &profile.tables.frames, &search, log);
        let report = ListingReport {
            profile: &profile,
            listings: shown.iter().zip(sources.iter()).collect(),
            count: listings.len(),
        };
        let theme = self.unit.apply_to_table(self.to, self.common().theme(&output), profile.unit.as_ref(), log);
        match self.to {
            TableFormat::Table | TableFormat::Markdown => report.write_table(theme, &mut output)?,
            TableFormat::Tsv => report.write_tsv(&mut output)?,
            TableFormat::Json => report.write_json(&mut output)?,
        }
        output.finish()
    }
}
