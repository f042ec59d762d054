//! Text from the input, made fit for an XML text node.

use std::borrow::Cow;

use crate::io::text::printable;

/// Spells out control characters, and replaces whatever else XML forbids. The result has no tab or line break.
pub fn allowed(text: &[u8]) -> Cow<'_, str> {
    let is_printable_ascii = text.iter().fold(true, |all, byte| all & (b' '..=b'~').contains(byte));
    match str::from_utf8(text) {
        Ok(text) if is_printable_ascii => text.into(),
        _ => printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}").into(),
    }
}

/// Escapes the markup in text that has only allowed characters.
pub fn escape(text: &str) -> Cow<'_, str> {
    let has_markup = memchr::memchr3(b'<', b'>', b'&', text.as_bytes()).is_some();
    if has_markup { quick_xml::escape::partial_escape(text) } else { text.into() }
}

/// Any bytes as the content of an element.
pub fn text(bytes: &[u8]) -> String {
    escape(&allowed(bytes)).into_owned()
}
