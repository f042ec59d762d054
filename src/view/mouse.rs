//! What the mouse does. A click chooses, and a click on what is chosen does what Enter does.

use ratatui::crossterm::event::{KeyCode, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::app::App;
use super::state::{Mode, View};
use crate::analysis::picks::Picks;
use crate::profile::LiveProfile;

const ROWS_PER_NOTCH: isize = 3;

impl App {
    /// False if nothing has changed.
    pub(super) fn point(&mut self, event: MouseEvent, profile: &LiveProfile) -> bool {
        let at = Position::new(event.column, event.row);
        match event.kind {
            MouseEventKind::Down(MouseButton::Left) => self.click(at, profile),
            MouseEventKind::Down(MouseButton::Right) => self.go_back(profile),
            MouseEventKind::Drag(MouseButton::Left) if self.drag.is_some() => self.drag_to(at, profile),
            MouseEventKind::Up(MouseButton::Left) if self.drag.take().is_some() => {
                if let Mode::Time(earlier) = std::mem::take(&mut self.mode) {
                    self.keep_time(earlier);
                }
            }
            MouseEventKind::ScrollUp => self.scroll(-ROWS_PER_NOTCH),
            MouseEventKind::ScrollDown => self.scroll(ROWS_PER_NOTCH),
            _ => return false,
        }
        true
    }

    /// In the graph the cursor must stay in sight, so it goes along to whatever box is nearest.
    fn scroll(&mut self, rows: isize) {
        if let Mode::Pick(picker) = &mut self.mode {
            picker.cursor = picker.cursor.saturating_add_signed(rows).min(picker.shown().len().saturating_sub(1));
            return;
        }
        let height = usize::from(self.screen.body.height);
        let count = if self.view == View::Flame { self.screen.flame.len() } else { self.row_count() + 1 };
        self.screen.scroll = self.screen.scroll.saturating_add_signed(rows).min(count.saturating_sub(height));
        let first = self.screen.scroll;
        let last = self.screen.scroll + height.saturating_sub(2);
        let here = if self.view == View::Flame { self.boxes[self.cursor].depth } else { self.row };
        self.move_down(here.clamp(first, last) as isize - here as isize);
        if self.view == View::Flame && self.boxes[self.cursor].depth < first {
            self.cursor =
                self.screen.flame.get(first).and_then(|row| row.first()).map_or(self.cursor, |placed| placed.id);
        }
    }

    fn click(&mut self, at: Position, profile: &LiveProfile) {
        self.message.clear();
        let list = self.screen.list;
        let body = self.screen.body;
        match std::mem::take(&mut self.mode) {
            Mode::Pick(mut picker) if list.contains(at) => {
                picker.cursor = self.screen.list_scroll + usize::from(at.y - list.y);
                return self.use_picker(picker, KeyCode::Enter, profile);
            }
            Mode::Pick(_) | Mode::Help | Mode::Command | Mode::Notes => return,
            Mode::Time(earlier) => self.keep_time(earlier),
            Mode::Browse | Mode::Search(_) => {}
        }
        if let Some(tab) = self.screen.tabs.iter().position(|tab| tab.contains(at)) {
            self.show_view(tab, profile);
        } else if self.screen.strip.contains(at) {
            self.drag = Some(usize::from(at.x - self.screen.strip.x));
            self.mode = Mode::Time(self.picks.clone());
            self.drag_to(at, profile);
        } else if body.contains(at) {
            self.click_in_body(usize::from(at.x - body.x), usize::from(at.y - body.y), profile);
        }
    }

    fn click_in_body(&mut self, column: usize, line: usize, profile: &LiveProfile) {
        let before = (self.cursor, self.row);
        if self.view == View::Flame {
            let mut row = self.screen.flame.get(self.screen.scroll + line).into_iter().flatten();
            let Some(placed) = row.find(|placed| (placed.left..placed.left + placed.width).contains(&column)) else {
                return;
            };
            self.cursor = placed.id;
        } else {
            // The first line is the table's heading.
            let Some(row) =
                line.checked_sub(1).map(|row| self.screen.scroll + row).filter(|&row| row < self.row_count())
            else {
                return;
            };
            self.move_down(row as isize - self.row as isize);
        }
        if (self.cursor, self.row) == before {
            self.enter(profile);
        }
    }

    fn drag_to(&mut self, at: Position, profile: &LiveProfile) {
        let (Some(from), Some((_, Some(strip)))) = (self.drag, &self.strip) else { return };
        let [from, to] = [from, usize::from(at.x.saturating_sub(self.screen.strip.x))]
            .map(|column| column.min(strip.weights.len() - 1));
        let time = Some(strip.time_of(from.min(to)..from.max(to) + 1));
        self.try_choice(Picks { time, ..self.picks.clone() }, profile);
    }
}
