//! The escapes of a quoted string in a log.

use crate::io::text::parse_hex;
use crate::simd::find_either;

/// Appends what a string says, in the escapes that JSON, Go and C share. Gives its length with the closing quote,
/// if it `is_quoted` and has one.
pub fn unescape(string: &[u8], is_quoted: bool, text: &mut Vec<u8>) -> Option<usize> {
    let mut at = 0;
    while let Some(special) =
        find_either(b'\\', if is_quoted { b'"' } else { b'\\' }, &string[at..]).map(|offset| at + offset)
    {
        text.extend_from_slice(&string[at..special]);
        if string[special] == b'"' {
            return Some(special + 1);
        }
        let hex = |digits: usize| parse_hex(string.get(special + 2..special + 2 + digits)?);
        at = special + 2;
        match string.get(special + 1)? {
            b'n' => text.push(b'\n'),
            b't' => text.push(b'\t'),
            b'r' => text.push(b'\r'),
            b'x' if let Some(byte) = hex(2) => {
                text.push(byte as u8);
                at += 2;
            }
            b'u' if let Some(code) = hex(4) => {
                text.extend(char::from_u32(code as u32).unwrap_or('\u{fffd}').encode_utf8(&mut [0; 4]).bytes());
                at += 4;
            }
            &other => text.push(other),
        }
    }
    text.extend_from_slice(&string[at..]);
    None
}
