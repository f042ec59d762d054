//! Instruments' time profile as XML. What has an `id` is written once, and later only by `ref`.
//!
//! ```text
//! <row><sample-time id="1">57246708</sample-time><weight id="2">1000000</weight>
//!   <backtrace id="3"><frame id="4" name="flush"/><frame id="5" name="main"/></backtrace></row>
//! <row><sample-time id="6">58246708</sample-time><weight ref="2"/><backtrace ref="3"/></row>
//! ```

use std::io::Read;

use ahash::AHashMap;
use bstr::ByteSlice;
use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event};

use crate::io::text::{counted, parse_number};
use crate::io::{Error, Input, MAX_BUFFERED, Position, Result};
use crate::json::{MAX_NESTING, TOO_DEEP};
use crate::profile::{FrameId, MAX_FRAMES, Nanos, NodeId, Tally, Tree, Unit, Weight, too_deep};
use crate::read::context::Context;
use crate::read::detect::Detector;
use crate::read::formats::{Format, Reader};

pub const FORMAT: Format = Format {
    name: "xctrace",
    help: "Instruments' time profile, from `xctrace export`",
    detector: Detector::Line(|candidate| {
        candidate.line.trim_ascii_start().starts_with(b"<") && candidate.line.contains_str("<trace-query-result")
    }),
    reader: Reader::Samples(read),
};

#[derive(Default)]
struct Table {
    by_time: bool,
    frames: AHashMap<u64, FrameId>,
    backtraces: AHashMap<u64, NodeId>,
    numbers: AHashMap<u64, u64>,
    tree: Tree,
    /// The `id` of each open element.
    open: Vec<Option<u64>>,
    /// The frames of the backtrace being read, leaf first.
    stack: Vec<FrameId>,
    text: Option<u64>,
    row: Row,
    time_zero: Option<u64>,
    stackless_rows: u64,
}

#[derive(Default)]
struct Row {
    time: Option<u64>,
    weight: Option<u64>,
    backtrace: Option<NodeId>,
}

fn read(input: &mut Input, cx: &mut Context<'_>) -> Result<()> {
    let by_time = cx.choose_metric(&["samples", "time"], 0)? == 1;
    cx.set_unit(if by_time { Unit::named("nanoseconds") } else { Unit::samples() })?;
    let mut table = Table { by_time, ..Table::default() };
    let mut xml = quick_xml::Reader::from_reader(input.take(0));
    xml.config_mut().expand_empty_elements = true;
    let mut buffer = Vec::new();
    loop {
        buffer.clear();
        xml.get_mut().set_limit(MAX_BUFFERED as u64);
        let position = Position::Byte(xml.buffer_position());
        let step = match xml.read_event_into(&mut buffer) {
            _ if xml.get_ref().limit() == 0 => {
                Err(Error::failed("one tag or text is longer than the limit of 256 MiB"))
            }
            Ok(Event::Start(tag)) => table.open(&tag, cx),
            Ok(Event::End(tag)) => table.close(tag.name().0, cx),
            Ok(Event::Text(text)) => {
                table.text = parse_number(text.as_bytes().trim_ascii());
                Ok(())
            }
            Ok(Event::Eof) if table.open.is_empty() => break,
            Ok(Event::Eof) => Err(Error::failed("the XML is cut off")),
            Ok(_) => Ok(()),
            Err(error) => Err(malformed(error)),
        };
        step.map_err(|error| error.at(position))?;
    }
    if table.stackless_rows > 0 {
        cx.log
            .note_at(Position::Whole, &format!("left out {} with no backtrace", counted(table.stackless_rows, "row")));
    }
    Ok(())
}

fn malformed(error: impl std::fmt::Display) -> Error {
    Error::failed(format!("cannot read the XML: {error}"))
}

fn look_up<T: Copy>(table: &AHashMap<u64, T>, tag: &str, id: u64) -> Result<T> {
    table
        .get(&id)
        .copied()
        .ok_or_else(|| Error::failed(format!("a <{tag}> refers to id {id}, and there is no such one")))
}

impl Table {
    fn open(&mut self, tag: &BytesStart<'_>, cx: &mut Context<'_>) -> Result<()> {
        let kind = tag.name().0;
        let (mut id, mut reference, mut name) = (None, None, None);
        if matches!(kind, "frame" | "backtrace" | "tagged-backtrace" | "weight" | "sample-time") {
            for attribute in tag.attributes().with_checks(false) {
                let attribute = attribute.map_err(malformed)?;
                match attribute.key.0 {
                    "id" => id = parse_number(attribute.value.as_bytes()),
                    "ref" => reference = parse_number(attribute.value.as_bytes()),
                    key if key == "name" || key == "addr" && name.is_none() => {
                        name = Some(attribute.normalized_value(XmlVersion::Explicit1_0).map_err(malformed)?);
                    }
                    _ => {}
                }
            }
        }
        self.open.push(id);
        self.text = None;
        match (kind, reference) {
            ("row", _) => self.row = Row::default(),
            ("frame", Some(id)) => self.stack.push(look_up(&self.frames, kind, id)?),
            ("frame", None) => {
                let frame = cx.native_frame(name.unwrap_or_default().as_bytes());
                self.frames.extend(id.map(|id| (id, frame)));
                self.stack.push(frame);
            }
            ("backtrace" | "tagged-backtrace", Some(id)) => {
                self.row.backtrace = Some(look_up(&self.backtraces, kind, id)?)
            }
            ("weight", Some(id)) if self.by_time => self.text = Some(look_up(&self.numbers, kind, id)?),
            ("sample-time", Some(id)) if cx.options.window.is_some() => {
                self.text = Some(look_up(&self.numbers, kind, id)?)
            }
            _ => {}
        }
        match (self.open.len() > MAX_NESTING, self.stack.len() > MAX_FRAMES) {
            (true, _) => Err(malformed(TOO_DEEP)),
            (_, true) => Err(too_deep()),
            _ => Ok(()),
        }
    }

    fn close(&mut self, kind: &str, cx: &mut Context<'_>) -> Result<()> {
        let id = self.open.pop().flatten();
        match kind {
            "row" => return self.count_row(cx),
            "backtrace" | "tagged-backtrace" => {
                if !self.stack.is_empty() {
                    self.row.backtrace = Some(self.tree.insert(self.stack.drain(..).rev()));
                }
                self.backtraces.extend(id.map(|id| (id, self.row.backtrace.unwrap_or(NodeId::ROOT))));
                return Ok(());
            }
            "weight" if self.by_time => self.row.weight = self.text,
            "sample-time" if cx.options.window.is_some() => self.row.time = self.text,
            _ => return Ok(()),
        }
        self.numbers.extend(id.zip(self.text));
        Ok(())
    }

    fn count_row(&mut self, cx: &mut Context<'_>) -> Result<()> {
        let Some(backtrace) = self.row.backtrace else {
            self.stackless_rows += 1;
            return Ok(());
        };
        cx.found.records = true;
        let time = self.row.time.unwrap_or(0);
        let elapsed = Nanos::new(i128::from(time) - i128::from(*self.time_zero.get_or_insert(time)));
        if cx.window().is_some_and(|window| !window.contains(elapsed)) {
            return Ok(());
        }
        let weight = match self.by_time {
            true => self.row.weight.ok_or_else(|| Error::failed("a row has no weight"))?.into(),
            false => Weight::ONE,
        };
        self.stack.clear();
        self.stack.extend(self.tree.frames_up(backtrace));
        self.stack.reverse();
        cx.stack.assign(&self.stack);
        self.stack.clear();
        cx.sample(Tally::sampled(weight, 1))
    }
}
