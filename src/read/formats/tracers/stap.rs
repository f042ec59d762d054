//! SystemTap's backtraces: frames leaf first, then a count.
//!
//! ```text
//!  0xffffffff8132a4c4 : vfs_write+0x24/0x2a0 [kernel]
//!     31
//! ```

use bstr::ByteSlice;

use crate::io::text::{first_word, is_digits, is_hex};
use crate::io::{Input, Result, strip_terminal_noise};
use crate::read::common::leaf_first::LeafFirst;
use crate::read::emit::Emitter;
use crate::read::format::{Claim, Detector, Format, Reader};
use crate::symbol::{FrameInfo, without_offset};

pub const FORMAT: Format = Format {
    name: "stap",
    help: "SystemTap's aggregated backtraces",
    has_addresses: false,
    detector: Detector::Line(|candidate| {
        Claim::sure_if(split_address(candidate.line).is_some_and(|(_, rest)| rest.starts_with(b" : ")))
    }),
    reader: Reader::Samples(read),
};

fn split_address(line: &[u8]) -> Option<(&[u8], &[u8])> {
    Some(first_word(line)).filter(|(address, _)| address.strip_prefix(b"0x").is_some_and(is_hex))
}

/// Parses `name+OFFSET/LENGTH [module]`, which may be followed by a remark.
fn symbol(text: &[u8]) -> FrameInfo<'_> {
    let name = &text[..text.find("+0x").or_else(|| text.rfind(" [")).unwrap_or(text.len())];
    let module = text[name.len()..].split_once_str(" [").and_then(|(_, rest)| rest.split_once_str("]"));
    FrameInfo { module: module.map_or(&[][..], |(module, _)| without_offset(module)), ..FrameInfo::native(name) }
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let metric = emit.only_metric("count", None)?;
    let mut stack = LeafFirst::default();
    let mut plain = Vec::new();
    while let Some(line) = input.line_after(|| emit.flush())? {
        let text = strip_terminal_noise(line.text, &mut plain).trim_ascii();
        if let Some((address, rest)) = split_address(text) {
            stack.push_line(line, || rest.strip_prefix(b" : ").map_or(FrameInfo::native(address), symbol), emit)?;
        } else if is_digits(text) {
            stack.count(text, metric, Default::default(), emit)?;
        } else if !text.is_empty() && (emit.has_records || !stack.is_empty()) {
            emit.log.skip_line(line.number, text, "neither a frame nor a count")?;
        }
    }
    stack.abandon(emit)
}
