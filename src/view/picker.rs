//! A list to pick a metric or a label from. Typing narrows it.

use std::cmp::Ordering;

use ahash::{HashMap, HashSet};

use crate::analysis::picks::Picks;
use crate::io::text::{counted, printable};
use crate::profile::{Id, LabelId, LiveProfile, MetricId, keys};

#[derive(Clone, Copy)]
pub enum Pick {
    Metric(Option<MetricId>),
    Label(LabelId),
}

pub struct Item {
    pub pick: Pick,
    pub text: String,
    /// For a label: its part of the weight.
    pub share: Option<f64>,
    pub is_current: bool,
}

pub struct Picker {
    pub title: &'static str,
    items: Vec<Item>,
    pub typed: String,
    pub cursor: usize,
}

impl Picker {
    pub fn of_metrics(profile: &LiveProfile, picks: &Picks) -> Picker {
        let mut has_weight = vec![false; profile.metrics.len()];
        profile.samples.rows().iter().for_each(|sample| has_weight[sample.metric.index()] = true);
        let others = (0..profile.metrics.len()).filter(|&index| has_weight[index] && !profile.metrics[index].is_chosen);
        let item = |id: Option<MetricId>| {
            let text = printable(&profile.metric(id)?.name);
            Some(Item { pick: Pick::Metric(id), text, share: None, is_current: id == picks.metric })
        };
        let ids = [None].into_iter().chain(others.map(|index| Some(MetricId::from_index(index))));
        Picker { title: "Metric", items: ids.filter_map(item).collect(), typed: String::new(), cursor: 0 }
    }

    /// Each thread stands once, by its id. The shares are of the current metric and range of time.
    pub fn of_labels(profile: &LiveProfile, picks: &Picks) -> Picker {
        let mut by_set = vec![0.0; profile.label_sets.len()];
        for (sample, weight) in (Picks { labels: Vec::new(), ..picks.clone() }).samples(profile) {
            by_set[sample.labels.index()] += weight;
        }
        let mut by_label = vec![0.0; profile.labels.len()];
        let mut threads = vec![HashSet::<LabelId>::default(); profile.labels.len()];
        for (set, &weight) in profile.label_sets.iter().zip(&by_set).filter(|&(_, &weight)| weight > 0.0) {
            for label in set {
                by_label[label.index()] += weight;
                threads[label.index()].extend(with_key(profile, set, keys::TID));
            }
        }
        let whole: f64 = by_set.iter().sum();
        let is_offered = |&label: &LabelId| {
            let key = profile.key_and_value(label).0;
            // `--where` could not name a key with an equals sign in it.
            let can_be_named = !key.is_empty() && !key.contains(&b'=') && !key.ends_with(b"!");
            let is_one_thread = [keys::THREAD, keys::PROCESS, keys::PID].contains(&key)
                && threads[label.index()].len() == 1
                && threads[label.index()].iter().all(|thread| by_label[thread.index()] == by_label[label.index()]);
            can_be_named && (by_label[label.index()] > 0.0 && !is_one_thread || picks.labels.contains(&label))
        };
        let mut labels = Vec::from_iter((0..profile.labels.len()).map(LabelId::from_index).filter(is_offered));
        labels.sort_by(|&a, &b| by_key(profile, a, b).then(by_label[b.index()].total_cmp(&by_label[a.index()])));
        let names = thread_names(profile);
        let item = |label: LabelId| {
            let (key, value) = profile.key_and_value(label);
            let text = match (names.get(&label), threads[label.index()].len()) {
                (Some(name), _) => format!("{} ({})", printable(name), printable(value)),
                (None, 0 | 1) => printable(&[key, b"=", value].concat()),
                (None, count) => format!("{}={}, {}", printable(key), printable(value), counted(count, "thread")),
            };
            let share = Some(by_label[label.index()] / whole.max(f64::MIN_POSITIVE));
            Item { pick: Pick::Label(label), text, share, is_current: picks.labels.contains(&label) }
        };
        Picker { title: "Where", items: labels.into_iter().map(item).collect(), typed: String::new(), cursor: 0 }
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    pub fn shown(&self) -> Vec<&Item> {
        let typed = self.typed.to_lowercase();
        self.items.iter().filter(|item| item.text.to_lowercase().contains(&typed)).collect()
    }
}

fn with_key(profile: &LiveProfile, set: &[LabelId], key: &[u8]) -> Option<LabelId> {
    set.iter().copied().find(|&label| profile.key_and_value(label).0 == key)
}

/// By the label of a thread's id: its latest name.
pub fn thread_names(profile: &LiveProfile) -> HashMap<LabelId, &[u8]> {
    let named = |set: &Vec<LabelId>| {
        let name = with_key(profile, set, keys::THREAD).or_else(|| with_key(profile, set, keys::PROCESS))?;
        Some((with_key(profile, set, keys::TID)?, profile.key_and_value(name).1))
    };
    profile.label_sets.iter().filter_map(named).collect()
}

/// Threads come first, and tags before the keys that only number things.
fn by_key(profile: &LiveProfile, a: LabelId, b: LabelId) -> Ordering {
    let rank = |label| {
        let key = profile.key_and_value(label).0;
        let late = [keys::PROCESS, keys::PID, keys::CPU].iter().position(|&late| late == key);
        (late, key != keys::TID, key != keys::THREAD, key)
    };
    rank(a).cmp(&rank(b))
}
