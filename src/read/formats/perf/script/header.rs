//! A sample's first line. `-F` can leave out any field.
//!
//! ```text
//! NAME  PID/TID [CPU] MODE  TIME:  PERIOD EVENT:  tracepoint text, or the one frame of a sample without -g
//! ```

use memchr::memchr_iter;

use super::frame::{AddressedLine, split_module, without_later_fields};
use crate::io::text::{first_word, is_blank, is_digits, is_hex, last_word};
use crate::profile::{Nanos, Weight};
use crate::read::formats::perf::sample::Timestamp;

/// The columns that perf gives a field, with the blank before it.
const TID_WIDTH: usize = 6;
const SECONDS_WIDTH: usize = 6;
const PERIOD_WIDTH: usize = 11;
pub const ADDRESS_WIDTH: usize = 17;

#[derive(Default)]
pub struct Header<'a> {
    pub process: &'a [u8],
    pub pid: Option<&'a [u8]>,
    pub tid: Option<&'a [u8]>,
    pub cpu: Option<&'a [u8]>,
    pub time: Option<&'a [u8]>,
    pub period: Option<&'a [u8]>,
    pub event: Option<&'a [u8]>,
    /// The frame on this same line, from its address on.
    pub frame: Option<&'a [u8]>,
    /// What follows the time and the event: a tracepoint's fields, or a side-band record from its name on.
    pub details: &'a [u8],
    /// The line is a side-band record, such as a fork or an mmap, and not a sample.
    pub is_record: bool,
}

/// What precedes the time: the process, and its ids.
#[derive(Clone, Copy)]
pub struct TaskText<'a> {
    pub text: &'a [u8],
    /// The time is padded as perf pads it, so the columns can be trusted.
    pub is_padded: bool,
}

