//! The rows of the source view, and the lines and callees that its cursor goes to.

use std::cmp::Reverse;

use super::app::App;
use super::lines::SourceRow;
use crate::analysis::listing::{ExcerptRow, Line, NO_LINE};
use crate::analysis::picked_stacks::PickedStacks;
use crate::io::Advice;
use crate::io::text::printable;
use crate::profile::{FrameId, LiveProfile};
use crate::report::listing::UNKNOWN_LINE;

/// The cold lines that are shown on either side of one with weight.
const CONTEXT: u32 = 8;
/// So many functions' files are looked for, to find one that can be shown.
const MAX_TRIED: usize = 50;

impl App {
    pub(super) fn weigh_lines(&mut self, profile: &LiveProfile) {
        let stacks = || self.stacks.get_or_init(|| PickedStacks::new(profile, &self.picks));
        if let Err(error) = self.lines.weigh(self.chosen(), &profile.frames, stacks) {
            self.message = error.to_string();
        }
    }

    /// Where no source is at hand, the hottest function that has lines.
    pub(super) fn hottest_with_source(&mut self, profile: &LiveProfile) -> Option<FrameId> {
        self.lines.catch_up(&profile.frames);
        let mut functions = self.hottest_functions(profile);
        functions.retain(|&function| self.lines.has_lines(function));
        let has_source = |&&function: &&FrameId| self.lines.has_source(function, &profile.frames, &self.source_search);
        functions.iter().take(MAX_TRIED).find(has_source).or(functions.first()).copied()
    }

    /// The cursor starts on the hottest line and follows that, until the user moves it to another.
    pub(super) fn fill_source(&mut self, profile: &LiveProfile) {
        let kept = self.source.get(self.row).filter(|row| !row.is_hottest).map(|row| (row.listing, row.number));
        self.weigh_lines(profile);
        self.source.clear();
        for listing in 0..self.lines.listings.len() {
            self.add_listing(listing, profile);
        }
        let place = self.source.iter().position(|row| Some((row.listing, row.number)) == kept);
        self.row = place.or_else(|| self.source.iter().position(|row| row.is_hottest)).unwrap_or(0);
        self.callee = 0;
    }

    fn add_listing(&mut self, index: usize, profile: &LiveProfile) {
        let has_several = self.lines.listings.len() > 1;
        let file = self.lines.file(index, &profile.frames, &self.source_search).1;
        if let Some(note) = file.edit_note() {
            self.message = printable(note.as_bytes());
        } else if index == 0 && file.path.is_none() {
            self.message = self.advise("No such file", Advice::GiveSourceFolder);
        }
        let (listing, file) = self.lines.file(index, &profile.frames, &self.source_search);
        if has_several {
            let text = printable(listing.file(&profile.frames));
            self.source.push(SourceRow { listing: index, row: None, number: NO_LINE, is_hottest: false, text });
        }
        let excerpt = listing.excerpt(CONTEXT, file.length());
        let hottest = listing.lines[listing.hottest()].number;
        for (&row, text) in excerpt.iter().zip(file.shown(excerpt.iter().map(|&row| listing.number(row)))) {
            let number = listing.number(row);
            let has_no_line = matches!(row, ExcerptRow::WithWeight(_)) && number == NO_LINE;
            let text = if has_no_line { UNKNOWN_LINE.into() } else { printable(&text) };
            self.source.push(SourceRow { listing: index, row: Some(row), number, is_hottest: number == hottest, text });
        }
    }

    /// The weights and callees of a row that has any.
    pub(super) fn line_at(&self, row: usize) -> Option<&Line> {
        let row = self.source.get(row)?;
        let ExcerptRow::WithWeight(place) = row.row? else { return None };
        self.lines.listings.get(row.listing)?.lines.get(place)
    }

    pub(super) fn chosen_callee(&self, profile: &LiveProfile) -> Option<FrameId> {
        let &(frame, _) = self.line_at(self.row)?.callees.get(self.callee)?;
        Some(profile.frames.by_text(frame))
    }

    pub(super) fn step_to_callee(&mut self, steps: isize) {
        let count = self.line_at(self.row).map_or(0, |line| line.callees.len());
        self.callee = self.callee.saturating_add_signed(steps).min(count.saturating_sub(1));
    }

    /// The rows with weight, the heaviest first.
    pub(super) fn hot_rows(&self) -> Vec<usize> {
        let mut rows = Vec::from_iter((0..self.source.len()).filter(|&row| self.line_at(row).is_some()));
        rows.sort_by_key(|&row| {
            (!self.source[row].is_hottest, Reverse(self.line_at(row).map(|line| line.figures.total)))
        });
        rows
    }
}
