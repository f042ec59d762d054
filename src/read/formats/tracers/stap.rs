//! SystemTap's backtraces: frames leaf first, then a count.
//!
//! ```text
//!  0xffffffff8132a4c4 : vfs_write+0x24/0x2a0 [kernel]
//!     31
//! ```

use bstr::ByteSlice;

use crate::io::text::{first_word, is_digits, is_hex};
use crate::io::{Input, Result};
use crate::read::common::leaf_first::LeafFirst;
use crate::read::context::Context;
use crate::read::detect::Detector;
use crate::read::formats::{Format, Reader};

pub const FORMAT: Format = Format {
    name: "stap",
    help: "SystemTap's aggregated backtraces",
    detector: Detector::Line(|candidate| {
        split_address(candidate.line).is_some_and(|(_, rest)| rest.starts_with(b" : "))
    }),
    reader: Reader::Samples(read),
};

fn split_address(line: &[u8]) -> Option<(&[u8], &[u8])> {
    Some(first_word(line)).filter(|(address, _)| address.strip_prefix(b"0x").is_some_and(is_hex))
}

fn read(input: &mut Input, cx: &mut Context<'_>) -> Result<()> {
    let mut stack = LeafFirst::default();
    while let Some(line) = input.line_after(|| cx.flush())? {
        let text = line.text.trim_ascii();
        if let Some((address, rest)) = split_address(text) {
            let symbol = rest.strip_prefix(b" : ").map_or(address, |symbol| {
                // The offset, the function's length and the module follow the name.
                let end = symbol.find("+0x").or_else(|| symbol.rfind(" ["));
                &symbol[..end.unwrap_or(symbol.len())]
            });
            stack.push(cx.native_frame(symbol), line)?;
        } else if is_digits(text) {
            stack.count(text, cx)?;
        } else if !text.is_empty() && (cx.found.records || !stack.is_empty()) {
            cx.log.skip_line(line.number, text, "neither a frame nor a count")?;
        }
    }
    stack.abandon(cx)
}
