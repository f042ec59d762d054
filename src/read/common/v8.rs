//! V8's CPU profile, which is either a `.cpuprofile` file or a series of chunks inside a trace.

use ahash::HashMap;
use bstr::BString;
use serde::Deserialize;

use super::parents::{ParentTable, Resolved};
use super::replay::Replay;
use crate::io::text::excerpt;
use crate::io::{Column, Error, Result, limits};
use crate::json;
use crate::profile::{DeclaredMetric, FrameId, LabelSetId, Nanos, NodeId, Sample, Tally, Weight};
use crate::read::emit::Emitter;
use crate::symbol::FrameInfo;
use crate::transform::InputFact;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CallFrame {
    pub function_name: BString,
    pub url: Option<BString>,
    /// The line number, counted from 0.
    pub line_number: Option<i64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    id: i64,
    #[serde(default)]
    call_frame: CallFrame,
    children: Option<Vec<i64>>,
    parent: Option<i64>,
    hit_count: Option<u64>,
    position_ticks: Option<Vec<LineTicks>>,
}

/// The number of a node's samples that fell on one line. The line is counted from 1.
#[derive(Deserialize)]
pub struct LineTicks {
    line: i64,
    ticks: u32,
}

#[derive(Default)]
pub struct V8Profile {
    pub nodes: ParentTable,
    /// The hit count of each node, which is all that a profile has if it was saved without samples.
    hits: Vec<(i64, u64)>,
    samples: Column<8>,
    deltas: Column<16>,
    /// The line of each sample, which only traces record. A `.cpuprofile` has `ticks` by node instead.
    lines: Column<8>,
    ticks: HashMap<i64, Vec<LineTicks>>,
}

/// The metrics to report. A metric that is not needed is `None`.
#[derive(Clone, Copy, Default)]
pub struct V8Metrics {
    pub samples: Option<DeclaredMetric>,
    pub time: Option<DeclaredMetric>,
}

impl CallFrame {
    /// Returns `None` for the root node, which is not a frame.
    pub fn frame(&self, emit: &mut Emitter<'_>) -> Result<Option<FrameId>> {
        let name = match &self.function_name[..] {
            b"(root)" => return Ok(None),
            b"" => b"(anonymous)",
            name => name,
        };
        let file = self.url.as_ref().map_or(&[][..], |url| url);
        let line = self.line_number.map(|line| line.saturating_add(1));
        emit.frame(FrameInfo { file, line, ..FrameInfo::plain(name) }).map(Some)
    }
}

impl V8Profile {
    pub fn add_node(&mut self, value: &[u8], emit: &mut Emitter<'_>) -> Result<()> {
        let node: Node = json::parse(value, "a node")?;
        self.nodes.define(node.id, node.call_frame.frame(emit)?)?;
        node.children.iter().flatten().try_for_each(|&child| self.nodes.link(child, node.id))?;
        node.parent.iter().try_for_each(|&parent| self.nodes.link(node.id, parent))?;
        self.add_ticks(node.id, node.position_ticks.unwrap_or_default(), emit)?;
        node.hit_count.map_or(Ok(()), |hits| self.add_hits(node.id, hits))
    }

    pub fn add_ticks(&mut self, node: i64, mut ticks: Vec<LineTicks>, emit: &Emitter<'_>) -> Result<()> {
        ticks.retain(|ticks| ticks.line > 0 && ticks.ticks > 0);
        if emit.needs.exact_lines && !ticks.is_empty() {
            limits::TABLE_ENTRIES.reserve_entry(&mut self.ticks)?.insert(node, ticks);
        }
        Ok(())
    }

    pub fn add_line(&mut self, value: &[u8]) -> Result<()> {
        self.lines.push(json::parse::<i64>(value, "a line")?.to_ne_bytes())
    }

    pub fn add_hits(&mut self, node: i64, hits: u64) -> Result<()> {
        limits::TABLE_ENTRIES.push(&mut self.hits, (node, hits))
    }

    pub fn add_sample(&mut self, value: &[u8]) -> Result<()> {
        self.samples.push(json::parse::<i64>(value, "a sample")?.to_ne_bytes())
    }

