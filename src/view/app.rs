//! The state that the views share, and what follows when the user changes a filter, the search or the view.

use ratatui::layout::Rect;

use super::calls::CallsView;
use super::flame::FlameView;
use super::functions::FunctionsView;
use super::pane::{CommandLine, MatchPlace, MatchStep, Pane, Request, Scene, Search, Subject, View};
use super::picker::{Pick, Picker};
use super::source::SourceView;
use super::style::Colours;
use super::timeline::Timeline;
use crate::analysis::filtered::{FilteredSums, StepKind, ViewFilters};
use crate::io::Result;
use crate::io::text::{counted, grouped};
use crate::native::SourceSearch;
use crate::profile::{FrameNameId, LiveProfile, NodeId, keys};
use crate::transform::HIDDEN;

/// A function with a smaller share of self weight is far down the table.
const MIN_NOTABLE_SHARE: f64 = 0.01;

pub struct App {
    pub is_reading: bool,
    pub(super) title: String,
    pub(super) notes: Vec<String>,
    /// It is shown until the next key.
    pub(super) message: String,
    pub(super) mode: Mode,
    pub(super) shared: Shared,
    pub(super) views: Views,
    pub(super) timeline: Timeline,
    /// Where the tabs were last drawn.
    pub(super) tabs: [Rect; 4],
    /// Earlier filters for undo, each with the zoom that it had.
    history: Vec<(ViewFilters, Vec<FrameNameId>)>,
    /// The version of the live profile that the sums are from.
    version: u64,
}

/// Which part of the viewer takes the keys.
#[derive(Default)]
pub enum Mode {
    #[default]
    Browse,
    /// A search is being typed.
    Search(String),
    Pick(Picker),
    /// A range of time is being picked. Esc goes back to these filters.
    Time(ViewFilters),
    Help,
    Command,
    Notes,
}

/// What a `Scene` borrows. It is apart from the views, so that a view can change while it reads this.
pub struct Shared {
    pub sums: FilteredSums,
    pub search: Option<Search>,
    pub colours: Colours,
    pub area: Rect,
    command_line: Option<Box<dyn CommandLine>>,
}

impl Shared {
    pub fn scene<'a>(&'a self, live: &'a LiveProfile) -> Scene<'a> {
        Scene {
            profile: self.sums.of(live),
            search: self.search.as_ref(),
            colours: self.colours,
            area: self.area,
            command_line: self.command_line.as_deref(),
        }
    }
}

pub struct Views {
    pub current: View,
    previous: View,
    pub flame: FlameView,
    pub functions: FunctionsView,
    calls: CallsView,
    pub source: SourceView,
}

impl Views {
    pub fn pane(&self) -> &dyn Pane {
        match self.current {
            View::Flame => &self.flame,
            View::Functions => &self.functions,
            View::Calls => &self.calls,
            View::Source => &self.source,
        }
    }

    pub fn pane_mut(&mut self) -> &mut dyn Pane {
        match self.current {
            View::Flame => &mut self.flame,
            View::Functions => &mut self.functions,
            View::Calls => &mut self.calls,
            View::Source => &mut self.source,
        }
    }

    /// Returns the function under the cursor.
    pub fn chosen(&self) -> Option<FrameNameId> {
        self.pane().subject().and_then(Subject::function)
    }

    /// Changes the view, and takes the chosen function along. With none chosen, a view opens on the hottest.
    fn show(&mut self, view: View, scene: Scene<'_>) -> Result<Request> {
        if view == self.current {
            return Ok(Request::Nothing);
        }
        let function = match (view, self.chosen()) {
            (View::Functions, Some(chosen)) if self.current == View::Flame => self.notable_function(chosen, scene)?,
            (View::Calls, None) => self.functions.hottest(self.pane().subject(), scene)?.first().copied(),
            (View::Source, None) => {
                let hottest = self.functions.hottest(self.pane().subject(), scene)?;
                self.source.first_with_source(&hottest, scene.profile.frames)?
            }
            (_, chosen) => chosen,
        };
        self.previous = std::mem::replace(&mut self.current, view);
        self.pane_mut().open(function, scene)
    }

