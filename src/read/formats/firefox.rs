//! The Firefox Profiler's JSON, which Firefox, samply, Vernier and Python write.
//!
//! The processed form stores each table as one array per column, and the Gecko form as one array per row:
//!
//! ```text
//! "stackTable": {"prefix": [null, 0], "frame": [0, 1]}
//! "stackTable": {"schema": {"prefix": 0, "frame": 1}, "data": [[null, 0], [0, 1]]}
//! ```
//!
//! Tables are read one value at a time, and only the columns in use are kept.
//!
//! `samply record --unstable-presymbolicate` also saves symbols beside the profile, as `NAME.syms.json`. Like a debug
//! file, they are matched with a library by its id, so they never name the code of another build.
//!
//! ```text
//! {"string_table": ["main"], "data": [{"debug_name": "app", "debug_id": "20cde792-7178-77ca-960d-d435680abe4d",
//!   "symbol_table": [{"rva": 4400, "size": 90, "symbol": 0}], "known_addresses": [[4437, 0]]}]}
//! ```

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ahash::HashMap;
use bstr::{BString, ByteSlice};
use serde::Deserialize;

use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{is_digits, parse_build_id, parse_hex};
use crate::io::{Error, ErrorKind, Input, Log, Position, Result, Source};
use crate::json;
use crate::json::{parse, text_of};
use crate::native::{Location, Module, ModuleKind, Store};
use crate::profile::{FrameId, LabelSetId, MAX_FRAMES, Nanos, RootStyle, Sample, Tally, Unit, Weight, keys, too_deep};
use crate::read::common::addresses::AddressNamer;
use crate::read::emit::Emitter;
use crate::read::format::{Claim, Detector, Format, Reader};
use crate::symbol::FrameInfo;
use crate::transform::{InputFact, MetricOffer};

pub const FORMAT: Format = Format {
    name: "firefox",
    help: "the Firefox Profiler's JSON, from samply, Vernier and Python",
    has_addresses: true,
    detector: Detector::JsonKey(|key, value| {
        Claim::sure_if(
            key == b"meta" && (value.contains_str("\"interval\"") || value.contains_str("\"categories\""))
                || key == b"libs"
                || key == b"profile" && (value.contains_str("\"libs\"") || value.contains_str("\"stackwalk\""))
                || key == b"string_table",
        )
    }),
    reader: Reader::Samples(read),
};

const NEWEST_PROCESSED: u64 = 75;
const NEWEST_GECKO: u64 = 36;

/// The tables of a thread whose rows are weighted stacks. The first non-empty table gives the default metric.
const WEIGHED_TABLES: [WeighedTable; 3] =
    [WeighedTable::Samples, WeighedTable::JsAllocations, WeighedTable::NativeAllocations];

#[derive(Clone, Copy, PartialEq, Eq)]
enum WeighedTable {
    Samples,
    JsAllocations,
    NativeAllocations,
}

impl WeighedTable {
    fn of(self, thread: &Thread) -> &Table {
        match self {
            WeighedTable::Samples => &thread.samples,
            WeighedTable::JsAllocations => &thread.js_allocations,
            WeighedTable::NativeAllocations => &thread.native_allocations,
        }
    }

    fn metric(self, thread: &Thread) -> (&'static str, Unit) {
        match (self, &thread.samples.weight_type[..]) {
            (WeighedTable::JsAllocations, _) => ("js-alloc", Unit::named("bytes")),
            (WeighedTable::NativeAllocations, _) => ("alloc", Unit::named("bytes")),
            (WeighedTable::Samples, b"tracing-ms") => ("time", Unit::named("milliseconds")),
            (WeighedTable::Samples, b"bytes") => ("bytes", Unit::named("bytes")),
            (WeighedTable::Samples, _) => ("samples", Unit::samples()),
        }
    }
}

#[derive(Default)]
struct Contents {
    /// One document for each process, starting with the main process.
    documents: Vec<Document>,
    symbols: SavedSymbols,
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let mut contents = Contents::default();
    contents.read(input, emit).and_then(|()| contents.report(emit)).map_err(|error| {
        let Some(Document { meta, .. }) = contents.documents.first() else { return error };
        let (version, newest) =
            meta.preprocessed_profile_version.map_or((meta.version, NEWEST_GECKO), |it| (it, NEWEST_PROCESSED));
        match version > newest && error.kind() == ErrorKind::Failed {
            true => error.advise(&format!("it is of version {version}, and the newest that is known is {newest}")),
            false => error,
        }
    })
}

