//! A list to pick a metric or a label from. Typing narrows it.

use std::cmp::Ordering;

use super::choice::Choice;
use super::store::{LabelId, Store};
use super::style::printable;
use crate::profile::{Id, MetricId, keys};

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
    pub fn of_metrics(store: &Store, choice: &Choice) -> Picker {
        let mut has_weight = vec![false; store.metrics.len()];
        store.samples.iter().for_each(|sample| has_weight[sample.metric.index()] = true);
        let others = (0..store.metrics.len()).filter(|&index| has_weight[index] && !store.metrics[index].is_chosen);
        let item = |id: Option<MetricId>| {
            let text = printable(&store.metric(id)?.name);
            Some(Item { pick: Pick::Metric(id), text, share: None, is_current: id == choice.metric })
        };
        let ids = [None].into_iter().chain(others.map(|index| Some(MetricId::from_index(index))));
        Picker { title: "Metric", items: ids.filter_map(item).collect(), typed: String::new(), cursor: 0 }
    }

    /// The shares are of the current metric and range of time.
    pub fn of_labels(store: &Store, choice: &Choice) -> Picker {
        let (mut by_set, mut by_label) = (vec![0.0; store.label_sets.len()], vec![0.0; store.labels.len()]);
        for (sample, weight) in (Choice { labels: Vec::new(), ..choice.clone() }).samples(store) {
            by_set[sample.labels.index()] += weight;
        }
        for (set, weight) in store.label_sets.iter().zip(&by_set) {
            set.iter().for_each(|label| by_label[label.index()] += weight);
        }
        // `--where` could not name a key with an equals sign in it.
        let can_be_named = |key: &[u8]| !key.is_empty() && !key.contains(&b'=') && !key.ends_with(b"!");
        let is_offered = |&label: &LabelId| {
            can_be_named(store.key_and_value(label).0)
                && (by_label[label.index()] > 0.0 || choice.labels.contains(&label))
        };
        let mut labels = Vec::from_iter(store.labels.ids().filter(is_offered));
        labels.sort_by(|&a, &b| by_key(store, a, b).then(by_label[b.index()].total_cmp(&by_label[a.index()])));
        let whole: f64 = by_set.iter().sum();
        let item = |label: LabelId| {
            let (key, value) = store.key_and_value(label);
            let (text, share) =
                (printable(&[key, b"=", value].concat()), Some(by_label[label.index()] / whole.max(f64::MIN_POSITIVE)));
            Item { pick: Pick::Label(label), text, share, is_current: choice.labels.contains(&label) }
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

/// Names and tags come before the keys that only number things.
fn by_key(store: &Store, a: LabelId, b: LabelId) -> Ordering {
    let rank = |label| {
        let key = store.key_and_value(label).0;
        (
            [keys::PROCESS, keys::PID, keys::TID, keys::CPU].iter().position(|&late| late == key),
            key != keys::THREAD,
            key,
        )
    };
    rank(a).cmp(&rank(b))
}
