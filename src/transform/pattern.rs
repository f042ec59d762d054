//! The user's regular expressions. They run on bytes that may not be UTF-8, and may be written for Rust's engine or for
//! Python's `re`.

use std::borrow::Cow;
use std::ops::Range;

use bstr::ByteSlice;
use regex_syntax::hir::{Dot, Hir, HirKind, Look};

use crate::io::text::{excerpt, is_digits, reorders_text};
use crate::io::{Error, Result};

const BACKTRACK_LIMIT: usize = 10_000_000;
/// A byte that is not UTF-8 is matched as the private-use character this far above it.
const STAND_IN_BASE: u32 = 0x10_fe00;

#[derive(Clone, Copy, Default)]
pub struct PatternOptions {
    pub ignore_case: bool,
    pub plain_text: bool,
}

pub struct Pattern {
    /// The flag and its value, for messages.
    label: String,
    engine: Engine,
    plain_text: bool,
}

enum Engine {
    Linear(regex::Regex, Option<OpenEnd>),
    /// This engine is used only for what the linear one cannot do: look-around, back-references and possessive repeats.
    Backtracking(fancy_regex::Regex),
}

/// A pattern that ends in `.*` matches to the end of a stack, so only the part before that is searched for. This saves
/// two scans of every long line.
struct OpenEnd {
    head: regex::Regex,
    /// The `.*` is the group `keep`.
    keeps_tail: bool,
}

impl Pattern {
    /// Compiles a pattern that may match anywhere in a text.
    pub fn new(flag: &str, source: &str, options: PatternOptions) -> Result<Pattern> {
        Pattern::between(["", ""], flag, source, options)
    }

    /// Compiles a pattern that must match all of a text.
    pub fn whole(flag: &str, source: &str, options: PatternOptions) -> Result<Pattern> {
        // The pattern is first compiled alone, so that a stray bracket in it cannot pair with the ones added here.
        Pattern::new(flag, source, options)?;
        Pattern::between([r"(?s)\A(?:", r")\z"], flag, source, options)
    }

    fn between([before, after]: [&str; 2], flag: &str, source: &str, options: PatternOptions) -> Result<Pattern> {
        let label = format!("{flag} {}", excerpt(source.as_bytes()));
        let escaped = options.plain_text.then(|| regex::escape(source));
        let translated = translate(escaped.as_deref().unwrap_or(source));
        let case = if options.ignore_case { "(?i)" } else { "" };
        let pattern = format!("{case}{before}{}{after}", translated.pattern);
        let engine = match regex::Regex::new(&pattern) {
            Ok(regex) if !translated.possessive => Engine::Linear(regex, OpenEnd::of(&pattern)),
            _ => fancy_regex::RegexBuilder::new(&pattern)
                .backtrack_limit(BACKTRACK_LIMIT)
                .build()
                .map(Engine::Backtracking)
                .map_err(|error| Error::usage(format!("{label} is not a valid regular expression: {error}")))?,
        };
        Ok(Pattern { label, engine, plain_text: options.plain_text })
    }

    pub fn is_match(&self, text: &[u8]) -> Result<bool> {
        let text = searchable(text);
        match &self.engine {
            Engine::Linear(regex, _) => Ok(regex.is_match(&text)),
            Engine::Backtracking(regex) => regex.is_match(&*text).map_err(|_| self.ran_out()),
        }
    }

    /// Returns the first match in one line of text, or the group `keep` if the pattern has one.
    pub fn find(&self, line: &[u8]) -> Result<Option<Range<usize>>> {
        let text = searchable(line);
        let is_keep = |name| name == Some("keep");
        let found = match &self.engine {
            Engine::Linear(_, Some(open)) => {
                open.head.find(&text).map(|head| if open.keeps_tail { head.end() } else { head.start() }..text.len())
            }
            Engine::Linear(regex, _) if regex.capture_names().any(is_keep) => {
                regex.captures(&text).and_then(|groups| groups.name("keep")).map(|keep| keep.range())
            }
            Engine::Linear(regex, _) => regex.find(&text).map(|found| found.range()),
            Engine::Backtracking(regex) => {
                let group = regex.capture_names().position(is_keep).unwrap_or(0);
                let groups = regex.captures(&*text).map_err(|_| self.ran_out())?;
                groups.and_then(|groups| groups.get(group)).map(|found| found.range())
            }
        };
        Ok(found.map(|found| match &text {
            Cow::Borrowed(_) => found,
            Cow::Owned(text) => restored(&text[..found.start]).len()..restored(&text[..found.end]).len(),
        }))
    }