    /// For a box with next to no self weight, the table opens on the hottest function that the box leads to.
    fn notable_function(&self, chosen: FrameNameId, scene: Scene<'_>) -> Result<Option<FrameNameId>> {
        let share = scene.profile.figures_of(chosen)?.own.now.share_of(scene.profile.total(NodeId::ROOT).now);
        if self.functions.sorts_by_total() || share >= MIN_NOTABLE_SHARE {
            return Ok(Some(chosen));
        }
        scene.profile.hottest_below(self.flame.cursor_node())
    }
}

impl App {
    pub fn new(live: &mut LiveProfile, title: String, colours: Colours) -> Result<App> {
        let mut sums = FilteredSums::default();
        sums.update(ViewFilters::default(), live)?;
        let views = Views {
            current: View::Flame,
            previous: View::Flame,
            flame: FlameView::new(sums.of(live)),
            functions: FunctionsView::default(),
            calls: CallsView::default(),
            source: SourceView::default(),
        };
        Ok(App {
            is_reading: true,
            title,
            notes: Vec::new(),
            message: String::new(),
            mode: Mode::Browse,
            shared: Shared { sums, search: None, colours, area: Rect::ZERO, command_line: None },
            views,
            timeline: Timeline::default(),
            tabs: [Rect::ZERO; 4],
            history: Vec::new(),
            version: live.version,
        })
    }

    pub fn set_command_line(&mut self, command_line: Box<dyn CommandLine>, source_search: SourceSearch) {
        self.shared.command_line = Some(command_line);
        self.views.source.set_search(source_search);
    }

    /// An error is shown at once, since the graph is then not the whole profile.
    pub fn set_notes(&mut self, error: Option<String>, notes: &[String]) {
        if error.is_some() {
            self.mode = Mode::Notes;
        }
        self.notes = error.into_iter().chain(notes.iter().cloned()).collect();
    }

    /// Returns the command line that gives what is on the screen.
    pub fn command(&self, live: &LiveProfile) -> String {
        let scene = self.shared.scene(live);
        scene
            .command_line
            .map_or(String::new(), |words| words.command(live, self.filters(), self.views.pane().report(scene)))
    }

    pub(super) fn filters(&self) -> &ViewFilters {
        self.shared.sums.filters()
    }

    /// Takes in the samples that have been read since the last call. Returns false if there are none.
    pub fn catch_up(&mut self, live: &mut LiveProfile) -> Result<bool> {
        let is_behind = self.version != live.version;
        if is_behind {
            self.try_filters(self.filters().clone(), live)?;
        }
        Ok(is_behind)
    }

    /// Carries out what a view has asked for.
    pub(super) fn handle(&mut self, request: Request, live: &LiveProfile) -> Result<()> {
        let next = match request {
            Request::Nothing => return Ok(()),
            Request::Show(view) => self.views.show(view, self.shared.scene(live))?,
            Request::ShowPrevious => Request::Show(self.views.previous),
            Request::Refill(subject) => {
                self.shared.search.take_if(|search| search.typed_in == self.views.current);
                self.views.pane_mut().refill(subject, self.shared.scene(live))?
            }
            Request::EndSearch => {
                self.shared.search = None;
                Request::Nothing
            }
            Request::Say(message) => {
                self.message = message;
                Request::Nothing
            }
        };
        self.handle(next, live)
    }

    /// Changes the filters, in a way that can be undone.
    pub(super) fn set_filters(&mut self, filters: ViewFilters, live: &mut LiveProfile) -> Result<()> {
        if filters == *self.filters() {
            return Ok(());
        }
        self.history.push((self.filters().clone(), self.views.flame.zoom_path()));
        self.try_filters(filters, live)
    }

    /// Changes the filters without an entry for undo, as while the user moves a range of time.
    pub(super) fn try_filters(&mut self, filters: ViewFilters, live: &mut LiveProfile) -> Result<()> {
        let keeps_zoom = filters.is_bottom_up == self.filters().is_bottom_up;
        let zoom = if keeps_zoom { self.views.flame.zoom_path() } else { Vec::new() };
        self.switch_to(filters, &zoom, live)
    }

