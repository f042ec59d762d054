//! The fuzz targets, which need the crate's private parts. `scripts/fuzz` runs them.

use std::cell::RefCell;
use std::io::{self, Read, Write};
use std::rc::Rc;

use crate::io::{Input, Log, Output, Source};
use crate::native::{JitDump, SymbolSearch};
use crate::profile::{FrameDetail, Nanos, RowPer, Weight, Weights, Window};
use crate::read::{FORMATS, Loader, ReportRequirements};
use crate::symbol::{FrameInfo, NameStyle};
use crate::trace::{Filter, KeepDumps, StripOptions, perfetto};
use crate::transform::{Merger, Naming, Pattern, PatternOptions, Root, Selection, Steps};
use crate::write::folded::{Columns, Order, Writer};

/// The folder with the programs that the seeds of `perf-data` refer to.
const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/perf-data/root");

/// Runs the fuzz target called `name`, which is one of the functions below or the name of a format.
pub fn run(name: &str, data: &[u8]) {
    match name {
        "json" => json(data),
        "trace-strip" | "perfetto-strip" => trace_strip(data),
        "jitdump" => jitdump(data),
        "process-memory" => crate::read::read_arbitrary_memory(data),
        "names" => names(data),
        "pattern" => pattern(data),
        _ => reader(name, data),
    }
}

/// A reader that returns at most a given number of bytes from each read.
struct Trickle(io::Cursor<Vec<u8>>, usize);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = buffer.len().min(self.1);
        self.0.read(&mut buffer[..length])
    }
}

fn input(data: &[u8], read_size: usize) -> crate::io::Result<Input> {
    Input::decoding(Trickle(io::Cursor::new(data.to_vec()), read_size))
}

#[derive(Clone, Default)]
struct Captured(Rc<RefCell<Vec<u8>>>);

impl Write for Captured {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn capture(write: impl FnOnce(&mut Output) -> crate::io::Result<()>) -> Option<Vec<u8>> {
    let captured = Captured::default();
    let mut output = Output::to_writer("memory", captured.clone());
    write(&mut output).and_then(|()| output.finish()).ok().map(|()| captured.0.take())
}

/// Checks that a reader's result does not depend on the size of the reads. The target `detect` leaves the format to be
/// detected.
fn reader(name: &str, data: &[u8]) {
    let format = FORMATS.iter().copied().find(|format| format.name == name);
    assert!(format.is_some() || name == "detect", "there is no target {name}");
    let flag = |bit: usize| data.len() >> bit & 1 == 1;
    let demand = ReportRequirements {
        frames: if flag(7) { FrameDetail::Lines } else { FrameDetail::Text },
        ..ReportRequirements::default()
    };
    let collapse = |read_size| {
        let naming = Naming {
            style: flag(2).then_some(NameStyle::Short),
            addresses: flag(1),
            lines: flag(1),
            modules: flag(6),
            ..Naming::default()
        };
        let selection = Selection {
            root: if flag(0) { Root::Tid } else { Root::Name },
            metric: (flag(3) && flag(4)).then(|| "time".into()),
            window: Window::new((flag(4) && flag(5)).then_some(Nanos::new(1000)), None),
            skip_idle: flag(5),
            ..Selection::default()
        };
        capture(|output| {
            let log = &mut Log::default();
            let search = SymbolSearch { symfs: Some(PROGRAMS.into()), ..SymbolSearch::default() };
            let mut loader = Loader::new(format, naming, selection, demand, search, 1);
            let mut merger = Merger::new(Steps::default(), Weights::new(RowPer::Stack));
            loader.read_input(&mut input(data, read_size)?, &mut merger, log)?;
            let profile = loader.finish(merger, log);
            Writer::new(output, Columns::One).write_profile(&profile, Order::Name, 1)
        })
    };
    assert_eq!(collapse(usize::MAX), collapse(1 + data.len() % 61));
}

fn is_json(text: &[u8]) -> bool {
    serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok()
}

/// Checks that the JSON scanner accepts what serde_json accepts and copies it unchanged, and that its repairs are valid
/// JSON.
fn json(data: &[u8]) {
    // The leading space keeps the data from looking compressed, and the trailing one ends a number.
    let data = [b" ", data, b" "].concat();
    let copy = |read_size, strict, whole| {
        capture(|output| {
            let mut input = input(&data, read_size)?;
            let mut json = crate::json::Reader::new(&mut input);
            if whole {
                output.write(json.spaced_value(&mut ())?.0)?
            } else {
                json.copy_value(|text| output.write(text))?
            }
            json.finish(&mut Log::new(strict))
        })
    };
    let strict = copy(usize::MAX, true, true);
    let repaired = copy(usize::MAX, false, true);
    if data.iter().filter(|byte| b"[{".contains(byte)).count() <= 1024 {
        assert_eq!(strict.as_deref(), is_json(&data).then(|| data.trim_ascii_end()));
    }
    assert!(repaired.as_deref().is_none_or(is_json));
    assert_eq!(repaired, copy(1 + data.len() % 61, false, true));
    assert_eq!(repaired, copy(1 + data.len() % 61, false, false));
}

/// Checks that the output fits the size budget, and is valid JSON unless the input was protobuf.
fn trace_strip(data: &[u8]) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(data).unwrap();
    let flag = |bit: usize| data.len() >> bit & 1 == 1;
    let strip = StripOptions {
        filter: Filter { min_duration: flag(0).then_some(Nanos::new(2000)), ..Filter::default() },
        keep_dumps: if flag(1) { KeepDumps::All } else { KeepDumps::Last(1) },
        drop_args: flag(2),
        max_size: (flag(3) && flag(0)).then_some(data.len() as u64 / 2),
        salvage: flag(4),
        breakdown: true,
    };
    let source = Source::new(file.path().into(), None);
    if let Some(stripped) = capture(|output| strip.run(&source, output, &mut Log::default()).map(drop)) {
        assert!(is_json(&stripped) || perfetto::is_trace(&mut source.open().unwrap()).unwrap());
        assert!(strip.max_size.is_none_or(|most| stripped.len() as u64 <= most));
    }
}

/// Checks that every function's code lies within the file, and that looking up its lines does not panic.
fn jitdump(data: &[u8]) {
    let Some(dump) = JitDump::parse(data) else { return };
    for placement in &dump.placements {
        assert!(placement.offset <= data.len() as u64);
        dump.function_at(placement.offset.saturating_add(placement.size / 2), true);
    }
}

/// Checks the parsing of symbols, frames and weights. A weight must survive being printed and parsed again.
fn names(data: &[u8]) {
    for style in [NameStyle::Tidy, NameStyle::Short] {
        style.apply_to_frame(data);
    }
    assert!(FrameInfo::of_text(data).name.len() <= data.len());
    if let Ok(weight) = Weight::parse(data) {
        assert_eq!(weight.to_string().parse(), Ok(weight));
    }
}

/// Uses the first line as a pattern, and matches it against the second.
fn pattern(data: &[u8]) {
    let mut lines = data.split(|&byte| byte == b'\n');
    let (Some(Ok(source)), Some(text)) = (lines.next().map(str::from_utf8), lines.next()) else { return };
    let Ok(pattern) = Pattern::new("-e", source, PatternOptions::default()) else { return };
    if let (Ok(found), Ok(matches)) = (pattern.find(text), pattern.is_match(text)) {
        assert!(found.is_some() == matches || source.contains("keep"));
        assert!(found.is_none_or(|found| found.end <= text.len()));
    }
}
