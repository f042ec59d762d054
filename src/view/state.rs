//! The parts of the viewer's state.

use ratatui::layout::Rect;

use super::boxes::Placed;
use super::picker::Picker;
use crate::analysis::functions::By;
use crate::analysis::picked_stacks::GroupId;
use crate::analysis::picked_tree::Amount;
use crate::analysis::picks::Picks;
use crate::io::Message;
use crate::profile::{FrameId, Id, LiveProfile};
use crate::transform::Pattern;

/// The words of the command line, which the viewer does not know itself.
pub trait CommandLine {
    fn in_words(&self, message: &Message) -> String;

    /// The command that gives `report` of what `picks` leave.
    fn command(&self, profile: &LiveProfile, picks: &Picks, report: Report) -> String;
}

/// What is on the screen.
pub enum Report {
    /// With the path of the box that fills the screen.
    Stacks(Vec<FrameId>),
    Table {
        by: By,
        sorts_by_total: bool,
        search: Option<String>,
    },
    Calls(FrameId),
    Source(FrameId),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum View {
    #[default]
    Flame,
    Functions,
    Calls,
    Source,
}

/// What takes the keys.
#[derive(Default)]
pub enum Mode {
    #[default]
    Browse,
    Search(String),
    Pick(Picker),
    /// With the picks to go back to.
    Time(Picks),
    Help,
    Command,
    Notes,
}

/// Where things were last drawn, which the mouse and the arrows go by.
#[derive(Default)]
pub struct Screen {
    pub tabs: [Rect; 4],
    pub strip: Rect,
    pub body: Rect,
    pub list: Rect,
    /// The first row of the body that is shown, and of a list above it.
    pub scroll: usize,
    pub list_scroll: usize,
    pub flame: Vec<Vec<Placed>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Function,
    Caller,
    Callee,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Function(FrameId),
    Group(GroupId),
}

#[derive(Clone, Copy)]
pub struct Visit {
    pub function: FrameId,
    /// Where the cursor was when the user went on.
    pub row: usize,
}

impl Visit {
    pub fn to(function: FrameId) -> Visit {
        Visit { function, row: 0 }
    }
}

/// A line of either table.
#[derive(Clone, Copy)]
pub struct Row {
    pub subject: Subject,
    pub role: Role,
    pub own: Amount,
    /// For a caller or a callee: the weight of that call.
    pub total: Amount,
}

pub struct Search {
    pub source: String,
    /// It narrows the table of this view alone.
    pub typed_in: View,
    pub pattern: Pattern,
    /// By function.
    pub matches: Vec<bool>,
    pub weight: f64,
}

impl Search {
    pub fn matches(&self, function: FrameId) -> bool {
        self.matches.get(function.index()) == Some(&true)
    }

    pub fn matches_text(&self, text: &[u8]) -> bool {
        self.pattern.is_match(text).is_ok_and(|is_match| is_match)
    }
}