fn nanos(milliseconds: f64) -> Nanos {
    Nanos::new(((milliseconds * 1e6).round() as i64).into())
}

impl Contents {
    /// Reads the profile and its saved symbols. A pipe has no file beside it, so the two may also be concatenated.
    fn read(&mut self, input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
        let path = input.path().map(ToOwned::to_owned);
        let mut json = json::Reader::new(input);
        self.read_document(&mut json)?;
        if json.peek()? == Some(b'{') {
            self.read_document(&mut json)?;
        }
        json.finish(emit.log)?;
        if self.threads().next().is_none() && !self.symbols.is_empty() {
            emit.has_records = true;
            emit.log.note_at(Position::Whole, "this holds only symbols, which serve the profile that is beside it");
        } else if let Some(path) = path.filter(|_| self.symbols.is_empty()) {
            self.symbols = SavedSymbols::beside(&path, emit.log);
        }
        Ok(())
    }

    fn read_document(&mut self, json: &mut json::Reader<'_>) -> Result<()> {
        // The oldest versions of the Gecko form store a child process as JSON inside a string.
        if json.peek()? == Some(b'"') {
            let mut inner = Input::decoding(std::io::Cursor::new(text_of(json.value()?).into_owned()))?;
            return self.read_object(&mut json::Reader::new(&mut inner));
        }
        self.read_object(json)
    }

    fn read_object(&mut self, json: &mut json::Reader<'_>) -> Result<()> {
        let own = self.documents.len();
        TABLE_ENTRIES.push(&mut self.documents, Document::default())?;
        json.each_member(|key, json| {
            match key {
                b"meta" => self.documents[own].meta = parse(json.value()?, "meta")?,
                b"libs" => self.documents[own].libs = read_libraries(json)?,
                b"shared" => self.documents[own].shared = Thread::read(json)?,
                b"threads" => json.each_item(|json| match json.peek()? {
                    Some(b'"') => self.read_document(json),
                    _ => TABLE_ENTRIES.push(&mut self.documents[own].threads, Thread::read(json)?),
                })?,
                b"processes" => json.each_item(|json| self.read_document(json))?,
                // The former Performance panel of Firefox's developer tools saved the Gecko form under this key.
                b"profile" if json.peek()? == Some(b'{') => self.read_object(json)?,
                _ => self.symbols.read_member(key, json)?,
            }
            Ok(())
        })
    }

    fn threads(&self) -> impl Iterator<Item = (&Document, &Thread)> {
        self.documents.iter().flat_map(|document| document.threads.iter().map(move |thread| (document, thread)))
    }

    fn report(&self, emit: &mut Emitter<'_>) -> Result<()> {
        let Some((main, _)) = self.threads().next() else { return Ok(()) };
        emit.has_records = true;
        let date = main.meta.start_time.unwrap_or(0.0);
        let start_of = |document: &Document| nanos(document.meta.start_time.unwrap_or(date) - date);
        let first_of =
            |(document, thread): (_, &Thread)| Some(start_of(document) + nanos(thread.samples.time.number(0)?));
        let first = self.threads().filter_map(first_of).min().unwrap_or_default();
        emit.declare(InputFact::StartsAt(first));
        if date > 0.0 {
            emit.declare(InputFact::Dated(nanos(date) + first));
        }
        let store = Store::default();
        let mut namer = AddressNamer::new(&store, emit)?;
        for kind in WEIGHED_TABLES {
            for document in &self.documents {
                self.report_process(document, kind, start_of(document), &mut namer, emit)?;
            }
        }
        namer.finish("samples", emit);
        Ok(())
    }

