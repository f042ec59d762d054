//! A function's source, with the weight of each line and what it calls.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Margin, Rect};
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget, Wrap};
use unicode_width::UnicodeWidthStr;

use super::{Units, in_lines, scrolled};
use crate::analysis::listing::{ExcerptRow, NO_LINE};
use crate::io::Advice;
use crate::io::text::printable;
use crate::profile::{LiveProfile, Weight};
use crate::report::listing::callees_text;
use crate::report::{Theme, bar_text};
use crate::symbol::label::fit;
use crate::view::app::App;

/// A narrower screen has no room for bars beside the source.
const MIN_WIDTH_FOR_BARS: u16 = 120;
const MIN_CALLEE_ROOM: usize = 16;
const MAX_WRAPPED_LINES: usize = 3;
/// Callees start no further left.
const CALLEE_COLUMN: usize = 100;

/// What the figures, the bar and the line's number take.
fn gutter_width(width: usize) -> usize {
    if width >= MIN_WIDTH_FOR_BARS.into() { 43 } else { 34 }
}

impl App {
    pub(super) fn draw_source(&mut self, units: &Units, buffer: &mut Buffer, profile: &LiveProfile) {
        let area = self.screen.body;
        if self.source.is_empty() {
            let area = area.inner(Margin::new(4, 0)).centered_vertically(Constraint::Length(4));
            return Paragraph::new(self.lack_of_lines()).centered().wrap(Wrap { trim: true }).render(area, buffer);
        }
        let height = usize::from(area.height.saturating_sub(1));
        let margin = height / 3;
        let first =
            scrolled(scrolled(self.screen.scroll, self.row + margin, height), self.row.saturating_sub(margin), height);
        self.screen.scroll = first.min(self.source.len().saturating_sub(height));

        let heading = self.source_heading(area.width, profile);
        let lines =
            (self.screen.scroll..self.source.len()).map(|row| self.source_line(row, units, area.width, profile));
        for (line, y) in [heading].into_iter().chain(lines).zip(area.top()..area.bottom()) {
            line.render(Rect { y, height: 1, ..area }, buffer);
        }
    }

    fn lack_of_lines(&self) -> String {
        match self.visited() {
            _ if !self.lines.has_any => self.advise("No frame has a source line", Advice::RecordWithLines),
            Some(function) if !self.lines.has_lines(function) => {
                "No source lines are known for this function. Press 3 for its callers, or Esc to go back.".into()
            }
            _ => "What is picked leaves this function no weight. Press u to undo.".into(),
        }
    }

    /// It names the file that the cursor is in, and says if that cannot be shown.
    fn source_heading(&mut self, width: u16, profile: &LiveProfile) -> Line<'static> {
        let (listing, file) = self.lines.file(self.source[self.row].listing, &profile.frames, &self.source_search);
        let bar = if width >= MIN_WIDTH_FOR_BARS { " ".repeat(9) } else { String::new() };
        let mut line = Line::from(Span::styled(
            format!("{:>9}{:>9}{:>7}{bar}{:>7}  ", "self", "total", "%", "line"),
            Style::new().bold(),
        ));
        let is_too_short = listing.lines.last().is_some_and(|line| line.number > file.length());
        let lack = match file.path {
            None => "not found: ",
            Some(_) if is_too_short => "has changed: ",
            Some(_) => "",
        };
        line.push_span(Span::styled(lack, self.colours.ink(Color::Yellow)));
        let room = usize::from(width).saturating_sub(line.width()).max(2);
        let name = printable(&Theme::default().shorten(listing.file(&profile.frames), room));
        line.push_span(Span::styled(name, self.colours.ink(Color::Green)));
        line
    }

    fn source_line(&self, index: usize, units: &Units, width: u16, profile: &LiveProfile) -> Line<'static> {
        let row = &self.source[index];
        let weighed = self.line_at(index);
        let whole = self.lines.listings.get(row.listing).map_or(Weight::ZERO, |listing| listing.figures.total);
        let share = weighed.map_or(0.0, |line| line.figures.total.share_of(whole));
        let figures = weighed.map_or(String::new(), |line| {
            let [own, total] = [line.figures.own, line.figures.total].map(|weight| units.short(weight.to_f64()));
            format!("{own:>9}{total:>9}{:>6.1}%", 100.0 * share)
        });
        let number = match row.row {
            None => String::new(),
            Some(ExcerptRow::Gap) => "⋮".into(),
            Some(_) if row.number == NO_LINE => "?".into(),
            Some(_) => format!("{}{}", if row.is_hottest { "▶ " } else { "" }, row.number),
        };
        let style = match weighed {
            _ if self.search_typed_here().is_some_and(|search| search.matches_text(row.text.as_bytes())) => {
                self.colours.matching()
            }
            _ if row.row.is_none() => self.colours.ink(Color::Green),
            None => Style::new().dim(),
            Some(_) if row.is_hottest => self.colours.heat(1.0).bold(),
            Some(_) => self.colours.heat(share),
        };
        let mut line = Line::from(format!("{figures:25}"));
        if width >= MIN_WIDTH_FOR_BARS {
            line.push_span(Span::styled(format!(" {}", bar_text(share, Theme::default())), self.colours.heat(share)));
        }
        line.push_span(Span::styled(format!("{number:>7}  {}", row.text), style));
        let start = (line.width() + 2).max(CALLEE_COLUMN.min(usize::from(width) * 2 / 3));
        let room = usize::from(width).saturating_sub(start + 2);
        if let Some(calling) = weighed.filter(|line| !line.callees.is_empty() && room >= MIN_CALLEE_ROOM) {
            let remark = format!("{:1$}→ {2}", "", start - line.width(), callees_text(calling, &profile.frames, room));
            line.push_span(Span::styled(remark, self.colours.ink(Color::Cyan)));
        }
        if index == self.row { Line::styled(line.to_string(), self.colours.cursor()) } else { line }
    }

    /// The cursor's line in full, if the screen cuts it off, and what it calls.
    pub(super) fn source_status(&self, width: usize, profile: &LiveProfile) -> Vec<Line<'static>> {
        let text = self.source.get(self.row).map_or("", |row| &row.text);
        let whole =
            if text.width() + gutter_width(width) > width { in_lines(text.trim_start(), width) } else { Vec::new() };
        whole.into_iter().take(MAX_WRAPPED_LINES).map(Line::from).chain([self.calls_line(width, profile)]).collect()
    }

    /// The callee that Enter goes to.
    fn calls_line(&self, width: usize, profile: &LiveProfile) -> Line<'static> {
        let Some(calling) = self.line_at(self.row) else { return Line::default() };
        let Some(&(callee, weight)) = calling.callees.get(self.callee) else { return Line::default() };
        let mut share = format!("  {:.0}% of the line", 100.0 * weight.share_of(calling.figures.total));
        if calling.callees.len() > 1 {
            share += &format!("  ← {} of {} →", self.callee + 1, calling.callees.len());
        }
        let [lead, share] = ["calls ".into(), share].map(|text| Span::styled(text, Style::new().dim()));
        let name =
            fit(&printable(profile.frames.parts(callee).name), width.saturating_sub(lead.width() + share.width()));
        Line::from(vec![lead, Span::styled(name, self.colours.ink(Color::Cyan)), share])
    }
}
