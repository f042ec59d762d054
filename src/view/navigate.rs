//! Going from view to view, and from function to function, and back.

use super::app::App;
use super::boxes::{BoxId, TOP};
use super::state::{Subject, View, Visit};
use crate::profile::{FrameId, LiveProfile, NodeId};

/// A box that the cursor is sent to is zoomed towards, until it has so many columns.
const MIN_REVEALED_WIDTH: f64 = 4.0;
/// A function with a smaller share of its own is far down the table.
const MIN_NOTABLE_SHARE: f64 = 0.01;

impl App {
    fn zoom_to(&mut self, id: BoxId) {
        if id != self.zoom {
            self.earlier_zooms.push(self.boxes.path(self.zoom));
            self.zoom = id;
        }
    }

    /// What Enter does.
    pub(super) fn enter(&mut self, profile: &LiveProfile) {
        match (self.view, self.subject()) {
            (View::Flame, _) => self.zoom_to(self.cursor),
            (View::Functions, Some(Subject::Group(group))) => {
                self.within = Some(group);
                self.row = 0;
                self.end_search_typed_here();
                self.fill_view(None, profile);
            }
            (View::Functions, _) => self.show(View::Calls, profile),
            (View::Calls, _) if self.chosen() == self.visited() => self.show(View::Source, profile),
            (View::Calls, _) => self.visit(self.chosen(), profile),
            (View::Source, _) => match self.chosen_callee(profile) {
                None => self.message = "This line calls nothing.".into(),
                callee => self.visit(callee, profile),
            },
        }
    }

    /// Goes on to a caller or a callee, in the same view.
    fn visit(&mut self, function: Option<FrameId>, profile: &LiveProfile) {
        if let Some(left) = self.trail.last_mut() {
            left.row = self.row;
        }
        self.trail.extend(function.map(Visit::to));
        self.end_search_typed_here();
        self.source.clear();
        self.fill_view(function.map(Subject::Function), profile);
    }

    /// What Esc does.
    pub(super) fn go_back(&mut self, profile: &LiveProfile) {
        match self.view {
            View::Flame if self.zoom != TOP || !self.earlier_zooms.is_empty() => {
                self.zoom = self.boxes.follow(&self.earlier_zooms.pop().unwrap_or_default(), &self.graph, profile);
            }
            View::Flame => self.search = None,
            _ if self.search_typed_here().is_some() => {
                self.search = None;
                self.fill_view(self.subject(), profile);
            }
            View::Functions if let Some(group) = self.within.take() => {
                self.fill_view(Some(Subject::Group(group)), profile);
            }
            View::Functions => self.show(View::Flame, profile),
            View::Calls | View::Source if self.trail.len() > 1 => {
                self.trail.pop();
                self.source.clear();
                self.fill_view(self.visited().map(Subject::Function), profile);
                if let Some(visit) = self.trail.last().filter(|_| self.view == View::Source) {
                    self.row = visit.row.min(self.row_count().saturating_sub(1));
                }
            }
            View::Calls => self.show(View::Functions, profile),
            View::Source => self.show(self.view_before_source, profile),
        }
    }

    /// Changes the view, and takes the chosen function along.
    pub(super) fn show(&mut self, view: View, profile: &LiveProfile) {
        if view == self.view {
            return;
        }
        let chosen = match view {
            View::Flame => self.chosen(),
            View::Functions => self.notable_function(),
            View::Calls => self.chosen().or_else(|| self.hottest_functions(profile).first().copied()),
            View::Source => self.chosen().or_else(|| self.hottest_with_source(profile)),
        };
        self.view_before_source = self.view;
        self.view = view;
        self.screen.scroll = 0;
        self.row = 0;
        self.trail = Vec::from_iter(chosen.map(Visit::to));
        self.source.clear();
        self.fill_view(chosen.map(Subject::Function), profile);
        if let Some(function) = chosen.filter(|_| view == View::Flame && self.chosen() != chosen)
            && let Some(path) = self.places(1, |other| other == function).first()
        {
            self.reveal(path, profile);
        }
    }

    /// The chosen function; but for a box with next to no weight of its own, the hottest that it leads to.
    fn notable_function(&self) -> Option<FrameId> {
        let chosen = self.chosen()?;
        let [own, _] = self.sums_of(chosen);
        let is_notable = own.now >= MIN_NOTABLE_SHARE * self.graph.total(NodeId::ROOT).now;
        if self.view != View::Flame || self.sorts_by_total || is_notable {
            return Some(chosen);
        }
        self.graph.hottest_below(self.boxes[self.cursor].node)
    }

    /// Puts the cursor on a box, and zooms as little as it takes to see that.
    pub(super) fn reveal(&mut self, path: &[FrameId], profile: &LiveProfile) {
        self.cursor = self.boxes.follow(path, &self.graph, profile);
        let widest = self.boxes[self.cursor].total.now * f64::from(self.screen.body.width) / MIN_REVEALED_WIDTH;
        let around =
            Vec::from_iter(self.boxes.upwards(self.cursor).take_while(|&id| self.boxes[id].total.now <= widest));
        if !around.contains(&self.zoom) {
            // All such zooms are one step away from the whole graph.
            self.zoom = around.last().copied().unwrap_or(self.cursor);
            self.earlier_zooms = Vec::new();
        }
    }
}