    fn report_process<'a>(
        &'a self,
        document: &'a Document,
        kind: WeighedTable,
        start: Nanos,
        namer: &mut AddressNamer<'a>,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        let mut shared = None;
        for thread in document.threads.iter().filter(|thread| kind.of(thread).stack.len() > 0) {
            let (name, unit) = kind.metric(thread);
            let counts_samples = unit == Unit::samples();
            let metric =
                emit.register_metric(MetricOffer::new(name, Some(unit)), |wanted| wanted == name.as_bytes())?;
            if !metric.is_needed() {
                continue;
            }
            let stacks = match (&thread.stack_table, &mut shared) {
                (Some(_), _) => &mut Stacks::new(document, thread, &self.symbols)?,
                (None, Some(stacks)) => stacks,
                (None, none) => none.insert(Stacks::new(document, &document.shared, &self.symbols)?),
            };
            let labels = labels(thread, emit)?;
            let table = kind.of(thread);
            for row in 0..table.stack.len() {
                // A thread that was not running has samples without a stack.
                let Some(stack) = table.stack.index(row) else { continue };
                let weight = table.weight.number(row).unwrap_or(1.0);
                if weight < 0.0 && kind == WeighedTable::NativeAllocations {
                    continue;
                }
                let Some(exact) = exact_weight(weight) else {
                    emit.log.problems(Position::Whole, 1, "skipped", || format!("a sample weighs {weight}"))?;
                    continue;
                };
                stacks.set_stack(stack, thread, namer, emit)?;
                let tally = Tally::sampled(exact, if counts_samples { weight as u64 } else { 1 });
                let time = table.time.number(row).map(|time| start + nanos(time));
                emit.sample(Sample { labels, time, ..Sample::new(metric, tally) })?;
            }
            stacks.forget_callers();
        }
        Ok(())
    }
}

/// Recovers the decimal weight that was written, instead of its nearest binary fraction.
fn exact_weight(weight: f64) -> Option<Weight> {
    if weight == 1.0 { Some(Weight::ONE) } else { weight.to_string().parse().ok() }
}

fn labels(thread: &Thread, emit: &mut Emitter<'_>) -> Result<LabelSetId> {
    let Thread { name, process_name, pid, tid, .. } = thread;
    // samply adds a suffix when an id is reused, as in `4027.1`.
    let [pid, tid] = [pid, tid].map(|id| id.split_str(".").next().unwrap_or_default());
    let labels = [(keys::PROCESS, &process_name[..]), (keys::THREAD, name), (keys::PID, pid), (keys::TID, tid)];
    emit.labels([(RootStyle::Thread, &name[..])], labels)
}

const FRAME_HAS_ADDRESS: usize = 1 << 1;
const FRAME_HAS_LIB: usize = 1 << 7;
const FUNCTION_HAS_RESOURCE: usize = 1 << 2;
const FUNCTION_HAS_SOURCE: usize = 1 << 3;
const HAS_LINE: usize = 1 << 4;

/// The most values that are kept of a row. The widest rows in the Gecko form have about ten.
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
    /// For an ELF file, this is the build id.
    pub code_id: Option<String>,
    pub debug_name: Option<BString>,
    pub breakpad_id: Option<String>,
    /// The library's mapping, which the Gecko form needs because its addresses are absolute.
    pub start: u64,
    pub end: u64,
    pub offset: u64,
}

/// One number for each row of a table. NaN stands for null.
#[derive(Clone, Default)]
pub struct Column(Vec<f64>);

impl Column {
    fn read(json: &mut json::Reader<'_>) -> Result<Column> {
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

    /// Returns `None` for a null, and for a row beyond the end of the column.
    #[inline]
    pub fn number(&self, row: usize) -> Option<f64> {
        self.0.get(row).copied().filter(|number| !number.is_nan())
    }

    /// Like `number`, but also returns `None` for -1, which means "no index".
    #[inline]
    pub fn index(&self, row: usize) -> Option<usize> {
        self.number(row).filter(|&number| number >= 0.0).map(|number| number as usize)
    }

    /// Replaces with null each value whose row lacks `flag`.
    fn keep_flagged(&mut self, flags: &Column, flag: usize) {
        for (row, value) in self.0.iter_mut().enumerate() {
            if flags.index(row).is_some_and(|flags| flags & flag == 0) {
                *value = f64::NAN;
            }
        }
    }
}

/// The columns that are used from any kind of table. A column that the table lacks is empty.
#[derive(Default)]
pub struct Table {
    /// From version 71 on, flags say which of a row's values are valid.
    flags: Column,
    pub prefix: Column,
    /// From version 66 on, a prefix is given as a number of rows back, or 0 for a root.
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

/// The Gecko form's column names, each with its index within a row.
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

