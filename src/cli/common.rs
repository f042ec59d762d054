//! The options that every tool has.

use std::env;
use std::ffi::OsStr;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Instant;

use clap::{Args, ColorChoice, ValueEnum};

use crate::io::{Output, Result, Source};
use crate::report::Theme;

#[derive(Args)]
#[command(next_help_heading = "General")]
pub struct Common {
    /// Write to FILE, replacing it only on success; .gz and .zst compress
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// Print no notes, only errors
    #[arg(short, long)]
    pub quiet: bool,

    /// Make input that cannot be read an error, not a note
    #[arg(long)]
    pub strict: bool,

    /// Print counts on stderr
    #[arg(long)]
    pub stats: bool,

    /// When to colour reports; auto honours NO_COLOR
    #[arg(long, value_name = "WHEN", default_value = "auto")]
    color: ColorChoice,

    /// Print the man page or a shell's completions, and exit
    #[arg(long, value_name = "KIND", exclusive = true)]
    pub generate: Option<Generate>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Generate {
    Man,
    Bash,
    Zsh,
    Fish,
}

impl Common {
    /// The inputs; stdin if there are none.
    pub fn sources(&self, files: &[PathBuf]) -> Vec<Source> {
        let progress = (!self.quiet && io::stderr().is_terminal()).then(Instant::now);
        let stdin = files.is_empty().then(|| "-".into());
        files.iter().cloned().chain(stdin).map(|path| Source::new(path, progress)).collect()
    }

    pub fn open_output(&self) -> Result<Output> {
        Output::create(self.output.as_deref())
    }

    /// How a report should look on `output`.
    pub fn theme(&self, output: &Output) -> Theme {
        let columns = || terminal_size::terminal_size().map(|(width, _)| usize::from(width.0));
        Theme {
            colour: self.colours(output.is_terminal()),
            width: output.is_terminal().then(columns).flatten(),
            ascii: false,
        }
    }

    fn colours(&self, terminal: bool) -> bool {
        let is = |variable, test: fn(&OsStr) -> bool| env::var_os(variable).is_some_and(|value| test(&value));
        match self.color {
            ColorChoice::Auto => {
                terminal && !is("NO_COLOR", |value| !value.is_empty()) && !is("TERM", |value| value == "dumb")
            }
            choice => choice == ColorChoice::Always,
        }
    }
}
