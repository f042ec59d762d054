//! Caliper's native `.cali` format. Each node sets one attribute and inherits its parent's, and rows refer to nodes.
//!
//! ```text
//! __rec=node,id=20,attr=10,data=276,parent=3
//! __rec=node,id=21,attr=8,data=region,parent=20
//! __rec=node,id=22,attr=21,data=main
//! __rec=ctx,ref=22,attr=30,data=0.25
//! ```

use ahash::HashMap;
use bstr::ByteSlice;
use indexmap::IndexMap;

use super::figures::{
    self, CALL_PATH_COLUMN, FUNCTION_COLUMN, Metric, RANK_COLUMN, Record, RowKey, best_stack, marks_time_series,
    parse_rank,
};
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::parse_number;
use crate::io::{Input, Position, Result};
use crate::profile::{FrameId, Interner, NodeId, Tree, id_type};
use crate::read::common::parents::no_such_node;
use crate::read::emit::Emitter;
use crate::read::format::{Claim, Detector, Format, Reader};
use crate::symbol::FrameInfo;

pub const FORMAT: Format = Format {
    name: "cali",
    help: "Caliper's native .cali",
    has_addresses: false,
    detector: Detector::Line(|candidate| Claim::sure_if(candidate.line.starts_with(b"__rec="))),
    reader: Reader::Samples(read),
};

const FIRST_OWN_ID: u64 = 12;
const NAME_ATTRIBUTE: u64 = 8;
const PROPERTIES_ATTRIBUTE: u64 = 10;
const NESTED: u64 = 256;

id_type!(TextId);

/// The attributes that a node and its ancestors set.
#[derive(Clone, Copy, Default)]
struct Chain {
    regions: Option<NodeId>,
    call_path: Option<NodeId>,
    function: Option<NodeId>,
    rank: Option<u64>,
    is_time_series: bool,
    properties: u64,
    alias: Option<TextId>,
    unit: Option<TextId>,
    /// The attribute's name, if the node itself defines an attribute.
    name: Option<TextId>,
}

#[derive(Default)]
struct Stream {
    chains: HashMap<u64, Chain>,
    texts: Interner<TextId>,
    tree: Tree,
    /// The metrics by name and not by id, since a file of several streams defines each attribute again.
    metrics: IndexMap<TextId, Metric>,
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let mut stream = Stream::default();
    let mut record = Record::default();
    while let Some(line) = input.line()? {
        record.split(line.text.trim_ascii());
        let whole = match record.values(b"__rec").next() {
            Some(b"node") => stream.add_node(&record, emit)?,
            Some(b"ctx") => stream.add_row(&record, emit)?,
            Some(_) => true,
            None => line.text.trim_ascii().is_empty(),
        };
        if !whole {
            emit.log.skip_line(line.number, line.text, "not a whole Caliper record")?;
        } else if !line.ended && record.values(b"__rec").next() == Some(b"ctx") {
            emit.log.note_at(Position::Line(line.number), "Caliper ends every line, so this last row may be cut off");
        }
    }
    figures::report(&stream.tree, &Vec::from_iter(stream.metrics.into_values()), emit)
}

impl Stream {
    fn chain(&self, id: &[u8]) -> Result<Chain> {
        let number = parse_number(id);
        let built_in = number.is_some_and(|id| id < FIRST_OWN_ID).then(Chain::default);
        built_in.or_else(|| self.chains.get(&number?).copied()).ok_or_else(|| no_such_node(id.as_bstr()))
    }

    /// Returns false if a required field is missing.
    fn add_node(&mut self, record: &Record, emit: &mut Emitter<'_>) -> Result<bool> {
        let field = |key| record.values(key).next();
        let (Some(id), Some(attribute), Some(data)) =
            (field(b"id").and_then(parse_number), field(b"attr"), field(b"data"))
        else {
            return Ok(false);
        };
        // A parent must be defined before its children, so there can be no cycle.
        let mut chain = Chain { name: None, ..field(b"parent").map_or(Ok(Chain::default()), |id| self.chain(id))? };
        match parse_number(attribute) {
            Some(NAME_ATTRIBUTE) => chain.name = Some(self.texts.intern(data)?),
            Some(PROPERTIES_ATTRIBUTE) => chain.properties = parse_number(data).unwrap_or(0),
            _ => {
                self.extend(&mut chain, self.chain(attribute)?, data, emit)?;
            }
        }
        TABLE_ENTRIES.reserve_entry(&mut self.chains)?.insert(id, chain);
        Ok(true)
    }

    /// Sets one attribute in a context. Returns false if the attribute is not one that contexts track.
    fn extend(&mut self, chain: &mut Chain, attribute: Chain, data: &[u8], emit: &mut Emitter<'_>) -> Result<bool> {
        let mut call =
            |path: Option<NodeId>| self.tree.child(path.unwrap_or(NodeId::ROOT), emit.frame(FrameInfo::plain(data))?);
        match attribute.name.map_or(&[][..], |name| self.texts.get(name)) {
            _ if attribute.properties & NESTED != 0 => chain.regions = Some(call(chain.regions)?),
            CALL_PATH_COLUMN => chain.call_path = Some(call(chain.call_path)?),
            FUNCTION_COLUMN => chain.function = Some(call(None)?),
            name if marks_time_series(name, data) => chain.is_time_series = true,
            RANK_COLUMN => chain.rank = Some(parse_rank(data)?),
            b"attribute.alias" => chain.alias = Some(self.texts.intern(data)?),
            b"attribute.unit" | b"time.unit" => chain.unit = Some(self.texts.intern(data)?),
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Returns false if the row has different numbers of attributes and values.
    fn add_row(&mut self, record: &Record, emit: &mut Emitter<'_>) -> Result<bool> {
        if record.values(b"attr").count() != record.values(b"data").count() {
            return Ok(false);
        }
        let mut row = Chain::default();
        for id in record.values(b"ref") {
            let chain = self.chain(id)?;
            row.regions = self.join(row.regions, chain.regions)?;
            row.is_time_series |= chain.is_time_series;
            row.call_path = row.call_path.or(chain.call_path);
            row.function = row.function.or(chain.function);
            row.rank = row.rank.or(chain.rank);
        }
        let mut figures = Vec::new();
        for (id, data) in record.values(b"attr").zip(record.values(b"data")) {
            let attribute = self.chain(id)?;
            if !self.extend(&mut row, attribute, data, emit)? {
                figures.push((attribute, data));
            }
        }
        let (stack, source) = best_stack(row.call_path, row.regions, row.function);
        let key = RowKey { stack, source, rank: row.rank.unwrap_or(0), is_time_series: row.is_time_series };
        for (attribute, figure) in figures {
            if let Some(metric) = self.metric(attribute) {
                metric.add(key, figure)?;
            }
        }
        Ok(true)
    }

    fn join(&mut self, outer: Option<NodeId>, inner: Option<NodeId>) -> Result<Option<NodeId>> {
        let (Some(outer), Some(inner)) = (outer, inner) else { return Ok(outer.or(inner)) };
        let frames: Vec<FrameId> = self.tree.frames_up(inner).collect();
        frames.into_iter().rev().try_fold(outer, |node, frame| self.tree.child(node, frame)).map(Some)
    }

    fn metric(&mut self, attribute: Chain) -> Option<&mut Metric> {
        let name = attribute.name?;
        let text = |id| self.texts.get(id);
        Some(
            self.metrics
                .entry(name)
                .or_insert_with(|| Metric::new(text(name), attribute.alias.map(text), attribute.unit.map(text))),
        )
    }
}
