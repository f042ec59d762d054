//! lldb's `bt all`, `thread backtrace unique` and `thread list`.
//!
//! ```text
//! * thread #2, name = 'writer', stop reason = signal SIGSTOP
//!   * frame #0: 0x00007f3c1e0a9482 libc.so.6`__lll_lock_wait + 43
//!     frame #1: 0x000055d0c8b1f4 server`db::flush(log=0x000055d0c8e0a0) at log.cpp:88:5
//!
//! 2 thread(s) #3 #4
//!     frame #0: 0x00007f3c1e0d3df2 libc.so.6`pause + 18
//!
//!   thread #5: tid = 4031, 0x00007f3c1e0d3df2 libc.so.6`pause + 18, name = 'idler'
//! ```

use bstr::ByteSlice;

use super::text::{find_opening, record_lock_argument, without_column};
use crate::dump::{Doubt, Recorder, Runtime, TextId, ThreadBuilder};
use crate::io::text::{first_word, is_digits, parse_number, split_line_number, split_while};
use crate::io::{Line, Lines, Position, Result};
use crate::read::format::{Claim, Detector, Format, Reader, ThreadReader};
use crate::symbol::brackets::arguments_end;
use crate::symbol::{FrameInfo, NameStyle};

pub const FORMAT: Format = Format {
    name: "lldb",
    help: "lldb's `bt all`, `thread backtrace unique` and `thread list`",
    has_addresses: false,
    detector: Detector::Line(|candidate| {
        let is_frame = numbered(candidate.line, "frame #").is_some_and(|(_, rest)| rest.starts_with(b": 0x"));
        Claim::sure_if(
            is_frame || numbered(candidate.line, "thread #").is_some_and(|(_, about)| frame_in_header(about).is_some()),
        )
    }),
    reader: Reader::Threads(ThreadReader { runtime: Runtime::Native, find_header, read }),
};

/// The text after the count, in a line that lists the threads that share a stack.
const BLOCK_TITLE: &str = " thread(s) #";

/// The `* ` of the selected thread, or the two spaces in its place, count as part of the header.
fn find_header(line: &[u8]) -> Option<usize> {
    let is_header = |text: &[u8]| {
        numbered(text, "thread #").is_some_and(|(_, about)| {
            about.is_empty() && line.ends_with_str([b"  ", text].concat())
                || [", name = ", ", queue = ", ", stop reason = ", ": tid = "]
                    .iter()
                    .any(|key| about.starts_with_str(key))
        })
    };
    if let Some(count_end) = line.find(BLOCK_TITLE) {
        return Some(line[..count_end].trim_end_with(|digit| digit.is_ascii_digit()).len())
            .filter(|&at| at < count_end);
    }
    let at = find_opening(line, "thread #", is_header)?;
    Some(if line[..at].ends_with(b"* ") || line[..at].ends_with(b"  ") { at - 2 } else { at })
}

/// Splits a line that starts with `word` into the number and the rest. A leading `*` marks the selected thread or
/// frame.
fn numbered<'a>(line: &'a [u8], word: &str) -> Option<(&'a [u8], &'a [u8])> {
    let line = line.trim_ascii_start();
    let rest = line.strip_prefix(b"* ").unwrap_or(line).strip_prefix(word.as_bytes())?;
    Some(split_while(rest, |byte| byte.is_ascii_digit())).filter(|(number, _)| !number.is_empty())
}

/// Parses the thread ids in `2 thread(s) #3 #4`.
fn block_ids(line: &[u8]) -> Option<impl Iterator<Item = &[u8]>> {
    let (count, ids) = line.trim_ascii_start().split_once_str(BLOCK_TITLE)?;
    is_digits(count).then(|| ids.split_str("#").map(<[u8]>::trim_ascii).filter(|id| is_digits(id)))
}

/// Extracts the frame from `: tid = 4031, FRAME, name = 'idler'`, which follows a thread's number in `thread list`.
fn frame_in_header(about: &[u8]) -> Option<&[u8]> {
    let (_, rest) = about.strip_prefix(b": tid = ")?.split_once_str(", ")?;
    let ends =
        [", name = '", ", queue = '", ", activity = '", ", stop reason = "].iter().filter_map(|key| rest.find(key));
    rest.starts_with(b"0x").then(|| &rest[..ends.min().unwrap_or(rest.len())])
}

