//! `fold-filter`

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{ArgMatches, Parser};

use super::common::Common;
use super::flags::{DiffFlag, MinFlag, NoMergeFlag};
use super::folding::{Folding, LineCounts, Merging};
use super::profiles::ProfileFlags;
use super::tool::{self, Tool};
use crate::io::{Error, Log, Output, Result};

use crate::write::folded::Order;

/// Filter and reshape stacks
///
/// Reads any profile, runs the steps on each stack, merges the stacks that are then equal, and writes them
/// folded, in first-seen order. Patterns are regular expressions, in Rust's spelling or Python's; all but
/// --pattern search within one frame.
#[derive(Parser)]
#[command(name = "fold-filter", mut_arg("no_merge", |flag| flag.conflicts_with_all(["min", "sort"])))]
struct FoldFilter {
    #[command(flatten)]
    min: MinFlag,

    /// The order to write stacks in
    #[arg(long, value_name = "ORDER", default_value = "first")]
    sort: Order,

    #[command(flatten)]
    merge: NoMergeFlag,
    #[command(flatten)]
    diff: DiffFlag,

    /// Read FILE, write NAME-folded.EXT beside it, and print five counts on stderr
    #[arg(long, value_name = "FILE", conflicts_with = "files")]
    inpath: Option<PathBuf>,

    /// The same as --output
    #[arg(long, value_name = "FILE", conflicts_with = "output")]
    outpath: Option<PathBuf>,

    #[command(flatten)]
    profiles: ProfileFlags,
}

/// Runs the tool on the process's arguments.
pub fn main() -> ExitCode {
    tool::main::<FoldFilter>()
}

impl Tool for FoldFilter {
    const EXAMPLES: &str = "  perf script | stackcollapse | fold-filter --hide '^_?start' | flamegraph.pl > cpu.svg
  fold-filter --show-from '^handle_request$' --fold-recursion --min 0.1% app.folded
  fold-filter --rename ':\\d+\\)$' ')' py-spy.folded
  fold-filter --reverse --max-depth 2 --sort weight perf.txt.gz";

    fn common(&self) -> &Common {
        &self.profiles.common
    }

    fn lacks_input(&self) -> bool {
        self.common().files.is_empty() && self.inpath.is_none()
    }

    fn run(&self, matches: &ArgMatches, log: &mut Log) -> Result<()> {
        let common = self.common();
        let steps = self.profiles.steps(matches)?;
        if let Some(missing) =
            common.files.iter().find(|file| file.as_os_str() != "-" && matches!(file.try_exists(), Ok(false)))
        {
            let error = Error::failed("there is no such file").advise("to search for a pattern, put -e before it");
            return Err(error.in_file(&missing.to_string_lossy()));
        }
        let sources = common.sources_of(if self.inpath.is_some() { self.inpath.as_slice() } else { &common.files });
        let named = self.outpath.clone().or_else(|| common.output.clone());
        let output = Output::create(named.or_else(|| beside(self.inpath.as_ref()?)).as_deref())?;
        let merging = if self.merge.no_merge {
            Merging::Neighbours
        } else {
            Merging::All { order: self.sort, min: self.min.min }
        };
        let folding = Folding { flags: &self.profiles.reading, steps, columns: self.diff.columns(), merging };
        let counts = folding.run(&sources, output, log)?;
        if self.inpath.is_some() && !common.quiet {
            log.add_stats(five_counts(&counts).as_bytes());
        } else if common.stats {
            counts.add_to(log);
        }
        Ok(())
    }
}

/// Returns `NAME-folded.EXT` for the input `NAME.EXT`, and `None` for stdin.
fn beside(input: &Path) -> Option<PathBuf> {
    let mut name = OsString::from(input.file_stem().filter(|_| input.as_os_str() != "-")?);
    name.push("-folded");
    if let Some(extension) = input.extension() {
        name.extend([".".as_ref(), extension]);
    }
    Some(input.with_file_name(name))
}

fn five_counts(LineCounts { reading, written }: &LineCounts) -> String {
    let read = reading.read;
    let kept = reading.kept;
    format!(
        "lines read: {}\ntheir weight: {}\nlines matched: {}\ntheir weight: {}\nstacks written: {written}\n",
        read.records, read.weight, kept.records, kept.weight
    )
}
