//! The viewer's state, and all that must be worked out again when the user picks something.

use std::cell::OnceCell;

use super::boxes::{BoxId, Boxes, TOP};

use super::lines::{Lines, SourceRow};
use super::picker::Pick;
use super::state::{CommandLine, Mode, Report, Row, Screen, Search, Subject, View, Visit};
use super::strip::Strip;
use super::style::Colours;
use crate::analysis::functions::By;
use crate::analysis::picked_stacks::{GroupId, Groups, PickedStacks};
use crate::analysis::picked_tree::{Amount, PickedTree};
use crate::analysis::picks::{Picks, Step};
use crate::io::{Advice, Message};
use crate::native::SourceSearch;
use crate::profile::{FrameId, LiveProfile, NodeId, keys};

#[derive(Default)]
pub struct App {
    pub title: String,
    pub colours: Colours,
    pub is_reading: bool,
    pub command_line: Option<Box<dyn CommandLine>>,
    pub source_search: SourceSearch,
    pub(super) notes: Vec<String>,
    pub(super) view: View,
    pub(super) view_before_source: View,
    pub(super) mode: Mode,
    pub(super) picks: Picks,
    /// Earlier choices, each with its zoom.
    history: Vec<(Picks, Vec<FrameId>)>,
    pub(super) graph: PickedTree,
    pub(super) boxes: Boxes,
    pub(super) zoom: BoxId,
    pub(super) earlier_zooms: Vec<Vec<FrameId>>,
    pub(super) cursor: BoxId,
    /// The table or the source that is shown, and the cursor's place in it.
    pub(super) rows: Vec<Row>,
    pub(super) source: Vec<SourceRow>,
    pub(super) row: usize,
    /// Which of the callees of the cursor's line Enter goes to.
    pub(super) callee: usize,
    pub(super) sorts_by_total: bool,
    /// The files or modules that the table is by, and the one whose functions it shows instead.
    pub(super) groups: Option<Groups>,
    pub(super) within: Option<GroupId>,
    /// The functions whose calls or source have been shown, the current one last.
    pub(super) trail: Vec<Visit>,
    pub(super) search: Option<Search>,
    /// With the most columns that it was made for.
    pub(super) strip: Option<(usize, Option<Strip>)>,
    /// By function: own and total.
    pub(super) sums: OnceCell<[Vec<Amount>; 2]>,
    pub(super) stacks: OnceCell<PickedStacks>,
    pub(super) lines: Lines,
    /// Shown until the next key.
    pub(super) message: String,
    pub(super) screen: Screen,
    /// The column at which the mouse went down on the timeline.
    pub(super) drag: Option<usize>,
    version: u64,
}

impl App {
    pub fn new(profile: &LiveProfile, title: String, colours: Colours) -> App {
        let graph = PickedTree::new(profile, &Picks::default());
        let boxes = Boxes::new(&graph, false);
        App { title, colours, is_reading: true, boxes, graph, version: profile.version, ..App::default() }
    }

    /// A cause with its advice, as a sentence.
    pub(super) fn advise(&self, cause: &str, advice: Advice) -> String {
        let message = Message::from(cause).advise(advice);
        self.command_line.as_ref().map_or(cause.into(), |words| words.in_words(&message)) + "."
    }

