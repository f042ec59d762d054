//! `fold-view`

use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, Parser};

use super::advice::in_words;
use super::common::Common;
use super::flags::DiffFlag;
use super::profiles::{Load, Profiles, no_samples};
use super::symbol_flags::SourceFlag;
use super::tool::{self, Tool};
use super::view_command::{Invocation, flag};
use crate::io::{Error, Log, Message, Output, Result, Source};
use crate::profile::{Collector, FrameDetail, Settings, SharedProfile};
use crate::read::Demand;
use crate::view::{App, Colours, explore, write_text};

/// An input that fails at once is reported without the screen being taken over first.
const FIRST_WAIT: Duration = Duration::from_millis(200);
/// The flags that `fold-filter` does not have, or that mean something else there.
const OWN_FLAGS: [&str; 6] = ["width", "source", "output", "color", "stats", "files"];

/// Explore a profile in the terminal
///
/// Shows a flame graph, a table of functions, callers and callees, and a function's source; press ? for the keys.
/// Metrics, threads, labels and ranges of time are picked without reading again. On quitting, it prints the command
/// for what was shown. Reads any profile, and takes fold-filter's steps. Into a pipe, it prints the graph as text.
#[derive(Parser)]
#[command(name = "fold-view")]
struct FoldView {
    /// The width of the text, where stdout is no terminal
    #[arg(long, value_name = "COLUMNS", default_value_t = 100, value_parser = clap::value_parser!(u16).range(10..))]
    width: u16,

    #[command(flatten)]
    source: SourceFlag,
    #[command(flatten)]
    diff: DiffFlag,
    #[command(flatten)]
    profiles: Profiles,
}

/// Runs the tool on the process's arguments.
pub fn main() -> ExitCode {
    tool::main::<FoldView>()
}

impl Tool for FoldView {
    const EXAMPLES: &str = "  fold-view perf.data
  perf record -g -o - -p $PID | fold-view
  fold-diff before.jfr after.jfr | fold-view --diff
  fold-view --width 120 cpu.pb.gz > graph.txt";

    fn common(&self) -> &Common {
        &self.profiles.common
    }

    fn run(&self, matches: &ArgMatches, log: &mut Log) -> Result<()> {
        let mut output = self.common().open_output()?;
        let flags = &self.profiles.reading;
        let is_diff = self.diff.diff;
        let profile = SharedProfile::new(Settings { is_diff, is_counted: flags.count, scale: flags.scale })?;
        let explores = output.is_terminal() && self.common().output.is_none();
        let demand = Demand {
            frames: if explores { FrameDetail::Lines } else { FrameDetail::Text },
            labels: explores,
            times: explores,
            all_metrics: explores,
            two_weights: is_diff,
            ..Demand::default()
        };
        let load = self.profiles.start(demand, self.profiles.steps(matches)?, profile.writer())?;
        if explores {
            self.explore(load, &profile, matches, &mut output, log)?;
        } else {
            load.read_all(&self.common().sources(), log)?;
            write_text(&profile.lock(), self.width.into(), &mut output)?;
        }
        output.finish()
    }
}

fn word(message: &Message) -> String {
    in_words(message, &FoldView::command())
}

impl FoldView {
    /// The input is read by a thread that is never waited for, since a pipe may have no end.
    fn explore(
        &self,
        load: Load<impl Collector + Send + 'static>,
        profile: &SharedProfile,
        matches: &ArgMatches,
        output: &mut Output,
        log: &mut Log,
    ) -> Result<()> {
        let source_search = self.source.search(&self.profiles.reading.symbols)?;
        let sources = Vec::from_iter(self.common().sources().into_iter().map(Source::without_progress));
        let title = Vec::from_iter(sources.iter().map(Source::name)).join(", ");
        let (sender, receiver) = mpsc::channel();
        let mut reading_log = log.separate();

        let reader = std::thread::Builder::new()
            .spawn(move || sender.send((load.read_all(&sources, &mut reading_log).map(drop), reading_log)).ok());
        reader.map_err(|error| Error::io("cannot start a thread to read the input", &error))?;

        let has_samples = || !profile.lock().samples.rows().is_empty();
        let started = Instant::now();
        let mut ended = None;
        while ended.is_none() && !has_samples() && started.elapsed() < FIRST_WAIT {
            ended = receiver.recv_timeout(Duration::from_millis(1)).ok();
        }

        let colours = if self.common().theme(output).colour { Colours::of_terminal() } else { Colours::None };
        let mut app = App::new(&profile.lock(), title, colours);
        app.command_line = Some(Box::new(self.invocation(matches)));
        app.source_search = source_search;

        if ended.is_none() || has_samples() {
            explore(&mut app, profile, |app| {
                ended = ended.take().or_else(|| receiver.try_recv().ok());
                let Some((result, reading_log)) = &ended else { return Some(false) };
                let error = result
                    .as_ref()
                    .err()
                    .map(|error| format!("The rest could not be read: {}", word(&error.message())));
                app.set_notes(error, &Vec::from_iter(reading_log.notes().0.iter().map(word)));
                has_samples().then_some(true)
            })?;
        }
        if has_samples() {
            writeln!(output, "{}", app.command(&profile.lock()))?;
            output.flush()?;
        }
        match ended {
            Some((result, reading_log)) => {
                *log = reading_log;
                result.and_then(|()| if has_samples() { Ok(()) } else { Err(no_samples(&[])) })
            }
            None => {
                log.note("the input had not ended, so only its start was shown");
                Ok(())
            }
        }
    }

    /// The flags that were given, in their order.
    fn invocation(&self, matches: &ArgMatches) -> Invocation {
        let mut given = Vec::new();
        for argument in FoldView::command().get_arguments() {
            let id = argument.get_id().as_str();
            let name = argument.get_long().unwrap_or_default();
            if OWN_FLAGS.contains(&id) || matches.value_source(id) != Some(ValueSource::CommandLine) {
                continue;
            }
            let takes_values = argument.get_action().takes_values()
                && argument.get_num_args().is_none_or(|count| count.takes_values());
            let mut places = matches.indices_of(id).into_iter().flatten();
            for values in matches.get_raw_occurrences(id).into_iter().flatten() {
                let values = Vec::from_iter(values.map(|value| value.as_bytes().to_vec()));
                let words = match &values[..] {
                    _ if !takes_values => vec![format!("--{name}").into_bytes()],
                    [value] => flag(name, value),
                    _ => [&[format!("--{name}").into_bytes()], &values[..]].concat(),
                };
                given.push((places.by_ref().take(values.len()).last(), words));
            }
        }
        given.sort();
        let source_flags = self.source.source.iter().flat_map(|folder| flag("source", folder.as_os_str().as_bytes()));
        let options = self.profiles.reading.select.patterns.options();
        Invocation {
            tool: FoldView::command(),
            window: self.profiles.reading.window.window(),
            flags: given.into_iter().flat_map(|(_, words)| words).collect(),
            source_flags: source_flags.collect(),
            files: self.common().files.iter().map(|file| file.as_os_str().as_bytes().to_vec()).collect(),
            ignores_case: options.ignore_case,
            has_plain_patterns: options.plain_text,
        }
    }
}
