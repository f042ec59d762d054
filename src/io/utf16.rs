//! UTF-16 as UTF-8. The usual crate for this adds the tables of forty other encodings to every binary.

use std::io::{self, Cursor, Read};

use super::Input;

pub struct Utf16 {
    input: Input,
    order: ByteOrder,
    decoded: Cursor<Vec<u8>>,
}

#[derive(Clone, Copy)]
enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    fn unit(self, bytes: [u8; 2]) -> u16 {
        match self {
            ByteOrder::Little => u16::from_le_bytes(bytes),
            ByteOrder::Big => u16::from_be_bytes(bytes),
        }
    }
}

impl Utf16 {
    /// `input` starts with its byte-order mark.
    pub fn new(mut input: Input) -> Utf16 {
        let order = if input.advance(2) == [0xff, 0xfe] { ByteOrder::Little } else { ByteOrder::Big };
        Utf16 { input, order, decoded: Cursor::default() }
    }

    /// The text of the next bytes, which is empty only at the end. What is not valid becomes U+FFFD.
    fn decode(&mut self) -> super::Result<Vec<u8>> {
        let order = self.order;
        let opens_pair = |bytes: &[u8; 2]| (0xd800..0xdc00).contains(&order.unit(*bytes));
        let needed = if self.input.peek(2)?.first_chunk().is_some_and(opens_pair) { 4 } else { 2 };
        let (units, odd_byte) = self.input.peek(needed)?.as_chunks();
        let whole = match units {
            [] => {
                let text = "\u{fffd}".repeat(odd_byte.len()).into();
                self.input.skip(1)?;
                return Ok(text);
            }
            // The other half of its pair has not come yet.
            [whole @ .., last] if !whole.is_empty() && opens_pair(last) => whole,
            _ => units,
        };
        let (text, length) = (to_utf8(&Vec::from_iter(whole.iter().map(|&bytes| order.unit(bytes)))), 2 * whole.len());
        self.input.advance(length);
        Ok(text)
    }
}

fn to_utf8(units: &[u16]) -> Vec<u8> {
    // Nearly all is ASCII, of which the compiler converts many characters at once.
    match units.iter().fold(0, |bits, unit| bits | unit) {
        ..0x80 => units.iter().map(|&unit| unit as u8).collect(),
        _ => String::from_utf16_lossy(units).into(),
    }
}

impl Read for Utf16 {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.decoded.position() == self.decoded.get_ref().len() as u64 {
            self.decoded = Cursor::new(self.decode().map_err(io::Error::other)?);
        }
        self.decoded.read(buffer)
    }
}
