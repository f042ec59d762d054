//! Draws the screen around the current view: the title, the filters, the timeline, the status lines and the keys.

use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span, Text};
use unicode_width::UnicodeWidthStr;

use super::app::{App, Mode};
use super::pane::{KeyHints, Scene, Status, Units, View};
use super::picker::thread_names;
use super::popups::{draw_command, draw_help, draw_notes};
use super::style::in_lines;
use crate::analysis::filtered::FilteredProfile;
use crate::io::Result;
use crate::io::text::{counted, printable};
use crate::profile::{LiveProfile, Nanos, NodeId};
use crate::report::Theme;
use crate::symbol::basename;
use crate::symbol::label::fit;

const TABS: [&str; 4] = [" Flame graph ", " Functions ", " Calls ", " Source "];
const MAX_NAME_IN_FILTER: usize = 28;
const MAX_NAME_LINES: usize = 4;
const MIN_PLACE_WIDTH: usize = 8;

const ALWAYS: KeyHints = &[("?", "keys"), ("q", "quit")];
const BROWSING: KeyHints = &[
    ("/", "search"),
    ("w", "where"),
    ("t", "time"),
    ("c", "command"),
    ("r", "reverse"),
    ("m", "metric"),
    ("f", "focus"),
    ("x", "hide"),
    ("i", "ignore"),
    ("u", "undo"),
];
const TIMING: KeyHints =
    &[("←→", "move"), ("Tab", "jump"), ("↑↓", "resize"), ("Enter", "keep"), ("a", "all"), ("Esc", "cancel")];
const PICKING: KeyHints = &[("↑↓", "move"), ("Enter", "pick or drop"), ("letters", "narrow"), ("Esc", "cancel")];

impl App {
    pub fn draw(&mut self, frame: &mut Frame<'_>, live: &LiveProfile) -> Result<()> {
        // The height of the status lines depends on the width, and decides the height of the view.
        self.shared.area.width = frame.area().width;
        let scene = self.shared.scene(live);
        self.views.source.lines.load(self.views.chosen(), scene.profile)?;
        let filters = filters_line(scene);
        let status = match self.views.pane().status(scene)? {
            Some(status) => self.status_lines(status, scene),
            None => vec![Line::default(); 2],
        };
        let above = [1, u16::from(!filters.spans.is_empty()), u16::from(live.end().is_some())].map(Constraint::Length);
        let below = [Constraint::Fill(1), Constraint::Length(status.len() as u16), Constraint::Length(1)];
        let [title_area, filters_area, timeline_area, body, status_area, keys_area] =
            Layout::vertical(above.into_iter().chain(below)).areas(frame.area());
        self.shared.area = body;
        let scene = self.shared.scene(live);

        self.tabs = self.draw_title(title_area, frame, scene);
        frame.render_widget(filters, filters_area);
        self.timeline.draw(timeline_area, frame, scene);
        self.views.pane_mut().draw(frame.buffer_mut(), scene);
        if scene.profile.total(NodeId::ROOT).is_zero() {
            let text = if self.is_reading { "Waiting for samples…" } else { "No sample is left. Press u to undo." };
            frame.render_widget(Line::from(text).centered(), body.centered_vertically(Constraint::Length(1)));
        }
        frame.render_widget(Text::from(status), status_area);
        self.draw_keys(keys_area, frame, scene);
        match &mut self.mode {
            Mode::Pick(picker) => picker.draw(scene.colours, frame),
            Mode::Help => draw_help(scene.colours, frame),
            Mode::Command => draw_command(&self.command(live), scene.colours, frame),
            Mode::Notes => draw_notes(&self.notes, scene.colours, frame),
            Mode::Browse | Mode::Search(_) | Mode::Time(_) => {}
        }
        Ok(())
    }

