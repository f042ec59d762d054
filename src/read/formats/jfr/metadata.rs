//! The types of a chunk. They are stored as a tree of elements with attributes, like this XML:
//!
//! ```text
//! <class name="jdk.ThreadPark" id="101"> <field name="parkedClass" class="21" constantPool="true"/> … </class>
//! ```

use std::borrow::Cow;

use ahash::HashMap;

use super::value::Cursor;
use crate::io::text::parse_number;

/// The limit on the nesting of elements, and of values within values.
pub const MAX_DEPTH: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Number,
    /// A fixed number of bytes.
    Raw(usize),
    Text,
    Fields,
}

pub struct Class {
    pub name: Vec<u8>,
    pub encoding: Encoding,
    pub fields: Vec<Field>,
}

pub struct Field {
    pub name: Vec<u8>,
    /// The index of the field's type in `Metadata::classes`.
    pub class: usize,
    pub is_pooled: bool,
    pub is_array: bool,
}

#[derive(Default)]
pub struct Metadata {
    pub classes: Vec<Class>,
    by_id: HashMap<u64, usize>,
    /// The bytes that this was parsed from. Most chunks repeat the last one's metadata, which then need not be parsed
    /// again.
    source: Vec<u8>,
}

impl Metadata {
    /// `event` is what follows the size and the type.
    pub fn update(&mut self, mut event: Cursor<'_>) -> Option<()> {
        let _start = event.number()?;
        let _duration = event.number()?;
        let _version = event.number()?;
        if event.0 != self.source {
            *self = Metadata { source: event.0.to_vec(), ..Metadata::parse(event)? };
        }
        Some(())
    }

    fn parse(mut event: Cursor<'_>) -> Option<Metadata> {
        let strings = (0..event.count()?).map(|_| event.text()?.decode()).collect::<Option<Vec<_>>>()?;
        let mut metadata = Metadata::default();
        metadata.read_element(&mut event, &strings, 0)?;
        // A field may name a class that comes after it, and has held its id so far.
        for field in metadata.classes.iter_mut().flat_map(|class| &mut class.fields) {
            field.class = *metadata.by_id.get(&(field.class as u64))?;
        }
        Some(metadata)
    }

    fn read_element(&mut self, cursor: &mut Cursor<'_>, strings: &[Cow<'_, [u8]>], depth: usize) -> Option<()> {
        let string = |cursor: &mut Cursor<'_>| strings.get(cursor.number()? as usize).map(|text| &text[..]);
        let element = string(cursor).filter(|_| depth < MAX_DEPTH)?;
        let mut name = &b""[..];
        let mut id = None;
        let mut is_pooled = false;
        let mut is_array = false;
        for _ in 0..cursor.count()? {
            match (string(cursor)?, string(cursor)?) {
                (b"name", value) => name = value,
                (b"id" | b"class", value) => id = parse_number(value),
                (b"constantPool", value) => is_pooled = value != b"false",
                (b"dimension", value) => is_array = value != b"0",
                _ => continue,
            }
        }
        if element == b"class" {
            self.by_id.insert(id?, self.classes.len());
            self.classes.push(Class { name: current_name(name), encoding: encoding_of(name), fields: Vec::new() });
        } else if element == b"field" {
            self.classes.last_mut()?.fields.push(Field {
                name: name.to_vec(),
                class: id? as usize,
                is_pooled,
                is_array,
            });
        }
        (0..cursor.count()?).try_for_each(|_| self.read_element(cursor, strings, depth + 1))
    }

    #[inline]
    pub fn with_id(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    /// Moves past a value of a class.
    pub fn skip(&self, class: usize, cursor: &mut Cursor<'_>, depth: usize) -> Option<()> {
        let class = &self.classes[class];
        match class.encoding {
            Encoding::Number => cursor.number().map(drop),
            Encoding::Raw(size) => cursor.bytes(size).map(drop),
            Encoding::Text => cursor.text().map(drop),
            // Values of no size could be nested without end in a few bytes.
            Encoding::Fields if class.fields.is_empty() || depth == MAX_DEPTH => None,
            Encoding::Fields => class.fields.iter().try_for_each(|field| self.skip_field(field, cursor, depth + 1)),
        }
    }

    #[inline]
    pub fn skip_field(&self, field: &Field, cursor: &mut Cursor<'_>, depth: usize) -> Option<()> {
        let count = if field.is_array { cursor.count()? } else { 1 };
        (0..count).try_for_each(|_| self.skip_item(field, cursor, depth))
    }

    /// Moves past a field's value, or one of them if it is an array.
    #[inline]
    pub fn skip_item(&self, field: &Field, cursor: &mut Cursor<'_>, depth: usize) -> Option<()> {
        if field.is_pooled || self.classes[field.class].encoding == Encoding::Number {
            return cursor.number().map(drop);
        }
        self.skip(field.class, cursor, depth)
    }
}

fn encoding_of(class: &[u8]) -> Encoding {
    match class {
        b"char" | b"short" | b"int" | b"long" => Encoding::Number,
        b"boolean" | b"byte" => Encoding::Raw(1),
        b"float" => Encoding::Raw(4),
        b"double" => Encoding::Raw(8),
        b"java.lang.String" => Encoding::Text,
        _ => Encoding::Fields,
    }
}

/// JDK 9 and 10 have the same types as later ones, in packages of Oracle's.
fn current_name(name: &[u8]) -> Vec<u8> {
    match name.strip_prefix(b"com.oracle.jdk.").or(name.strip_prefix(b"com.oracle.jfr.")) {
        Some(rest) => [b"jdk.", rest].concat(),
        None => name.to_vec(),
    }
}
