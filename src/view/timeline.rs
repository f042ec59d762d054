//! The timeline above the views: how much weight falls in each column, and the range of time that the user picks on it.

use std::ops::Range;

use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};

use super::pane::{Scene, Units};
use crate::analysis::filtered::FilteredProfile;
use crate::profile::Weight;

/// A column lasts one of these times a power of ten nanoseconds.
const ROUND_LENGTHS: [i64; 8] = [1, 2, 3, 4, 5, 6, 8, 10];
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// The room for the recording's length, to the right of the bars.
const LABEL_WIDTH: u16 = 9;

#[derive(Default)]
pub struct Timeline {
    /// The most columns that the bars were made for. It is `None` when they must be made again.
    made_for: Option<usize>,
    /// The length of one column, in nanoseconds.
    step: i64,
    /// The heights of the bars. There are none if the samples have no times.
    weights: Vec<f64>,
    area: Rect,
    /// The column at which the mouse went down.
    drag_start: Option<usize>,
}

impl Timeline {
    /// The samples, the metric or the labels have changed.
    pub fn forget_weights(&mut self) {
        self.made_for = None;
    }

    /// The bars show the chosen metric and labels over the whole recording, whatever range is picked.
    fn add_up(&mut self, max_columns: usize, profile: FilteredProfile<'_>) {
        self.made_for = Some(max_columns);
        self.weights.clear();
        let Some(end) = profile.live.end().map(|end| end.max(1)) else { return };
        let least = (end - 1) / max_columns.max(1) as i64 + 1;
        let mut lengths = ROUND_LENGTHS.iter().map(|length| length * 10_i64.pow(least.ilog10()));
        let step = lengths.find(|&step| step >= least).unwrap_or(least);
        self.step = step;
        self.weights.resize(((end - 1) / step + 1) as usize, 0.0);
        for sample in profile.filters.samples(profile.live).filter(|sample| !sample.is_before) {
            let Some(Range { start, end }) = sample.span() else { continue };
            let per_nanosecond = sample.weight.to_f64() / (end - start) as f64;
            for column in start.max(0) / step..=(end - 1).max(0) / step {
                let overlap = end.min((column + 1) * step) - start.max(column * step);
                self.weights[column as usize] += per_nanosecond * overlap.max(0) as f64;
            }
        }
    }

    fn time_of(&self, columns: Range<usize>) -> Range<i64> {
        columns.start as i64 * self.step..columns.end as i64 * self.step
    }

    /// Returns at least one column.
    fn columns_of(&self, time: &Range<i64>) -> Range<usize> {
        let last = self.weights.len() - 1;
        let start = ((time.start / self.step) as usize).min(last);
        start..(((time.end - 1) / self.step) as usize).clamp(start, last) + 1
    }

    /// Returns the range that picking starts with, or `None` if the samples have no times.
    pub fn first_eighth(&self) -> Option<Range<i64>> {
        (!self.weights.is_empty()).then(|| self.time_of(0..self.weights.len().div_ceil(8)))
    }

    /// Returns the range that a key moves or resizes `time` to.
    pub fn after_key(&self, time: &Range<i64>, key: KeyCode) -> Range<i64> {
        let now = self.columns_of(time);
        let count = self.weights.len();
        let moved = |steps: isize| {
            let start = now.start.saturating_add_signed(steps).min(count - now.len());
            start..start + now.len()
        };
        self.time_of(match key {
            KeyCode::Left => moved(-1),
            KeyCode::Right => moved(1),
            KeyCode::PageUp | KeyCode::BackTab => moved(-(now.len() as isize)),
            KeyCode::PageDown | KeyCode::Tab => moved(now.len() as isize),
            KeyCode::Up if now.end < count => now.start..now.end + 1,
            KeyCode::Up => now.start.saturating_sub(1)..now.end,
            KeyCode::Down => now.start..(now.end - 1).max(now.start + 1),
            _ => now.clone(),
        })
    }

    /// Returns false if the position is not on the timeline.
    pub fn start_drag(&mut self, at: Position) -> bool {
        self.drag_start = self.area.contains(at).then(|| usize::from(at.x - self.area.x));
        self.drag_start.is_some()
    }

    /// Returns the range from where the drag started to `at`, if there is a drag.
    pub fn dragged_to(&self, at: Position) -> Option<Range<i64>> {
        let ends = [self.drag_start?, usize::from(at.x.saturating_sub(self.area.x))];
        let [from, to] = ends.map(|column| column.min(self.weights.len() - 1));
        Some(self.time_of(from.min(to)..from.max(to) + 1))
    }

    /// Returns false if there was no drag.
    pub fn end_drag(&mut self) -> bool {
        self.drag_start.take().is_some()
    }

    pub fn draw(&mut self, area: Rect, frame: &mut Frame<'_>, scene: Scene<'_>) {
        let columns = usize::from(area.width.saturating_sub(LABEL_WIDTH));
        if self.made_for != Some(columns) {
            self.add_up(columns, scene.profile);
        }
        self.area = Rect { width: area.width.min(self.weights.len() as u16), ..area };
        let Some(end) = scene.profile.live.end().filter(|_| !self.weights.is_empty()) else { return };

        let highest = self.weights.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let picked = scene.profile.filters.time.as_ref().map(|time| self.columns_of(time));
        let bar = |(column, weight): (usize, &f64)| {
            let style = match &picked {
                Some(picked) if picked.contains(&column) => scene.colours.cursor(),
                Some(_) => Style::new().dim(),
                None => scene.colours.ink(Color::Cyan),
            };
            Span::styled(BARS[((8.0 * weight / highest).ceil() as usize).min(8)].to_string(), style)
        };
        let mut line = Line::from_iter(self.weights.iter().enumerate().map(bar));
        let length = Units::of_nanoseconds().short(Weight::from(end.max(0).unsigned_abs()));
        line.push_span(Span::styled(format!(" {length}"), Style::new().dim()));
        frame.render_widget(line, area);
    }
}
