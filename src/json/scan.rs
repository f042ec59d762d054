//! Works on JSON that is in memory: validating a value and finding its end, looking up members, decoding strings, and
//! repairing the defects that real profilers write.
//!
//! Each method of `Scanner` takes an offset and returns the one after what it read, or `None` with the reason in
//! `Scanner::stop`. A scan that runs out of bytes is simply repeated once there are more.

use std::borrow::Cow;
use std::ops::Range;

use bstr::BString;
use stackpipe_simd::{StringScanner, leading_digits};

use crate::io::{Error, Result};

pub const MAX_NESTING: usize = 1024;
pub const TOO_DEEP: &str = "nesting is deeper than the limit of 1,024";
/// These words are not JSON, but real profilers write them.
pub const NON_FINITE_NUMBERS: [&[u8]; 7] = [b"NaN", b"nan", b"-nan", b"Infinity", b"-Infinity", b"inf", b"-inf"];

/// Why a scan did not reach the end of its value.
#[derive(Clone, Copy)]
pub enum Stop {
    NeedsMore,
    Malformed { at: usize, cause: &'static str },
}

/// A way in which the output of real profilers fails to be JSON.
#[derive(Clone, Copy)]
pub enum Defect {
    NotANumberOrControl,
    BareBackslash,
    BareQuote,
}

/// Receives the top-level members of an object while it is scanned.
pub trait Members {
    /// Called at the start of a scan, which may repeat an earlier one.
    fn clear(&mut self) {}

    /// Called for each member. `key` still has its quotes and escapes, and `whole` runs from the key to the end of
    /// `value`.
    fn member(&mut self, _key: &[u8], _whole: Range<usize>, _value: Range<usize>) {}
}

impl Members for () {}

/// Finds the end of a value, and validates all of it on the way.
pub struct Scanner {
    /// The closing bracket of each open container.
    closers: [u8; MAX_NESTING],
    pub(super) stop: Stop,
    /// The offset and kind of the first defect in the last scan.
    pub(super) first_repair: Option<(usize, Defect)>,
}

impl Default for Scanner {
    fn default() -> Scanner {
        Scanner { closers: [0; MAX_NESTING], stop: Stop::NeedsMore, first_repair: None }
    }
}

impl Scanner {
    /// Scans the value at or after `at`, which is inside `depth` containers.
    #[inline]
    pub fn scan(&mut self, bytes: &[u8], at: usize, depth: usize, members: &mut impl Members) -> Option<usize> {
        self.stop = Stop::NeedsMore;
        self.first_repair = None;
        members.clear();
        let specials = &mut StringScanner::default();
        let (first, mut at) = next_token(bytes, at)?;
        if first != b'{' || depth >= MAX_NESTING {
            return self.outer_value(bytes, at, depth);
        }
        at += 1;
        if let (b'}', end) = next_token(bytes, at)? {
            return Some(end + 1);
        }
        loop {
            let (key, start) = self.key(bytes, at, specials)?;
            let (first, start) = next_token(bytes, start)?;
            let end = match first {
                b'"' => self.string(bytes, start + 1, specials)?,
                b'1'..=b'9' => self.number(bytes, start)?,
                _ => self.value(bytes, start, depth + 1, specials)?,
            };
            members.member(&bytes[key.clone()], key.start..end, start..end);
            match expected_token(bytes, end, b',')? {
                (b',', comma) => at = comma + 1,
                (b'}', close) => return Some(close + 1),
                (_, other) => return self.malformed(other, expected_after(b'}')),
            }
        }
    }

    /// Whether the last scan failed only because it ran out of bytes.
    pub fn needs_more(&self) -> bool {
        matches!(self.stop, Stop::NeedsMore)
    }

    #[inline(never)]
    fn outer_value(&mut self, bytes: &[u8], at: usize, depth: usize) -> Option<usize> {
        self.value(bytes, at, depth, &mut StringScanner::default())
    }