    /// Replaces every match; `$1` and `${name}` in `replacement` stand for groups.
    pub fn replace_all(&self, original: &[u8], replacement: &str) -> Result<Vec<u8>> {
        let text = searchable(original);
        let replaced = match &self.engine {
            Engine::Linear(regex, _) if self.plain_text => regex.replace_all(&text, regex::NoExpand(replacement)),
            Engine::Linear(regex, _) => regex.replace_all(&text, replacement),
            Engine::Backtracking(regex) => regex.try_replacen(&text, 0, replacement).map_err(|_| self.ran_out())?,
        };
        Ok(if matches!(text, Cow::Owned(_)) { restored(&replaced) } else { replaced.as_bytes().to_vec() })
    }

    fn ran_out(&self) -> Error {
        Error::failed(format!("{} needs too much backtracking here; simplify its nested repeats", self.label))
    }
}

impl OpenEnd {
    fn of(pattern: &str) -> Option<OpenEnd> {
        let hir = regex_syntax::parse(pattern).ok()?;
        let HirKind::Concat(mut parts) = hir.into_kind() else { return None };
        parts.pop_if(|last| matches!(last.kind(), HirKind::Look(Look::End)));
        let last = parts.pop()?;
        let (tail, keeps_tail) = match last.kind() {
            HirKind::Capture(group) if group.name.as_deref() == Some("keep") => (&*group.sub, true),
            _ => (&last, false),
        };
        let HirKind::Repetition(tail) = tail.kind() else { return None };
        if !(tail.greedy && tail.min == 0 && tail.max.is_none() && *tail.sub == Hir::dot(Dot::AnyCharExceptLF)) {
            return None;
        }
        let head = regex::Regex::new(&Hir::concat(parts).to_string()).ok()?;
        let keeps_in_head = head.capture_names().any(|name| name == Some("keep"));
        (!keeps_in_head).then_some(OpenEnd { head, keeps_tail })
    }
}

/// Returns a pattern that matches exactly this text. It holds no character that a terminal would act on.
pub fn literal_pattern(text: &[u8]) -> String {
    let spelt = |character: char| match u32::from(character) {
        code if character.is_control() || reorders_text(character) || code >= STAND_IN_BASE => {
            format!("\\x{{{code:x}}}")
        }
        _ if r"\.+*?()|[]{}^$".contains(character) => format!("\\{character}"),
        _ => character.into(),
    };
    searchable(text).chars().map(spelt).collect()
}

/// Replaces each byte that is not UTF-8 by a private-use character, so that `.` matches such a byte too.
fn searchable(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = bytes.to_str() {
        return Cow::Borrowed(text);
    }
    let mut text = String::with_capacity(2 * bytes.len());
    for chunk in <[u8]>::utf8_chunks(bytes) {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().filter_map(|&byte| char::from_u32(STAND_IN_BASE + u32::from(byte))));
    }
    Cow::Owned(text)
}