    /// Returns where the tabs are.
    fn draw_title(&self, area: Rect, frame: &mut Frame<'_>, scene: Scene<'_>) -> [Rect; 4] {
        let mut tabs = [Rect::ZERO; 4];
        let mut rest = area;
        for (index, name) in TABS.into_iter().enumerate() {
            [tabs[index], rest] =
                Layout::horizontal([Constraint::Length(name.len() as u16), Constraint::Fill(1)]).areas(rest);
            let is_current = index == self.views.current as usize;
            let style = if is_current { scene.colours.accent().reversed() } else { Style::new().dim() };
            frame.render_widget(Span::styled(name, style), tabs[index]);
        }

        let mut line = Line::from(Span::styled(summary(scene.profile), Style::new().bold()));
        let state = match self.notes.len() {
            _ if self.is_reading => "  reading…".into(),
            0 => String::new(),
            notes => format!("  e: {}", counted(notes, "note")),
        };
        line.push_span(Span::styled(state, scene.colours.ink(Color::Yellow)));
        let room = usize::from(rest.width).saturating_sub(line.width() + 3);
        if room >= MIN_PLACE_WIDTH {
            let title = printable(&Theme::default().shorten(self.title.as_bytes(), room));
            line.spans.insert(0, format!("{title}  ").into());
        }
        frame.render_widget(line.right_aligned(), rest);
        tabs
    }

    fn status_lines(&self, status: Status<'_>, scene: Scene<'_>) -> Vec<Line<'static>> {
        let width = usize::from(scene.area.width.max(2));
        let units = Units::of(scene.profile);
        let mut figures = Line::default();
        for (name, amount) in [("self ", status.amounts.own), ("total ", status.amounts.total)] {
            let text = format!("{} ({})  ", units.short(amount.now), units.share_or_change(amount));
            figures.extend([Span::styled(name, Style::new().dim()), text.into()]);
        }
        self.add_position_and_module(status.node, width, &mut figures, scene);

        // A name that is too long even for these lines loses its middle.
        let name = printable(&Theme::default().shorten(status.name, MAX_NAME_LINES * (width - 1).max(2)));
        let mut lines = status.details;
        lines.extend(in_lines(&name, width).into_iter().map(|part| Line::styled(part, Style::new().bold())));
        lines.push(figures);
        lines
    }

    /// Adds the function's hottest line, or else its file. The module follows if there is room.
    fn add_position_and_module(&self, node: NodeId, width: usize, line: &mut Line<'static>, scene: Scene<'_>) {
        let info = scene.profile.info(node);
        let mut position = info.file.to_vec();
        if let Some(listing) = self.views.source.lines.listings.first() {
            let number = listing.lines[listing.hottest()].number;
            position = [basename(listing.file(scene.profile.frames)), format!(":{number}").as_bytes()].concat();
            line.push_span(Span::styled("hottest ", Style::new().dim()));
        }
        for place in [&position, basename(info.module)] {
            let room = width.saturating_sub(line.width());
            if !place.is_empty() && room >= MIN_PLACE_WIDTH {
                let place = printable(&Theme::default().shorten(place, room));
                line.push_span(Span::styled(format!("{place}  "), scene.colours.ink(Color::Green)));
            }
        }
    }

    /// Returns the keys of the current view, the most useful first, and each once.
    fn browsing_keys(&self) -> Vec<(&'static str, &'static str)> {
        let mut keys = Vec::new();
        if self.shared.search.is_some() {
            keys.push(("n", "next"));
        }
        keys.push(("Tab", "view"));
        if self.views.source.lines.has_any && self.views.current != View::Source {
            keys.push(("4", "source"));
        }
        for &(key, action) in self.views.pane().key_hints().iter().chain(BROWSING) {
            if keys.iter().all(|&(earlier, _)| earlier != key) {
                keys.push((key, action));
            }
        }
        keys
    }

    /// Returns the start of the bottom line: the search, and the share of its matches.
    fn search_line(&self, area: Rect, frame: &mut Frame<'_>, scene: Scene<'_>) -> Line<'static> {
        let typed = match (&self.mode, scene.search) {
            (Mode::Search(typed), _) => typed,
            (_, Some(search)) => &search.source,
            (_, None) => return Line::default(),
        };
        let mut line = Line::from(Span::styled(format!("/{}", printable(typed.as_bytes())), scene.colours.matching()));
        if matches!(self.mode, Mode::Search(_)) {
            frame.set_cursor_position((area.x + (line.width() as u16).min(area.width.saturating_sub(1)), area.y));
        }
        line.push_span("  ");
        let shows_groups = self.views.current == View::Functions && self.views.functions.shows_groups();
        if let Some(search) = scene.search.filter(|search| search.typed_in != View::Source && !shows_groups) {
            line.push_span(format!("{} match  ", Units::of(scene.profile).percent(search.weight)));
        }
        line
    }

    fn draw_keys(&self, area: Rect, frame: &mut Frame<'_>, scene: Scene<'_>) {
        let mut line = self.search_line(area, frame, scene);
        if !self.message.is_empty() {
            let message = format!("{}  ", printable(self.message.as_bytes()));
            line.push_span(Span::styled(message, scene.colours.ink(Color::Yellow)));
        }
        let (mut keys, always): (Vec<_>, KeyHints) = match self.mode {
            Mode::Search(_) => (vec![("Enter", "keep"), ("Esc", "cancel")], &[]),
            Mode::Time(_) => (TIMING.into(), &[]),
            Mode::Pick(_) => (PICKING.into(), &[]),
            Mode::Command => (vec![("q", "quit and print it"), ("any other key", "close")], &[]),
            Mode::Help | Mode::Notes => (vec![("any key", "close")], &[]),
            Mode::Browse => (self.browsing_keys(), ALWAYS),
        };
        // The two blanks after the last hint need no room.
        let room = (usize::from(area.width) + 2).saturating_sub(line.width() + width_of(always));
        while width_of(&keys) > room {
            keys.pop();
        }
        for &(key, action) in keys.iter().chain(always) {
            line.extend([
                Span::styled(key, scene.colours.accent()),
                Span::styled(format!(" {action}  "), Style::new().dim()),
            ]);
        }
        frame.render_widget(line, area);
    }
}

