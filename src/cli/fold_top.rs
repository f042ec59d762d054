//! `fold-top`

use std::process::ExitCode;

use clap::{ArgMatches, Parser};

use super::common::Common;
use super::flags::{IntervalFlag, LimitFlag, MinFlag, TableFormat, UnitFlag};
use super::profiles::Profiles;
use super::tool::{self, Tool};
use crate::analysis::functions::By;
use crate::analysis::ranking::{Query, Ranking, SortBy};
use crate::io::{Log, Result};
use crate::profile::RowPer;
use crate::read::Demand;
use crate::report::top::TopReport;

/// Rank functions by self and total weight
///
/// Self is the weight of the stacks that end in a function. Total is the weight of those that hold it, once
/// each, however deep the recursion. Reads any profile, and takes fold-filter's steps.
#[derive(Parser)]
#[command(name = "fold-top")]
struct FoldTop {
    #[command(flatten)]
    limit: LimitFlag,

    /// The order of the rows
    #[arg(long, value_name = "ORDER", default_value = "self")]
    sort: SortBy,

    /// What a row stands for
    #[arg(long, value_name = "WHAT", default_value = "frame")]
    by: By,

    /// Show the matching rows, with their callers and callees
    #[arg(long, value_name = "RE")]
    peek: Option<String>,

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
    profiles: Profiles,
}

/// Runs the tool on the process's arguments.
pub fn main() -> ExitCode {
    tool::main::<FoldTop>()
}

impl Tool for FoldTop {
    const EXAMPLES: &str = "  fold-top --hide '^std::' perf.txt.gz
  fold-top --sort total --by function -n 10 py-spy.folded
  fold-top --by module --where 'thread=worker.*' perf.txt.gz
  fold-top --peek '^malloc$' cpu.pb.gz";

    fn common(&self) -> &Common {
        &self.profiles.common
    }

    fn run(&self, matches: &ArgMatches, log: &mut Log) -> Result<()> {
        let is_table = self.to.is_for_people();
        let query = Query {
            by: self.by,
            sort: self.sort,
            limit: self.limit.rows(if is_table { 25 } else { 0 }),
            peek: self.profiles.reading.select.patterns.compile_all("--peek", self.peek.as_slice())?.pop(),
            interval: self.interval.interval,
        };
        let mut output = self.common().open_output()?;
        let demand = Demand { frames: self.by.detail(), ..Demand::default() };
        let profile = self.profiles.load(demand, RowPer::Stack, self.min.min, matches, log)?;
        let ranking = Ranking::new(&profile, &query)?;
        if ranking.entries().len() == 0 && self.peek.is_some() {
            log.note("no name matches --peek");
        }
        if let Some(lack) = self.by.lack(&profile) {
            log.note(lack);
        }
        let report = TopReport { profile: &profile, query: &query, ranking: &ranking };
        let mut theme = self.common().theme(&output);
        if is_table {
            theme = self.unit.apply(theme, profile.unit.as_ref(), log);
        } else {
            self.unit.note_if_given(log);
        }
        match self.to {
            TableFormat::Table => report.write_table(theme, &mut output)?,
            TableFormat::Tsv => report.write_tsv(&mut output)?,
            TableFormat::Markdown => report.write_markdown(theme, &mut output)?,
            TableFormat::Json => report.write_json(&mut output)?,
        }
        output.finish()
    }
}
