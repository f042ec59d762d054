//! The table of functions, and that of one function's callers and callees.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::{Units, scrolled};
use crate::analysis::picked_tree::Amount;
use crate::profile::Samples;
use crate::report::{Theme, bar_text};
use crate::symbol::label::fit;
use crate::view::app::{App, View};
use crate::view::app::{Role, Row};
use crate::view::style::printable;

impl App {
    pub(super) fn draw_table(&mut self, units: &Units, buffer: &mut Buffer, samples: &Samples) {
        let area = self.screen.body;
        let height = usize::from(area.height.saturating_sub(1));
        let ahead = if self.view == View::Calls {
            (self.row + height / 2).min(self.rows.len().saturating_sub(1))
        } else {
            self.row
        };
        let first = scrolled(scrolled(self.screen.scroll, ahead, height), self.row, height);
        self.screen.scroll = first.min(self.rows.len().saturating_sub(height));

        let beside = if samples.settings.is_diff { "change" } else { "%" };
        let mark = |is_sorted: bool| if is_sorted && self.view == View::Functions { "▾ " } else { "" };
        let [own, total] = [(!self.sorts_by_total, "self"), (self.sorts_by_total, "total")]
            .map(|(is, name)| format!("{}{name}", mark(is)));
        let heading =
            format!("{}{}{:10}function", columns(&own, beside, samples), columns(&total, beside, samples), "");
        let rows = self.rows.iter().enumerate().skip(self.screen.scroll);
        let lines = rows.map(|(index, row)| self.line(row, index == self.row, units, area.width, samples));
        for (line, y) in
            [Line::styled(heading, Style::new().bold())].into_iter().chain(lines).zip(area.top()..area.bottom())
        {
            line.render(Rect { y, height: 1, ..area }, buffer);
        }
    }

    fn line(&self, row: &Row, has_cursor: bool, units: &Units, width: u16, samples: &Samples) -> Line<'static> {
        let pair = |amount: Amount| {
            let beside = if samples.settings.is_diff { units.change(amount) } else { units.percent(amount.now) };
            Span::raw(columns(&units.short(amount.now), &beside, samples))
        };
        let own = if row.role == Role::Function { pair(row.own) } else { columns("", "", samples).into() };
        let shown = if self.view == View::Functions && !self.sorts_by_total { row.own } else { row.total };
        let colour = if samples.settings.is_diff && shown.now < shown.before { Color::Blue } else { Color::Red };
        let bar = bar_text(units.share((shown.now - shown.before).abs()).min(1.0), Theme::default());
        let lead = match row.role {
            Role::Function => "",
            Role::Caller => "called by ",
            Role::Callee => "  calls ",
        };
        let mut line =
            Line::from(vec![own, pair(row.total), Span::styled(format!(" {bar} "), self.colours.ink(colour))]);
        line.push_span(Span::styled(lead, Style::new().dim()));
        let name = fit(&printable(samples.name(row.function)), usize::from(width).saturating_sub(line.width()));
        let style = match (self.view, row.role) {
            _ if self.search.as_ref().is_some_and(|search| search.matches(row.function)) => self.colours.matching(),
            (View::Calls, Role::Function) => Style::new().bold(),
            _ => Style::new(),
        };
        line.push_span(Span::styled(name, if has_cursor { Style::new() } else { style }));
        if has_cursor { line.style(self.colours.cursor()) } else { line }
    }
}

/// A weight, and its share or its change.
fn columns(weight: &str, beside: &str, samples: &Samples) -> String {
    format!("{weight:>10}{beside:>0$}", if samples.settings.is_diff { 11 } else { 7 })
}
