//! Caliper's json-split: rows of figures and of indexes into a table of nodes.
//!
//! ```text
//! {"data": [[0.25, 0], [1.5, 1]],
//!  "columns": ["time", "path"],
//!  "column_metadata": [{"is_value": true, "attribute.unit": "sec"}, {"is_value": false}],
//!  "nodes": [{"label": "main"}, {"label": "solve", "parent": 0}]}
//! ```

use bstr::{BString, ByteSlice};
use serde::Deserialize;

use super::figures::{self as ranks, CALL_PATH_COLUMN, Metric, RANK_COLUMN, parse_rank};
use crate::io::text::{excerpt, parse_number};
use crate::io::{Error, Input, Result, Spool};
use crate::json::{self, items, member, text_of};
use crate::profile::{FrameId, NodeId};
use crate::read::common::parents::{ParentTable, Resolved, no_such_node};
use crate::read::context::Context;
use crate::read::detect::Detector;
use crate::read::formats::{Format, Reader};

pub const FORMAT: Format = Format {
    name: "caliper",
    help: "Caliper's json-split",
    detector: Detector::JsonKey(claims),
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
}

#[derive(Default)]
struct Tables {
    /// One a line. They come before the columns that say what they mean.
    rows: Spool,
    columns: Vec<BString>,
    about: Vec<About>,
    nodes: ParentTable,
    labels: Vec<FrameId>,
}

fn read(input: &mut Input, cx: &mut Context<'_>) -> Result<()> {
    let mut json = json::Reader::new(input);
    let mut tables = Tables::default();
    let mut object = json.begin_object().map_err(|error| error.advise("record with output.format=json-split"))?;
    while let Some(key) = json.next_key(&mut object)? {
        match &key[..] {
            b"data" => json.each_item(|json| tables.rows.append_line(&json.value()?.replace("\n", " ")))?,
            b"columns" => tables.columns = json::parse(json.value()?, "the columns")?,
            b"column_metadata" => tables.about = json::parse(json.value()?, "the column_metadata")?,
            b"nodes" => json.each_item(|json| tables.add_node(json.value()?, cx))?,
            _ => json.skip_value()?,
        }
    }
    json.finish(cx.log)?;
    tables.emit(cx)
}

impl Tables {
    fn add_node(&mut self, node: &[u8], cx: &mut Context<'_>) -> Result<()> {
        let id = self.labels.len() as i64;
        let label = cx.finished_frame(&text_of(member(node, "label").unwrap_or_default()));
        self.labels.push(label);
        self.nodes.define(id, Some(label));
        if let Some(parent) = json::parse(member(node, "parent").unwrap_or(b"null"), "a node's parent")? {
            self.nodes.link(id, parent);
        }
        Ok(())
    }

    fn emit(mut self, cx: &mut Context<'_>) -> Result<()> {
        let column = |name: &[u8]| self.columns.iter().position(|column| column == name);
        let Some(path) = column(b"path").or_else(|| column(CALL_PATH_COLUMN)) else {
            return Err(Error::failed("this Caliper profile has no column `path`, and so no stacks"));
        };
        let rank = column(RANK_COLUMN);
        self.about.resize_with(self.columns.len(), About::default);
        let is_metric =
            |&index: &usize| self.about[index].is_value != Some(false) && index != path && Some(index) != rank;
        let metric_columns: Vec<usize> = (0..self.columns.len()).filter(is_metric).collect();
        let new_metric = |&index: &usize| {
            let About { alias, unit, .. } = &self.about[index];
            Metric::new(&self.columns[index], alias.as_ref().map(|text| &text[..]), unit.as_ref().map(|text| &text[..]))
        };
        let mut metrics: Vec<Metric> = metric_columns.iter().map(new_metric).collect();

        let resolved = self.nodes.resolve()?;
        self.rows.each_line(|row| {
            let cells: Vec<&[u8]> = items(row).collect();
            if cells.len() != self.columns.len() {
                return Err(Error::failed(format!(
                    "the row {} does not fit the {} columns",
                    excerpt(row),
                    self.columns.len()
                )));
            }
            let stack = stack_of(cells[path], &resolved)?;
            let rank = match rank.filter(|&rank| cells[rank] != b"null") {
                Some(rank) if self.about[rank].is_value == Some(false) => {
                    let label = parse_number(cells[rank]).and_then(|node| self.labels.get(usize::try_from(node).ok()?));
                    parse_rank(cx.run.frames.name(*label.ok_or_else(|| no_such_node(cells[rank].as_bstr()))?))?
                }
                Some(rank) => parse_rank(&text_of(cells[rank]))?,
                None => 0,
            };
            for (metric, &column) in
                metrics.iter_mut().zip(&metric_columns).filter(|(_, column)| cells[**column] != b"null")
            {
                metric.add(stack, rank, &text_of(cells[column]));
            }
            Ok(())
        })?;
        ranks::emit(&resolved.tree, &metrics, cx)
    }
}

fn stack_of(cell: &[u8], nodes: &Resolved) -> Result<NodeId> {
    json::parse::<Option<i64>>(cell, "a row's node")?.map_or(Ok(NodeId::ROOT), |node| nodes.stack(node))
}
