//! The screen: a title, what has been picked, the timeline, one of the views, the status and the keys.

mod flame;
mod popups;
mod source;
mod status;
mod tables;

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthChar;

use super::app::App;
use super::picker::thread_names;
use super::state::{Mode, View};
use super::strip::Strip;
use crate::analysis::picked_tree::Amount;
use crate::io::text::printable;
use crate::profile::{LiveProfile, Nanos, NodeId, Unit, Weight};
use crate::report::{Theme, UnitChoice, WeightFormat};
use crate::symbol::label::fit;
pub use flame::box_text;

const TABS: [&str; 4] = [" Flame graph ", " Functions ", " Calls ", " Source "];
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// For the timeline's length, on its right.
const STRIP_LABEL_WIDTH: u16 = 9;
const MAX_NAME_IN_CHOICE: usize = 28;

/// Writes weights in units that a person can read.
pub struct Units {
    unit: Option<Unit>,
    whole: f64,
}

impl Units {
    pub fn of(app: &App, profile: &LiveProfile) -> Units {
        Units { unit: profile.unit(app.picks.metric), whole: app.graph.total(NodeId::ROOT).now }
    }

    fn format(&self) -> WeightFormat<'_> {
        let theme = Theme { units: UnitChoice::Auto, ..Theme::default() };
        WeightFormat::new(self.unit.as_ref(), Weight::near(self.whole), theme)
    }

    pub fn short(&self, weight: f64) -> String {
        self.format().short(Weight::near(weight))
    }

    pub fn amount(&self, weight: f64) -> String {
        printable(self.format().amount(Weight::near(weight)).as_bytes())
    }

    pub fn change(&self, Amount { now, before }: Amount) -> String {
        format!("{}{}", if now < before { "-" } else { "+" }, self.short((now - before).abs()))
    }

    pub fn share(&self, weight: f64) -> f64 {
        if self.whole > 0.0 { weight / self.whole } else { 0.0 }
    }

    pub fn percent(&self, weight: f64) -> String {
        format!("{:.1}%", 100.0 * self.share(weight))
    }
}

impl App {
    pub fn draw(&mut self, frame: &mut Frame<'_>, profile: &LiveProfile) {
        let area = frame.area();
        self.weigh_lines(profile);
        let units = Units::of(self, profile);
        let picked = self.picked(profile);
        let status = self.status(&units, area.width, profile);
        let heights =
            [1, u16::from(!picked.spans.is_empty()), u16::from(profile.end().is_some())].map(Constraint::Length);
        let below = [Constraint::Fill(1), Constraint::Length(status.len() as u16), Constraint::Length(1)];
        let [title, picks, strip, body, status_area, keys] =
            Layout::vertical(heights.into_iter().chain(below)).areas(area);
        self.screen.body = body;
        self.draw_title(title, &units, frame, profile);
        frame.render_widget(picked, picks);
        self.draw_strip(strip, frame, profile);
        match self.view {
            View::Flame => self.draw_flame(frame.buffer_mut(), profile),
            View::Source => self.draw_source(&units, frame.buffer_mut(), profile),
            View::Functions | View::Calls => self.draw_table(&units, frame.buffer_mut(), profile),
        }
        if self.graph.total(NodeId::ROOT).is_zero() {
            let text = if self.is_reading { "Waiting for samples…" } else { "No sample is left. Press u to undo." };
            frame.render_widget(Line::from(text).centered(), body.centered_vertically(Constraint::Length(1)));
        }
        frame.render_widget(ratatui::text::Text::from(status), status_area);
        self.draw_keys(keys, &units, frame);
        match self.mode {
            Mode::Pick(_) => self.draw_picker(frame),
            Mode::Help => self.draw_help(frame),
            Mode::Command => self.draw_command(frame, profile),
            Mode::Notes => self.draw_notes(frame),
            _ => {}
        }
    }

    /// The total, and what part of the whole that is.
    pub(super) fn summary(&self, units: &Units, profile: &LiveProfile) -> String {
        let total = self.graph.total(NodeId::ROOT);
        let mut summary = units.amount(total.now);
        let metric = profile.metric(self.picks.metric).map(|metric| printable(&metric.name));
        if let Some(metric) = metric.filter(|name| name != "weight" && !summary.ends_with(name)) {
            summary += &format!(" of {metric}");
        }
        if profile.settings.is_diff {
            summary += &format!(" ({})", units.change(total));
        } else if total.now < self.graph.whole * 0.9995 {
            summary += &format!(", {:.1}% of all", 100.0 * total.now / self.graph.whole);
        }
        summary
    }

