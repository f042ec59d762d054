//! The protobuf wire format: reads the fields of a message in memory without copying them, and writes fields.
//!
//! The loops over fields are forced inline. Otherwise every field is returned through memory, and `take_field` alone
//! takes a fifth of the instructions of `trace-top`.

use prost::encoding::{WireType, encode_key, encode_varint};

use crate::io::{Error, Result};

#[derive(Clone, Copy, Default)]
pub struct Field<'a> {
    pub number: u32,
    /// The value of a varint or of a fixed-size field.
    pub value: u64,
    /// The content of a string, a message or a packed list.
    pub body: Option<&'a [u8]>,
    /// The field's bytes as they were written, with its key.
    pub whole: &'a [u8],
}

impl<'a> Field<'a> {
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.body.unwrap_or_default()
    }

    /// Appends the values of a repeated varint, which may be packed.
    #[inline]
    pub fn add_values_to(self, values: &mut Vec<u64>) -> Result<()> {
        let Some(mut packed) = self.body else {
            values.push(self.value);
            return Ok(());
        };
        while !packed.is_empty() {
            values.push(take_varint(&mut packed).ok_or_else(malformed)?);
        }
        Ok(())
    }
}

#[cold]
fn malformed() -> Error {
    Error::failed("the trace is damaged: a field is not valid, or is longer than the message that holds it")
}

/// Calls `visit` with each field in turn.
#[inline(always)]
pub fn each_field<'a>(mut message: &'a [u8], mut visit: impl FnMut(Field<'a>) -> Result<()>) -> Result<()> {
    while let Some(field) = next_field(&mut message)? {
        visit(field)?;
    }
    Ok(())
}

/// Takes the next field off `message`. The hottest loops use this instead of `each_field`, because their bodies are too
/// large to be inlined as closures.
#[inline(always)]
pub fn next_field<'a>(message: &mut &'a [u8]) -> Result<Option<Field<'a>>> {
    if message.is_empty() { Ok(None) } else { take_field(message).map(Some).ok_or_else(malformed) }
}

/// Finds the fields with these numbers. If one repeats, its last occurrence counts.
pub fn fields_of<const N: usize>(message: &[u8], numbers: [u32; N]) -> Result<[Option<Field<'_>>; N]> {
    let mut found = [None; N];
    each_field(message, |field| {
        if let Some(place) = numbers.iter().position(|&number| number == field.number) {
            found[place] = Some(field);
        }
        Ok(())
    })?;
    Ok(found)
}

/// Takes the next field off `message`, or returns `None` if that does not start with a whole field.
#[inline(always)]
pub fn take_field<'a>(message: &mut &'a [u8]) -> Option<Field<'a>> {
    let mut rest = *message;
    let key = take_varint(&mut rest)?;
    let mut body = None;
    // A `match` on all the wire types costs `trace-strip` 3% more instructions than these two tests.
    let value = if key & 7 == WireType::Varint as u64 {
        take_varint(&mut rest)?
    } else if key & 7 == WireType::LengthDelimited as u64 {
        let length = take_varint(&mut rest)?.try_into().ok()?;
        body = Some(rest.split_off(..length)?);
        0
    } else {
        let (value, length) = fixed_value(key & 7, rest)?;
        rest = &rest[length..];
        value
    };
    let whole = message.split_off(..message.len() - rest.len())?;
    Some(Field { number: (key >> 3) as u32, value, body, whole })
}

/// Returns the value and the size of a fixed-size field.
#[cold]
#[inline(never)]
fn fixed_value(wire_type: u64, bytes: &[u8]) -> Option<(u64, usize)> {
    match WireType::try_from(wire_type).ok()? {
        WireType::SixtyFourBit => Some((u64::from_le_bytes(*bytes.first_chunk()?), size_of::<u64>())),
        WireType::ThirtyTwoBit => Some((u32::from_le_bytes(*bytes.first_chunk()?).into(), size_of::<u32>())),
        _ => None,
    }
}

/// Takes a varint off `bytes`. prost's decoder is not used, because Perfetto pads its lengths to four bytes, and prost
/// takes a slow path for those.
#[inline]
pub fn take_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

pub fn put_varint(number: u32, value: u64, message: &mut Vec<u8>) {
    encode_key(number, WireType::Varint, message);
    encode_varint(value, message);
}

pub fn put_bytes(number: u32, body: &[u8], message: &mut Vec<u8>) {
    encode_key(number, WireType::LengthDelimited, message);
    encode_varint(body.len() as u64, message);
    message.extend_from_slice(body);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn varints_may_be_padded_and_must_end() {
        let cases: [(&[u8], Option<u64>); 6] = [
            (b"\x00", Some(0)),
            (b"\xac\x02", Some(300)),
            (b"\x85\x80\x80\x00", Some(5)),
            (b"\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", Some(u64::MAX)),
            (b"\x80", None),
            (&[0x80; 11], None),
        ];
        for (mut bytes, expected) in cases {
            assert_eq!(take_varint(&mut bytes), expected);
        }
    }

    #[test]
    fn each_wire_type_gives_its_value_or_its_body() {
        let cases: [(&[u8], u32, u64, &[u8]); 5] = [
            (b"\x08\x07", 1, 7, b""),
            (b"\x12\x02hi", 2, 0, b"hi"),
            (b"\x19\x01\0\0\0\x01\0\0\0", 3, 1 << 32 | 1, b""),
            (b"\x25\x00\x01\0\0", 4, 256, b""),
            (b"\xe2\x03\x01x", 60, 0, b"x"),
        ];
        for (bytes, number, value, body) in cases {
            let field = take_field(&mut &*bytes).unwrap();
            assert_eq!((field.number, field.value, field.bytes(), field.whole), (number, value, body, bytes));
            for length in 0..bytes.len() {
                assert!(take_field(&mut &bytes[..length]).is_none());
            }
        }
    }

    #[test]
    fn repeated_values_may_be_packed_and_the_last_single_field_wins() {
        let mut message = Vec::new();
        put_varint(1, 4, &mut message);
        put_bytes(1, b"\x05\xac\x02", &mut message);
        put_varint(1, 6, &mut message);
        let mut values = Vec::new();
        each_field(&message, |field| field.add_values_to(&mut values)).unwrap();
        assert_eq!(values, [4, 5, 300, 6]);
        assert_eq!(fields_of(&message, [2, 1]).unwrap().map(|field| Some(field?.value)), [None, Some(6)]);
    }
}
