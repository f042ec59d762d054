//! The source view: a function's source, with the weight of each line and what it calls.

use std::cmp::Reverse;
use std::path::PathBuf;

use ahash::HashMap;
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Margin};
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Paragraph, Widget, Wrap};
use unicode_width::UnicodeWidthStr;

use super::pane::{KeyHints, MatchPlace, MatchStep, Pane, Report, Request, Scene, Status, Subject, Units, View};
use super::style::in_lines;
use super::table::{RowCursor, draw_lines};
use crate::analysis::filtered::FilteredProfile;
use crate::analysis::listing::{self, ExcerptRow, Listing, NO_LINE, line_of};
use crate::io::text::printable;
use crate::io::{Advice, Result};
use crate::native::{SourceFile, SourceSearch, recorded_paths};
use crate::profile::{By, FrameId, FrameNameId, Frames, Memo, Weight};
use crate::report::listing::{UNKNOWN_LINE, callees_text};
use crate::report::{Theme, bar_text};
use crate::symbol::label::fit;

/// This many lines without weight are shown on either side of one with weight.
const CONTEXT: u32 = 8;
/// The files of this many functions are looked for, to find one that can be shown.
const MAX_TRIED: usize = 50;
/// A narrower screen has no room for bars beside the source.
const MIN_WIDTH_FOR_BARS: u16 = 120;
const MIN_CALLEE_ROOM: usize = 16;
const MAX_WRAPPED_LINES: usize = 3;
/// A line's callees start no further left than this column.
const CALLEE_COLUMN: usize = 100;

/// The lines of one function at a time. They are added up when the cursor comes to the function, in any view.
#[derive(Default)]
pub struct FunctionLines {
    /// For each function, one of its frames that has a line.
    frame_with_line: Memo<FrameNameId, FrameId>,
    frames_seen: usize,
    /// Some frame of the profile has a line.
    pub has_any: bool,
    function: Option<FrameNameId>,
    /// One for each file that `function` has lines in, the heaviest first.
    pub listings: Vec<Listing>,
}

impl FunctionLines {
    fn add_new_frames(&mut self, frames: &Frames) -> Result<()> {
        for frame in frames.ids().skip(self.frames_seen).filter(|&frame| line_of(frames, frame).is_some()) {
            self.frame_with_line.get_or(frames.name_id(frame), || Ok(frame))?;
            self.has_any = true;
        }
        self.frames_seen = frames.len();
        Ok(())
    }

    fn has_lines(&self, function: FrameNameId) -> bool {
        self.frame_with_line.get(function).is_some()
    }

    /// The filters have changed, so the next `load` must add up the lines again.
    pub fn forget_weights(&mut self) {
        self.function = None;
    }

    /// Makes `listings` those of `function`.
    pub fn load(&mut self, function: Option<FrameNameId>, profile: FilteredProfile<'_>) -> Result<()> {
        if function.is_some() && function == self.function {
            return Ok(());
        }
        self.add_new_frames(profile.frames)?;
        self.function = function;
        self.listings.clear();
        if let Some(function) = function.filter(|&function| self.has_lines(function)) {
            self.listings = profile.listings(&frames_of(function, profile.frames))?;
        }
        Ok(())
    }
}

/// Returns all frames of a function. Where names show positions, each line of the function has a name of its own.
fn frames_of(function: FrameNameId, frames: &Frames) -> Vec<FrameId> {
    let has_name = |&frame: &FrameId| frames.name_id(frame) == function;
    let Some(wanted) = frames.ids().filter(has_name).find_map(|frame| frames.shown_position(frame)) else {
        return frames.ids().filter(has_name).collect();
    };
    let is_same = |&frame: &FrameId| {
        let info = frames.info(frame);
        (info.name, info.file) == (wanted.name, wanted.file)
    };
    frames.ids().filter(is_same).collect()
}

/// Reads each source file once.
#[derive(Default)]
struct Files {
    search: SourceSearch,
    read: HashMap<Vec<PathBuf>, SourceFile>,
}

impl Files {
    fn of(&mut self, frame: FrameId, frames: &Frames) -> &SourceFile {
        let info = frames.info(frame);
        let entry = self.read.entry(recorded_paths(info.name, info.file));
        entry.or_insert_with_key(|paths| self.search.read(paths, frames.source_versions(info.file)))
    }
}

struct SourceRow {
    /// The index of the row's listing.
    listing: usize,
    /// `None` for the name of a file, which is shown where the function has lines in several.
    row: Option<ExcerptRow>,
    number: u32,
    is_hottest: bool,
    text: String,
}

