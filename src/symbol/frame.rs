//! The record of one frame, and the one place that finds a function, file, line and module in a frame that is only
//! text.

use std::borrow::Cow;
use std::time::SystemTime;

use bstr::ByteSlice;

use super::brackets::split_trailing_group;
use crate::io::text::{parse_number, split_line_number};

const V8_KINDS: [&str; 6] = ["JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"];

/// What is known about one frame. Every reader reports its frames in this form, and the table of frames gives them
/// back in it. A text that is not known is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FrameInfo<'a> {
    /// The function's name, without its source position.
    pub name: &'a [u8],
    pub spelling: Spelling,
    /// The program or library, with its folder if the input gives that.
    pub module: &'a [u8],
    pub file: &'a [u8],
    pub line: Option<i64>,
    /// The version of `file` that the program was compiled from.
    pub version: Option<SourceVersion>,
    /// The address of the code, or its offset in the module or the function, as the format records it.
    pub address: Option<u64>,
}

/// How the input writes a function's name, which decides how `--names` restyles it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Spelling {
    /// A symbol as a profiler or a debugger prints it, perhaps mangled.
    Native,
    /// A symbol after its module: ``module`symbol``.
    NativeAfterModule,
    /// A Java method: `package.Class.method`.
    Java,
    /// A name that is not a symbol, such as that of a slice or a script's function. It is restyled only on request.
    #[default]
    Plain,
    /// A plain name that the format's own tools always show with its position.
    PlainWithPosition,
    /// A whole frame as another tool wrote it, perhaps with a module or a position. It is restyled only on request.
    Finished,
    /// A name that is never restyled.
    Literal,
    /// The function has no name, so its file stands for it. The frame is written `file:line`, and is never restyled.
    Position,
}

/// What a program's debug information says about the version of a source file that it was compiled from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SourceVersion {
    Md5([u8; 16]),
    /// There is no checksum, and the program was last written at this time.
    BuiltAt(SystemTime),
}

