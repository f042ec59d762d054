//! The table of functions, and that of one function's callers and callees.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::{Units, scrolled};
use crate::analysis::functions::By;
use crate::analysis::picked_tree::Amount;
use crate::io::text::printable;
use crate::profile::LiveProfile;
use crate::report::{Theme, bar_text};
use crate::symbol::basename;
use crate::symbol::label::fit;
use crate::view::app::App;
use crate::view::state::{Role, Row, Subject, View};

impl App {
    pub(super) fn draw_table(&mut self, units: &Units, buffer: &mut Buffer, profile: &LiveProfile) {
        let area = self.screen.body;
        let height = usize::from(area.height.saturating_sub(1));
        let ahead = if self.view == View::Calls {
            (self.row + height / 2).min(self.rows.len().saturating_sub(1))
        } else {
            self.row
        };
        let first = scrolled(scrolled(self.screen.scroll, ahead, height), self.row, height);
        self.screen.scroll = first.min(self.rows.len().saturating_sub(height));

        let beside = if profile.settings.is_diff { "change" } else { "%" };
        let mark = |is_sorted: bool| if is_sorted && self.view == View::Functions { "▾ " } else { "" };
        let [own, total] = [(!self.sorts_by_total, "self"), (self.sorts_by_total, "total")]
            .map(|(is, name)| format!("{}{name}", mark(is)));
        let heading = format!(
            "{}{}{:10}{}",
            columns(&own, beside, profile),
            columns(&total, beside, profile),
            "",
            self.subject_heading()
        );
        let rows = self.rows.iter().enumerate().skip(self.screen.scroll);
        let lines = rows.map(|(index, row)| self.line(row, index == self.row, units, area.width, profile));
        for (line, y) in
            [Line::styled(heading, Style::new().bold())].into_iter().chain(lines).zip(area.top()..area.bottom())
        {
            line.render(Rect { y, height: 1, ..area }, buffer);
        }
    }

    fn subject_heading(&self) -> String {
        match (self.groups.as_ref().filter(|_| self.view == View::Functions), self.within) {
            (None, _) => "function".into(),
            (Some(groups), Some(group)) => format!("function in {}", printable(basename(groups.names.get(group)))),
            (Some(groups), None) => if groups.by == By::File { "file" } else { "module" }.into(),
        }
    }

    fn line(&self, row: &Row, has_cursor: bool, units: &Units, width: u16, profile: &LiveProfile) -> Line<'static> {
        let pair = |amount: Amount| {
            let beside = if profile.settings.is_diff { units.change(amount) } else { units.percent(amount.now) };
            Span::raw(columns(&units.short(amount.now), &beside, profile))
        };
        let own = if row.role == Role::Function { pair(row.own) } else { columns("", "", profile).into() };
        let shown = if self.view == View::Functions && !self.sorts_by_total { row.own } else { row.total };
        let colour = if profile.settings.is_diff && shown.now < shown.before { Color::Blue } else { Color::Red };
        let bar = bar_text(units.share((shown.now - shown.before).abs()).min(1.0), Theme::default());
        let lead = match row.role {
            Role::Function => "",
            Role::Caller => "called by ",
            Role::Callee => "  calls ",
        };
        let mut line =
            Line::from(vec![own, pair(row.total), Span::styled(format!(" {bar} "), self.colours.ink(colour))]);
        line.push_span(Span::styled(lead, Style::new().dim()));
        let room = usize::from(width).saturating_sub(line.width());
        let name = match row.subject {
            Subject::Function(function) => fit(&printable(profile.name(function)), room),
            group => printable(&Theme::default().shorten(self.name_of(group, profile), room.max(2))),
        };
        // Where a search has narrowed the table, every row matches.
        let search = self.search.as_ref().filter(|search| search.typed_in != self.view);
        let is_match =
            matches!((search, row.subject), (Some(search), Subject::Function(function)) if search.matches(function));
        let style = match (self.view, row.role) {
            _ if is_match => self.colours.matching(),
            (View::Calls, Role::Function) => Style::new().bold(),
            _ => Style::new(),
        };
        line.push_span(Span::styled(name, if has_cursor { Style::new() } else { style }));
        if has_cursor { line.style(self.colours.cursor()) } else { line }
    }
}

/// A weight, and its share or its change.
fn columns(weight: &str, beside: &str, profile: &LiveProfile) -> String {
    format!("{weight:>10}{beside:>0$}", if profile.settings.is_diff { 11 } else { 7 })
}
