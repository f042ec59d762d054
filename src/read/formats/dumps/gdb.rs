//! gdb's backtraces, which pstack and gstack also print.
//!
//! ```text
//! Thread 2 (Thread 0x7f3c1d7fe6c0 (LWP 4027) "writer"):
//! #0  0x00007f3c1e0a9482 in pthread_mutex_lock (mutex=0x55d0c8e040 <ledger>) from /lib/libc.so.6
//! #1  0x000055d0c8b1f4 in flush (log=0x55d0c8e0a0, why=0x55d0c8c004 "full (again)")
//!     at log.c:88
//! futex 2 0x55d0c8e040 owner 4021
//! ```
//!
//! The `futex` line is not gdb's own. The command in `pstack-group --help` prints one for each thread.

use bstr::ByteSlice;

use super::text::{PythonFrame, find_opening, is_cut, record_lock_argument, without_column};
use crate::dump::{Doubt, Recorder, Runtime, ThreadBuilder, ThreadFrame};
use crate::io::text::{first_word, is_digits, parse_number, split_at_text, split_line_number, split_while, words};
use crate::io::{Line, Lines, Result};
use crate::read::format::{Candidate, Claim, Detector, Format, Reader, ThreadReader};
use crate::symbol::FrameInfo;
use crate::symbol::brackets::{arguments_end, closer, is_balanced, next_opener};

pub const FORMAT: Format = Format {
    name: "gdb",
    help: "gdb's `thread apply all bt`, pstack, gstack",
    has_addresses: false,
    detector: Detector::Line(|candidate| Claim::sure_if(claims(candidate))),
    reader: Reader::Threads(ThreadReader { runtime: Runtime::Native, find_header, read }),
};

/// The most lines that one frame may be wrapped over. The frame is parsed again after each line.
const MAX_WRAPS: usize = 256;

fn claims(candidate: Candidate<'_>) -> bool {
    let line = candidate.line.trim_ascii_start();
    let opens_frame = |(number, rest): (u32, &[u8])| number == 0 && rest.contains_str(" (") && rest.contains(&b'=');
    is_header(line)
        || line == PYTHON_TITLE
        || Frame::parse(line).is_some()
        || split_number(line).is_some_and(opens_frame)
}

/// `py-bt` prints this line above its frames.
const PYTHON_TITLE: &[u8] = b"Traceback (most recent call first):";

fn is_header(line: &[u8]) -> bool {
    thread_header(line).is_some_and(|(_, rest)| rest.ends_with(b"):"))
}

/// A plain `bt` has no thread header, so its first frame serves as one.
fn find_header(line: &[u8]) -> Option<usize> {
    if line.ends_with(b"):") {
        return find_opening(line, "Thread ", is_header);
    }
    find_opening(line, "#0  ", |text| Frame::parse(text).is_some())
}

/// Splits `Thread 1.3 (…` into the id and the rest, from the opening bracket on.
fn thread_header(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let (id, rest) = first_word(line.strip_prefix(b"Thread ")?);
    let rest = rest.trim_ascii_start();
    (id.split(|&byte| byte == b'.').all(is_digits) && matches!(rest, [] | [b'(', ..])).then_some((id, rest))
}

fn read(lines: &mut dyn Lines, recorder: &mut Recorder<'_>) -> Result<()> {
    let mut backtraces = Backtraces::default();
    lines.for_each(|line| backtraces.read_line(line, recorder))?;
    backtraces.give_up_wrapped(recorder)?;
    backtraces.end_thread(Next::End, recorder)?;
    backtraces.release_unclaimed(recorder)
}

