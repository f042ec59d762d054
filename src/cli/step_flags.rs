//! The flags for the steps, which run in the order in which they are given.

use clap::builder::NonEmptyStringValueParser;
use clap::{ArgAction, ArgMatches, Args};

use super::flags::PatternFlags;
use crate::io::Result;
use crate::transform::{Extract, FrameTest, Pattern, Rename, Step, Steps};

#[derive(Args)]
#[command(next_help_heading = "Steps, run in the order given (each may repeat)")]
pub struct StepFlags {
    /// Keep what matches in the whole stack's text (or its group `keep`); drop stacks with no match
    #[arg(short = 'e', long, value_name = "RE", allow_hyphen_values = true)]
    pattern: Vec<String>,

    /// Keep stacks that have a matching frame
    #[arg(long, value_name = "RE")]
    focus: Vec<String>,

    /// Drop stacks that have a matching frame
    #[arg(long, value_name = "RE")]
    ignore: Vec<String>,

    /// Remove matching frames
    #[arg(long, value_name = "RE")]
    hide: Vec<String>,

    /// Remove all frames but the matching ones
    #[arg(long, value_name = "RE")]
    show: Vec<String>,

    /// Start each stack at its outermost matching frame; drop stacks with none
    #[arg(long, value_name = "RE")]
    show_from: Vec<String>,

    /// End each stack at its outermost matching frame
    #[arg(long, value_name = "RE")]
    prune_from: Vec<String>,

    /// Replace every match inside each frame; $1 is the first group
    #[arg(long, num_args = 2, value_names = ["RE", "TO"], allow_hyphen_values = true)]
    rename: Vec<String>,

    /// Join equal neighbouring frames
    // A counted flag would keep only its last position.
    #[arg(long, action = ArgAction::Append, num_args = 0, default_missing_value = "true")]
    fold_recursion: Vec<bool>,

    /// Keep the outermost N frames
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_depth: Vec<u32>,

    /// Turn stacks round, leaf first
    #[arg(long, action = ArgAction::Append, num_args = 0, default_missing_value = "true")]
    reverse: Vec<bool>,

    /// Add a root frame
    #[arg(long, value_name = "FRAME", value_parser = NonEmptyStringValueParser::new())]
    prefix: Vec<String>,
}

impl StepFlags {
    pub fn steps(&self, matches: &ArgMatches, patterns: &PatternFlags) -> Result<Steps> {
        type Make = fn(Pattern) -> Step;
        let with_patterns: [(&str, &[String], Make); 7] = [
            ("pattern", &self.pattern, |pattern| Step::Extract(Extract::new(pattern))),
            ("focus", &self.focus, |pattern| Step::Focus(FrameTest::new(pattern))),
            ("ignore", &self.ignore, |pattern| Step::Ignore(FrameTest::new(pattern))),
            ("hide", &self.hide, |pattern| Step::Hide(FrameTest::new(pattern))),
            ("show", &self.show, |pattern| Step::Show(FrameTest::new(pattern))),
            ("show_from", &self.show_from, |pattern| Step::ShowFrom(FrameTest::new(pattern))),
            ("prune_from", &self.prune_from, |pattern| Step::PruneFrom(FrameTest::new(pattern))),
        ];
        let places = |id: &str| matches.indices_of(id).into_iter().flatten();
        let mut steps = Vec::new();
        for (id, sources, make) in with_patterns {
            for (place, source) in places(id).zip(sources) {
                steps.push((place, make(patterns.compile(&format!("--{}", id.replace('_', "-")), source)?)));
            }
        }
        for (place, [source, replacement]) in places("rename").step_by(2).zip(self.rename.as_chunks().0) {
            steps.push((place, Step::Rename(Rename::new(patterns.compile("--rename", source)?, replacement))));
        }
        steps.extend(places("fold_recursion").zip(self.fold_recursion.iter().map(|_| Step::FoldRecursion)));
        steps.extend(places("max_depth").zip(self.max_depth.iter().map(|&depth| Step::MaxDepth(depth as usize))));
        steps.extend(places("reverse").zip(self.reverse.iter().map(|_| Step::Reverse)));
        steps.extend(places("prefix").zip(self.prefix.iter().map(|name| Step::Prefix(name.clone().into()))));
        steps.sort_by_key(|(place, _)| *place);
        Ok(Steps(steps.into_iter().map(|(_, step)| step).collect()))
    }
}
