//! `stackcollapse`

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{ArgMatches, Parser};

use super::common::Common;
use super::flags::NoMergeFlag;
use super::folding::{Folding, Merging};
use super::read_flags::ReadFlags;
use super::tool::{self, Outcome, Tool};
use crate::io::{Log, Result};
use crate::read::FORMATS;
use crate::transform::Steps;
use crate::write::folded::{Columns, Order};

/// Turn any profiler's output into folded stacks
///
/// Writes one line a stack, root first and sorted by bytes: `main;parse;read 42`. The format of each input,
/// its compression and its encoding are recognised by content. Several inputs are added up.
#[derive(Parser)]
#[command(name = "stackcollapse")]
struct Stackcollapse {
    #[command(flatten)]
    merge: NoMergeFlag,

    /// List the input formats, and exit
    #[arg(long)]
    list_formats: bool,

    #[command(flatten)]
    reading: ReadFlags,

    #[command(flatten)]
    common: Common,
}

/// Runs the tool on the process's arguments.
pub fn main() -> ExitCode {
    tool::main::<Stackcollapse>()
}

/// Runs the tool within the caller's process. The tests that cut each input at every byte would otherwise spend most of
/// their time in starting it.
pub fn run(command_line: Vec<OsString>) -> Outcome {
    tool::run::<Stackcollapse>(command_line)
}

impl Tool for Stackcollapse {
    const EXAMPLES: &str = "  perf script | stackcollapse | flamegraph.pl > cpu.svg
  stackcollapse --event cycles --kernel perf.txt.gz
  stackcollapse -o fleet.folded.zst host-*.txt";

    fn common(&self) -> &Common {
        &self.common
    }

    fn lacks_input(&self) -> bool {
        self.common.files.is_empty() && !self.list_formats
    }

    fn run(&self, _: &ArgMatches, log: &mut Log) -> Result<()> {
        let mut output = self.common.open_output()?;
        if self.list_formats {
            let width = FORMATS.iter().map(|format| format.name.len()).max().unwrap_or(0);
            for format in FORMATS {
                writeln!(output, "{:<width$}  {}", format.name, format.help)?;
            }
            return output.finish();
        }
        let merging =
            if self.merge.no_merge { Merging::Neighbours } else { Merging::All { order: Order::Name, min: None } };
        let folding = Folding { flags: &self.reading, steps: Steps::default(), columns: Columns::One, merging };
        let counts = folding.run(&self.common.sources(), output, log)?;
        if self.common.stats {
            counts.add_to(log);
        }
        Ok(())
    }
}