    fn draw_title(&mut self, area: Rect, units: &Units, frame: &mut Frame<'_>, profile: &LiveProfile) {
        let mut rest = area;
        for (index, name) in TABS.into_iter().enumerate() {
            let tab;
            [tab, rest] = Layout::horizontal([Constraint::Length(name.len() as u16), Constraint::Fill(1)]).areas(rest);
            let style = if index == self.view as usize { self.colours.accent().reversed() } else { Style::new().dim() };
            frame.render_widget(Span::styled(name, style), tab);
            self.screen.tabs[index] = tab;
        }
        let mut line = Line::from(Span::styled(self.summary(units, profile), Style::new().bold()));
        let state = match self.notes.len() {
            _ if self.is_reading => "  reading…".into(),
            0 => String::new(),
            notes => format!("  e: {}", crate::io::text::counted(notes, "note")),
        };
        line.push_span(Span::styled(state, self.colours.ink(Color::Yellow)));
        let room = usize::from(rest.width).saturating_sub(line.width() + 3);
        if room >= 8 {
            line.spans
                .insert(0, format!("{}  ", printable(&Theme::default().shorten(self.title.as_bytes(), room))).into());
        }
        frame.render_widget(line.right_aligned(), rest);
    }

    /// All that has been picked but the metric, the latest step last.
    fn picked(&self, profile: &LiveProfile) -> Line<'static> {
        let mut parts = Vec::new();
        for &label in &self.picks.labels {
            let (key, value) = profile.key_and_value(label);
            parts.push(match thread_names(profile).get(&label) {
                Some(name) => ("thread".into(), format!("{} ({})", printable(name), printable(value))),
                None => (printable(key), printable(value)),
            });
        }
        let time = |nanos: i64| Nanos::new(nanos.into());
        parts.extend(
            self.picks
                .time
                .iter()
                .map(|range| ("time".into(), format!("{} to {}", time(range.start), time(range.end)))),
        );
        for &(step, function) in &self.picks.steps {
            parts.push((step.name().into(), fit(&printable(profile.name(function)), MAX_NAME_IN_CHOICE)));
        }
        parts.extend(self.picks.is_bottom_up.then(|| ("stacks".into(), "bottom-up".into())));
        let spans = |(what, value): (String, String)| {
            [
                Span::styled(format!(" {what} "), Style::new().dim()),
                Span::styled(format!("{value} "), self.colours.accent()),
            ]
        };
        parts.into_iter().flat_map(spans).collect()
    }

    fn draw_strip(&mut self, area: Rect, frame: &mut Frame<'_>, profile: &LiveProfile) {
        let columns = usize::from(area.width.saturating_sub(STRIP_LABEL_WIDTH));
        if self.strip.as_ref().is_none_or(|(made_for, _)| *made_for != columns) {
            self.strip = Some((columns, Strip::new(profile, &self.picks, columns)));
        }
        let Some((_, Some(strip))) = &self.strip else {
            self.screen.strip = Rect::ZERO;
            return;
        };
        let highest = strip.weights.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
        let picked = self.picks.time.as_ref().map(|time| strip.columns_of(time));
        let bar = |(column, weight): (usize, &f64)| {
            let style = match &picked {
                Some(picked) if picked.contains(&column) => self.colours.cursor(),
                Some(_) => Style::new().dim(),
                None => self.colours.ink(Color::Cyan),
            };
            Span::styled(BARS[((8.0 * weight / highest).ceil() as usize).min(8)].to_string(), style)
        };
        let mut line = Line::from_iter(strip.weights.iter().enumerate().map(bar));
        let length =
            Units { unit: Some(Unit::named("nanoseconds")), whole: 0.0 }.short(profile.end().unwrap_or(0) as f64);
        line.push_span(Span::styled(format!(" {length}"), Style::new().dim()));
        self.screen.strip = Rect { width: area.width.min(strip.weights.len() as u16), ..area };
        frame.render_widget(line, area);
    }
}

/// The first of `height` rows to show, so that `cursor` is among them and the view moves little.
fn scrolled(first: usize, cursor: usize, height: usize) -> usize {
    first.clamp((cursor + 1).saturating_sub(height.max(1)), cursor)
}

/// Text broken after every `width` columns.
fn in_lines(text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let mut line = String::new();
    let mut used = 0;
    for character in text.chars() {
        let columns = character.width().unwrap_or(0);
        if used + columns > width {
            lines.push(std::mem::take(&mut line));
            used = 0;
        }
        line.push(character);
        used += columns;
    }
    lines.push(line);
    lines
}