impl<'a> Header<'a> {
    /// Any line can be read as a header, if only as a process name; see `is_certain`.
    pub fn parse(line: &'a [u8]) -> Header<'a> {
        let line = line.trim_ascii_end();
        let mut header = Header::default();
        // Process names may hold blanks and digits, so work outwards from the time stamp.
        match header.read_from_time(line) {
            Some(task) => header.read_task(task),
            None => header.read_by_widths(line),
        }
        header
    }

    /// Reads the time and what follows it, if there is a time. Returns what comes before it.
    #[inline]
    pub fn read_from_time(&mut self, line: &'a [u8]) -> Option<TaskText<'a>> {
        let [start, point, colon] = find_time(line)?;
        self.time = Some(&line[start..colon]);
        self.read_after_time(&line[colon + 1..]);
        let text = &line[..start];
        Some(TaskText { text, is_padded: trailing_blanks(text) + point - start >= SECONDS_WIDTH && colon - point > 6 })
    }

    pub fn read_task(&mut self, task: TaskText<'a>) {
        // Where columns are as perf wrote them, a short number after one blank ends the name.
        self.read_ids(without_time_of_day(task.text), |blanks, digits| !(task.is_padded && blanks == 1 && digits <= 2));
    }

    /// Whether only perf would write this line, and not some message.
    pub fn is_certain(&self) -> bool {
        self.time.is_some() || self.event.is_some() && (self.tid.is_some() || self.period.is_some())
    }

    pub fn timestamp(&self) -> Option<Timestamp> {
        Nanos::parse(self.time?, 9)?.get().try_into().ok()
    }

    /// Returns `None` if the period is too large.
    pub fn weight(&self) -> Option<Weight> {
        self.period.map_or(Some(Weight::ONE), |period| Weight::parse(period).ok())
    }

    fn read_after_time(&mut self, mut rest: &'a [u8]) {
        let (word, after) = first_word(rest);
        if is_digits(word) && (rest.len() - after.len() < ADDRESS_WIDTH || is_event(first_word(after).0)) {
            self.period = Some(word);
            rest = after;
        }
        let (word, after) = first_word(rest);
        self.is_record = word.starts_with(b"PERF_RECORD_");
        if is_event(word) {
            self.event = Some(&word[..word.len() - 1]);
            rest = after;
        }
        self.details = rest;
        if !self.is_record {
            self.read_header_frame(rest);
        }
    }

    fn read_header_frame(&mut self, rest: &'a [u8]) {
        if rest.is_empty() {
            return;
        }
        let rest = without_later_fields(rest);
        let leads = |at: usize| rest[..at].trim_ascii().is_empty();
        let has_module = split_module(rest).1.is_some();
        // With `-F +addr` the data address comes first, and a tracepoint's text may hold numbers of any kind.
        let padded = last_address(rest).filter(|&at| has_module || leads(at)).map(|at| &rest[at..]);
        self.frame = padded.or_else(|| (has_module && AddressedLine::parse(rest).is_some()).then_some(rest));
    }

    fn read_by_widths(&mut self, line: &'a [u8]) {
        self.is_record = memchr::memmem::find(line, b"PERF_RECORD_").is_some();
        let mut head = line;
        if let Some((start, end)) = find_event(line) {
            head = &line[..start];
            self.event = Some(&line[start..end - 1]);
            self.read_header_frame(&line[end..]);
        } else if let Some(at) = last_address(line).filter(|&at| !line[..at].trim_ascii().is_empty()) {
            head = &line[..at];
            self.frame = Some(&line[at..]);
        }
        let (before, word) = last_word(head);
        if is_digits(word) && width(before, word) >= PERIOD_WIDTH {
            head = before;
            self.period = Some(word);
        }
        self.read_ids(head, |blanks, digits| blanks + digits >= TID_WIDTH);
    }

    /// Reads `NAME PID/TID [CPU] MODE` from the right. `is_tid` judges a lone number by its columns.
    fn read_ids(&mut self, mut head: &'a [u8], is_tid: impl Fn(usize, usize) -> bool) {
        let is_cpu = |word: &[u8]| matches!(word, [b'[', cpu @ .., b']'] if is_id(cpu));
        let (before, word) = last_word(head);
        if !word.is_empty() && word.iter().all(|letter| b"KUHGgMESp".contains(letter)) {
            let earlier = last_word(before).1;
            if is_cpu(earlier) || earlier.split(|&byte| byte == b'/').all(is_id) {
                head = before;
            }
        }
        let (before, word) = last_word(head);
        if is_cpu(word) {
            head = before;
            self.cpu = Some(&word[1..word.len() - 1]);
        }
        let (before, word) = last_word(head);
        match word.iter().position(|&byte| byte == b'/') {
            Some(slash) if is_id(&word[..slash]) && is_id(&word[slash + 1..]) => {
                head = before;
                self.pid = Some(&word[..slash]);
                self.tid = Some(&word[slash + 1..]);
            }
            None if is_id(word) && is_tid(width(before, b""), word.len()) => (head, self.tid) = (before, Some(word)),
            _ => {}
        }
        self.process = head.trim_ascii();
    }
}

fn is_id(word: &[u8]) -> bool {
    is_digits(word) || word == b"-1"
}

fn is_event(word: &[u8]) -> bool {
    word.len() > 1 && word.ends_with(b":")
}

fn trailing_blanks(text: &[u8]) -> usize {
    text.len() - text.trim_ascii_end().len()
}

/// Returns the width of `word` with the blanks before it. A field at the start of the line has one blank less.
fn width(before: &[u8], word: &[u8]) -> usize {
    let blanks = trailing_blanks(before);
    blanks + word.len() + usize::from(blanks == before.len())
}

/// Finds the first word like `812.500163:`, and returns the offsets of its start, its point and its colon.
fn find_time(line: &[u8]) -> Option<[usize; 3]> {
    let digits_before = |end: usize| line[..end].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    memchr_iter(b':', line).find_map(|colon| {
        let point = colon.checked_sub(digits_before(colon) + 1).filter(|&at| line[at] == b'.' && at + 1 < colon)?;
        let start = point - digits_before(point);
        let stands_alone =
            (start == 0 || is_blank(line[start - 1])) && line.get(colon + 1).is_none_or(|&b| is_blank(b));
        (start < point && stands_alone).then_some([start, point, colon])
    })
}

/// `-F +tod` puts `2025-01-31 12:00:00.000001` before the time.
fn without_time_of_day(head: &[u8]) -> &[u8] {
    let (before, clock) = last_word(head);
    if let [_, _, b':', _, _, b':', ..] = clock
        && let (before, [_, _, _, _, b'-', _, _, b'-', _, _]) = last_word(before)
    {
        return before;
    }
    head
}

/// Finds the event in a line with no time. It is the first word that ends in a colon and follows a number, or else the
/// first that ends in a colon.
fn find_event(line: &[u8]) -> Option<(usize, usize)> {
    let ends = memchr_iter(b':', line).map(|colon| colon + 1).filter(|&end| line.get(end).is_none_or(|&b| is_blank(b)));
    let mut events = ends.map(|end| (last_word(&line[..end]).0.len(), end)).filter(|(start, end)| end - start > 1);
    let first = events.clone().next();
    events.find(|&(start, _)| matches!(line[..start].trim_ascii_end(), [.., b'0'..=b'9' | b']'])).or(first)
}

/// Returns the start of the last hex word that is padded like an address.
fn last_address(mut text: &[u8]) -> Option<usize> {
    while !text.is_empty() {
        let (before, word) = last_word(text);
        if is_hex(word) && word.len() <= 16 && trailing_blanks(before) + word.len() >= ADDRESS_WIDTH {
            return Some(before.len());
        }
        text = before;
    }
    None
}
