//! Helpers for text that is held as bytes: parsing it, formatting it for messages, and cleaning up what was copied from
//! a terminal.

use std::borrow::Cow;
use std::fmt::Display;

use bstr::ByteSlice;
use stackpipe_simd::{find_either, find_text, leading_printable};

pub fn is_blank(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}

pub fn is_digits(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(u8::is_ascii_digit)
}

pub fn is_hex(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(u8::is_ascii_hexdigit)
}

/// Parses a whole number in decimal, or in hex after `0x`.
pub fn parse_number(text: &[u8]) -> Option<u64> {
    text.strip_prefix(b"0x").map_or_else(|| parse_decimal(text), parse_hex)
}

#[inline]
pub fn parse_decimal(digits: &[u8]) -> Option<u64> {
    // Up to 19 digits cannot overflow. Checking each one makes `trace-top` 5% slower on JSON.
    if !(1..=19).contains(&digits.len()) {
        return parse_digits(digits, 10);
    }
    digits.iter().try_fold(0, |value, digit| digit.is_ascii_digit().then(|| value * 10 + u64::from(digit - b'0')))
}

pub fn parse_hex(digits: &[u8]) -> Option<u64> {
    parse_digits(digits, 16)
}

fn parse_digits(digits: &[u8], radix: u32) -> Option<u64> {
    if digits.is_empty() {
        return None;
    }
    digits.iter().try_fold(0u64, |number, &byte| {
        let digit = char::from(byte).to_digit(radix)?;
        number.checked_mul(radix.into())?.checked_add(digit.into())
    })
}

/// Splits `text` before the first byte for which `belongs` is false.
pub fn split_while(text: &[u8], belongs: impl Fn(u8) -> bool) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|&byte| !belongs(byte)).unwrap_or(text.len()))
}

/// Splits a line at the first `separator`.
#[inline]
pub fn split_at_text<'a>(text: &'a [u8], separator: &str) -> Option<(&'a [u8], &'a [u8])> {
    let at = find_text(separator.as_bytes(), text)?;
    Some((&text[..at], &text[at + separator.len()..]))
}

/// Returns the first word, and the rest with its leading blanks.
#[inline]
pub fn first_word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_start();
    text.split_at(find_either(b' ', b'\t', text).unwrap_or(text.len()))
}

/// Returns the text before the last word, with its trailing blanks, and that word.
pub fn last_word(text: &[u8]) -> (&[u8], &[u8]) {
    let text = text.trim_ascii_end();
    text.split_at(text.iter().rposition(|&byte| is_blank(byte)).map_or(0, |blank| blank + 1))
}

