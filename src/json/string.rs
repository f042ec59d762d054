//! JSON strings as bytes, and the repair of what is nearly JSON.

use std::borrow::Cow;

use bstr::BString;

use super::scan::NOT_NUMBERS;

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

/// Copies a checked value, with control characters in strings escaped and `null` for `NaN` and its kin.
pub(super) fn repair(mut value: &[u8], repaired: &mut Vec<u8>) {
    let mut in_string = false;
    while let Some(&byte) = value.first() {
        let mut length = 1;
        if in_string && byte < 0x20 {
            repaired.extend(escaped_control(byte).bytes());
        } else if !in_string && let Some(word) = NOT_NUMBERS.iter().find(|word| value.starts_with(word)) {
            repaired.extend(b"null");
            length = word.len();
        } else {
            in_string ^= byte == b'"';
            length += usize::from(byte == b'\\');
            repaired.extend(&value[..length]);
        }
        value = &value[length..];
    }
}

pub(super) fn escaped_control(byte: u8) -> String {
    format!("\\u{byte:04x}")
}
