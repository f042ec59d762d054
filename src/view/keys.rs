//! What each key does.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::app::App;
use super::boxes::Placed;
use super::picker::Picker;
use super::state::{Mode, View};
use crate::analysis::picks::{Picks, Step};
use crate::profile::LiveProfile;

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

/// What the terminal's loop is to do next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Continue,
    Repaint,
    Suspend,
    Quit,
}

const VIEWS: [View; 4] = [View::Flame, View::Functions, View::Calls, View::Source];

impl App {
    pub(super) fn press(&mut self, key: KeyEvent, profile: &LiveProfile) -> Outcome {
        self.message.clear();
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return match key.code {
                KeyCode::Char('c') => Outcome::Quit,
                KeyCode::Char('z') => Outcome::Suspend,
                KeyCode::Char('l') => Outcome::Repaint,
                _ => Outcome::Continue,
            };
        }
        match std::mem::take(&mut self.mode) {
            Mode::Browse | Mode::Time(_) | Mode::Command if key.code == KeyCode::Char('q') => return Outcome::Quit,
            Mode::Browse => self.browse(as_arrow(key.code), profile),
            Mode::Search(typed) => self.type_search(typed, key.code, profile),
            Mode::Pick(picker) => self.use_picker(picker, key.code, profile),
            Mode::Time(earlier) => self.use_timeline(earlier, as_arrow(key.code), profile),
            Mode::Help | Mode::Command | Mode::Notes => {}
        }
        Outcome::Continue
    }

    fn browse(&mut self, key: KeyCode, profile: &LiveProfile) {
        let page = self.screen.body.height.max(2) as isize - 1;
        let views = if self.lines.has_any || self.view == View::Source { VIEWS.len() } else { VIEWS.len() - 1 };
        match key {
            KeyCode::Tab => self.show_view((self.view as usize + 1) % views, profile),
            KeyCode::BackTab => self.show_view((self.view as usize + views - 1) % views, profile),
            KeyCode::Char(digit @ '1'..='4') => self.show_view(digit as usize - '1' as usize, profile),
            KeyCode::Up => self.move_down(-1),
            KeyCode::Down => self.move_down(1),
            KeyCode::PageUp => self.move_down(-page),
            KeyCode::PageDown | KeyCode::Char(' ') => self.move_down(page),
            KeyCode::Home | KeyCode::Char('g') => self.move_down(-isize::MAX),
            KeyCode::End | KeyCode::Char('G') => self.move_down(isize::MAX),
            KeyCode::Left if self.view == View::Source => self.step_to_callee(-1),
            KeyCode::Right if self.view == View::Source => self.step_to_callee(1),
            KeyCode::Left => self.move_right(-1),
            KeyCode::Right => self.move_right(1),
            KeyCode::Enter => self.enter(profile),
            KeyCode::Esc | KeyCode::Backspace => self.go_back(profile),
            KeyCode::Char(letter) => self.run_command(letter, profile),
            _ => {}
        }
    }

    pub(super) fn show_view(&mut self, index: usize, profile: &LiveProfile) {
        self.show(VIEWS[index], profile);
    }

    fn run_command(&mut self, letter: char, profile: &LiveProfile) {
        match letter {
            'r' => {
                self.show(View::Flame, profile);
                self.choose(Picks { is_bottom_up: !self.picks.is_bottom_up, ..self.picks.clone() }, profile);
            }
            's' => {
                self.show(View::Functions, profile);
                self.sorts_by_total = !self.sorts_by_total;
                self.row = 0;
                self.fill_table(None, profile);
            }
            'b' => {
                self.show(View::Functions, profile);
                self.regroup(profile);
            }
            'c' => self.mode = Mode::Command,
            '/' => self.mode = Mode::Search(String::new()),
            'n' => self.step_to_match(1, profile),
            'N' => self.step_to_match(-1, profile),
            'm' => self.offer(Picker::of_metrics(profile, &self.picks), 2, "This profile has only one metric."),
            'w' => self.offer(Picker::of_labels(profile, &self.picks), 1, "These samples have no labels."),
            't' => self.open_timeline(profile),
            'f' => self.add_step(Step::Focus, profile),
            'x' => self.add_step(Step::Hide, profile),
            'i' => self.add_step(Step::Ignore, profile),
            'u' => self.undo(profile),
            'e' if self.notes.is_empty() => self.message = "There are no notes.".into(),
            'e' => self.mode = Mode::Notes,
            '?' => self.mode = Mode::Help,
            _ => self.message = "Press ? for the keys.".into(),
        }
    }

    fn offer(&mut self, picker: Picker, least: usize, otherwise: &str) {
        if picker.len() < least {
            self.message = otherwise.into();
        } else {
            self.mode = Mode::Pick(picker);
            self.screen.list_scroll = 0;
        }
    }

    /// In the graph, down is to the heaviest callee that is wide enough to see.
    pub(super) fn move_down(&mut self, steps: isize) {
        if self.view != View::Flame {
            self.row = self.row.saturating_add_signed(steps).min(self.row_count().saturating_sub(1));
            self.callee = 0;
            return;
        }
        for _ in 0..steps.unsigned_abs() {
            let here = &self.boxes[self.cursor];
            let mut below = self.screen.flame.get(here.depth + 1).into_iter().flatten().map(|placed| placed.id);
            let next =
                if steps < 0 { Some(here.parent) } else { below.find(|&id| self.boxes[id].parent == self.cursor) };
            match next.filter(|&next| next != self.cursor) {
                Some(next) => self.cursor = next,
                None => break,
            }
        }
    }

    fn move_right(&mut self, steps: isize) {
        let row = self.screen.flame.get(self.boxes[self.cursor].depth).map_or(&[][..], Vec::as_slice);
        let place = row.iter().position(|placed| placed.id == self.cursor);
        let next = place.map_or(row.first(), |place| row.get(place.wrapping_add_signed(steps)));
        if let Some(&Placed { id, .. }) = next.filter(|_| self.view == View::Flame) {
            self.cursor = id;
        }
    }

    /// The matches are shown as the pattern is typed.
    fn type_search(&mut self, mut typed: String, key: KeyCode, profile: &LiveProfile) {
        match key {
            KeyCode::Enter if self.search.is_some() && self.view != View::Functions => {
                return self.go_to_match(profile);
            }
            KeyCode::Enter if self.search.is_some() || typed.is_empty() => return,
            KeyCode::Esc => return self.start_search("", profile),
            KeyCode::Backspace => _ = typed.pop(),
            KeyCode::Char(letter) => typed.push(letter),
            _ => {}
        }
        self.start_search(&typed, profile);
        self.mode = Mode::Search(typed);
    }

    pub(super) fn use_picker(&mut self, mut picker: Picker, key: KeyCode, profile: &LiveProfile) {
        let page = self.screen.list.height as usize;
        match key {
            KeyCode::Esc => return,
            KeyCode::Enter if let Some(item) = picker.shown().get(picker.cursor) => {
                return self.pick(item.pick, profile);
            }
            KeyCode::Up => picker.cursor = picker.cursor.saturating_sub(1),
            KeyCode::Down | KeyCode::Tab => picker.cursor += 1,
            KeyCode::PageUp => picker.cursor = picker.cursor.saturating_sub(page),
            KeyCode::PageDown => picker.cursor += page,
            KeyCode::Backspace => _ = picker.typed.pop(),
            KeyCode::Char(letter) => {
                picker.typed.push(letter);
                picker.cursor = 0;
            }
            _ => {}
        }
        picker.cursor = picker.cursor.min(picker.shown().len().saturating_sub(1));
        self.mode = Mode::Pick(picker);
    }

    /// With no range yet, it starts with the first eighth.
    fn open_timeline(&mut self, profile: &LiveProfile) {
        let Some((_, Some(strip))) = &self.strip else {
            self.message = "These samples have no times.".into();
            return;
        };
        let time = self.picks.time.clone().or(Some(strip.time_of(0..strip.weights.len().div_ceil(8))));
        self.mode = Mode::Time(self.picks.clone());
        self.try_choice(Picks { time, ..self.picks.clone() }, profile);
    }

    fn use_timeline(&mut self, earlier: Picks, key: KeyCode, profile: &LiveProfile) {
        let (Some((_, Some(strip))), Some(time)) = (&self.strip, &self.picks.time) else { return };
        let now = strip.columns_of(time);
        let count = strip.weights.len();
        let moved = |steps: isize| {
            let start = now.start.saturating_add_signed(steps).min(count - now.len());
            start..start + now.len()
        };
        let columns = match key {
            KeyCode::Enter | KeyCode::Char('t') => return self.keep_time(earlier),
            KeyCode::Esc => return self.try_choice(earlier, profile),
            KeyCode::Char('a') => {
                self.try_choice(Picks { time: None, ..self.picks.clone() }, profile);
                return self.keep_time(earlier);
            }
            KeyCode::Left => moved(-1),
            KeyCode::Right => moved(1),
            KeyCode::PageUp | KeyCode::BackTab => moved(-(now.len() as isize)),
            KeyCode::PageDown | KeyCode::Tab => moved(now.len() as isize),
            KeyCode::Up if now.end < count => now.start..now.end + 1,
            KeyCode::Up => now.start.saturating_sub(1)..now.end,
            KeyCode::Down => now.start..(now.end - 1).max(now.start + 1),
            _ => now.clone(),
        };
        let time = Some(strip.time_of(columns));
        self.try_choice(Picks { time, ..self.picks.clone() }, profile);
        self.mode = Mode::Time(earlier);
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
