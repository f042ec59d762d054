//! The Firefox Profiler's JSON, in its processed form and in Gecko's, as samply, Vernier and Python write them.

mod stacks;
mod symbols;
mod tables;

use bstr::ByteSlice;

use crate::io::limits::TABLE_ENTRIES;
use crate::io::{ErrorKind, Input, Position, Result};
use crate::json::{self, parse, text_of};
use crate::native::Store;
use crate::profile::{LabelSetId, Nanos, RootStyle, Sample, Tally, Unit, Weight, keys};
use crate::read::common::addresses::AddressNamer;
use crate::read::emit::Emitter;
use crate::read::format::{Claim, Detector, Format, Reader};
use crate::transform::{InputFact, MetricOffer};
use stacks::Stacks;
use symbols::SavedSymbols;
use tables::{Document, Table, Thread, read_libraries};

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

/// The tables of a thread whose rows are stacks with weights. The first that has any gives the default metric.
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
    /// The main process first.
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
    /// A pipe has no file beside it, so there the profile and its symbols may come one after the other.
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
        // Gecko's oldest versions have a child process as JSON inside a string.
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
                // The Performance panel that Firefox's developer tools once had saved Gecko's form under this key.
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
                // A thread that did not run has samples with no stack.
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

/// The weight as it was written, and not the binary fraction that is nearest to that.
fn exact_weight(weight: f64) -> Option<Weight> {
    if weight == 1.0 { Some(Weight::ONE) } else { weight.to_string().parse().ok() }
}

fn labels(thread: &Thread, emit: &mut Emitter<'_>) -> Result<LabelSetId> {
    let Thread { name, process_name, pid, tid, .. } = thread;
    // samply numbers the threads that have had one id, as in `4027.1`.
    let [pid, tid] = [pid, tid].map(|id| id.split_str(".").next().unwrap_or_default());
    let labels = [(keys::PROCESS, &process_name[..]), (keys::THREAD, name), (keys::PID, pid), (keys::TID, tid)];
    emit.labels([(RootStyle::Thread, &name[..])], labels)
}