#[derive(Default)]
struct Backtraces {
    cache: FrameCache,
    /// An incomplete frame that may continue on the next line.
    wrapped: Option<Wrapped>,
    /// Whether the last frame has no location yet, so that the next line may supply one.
    lacks_location: bool,
    /// Whether the current frames came without a `Thread` line.
    headerless: bool,
    /// The text after the last `[Switching to thread `, which identifies the thread of a plain `bt`.
    selected: Option<Vec<u8>>,
    /// A plain `bt` that came before `thread apply all bt`. It counts only if none of the later threads has the same
    /// stack.
    unclaimed: Option<ThreadBuilder>,
    any_thread: bool,
    /// Whether the current thread's frames come from `py-bt`.
    is_python: bool,
    location: Vec<u8>,
}

struct Wrapped {
    text: Vec<u8>,
    first_line: u64,
    lines: usize,
    ended: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Next {
    Header,
    Frames,
    End,
}

impl Backtraces {
    #[inline(always)]
    fn read_line(&mut self, line: Line<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
        let Some(frame) = self.cache.get(line.text.trim_ascii_start()) else {
            return self.read_new_line(line.text, line.number, line.ended, recorder);
        };
        self.lacks_location = false;
        self.begin_frame(frame.number, recorder)?;
        recorder.push(frame)
    }

    #[inline(never)]
    fn read_new_line(&mut self, text: &[u8], number: u64, ended: bool, recorder: &mut Recorder<'_>) -> Result<()> {
        let line = Line { text, number, ended };
        let text = line.text.trim_ascii_start();
        if text.is_empty() {
            return recorder.unrelated_line(line);
        }
        // Only unindented log lines may come between a frame and its location.
        let lacked_location = self.lacks_location;
        self.lacks_location &= text.len() == line.text.len() && text[0] != b'#';
        if let Some((number, _)) = split_number(text) {
            self.begin_frame(number, recorder)?;
            let bare = || Frame::parse_without_arguments(text).filter(|_| !self.headerless);
            let frame = if line.ended {
                Frame::parse_whole_line(text).or_else(bare)
            } else {
                Frame::parse(text).or_else(|| bare().filter(|frame| frame.location().is_some()))
            };
            match frame {
                Some(frame) => return self.add_frame(&frame, Line { text, ..line }, recorder),
                None => {
                    self.wrapped =
                        Some(Wrapped { text: text.into(), first_line: line.number, lines: 1, ended: line.ended })
                }
            }
            Ok(())
        } else if let Some((id, rest)) = thread_header(text).filter(|(_, rest)| rest.ends_with(b":") || !line.ended) {
            self.give_up_wrapped(recorder)?;
            if !rest.ends_with(b":") {
                return recorder.skip(line);
            }
            self.end_thread(Next::Header, recorder)?;
            begin_thread(id, rest, recorder)
        } else if text.len() < line.text.len() && self.wrapped.is_some() {
            self.continue_wrapped(line, recorder)
        } else if let (true, Some(location)) =
            (lacked_location, text.strip_prefix(b"at ").filter(|_| text.len() < line.text.len()))
        {
            // `bt full` may show a variable called `at`.
            match location {
                [b'=', ..] => Ok(()),
                _ if is_cut(location, line) => recorder.skip(line),
                _ => recorder.locate_last_frame(location),
            }
        } else if let Some((id, address, owner)) = owner_line(text) {
            self.give_up_wrapped(recorder)?;
            self.end_thread(Next::End, recorder)?;
            recorder.reach_trailer()?;
            recorder.set_mutex_owner(id, address, owner)
        } else {
            self.read_other(line, recorder)
        }
    }

    /// Handles the output of `py-bt` in a thread without native frames, and all lines that are not part of the dump.
    fn read_other(&mut self, line: Line<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
        let text = line.text.trim_ascii_start();
        if text == PYTHON_TITLE && recorder.thread.frames.is_empty() {
            if !recorder.in_thread() {
                recorder.begin_thread(b"1", None, None)?;
            }
            recorder.table.doubts.insert(Doubt::LocksNotShown);
            self.is_python = true;
            return Ok(());
        }
        if let Some(target) = text.strip_prefix(b"[Switching to ") {
            // When the program stops, gdb writes `Thread` with a capital letter, and without the thread's number.
            self.selected = target.strip_prefix(b"thread ").map(<[u8]>::to_vec);
        }
        // `bt full` prints these lines between frames.
        if matches!(text, b"No locals." | b"No symbol table info available.") {
            return Ok(());
        }
        self.is_python &= !text.starts_with(b"Traceback (");
        if !self.is_python || !text.starts_with(b"File ") {
            return recorder.unrelated_line(line);
        }
        match PythonFrame::parse(text) {
            Some(frame) => recorder.add_frame(FrameInfo::plain(frame.name).at(frame.location(&mut self.location))),
            None => recorder.skip(line),
        }
    }