fn read(lines: &mut dyn Lines, recorder: &mut Recorder<'_>) -> Result<()> {
    let mut session = Session::default();
    let mut awaits_backtrace = false;
    while let Some(line) = lines.next()? {
        if let Some((id, about)) = numbered(line.text, "thread #") {
            if !line.ended {
                recorder.skip(line)?;
                continue;
            }
            session.begin_thread(id, about, line.number, recorder)?;
        } else if let Some((number, rest)) = numbered(line.text, "frame #") {
            // `up` and `frame select` print a frame again.
            if recorder.in_thread() && parse_number(number) >= Some(recorder.thread.frames.len() as u64) {
                read_frame(rest, line, recorder)?;
            }
        } else if let Some(ids) = block_ids(line.text) {
            if line.ended { session.begin_block(ids, recorder)? } else { recorder.skip(line)? }
        } else if line.text.starts_with(b"Process ") && line.text.ends_with(b" stopped") {
            session.end_thread(recorder)?;
            session.has_new_stop = true;
            recorder.set_process(b"", first_word(&line.text["Process ".len()..]).0)?;
        } else {
            recorder.unrelated_line(line)?;
        }
        if !line.text.is_empty() {
            let asks = line.text.starts_with(b"bt") || line.text.starts_with(b"thread backtrace");
            awaits_backtrace = asks || awaits_backtrace && !line.ended;
        }
    }
    if awaits_backtrace {
        recorder.log().note_at(Position::Whole, "no backtrace follows the last command, so the dump may be cut off");
    }
    session.end_thread(recorder)?;
    session.release_summary(recorder)
}

/// The state of the parser within an lldb session. When the process stops, and for `thread list`, lldb prints a summary
/// with one frame for each thread. The summary is used as the dump only if no backtrace follows it.
#[derive(Default)]
struct Session {
    /// The threads of the summary so far.
    summary: Vec<ThreadBuilder>,
    is_past_summary: bool,
    /// Whether a `Process N stopped` line has come since the last thread.
    has_new_stop: bool,
    last_id: Option<u64>,
    /// The frame in the current thread's header, with its line number. It is used if the thread gets no other frames.
    frame_in_header: Option<(Vec<u8>, u64)>,
    /// The ids of the other threads that share the current thread's stack.
    alike: Vec<TextId>,
}

impl Session {
    fn begin_thread(&mut self, id: &[u8], about: &[u8], line_number: u64, recorder: &mut Recorder<'_>) -> Result<()> {
        self.end_thread(recorder)?;
        self.frame_in_header = frame_in_header(about).map(|frame| (frame.to_vec(), line_number));
        let number = parse_number(id);
        if std::mem::take(&mut self.has_new_stop) {
            // The output of `thread list` starts like a stop, and repeats the summary of the last stop.
            if self.frame_in_header.is_some() {
                self.summary.clear();
            }
            self.release_summary(recorder)?;
            self.is_past_summary = false;
        } else if !self.summary.is_empty() && number <= self.last_id {
            // Ids increase within a summary, so an id that does not marks the start of the backtrace.
            self.drop_summary();
        }
        self.last_id = number;
        let field = |key: &str| about.split_once_str(key).map(|(_, value)| value);
        let name = field("name = '")
            .and_then(|value| value.split_once_str("',").map(|(name, _)| name).or(value.strip_suffix(b"'")));
        let tid = field("tid = ").and_then(|value| parse_number(split_while(value, |b| b.is_ascii_alphanumeric()).0));
        recorder.begin_thread(id, name, tid)
    }

