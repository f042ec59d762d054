//! Walks the top-level fields of a protobuf message of any size, as its bytes arrive.
//!
//! A pprof profile and a Perfetto trace are each one such message. `buffer_field` waits for one whole field, and
//! `first_field` steps through the fields that are buffered already.

use prost::encoding::WireType;

use super::wire::take_varint;
use crate::io::{Error, Input, MAX_BUFFERED, Result};

/// The longest head: a key and a number, which are varints of at most ten bytes each.
pub const MAX_FIELD_HEAD: usize = 20;

/// A field's key, and its value or the length of its body.
pub struct FieldHead {
    pub field: u32,
    pub has_body: bool,
    /// The field's value, or the length of its body.
    pub number: u64,
    /// The length of this head.
    pub length: usize,
}

impl FieldHead {
    /// Returns `None` unless `bytes` start with the head of a varint or of a length-delimited field.
    #[inline]
    pub fn parse(bytes: &[u8]) -> Option<FieldHead> {
        let mut rest = bytes;
        let key = u32::try_from(take_varint(&mut rest)?).ok()?;
        let (field, wire_type) = (key >> 3, key & 7);
        let has_body = wire_type == WireType::LengthDelimited as u32;
        if field == 0 || !has_body && wire_type != WireType::Varint as u32 {
            return None;
        }
        let number = take_varint(&mut rest)?;
        Some(FieldHead { field, has_body, number, length: bytes.len() - rest.len() })
    }

    pub fn body_length(&self) -> usize {
        if self.has_body { self.number.try_into().unwrap_or(usize::MAX) } else { 0 }
    }
}

/// Whether the input starts with a line of plain text, which rules out protobuf. This does not wait on a slow pipe for
/// more than that line.
pub fn starts_with_a_line(input: &mut Input) -> Result<bool> {
    const MAX_CHECKED: usize = 64;
    let mut at = 0;
    while at < MAX_CHECKED {
        match input.peek(at + 1)?.get(at) {
            Some(b' '..=b'~') => at += 1,
            // A first field with a body of ten bytes starts with two newlines.
            Some(b'\n') if at < 2 => at += 1,
            byte => return Ok(byte == Some(&b'\n')),
        }
    }
    Ok(false)
}

/// The state of the next field in a stream.
pub enum NextField {
    /// A whole field, and its length with its head.
    Whole(FieldHead, usize),
    End,
    /// The bytes end inside a field.
    CutOff,
    /// The bytes are not a field, or are one that the schema does not allow.
    Invalid,
    /// The field would not fit in the input's buffer.
    TooLong,
}

/// Classifies the start of `bytes`. `is_valid` says which fields the schema allows.
#[inline]
pub fn first_field(bytes: &[u8], is_valid: impl Fn(&FieldHead) -> bool) -> NextField {
    match FieldHead::parse(bytes) {
        Some(head) if !is_valid(&head) => NextField::Invalid,
        Some(head) if head.body_length() <= bytes.len() - head.length => {
            let length = head.length + head.body_length();
            NextField::Whole(head, length)
        }
        Some(head) if head.body_length() > MAX_BUFFERED - MAX_FIELD_HEAD => NextField::TooLong,
        Some(_) => NextField::CutOff,
        None if bytes.is_empty() => NextField::End,
        None if bytes.len() < MAX_FIELD_HEAD => NextField::CutOff,
        None => NextField::Invalid,
    }
}

/// Reads until the next field is buffered whole, or more bytes would not help. Nothing is consumed.
pub fn buffer_field(input: &mut Input, is_valid: impl Fn(&FieldHead) -> bool) -> Result<NextField> {
    loop {
        let next = first_field(input.buffered(), &is_valid);
        if !matches!(next, NextField::End | NextField::CutOff) || !input.grow()? {
            return Ok(next);
        }
    }
}

/// Consumes the next field of a profile, and returns its head and body. Returns `None` at the end of the input.
pub fn next_field(input: &mut Input, is_valid: impl Fn(&FieldHead) -> bool) -> Result<Option<(FieldHead, &[u8])>> {
    match buffer_field(input, is_valid)? {
        NextField::Whole(head, length) => {
            let body = &input.advance(length)[head.length..];
            Ok(Some((head, body)))
        }
        NextField::End => Ok(None),
        NextField::CutOff => Err(Error::failed("the profile is cut off")),
        NextField::Invalid => {
            Err(Error::failed("the profile is cut off, or has a field that its format does not allow"))
        }
        NextField::TooLong => Err(Error::failed("one field is longer than the limit of 256 MiB")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_start_of_a_stream_is_told_apart_from_truncation_and_damage() {
        let cases: [(&[u8], &str); 9] = [
            (b"", "end"),
            (b"\x0a\x02hi\x0a", "4 bytes"),
            (b"\x10\xac\x02", "3 bytes"),
            (b"\x0a", "cut off"),
            (b"\x0a\x03hi", "cut off"),
            (b"\x18\x01", "invalid"),
            (&[0; MAX_FIELD_HEAD], "invalid"),
            (&[0x8a; MAX_FIELD_HEAD], "invalid"),
            (b"\x0a\xff\xff\xff\xff\x7f", "too long"),
        ];
        for (bytes, expected) in cases {
            let found = match first_field(bytes, |head| head.field < 3) {
                NextField::Whole(_, length) => &format!("{length} bytes"),
                NextField::End => "end",
                NextField::CutOff => "cut off",
                NextField::Invalid => "invalid",
                NextField::TooLong => "too long",
            };
            assert_eq!(found, expected, "{bytes:?}");
        }
    }
}
