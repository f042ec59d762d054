//! The Firefox Profiler's JSON, in its processed form and in Gecko's, as samply, Vernier and Python write them.

mod tables;

use bstr::ByteSlice;

use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{is_digits, parse_build_id, parse_hex};
use crate::io::{Error, ErrorKind, Input, Position, Result};
use crate::json::{self, parse};
use crate::native::{Location, Module, ModuleKind, Store};
use crate::profile::{
    DeclaredMetric, FrameId, LabelSetId, MAX_FRAMES, Nanos, RootStyle, Sample, Tally, Unit, Weight, keys, too_deep,
};
use crate::read::common::addresses::AddressNamer;
use crate::read::emit::Emitter;
use crate::read::format::{Claim, Detector, Format, Reader};
use crate::transform::{Fact, MetricOffer, Symbol};
use tables::{Document, Library, Thread, index_at};

pub const FORMAT: Format = Format {
    name: "firefox",
    help: "the Firefox Profiler's JSON, from samply, Vernier and Python",
    detector: Detector::JsonKey(|key, value| {
        Claim::sure_if(
            key == b"meta" && (value.contains_str("\"interval\"") || value.contains_str("\"categories\""))
                || key == b"libs",
        )
    }),
    reader: Reader::Samples(read),
};

const NEWEST_PROCESSED: u64 = 75;
const NEWEST_GECKO: u64 = 34;

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let mut documents = vec![Document::default()];
    let mut json = json::Reader::new(input);
    let result = read_document(&mut json, 0, &mut documents).and_then(|()| json.finish(emit.log));
    result.and_then(|()| report(&documents, emit)).map_err(|error| {
        let meta = &documents[0].meta;
        let (version, newest) =
            meta.preprocessed_profile_version.map_or((meta.version, NEWEST_GECKO), |it| (it, NEWEST_PROCESSED));
        match version > newest && error.kind() == ErrorKind::Failed {
            true => error.advise(&format!("it is of version {version}, and the newest that is known is {newest}")),
            false => error,
        }
    })
}

fn read_document(json: &mut json::Reader<'_>, own: usize, documents: &mut Vec<Document>) -> Result<()> {
    json.each_member(|key, json| {
        match key {
            b"meta" => documents[own].meta = parse(json.value()?, "meta")?,
            b"libs" => documents[own].libs = parse(json.value()?, "libs")?,
            b"shared" => {
                documents[own].shared = parse(json.value()?, "shared")?;
                documents[own].shared.normalise();
            }
            b"threads" => json.each_item(|json| {
                let mut thread: Thread = parse(json.value()?, "a thread")?;
                thread.normalise();
                TABLE_ENTRIES.push(&mut documents[own].threads, thread)
            })?,
            b"processes" if own == 0 => json.each_item(|json| {
                TABLE_ENTRIES.push(documents, Document::default())?;
                read_document(json, documents.len() - 1, documents)
            })?,
            _ => json.skip_value()?,
        }
        Ok(())
    })
}

fn nanos(milliseconds: f64) -> Nanos {
    Nanos::new(((milliseconds * 1e6).round() as i64).into())
}

/// Each sample's time within its document.
fn times(thread: &Thread) -> impl Iterator<Item = Nanos> {
    let sums = thread.samples.time_deltas.iter().scan(0.0, |sum, delta| {
        *sum += delta.unwrap_or(0.0);
        Some(*sum)
    });
    thread.samples.time.iter().map(|time| time.unwrap_or(0.0)).chain(sums).map(nanos)
}

fn report(documents: &[Document], emit: &mut Emitter<'_>) -> Result<()> {
    let store = Store::default();
    let mut namer = AddressNamer::new(&store, emit)?;
    let start_of = |document: &Document| nanos(document.meta.start_time - documents[0].meta.start_time);
    let threads =
        || documents.iter().flat_map(|document| document.threads.iter().map(move |thread| (document, thread)));
    let first = threads().filter_map(|(document, thread)| Some(start_of(document) + times(thread).next()?)).min();
    emit.declare(Fact::StartsAt(first.unwrap_or_default()));
    if let Some(document) = documents.first().filter(|document| document.meta.start_time > 0.0) {
        emit.declare(Fact::Dated(nanos(document.meta.start_time) + first.unwrap_or_default()));
    }
    emit.has_records = threads().next().is_some();
    let mut shared_frames = Vec::new();
    for (document, thread) in threads().filter(|(_, thread)| !thread.samples.stack.is_empty()) {
        let tables = if thread.stack_table.is_some() { thread } else { &document.shared };
        let mut own_frames = Vec::new();
        let frames = if thread.stack_table.is_some() { &mut own_frames } else { &mut shared_frames };
        let mut reader = ThreadReader { document, thread, tables, frames, namer: &mut namer };
        reader.report(start_of(document), emit)?;
    }
    namer.finish("samples", emit);
    Ok(())
}

