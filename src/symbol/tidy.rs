//! How much of a native symbol to keep.

use std::borrow::Cow;

use bstr::ByteSlice;

use super::brackets::{closer, next_opener, split_trailing_group};
use super::demangle::demangle;
use super::java::method_without_serial;
use super::module::without_mark;
use super::parts::{is_regular_expression, without_position, without_tier};
use crate::io::text::{is_digits, is_hex};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum NameStyle {
    /// Demangled, without argument lists
    Tidy,
    /// As printed
    Full,
    /// Tidy, and without template arguments
    Short,
}

impl NameStyle {
    /// Styles a symbol as a profiler or debugger prints it.
    pub fn apply(self, symbol: &[u8]) -> Cow<'_, [u8]> {
        if self == NameStyle::Full || is_regular_expression(symbol) {
            return Cow::Borrowed(symbol);
        }
        let symbol = match split_trailing_group(symbol) {
            Some((head, inside)) if inside.starts_with(b".llvm.") => head,
            _ => symbol,
        };
        let mut name = demangle(symbol);
        let length = without_arguments(&name).len();
        match &mut name {
            Cow::Borrowed(name) => *name = &name[..length],
            Cow::Owned(name) => name.truncate(length),
        }
        if self == NameStyle::Short { Cow::Owned(without_templates(&name)) } else { name }
    }

    /// Styles a Java method's name.
    pub fn apply_to_java(self, method: &[u8]) -> Cow<'_, [u8]> {
        if self == NameStyle::Full { Cow::Borrowed(method) } else { method_without_serial(method) }
    }

    /// Styles the symbol within a finished frame, and keeps its module, mark and position.
    pub fn apply_to_frame(self, frame: &[u8]) -> Vec<u8> {
        let frame = &if self == NameStyle::Short { without_tier(frame) } else { frame.into() };
        let end = without_mark(without_position(frame)).len();
        [&self.apply_after_module(&frame[..end]), &frame[end..]].concat()
    }

    /// Styles the name in ``module`name``.
    pub fn apply_after_module(self, frame: &[u8]) -> Vec<u8> {
        let (module, name) = frame.split_at(frame.find_byte(b'`').map_or(0, |backtick| backtick + 1));
        [module, &self.apply(name)].concat()
    }
}

/// A symbol without its `+0x1a` or `+26`.
pub fn without_offset(symbol: &[u8]) -> &[u8] {
    match symbol.rfind_byte(b'+').map(|plus| (&symbol[..plus], &symbol[plus + 1..])) {
        Some((name, [b'0', b'x', offset @ ..])) if is_hex(offset) => name,
        Some((name, offset)) if is_digits(offset) => name,
        _ => symbol,
    }
}

fn without_arguments(name: &[u8]) -> &[u8] {
    let mut at = 0;
    while let Some(open) = next_opener(name, at) {
        let close = closer(name, open);
        if name[open] == b'(' && is_argument_list(name, open, close) {
            return name[..open].trim_ascii_end();
        }
        let Some(close) = close else { break };
        at = close + 1;
    }
    name
}

fn is_argument_list(name: &[u8], open: usize, close: Option<usize>) -> bool {
    let before = name[..open].trim_ascii_end();
    let part_of_name = before.is_empty()
        || name[open - 1] == b'.'
        || before.ends_with(b"decltype")
        || name[open..].starts_with(b"(anonymous namespace)");
    !part_of_name && !close.is_some_and(|close| opens_scope(&name[close + 1..]))
}

/// Whether a function's brackets are followed by something local to it: `run(int) const::{lambda()#1}`.
fn opens_scope(mut after: &[u8]) -> bool {
    for qualifier in [" const", " volatile", " &&", " &"] {
        after = after.strip_prefix(qualifier.as_bytes()).unwrap_or(after);
    }
    after.starts_with(b"::")
}

fn without_templates(name: &[u8]) -> Vec<u8> {
    let mut short = Vec::with_capacity(name.len());
    let mut at = 0;
    while let Some(open) = next_opener(name, at) {
        short.extend(&name[at..open]);
        at = open;
        // A `<` that opens the name, or follows a `.` as in `f.<locals>`, is not a template's.
        if name[open] != b'<' || open == 0 || name[open - 1] == b'.' {
            short.push(name[open]);
            at += 1;
            continue;
        }
        let Some(close) = closer(name, open) else { break };
        let kept = short.strip_suffix(b"::").unwrap_or(short.trim_ascii_end()).len();
        short.truncate(kept);
        at = close + 1;
    }
    short.extend(&name[at..]);
    short
}