    #[inline(always)]
    fn value(
        &mut self,
        bytes: &[u8],
        mut at: usize,
        outer_depth: usize,
        specials: &mut StringScanner,
    ) -> Option<usize> {
        let mut depth = outer_depth;
        loop {
            let (first, start) = next_token(bytes, at)?;
            at = match first {
                b'"' => self.string(bytes, start + 1, specials)?,
                b'0'..=b'9' | b'-' => self.number(bytes, start)?,
                b'{' | b'[' if depth >= MAX_NESTING => return self.malformed(start, TOO_DEEP),
                b'{' | b'[' => {
                    let closer = closer_of(first);
                    let (next, next_at) = next_token(bytes, start + 1)?;
                    if next != closer {
                        self.closers[depth] = closer;
                        depth += 1;
                        at = if first == b'{' { self.key(bytes, next_at, specials)?.1 } else { next_at };
                        continue;
                    }
                    next_at + 1
                }
                b't' if bytes[start..].starts_with(b"true") => start + 4,
                b'f' if bytes[start..].starts_with(b"false") => start + 5,
                b'n' if bytes[start..].starts_with(b"null") => start + 4,
                _ => self.non_finite_number(bytes, start)?,
            };
            loop {
                if depth == outer_depth {
                    return Some(at);
                }
                let closer = self.closers[depth - 1];
                let (next, next_at) = expected_token(bytes, at, b',')?;
                at = next_at + 1;
                if next == b',' {
                    if closer == b'}' {
                        at = self.key(bytes, at, specials)?.1;
                    }
                    break;
                }
                if next != closer {
                    return self.malformed(next_at, expected_after(closer));
                }
                depth -= 1;
            }
        }
    }

    /// Scans a key. Returns its range with the quotes, and the offset after its colon.
    #[inline(always)]
    fn key(&mut self, bytes: &[u8], at: usize, specials: &mut StringScanner) -> Option<(Range<usize>, usize)> {
        let (quote, start) = expected_token(bytes, at, b'"')?;
        if quote != b'"' {
            return self.malformed(start, "expected a key in double quotes");
        }
        let end = self.string(bytes, start + 1, specials)?;
        match expected_token(bytes, end, b':')? {
            (b':', colon) => Some((start..end, colon + 1)),
            (_, other) => self.malformed(other, "expected `:`"),
        }
    }

    /// Scans the rest of a string, from just after its opening quote.
    #[inline(always)]
    fn string(&mut self, bytes: &[u8], start: usize, specials: &mut StringScanner) -> Option<usize> {
        let at = specials.next(bytes, start)?;
        if bytes[at] == b'"' { Some(at + 1) } else { self.string_with_specials(bytes, start, at, specials) }
    }

    /// The slow path of `string`, where `at` is the first backslash or control character.
    #[cold]
    fn string_with_specials(
        &mut self,
        bytes: &[u8],
        start: usize,
        mut at: usize,
        specials: &mut StringScanner,
    ) -> Option<usize> {
        loop {
            at += match bytes[at] {
                b'"' => return Some(at + 1),
                b'\\' => match escape_length(&bytes[at..])? {
                    0 => {
                        // The writer evidently escaped nothing in this string, so its first quote ends it.
                        self.first_repair.get_or_insert((at, Defect::BareBackslash));
                        *specials = StringScanner::default();
                        return Some(start + memchr::memchr(b'"', &bytes[start..])? + 1);
                    }
                    length => length,
                },
                _ => {
                    self.first_repair.get_or_insert((at, Defect::NotANumberOrControl));
                    1
                }
            };
            at = specials.next(bytes, at)?;
        }
    }

    #[inline(always)]
    fn number(&mut self, bytes: &[u8], start: usize) -> Option<usize> {
        let first = start + usize::from(bytes[start] == b'-');
        let mut at = match bytes.get(first)? {
            b'0' => first + 1,
            b'1'..=b'9' => skip_digits(bytes, first + 1)?,
            _ => return self.non_finite_number(bytes, start),
        };
        if *bytes.get(at)? == b'.' {
            at = self.digits(bytes, at + 1)?;
        }
        if bytes[at] | 0x20 == b'e' {
            at += 1 + usize::from(matches!(bytes.get(at + 1)?, b'+' | b'-'));
            at = self.digits(bytes, at)?;
        }
        Some(at)
    }

    fn digits(&mut self, bytes: &[u8], at: usize) -> Option<usize> {
        let end = skip_digits(bytes, at)?;
        if end == at { self.malformed(at, "expected a digit") } else { Some(end) }
    }

    #[cold]
    fn non_finite_number(&mut self, bytes: &[u8], at: usize) -> Option<usize> {
        let rest = &bytes[at..];
        if let Some(word) = NON_FINITE_NUMBERS.iter().find(|word| rest.starts_with(word)) {
            self.first_repair.get_or_insert((at, Defect::NotANumberOrControl));
            return Some(at + word.len());
        }
        let mut words = NON_FINITE_NUMBERS.into_iter().chain([&b"true"[..], b"false", b"null"]);
        if words.any(|word| word.starts_with(rest)) { None } else { self.malformed(at, "expected a value") }
    }

