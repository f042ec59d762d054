//! As much of Python's `marshal` format as a pstats file uses. Each value is a letter, and then its contents.

use std::rc::Rc;

use crate::io::limits::TABLE_ENTRIES;
use crate::io::{Error, ErrorKind, Input, MAX_BUFFERED, Position, Result};

/// Set in the letter of a value that a later one may refer to.
pub const IS_SHARED: u8 = 0x80;
const MAX_DEPTH: usize = 8;

#[derive(Clone)]
pub enum Object {
    Number(f64),
    Text(Rc<[u8]>),
    /// A tuple or a list.
    Items(Rc<[Object]>),
    Dictionary(Rc<[(Object, Object)]>),
    /// `None`, `True` or `False`.
    Constant,
    /// What ends a dictionary.
    End,
}

pub struct Unmarshaller<'a> {
    pub input: &'a mut Input,
    shared: Vec<Object>,
    /// Python 2 refers to its strings in a list of their own.
    interned: Vec<Object>,
}

impl<'a> Unmarshaller<'a> {
    /// Starts on a dictionary, which is then read an entry at a time.
    pub fn open(input: &'a mut Input) -> Result<Unmarshaller<'a>> {
        let mut reader = Unmarshaller { input, shared: Vec::new(), interned: Vec::new() };
        let [letter] = reader.array()?;
        if letter & !IS_SHARED != b'{' {
            return Err(Error::failed("this is no pstats file, which is a dictionary in Python's marshal format"));
        }
        reader.shared.extend((letter & IS_SHARED != 0).then_some(Object::Constant));
        Ok(reader)
    }

    pub fn entry(&mut self, depth: usize) -> Result<Option<(Object, Object)>> {
        match self.object(depth)? {
            Object::End => Ok(None),
            key => Ok(Some((key, self.object(depth)?))),
        }
    }

    fn damaged(&self, what: &str) -> Error {
        Error::failed(format!("the profile is damaged: {what}")).at(Position::Byte(self.input.offset()))
    }

    fn bytes(&mut self, count: usize) -> Result<&[u8]> {
        if self.input.peek(count.min(MAX_BUFFERED - 1))?.len() < count {
            let end = Position::Byte(self.input.offset() + self.input.buffered().len() as u64);
            return Err(Error::new(ErrorKind::CutOff, "the profile is cut off").at(end));
        }
        Ok(self.input.advance(count))
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.bytes(N)?.try_into().unwrap_or([0; N]))
    }

    fn length(&mut self, is_short: bool) -> Result<usize> {
        Ok(if is_short { self.array::<1>()?[0].into() } else { u32::from_le_bytes(self.array()?) as usize })
    }

    fn object(&mut self, depth: usize) -> Result<Object> {
        if depth > MAX_DEPTH {
            return Err(self.damaged("its values are nested too deep"));
        }
        let [letter] = self.array()?;
        // A container has its number before its contents have theirs.
        let place = (letter & IS_SHARED != 0).then_some(self.shared.len());
        place.map(|_| TABLE_ENTRIES.push(&mut self.shared, Object::Constant)).transpose()?;
        let object = self.contents(letter & !IS_SHARED, depth)?;
        if let Some(place) = place {
            self.shared[place] = object.clone();
        }
        Ok(object)
    }

    fn contents(&mut self, letter: u8, depth: usize) -> Result<Object> {
        Ok(match letter {
            b'0' => Object::End,
            b'N' | b'T' | b'F' => Object::Constant,
            b'i' => Object::Number(i32::from_le_bytes(self.array()?).into()),
            b'I' => Object::Number(i64::from_le_bytes(self.array()?) as f64),
            b'g' => Object::Number(f64::from_le_bytes(self.array()?)),
            b'l' => {
                // Digits of fifteen bits, the lowest first. Their count has the number's sign.
                let count = i32::from_le_bytes(self.array()?);
                let digits = self.bytes(2 * count.unsigned_abs() as usize)?.as_chunks().0.iter().rev();
                let size = digits.fold(0.0, |sum, &digit| sum * 32768.0 + f64::from(u16::from_le_bytes(digit)));
                Object::Number(size.copysign(count.into()))
            }
            b's' | b'u' | b't' | b'a' | b'A' | b'z' | b'Z' => {
                let length = self.length(matches!(letter, b'z' | b'Z'))?;
                let text = Object::Text(self.bytes(length)?.into());
                self.interned.extend((letter == b't').then(|| text.clone()));
                text
            }
            b'(' | b')' | b'[' => {
                let mut items = Vec::new();
                for _ in 0..self.length(letter == b')')? {
                    TABLE_ENTRIES.push(&mut items, self.object(depth + 1)?)?;
                }
                Object::Items(items.into())
            }
            b'{' => {
                let mut entries = Vec::new();
                while let Some(entry) = self.entry(depth + 1)? {
                    TABLE_ENTRIES.push(&mut entries, entry)?;
                }
                Object::Dictionary(entries.into())
            }
            b'r' | b'R' => {
                let index = self.length(false)?;
                let earlier = if letter == b'r' { &self.shared } else { &self.interned };
                earlier.get(index).cloned().ok_or_else(|| self.damaged("a value refers to none before it"))?
            }
            _ => return Err(self.damaged("a value is of a kind that no profile has")),
        })
    }
}
