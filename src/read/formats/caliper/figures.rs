//! What Caliper's two formats share: figures by stack, rank and column.

use std::collections::BTreeSet;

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
/// The stack of a sampled profile, where there are no regions.
pub const CALL_PATH_COLUMN: &[u8] = b"source.function#callpath.address";

/// What a row of figures is about.
#[derive(Clone, Copy)]
pub struct RowKey {
    pub stack: NodeId,
    pub rank: u64,
    /// It is a step of Spot's time series, and not part of the region tree.
    pub is_time_series: bool,
}

/// Whether an attribute with this value marks a row of the time series.
pub fn marks_time_series(attribute: &[u8], value: &[u8]) -> bool {
    attribute.ends_with(b"channel") && value == b"timeseries"
}

#[derive(Clone, Default)]
pub struct Metric {
    pub name: Vec<u8>,
    pub alias: Option<Vec<u8>>,
    pub unit: Option<Vec<u8>>,
    /// Rows with the same stack and rank add up.
    sums: HashMap<(NodeId, u64), Weight>,
    /// How many of its figures are negative, or no numbers.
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
        let sum = TABLE_ENTRIES.room_in(&mut self.sums)?.entry((row.stack, row.rank)).or_default();
        match Weight::parse(figure).map(|weight| sum.checked_add(weight)) {
            Ok(Ok(more)) => *sum = more,
            Ok(Err(_)) | Err(NumberError::TooLarge) => self.too_large = true,
            Err(_) => self.unreadable += 1,
        }
        Ok(())
    }

    fn is_called(&self, name: &[u8]) -> bool {
        self.name == name || self.alias.as_deref() == Some(name)
    }

    fn is_inclusive(&self) -> bool {
        self.name.contains_str("inclusive#")
    }

    /// Lower is a better default.
    fn preference(&self) -> u8 {
        match (self.name.contains_str("time"), self.name.starts_with(b"sum#")) {
            _ if self.name.contains(&b'/') => 8,
            _ if !self.is_in_region_tree => 7,
            _ if self.is_called(b"time") => 0,
            (true, is_sum) => 1 + 2 * u8::from(self.is_inclusive()) + u8::from(!is_sum),
            _ if self.is_called(b"count") => 5,
            _ => 6,
        }
    }

    /// Each stack's self weight in each rank, in the order of the ranks.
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
            emit.log.note_at(Position::Whole, format!("left out {} that is outside any region", grouped(outside)));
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
    let needed = emit.metrics(&Vec::from_iter(metrics.iter().map(Metric::offer)), default)?;
    let ranks = emit.ranks(&ranks)?;
    needed.into_iter().try_for_each(|(index, metric)| metrics[index].report(metric, tree, ranks, emit))
}
