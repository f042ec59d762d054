//! Decides how much of a function's name to keep, for `--names`.

use std::borrow::Cow;

use bstr::ByteSlice;

use super::brackets::{closer, next_opener, split_trailing_group};
use super::demangle::demangle;
use super::frame::{is_regular_expression, without_mark, without_position, without_tier};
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

    /// Styles the symbol within a whole frame, and keeps the frame's module, mark and position.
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

/// Removes an offset such as `+0x1a` or `+26` from a symbol.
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

/// The JVM generates classes with these names and a serial number, which differs from run to run.
const NUMBERED: [&str; 5] = [
    "$$Lambda$",
    "GeneratedMethodAccessor",
    "GeneratedConstructorAccessor",
    "GeneratedSerializationConstructorAccessor",
    "$Proxy",
];

/// Removes the serial number of a generated class: `db.Log$$Lambda$12/0x0000000800c01234` becomes `db.Log$$Lambda`.
pub fn class_without_serial(mut class: &[u8]) -> Cow<'_, [u8]> {
    // No identifier in Java starts with a digit, so such a part was added by the JVM.
    while let Some(at) = class.rfind_byteset("./+").filter(|&at| class.get(at + 1).is_some_and(u8::is_ascii_digit)) {
        class = &class[..at];
    }
    let stem = without_digits(class);
    if stem.len() == class.len() || !NUMBERED.iter().any(|numbered| is_named(stem, numbered)) {
        return Cow::Borrowed(class);
    }
    // Each class loader's proxies are in a numbered package too, such as `jdk.proxy2`.
    match stem.strip_suffix(b".$Proxy").map(without_digits) {
        Some(package) if package.ends_with(b"jdk.proxy") => Cow::Owned([package, b".$Proxy"].concat()),
        _ => Cow::Borrowed(stem.strip_suffix(b"$").unwrap_or(stem)),
    }
}

/// Removes the serial number from the class in `Class.method`.
pub fn method_without_serial(name: &[u8]) -> Cow<'_, [u8]> {
    let Some((class, method)) = name.rsplit_once_str(".") else { return Cow::Borrowed(name) };
    match class_without_serial(class) {
        stable if stable == class => Cow::Borrowed(name),
        stable => Cow::Owned([&stable, &b"."[..], method].concat()),
    }
}

fn without_digits(text: &[u8]) -> &[u8] {
    text.trim_end_with(|digit| digit.is_ascii_digit())
}

/// Whether a generated class has this name. A lambda's class starts with the name of its host, and the other kinds
/// stand alone in their package.
fn is_named(class: &[u8], name: &str) -> bool {
    class
        .strip_suffix(name.as_bytes())
        .is_some_and(|before| name.starts_with("$$") || matches!(before, [] | [.., b'.']))
}
