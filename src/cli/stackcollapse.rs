//! `stackcollapse`

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, Parser};

use super::common::Common;
use super::folding::{Merging, fold};
use super::reading::Reading;
use super::tool::{self, Tool};
use crate::io::{Log, Result};
use crate::read::{FORMATS, Loader};
use crate::transform::Steps;
use crate::write::folded::Order;

/// Turn any profiler's output into folded stacks
///
/// Writes one line a stack, root first and sorted by bytes: `main;parse;read 42`. The format of each input,
/// its compression and its encoding are recognised by content. Several inputs are added up.
#[derive(Parser)]
#[command(name = "stackcollapse")]
struct Stackcollapse {
    /// Profiles to read; none, or -, is stdin
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Keep the input's order and join only equal neighbours, for flame charts
    #[arg(long)]
    no_merge: bool,

    /// List the input formats, and exit
    #[arg(long)]
    list_formats: bool,

    #[command(flatten)]
    reading: Reading,

    #[command(flatten)]
    common: Common,
}

/// Runs the tool on the process's arguments.
pub fn main() -> ExitCode {
    tool::main::<Stackcollapse>()
}

impl Tool for Stackcollapse {
    const EXAMPLES: &str = "  perf script | stackcollapse | flamegraph.pl > cpu.svg
  stackcollapse --event cycles --kernel perf.txt.gz
  stackcollapse -o fleet.folded.zst host-*.txt";

    fn common(&self) -> &Common {
        &self.common
    }

    fn lacks_input(&self) -> bool {
        self.files.is_empty() && !self.list_formats
    }

    fn run(&self, _: &ArgMatches, log: &mut Log) -> Result<()> {
        let mut output = self.common.open_output()?;
        if self.list_formats {
            for format in FORMATS {
                writeln!(output, "{:<14}{}", format.name, format.help)?;
            }
            return output.finish();
        }
        let loader = Loader::new(self.reading.options(), Steps::default());
        let merging = if self.no_merge { Merging::Neighbours } else { Merging::All { order: Order::Name, min: None } };
        let counts = fold(loader, &self.common.sources(&self.files), merging, output, log)?;
        if self.common.stats {
            counts.add_to(log);
        }
        Ok(())
    }
}
