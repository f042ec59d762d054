//! JSON strings as bytes, and the repair of what is nearly JSON.

use std::borrow::Cow;

use bstr::BString;

use super::scan::{NOT_NUMBERS, escape_length};

/// What a checked string says; any other value as it is written.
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

/// Copies a checked value, with its strings escaped as they should have been, and `null` for `NaN` and its kin.
pub(super) fn repair(mut value: &[u8], repaired: &mut Vec<u8>) {
    while let Some((&byte, rest)) = value.split_first() {
        value = rest;
        if byte == b'"' {
            let escaped = escaped_length(rest);
            let length = escaped.or_else(|| memchr::memchr(b'"', rest)).unwrap_or(rest.len());
            put_string(&rest[..length], escaped.is_some(), repaired);
            value = rest.get(length + 1..).unwrap_or_default();
        } else if let Some(word) = NOT_NUMBERS.iter().find(|word| word[0] == byte && rest.starts_with(&word[1..])) {
            repaired.extend(b"null");
            value = &rest[word.len() - 1..];
        } else {
            repaired.push(byte);
        }
    }
}

/// The length of a string up to its closing quote. `None` if a backslash in it starts no escape.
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

/// Writes a string in quotes. Its quotes and backslashes are plain ones, unless it `has_escapes`.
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