/// Returns the words of `text`, which are separated by spaces and tabs.
#[inline]
pub fn words(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> + Clone {
    text.split(|&byte| is_blank(byte)).filter(|word| !word.is_empty())
}

/// Splits `file:12` at its last colon, if a number follows that.
pub fn split_line_number(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let colon = text.iter().rposition(|byte| !byte.is_ascii_digit())?;
    (text[colon] == b':' && colon + 1 < text.len()).then(|| (&text[..colon], &text[colon + 1..]))
}

/// Formats a number with thousands separators in its whole part.
pub fn grouped(number: impl Display) -> String {
    let mut text = number.to_string();
    let mut at = text.find('.').unwrap_or(text.len());
    while at > 3 && text.as_bytes()[at - 4].is_ascii_digit() {
        at -= 3;
        text.insert(at, ',');
    }
    text
}

/// Formats a share as a percentage, such as `12.5%`.
pub fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// Formats a count with its noun, such as `1 line` or `2,000 lines`.
pub fn counted(count: impl Display, noun: &str) -> String {
    let count = grouped(count);
    let plural = if count == "1" { "" } else { "s" };
    format!("{count} {noun}{plural}")
}

/// Whether a character changes the direction of text, or is a Unicode line or paragraph separator.
pub fn reorders_text(character: char) -> bool {
    matches!(character, '\u{061c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Escapes control characters, so that input cannot drive a terminal. Bytes that are not UTF-8 are left as they are.
pub fn escape_controls(text: &[u8]) -> Cow<'_, [u8]> {
    let mut escaped = Vec::new();
    let mut copied = 0;
    let mut at = leading_printable(text);
    while at < text.len() {
        let (character, length) = bstr::decode_utf8(&text[at..]);
        if let Some(escape) = character.and_then(escape_of) {
            escaped.extend_from_slice(&text[copied..at]);
            escaped.extend_from_slice(escape.as_bytes());
            copied = at + length;
        }
        at += length + leading_printable(&text[at + length..]);
    }
    if copied == 0 {
        return Cow::Borrowed(text);
    }
    escaped.extend_from_slice(&text[copied..]);
    Cow::Owned(escaped)
}

fn escape_of(character: char) -> Option<String> {
    match character {
        '\t' => Some("\\t".into()),
        _ if character.is_control() => Some(format!("\\x{:02x}", u32::from(character))),
        _ if reorders_text(character) => Some(format!("\\u{:04x}", u32::from(character))),
        _ => None,
    }
}

/// Converts input to a string that is safe to send to a terminal.
pub fn printable(text: &[u8]) -> String {
    escape_controls(text).to_str_lossy().into_owned()
}

/// Quotes the start of some input for a message.
pub fn excerpt(text: &[u8]) -> String {
    const MAX_BYTES: usize = 60;
    let text = text.trim_ascii();
    let more = if text.len() > MAX_BYTES { "..." } else { "" };
    format!("`{}{more}`", text[..text.len().min(MAX_BYTES)].as_bstr())
}

/// Quotes a function's name for a message. A long name keeps its end, which is the most specific part.
pub fn excerpt_of_name(name: &[u8]) -> String {
    const MAX_BYTES: usize = 80;
    let cut = name.len().saturating_sub(MAX_BYTES);
    format!("`{}{}`", if cut > 0 { "..." } else { "" }, name[cut..].as_bstr())
}

/// Joins choices with commas for a message, and cuts a long list short.
pub fn listed<T: AsRef<[u8]>>(items: impl IntoIterator<Item = T>) -> String {
    const MAX_ITEMS: usize = 24;
    let mut names: Vec<String> =
        items.into_iter().take(MAX_ITEMS + 1).map(|item| item.as_ref().to_str_lossy().into_owned()).collect();
    if let Some(beyond) = names.get_mut(MAX_ITEMS) {
        *beyond = "...".into();
    }
    names.join(", ")
}

/// Parses one or more bytes that are written as two hexadecimal digits each.
pub fn parse_build_id(text: &[u8]) -> Option<Vec<u8>> {
    if text.is_empty() {
        return None;
    }
    text.chunks(2).map(|pair| parse_hex(pair).filter(|_| pair.len() == 2).map(|byte| byte as u8)).collect()
}

/// Quotes `text` as one word of a shell command. Bytes that are unsafe for a terminal are written as `$'\xNN'`, which
/// bash, zsh and ksh understand.
pub fn shell_word(text: impl AsRef<[u8]>) -> String {
    let bytes = text.as_ref();
    let is_plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-+=/.,:@%".contains(byte);
    match str::from_utf8(bytes) {
        Ok(text) if !text.is_empty() && bytes.iter().all(is_plain) => text.into(),
        Ok(text) if *escape_controls(bytes) == *bytes => format!("'{}'", text.replace('\'', r"'\''")),
        _ => {
            let spelt = |byte: &u8| if is_plain(byte) { char::from(*byte).into() } else { format!("\\x{byte:02x}") };
            format!("$'{}'", String::from_iter(bytes.iter().map(spelt)))
        }
    }
}

const NO_BREAK_SPACE: &[u8] = "\u{a0}".as_bytes();
const ESCAPE: u8 = 0x1b;

/// Returns a line as it looked in the terminal, without escape sequences, debugger prompts or trailing blanks. `plain`
/// is a scratch buffer.
#[inline(always)]
pub fn strip_terminal_noise<'a>(mut line: &'a [u8], plain: &'a mut Vec<u8>) -> &'a [u8] {
    if unescaped_prefix_length(line) < line.len() {
        clean(line, plain);
        line = plain;
    }
    without_prompts(line)
}

/// Removes leading white space. It takes spaces four at a time, which makes DTrace's deeply indented text a tenth faster.
#[inline]
pub fn without_indent(mut line: &[u8]) -> &[u8] {
    while let Some(rest) = line.strip_prefix(b"    ") {
        line = rest;
    }
    line.trim_ascii_start()
}

/// Returns how many leading bytes of `lines` are free of escape sequences and no-break spaces. For the lines in that
/// range, `without_prompts` is all that `strip_terminal_noise` would do.
pub fn unescaped_prefix_length(lines: &[u8]) -> usize {
    memchr::memchr2(ESCAPE, NO_BREAK_SPACE[1], lines).unwrap_or(lines.len())
}

#[inline]
pub fn without_prompts(mut line: &[u8]) -> &[u8] {
    while let Some(rest) = after_prompt(line) {
        line = rest;
    }
    line.trim_ascii_end()
}

#[cold]
fn clean(line: &[u8], plain: &mut Vec<u8>) {
    plain.clear();
    if line.contains(&ESCAPE) {
        plain.extend(anstream::adapter::strip_bytes(line).flatten().filter(|&&byte| byte != b'\r'));
    } else {
        plain.extend(line);
    }
    // Text that was pasted from a web page or a chat has no-break spaces in place of its spaces.
    if plain.contains_str(NO_BREAK_SPACE) {
        *plain = plain.replace(NO_BREAK_SPACE, " ");
    }
}

#[inline(always)]
fn after_prompt(line: &[u8]) -> Option<&[u8]> {
    const PROMPTS: [&[u8]; 4] = [
        b"(gdb) ",
        b"(lldb) ",
        b"--Type <RET> for more, q to quit, c to continue without paging--",
        b"---Type <return> to continue, or q <return> to quit---",
    ];
    match without_indent(line) {
        text @ [b'(' | b'-', ..] => PROMPTS.iter().find_map(|prompt| text.strip_prefix(*prompt)),
        _ => None,
    }
}
