//! What Caliper's two formats share: figures by stack, rank and column, and the choice among them.

use std::collections::BTreeSet;

use ahash::AHashMap;
use bstr::ByteSlice;

use crate::io::text::{grouped, parse_number};
use crate::io::{Error, Position, Result};
use crate::profile::{Children, NodeId, NumberError, Tally, Tree, Unit, Weight};
use crate::read::Rank;
use crate::read::context::{Context, no_metric};

pub const RANK_COLUMN: &[u8] = b"mpi.rank";
/// The stack of a sampled profile, where there are no regions.
pub const CALL_PATH_COLUMN: &[u8] = b"source.function#callpath.address";

#[derive(Clone, Default)]
pub struct Metric {
    pub name: Vec<u8>,
    pub alias: Option<Vec<u8>>,
    pub unit: Option<Vec<u8>>,
    /// Rows with the same stack and rank add up.
    sums: AHashMap<(NodeId, u64), Weight>,
    /// How many of its figures are negative, or no numbers.
    unreadable: u64,
    too_large: bool,
}

impl Metric {
    pub fn new(name: &[u8], alias: Option<&[u8]>, unit: Option<&[u8]>) -> Metric {
        Metric { name: name.into(), alias: alias.map(Vec::from), unit: unit.map(Vec::from), ..Metric::default() }
    }

    pub fn add(&mut self, stack: NodeId, rank: u64, figure: &[u8]) {
        let sum = self.sums.entry((stack, rank)).or_default();
        match Weight::parse(figure).map(|weight| sum.checked_add(weight)) {
            Ok(Ok(more)) => *sum = more,
            Ok(Err(_)) | Err(NumberError::TooLarge) => self.too_large = true,
            Err(_) => self.unreadable += 1,
        }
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
            _ if self.is_called(b"time") => 0,
            (true, is_sum) => 1 + 2 * u8::from(self.is_inclusive()) + u8::from(!is_sum),
            _ if self.is_called(b"count") => 5,
            _ => 6,
        }
    }

    fn self_weights(&self, tree: &Tree) -> AHashMap<(NodeId, u64), Weight> {
        let mut weights = self.sums.clone();
        for (&(node, rank), &weight) in self.sums.iter().filter(|_| self.is_inclusive()) {
            if let Some(parent) =
                weights.get_mut(&(tree.parent(node), rank)).filter(|_| tree.parent(node) != NodeId::ROOT)
            {
                *parent = *parent - weight;
            }
        }
        weights
    }
}

pub fn parse_rank(text: &[u8]) -> Result<u64> {
    let whole = || Weight::parse(text).ok().filter(|rank| rank.is_whole())?.rounded().try_into().ok();
    parse_number(text).or_else(whole).ok_or_else(|| Error::failed(format!("`{}` is not an MPI rank", text.as_bstr())))
}

/// Counts the chosen metric for the chosen rank.
pub fn emit(tree: &Tree, metrics: &[Metric], cx: &mut Context<'_>) -> Result<()> {
    let ranks: BTreeSet<u64> = metrics.iter().flat_map(|metric| metric.sums.keys()).map(|&(_, rank)| rank).collect();
    let Some(metric) = choose_metric(metrics, cx)?.filter(|_| !ranks.is_empty()) else { return Ok(()) };
    let rank = choose_rank(&ranks, cx)?;
    if metric.too_large {
        return Err(Weight::overflow());
    } else if metric.unreadable > 0 {
        let describe = || format!("a figure of {} is negative, or no number", metric.name.as_bstr());
        cx.log.problems(Position::Whole, metric.unreadable, "skipped", describe)?;
    }
    if let Some(unit) = &metric.unit {
        cx.set_unit(Unit::named(&unit.to_str_lossy()))?;
    }

    let mut weights = vec![Weight::ZERO; tree.len()];
    for ((node, of_rank), weight) in metric.self_weights(tree) {
        let so_far = &mut weights[node.index()];
        match rank {
            Rank::One(wanted) if wanted != of_rank => {}
            Rank::Max => *so_far = weight.max(*so_far),
            _ => *so_far = so_far.checked_add(weight)?,
        }
    }
    let divisor = Weight::from(if rank == Rank::Mean { ranks.len() as u64 } else { 1 });
    let weight = |node: NodeId| weights[node.index()].times_ratio(Weight::ONE, divisor);
    if !weights[0].is_zero() {
        cx.log.note_at(
            Position::Whole,
            &format!("left out {} that is outside any region", grouped(weight(NodeId::ROOT)?)),
        );
    }
    let children = Children::of(tree);
    let samples = children.depth_first().map(|node| Ok((node, Tally::of(weight(node)?))));
    cx.replay(tree, samples, |frame, stack| stack.push(frame))
}

fn choose_metric<'m>(metrics: &'m [Metric], cx: &mut Context<'_>) -> Result<Option<&'m Metric>> {
    if let Some(wanted) = cx.metric() {
        let found = metrics.iter().find(|metric| metric.is_called(wanted.as_bytes()));
        return found.map(Some).ok_or_else(|| no_metric(wanted, metrics.iter().map(|metric| &metric.name)));
    }
    let Some(best) = metrics.iter().min_by_key(|metric| metric.preference()) else { return Ok(None) };
    let others = metrics.iter().filter(|metric| metric.name != best.name);
    cx.note_default_metric(&best.name, others.map(|metric| metric.alias.as_ref().unwrap_or(&metric.name)));
    Ok(Some(best))
}

fn choose_rank(ranks: &BTreeSet<u64>, cx: &mut Context<'_>) -> Result<Rank> {
    let (first, last, count) = (ranks.first().unwrap_or(&0), ranks.last().unwrap_or(&0), ranks.len());
    let choices = if first == last { first.to_string() } else { format!("{first} to {last}") };
    match cx.options.rank {
        Some(Rank::One(rank)) if !ranks.contains(&rank) => {
            return Err(Error::failed(format!("there is no rank {rank}; this profile has {choices}")));
        }
        Some(Rank::Max) if count > 1 => {
            cx.log.note("--rank max takes each stack's largest weight, so the totals are no one rank's".into());
        }
        None if count > 1 => {
            cx.log.note_at(
                Position::Whole,
                &format!("this is rank {first} of {count}; --rank takes {choices}, sum, mean or max"),
            );
        }
        _ => {}
    }
    Ok(cx.options.rank.unwrap_or(Rank::One(*first)))
}
