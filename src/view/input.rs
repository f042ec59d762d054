//! Passes each key and each action of the mouse to the part of the viewer that it is for.

use std::ops::Range;

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::app::{App, Mode};
use super::pane::{MatchStep, Request, VIEWS, View};
use super::picker::Picker;
use crate::analysis::filtered::{StepKind, ViewFilters};
use crate::io::Result;
use crate::profile::LiveProfile;

const ROWS_PER_NOTCH: isize = 3;

pub const HELP: [(&str, &str); 18] = [
    ("Tab, 1 2 3 4", "flame graph, functions, callers and callees, source"),
    ("← ↓ ↑ →, h j k l", "move; also PgUp, PgDn, g and G, and the mouse"),
    ("Enter", "zoom in; in a table or the source, follow a call"),
    ("Esc", "go back"),
    ("r", "turn the graph bottom-up, or back"),
    ("s", "sort the table by self or by total"),
    ("b", "have the table by function, by file or by module"),
    ("/", "search by regular expression; it narrows a table"),
    ("n, N", "go to the next match or hot line, or the one before"),
    ("m", "pick a metric"),
    ("w", "pick a thread, a process or another label"),
    ("t", "pick a range of time; or drag on the timeline"),
    ("f, i", "focus on the stacks with this function, or ignore them"),
    ("x", "hide this function's frames"),
    ("u", "undo"),
    ("e", "show the notes"),
    ("c", "show the command that gives what is on the screen"),
    ("q", "quit, and print that command"),
];

/// What the terminal's loop is to do after a key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Continue,
    Repaint,
    Suspend,
    Quit,
}

