//! JFR's numbers and strings, and the values that are built from them. Each function here returns `None` where the
//! bytes end too soon or make no sense, or where a field is missing or null.

use std::borrow::Cow;

use super::chunk::Chunk;
use super::metadata::{Encoding, Field};

#[derive(Clone, Copy)]
pub struct Cursor<'c>(pub &'c [u8]);

/// A string as it is stored.
#[derive(Clone, Copy)]
pub enum Text<'c> {
    Utf8(&'c [u8]),
    Latin1(&'c [u8]),
    /// A number of UTF-16 code units, each stored as a number.
    Units(usize, Cursor<'c>),
    /// A key in the pool of strings.
    Pooled(u64),
}

impl<'c> Cursor<'c> {
    #[inline]
    pub fn bytes(&mut self, count: usize) -> Option<&'c [u8]> {
        self.0.split_off(..count)
    }

    /// Reads a varint, which has seven bits in each byte, the lowest first. The ninth byte has eight.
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

    /// Reads the length of a list. Each item takes at least one byte, which bounds it.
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
    /// Returns the text in UTF-8, or `None` if it is in the pool of strings.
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

#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub chunk: &'a Chunk<'a>,
    pub class: usize,
    pub cursor: Cursor<'a>,
}

impl<'a> Value<'a> {
    #[inline]
    fn find(self, name: &str) -> Option<(&'a Field, Cursor<'a>)> {
        let metadata = &self.chunk.metadata;
        let mut cursor = self.cursor;
        for field in &metadata.classes[self.class].fields {
            if field.name == name.as_bytes() {
                return Some((field, cursor));
            }
            metadata.skip_field(field, &mut cursor, 0)?;
        }
        None
    }

    /// Returns a field that is an integer, a boolean as 0 or 1, or the key of a constant.
    #[inline]
    pub fn number(self, name: &str) -> Option<u64> {
        let (field, mut cursor) = self.find(name)?;
        match self.chunk.metadata.classes[field.class].encoding {
            _ if field.is_pooled => cursor.number(),
            Encoding::Number => cursor.number(),
            Encoding::Raw(1) => cursor.0.first().map(|&byte| byte.into()),
            _ => None,
        }
    }

    pub fn float(self, name: &str) -> Option<f32> {
        let (field, cursor) = self.find(name)?;
        let bytes = cursor.0.first_chunk().filter(|_| self.chunk.metadata.classes[field.class].name == b"float");
        bytes.map(|&bytes| f32::from_be_bytes(bytes))
    }

    pub fn get(self, name: &str) -> Option<Value<'a>> {
        let (field, cursor) = self.find(name)?;
        self.item(field, cursor)
    }

    fn item(self, field: &Field, mut cursor: Cursor<'a>) -> Option<Value<'a>> {
        let cursor = if field.is_pooled { self.chunk.constant(field.class, cursor.number()?)? } else { cursor };
        Some(Value { chunk: self.chunk, class: field.class, cursor })
    }

    pub fn items(self, name: &str) -> Option<impl Iterator<Item = Value<'a>>> {
        let (field, mut cursor) = self.find(name).filter(|(field, _)| field.is_array)?;
        Some((0..cursor.count()?).map_while(move |_| {
            let start = cursor;
            self.chunk.metadata.skip_item(field, &mut cursor, 0)?;
            self.item(field, start)
        }))
    }

    /// Returns a field that is a string, or a wrapper of one such as a symbol. An empty string counts as missing.
    pub fn text(self, name: &str) -> Option<Cow<'a, [u8]>> {
        let classes = &self.chunk.metadata.classes;
        let mut value = self.get(name)?;
        if let [only] = &classes[value.class].fields[..] {
            value = value.item(only, value.cursor)?;
        }
        let text = match value.cursor.text().filter(|_| classes[value.class].encoding == Encoding::Text)? {
            Text::Pooled(key) => self.chunk.constant(value.class, key)?.text()?,
            text => text,
        };
        text.decode().filter(|text| !text.is_empty())
    }
}
