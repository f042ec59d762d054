//! Finds where a value ends, and checks all of it on the way.
//!
//! Each function takes a position and gives the one after what it read, or `None` with the reason in
//! `Scanner::stop`. A scan that runs out of bytes is simply made again on more.

use std::ops::Range;

use crate::simd::{Specials, leading_digits};

pub const MAX_NESTING: usize = 1024;
pub const TOO_DEEP: &str = "nesting is deeper than the limit of 1,024";
/// Not JSON, but real profilers write them.
pub const NOT_NUMBERS: [&[u8]; 7] = [b"NaN", b"nan", b"-nan", b"Infinity", b"-Infinity", b"inf", b"-inf"];

#[derive(Clone, Copy)]
pub enum Stop {
    NeedsMore,
    Malformed { at: usize, cause: &'static str },
}

/// What real profilers write, though it is not JSON.
#[derive(Clone, Copy)]
pub enum Flaw {
    NotANumberOrControl,
    BareBackslash,
    BareQuote,
}

/// Hears of the top-level members of an object.
pub trait Members {
    /// A scan starts, perhaps for the second time.
    fn clear(&mut self) {}

    /// `key` has its quotes and escapes; `whole` runs from the key to the end of `value`.
    fn member(&mut self, _key: &[u8], _whole: Range<usize>, _value: Range<usize>) {}
}

impl Members for () {}

pub struct Scanner {
    /// The closing bracket of each open container.
    closers: [u8; MAX_NESTING],
    pub(super) stop: Stop,
    /// The first thing in the last scan that needs a repair, with its place.
    pub(super) first_repair: Option<(usize, Flaw)>,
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
        let specials = &mut Specials::default();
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

    /// Whether the last scan failed only for want of more bytes.
    pub fn needs_more(&self) -> bool {
        matches!(self.stop, Stop::NeedsMore)
    }

    #[inline(never)]
    fn outer_value(&mut self, bytes: &[u8], at: usize, depth: usize) -> Option<usize> {
        self.value(bytes, at, depth, &mut Specials::default())
    }

    #[inline(always)]
    fn value(&mut self, bytes: &[u8], mut at: usize, outer_depth: usize, specials: &mut Specials) -> Option<usize> {
        let mut depth = outer_depth;
        loop {
            let (first, start) = next_token(bytes, at)?;
            at = match first {
                b'"' => self.string(bytes, start + 1, specials)?,
                b'0'..=b'9' | b'-' => self.number(bytes, start)?,
                b'{' | b'[' if depth >= MAX_NESTING => return self.malformed(start, TOO_DEEP),
                b'{' | b'[' => {
                    let closer = first + 2;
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
                _ => self.odd_word(bytes, start)?,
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

    /// A key with its quotes, and the position after its colon.
    #[inline(always)]
    fn key(&mut self, bytes: &[u8], at: usize, specials: &mut Specials) -> Option<(Range<usize>, usize)> {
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

    /// The rest of a string, from just after its opening quote.
    #[inline(always)]
    fn string(&mut self, bytes: &[u8], start: usize, specials: &mut Specials) -> Option<usize> {
        let at = specials.next(bytes, start)?;
        if bytes[at] == b'"' { Some(at + 1) } else { self.string_with_specials(bytes, start, at, specials) }
    }

    /// The same, where `at` is the string's first backslash or control character.
    #[cold]
    fn string_with_specials(
        &mut self,
        bytes: &[u8],
        start: usize,
        mut at: usize,
        specials: &mut Specials,
    ) -> Option<usize> {
        loop {
            at += match bytes[at] {
                b'"' => return Some(at + 1),
                b'\\' => match escape_length(&bytes[at..])? {
                    0 => {
                        // Nothing in this string was escaped, so its first quote ends it.
                        self.first_repair.get_or_insert((at, Flaw::BareBackslash));
                        *specials = Specials::default();
                        return Some(start + memchr::memchr(b'"', &bytes[start..])? + 1);
                    }
                    length => length,
                },
                _ => {
                    self.first_repair.get_or_insert((at, Flaw::NotANumberOrControl));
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
            _ => return self.odd_word(bytes, start),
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
    fn odd_word(&mut self, bytes: &[u8], at: usize) -> Option<usize> {
        let rest = &bytes[at..];
        if let Some(word) = NOT_NUMBERS.iter().find(|word| rest.starts_with(word)) {
            self.first_repair.get_or_insert((at, Flaw::NotANumberOrControl));
            return Some(at + word.len());
        }
        let mut words = NOT_NUMBERS.into_iter().chain([&b"true"[..], b"false", b"null"]);
        if words.any(|word| word.starts_with(rest)) { None } else { self.malformed(at, "expected a value") }
    }

    #[cold]
    fn malformed<T>(&mut self, at: usize, cause: &'static str) -> Option<T> {
        self.stop = Stop::Malformed { at, cause };
        None
    }
}

/// The length of the escape that starts with the backslash at `bytes[0]`, or 0 if it starts none. `None` if more bytes
/// are needed to tell.
pub(super) fn escape_length(bytes: &[u8]) -> Option<usize> {
    match bytes.get(1)? {
        b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't' => Some(2),
        b'u' if bytes[2..].iter().take(4).all(u8::is_ascii_hexdigit) => (bytes.len() >= 6).then_some(6),
        _ => Some(0),
    }
}

pub(super) fn expected_after(closer: u8) -> &'static str {
    if closer == b'}' { "expected `,` or `}`" } else { "expected `,` or `]`" }
}

/// The first position at or after `at` that is not white space.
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

/// The next token, found with one test where it is `likely` and has no space before it.
#[inline(always)]
fn expected_token(bytes: &[u8], at: usize, likely: u8) -> Option<(u8, usize)> {
    if *bytes.get(at)? == likely { Some((likely, at)) } else { next_token(bytes, at) }
}

#[inline(always)]
fn skip_digits(bytes: &[u8], at: usize) -> Option<usize> {
    let end = at + leading_digits(bytes.get(at..)?);
    (end < bytes.len()).then_some(end)
}
