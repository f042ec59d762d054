//! The part that Caliper's two formats share: summing values by stack, MPI rank and column, and emitting them.

use std::collections::BTreeSet;
use std::ops::Range;

use ahash::HashMap;
use bstr::ByteSlice;

use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{grouped, parse_number};
use crate::io::{Error, Position, Result};
use crate::profile::{Children, DeclaredMetric, NodeId, NumberError, Sample, Tally, Tree, Unit, Weight, keys};
use crate::read::common::replay::Replay;
use crate::read::emit::Emitter;
use crate::transform::{MetricOffer, RankChoice};

pub const RANK_COLUMN: &[u8] = b"mpi.rank";
pub const CALL_PATH_COLUMN: &[u8] = b"source.function#callpath.address";
pub const FUNCTION_COLUMN: &[u8] = b"source.function#cali.sampler.pc";

/// The kinds of stack that a row can have, from the least informative to the most.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum StackSource {
    #[default]
    Function,
    Regions,
    CallPath,
}

/// The stack and the rank that a row's values belong to.
#[derive(Clone, Copy)]
pub struct RowKey {
    pub stack: NodeId,
    pub source: StackSource,
    pub rank: u64,
    /// Whether the row is a step of Spot's time series, instead of a part of the region tree.
    pub is_time_series: bool,
}

/// Returns the most informative of a row's stacks.
pub fn best_stack(
    call_path: Option<NodeId>,
    regions: Option<NodeId>,
    function: Option<NodeId>,
) -> (NodeId, StackSource) {
    let stacks =
        [(call_path, StackSource::CallPath), (regions, StackSource::Regions), (function, StackSource::Function)];
    stacks
        .into_iter()
        .find_map(|(stack, source)| Some((stack?, source)))
        .unwrap_or((NodeId::ROOT, StackSource::default()))
}

/// Tells whether an attribute with this value marks a row of the time series.
pub fn marks_time_series(attribute: &[u8], value: &[u8]) -> bool {
    attribute.ends_with(b"channel") && value == b"timeseries"
}

#[derive(Clone, Default)]
pub struct Metric {
    pub name: Vec<u8>,
    pub alias: Option<Vec<u8>>,
    pub unit: Option<Vec<u8>>,
    /// The sum of the values for each stack and rank.
    sums: HashMap<(NodeId, u64), Weight>,
    /// The most informative kind of stack so far. Rows of other kinds count as having no stack, so that the kinds do
    /// not mix.
    source: StackSource,
    /// The number of values that are negative or are not numbers.
    unreadable: u64,
    too_large: bool,
    is_in_region_tree: bool,
}

impl Metric {
    pub fn new(name: &[u8], alias: Option<&[u8]>, unit: Option<&[u8]>) -> Metric {
        Metric { name: name.into(), alias: alias.map(Vec::from), unit: unit.map(Vec::from), ..Metric::default() }
    }

    pub fn add(&mut self, row: RowKey, figure: &[u8]) -> Result<()> {
        self.is_in_region_tree |= !row.is_time_series;
        if row.source > self.source {
            self.source = row.source;
            for ((_, rank), weight) in std::mem::take(&mut self.sums) {
                self.add_weight(NodeId::ROOT, rank, weight)?;
            }
        }
        let weight = Weight::parse(figure);
        self.too_large |= weight == Err(NumberError::TooLarge);
        self.unreadable += u64::from(weight.is_err());
        let stack = if row.source == self.source { row.stack } else { NodeId::ROOT };
        self.add_weight(stack, row.rank, weight.unwrap_or_default())
    }

    fn add_weight(&mut self, stack: NodeId, rank: u64, weight: Weight) -> Result<()> {
        let sum = TABLE_ENTRIES.reserve_entry(&mut self.sums)?.entry((stack, rank)).or_default();
        match sum.checked_add(weight) {
            Ok(more) => *sum = more,
            Err(_) => self.too_large = true,
        }
        Ok(())
    }

    fn is_point_in_time(&self) -> bool {
        self.name.contains_str("time.offset")
            || self.name.contains_str("time.timestamp")
            || self.name.ends_with(b"starttime")
            || self.name.ends_with(b"endtime")
    }

    fn is_named(&self, name: &[u8]) -> bool {
        self.name == name || self.alias.as_deref() == Some(name)
    }

    fn is_inclusive(&self) -> bool {
        self.name.contains_str("inclusive#") || self.name.contains_str("time.inclusive.")
    }

    /// Ranks the metric as a candidate for the default. Lower is better.
    fn preference(&self) -> u8 {
        match (self.name.contains_str("time"), self.name.starts_with(b"sum#")) {
            _ if self.is_point_in_time() => 9,
            _ if self.name.contains(&b'/') => 8,
            _ if !self.is_in_region_tree => 7,
            _ if self.is_named(b"time") => 0,
            (true, is_sum) => 1 + 2 * u8::from(self.is_inclusive()) + u8::from(!is_sum),
            _ if self.is_named(b"count") => 5,
            _ => 6,
        }
    }

