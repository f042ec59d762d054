//! Structured logs, such as JSON or logfmt, that carry a dump inside quoted strings. One string may hold one line of
//! the dump or all of it.

use std::collections::VecDeque;

use bstr::ByteSlice;
use memchr::{memchr, memchr2};
use stackpipe_simd::{find_either, find_text};

use super::{HeaderFinder, unescape};

/// The deepest nesting of logs: a container's log may hold a program's log, whose lines hold the dump.
const MAX_DEPTH: usize = 2;
/// The length of the shortest thread header, `TID 1:`.
const MIN_HEADER: usize = 6;
/// A line that a logger has split is joined up to this length.
const MAX_JOINED: usize = 1 << 20;

/// Describes where one level of logging puts the message in each line.
struct LogLayout {
    /// The text before the message, including its opening quote, such as `"log":"` or `msg="`.
    opening: Vec<u8>,
    /// Whether messages end in a newline, so that one without a newline continues in the next log line.
    splits_lines: bool,
    unfinished: Vec<u8>,
}

/// A queue of the dump lines that were extracted from one log line.
#[derive(Default)]
pub struct Carried {
    text: Vec<u8>,
    /// The end offset of each line that is still queued.
    ends: VecDeque<usize>,
    taken: usize,
}

impl Carried {
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// Returns the text of the lines that are still queued.
    pub fn rest(&self) -> &[u8] {
        &self.text[self.taken..]
    }

    /// Removes the next line from the queue, and returns it with its newline if it has one.
    #[inline]
    pub fn take(&mut self) -> &[u8] {
        let start = self.taken;
        self.taken = self.ends.pop_front().unwrap_or(start);
        &self.text[start..self.taken]
    }

    fn push(&mut self, line: &[u8]) {
        if self.is_empty() {
            self.text.clear();
            self.taken = 0;
        }
        self.text.extend_from_slice(line);
        self.ends.push_back(self.text.len());
    }
}

pub struct LogLayouts {
    finder: HeaderFinder,
    /// The layouts that have been detected, outermost first.
    known: [Option<LogLayout>; MAX_DEPTH],
    texts: [Vec<u8>; MAX_DEPTH],
}

impl LogLayouts {
    pub fn new(finder: HeaderFinder) -> LogLayouts {
        LogLayouts { finder, known: [None, None], texts: [Vec::new(), Vec::new()] }
    }

    pub fn are_known(&self) -> bool {
        self.known[0].is_some()
    }

    /// Queues the dump lines that `line` contains. Returns false if it is not a structured log line.
    #[inline]
    pub fn unpack(&mut self, line: &[u8], lines: &mut Carried) -> bool {
        unpack(line, &mut self.known, &mut self.texts, self.finder, lines)
    }

    /// Queues any split line that is still incomplete at the end of the log. Returns whether any line is queued.
    pub fn take_unfinished(&mut self, lines: &mut Carried) -> bool {
        for layout in self.known.iter_mut().flatten() {
            std::mem::take(&mut layout.unfinished).lines_with_terminator().for_each(|line| lines.push(line));
        }
        !lines.is_empty()
    }
}

fn unpack(
    line: &[u8],
    known: &mut [Option<LogLayout>],
    texts: &mut [Vec<u8>],
    finder: HeaderFinder,
    lines: &mut Carried,
) -> bool {
    let ([layout, inner_known @ ..], [text, inner_texts @ ..]) = (known, texts) else { return false };
    text.clear();
    if let Some(layout) = layout
        && let Some(at) = find_text(&layout.opening, line)
    {
        text.append(&mut layout.unfinished);
        let is_closed = unescape(&line[at + layout.opening.len()..], true, text).is_some();
        if layout.splits_lines && !text.ends_with(b"\n") && text.len() < MAX_JOINED {
            std::mem::swap(text, &mut layout.unfinished);
        } else if is_closed && !text.ends_with(b"\n") {
            text.push(b'\n');
        }
    } else if !learn(line, layout, text, finder, inner_known.len()) {
        return false;
    }
    let mut rest = &text[..];
    while !rest.is_empty() {
        let inner;
        (inner, rest) = rest.split_at(find_either(b'\n', b'\n', rest).map_or(rest.len(), |newline| newline + 1));
        // A line that looks like a frame is not searched for a nested log, unless one has already been detected.
        let is_frame = matches!(inner, [b'#' | b'\t', ..] | b"\n") && matches!(inner_known, [None, ..]);
        if is_frame || !unpack(inner, inner_known, inner_texts, finder, lines) {
            lines.push(inner);
        }
    }
    true
}

/// Looks for a quoted string in `line` that contains a thread header. If there is one, sets `layout` and leaves the
/// unescaped string in `text`.
fn learn(
    line: &[u8],
    layout: &mut Option<LogLayout>,
    text: &mut Vec<u8>,
    finder: HeaderFinder,
    depths_left: usize,
) -> bool {
    if memchr2(b'"', b'\\', line).is_none() && !has_syslog_newline(line) {
        return false;
    }
    let has_header = |text: &[u8]| {
        text.lines().any(|inner| {
            finder.find(inner.trim_ascii_end()).is_some()
                || depths_left > 0 && learn(inner, &mut None, &mut Vec::new(), finder, depths_left - 1)
        })
    };
    // A header may contain quotes itself, so only the strings that open before it are candidates.
    let mut at = 0;
    let header = finder.find(line.trim_ascii_end()).unwrap_or(line.len());
    while let Some(quote) = memchr(b'"', &line[at..]).map(|offset| at + offset).filter(|&quote| quote < header) {
        text.clear();
        let length = unescape(&line[quote + 1..], true, text);
        if text.len() >= MIN_HEADER && has_header(text) {
            let splits_lines = text.find_byte(b'\n') == Some(text.len() - 1);
            *layout =
                Some(LogLayout { opening: opening(&line[..=quote]).to_vec(), splits_lines, unfinished: Vec::new() });
            if length.is_some() && !text.ends_with(b"\n") {
                text.push(b'\n');
            }
            return true;
        }
        at = length.map_or(line.len(), |length| quote + 1 + length);
    }
    // Without quotes, the whole line may be the escaped message. Syslog escapes control characters in octal.
    if !line.contains_str("\\n") && !has_syslog_newline(line) {
        return false;
    }
    text.clear();
    unescape(&line.replace("#012", "\\n").replace("#011", "\\t").replace("#015", ""), false, text);
    text.trim_ascii_end().contains(&b'\n') && has_header(text)
}

fn has_syslog_newline(line: &[u8]) -> bool {
    memchr::memchr_iter(b'#', line).any(|at| line[at..].starts_with(b"#012"))
}

/// Returns the key and the opening quote at the end of `before`.
fn opening(before: &[u8]) -> &[u8] {
    let key = before[..before.len() - 1].trim_ascii_end();
    let start = match key.strip_suffix(b":").map(<[u8]>::trim_ascii_end).and_then(|key| key.strip_suffix(b"\"")) {
        Some(name) => name.rfind_byte(b'"'),
        None => key.rfind_byteset(b" \t,").map(|separator| separator + 1),
    };
    // Digits, as in a timestamp, would differ in the next line, so the key starts after the last digit.
    let opening = &before[start.unwrap_or(0)..];
    &opening[opening.iter().rposition(u8::is_ascii_digit).map_or(0, |digit| digit + 1)..]
}
