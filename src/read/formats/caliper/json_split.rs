//! Caliper's json-split: rows of figures and of indexes into a table of nodes.
//!
//! ```text
//! {"data": [[0.25, 0], [1.5, 1]],
//!  "columns": ["time", "path"],
//!  "column_metadata": [{"is_value": true, "attribute.unit": "sec"}, {"is_value": false}],
//!  "nodes": [{"label": "main"}, {"label": "solve", "parent": 0}]}
//! ```

use std::borrow::Cow;

use bstr::{BString, ByteSlice};
use serde::Deserialize;

use super::figures::{
    self, CALL_PATH_COLUMN, FUNCTION_COLUMN, Metric, RANK_COLUMN, RowKey, best_stack, marks_time_series, parse_rank,
};
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{excerpt, parse_number};
use crate::io::{Error, Input, Result, Spool};
use crate::json::{self, items, member, text_of};
use crate::profile::NodeId;
use crate::read::common::parents::{MissingParents, ParentTable, Resolved, no_such_node};
use crate::read::emit::Emitter;
use crate::read::format::{Claim, Detector, Format, Reader};
use crate::symbol::FrameInfo;

pub const FORMAT: Format = Format {
    name: "caliper",
    help: "Caliper's json-split",
    has_addresses: false,
    detector: Detector::JsonKey(|key, value| Claim::sure_if(claims(key, value))),
    reader: Reader::Samples(read),
};

fn claims(key: &[u8], value: &[u8]) -> bool {
    match key {
        b"columns" | b"column_metadata" => true,
        b"data" => value.strip_prefix(b"[").is_some_and(|rows| rows.trim_ascii_start().starts_with(b"[")),
        b"nodes" => value.contains_str("\"label\"") && !value.contains_str("\"callFrame\""),
        _ => false,
    }
}

#[derive(Default, Deserialize)]
struct About {
    is_value: Option<bool>,
    #[serde(rename = "attribute.alias")]
    alias: Option<BString>,
    #[serde(rename = "attribute.unit")]
    unit: Option<BString>,
    #[serde(rename = "time.unit")]
    time_unit: Option<BString>,
}

#[derive(Default)]
struct Tables {
    /// The rows, one on each line. They are spooled because they come before the columns that describe them.
    rows: Spool,
    columns: Vec<BString>,
    about: Vec<About>,
    nodes: ParentTable,
    labels: Vec<Vec<u8>>,
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let mut json = json::Reader::new(input);
    let mut tables = Tables::default();
    let mut object = json.begin_object().map_err(|error| error.advise("record with output.format=json-split"))?;
    while let Some(key) = json.next_key(&mut object)? {
        match &key[..] {
            b"data" => json.each_item(|json| tables.rows.append_line(&json.value()?.replace("\n", " ")))?,
            b"columns" => tables.columns = json::parse(json.value()?, "the columns")?,
            b"column_metadata" => tables.about = json::parse(json.value()?, "the column_metadata")?,
            b"nodes" => json.each_item(|json| tables.add_node(json.value()?, emit))?,
            _ => json.skip_value()?,
        }
    }
    json.finish(emit.log)?;
    tables.emit(emit)
}

impl Tables {
    fn add_node(&mut self, node: &[u8], emit: &mut Emitter<'_>) -> Result<()> {
        let id = self.labels.len() as i64;
        let label = text_of(member(node, "label").unwrap_or_default());
        self.nodes.define(id, Some(emit.frame(FrameInfo::plain(&label))?))?;
        if let Some(parent) = json::parse(member(node, "parent").unwrap_or(b"null"), "a node's parent")? {
            self.nodes.link(id, parent)?;
        }
        TABLE_ENTRIES.push(&mut self.labels, label.into_owned())
    }

    /// Returns a cell's text, which is either in the cell or is the label of the node that it refers to. A null gives
    /// `None`.
    fn text<'a>(&'a self, cells: &[&'a [u8]], column: usize) -> Result<Option<Cow<'a, [u8]>>> {
        let cell = cells[column];
        if cell == b"null" {
            return Ok(None);
        }
        if self.about[column].is_value != Some(false) {
            return Ok(Some(text_of(cell)));
        }
        let label = parse_number(cell).and_then(|node| self.labels.get(usize::try_from(node).ok()?));
        Ok(Some(label.ok_or_else(|| no_such_node(cell.as_bstr()))?.into()))
    }

    fn emit(mut self, emit: &mut Emitter<'_>) -> Result<()> {
        let column = |name: &[u8]| self.columns.iter().position(|column| column == name);
        let stacks =
            [column(CALL_PATH_COLUMN), column(b"path"), column(FUNCTION_COLUMN).or_else(|| column(b"Function"))];
        if stacks == [None; 3] {
            return Err(Error::failed(
                "this Caliper profile has no column `path` and none of functions, and so no stacks",
            ));
        }
        let rank = column(RANK_COLUMN);
        let channel = self.columns.iter().position(|name| name.ends_with(b"channel"));
        self.about.resize_with(self.columns.len(), About::default);
        let is_metric = |&index: &usize| {
            self.about[index].is_value != Some(false) && !stacks.contains(&Some(index)) && Some(index) != rank
        };
        let metric_columns: Vec<usize> = (0..self.columns.len()).filter(is_metric).collect();
        let new_metric = |&index: &usize| {
            let About { alias, unit, time_unit, .. } = &self.about[index];
            let unit = unit.as_ref().or(time_unit.as_ref());
            Metric::new(&self.columns[index], alias.as_ref().map(|text| &text[..]), unit.map(|text| &text[..]))
        };
        let mut metrics: Vec<Metric> = metric_columns.iter().map(new_metric).collect();

        let resolved = self.nodes.resolve(MissingParents::Refused)?;
        self.rows.each_line(|row| {
            let cells: Vec<&[u8]> = items(row).collect();
            if cells.len() != self.columns.len() {
                return Err(Error::failed(format!(
                    "the row {} does not fit the {} columns",
                    excerpt(row),
                    self.columns.len()
                )));
            }
            let text = |column: Option<usize>| column.map_or(Ok(None), |column| self.text(&cells, column));
            let [call_path, regions, function] =
                stacks.map(|column| column.map_or(Ok(None), |column| stack_of(cells[column], &resolved)));
            let (stack, source) = best_stack(call_path?, regions?, function?);
            let key = RowKey {
                stack,
                source,
                rank: text(rank)?.map_or(Ok(0), |rank| parse_rank(&rank))?,
                is_time_series: text(channel)?.is_some_and(|value| marks_time_series(b"channel", &value)),
            };
            for (metric, &column) in metrics.iter_mut().zip(&metric_columns) {
                if cells[column] != b"null" {
                    metric.add(key, &text_of(cells[column]))?;
                }
            }
            Ok(())
        })?;
        figures::report(&resolved.tree, &metrics, emit)
    }
}

fn stack_of(cell: &[u8], nodes: &Resolved) -> Result<Option<NodeId>> {
    let Some(node) = json::parse::<Option<i64>>(cell, "a row's node")? else { return Ok(None) };
    nodes.stack(node)
}
