//! `fold-view`, and the command line that it prints for what is on its screen.

use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::{Duration, Instant};

use clap::parser::ValueSource;
use clap::{ArgMatches, Command, CommandFactory, Parser};

use super::advice::in_words;
use super::common::Common;
use super::flags::{DiffFlag, SourceFlag};
use super::profiles::{Load, ProfileFlags, no_samples};
use super::tool;
use super::tool::Tool;
use crate::analysis::filtered::ViewFilters;
use crate::io::text::shell_word;
use crate::io::{Error, Log, Message, Output, Result, Source};
use crate::profile::{By, Collector, FrameDetail, LiveProfile, Nanos, SharedProfile, WeightSettings, Window};
use crate::read::ReportRequirements;
use crate::transform::literal_pattern;
use crate::view::{App, Colours, CommandLine, Report, explore, ignores_case, write_text};

/// How long to wait for the reader before taking over the screen. An input that fails sooner gets a plain error.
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
    profiles: ProfileFlags,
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
        let profile = SharedProfile::new(WeightSettings { is_diff, is_counted: flags.count, scale: flags.scale });
        let explores = output.is_terminal() && self.common().output.is_none();
        let requirements = ReportRequirements {
            frames: if explores { FrameDetail::Lines } else { FrameDetail::Text },
            labels: explores,
            times: explores,
            all_metrics: explores,
            two_weights: is_diff,
            ..ReportRequirements::default()
        };
        let load = self.profiles.start(requirements, self.profiles.steps(matches)?, profile.writer())?;
        if explores {
            self.explore(load, &profile, matches, &mut output, log)?;
        } else {
            load.read_all(&self.common().sources(), log)?;
            write_text(&mut profile.lock(), self.width.into(), &mut output)?;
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
        load: Load<impl Collector>,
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
        let mut app = App::new(&mut profile.lock(), title, colours)?;
        app.set_command_line(Box::new(self.invocation(matches)), source_search);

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

    /// Collects the flags that were given, in their order.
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

/// The parts of the viewer's own command line that the other tools need too.
#[derive(Default)]
pub(crate) struct Invocation {
    pub tool: Command,
    pub window: Option<Window>,
    pub flags: Vec<Vec<u8>>,
    /// The flags that only `fold-top --list` takes.
    pub source_flags: Vec<Vec<u8>>,
    pub files: Vec<Vec<u8>>,
    pub ignores_case: bool,
    pub has_plain_patterns: bool,
}

impl CommandLine for Invocation {
    fn in_words(&self, message: &Message) -> String {
        in_words(message, &self.tool)
    }

    fn command(&self, profile: &LiveProfile, filters: &ViewFilters, mut report: Report) -> String {
        // `fold-top` reads no stacks with two weights, and under `-F` it would not take the patterns that are made
        // here.
        if (profile.settings.is_diff || self.has_plain_patterns) && !matches!(report, Report::Stacks(_)) {
            report = Report::Stacks(Vec::new());
        }
        let tool = if matches!(report, Report::Stacks(_)) { "fold-filter" } else { "fold-top" };
        let start = || vec![tool.as_bytes().to_vec()];
        let mut first = [start(), self.flags.clone(), self.selection(profile, filters)].concat();
        let files = self
            .files
            .iter()
            .map(|file| if matches!(file[..], [b'-', _, ..]) { [b"./", &file[..]].concat() } else { file.clone() });
        let steps = [self.steps(profile, filters), self.report(profile, filters, &report)].concat();
        // `-F` applies to all the patterns of a command, so the viewer's own steps need a second command.
        if self.has_plain_patterns && !steps.is_empty() {
            first.extend(files);
            let diff = Vec::from_iter(profile.settings.is_diff.then(|| b"--diff".to_vec()));
            return format!("{} | {}", joined(&first), joined(&[start(), diff, steps].concat()));
        }
        first.extend(steps.into_iter().chain(files));
        joined(&first)
    }
}

impl Invocation {
    fn case(&self) -> &'static str {
        if self.ignores_case { "(?-i)" } else { "" }
    }

    fn selection(&self, profile: &LiveProfile, filters: &ViewFilters) -> Vec<Vec<u8>> {
        let mut words = Vec::new();
        if let Some(metric) = filters.metric.and_then(|id| profile.metric(Some(id))) {
            words.extend(flag("metric", &metric.name));
        }
        for (key, value) in filters.labels.iter().map(|&label| profile.key_and_value(label)) {
            let pattern = [self.case(), &literal_pattern(value)].concat();
            words.extend(flag(
                "where",
                &[key, b"=", if self.has_plain_patterns { value } else { pattern.as_bytes() }].concat(),
            ));
        }
        for (name, time) in filters.time.iter().flat_map(|time| [("since", time.start), ("until", time.end)]) {
            let time = Nanos::new(time.into());
            words.extend(flag(name, self.window.map_or(time, |given| given.clip(time)).to_string().as_bytes()));
        }
        words
    }

    /// Returns a flag whose pattern matches this name and no other.
    fn naming(&self, name: &str, function: &[u8]) -> Vec<Vec<u8>> {
        flag(name, format!("{}^{}$", self.case(), literal_pattern(function)).as_bytes())
    }

    fn steps(&self, profile: &LiveProfile, filters: &ViewFilters) -> Vec<Vec<u8>> {
        filters
            .steps
            .iter()
            .flat_map(|&(step, function)| self.naming(step.name(), profile.frames.text(function)))
            .collect()
    }

    fn report(&self, profile: &LiveProfile, filters: &ViewFilters, report: &Report) -> Vec<Vec<u8>> {
        let mut words = Vec::new();
        match report {
            Report::Stacks(zoom) => {
                words.extend(filters.is_bottom_up.then(|| b"--reverse".to_vec()));
                if !zoom.is_empty() {
                    let path =
                        Vec::from_iter(zoom.iter().map(|&function| literal_pattern(profile.frames.text(function))));
                    words.extend(flag("pattern", format!("{}^{}(;.*)?$", self.case(), path.join(";")).as_bytes()));
                }
            }
            Report::Table { by, sorts_by_total, search } => {
                match by {
                    By::File => words.extend(flag("by", b"file")),
                    By::Module => words.extend(flag("by", b"module")),
                    By::Function => words.extend(flag("by", b"function")),
                    By::Frame => {}
                }
                if *sorts_by_total {
                    words.extend(flag("sort", b"total"));
                }
                if let Some(search) = search {
                    let case = if ignores_case(search) { "(?i)" } else { self.case() };
                    words.extend(flag("peek", [case, search].concat().as_bytes()));
                }
            }
            Report::Calls(function) => words.extend(self.naming("peek", profile.frames.text(*function))),
            Report::Source(function) => {
                let frames = &profile.frames;
                let described = frames.ids().filter(|&frame| frames.name_id(frame) == *function).last();
                words.extend(
                    self.naming("list", described.map_or(frames.text(*function), |frame| frames.info(frame).name)),
                );
                words.extend(self.source_flags.clone());
            }
        }
        words
    }
}

/// Returns a flag and its value. A value that starts with `-` is joined on, so that it is not taken for a flag.
fn flag(name: &str, value: &[u8]) -> Vec<Vec<u8>> {
    let name = format!("--{name}").into_bytes();
    if value.starts_with(b"-") { vec![[&name[..], b"=", value].concat()] } else { vec![name, value.to_vec()] }
}

fn joined(words: &[Vec<u8>]) -> String {
    Vec::from_iter(words.iter().map(shell_word)).join(" ")
}
