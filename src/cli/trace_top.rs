//! The command line of `trace-top`, which says what was slow in a trace.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, Parser, ValueEnum};

use super::common::Common;
use super::flags::{LimitFlag, TableFormat, TraceFilters, UnitFlag};
use super::tool::{self, Tool};
use crate::io::text::{counted, shell_word};
use crate::io::{Log, Output, Result, Source};
use crate::profile::Unit;
use crate::report::slice_diff::SliceDiffReport;
use crate::report::slices::SliceReport;
use crate::report::{Theme, UnitChoice};
use crate::trace::{DurationQuery, Durations, NameStats, SliceDiff, argument_path};

const LONGEST_IN_A_TABLE: usize = 5;
const NOT_IN_A_COMPARISON: [&str; 4] = ["files", "sort", "self_time", "longest"];

/// Say what was slow in Chrome or Perfetto traces of any size, as JSON or protobuf
///
/// For each name: how many slices it has, and how long they took with their children. Then the longest single
/// slices, with the times that trace-strip takes to cut out what surrounds them.
#[derive(Parser)]
#[command(name = "trace-top")]
#[command(mut_arg("files", |files| files.help("The traces to add up; none, or -, is stdin")))]
#[command(mut_arg("unit", |flag| flag.help("Show times in ns, us, ms or s; or auto, or raw [default: auto]")))]
struct TraceTop {
    /// Compare these runs, one in each file, with those of --after
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "after", conflicts_with_all = NOT_IN_A_COMPARISON)]
    before: Vec<PathBuf>,

    /// The later side's runs
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "before")]
    after: Vec<PathBuf>,

    #[command(flatten)]
    limit: LimitFlag,

    /// The order of the rows
    #[arg(long, value_name = "ORDER", default_value = "total")]
    sort: Order,

    /// Add each name's time without its children, which takes memory for every slice [default: on a terminal]
    #[arg(long = "self")]
    self_time: bool,

    /// List the N longest slices; in TSV, in place of the names [default: 5 in a table]
    #[arg(long, value_name = "N")]
    longest: Option<usize>,

    /// Add the value at args.PATH to each name, as in data.url (may repeat)
    #[arg(long, value_name = "PATH")]
    name_arg: Vec<String>,

    #[command(flatten)]
    unit: UnitFlag,

    /// The output's format
    #[arg(long, value_name = "FORMAT", default_value = "table")]
    to: TableFormat,

    /// Read the whole events of a trace that was cut off
    #[arg(long)]
    salvage: bool,

    #[command(flatten)]
    filters: TraceFilters,
    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Copy, ValueEnum)]
enum Order {
    Total,
    #[value(name = "self")]
    SelfTime,
    Count,
    Mean,
    P50,
    P99,
    Max,
    Name,
}

impl Order {
    fn key(self, row: &NameStats) -> i128 {
        match self {
            Order::Total => row.total.get(),
            Order::SelfTime => row.self_time.get(),
            Order::Count => row.count.into(),
            Order::Mean => row.mean().get(),
            Order::P50 => row.median.get(),
            Order::P99 => row.p99.get(),
            Order::Max => row.max.get(),
            Order::Name => 0,
        }
    }
}

/// Runs the tool on the process's arguments.
pub fn main() -> ExitCode {
    tool::main::<TraceTop>()
}

impl Tool for TraceTop {
    const EXAMPLES: &str = "  trace-top trace.json.gz
  trace-top --sort self rank*.json
  trace-top --sort p99 --keep-cat '^v8' --longest 20 trace.json.gz
  trace-top --keep-name FunctionCall --name-arg data.functionName trace.json.gz
  trace-top --before main-*.json --after branch-*.json";

    fn common(&self) -> &Common {
        &self.common
    }

    fn lacks_input(&self) -> bool {
        self.common.files.is_empty() && self.before.is_empty()
    }

    fn run(&self, _: &ArgMatches, log: &mut Log) -> Result<()> {
        if self.before.is_empty() { self.rank(log) } else { self.compare(log) }
    }
}

