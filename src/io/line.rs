//! A line of text, and what gives one after another.

use super::Result;

/// One line, without its line end.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub text: &'a [u8],
    pub number: u64,
    /// False for a last line with no newline, which may have been cut short.
    pub ended: bool,
}

/// A source of lines that may have been changed on their way.
pub trait Lines {
    /// The next line, or `None` at the end.
    fn next(&mut self) -> Result<Option<Line<'_>>>;
}

impl dyn Lines + '_ {
    #[inline(always)]
    pub fn for_each(&mut self, mut read: impl FnMut(Line<'_>) -> Result<()>) -> Result<()> {
        // With `?`, each line is first copied with its padding, which stalls the processor.
        loop {
            match self.next() {
                Ok(Some(Line { text, number, ended })) => read(Line { text, number, ended })?,
                Ok(None) => return Ok(()),
                Err(error) => return Err(error),
            }
        }
    }
}

/// Files that were saved on Windows and then joined have a byte-order mark at each seam.
#[inline]
pub fn without_byte_order_mark(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)
}
