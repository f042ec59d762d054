//! A frame line: `ADDRESS [symbol[+0xOFFSET]] [(module)]`.

use bstr::ByteSlice;
use stackpipe_simd::after_perf_address;

use crate::io::text::{first_word, is_digits, is_hex, split_at_text};
use crate::symbol::DELETED;
use crate::symbol::brackets::split_trailing_group;

/// The fields of a frame line, still as text. They become a `FrameInfo` only the first time that they are seen.
#[derive(Clone, Copy)]
pub struct FrameLine<'a> {
    pub address: &'a [u8],
    /// This is empty if perf found no symbol.
    pub symbol: &'a [u8],
    /// This is empty if the line has no module.
    pub module: &'a [u8],
}

/// A line that starts with an address, and so may be a frame.
pub struct AddressedLine<'a> {
    pub address: &'a [u8],
    /// How far into the line the address ends.
    pub address_end: usize,
    /// The symbol and the module.
    pub rest: &'a [u8],
}

impl<'a> AddressedLine<'a> {
    pub fn parse(line: &'a [u8]) -> Option<AddressedLine<'a>> {
        let (address, rest) = first_word(line);
        let address_end = line.len() - rest.len();
        (is_hex(address) && address.len() <= 16).then(|| AddressedLine {
            address,
            address_end,
            rest: rest.trim_ascii(),
        })
    }
}

pub fn split_module(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    match split_trailing_group(text) {
        Some((symbol, module)) => {
            // `-F +dsoff` adds an offset.
            let module = without_hex_offset(module);
            (symbol, Some(module.strip_suffix(DELETED).unwrap_or(module)))
        }
        None => (text, None),
    }
}

/// Parses a frame line. Returns `None` for any other line, and for one that was cut off inside its module.
pub fn parse_code(line: &[u8]) -> Option<FrameLine<'_>> {
    let AddressedLine { address, rest, .. } = AddressedLine::parse(line.trim_ascii_end())?;
    code_at(address, rest)
}

/// Does what `parse_code` does, and is faster where the address is in perf's usual columns.
pub fn parse_usual_code(line: &[u8]) -> Option<FrameLine<'_>> {
    let Some(rest) = after_perf_address(line) else { return parse_code(line) };
    code_at(line[..line.len() - rest.len()].trim_ascii(), rest.trim_ascii())
}

fn code_at<'a>(address: &'a [u8], rest: &'a [u8]) -> Option<FrameLine<'a>> {
    let (symbol, module) = split_module(without_later_fields(rest));
    let opens_module = |at: usize| matches!(symbol[at + 2..], [] | [b'/' | b'[', ..]);
    if module.is_none() && symbol.rfind(" (").is_some_and(|at| opens_module(at) && !symbol[at..].contains(&b')')) {
        return None;
    }
    let symbol = without_hex_offset(symbol);
    let symbol = if symbol == b"[unknown]" { b"" } else { symbol };
    Some(FrameLine { address, symbol, module: module.unwrap_or_default() })
}

/// Removes the fields that may follow the frame of a sample without `-g`, such as branches, registers and `insn: 48 89
/// e5`.
pub fn without_later_fields(text: &[u8]) -> &[u8] {
    let is_field = |rest: &[u8]| {
        let word = first_word(rest).0;
        let is_branch = word.starts_with(b"0x") && word.contains(&b'/')
            || word.contains_str("/P/")
            || word.contains_str("/M/")
            || word.contains_str("/-/-/");
        is_branch || matches!(word, b"insn:" | b"ilen:" | b"IPC:" | b"ABI:2" | b"ABI:1")
    };
    if text.ends_with(b")") && split_at_text(text, "IPC: ").is_none() {
        return text;
    }
    let first = memchr::memchr_iter(b' ', text).find(|&blank| is_field(&text[blank..]));
    text[..first.unwrap_or(text.len())].trim_ascii_end()
}

fn without_hex_offset(text: &[u8]) -> &[u8] {
    match text.rfind_byte(b'+').map(|plus| text.split_at(plus)) {
        Some((name, [b'+', b'0', b'x', offset @ ..])) if is_hex(offset) => name,
        _ => text,
    }
}

/// perf writes `(inlined)` in place of a module. The frame that the code was inlined into follows with the same
/// address, and has it.
pub fn module_of_inlined<'a>(address: &[u8], following: &'a [u8]) -> Option<&'a [u8]> {
    const MAX_INLINED: usize = 256;
    let codes = following.lines().filter(|line| !line.starts_with(b"  ")).map_while(parse_code);
    let mut same_address = codes.take(MAX_INLINED).take_while(|code| code.address == address);
    same_address.find(|code| code.module != b"inlined").map(|code| code.module)
}

/// Parses a line that `-F +srcline` puts under a frame. Returns `Some(None)` if the line gives no real position.
pub fn source_position(line: &[u8]) -> Option<Option<&[u8]>> {
    let mut text = line.trim_ascii();
    while let Some((head, remark)) = split_trailing_group(text)
        && (remark == b"inlined" || remark.starts_with(b"discriminator "))
    {
        text = head;
    }
    if let Some(address) = text.strip_suffix(b"]").and_then(|text| text.rsplit_once_str("[")) {
        return is_hex(address.1).then_some(None);
    }
    let (file, number) = text.rsplit_once_str(":")?;
    let real = !matches!(file, b"" | b"??" | b".") && !matches!(number, b"0" | b"?");
    (is_digits(number) || number == b"?").then(|| real.then_some(text))
}
