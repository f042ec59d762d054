//! The source position that some frames carry.

use bstr::ByteSlice;

use super::brackets::split_trailing_group;
use crate::io::text::{parse_number, split_line_number};

/// A frame of the form `name (file:line)`, `name (file)` or `file:name:line`.
pub struct SourceLocation<'a> {
    pub name: &'a [u8],
    pub file: &'a [u8],
    pub line: Option<u64>,
}

impl<'a> SourceLocation<'a> {
    pub fn of(frame: &'a [u8]) -> Option<SourceLocation<'a>> {
        SourceLocation::in_brackets(frame).or_else(|| SourceLocation::between_colons(frame))
    }

    /// The length of a frame without its ` (file:line)`.
    pub(super) fn name_length(frame: &[u8]) -> usize {
        SourceLocation::in_brackets(frame).map_or(frame.len(), |location| location.name.len())
    }

    fn in_brackets(frame: &'a [u8]) -> Option<SourceLocation<'a>> {
        let (name, inside) = split_trailing_group(frame)?;
        let (file, line) = split_line_number(inside).map_or((inside, None), |(file, line)| (file, parse_number(line)));
        (!name.is_empty() && !file.is_empty()).then_some(SourceLocation { name, file, line })
    }

    fn between_colons(frame: &'a [u8]) -> Option<SourceLocation<'a>> {
        let (rest, line) = split_line_number(frame)?;
        let (file, name) = rest.rsplit_once_str(":")?;
        // `a::b:1` is a scope.
        let sound = !name.is_empty() && !file.is_empty() && !file.ends_with(b":");
        sound.then(|| SourceLocation { name, file, line: parse_number(line) })
    }
}

/// `name (position)`.
pub fn with_position(name: &[u8], position: &[u8]) -> Vec<u8> {
    [name, b" (", position, b")"].concat()
}
