//! The groups of flags that several tools have. Each group is declared here once.

use std::path::PathBuf;

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::{ArgAction, ArgMatches, Args};

use crate::io::{Log, Result};
use crate::native::{SourceSearch, SymbolSearch};
use crate::profile::{Nanos, Threshold, Unit, Window};
use crate::read::Format;
use crate::report::{Theme, UnitChoice};
use crate::trace::Filter;
use crate::transform::{Extract, FrameTest, LabelFilter, OwnCode, Pattern, PatternOptions, Rename, Step, Steps};
use crate::write::folded::Columns;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum TableFormat {
    Table,
    Tsv,
    Markdown,
    Json,
}

impl TableFormat {
    /// Returns the default number of rows, where 0 means all.
    pub fn usual_rows(self) -> usize {
        if self.is_for_people() { 25 } else { 0 }
    }

    pub fn is_for_people(self) -> bool {
        matches!(self, TableFormat::Table | TableFormat::Markdown)
    }
}

#[derive(Args)]
pub struct MinFlag {
    /// After merging, drop stacks lighter than a weight or a share of the total
    #[arg(long, value_name = "N|P%")]
    pub min: Option<Threshold>,
}

#[derive(Args)]
pub struct NoMergeFlag {
    /// Stream in constant memory: keep the input's order, and join only equal neighbours
    #[arg(long)]
    pub no_merge: bool,
}

#[derive(Args)]
pub struct DiffFlag {
    /// Folded lines have two weights, before and after, as fold-diff writes them
    #[arg(long)]
    pub diff: bool,
}

impl DiffFlag {
    pub fn columns(&self) -> Columns {
        if self.diff { Columns::BeforeAndAfter } else { Columns::One }
    }
}

#[derive(Args)]
pub struct IntervalFlag {
    /// The time per sample, with its unit (10ms)
    #[arg(long, value_name = "T", value_parser = Nanos::parse_duration)]
    pub interval: Option<Nanos>,
}

#[derive(Args)]
pub struct LimitFlag {
    /// Show N rows, 0 for all [default: 25; all in TSV and JSON]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
}

impl LimitFlag {
    /// Returns the number of rows to show. A `default` of 0 means no limit, as the flag's 0 does.
    pub fn rows(&self, default: usize) -> usize {
        match self.limit.unwrap_or(default) {
            0 => usize::MAX,
            limit => limit,
        }
    }
}

#[derive(Args)]
pub struct UnitFlag {
    /// Show weights in ns, us, ms, s, B, KiB, MiB or GiB; or auto, or raw [default: auto on a terminal]
    #[arg(long, value_name = "NAME")]
    unit: Option<UnitChoice>,
}

impl UnitFlag {
    /// Returns `theme` with the flag's choice, for weights in `unit`.
    pub fn apply(&self, theme: Theme, unit: Option<&Unit>, log: &mut Log) -> Theme {
        let units = self.unit.unwrap_or(theme.units);
        if !units.fits(unit) {
            let weights = unit.map_or("have no known unit".into(), |unit| format!("are {unit}"));
            log.note(format!("--unit does nothing here, since the weights {weights}"));
        }
        Theme { units, ..theme }
    }

    pub fn apply_to_table(&self, format: TableFormat, theme: Theme, unit: Option<&Unit>, log: &mut Log) -> Theme {
        match format {
            TableFormat::Table => return self.apply(theme, unit, log),
            TableFormat::Markdown => return self.apply(theme.for_markdown(), unit, log),
            TableFormat::Tsv | TableFormat::Json => self.note_if_given(log),
        }
        theme
    }

    /// Notes that the flag does nothing, for an output that holds exact weights.
    pub fn note_if_given(&self, log: &mut Log) {
        if self.unit.is_some() {
            log.note("--unit does nothing here, since only tables and trees take it; --scale changes the weights");
        }
    }
}

#[derive(Args)]
pub struct WindowFlags {
    /// Keep what comes from T after the start: seconds, or with a unit (250ms)
    #[arg(long, value_name = "T", value_parser = Nanos::parse_offset)]
    since: Option<Nanos>,
    /// Keep what comes before T after the start
    #[arg(long, value_name = "T", value_parser = Nanos::parse_offset)]
    until: Option<Nanos>,
}

impl WindowFlags {
    pub fn window(&self) -> Option<Window> {
        Window::new(self.since, self.until)
    }
}

#[derive(Args)]
pub struct PatternFlags {
    /// Ignore case in all patterns
    #[arg(short, long)]
    ignore_case: bool,
    /// Take all patterns as plain text
    #[arg(short = 'F', long)]
    fixed_strings: bool,
}

