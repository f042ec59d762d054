//! JFR's numbers and strings. Each reader gives `None` where the bytes end too soon, or make no sense.

use std::borrow::Cow;

#[derive(Clone, Copy)]
pub struct Cursor<'c>(pub &'c [u8]);

/// A string as it is stored.
#[derive(Clone, Copy)]
pub enum Text<'c> {
    Utf8(&'c [u8]),
    Latin1(&'c [u8]),
    /// So many of UTF-16's units, each a number.
    Units(usize, Cursor<'c>),
    /// A key in the pool of strings.
    Pooled(u64),
}

impl<'c> Cursor<'c> {
    #[inline]
    pub fn bytes(&mut self, count: usize) -> Option<&'c [u8]> {
        self.0.split_off(..count)
    }

    /// Seven bits to a byte, the lowest first; but the ninth byte has eight.
    #[inline]
    pub fn number(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..56).step_by(7) {
            let byte = *self.0.split_off_first()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        Some(number | u64::from(*self.0.split_off_first()?) << 56)
    }

    /// How many things follow. Each takes a byte at least.
    #[inline]
    pub fn count(&mut self) -> Option<usize> {
        self.number()?.try_into().ok().filter(|&count| count <= self.0.len())
    }

    /// A null string counts as an empty one.
    #[inline]
    pub fn text(&mut self) -> Option<Text<'c>> {
        match self.0.split_off_first()? {
            0 | 1 => Some(Text::Utf8(b"")),
            2 => self.number().map(Text::Pooled),
            3 => self.count().and_then(|length| self.bytes(length)).map(Text::Utf8),
            4 => {
                let count = self.count()?;
                let start = *self;
                (0..count).try_for_each(|_| self.number().map(drop))?;
                Some(Text::Units(count, start))
            }
            5 => self.count().and_then(|length| self.bytes(length)).map(Text::Latin1),
            _ => None,
        }
    }
}

impl<'c> Text<'c> {
    /// In UTF-8. `None` for one that is in the pool.
    pub fn decode(self) -> Option<Cow<'c, [u8]>> {
        let text: String = match self {
            Text::Utf8(bytes) => return Some(bytes.into()),
            Text::Pooled(_) => return None,
            Text::Latin1(bytes) => bytes.iter().map(|&byte| char::from(byte)).collect(),
            Text::Units(count, mut cursor) => {
                let units = (0..count).map_while(|_| Some(cursor.number()? as u16));
                char::decode_utf16(units).map(|unit| unit.unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
            }
        };
        Some(text.into_bytes().into())
    }
}