impl<'a> FrameInfo<'a> {
    #[inline]
    pub fn new(name: &'a [u8], spelling: Spelling) -> FrameInfo<'a> {
        FrameInfo { name, spelling, ..FrameInfo::default() }
    }

    #[inline]
    pub fn native(name: &'a [u8]) -> FrameInfo<'a> {
        FrameInfo::new(name, Spelling::Native)
    }

    pub fn plain(name: &'a [u8]) -> FrameInfo<'a> {
        FrameInfo::new(name, Spelling::Plain)
    }

    pub fn literal(name: &'a [u8]) -> FrameInfo<'a> {
        FrameInfo::new(name, Spelling::Literal)
    }

    #[inline]
    pub fn finished(name: &'a [u8]) -> FrameInfo<'a> {
        FrameInfo::new(name, Spelling::Finished)
    }

    /// Sets the file and the line from `file:line`. Any other text, such as Java's `Native Method`, is the file.
    pub fn at(self, position: &'a [u8]) -> FrameInfo<'a> {
        // A number that would not be printed back the same stays part of the file.
        let split =
            split_line_number(position).filter(|(file, line)| !file.is_empty() && !matches!(line, [b'0', _, ..]));
        match split.and_then(|(file, line)| Some((file, parse_line(line)?))) {
            Some((file, line)) => FrameInfo { file, line: Some(line), ..self },
            None => FrameInfo { file: position, line: None, ..self },
        }
    }

    /// Returns `file:line`, or only the file if the line is not known. It is the inverse of `at`.
    pub fn position(self) -> Option<Cow<'a, [u8]>> {
        let file = self.known_file()?;
        Some(match self.line {
            Some(line) => [file, b":", itoa::Buffer::new().format(line).as_bytes()].concat().into(),
            None => file.into(),
        })
    }

    pub fn known_file(self) -> Option<&'a [u8]> {
        Some(self.file).filter(|file| !file.is_empty())
    }

    pub fn known_module(self) -> Option<&'a [u8]> {
        Some(self.module).filter(|module| !module.is_empty())
    }

    /// Takes apart a frame that is only text: `name (file:line)`, `name (file)`, `file:name:line`, V8's
    /// `JS:name file:line:column` or CPython's `py::name:file`. The name may be ``module`name``, or `[module]` for code
    /// with no symbol.
    pub fn of_text(frame: &'a [u8]) -> FrameInfo<'a> {
        if is_regular_expression(frame) {
            return FrameInfo::plain(frame);
        }
        let info = from_v8(frame)
            .or_else(|| in_brackets(frame))
            .or_else(|| from_cpython(frame))
            .or_else(|| between_colons(frame));
        let module = module_in(without_position(frame)).unwrap_or_default();
        FrameInfo { module, ..info.unwrap_or(FrameInfo::plain(frame)) }
    }

    /// Returns the module that `of_text` would find, and is faster for the many frames that have none.
    pub fn module_of_text(frame: &'a [u8]) -> Option<&'a [u8]> {
        let may_have_one = frame.starts_with(b"[") || frame.contains(&b'`');
        may_have_one.then(|| FrameInfo::of_text(frame).known_module()).flatten()
    }
}

fn parse_line(digits: &[u8]) -> Option<i64> {
    parse_number(digits)?.try_into().ok()
}

/// Returns `None` unless there is both a name and a file.
fn in_file<'a>(name: &'a [u8], file: &'a [u8], line: Option<&[u8]>) -> Option<FrameInfo<'a>> {
    let info = FrameInfo { file, line: line.and_then(parse_line), ..FrameInfo::plain(name) };
    (!name.is_empty() && !file.is_empty()).then_some(info)
}

/// Whether V8 named this code after a regular expression. Its brackets and colons then mean nothing.
pub fn is_regular_expression(name: &[u8]) -> bool {
    name.starts_with(b"RegExp:") && !name.starts_with(b"RegExp::") || name.starts_with(b"RegExp.> src: ")
}

/// Removes V8's mark for the compiler tier from a name, as in `JS:*walk` and `JS:^walk`.
pub(super) fn without_tier(name: &[u8]) -> Cow<'_, [u8]> {
    let split = |kind: &&'static str| Some((kind.as_bytes(), name.strip_prefix(kind.as_bytes())?));
    match V8_KINDS.iter().find_map(split) {
        Some((kind, [b'*' | b'~' | b'^' | b'+', rest @ ..])) => {
            [kind, rest.strip_prefix(b"'").unwrap_or(rest)].concat().into()
        }
        _ => name.into(),
    }
}

/// Removes ` (file:line)` from the end of a frame.
pub(super) fn without_position(frame: &[u8]) -> &[u8] {
    in_brackets(frame).map_or(frame, |parts| parts.name)
}

/// Returns `name (position)`.
pub fn with_position(name: &[u8], position: &[u8]) -> Vec<u8> {
    [name, b" (", position, b")"].concat()
}

fn in_brackets(frame: &[u8]) -> Option<FrameInfo<'_>> {
    let (name, inside) = split_trailing_group(frame)?;
    match split_line_number(inside) {
        Some((file, line)) => in_file(name, file, Some(line)),
        None => in_file(name, inside, None),
    }
}

fn from_v8(frame: &[u8]) -> Option<FrameInfo<'_>> {
    let code = frame.split_once_str("`").map_or(frame, |(_, code)| code);
    V8_KINDS.iter().find(|kind| code.starts_with(kind.as_bytes()))?;
    let (rest, last) = split_line_number(without_mark(frame))?;
    // Older versions give no column.
    let (rest, line) = split_line_number(rest).unwrap_or((rest, last));
    // A name may have blanks, as in `get size`, and so may a path.
    let path = [" /", " ./", " file:", " node:"].iter().filter_map(|opening| rest.find(opening)).min();
    let blank = path.or_else(|| rest.rfind_byte(b' '))?;
    in_file(&rest[..blank], &rest[blank + 1..], Some(line))
}

/// Parses `py::name:file`. It has no line, so the whole text stays the name.
fn from_cpython(frame: &[u8]) -> Option<FrameInfo<'_>> {
    let colon = "py::".len() + frame.strip_prefix(b"py::")?.find_byte(b':')?;
    let file = without_mark(&frame[colon + 1..]);
    // pybind11's namespace is `py` too.
    in_file(frame, file, None).filter(|_| !file.starts_with(b":"))
}

fn between_colons(frame: &[u8]) -> Option<FrameInfo<'_>> {
    let (rest, line) = split_line_number(frame)?;
    let (file, name) = rest.rsplit_once_str(":")?;
    // In `a::b:1`, the colons are those of a scope.
    in_file(name, file, Some(line)).filter(|_| !file.ends_with(b":"))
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

/// The kernel appends this to the path of a mapped file that has been removed.
pub const DELETED: &[u8] = b" (deleted)";

pub fn basename(path: &[u8]) -> &[u8] {
    &path[path.rfind_byte(b'/').map_or(0, |slash| slash + 1)..]
}

/// Removes a mark such as `_[k]` or `_[j]` from the end of a name.
pub(super) fn without_mark(name: &[u8]) -> &[u8] {
    match name {
        [unmarked @ .., b'_', b'[', _, b']'] => unmarked,
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bare_text_is_taken_apart_in_each_spelling() {
        let cases = [
            ("parse (src/parse.c:12)", ["parse", "src/parse.c", ""], Some(12)),
            ("parse (parse.c)", ["parse", "parse.c", ""], None),
            ("job.py:run:7", ["run", "job.py", ""], Some(7)),
            ("JS:*render /srv/view.js:12:4", ["JS:*render", "/srv/view.js", ""], Some(12)),
            ("libc.so.6`malloc", ["libc.so.6`malloc", "", "libc.so.6"], None),
            ("[libz.so.1]", ["[libz.so.1]", "", "libz.so.1"], None),
            ("db::flush(int)", ["db::flush(int)", "", ""], None),
            ("[unknown]", ["[unknown]", "", ""], None),
        ];
        for (text, expected, line) in cases {
            let info = FrameInfo::of_text(text.as_bytes());
            assert_eq!(([info.name, info.file, info.module], info.line), (expected.map(str::as_bytes), line), "{text}");
            assert_eq!(FrameInfo::module_of_text(text.as_bytes()), info.known_module(), "{text}");
        }
    }

    #[test]
    fn a_position_is_printed_back_as_it_was_read() {
        let cases = [
            ("a.c:21", Some(21)),
            ("a.c:0", Some(0)),
            ("a.c:007", None),
            ("Native Method", None),
            (":3", None),
            ("a.c:99999999999999999999", None),
        ];
        for (position, line) in cases {
            let info = FrameInfo::default().at(position.as_bytes());
            assert_eq!((info.line, info.position().as_deref()), (line, Some(position.as_bytes())));
        }
    }
}
