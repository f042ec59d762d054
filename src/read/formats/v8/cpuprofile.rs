//! V8's `.cpuprofile`, from Chrome and Node.js: a table of nodes, and the node of each sample.
//!
//! ```text
//! {"nodes": [{"id": 1, "callFrame": {"functionName": "(root)"}, "children": [2]},
//!            {"id": 2, "callFrame": {"functionName": "flush", "url": "log.js", "lineNumber": 87}}],
//!  "samples": [2, 2], "timeDeltas": [1030, 998]}
//! ```
//!
//! Older files nest the nodes under `head`, and have `timestamps`.

use bstr::ByteSlice;

use crate::io::{Input, Result};
use crate::json::{self, Items};
use crate::read::common::v8::{CallFrame, V8Profile, Weigh, parse_micros};
use crate::read::context::Context;
use crate::read::detect::Detector;
use crate::read::formats::{Format, Reader};

pub const FORMAT: Format = Format {
    name: "cpuprofile",
    help: "V8's .cpuprofile, from Chrome and Node.js",
    detector: Detector::JsonKey(|key, value| {
        matches!(key, b"head" | b"timeDeltas") || key == b"nodes" && value.contains_str("\"callFrame\"")
    }),
    reader: Reader::Samples(read),
};

fn read(input: &mut Input, cx: &mut Context<'_>) -> Result<()> {
    let weigh = [Weigh::Samples, Weigh::Time][cx.choose_metric(&["samples", "time"], 0)?];
    let needs_times = weigh == Weigh::Time || cx.options.window.is_some();
    let mut profile = V8Profile::default();
    let mut json = json::Reader::new(input);
    let mut object = json.begin_object()?;
    let mut last_time = None;
    while let Some(key) = json.next_key(&mut object)? {
        match &key[..] {
            b"nodes" => json.each_item(|json| profile.add_node(json.value()?, cx))?,
            b"head" => read_nested(&mut json, &mut profile, cx)?,
            b"samples" => json.each_item(|json| profile.add_sample(json.value()?))?,
            b"timeDeltas" if needs_times => json.each_item(|json| profile.add_delta(parse_micros(json.value()?)?))?,
            b"timestamps" if needs_times => json.each_item(|json| {
                let time = parse_micros(json.value()?)?;
                profile.add_delta(time - last_time.replace(time).unwrap_or(time))
            })?,
            _ => json.skip_value()?,
        }
    }
    json.finish(cx.log)?;
    profile.emit(weigh, cx)
}

/// A node of the old layout whose closing brace has not come yet.
struct Open {
    members: Items,
    /// Set while its children are being read.
    children: Option<Items>,
    child_ids: Vec<i64>,
    id: Option<i64>,
    call: CallFrame,
    hits: u64,
}

fn read_nested(json: &mut json::Reader<'_>, profile: &mut V8Profile, cx: &mut Context<'_>) -> Result<()> {
    let begin = |json: &mut json::Reader<'_>| {
        let (children, child_ids, id, call, hits) = Default::default();
        json.begin_object().map(|members| Open { members, children, child_ids, id, call, hits })
    };
    let mut path = vec![begin(json)?];
    // The oldest files give their nodes no id.
    let mut spare_id = 0;
    while let Some(node) = path.last_mut() {
        if let Some(children) = &mut node.children {
            if json.next_item(children)? {
                path.push(begin(json)?)
            } else {
                node.children = None
            }
            continue;
        }
        match json.next_key(&mut node.members)?.as_deref() {
            Some(b"children") => node.children = Some(json.begin_array()?),
            Some(b"id") => node.id = json::parse(json.value()?, "a node's id")?,
            Some(b"functionName") => node.call.function_name = json::parse(json.value()?, "a function's name")?,
            Some(b"url") => node.call.url = json::parse(json.value()?, "a url")?,
            Some(b"lineNumber") => node.call.line_number = json::parse(json.value()?, "a line number")?,
            Some(b"callFrame") => node.call = json::parse(json.value()?, "a call frame")?,
            Some(b"hitCount") => node.hits = json::parse(json.value()?, "a hit count")?,
            Some(_) => json.skip_value()?,
            None => {
                spare_id -= 1;
                let id = node.id.unwrap_or(spare_id);
                profile.nodes.define(id, node.call.frame(cx));
                profile.hits.push((id, node.hits));
                node.child_ids.iter().for_each(|&child| profile.nodes.link(child, id));
                path.pop();
                path.last_mut().into_iter().for_each(|parent| parent.child_ids.push(id));
            }
        }
    }
    Ok(())
}
