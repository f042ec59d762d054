//! Writes JSON as it is produced, so that a report of any size or depth is never held in memory.

use std::fmt::Display;
use std::io::{self, Write};

use bstr::ByteSlice;
use serde::Serialize;
use serde_json::ser::{CompactFormatter, Formatter, Serializer};
use stackpipe_simd::leading_printable;

use crate::io::text::reorders_text;
use crate::io::{Error, Output, Result};

/// serde_json's compact form, in which strings are also safe to show on a terminal.
struct TerminalSafe;

impl Formatter for TerminalSafe {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, writer: &mut W, mut text: &str) -> io::Result<()> {
        if leading_printable(text.as_bytes()) == text.len() {
            return writer.write_all(text.as_bytes());
        }
        while let Some((at, unsafe_char)) = text.char_indices().find(|&(_, c)| c.is_control() || reorders_text(c)) {
            write!(writer, "{}\\u{:04x}", &text[..at], u32::from(unsafe_char))?;
            text = &text[at + unsafe_char.len_utf8()..];
        }
        writer.write_all(text.as_bytes())
    }
}

/// Serialises bytes as a string. Bytes that are not UTF-8 become U+FFFD.
pub struct Text<'a>(pub &'a [u8]);

impl Serialize for Text<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.0.to_str_lossy())
    }
}

/// Serialises a number exactly as it is displayed, which may be with more digits than a float has.
pub struct ExactNumber<T>(pub T);

impl<T: Display> Serialize for ExactNumber<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let digits = serde_json::value::RawValue::from_string(self.0.to_string());
        digits.map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

enum Container {
    Object,
    Array,
}

/// Streams the outer objects and arrays of a document. Their contents can be anything that serde can write.
pub struct Writer<'o> {
    output: &'o mut Output,
    open: Vec<Container>,
    is_first: bool,
    starts_line: bool,
    buffer: Vec<u8>,
}

impl<'o> Writer<'o> {
    /// Opens the document's top-level object.
    pub fn new(output: &'o mut Output) -> Result<Writer<'o>> {
        let mut writer = Writer { output, open: Vec::new(), is_first: true, starts_line: false, buffer: Vec::new() };
        writer.open_object(None)?;
        Ok(writer)
    }

    /// Puts the next member or item on a new line.
    pub fn on_new_line(&mut self) -> &mut Self {
        self.starts_line = true;
        self
    }

    pub fn member(&mut self, key: impl AsRef<[u8]>, value: impl Serialize) -> Result<()> {
        self.put(Some(key.as_ref()), |buffer| serialize(value, buffer))
    }

    pub fn item(&mut self, value: impl Serialize) -> Result<()> {
        self.put(None, |buffer| serialize(value, buffer))
    }

    /// Opens an object. `key` must be given inside another object, and be `None` inside an array.
    pub fn open_object(&mut self, key: Option<&str>) -> Result<()> {
        self.put(key.map(str::as_bytes), |buffer| CompactFormatter.begin_object(buffer))?;
        self.open.push(Container::Object);
        self.is_first = true;
        Ok(())
    }

    pub fn open_array(&mut self, key: &str) -> Result<()> {
        self.put(Some(key.as_bytes()), |buffer| CompactFormatter.begin_array(buffer))?;
        self.open.push(Container::Array);
        self.is_first = true;
        Ok(())
    }

    /// Writes an array with one item on each line.
    pub fn rows(&mut self, key: &str, rows: impl IntoIterator<Item = impl Serialize>) -> Result<()> {
        self.open_array(key)?;
        rows.into_iter().try_for_each(|row| self.on_new_line().item(row))?;
        self.close(1)
    }

    /// Closes the `count` innermost objects and arrays.
    pub fn close(&mut self, count: usize) -> Result<()> {
        for container in self.open.drain(self.open.len() - count..).rev() {
            self.is_first = false;
            self.output.write(if matches!(container, Container::Object) { b"}" } else { b"]" })?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.close(self.open.len())?;
        self.output.write(b"\n")
    }

    fn put(&mut self, key: Option<&[u8]>, write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> Result<()> {
        let buffer = &mut self.buffer;
        buffer.clear();
        let is_first = std::mem::replace(&mut self.is_first, false);
        let starts_line = std::mem::take(&mut self.starts_line);
        let written = CompactFormatter.begin_array_value(buffer, is_first).and_then(|()| {
            if starts_line {
                buffer.push(b'\n');
            }
            if let Some(key) = key {
                serialize(Text(key), buffer)?;
                CompactFormatter.begin_object_value(buffer)?;
            }
            write(buffer)
        });
        written.map_err(|error| Error::io("cannot write JSON", &error))?;
        self.output.write(buffer)
    }
}

fn serialize(value: impl Serialize, buffer: &mut Vec<u8>) -> io::Result<()> {
    Ok(value.serialize(&mut Serializer::with_formatter(buffer, TerminalSafe))?)
}
