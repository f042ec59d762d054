//! Chooses which of an input's metrics gives the weights. The choice holds for the whole run, and the inputs' units
//! must agree.

use bstr::ByteSlice;
use indexmap::IndexMap;

use crate::io::text::listed;
use crate::io::{Advice, Error, Log, Message, Position, Result};
use crate::profile::{DeclaredMetric, Metric, MetricNeed, Metrics, Unit};

/// A metric that an input has.
pub struct MetricOffer<'a> {
    pub name: &'a [u8],
    /// Another name that `--metric` may use.
    pub alias: Option<&'a [u8]>,
    pub unit: Option<Unit>,
}

impl<'a> MetricOffer<'a> {
    pub fn new(name: &'a (impl AsRef<[u8]> + ?Sized), unit: Option<Unit>) -> MetricOffer<'a> {
        MetricOffer { name: name.as_ref(), alias: None, unit }
    }

    fn is_named(&self, name: &[u8]) -> bool {
        self.name == name || self.alias == Some(name)
    }
}

#[derive(Default)]
pub struct MetricChoice {
    wanted: Option<String>,
    takes_all: bool,
    /// Without `--metric`, this holds the metric that the first input of each format chose.
    defaults: IndexMap<&'static str, Vec<u8>>,
    unit: Option<Unit>,
    format: &'static str,
    /// The current input's metrics, under the names that messages use, each with whether it was chosen.
    offered: IndexMap<Vec<u8>, bool>,
}

impl MetricChoice {
    pub(super) fn new(wanted: Option<String>, takes_all: bool) -> MetricChoice {
        MetricChoice { wanted, takes_all, ..MetricChoice::default() }
    }

    pub(super) fn begin_input(&mut self, format: &'static str) {
        self.format = format;
        self.offered.clear();
    }

    /// Returns the unit of all the weights so far.
    pub(super) fn unit(&self) -> Option<&Unit> {
        self.unit.as_ref()
    }

    /// Returns whether a metric of this name will be needed, if the input has it. `None` means only if it is the
    /// input's default.
    pub fn will_need(&self, name: &str) -> Option<MetricNeed> {
        let is_chosen = match &self.wanted {
            Some(wanted) => wanted == name,
            None => self.defaults.values().any(|earlier| earlier == name.as_bytes()),
        };
        (is_chosen || !self.takes_only_default()).then(|| self.need(is_chosen))
    }

    /// Returns whether a metric that is never the default will be needed, if the input has it.
    pub fn will_need_derived(&self, name: &str) -> MetricNeed {
        self.need(self.wanted.as_deref() == Some(name))
    }

    pub fn takes_only_default(&self) -> bool {
        self.wanted.is_none() && !self.takes_all
    }

    fn need(&self, is_chosen: bool) -> MetricNeed {
        match is_chosen {
            true => MetricNeed::Chosen,
            false if self.takes_all => MetricNeed::Optional,
            false => MetricNeed::None,
        }
    }

    /// Registers the metrics of an input that lists them. Returns those that are needed, each with its index in
    /// `offers`.
    pub fn register_all(
        &mut self,
        metrics: &mut Metrics,
        offers: &[MetricOffer<'_>],
        default: usize,
    ) -> Result<Vec<(usize, DeclaredMetric)>> {
        let find = |name: &[u8]| offers.iter().position(|offer| offer.is_named(name));
        let chosen = match &self.wanted {
            Some(wanted) => {
                find(wanted.as_bytes()).ok_or_else(|| no_metric(wanted, offers.iter().map(|offer| offer.name)))?
            }
            None => self.defaults.values().find_map(|earlier| find(earlier)).unwrap_or(default),
        };
        self.defaults.entry(self.format).or_insert_with(|| offers[chosen].name.to_vec());
        let mut needed = Vec::new();
        for (index, offer) in offers.iter().enumerate() {
            let name = if index == chosen { offer.name } else { offer.alias.unwrap_or(offer.name) };
            *self.offered.entry(name.to_vec()).or_default() |= index == chosen;
            let metric = self.add(metrics, offer, index == chosen)?;
            needed.extend(metric.is_needed().then_some((index, metric)));
        }
        Ok(needed)
    }

    /// Registers a metric that has come up among an input's samples. The first such metric is the default. `is_named`
    /// tells whether a `--metric` names this one.
    pub fn register(
        &mut self,
        metrics: &mut Metrics,
        offer: MetricOffer<'_>,
        is_named: impl Fn(&[u8]) -> bool,
    ) -> Result<DeclaredMetric> {
        let is_chosen = match &self.wanted {
            Some(wanted) => is_named(wanted.as_bytes()),
            None => self.defaults.entry(self.format).or_insert_with(|| offer.name.to_vec()) == offer.name,
        };
        *self.offered.entry(offer.name.to_vec()).or_default() |= is_chosen;
        self.add(metrics, &offer, is_chosen)
    }

    /// Registers a metric that is chosen only by its name.
    pub fn register_derived(&mut self, metrics: &mut Metrics, offer: &MetricOffer<'_>) -> Result<DeclaredMetric> {
        let is_chosen = self.wanted.as_ref().is_some_and(|wanted| offer.is_named(wanted.as_bytes()));
        *self.offered.entry(offer.name.to_vec()).or_default() |= is_chosen;
        self.add(metrics, offer, is_chosen)
    }

    pub fn add(&mut self, metrics: &mut Metrics, offer: &MetricOffer<'_>, is_chosen: bool) -> Result<DeclaredMetric> {
        if is_chosen && let Some(unit) = &offer.unit {
            let known = self.unit.get_or_insert_with(|| unit.clone());
            if known != unit {
                let error = Error::failed(format!("the weights are {unit}, but earlier ones are {known}"));
                return Err(error.advise(Advice::PickCommonMetric));
            }
        }
        let id = metrics.intern(Metric { name: offer.name.to_vec(), unit: offer.unit.clone(), is_chosen })?;
        Ok(DeclaredMetric { id, need: self.need(is_chosen) })
    }

    /// Whether `--metric` was given, and the current input had no choice to make.
    pub(super) fn is_flag_unused(&self) -> bool {
        self.wanted.is_some() && self.offered.is_empty()
    }

    /// Notes which metric was chosen by default, or refuses a `--metric` that the input never had.
    pub(super) fn end_input(&self, log: &mut Log) -> Result<()> {
        let names = |taken: bool| self.offered.iter().filter(move |(_, is)| **is == taken).map(|(name, _)| name);
        let chosen = listed(names(true));
        let others = listed(names(false));
        let note = match (&self.wanted, self.defaults.get(self.format)) {
            _ if others.is_empty() => return Ok(()),
            (Some(wanted), _) if chosen.is_empty() => return Err(no_metric(wanted, names(false))),
            (Some(_), _) => return Ok(()),
            (None, Some(earlier)) if chosen.is_empty() => {
                let earlier = earlier.as_bstr();
                format!("the weights are {earlier}, and this input has none")
            }
            (None, _) => format!("the weights are {chosen}"),
        };
        log.note_at(Position::Whole, Message::from(note).advise(Advice::PickMetric(others)));
        Ok(())
    }
}

fn no_metric<T: AsRef<[u8]>>(wanted: &str, choices: impl IntoIterator<Item = T>) -> Error {
    Error::failed(format!("there is no metric or event `{wanted}`; this input has {}", listed(choices)))
}
