//! The table that the functions view and the calls view both show, and the cursor of any view that has rows.

use std::cmp::Reverse;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::pane::{MatchPlace, MatchStep, Scene, Subject, Units, View};
use crate::analysis::filtered::{Amount, Amounts};
use crate::io::text::printable;
use crate::profile::FrameGroups;
use crate::report::{Theme, bar_text};
use crate::symbol::label::fit;

/// The cursor in a list of rows under a heading of one line.
#[derive(Default)]
pub struct RowCursor {
    pub row: usize,
    /// The first row that is on the screen.
    pub first_shown: usize,
}

impl RowCursor {
    pub fn move_down(&mut self, steps: isize, count: usize) {
        self.row = self.row.saturating_add_signed(steps).min(count.saturating_sub(1));
    }

    /// Returns true if the cursor was on the clicked line already.
    pub fn click(&mut self, line: usize, count: usize) -> bool {
        match line.checked_sub(1).map(|line| self.first_shown + line) {
            Some(row) if row < count => std::mem::replace(&mut self.row, row) == row,
            _ => false,
        }
    }

    pub fn scroll(&mut self, rows: isize, height: usize, count: usize) {
        self.first_shown = self.first_shown.saturating_add_signed(rows).min((count + 1).saturating_sub(height));
        let last_shown = self.first_shown + height.saturating_sub(2);
        self.row = self.row.clamp(self.first_shown, last_shown).min(count.saturating_sub(1));
    }

    /// Scrolls as little as it takes to show both rows, or the second of them if both do not fit.
    pub fn show(&mut self, wanted: [usize; 2], height: usize, count: usize) {
        let first = wanted.into_iter().fold(self.first_shown, |first, row| scrolled(first, row, height));
        self.first_shown = first.min(count.saturating_sub(height));
    }

    pub fn go_to_match(&mut self, step: MatchStep, matching_rows: &[usize]) -> MatchPlace {
        let place = step.from(matching_rows.iter().position(|&row| row == self.row), matching_rows.len());
        self.row = matching_rows.get(place.index).copied().unwrap_or(self.row);
        place
    }
}

/// Returns the first of `height` rows to show, so that `cursor` is among them and the view moves little.
pub fn scrolled(first: usize, cursor: usize, height: usize) -> usize {
    first.clamp((cursor + 1).saturating_sub(height.max(1)), cursor)
}

