//! The tables of a Firefox Profiler file. The processed form has a list for each column, and Gecko's one for each row.

use std::collections::BTreeMap;

use bstr::BString;
use serde::Deserialize;
use serde_json::Value;

type Column = Vec<Option<f64>>;

const FRAME_HAS_ADDRESS: u8 = 1 << 1;
const FRAME_HAS_LIB: u8 = 1 << 7;
const FUNCTION_HAS_RESOURCE: u8 = 1 << 2;
const FUNCTION_HAS_SOURCE: u8 = 1 << 3;
const HAS_LINE: u8 = 1 << 4;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub version: u64,
    pub preprocessed_profile_version: Option<u64>,
    pub symbolicated: Option<bool>,
    pub start_time: f64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Library {
    pub path: Option<BString>,
    pub name: Option<BString>,
    /// For an ELF file, its build id.
    pub code_id: Option<String>,
    /// Gecko's form has addresses in the process.
    pub start: u64,
    pub end: u64,
    pub offset: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Table {
    schema: BTreeMap<String, usize>,
    data: Vec<Vec<Value>>,
    /// From version 71, they say which of a row's values mean anything.
    flags: Vec<u8>,
    pub prefix: Column,
    /// From version 66: how many rows back the prefix is, or 0 for a root.
    prefix_offset: Vec<usize>,
    pub frame: Column,
    pub func: Column,
    pub address: Column,
    pub location: Column,
    pub line: Column,
    pub name: Column,
    pub resource: Column,
    pub file_name: Column,
    pub source: Column,
    pub filename: Column,
    pub line_number: Column,
    pub lib: Column,
    pub stack: Column,
    pub time: Column,
    pub time_deltas: Column,
    pub weight: Option<Column>,
    pub weight_type: Option<String>,
}

impl Table {
    /// Makes columns of Gecko's rows.
    fn transpose(&mut self) {
        let rows = std::mem::take(&mut self.data);
        for (key, &place) in &self.schema {
            let column = match key.as_str() {
                "prefix" => &mut self.prefix,
                "frame" => &mut self.frame,
                "location" => &mut self.location,
                "line" => &mut self.line,
                "stack" => &mut self.stack,
                "time" => &mut self.time,
                "weight" => self.weight.get_or_insert_default(),
                _ => continue,
            };
            column.extend(rows.iter().map(|row| row.get(place).and_then(Value::as_f64)));
        }
    }
}

/// Makes null the values whose row lacks `flag`.
fn keep_flagged(column: &mut Column, flags: &[u8], flag: u8) {
    for (value, _) in column.iter_mut().zip(flags).filter(|&(_, flags)| flags & flag == 0) {
        *value = None;
    }
}

/// `None` for a null, for -1, and beyond the column's end.
pub fn index_at(column: &Column, row: usize) -> Option<usize> {
    column.get(row).copied().flatten().filter(|&value| value >= 0.0).map(|value| value as usize)
}

/// A thread's; newer versions keep more and more of these tables for all threads together.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Thread {
    pub name: BString,
    pub process_name: Option<BString>,
    pub pid: Value,
    pub tid: Value,
    pub samples: Table,
    pub stack_table: Option<Table>,
    pub frame_table: Table,
    pub func_table: Table,
    pub resource_table: Table,
    pub sources: Table,
    #[serde(alias = "stringTable")]
    pub string_array: Option<Vec<BString>>,
    /// Older versions list them by thread.
    pub libs: Option<Vec<Library>>,
}

impl Thread {
    /// Gives the tables of every form and version one shape.
    pub fn normalise(&mut self) {
        [&mut self.samples, &mut self.frame_table].into_iter().chain(&mut self.stack_table).for_each(Table::transpose);
        if let Some(Table { prefix, prefix_offset, .. }) = &mut self.stack_table {
            // An offset that leads out of the table wraps round, to a stack that is missing.
            let prefix_of = |(row, &offset): (usize, &usize)| (offset > 0).then(|| row.wrapping_sub(offset) as f64);
            prefix.extend(prefix_offset.iter().enumerate().map(prefix_of));
        }
        let Table { flags, address, line, lib, .. } = &mut self.frame_table;
        for (column, flag) in [(address, FRAME_HAS_ADDRESS), (line, HAS_LINE), (lib, FRAME_HAS_LIB)] {
            keep_flagged(column, flags, flag);
        }
        let Table { flags, resource, source, line_number, .. } = &mut self.func_table;
        for (column, flag) in
            [(resource, FUNCTION_HAS_RESOURCE), (source, FUNCTION_HAS_SOURCE), (line_number, HAS_LINE)]
        {
            keep_flagged(column, flags, flag);
        }
    }
}

/// Gecko's form has one of these within another for each child process.
#[derive(Default)]
pub struct Document {
    pub meta: Meta,
    pub libs: Vec<Library>,
    pub shared: Thread,
    pub threads: Vec<Thread>,
}
