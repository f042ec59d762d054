//! The list from which the user picks a metric or a label. Typing narrows it.

use std::cmp::Ordering;

use ahash::{HashMap, HashSet};
use ratatui::Frame;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::{Position, Rect};
use ratatui::style::Color;
use ratatui::text::{Line, Span, Text};

use super::popups::open_popup;
use super::style::Colours;
use super::table::scrolled;
use crate::analysis::filtered::ViewFilters;
use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{counted, printable};
use crate::profile::{Id, IdVec, LabelId, LiveProfile, MetricId, Weight, keys};
use crate::report::{Theme, bar_text};

#[derive(Clone, Copy)]
pub enum Pick {
    Metric(Option<MetricId>),
    Label(LabelId),
}

pub struct Item {
    pub pick: Pick,
    pub text: String,
    /// The share of the weight that has this label. A metric has none.
    pub share: Option<f64>,
    pub is_current: bool,
}

pub struct Picker {
    title: &'static str,
    items: Vec<Item>,
    typed: String,
    cursor: usize,
    /// Where the list was last drawn, and its first item on the screen.
    area: Rect,
    first_shown: usize,
}

impl Picker {
    fn new(title: &'static str, items: Vec<Item>) -> Picker {
        Picker { title, items, typed: String::new(), cursor: 0, area: Rect::ZERO, first_shown: 0 }
    }

    pub fn of_metrics(profile: &LiveProfile, filters: &ViewFilters) -> Picker {
        let mut has_weight = vec![false; profile.metrics.len()];
        profile.samples.rows().iter().for_each(|sample| has_weight[sample.metric.index()] = true);
        let others = (0..profile.metrics.len()).filter(|&index| has_weight[index] && !profile.metrics[index].is_chosen);
        let item = |id: Option<MetricId>| {
            let text = printable(&profile.metric(id)?.name);
            Some(Item { pick: Pick::Metric(id), text, share: None, is_current: id == filters.metric })
        };
        let ids = [None].into_iter().chain(others.map(|index| Some(MetricId::from_index(index))));
        Picker::new("Metric", ids.filter_map(item).collect())
    }