impl PatternFlags {
    pub fn options(&self) -> PatternOptions {
        PatternOptions { ignore_case: self.ignore_case, plain_text: self.fixed_strings }
    }

    pub fn compile(&self, flag: &str, source: &str) -> Result<Pattern> {
        Pattern::new(flag, source, self.options())
    }

    pub fn compile_all(&self, flag: &str, sources: &[String]) -> Result<Vec<Pattern>> {
        sources.iter().map(|source| self.compile(flag, source)).collect()
    }
}

/// The choice of samples, or of threads.
#[derive(Args)]
pub struct SelectFlags {
    /// Keep what has a label (thread, pid, state, a tag) whose whole value matches; KEY!=RE keeps the rest
    #[arg(long = "where", value_name = "KEY=RE")]
    filters: Vec<String>,
    /// Drop what only waits for work: idle loops, epoll, futex, parked threads
    #[arg(long)]
    pub skip_idle: bool,
    #[command(flatten)]
    pub patterns: PatternFlags,
}

impl SelectFlags {
    pub fn filters(&self) -> Result<Vec<LabelFilter>> {
        self.filters.iter().map(|filter| LabelFilter::parse("--where", filter, self.patterns.options())).collect()
    }
}

/// Parses the name of one of `formats`.
pub fn format_parser(formats: &'static [&'static Format]) -> impl TypedValueParser<Value = &'static Format> {
    PossibleValuesParser::new(formats.iter().map(|format| format.name))
        .try_map(|name| formats.iter().copied().find(|format| format.name == name).ok_or("no such format"))
}

#[derive(Args)]
#[command(next_help_heading = "Steps, run in the order given (each may repeat)")]
pub struct StepFlags {
    /// Keep what matches in the whole stack's text (or its group `keep`); drop stacks with no match
    #[arg(short = 'e', long, value_name = "RE", allow_hyphen_values = true)]
    pattern: Vec<String>,

    /// Keep stacks that have a matching frame
    #[arg(long, value_name = "RE")]
    focus: Vec<String>,

    /// Drop stacks that have a matching frame
    #[arg(long, value_name = "RE")]
    ignore: Vec<String>,

    /// Remove matching frames
    #[arg(long, value_name = "RE")]
    hide: Vec<String>,

    /// Remove all frames but the matching ones
    #[arg(long, value_name = "RE")]
    show: Vec<String>,

    /// Start each stack at its outermost matching frame; drop stacks with none
    #[arg(long, value_name = "RE")]
    show_from: Vec<String>,

    /// End each stack at its outermost matching frame
    #[arg(long, value_name = "RE")]
    prune_from: Vec<String>,

    /// End each stack at the program's own innermost frame, before the kernel, libc, a runtime or a lock
    #[arg(long, action = ArgAction::Append, num_args = 0, default_missing_value = "true")]
    own_code: Vec<bool>,

    /// Replace every match inside each frame; $1 is the first group
    #[arg(long, num_args = 2, value_names = ["RE", "TO"], allow_hyphen_values = true)]
    rename: Vec<String>,

    /// Join equal neighbouring frames
    // clap would keep only the last position of a counted flag, and the steps need every position.
    #[arg(long, action = ArgAction::Append, num_args = 0, default_missing_value = "true")]
    fold_recursion: Vec<bool>,

    /// Keep the outermost N frames
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_depth: Vec<u32>,

    /// Turn stacks round, leaf first
    #[arg(long, action = ArgAction::Append, num_args = 0, default_missing_value = "true")]
    reverse: Vec<bool>,

    /// Add a root frame
    #[arg(long, value_name = "FRAME", value_parser = NonEmptyStringValueParser::new())]
    prefix: Vec<String>,
}