    fn begin_block<'i>(&mut self, mut ids: impl Iterator<Item = &'i [u8]>, recorder: &mut Recorder<'_>) -> Result<()> {
        self.end_thread(recorder)?;
        self.drop_summary();
        let Some(first) = ids.next() else { return Ok(()) };
        self.alike = ids.map(|id| recorder.text(id)).collect::<Result<_>>()?;
        recorder.begin_thread(first, None, None)
    }

    fn end_thread(&mut self, recorder: &mut Recorder<'_>) -> Result<()> {
        if let Some((frame, number)) = self.frame_in_header.take().filter(|_| recorder.thread.frames.is_empty()) {
            read_frame(&frame, Line { text: &frame, number, ended: true }, recorder)?;
        }
        if !self.is_past_summary && recorder.in_thread() {
            let thread = recorder.withdraw_thread();
            self.is_past_summary = thread.frames.len() > 1;
            self.summary.push(thread);
            if self.is_past_summary {
                self.release_summary(recorder)?;
            }
        }
        recorder.end_thread_and_alike(self.alike.drain(..))
    }

    fn drop_summary(&mut self) {
        self.summary.clear();
        self.is_past_summary = true;
    }

    fn release_summary(&mut self, recorder: &mut Recorder<'_>) -> Result<()> {
        for thread in self.summary.drain(..) {
            // One frame cannot show what a thread waits for.
            if thread.frames.len() <= 1 {
                recorder.table.doubts.insert(Doubt::UnreadFrames);
            }
            recorder.thread = thread;
            recorder.end_thread()?;
        }
        Ok(())
    }
}

fn read_frame(text: &[u8], line: Line<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
    let (address, rest) = first_word(text.strip_prefix(b":").unwrap_or(text));
    let Some(address) = parse_number(address) else { return recorder.skip(line) };
    let (module, mut call) = rest.split_once_str("`").unwrap_or_default();
    let mut marked = false;
    while let Some(mark) = [" [opt]", " [inlined]", " [artificial]"].iter().find(|mark| call.ends_with_str(mark)) {
        call = &call[..call.len() - mark.len()];
        marked = true;
    }
    let location = call
        .rsplit_once_str(" at ")
        .filter(|(_, location)| split_line_number(location).is_some() || !location.contains(&b')'));
    call = location.map_or(call, |(call, _)| call);
    let offset = call.rsplit_once_str(" + ").filter(|(_, offset)| is_digits(offset));
    call = offset.map_or(call, |(call, _)| call);
    let ends_whole =
        marked || offset.is_some() || location.is_some_and(|(_, location)| split_line_number(location).is_some());
    if !line.ended && !ends_whole {
        return recorder.skip(line);
    }
    call = call.rsplit_once_str(" [inlined] ").map_or(call, |(_, inner)| inner);

    let (name, arguments) = match split_arguments(call) {
        Some((before, arguments, after)) => (name_around_arguments(before, after).into(), arguments),
        None => (NameStyle::Tidy.apply(call), &b""[..]),
    };
    let location = location.map_or(&[][..], |(_, location)| without_column(location));
    let name = if name.is_empty() { b"??" } else { &name[..] };
    let frame = recorder.frame(
        FrameInfo { name, module: module.trim_ascii(), address: Some(address), ..FrameInfo::default() }.at(location),
    )?;
    record_lock_argument(&frame, arguments, recorder)?;
    recorder.push(frame)
}

/// Returns the tidy name of a call, given the text before and after its arguments. Where their brackets are the parameter
/// list or those of `operator()`, the name ends there, and what follows, such as `const`, is no part of it.
fn name_around_arguments(before: &[u8], after: &[u8]) -> Vec<u8> {
    let tidy = |brackets: &[u8]| NameStyle::Tidy.apply(&[before, brackets, after].concat()).into_owned();
    let name = tidy(b"()");
    if name.len() <= before.len() + "()".len() { name } else { tidy(b"") }
}

/// Splits a call into the text before, inside and after `(NAME=VALUE, …)`. lldb puts the arguments in the first
/// brackets that it finds, which in `Task::operator(this=0x10)()` are not the parameter list.
fn split_arguments(call: &[u8]) -> Option<(&[u8], &[u8], &[u8])> {
    let names_argument = |text: &[u8]| {
        let text = text.strip_prefix(b"(null)").unwrap_or(text);
        let rest = split_while(text, |byte| byte.is_ascii_alphanumeric() || b"_$.#".contains(&byte)).1;
        rest.starts_with(b"=") && !rest.starts_with(b"==")
    };
    let open = memchr::memchr_iter(b'(', call).find(|&open| names_argument(&call[open + 1..]))?;
    let close = arguments_end(call, open).or_else(|| call.rfind_byte(b')').filter(|&close| close > open))?;
    Some((&call[..open], &call[open + 1..close], &call[close + 1..]))
}