struct Visit {
    function: FrameNameId,
    /// The row that the user followed a call from, to which Esc returns.
    left_at: Option<usize>,
}

#[derive(Default)]
pub struct SourceView {
    pub lines: FunctionLines,
    files: Files,
    /// The functions that the user has gone through, the one that is shown last.
    trail: Vec<Visit>,
    rows: Vec<SourceRow>,
    cursor: RowCursor,
    /// Which of the callees of the cursor's line Enter goes to.
    callee: usize,
}

impl SourceView {
    pub fn set_search(&mut self, search: SourceSearch) {
        self.files.search = search;
    }

    /// Returns the first of `functions` whose source can be read, or else the first that has lines.
    pub fn first_with_source(&mut self, functions: &[FrameNameId], frames: &Frames) -> Result<Option<FrameNameId>> {
        self.lines.add_new_frames(frames)?;
        let mut with_lines =
            functions.iter().filter_map(|&function| Some((function, self.lines.frame_with_line.get(function)?)));
        let with_source =
            with_lines.clone().take(MAX_TRIED).find(|&(_, frame)| self.files.of(frame, frames).path.is_some());
        Ok(with_source.or_else(|| with_lines.next()).map(|(function, _)| function))
    }

    fn shown(&self) -> Option<FrameNameId> {
        self.trail.last().map(|visit| visit.function)
    }

    /// Adds the rows of a listing, and returns what the user should know about its file.
    fn add_rows(&mut self, index: usize, scene: Scene<'_>) -> Option<String> {
        let listing = &self.lines.listings[index];
        let file = self.files.of(listing.frame, scene.profile.frames);
        if self.lines.listings.len() > 1 {
            let text = printable(listing.file(scene.profile.frames));
            self.rows.push(SourceRow { listing: index, row: None, number: NO_LINE, is_hottest: false, text });
        }
        let excerpt = listing.excerpt(CONTEXT, file.length());
        let hottest = listing.lines[listing.hottest()].number;
        for (&row, text) in excerpt.iter().zip(file.shown(excerpt.iter().map(|&row| listing.number(row)))) {
            let number = listing.number(row);
            let has_no_line = matches!(row, ExcerptRow::WithWeight(_)) && number == NO_LINE;
            let text = if has_no_line { UNKNOWN_LINE.into() } else { printable(&text) };
            self.rows.push(SourceRow { listing: index, row: Some(row), number, is_hottest: number == hottest, text });
        }
        match file.edit_note() {
            Some(note) => Some(printable(note.as_bytes())),
            None => (index == 0 && file.path.is_none()).then(|| scene.advise("No such file", Advice::GiveSourceFolder)),
        }
    }

    /// Returns the weights and callees of a row that has any.
    fn line_at(&self, row: usize) -> Option<&listing::Line> {
        let row = self.rows.get(row)?;
        let ExcerptRow::WithWeight(index) = row.row? else { return None };
        self.lines.listings.get(row.listing)?.lines.get(index)
    }

    /// Returns the rows with weight, the heaviest first.
    fn hot_rows(&self) -> Vec<usize> {
        let mut rows = Vec::from_iter((0..self.rows.len()).filter(|&row| self.line_at(row).is_some()));
        rows.sort_by_key(|&row| {
            (!self.rows[row].is_hottest, Reverse(self.line_at(row).map(|line| line.figures.total)))
        });
        rows
    }

    fn why_no_rows(&self, scene: Scene<'_>) -> String {
        match self.shown() {
            _ if !self.lines.has_any => scene.advise("No frame has a source line", Advice::RecordWithLines),
            Some(function) if !self.lines.has_lines(function) => {
                "No source lines are known for this function. Press 3 for its callers, or Esc to go back.".into()
            }
            _ => "What is picked leaves this function no weight. Press u to undo.".into(),
        }
    }