    /// Keeps the filters that were being tried, so that undo returns to `earlier`.
    pub(super) fn keep_filters(&mut self, earlier: ViewFilters) {
        if earlier != *self.filters() {
            self.history.push((earlier, self.views.flame.zoom_path()));
        }
    }

    pub(super) fn undo(&mut self, live: &mut LiveProfile) -> Result<()> {
        match self.history.pop() {
            Some((filters, zoom)) => self.switch_to(filters, &zoom, live),
            None => self.handle(Request::Say("There is nothing to undo.".into()), live),
        }
    }

    fn switch_to(&mut self, filters: ViewFilters, zoom: &[FrameNameId], live: &mut LiveProfile) -> Result<()> {
        let is_turned = filters.is_bottom_up != self.filters().is_bottom_up;
        let is_behind = self.version != live.version;
        if is_behind || filters.metric != self.filters().metric || filters.labels != self.filters().labels {
            self.timeline.forget_weights();
        }
        self.shared.sums.set_bottom_up(filters.is_bottom_up);
        let changes_sums = is_behind || filters != *self.filters();
        if changes_sums {
            self.shared.sums.update(filters, live)?;
            self.version = live.version;
            self.views.source.lines.forget_weights();
            self.update_search(live);
        }

        let scene = self.shared.scene(live);
        let subject = self.views.pane().subject();
        if is_turned {
            let followed = self.views.chosen().filter(|_| self.views.current == View::Flame);
            self.views.flame.turn(zoom, followed, scene.profile);
        } else {
            self.views.flame.rebuild(zoom, scene.profile);
        }
        let request = self.views.pane_mut().refill(subject, scene)?;
        self.handle(request, live)
    }

    pub(super) fn add_step(&mut self, kind: StepKind, live: &mut LiveProfile) -> Result<()> {
        let Some(function) = self.views.chosen().filter(|&function| live.frames.text(function) != HIDDEN) else {
            self.message = format!("Move to a function first, to {} it.", kind.name());
            return Ok(());
        };
        let mut filters = self.filters().clone();
        filters.steps.retain(|&earlier| earlier != (kind, function));
        filters.steps.push((kind, function));
        self.set_filters(filters, live)
    }

    /// A label that is picked again is dropped, and a label replaces another with the same key. A thread's name and its
    /// id count as one key.
    pub(super) fn pick(&mut self, pick: Pick, live: &mut LiveProfile) -> Result<()> {
        let mut filters = self.filters().clone();
        match pick {
            Pick::Metric(metric) => filters.metric = metric,
            Pick::Label(label) => {
                let key = |label| match live.key_and_value(label).0 {
                    keys::TID => keys::THREAD,
                    key => key,
                };
                let was_picked = filters.labels.contains(&label);
                filters.labels.retain(|&other| key(other) != key(label));
                if !was_picked {
                    filters.labels.push(label);
                }
            }
        }
        self.set_filters(filters, live)
    }

    /// An empty pattern ends the search.
    pub(super) fn start_search(&mut self, source: &str, live: &LiveProfile) -> Result<()> {
        self.shared.search = None;
        match Search::new(source, self.views.current) {
            Ok(_) if source.is_empty() => {}
            Ok(search) => self.shared.search = Some(search),
            Err(_) => self.message = "This is not a regular expression yet.".into(),
        }
        self.update_search(live);
        let request = self.views.pane_mut().search_changed(self.shared.scene(live))?;
        self.handle(request, live)
    }

    /// A pattern that needs too much backtracking ends the search, with a message.
    fn update_search(&mut self, live: &LiveProfile) {
        if let Some(search) = &mut self.shared.search
            && let Err(error) = search.update(self.shared.sums.of(live))
        {
            self.message = error.to_string();
            self.shared.search = None;
        }
    }

    pub(super) fn go_to_match(&mut self, step: MatchStep, live: &LiveProfile) {
        let noun = if self.views.current == View::Source { "line" } else { "place" };
        self.message = match self.views.pane_mut().go_to_match(step, self.shared.scene(live)) {
            None => "Press / to search first.".into(),
            Some(MatchPlace { count: 0, .. }) => "Nothing here matches.".into(),
            Some(MatchPlace { index, count }) => format!("{} of {}", grouped(index + 1), counted(count, noun)),
        };
    }
}
