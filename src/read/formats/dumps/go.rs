//! Go tracebacks: a panic, SIGQUIT, `runtime.Stack`, or `/debug/pprof/goroutine?debug=2`.
//!
//! ```text
//! goroutine 7 [chan receive, 3 minutes]:
//! main.(*Log).flush(0xc000012080, {0x4b2f60, 0x1})
//!     /src/log.go:88 +0x37
//! created by main.main in goroutine 1
//!     /src/main.go:11 +0xba
//! ```

use bstr::ByteSlice;

use crate::dump::{Recorder, Runtime};
use crate::io::Result;
use crate::io::text::{first_word, is_digits, parse_number, split_line_number, split_while};
use crate::read::detect::Detector;
use crate::read::formats::{Format, Reader, ThreadReader};
use crate::read::threads::DumpLines;
use crate::symbol::idle::Activity;

pub const FORMAT: Format = Format {
    name: "go",
    help: "Go's goroutine tracebacks",
    detector: Detector::Line(|candidate| header(candidate.line.trim_ascii_start()).is_some()),
    reader: Reader::Threads(ThreadReader { runtime: Runtime::Go, read }),
};

/// The id and the state.
fn header(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (id, rest) = first_word(line.strip_prefix(b"goroutine ")?);
    let state = rest.strip_suffix(b":")?.split_once_str("[")?.1;
    is_digits(id).then(|| (id, split_while(state, |byte| !b",]".contains(&byte)).0))
}

/// Tracebacks mostly hide the runtime's frames, so only the state tells that a goroutine waits.
fn activity(state: &[u8]) -> Option<Activity> {
    let is = |states: &[&str]| states.iter().any(|known| state.starts_with_str(known));
    if is(&["sync.Mutex", "sync.RWMutex"]) {
        Some(Activity::WaitsForLock)
    } else if is(&["running", "runnable", "chan send"]) {
        Some(Activity::Runs)
    } else {
        let waits = is(&["chan receive", "select", "sleep", "IO wait", "sync.Cond", "sync.WaitGroup", "idle"]);
        (waits || state.ends_with(b"(idle)")).then_some(Activity::WaitsForWork)
    }
}

fn read(lines: &mut DumpLines<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
    // A call is a frame only once its location follows: the program's own output may be mixed in.
    let mut call: Option<Vec<u8>> = None;
    let mut spare = Vec::new();
    while let Some(line) = lines.next()? {
        let text = line.text.trim_ascii_start();
        if text.is_empty() {
            continue;
        }
        let waiting = call.take();
        if let Some((id, state)) = header(text) {
            recorder.begin_thread(id, None, None)?;
            recorder.thread.stated = activity(state);
        } else if text == b"runtime stack:" {
            recorder.begin_thread(b"0", None, None)?;
        } else if text.starts_with(b"[originating from goroutine") {
            recorder.end_thread()?;
        } else if !recorder.in_thread() {
        } else if let (Some(waiting), Some((location, offset))) = (&waiting, location(text)) {
            add_call(waiting, Some(location), offset, recorder)?;
        } else if function(text).is_some() && (line.ended || text.ends_with(b")")) {
            spare.clear();
            spare.extend(text);
            call = Some(std::mem::take(&mut spare));
        } else if !line.ended && (waiting.is_some() || is_cut_call(text)) {
            recorder.skip(line)?;
            call = waiting;
            break;
        }
        spare = waiting.unwrap_or(spare);
    }
    call.map_or(Ok(()), |last| add_call(&last, None, None, recorder))
}

fn is_cut_call(line: &[u8]) -> bool {
    let name = split_while(line, |byte| byte != b'(').0;
    line.starts_with(b"goroutine ") || line.starts_with(b"created by") || !name.contains(&b' ') && name.contains(&b'.')
}

/// The name and the arguments.
fn function(line: &[u8]) -> Option<(&[u8], &[u8])> {
    if line.starts_with(b"created by ") {
        return Some((line.split_once_str(" in goroutine ").map_or(line, |(name, _)| name), b""));
    }
    line.strip_suffix(b")")?.rsplit_once_str("(").filter(|(name, _)| !name.is_empty() && !name.ends_with(b" "))
}

/// `file:line`, and the offset into the function.
fn location(line: &[u8]) -> Option<(&[u8], Option<u64>)> {
    let line =
        [" fp=0x", " pc=0x"].iter().fold(line, |line, key| line.split_once_str(key).map_or(line, |(rest, _)| rest));
    let (location, offset) =
        line.rsplit_once_str(" +").map_or((line, None), |(rest, offset)| (rest, parse_number(offset)));
    split_line_number(location).map(|_| (location, offset))
}

fn add_call(call: &[u8], location: Option<&[u8]>, offset: Option<u64>, recorder: &mut Recorder<'_>) -> Result<()> {
    let Some((name, arguments)) = function(call) else { return Ok(()) };
    let first = split_while(arguments, |byte| byte != b',').0;
    // A `?` after a value means that it may be wrong.
    if name.ends_with(b"sync.(*Mutex).lockSlow") {
        recorder.thread.waits = true;
        recorder.thread.awaited = parse_number(first).map(|_| recorder.lock_name(first, None));
    }
    recorder.add_frame(name, location, offset)
}
