//! Reads a JSON document as it arrives, holding one value at a time.

use stackpipe_simd::{Shape, ShapeHasher, StringScanner, find_text};

use super::scan::closer_of;
use super::scan::last_string_value;
use super::scan::{
    Defect, MAX_NESTING, Members, Scanner, Stop, TOO_DEEP, escape_length, escaped_control, expected_after, put_string,
    repair, skip_space, text_of,
};
use crate::io::{Error, ErrorKind, Input, Log, Position, Result};

/// A shorter string is buffered whole, since one invalid escape at its end turns all its backslashes into plain text.
const MIN_STREAMED_STRING: usize = 1 << 20;

pub struct Reader<'a> {
    input: &'a mut Input,
    scanner: Scanner,
    depth: usize,
    repaired: Vec<u8>,
    repairs: Option<Repairs>,
    /// If the input ends in zero bytes: the start of the value that they cut off. The zeros have been consumed.
    cut_by_zeros: Option<Position>,
}

/// The repairs so far, which end up in one note.
struct Repairs {
    first_offset: u64,
    first_defect: Defect,
    count: u64,
}

/// An array or object that is being read.
pub struct Items {
    closer: u8,
    started: bool,
}

impl<'a> Reader<'a> {
    pub fn new(input: &'a mut Input) -> Reader<'a> {
        Reader { input, scanner: Scanner::default(), depth: 0, repaired: Vec::new(), repairs: None, cut_by_zeros: None }
    }

    /// Returns the number of bytes that have been consumed.
    pub fn offset(&self) -> u64 {
        self.input.offset()
    }

    /// Returns the position of the next value.
    pub fn position(&self) -> Position {
        let space = skip_space(self.input.buffered(), 0).unwrap_or(0);
        self.cut_by_zeros.unwrap_or(Position::Byte(self.input.offset() + space as u64))
    }

    /// Returns the next byte that is not white space, or `None` at the end.
    #[inline]
    pub fn peek(&mut self) -> Result<Option<u8>> {
        Ok(self.next_token()?.map(|at| self.input.buffered()[at]))
    }

    #[inline]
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
        if self.take(token)? { Ok(()) } else { Err(self.unexpected(otherwise)) }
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
        Ok(Items { closer: closer_of(opener), started: false })
    }