    fn read(json: &mut json::Reader<'_>) -> Result<Table> {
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

    /// Reads the Gecko form's rows into columns, by their index within a row. If the schema has not been read yet, all
    /// columns are kept.
    fn read_rows(&mut self, json: &mut json::Reader<'_>, schema: Option<&Schema>) -> Result<Vec<Option<Column>>> {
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
            // A row omits its trailing nulls.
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

    /// Decodes the times and the stack prefixes, which newer versions store as differences.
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
                // An offset that leads out of the table wraps around, and is later reported as a missing stack.
                *prefix = if *prefix > 0.0 { row.wrapping_sub(*prefix as usize) as f64 } else { f64::NAN };
            }
        }
    }
}

/// Reads a string's contents, or a number as it is written. A null gives an empty text.
fn read_text(json: &mut json::Reader<'_>) -> Result<Vec<u8>> {
    let value = json.value()?;
    Ok(if value == b"null" { Vec::new() } else { text_of(value).into_owned() })
}

pub fn read_strings(json: &mut json::Reader<'_>) -> Result<Vec<Vec<u8>>> {
    let mut strings = Vec::new();
    json.each_item(|json| TABLE_ENTRIES.push(&mut strings, read_text(json)?))?;
    Ok(strings)
}

/// The oldest versions of the Gecko form store this list as JSON inside a string.
pub fn read_libraries(json: &mut json::Reader<'_>) -> Result<Vec<Library>> {
    parse(&text_of(json.value()?), "libs")
}

/// The tables of one thread. Newer versions move more and more of them into `Document::shared`.
#[derive(Default)]
pub struct Thread {
    pub name: Vec<u8>,
    pub process_name: Vec<u8>,
    pub pid: Vec<u8>,
    pub tid: Vec<u8>,
    pub samples: Table,
    pub js_allocations: Table,
    /// In this table, freed memory has a negative weight.
    pub native_allocations: Table,
    pub stack_table: Option<Table>,
    pub frame_table: Table,
    pub func_table: Table,
    pub resource_table: Table,
    pub sources: Table,
    pub strings: Option<Vec<Vec<u8>>>,
    /// Older versions list the libraries for each thread.
    pub libs: Option<Vec<Library>>,
}

