//! The contract between the viewer and its four views: what a view is given, and what it must answer.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::style::Colours;
use crate::analysis::filtered::{Amount, Amounts, FilteredProfile, ViewFilters};
use crate::io::limits::NAMES;
use crate::io::text::printable;
use crate::io::{Advice, Message, Result};
use crate::profile::{By, FrameNameId, GroupId, IdVec, LiveProfile, NodeId, Unit, Weight};
use crate::report::{Theme, UnitChoice, WeightFormat};
use crate::transform::{Pattern, PatternOptions};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum View {
    #[default]
    Flame,
    Functions,
    Calls,
    Source,
}

/// The views in the order of their tabs.
pub const VIEWS: [View; 4] = [View::Flame, View::Functions, View::Calls, View::Source];

/// Pairs of a key and what it does, for the bottom line.
pub type KeyHints = &'static [(&'static str, &'static str)];

pub trait Pane {
    /// Returns what the cursor is on.
    fn subject(&self) -> Option<Subject>;

    /// The user has switched to this view, and brings along the function that was chosen in the last one.
    fn open(&mut self, function: Option<FrameNameId>, scene: Scene<'_>) -> Result<Request>;

    /// Rebuilds the rows, and puts the cursor on `subject` if that is among them.
    fn refill(&mut self, subject: Option<Subject>, scene: Scene<'_>) -> Result<Request>;

    /// The search has been typed or changed.
    fn search_changed(&mut self, _scene: Scene<'_>) -> Result<Request> {
        Ok(Request::Nothing)
    }

    fn move_down(&mut self, steps: isize);

    fn move_right(&mut self, _steps: isize) {}

    /// Handles Enter.
    fn enter(&mut self, scene: Scene<'_>) -> Request;

    /// Handles Esc.
    fn go_back(&mut self, scene: Scene<'_>) -> Request;

    /// Moves the cursor among the matches of the search. Returns `None` if there is nothing to look for.
    fn go_to_match(&mut self, step: MatchStep, scene: Scene<'_>) -> Option<MatchPlace>;

    /// Moves the cursor to a cell of the view's area. Returns true if the cursor was on that item already.
    fn click(&mut self, column: usize, line: usize) -> bool;

    /// Handles the mouse's wheel. The cursor follows, so that it stays in sight.
    fn scroll(&mut self, rows: isize, height: usize);

    fn draw(&mut self, buffer: &mut Buffer, scene: Scene<'_>);

    /// Returns what the status lines say about the item under the cursor.
    fn status<'a>(&'a self, scene: Scene<'a>) -> Result<Option<Status<'a>>>;

    fn key_hints(&self) -> KeyHints;

    /// Returns the report by which another tool would show the same.
    fn report(&self, scene: Scene<'_>) -> Report;
}

/// What a view asks the viewer to do after a key.
pub enum Request {
    Nothing,
    Show(View),
    /// Show the view that was shown before this one.
    ShowPrevious,
    /// The view has gone on to other rows. End the search that narrowed the old ones, and call `refill`.
    Refill(Option<Subject>),
    EndSearch,
    /// Show a message until the next key.
    Say(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Function(FrameNameId),
    /// A file or a module.
    Group(GroupId),
}

impl Subject {
    pub fn function(self) -> Option<FrameNameId> {
        match self {
            Subject::Function(function) => Some(function),
            Subject::Group(_) => None,
        }
    }
}

pub struct Status<'a> {
    pub name: &'a [u8],
    /// The node whose file and module are shown. The root has none.
    pub node: NodeId,
    pub amounts: Amounts,
    /// Lines that the view adds above the name.
    pub details: Vec<Line<'static>>,
}

impl<'a> Status<'a> {
    /// Describes a function as a whole, with the file and module of its node with the most self weight.
    pub fn of_function(function: FrameNameId, profile: FilteredProfile<'a>) -> Result<Status<'a>> {
        let nodes = profile.nodes_of(|its_function| its_function == function);
        let node = nodes.max_by_key(|&node| profile.own(node).now).unwrap_or(NodeId::ROOT);
        Ok(Status {
            name: profile.frames.text(function),
            node,
            amounts: profile.figures_of(function)?,
            details: Vec::new(),
        })
    }
}

/// Words what concerns the command line, which the viewer does not know itself.
pub trait CommandLine {
    fn in_words(&self, message: &Message) -> String;

    /// Returns the command that gives `report` on what `filters` leave.
    fn command(&self, profile: &LiveProfile, filters: &ViewFilters, report: Report) -> String;
}

/// What is on the screen, in the terms of the other tools.
pub enum Report {
    /// The flame graph, with the path of the box that fills the screen.
    Stacks(Vec<FrameNameId>),
    Table {
        by: By,
        sorts_by_total: bool,
        search: Option<String>,
    },
    Calls(FrameNameId),
    Source(FrameNameId),
}

/// Everything outside a view that it may read.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub profile: FilteredProfile<'a>,
    pub search: Option<&'a Search>,
    pub colours: Colours,
    /// The part of the screen that the view was last drawn in.
    pub area: Rect,
    pub command_line: Option<&'a dyn CommandLine>,
}

impl<'a> Scene<'a> {
    pub fn name(self, function: FrameNameId) -> &'a [u8] {
        self.profile.frames.text(function)
    }

    pub fn search_typed_in(self, view: View) -> Option<&'a Search> {
        self.search.filter(|search| search.typed_in == view)
    }

    /// Returns a cause and its advice as a sentence.
    pub fn advise(self, cause: &str, advice: Advice) -> String {
        let message = Message::from(cause).advise(advice);
        self.command_line.map_or(cause.into(), |words| words.in_words(&message)) + "."
    }
}

pub struct Search {
    pub source: String,
    /// The search narrows the table of this view, and only highlights in the others.
    pub typed_in: View,
    pattern: Pattern,
    matches: IdVec<FrameNameId, bool>,
    /// The weight of the stacks that have a match.
    pub weight: Weight,
}

/// A capital letter in a search makes case matter.
pub fn ignores_case(search: &str) -> bool {
    !search.chars().any(char::is_uppercase)
}

impl Search {
    pub fn new(source: &str, typed_in: View) -> Result<Search> {
        let options = PatternOptions { ignore_case: ignores_case(source), plain_text: false };
        let pattern = Pattern::new("/", source, options)?;
        Ok(Search { source: source.into(), typed_in, pattern, matches: IdVec::default(), weight: Weight::ZERO })
    }

    /// Matches the names that are new, and adds up the weight of all matches again.
    pub fn update(&mut self, profile: FilteredProfile<'_>) -> Result<()> {
        for name in profile.frames.name_ids().skip(self.matches.len()) {
            self.matches.push(&NAMES, self.pattern.is_match(profile.frames.text(name))?)?;
        }
        self.weight = profile.weight_with(|function| self.matches(function))?;
        Ok(())
    }

    pub fn matches(&self, function: FrameNameId) -> bool {
        self.matches.get(function) == Some(&true)
    }

    pub fn matches_text(&self, text: &[u8]) -> bool {
        self.pattern.is_match(text).is_ok_and(|is_match| is_match)
    }
}

#[derive(Clone, Copy)]
pub enum MatchStep {
    First,
    Next,
    Previous,
}

/// Which match the cursor is on, counted from 0, and how many there are.
pub struct MatchPlace {
    pub index: usize,
    pub count: usize,
}

impl MatchStep {
    /// `current` is the match that the cursor is on, if it is on one. The steps wrap around.
    pub fn from(self, current: Option<usize>, count: usize) -> MatchPlace {
        let index = match (self, current) {
            (MatchStep::First, _) | (_, None) => 0,
            (MatchStep::Next, Some(current)) => (current + 1) % count,
            (MatchStep::Previous, Some(current)) => (current + count - 1) % count,
        };
        MatchPlace { index, count }
    }
}

/// Writes weights in units that a person can read.
pub struct Units {
    unit: Option<Unit>,
    whole: Weight,
    is_diff: bool,
}

impl Units {
    pub fn of(profile: FilteredProfile<'_>) -> Units {
        let unit = profile.live.unit(profile.filters.metric);
        Units { unit, whole: profile.total(NodeId::ROOT).now, is_diff: profile.is_diff() }
    }

    pub fn of_nanoseconds() -> Units {
        Units { unit: Some(Unit::named("nanoseconds")), whole: Weight::ZERO, is_diff: false }
    }

    fn format(&self) -> WeightFormat<'_> {
        let theme = Theme { units: UnitChoice::Auto, ..Theme::default() };
        WeightFormat::new(self.unit.as_ref(), rounded(self.whole), theme)
    }

    pub fn short(&self, weight: Weight) -> String {
        self.format().short(rounded(weight))
    }

    pub fn amount(&self, weight: Weight) -> String {
        printable(self.format().amount(rounded(weight)).as_bytes())
    }

    pub fn change(&self, amount: Amount) -> String {
        format!("{}{}", if amount.now < amount.before { "-" } else { "+" }, self.short(amount.change()))
    }

    pub fn share(&self, weight: Weight) -> f64 {
        weight.share_of(self.whole)
    }

    pub fn percent(&self, weight: Weight) -> String {
        format!("{:.1}%", 100.0 * self.share(weight))
    }

    /// Returns what stands beside a weight: its change under `--diff`, and otherwise its share.
    pub fn share_or_change(&self, amount: Amount) -> String {
        if self.is_diff { self.change(amount) } else { self.percent(amount.now) }
    }
}

/// A screen has no room for nine decimals.
fn rounded(weight: Weight) -> Weight {
    if weight.is_whole() { weight } else { Weight::near(weight.to_f64()) }
}
