//! The options that every tool has.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Instant;

use clap::{Args, ColorChoice, ValueEnum};

use crate::io::{Error, Output, Result, Source};
use crate::profile::Scale;
use crate::report::{Theme, UnitChoice};

#[derive(Args)]
#[command(next_help_heading = "General")]
pub struct Common {
    /// Files to read; none, or -, is stdin
    #[arg(value_name = "FILE", index = 1, help_heading = None::<&str>)]
    pub files: Vec<PathBuf>,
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

    /// Multiply the limits on the sizes of tables by X
    #[arg(long, value_name = "X")]
    pub raise_limits: Option<Scale>,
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
    pub fn sources(&self) -> Vec<Source> {
        self.sources_of(&self.files)
    }

    /// Returns the sources for `files`, or stdin if there are none.
    pub fn sources_of(&self, files: &[PathBuf]) -> Vec<Source> {
        let progress = (!self.quiet && io::stderr().is_terminal()).then(Instant::now);
        let stdin = files.is_empty().then(|| "-".into());
        files.iter().cloned().chain(stdin).map(|path| Source::new(path, progress)).collect()
    }

    /// Returns the sources of the two sides of a comparison.
    pub fn sources_of_sides(&self, sides: [&[PathBuf]; 2]) -> Result<[Vec<Source>; 2]> {
        let sides = sides.map(|files| self.sources_of(files));
        if sides.iter().flatten().filter(|source| source.is_stdin()).count() > 1 {
            return Err(Error::usage("only one of the profiles can be stdin"));
        }
        Ok(sides)
    }

    pub fn open_output(&self) -> Result<Output> {
        Output::create(self.output.as_deref())
    }

    /// Returns how a report should look on `output`.
    pub fn theme(&self, output: &Output) -> Theme {
        let columns = || terminal_size::terminal_size().map(|(width, _)| usize::from(width.0));
        Theme {
            colour: self.colours(output),
            width: output.is_terminal().then(columns).flatten(),
            units: if output.is_terminal() { UnitChoice::Auto } else { UnitChoice::Raw },
            ..Theme::default()
        }
    }

    fn colours(&self, output: &Output) -> bool {
        match self.color {
            ColorChoice::Auto => output.supports_colour(),
            choice => choice == ColorChoice::Always,
        }
    }
}
