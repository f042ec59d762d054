//! The command that gives what is on `fold-view`'s screen.

use crate::analysis::functions::By;
use crate::analysis::picks::Picks;
use crate::io::text::shell_word;
use clap::Command;

use super::advice::in_words;
use crate::io::Message;
use crate::profile::{LiveProfile, Nanos, Window};
use crate::transform::literal_pattern;
use crate::view::{CommandLine, Report, ignores_case};

/// What of the viewer's own command line the other tools need too.
#[derive(Default)]
pub struct Invocation {
    pub tool: Command,
    pub window: Option<Window>,
    pub flags: Vec<Vec<u8>>,
    /// Those that only a listing takes.
    pub source_flags: Vec<Vec<u8>>,
    pub files: Vec<Vec<u8>>,
    pub ignores_case: bool,
    pub has_plain_patterns: bool,
}

impl CommandLine for Invocation {
    fn in_words(&self, message: &Message) -> String {
        in_words(message, &self.tool)
    }

    fn command(&self, profile: &LiveProfile, picks: &Picks, mut report: Report) -> String {
        // fold-top takes no two weights, and under -F no pattern of ours.
        if (profile.settings.is_diff || self.has_plain_patterns) && !matches!(report, Report::Stacks(_)) {
            report = Report::Stacks(Vec::new());
        }
        let tool = if matches!(report, Report::Stacks(_)) { "fold-filter" } else { "fold-top" };
        let start = || vec![tool.as_bytes().to_vec()];
        let mut first = [start(), self.flags.clone(), self.selection(profile, picks)].concat();
        let files = self
            .files
            .iter()
            .map(|file| if matches!(file[..], [b'-', _, ..]) { [b"./", &file[..]].concat() } else { file.clone() });
        let steps = [self.steps(profile, picks), self.report(profile, picks, &report)].concat();
        // -F holds for all the patterns of one command.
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

    fn selection(&self, profile: &LiveProfile, picks: &Picks) -> Vec<Vec<u8>> {
        let mut words = Vec::new();
        if let Some(metric) = picks.metric.and_then(|id| profile.metric(Some(id))) {
            words.extend(flag("metric", &metric.name));
        }
        for (key, value) in picks.labels.iter().map(|&label| profile.key_and_value(label)) {
            let pattern = [self.case(), &literal_pattern(value)].concat();
            words.extend(flag(
                "where",
                &[key, b"=", if self.has_plain_patterns { value } else { pattern.as_bytes() }].concat(),
            ));
        }
        for (name, time) in picks.time.iter().flat_map(|time| [("since", time.start), ("until", time.end)]) {
            let time = Nanos::new(time.into());
            words.extend(flag(name, self.window.map_or(time, |given| given.clip(time)).to_string().as_bytes()));
        }
        words
    }

    /// A flag whose pattern is this name and no other.
    fn naming(&self, name: &str, function: &[u8]) -> Vec<Vec<u8>> {
        flag(name, format!("{}^{}$", self.case(), literal_pattern(function)).as_bytes())
    }

    fn steps(&self, profile: &LiveProfile, picks: &Picks) -> Vec<Vec<u8>> {
        picks.steps.iter().flat_map(|&(step, function)| self.naming(step.name(), profile.name(function))).collect()
    }

    fn report(&self, profile: &LiveProfile, picks: &Picks, report: &Report) -> Vec<Vec<u8>> {
        let mut words = Vec::new();
        match report {
            Report::Stacks(zoom) => {
                words.extend(picks.is_bottom_up.then(|| b"--reverse".to_vec()));
                if !zoom.is_empty() {
                    let path = Vec::from_iter(zoom.iter().map(|&function| literal_pattern(profile.name(function))));
                    words.extend(flag("pattern", format!("{}^{}(;.*)?$", self.case(), path.join(";")).as_bytes()));
                }
            }
            Report::Table { by, sorts_by_total, search } => {
                match by {
                    By::File => words.extend(flag("by", b"file")),
                    By::Module => words.extend(flag("by", b"module")),
                    By::Frame | By::Function => {}
                }
                if *sorts_by_total {
                    words.extend(flag("sort", b"total"));
                }
                if let Some(search) = search {
                    let case = if ignores_case(search) { "(?i)" } else { self.case() };
                    words.extend(flag("peek", [case, search].concat().as_bytes()));
                }
            }
            Report::Calls(function) => words.extend(self.naming("peek", profile.name(*function))),
            Report::Source(function) => {
                let frames = &profile.frames;
                let described = frames.ids().filter(|&frame| frames.by_text(frame) == *function).last();
                words.extend(self.naming("list", frames.parts(described.unwrap_or(*function)).name));
                words.extend(self.source_flags.clone());
            }
        }
        words
    }
}

/// A flag and its value, which must not pass for another flag.
pub fn flag(name: &str, value: &[u8]) -> Vec<Vec<u8>> {
    let name = format!("--{name}").into_bytes();
    if value.starts_with(b"-") { vec![[&name[..], b"=", value].concat()] } else { vec![name, value.to_vec()] }
}

fn joined(words: &[Vec<u8>]) -> String {
    Vec::from_iter(words.iter().map(shell_word)).join(" ")
}
