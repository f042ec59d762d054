//! A message of any size, read one top-level field at a time.

use prost::encoding::{WireType, decode_key, decode_varint};

use crate::io::{Error, Input, MAX_BUFFERED, Result};

/// A key and a number, of ten bytes at most each.
pub const MAX_HEAD: usize = 20;

/// What precedes a field's body.
pub struct FieldHead {
    pub field: u32,
    pub has_body: bool,
    /// The field's value, or the length of its body.
    pub number: u64,
    /// The length of this head.
    pub length: usize,
}

impl FieldHead {
    /// `None` unless the field is a varint or has a body.
    pub fn parse(bytes: &[u8]) -> Option<FieldHead> {
        let mut rest = bytes;
        let (field, kind) = decode_key(&mut rest).ok()?;
        let has_body = kind == WireType::LengthDelimited;
        let number = decode_varint(&mut rest).ok().filter(|_| has_body || kind == WireType::Varint)?;
        Some(FieldHead { field, has_body, number, length: bytes.len() - rest.len() })
    }

    pub fn body_length(&self) -> usize {
        if self.has_body { self.number.try_into().unwrap_or(usize::MAX) } else { 0 }
    }
}

/// A line of plain text settles that this is no message, with no wait for more of a slow pipe.
pub fn starts_with_a_line(input: &mut Input) -> Result<bool> {
    const MAX_JUDGED: usize = 64;
    let mut at = 0;
    while at < MAX_JUDGED {
        match input.peek(at + 1)?.get(at) {
            Some(b' '..=b'~') => at += 1,
            // A first field with a body of ten bytes starts with two newlines.
            Some(b'\n') if at < 2 => at += 1,
            byte => return Ok(byte == Some(&b'\n')),
        }
    }
    Ok(false)
}

/// The next field and its body, or `None` at the end. `is_valid` says which fields the schema allows.
pub fn next_field(input: &mut Input, is_valid: fn(&FieldHead) -> bool) -> Result<Option<(FieldHead, &[u8])>> {
    if input.peek(MAX_HEAD)?.is_empty() {
        return Ok(None);
    }
    let Some(head) = FieldHead::parse(input.buffered()).filter(is_valid) else {
        return Err(Error::failed("the profile is cut off, or has a field that its format does not allow"));
    };
    let length = head.body_length();
    input.advance(head.length);
    if length > MAX_BUFFERED {
        return Err(Error::failed("one field is longer than the limit of 256 MiB"));
    }
    if input.peek(length)?.len() < length {
        return Err(Error::failed("the profile is cut off"));
    }
    Ok(Some((head, input.advance(length))))
}
