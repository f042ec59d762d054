//! `fold-top`

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, Parser, ValueEnum};

use super::common::Common;
use super::profiles::{Profiles, row_limit};
use super::tool::{self, Tool};
use crate::analysis::functions::By;
use crate::io::{Log, Result};
use crate::profile::{Nanos, Threshold};
use crate::report::top::{Query, SortBy, Top};

/// Rank functions by self and total weight
///
/// Self is the weight of the stacks that end in a function. Total is the weight of those that hold it, once
/// each, however deep the recursion. Reads any profile, and takes fold-filter's steps.
#[derive(Parser)]
#[command(name = "fold-top")]
struct FoldTop {
    /// Profiles to read; none, or -, is stdin
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Show N rows, 0 for all [default: 25; all in TSV and JSON]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,

    /// The order of the rows
    #[arg(long, value_name = "ORDER", default_value = "self")]
    sort: SortBy,

    /// What a row stands for
    #[arg(long, value_name = "WHAT", default_value = "frame")]
    by: By,

    /// Show the matching rows, with their callers and callees
    #[arg(long, value_name = "RE")]
    peek: Option<String>,

    /// The time per sample, with its unit (10ms); adds times
    #[arg(long, value_name = "T", value_parser = Nanos::parse_duration)]
    interval: Option<Nanos>,

    /// The output's format
    #[arg(long, value_name = "FORMAT", default_value = "table")]
    to: Report,

    /// After merging, drop stacks lighter than a weight or a share of the total
    #[arg(long, value_name = "N|P%")]
    min: Option<Threshold>,

    #[command(flatten)]
    profiles: Profiles,
}

#[derive(Clone, Copy, ValueEnum)]
enum Report {
    Table,
    Tsv,
    Markdown,
    Json,
}

/// Runs the tool on the process's arguments.
pub fn main() -> ExitCode {
    tool::main::<FoldTop>()
}

impl Tool for FoldTop {
    const EXAMPLES: &str = "  fold-top --hide '^std::' perf.txt.gz
  fold-top --sort total --by function -n 10 py-spy.folded
  fold-top --peek '^malloc$' cpu.pb.gz";

    fn common(&self) -> &Common {
        &self.profiles.common
    }

    fn lacks_input(&self) -> bool {
        self.files.is_empty()
    }

    fn run(&self, matches: &ArgMatches, log: &mut Log) -> Result<()> {
        let peek = self.profiles.steps.patterns.compile_all("--peek", self.peek.as_slice())?.pop();
        let limit = row_limit(self.limit, if matches!(self.to, Report::Table | Report::Markdown) { 25 } else { 0 });
        let mut output = self.common().open_output()?;
        let profile = self.profiles.load(&self.files, self.min, matches, log)?;
        let top = Top::new(&profile, &Query { by: self.by, sort: self.sort, limit, peek, interval: self.interval })?;
        if top.is_empty() && self.peek.is_some() {
            log.note("no name matches --peek".into());
        }
        match self.to {
            Report::Table => top.write_table(self.common().theme(&output), &mut output)?,
            Report::Tsv => top.write_tsv(&mut output)?,
            Report::Markdown => top.write_markdown(&mut output)?,
            Report::Json => top.write_json(&mut output)?,
        }
        output.finish()
    }
}
