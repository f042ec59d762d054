//! The viewer's state, and the changes that keys and the mouse make to it.

use std::cell::OnceCell;

use ratatui::layout::Rect;

use super::boxes::{BoxId, Boxes, Placed, TOP};
use super::command::Invocation;
use super::picker::{Pick, Picker};
use super::strip::Strip;
use super::style::Colours;
use crate::analysis::picked_tree::{Amount, PickedTree};
use crate::analysis::picks::{Picks, Step};
use crate::profile::{FrameId, Id, NodeId, Samples};
use crate::transform::Pattern;

/// A box that the cursor is sent to is zoomed towards, until it has so many columns.
const MIN_REVEALED_WIDTH: f64 = 4.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum View {
    Flame,
    Functions,
    Calls,
}

/// What takes the keys.
pub enum Mode {
    Browse,
    Search(String),
    Pick(Picker),
    /// With the picks to go back to.
    Time(Picks),
    Help,
    Notes,
}

/// Where things were last drawn, which the mouse and the arrows go by.
#[derive(Default)]
pub struct Screen {
    pub tabs: [Rect; 3],
    pub strip: Rect,
    pub body: Rect,
    pub list: Rect,
    /// The first row of the body that is shown, and of a list above it.
    pub scroll: usize,
    pub list_scroll: usize,
    pub flame: Vec<Vec<Placed>>,
}

pub struct App {
    pub title: String,
    pub colours: Colours,
    pub is_reading: bool,
    pub(super) notes: Vec<String>,
    pub(super) view: View,
    pub(super) mode: Mode,
    pub(super) picks: Picks,
    /// Earlier choices, each with its zoom.
    history: Vec<(Picks, Vec<FrameId>)>,
    pub(super) graph: PickedTree,
    pub(super) boxes: Boxes,
    pub(super) zoom: BoxId,
    earlier_zooms: Vec<Vec<FrameId>>,
    pub(super) cursor: BoxId,
    /// The table that is shown, and the cursor's place in it.
    pub(super) rows: Vec<Row>,
    pub(super) row: usize,
    pub(super) sorts_by_total: bool,
    /// The functions whose calls have been shown, the current one last.
    pub(super) trail: Vec<FrameId>,
    pub(super) search: Option<Search>,
    /// With the most columns that it was made for.
    pub(super) strip: Option<(usize, Option<Strip>)>,
    /// By function: own and total.
    pub(super) sums: OnceCell<[Vec<Amount>; 2]>,
    /// Shown until the next key.
    pub(super) message: String,
    pub(super) screen: Screen,
    /// The column at which the mouse went down on the timeline.
    pub(super) drag: Option<usize>,
    version: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Function,
    Caller,
    Callee,
}

/// A line of either table.
#[derive(Clone, Copy)]
pub struct Row {
    pub function: FrameId,
    pub role: Role,
    pub own: Amount,
    /// For a caller or a callee: the weight of that call.
    pub total: Amount,
}

pub struct Search {
    pub source: String,
    pub pattern: Pattern,
    /// By function.
    pub matches: Vec<bool>,
    pub weight: f64,
}

impl Search {
    pub fn matches(&self, function: FrameId) -> bool {
        self.matches.get(function.index()) == Some(&true)
    }
}

impl App {
    pub fn new(samples: &Samples, title: String, colours: Colours) -> App {
        let graph = PickedTree::new(samples, &Picks::default());
        App {
            title,
            colours,
            is_reading: true,
            notes: Vec::new(),
            view: View::Flame,
            mode: Mode::Browse,
            picks: Picks::default(),
            history: Vec::new(),
            boxes: Boxes::new(&graph, false),
            graph,
            zoom: TOP,
            earlier_zooms: Vec::new(),
            cursor: TOP,
            rows: Vec::new(),
            row: 0,
            sorts_by_total: false,
            trail: Vec::new(),
            search: None,
            strip: None,
            sums: OnceCell::new(),
            message: String::new(),
            screen: Screen::default(),
            drag: None,
            version: samples.version,
        }
    }

    /// Takes in the samples that have come since. False if there are none.
    pub fn catch_up(&mut self, samples: &Samples) -> bool {
        let is_behind = self.version != samples.version;
        if is_behind {
            self.strip = None;
            self.rebuild(&self.boxes.path(self.zoom), samples);
        }
        is_behind
    }

