//! V8's CPU profile, which comes alone as a `.cpuprofile` and in pieces inside a trace.

use bstr::BString;
use serde::Deserialize;

use super::parents::ParentTable;
use crate::io::text::excerpt;
use crate::io::{Column, Error, Result};
use crate::json;
use crate::profile::{FrameId, Nanos, Tally, Unit, Weight};
use crate::read::context::Context;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CallFrame {
    pub function_name: BString,
    pub url: Option<BString>,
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
}

#[derive(Default)]
pub struct V8Profile {
    pub nodes: ParentTable,
    /// All that a profile saved without its samples has.
    pub hits: Vec<(i64, u64)>,
    samples: Column<8>,
    deltas: Column<16>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Weigh {
    Samples,
    Time,
}

impl CallFrame {
    pub fn frame(&self, cx: &mut Context<'_>) -> Option<FrameId> {
        let frame = match &self.function_name[..] {
            b"(root)" => return None,
            b"" => cx.frame(b"(anonymous)"),
            name => cx.finished_frame(name),
        };
        let url = self.url.as_ref().map_or(&[][..], |url| url);
        Some(cx.placed(frame, url, self.line_number.map(|line| line.saturating_add(1))))
    }
}

impl V8Profile {
    pub fn add_node(&mut self, value: &[u8], cx: &mut Context<'_>) -> Result<()> {
        let node: Node = json::parse(value, "a node")?;
        self.nodes.define(node.id, node.call_frame.frame(cx));
        node.children.iter().flatten().for_each(|&child| self.nodes.link(child, node.id));
        node.parent.iter().for_each(|&parent| self.nodes.link(node.id, parent));
        self.hits.extend(node.hit_count.map(|hits| (node.id, hits)));
        Ok(())
    }

    pub fn add_sample(&mut self, value: &[u8]) -> Result<()> {
        self.samples.push(json::parse::<i64>(value, "a sample")?.to_ne_bytes())
    }

    pub fn add_delta(&mut self, delta: Nanos) -> Result<()> {
        self.deltas.push(delta.to_bytes())
    }

    pub fn emit(&self, weigh: Weigh, cx: &mut Context<'_>) -> Result<()> {
        let resolved = self.nodes.resolve()?;
        let window = cx.window();
        let (samples, deltas) = (self.samples.len(), self.deltas.len());
        if (weigh == Weigh::Time || window.is_some()) && (deltas < samples || samples == 0 && !self.hits.is_empty()) {
            return Err(Error::failed(format!("times are asked for, and there are {deltas} for {samples} samples")));
        }
        cx.set_unit(if weigh == Weigh::Time { Unit::named("microseconds") } else { Unit::samples() })?;
        if samples == 0 {
            let hits = self.hits.iter().map(|&(id, hits)| Ok((resolved.stack(id)?, Tally::sampled(hits.into(), hits))));
            return cx.replay(&resolved.tree, hits, |frame, stack| stack.push(frame));
        }
        let mut deltas = self.deltas.iter();
        let mut now = None;
        let samples = self.samples.iter().map(|id| {
            let delta = deltas.next().transpose()?.map_or(Nanos::ZERO, Nanos::from_bytes);
            let now = *now.insert(now.map_or(Nanos::ZERO, |now| now + delta));
            let weight = if weigh == Weigh::Time { delta.micros() } else { Weight::ONE };
            let counts = window.is_none_or(|window| window.contains(now));
            Ok((
                resolved.stack(i64::from_ne_bytes(id?))?,
                if counts { Tally::sampled(weight, 1) } else { Tally::default() },
            ))
        });
        cx.replay(&resolved.tree, samples, |frame, stack| stack.push(frame))
    }
}

pub fn parse_micros(value: &[u8]) -> Result<Nanos> {
    Nanos::parse(value, 3).ok_or_else(|| Error::failed(format!("{} is not a time", excerpt(value))))
}
