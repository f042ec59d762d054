//! The lines at the bottom: all about the chosen frame, and the keys that matter now.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::Units;
use crate::analysis::picked_tree::Amount;
use crate::profile::{Id, NodeId, Samples};
use crate::report::Theme;
use crate::symbol::basename;
use crate::view::app::{App, Mode, View};
use crate::view::style::printable;

const MAX_NAME_LINES: usize = 4;

type Keys = &'static [(&'static str, &'static str)];
const ALWAYS: Keys = &[("?", "keys"), ("q", "quit")];
const IN_GRAPH: Keys = &[("Tab", "view"), ("Enter", "zoom"), ("Esc", "back")];
const IN_FUNCTIONS: Keys = &[("Tab", "view"), ("Enter", "calls"), ("g", "top"), ("s", "sort")];
const IN_CALLS: Keys = &[("Tab", "view"), ("Enter", "follow"), ("Esc", "back")];
const BROWSING: Keys = &[
    ("/", "search"),
    ("w", "where"),
    ("t", "time"),
    ("r", "reverse"),
    ("m", "metric"),
    ("f", "focus"),
    ("x", "hide"),
    ("i", "ignore"),
    ("u", "undo"),
];
const TIMING: Keys =
    &[("←→", "move"), ("Tab", "jump"), ("↑↓", "resize"), ("Enter", "keep"), ("a", "all"), ("Esc", "cancel")];
const PICKING: Keys = &[("↑↓", "move"), ("Enter", "pick or drop"), ("letters", "narrow"), ("Esc", "cancel")];

impl App {
    pub(super) fn status(&self, units: &Units, width: u16, samples: &Samples) -> Vec<Line<'static>> {
        let (function, node, [own, total]) = match (self.view, self.chosen()) {
            (View::Flame, _) => {
                let chosen = &self.boxes[self.cursor];
                (chosen.function, chosen.node, [chosen.own, chosen.total])
            }
            (_, Some(function)) => {
                let nodes = self.graph.nodes().filter(|&node| self.graph.function(node) == function);
                let hottest = nodes.max_by(|&a, &b| self.graph.own(a).now.total_cmp(&self.graph.own(b).now));
                (function, hottest.unwrap_or(NodeId::ROOT), self.sums_of(function))
            }
            (_, None) => return vec![Line::default(); 2],
        };
        let mut figures = Line::default();
        for (name, amount) in [("self ", own), ("total ", total)] {
            figures.extend([Span::styled(name, Style::new().dim()), figure(amount, units, samples).into()]);
        }
        let parts = samples.frames.parts(samples.described[node.index()]);
        let line = parts.line.filter(|&line| line > 0).map_or(String::new(), |line| format!(":{line}"));
        let position = parts.file.map_or(Vec::new(), |file| [file, line.as_bytes()].concat());
        for place in
            [basename(parts.module.unwrap_or_default()), &position].into_iter().filter(|place| !place.is_empty())
        {
            let room = usize::from(width).saturating_sub(figures.width()).max(8);
            let place = printable(&Theme::default().shorten(place, room));
            figures.push_span(Span::styled(format!("{place}  "), self.colours.ink(Color::Green)));
        }
        let name = wrapped(samples.name(function), width.max(2).into());
        name.into_iter().map(|part| Line::styled(part, Style::new().bold())).chain([figures]).collect()
    }

    pub(super) fn draw_keys(&self, area: Rect, units: &Units, frame: &mut Frame<'_>) {
        let mut line = Line::default();
        let typed = match (&self.mode, &self.search) {
            (Mode::Search(typed), _) => Some(typed),
            (_, search) => search.as_ref().map(|search| &search.source),
        };
        line.extend(
            typed.map(|typed| Span::styled(format!("/{}", printable(typed.as_bytes())), self.colours.matching())),
        );
        if matches!(self.mode, Mode::Search(_)) {
            frame.set_cursor_position((area.x + (line.width() as u16).min(area.width.saturating_sub(1)), area.y));
        }
        line.extend(typed.map(|_| Span::raw("  ")));
        line.extend(self.search.iter().map(|search| Span::raw(format!("{} match  ", units.percent(search.weight)))));
        if !self.message.is_empty() {
            line.push_span(Span::styled(
                format!("{}  ", printable(self.message.as_bytes())),
                self.colours.ink(Color::Yellow),
            ));
        }
        let next: Keys = if self.search.is_some() { &[("n", "next")] } else { &[] };
        let (keys, last): (Vec<_>, Keys) = match self.mode {
            Mode::Search(_) => (vec![("Enter", "keep"), ("Esc", "cancel")], &[]),
            Mode::Time(_) => (TIMING.into(), &[]),
            Mode::Pick(_) => (PICKING.into(), &[]),
            Mode::Help | Mode::Notes => (vec![("any key", "close")], &[]),
            Mode::Browse => ([next, [IN_GRAPH, IN_FUNCTIONS, IN_CALLS][self.view as usize], BROWSING].concat(), ALWAYS),
        };
        let width = |(key, action): &(&str, &str)| key.width() + action.width() + 3;
        let mut room =
            (usize::from(area.width) + 2).saturating_sub(line.width() + last.iter().map(width).sum::<usize>());
        let fitting = keys.into_iter().take_while(|key| room.checked_sub(width(key)).map(|left| room = left).is_some());
        for (key, action) in fitting.chain(last.iter().copied()) {
            line.extend([
                Span::styled(key, self.colours.accent()),
                Span::styled(format!(" {action}  "), Style::new().dim()),
            ]);
        }
        frame.render_widget(line, area);
    }
}

fn figure(amount: Amount, units: &Units, samples: &Samples) -> String {
    let beside = if samples.settings.is_diff { units.change(amount) } else { units.percent(amount.now) };
    format!("{} ({beside})  ", units.short(amount.now))
}

/// A name in lines of `width`. One that is too long even for those loses its middle.
fn wrapped(name: &[u8], width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let mut line = String::new();
    let mut used = 0;
    for character in printable(&Theme::default().shorten(name, MAX_NAME_LINES * (width - 1).max(2))).chars() {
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