    /// Frame numbers increase within a backtrace, so a number that does not starts a new backtrace without a header.
    #[inline]
    fn begin_frame(&mut self, number: u32, recorder: &mut Recorder<'_>) -> Result<()> {
        if self.wrapped.is_some() {
            self.give_up_wrapped(recorder)?;
        }
        if !recorder.in_thread() || recorder.thread.frames.last().is_some_and(|last| number <= last.number) {
            self.end_thread(Next::Frames, recorder)?;
            self.headerless = true;
            let (id, about) = first_word(self.selected.as_deref().unwrap_or(b"1"));
            begin_thread(id, about.trim_ascii_start(), recorder)?;
        }
        Ok(())
    }

    fn end_thread(&mut self, next: Next, recorder: &mut Recorder<'_>) -> Result<()> {
        self.is_python = false;
        self.lacks_location = false;
        if self.headerless {
            self.headerless = false;
            // gdb prints one frame on attaching, on loading a core, and for `up` and `frame`.
            let frames = recorder.thread.frames.len();
            if frames == 0 || frames == 1 && (next != Next::End || self.any_thread) {
                recorder.withdraw_thread();
            } else if next == Next::Header {
                let backtrace = recorder.withdraw_thread();
                self.release_unclaimed(recorder)?;
                self.unclaimed = Some(backtrace);
            }
        } else {
            self.unclaimed.take_if(|backtrace| backtrace.frames == recorder.thread.frames);
        }
        self.any_thread |= recorder.in_thread();
        recorder.end_thread()
    }

    fn release_unclaimed(&mut self, recorder: &mut Recorder<'_>) -> Result<()> {
        if let Some(backtrace) = self.unclaimed.take() {
            recorder.thread = backtrace;
        }
        recorder.end_thread()
    }

    fn add_frame(&mut self, frame: &Frame<'_>, line: Line<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
        if frame.location().is_some_and(|location| is_cut(location, line)) {
            return recorder.skip(line);
        }
        let location = frame.location().unwrap_or_default();
        let module = frame.module().unwrap_or_default();
        let text = FrameInfo { name: frame.name, module, address: frame.address, ..FrameInfo::default() }.at(location);
        let recorded = ThreadFrame { number: frame.number, ..recorder.frame(text)? };
        let may_name_a_lock = record_lock_argument(&recorded, frame.arguments.unwrap_or_default(), recorder)?;
        self.lacks_location = frame.tail.is_empty();
        if let Some(arguments) = frame.arguments.filter(|_| !may_name_a_lock && !frame.tail.is_empty()) {
            let close = line.text.len() - frame.tail.len() - 1;
            self.cache.insert(line.text, close - arguments.len()..close, recorded);
        }
        recorder.push(recorded)
    }

    fn continue_wrapped(&mut self, line: Line<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
        let Some(mut wrapped) = self.wrapped.take() else { return Ok(()) };
        if !wrapped.text.ends_with(b"(") {
            wrapped.text.push(b' ');
        }
        wrapped.text.extend(line.text.trim_ascii_start());
        wrapped.lines += 1;
        wrapped.ended = line.ended;
        let parse = if wrapped.ended { Frame::parse_whole_line } else { Frame::parse };
        if let Some(frame) = parse(&wrapped.text) {
            return self.add_frame(&frame, wrapped.line(), recorder);
        }
        let too_long = wrapped.lines == MAX_WRAPS;
        self.wrapped = Some(wrapped);
        if too_long { self.give_up_wrapped(recorder) } else { Ok(()) }
    }

