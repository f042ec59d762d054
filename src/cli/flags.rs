//! Small groups of flags that several tools have. Each is declared here once.

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::io::{Log, Result};
use crate::profile::{Nanos, Threshold, Unit, Window};
use crate::read::Format;
use crate::report::{Theme, UnitChoice};
use crate::transform::{LabelFilter, Pattern, PatternOptions};
use crate::write::folded::Columns;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum TableFormat {
    Table,
    Tsv,
    Markdown,
    Json,
}

impl TableFormat {
    /// 0 is all of them.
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
    /// A `default` of 0 is no limit too.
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
    /// `theme` with the flag's choice, for weights in `unit`.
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

    /// For an output that holds exact weights.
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
