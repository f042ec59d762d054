//! The viewer's state, and the changes that keys and the mouse make to it.

use std::cell::OnceCell;

use ratatui::layout::Rect;

use super::boxes::{BoxId, Boxes, Placed, TOP};
use super::choice::{Choice, Step};
use super::command::Invocation;
use super::graph::{Amount, Graph};
use super::picker::{Pick, Picker};
use super::rows::Row;
use super::search::Search;
use super::store::{ALL_HIDDEN, FunctionId, Store};
use super::strip::Strip;
use super::style::Colours;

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
    /// With the choice to go back to.
    Time(Choice),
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
    pub(super) choice: Choice,
    /// Earlier choices, each with its zoom.
    history: Vec<(Choice, Vec<FunctionId>)>,
    pub(super) graph: Graph,
    pub(super) boxes: Boxes,
    pub(super) zoom: BoxId,
    earlier_zooms: Vec<Vec<FunctionId>>,
    pub(super) cursor: BoxId,
    /// The table that is shown, and the cursor's place in it.
    pub(super) rows: Vec<Row>,
    pub(super) row: usize,
    pub(super) sorts_by_total: bool,
    /// The functions whose calls have been shown, the current one last.
    pub(super) trail: Vec<FunctionId>,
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

impl App {
    pub fn new(store: &Store, title: String, colours: Colours) -> App {
        let graph = Graph::new(store, &Choice::default());
        App {
            title,
            colours,
            is_reading: true,
            notes: Vec::new(),
            view: View::Flame,
            mode: Mode::Browse,
            choice: Choice::default(),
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
            version: store.version,
        }
    }

