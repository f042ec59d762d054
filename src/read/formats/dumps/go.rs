//! The two text formats in which Go lists its goroutines.
//!
//! A traceback comes from a panic, SIGQUIT, `runtime.Stack`, or `/debug/pprof/goroutine?debug=2`:
//!
//! ```text
//! goroutine 7 [chan receive, 3 minutes]:
//! main.(*Log).flush(0xc000012080, {0x4b2f60, 0x1})
//!     /src/log.go:88 +0x37
//! created by main.main in goroutine 1
//!     /src/main.go:11 +0xba
//! ```
//!
//! `/debug/pprof/goroutine?debug=1` has one block for each distinct stack, with its number of goroutines:
//!
//! ```text
//! goroutine profile: total 4
//! 4 @ 0x43e2ce 0x4a11c3 0x46e901
//! # labels: {"tenant":"acme"}
//! #    0x4a11c2    main.(*Log).flush+0x42    /src/log.go:88
//! ```

use bstr::ByteSlice;
use memchr::{memchr, memrchr};

use super::text::{LineCache, find_opening};
use crate::dump::{Doubt, Recorder, Runtime, ThreadFrame, WaitKind};
use crate::io::text::{
    counted, first_word, grouped, is_digits, last_word, parse_decimal, parse_number, split_at_text, split_line_number,
    split_while,
};
use crate::io::{Line, Lines, Position, Result};
use crate::json::text_of;
use crate::read::format::{Candidate, Claim, Detector, Format, Reader, ThreadReader};
use crate::symbol::{FrameInfo, without_offset};

pub const TRACEBACK: Format = Format {
    name: "go",
    help: "Go's goroutine tracebacks",
    has_addresses: false,
    detector: Detector::Line(|candidate| Claim::sure_if(Header::parse(candidate.line.trim_ascii_start()).is_some())),
    reader: Reader::Threads(ThreadReader { runtime: Runtime::Go, find_header, read }),
};

const SYSTEM_STACK: &[u8] = b"runtime stack:";
const LOCK_SLOW: &[u8] = b"sync.(*Mutex).lockSlow";

fn find_header(line: &[u8]) -> Option<usize> {
    if line.ends_with(SYSTEM_STACK) {
        return Some(line.len() - SYSTEM_STACK.len());
    }
    line.ends_with(b":").then(|| find_opening(line, "goroutine ", |text| Header::parse(text).is_some()))?
}

struct Header<'a> {
    id: &'a [u8],
    state: &'a [u8],
    labels: &'a [u8],
}

impl<'a> Header<'a> {
    /// Parses `goroutine N [gp=… m=…] [STATE]:`, which may have labels inside the brackets or after them.
    fn parse(line: &'a [u8]) -> Option<Header<'a>> {
        let (id, rest) = first_word(line.strip_prefix(b"goroutine ")?);
        let rest = rest.strip_suffix(b":")?;
        let (ids, about) = rest.split_at(memchr(b'[', rest)?);
        let (state, labels) = about[1..].split_at(memchr(b'{', about).map_or(about.len(), |brace| brace) - 1);
        let state = split_while(state.strip_suffix(b" labels:").unwrap_or(state), |byte| byte != b']').0;
        (is_digits(id) && (ids == b" " || ids.contains(&b'='))).then_some(Header { id, state, labels })
    }
}

/// A line that counts as a frame only if a location follows it, because the program's own output may be mixed in.
#[derive(Default)]
struct Pending {
    text: Vec<u8>,
    /// The line number, or 0 if no line is pending.
    number: u64,
    ended: bool,
    /// The length of the function name at the start of the line.
    name_length: usize,
}

impl Pending {
    fn hold(&mut self, line: Line<'_>) {
        line.text.trim_ascii_start().clone_into(&mut self.text);
        self.number = line.number;
        self.ended = line.ended;
    }

    fn take(&mut self) -> Option<Line<'_>> {
        let number = std::mem::take(&mut self.number);
        (number > 0).then_some(Line { text: &self.text, number, ended: self.ended })
    }
}

#[derive(Default)]
struct Traceback {
    call: Pending,
    /// The last line that was not a Go call. In a cgo traceback, it may be the name of a C function.
    other: Pending,
    /// Whether the stack has ended, either with its `created by` frame or with a blank line and other text.
    is_over: bool,
    /// The frames that have been parsed, by their location line. Most goroutines are at the same few places.
    known: LineCache<ThreadFrame>,
}

fn read(lines: &mut dyn Lines, recorder: &mut Recorder<'_>) -> Result<()> {
    let mut traceback = Traceback::default();
    lines.for_each(|line| traceback.read_line(line, recorder))?;
    match traceback.call.take() {
        Some(last) => {
            add_call(last.text, Location::default(), recorder)?;
            recorder.skip(Line { ended: false, ..last })
        }
        None => Ok(()),
    }
}