    /// Lists the labels, with each thread once, by its id. The shares are of the current metric and range of time.
    pub fn of_labels(profile: &LiveProfile, filters: &ViewFilters) -> Result<Picker> {
        let mut by_set = IdVec::filled(&TABLE_ENTRIES, profile.label_sets.len(), Weight::ZERO)?;
        for sample in (ViewFilters { labels: Vec::new(), ..filters.clone() }).samples(profile) {
            by_set[sample.labels] += filters.weight_of(sample)?;
        }
        let mut whole = Weight::ZERO;
        let mut by_label = IdVec::filled(&TABLE_ENTRIES, profile.labels.len(), Weight::ZERO)?;
        let mut threads = IdVec::filled(&TABLE_ENTRIES, profile.labels.len(), HashSet::<LabelId>::default())?;
        for (set, (_, &weight)) in
            profile.label_sets.iter().zip(by_set.iter()).filter(|(_, (_, weight))| !weight.is_zero())
        {
            whole += weight;
            for &label in set {
                by_label[label] += weight;
                threads[label].extend(with_key(profile, set, keys::TID));
            }
        }

        let is_offered = |&label: &LabelId| {
            let key = profile.key_and_value(label).0;
            // `--where` could not name a key with an equals sign in it.
            let can_be_named = !key.is_empty() && !key.contains(&b'=') && !key.ends_with(b"!");
            let is_one_thread = [keys::THREAD, keys::PROCESS, keys::PID].contains(&key)
                && threads[label].len() == 1
                && threads[label].iter().all(|&thread| by_label[thread] == by_label[label]);
            can_be_named && (!by_label[label].is_zero() && !is_one_thread || filters.labels.contains(&label))
        };
        let mut labels = Vec::from_iter((0..profile.labels.len()).map(LabelId::from_index).filter(is_offered));
        labels.sort_by(|&a, &b| by_key(profile, a, b).then(by_label[b].cmp(&by_label[a])));
        let names = thread_names(profile);
        let item = |label: LabelId| {
            let (key, value) = profile.key_and_value(label);
            let text = match (names.get(&label), threads[label].len()) {
                (Some(name), _) => format!("{} ({})", printable(name), printable(value)),
                (None, 0 | 1) => printable(&[key, b"=", value].concat()),
                (None, count) => format!("{}={}, {}", printable(key), printable(value), counted(count, "thread")),
            };
            let share = Some(by_label[label].share_of(whole));
            Item { pick: Pick::Label(label), text, share, is_current: filters.labels.contains(&label) }
        };
        Ok(Picker::new("Where", labels.into_iter().map(item).collect()))
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn current(&self) -> Option<Pick> {
        self.shown().get(self.cursor).map(|item| item.pick)
    }

    pub fn item_at(&self, at: Position) -> Option<Pick> {
        let index = self.area.contains(at).then(|| self.first_shown + usize::from(at.y - self.area.y))?;
        self.shown().get(index).map(|item| item.pick)
    }

    pub fn move_down(&mut self, steps: isize) {
        self.cursor = self.cursor.saturating_add_signed(steps).min(self.shown().len().saturating_sub(1));
    }

    pub fn press(&mut self, key: KeyCode) {
        let page = self.area.height as isize;
        match key {
            KeyCode::Up => self.move_down(-1),
            KeyCode::Down | KeyCode::Tab => self.move_down(1),
            KeyCode::PageUp => self.move_down(-page),
            KeyCode::PageDown => self.move_down(page),
            KeyCode::Backspace => _ = self.typed.pop(),
            KeyCode::Char(letter) => {
                self.typed.push(letter);
                self.cursor = 0;
            }
            _ => {}
        }
    }

    pub fn draw(&mut self, colours: Colours, frame: &mut Frame<'_>) {
        let title = format!("{} {}", self.title, printable(self.typed.as_bytes()));
        self.area = open_popup(title.trim_end(), self.len(), colours, frame);
        self.first_shown = scrolled(self.first_shown, self.cursor, self.area.height.into());
        let shown = self.shown().into_iter().enumerate().skip(self.first_shown).take(self.area.height.into());
        let lines = shown.map(|(index, item)| {
            let mut line = Line::from(if item.is_current { "● " } else { "  " });
            if let Some(share) = item.share {
                let bar = format!(" {} ", bar_text(share.min(1.0), Theme::default()));
                line.extend([format!("{:5.1}%", 100.0 * share).into(), Span::styled(bar, colours.ink(Color::Red))]);
            }
            line.push_span(item.text.as_str());
            if index == self.cursor { line.style(colours.cursor()) } else { line }
        });
        frame.render_widget(Text::from_iter(lines), self.area);
    }

    /// Returns the items that hold what has been typed.
    fn shown(&self) -> Vec<&Item> {
        let typed = self.typed.to_lowercase();
        self.items.iter().filter(|item| item.text.to_lowercase().contains(&typed)).collect()
    }
}

fn with_key(profile: &LiveProfile, set: &[LabelId], key: &[u8]) -> Option<LabelId> {
    set.iter().copied().find(|&label| profile.key_and_value(label).0 == key)
}

/// Returns the latest name of each thread, by the label of its id.
pub fn thread_names(profile: &LiveProfile) -> HashMap<LabelId, &[u8]> {
    let named = |set: &Vec<LabelId>| {
        let name = with_key(profile, set, keys::THREAD).or_else(|| with_key(profile, set, keys::PROCESS))?;
        Some((with_key(profile, set, keys::TID)?, profile.key_and_value(name).1))
    };
    profile.label_sets.iter().filter_map(named).collect()
}

/// Orders labels by their key: threads first, then tags, and last the keys of processes and CPUs.
fn by_key(profile: &LiveProfile, a: LabelId, b: LabelId) -> Ordering {
    let rank = |label| {
        let key = profile.key_and_value(label).0;
        let late = [keys::PROCESS, keys::PID, keys::CPU].iter().position(|&late| late == key);
        (late, key != keys::TID, key != keys::THREAD, key)
    };
    rank(a).cmp(&rank(b))
}
