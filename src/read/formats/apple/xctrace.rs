//! Instruments' time profile as XML. An element with an `id` is written once, and is later repeated by a `ref`.
//!
//! ```text
//! <row><sample-time id="1">57246708</sample-time><weight id="2">1000000</weight>
//!   <backtrace id="3"><frame id="4" name="flush"/><frame id="5" name="main"/></backtrace></row>
//! <row><sample-time id="6">58246708</sample-time><weight ref="2"/><backtrace ref="3"/></row>
//! ```

use std::io::Read;

use ahash::HashMap;
use bstr::ByteSlice;
use quick_xml::XmlVersion;
use quick_xml::events::{BytesStart, Event};

use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{counted, first_word, last_word, parse_number};
use crate::io::{Error, Input, MAX_BUFFERED, Position, Result};
use crate::json::{MAX_NESTING, TOO_DEEP};
use crate::profile::{
    DeclaredMetric, FrameId, LabelSetId, MAX_FRAMES, Nanos, NodeId, Sample, Tally, Tree, Unit, Weight, keys, too_deep,
};
use crate::read::emit::Emitter;
use crate::read::format::{Claim, Detector, Format, Reader};
use crate::symbol::FrameInfo;
use crate::symbol::brackets::split_trailing_group;
use crate::transform::MetricOffer;

pub const FORMAT: Format = Format {
    name: "xctrace",
    help: "Instruments' time profile, from `xctrace export`",
    has_addresses: false,
    detector: Detector::Line(|candidate| {
        Claim::sure_if(
            candidate.line.trim_ascii_start().starts_with(b"<") && candidate.line.contains_str("<trace-query-result"),
        )
    }),
    reader: Reader::Samples(read),
};

/// The index of the `time` metric among the offered metrics.
const TIME: usize = 1;
/// The elements whose `fmt` attribute becomes a label of the row.
const LABEL_ELEMENTS: [&str; 4] = ["thread", "process", "core", "thread-state"];

#[derive(Default)]
struct Table {
    metrics: Vec<(usize, DeclaredMetric)>,
    needs_weights: bool,
    /// These four maps hold the elements that a later `ref` may refer to, by id.
    frames: HashMap<u64, FrameId>,
    backtraces: HashMap<u64, NodeId>,
    numbers: HashMap<u64, u64>,
    texts: HashMap<u64, String>,
    tree: Tree,
    /// The `id` of each open element.
    open: Vec<Option<u64>>,
    /// The frames of the backtrace being read, leaf first.
    stack: Vec<FrameId>,
    /// The name and the module of the frame being read.
    frame: Option<(String, String)>,
    number: Option<u64>,
    row: Row,
    stackless_rows: u64,
}

#[derive(Default)]
struct Row {
    time: Option<u64>,
    weight: Option<u64>,
    backtrace: Option<NodeId>,
    /// The texts of the row's labels, in the order of `LABEL_ELEMENTS`.
    owners: [String; 4],
}

#[derive(Default)]
struct Attributes {
    id: Option<u64>,
    reference: Option<u64>,
    /// The name of a frame or a binary, or the text of a label.
    text: String,
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let offers = [
        MetricOffer::new("samples", Some(Unit::samples())),
        MetricOffer::new("time", Some(Unit::named("nanoseconds"))),
    ];
    let metrics = emit.metrics(&offers, 0)?;
    let mut table =
        Table { needs_weights: metrics.iter().any(|&(offer, _)| offer == TIME), metrics, ..Table::default() };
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
            Ok(Event::Start(tag)) => table.open(&tag, emit),
            Ok(Event::End(tag)) => table.close(tag.name().0, emit),
            Ok(Event::Text(text)) => {
                table.number = parse_number(text.as_bytes().trim_ascii());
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
        emit.log
            .note_at(Position::Whole, format!("left out {} with no backtrace", counted(table.stackless_rows, "row")));
    }
    Ok(())
}

fn malformed(error: impl std::fmt::Display) -> Error {
    Error::failed(format!("cannot read the XML: {error}"))
}

fn look_up<'t, T>(table: &'t HashMap<u64, T>, tag: &str, id: u64) -> Result<&'t T> {
    table.get(&id).ok_or_else(|| Error::failed(format!("a <{tag}> refers to id {id}, and there is no such one")))
}

fn remember<T>(table: &mut HashMap<u64, T>, id: Option<u64>, value: T) -> Result<()> {
    if let Some(id) = id {
        TABLE_ENTRIES.reserve_entry(table)?.insert(id, value);
    }
    Ok(())
}

impl Attributes {
    /// `text` is taken from the first of `text_keys` that the tag has.
    fn of(tag: &BytesStart<'_>, text_keys: &[&str]) -> Result<Attributes> {
        let mut attributes = Attributes::default();
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(malformed)?;
            match attribute.key.0 {
                "id" => attributes.id = parse_number(attribute.value.as_bytes()),
                "ref" => attributes.reference = parse_number(attribute.value.as_bytes()),
                key if text_keys.first() == Some(&key) || text_keys.contains(&key) && attributes.text.is_empty() => {
                    attributes.text =
                        attribute.normalized_value(XmlVersion::Explicit1_0).map_err(malformed)?.into_owned();
                }
                _ => continue,
            }
        }
        Ok(attributes)
    }
}