    /// An error is shown at once, since the graph is then not the whole profile.
    pub fn set_notes(&mut self, error: Option<String>, notes: &[String]) {
        if error.is_some() {
            self.mode = Mode::Notes;
        }
        self.notes = error.into_iter().chain(notes.iter().cloned()).collect();
    }

    pub fn command(&self, invocation: &Invocation, samples: &Samples) -> String {
        let zoom = if self.view == View::Flame { self.boxes.path(self.zoom) } else { Vec::new() };
        invocation.command(samples, &self.picks, &zoom)
    }

    /// Goes back to browsing, and gives the mode that it was in.
    pub(super) fn take_mode(&mut self) -> Mode {
        std::mem::replace(&mut self.mode, Mode::Browse)
    }

    /// The function under the cursor, in any view.
    pub(super) fn chosen(&self) -> Option<FrameId> {
        match self.view {
            View::Flame => (self.cursor != TOP).then(|| self.boxes[self.cursor].function),
            _ => self.rows.get(self.row).map(|row| row.function),
        }
    }

    /// Works out all that follows from the picks. The cursor stays where it was, as far as that is still there.
    fn rebuild(&mut self, zoom: &[FrameId], samples: &Samples) {
        let is_shown = |function: &&FrameId| !self.picks.steps.contains(&(Step::Hide, **function));
        let [cursor, zoom] =
            [&self.boxes.path(self.cursor)[..], zoom].map(|path| Vec::from_iter(path.iter().filter(is_shown).copied()));
        let chosen = self.chosen();
        self.graph.refill(samples, &self.picks);
        (self.version, self.sums) = (samples.version, OnceCell::new());
        self.boxes = Boxes::new(&self.graph, self.picks.is_bottom_up);

        self.zoom = self.boxes.follow(&zoom, &self.graph, samples);
        self.cursor = self.boxes.follow(&cursor, &self.graph, samples);
        self.run_search(samples);
        self.fill_table(chosen, samples);
    }

    /// Makes picks that can be undone.
    pub(super) fn choose(&mut self, picks: Picks, samples: &Samples) {
        if picks != self.picks {
            self.history.push((self.picks.clone(), self.boxes.path(self.zoom)));
            self.try_choice(picks, samples);
        }
    }

    pub(super) fn try_choice(&mut self, picks: Picks, samples: &Samples) {
        let zoom = if picks.is_bottom_up == self.picks.is_bottom_up { self.zoom } else { TOP };
        self.switch_to(picks, &self.boxes.path(zoom), samples);
    }

    fn switch_to(&mut self, picks: Picks, zoom: &[FrameId], samples: &Samples) {
        let is_turned = picks.is_bottom_up != self.picks.is_bottom_up;
        let followed = self.chosen().filter(|_| self.view == View::Flame && is_turned);
        let is_behind = self.version != samples.version;
        if is_behind || (picks.metric, &picks.labels) != (self.picks.metric, &self.picks.labels) {
            self.strip = None;
        }
        if is_turned {
            self.earlier_zooms.clear();
            self.cursor = TOP;
        }
        let earlier = std::mem::replace(&mut self.picks, picks);
        if is_turned && !is_behind && self.picks == (Picks { is_bottom_up: self.picks.is_bottom_up, ..earlier }) {
            // The sums are the same from either end.
            self.boxes = Boxes::new(&self.graph, self.picks.is_bottom_up);
            self.zoom = self.boxes.follow(zoom, &self.graph, samples);
        } else {
            self.rebuild(zoom, samples);
        }
        if let Some(path) = followed.and_then(|function| self.places(1, |other| other == function).into_iter().next()) {
            self.cursor = self.boxes.follow(&path, &self.graph, samples);
        }
    }

    /// The range of time has been tried out, and is kept.
    pub(super) fn keep_time(&mut self, earlier: Picks) {
        if earlier != self.picks {
            self.history.push((earlier, self.boxes.path(self.zoom)));
        }
    }

    pub(super) fn undo(&mut self, samples: &Samples) {
        match self.history.pop() {
            Some((picks, zoom)) => self.switch_to(picks, &zoom, samples),
            None => self.message = "There is nothing to undo.".into(),
        }
    }

    pub(super) fn add_step(&mut self, step: Step, samples: &Samples) {
        let Some(function) = self.chosen().filter(|&function| function != self.graph.function(samples.hidden)) else {
            self.message = format!("Move to a function first, to {} it.", step.name());
            return;
        };
        let mut picks = self.picks.clone();
        picks.steps.retain(|&earlier| earlier != (step, function));
        picks.steps.push((step, function));
        self.choose(picks, samples);
    }

