//! lldb's `bt all`.
//!
//! ```text
//! * thread #2, name = 'writer', stop reason = signal SIGSTOP
//!   * frame #0: 0x00007f3c1e0a9482 libc.so.6`__lll_lock_wait + 43
//!     frame #1: 0x000055d0c8b1f4 server`db::flush(log=0x000055d0c8e0a0) at log.cpp:88:5
//! ```

use bstr::ByteSlice;

use super::text::{find_opening, record_lock_argument, without_column};
use crate::dump::{FrameText, Recorder, Runtime, ThreadBuilder};
use crate::io::text::{first_word, is_digits, parse_number, split_line_number, split_while};
use crate::io::{Line, Lines, Position, Result};
use crate::read::format::{Claim, Detector, Format, Reader, ThreadReader};
use crate::symbol::NameStyle;
use crate::symbol::brackets::arguments_end;

pub const FORMAT: Format = Format {
    name: "lldb",
    help: "lldb's `bt all`",
    detector: Detector::Line(|candidate| {
        Claim::sure_if(numbered(candidate.line, "frame #").is_some_and(|(_, rest)| rest.starts_with(b": 0x")))
    }),
    reader: Reader::Threads(ThreadReader { runtime: Runtime::Native, find_header, read }),
};

/// The mark of the selected thread, or the blanks in its place, are part of the header.
fn find_header(line: &[u8]) -> Option<usize> {
    let is_header = |text: &[u8]| {
        numbered(text, "thread #").is_some_and(|(_, about)| {
            about.is_empty() && line.ends_with_str([b"  ", text].concat())
                || [", name = ", ", queue = ", ", stop reason = ", ": tid = "]
                    .iter()
                    .any(|key| about.starts_with_str(key))
        })
    };
    let at = find_opening(line, "thread #", is_header)?;
    Some(if line[..at].ends_with(b"* ") || line[..at].ends_with(b"  ") { at - 2 } else { at })
}

/// The number after `word`, and the rest. A `*` marks the selected thread and frame.
fn numbered<'a>(line: &'a [u8], word: &str) -> Option<(&'a [u8], &'a [u8])> {
    let line = line.trim_ascii_start();
    let rest = line.strip_prefix(b"* ").unwrap_or(line).strip_prefix(word.as_bytes())?;
    Some(split_while(rest, |byte| byte.is_ascii_digit())).filter(|(number, _)| !number.is_empty())
}

fn read(lines: &mut dyn Lines, recorder: &mut Recorder<'_>) -> Result<()> {
    let mut stop_list = StopList::default();
    let mut awaits_backtrace = false;
    while let Some(line) = lines.next()? {
        if let Some((id, about)) = numbered(line.text, "thread #") {
            if !line.ended {
                recorder.skip(line)?;
                continue;
            }
            stop_list.end_thread(recorder)?;
            stop_list.next_id(id);
            let field = |key: &str| about.split_once_str(key).map(|(_, value)| value);
            let name = field("name = '")
                .and_then(|value| value.split_once_str("',").map(|(name, _)| name).or(value.strip_suffix(b"'")));
            let tid =
                field("tid = ").and_then(|value| parse_number(split_while(value, |b| b.is_ascii_alphanumeric()).0));
            recorder.begin_thread(id, name, tid)?;
        } else if let Some((number, rest)) = numbered(line.text, "frame #") {
            // `up` and `frame select` print a frame again.
            if recorder.in_thread() && parse_number(number) >= Some(recorder.thread.frames.len() as u64) {
                read_frame(rest, line, recorder)?;
            }
        } else if line.text.starts_with(b"Process ") && line.text.ends_with(b" stopped") {
            stop_list.end_thread(recorder)?;
            stop_list.release(recorder)?;
            stop_list.is_open = true;
            recorder.set_process(b"", first_word(&line.text["Process ".len()..]).0)?;
        } else {
            recorder.chatter(line)?;
        }
        if !line.text.is_empty() {
            let asks = line.text.starts_with(b"bt") || line.text.starts_with(b"thread backtrace");
            awaits_backtrace = asks || awaits_backtrace && !line.ended;
        }
    }
    if awaits_backtrace {
        recorder.log().note_at(Position::Whole, "no backtrace follows the last command, so the dump may be cut off");
    }
    stop_list.end_thread(recorder)?;
    stop_list.release(recorder)
}

/// On attaching, lldb lists the threads with one frame each. That is the dump only if no backtrace follows.
struct StopList {
    is_open: bool,
    threads: Vec<ThreadBuilder>,
    last_id: Option<u64>,
}

impl Default for StopList {
    fn default() -> StopList {
        StopList { is_open: true, threads: Vec::new(), last_id: None }
    }
}

impl StopList {
    /// Ids count up within the list, so one that does not starts the backtrace.
    fn next_id(&mut self, id: &[u8]) {
        let id = parse_number(id);
        if self.is_open && !self.threads.is_empty() && id <= self.last_id {
            self.threads.clear();
            self.is_open = false;
        }
        self.last_id = id;
    }

    fn end_thread(&mut self, recorder: &mut Recorder<'_>) -> Result<()> {
        if self.is_open && recorder.in_thread() {
            let thread = recorder.withdraw_thread();
            self.is_open = thread.frames.len() <= 1;
            self.threads.push(thread);
            if !self.is_open {
                self.release(recorder)?;
            }
        }
        recorder.end_thread()
    }

    fn release(&mut self, recorder: &mut Recorder<'_>) -> Result<()> {
        self.threads.drain(..).try_for_each(|thread| {
            recorder.thread = thread;
            recorder.end_thread()
        })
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

    let (before, arguments, after) = split_arguments(call).unwrap_or((call, b"", b""));
    let whole = [before, after].concat();
    let name = NameStyle::Tidy.apply(&whole);
    let location = location.map_or(&[][..], |(_, location)| without_column(location));
    let name = if name.is_empty() { b"??" } else { &name[..] };
    let frame = recorder.frame(FrameText { name, location, module: module.trim_ascii(), address: Some(address) })?;
    record_lock_argument(&frame, arguments, recorder)?;
    recorder.push(frame)
}

/// Splits around `(NAME=VALUE, …)`. lldb puts that in place of the first brackets that it finds, which in
/// `Task::operator(this=0x10)()` are not the argument list.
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
