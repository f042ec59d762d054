//! DTrace's aggregated stacks: frames leaf first, then a count. Other keys stand above the frames or before the count.
//!
//! ```text
//! CPU     ID                    FUNCTION:NAME
//!   2  71204                        :tick-30s
//!
//!               libc.so.1`__write+0xa
//!               server`db::flush(Log*)+0x24
//!   server                                                           31
//! ```

use bstr::ByteSlice;

use super::keys::report_scalars;
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{first_word, is_digits, without_indent, words};
use crate::io::{Input, Line, Position, Result, strip_terminal_noise};
use crate::profile::{DeclaredMetric, LabelSetId};
use crate::read::common::leaf_first::LeafFirst;
use crate::read::emit::Emitter;
use crate::read::format::{Candidate, Claim, Detector, Format, Reader};
use crate::symbol::{FrameInfo, Spelling, without_offset};

pub const FORMAT: Format = Format {
    name: "dtrace",
    help: "DTrace's aggregated stacks",
    has_addresses: false,
    detector: Detector::Line(|candidate| Claim::sure_if(claims(candidate))),
    reader: Reader::Samples(read),
};

/// The field widths that DTrace uses for a count, for a four-byte key, and for a string with its two leading spaces.
const COUNT_WIDTH: usize = 17;
const SMALL_KEY_WIDTH: usize = 9;
const STRING_WIDTH: usize = 52;
const STRING_INDENT: usize = 2;

fn claims(Candidate { line, previous }: Candidate<'_>) -> bool {
    let is_count =
        || is_digits(line.trim_ascii_start()) || !is_code(line) && Columns::of(line).last_width == Some(COUNT_WIDTH);
    line.starts_with(b" ") && previous.starts_with(b" ") && is_code(previous) && is_count()
}

fn is_number(text: &[u8]) -> bool {
    is_digits(text.strip_prefix(b"-").unwrap_or(text))
}

/// The keys on a line, perhaps followed by a count. They are separated by two or more spaces.
struct Columns<'a> {
    values: Vec<&'a [u8]>,
    /// If the last value is a number, the width of its field. It is 0 if the line does not have DTrace's padding.
    last_width: Option<usize>,
}

impl<'a> Columns<'a> {
    fn of(line: &'a [u8]) -> Columns<'a> {
        let mut columns = Columns { values: Vec::new(), last_width: None };
        let mut padded_end = 0;
        for value in line.split_str("  ").map(<[u8]>::trim_ascii).filter(|value| !value.is_empty()) {
            let start = value.as_ptr().addr() - line.as_ptr().addr();
            let end = start + value.len();
            columns.last_width = is_number(value).then(|| end.saturating_sub(padded_end));
            padded_end = if is_number(value) { end } else { end.max(start + STRING_WIDTH - STRING_INDENT) };
            columns.values.push(value);
        }
        columns
    }
}

fn is_code(line: &[u8]) -> bool {
    line.contains(&b'`') || line.trim_ascii_start().starts_with(b"0x")
}

/// Recognises the column heading, the line for the probe that printed the stacks, and DTrace's own messages.
fn is_heading(text: &[u8]) -> bool {
    let (first, rest) = first_word(text);
    matches!(first, b"CPU" | b"dtrace:" | b"^C")
        || is_digits(first) && is_digits(first_word(rest).0) && rest.contains(&b':')
}

#[derive(Default)]
struct Aggregate {
    stack: LeafFirst,
    scalars: Vec<Vec<u8>>,
    /// Whether frames have the same indentation as strings, which the `stackindent` option can cause.
    has_shallow_frames: bool,
    /// Whether a count with the standard width has been seen, so that a number of another width must be a key.
    has_padded_counts: bool,
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let mut aggregate = Aggregate::default();
    let metric = emit.only_metric("count", None)?;
    let mut in_header = true;
    let mut plain = Vec::new();
    while let Some(line) = input.line_after(|| emit.flush())? {
        let line = Line { text: strip_terminal_noise(line.text, &mut plain), ..line };
        let text = without_indent(line.text);
        in_header = in_header && !text.is_empty() && !is_code(text);
        if in_header || text.is_empty() || aggregate.stack.is_empty() && is_heading(text) {
            continue;
        }
        if aggregate.has_keys_or_count(line.text, text) {
            aggregate.read_keys_and_count(line, text, metric, emit)?;
        } else if line.text[0].is_ascii_whitespace() || is_code(text) {
            aggregate.stack.push_line(
                line,
                || FrameInfo::new(without_offset(text), Spelling::NativeAfterModule),
                emit,
            )?;
        } else {
            emit.log.skip_line(line.number, text, "neither a frame nor a count")?;
        }
    }
    if aggregate.stack.is_empty() && !aggregate.scalars.is_empty() {
        emit.log.problems(Position::Whole, 1, "skipped", || "a key with no count".into())?;
    }
    aggregate.stack.abandon(emit)
}

impl Aggregate {
    /// `text` is `line` without leading and trailing whitespace.
    #[inline]
    fn has_keys_or_count(&mut self, line: &[u8], text: &[u8]) -> bool {
        if text.as_ptr().addr() - line.as_ptr().addr() != STRING_INDENT || line[0] != b' ' {
            let is_address = text.starts_with(b"0x");
            return matches!(text[0], b'0'..=b'9' | b'-')
                && !is_address
                && words(text).next().is_some_and(is_number)
                && (is_number(text) || line[0] == b' ' && text.contains_str("  "));
        }
        let is_padded = line[STRING_INDENT..].contains_str("  ");
        self.has_shallow_frames |= !is_padded && is_code(text);
        is_padded || is_number(text) || !self.has_shallow_frames
    }

    fn read_keys_and_count(
        &mut self,
        line: Line<'_>,
        text: &[u8],
        metric: DeclaredMetric,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        if is_digits(text) && line.text.len() == COUNT_WIDTH {
            self.has_padded_counts = true;
            return self.count(text, line, metric, emit);
        }
        let Columns { mut values, last_width } = Columns::of(line.text);
        let has_count = match last_width {
            None => false,
            Some(COUNT_WIDTH) => true,
            Some(SMALL_KEY_WIDTH) => values.len() == 1 && !self.stack.is_empty() && !self.has_padded_counts,
            Some(_) => values.len() == 1 || !self.stack.is_empty(),
        };
        let count = values.pop_if(|_| has_count);
        values.into_iter().try_for_each(|value| TABLE_ENTRIES.push(&mut self.scalars, value.to_vec()))?;
        count.map_or(Ok(()), |count| self.count(count, line, metric, emit))
    }

    fn count(&mut self, count: &[u8], line: Line<'_>, metric: DeclaredMetric, emit: &mut Emitter<'_>) -> Result<()> {
        if count.starts_with(b"-") {
            self.stack.discard();
            self.scalars.clear();
            return emit.log.skip_line(line.number, count, "the count is negative");
        }
        let mut labels = LabelSetId::default();
        if !self.scalars.is_empty() {
            labels = report_scalars(&mut self.scalars, &mut self.stack, line, emit)?;
        }
        self.stack.count(count, metric, labels, emit)
    }
}