    /// A label that is picked again is dropped, and one replaces another of its key.
    pub(super) fn pick(&mut self, pick: Pick, samples: &Samples) {
        let mut picks = self.picks.clone();
        match pick {
            Pick::Metric(metric) => picks.metric = metric,
            Pick::Label(label) => {
                picks.labels.retain(|&other| samples.key_and_value(other).0 != samples.key_and_value(label).0);
                picks.labels.extend((!self.picks.labels.contains(&label)).then_some(label));
            }
        }
        self.choose(picks, samples);
    }

    pub(super) fn zoom_to(&mut self, id: BoxId) {
        if id != self.zoom {
            self.earlier_zooms.push(self.boxes.path(self.zoom));
            self.zoom = id;
        }
    }

    /// What Enter does.
    pub(super) fn enter(&mut self, samples: &Samples) {
        match (self.view, self.chosen()) {
            (View::Flame, _) => self.zoom_to(self.cursor),
            (View::Functions, _) => self.show(View::Calls, samples),
            (View::Calls, chosen) => {
                self.trail.extend(chosen.filter(|function| self.trail.last() != Some(function)));
                self.fill_table(chosen, samples);
            }
        }
    }

    /// What Esc does.
    pub(super) fn go_back(&mut self, samples: &Samples) {
        match self.view {
            View::Flame if self.zoom != TOP || !self.earlier_zooms.is_empty() => {
                self.zoom = self.boxes.follow(&self.earlier_zooms.pop().unwrap_or_default(), &self.graph, samples);
            }
            View::Calls if self.trail.len() > 1 => {
                self.trail.pop();
                self.fill_table(self.trail.last().copied(), samples);
            }
            _ if self.search.is_some() => self.search = None,
            View::Calls => self.show(View::Functions, samples),
            _ => self.show(View::Flame, samples),
        }
    }

    /// Changes the view, and takes the chosen function along.
    pub(super) fn show(&mut self, view: View, samples: &Samples) {
        let chosen = self.chosen();
        (self.view, self.screen.scroll, self.row) = (view, 0, 0);
        if view == View::Calls {
            let heaviest = || self.function_rows(samples).first().map(|row| row.function);
            self.trail = Vec::from_iter(chosen.or_else(heaviest));
        }
        self.fill_table(chosen.or(self.trail.last().copied().filter(|_| view == View::Calls)), samples);
        if let Some(function) = chosen.filter(|_| view == View::Flame && self.chosen() != chosen)
            && let Some(path) = self.places(1, |other| other == function).first()
        {
            self.reveal(path, samples);
        }
    }

    /// The paths to the boxes of some functions, the heaviest first.
    pub(super) fn places(&self, limit: usize, is_wanted: impl Fn(FrameId) -> bool) -> Vec<Vec<FrameId>> {
        let graph = &self.graph;
        // From the leaves, a function's own weight is its widest box.
        let weight =
            |node: NodeId| [if self.picks.is_bottom_up { graph.own(node).now } else { 0.0 }, graph.total(node).now];
        let mut nodes = Vec::from_iter(
            graph.nodes().filter(|&node| is_wanted(graph.function(node)) && graph.total(node).now > 0.0),
        );
        let heavier = |&a: &NodeId, &b: &NodeId| {
            weight(b).partial_cmp(&weight(a)).unwrap_or(std::cmp::Ordering::Equal).then(a.cmp(&b))
        };
        if nodes.len() > limit {
            nodes.select_nth_unstable_by(limit, heavier);
            nodes.truncate(limit);
        }
        nodes.sort_unstable_by(heavier);
        let paths = indexmap::IndexSet::<_>::from_iter(nodes.into_iter().map(|node| self.boxes.path_to(node, graph)));
        paths.into_iter().collect()
    }

    /// Puts the cursor on a box, and zooms as little as it takes to see that.
    pub(super) fn reveal(&mut self, path: &[FrameId], samples: &Samples) {
        self.cursor = self.boxes.follow(path, &self.graph, samples);
        let widest = self.boxes[self.cursor].total.now * f64::from(self.screen.body.width) / MIN_REVEALED_WIDTH;
        let around =
            Vec::from_iter(self.boxes.upwards(self.cursor).take_while(|&id| self.boxes[id].total.now <= widest));
        if !around.contains(&self.zoom) {
            // All such zooms are one step away from the whole graph.
            (self.zoom, self.earlier_zooms) = (around.last().copied().unwrap_or(self.cursor), Vec::new());
        }
    }
}