    fn give_up_wrapped(&mut self, recorder: &mut Recorder<'_>) -> Result<()> {
        self.wrapped.take().map_or(Ok(()), |wrapped| recorder.skip(wrapped.line()))
    }
}

/// `about` is the rest of the thread's header, from the opening bracket on.
fn begin_thread(id: &[u8], about: &[u8], recorder: &mut Recorder<'_>) -> Result<()> {
    let quotes = about.find_byte(b'"').zip(about.rfind_byte(b'"')).filter(|(open, close)| open < close);
    let ids = &about[..quotes.map_or(about.len(), |(open, _)| open)];
    let number_after = |word: &str| parse_number(split_while(split_at_text(ids, word)?.1, |b| b.is_ascii_digit()).0);
    // gdbserver and Windows write `Thread PID.TID`.
    let tid = number_after("LWP ").or_else(|| {
        parse_number(
            split_while(ids.strip_prefix(b"(Thread ")?.split_once_str(".")?.1, |b| b.is_ascii_alphanumeric()).0,
        )
    });
    let name = quotes.map(|(open, close)| &about[open + 1..close]);
    recorder.begin_thread(id, name, tid.or_else(|| number_after("(process ")))
}

/// Parses `futex ID ADDRESS owner TID`.
fn owner_line(text: &[u8]) -> Option<(&[u8], &[u8], u64)> {
    match words(text.strip_prefix(b"futex ")?).collect::<Vec<_>>()[..] {
        [id, address, b"owner", owner] => Some((id, address, parse_number(owner)?)),
        _ => None,
    }
}

impl Wrapped {
    fn line(&self) -> Line<'_> {
        Line { text: &self.text, number: self.first_line, ended: self.ended }
    }
}

/// One frame line: `#N  [ADDRESS in ]NAME (ARGUMENTS)[ at LOCATION| from LIBRARY]`.
pub struct Frame<'a> {
    pub number: u32,
    pub address: Option<u64>,
    pub name: &'a [u8],
    pub arguments: Option<&'a [u8]>,
    /// The text after the closing bracket of the arguments.
    pub tail: &'a [u8],
}

/// Splits a line that starts with `#N` into the number and the rest.
pub fn split_number(line: &[u8]) -> Option<(u32, &[u8])> {
    let (digits, rest) = split_while(line.strip_prefix(b"#")?, |byte| byte.is_ascii_digit());
    let number = parse_number(digits)?.try_into().ok()?;
    let text = rest.trim_ascii_start();
    // Docker's build logs number their steps in the same way, but follow the number with a time.
    let is_time = text.first().is_some_and(u8::is_ascii_digit) && text != b"0" && !text.starts_with(b"0x");
    (matches!(rest, [] | [b' ' | b'\t', ..]) && !is_time).then_some((number, text))
}

