//! `fold-top`, and the choice of the functions and source files for its `--list`.

use std::cmp::Reverse;
use std::process::ExitCode;

use clap::{ArgMatches, Parser};
use indexmap::{IndexMap, IndexSet};

use super::common::Common;
use super::flags::{IntervalFlag, LimitFlag, MinFlag, SourceFlag, TableFormat, UnitFlag};
use super::profiles::ProfileFlags;
use super::tool;
use super::tool::Tool;
use crate::analysis::listing::{Listing, line_of, listings};
use crate::analysis::ranking::{Query, Ranking, SortBy};
use crate::io::text::{counted, excerpt, excerpt_of_name, grouped};
use crate::io::{Advice, Error, Log, Message, Result};
use crate::native::{SourceFile, SourceSearch, recorded_paths};
use crate::profile::{By, ColumnId, FrameDetail, Frames, Profile};
use crate::read::ReportRequirements;
use crate::report::listing::ListingReport;
use crate::report::top::TopReport;
use crate::symbol::kernel::is_scheduler;
use crate::transform::Pattern;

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
        let listings = matching_listings(&profile, &pattern, text, self.sort.unwrap_or(SortBy::Total), log)?;
        let shown = &listings[..listings.len().min(self.limit.rows(self.to.usual_rows()))];
        let sources = Sources::read(shown, &profile.tables.frames, &search, log);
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

/// Returns the listings of the functions whose names match `pattern`, which the user wrote as `text`. It is an error if
/// there are none.
fn matching_listings(
    profile: &Profile,
    pattern: &Pattern,
    text: &str,
    sort: SortBy,
    log: &mut Log,
) -> Result<Vec<Listing>> {
    let frames = &profile.tables.frames;
    let used = profile.used_frames(ColumnId::MAIN)?;
    if used.iter().all(|&frame| line_of(frames, frame).is_none()) {
        return Err(Error::failed("no frame has a source line").advise(Advice::RecordWithLines));
    }
    let mut wanted = Vec::new();
    let mut verdicts = ahash::HashMap::default();
    for frame in used {
        let name = frames.info(frame).name;
        let is_match = verdicts.get(name).map_or_else(|| pattern.is_match(name), |&known| Ok(known))?;
        verdicts.insert(name, is_match);
        wanted.extend(is_match.then_some(frame));
    }
    if wanted.is_empty() {
        return Err(Error::failed(format!("no function matches {}", excerpt(text.as_bytes()))));
    }
    let stacks = profile.stacks().map(|(node, tally)| (node, tally.weight));
    let mut found = listings(&profile.tree, frames, stacks, &wanted)?;
    let listed = ahash::HashSet::from_iter(found.iter().map(|listing| listing.name(frames)));
    let names = wanted.iter().map(|&frame| frames.info(frame).name);
    let unlisted = IndexSet::<_>::from_iter(names.filter(|name| !listed.contains(name)));
    if let Some(first) = unlisted.first() {
        let lack =
            format!("no source lines are known for {}", and_more(excerpt_of_name(first), unlisted.len(), "function"));
        if found.is_empty() {
            return Err(Error::failed(lack).advise("--peek shows what calls a function, whose lines may be known"));
        }
        log.note(lack);
    }
    match sort {
        SortBy::Total => {}
        SortBy::Own => found.sort_by_key(|listing| Reverse(listing.figures.own)),
        SortBy::Name => found.sort_by_key(|listing| listing.name(frames)),
    }
    Ok(found)
}

/// The source files of the listings, each read once.
struct Sources {
    files: Vec<SourceFile>,
    /// For each listing, the index of its file.
    places: Vec<usize>,
}

impl Sources {
    /// Reads the files, and notes those that are missing or cannot be the ones that were compiled.
    pub fn read(listings: &[Listing], frames: &Frames, search: &SourceSearch, log: &mut Log) -> Sources {
        let mut files = IndexMap::new();
        let mut places = Vec::new();
        let mut missing = IndexSet::new();
        for listing in listings {
            let file = listing.file(frames);
            let paths = recorded_paths(listing.name(frames), file);
            let entry = files.entry(paths.clone());
            places.push(entry.index());
            let source: &SourceFile = entry.or_insert_with(|| search.read(&paths, frames.source_versions(file)));
            let last = listing.lines.last().map_or(0, |line| line.number);
            match &source.path {
                None => _ = missing.insert(paths[0].display().to_string()),
                Some(_) if let Some(note) = source.edit_note() => {
                    log.note(note);
                }
                Some(path) if last > source.length() => {
                    log.note(format!(
                        "{} has no line {}, so it is not the source that ran",
                        path.display(),
                        grouped(last)
                    ));
                }
                Some(_) => {}
            }
        }
        if let Some(first) = missing.first() {
            let cause = format!("cannot read {}", and_more(first.clone(), missing.len(), "file"));
            log.note(Message::from(cause).advise(Advice::GiveSourceFolder));
        }
        Sources { files: files.into_values().collect(), places }
    }

    /// Returns the file of each listing, in the order of the listings.
    pub fn iter(&self) -> impl Iterator<Item = &SourceFile> {
        self.places.iter().map(|&place| &self.files[place])
    }
}

/// Names the first of `count` things, and says how many follow it.
fn and_more(first: String, count: usize, noun: &str) -> String {
    if count > 1 { format!("{first} and {}", counted(count - 1, &format!("more {noun}"))) } else { first }
}