impl App {
    pub(super) fn press(&mut self, key: KeyEvent, live: &mut LiveProfile) -> Result<Outcome> {
        self.message.clear();
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return Ok(match key.code {
                KeyCode::Char('c') => Outcome::Quit,
                KeyCode::Char('z') => Outcome::Suspend,
                KeyCode::Char('l') => Outcome::Repaint,
                _ => Outcome::Continue,
            });
        }
        match std::mem::take(&mut self.mode) {
            Mode::Browse | Mode::Time(_) | Mode::Command if key.code == KeyCode::Char('q') => return Ok(Outcome::Quit),
            Mode::Browse => self.browse(as_arrow(key.code), live)?,
            Mode::Search(typed) => self.type_search(typed, key.code, live)?,
            Mode::Pick(picker) => self.use_picker(picker, key.code, live)?,
            Mode::Time(earlier) => self.use_timeline(earlier, as_arrow(key.code), live)?,
            Mode::Help | Mode::Command | Mode::Notes => {}
        }
        Ok(Outcome::Continue)
    }

    fn browse(&mut self, key: KeyCode, live: &mut LiveProfile) -> Result<()> {
        let page = self.shared.area.height.max(2) as isize - 1;
        let current = self.views.current;
        let tabs =
            if self.views.source.lines.has_any || current == View::Source { VIEWS.len() } else { VIEWS.len() - 1 };
        let pane = self.views.pane_mut();
        let mut request = Request::Nothing;
        match key {
            KeyCode::Tab => request = Request::Show(VIEWS[(current as usize + 1) % tabs]),
            KeyCode::BackTab => request = Request::Show(VIEWS[(current as usize + tabs - 1) % tabs]),
            KeyCode::Char(digit @ '1'..='4') => request = Request::Show(VIEWS[digit as usize - '1' as usize]),
            KeyCode::Up => pane.move_down(-1),
            KeyCode::Down => pane.move_down(1),
            KeyCode::PageUp => pane.move_down(-page),
            KeyCode::PageDown | KeyCode::Char(' ') => pane.move_down(page),
            KeyCode::Home | KeyCode::Char('g') => pane.move_down(-isize::MAX),
            KeyCode::End | KeyCode::Char('G') => pane.move_down(isize::MAX),
            KeyCode::Left => pane.move_right(-1),
            KeyCode::Right => pane.move_right(1),
            KeyCode::Enter => request = pane.enter(self.shared.scene(live)),
            KeyCode::Esc | KeyCode::Backspace => request = self.go_back(live),
            KeyCode::Char(letter) => return self.run_command(letter, live),
            _ => {}
        }
        self.handle(request, live)
    }

    /// Esc first ends a search that narrows the current view.
    fn go_back(&mut self, live: &LiveProfile) -> Request {
        let scene = self.shared.scene(live);
        if self.views.current != View::Flame && scene.search_typed_in(self.views.current).is_some() {
            return Request::Refill(self.views.pane().subject());
        }
        self.views.pane_mut().go_back(scene)
    }

    fn run_command(&mut self, letter: char, live: &mut LiveProfile) -> Result<()> {
        match letter {
            'r' => {
                self.handle(Request::Show(View::Flame), live)?;
                let filters = self.filters().clone();
                self.set_filters(ViewFilters { is_bottom_up: !filters.is_bottom_up, ..filters }, live)?;
            }
            's' => {
                self.handle(Request::Show(View::Functions), live)?;
                let request = self.views.functions.sort_by_other_column(self.shared.scene(live))?;
                self.handle(request, live)?;
            }
            'b' => {
                self.handle(Request::Show(View::Functions), live)?;
                let request = self.views.functions.regroup(self.shared.scene(live));
                self.handle(request, live)?;
            }
            'c' => self.mode = Mode::Command,
            '/' => self.mode = Mode::Search(String::new()),
            'n' => self.go_to_match(MatchStep::Next, live),
            'N' => self.go_to_match(MatchStep::Previous, live),
            'm' => self.offer(Picker::of_metrics(live, self.filters()), 2, "This profile has only one metric."),
            'w' => self.offer(Picker::of_labels(live, self.filters())?, 1, "These samples have no labels."),
            't' => self.open_timeline(live)?,
            'f' => self.add_step(StepKind::Focus, live)?,
            'x' => self.add_step(StepKind::Hide, live)?,
            'i' => self.add_step(StepKind::Ignore, live)?,
            'u' => self.undo(live)?,
            'e' if self.notes.is_empty() => self.message = "There are no notes.".into(),
            'e' => self.mode = Mode::Notes,
            '?' => self.mode = Mode::Help,
            _ => self.message = "Press ? for the keys.".into(),
        }
        Ok(())
    }

    /// Opens a picker that has at least `least` items, and says `otherwise` if it has fewer.
    fn offer(&mut self, picker: Picker, least: usize, otherwise: &str) {
        if picker.len() < least {
            self.message = otherwise.into();
        } else {
            self.mode = Mode::Pick(picker);
        }
    }

    /// The matches are shown as the pattern is typed.
    fn type_search(&mut self, mut typed: String, key: KeyCode, live: &LiveProfile) -> Result<()> {
        match key {
            KeyCode::Enter if self.shared.search.is_some() || typed.is_empty() => {
                if self.shared.search.is_some() && self.views.current != View::Functions {
                    self.go_to_match(MatchStep::First, live);
                }
                return Ok(());
            }
            KeyCode::Esc => return self.start_search("", live),
            KeyCode::Backspace => _ = typed.pop(),
            KeyCode::Char(letter) => typed.push(letter),
            _ => {}
        }
        self.start_search(&typed, live)?;
        self.mode = Mode::Search(typed);
        Ok(())
    }

    fn use_picker(&mut self, mut picker: Picker, key: KeyCode, live: &mut LiveProfile) -> Result<()> {
        match key {
            KeyCode::Esc => {}
            KeyCode::Enter if let Some(pick) = picker.current() => self.pick(pick, live)?,
            _ => {
                picker.press(key);
                self.mode = Mode::Pick(picker);
            }
        }
        Ok(())
    }

    fn try_time(&mut self, time: Option<Range<i64>>, live: &mut LiveProfile) -> Result<()> {
        self.try_filters(ViewFilters { time, ..self.filters().clone() }, live)
    }

    fn open_timeline(&mut self, live: &mut LiveProfile) -> Result<()> {
        let Some(first_eighth) = self.timeline.first_eighth() else {
            self.message = "These samples have no times.".into();
            return Ok(());
        };
        self.mode = Mode::Time(self.filters().clone());
        self.try_time(self.filters().time.clone().or(Some(first_eighth)), live)
    }

    fn use_timeline(&mut self, earlier: ViewFilters, key: KeyCode, live: &mut LiveProfile) -> Result<()> {
        match key {
            KeyCode::Enter | KeyCode::Char('t') => self.keep_filters(earlier),
            KeyCode::Esc => self.try_filters(earlier, live)?,
            KeyCode::Char('a') => {
                self.try_time(None, live)?;
                self.keep_filters(earlier);
            }
            _ => {
                self.try_time(self.filters().time.as_ref().map(|time| self.timeline.after_key(time, key)), live)?;
                self.mode = Mode::Time(earlier);
            }
        }
        Ok(())
    }

    /// Handles the mouse. Returns false if nothing has changed.
    pub(super) fn point(&mut self, event: MouseEvent, live: &mut LiveProfile) -> Result<bool> {
        let at = Position::new(event.column, event.row);
        match event.kind {
            MouseEventKind::Down(MouseButton::Left) => self.click(at, live)?,
            MouseEventKind::Down(MouseButton::Right) => {
                let request = self.go_back(live);
                self.handle(request, live)?;
            }
            MouseEventKind::Drag(MouseButton::Left) if let Some(time) = self.timeline.dragged_to(at) => {
                self.try_time(Some(time), live)?;
            }
            MouseEventKind::Up(MouseButton::Left) if self.timeline.end_drag() => {
                if let Mode::Time(earlier) = std::mem::take(&mut self.mode) {
                    self.keep_filters(earlier);
                }
            }
            MouseEventKind::ScrollUp => self.scroll(-ROWS_PER_NOTCH),
            MouseEventKind::ScrollDown => self.scroll(ROWS_PER_NOTCH),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn scroll(&mut self, rows: isize) {
        match &mut self.mode {
            Mode::Pick(picker) => picker.move_down(rows),
            _ => self.views.pane_mut().scroll(rows, self.shared.area.height.into()),
        }
    }

    /// A click chooses an item, and a click on the chosen item does what Enter does.
    fn click(&mut self, at: Position, live: &mut LiveProfile) -> Result<()> {
        self.message.clear();
        match std::mem::take(&mut self.mode) {
            Mode::Pick(picker) => return picker.item_at(at).map_or(Ok(()), |pick| self.pick(pick, live)),
            Mode::Help | Mode::Command | Mode::Notes => return Ok(()),
            Mode::Time(earlier) => self.keep_filters(earlier),
            Mode::Browse | Mode::Search(_) => {}
        }
        let area = self.shared.area;
        if let Some(tab) = self.tabs.iter().position(|tab| tab.contains(at)) {
            self.handle(Request::Show(VIEWS[tab]), live)?;
        } else if self.timeline.start_drag(at) {
            self.mode = Mode::Time(self.filters().clone());
            self.try_time(self.timeline.dragged_to(at), live)?;
        } else if area.contains(at)
            && self.views.pane_mut().click(usize::from(at.x - area.x), usize::from(at.y - area.y))
        {
            let request = self.views.pane_mut().enter(self.shared.scene(live));
            self.handle(request, live)?;
        }
        Ok(())
    }
}

fn as_arrow(key: KeyCode) -> KeyCode {
    match key {
        KeyCode::Char('h') => KeyCode::Left,
        KeyCode::Char('j') => KeyCode::Down,
        KeyCode::Char('k') => KeyCode::Up,
        KeyCode::Char('l') => KeyCode::Right,
        other => other,
    }
}
