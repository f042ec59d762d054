//! Parsing helpers that the readers of several text dumps share.

use ahash::HashMap;
use bstr::ByteSlice;
use stackpipe_simd::find_text;

use crate::dump::{Recorder, ThreadFrame};
use crate::io::text::{first_word, parse_number, split_line_number, split_while};
use crate::io::{Line, Result};
use crate::symbol::waits::Role;

/// Returns the first offset in `line` at which `opening` starts a word, and `is_header` accepts the rest of the line.
#[inline]
pub fn find_opening(line: &[u8], opening: &str, is_header: impl Fn(&[u8]) -> bool) -> Option<usize> {
    let starts_word = |at: usize| at == 0 || !line[at - 1].is_ascii_alphabetic();
    let mut places = memchr::memchr_iter(opening.as_bytes()[0], line);
    places.find(|&at| line[at..].starts_with_str(opening) && starts_word(at) && is_header(&line[at..]))
}

/// Splits a line that starts with `#N` into the number and the rest.
pub fn split_frame_number(line: &[u8]) -> Option<(u64, &[u8])> {
    let (number, rest) = first_word(line);
    Some((parse_number(number.strip_prefix(b"#")?)?, rest))
}

/// Tells whether the input was cut off before a location's line number.
pub fn is_cut(location: &[u8], line: Line<'_>) -> bool {
    !line.ended && split_line_number(location).is_none()
}

/// Removes the column from `file:line:column`, and leaves `file:line` unchanged.
pub fn without_column(location: &[u8]) -> &[u8] {
    split_line_number(location)
        .map(|(rest, _)| rest)
        .filter(|rest| split_line_number(rest).is_some())
        .unwrap_or(location)
}

/// Records the lock's address from the arguments that a debugger printed for a lock function. The innermost address is
/// kept, since a mutex starts with its futex. Returns whether the frame is a lock function.
pub fn record_lock_argument(frame: &ThreadFrame, arguments: &[u8], recorder: &mut Recorder<'_>) -> Result<bool> {
    // The first two tests spare most frames the table lookup. A long name is a template that merely mentions a mutex.
    let name = recorder.table.name(frame);
    if name.len() > 64 || find_text(b"lock", name).is_none() || !matches!(recorder.traits_of(frame).role, Role::Lock(_))
    {
        return Ok(false);
    }
    let value = ["mutex=", "futex=", "rwlock="].iter().find_map(|key| {
        let value = arguments.split_once_str(key)?.1;
        let at_entry =
            value.strip_prefix(key.trim_end_matches('=').as_bytes()).and_then(|rest| rest.strip_prefix(b"@entry="));
        Some(at_entry.unwrap_or(value))
    });
    if let Some(value) = value.filter(|value| value.starts_with(b"0x") && recorder.thread.wait.lock.is_none()) {
        let (address, rest) = split_while(value, |byte| byte.is_ascii_alphanumeric());
        let label = rest.strip_prefix(b" <").and_then(|rest| {
            let end = rest.find(">, ").or_else(|| rest.rfind_byte(b'>'))?;
            Some(&rest[..end])
        });
        recorder.thread.wait.lock = Some(recorder.lock_name(address, label.unwrap_or_default())?);
    }
    Ok(true)
}

/// A parsed `File "FILE", line N in NAME`. Exception tracebacks and `py-bt` have a comma after the number.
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

/// Parse results by their text, since threads that do the same work print the same lines. Only the first `CAPACITY`
/// texts are kept, so that a dump without repetition costs little memory.
pub struct LineCache<T, const CAPACITY: usize = 4096>(HashMap<Box<[u8]>, T>);

impl<T, const CAPACITY: usize> Default for LineCache<T, CAPACITY> {
    fn default() -> Self {
        LineCache(HashMap::default())
    }
}

impl<T, const CAPACITY: usize> LineCache<T, CAPACITY> {
    #[inline]
    pub fn get(&self, text: &[u8]) -> Option<&T> {
        self.0.get(text)
    }

    pub fn remember(&mut self, text: &[u8], result: impl FnOnce() -> T) {
        if self.0.len() < CAPACITY {
            self.0.insert(text.into(), result());
        }
    }
}
