//! The flame view, with the root at the top.

use ratatui::buffer::Buffer;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::boxes::{BoxId, Boxes, Placed, TOP};
use super::pane::{KeyHints, MatchPlace, MatchStep, Pane, Report, Request, Scene, Status, Subject};
use super::style::Colours;
use super::table::scrolled;
use crate::analysis::filtered::{Amount, Amounts, FilteredProfile, StepKind};
use crate::io::Result;
use crate::io::text::printable;
use crate::profile::{FrameNameId, NodeId};
use crate::symbol::label::fit;

/// This many rows below the screen are laid out too, so that a key can move on to them.
const ROWS_AHEAD: usize = 256;
/// This many callers of the zoomed box stay in sight.
const SHOWN_CALLERS: usize = 2;
/// When the cursor is sent to a box, the view zooms in until the box has this many columns.
const MIN_REVEALED_WIDTH: f64 = 4.0;
/// `n` goes through at most this many boxes, the heaviest first.
const MAX_MATCHES: usize = 200;

pub struct FlameView {
    boxes: Boxes,
    /// The box that fills the width of the screen.
    zoom: BoxId,
    earlier_zooms: Vec<Vec<FrameNameId>>,
    cursor: BoxId,
    /// The depth of the first row on the screen.
    first_shown: usize,
    /// The rows as they were last laid out, which the arrows and the mouse go by.
    rows: Vec<Vec<Placed>>,
}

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

/// The legend for the colours of running and waiting. It also says how the chosen box's time is split between them.
fn wait_legend(total: Amount, colours: Colours) -> Line<'static> {
    let waiting = 100.0 * total.waiting.share_of(total.now);
    let mut line = Line::default();
    for ((word, style), percent) in colours.wait_legend().into_iter().zip([100.0 - waiting, waiting]) {
        line.extend([Span::styled(word, style), format!(" {percent:.1}%  ").into()]);
    }
    line
}

impl FlameView {
    pub fn new(profile: FilteredProfile<'_>) -> FlameView {
        FlameView {
            boxes: Boxes::new(profile),
            zoom: TOP,
            earlier_zooms: Vec::new(),
            cursor: TOP,
            first_shown: 0,
            rows: Vec::new(),
        }
    }

    pub fn zoom_path(&self) -> Vec<FrameNameId> {
        self.boxes.path(self.zoom)
    }

    pub fn cursor_node(&self) -> NodeId {
        self.boxes[self.cursor].node
    }

    /// Makes the boxes again after the sums have changed. The cursor stays where it was, as far as that box still exists.
    pub fn rebuild(&mut self, zoom: &[FrameNameId], profile: FilteredProfile<'_>) {
        let is_shown = |function: &FrameNameId| !profile.filters.steps.contains(&(StepKind::Hide, *function));
        let cursor = Vec::from_iter(self.boxes.path(self.cursor).into_iter().filter(is_shown));
        let zoom = Vec::from_iter(zoom.iter().copied().filter(is_shown));
        self.boxes = Boxes::new(profile);
        self.rows.clear();
        self.zoom = self.boxes.follow(&zoom, profile);
        self.cursor = self.boxes.follow(&cursor, profile);
    }

    /// Makes the boxes again from the other end of the stacks, with the cursor on the heaviest box of `followed`.
    pub fn turn(&mut self, zoom: &[FrameNameId], followed: Option<FrameNameId>, profile: FilteredProfile<'_>) {
        self.earlier_zooms.clear();
        self.cursor = TOP;
        self.rebuild(zoom, profile);
        if let Some(path) = followed.and_then(|function| self.heaviest_path(function, profile)) {
            self.cursor = self.boxes.follow(&path, profile);
        }
    }

    fn heaviest_path(&self, function: FrameNameId, profile: FilteredProfile<'_>) -> Option<Vec<FrameNameId>> {
        self.boxes.heaviest_paths(1, |other| other == function, profile).pop()
    }