impl Table {
    fn open(&mut self, tag: &BytesStart<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        let kind = tag.name().0;
        self.number = None;
        let mut id = None;
        match kind {
            "row" => self.row = Row::default(),
            "frame" => {
                let attributes = Attributes::of(tag, &["name", "addr"])?;
                id = attributes.id;
                match attributes.reference {
                    Some(known) => self.stack.push(*look_up(&self.frames, kind, known)?),
                    None => self.frame = Some((attributes.text, String::new())),
                }
            }
            "binary" if emit.needs.modules => {
                let name = self.text_of(tag, "name")?;
                if let Some((_, module)) = &mut self.frame {
                    *module = name;
                }
            }
            "backtrace" | "tagged-backtrace" => {
                let attributes = Attributes::of(tag, &[])?;
                id = attributes.id;
                if let Some(known) = attributes.reference {
                    self.row.backtrace = Some(*look_up(&self.backtraces, kind, known)?);
                }
            }
            _ if self.needs_number(kind, emit) => {
                let attributes = Attributes::of(tag, &[])?;
                id = attributes.id;
                self.number =
                    attributes.reference.map(|known| look_up(&self.numbers, kind, known).copied()).transpose()?;
            }
            _ if emit.needs.labels
                && let Some(index) = LABEL_ELEMENTS.iter().position(|&element| element == kind) =>
            {
                self.row.owners[index] = self.text_of(tag, "fmt")?;
            }
            _ => {}
        }
        self.open.push(id);
        if self.open.len() > MAX_NESTING {
            return Err(malformed(TOO_DEEP));
        }
        if self.stack.len() > MAX_FRAMES { Err(too_deep()) } else { Ok(()) }
    }

    fn needs_number(&self, kind: &str, emit: &Emitter<'_>) -> bool {
        kind == "weight" && self.needs_weights || kind == "sample-time" && emit.needs.times
    }

    /// Returns an attribute of this element, or of the element that it refers to.
    fn text_of(&mut self, tag: &BytesStart<'_>, key: &str) -> Result<String> {
        let Attributes { id, reference, text } = Attributes::of(tag, &[key])?;
        remember(&mut self.texts, id, text.clone())?;
        Ok(reference.and_then(|known| self.texts.get(&known)).cloned().unwrap_or(text))
    }

    fn close(&mut self, kind: &str, emit: &mut Emitter<'_>) -> Result<()> {
        let id = self.open.pop().flatten();
        match kind {
            "row" => self.report_row(emit),
            "frame" if let Some((name, module)) = self.frame.take() => {
                let frame =
                    emit.frame(FrameInfo { module: module.as_bytes(), ..FrameInfo::native(name.as_bytes()) })?;
                self.stack.push(frame);
                remember(&mut self.frames, id, frame)
            }
            "backtrace" | "tagged-backtrace" => {
                if !self.stack.is_empty() {
                    self.row.backtrace = Some(self.tree.insert(self.stack.drain(..).rev())?);
                }
                remember(&mut self.backtraces, id, self.row.backtrace.unwrap_or(NodeId::ROOT))
            }
            _ if self.needs_number(kind, emit)
                && let Some(number) = self.number =>
            {
                if kind == "weight" {
                    self.row.weight = Some(number)
                } else {
                    self.row.time = Some(number)
                }
                remember(&mut self.numbers, id, number)
            }
            _ => Ok(()),
        }
    }

    fn report_row(&mut self, emit: &mut Emitter<'_>) -> Result<()> {
        let Some(backtrace) = self.row.backtrace else {
            self.stackless_rows += 1;
            return Ok(());
        };
        self.tree.read_stack(backtrace, &mut self.stack);
        emit.stack.assign(&self.stack);
        self.stack.clear();
        let labels = self.row.labels(emit)?;
        let time = self.row.time.map(|time| Nanos::new(time.into()));
        for &(offer, metric) in &self.metrics {
            let weight = match self.row.weight {
                _ if offer != TIME => Weight::ONE,
                Some(nanos) => nanos.into(),
                None if metric.is_chosen() => return Err(Error::failed("a row has no weight")),
                None => continue,
            };
            emit.sample(Sample { labels, time, ..Sample::new(metric, Tally::sampled(weight, 1)) })?;
        }
        Ok(())
    }
}

impl Row {
    /// Makes labels from texts such as `writer 0xfbb (server, pid: 4021)`, `server (4021)`, `CPU 6 (P Core)` and
    /// `Running`.
    fn labels(&self, emit: &mut Emitter<'_>) -> Result<LabelSetId> {
        let [thread, process, core, state] = self.owners.each_ref().map(|text| text.as_bytes());
        let process = split_trailing_group(process).map(|(name, pid)| [(keys::PROCESS, name), (keys::PID, pid)]);
        let (name, tid) = last_word(split_trailing_group(thread).map_or(thread, |(thread, _)| thread));
        let tid = parse_number(tid).map(|tid| tid.to_string());
        let thread =
            [(keys::THREAD, name.trim_ascii())].into_iter().chain(tid.as_ref().map(|tid| (keys::TID, tid.as_bytes())));
        let rest = [(keys::CPU, first_word(first_word(core).1).0), (keys::STATE, state)];
        emit.labels(None, process.into_iter().flatten().chain(thread).chain(rest))
    }
}
