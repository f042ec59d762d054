//! The windows that open over a view: the keys, the command, and the notes.

use ratatui::Frame;
use ratatui::layout::{Constraint, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Block, BorderType, Borders, Clear, Padding, Paragraph, Wrap};

use super::input::HELP;
use super::style::{Colours, in_lines};
use crate::io::text::printable;

const MAX_WIDTH: u16 = 78;

/// Draws the border of a window with room for `lines`, and returns its inside.
pub fn open_popup(title: &str, lines: usize, colours: Colours, frame: &mut Frame<'_>) -> Rect {
    let height = (lines.min(1000) as u16 + 2).min(frame.area().height.saturating_sub(4));
    let area = frame.area().centered(Constraint::Max(MAX_WIDTH), Constraint::Length(height));
    let title = Span::styled(format!(" {title} "), colours.accent());
    let block = Block::bordered().border_type(BorderType::Rounded).padding(Padding::horizontal(1)).title(title);
    let inside = block.inner(area);
    frame.render_widget(Clear, area);
    frame.render_widget(block, area);
    inside
}

pub fn draw_help(colours: Colours, frame: &mut Frame<'_>) {
    let area = open_popup("Keys", HELP.len(), colours, frame);
    let line = |&(keys, action): &(&str, &'static str)| {
        Line::from(vec![Span::styled(format!("{keys:18}"), colours.accent()), action.into()])
    };
    frame.render_widget(Text::from_iter(HELP.iter().map(line)), area);
}

/// It has no frame at its sides and breaks only at the screen's edge, so that it can be copied.
pub fn draw_command(command: &str, colours: Colours, frame: &mut Frame<'_>) {
    let lines = in_lines(command, frame.area().width.into());
    let area = frame.area().centered_vertically(Constraint::Length(lines.len().min(1000) as u16 + 2));
    let title = Span::styled(" The command for what is shown ", colours.accent());
    frame.render_widget(Clear, area);
    let block = Block::new().borders(Borders::TOP | Borders::BOTTOM).title(title);
    frame.render_widget(Paragraph::new(Text::from_iter(lines)).block(block), area);
}

pub fn draw_notes(notes: &[String], colours: Colours, frame: &mut Frame<'_>) {
    let notes = Vec::from_iter(notes.iter().map(|note| printable(note.as_bytes())));
    // Lines break at blanks, and so are not full.
    let columns = usize::from(frame.area().width.min(MAX_WIDTH)).saturating_sub(14).max(1);
    let area = open_popup("Notes", notes.iter().map(|note| note.len().div_ceil(columns) + 1).sum(), colours, frame);
    let text = Text::from_iter(notes.into_iter().flat_map(|note| [Line::styled(note, Style::new()), Line::default()]));
    frame.render_widget(Paragraph::new(text).wrap(Wrap { trim: true }), area);
}