    /// The heading names the file that the cursor is in, and says if that file cannot be shown.
    fn heading(&mut self, scene: Scene<'_>) -> Line<'static> {
        let listing = &self.lines.listings[self.rows[self.cursor.row].listing];
        let file = self.files.of(listing.frame, scene.profile.frames);
        let bar = if scene.area.width >= MIN_WIDTH_FOR_BARS { " ".repeat(9) } else { String::new() };
        let columns = format!("{:>9}{:>9}{:>7}{bar}{:>7}  ", "self", "total", "%", "line");
        let mut line = Line::from(Span::styled(columns, Style::new().bold()));
        let is_too_short = listing.lines.last().is_some_and(|line| line.number > file.length());
        let problem = match file.path {
            None => "not found: ",
            Some(_) if is_too_short => "has changed: ",
            Some(_) => "",
        };
        line.push_span(Span::styled(problem, scene.colours.ink(Color::Yellow)));
        let room = usize::from(scene.area.width).saturating_sub(line.width()).max(2);
        let name = printable(&Theme::default().shorten(listing.file(scene.profile.frames), room));
        line.push_span(Span::styled(name, scene.colours.ink(Color::Green)));
        line
    }

    fn line(&self, index: usize, units: &Units, scene: Scene<'_>) -> Line<'static> {
        let Scene { colours, area, .. } = scene;
        let row = &self.rows[index];
        let weights = self.line_at(index);
        let whole = self.lines.listings.get(row.listing).map_or(Weight::ZERO, |listing| listing.figures.total);
        let share = weights.map_or(0.0, |line| line.figures.total.share_of(whole));
        let figures = weights.map_or(String::new(), |line| {
            let [own, total] = [line.figures.own, line.figures.total].map(|weight| units.short(weight));
            format!("{own:>9}{total:>9}{:>6.1}%", 100.0 * share)
        });
        let number = match row.row {
            None => String::new(),
            Some(ExcerptRow::Gap) => "⋮".into(),
            Some(_) if row.number == NO_LINE => "?".into(),
            Some(_) => format!("{}{}", if row.is_hottest { "▶ " } else { "" }, row.number),
        };
        let is_match =
            scene.search_typed_in(View::Source).is_some_and(|search| search.matches_text(row.text.as_bytes()));
        let style = match weights {
            _ if is_match => colours.matching(),
            _ if row.row.is_none() => colours.ink(Color::Green),
            None => Style::new().dim(),
            Some(_) if row.is_hottest => colours.heat(1.0).bold(),
            Some(_) => colours.heat(share),
        };

        let mut line = Line::from(format!("{figures:25}"));
        if area.width >= MIN_WIDTH_FOR_BARS {
            line.push_span(Span::styled(format!(" {}", bar_text(share, Theme::default())), colours.heat(share)));
        }
        line.push_span(Span::styled(format!("{number:>7}  {}", row.text), style));
        let start = (line.width() + 2).max(CALLEE_COLUMN.min(usize::from(area.width) * 2 / 3));
        let room = usize::from(area.width).saturating_sub(start + 2);
        if let Some(calling) = weights.filter(|line| !line.callees.is_empty() && room >= MIN_CALLEE_ROOM) {
            let callees = callees_text(calling, scene.profile.frames, room);
            line.push_span(Span::styled(
                format!("{:1$}→ {callees}", "", start - line.width()),
                colours.ink(Color::Cyan),
            ));
        }
        if index == self.cursor.row { Line::styled(line.to_string(), colours.cursor()) } else { line }
    }

    /// Returns the cursor's line in full, if the screen cuts it off.
    fn wrapped_line(&self, width: u16) -> Vec<Line<'static>> {
        let figures_width = if width >= MIN_WIDTH_FOR_BARS { 43 } else { 34 };
        let text = self.rows.get(self.cursor.row).map_or("", |row| &row.text);
        if text.width() + figures_width <= width.into() {
            return Vec::new();
        }
        in_lines(text.trim_start(), width.into()).into_iter().take(MAX_WRAPPED_LINES).map(Line::from).collect()
    }

    /// Names the callee that Enter goes to.
    fn callee_line(&self, scene: Scene<'_>) -> Line<'static> {
        let Some(calling) = self.line_at(self.cursor.row) else { return Line::default() };
        let Some(&(callee, weight)) = calling.callees.get(self.callee) else { return Line::default() };
        let mut share = format!("  {:.0}% of the line", 100.0 * weight.share_of(calling.figures.total));
        if calling.callees.len() > 1 {
            share += &format!("  ← {} of {} →", self.callee + 1, calling.callees.len());
        }
        let [lead, share] = ["calls ".into(), share].map(|text| Span::styled(text, Style::new().dim()));
        let room = usize::from(scene.area.width).saturating_sub(lead.width() + share.width());
        let name = fit(&printable(scene.profile.frames.info(callee).name), room);
        Line::from(vec![lead, Span::styled(name, scene.colours.ink(Color::Cyan)), share])
    }
}

impl Pane for SourceView {
    fn subject(&self) -> Option<Subject> {
        self.shown().map(Subject::Function)
    }

    fn open(&mut self, function: Option<FrameNameId>, scene: Scene<'_>) -> Result<Request> {
        self.trail = Vec::from_iter(function.map(|function| Visit { function, left_at: None }));
        self.rows.clear();
        self.cursor = RowCursor::default();
        self.refill(None, scene)
    }

    /// The cursor starts on the hottest line, and follows that until the user moves it to another.
    fn refill(&mut self, _: Option<Subject>, scene: Scene<'_>) -> Result<Request> {
        let moved_to =
            self.rows.get(self.cursor.row).filter(|row| !row.is_hottest).map(|row| (row.listing, row.number));
        self.lines.load(self.shown(), scene.profile)?;
        self.rows.clear();
        let mut note = None;
        for index in 0..self.lines.listings.len() {
            note = self.add_rows(index, scene).or(note);
        }
        let returned_to = self.trail.last_mut().and_then(|visit| visit.left_at.take());
        let row = returned_to
            .or_else(|| self.rows.iter().position(|row| Some((row.listing, row.number)) == moved_to))
            .or_else(|| self.rows.iter().position(|row| row.is_hottest));
        self.cursor.row = row.unwrap_or(0).min(self.rows.len().saturating_sub(1));
        self.callee = 0;
        Ok(note.map_or(Request::Nothing, Request::Say))
    }

    fn move_down(&mut self, steps: isize) {
        self.cursor.move_down(steps, self.rows.len());
        self.callee = 0;
    }

    fn move_right(&mut self, steps: isize) {
        let count = self.line_at(self.cursor.row).map_or(0, |line| line.callees.len());
        self.callee = self.callee.saturating_add_signed(steps).min(count.saturating_sub(1));
    }

    fn enter(&mut self, scene: Scene<'_>) -> Request {
        let Some(&(callee, _)) = self.line_at(self.cursor.row).and_then(|line| line.callees.get(self.callee)) else {
            return Request::Say("This line calls nothing.".into());
        };
        if let Some(visit) = self.trail.last_mut() {
            visit.left_at = Some(self.cursor.row);
        }
        self.trail.push(Visit { function: scene.profile.frames.name_id(callee), left_at: None });
        self.rows.clear();
        Request::Refill(None)
    }

    fn go_back(&mut self, _: Scene<'_>) -> Request {
        if self.trail.len() <= 1 {
            return Request::ShowPrevious;
        }
        self.trail.pop();
        self.rows.clear();
        Request::Refill(None)
    }

    /// With no search, the lines with weight are the matches.
    fn go_to_match(&mut self, step: MatchStep, scene: Scene<'_>) -> Option<MatchPlace> {
        let matching = match scene.search_typed_in(View::Source) {
            Some(search) => {
                (0..self.rows.len()).filter(|&row| search.matches_text(self.rows[row].text.as_bytes())).collect()
            }
            None => self.hot_rows(),
        };
        self.callee = 0;
        Some(self.cursor.go_to_match(step, &matching))
    }

    fn click(&mut self, _: usize, line: usize) -> bool {
        self.callee = 0;
        self.cursor.click(line, self.rows.len())
    }

    fn scroll(&mut self, rows: isize, height: usize) {
        self.callee = 0;
        self.cursor.scroll(rows, height, self.rows.len());
    }

    fn draw(&mut self, buffer: &mut Buffer, scene: Scene<'_>) {
        if self.rows.is_empty() {
            let area = scene.area.inner(Margin::new(4, 0)).centered_vertically(Constraint::Length(4));
            Paragraph::new(self.why_no_rows(scene)).centered().wrap(Wrap { trim: true }).render(area, buffer);
            return;
        }
        let height = usize::from(scene.area.height.saturating_sub(1));
        let margin = height / 3;
        self.cursor.show([self.cursor.row + margin, self.cursor.row.saturating_sub(margin)], height, self.rows.len());
        let heading = self.heading(scene);
        let units = Units::of(scene.profile);
        let lines = (self.cursor.first_shown..self.rows.len()).map(|row| self.line(row, &units, scene));
        draw_lines([heading].into_iter().chain(lines), scene.area, buffer);
    }

    fn status<'a>(&'a self, scene: Scene<'a>) -> Result<Option<Status<'a>>> {
        let Some(function) = self.shown() else { return Ok(None) };
        let mut details = self.wrapped_line(scene.area.width.max(2));
        details.push(self.callee_line(scene));
        Ok(Some(Status { details, ..Status::of_function(function, scene.profile)? }))
    }

    fn key_hints(&self) -> KeyHints {
        &[("Enter", "callee"), ("Esc", "back"), ("n", "next hot line")]
    }

    fn report(&self, _: Scene<'_>) -> Report {
        match self.shown() {
            Some(function) if !self.rows.is_empty() => Report::Source(function),
            _ => Report::Table { by: By::Frame, sorts_by_total: false, search: None },
        }
    }
}
