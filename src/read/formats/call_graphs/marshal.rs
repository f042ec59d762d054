//! The subset of Python's `marshal` format that pstats files use. Each value is a type code followed by its contents.

use std::rc::Rc;

use crate::io::limits::TABLE_ENTRIES;
use crate::io::{Error, ErrorKind, Input, MAX_BUFFERED, Position, Result};

/// `FLAG_REF`, which is set in the type code of a value that a later value may refer to.
pub const IS_SHARED: u8 = 0x80;
/// The nesting limit. `python -m profile` stores the program's code objects, which nest as its functions do.
const MAX_DEPTH: usize = 200;

#[derive(Clone)]
pub enum Object {
    Number(f64),
    Text(Rc<[u8]>),
    /// A tuple or a list.
    Items(Rc<[Object]>),
    Dictionary(Rc<[(Object, Object)]>),
    /// `None`, `True`, `False`, or a value that only occurs in code objects.
    Constant,
    /// The marker that ends a dictionary.
    End,
}

pub struct Unmarshaller<'a> {
    pub input: &'a mut Input,
    shared: Vec<Object>,
    /// Python 2's interned strings, which are referred to by a separate index.
    interned: Vec<Object>,
    /// The number of integers at the start of a code object, which depends on the version of Python.
    code_numbers: Option<usize>,
}

impl<'a> Unmarshaller<'a> {
    /// Opens the top-level dictionary, which `entry` then reads one entry at a time.
    pub fn open(input: &'a mut Input) -> Result<Unmarshaller<'a>> {
        let mut reader = Unmarshaller { input, shared: Vec::new(), interned: Vec::new(), code_numbers: None };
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
        // A container gets its reference index before its contents get theirs.
        let place = (letter & IS_SHARED != 0).then_some(self.shared.len());
        place.map(|_| TABLE_ENTRIES.push(&mut self.shared, Object::Constant)).transpose()?;
        let object = self.contents(letter & !IS_SHARED, depth)?;
        if let Some(place) = place {
            self.shared[place] = object.clone();
        }
        Ok(object)
    }

    fn objects(&mut self, count: usize, depth: usize) -> Result<Vec<Object>> {
        let mut items = Vec::new();
        for _ in 0..count {
            TABLE_ENTRIES.push(&mut items, self.object(depth + 1)?)?;
        }
        Ok(items)
    }

    /// Reads a code object, and returns its file name.
    fn code(&mut self, depth: usize) -> Result<Object> {
        // The first code object is a module's. Its integers are too small to be mistaken for the type code of the
        // bytecode that follows them.
        let start = self.input.peek(6 * 4 + 1)?;
        let is_bytecode_at = |count: &usize| start.get(4 * count).is_some_and(|letter| letter & !IS_SHARED == b's');
        self.code_numbers = self.code_numbers.or_else(|| (4..=6).find(is_bytecode_at));
        let numbers = self.code_numbers.ok_or_else(|| self.damaged("a code object is of no known version"))?;
        self.bytes(4 * numbers)?;
        let parts = self.objects(8, depth)?;
        let _first_line = self.array::<4>()?;
        // Python 3.11 has bytes where there used to be a tuple, and adds an exception table after the line table.
        let (file, tables) = if matches!(parts[4], Object::Text(_)) { (5, 2) } else { (6, 1) };
        self.objects(tables, depth)?;
        Ok(parts[file].clone())
    }

    fn contents(&mut self, letter: u8, depth: usize) -> Result<Object> {
        Ok(match letter {
            b'0' => Object::End,
            b'N' | b'T' | b'F' | b'.' => Object::Constant,
            b'c' => self.code(depth)?,
            b'y' => self.array::<16>().map(|_| Object::Constant)?,
            b':' => self.objects(3, depth).map(|_| Object::Constant)?,
            b'i' => Object::Number(i32::from_le_bytes(self.array()?).into()),
            b'I' => Object::Number(i64::from_le_bytes(self.array()?) as f64),
            b'g' => Object::Number(f64::from_le_bytes(self.array()?)),
            b'l' => {
                // A long integer has 15-bit digits, least significant first. The digit count carries the number's sign.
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
            b'(' | b')' | b'[' | b'<' | b'>' => {
                let count = self.length(letter == b')')?;
                Object::Items(self.objects(count, depth)?.into())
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