impl Thread {
    /// Reads the tables of any form and version into one representation.
    pub fn read(json: &mut json::Reader<'_>) -> Result<Thread> {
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

/// The profile of one process. The Gecko form nests a document for each child process.
#[derive(Default)]
pub struct Document {
    pub meta: Meta,
    pub libs: Vec<Library>,
    pub shared: Thread,
    pub threads: Vec<Thread>,
}

/// The frames for one row of the frame table, outermost first, and the row's location if it was symbolized by address.
type Frames = (Vec<FrameId>, Option<Location>);

/// Builds stacks from one set of tables, which either belongs to one thread or is shared by all.
pub struct Stacks<'a> {
    document: &'a Document,
    tables: &'a Thread,
    stacks: &'a Table,
    symbols: &'a SavedSymbols,
    /// The frames for each row of the frame table, both for a sampled instruction and for a return address.
    frames: Vec<[Option<Frames>; 2]>,
    /// The callers that are on the emitter's stack, each as its row and the stack's depth including it.
    callers: Vec<(usize, usize)>,
    /// For each row of the stack table, whether it is in `callers`.
    is_caller: Vec<bool>,
    /// A buffer for the rows that the next stack adds, innermost first.
    new_rows: Vec<usize>,
}

fn missing(what: &str, index: usize) -> Error {
    Error::failed(format!("the profile refers to {what} {index}, which it does not have"))
}

impl<'a> Stacks<'a> {
    pub fn new(document: &'a Document, tables: &'a Thread, symbols: &'a SavedSymbols) -> Result<Stacks<'a>> {
        let stacks = tables.stack_table.as_ref().filter(|stacks| stacks.prefix.len() == stacks.frame.len());
        let stacks = stacks.ok_or_else(|| Error::failed("the profile has no table of stacks with their prefixes"))?;
        let frames = vec![[None, None]; tables.frame_table.func.len().max(tables.frame_table.location.len())];
        let is_caller = vec![false; stacks.frame.len()];
        Ok(Stacks { document, tables, stacks, symbols, frames, callers: Vec::new(), is_caller, new_rows: Vec::new() })
    }

    /// Must be called when anything else has changed the emitter's stack.
    pub fn forget_callers(&mut self) {
        for (row, _) in self.callers.drain(..) {
            self.is_caller[row] = false;
        }
    }

    /// Sets the emitter's stack to that of the row `leaf`, changing only the frames that differ from the previous
    /// stack.
    pub fn set_stack(
        &mut self,
        leaf: usize,
        thread: &'a Thread,
        namer: &mut AddressNamer<'a>,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        let mut shared = self.stacks.prefix.index(leaf);
        while let Some(row) = shared
            && !*self.is_caller.get(row).ok_or_else(|| missing("stack", row))?
        {
            if self.new_rows.len() == MAX_FRAMES.min(self.is_caller.len()) {
                return Err(too_deep().advise(&format!("or the prefixes of stack {leaf} form a cycle")));
            }
            self.new_rows.push(row);
            shared = self.stacks.prefix.index(row);
        }
        while let Some((row, _)) = self.callers.pop_if(|(row, _)| Some(*row) != shared) {
            self.is_caller[row] = false;
        }
        emit.stack.truncate(self.callers.last().map_or(0, |&(_, depth)| depth));
        while let Some(row) = self.new_rows.pop() {
            self.push_frames(row, true, thread, namer, emit)?;
            self.callers.push((row, emit.stack.len()));
            self.is_caller[row] = true;
        }
        let location = self.push_frames(leaf, false, thread, namer, emit)?;
        namer.frames.count_stack(location);
        Ok(())
    }

    fn push_frames(
        &mut self,
        stack: usize,
        is_caller: bool,
        thread: &'a Thread,
        namer: &mut AddressNamer<'a>,
        emit: &mut Emitter<'_>,
    ) -> Result<Option<Location>> {
        let row = self.stacks.frame.index(stack).ok_or_else(|| missing("stack", stack))?;
        // The Gecko form has return addresses for callers. The processed form has already moved them back into the
        // call.
        let is_return = is_caller && self.tables.frame_table.func.index(row).is_none();
        if self.frames.get(row).ok_or_else(|| missing("frame", row))?[usize::from(is_return)].is_none() {
            let named =
                FrameNamer { document: self.document, tables: self.tables, thread, symbols: self.symbols, namer }
                    .frames(row, is_return, emit)?;
            self.frames[row][usize::from(is_return)] = Some(named);
        }
        let (frames, location) = self.frames[row][usize::from(is_return)].get_or_insert_default();
        emit.stack.extend(frames.iter().copied());
        Ok(*location)
    }
}

struct FrameNamer<'a, 'n> {
    document: &'a Document,
    tables: &'a Thread,
    thread: &'a Thread,
    symbols: &'a SavedSymbols,
    namer: &'n mut AddressNamer<'a>,
}

impl<'a> FrameNamer<'a, '_> {
    fn string(&self, index: Option<usize>) -> Result<&'a [u8]> {
        let Some(index) = index else { return Ok(b"") };
        let strings = self.thread.strings.as_ref().or(self.document.shared.strings.as_ref());
        Ok(strings.and_then(|strings| strings.get(index)).ok_or_else(|| missing("string", index))?)
    }