impl<'a> Frame<'a> {
    /// Returns `None` if the line is not a complete frame, which may mean that it continues on the next line.
    pub fn parse(line: &'a [u8]) -> Option<Frame<'a>> {
        Frame::parse_with(line, arguments_end)
    }

    /// Parses a line that is known not to be cut off. If it ends in `) at FILE:LINE`, it is a complete frame even when
    /// its arguments have unbalanced brackets or quotes, as when a pretty-printer truncates a value.
    pub fn parse_whole_line(line: &'a [u8]) -> Option<Frame<'a>> {
        let last_bracket = |text: &[u8], open: usize| {
            text.rfind(") at ").filter(|&close| close > open && split_line_number(text).is_some())
        };
        Frame::parse(line).or_else(|| Frame::parse_with(line, last_bracket))
    }

    /// Parses `#N ADDRESS in NAME at FILE:LINE[:COLUMN]` or `… from MODULE`, which pt-pmp's resolver for eu-stack
    /// writes.
    pub fn parse_without_arguments(line: &'a [u8]) -> Option<Frame<'a>> {
        let (number, text) = split_number(line)?;
        let (address, text) = split_at_text(text, " in ")?;
        let has_position = |&at: &usize| split_line_number(&text[at..]).is_some();
        let (name, tail) = text.split_at(text.rfind(" at ").filter(has_position).or_else(|| text.find(" from "))?);
        let address = Some(parse_number(address)?);
        is_balanced(name).then_some(Frame { number, address, name, arguments: None, tail })
    }

    fn parse_with(line: &'a [u8], find_end: impl Fn(&[u8], usize) -> Option<usize>) -> Option<Frame<'a>> {
        let (number, mut text) = split_number(line)?;
        let mut address = None;
        if text.starts_with(b"0x") {
            let (digits, rest) = split_at_text(text, " in ")?;
            address = parse_number(digits);
            text = rest;
        }
        // This is a pseudo-frame such as `<signal handler called>`.
        if matches!(text, [b'<', .., b'>']) && !text.contains(&b'(') {
            return Some(Frame { number, address, name: text, arguments: None, tail: b"" });
        }
        // The search for the arguments goes from left to right, since a string among them may contain any bracket.
        let mut at = 0;
        let mut balanced = true;
        loop {
            let open = next_opener(text, at)?;
            at = if text[open] == b'(' && text[..open].ends_with(b" ") {
                let close = find_end(text, open)?;
                let tail = &text[close + 1..];
                if tail.is_empty() || tail.starts_with(b" at ") || tail.starts_with(b" from ") {
                    let name = text[..open].trim_ascii_end();
                    let arguments = Some(&text[open + 1..close]);
                    return Some(Frame { number, address, name, arguments, tail });
                }
                close + 1
            } else {
                let close = if balanced { closer(text, open) } else { None };
                balanced = close.is_some();
                close.unwrap_or(open) + 1
            };
        }
    }

    pub fn module(&self) -> Option<&'a [u8]> {
        self.tail.strip_prefix(b" from ")
    }

    pub fn location(&self) -> Option<&'a [u8]> {
        self.tail.strip_prefix(b" at ").map(without_column)
    }
}

const SLOT_BITS: u32 = 10;

struct CachedFrame {
    /// The text of the line without its arguments. The first `head_length` bytes come before them.
    head_and_tail: Vec<u8>,
    head_length: usize,
    frame: ThreadFrame,
}

/// Recently parsed frames. The threads of a pool print the same frames with different arguments, so a line that starts
/// and ends like a cached line needs no parsing.
#[derive(Default)]
pub struct FrameCache(Vec<Option<CachedFrame>>);

impl FrameCache {
    #[inline]
    pub fn get(&self, line: &[u8]) -> Option<ThreadFrame> {
        let known = self.0.get(slot(line)?)?.as_ref()?;
        let (head, tail) = known.head_and_tail.split_at(known.head_length);
        line.strip_prefix(head)?.ends_with(tail).then_some(known.frame)
    }

    /// `arguments` is the range of the arguments in `line`.
    pub fn insert(&mut self, line: &[u8], arguments: std::ops::Range<usize>, frame: ThreadFrame) {
        let Some(slot) = slot(line) else { return };
        self.0.resize_with(1 << SLOT_BITS, || None);
        let known =
            self.0[slot].get_or_insert_with(|| CachedFrame { head_and_tail: Vec::new(), head_length: 0, frame });
        known.head_and_tail.clear();
        known.head_and_tail.extend(&line[..arguments.start]);
        known.head_and_tail.extend(&line[arguments.end..]);
        known.head_length = arguments.start;
        known.frame = frame;
    }
}

/// Hashes the start of a line, which holds the frame's number and its address or the start of its name.
#[inline]
fn slot(line: &[u8]) -> Option<usize> {
    let words = line.get(..24)?.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
    let hash = words.fold(0u64, |hash, word| (hash.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    Some((hash >> (u64::BITS - SLOT_BITS)) as usize)
}
