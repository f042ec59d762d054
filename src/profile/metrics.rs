//! The things that a recording measures: perf's events, pprof's sample types, a table's columns.

use ahash::RandomState;
use indexmap::IndexSet;

use super::{Id, Unit, id_type};
use crate::io::{Result, limits};

id_type!(pub MetricId);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Metric {
    pub name: Vec<u8>,
    pub unit: Option<Unit>,
    /// Its values are the run's weights.
    pub is_chosen: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum MetricNeed {
    None,
    /// A fault in its values is passed over.
    Optional,
    /// Its values are the run's weights.
    #[default]
    Chosen,
}

/// What a reader gets for a metric that it declares.
#[derive(Clone, Copy, Default)]
pub struct DeclaredMetric {
    pub id: MetricId,
    pub need: MetricNeed,
}

impl DeclaredMetric {
    pub fn is_needed(self) -> bool {
        self.need != MetricNeed::None
    }

    pub fn is_chosen(self) -> bool {
        self.need == MetricNeed::Chosen
    }
}

#[derive(Default)]
pub struct Metrics(IndexSet<Metric, RandomState>);

impl Metrics {
    pub fn intern(&mut self, metric: Metric) -> Result<MetricId> {
        limits::TABLE_ENTRIES.intern(&mut self.0, &metric).map(MetricId::from_index)
    }

    /// The name of the chosen metric, unless it has none to speak of or the inputs differ in it.
    pub fn chosen_name(&self) -> Option<&[u8]> {
        let mut names = self.0.iter().filter(|metric| metric.is_chosen).map(|metric| &metric.name[..]);
        names.next().filter(|&name| name != b"weight" && names.next().is_none())
    }

    /// As first seen.
    pub fn iter(&self) -> impl Iterator<Item = (MetricId, &Metric)> {
        self.0.iter().enumerate().map(|(index, metric)| (MetricId::from_index(index), metric))
    }
}