    fn frames(&mut self, row: usize, is_return: bool, emit: &mut Emitter<'_>) -> Result<Frames> {
        let Thread { frame_table: frames, func_table: functions, resource_table: resources, .. } = self.tables;
        let libraries = self.thread.libs.as_ref().unwrap_or(&self.document.libs);
        let Some(function) = frames.func.index(row) else {
            let text = self.string(frames.location.index(row))?;
            let address = text.strip_prefix(b"0x").and_then(parse_hex);
            let holder = address.and_then(|address| libraries.iter().find(|it| (it.start..it.end).contains(&address)));
            return match address.zip(holder) {
                Some((address, library)) => {
                    self.name_address(library, (address - library.start).wrapping_add(library.offset), is_return, emit)
                }
                None => Ok((vec![emit.frame(FrameInfo::finished(without_source_index(text)))?], None)),
            };
        };
        let name = self.string(Some(functions.name.index(function).ok_or_else(|| missing("function", function))?))?;
        let of_resource = || resources.lib.index(functions.resource.index(function)?);
        let library = frames.lib.index(row).or_else(of_resource).and_then(|library| libraries.get(library));
        let lacks_name = self.document.meta.symbolicated != Some(true) && name.starts_with(b"0x");
        if let (Some(library), Some(address), true) = (library, frames.address.index(row), lacks_name) {
            return self.name_address(library, address as u64, false, emit);
        }
        let source = functions.source.index(function).and_then(|it| self.document.shared.sources.filename.index(it));
        let symbol = FrameInfo {
            module: library.map_or(&[], path_of),
            file: self.string(functions.file_name.index(function).or(source))?,
            line: frames.line.index(row).or(functions.line_number.index(function)).map(|line| line as i64),
            ..if library.is_some() { FrameInfo::native(name) } else { FrameInfo::plain(name) }
        };
        Ok((vec![emit.frame(symbol)?], None))
    }

    /// `address` is relative to the library's load address.
    fn name_address(
        &mut self,
        library: &Library,
        address: u64,
        is_return: bool,
        emit: &mut Emitter<'_>,
    ) -> Result<Frames> {
        let build_id = library.code_id.as_ref().and_then(|id| parse_build_id(id.as_bytes()));
        let kind = if path_of(library) == b"[vdso]" { ModuleKind::Vdso } else { ModuleKind::File };
        let modules = &mut self.namer.modules;
        let is_identified = build_id.is_some();
        let module = modules.add(&Module { build_id, ..Module::new(kind, path_of(library)) })?;
        if let Some(start) = start_of_build_id(library).filter(|_| !is_identified) {
            modules.check_start_of_build_id(module, &start);
        }
        let offset = modules.offset_of_relative(module, address).unwrap_or(address);
        let location = Location { module: Some(module), offset, is_return };
        // The program has lines and inlined calls for every address, so it is preferred if its build id matches.
        let frames = match self.symbols.functions(library, address.wrapping_sub(is_return.into())) {
            Some(functions) if !(is_identified && modules.symbol_at(location).is_some()) => {
                self.namer.frames_named(location, &functions, emit)?
            }
            _ => self.namer.frames_at(location, emit)?,
        };
        Ok((frames.iter().map(|frame| frame.id).collect(), Some(location)))
    }
}

/// Recovers the first 16 bytes of the build id from the Breakpad id, which is all that older profiles have. A Breakpad
/// id is written as a GUID, whose first three fields are little-endian.
fn start_of_build_id(library: &Library) -> Option<[u8; 16]> {
    let mut id = u128::from_str_radix(library.breakpad_id.as_ref()?.get(..32)?, 16).ok()?.to_be_bytes();
    for field in [0..4, 4..6, 6..8] {
        id[field].reverse();
    }
    (id != [0; 16]).then_some(id)
}

/// From version 32 on, Gecko names a script's function `name (url:1:2)[7]`. The index is removed, since it differs
/// between runs.
fn without_source_index(location: &[u8]) -> &[u8] {
    match location.strip_suffix(b"]").and_then(|rest| rest.rsplit_once_str(")[")) {
        Some((start, index)) if is_digits(index) => &location[..=start.len()],
        _ => location,
    }
}

fn path_of(library: &Library) -> &[u8] {
    library.path.iter().chain(&library.name).find(|path| !path.is_empty()).map_or(&[], |path| path)
}

const SUFFIX: &str = "syms.json";

/// The contents of samply's `.syms.json` file.
#[derive(Default)]
pub struct SavedSymbols {
    strings: Vec<Vec<u8>>,
    /// The symbols of each library, by its debug name and id.
    libraries: HashMap<(BString, String), LibrarySymbols>,
}

#[derive(Deserialize)]
struct LibrarySymbols {
    debug_name: BString,
    debug_id: String,
    symbol_table: Vec<SavedSymbol>,
    /// Each address that occurs in the profile, with its index in `symbol_table`.
    known_addresses: Vec<(u64, usize)>,
}

#[derive(Deserialize)]
struct SavedSymbol {
    symbol: usize,
    /// The functions at the entry's address, innermost first.
    frames: Option<Vec<SavedFrame>>,
    #[serde(skip)]
    first_address: Option<u64>,
}

