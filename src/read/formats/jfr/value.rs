//! Reading a value's fields by their names. Each gives `None` for a field that is missing or null.

use std::borrow::Cow;

use super::chunk::Chunk;
use super::cursor::{Cursor, Text};
use super::metadata::{Encoding, Field};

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

    /// A whole number, a truth value as 0 or 1, or the key of a constant.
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

    /// A string, or a wrapper of one, such as a symbol. Never empty.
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