    /// Returns each stack's self weight in each rank, sorted by rank.
    fn self_weights(&self, tree: &Tree) -> HashMap<NodeId, Vec<(u64, Weight)>> {
        let mut weights = self.sums.clone();
        if self.is_inclusive() {
            for (&(node, rank), &weight) in self.sums.iter().filter(|((node, _), _)| tree.parent(*node) != NodeId::ROOT)
            {
                weights.entry((tree.parent(node), rank)).and_modify(|parent| *parent = *parent - weight);
            }
        }
        let mut by_stack: HashMap<_, Vec<_>> = HashMap::default();
        for ((node, rank), weight) in weights {
            by_stack.entry(node).or_default().push((rank, weight));
        }
        by_stack.values_mut().for_each(|ranks| ranks.sort_unstable());
        by_stack
    }

    fn offer(&self) -> MetricOffer<'_> {
        MetricOffer { name: &self.name, alias: self.alias.as_deref(), unit: self.unit.as_deref().map(Unit::from_bytes) }
    }

    fn report_problems(&self, outside_regions: &[(Option<u64>, Weight)], emit: &mut Emitter<'_>) -> Result<()> {
        if self.too_large {
            return Err(Weight::overflow());
        }
        if self.unreadable > 0 {
            let describe = || format!("a figure of {} is negative, or no number", self.name.as_bstr());
            emit.log.problems(Position::Whole, self.unreadable, "skipped", describe)?;
        }
        let outside: Weight = outside_regions.iter().map(|&(_, weight)| weight).sum();
        if !outside.is_zero() {
            let lack = if self.source == StackSource::CallPath { "has no call path" } else { "is outside any region" };
            emit.log.note_at(Position::Whole, format!("left out {} that {lack}", grouped(outside)));
        }
        Ok(())
    }

    fn report(&self, metric: DeclaredMetric, tree: &Tree, ranks: RankChoice, emit: &mut Emitter<'_>) -> Result<()> {
        let by_stack = self.self_weights(tree);
        let weights = |node| ranks.apply(by_stack.get(&node).map_or(&[], Vec::as_slice));
        if metric.is_chosen() {
            self.report_problems(&weights(NodeId::ROOT)?, emit)?;
        }
        let mut replay = Replay::new(tree, emit, |frame, stack| stack.push(frame));
        for node in Children::of(tree)?.depth_first() {
            for (rank, weight) in weights(node)? {
                let rank = rank.map(|rank| rank.to_string());
                let labels = emit.labels(None, rank.as_ref().map(|rank| (keys::RANK, rank.as_bytes())))?;
                replay.sample(node, Sample { labels, ..Sample::new(metric, Tally::of(weight)) }, emit)?;
            }
        }
        Ok(())
    }
}

pub fn parse_rank(text: &[u8]) -> Result<u64> {
    let whole = || Weight::parse(text).ok().filter(|rank| rank.is_whole())?.rounded().try_into().ok();
    parse_number(text).or_else(whole).ok_or_else(|| Error::failed(format!("`{}` is not an MPI rank", text.as_bstr())))
}

pub fn report(tree: &Tree, metrics: &[Metric], emit: &mut Emitter<'_>) -> Result<()> {
    let ranks: BTreeSet<u64> = metrics.iter().flat_map(|metric| metric.sums.keys()).map(|&(_, rank)| rank).collect();
    let default = (0..metrics.len()).min_by_key(|&index| metrics[index].preference());
    let Some(default) = default.filter(|_| !ranks.is_empty()) else { return Ok(()) };
    if metrics[default].is_point_in_time() && emit.takes_only_default_metric() {
        let cause =
            format!("this has only points in time, such as {}, and no durations", metrics[default].name.as_bstr());
        return Err(Error::failed(cause).advise("record with CALI_TIMER_SNAPSHOT_DURATION=true"));
    }
    let needed = emit.metrics(&Vec::from_iter(metrics.iter().map(Metric::offer)), default)?;
    let ranks = emit.ranks(&ranks)?;
    needed.into_iter().try_for_each(|(index, metric)| metrics[index].report(metric, tree, ranks, emit))
}

/// One line of a `.cali` file, `key=value=value,key=value`, with its escapes decoded.
#[derive(Default)]
pub struct Record {
    text: Vec<u8>,
    /// The range in `text` of each value's key, and of the value itself.
    values: Vec<(Range<usize>, Range<usize>)>,
}

impl Record {
    pub fn split(&mut self, line: &[u8]) {
        self.text.clear();
        self.values.clear();
        let mut key = None;
        let mut start = 0;
        let mut bytes = line.iter().copied().chain([b',']);
        while let Some(byte) = bytes.next() {
            match byte {
                b'\\' => self.text.extend(bytes.next().map(|escaped| if escaped == b'n' { b'\n' } else { escaped })),
                b'=' | b',' => {
                    let word = start..self.text.len();
                    start = word.end;
                    self.values.extend(key.clone().map(|key| (key, word.clone())));
                    key = (byte == b'=').then(|| key.unwrap_or(word));
                }
                _ => self.text.push(byte),
            }
        }
    }

    pub fn values(&self, key: &'static [u8]) -> impl Iterator<Item = &[u8]> {
        self.values
            .iter()
            .filter(move |(of, _)| self.text[of.clone()] == *key)
            .map(|(_, value)| &self.text[value.clone()])
    }
}