    /// Puts the cursor on a box, and zooms as little as it takes to see that box.
    fn reveal(&mut self, path: &[FrameNameId], scene: Scene<'_>) {
        self.cursor = self.boxes.follow(path, scene.profile);
        let weight = |id: BoxId| self.boxes[id].total.now.to_f64();
        let heaviest_zoom = weight(self.cursor) * f64::from(scene.area.width) / MIN_REVEALED_WIDTH;
        let good_zooms = Vec::from_iter(self.boxes.upwards(self.cursor).take_while(|&id| weight(id) <= heaviest_zoom));
        if !good_zooms.contains(&self.zoom) {
            self.zoom = good_zooms.last().copied().unwrap_or(self.cursor);
            // Esc then returns to the whole graph, and not through the zooms to earlier matches.
            self.earlier_zooms.clear();
        }
    }

    /// Lays out the rows, and scrolls so that the cursor is in sight.
    fn lay_out(&mut self, scene: Scene<'_>) {
        let height = usize::from(scene.area.height);
        let count = self.first_shown.max(self.boxes[self.cursor].depth) + height + ROWS_AHEAD;
        self.rows = self.boxes.rows(self.zoom, [scene.area.width.into(), 1], count, scene.profile);

        // A cursor on a box that has become too narrow moves up to one that can be seen.
        let is_placed = |&id: &BoxId| self.row(self.boxes[id].depth).iter().any(|placed| placed.id == id);
        let cursor = self.boxes.upwards(self.cursor).find(is_placed).unwrap_or(self.zoom);
        self.cursor = cursor;

        // What a box calls is worth more of the screen than what calls it.
        let depth = self.boxes[cursor].depth;
        let wanted = (depth + height / 3).min(self.rows.len() - 1);
        let least = self.boxes[self.zoom].depth.saturating_sub(SHOWN_CALLERS).min(depth);
        let first = scrolled(scrolled(self.first_shown, wanted, height), depth, height);
        self.first_shown = first.min(self.rows.len().saturating_sub(height)).max(least);
    }

    fn row(&self, depth: usize) -> &[Placed] {
        self.rows.get(depth).map_or(&[], Vec::as_slice)
    }

    /// `growth` is the change of the box's self weight, from -1 to 1.
    fn style(&self, id: BoxId, growth: f64, scene: Scene<'_>) -> Style {
        let frame = &self.boxes[id];
        if id == self.cursor {
            scene.colours.cursor()
        } else if scene.search.zip(frame.function).is_some_and(|(search, function)| search.matches(function)) {
            scene.colours.matching()
        } else if frame.depth < self.boxes[self.zoom].depth {
            scene.colours.outer()
        } else if scene.profile.is_diff() {
            scene.colours.growth(growth)
        } else if scene.profile.has_waits() {
            scene.colours.by_waiting(frame.name(scene.profile), frame.total.waiting.share_of(frame.total.now))
        } else {
            scene.colours.frame(frame.name(scene.profile))
        }
    }
}

impl Pane for FlameView {
    fn subject(&self) -> Option<Subject> {
        self.boxes[self.cursor].function.map(Subject::Function)
    }

    fn open(&mut self, function: Option<FrameNameId>, scene: Scene<'_>) -> Result<Request> {
        self.first_shown = 0;
        if function != self.boxes[self.cursor].function
            && let Some(path) = function.and_then(|function| self.heaviest_path(function, scene.profile))
        {
            self.reveal(&path, scene);
        }
        Ok(Request::Nothing)
    }

    /// The boxes follow the filters through `rebuild`, even while another view is shown.
    fn refill(&mut self, _: Option<Subject>, _: Scene<'_>) -> Result<Request> {
        Ok(Request::Nothing)
    }

    /// Down is to the heaviest callee that is wide enough to see.
    fn move_down(&mut self, steps: isize) {
        for _ in 0..steps.unsigned_abs() {
            let here = &self.boxes[self.cursor];
            let mut below = self.row(here.depth + 1).iter().map(|placed| placed.id);
            let next =
                if steps < 0 { Some(here.parent) } else { below.find(|&id| self.boxes[id].parent == self.cursor) };
            match next {
                Some(next) if next != self.cursor => self.cursor = next,
                _ => break,
            }
        }
    }

    fn move_right(&mut self, steps: isize) {
        let row = self.row(self.boxes[self.cursor].depth);
        let next = match row.iter().position(|placed| placed.id == self.cursor) {
            Some(place) => row.get(place.wrapping_add_signed(steps)),
            None => row.first(),
        };
        self.cursor = next.map_or(self.cursor, |placed| placed.id);
    }

