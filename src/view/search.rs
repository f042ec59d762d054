//! Searching by regular expression, and going from match to match.

use super::app::App;

use super::state::{Search, Subject, View};
use crate::io::text::{counted, grouped};
use crate::profile::{FrameId, Id, LiveProfile, NodeId};
use crate::transform::{Pattern, PatternOptions};

/// `n` goes through so many places, the heaviest first.
const MAX_MATCHES: usize = 200;

/// A capital letter in a search makes case matter.
pub fn ignores_case(search: &str) -> bool {
    !search.chars().any(char::is_uppercase)
}

impl App {
    /// An empty pattern ends the search.
    pub(super) fn start_search(&mut self, source: &str, profile: &LiveProfile) {
        let options = PatternOptions { ignore_case: ignores_case(source), plain_text: false };
        self.search = None;
        match Pattern::new("/", source, options) {
            Ok(_) if source.is_empty() => {}
            Ok(pattern) => {
                self.search = Some(Search {
                    source: source.into(),
                    typed_in: self.view,
                    pattern,
                    matches: Vec::new(),
                    weight: 0.0,
                })
            }
            Err(_) => self.message = "This is not a regular expression yet.".into(),
        }
        self.run_search(profile);
        if matches!(self.view, View::Functions | View::Calls) {
            self.row = 0;
            self.fill_table(self.visited().filter(|_| self.view == View::Calls).map(Subject::Function), profile);
        }
    }

    pub(super) fn run_search(&mut self, profile: &LiveProfile) {
        let (Some(search), graph) = (&mut self.search, &self.graph) else { return };
        for function in (search.matches.len()..graph.function_count).map(FrameId::from_index) {
            match search.pattern.is_match(profile.name(function)) {
                Ok(is_match) => search.matches.push(is_match && function != graph.function(NodeId::ROOT)),
                Err(error) => {
                    self.message = error.to_string();
                    self.search = None;
                    return;
                }
            }
        }
        search.weight = graph.weight_with(|function| search.matches(function));
    }

    /// Goes to the first match: in the graph, that is the heaviest.
    pub(super) fn go_to_match(&mut self, profile: &LiveProfile) {
        self.go_among_matches(|_, _| 0, profile);
    }

    /// Goes to the next match, or with a `step` of -1 to the one before. In the source, with no search, the lines with
    /// weight are the matches.
    pub(super) fn step_to_match(&mut self, step: isize, profile: &LiveProfile) {
        let after = |current: Option<usize>, count: usize| {
            current.map_or(0, |current| (current as isize + step).rem_euclid(count as isize) as usize)
        };
        self.go_among_matches(after, profile);
    }

    /// `choose` gets the place of the cursor among the matches, and their number.
    fn go_among_matches(&mut self, choose: impl Fn(Option<usize>, usize) -> usize, profile: &LiveProfile) {
        let search = if self.view == View::Source { self.search_typed_here() } else { self.search.as_ref() };
        let (place, count) = match (self.view, search) {
            (View::Flame, Some(search)) => {
                let paths = self.places(MAX_MATCHES, |function| search.matches(function));
                let here = self.boxes.path(self.cursor);
                let place = choose(paths.iter().position(|path| *path == here), paths.len());
                if let Some(path) = paths.get(place) {
                    self.reveal(path, profile);
                }
                (place, paths.len())
            }
            (View::Source, _) | (_, Some(_)) => {
                let rows = search.map_or_else(|| self.hot_rows(), |search| self.matching_rows(search, profile));
                let place = choose(rows.iter().position(|&row| row == self.row), rows.len());
                self.row = rows.get(place).copied().unwrap_or(self.row);
                self.callee = 0;
                (place, rows.len())
            }
            (_, None) => {
                self.message = "Press / to search first.".into();
                return;
            }
        };
        let noun = if self.view == View::Source { "line" } else { "place" };
        self.message = match count {
            0 => "Nothing here matches.".into(),
            _ => format!("{} of {}", grouped(place + 1), counted(count, noun)),
        };
    }

    fn matching_rows(&self, search: &Search, profile: &LiveProfile) -> Vec<usize> {
        let is_match = |&row: &usize| match self.view {
            View::Source => search.matches_text(self.source[row].text.as_bytes()),
            _ => search.matches_text(self.name_of(self.rows[row].subject, profile)),
        };
        (0..self.row_count()).filter(is_match).collect()
    }
}
