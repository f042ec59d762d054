//! The functions view: a table by function, by file or by module.

use std::cmp::Reverse;

use ratatui::buffer::Buffer;

use super::pane::{KeyHints, MatchPlace, MatchStep, Pane, Report, Request, Scene, Status, Subject, View};
use super::table::{Column, Role, Row, RowCursor, Table};
use crate::io::Result;
use crate::io::limits::NAMES;
use crate::io::text::printable;
use crate::profile::{By, FrameGroups, FrameNameId, GroupId, IdVec, NodeId};
use crate::symbol::basename;

pub struct FunctionsView {
    table: Table,
    by: By,
    /// The file or module whose functions are shown in place of the groups.
    within: Option<GroupId>,
}

impl Default for FunctionsView {
    fn default() -> FunctionsView {
        FunctionsView { table: Table::new(View::Functions, Column::Own), by: By::Frame, within: None }
    }
}

impl FunctionsView {
    pub fn shows_groups(&self) -> bool {
        self.by != By::Frame && self.within.is_none()
    }

    pub fn sorts_by_total(&self) -> bool {
        self.table.sorted_by == Column::Total
    }

    pub fn sort_by_other_column(&mut self, scene: Scene<'_>) -> Result<Request> {
        self.table.sorted_by = if self.sorts_by_total() { Column::Own } else { Column::Total };
        self.table.cursor.row = 0;
        self.refill(None, scene)
    }

    /// Goes on to the next grouping that tells anything about these frames. Where names show their lines, one of those
    /// joins the lines of each function.
    pub fn regroup(&mut self, scene: Scene<'_>) -> Request {
        let frames = scene.profile.frames;
        let candidates: &[By] = match self.by {
            By::Frame => &[By::File, By::Module, By::Function],
            By::File => &[By::Module, By::Function],
            By::Module => &[By::Function],
            By::Function => &[],
        };
        let says_something = |by: By, frame| match by {
            By::Function => by.key(frames, frame) != frames.name(frame),
            _ => by.origin(frames, frame).is_some(),
        };
        let next = candidates.iter().find(|&&by| frames.ids().any(|frame| says_something(by, frame)));
        if next.is_none() && self.by == By::Frame {
            return Request::Say("No frame has a file or a module.".into());
        }
        self.by = next.copied().unwrap_or(By::Frame);
        self.within = None;
        self.table.groups = FrameGroups::empty();
        self.table.cursor.row = 0;
        Request::Refill(None)
    }

    /// Returns the functions that have weight, by their self weight. If `subject` is a file or a module, they are its own.
    pub fn hottest(&self, subject: Option<Subject>, scene: Scene<'_>) -> Result<Vec<FrameNameId>> {
        let group = if let Some(Subject::Group(group)) = subject { Some(group) } else { None };
        let mut rows = self.function_rows(group, scene)?;
        rows.retain(|row| !row.amounts.total.now.is_zero());
        rows.sort_by_key(|row| Reverse((row.amounts.own.now, row.amounts.total.now)));
        Ok(rows.iter().filter_map(|row| row.subject.function()).collect())
    }

    fn function_rows(&self, group: Option<GroupId>, scene: Scene<'_>) -> Result<Vec<Row>> {
        let frames = scene.profile.frames;
        let mut is_member = IdVec::filled(&NAMES, frames.name_count(), group.is_none())?;
        if let Some(group) = group {
            for frame in scene.profile.frames_in_use().filter(|&frame| self.table.groups.of(frames, frame) == group) {
                is_member[frames.name_id(frame)] = true;
            }
        }
        let row = |function| {
            Ok(Row {
                subject: Subject::Function(function),
                role: Role::Function,
                amounts: scene.profile.figures_of(function)?,
            })
        };
        frames.name_ids().filter(|&function| is_member[function]).map(row).collect()
    }

    fn group_rows(&self, scene: Scene<'_>) -> Result<Vec<Row>> {
        let figures = scene.profile.figures_by(&self.table.groups)?;
        Ok(figures
            .iter()
            .map(|(group, &amounts)| Row { subject: Subject::Group(group), role: Role::Function, amounts })
            .collect())
    }
}

impl Pane for FunctionsView {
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

    fn subject(&self) -> Option<Subject> {
        self.table.current().map(|row| row.subject)
    }

    fn open(&mut self, function: Option<FrameNameId>, scene: Scene<'_>) -> Result<Request> {
        self.table.cursor = RowCursor::default();
        self.refill(function.map(Subject::Function), scene)
    }

    fn refill(&mut self, subject: Option<Subject>, scene: Scene<'_>) -> Result<Request> {
        let frames = scene.profile.frames;
        if self.by != By::Frame {
            self.table.groups.add_new_frames(frames, |frame| self.by.key(frames, frame))?;
        }
        let rows = if self.shows_groups() { self.group_rows(scene)? } else { self.function_rows(self.within, scene)? };
        let rows = self.table.narrowed_and_sorted(rows.into_iter(), scene);
        self.table.set_rows(rows, subject);
        Ok(Request::Nothing)
    }

    fn search_changed(&mut self, scene: Scene<'_>) -> Result<Request> {
        self.table.cursor.row = 0;
        self.refill(None, scene)
    }

    fn enter(&mut self, _: Scene<'_>) -> Request {
        let Some(Subject::Group(group)) = self.subject() else { return Request::Show(View::Calls) };
        self.within = Some(group);
        self.table.cursor.row = 0;
        Request::Refill(None)
    }

    fn go_back(&mut self, _: Scene<'_>) -> Request {
        match self.within.take() {
            Some(group) => Request::Refill(Some(Subject::Group(group))),
            None => Request::Show(View::Flame),
        }
    }

    fn draw(&mut self, buffer: &mut Buffer, scene: Scene<'_>) {
        let heading = match (self.by, self.within) {
            (_, Some(group)) => {
                format!("function in {}", printable(basename(self.table.name(Subject::Group(group), scene))))
            }
            (By::File, None) => "file".into(),
            (By::Module, None) => "module".into(),
            (By::Function, None) => "function, with its lines joined".into(),
            (By::Frame, None) => "function".into(),
        };
        self.table.draw(&heading, 0, buffer, scene);
    }

    fn status<'a>(&'a self, scene: Scene<'a>) -> Result<Option<Status<'a>>> {
        let Some(&Row { subject, amounts, .. }) = self.table.current() else { return Ok(None) };
        Ok(Some(match subject {
            Subject::Function(function) => Status::of_function(function, scene.profile)?,
            group => Status { name: self.table.name(group, scene), node: NodeId::ROOT, amounts, details: Vec::new() },
        }))
    }

    fn key_hints(&self) -> KeyHints {
        if self.shows_groups() {
            &[("Enter", "functions"), ("b", "regroup"), ("/", "narrow"), ("s", "sort")]
        } else {
            &[("Enter", "calls"), ("/", "narrow"), ("s", "sort"), ("b", "by file")]
        }
    }

    fn report(&self, scene: Scene<'_>) -> Report {
        Report::Table {
            by: if self.shows_groups() { self.by } else { By::Frame },
            sorts_by_total: self.sorts_by_total(),
            search: scene.search_typed_in(View::Functions).map(|search| search.source.clone()),
        }
    }
}
