//! The tables of a Firefox Profiler file. The processed form has a list for each column, and Gecko's one for each row.
//!
//! They are read a value at a time, and only the columns that are used are kept.

use std::collections::BTreeMap;

use bstr::BString;
use serde::Deserialize;

use crate::io::limits::TABLE_ENTRIES;
use crate::io::{Error, Result};
use crate::json::{self, Reader, parse, text_of};

const FRAME_HAS_ADDRESS: usize = 1 << 1;
const FRAME_HAS_LIB: usize = 1 << 7;
const FUNCTION_HAS_RESOURCE: usize = 1 << 2;
const FUNCTION_HAS_SOURCE: usize = 1 << 3;
const HAS_LINE: usize = 1 << 4;

/// Gecko's widest rows have about ten values.
const MAX_ROW_WIDTH: usize = 32;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub version: u64,
    pub preprocessed_profile_version: Option<u64>,
    pub symbolicated: Option<bool>,
    pub start_time: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Library {
    pub path: Option<BString>,
    pub name: Option<BString>,
    /// For an ELF file, its build id.
    pub code_id: Option<String>,
    pub debug_name: Option<BString>,
    pub breakpad_id: Option<String>,
    /// Gecko's form has addresses in the process.
    pub start: u64,
    pub end: u64,
    pub offset: u64,
}

/// A number for each row. NaN stands for a null.
#[derive(Clone, Default)]
pub struct Column(Vec<f64>);

impl Column {
    fn read(json: &mut Reader<'_>) -> Result<Column> {
        let mut column = Column::default();
        match json.peek()? {
            Some(b'[') => json.each_item(|json| column.push(json.value()?))?,
            _ => json.skip_value()?,
        }
        Ok(column)
    }

    #[inline]
    fn push(&mut self, value: &[u8]) -> Result<()> {
        let number = match value {
            b"null" => Some(f64::NAN),
            _ => str::from_utf8(value).ok().and_then(|text| text.parse().ok()),
        };
        TABLE_ENTRIES.push(&mut self.0, number.ok_or_else(|| Error::failed("a table has a value that is no number"))?)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// `None` for a null, and beyond the column's end.
    #[inline]
    pub fn number(&self, row: usize) -> Option<f64> {
        self.0.get(row).copied().filter(|number| !number.is_nan())
    }

    /// `None` for -1 too.
    #[inline]
    pub fn index(&self, row: usize) -> Option<usize> {
        self.number(row).filter(|&number| number >= 0.0).map(|number| number as usize)
    }

    /// Makes null the values whose row lacks `flag`.
    fn keep_flagged(&mut self, flags: &Column, flag: usize) {
        for (row, value) in self.0.iter_mut().enumerate() {
            if flags.index(row).is_some_and(|flags| flags & flag == 0) {
                *value = f64::NAN;
            }
        }
    }
}

/// The columns that any table has and that are used. Those that a table lacks are empty.
#[derive(Default)]
pub struct Table {
    /// From version 71, they say which of a row's values mean anything.
    flags: Column,
    pub prefix: Column,
    /// From version 66: how many rows back the prefix is, or 0 for a root.
    prefix_offset: Column,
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
    time_deltas: Column,
    pub weight: Column,
    pub weight_type: Vec<u8>,
}

/// Gecko's names for the values of a row, each with its place there.
type Schema = BTreeMap<String, usize>;

impl Table {
    fn column(&mut self, key: &[u8]) -> Option<&mut Column> {
        Some(match key {
            b"flags" => &mut self.flags,
            b"prefix" => &mut self.prefix,
            b"prefixOffset" => &mut self.prefix_offset,
            b"frame" => &mut self.frame,
            b"func" => &mut self.func,
            b"address" => &mut self.address,
            b"location" => &mut self.location,
            b"line" => &mut self.line,
            b"name" => &mut self.name,
            b"resource" => &mut self.resource,
            b"fileName" => &mut self.file_name,
            b"source" => &mut self.source,
            b"filename" => &mut self.filename,
            b"lineNumber" => &mut self.line_number,
            b"lib" => &mut self.lib,
            b"stack" => &mut self.stack,
            b"time" => &mut self.time,
            b"timeDeltas" => &mut self.time_deltas,
            // Older versions call a weight a duration.
            b"weight" | b"duration" => &mut self.weight,
            _ => return None,
        })
    }

    fn read(json: &mut Reader<'_>) -> Result<Table> {
        let mut table = Table::default();
        if json.peek()? == Some(b'n') {
            return json.skip_value().map(|()| table);
        }
        let mut schema: Option<Schema> = None;
        let mut by_place = Vec::new();
        json.each_member(|key, json| {
            match key {
                b"schema" => schema = Some(parse(json.value()?, "a table's schema")?),
                b"data" => by_place = table.read_rows(json, schema.as_ref())?,
                b"weightType" => table.weight_type = read_text(json)?,
                _ if let Some(column) = table.column(key) => *column = Column::read(json)?,
                _ => json.skip_value()?,
            }
            Ok(())
        })?;
        for (key, &place) in schema.iter().flatten() {
            if let (Some(column), Some(Some(values))) = (table.column(key.as_bytes()), by_place.get_mut(place)) {
                *column = std::mem::take(values);
            }
        }
        table.undo_differences();
        Ok(table)
    }

