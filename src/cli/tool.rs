//! What every `main` does: parse, run, print the notes, and choose the exit status.

use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::{ArgMatches, Command, Parser};

use super::advice::in_words;
use super::common::{Common, Generate};
use crate::io::text::{counted, escape_controls};
use crate::io::{Error, ErrorKind, Log, Message, Output, Result, limits, memory};

/// A run writes at most this many bytes to stderr.
const MAX_STDERR: usize = 4096;
const MAX_PER_MESSAGE: usize = 1000;

pub trait Tool: Parser {
    /// The examples for the help and the man page. Each line is indented.
    const EXAMPLES: &str;

    fn common(&self) -> &Common;

    /// Whether the command line leaves the tool to read stdin without having said so.
    fn lacks_input(&self) -> bool {
        self.common().files.is_empty()
    }

    /// `matches` has the order of the flags, which the steps need.
    fn run(&self, matches: &ArgMatches, log: &mut Log) -> Result<()>;
}

/// How a run ends.
pub struct Outcome {
    pub status: u8,
    pub stderr: Vec<u8>,
}

pub fn main<T: Tool>() -> ExitCode {
    memory::map_large_blocks();
    let Outcome { status, stderr } = run::<T>(env::args_os().collect());
    // A full or closed stderr must not change the result.
    let _ = io::stderr().write_all(&stderr);
    ExitCode::from(status)
}

/// Runs a command line, whose first word is the tool's name. A request for help, or a flag that cannot be parsed, ends
/// the process.
pub fn run<T: Tool>(command_line: Vec<OsString>) -> Outcome {
    // The examples are part of the template, where no line is wrapped, so that they can be pasted.
    let template =
        format!("{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{{all-args}}\n\nExamples:\n{}", T::EXAMPLES);
    let mut command = T::command().version(env!("CARGO_PKG_VERSION")).help_template(template);
    memory::set_tool_name(command.get_name());
    command = command.max_term_width(110).args_override_self(true);
    let matches = command.try_get_matches_from_mut(command_line).unwrap_or_else(|error| error.exit());
    let tool = T::from_arg_matches(&matches).unwrap_or_else(|error| error.format(&mut command).exit());
    let common = tool.common();
    if let Some(factor) = common.raise_limits {
        limits::raise(factor.to_f64());
    }
    let mut log = Log::new(common.strict);
    let result = match common.generate {
        Some(kind) => generate(kind, &mut command, T::EXAMPLES),
        None if tool.lacks_input() && io::stdin().is_terminal() => {
            return Outcome { status: 2, stderr: command.render_help().to_string().into() };
        }
        None => tool.run(&matches, &mut log),
    };
    let status = match result.as_ref().map_err(Error::kind) {
        Ok(()) => 0,
        Err(ErrorKind::ClosedPipe) => return Outcome { status: 0, stderr: Vec::new() },
        Err(ErrorKind::Failed | ErrorKind::CutOff) => 1,
        Err(ErrorKind::Usage) => 2,
        Err(ErrorKind::CheckFailed) => 3,
    };
    Outcome { status, stderr: stderr_text(&command, common, &log, result.err()) }
}

/// Returns the notes, the counts and the error, in that order. Notes are left out where there is no room for all.
fn stderr_text(tool: &Command, common: &Common, log: &Log, error: Option<Error>) -> Vec<u8> {
    let line = |message: &Message| {
        let text = String::from_utf8_lossy(&escape_controls(in_words(message, tool).as_bytes())).into_owned();
        let kept = text.floor_char_boundary(MAX_PER_MESSAGE);
        format!("{}: {}{}\n", tool.get_name(), &text[..kept], if kept < text.len() { "..." } else { "" })
    };
    let error = error.map_or(String::new(), |error| line(&error.message()));
    let mut stats = log.stats();
    while stats.len() + error.len() + 64 > MAX_STDERR {
        stats = &stats[..memchr::memrchr(b'\n', &stats[..stats.len() - 1]).map_or(0, |newline| newline + 1)];
    }
    let mut notes = String::new();
    if !common.quiet {
        let (listed, mut unlisted) = log.notes();
        let room = MAX_STDERR - (stats.len() + error.len() + 64);
        for note in listed.iter().map(line) {
            if notes.len() + note.len() <= room {
                notes.push_str(&note);
            } else {
                unlisted += 1;
            }
        }
        if unlisted > 0 {
            notes.push_str(&line(&format!("and {}", counted(unlisted, "more note")).into()));
        }
    }
    [notes.as_bytes(), stats, error.as_bytes()].concat()
}

fn generate(kind: Generate, command: &mut Command, examples: &str) -> Result<()> {
    let mut text = Vec::new();
    let name = command.get_name().to_owned();
    match kind {
        Generate::Man => {
            clap_mangen::Man::new(command.clone())
                .render(&mut text)
                .map_err(|error| Error::io("cannot write", &error))?;
            let examples =
                examples.replace('\\', r"\e").replace('-', r"\-").replace('\'', r"\(aq").replace('^', r"\(ha");
            text.extend(format!(".SH EXAMPLES\n.nf\n{examples}\n.fi\n").bytes());
        }
        Generate::Bash => clap_complete::generate(clap_complete::Shell::Bash, command, name, &mut text),
        Generate::Zsh => clap_complete::generate(clap_complete::Shell::Zsh, command, name, &mut text),
        Generate::Fish => clap_complete::generate(clap_complete::Shell::Fish, command, name, &mut text),
    }
    let mut output = Output::create(None)?;
    output.write(&text)?;
    output.finish()
}

/// Runs a check after the report is written. A check that fails must fail the run even if the report's pipe was closed
/// early.
pub fn then_check(written: Result<()>, check: impl FnOnce() -> Result<()>) -> Result<()> {
    match written {
        Err(error) if error.kind() != ErrorKind::ClosedPipe => Err(error),
        _ => check().and(written),
    }
}
