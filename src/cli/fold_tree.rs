//! `fold-tree`

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, Parser, ValueEnum};

use super::common::Common;
use super::profiles::Profiles;
use super::tool::{self, Tool};
use crate::io::{Log, Result};
use crate::profile::Threshold;
use crate::report::Theme;
use crate::report::tree::CallTree;

/// Print the call tree, heaviest child first
///
/// Reads any profile, and takes fold-filter's steps: --reverse gives the bottom-up tree.
#[derive(Parser)]
#[command(name = "fold-tree")]
struct FoldTree {
    /// Profiles to read; none, or -, is stdin
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Hide nodes lighter than a weight or a share of the total [default: 0.5%; none in JSON]
    #[arg(long, value_name = "N|P%")]
    min: Option<Threshold>,

    /// Draw with ASCII only
    #[arg(long)]
    ascii: bool,

    /// The output's format
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    to: Report,

    #[command(flatten)]
    profiles: Profiles,
}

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

    fn lacks_input(&self) -> bool {
        self.files.is_empty()
    }

    fn run(&self, matches: &ArgMatches, log: &mut Log) -> Result<()> {
        let mut output = self.common().open_output()?;
        let profile = self.profiles.load(&self.files, None, matches, log)?;
        match self.to {
            Report::Text => {
                let theme = Theme { ascii: self.ascii, ..self.common().theme(&output) };
                CallTree::new(&profile, self.min.or_else(|| "0.5%".parse().ok())).write_text(theme, &mut output)?;
            }
            Report::Json => CallTree::new(&profile, self.min).write_json(&mut output)?,
        }
        output.finish()
    }
}
