//! What opens over the view: a list to pick from, the keys, the command, and the notes.

use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Block, BorderType, Borders, Clear, Padding, Paragraph, Wrap};

use super::{in_lines, scrolled};
use crate::io::text::printable;
use crate::profile::LiveProfile;
use crate::report::{Theme, bar_text};
use crate::view::app::App;
use crate::view::keys::HELP;
use crate::view::state::Mode;

const MAX_WIDTH: u16 = 78;

impl App {
    /// Draws the frame of a window with room for `lines`, and gives its inside.
    fn open_popup(&self, title: &str, lines: usize, frame: &mut Frame<'_>) -> Rect {
        let height = (lines.min(1000) as u16 + 2).min(frame.area().height.saturating_sub(4));
        let area = frame.area().centered(Constraint::Max(MAX_WIDTH), Constraint::Length(height));
        let title = Span::styled(format!(" {title} "), self.colours.accent());
        let block = Block::bordered().border_type(BorderType::Rounded).padding(Padding::horizontal(1)).title(title);
        let inside = block.inner(area);
        frame.render_widget(Clear, area);
        frame.render_widget(block, area);
        inside
    }

    pub(super) fn draw_picker(&mut self, frame: &mut Frame<'_>) {
        let Mode::Pick(picker) = &self.mode else { return };
        let title = format!("{} {}", picker.title, printable(picker.typed.as_bytes()));
        let area = self.open_popup(title.trim_end(), picker.len(), frame);
        self.screen.list = area;
        self.screen.list_scroll = scrolled(self.screen.list_scroll, picker.cursor, area.height.into());
        let shown = picker.shown().into_iter().enumerate().skip(self.screen.list_scroll).take(area.height.into());
        let lines = shown.map(|(index, item)| {
            let mut line = Line::from(if item.is_current { "● " } else { "  " });
            if let Some(share) = item.share {
                let bar = Span::styled(
                    format!(" {} ", bar_text(share.min(1.0), Theme::default())),
                    self.colours.ink(Color::Red),
                );
                line.extend([format!("{:5.1}%", 100.0 * share).into(), bar]);
            }
            line.push_span(item.text.as_str());
            if index == picker.cursor { line.style(self.colours.cursor()) } else { line }
        });
        frame.render_widget(Text::from_iter(lines), area);
    }

    pub(super) fn draw_help(&self, frame: &mut Frame<'_>) {
        let area = self.open_popup("Keys", HELP.len(), frame);
        let line = |&(keys, action): &(&str, &'static str)| {
            Line::from(vec![Span::styled(format!("{keys:18}"), self.colours.accent()), action.into()])
        };
        frame.render_widget(Text::from_iter(HELP.iter().map(line)), area);
    }

    /// It has no frame at its sides and breaks only at the screen's edge, so that it can be copied.
    pub(super) fn draw_command(&self, frame: &mut Frame<'_>, profile: &LiveProfile) {
        let lines = in_lines(&self.command(profile), frame.area().width.into());
        let area = frame.area().centered_vertically(Constraint::Length(lines.len().min(1000) as u16 + 2));
        let title = Span::styled(" The command for what is shown ", self.colours.accent());
        frame.render_widget(Clear, area);
        let block = Block::new().borders(Borders::TOP | Borders::BOTTOM).title(title);
        frame.render_widget(Paragraph::new(Text::from_iter(lines)).block(block), area);
    }

    pub(super) fn draw_notes(&self, frame: &mut Frame<'_>) {
        let notes = Vec::from_iter(self.notes.iter().map(|note| printable(note.as_bytes())));
        // Lines break at blanks, and so are not full.
        let columns = usize::from(frame.area().width.min(MAX_WIDTH)).saturating_sub(14).max(1);
        let area = self.open_popup("Notes", notes.iter().map(|note| note.len().div_ceil(columns) + 1).sum(), frame);
        let text =
            Text::from_iter(notes.into_iter().flat_map(|note| [Line::styled(note, Style::new()), Line::default()]));
        frame.render_widget(Paragraph::new(text).wrap(Wrap { trim: true }), area);
    }
}
