//! V8's CPU and heap profiles, from Chrome and Node.js.
//!
//! A `.cpuprofile` has a table of nodes, and the node of each sample:
//!
//! ```text
//! {"nodes": [{"id": 1, "callFrame": {"functionName": "(root)"}, "children": [2]},
//!            {"id": 2, "callFrame": {"functionName": "flush", "url": "log.js", "lineNumber": 87}}],
//!  "samples": [2, 2], "timeDeltas": [1030, 998]}
//! ```
//!
//! Older files nest the nodes under `head`, and have `timestamps`.
//!
//! A `.heapprofile` has nested nodes, each with the sampled bytes that it allocated and that are still live:
//!
//! ```text
//! {"head": {"callFrame": {"functionName": "(root)"}, "selfSize": 0, "children": [
//!            {"callFrame": {"functionName": "load", "url": "app.js", "lineNumber": 3}, "selfSize": 4096}]}}
//! ```
//!
//! The inspector wraps either kind in `{"profile": …}`, and its protocol wraps that in `result`. One reader handles
//! both kinds, because the key that tells them apart may come only deep inside the document.

use bstr::ByteSlice;

use crate::io::limits::TABLE_ENTRIES;
use crate::io::{Input, Result};
use crate::json;
use crate::json::Items;
use crate::profile::{LabelSetId, MetricNeed, NodeId, Sample, Tally, Unit, Weight};
use crate::read::common::parents::MissingParents;
use crate::read::common::replay::Replay;
use crate::read::common::v8::{CallFrame, LineTicks, V8Metrics, V8Profile, parse_micros};
use crate::read::emit::Emitter;
use crate::read::format::{Claim, Detector, Format, Reader};
use crate::transform::{InputFact, MetricOffer};

pub const CPU_PROFILE: Format = Format {
    name: "cpuprofile",
    help: "V8's .cpuprofile, from Chrome and Node.js",
    has_addresses: false,
    detector: Detector::JsonKey(claim),
    reader: Reader::Samples(read),
};

fn claim(key: &[u8], value: &[u8]) -> Claim {
    Claim::sure_if(match key {
        b"timeDeltas" => true,
        b"head" => !value.contains_str("\"selfSize\""),
        b"nodes" => value.contains_str("\"callFrame\""),
        b"profile" | b"result" => value.contains_str("\"callFrame\"") && !value.contains_str("\"selfSize\""),
        _ => false,
    })
}

pub const HEAP_PROFILE: Format = Format {
    name: "heapprofile",
    help: "V8's sampled heap, from Chrome and `node --heap-prof`",
    has_addresses: false,
    detector: Detector::JsonKey(claim_heap_profile),
    reader: Reader::Samples(read),
};

fn claim_heap_profile(key: &[u8], value: &[u8]) -> Claim {
    Claim::sure_if(matches!(key, b"head" | b"profile" | b"result") && value.contains_str("\"selfSize\""))
}

#[derive(Default)]
struct Document {
    profile: V8Profile,
    /// For a heap profile, the bytes of each node.
    sizes: Vec<(i64, Weight)>,
}

pub fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let needs_times = emit.needs.times || emit.will_need("time").is_some_and(|need| need != MetricNeed::None);
    let mut document = Document::default();
    let mut json = json::Reader::new(input);
    let mut objects = vec![json.begin_object()?];
    let mut last_time = None;
    while let Some(object) = objects.last_mut() {
        let Some(key) = json.next_key(object)? else {
            objects.pop();
            continue;
        };
        let profile = &mut document.profile;
        match &key[..] {
            b"profile" | b"result" if objects.len() < 3 && json.peek()? == Some(b'{') => {
                objects.push(json.begin_object()?);
            }
            b"nodes" => json.each_item(|json| profile.add_node(json.value()?, emit))?,
            b"head" => document.read_nested(&mut json, emit)?,
            b"samples" => json.each_item(|json| match json.value()? {
                // A heap profile lists each allocation here, but its nodes already have the sums.
                [b'{', ..] => Ok(()),
                node => profile.add_sample(node),
            })?,
            b"timeDeltas" if needs_times => json.each_item(|json| profile.add_delta(parse_micros(json.value()?)?))?,
            b"timestamps" if needs_times => json.each_item(|json| {
                let time = parse_micros(json.value()?)?;
                let delta = time - last_time.unwrap_or(time);
                last_time = Some(time);
                profile.add_delta(delta)
            })?,
            _ => json.skip_value()?,
        }
    }
    json.finish(emit.log)?;
    if document.sizes.is_empty() { document.emit_cpu(emit) } else { document.emit_heap(emit) }
}