    /// Takes in the samples that have come since. False if there are none.
    pub fn catch_up(&mut self, profile: &LiveProfile) -> bool {
        let is_behind = self.version != profile.version;
        if is_behind {
            self.strip = None;
            self.rebuild(&self.boxes.path(self.zoom), profile);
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

    /// The command line that gives what is on the screen.
    pub fn command(&self, profile: &LiveProfile) -> String {
        let report = match (self.view, self.visited()) {
            (View::Flame, _) => Report::Stacks(self.boxes.path(self.zoom)),
            (View::Calls, Some(function)) => Report::Calls(function),
            (View::Source, Some(function)) if !self.source.is_empty() => Report::Source(function),
            _ => Report::Table {
                by: self.shown_groups().map_or(By::Frame, |groups| groups.by),
                sorts_by_total: self.sorts_by_total,
                search: self.search_typed_here().map(|search| search.source.clone()),
            },
        };
        self.command_line.as_ref().map_or(String::new(), |words| words.command(profile, &self.picks, report))
    }

    /// What is under the cursor, in any view.
    pub(super) fn subject(&self) -> Option<Subject> {
        match self.view {
            View::Flame => (self.cursor != TOP).then(|| Subject::Function(self.boxes[self.cursor].function)),
            View::Functions | View::Calls => self.rows.get(self.row).map(|row| row.subject),
            View::Source => self.visited().map(Subject::Function),
        }
    }

    /// The same, if it is a function.
    pub(super) fn chosen(&self) -> Option<FrameId> {
        match self.subject()? {
            Subject::Function(function) => Some(function),
            Subject::Group(_) => None,
        }
    }

    /// The function whose calls or source are shown.
    pub(super) fn visited(&self) -> Option<FrameId> {
        self.trail.last().map(|visit| visit.function)
    }

    /// Those that the table's rows stand for.
    pub(super) fn shown_groups(&self) -> Option<&Groups> {
        self.groups.as_ref().filter(|_| self.view == View::Functions && self.within.is_none())
    }

    pub(super) fn search_typed_here(&self) -> Option<&Search> {
        self.search.as_ref().filter(|search| search.typed_in == self.view)
    }

    pub(super) fn end_search_typed_here(&mut self) {
        self.search.take_if(|search| search.typed_in == self.view);
    }

    pub(super) fn row_count(&self) -> usize {
        if self.view == View::Source { self.source.len() } else { self.rows.len() }
    }

    /// Makes the current view's rows, with the cursor on `subject` if that is among them.
    pub(super) fn fill_view(&mut self, subject: Option<Subject>, profile: &LiveProfile) {
        if self.view == View::Source { self.fill_source(profile) } else { self.fill_table(subject, profile) }
    }

    /// Works out all that follows from the picks. The cursor stays where it was, as far as that is still there.
    fn rebuild(&mut self, zoom: &[FrameId], profile: &LiveProfile) {
        let is_shown = |function: &&FrameId| !self.picks.steps.contains(&(Step::Hide, **function));
        let [cursor, zoom] =
            [&self.boxes.path(self.cursor)[..], zoom].map(|path| Vec::from_iter(path.iter().filter(is_shown).copied()));
        let subject = self.subject();
        self.graph.refill(profile, &self.picks);
        self.version = profile.version;
        self.sums.take();
        self.stacks.take();
        self.lines.forget_weights();
        self.boxes = Boxes::new(&self.graph, self.picks.is_bottom_up);

        self.zoom = self.boxes.follow(&zoom, &self.graph, profile);
        self.cursor = self.boxes.follow(&cursor, &self.graph, profile);
        self.run_search(profile);
        self.fill_view(subject, profile);
    }

    /// Makes picks that can be undone.
    pub(super) fn choose(&mut self, picks: Picks, profile: &LiveProfile) {
        if picks != self.picks {
            self.history.push((self.picks.clone(), self.boxes.path(self.zoom)));
            self.try_choice(picks, profile);
        }
    }

    pub(super) fn try_choice(&mut self, picks: Picks, profile: &LiveProfile) {
        let zoom = if picks.is_bottom_up == self.picks.is_bottom_up { self.zoom } else { TOP };
        self.switch_to(picks, &self.boxes.path(zoom), profile);
    }

    fn switch_to(&mut self, picks: Picks, zoom: &[FrameId], profile: &LiveProfile) {
        let is_turned = picks.is_bottom_up != self.picks.is_bottom_up;
        let followed = self.chosen().filter(|_| self.view == View::Flame && is_turned);
        let is_behind = self.version != profile.version;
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
            self.zoom = self.boxes.follow(zoom, &self.graph, profile);
        } else {
            self.rebuild(zoom, profile);
        }
        if let Some(path) = followed.and_then(|function| self.places(1, |other| other == function).into_iter().next()) {
            self.cursor = self.boxes.follow(&path, &self.graph, profile);
        }
    }

    /// The range of time has been tried out, and is kept.
    pub(super) fn keep_time(&mut self, earlier: Picks) {
        if earlier != self.picks {
            self.history.push((earlier, self.boxes.path(self.zoom)));
        }
    }

    pub(super) fn undo(&mut self, profile: &LiveProfile) {
        match self.history.pop() {
            Some((picks, zoom)) => self.switch_to(picks, &zoom, profile),
            None => self.message = "There is nothing to undo.".into(),
        }
    }

    pub(super) fn add_step(&mut self, step: Step, profile: &LiveProfile) {
        let Some(function) = self.chosen().filter(|&function| function != self.graph.function(profile.hidden)) else {
            self.message = format!("Move to a function first, to {} it.", step.name());
            return;
        };
        let mut picks = self.picks.clone();
        picks.steps.retain(|&earlier| earlier != (step, function));
        picks.steps.push((step, function));
        self.choose(picks, profile);
    }

    /// A label that is picked again is dropped, and one replaces another of its key. A thread's name and id count as one key.
    pub(super) fn pick(&mut self, pick: Pick, profile: &LiveProfile) {
        let mut picks = self.picks.clone();
        match pick {
            Pick::Metric(metric) => picks.metric = metric,
            Pick::Label(label) => {
                let kind = |label| {
                    Some(profile.key_and_value(label).0).filter(|&key| key != keys::TID).unwrap_or(keys::THREAD)
                };
                picks.labels.retain(|&other| kind(other) != kind(label));
                picks.labels.extend((!self.picks.labels.contains(&label)).then_some(label));
            }
        }
        self.choose(picks, profile);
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
}