impl StepFlags {
    pub fn steps(&self, matches: &ArgMatches, patterns: &PatternFlags) -> Result<Steps> {
        type Make = fn(Pattern) -> Step;
        let with_patterns: [(&str, &[String], Make); 7] = [
            ("pattern", &self.pattern, |pattern| Step::Extract(Extract::new(pattern))),
            ("focus", &self.focus, |pattern| Step::Focus(FrameTest::new(pattern))),
            ("ignore", &self.ignore, |pattern| Step::Ignore(FrameTest::new(pattern))),
            ("hide", &self.hide, |pattern| Step::Hide(FrameTest::new(pattern))),
            ("show", &self.show, |pattern| Step::Show(FrameTest::new(pattern))),
            ("show_from", &self.show_from, |pattern| Step::ShowFrom(FrameTest::new(pattern))),
            ("prune_from", &self.prune_from, |pattern| Step::PruneFrom(FrameTest::new(pattern))),
        ];
        let places = |id: &str| matches.indices_of(id).into_iter().flatten();
        let mut steps = Vec::new();
        for (id, sources, make) in with_patterns {
            for (place, source) in places(id).zip(sources) {
                steps.push((place, make(patterns.compile(&format!("--{}", id.replace('_', "-")), source)?)));
            }
        }
        for (place, [source, replacement]) in places("rename").step_by(2).zip(self.rename.as_chunks().0) {
            steps.push((place, Step::Rename(Rename::new(patterns.compile("--rename", source)?, replacement))));
        }
        steps.extend(places("own_code").zip(self.own_code.iter().map(|_| Step::OwnCode(OwnCode::default()))));
        steps.extend(places("fold_recursion").zip(self.fold_recursion.iter().map(|_| Step::FoldRecursion)));
        steps.extend(places("max_depth").zip(self.max_depth.iter().map(|&depth| Step::MaxDepth(depth as usize))));
        steps.extend(places("reverse").zip(self.reverse.iter().map(|_| Step::Reverse)));
        steps.extend(places("prefix").zip(self.prefix.iter().map(|name| Step::Prefix(name.clone().into()))));
        steps.sort_by_key(|(place, _)| *place);
        Ok(Steps(steps.into_iter().map(|(_, step)| step).collect()))
    }
}

#[derive(Args)]
pub struct SymbolFlags {
    /// For input that holds addresses: look for programs, debug files and JIT maps under DIR
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    symfs: Option<PathBuf>,

    /// For a core: where its program is now
    #[arg(long, value_name = "FILE")]
    exe: Option<PathBuf>,

    /// Make frames of inlined functions [default: wherever stacks are unwound]
    #[arg(long, overrides_with = "no_inline")]
    inline: bool,

    /// Make no frames of inlined functions
    #[arg(long)]
    no_inline: bool,
}

impl SymbolFlags {
    pub fn search(&self) -> SymbolSearch {
        SymbolSearch { symfs: self.symfs.clone(), kallsyms: None, program: self.exe.clone() }
    }

    pub fn inlined(&self) -> Option<bool> {
        (self.inline || self.no_inline).then_some(self.inline)
    }
}

#[derive(Args)]
pub struct SourceFlag {
    /// Also look for source files under DIR, by ever shorter tails of their paths (may repeat)
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub source: Vec<PathBuf>,
}

impl SourceFlag {
    pub fn search(&self, symbols: &SymbolFlags) -> Result<SourceSearch> {
        SourceSearch::new(symbols.symfs.clone(), self.source.clone())
    }
}

// These are the filters that the trace tools share.
#[derive(Args)]
#[command(next_help_heading = "Filters")]
pub struct TraceFilters {
    /// Drop events with a matching category
    #[arg(long, value_name = "RE")]
    drop_cat: Vec<String>,

    /// Keep only events with a matching category
    #[arg(long, value_name = "RE")]
    keep_cat: Vec<String>,

    /// Drop events with a matching name
    #[arg(long, value_name = "RE")]
    drop_name: Vec<String>,

    /// Keep only events with a matching name
    #[arg(long, value_name = "RE")]
    keep_name: Vec<String>,

    /// Drop events of these phases, as in I,C
    #[arg(long, value_name = "PHASES", value_delimiter = ',', value_parser = parse_phase)]
    drop_phase: Vec<u8>,

    /// Keep only this process (may repeat)
    #[arg(long, value_name = "PID", allow_negative_numbers = true)]
    only_pid: Vec<String>,

    /// Keep only this thread (may repeat)
    #[arg(long, value_name = "TID", allow_negative_numbers = true)]
    only_tid: Vec<String>,

    /// Drop slices shorter than T, which needs a unit (50us)
    #[arg(long, value_name = "T", value_parser = Nanos::parse_duration)]
    min_dur: Option<Nanos>,

    #[command(flatten)]
    window: WindowFlags,

    #[command(flatten)]
    patterns: PatternFlags,
}

impl TraceFilters {
    pub fn filter(&self) -> Result<Filter> {
        Ok(Filter {
            drop_categories: self.patterns.compile_all("--drop-cat", &self.drop_cat)?,
            keep_categories: self.patterns.compile_all("--keep-cat", &self.keep_cat)?,
            drop_names: self.patterns.compile_all("--drop-name", &self.drop_name)?,
            keep_names: self.patterns.compile_all("--keep-name", &self.keep_name)?,
            drop_phases: self.drop_phase.clone(),
            only_pids: self.only_pid.clone(),
            only_tids: self.only_tid.clone(),
            min_duration: self.min_dur,
            window: self.window.window(),
            ..Filter::default()
        })
    }
}

fn parse_phase(text: &str) -> Result<u8, &'static str> {
    <[u8; 1]>::try_from(text.trim().as_bytes()).map(|[letter]| letter).map_err(|_| "a phase is one letter")
}
