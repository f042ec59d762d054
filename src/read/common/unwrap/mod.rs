//! Extracts a thread dump from the log that it was written to. Every `Reader::Threads` gets its lines from here.
//!
//! ```text
//! Apr 09 08:15:02 host app[640]: goroutine 7 [select]:
//! {"log": "goroutine 7 [select]:\n", "stream": "stderr"}
//! level=warn msg="stacks follow\ngoroutine 7 [select]:\nmain.run()\n\t/src/main.go:9 +0x1d\n"
//! ```
//!
//! No logger is known by name. The log's format is inferred from the lines that contain a thread header. A line that
//! does not match that format is passed on unchanged, and the reader treats it as unrelated text.

mod layout;
mod prefix;

use stackpipe_simd::find_either;

use crate::io::text::parse_hex;
use crate::io::{Input, Line, Lines, Result, strip_terminal_noise, unescaped_prefix_length, without_prompts};
use crate::read::format::FindHeader;
use layout::{Carried, LogLayouts};
use prefix::Prefixes;

/// The number of bytes after a header that are examined to tell which parts of its prefix are constant.
const LOOK_AHEAD: usize = 8 << 10;
/// A line's text may start this many bytes after the line's offset in the input.
const BYTE_ORDER_MARK_LENGTH: usize = 3;

/// Tells whether a log line contains a thread header, either after a prefix or inside a quoted string.
pub fn wraps_header(line: &[u8], find_header: FindHeader) -> bool {
    let finder = HeaderFinder(find_header);
    finder.find(line).is_some() || LogLayouts::new(finder).unpack(line, &mut Carried::default())
}

/// The lines of an input, without log prefixes, quoting and terminal escapes.
pub struct Unwrapped<'a> {
    input: &'a mut Input,
    plain: Vec<u8>,
    /// The input offset up to which there are no terminal escapes. One search of the whole buffer is cheaper than a
    /// search of each line.
    clean_end: u64,
    layouts: LogLayouts,
    carried: Carried,
    /// The number of the log line that the queued lines came from, and whether that line ended in a newline.
    layout: (u64, bool),
    prefixes: Prefixes,
}

impl<'a> Unwrapped<'a> {
    pub fn new(input: &'a mut Input, find_header: FindHeader) -> Unwrapped<'a> {
        let layouts = LogLayouts::new(HeaderFinder(find_header));
        let prefixes = Prefixes::new(HeaderFinder(find_header));
        Unwrapped {
            input,
            plain: Vec::new(),
            clean_end: 0,
            layouts,
            carried: Carried::default(),
            layout: (0, true),
            prefixes,
        }
    }

    /// Returns the first line at which the dumps of two sources were found to be interleaved.
    pub fn interleaving(&self) -> Option<u64> {
        self.prefixes.interleaving
    }
}

impl Lines for Unwrapped<'_> {
    #[inline]
    fn next(&mut self) -> Result<Option<Line<'_>>> {
        if self.prefixes.is_unsettled() {
            let ahead = self.input.peek(LOOK_AHEAD)?;
            self.prefixes.settle(&[self.carried.rest(), &ahead[..ahead.len().min(LOOK_AHEAD)]]);
        }
        if self.carried.is_empty() {
            let start = self.input.offset();
            if start >= self.clean_end {
                self.clean_end = start + unescaped_prefix_length(self.input.buffered()) as u64;
            }
            match self.input.line()? {
                Some(line)
                    if !self.layouts.are_known()
                        && let Some(text) = self.prefixes.strip_plain(line.text) =>
                {
                    let is_clean = start + (line.text.len() + BYTE_ORDER_MARK_LENGTH) as u64 <= self.clean_end;
                    let text =
                        if is_clean { without_prompts(text) } else { strip_terminal_noise(text, &mut self.plain) };
                    return Ok(Some(Line { text, ..line }));
                }
                Some(line) if !self.layouts.unpack(line.text, &mut self.carried) => {
                    return Ok(Some(
                        self.prefixes.strip(Line { text: strip_terminal_noise(line.text, &mut self.plain), ..line }),
                    ));
                }
                Some(line) => self.layout = (line.number, line.ended),
                None if self.layouts.take_unfinished(&mut self.carried) => self.layout.1 = false,
                None => return Ok(None),
            }
        }
        let carried = self.carried.take();
        let text = strip_terminal_noise(carried.strip_suffix(b"\n").unwrap_or(carried), &mut self.plain);
        let (number, is_whole) = self.layout;
        let line = Line { text, number, ended: carried.ends_with(b"\n") || is_whole && !text.is_empty() };
        Ok(Some(match self.prefixes.strip_plain(text) {
            Some(text) => Line { text, ..line },
            None => self.prefixes.strip(line),
        }))
    }
}

/// Decodes the escapes that JSON, Go and C share, and appends the result to `text`. If `is_quoted` is true and the
/// string has a closing quote, returns its length including that quote.
pub fn unescape(string: &[u8], is_quoted: bool, text: &mut Vec<u8>) -> Option<usize> {
    let mut at = 0;
    while let Some(special) =
        find_either(b'\\', if is_quoted { b'"' } else { b'\\' }, &string[at..]).map(|offset| at + offset)
    {
        text.extend_from_slice(&string[at..special]);
        if string[special] == b'"' {
            return Some(special + 1);
        }
        let hex = |digits: usize| parse_hex(string.get(special + 2..special + 2 + digits)?);
        at = special + 2;
        match string.get(special + 1)? {
            b'n' => text.push(b'\n'),
            b't' => text.push(b'\t'),
            b'r' => text.push(b'\r'),
            b'x' if let Some(byte) = hex(2) => {
                text.push(byte as u8);
                at += 2;
            }
            b'u' if let Some(code) = hex(4) => {
                text.extend(char::from_u32(code as u32).unwrap_or('\u{fffd}').encode_utf8(&mut [0; 4]).bytes());
                at += 4;
            }
            &other => text.push(other),
        }
    }
    text.extend_from_slice(&string[at..]);
    None
}

/// Longer lines are not searched for a header, because some formats need time quadratic in the number of quotes.
const MAX_LINE: usize = 4096;

/// A format's function for finding a thread header within a line, with a limit on the line's length.
#[derive(Clone, Copy)]
pub struct HeaderFinder(pub FindHeader);

impl HeaderFinder {
    #[inline]
    pub fn find(self, line: &[u8]) -> Option<usize> {
        if line.len() > MAX_LINE { None } else { self.0(line) }
    }
}