    /// Gecko's rows as columns, by their place in a row. All are kept if the schema is still to come.
    fn read_rows(&mut self, json: &mut Reader<'_>, schema: Option<&Schema>) -> Result<Vec<Option<Column>>> {
        let mut columns = Vec::new();
        for (key, &place) in schema.into_iter().flatten() {
            if self.column(key.as_bytes()).is_some() && place < MAX_ROW_WIDTH {
                columns.resize(columns.len().max(place + 1), None);
                columns[place] = Some(Column::default());
            }
        }
        let mut rows = 0;
        json.each_item(|json| {
            let row = json.value()?;
            if schema.is_none() {
                for _ in columns.len()..json::items(row).take(MAX_ROW_WIDTH).count() {
                    columns.push(Some(Column(TABLE_ENTRIES.filled(rows, f64::NAN)?)));
                }
            }
            // A row leaves out the nulls at its end.
            let mut values = json::items(row);
            for column in &mut columns {
                let value = values.next().filter(|value| matches!(value.first(), Some(b'-' | b'0'..=b'9')));
                if let Some(column) = column {
                    column.push(value.unwrap_or(b"null"))?;
                }
            }
            rows += 1;
            Ok(())
        })?;
        Ok(columns)
    }

    /// Newer versions give a time, and a stack's prefix, as the difference from another.
    fn undo_differences(&mut self) {
        if self.time_deltas.len() > 0 {
            self.time = std::mem::take(&mut self.time_deltas);
            let mut sum = 0.0;
            for time in &mut self.time.0 {
                sum += if time.is_nan() { 0.0 } else { *time };
                *time = sum;
            }
        }
        if self.prefix_offset.len() > 0 {
            self.prefix = std::mem::take(&mut self.prefix_offset);
            for (row, prefix) in self.prefix.0.iter_mut().enumerate() {
                // An offset that leads out of the table wraps round, to a stack that is missing.
                *prefix = if *prefix > 0.0 { row.wrapping_sub(*prefix as usize) as f64 } else { f64::NAN };
            }
        }
    }
}

/// A string's text, a number as it is written, and nothing for a null.
fn read_text(json: &mut Reader<'_>) -> Result<Vec<u8>> {
    let value = json.value()?;
    Ok(if value == b"null" { Vec::new() } else { text_of(value).into_owned() })
}

pub fn read_strings(json: &mut Reader<'_>) -> Result<Vec<Vec<u8>>> {
    let mut strings = Vec::new();
    json.each_item(|json| TABLE_ENTRIES.push(&mut strings, read_text(json)?))?;
    Ok(strings)
}

/// Gecko's oldest versions write this list as JSON inside a string.
pub fn read_libraries(json: &mut Reader<'_>) -> Result<Vec<Library>> {
    parse(&text_of(json.value()?), "libs")
}

/// A thread's; newer versions keep more and more of these tables for all threads together.
#[derive(Default)]
pub struct Thread {
    pub name: Vec<u8>,
    pub process_name: Vec<u8>,
    pub pid: Vec<u8>,
    pub tid: Vec<u8>,
    pub samples: Table,
    pub js_allocations: Table,
    /// Memory that is freed has a negative weight here.
    pub native_allocations: Table,
    pub stack_table: Option<Table>,
    pub frame_table: Table,
    pub func_table: Table,
    pub resource_table: Table,
    pub sources: Table,
    pub strings: Option<Vec<Vec<u8>>>,
    /// Older versions list them by thread.
    pub libs: Option<Vec<Library>>,
}

impl Thread {
    /// Gives the tables of every form and version one shape.
    pub fn read(json: &mut Reader<'_>) -> Result<Thread> {
        let mut thread = Thread::default();
        json.each_member(|key, json| {
            match key {
                b"name" => thread.name = read_text(json)?,
                b"processName" => thread.process_name = read_text(json)?,
                b"pid" => thread.pid = read_text(json)?,
                b"tid" => thread.tid = read_text(json)?,
                b"samples" => thread.samples = Table::read(json)?,
                b"jsAllocations" => thread.js_allocations = Table::read(json)?,
                b"nativeAllocations" => thread.native_allocations = Table::read(json)?,
                b"stackTable" => thread.stack_table = Some(Table::read(json)?),
                b"frameTable" => thread.frame_table = Table::read(json)?,
                b"funcTable" => thread.func_table = Table::read(json)?,
                b"resourceTable" => thread.resource_table = Table::read(json)?,
                b"sources" => thread.sources = Table::read(json)?,
                b"stringArray" | b"stringTable" if json.peek()? == Some(b'[') => {
                    thread.strings = Some(read_strings(json)?);
                }
                b"libs" if json.peek()? != Some(b'n') => thread.libs = Some(read_libraries(json)?),
                _ => json.skip_value()?,
            }
            Ok(())
        })?;
        let Table { flags, address, line, lib, .. } = &mut thread.frame_table;
        address.keep_flagged(flags, FRAME_HAS_ADDRESS);
        line.keep_flagged(flags, HAS_LINE);
        lib.keep_flagged(flags, FRAME_HAS_LIB);
        let Table { flags, resource, source, line_number, .. } = &mut thread.func_table;
        resource.keep_flagged(flags, FUNCTION_HAS_RESOURCE);
        source.keep_flagged(flags, FUNCTION_HAS_SOURCE);
        line_number.keep_flagged(flags, HAS_LINE);
        Ok(thread)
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