fn restored(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match u32::from(character).wrapping_sub(STAND_IN_BASE) {
            byte @ 0x80..=0xff => bytes.push(byte as u8),
            _ => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}

pub struct Translated {
    pub pattern: String,
    /// The pattern has a possessive repeat. The `regex` crate accepts `a*+`, but reads it as `(a*)+`.
    pub possessive: bool,
}

/// Respells a pattern that was written for Python's `re`, where Rust's engines would refuse or misread it.
pub fn translate(python: &str) -> Translated {
    let mut out = Translated { pattern: String::with_capacity(python.len()), possessive: false };
    let mut rest = python;
    let mut after_repeat = false;
    while let Some(character) = rest.chars().next() {
        let mut repeats = false;
        rest = &rest[character.len_utf8()..];
        match character {
            '\\' => rest = escape(rest, false, &mut out.pattern),
            '[' => rest = class(rest, &mut out.pattern),
            '(' if rest.starts_with("?#") && rest.contains(')') => rest = rest.split_once(')').map_or("", |at| at.1),
            '{' => match counted_repeat(rest) {
                Some((counts, after)) => {
                    let least = if counts.starts_with(',') { "0" } else { "" };
                    out.pattern.extend(["{", least, counts, "}"]);
                    rest = after;
                    repeats = true;
                }
                None => out.pattern.push_str(r"\{"),
            },
            _ => {
                out.possessive |= after_repeat && character == '+';
                repeats = matches!(character, '*' | '+' | '?');
                out.pattern.push(character);
            }
        }
        after_repeat = repeats;
    }
    out
}

/// Splits `2,5` off `2,5}`. To Python, any other brace is plain text, as in `{lambda()#1}`.
fn counted_repeat(text: &str) -> Option<(&str, &str)> {
    let (counts, after) = text.split_once('}')?;
    let optional = |count: &str| count.is_empty() || is_digits(count.as_bytes());
    let sound = counts.split_once(',').map_or(is_digits(counts.as_bytes()), |(a, b)| optional(a) && optional(b));
    sound.then_some((counts, after))
}

/// Writes the escape whose backslash came just before `text`, and returns the text after it.
fn escape<'a>(text: &'a str, in_class: bool, out: &mut String) -> &'a str {
    let octal_digits = text.bytes().take(3).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
    if (octal_digits == 3 || text.starts_with('0') || in_class)
        && let Ok(code) = u32::from_str_radix(&text[..octal_digits], 8)
    {
        out.push_str(&format!(r"\x{{{code:x}}}"));
        return &text[octal_digits..];
    }
    let mut length = text.chars().next().map_or(0, char::len_utf8);
    if matches!(text.as_bytes(), [b'p' | b'P' | b'x' | b'u', b'{', ..]) {
        length = text.find('}').map_or(length, |brace| brace + 1);
    }
    match &text[..length] {
        "Z" => out.push_str(r"\z"),
        "b" if in_class => out.push_str(r"\x08"),
        plain if plain == "<" || plain == ">" || !plain.is_ascii() => out.push_str(plain),
        other => out.extend(["\\", other]),
    }
    &text[length..]
}

/// Writes the class whose `[` came just before `text`, and returns the text after it. Python's classes have no nesting
/// and no set operators.
fn class<'a>(text: &'a str, out: &mut String) -> &'a str {
    let mut rest = text.strip_prefix('^').unwrap_or(text);
    out.push_str(if rest.len() < text.len() { "[^" } else { "[" });
    let opened = out.len();
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        match character {
            '\\' => rest = escape(rest, true, out),
            ']' if out.len() > opened => {
                out.push(']');
                break;
            }
            '[' if rest.starts_with(':') && rest.contains(":]") => {
                let (name, after) = rest.split_once(":]").unwrap_or_default();
                out.extend(["[", name, ":]"]);
                rest = after;
            }
            '[' | ']' | '&' | '~' => out.extend(['\\', character]),
            _ => out.push(character),
        }
    }
    rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_end_finds_what_the_whole_pattern_finds() {
        let mut random = fastrand::Rng::with_seed(1);
        for source in ["a;.*", "(a|ab)+.*$", "^b?;(?P<keep>.*)", "a*?b.*", r"\bb;(?P<keep>.*)$"] {
            let fast = Pattern::new("-e", source, PatternOptions::default()).unwrap();
            let Engine::Linear(regex, Some(_)) = &fast.engine else { panic!("{source} has no open end") };
            let plain =
                Pattern { label: String::new(), engine: Engine::Linear(regex.clone(), None), plain_text: false };
            for _ in 0..2000 {
                let text: Vec<u8> = (0..random.usize(..12)).map(|_| b"ab;\xff"[random.usize(..4)]).collect();
                assert_eq!(fast.find(&text).unwrap(), plain.find(&text).unwrap(), "{source} {text:?}");
            }
        }
    }
}
