//! The flame graph, with its root at the top.

use ratatui::buffer::Buffer;
use ratatui::style::Style;
use ratatui::text::Line;
use unicode_width::UnicodeWidthStr;

use super::scrolled;
use crate::io::text::printable;
use crate::profile::{LiveProfile, NodeId};
use crate::symbol::label::fit;
use crate::view::app::App;
use crate::view::boxes::{BoxId, Placed};
use crate::view::style::Colours;

/// Rows below the screen that are laid out too, so that a key can move on to them.
const ROWS_AHEAD: usize = 256;
/// So many callers of the box that is zoomed to stay in sight.
const SHOWN_CALLERS: usize = 2;

/// A box of exactly `width` columns. With no colour to show where it ends, it has brackets.
pub fn box_text(name: &[u8], width: usize, colours: Colours) -> String {
    let [open, close] = match (colours, width) {
        (Colours::None, 1) => ["|", ""],
        (Colours::None, _) => ["[", "]"],
        _ => ["▏", ""],
    };
    let room = width - open.width() - close.width();
    let label = if room == 0 { String::new() } else { fit(&printable(name), room) };
    format!("{open}{label}{}{close}", " ".repeat(room.saturating_sub(label.width())))
}

impl App {
    pub(super) fn draw_flame(&mut self, buffer: &mut Buffer, profile: &LiveProfile) {
        let area = self.screen.body;
        let height = usize::from(self.screen.body.height);
        if self.graph.total(NodeId::ROOT).now <= 0.0 || area.is_empty() {
            return self.screen.flame.clear();
        }
        let count = self.screen.scroll.max(self.boxes[self.cursor].depth) + height + ROWS_AHEAD;
        let rows = self.boxes.rows(self.zoom, [area.width.into(), 1], count, &self.graph, profile);
        // A cursor on a box that has become too narrow moves up to one that can be seen.
        let is_placed =
            |&id: &BoxId| rows.get(self.boxes[id].depth).is_some_and(|row| row.iter().any(|placed| placed.id == id));
        self.cursor = self.boxes.upwards(self.cursor).find(is_placed).unwrap_or(self.zoom);
        let depth = self.boxes[self.cursor].depth;
        // What a box calls is worth more of the screen than what calls it.
        let wanted = (depth + height / 3).min(rows.len() - 1);
        let least = self.boxes[self.zoom].depth.saturating_sub(SHOWN_CALLERS).min(depth);
        self.screen.scroll = scrolled(scrolled(self.screen.scroll, wanted, height), depth, height)
            .min(rows.len().saturating_sub(height))
            .max(least);

        let growth = |id: BoxId| self.boxes[id].own.now - self.boxes[id].own.before;
        let most_growth = rows.iter().flatten().map(|placed| growth(placed.id).abs()).fold(f64::MIN_POSITIVE, f64::max);
        for (row, y) in rows.iter().skip(self.screen.scroll).zip(area.top()..area.bottom()) {
            for &Placed { id, left, width, crowd: (crowd_left, crowd_width) } in row {
                if y + 1 < area.bottom() {
                    buffer.set_string(area.x + crowd_left as u16, y + 1, "·".repeat(crowd_width), Style::new().dim());
                }
                let text = box_text(profile.name(self.boxes[id].function), width, self.colours);
                let style = self.box_style(id, growth(id) / most_growth, profile);
                buffer.set_stringn(area.x + left as u16, y, text, width, style);
            }
        }
        if (1..self.boxes[self.zoom].depth).contains(&self.screen.scroll) {
            let above = Line::styled(format!(" ↑ {} more ", self.screen.scroll), Style::reset().dim());
            let width = area.width.min(above.width() as u16);
            buffer.set_line(area.right() - width, area.y, &above, width);
        }
        self.screen.flame = rows;
    }

    fn box_style(&self, id: BoxId, growth: f64, profile: &LiveProfile) -> Style {
        let function = self.boxes[id].function;
        if id == self.cursor {
            self.colours.cursor()
        } else if self.search.as_ref().is_some_and(|search| search.matches(function)) {
            self.colours.matching()
        } else if self.boxes[id].depth < self.boxes[self.zoom].depth {
            self.colours.outer()
        } else if profile.settings.is_diff {
            self.colours.growth(growth)
        } else {
            self.colours.frame(profile.name(function))
        }
    }
}