impl Traceback {
    fn read_line(&mut self, line: Line<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
        if let Some(frame) = self.known_frame(line, recorder) {
            self.is_over = self.call.text.starts_with(b"created by ");
            self.call.number = 0;
            self.other.number = 0;
            return recorder.push(ThreadFrame { number: recorder.thread.frames.len() as u32, ..frame });
        }
        let text = line.text.trim_ascii_start();
        if let Some(Header { id, state, labels }) = Header::parse(text) {
            self.begin(id, recorder)?;
            record_labels(labels, recorder)?;
            return record_state(state, recorder);
        }
        if text == SYSTEM_STACK {
            return self.begin(b"0", recorder);
        }
        if text.ends_with(b"all goroutines are asleep - deadlock!") {
            recorder.table.doubts.insert(Doubt::DeadlockReported);
        }
        if !line.ended && text.starts_with(b"goroutine ") {
            return recorder.skip(line);
        }
        if text.is_empty() || self.is_over || !recorder.in_thread() {
            return recorder.unrelated_line(line);
        }
        if text.starts_with(b"...") {
            return Ok(());
        }
        if let Some(location) = Location::parse(line) {
            return self.add_frame(location, line, recorder);
        }
        if let Some((name, _)) = function(text).filter(|_| line.ended || text.ends_with(b")")) {
            self.drop_call(recorder)?;
            self.call.hold(line);
            self.call.name_length = name.len();
            return Ok(());
        }
        if !line.ended && (self.call.number > 0 || is_cut_call(text)) {
            return recorder.skip(line);
        }
        let opens_report = text.starts_with(b"[originating from goroutine") || text.ends_with(b"WARNING: DATA RACE");
        self.is_over = opens_report || self.call.number == 0 && recorder.has_had_blank() && text.contains(&b' ');
        self.other.hold(line);
        // A single word may be the name of a C function, so it does not prove that the stack has ended.
        recorder.unrelated_line(Line { ended: line.ended && text.contains(&b' '), ..line })
    }

    /// Returns the cached frame for the pending call, if `line` has been that call's location before.
    #[inline]
    fn known_frame(&self, line: Line<'_>, recorder: &Recorder<'_>) -> Option<ThreadFrame> {
        if self.call.number == 0 || self.is_over || !line.ended {
            return None;
        }
        let frame = *self.known.get(line.text)?;
        (*recorder.table.name(&frame) == self.call.text[..self.call.name_length]).then_some(frame)
    }

    fn begin(&mut self, id: &[u8], recorder: &mut Recorder<'_>) -> Result<()> {
        self.drop_call(recorder)?;
        self.other.take();
        self.is_over = false;
        recorder.begin_thread(id, None, None)
    }

    /// Discards a pending call whose location never came.
    fn drop_call(&mut self, recorder: &mut Recorder<'_>) -> Result<()> {
        match self.call.take() {
            Some(call) if has_go_arguments(call.text) => recorder.skip(call),
            _ => Ok(()),
        }
    }

    fn add_frame(&mut self, location: Location<'_>, line: Line<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
        match (self.call.take(), self.other.take()) {
            (Some(call), _) => {
                self.is_over = call.text.starts_with(b"created by ");
                add_call(call.text, location, recorder)?;
                if let Some(&frame) = recorder.thread.frames.last()
                    // The arguments of this call identify a lock, so it must be parsed every time.
                    && !recorder.table.name(&frame).ends_with(LOCK_SLOW)
                {
                    self.known.remember(line.text, || frame);
                }
                Ok(())
            }
            (None, Some(name)) if location.is_foreign => {
                recorder.add_frame(FrameInfo::plain(name.text).at(location.text))
            }
            _ => recorder.skip(line),
        }
    }
}

fn is_cut_call(line: &[u8]) -> bool {
    let name = split_while(line, |byte| byte != b'(').0;
    line.starts_with(b"created by") || !name.contains(&b' ') && name.contains(&b'.')
}

/// Splits a call into the function's name and its arguments.
fn function(line: &[u8]) -> Option<(&[u8], &[u8])> {
    if line.starts_with(b"created by ") {
        return Some((split_at_text(line, " in goroutine ").map_or(line, |(name, _)| name), b""));
    }
    let body = line.strip_suffix(b")")?;
    let open = memrchr(b'(', body)?;
    let name = &body[..open];
    // Only the functions that the compiler generates for struct types have spaces in their names.
    let is_name =
        !name.is_empty() && (memchr(b' ', name).is_none() || name.ends_with(b"}") || name.contains_str("struct {"));
    is_name.then_some((name, &body[open + 1..]))
}

