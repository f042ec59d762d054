//! The tables of a Firefox Profiler file. The processed form has a list for each column, and Gecko's one for each row.

use std::collections::BTreeMap;

use bstr::BString;
use serde::Deserialize;
use serde_json::Value;

type Column = Vec<Option<f64>>;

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
    pub prefix: Column,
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
    pub fn transpose(&mut self) {
        [&mut self.samples, &mut self.frame_table].into_iter().chain(&mut self.stack_table).for_each(Table::transpose);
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