fn width_of(hints: &[(&str, &str)]) -> usize {
    hints.iter().map(|(key, action)| key.width() + action.width() + 3).sum()
}

/// Returns the total, and what part of the whole the filters have left.
pub fn summary(profile: FilteredProfile<'_>) -> String {
    let units = Units::of(profile);
    let total = profile.total(NodeId::ROOT);
    let mut summary = units.amount(total.now);
    let metric = profile.live.metric(profile.filters.metric).map(|metric| printable(&metric.name));
    if let Some(metric) = metric.filter(|name| name != "weight" && !summary.ends_with(name)) {
        summary += &format!(" of {metric}");
    }
    let share = total.now.share_of(profile.unfiltered());
    if profile.is_diff() {
        summary += &format!(" ({})", units.change(total));
    } else if share < 0.9995 && !profile.unfiltered().is_zero() {
        summary += &format!(", {:.1}% of all", 100.0 * share);
    }
    summary
}

/// Lists all the filters but the metric, with the latest step last.
fn filters_line(scene: Scene<'_>) -> Line<'static> {
    let FilteredProfile { live, filters, .. } = scene.profile;
    let mut line = Line::default();
    let mut add = |what: &str, value: String| {
        line.push_span(Span::styled(format!(" {what} "), Style::new().dim()));
        line.push_span(Span::styled(format!("{value} "), scene.colours.accent()));
    };
    for &label in &filters.labels {
        let (key, value) = live.key_and_value(label);
        match thread_names(live).get(&label) {
            Some(name) => add("thread", format!("{} ({})", printable(name), printable(value))),
            None => add(&printable(key), printable(value)),
        }
    }
    if let Some(time) = &filters.time {
        add("time", format!("{} to {}", Nanos::new(time.start.into()), Nanos::new(time.end.into())));
    }
    for &(kind, function) in &filters.steps {
        add(kind.name(), fit(&printable(scene.name(function)), MAX_NAME_IN_FILTER));
    }
    if filters.is_bottom_up {
        add("stacks", "bottom-up".into());
    }
    line
}