/// Draws lines from the top of `area`, as many as fit.
pub fn draw_lines(lines: impl Iterator<Item = Line<'static>>, area: Rect, buffer: &mut Buffer) {
    for (y, line) in (area.top()..area.bottom()).zip(lines) {
        line.render(Rect { y, height: 1, ..area }, buffer);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Function,
    Caller,
    Callee,
}

#[derive(Clone, Copy)]
pub struct Row {
    pub subject: Subject,
    pub role: Role,
    /// For a caller or a callee, the total is the weight of that call.
    pub amounts: Amounts,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Column {
    #[default]
    Own,
    Total,
}

impl Column {
    fn of(self, row: &Row) -> Amount {
        match self {
            Column::Own => row.amounts.own,
            Column::Total => row.amounts.total,
        }
    }
}

pub struct Table {
    view: View,
    /// The column that the rows are sorted by, and that the bars show.
    pub sorted_by: Column,
    /// Names the rows that are files or modules.
    pub groups: FrameGroups,
    pub rows: Vec<Row>,
    pub cursor: RowCursor,
}

impl Table {
    pub fn new(view: View, sorted_by: Column) -> Table {
        Table { view, sorted_by, groups: FrameGroups::empty(), rows: Vec::new(), cursor: RowCursor::default() }
    }

    pub fn current(&self) -> Option<&Row> {
        self.rows.get(self.cursor.row)
    }

    pub fn name<'a>(&'a self, subject: Subject, scene: Scene<'a>) -> &'a [u8] {
        match subject {
            Subject::Function(function) => scene.name(function),
            Subject::Group(group) => self.groups.name(scene.profile.frames, group),
        }
    }

    /// Returns the rows that have weight and that the search leaves, the heaviest first. Under `--diff`, the rows that
    /// changed most come first.
    pub fn narrowed_and_sorted(&self, rows: impl Iterator<Item = Row>, scene: Scene<'_>) -> Vec<Row> {
        let is_left = |row: &Row| match (scene.search_typed_in(self.view), row.subject) {
            (None, _) => true,
            (Some(search), Subject::Function(function)) => search.matches(function),
            (Some(search), group) => search.matches_text(self.name(group, scene)),
        };
        let mut rows = Vec::from_iter(rows.filter(|row| !row.amounts.total.is_zero() && is_left(row)));
        let weights = |row: &Row| Reverse((self.sorted_by.of(row).change(), row.amounts.total.now));
        rows.sort_unstable_by(|a, b| {
            weights(a).cmp(&weights(b)).then_with(|| self.name(a.subject, scene).cmp(self.name(b.subject, scene)))
        });
        rows
    }

    /// Replaces the rows, and puts the cursor on `subject` if that is among them.
    pub fn set_rows(&mut self, rows: Vec<Row>, subject: Option<Subject>) {
        let own_row = rows.iter().position(|row| Some(row.subject) == subject && row.role == Role::Function);
        let any_row = || rows.iter().position(|row| Some(row.subject) == subject);
        self.cursor.row = own_row.or_else(any_row).unwrap_or(self.cursor.row.min(rows.len().saturating_sub(1)));
        self.rows = rows;
    }

    pub fn go_to_match(&mut self, step: MatchStep, scene: Scene<'_>) -> Option<MatchPlace> {
        let search = scene.search?;
        let is_match = |&row: &usize| search.matches_text(self.name(self.rows[row].subject, scene));
        let matching = Vec::from_iter((0..self.rows.len()).filter(is_match));
        Some(self.cursor.go_to_match(step, &matching))
    }

    /// `rows_ahead` rows below the cursor are kept in sight, as far as the cursor itself stays there.
    pub fn draw(&mut self, subject_heading: &str, rows_ahead: usize, buffer: &mut Buffer, scene: Scene<'_>) {
        let ahead = (self.cursor.row + rows_ahead).min(self.rows.len().saturating_sub(1));
        self.cursor.show([ahead, self.cursor.row], scene.area.height.saturating_sub(1).into(), self.rows.len());

        let is_diff = scene.profile.is_diff();
        let [own, total] = [(Column::Own, "self"), (Column::Total, "total")].map(|(column, name)| {
            let mark = if column == self.sorted_by && self.view == View::Functions { "▾ " } else { "" };
            columns(&format!("{mark}{name}"), if is_diff { "change" } else { "%" }, is_diff)
        });
        let heading = Line::styled(format!("{own}{total}{:10}{subject_heading}", ""), Style::new().bold());
        let units = Units::of(scene.profile);
        let lines = (self.cursor.first_shown..self.rows.len()).map(|index| self.line(index, &units, scene));
        draw_lines([heading].into_iter().chain(lines), scene.area, buffer);
    }

    fn line(&self, index: usize, units: &Units, scene: Scene<'_>) -> Line<'static> {
        let row = &self.rows[index];
        let is_diff = scene.profile.is_diff();
        let pair = |amount: Amount| columns(&units.short(amount.now), &units.share_or_change(amount), is_diff);
        let own = if row.role == Role::Function { pair(row.amounts.own) } else { columns("", "", is_diff) };
        let shown = self.sorted_by.of(row);
        let colour = if shown.now < shown.before { Color::Blue } else { Color::Red };
        let bar = bar_text(units.share(shown.change()).min(1.0), Theme::default());
        let relation = match row.role {
            Role::Function => "",
            Role::Caller => "called by ",
            Role::Callee => "  calls ",
        };
        let mut line = Line::from(vec![
            own.into(),
            pair(row.amounts.total).into(),
            Span::styled(format!(" {bar} "), scene.colours.ink(colour)),
            Span::styled(relation, Style::new().dim()),
        ]);

        let room = usize::from(scene.area.width).saturating_sub(line.width());
        let name = match row.subject {
            Subject::Function(function) => fit(&printable(scene.name(function)), room),
            group => printable(&Theme::default().shorten(self.name(group, scene), room.max(2))),
        };
        if index == self.cursor.row {
            line.push_span(name);
            return line.style(scene.colours.cursor());
        }
        // Where the search has narrowed this table, every row matches, and none is highlighted.
        let search = scene.search.filter(|search| search.typed_in != self.view);
        let is_match = search.zip(row.subject.function()).is_some_and(|(search, function)| search.matches(function));
        let style = match (self.view, row.role) {
            _ if is_match => scene.colours.matching(),
            (View::Calls, Role::Function) => Style::new().bold(),
            _ => Style::new(),
        };
        line.push_span(Span::styled(name, style));
        line
    }
}

/// Lays out a weight, and its share or its change.
fn columns(weight: &str, beside: &str, is_diff: bool) -> String {
    format!("{weight:>10}{beside:>0$}", if is_diff { 11 } else { 7 })
}
