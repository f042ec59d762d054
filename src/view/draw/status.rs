//! The lines at the bottom: all about the chosen frame, and the keys that matter now.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::{Units, in_lines};
use crate::analysis::picked_tree::Amount;
use crate::io::text::printable;
use crate::profile::{LiveProfile, NodeId};
use crate::report::Theme;
use crate::symbol::basename;
use crate::view::app::App;
use crate::view::state::{Mode, Subject, View};

const MAX_NAME_LINES: usize = 4;
const MIN_PLACE_WIDTH: usize = 8;

type Keys = &'static [(&'static str, &'static str)];
const ALWAYS: Keys = &[("?", "keys"), ("q", "quit")];
const IN_GRAPH: Keys = &[("Enter", "zoom"), ("Esc", "back")];
const IN_FUNCTIONS: Keys = &[("Enter", "calls"), ("/", "narrow"), ("s", "sort"), ("b", "by file")];
const IN_GROUPS: Keys = &[("Enter", "functions"), ("b", "regroup"), ("/", "narrow"), ("s", "sort")];
const IN_CALLS: Keys = &[("Enter", "follow"), ("Esc", "back")];
const IN_SOURCE: Keys = &[("Enter", "callee"), ("Esc", "back"), ("n", "next hot line")];
const BROWSING: Keys = &[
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
const TIMING: Keys =
    &[("←→", "move"), ("Tab", "jump"), ("↑↓", "resize"), ("Enter", "keep"), ("a", "all"), ("Esc", "cancel")];
const PICKING: Keys = &[("↑↓", "move"), ("Enter", "pick or drop"), ("letters", "narrow"), ("Esc", "cancel")];

impl App {
    pub(super) fn status(&self, units: &Units, width: u16, profile: &LiveProfile) -> Vec<Line<'static>> {
        let width = usize::from(width.max(2));
        let (name, node, [own, total]) = match (self.view, self.subject()) {
            (View::Flame, _) => {
                let chosen = &self.boxes[self.cursor];
                (profile.name(chosen.function), chosen.node, [chosen.own, chosen.total])
            }
            (_, Some(Subject::Function(function))) => {
                let nodes = self.graph.nodes().filter(|&node| self.graph.function(node) == function);
                let hottest = nodes.max_by(|&a, &b| self.graph.own(a).now.total_cmp(&self.graph.own(b).now));
                (profile.name(function), hottest.unwrap_or(NodeId::ROOT), self.sums_of(function))
            }
            (_, Some(group)) => {
                let row = self.rows[self.row];
                (self.name_of(group, profile), NodeId::ROOT, [row.own, row.total])
            }
            (_, None) => return vec![Line::default(); 2],
        };
        let mut figures = Line::default();
        for (name, amount) in [("self ", own), ("total ", total)] {
            figures.extend([Span::styled(name, Style::new().dim()), figure(amount, units, profile).into()]);
        }
        self.add_places(node, width, &mut figures, profile);
        // A name that is too long even for these lines loses its middle.
        let name = printable(&Theme::default().shorten(name, MAX_NAME_LINES * (width - 1).max(2)));
        let name = in_lines(&name, width).into_iter().map(|part| Line::styled(part, Style::new().bold()));
        let of_line = if self.view == View::Source { self.source_status(width, profile) } else { Vec::new() };
        of_line.into_iter().chain(name).chain([figures]).collect()
    }

    /// Adds the function's hottest line, or else its file; and its module, if there is room.
    fn add_places(&self, node: NodeId, width: usize, line: &mut Line<'static>, profile: &LiveProfile) {
        let parts = profile.parts(node);
        let mut position = parts.file.unwrap_or_default().to_vec();
        if let Some(listing) = self.lines.listings.first() {
            let number = listing.lines[listing.hottest()].number;
            position = [basename(listing.file(&profile.frames)), format!(":{number}").as_bytes()].concat();
            line.push_span(Span::styled("hottest ", Style::new().dim()));
        }
        for place in [&position, basename(parts.module.unwrap_or_default())] {
            let room = width.saturating_sub(line.width());
            if !place.is_empty() && room >= MIN_PLACE_WIDTH {
                let place = printable(&Theme::default().shorten(place, room));
                line.push_span(Span::styled(format!("{place}  "), self.colours.ink(Color::Green)));
            }
        }
    }

    /// The most useful first, each once.
    fn browsing_keys(&self) -> Vec<(&'static str, &'static str)> {
        let mut keys = Vec::from_iter(self.search.as_ref().map(|_| ("n", "next")));
        keys.push(("Tab", "view"));
        keys.extend((self.lines.has_any && self.view != View::Source).then_some(("4", "source")));
        let of_view = match self.view {
            View::Flame => IN_GRAPH,
            View::Functions if self.shown_groups().is_some() => IN_GROUPS,
            View::Functions => IN_FUNCTIONS,
            View::Calls => IN_CALLS,
            View::Source => IN_SOURCE,
        };
        for &(key, action) in of_view.iter().chain(BROWSING) {
            if keys.iter().all(|&(earlier, _)| earlier != key) {
                keys.push((key, action));
            }
        }
        keys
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
        let of_functions =
            self.search.iter().filter(|search| search.typed_in != View::Source && self.shown_groups().is_none());
        line.extend(of_functions.map(|search| Span::raw(format!("{} match  ", units.percent(search.weight)))));
        if !self.message.is_empty() {
            line.push_span(Span::styled(
                format!("{}  ", printable(self.message.as_bytes())),
                self.colours.ink(Color::Yellow),
            ));
        }
        let (keys, last): (Vec<_>, Keys) = match self.mode {
            Mode::Search(_) => (vec![("Enter", "keep"), ("Esc", "cancel")], &[]),
            Mode::Time(_) => (TIMING.into(), &[]),
            Mode::Pick(_) => (PICKING.into(), &[]),
            Mode::Command => (vec![("q", "quit and print it"), ("any other key", "close")], &[]),
            Mode::Help | Mode::Notes => (vec![("any key", "close")], &[]),
            Mode::Browse => (self.browsing_keys(), ALWAYS),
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

fn figure(amount: Amount, units: &Units, profile: &LiveProfile) -> String {
    let beside = if profile.settings.is_diff { units.change(amount) } else { units.percent(amount.now) };
    format!("{} ({beside})  ", units.short(amount.now))
}