fn has_go_arguments(call: &[u8]) -> bool {
    function(call).is_some_and(|(name, arguments)| {
        name.contains(&b'.') && matches!(arguments, [] | [b'{' | b'.', ..] | [b'0', b'x', ..])
    })
}

#[derive(Clone, Copy, Default)]
struct Location<'a> {
    /// The text `file:line`, which is empty for C code without debug information.
    text: &'a [u8],
    /// The offset of the instruction within its function.
    offset: Option<u64>,
    is_foreign: bool,
}

impl<'a> Location<'a> {
    /// Parses `file:line [+0xOFFSET] [fp=… sp=…] [pc=…]`.
    fn parse(line: Line<'a>) -> Option<Location<'a>> {
        let mut location = Location { text: line.text.trim_ascii_start(), ..Location::default() };
        if !location.text.last().is_some_and(u8::is_ascii_hexdigit) {
            return None;
        }
        let mut has_suffix = false;
        loop {
            let (before, word) = last_word(location.text);
            match word {
                [b'+', offset @ ..] if offset.starts_with(b"0x") || !line.ended => {
                    location.offset = parse_number(offset)
                }
                [b'p', b'c', b'=', ..] => location.is_foreign = true,
                [b'f' | b's', b'p', b'=', ..] => location.is_foreign = false,
                _ => break,
            }
            location.text = before.trim_ascii_end();
            has_suffix = true;
        }
        // A log line may also end in `:NUMBER`, for a port or a time, but it is not indented and has several words.
        let is_alone =
            line.text[0].is_ascii_whitespace() || !location.text.contains(&b' ') && location.text.contains(&b'/');
        let has_line = split_line_number(location.text).is_some();
        (has_line && (has_suffix || is_alone) || location.is_foreign && location.text.is_empty()).then_some(location)
    }
}

fn add_call(call: &[u8], location: Location<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
    let Some((name, arguments)) = function(call) else { return Ok(()) };
    if name.ends_with(LOCK_SLOW) {
        // Go adds a `?` to a value that may be wrong, and such a value does not parse.
        let first = split_while(arguments, |byte| byte != b',').0;
        recorder.thread.wait.lock = parse_number(first).map(|_| recorder.lock_name(first, b"")).transpose()?;
    }
    recorder.add_frame(FrameInfo { name, address: location.offset, ..FrameInfo::default() }.at(location.text))
}

pub const PROFILE: Format = Format {
    name: "go-profile",
    help: "the text of Go's goroutine profile, from ?debug=1",
    has_addresses: false,
    detector: Detector::Line(|candidate| Claim::sure_if(claims(candidate))),
    reader: Reader::Threads(ThreadReader {
        runtime: Runtime::Go,
        find_header: find_profile_header,
        read: read_profile,
    }),
};

/// Also accepts blocks without the title, since people often paste only a few.
fn claims(candidate: Candidate<'_>) -> bool {
    let line = candidate.line.trim_ascii_start();
    let opens_block = line.starts_with(b"#") && block_count(candidate.previous.trim_ascii_start()).is_some();
    opens_block || total(line).is_some()
}

fn find_profile_header(line: &[u8]) -> Option<usize> {
    find_opening(line, "goroutine profile: ", |text| total(text).is_some())
}

fn total(line: &[u8]) -> Option<u64> {
    parse_number(line.strip_prefix(b"goroutine profile: total ")?)
}

fn block_count(line: &[u8]) -> Option<u64> {
    let (count, rest) = first_word(line);
    parse_decimal(count).filter(|_| rest == b" @" || rest.starts_with(b" @ 0x"))
}

#[derive(Default)]
struct Profile {
    /// The number of goroutines that the title announces, and the number in the blocks so far.
    total: u64,
    seen: u64,
    /// The number of goroutines in the current block.
    count: u64,
}

fn read_profile(lines: &mut dyn Lines, recorder: &mut Recorder<'_>) -> Result<()> {
    // This format omits the runtime's frames, so a goroutine that is blocked on a channel appears to be running.
    recorder.table.doubts.insert(Doubt::WaitsNotShown);
    let mut profile = Profile::default();
    while let Some(line) = lines.next()? {
        let text = line.text.trim_ascii_start();
        if let Some(total) = total(text) {
            profile.end(recorder)?;
            recorder.end_dump()?;
            profile = Profile { total, ..Profile::default() };
        } else if let Some(count) = block_count(text) {
            profile.end_block(recorder)?;
            profile.count = count;
            recorder.begin_anonymous_thread()?;
        } else if let Some(labels) = text.strip_prefix(b"# labels:").filter(|_| recorder.in_thread()) {
            record_labels(labels, recorder)?;
        } else if let Some(rest) =
            text.strip_prefix(b"#").filter(|rest| recorder.in_thread() && first_word(rest).0.starts_with(b"0x"))
        {
            match frame(rest).filter(|frame| line.ended || frame.line.is_some()) {
                Some(frame) => recorder.add_frame(frame)?,
                None => recorder.skip(line)?,
            }
        } else {
            recorder.unrelated_line(line)?;
        }
    }
    profile.end(recorder)
}

/// Parses `ADDRESS [name+OFFSET FILE:LINE]`.
fn frame(text: &[u8]) -> Option<FrameInfo<'_>> {
    let (address, rest) = first_word(text);
    let rest = rest.trim_ascii_start();
    // Both the function name and the file name may contain spaces.
    let name_end = rest.find("+0x").map_or(rest.len(), |offset| offset + first_word(&rest[offset..]).0.len());
    let name = if rest.is_empty() { b"??" } else { without_offset(&rest[..name_end]) };
    Some(
        FrameInfo { name, address: Some(parse_number(address)?), ..FrameInfo::default() }
            .at(rest[name_end..].trim_ascii()),
    )
}

