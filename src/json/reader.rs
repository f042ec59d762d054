//! Walks a JSON document as it arrives, holding one value at a time.

use super::scan::{MAX_NESTING, Members, Scanner, Stop, TOO_DEEP, expected_after, skip_space};
use super::shapes::ShapeCache;
use super::string::{escaped_control, repair, text_of};
use crate::io::{Error, ErrorKind, Input, Log, Position, Result};
use crate::simd::Specials;

pub struct Reader<'a> {
    input: &'a mut Input,
    scanner: Scanner,
    depth: usize,
    repaired: Vec<u8>,
    /// Where the first repair was made, and how many values had one.
    repairs: Option<(u64, u64)>,
}

/// An array or object that is being read.
pub struct Items {
    closer: u8,
    started: bool,
}

impl<'a> Reader<'a> {
    pub fn new(input: &'a mut Input) -> Reader<'a> {
        Reader { input, scanner: Scanner::default(), depth: 0, repaired: Vec::new(), repairs: None }
    }

    /// How many bytes have been consumed.
    pub fn offset(&self) -> u64 {
        self.input.offset()
    }

    /// The place of the next value.
    pub fn position(&self) -> Position {
        Position::Byte(self.input.offset() + skip_space(self.input.buffered(), 0).unwrap_or(0) as u64)
    }

    /// The next byte that is not white space; `None` at the end.
    #[inline]
    pub fn peek(&mut self) -> Result<Option<u8>> {
        Ok(self.next_token()?.map(|at| self.input.buffered()[at]))
    }

    #[inline(always)]
    fn next_token(&mut self) -> Result<Option<usize>> {
        loop {
            let found = skip_space(self.input.buffered(), 0);
            if found.is_some() || !self.input.grow()? {
                return Ok(found);
            }
        }
    }

    /// Consumes `token` if it comes next.
    #[inline(always)]
    fn take(&mut self, token: u8) -> Result<bool> {
        let at = self.next_token()?.ok_or_else(|| self.cut_off())?;
        let found = self.input.buffered()[at] == token;
        if found {
            self.input.advance(at + 1);
        }
        Ok(found)
    }

    #[inline]
    fn expect(&mut self, token: u8, otherwise: &str) -> Result<()> {
        if self.take(token)? { Ok(()) } else { Err(malformed(otherwise).at(self.position())) }
    }

    pub fn begin_array(&mut self) -> Result<Items> {
        self.begin(b'[', "expected an array")
    }

    pub fn begin_object(&mut self) -> Result<Items> {
        self.begin(b'{', "expected an object")
    }

    fn begin(&mut self, opener: u8, otherwise: &str) -> Result<Items> {
        if self.depth == MAX_NESTING {
            return Err(malformed(TOO_DEEP).at(self.position()));
        }
        self.expect(opener, otherwise)?;
        self.depth += 1;
        Ok(Items { closer: opener + 2, started: false })
    }

    /// Moves to the next item, or past the closing bracket if there is none.
    #[inline]
    pub fn next_item(&mut self, items: &mut Items) -> Result<bool> {
        if items.started && self.take(b',')? {
            return Ok(true);
        }
        if self.take(items.closer)? {
            self.depth -= 1;
            return Ok(false);
        }
        if items.started {
            return Err(malformed(expected_after(items.closer)).at(self.position()));
        }
        items.started = true;
        Ok(true)
    }

    /// The next key as it is written, with any white space before it. Its value comes next.
    pub fn next_raw_key(&mut self, object: &mut Items) -> Result<Option<Vec<u8>>> {
        if !self.next_item(object)? {
            return Ok(None);
        }
        let key = self.spaced_key()?.to_vec();
        self.expect(b':', "expected `:`")?;
        Ok(Some(key))
    }

    fn spaced_key(&mut self) -> Result<&[u8]> {
        if self.peek()?.is_some_and(|byte| byte != b'"') {
            return Err(malformed("expected a key in double quotes").at(self.position()));
        }
        Ok(self.spaced_value(&mut ())?.0)
    }

    /// The text of the next key. Its value comes next.
    pub fn next_key(&mut self, object: &mut Items) -> Result<Option<Vec<u8>>> {
        Ok(self.next_raw_key(object)?.map(|key| text_of(key.trim_ascii_start()).into_owned()))
    }

    /// The next value whole, with any white space before it, and whether it was repaired. `members` gets ranges within it.
    #[inline]
    pub fn spaced_value(&mut self, members: &mut impl Members) -> Result<(&[u8], bool)> {
        let end = loop {
            match self.scanner.scan(self.input.buffered(), 0, self.depth, members) {
                Some(end) => break end,
                None => self.read_on()?,
            }
        };
        let Some(at) = self.scanner.first_repair else { return Ok((self.input.advance(end), false)) };
        self.count_repair(at);
        self.repaired.clear();
        repair(self.input.advance(end), &mut self.repaired);
        self.scanner.scan(&self.repaired, 0, self.depth, members);
        Ok((&self.repaired, true))
    }

    /// Reads on in an array, after one of its items, for as long as that is quick: while each item is an object that
    /// follows its comma in the buffer. `each` gets the item as from `spaced_value`, with its members and offset.
    #[inline]
    pub fn usual_items<M: Members + Clone + Default>(
        &mut self,
        shapes: &mut ShapeCache<M>,
        mut each: impl FnMut(&[u8], &M, u64) -> Result<()>,
    ) -> Result<()> {
        let mut scanned = M::default();
        while let Some(shape) = shapes.shape_of(self.input.buffered()) {
            let bytes = &self.input.buffered()[1..];
            let offset = self.input.offset() + 1;
            let (length, members) = if shapes.knows(shape) {
                (shape.length, shapes.members(shape))
            } else {
                let end = self.scanner.scan(bytes, 0, self.depth, &mut scanned);
                let (Some(length), None) = (end, self.scanner.first_repair) else { break };
                shapes.learn(shape, &bytes[..length], &scanned);
                (length, &scanned)
            };
            each(&self.input.advance(1 + length)[1..], members, offset)?;
        }
        Ok(())
    }

    pub fn value(&mut self) -> Result<&[u8]> {
        Ok(self.spaced_value(&mut ())?.0.trim_ascii_start())
    }

    /// Calls `each`, which must read one value, for every item of the array that comes next.
    pub fn each_item(&mut self, mut each: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        let mut array = self.begin_array()?;
        while self.next_item(&mut array)? {
            self.peek()?;
            let position = self.position();
            each(self).map_err(|error| error.at(position))?;
        }
        Ok(())
    }

    /// Calls `each`, which must read one value, with every key of the object that comes next.
    pub fn each_member(&mut self, mut each: impl FnMut(&[u8], &mut Self) -> Result<()>) -> Result<()> {
        let mut object = self.begin_object()?;
        while let Some(key) = self.next_key(&mut object)? {
            each(&key, self)?;
        }
        Ok(())
    }

    pub fn skip_value(&mut self) -> Result<()> {
        self.copy_value(|_| Ok(()))
    }

    /// Hands over the next value piece by piece, so that it may be of any size.
    pub fn copy_value(&mut self, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut open: Vec<Items> = Vec::new();
        loop {
            let space = self.next_token()?.ok_or_else(|| self.cut_off())?;
            write(self.input.advance(space))?;
            let first = self.input.buffered()[0];
            let buffered_whole = self.scanner.scan(self.input.buffered(), 0, self.depth, &mut ()).is_some();
            match first {
                b'[' | b'{' if !buffered_whole => {
                    open.push(self.begin(first, "")?);
                    write(&[first])?;
                }
                b'"' if !buffered_whole => self.copy_string(&mut write)?,
                _ => write(self.value()?)?,
            }
            loop {
                let Some(items) = open.last_mut() else { return Ok(()) };
                self.copy_space(&mut write)?;
                let closer = items.closer;
                let separator = if items.started { &b","[..] } else { b"" };
                if self.next_item(items)? {
                    write(separator)?;
                    if closer == b'}' {
                        self.copy_key(&mut write)?;
                    }
                    break;
                }
                write(&[closer])?;
                open.pop();
            }
        }
    }

    fn copy_space(&mut self, write: &mut impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let space = self.next_token()?.unwrap_or(0);
        write(self.input.advance(space))
    }

    fn copy_key(&mut self, write: &mut impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        write(self.spaced_key()?)?;
        self.copy_space(write)?;
        self.expect(b':', "expected `:`")?;
        write(b":")
    }

    fn copy_string(&mut self, write: &mut impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        write(self.input.advance(1))?;
        loop {
            let plain = Specials::default().next(self.input.buffered(), 0).unwrap_or(self.input.buffered().len());
            write(self.input.advance(plain))?;
            self.scanner.stop = Stop::NeedsMore;
            match self.input.buffered().first().copied() {
                Some(b'"') => return write(self.input.advance(1)),
                Some(b'\\') => match self.scanner.escape_or_control(self.input.buffered(), 0) {
                    Some(length) => write(self.input.advance(length))?,
                    None => self.read_on()?,
                },
                Some(control) => {
                    self.count_repair(0);
                    self.input.advance(1);
                    write(escaped_control(control).as_bytes())?;
                }
                None => self.read_on()?,
            }
        }
    }

    /// After a scan that stopped: gets more bytes, or says why that would not help.
    fn read_on(&mut self) -> Result<()> {
        match self.scanner.stop {
            Stop::Malformed { at, cause } => Err(malformed(cause).at(Position::Byte(self.input.offset() + at as u64))),
            Stop::NeedsMore if self.input.grow()? => Ok(()),
            Stop::NeedsMore => Err(self.cut_off()),
        }
    }

    fn count_repair(&mut self, at: usize) {
        self.repairs.get_or_insert((self.input.offset() + at as u64, 0)).1 += 1;
    }

    /// Checks that nothing follows the document, and reports what was repaired.
    pub fn finish(&mut self, log: &mut Log) -> Result<()> {
        if self.peek()?.is_some() {
            return Err(malformed("there is more after the end of the document").at(self.position()));
        }
        self.report_repairs(log)
    }

    pub fn report_repairs(&mut self, log: &mut Log) -> Result<()> {
        let Some((offset, count)) = self.repairs.take() else { return Ok(()) };
        let describe = || "JSON allows no NaN, no Infinity and no raw control character in a string".into();
        log.problems(Position::Byte(offset), count, "repaired", describe)
    }

    fn cut_off(&self) -> Error {
        let end = self.input.offset() + self.input.buffered().len() as u64;
        Error::new(ErrorKind::CutOff, "the JSON is cut off").at(Position::Byte(end))
    }
}

fn malformed(cause: &str) -> Error {
    Error::failed(format!("malformed JSON: {cause}"))
}