    pub fn add_delta(&mut self, delta: Nanos) -> Result<()> {
        self.deltas.push(delta.to_bytes())
    }

    /// Emits the samples, with times relative to the first. Returns how many were left out because their node is
    /// missing.
    pub fn emit(
        &self,
        nodes: &Resolved,
        metrics: V8Metrics,
        labels: LabelSetId,
        emit: &mut Emitter<'_>,
    ) -> Result<u64> {
        let samples = self.samples.len();
        let deltas = self.deltas.len();
        let has_times = deltas >= samples && (samples > 0 || self.hits.is_empty());
        if !has_times && metrics.time.is_some_and(DeclaredMetric::is_chosen) {
            return Err(Error::failed(format!("times are asked for, and there are {deltas} for {samples} samples")));
        }
        emit.declare(InputFact::StartsAt(Nanos::ZERO));
        let mut replay = Replay::new(&nodes.tree, emit, |frame, stack| stack.push(frame));
        let mut missing = 0;
        let mut report = |id: i64, line: Option<i64>, count: u64, timing: Option<(Nanos, Nanos)>| {
            let Some(node) = nodes.stack(id)? else {
                missing += count;
                return Ok(());
            };
            let leaf = line.filter(|&line| line > 0 && node != NodeId::ROOT).map(|line| (nodes.tree.frame(node), line));
            let leaf = leaf.map(|(function, line)| emit.at_line(function, None, line)).transpose()?;
            let by_count = metrics.samples.map(|metric| (metric, Weight::from(count)));
            let by_time = metrics.time.zip(timing).map(|(metric, (_, delta))| (metric, delta.micros()));
            let time = timing.map(|(time, _)| time);
            by_count.into_iter().chain(by_time).try_for_each(|(metric, weight)| {
                let sample = Sample { labels, time, ..Sample::new(metric, Tally::sampled(weight, count)) };
                match leaf {
                    Some(leaf) => replay.sample_under(nodes.tree.parent(node), leaf, sample, emit),
                    None => replay.sample(node, sample, emit),
                }
            })
        };
        for &(id, mut hits) in self.hits.iter().filter(|_| samples == 0) {
            for &LineTicks { line, ticks } in self.ticks.get(&id).into_iter().flatten() {
                let count = hits.min(ticks.into());
                report(id, Some(line), count, None)?;
                hits -= count;
            }
            report(id, None, hits, None)?;
        }
        let mut turns = HashMap::<i64, u64>::default();
        let mut lines = self.lines.iter().filter(|_| self.lines.len() == samples);
        let mut deltas = self.deltas.iter();
        let mut now = None;
        for id in self.samples.iter() {
            let delta = deltas.next().transpose()?.filter(|_| has_times).map(Nanos::from_bytes);
            now = delta.map(|delta| now.map_or(Nanos::ZERO, |last| last + delta));
            let id = i64::from_ne_bytes(id?);
            let line = match (lines.next().transpose()?, self.ticks.get(&id)) {
                (Some(line), _) => Some(i64::from_ne_bytes(line)),
                (None, Some(ticks)) => next_line(ticks, turns.entry(id).or_default()),
                (None, None) => None,
            };
            report(id, line, 1, now.zip(delta))?;
        }
        Ok(missing)
    }
}

/// Picks a line for a node's next sample, since the profile does not say which sample fell on which line. Stepping
/// through the ticks with a large prime stride gives each line its exact count, and each time range roughly its share.
fn next_line(ticks: &[LineTicks], turn: &mut u64) -> Option<i64> {
    const PRIME: u64 = 2_654_435_761;
    *turn = (*turn + PRIME) % ticks.iter().map(|line| u64::from(line.ticks)).sum::<u64>();
    let mut passed = 0;
    ticks.iter().find_map(|line| {
        passed += u64::from(line.ticks);
        (passed > *turn).then_some(line.line)
    })
}

pub fn parse_micros(value: &[u8]) -> Result<Nanos> {
    Nanos::parse(&json::text_of(value), 3).ok_or_else(|| Error::failed(format!("{} is not a time", excerpt(value))))
}