impl Profile {
    fn end_block(&mut self, recorder: &mut Recorder<'_>) -> Result<()> {
        let count = std::mem::take(&mut self.count);
        self.seen = self.seen.saturating_add(count);
        recorder.end_threads(count.try_into().unwrap_or(usize::MAX))
    }

    fn end(&mut self, recorder: &mut Recorder<'_>) -> Result<()> {
        self.end_block(recorder)?;
        // Blocks without a title may be only part of the profile.
        if self.total == 0 && self.seen > 0 {
            recorder.table.doubts.insert(Doubt::MissingThreads);
        }
        if self.seen >= self.total {
            return Ok(());
        }
        recorder.table.doubts.insert(Doubt::MissingThreads);
        let describe =
            || format!("the profile is cut off after {} of {}", grouped(self.seen), counted(self.total, "goroutine"));
        recorder.log().problems(Position::Whole, 1, "incomplete", describe)
    }
}

/// Prefixes of the states in `runtime.waitReasonStrings`. The first matching row applies.
const STATES: [(WaitKind, &[&str]); 5] = [
    (WaitKind::Running, &["running", "runnable", "preempted"]),
    (WaitKind::Lock, &["sync.Mutex", "sync.RWMutex"]),
    (WaitKind::Result, &["chan send", "chan receive (nil chan)", "sync.WaitGroup", "synctest.", "coroutine"]),
    (
        WaitKind::Work,
        &[
            "chan receive",
            "select",
            "sleep",
            "IO wait",
            "sync.Cond",
            "idle",
            "finalizer wait",
            "cleanup wait",
            "GC sweep wait",
            "GC scavenge wait",
            "trace reader",
        ],
    ),
    (WaitKind::Blocked, &["semacquire", "GC assist wait", "wait for GC cycle", "GC weak to strong wait"]),
];

/// Records the state in a header's brackets, such as `chan send, 12 minutes, locked to thread`.
pub fn record_state(about: &[u8], recorder: &mut Recorder<'_>) -> Result<()> {
    let (state, details) = split_while(about, |byte| byte != b',');
    recorder.set_state(state)?;
    let minutes = details.strip_prefix(b",").map(first_word).filter(|(_, unit)| unit.starts_with(b" minute"));
    recorder.thread.minutes = minutes.and_then(|(minutes, _)| parse_number(minutes)?.try_into().ok()).unwrap_or(0);
    // Tracebacks mostly hide the runtime's frames, so only the state tells that a goroutine waits.
    let listed = STATES.iter().find(|(_, starts)| starts.iter().any(|start| state.starts_with_str(start)));
    let is_idle_helper = state.ends_with(b"(idle)");
    recorder.thread.wait.kind = listed.map(|&(kind, _)| kind).or(is_idle_helper.then_some(WaitKind::Work));
    Ok(())
}

/// Records labels such as `{"key": "value", other: plain}`. Newer versions of Go use quotes only where necessary.
pub fn record_labels(text: &[u8], recorder: &mut Recorder<'_>) -> Result<()> {
    let mut rest = text.trim_ascii_start().strip_prefix(b"{").unwrap_or_default();
    while let Some((key, after_key)) = split_item(rest, b':')
        && let Some((value, after_value)) = split_item(after_key, b',')
    {
        recorder.add_tag(&text_of(key), &text_of(value))?;
        rest = after_value;
    }
    Ok(())
}

/// Splits off one key or value, with its quotes, and returns it with the text after its `separator`.
fn split_item(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let text = text.trim_ascii_start();
    let mut is_quoted = false;
    let mut is_escaped = false;
    let end = text.iter().position(|&byte| {
        is_quoted ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        !is_quoted && (byte == separator || byte == b'}')
    })?;
    Some((&text[..end], &text[end + 1..]))
}
