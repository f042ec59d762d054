//! `fold-tree`

use std::process::ExitCode;

use clap::{ArgMatches, Parser, ValueEnum};

use super::common::Common;
use super::flags::{MinFlag, UnitFlag};
use super::profiles::ProfileFlags;
use super::tool::{self, Tool};
use crate::analysis::call_tree::CallTree;
use crate::io::{Log, Result};
use crate::read::ReportRequirements;
use crate::report::{Theme, tree};

/// Print the call tree, heaviest child first
///
/// Reads any profile, and takes fold-filter's steps: --reverse gives the bottom-up tree.
#[derive(Parser)]
#[command(name = "fold-tree", mut_arg("min", |flag| flag.help(MIN_HELP)))]
struct FoldTree {
    #[command(flatten)]
    min: MinFlag,
    #[command(flatten)]
    unit: UnitFlag,

    /// Draw with ASCII only
    #[arg(long)]
    ascii: bool,

    /// The output's format
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    to: Report,

    #[command(flatten)]
    profiles: ProfileFlags,
}

const MIN_HELP: &str = "Hide nodes lighter than a weight or a share of the total [default: 0.5%; none in JSON]";

#[derive(Clone, Copy, ValueEnum)]
enum Report {
    Text,
    Json,
}

/// Runs the tool on the process's arguments.
pub fn main() -> ExitCode {
    tool::main::<FoldTree>()
}

impl Tool for FoldTree {
    const EXAMPLES: &str = "  fold-tree run.cali
  fold-tree --min 2% --names short perf.txt.gz
  fold-tree --reverse --max-depth 3 cpu.pb.gz";

    fn common(&self) -> &Common {
        &self.profiles.common
    }

    fn run(&self, matches: &ArgMatches, log: &mut Log) -> Result<()> {
        let mut output = self.common().open_output()?;
        let profile = self.profiles.load(ReportRequirements::default(), None, matches, log)?;
        match self.to {
            Report::Text => {
                let theme = self.unit.apply(
                    Theme { ascii: self.ascii, ..self.common().theme(&output) },
                    profile.unit.as_ref(),
                    log,
                );
                tree::write_text(
                    &CallTree::new(&profile, self.min.min.or_else(|| "0.5%".parse().ok()))?,
                    theme,
                    &mut output,
                )?;
            }
            Report::Json => {
                self.unit.note_if_given(log);
                tree::write_json(&CallTree::new(&profile, self.min.min)?, &mut output)?;
            }
        }
        output.finish()
    }
}