    /// Takes in the samples that have come since. False if there are none.
    pub fn catch_up(&mut self, store: &Store) -> bool {
        let is_behind = self.version != store.version;
        if is_behind {
            self.strip = None;
            self.rebuild(&self.boxes.path(self.zoom), store);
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

    pub fn command(&self, invocation: &Invocation, store: &Store) -> String {
        let zoom = if self.view == View::Flame { self.boxes.path(self.zoom) } else { Vec::new() };
        invocation.command(store, &self.choice, &zoom)
    }

    /// Goes back to browsing, and gives the mode that it was in.
    pub(super) fn take_mode(&mut self) -> Mode {
        std::mem::replace(&mut self.mode, Mode::Browse)
    }

    /// The function under the cursor, in any view.
    pub(super) fn chosen(&self) -> Option<FunctionId> {
        match self.view {
            View::Flame => (self.cursor != TOP).then(|| self.boxes[self.cursor].function),
            _ => self.rows.get(self.row).map(|row| row.function),
        }
    }

    /// Works out all that follows from the choice. The cursor stays where it was, as far as that is still there.
    fn rebuild(&mut self, zoom: &[FunctionId], store: &Store) {
        let is_shown = |function: &&FunctionId| !self.choice.steps.contains(&(Step::Hide, **function));
        let [cursor, zoom] =
            [&self.boxes.path(self.cursor)[..], zoom].map(|path| Vec::from_iter(path.iter().filter(is_shown).copied()));
        let chosen = self.chosen();
        self.graph.refill(store, &self.choice);
        (self.version, self.sums) = (store.version, OnceCell::new());
        self.boxes = Boxes::new(&self.graph, self.choice.is_bottom_up);

        self.zoom = self.boxes.follow(&zoom, &self.graph, store);
        self.cursor = self.boxes.follow(&cursor, &self.graph, store);
        self.run_search(store);
        self.fill_table(chosen, store);
    }

    /// Makes a choice that can be undone.
    pub(super) fn choose(&mut self, choice: Choice, store: &Store) {
        if choice != self.choice {
            self.history.push((self.choice.clone(), self.boxes.path(self.zoom)));
            self.try_choice(choice, store);
        }
    }

    pub(super) fn try_choice(&mut self, choice: Choice, store: &Store) {
        let zoom = if choice.is_bottom_up == self.choice.is_bottom_up { self.zoom } else { TOP };
        self.switch_to(choice, &self.boxes.path(zoom), store);
    }

    fn switch_to(&mut self, choice: Choice, zoom: &[FunctionId], store: &Store) {
        let is_turned = choice.is_bottom_up != self.choice.is_bottom_up;
        let followed = self.chosen().filter(|_| self.view == View::Flame && is_turned);
        let is_behind = self.version != store.version;
        if is_behind || (choice.metric, &choice.labels) != (self.choice.metric, &self.choice.labels) {
            self.strip = None;
        }
        if is_turned {
            self.earlier_zooms.clear();
            self.cursor = TOP;
        }
        let earlier = std::mem::replace(&mut self.choice, choice);
        if is_turned && !is_behind && self.choice == (Choice { is_bottom_up: self.choice.is_bottom_up, ..earlier }) {
            // The sums are the same from either end.
            self.boxes = Boxes::new(&self.graph, self.choice.is_bottom_up);
            self.zoom = self.boxes.follow(zoom, &self.graph, store);
        } else {
            self.rebuild(zoom, store);
        }
        if let Some(path) = followed.and_then(|function| self.places(1, |other| other == function).into_iter().next()) {
            self.cursor = self.boxes.follow(&path, &self.graph, store);
        }
    }

    /// The range of time has been tried out, and is kept.
    pub(super) fn keep_time(&mut self, earlier: Choice) {
        if earlier != self.choice {
            self.history.push((earlier, self.boxes.path(self.zoom)));
        }
    }

    pub(super) fn undo(&mut self, store: &Store) {
        match self.history.pop() {
            Some((choice, zoom)) => self.switch_to(choice, &zoom, store),
            None => self.message = "There is nothing to undo.".into(),
        }
    }

    pub(super) fn add_step(&mut self, step: Step, store: &Store) {
        let Some(function) = self.chosen().filter(|&function| function != self.graph.function(ALL_HIDDEN)) else {
            self.message = format!("Move to a function first, to {} it.", step.name());
            return;
        };
        let mut choice = self.choice.clone();
        choice.steps.retain(|&earlier| earlier != (step, function));
        choice.steps.push((step, function));
        self.choose(choice, store);
    }

    /// A label that is picked again is dropped, and one replaces another of its key.
    pub(super) fn pick(&mut self, pick: Pick, store: &Store) {
        let mut choice = self.choice.clone();
        match pick {
            Pick::Metric(metric) => choice.metric = metric,
            Pick::Label(label) => {
                choice.labels.retain(|&other| store.key_and_value(other).0 != store.key_and_value(label).0);
                choice.labels.extend((!self.choice.labels.contains(&label)).then_some(label));
            }
        }
        self.choose(choice, store);
    }

    pub(super) fn zoom_to(&mut self, id: BoxId) {
        if id != self.zoom {
            self.earlier_zooms.push(self.boxes.path(self.zoom));
            self.zoom = id;
        }
    }

    /// What Enter does.
    pub(super) fn enter(&mut self, store: &Store) {
        match (self.view, self.chosen()) {
            (View::Flame, _) => self.zoom_to(self.cursor),
            (View::Functions, _) => self.show(View::Calls, store),
            (View::Calls, chosen) => {
                self.trail.extend(chosen.filter(|function| self.trail.last() != Some(function)));
                self.fill_table(chosen, store);
            }
        }
    }

    /// What Esc does.
    pub(super) fn go_back(&mut self, store: &Store) {
        match self.view {
            View::Flame if self.zoom != TOP || !self.earlier_zooms.is_empty() => {
                self.zoom = self.boxes.follow(&self.earlier_zooms.pop().unwrap_or_default(), &self.graph, store);
            }
            View::Calls if self.trail.len() > 1 => {
                self.trail.pop();
                self.fill_table(self.trail.last().copied(), store);
            }
            _ if self.search.is_some() => self.search = None,
            View::Calls => self.show(View::Functions, store),
            _ => self.show(View::Flame, store),
        }
    }

    /// Changes the view, and takes the chosen function along.
    pub(super) fn show(&mut self, view: View, store: &Store) {
        let chosen = self.chosen();
        (self.view, self.screen.scroll, self.row) = (view, 0, 0);
        if view == View::Calls {
            let heaviest = || self.function_rows(store).first().map(|row| row.function);
            self.trail = Vec::from_iter(chosen.or_else(heaviest));
        }
        self.fill_table(chosen.or(self.trail.last().copied().filter(|_| view == View::Calls)), store);
        if let Some(function) = chosen.filter(|_| view == View::Flame && self.chosen() != chosen)
            && let Some(path) = self.places(1, |other| other == function).first()
        {
            self.reveal(path, store);
        }
    }

    /// The paths to the boxes of some functions, the heaviest first.
    pub(super) fn places(&self, limit: usize, is_wanted: impl Fn(FunctionId) -> bool) -> Vec<Vec<FunctionId>> {
        let graph = &self.graph;
        // From the leaves, a function's own weight is its widest box.
        let weight =
            |node: u32| [if self.choice.is_bottom_up { graph.own(node).now } else { 0.0 }, graph.total(node).now];
        let mut nodes = Vec::from_iter(
            graph.nodes().filter(|&node| is_wanted(graph.function(node)) && graph.total(node).now > 0.0),
        );
        let heavier =
            |&a: &u32, &b: &u32| weight(b).partial_cmp(&weight(a)).unwrap_or(std::cmp::Ordering::Equal).then(a.cmp(&b));
        if nodes.len() > limit {
            nodes.select_nth_unstable_by(limit, heavier);
            nodes.truncate(limit);
        }
        nodes.sort_unstable_by(heavier);
        let paths = indexmap::IndexSet::<_>::from_iter(nodes.into_iter().map(|node| self.boxes.path_to(node, graph)));
        paths.into_iter().collect()
    }

    /// Puts the cursor on a box, and zooms as little as it takes to see that.
    pub(super) fn reveal(&mut self, path: &[FunctionId], store: &Store) {
        self.cursor = self.boxes.follow(path, &self.graph, store);
        let widest = self.boxes[self.cursor].total.now * f64::from(self.screen.body.width) / MIN_REVEALED_WIDTH;
        let around =
            Vec::from_iter(self.boxes.upwards(self.cursor).take_while(|&id| self.boxes[id].total.now <= widest));
        if !around.contains(&self.zoom) {
            // All such zooms are one step away from the whole graph.
            (self.zoom, self.earlier_zooms) = (around.last().copied().unwrap_or(self.cursor), Vec::new());
        }
    }
}
