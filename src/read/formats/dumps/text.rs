//! Pieces of text that the dumps of several tools have.

use bstr::ByteSlice;

use crate::io::Line;
use crate::io::text::{first_word, parse_number, split_line_number};

/// The first place in `line` where `opening` starts something that `is_header`.
#[inline]
pub fn find_opening(line: &[u8], opening: &str, is_header: impl Fn(&[u8]) -> bool) -> Option<usize> {
    let starts_word = |at: usize| at == 0 || !line[at - 1].is_ascii_alphabetic();
    let mut places = memchr::memchr_iter(opening.as_bytes()[0], line);
    places.find(|&at| line[at..].starts_with_str(opening) && starts_word(at) && is_header(&line[at..]))
}

/// The number of a line that starts `#N`, and the rest.
pub fn split_frame_number(line: &[u8]) -> Option<(u64, &[u8])> {
    let (number, rest) = first_word(line);
    Some((parse_number(number.strip_prefix(b"#")?)?, rest))
}

/// Whether the input ends before a location has its line number.
pub fn is_cut(location: &[u8], line: Line<'_>) -> bool {
    !line.ended && split_line_number(location).is_none()
}

/// `file:line`, of `file:line:column` or of itself.
pub fn without_column(location: &[u8]) -> &[u8] {
    split_line_number(location)
        .map(|(rest, _)| rest)
        .filter(|rest| split_line_number(rest).is_some())
        .unwrap_or(location)
}

/// The parts of Python's `File "FILE", line N in NAME`. An exception's and `py-bt`'s have a comma after the number.
pub struct PythonFrame<'a> {
    pub name: &'a [u8],
    file: &'a [u8],
    line: &'a [u8],
    pub has_comma: bool,
}

impl<'a> PythonFrame<'a> {
    pub fn parse(text: &'a [u8]) -> Option<PythonFrame<'a>> {
        let (file, rest) = text.strip_prefix(b"File ")?.rsplit_once_str(", line ")?;
        let (number, name) = rest.split_once_str(" in ")?;
        let file = file.strip_prefix(b"\"").and_then(|file| file.strip_suffix(b"\"")).unwrap_or(file);
        let line = number.strip_suffix(b",").unwrap_or(number);
        Some(PythonFrame { name, file, line, has_comma: line.len() < number.len() })
    }

    /// Writes `FILE:LINE`.
    pub fn location<'l>(&self, location: &'l mut Vec<u8>) -> &'l [u8] {
        location.clear();
        location.extend([self.file, b":", self.line].into_iter().flatten());
        location
    }
}
