//! Searching by regular expression, and going from match to match.

use super::app::{App, Search, View};
use crate::io::text::{counted, grouped};
use crate::profile::{FrameId, Id, NodeId, Samples};
use crate::transform::{Pattern, PatternOptions};

/// `n` goes through so many places, the heaviest first.
const MAX_MATCHES: usize = 200;

impl App {
    /// A capital letter makes case matter. An empty pattern ends the search.
    pub(super) fn start_search(&mut self, source: &str, samples: &Samples) {
        let options = PatternOptions { ignore_case: !source.chars().any(char::is_uppercase), plain_text: false };
        self.search = None;
        match Pattern::new("/", source, options) {
            Ok(_) if source.is_empty() => return,
            Ok(pattern) => {
                self.search = Some(Search { source: source.into(), pattern, matches: Vec::new(), weight: 0.0 })
            }
            Err(_) => self.message = "This is not a regular expression yet.".into(),
        }
        self.run_search(samples);
    }

    pub(super) fn run_search(&mut self, samples: &Samples) {
        let (Some(search), graph) = (&mut self.search, &self.graph) else { return };
        for function in (search.matches.len()..graph.function_count).map(FrameId::from_index) {
            match search.pattern.is_match(samples.name(function)) {
                Ok(is_match) => search.matches.push(is_match && function != graph.function(NodeId::ROOT)),
                Err(error) => {
                    (self.message, self.search) = (error.to_string(), None);
                    return;
                }
            }
        }
        search.weight = graph.weight_with(|function| search.matches(function));
    }

    /// Goes to the next match, or with a `step` of -1 to the one before.
    pub(super) fn step_to_match(&mut self, step: isize, samples: &Samples) {
        let Some(search) = &self.search else {
            self.message = "Press / to search first.".into();
            return;
        };
        let after = |current: Option<usize>, count: usize| match current {
            Some(current) => (current as isize + step).rem_euclid(count as isize) as usize,
            None => 0,
        };
        let (place, count) = if self.view == View::Flame {
            let paths = self.places(MAX_MATCHES, |function| search.matches(function));
            let here = self.boxes.path(self.cursor);
            let place = after(paths.iter().position(|path| *path == here), paths.len());
            if let Some(path) = paths.get(place) {
                self.reveal(path, samples);
            }
            (place, paths.len())
        } else {
            let rows = Vec::from_iter((0..self.rows.len()).filter(|&row| search.matches(self.rows[row].function)));
            let place = after(rows.iter().position(|&row| row == self.row), rows.len());
            self.row = rows.get(place).copied().unwrap_or(self.row);
            (place, rows.len())
        };
        self.message = match count {
            0 => "Nothing here matches.".into(),
            _ => format!("{} of {}", grouped(place + 1), counted(count, "place")),
        };
    }
}