    #[cold]
    fn malformed<T>(&mut self, at: usize, cause: &'static str) -> Option<T> {
        self.stop = Stop::Malformed { at, cause };
        None
    }
}

/// Returns the length of the escape that starts with the backslash at `bytes[0]`, or 0 if it is not a valid escape.
/// Returns `None` if more bytes are needed to tell.
pub(super) fn escape_length(bytes: &[u8]) -> Option<usize> {
    match bytes.get(1)? {
        b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => Some(2),
        b'u' if bytes[2..].iter().take(4).all(u8::is_ascii_hexdigit) => (bytes.len() >= 6).then_some(6),
        _ => Some(0),
    }
}

pub(super) fn closer_of(opener: u8) -> u8 {
    if opener == b'{' { b'}' } else { b']' }
}

pub(super) fn expected_after(closer: u8) -> &'static str {
    if closer == b'}' { "expected `,` or `}`" } else { "expected `,` or `]`" }
}

/// Returns the first offset at or after `at` that is not white space.
pub fn skip_space(bytes: &[u8], at: usize) -> Option<usize> {
    next_token(bytes, at).map(|(_, at)| at)
}

#[inline(always)]
fn next_token(bytes: &[u8], mut at: usize) -> Option<(u8, usize)> {
    loop {
        let byte = *bytes.get(at)?;
        if byte > b' ' || !matches!(byte, b' ' | b'\n' | b'\r' | b'\t') {
            return Some((byte, at));
        }
        at += 1;
    }
}

/// Like `next_token`, but needs only one test when the token is `likely` and has no space before it. That takes 5% off
/// `trace-strip` on a trace with memory dumps.
#[inline(always)]
fn expected_token(bytes: &[u8], at: usize, likely: u8) -> Option<(u8, usize)> {
    if *bytes.get(at)? == likely { Some((likely, at)) } else { next_token(bytes, at) }
}

#[inline(always)]
fn skip_digits(bytes: &[u8], at: usize) -> Option<usize> {
    let end = at + leading_digits(bytes.get(at..)?);
    (end < bytes.len()).then_some(end)
}

struct Lookup<'a, const N: usize> {
    keys: [&'a str; N],
    found: [Option<Range<usize>>; N],
}

impl<const N: usize> Members for Lookup<'_, N> {
    fn member(&mut self, key: &[u8], _: Range<usize>, value: Range<usize>) {
        let key = text_of(key);
        if let Some(index) = self.keys.iter().position(|wanted| wanted.as_bytes() == &*key) {
            self.found[index] = Some(value);
        }
    }
}

/// Looks up the values of `keys` in a valid JSON value. All are `None` if the value is not an object.
pub fn members<'a, const N: usize>(object: &'a [u8], keys: [&str; N]) -> [Option<&'a [u8]>; N] {
    let mut lookup = Lookup { keys, found: [const { None }; N] };
    Scanner::default().scan(object, 0, 0, &mut lookup);
    lookup.found.map(|value| Some(&object[value?]))
}

pub fn member<'a>(object: &'a [u8], key: &str) -> Option<&'a [u8]> {
    members(object, [key])[0]
}

/// Returns the items of a valid JSON array, or none if the value is not an array.
pub fn items(array: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut scanner = Scanner::default();
    let mut rest = array.strip_prefix(b"[").unwrap_or(b"");
    std::iter::from_fn(move || {
        let (item, after) = rest.split_at(scanner.scan(rest, 0, 0, &mut ())?);
        rest = after.trim_ascii_start().strip_prefix(b",").unwrap_or(b"");
        Some(item.trim_ascii_start())
    })
}

/// Deserialises a value. `what` names the value in an error.
pub fn parse<'a, T: serde::Deserialize<'a>>(value: &'a [u8], what: &str) -> Result<T> {
    serde_json::from_slice(value).map_err(|error| {
        let error = error.to_string();
        Error::failed(format!("cannot read {what}: {}", error.split(" at line ").next().unwrap_or(&error)))
    })
}

/// Decodes a valid JSON string. Any other value is returned as it is written.
#[inline]
pub fn text_of(value: &[u8]) -> Cow<'_, [u8]> {
    match value {
        [b'"', inside @ .., b'"'] if memchr::memchr(b'\\', inside).is_none() => Cow::Borrowed(inside),
        [b'"', inside @ .., b'"'] => {
            serde_json::from_slice::<BString>(value).map_or(Cow::Borrowed(inside), |text| Cow::Owned(text.into()))
        }
        _ => Cow::Borrowed(value),
    }
}