    fn enter(&mut self, _: Scene<'_>) -> Request {
        if self.cursor != self.zoom {
            self.earlier_zooms.push(self.zoom_path());
            self.zoom = self.cursor;
        }
        Request::Nothing
    }

    fn go_back(&mut self, scene: Scene<'_>) -> Request {
        if self.zoom == TOP && self.earlier_zooms.is_empty() {
            return Request::EndSearch;
        }
        self.zoom = self.boxes.follow(&self.earlier_zooms.pop().unwrap_or_default(), scene.profile);
        Request::Nothing
    }

    fn go_to_match(&mut self, step: MatchStep, scene: Scene<'_>) -> Option<MatchPlace> {
        let search = scene.search?;
        let paths = self.boxes.heaviest_paths(MAX_MATCHES, |function| search.matches(function), scene.profile);
        let here = self.boxes.path(self.cursor);
        let place = step.from(paths.iter().position(|path| *path == here), paths.len());
        if let Some(path) = paths.get(place.index) {
            self.reveal(path, scene);
        }
        Some(place)
    }

    fn click(&mut self, column: usize, line: usize) -> bool {
        let is_hit = |placed: &&Placed| (placed.left..placed.left + placed.width).contains(&column);
        let Some(&Placed { id, .. }) = self.row(self.first_shown + line).iter().find(is_hit) else { return false };
        std::mem::replace(&mut self.cursor, id) == id
    }

    fn scroll(&mut self, rows: isize, height: usize) {
        self.first_shown = self.first_shown.saturating_add_signed(rows).min(self.rows.len().saturating_sub(height));
        let depth = self.boxes[self.cursor].depth;
        let shown_depth = depth.clamp(self.first_shown, self.first_shown + height.saturating_sub(2));
        self.move_down(shown_depth as isize - depth as isize);
        // The cursor's own stack may end above the screen.
        if self.boxes[self.cursor].depth < self.first_shown {
            self.cursor = self.row(self.first_shown).first().map_or(self.cursor, |placed| placed.id);
        }
    }

    fn draw(&mut self, buffer: &mut Buffer, scene: Scene<'_>) {
        let area = scene.area;
        if scene.profile.total(NodeId::ROOT).now.is_zero() || area.is_empty() {
            self.rows.clear();
            return;
        }
        self.lay_out(scene);
        let growth = |id: BoxId| self.boxes[id].own.now.to_f64() - self.boxes[id].own.before.to_f64();
        let most_growth =
            self.rows.iter().flatten().map(|placed| growth(placed.id).abs()).fold(f64::MIN_POSITIVE, f64::max);
        for (row, y) in self.rows.iter().skip(self.first_shown).zip(area.top()..area.bottom()) {
            for &Placed { id, left, width, narrow_children: (dots_left, dots) } in row {
                if y + 1 < area.bottom() {
                    buffer.set_string(area.x + dots_left as u16, y + 1, "·".repeat(dots), Style::new().dim());
                }
                let text = box_text(self.boxes[id].name(scene.profile), width, scene.colours);
                buffer.set_stringn(
                    area.x + left as u16,
                    y,
                    text,
                    width,
                    self.style(id, growth(id) / most_growth, scene),
                );
            }
        }
        if (1..self.boxes[self.zoom].depth).contains(&self.first_shown) {
            let above = Line::styled(format!(" ↑ {} more ", self.first_shown), Style::reset().dim());
            let width = area.width.min(above.width() as u16);
            buffer.set_line(area.right() - width, area.y, &above, width);
        }
    }

    fn status<'a>(&'a self, scene: Scene<'a>) -> Result<Option<Status<'a>>> {
        let chosen = &self.boxes[self.cursor];
        let amounts = Amounts { own: chosen.own, total: chosen.total };
        let details = Vec::from_iter(scene.profile.has_waits().then(|| wait_legend(chosen.total, scene.colours)));
        Ok(Some(Status { name: chosen.name(scene.profile), node: chosen.node, amounts, details }))
    }

    fn key_hints(&self) -> KeyHints {
        &[("Enter", "zoom"), ("Esc", "back")]
    }

    fn report(&self, _: Scene<'_>) -> Report {
        Report::Stacks(self.zoom_path())
    }
}
