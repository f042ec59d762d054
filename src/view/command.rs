//! The `fold-filter` command that gives what is on the screen.

use crate::analysis::picks::Picks;
use crate::io::text::shell_word;
use crate::profile::{FrameId, Nanos, Samples};
use crate::transform::literal_pattern;

/// What of the viewer's own command line `fold-filter` needs too.
#[derive(Default)]
pub struct Invocation {
    pub flags: Vec<Vec<u8>>,
    pub files: Vec<Vec<u8>>,
    pub ignores_case: bool,
    pub has_plain_patterns: bool,
}

impl Invocation {
    /// `zoom` is the path of the box that fills the screen.
    pub fn command(&self, samples: &Samples, picks: &Picks, zoom: &[FrameId]) -> String {
        let start = || vec![b"fold-filter".to_vec()];
        let mut first = [start(), self.flags.clone(), self.selection(samples, picks)].concat();
        let files = self
            .files
            .iter()
            .map(|file| if matches!(file[..], [b'-', _, ..]) { [b"./", &file[..]].concat() } else { file.clone() });
        let steps = self.steps(samples, picks, zoom);
        // -F holds for all the patterns of one command.
        if self.has_plain_patterns && !steps.is_empty() {
            first.extend(files);
            let diff = Vec::from_iter(samples.settings.is_diff.then(|| b"--diff".to_vec()));
            return format!("{} | {}", joined(&first), joined(&[start(), diff, steps].concat()));
        }
        first.extend(steps.into_iter().chain(files));
        joined(&first)
    }

    fn case(&self) -> &'static str {
        if self.ignores_case { "(?-i)" } else { "" }
    }

    fn selection(&self, samples: &Samples, picks: &Picks) -> Vec<Vec<u8>> {
        let mut words = Vec::new();
        if let Some(metric) = picks.metric.and_then(|id| samples.metric(Some(id))) {
            words.extend(flag("metric", &metric.name));
        }
        for (key, value) in picks.labels.iter().map(|&label| samples.key_and_value(label)) {
            let pattern = [self.case(), &literal_pattern(value)].concat();
            words.extend(flag(
                "where",
                &[key, b"=", if self.has_plain_patterns { value } else { pattern.as_bytes() }].concat(),
            ));
        }
        for (name, time) in picks.time.iter().flat_map(|time| [("since", time.start), ("until", time.end)]) {
            let time = Nanos::new(time.into());
            words.extend(flag(
                name,
                samples.settings.window.map_or(time, |given| given.clip(time)).to_string().as_bytes(),
            ));
        }
        words
    }

    fn steps(&self, samples: &Samples, picks: &Picks, zoom: &[FrameId]) -> Vec<Vec<u8>> {
        let mut words = Vec::new();
        let case = self.case();
        let literal = |&function: &FrameId| literal_pattern(samples.name(function));
        for (step, function) in &picks.steps {
            words.extend(flag(step.name(), format!("{case}^{}$", literal(function)).as_bytes()));
        }
        words.extend(picks.is_bottom_up.then(|| b"--reverse".to_vec()));
        if !zoom.is_empty() {
            let path = Vec::from_iter(zoom.iter().map(literal)).join(";");
            words.extend(flag("pattern", format!("{case}^{path}(;.*)?$").as_bytes()));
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