/// Copies a scanned value with its strings properly escaped, and with `null` for `NaN` and the infinities.
pub(super) fn repair(mut value: &[u8], repaired: &mut Vec<u8>) {
    while let Some((&byte, rest)) = value.split_first() {
        value = rest;
        if byte == b'"' {
            let escaped = escaped_length(rest);
            let length = escaped.or_else(|| memchr::memchr(b'"', rest)).unwrap_or(rest.len());
            put_string(&rest[..length], escaped.is_some(), repaired);
            value = rest.get(length + 1..).unwrap_or_default();
        } else if let Some(word) =
            NON_FINITE_NUMBERS.iter().find(|word| word[0] == byte && rest.starts_with(&word[1..]))
        {
            repaired.extend(b"null");
            value = &rest[word.len() - 1..];
        } else {
            repaired.push(byte);
        }
    }
}

/// Returns the start of the last string that follows a colon or opens an array. `json` is the valid start of a value.
pub(super) fn last_string_value(json: &[u8]) -> Option<usize> {
    let mut last = None;
    let mut at = 0;
    while let Some(distance) = memchr::memchr(b'"', &json[at..]) {
        let start = at + distance;
        if matches!(json[..start].trim_ascii_end(), [.., b':' | b'[']) {
            last = Some(start);
        }
        let inside = &json[start + 1..];
        at = start + escaped_length(inside).or_else(|| memchr::memchr(b'"', inside))? + 2;
    }
    last
}

/// Returns the length of a string up to its closing quote, or `None` if it holds an invalid escape.
fn escaped_length(inside: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr::memchr2(b'"', b'\\', &inside[at..])?;
        if inside[at] == b'"' {
            return Some(at);
        }
        at += escape_length(&inside[at..]).filter(|&length| length > 0)?;
    }
}

/// Writes a string in quotes. Unless `has_escapes` is set, its quotes and backslashes are plain text and get escaped.
pub(super) fn put_string(inside: &[u8], has_escapes: bool, json: &mut Vec<u8>) {
    json.push(b'"');
    for &byte in inside {
        match byte {
            ..b' ' => json.extend(escaped_control(byte).bytes()),
            b'"' | b'\\' if !has_escapes => json.extend([b'\\', byte]),
            _ => json.push(byte),
        }
    }
    json.push(b'"');
}

pub(super) fn escaped_control(byte: u8) -> String {
    format!("\\u{byte:04x}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scan_finds_the_end_of_a_value_or_says_why_not() {
        let cases = [
            (r#"{"a":[1,-2.5e3,"\"",null]} "#, "ends at 26"),
            (r#"{"a":"b"#, "needs more"),
            ("12", "needs more"),
            ("[tru", "needs more"),
            ("[01]", "malformed at 2"),
            ("[1.]", "malformed at 3"),
            (r#"{"a":1,}"#, "malformed at 7"),
            ("[{}}", "malformed at 3"),
        ];
        for (json, expected) in cases {
            let mut scanner = Scanner::default();
            let found = match (scanner.scan(json.as_bytes(), 0, 0, &mut ()), scanner.stop) {
                (Some(end), _) => format!("ends at {end}"),
                (None, Stop::NeedsMore) => "needs more".into(),
                (None, Stop::Malformed { at, .. }) => format!("malformed at {at}"),
            };
            assert_eq!(found, expected, "{json}");
        }
    }

    #[test]
    fn repairs_change_only_what_is_not_json() {
        let cases = [
            (r#"[NaN,-inf,"NaN",null]"#, r#"[null,null,"NaN",null]"#),
            ("\"a\tb\\n\"", r#""a\u0009b\n""#),
            (r#"["C:\new\x","\n"]"#, r#"["C:\\new\\x","\n"]"#),
        ];
        for (json, expected) in cases {
            let mut repaired = Vec::new();
            repair(json.as_bytes(), &mut repaired);
            assert_eq!(str::from_utf8(&repaired), Ok(expected));
        }
    }

    #[test]
    fn the_last_string_value_is_never_a_key() {
        for (json, expected) in [(r#"{"a""#, None), (r#"{"a": "b","c""#, Some(6)), (r#"{"a":"\":","b":["c""#, Some(16))]
        {
            assert_eq!(last_string_value(json.as_bytes()), expected, "{json}");
        }
    }
}