#[derive(Deserialize)]
struct SavedFrame {
    function: Option<usize>,
    file: Option<usize>,
    line: Option<u32>,
}

impl SavedSymbols {
    /// Reads the symbol file beside a profile, if there is one. An unreadable file gets a note, and is not an error.
    pub fn beside(profile: &Path, log: &mut Log) -> SavedSymbols {
        let Some(path) = places(profile).into_iter().find(|path| path.is_file()) else {
            return SavedSymbols::default();
        };
        let source = Source::new(path, None);
        let symbols = source.open().and_then(|mut input| SavedSymbols::read(&mut json::Reader::new(&mut input)));
        symbols.unwrap_or_else(|error| {
            log.note_at(Position::Whole, format!("its symbols are not used: {}", error.in_file(&source.name())));
            SavedSymbols::default()
        })
    }

    fn read(json: &mut json::Reader<'_>) -> Result<SavedSymbols> {
        let mut symbols = SavedSymbols::default();
        json.each_member(|key, json| symbols.read_member(key, json))?;
        Ok(symbols)
    }

    /// Reads the value of a top-level key, or skips it if the key is not one of this format's.
    pub fn read_member(&mut self, key: &[u8], json: &mut json::Reader<'_>) -> Result<()> {
        match key {
            b"string_table" => read_strings(json).map(|strings| self.strings = strings),
            b"data" if json.peek()? == Some(b'[') => {
                json.each_item(|json| self.add(parse(json.value()?, "a library's symbols")?))
            }
            _ => json.skip_value(),
        }
    }

    fn add(&mut self, mut library: LibrarySymbols) -> Result<()> {
        for &(address, index) in &library.known_addresses {
            if let Some(symbol) = library.symbol_table.get_mut(index) {
                symbol.first_address.get_or_insert(address);
            }
        }
        library.known_addresses.sort_unstable();
        let key = (library.debug_name.clone(), plain_id(&library.debug_id));
        TABLE_ENTRIES.reserve_entry(&mut self.libraries)?.insert(key, library);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.libraries.is_empty()
    }

    /// Returns the functions at an address relative to the library's load address, outermost first.
    pub fn functions(&self, library: &Library, address: u64) -> Option<Vec<FrameInfo<'_>>> {
        let key = (library.debug_name.clone()?, plain_id(library.breakpad_id.as_ref()?));
        let LibrarySymbols { symbol_table, known_addresses, .. } = self.libraries.get(&key)?;
        let known = known_addresses.binary_search_by_key(&address, |&(address, _)| address).ok()?;
        let symbol = symbol_table.get(known_addresses[known].1)?;
        let string =
            |index: Option<usize>| index.and_then(|index| self.strings.get(index)).map_or(&[][..], |text| text);
        let function = |frame: &SavedFrame| FrameInfo {
            name: string(frame.function),
            file: string(frame.file),
            line: frame.line.map(i64::from),
            ..FrameInfo::default()
        };
        let mut functions = Vec::from_iter(symbol.frames.iter().flatten().rev().map(function));
        if symbol.first_address != Some(address) || functions.is_empty() {
            let file = functions.first().map_or(&[][..], |outermost| outermost.file);
            functions = vec![FrameInfo { file, ..FrameInfo::default() }];
        }
        functions[0].name = self.strings.get(symbol.symbol)?;
        Some(functions)
    }
}

/// Returns the candidate paths of the symbol file. samply replaces the profile's last suffix, but the profile may have
/// been compressed or decompressed since.
fn places(profile: &Path) -> [PathBuf; 3] {
    [
        profile.with_extension(SUFFIX),
        profile.with_added_extension(SUFFIX),
        profile.with_extension("").with_extension(SUFFIX),
    ]
}

/// Normalizes a debug id, which is 32 hex digits and an age. A profile writes it in capitals without separators. The
/// symbol file uses dashes, and omits an age of 0.
fn plain_id(id: &str) -> String {
    const DIGITS: usize = 32;
    let digits = id.replace('-', "").to_ascii_lowercase();
    digits.strip_suffix('0').filter(|rest| rest.len() == DIGITS).unwrap_or(&digits).to_owned()
}
