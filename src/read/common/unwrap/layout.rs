//! Log lines that carry a dump's text inside a string: one line of it each, or all of it at once.

use std::collections::VecDeque;

use bstr::ByteSlice;

use memchr::{memchr, memchr2};

use super::{HeaderFinder, unescape};
use crate::simd::{find_either, find_text};

/// A container's log may hold a program's, whose lines hold the dump.
const MAX_DEPTH: usize = 2;
/// `TID 1:`.
const MIN_HEADER: usize = 6;
/// A line that a logger has split is joined up to this length.
const MAX_JOINED: usize = 1 << 20;

/// Where the text is in each line, at one depth.
struct LogLayout {
    /// What precedes the string, with its opening quote: `"log":"` or `msg="`.
    opening: Vec<u8>,
    /// Strings end in a newline, so one that does not goes on in the next.
    splits_lines: bool,
    unfinished: Vec<u8>,
}

/// The lines that one line of the log carried.
#[derive(Default)]
pub struct Carried {
    text: Vec<u8>,
    /// Where each line that has not been taken ends.
    ends: VecDeque<usize>,
    taken: usize,
}

impl Carried {
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The lines that have not been taken.
    pub fn rest(&self) -> &[u8] {
        &self.text[self.taken..]
    }

    /// The next line, with its newline if it has one.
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
    /// The outermost first.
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

    /// Appends the lines that `line` carries. False if it is no layout.
    #[inline]
    pub fn unpack(&mut self, line: &[u8], lines: &mut Carried) -> bool {
        unpack(line, &mut self.known, &mut self.texts, self.finder, lines)
    }

    /// At the end of the log: appends a line whose end never came, if there is one.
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
        // A frame's line is no log line, unless the layout within has shown otherwise.
        let is_frame = matches!(inner, [b'#' | b'\t', ..] | b"\n") && matches!(inner_known, [None, ..]);
        if is_frame || !unpack(inner, inner_known, inner_texts, finder, lines) {
            lines.push(inner);
        }
    }
    true
}

/// Looks for a string in `line` that has a header in it, and leaves that in `text`.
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
    // A header may have quotes of its own, and only a string that opens before it can carry it.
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
    // With no quotes around it, the whole line is the text. Syslog writes control characters in octal.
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

/// The key and the quote that `before` ends with.
fn opening(before: &[u8]) -> &[u8] {
    let key = before[..before.len() - 1].trim_ascii_end();
    let start = match key.strip_suffix(b":").map(<[u8]>::trim_ascii_end).and_then(|key| key.strip_suffix(b"\"")) {
        Some(name) => name.rfind_byte(b'"'),
        None => key.rfind_byteset(b" \t,").map(|separator| separator + 1),
    };
    // A key with digits, such as a time, would not be the same in the next line.
    let opening = &before[start.unwrap_or(0)..];
    &opening[opening.iter().rposition(u8::is_ascii_digit).map_or(0, |digit| digit + 1)..]
}
