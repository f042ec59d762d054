//! DTrace's aggregated stacks: frames leaf first, then a count.
//!
//! ```text
//! CPU     ID                    FUNCTION:NAME
//!   2  71204                        :tick-30s
//!
//!               libc.so.1`__write+0xa
//!               server`db::flush(Log*)+0x24
//!                31
//! ```

use crate::io::text::{first_word, is_digits};
use crate::io::{Input, Result};
use crate::read::common::leaf_first::LeafFirst;
use crate::read::context::Context;
use crate::read::detect::{Candidate, Detector};
use crate::read::formats::{Format, Reader};
use crate::symbol::{NameStyle, without_offset};

pub const FORMAT: Format = Format {
    name: "dtrace",
    help: "DTrace's aggregated stacks",
    detector: Detector::Line(claims),
    reader: Reader::Samples(read),
};

fn claims(Candidate { line, previous }: Candidate<'_>) -> bool {
    line.starts_with(b" ") && is_digits(line.trim_ascii_start()) && previous.starts_with(b" ") && is_code(previous)
}

fn is_code(line: &[u8]) -> bool {
    line.contains(&b'`') || line.trim_ascii_start().starts_with(b"0x")
}

/// The probe that printed the stacks, its heading, or a message of DTrace's own.
fn is_heading(text: &[u8]) -> bool {
    let (first, rest) = first_word(text);
    matches!(first, b"CPU" | b"dtrace:" | b"^C") || is_digits(first) && is_digits(first_word(rest).0)
}

fn read(input: &mut Input, cx: &mut Context<'_>) -> Result<()> {
    let mut stack = LeafFirst::default();
    let mut in_header = true;
    while let Some(line) = input.line_after(|| cx.flush())? {
        let text = line.text.trim_ascii();
        in_header &= !text.is_empty() && !is_code(text);
        if in_header || text.is_empty() || stack.is_empty() && is_heading(text) {
        } else if is_digits(text) {
            stack.count(text, cx)?;
        } else if text.strip_prefix(b"-").is_some_and(is_digits) {
            stack.discard();
            cx.log.skip_line(line.number, text, "the count is negative")?;
        } else if line.text[0].is_ascii_whitespace() || is_code(text) {
            stack.push(cx.styled_frame(without_offset(text), NameStyle::apply_after_module), line)?;
        } else {
            cx.log.skip_line(line.number, text, "neither a frame nor a count")?;
        }
    }
    stack.abandon(cx)
}