/// A nested node whose closing brace has not come yet.
struct OpenNode {
    members: Items,
    /// The array of children, while that is being read.
    children: Option<Items>,
    fields: NodeFields,
}

#[derive(Default)]
struct NodeFields {
    id: Option<i64>,
    child_ids: Vec<i64>,
    call: CallFrame,
    hits: u64,
    ticks: Option<Vec<LineTicks>>,
    size: Option<u64>,
}

impl OpenNode {
    fn begin(json: &mut json::Reader<'_>) -> Result<OpenNode> {
        Ok(OpenNode { members: json.begin_object()?, children: None, fields: NodeFields::default() })
    }

    fn read_member(&mut self, key: &[u8], json: &mut json::Reader<'_>) -> Result<()> {
        let fields = &mut self.fields;
        match key {
            b"children" => self.children = Some(json.begin_array()?),
            b"id" => fields.id = json::parse(json.value()?, "a node's id")?,
            b"callFrame" => fields.call = json::parse(json.value()?, "a call frame")?,
            b"functionName" => fields.call.function_name = json::parse(json.value()?, "a function's name")?,
            b"url" => fields.call.url = json::parse(json.value()?, "a url")?,
            b"lineNumber" => {
                // Outside a call frame, lines count from 1.
                let line: Option<i64> = json::parse(json.value()?, "a line number")?;
                fields.call.line_number = line.map(|line| line.saturating_sub(1));
            }
            b"hitCount" => fields.hits = json::parse(json.value()?, "a hit count")?,
            b"positionTicks" => fields.ticks = json::parse(json.value()?, "a node's ticks")?,
            b"selfSize" => fields.size = json::parse(json.value()?, "a size")?,
            _ => json.skip_value()?,
        }
        Ok(())
    }
}

impl Document {
    fn read_nested(&mut self, json: &mut json::Reader<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        let mut path = vec![OpenNode::begin(json)?];
        // The oldest files give their nodes no id.
        let mut spare_id = 0;
        while let Some(node) = path.last_mut() {
            if let Some(children) = &mut node.children {
                if json.next_item(children)? {
                    path.push(OpenNode::begin(json)?);
                } else {
                    node.children = None;
                }
            } else if let Some(key) = json.next_key(&mut node.members)? {
                node.read_member(&key, json)?;
            } else {
                spare_id -= 1;
                let id = node.fields.id.unwrap_or(spare_id);
                self.profile.add_ticks(id, node.fields.ticks.take().unwrap_or_default(), emit)?;
                self.add_nested(id, &node.fields, emit)?;
                path.pop();
                if let Some(parent) = path.last_mut() {
                    parent.fields.child_ids.push(id);
                }
            }
        }
        Ok(())
    }

    fn add_nested(&mut self, id: i64, fields: &NodeFields, emit: &mut Emitter<'_>) -> Result<()> {
        self.profile.nodes.define(id, fields.call.frame(emit)?)?;
        fields.child_ids.iter().try_for_each(|&child| self.profile.nodes.link(child, id))?;
        match fields.size {
            Some(bytes) => TABLE_ENTRIES.push(&mut self.sizes, (id, bytes.into())),
            None => self.profile.add_hits(id, fields.hits),
        }
    }

    fn emit_cpu(&self, emit: &mut Emitter<'_>) -> Result<()> {
        emit.declare(InputFact::HowToTime("this profile was saved without its timeDeltas"));
        let offers = [
            MetricOffer::new("samples", Some(Unit::samples())),
            MetricOffer::new("time", Some(Unit::named("microseconds"))),
        ];
        let needed = emit.metrics(&offers, 0)?;
        let id_of = |wanted| needed.iter().find(|(index, _)| *index == wanted).map(|&(_, id)| id);
        let metrics = V8Metrics { samples: id_of(0), time: id_of(1) };
        self.profile.emit(
            &self.profile.nodes.resolve(MissingParents::Refused)?,
            metrics,
            LabelSetId::default(),
            emit,
        )?;
        Ok(())
    }

    fn emit_heap(&self, emit: &mut Emitter<'_>) -> Result<()> {
        let metric = emit.only_metric("space", Some(Unit::named("bytes")))?;
        let nodes = self.profile.nodes.resolve(MissingParents::Refused)?;
        let mut replay = Replay::new(&nodes.tree, emit, |frame, stack| stack.push(frame));
        for &(id, bytes) in &self.sizes {
            replay.sample(nodes.stack(id)?.unwrap_or(NodeId::ROOT), Sample::new(metric, Tally::of(bytes)), emit)?;
        }
        Ok(())
    }
}