/// What a row of the frame table stands for, outermost first; and its place, if it is named from that.
type Frames = (Vec<FrameId>, Option<Location>);

struct ThreadReader<'a, 's> {
    document: &'a Document,
    thread: &'a Thread,
    /// The thread, or what all threads share.
    tables: &'a Thread,
    frames: &'a mut Vec<Option<Frames>>,
    namer: &'a mut AddressNamer<'s>,
}

fn missing(what: &str, index: usize) -> Error {
    Error::failed(format!("the profile refers to {what} {index}, which it does not have"))
}

impl<'a> ThreadReader<'a, '_> {
    fn report(&mut self, start: Nanos, emit: &mut Emitter<'_>) -> Result<()> {
        let samples = &self.thread.samples;
        let stacks = self.tables.stack_table.as_ref().filter(|stacks| stacks.prefix.len() == stacks.frame.len());
        let stacks = stacks.ok_or_else(|| Error::failed("the profile has no table of stacks with their prefixes"))?;
        let (metric, counts_samples) = self.metric(emit)?;
        let labels = self.labels(emit)?;
        let mut times = times(self.thread);
        let mut rows = Vec::new();
        for row in 0..samples.stack.len() {
            let time = times.next().map(|time| start + time);
            // A thread that did not run has samples with no stack.
            let Some(leaf) = index_at(&samples.stack, row) else { continue };
            rows.clear();
            for stack in std::iter::successors(Some(leaf), |&stack| index_at(&stacks.prefix, stack)) {
                rows.push(index_at(&stacks.frame, stack).ok_or_else(|| missing("stack", stack))?);
                if rows.len() > MAX_FRAMES.min(stacks.frame.len()) {
                    return Err(too_deep().advise(&format!("or the prefixes of stack {leaf} form a cycle")));
                }
            }
            emit.stack.truncate(0);
            let mut leaf = None;
            for &frame in rows.iter().rev() {
                let (ids, location) = self.frames_of(frame, emit)?;
                emit.stack.extend(ids.iter().copied());
                leaf = *location;
            }
            self.namer.frames.count_stack(leaf);
            let weight = samples.weight.as_ref().and_then(|weights| *weights.get(row)?).unwrap_or(1.0);
            let Ok(exact) = weight.to_string().parse::<Weight>() else {
                emit.log.problems(Position::Whole, 1, "skipped", || format!("a sample weighs {weight}"))?;
                continue;
            };
            let tally = Tally::sampled(exact, if counts_samples { weight as u64 } else { 1 });
            emit.sample(Sample { labels, time, ..Sample::new(metric, tally) })?;
        }
        Ok(())
    }

    /// And whether its weights are numbers of samples.
    fn metric(&self, emit: &mut Emitter<'_>) -> Result<(DeclaredMetric, bool)> {
        let (name, unit) = match self.thread.samples.weight_type.as_deref() {
            Some("tracing-ms") => ("time", Unit::named("milliseconds")),
            Some("bytes") => ("bytes", Unit::named("bytes")),
            _ => ("samples", Unit::samples()),
        };
        Ok((
            emit.meet_metric(MetricOffer::new(name, Some(unit)), |wanted| wanted == name.as_bytes())?,
            name == "samples",
        ))
    }

    fn labels(&self, emit: &mut Emitter<'_>) -> Result<LabelSetId> {
        let Thread { name, process_name, pid, tid, .. } = self.thread;
        let texts = [pid, tid].map(|id| if id.is_number() { id.to_string() } else { id.as_str().unwrap_or("").into() });
        // samply numbers the threads that have had one id, as in `4027.1`.
        let [pid, tid] = texts.each_ref().map(|text| text.split('.').next().unwrap_or("").as_bytes());
        let process = process_name.as_ref().map_or(&[][..], |name| name);
        let labels = [(keys::PROCESS, process), (keys::THREAD, name), (keys::PID, pid), (keys::TID, tid)];
        emit.labels([(RootStyle::Thread, &name[..])], labels)
    }

    fn frames_of(&mut self, row: usize, emit: &mut Emitter<'_>) -> Result<&Frames> {
        let table = &self.tables.frame_table;
        self.frames.resize(table.func.len().max(table.location.len()), None);
        if self.frames.get(row).ok_or_else(|| missing("frame", row))?.is_none() {
            self.frames[row] = Some(self.name_frame(row, emit)?);
        }
        Ok(self.frames[row].get_or_insert_default())
    }

    fn string(&self, index: Option<usize>) -> Result<&'a [u8]> {
        let Some(index) = index else { return Ok(b"") };
        let strings = self.thread.string_array.as_ref().or(self.document.shared.string_array.as_ref());
        Ok(strings.and_then(|strings| strings.get(index)).ok_or_else(|| missing("string", index))?)
    }

    fn name_frame(&mut self, row: usize, emit: &mut Emitter<'_>) -> Result<Frames> {
        let Thread { frame_table: frames, func_table: functions, resource_table: resources, .. } = self.tables;
        let libraries = self.thread.libs.as_ref().unwrap_or(&self.document.libs);
        let line = index_at(&frames.line, row);
        let Some(function) = index_at(&frames.func, row) else {
            let text = self.string(index_at(&frames.location, row))?;
            let address = text.strip_prefix(b"0x").and_then(parse_hex);
            let holder = address.and_then(|address| libraries.iter().find(|it| (it.start..it.end).contains(&address)));
            return match address.zip(holder) {
                Some((address, library)) => {
                    self.name_address(library, (address - library.start).wrapping_add(library.offset), emit)
                }
                None => Ok((vec![emit.frame(Symbol::finished(without_source_index(text)))?], None)),
            };
        };
        let name =
            self.string(Some(index_at(&functions.name, function).ok_or_else(|| missing("function", function))?))?;
        let of_resource = || index_at(&resources.lib, index_at(&functions.resource, function)?);
        let library = index_at(&frames.lib, row).or_else(of_resource).and_then(|library| libraries.get(library));
        let lacks_name = self.document.meta.symbolicated != Some(true) && name.starts_with(b"0x");
        if let (Some(library), Some(address), true) = (library, index_at(&frames.address, row), lacks_name) {
            return self.name_address(library, address as u64, emit);
        }
        let source =
            index_at(&functions.source, function).and_then(|it| index_at(&self.document.shared.sources.filename, it));
        let symbol = Symbol {
            module: library.map_or(&[], path_of),
            file: self.string(index_at(&functions.file_name, function).or(source))?,
            line: line.or(index_at(&functions.line_number, function)).map(|line| line as i64),
            ..if library.is_some() { Symbol::native(name) } else { Symbol::plain(name) }
        };
        Ok((vec![emit.frame(symbol)?], None))
    }

    /// `address` counts from where the library is loaded, and a caller's is inside its call already.
    fn name_address(&mut self, library: &Library, address: u64, emit: &mut Emitter<'_>) -> Result<Frames> {
        let build_id = library.code_id.as_ref().and_then(|id| parse_build_id(id.as_bytes()));
        let kind = if path_of(library) == b"[vdso]" { ModuleKind::Vdso } else { ModuleKind::File };
        let module = self.namer.modules.add(&Module { build_id, ..Module::new(kind, path_of(library)) })?;
        let offset = self.namer.modules.offset_of_relative(module, address).unwrap_or(address);
        let location = Location { module: Some(module), offset, is_return: false };
        Ok((self.namer.frames_at(location, emit)?.iter().map(|frame| frame.id).collect(), Some(location)))
    }
}

/// From version 32, Gecko spells a script's function `name (url:1:2)[7]`, with a number that differs from run to run.
fn without_source_index(location: &[u8]) -> &[u8] {
    match location.strip_suffix(b"]").and_then(|rest| rest.rsplit_once_str(")[")) {
        Some((start, index)) if is_digits(index) => &location[..=start.len()],
        _ => location,
    }
}

fn path_of(library: &Library) -> &[u8] {
    library.path.iter().chain(&library.name).find(|path| !path.is_empty()).map_or(&[], |path| path)
}