    /// Moves to the next item. If there is none, moves past the closing bracket and returns false.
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
            return Err(self.unexpected(expected_after(items.closer)));
        }
        items.started = true;
        Ok(true)
    }

    /// Returns the next key as it is written, with any white space before it. The caller must read its value next.
    pub fn next_raw_key(&mut self, object: &mut Items) -> Result<Option<Vec<u8>>> {
        if !self.next_item(object)? {
            return Ok(None);
        }
        let key = self.key_with_space()?.to_vec();
        self.expect(b':', "expected `:`")?;
        Ok(Some(key))
    }

    fn key_with_space(&mut self) -> Result<&[u8]> {
        if self.peek()?.is_some_and(|byte| byte != b'"') {
            return Err(self.unexpected("expected a key in double quotes"));
        }
        Ok(self.spaced_value(&mut ())?.0)
    }

    /// Returns the next key without quotes and escapes. The caller must read its value next.
    pub fn next_key(&mut self, object: &mut Items) -> Result<Option<Vec<u8>>> {
        Ok(self.next_raw_key(object)?.map(|key| text_of(key.trim_ascii_start()).into_owned()))
    }

    /// Returns the next value with any white space before it, and whether it was repaired. `members` receives ranges
    /// within the returned text.
    #[inline]
    pub fn spaced_value(&mut self, members: &mut impl Members) -> Result<(&[u8], bool)> {
        let end = loop {
            match self.scanner.scan(self.input.buffered(), 0, self.depth, members) {
                Some(end) => break end,
                None => self.read_more()?,
            }
        };
        let Some((at, defect)) = self.scanner.first_repair else { return Ok((self.input.advance(end), false)) };
        self.count_repair(at, defect);
        self.repaired.clear();
        repair(self.input.advance(end), &mut self.repaired);
        self.scanner.scan(&self.repaired, 0, self.depth, members);
        Ok((&self.repaired, true))
    }

    /// Returns the start of the last string value before the error, after `spaced_value` has refused a value. A
    /// bare quote inside that string would explain the error.
    pub fn string_before_error(&self) -> Option<usize> {
        match self.scanner.stop {
            Stop::Malformed { at, .. } => last_string_value(self.input.buffered().get(..at)?),
            Stop::NeedsMore => None,
        }
    }

    /// Returns the text of the value that was repaired last.
    pub fn repaired(&self) -> &[u8] {
        &self.repaired
    }

    /// Retries an object that `spaced_value` has refused, assuming that its string at `start` holds unescaped quotes.
    /// The string is taken to be the shortest one on its line that makes the object valid JSON and that `is_sound`
    /// accepts. On success the object is consumed, and `repaired` has its text.
    #[cold]
    pub fn repair_bare_quotes<M: Members>(
        &mut self,
        start: Option<usize>,
        members: &mut M,
        is_sound: impl Fn(&M, &[u8]) -> bool,
    ) -> Result<bool> {
        const MAX_QUOTES: usize = 64;
        const MAX_OBJECT: usize = 1 << 20;
        let is_string = |&start: &usize| self.cut_by_zeros.is_none() && self.input.buffered().get(start) == Some(&b'"');
        let Some(start) = start.filter(is_string) else { return Ok(false) };
        let mut wanted = start + 1;
        loop {
            wanted += wanted.max(1024);
            let bytes = self.input.peek(wanted)?;
            let bytes = &bytes[..bytes.len().min(wanted)];
            let line = bytes[start + 1..].split(|&byte| byte == b'\n').next().unwrap_or_default();
            for length in memchr::memchr_iter(b'"', line).skip(1).take(MAX_QUOTES) {
                let mut text = bytes[..start].to_vec();
                put_string(&line[..length], false, &mut text);
                text.extend(&bytes[start + length + 2..]);
                let Some(end) = self.scanner.scan(&text, 0, self.depth, members) else { continue };
                let is_followed_well = matches!(text[end..].trim_ascii_start(), [] | [b',' | b']', ..]);
                if is_followed_well && is_sound(members, &line[..length]) {
                    let consumed = bytes.len() - (text.len() - end);
                    self.count_repair(start, Defect::BareQuote);
                    self.input.advance(consumed);
                    self.repaired.clear();
                    repair(&text[..end], &mut self.repaired);
                    self.scanner.scan(&self.repaired, 0, self.depth, members);
                    return Ok(true);
                }
            }
            if bytes.len() < wanted || wanted > MAX_OBJECT {
                return Ok(false);
            }
        }
    }

    /// The fast path through an array of objects, to be called after one of its items. It stops at the first item that
    /// is not buffered whole or that needs a repair. `each` receives each item's text, members and offset.
    #[inline]
    pub fn read_cached_items<M: Members + Clone + Default>(
        &mut self,
        shapes: &mut ShapeCache<M>,
        mut each: impl FnMut(&[u8], &M, u64) -> Result<()>,
    ) -> Result<()> {
        let mut scanned = M::default();
        while let Some(shape) = shapes.shape_of(self.input.buffered()) {
            let bytes = &self.input.buffered()[1..];
            let offset = self.input.offset() + 1;
            let (length, members) = if shapes.contains(shape) {
                (shape.length, shapes.members(shape))
            } else {
                let end = self.scanner.scan(bytes, 0, self.depth, &mut scanned);
                let (Some(length), None) = (end, self.scanner.first_repair) else { break };
                shapes.insert(shape, &bytes[..length], &scanned);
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

    /// Passes the next value to `write` piece by piece, so that it may be of any size.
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
                b'"' if !buffered_whole && self.input.buffered().len() < MIN_STREAMED_STRING => {
                    self.read_more()?;
                    continue;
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
        write(self.key_with_space()?)?;
        self.copy_space(write)?;
        self.expect(b':', "expected `:`")?;
        write(b":")
    }

    fn copy_string(&mut self, write: &mut impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        write(self.input.advance(1))?;
        loop {
            let plain = StringScanner::default().next(self.input.buffered(), 0).unwrap_or(self.input.buffered().len());
            write(self.input.advance(plain))?;
            self.scanner.stop = Stop::NeedsMore;
            match self.input.buffered().first().copied() {
                Some(b'"') => return write(self.input.advance(1)),
                Some(b'\\') => match escape_length(self.input.buffered()) {
                    Some(0) => return Err(self.malformed_at(0, "a string has a bad escape")),
                    Some(length) => write(self.input.advance(length))?,
                    None => self.read_more()?,
                },
                Some(control) => {
                    self.count_repair(0, Defect::NotANumberOrControl);
                    self.input.advance(1);
                    write(escaped_control(control).as_bytes())?;
                }
                None => self.read_more()?,
            }
        }
    }

    /// Handles a scan that stopped: reads more bytes if that could help, and otherwise returns the error.
    fn read_more(&mut self) -> Result<()> {
        match self.scanner.stop {
            Stop::Malformed { at, cause } => Err(self.malformed_at(at, cause)),
            Stop::NeedsMore if self.input.grow()? => Ok(()),
            Stop::NeedsMore => Err(self.cut_off()),
        }
    }

    /// Returns the error for an unexpected next token.
    fn unexpected(&mut self, cause: &str) -> Error {
        self.malformed_at(skip_space(self.input.buffered(), 0).unwrap_or(0), cause)
    }

    /// Returns the error for the buffered token at `at`. If only zero bytes follow from within that token, the JSON
    /// counts as truncated and not as malformed.
    #[cold]
    fn malformed_at(&mut self, at: usize, cause: &str) -> Error {
        const LONGEST_WORD: usize = "-Infinity".len();
        let error = malformed(cause).at(Position::Byte(self.input.offset() + at as u64));
        let token = self.input.buffered()[at..].iter().take(LONGEST_WORD);
        let length = token.take_while(|&&byte| byte.is_ascii_alphabetic() || byte == b'-').count();
        if self.input.buffered().get(at + length) != Some(&0) {
            return error;
        }
        self.cut_by_zeros = Some(self.position());
        self.input.advance(at + length);
        let zeros = Position::Byte(self.input.offset());
        match skip_zeros_to_end(self.input) {
            Ok(true) => Error::new(ErrorKind::CutOff, "the JSON is cut off here, and ends in zero bytes").at(zeros),
            Ok(false) => error,
            Err(failure) => failure,
        }
    }

    fn count_repair(&mut self, at: usize, defect: Defect) {
        let first_offset = self.input.offset() + at as u64;
        self.repairs.get_or_insert(Repairs { first_offset, first_defect: defect, count: 0 }).count += 1;
    }

    /// Checks that nothing follows the document, and reports what was repaired.
    pub fn finish(&mut self, log: &mut Log) -> Result<()> {
        if self.peek()?.is_some() {
            return Err(self.unexpected("there is more after the end of the document"));
        }
        self.report_repairs(log)
    }

    pub fn report_repairs(&mut self, log: &mut Log) -> Result<()> {
        let Some(Repairs { first_offset, first_defect, count }) = self.repairs.take() else { return Ok(()) };
        let cause = match first_defect {
            Defect::NotANumberOrControl => "JSON allows no NaN, no Infinity and no raw control character in a string",
            Defect::BareBackslash => "a backslash starts no escape, so all those in its string are plain ones",
            Defect::BareQuote => "a string holds quotes that are not escaped",
        };
        log.problems(Position::Byte(first_offset), count, "repaired", || cause.into())
    }

    fn cut_off(&self) -> Error {
        let end = self.input.offset() + self.input.buffered().len() as u64;
        Error::new(ErrorKind::CutOff, "the JSON is cut off").at(Position::Byte(end))
    }
}

/// Consumes zero bytes, and returns whether the input ends with them, as a file may after a loss of power.
pub fn skip_zeros_to_end(input: &mut Input) -> Result<bool> {
    while !input.peek(1)?.is_empty() {
        if input.buffered().iter().any(|&byte| byte != 0) {
            return Ok(false);
        }
        input.advance(input.buffered().len());
    }
    Ok(true)
}

fn malformed(cause: &str) -> Error {
    Error::failed(format!("malformed JSON: {cause}"))
}

const MIN_SLOTS: usize = 1 << 9;
const MAX_SLOTS: usize = 1 << 13;
/// After this many more misses than hits, the cache is bypassed for `PAUSE_ITEMS` items.
const MAX_EXCESS_MISSES: u32 = 1024;
const PAUSE_ITEMS: u32 = 32 * MAX_EXCESS_MISSES;

/// Caches the members that the scanner found in objects of each shape, since most events of a trace differ from an
/// earlier one only in their digits. `M` is what a scan records of an object's members.
///
/// A shape is identified by its length and a 64-bit hash, and its text is not kept, so the table has a bounded size. A
/// new shape has less than one chance in 10^15 of being mistaken for a known one. Without the cache, `trace-strip`
/// takes twice as long.
pub struct ShapeCache<M> {
    slots: Vec<(Shape, M)>,
    /// The table starts small, since filling a large one would cost more than reading a short trace.
    insertions: usize,
    hasher: ShapeHasher,
    misses: u32,
    paused_items: u32,
}

impl<M: Clone + Default> Default for ShapeCache<M> {
    fn default() -> ShapeCache<M> {
        ShapeCache {
            slots: vec![Default::default(); MIN_SLOTS],
            insertions: 0,
            hasher: ShapeHasher::default(),
            misses: 0,
            paused_items: 0,
        }
    }
}

impl<M: Clone + Default> ShapeCache<M> {
    /// Returns the shape of the next item. `bytes` must start with the comma before that item.
    #[inline(always)]
    pub(super) fn shape_of(&mut self, bytes: &[u8]) -> Option<Shape> {
        if self.paused_items > 0 {
            self.paused_items -= 1;
            return None;
        }
        let window = bytes.first_chunk().filter(|window| window[0] == b',')?;
        // The following item probably has as much white space before it as this one.
        let gap = 1 + skip_space(window, 1)?;
        let shape = self.hasher.shape_of(window, gap);
        if shape.is_none() {
            self.count_miss();
        }
        shape
    }

    #[inline]
    pub(super) fn contains(&mut self, shape: Shape) -> bool {
        let is_known = self.slots[self.slot(shape)].0 == shape;
        if is_known {
            self.misses = self.misses.saturating_sub(1);
        } else {
            self.count_miss();
        }
        is_known
    }

    fn count_miss(&mut self) {
        self.misses += 1;
        if self.misses == MAX_EXCESS_MISSES {
            self.misses = 0;
            self.paused_items = PAUSE_ITEMS;
        }
    }

    /// Returns the members of a shape that the cache `contains`.
    #[inline]
    pub(super) fn members(&self, shape: Shape) -> &M {
        &self.slots[self.slot(shape)].1
    }

    /// Caches the members of `item`, which must be valid JSON and start where `shape` does.
    pub(super) fn insert(&mut self, shape: Shape, item: &[u8], members: &M) {
        // The digits of a `\u` escape can spell a key, so two such items of one shape may have different members.
        if item.len() == shape.length && find_text(b"\\u", item).is_none() {
            self.insertions += 1;
            if self.insertions == MIN_SLOTS {
                self.slots.resize(MAX_SLOTS, Default::default());
            }
            let slot = self.slot(shape);
            self.slots[slot] = (shape, members.clone());
        }
    }

    #[inline]
    fn slot(&self, shape: Shape) -> usize {
        shape.hash as usize & (self.slots.len() - 1)
    }
}