impl TraceTop {
    /// Returns the query for the statistics of each name alone.
    fn query(&self) -> Result<DurationQuery> {
        Ok(DurationQuery {
            filter: self.filters.filter()?,
            name_arguments: self.name_arg.iter().map(|path| argument_path(path)).collect(),
            longest: 0,
            finds_self_time: false,
            salvage: self.salvage,
        })
    }

    fn read(&self, query: &DurationQuery, sources: &[Source], log: &mut Log) -> Result<Durations> {
        let durations = query.run(sources, log)?;
        let events = counted(durations.events, "event");
        let slices = durations.slices();
        if slices == 0 {
            log.note(format!("none of the {events} is a slice that the filters keep"));
        } else if !self.name_arg.is_empty() && !durations.has_arguments {
            log.note("no slice has a value at --name-arg");
        }
        if self.common.stats {
            log.add_stats(format!("read: {events}\nkept: {}\n", counted(slices, "slice")).as_bytes());
        }
        Ok(durations)
    }

    fn theme(&self, output: &Output, log: &mut Log) -> Theme {
        let theme = Theme { units: UnitChoice::Auto, ..self.common.theme(output) };
        self.unit.apply_to_table(self.to, theme, Some(&Unit::named("microseconds")), log)
    }

    fn compare(&self, log: &mut Log) -> Result<()> {
        let [before, after] = self.common.sources_of_sides([&self.before, &self.after])?;
        let query = self.query()?;
        let mut output = self.common.open_output()?;
        let sides = [self.read(&query, &before, log)?, self.read(&query, &after, log)?];
        let report = SliceDiffReport { diff: &SliceDiff::new(&sides)?, limit: self.limit.rows(self.to.usual_rows()) };
        let theme = self.theme(&output, log);
        match self.to {
            TableFormat::Table | TableFormat::Markdown => report.write_table(theme, &mut output)?,
            TableFormat::Tsv => report.write_tsv(&mut output)?,
            TableFormat::Json => report.write_json(&mut output)?,
        }
        output.finish()
    }

    fn rank(&self, log: &mut Log) -> Result<()> {
        let mut output = self.common.open_output()?;
        let is_on_screen = self.to == TableFormat::Table && output.is_terminal();
        let query = DurationQuery {
            longest: self.longest.unwrap_or(if self.to.is_for_people() { LONGEST_IN_A_TABLE } else { 0 }),
            finds_self_time: self.self_time || matches!(self.sort, Order::SelfTime) || is_on_screen,
            ..self.query()?
        };
        let mut durations = self.read(&query, &self.common.sources(), log)?;
        durations
            .rows
            .sort_unstable_by(|a, b| (Reverse(self.sort.key(a)), &a.name).cmp(&(Reverse(self.sort.key(b)), &b.name)));
        let report = SliceReport {
            durations: &durations,
            limit: self.limit.rows(self.to.usual_rows()),
            shows_self: query.finds_self_time,
        };
        let theme = self.theme(&output, log);
        match self.to {
            TableFormat::Table | TableFormat::Markdown => {
                report.write_table(theme, next_command(&report), &mut output)?
            }
            TableFormat::Tsv if query.longest > 0 => report.write_longest_tsv(&mut output)?,
            TableFormat::Tsv => report.write_tsv(&mut output)?,
            TableFormat::Json => report.write_json(self.longest.is_some(), &mut output)?,
        }
        output.finish()
    }
}

fn next_command(report: &SliceReport<'_>) -> Option<String> {
    let longest = report.durations.longest.first()?;
    let [since, until] = report.window(longest);
    let suffix = if report.durations.files[longest.file()].is_protobuf { "pftrace" } else { "json" };
    let file = report.file_of(longest).map_or("FILE".into(), shell_word);
    Some(format!("trace-strip --since {since} --until {until} -o slow.{suffix} {file}"))
}
