//! A frame's function, file, line and module, and the one place that finds them in a frame that is bare text.
//!
//! A module's name, and the marks that say what kind of module a frame is in.

use std::borrow::Cow;
use std::time::SystemTime;

use bstr::ByteSlice;

use super::brackets::split_trailing_group;
use crate::io::text::{parse_number, split_line_number};

const V8_KINDS: [&str; 6] = ["JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FrameParts<'a> {
    /// The frame's text without its position.
    pub name: &'a [u8],
    pub file: Option<&'a [u8]>,
    pub line: Option<i64>,
    pub module: Option<&'a [u8]>,
}

/// What a program tells of the version of a source file that it was compiled from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SourceVersion {
    Md5([u8; 16]),
    /// There is no checksum, and the program was last written at this time.
    BuiltAt(SystemTime),
}

impl<'a> FrameParts<'a> {
    /// A name of which nothing else is known.
    pub fn named(name: &'a [u8]) -> FrameParts<'a> {
        FrameParts { name, ..FrameParts::default() }
    }

    /// Takes apart `name (file:line)`, `name (file)`, `file:name:line`, V8's `JS:name file:line:column` and CPython's
    /// `py::name:file`. The name may be ``module`name``, or `[module]` for code with no symbol.
    pub fn of_text(frame: &'a [u8]) -> FrameParts<'a> {
        let parts = match frame {
            _ if is_regular_expression(frame) => return FrameParts::named(frame),
            _ => from_v8(frame).or_else(|| in_brackets(frame)).or_else(|| from_cpython(frame)),
        };
        let parts = parts.or_else(|| between_colons(frame)).unwrap_or(FrameParts::named(frame));
        FrameParts { module: module_in(without_position(frame)), ..parts }
    }

    fn at(name: &'a [u8], file: &'a [u8], line: Option<&[u8]>) -> Option<FrameParts<'a>> {
        let line = line.and_then(parse_number).and_then(|line| line.try_into().ok());
        (!name.is_empty() && !file.is_empty()).then_some(FrameParts { name, file: Some(file), line, module: None })
    }
}

/// V8 names a compiled pattern by the pattern itself, in which no mark means what it does in a name.
pub fn is_regular_expression(name: &[u8]) -> bool {
    name.starts_with(b"RegExp:") && !name.starts_with(b"RegExp::") || name.starts_with(b"RegExp.> src: ")
}

/// A name of V8's without the mark of the compiler that made its code, as in `JS:*walk` and `JS:^walk`.
pub(super) fn without_tier(name: &[u8]) -> Cow<'_, [u8]> {
    let split = |kind: &&'static str| Some((kind.as_bytes(), name.strip_prefix(kind.as_bytes())?));
    match V8_KINDS.iter().find_map(split) {
        Some((kind, [b'*' | b'~' | b'^' | b'+', rest @ ..])) => {
            [kind, rest.strip_prefix(b"'").unwrap_or(rest)].concat().into()
        }
        _ => name.into(),
    }
}

/// A frame without its ` (file:line)`.
pub(super) fn without_position(frame: &[u8]) -> &[u8] {
    in_brackets(frame).map_or(frame, |parts| parts.name)
}

/// `name (position)`.
pub fn with_position(name: &[u8], position: &[u8]) -> Vec<u8> {
    [name, b" (", position, b")"].concat()
}

fn in_brackets(frame: &[u8]) -> Option<FrameParts<'_>> {
    let (name, inside) = split_trailing_group(frame)?;
    match split_line_number(inside) {
        Some((file, line)) => FrameParts::at(name, file, Some(line)),
        None => FrameParts::at(name, inside, None),
    }
}

fn from_v8(frame: &[u8]) -> Option<FrameParts<'_>> {
    let code = frame.split_once_str("`").map_or(frame, |(_, code)| code);
    V8_KINDS.iter().find(|kind| code.starts_with(kind.as_bytes()))?;
    let (rest, last) = split_line_number(without_mark(frame))?;
    // Older versions give no column.
    let (rest, line) = split_line_number(rest).unwrap_or((rest, last));
    // A name may have blanks, as in `get size`, and so may a path.
    let path = [" /", " ./", " file:", " node:"].iter().filter_map(|opening| rest.find(opening)).min();
    let blank = path.or_else(|| rest.rfind_byte(b' '))?;
    FrameParts::at(&rest[..blank], &rest[blank + 1..], Some(line))
}

/// With no line to set aside, the name stays whole.
fn from_cpython(frame: &[u8]) -> Option<FrameParts<'_>> {
    let colon = "py::".len() + frame.strip_prefix(b"py::")?.find_byte(b':')?;
    let file = without_mark(&frame[colon + 1..]);
    // pybind11's namespace is `py` too.
    FrameParts::at(frame, file, None).filter(|_| !file.starts_with(b":"))
}

fn between_colons(frame: &[u8]) -> Option<FrameParts<'_>> {
    let (rest, line) = split_line_number(frame)?;
    let (file, name) = rest.rsplit_once_str(":")?;
    // `a::b:1` is a scope.
    FrameParts::at(name, file, Some(line)).filter(|_| !file.ends_with(b":"))
}

fn module_in(name: &[u8]) -> Option<&[u8]> {
    if let Some((module, _)) = name.split_once_str("`") {
        // Microsoft's C++ names and Ruby's methods have backticks of their own.
        let is_part_of_name = matches!(module, [] | [.., b' ' | b':']) || module.contains(&b'<');
        return (!is_part_of_name).then_some(module);
    }
    let inside = without_mark(name).strip_prefix(b"[")?.strip_suffix(b"]")?;
    // `--addrs` adds the address.
    let module = inside.split_once_str(" <").map_or(inside, |(module, _)| module);
    (!matches!(module, b"" | b"unknown" | b"hidden") && !module.contains(&b' ')).then_some(module)
}

/// What the kernel puts after the path of a mapped file that has been removed.
pub const DELETED: &[u8] = b" (deleted)";

pub fn basename(path: &[u8]) -> &[u8] {
    &path[path.rfind_byte(b'/').map_or(0, |slash| slash + 1)..]
}

/// A name without `_[k]` or its kin.
pub(super) fn without_mark(name: &[u8]) -> &[u8] {
    match name {
        [unmarked @ .., b'_', b'[', _, b']'] => unmarked,
        _ => name,
    }
}
