//! The calls view: one function, with its callers above it and its callees below.

use ratatui::buffer::Buffer;

use super::pane::{KeyHints, MatchPlace, MatchStep, Pane, Report, Request, Scene, Status, Subject, View};
use super::table::{Column, Role, Row, RowCursor, Table};
use crate::analysis::filtered::{Amount, Amounts};
use crate::io::Result;
use crate::profile::{By, FrameNameId, IdVec};

pub struct CallsView {
    table: Table,
    /// The functions that the user has gone through, the one that is shown last.
    trail: Vec<FrameNameId>,
}

impl Default for CallsView {
    fn default() -> CallsView {
        CallsView { table: Table::new(View::Calls, Column::Total), trail: Vec::new() }
    }
}

impl CallsView {
    fn shown(&self) -> Option<Subject> {
        self.trail.last().copied().map(Subject::Function)
    }

    fn rows(&self, function: FrameNameId, scene: Scene<'_>) -> Result<Vec<Row>> {
        let sorted = |calls: IdVec<FrameNameId, Amount>, role| {
            let row = |(other, &total)| Row {
                subject: Subject::Function(other),
                role,
                amounts: Amounts { total, ..Amounts::default() },
            };
            self.table.narrowed_and_sorted(calls.iter().map(row), scene)
        };
        let [callers, callees] = scene.profile.calls_of(function)?;
        // The heaviest caller and the heaviest callee stand next to the function.
        let mut rows = sorted(callers, Role::Caller);
        rows.reverse();
        rows.push(Row {
            subject: Subject::Function(function),
            role: Role::Function,
            amounts: scene.profile.figures_of(function)?,
        });
        rows.extend(sorted(callees, Role::Callee));
        Ok(rows)
    }
}

impl Pane for CallsView {
    fn subject(&self) -> Option<Subject> {
        self.table.current().map(|row| row.subject)
    }

    fn open(&mut self, function: Option<FrameNameId>, scene: Scene<'_>) -> Result<Request> {
        self.trail = Vec::from_iter(function);
        self.table.cursor = RowCursor::default();
        self.refill(self.shown(), scene)
    }

    fn refill(&mut self, subject: Option<Subject>, scene: Scene<'_>) -> Result<Request> {
        let rows = self.trail.last().map_or(Ok(Vec::new()), |&function| self.rows(function, scene))?;
        self.table.set_rows(rows, subject);
        Ok(Request::Nothing)
    }

    fn search_changed(&mut self, scene: Scene<'_>) -> Result<Request> {
        self.refill(self.shown(), scene)
    }

    fn move_down(&mut self, steps: isize) {
        self.table.cursor.move_down(steps, self.table.rows.len());
    }

    fn go_to_match(&mut self, step: MatchStep, scene: Scene<'_>) -> Option<MatchPlace> {
        self.table.go_to_match(step, scene)
    }

    fn click(&mut self, _: usize, line: usize) -> bool {
        self.table.cursor.click(line, self.table.rows.len())
    }

    fn scroll(&mut self, rows: isize, height: usize) {
        self.table.cursor.scroll(rows, height, self.table.rows.len());
    }

    fn enter(&mut self, _: Scene<'_>) -> Request {
        if self.subject() == self.shown() {
            return Request::Show(View::Source);
        }
        self.trail.extend(self.subject().and_then(Subject::function));
        Request::Refill(self.shown())
    }

    fn go_back(&mut self, _: Scene<'_>) -> Request {
        if self.trail.len() <= 1 {
            return Request::Show(View::Functions);
        }
        self.trail.pop();
        Request::Refill(self.shown())
    }

    fn draw(&mut self, buffer: &mut Buffer, scene: Scene<'_>) {
        let half_a_screen = usize::from(scene.area.height.saturating_sub(1)) / 2;
        self.table.draw("function", half_a_screen, buffer, scene);
    }

    fn status<'a>(&'a self, scene: Scene<'a>) -> Result<Option<Status<'a>>> {
        self.subject()
            .and_then(Subject::function)
            .map(|function| Status::of_function(function, scene.profile))
            .transpose()
    }

    fn key_hints(&self) -> KeyHints {
        &[("Enter", "follow"), ("Esc", "back")]
    }

    fn report(&self, _: Scene<'_>) -> Report {
        match self.trail.last() {
            Some(&function) => Report::Calls(function),
            None => Report::Table { by: By::Frame, sorts_by_total: false, search: None },
        }
    }
}
