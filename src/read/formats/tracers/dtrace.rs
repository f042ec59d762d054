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
use crate::io::{Input, Line, Result, on_screen};
use crate::read::common::leaf_first::LeafFirst;
use crate::read::emit::Emitter;
use crate::read::format::{Candidate, Claim, Detector, Format, Reader};
use crate::symbol::without_offset;
use crate::transform::{Spelling, Symbol};

pub const FORMAT: Format = Format {
    name: "dtrace",
    help: "DTrace's aggregated stacks",
    detector: Detector::Line(|candidate| Claim::sure_if(claims(candidate))),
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

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let mut stack = LeafFirst::default();
    let metric = emit.only_metric("count", None)?;
    let mut in_header = true;
    let mut plain = Vec::new();
    while let Some(line) = input.line_after(|| emit.flush())? {
        let line = Line { text: on_screen(line.text, &mut plain), ..line };
        let text = line.text.trim_ascii();
        in_header = in_header && !text.is_empty() && !is_code(text);
        if in_header || text.is_empty() || stack.is_empty() && is_heading(text) {
            continue;
        }
        if is_digits(text) {
            stack.count(text, metric, Default::default(), emit)?;
        } else if text.strip_prefix(b"-").is_some_and(is_digits) {
            stack.discard();
            emit.log.skip_line(line.number, text, "the count is negative")?;
        } else if line.text[0].is_ascii_whitespace() || is_code(text) {
            stack.push_line(line, || Symbol::new(without_offset(text), Spelling::NativeAfterModule), emit)?;
        } else {
            emit.log.skip_line(line.number, text, "neither a frame nor a count")?;
        }
    }
    stack.abandon(emit)
}
