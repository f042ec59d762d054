//! The sliding buffer that every reader takes its bytes from. One code path serves files and pipes.
//!
//! A reader can take bytes, lines, or blocks of whole records that another thread parses.

use std::fs::File;
use std::io::{BufRead, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use std::{io, mem};

use memchr::memchr;
use stackpipe_simd::find_near;

use super::file::PlainFile;
use super::source::ReadAhead;
use super::{Error, ErrorKind, Position, ProgressMeter, Result};

/// The buffer is small enough to stay in a core's cache between the kernel's copy and our scan.
const BUFFER_SIZE: usize = 128 << 10;
/// The longest line or JSON event, with room for its line end.
pub const MAX_BUFFERED: usize = (256 << 20) + 2;

/// Decompression moves to its own thread after this many bytes. For a shorter input, a thread would not pay off.
const BYTES_BEFORE_THREAD: u64 = 1 << 20;

/// The `encoding` of an input that is neither compressed nor transcoded.
pub(super) const UNENCODED: &str = "input";

/// A buffered stream of plain bytes, which knows its offset and line number.
pub struct Input {
    reader: Box<dyn Read + Send>,
    /// The name of the encoding that `reader` decodes, for error messages.
    encoding: &'static str,
    pub(super) file: Option<PlainFile>,
    /// The input's path, unless it is stdin.
    pub(super) path: Option<PathBuf>,
    /// When the input was last written, if it is a regular file.
    pub modified: Option<SystemTime>,
    pub(super) meter: ProgressMeter,
    pub(super) buffer: Vec<u8>,
    pub(super) start: usize,
    pub(super) end: usize,
    pub(super) offset: u64,
    lines: u64,
    /// Whether `line` has reported the end of the input.
    lines_done: bool,
    pub(super) at_end: bool,
    /// Whether decompression may still move to a thread of its own.
    may_read_ahead: bool,
}

impl Input {
    pub(super) fn new(reader: impl Read + Send + 'static, encoding: &'static str) -> Input {
        let reader = Box::new(reader);
        Input {
            reader,
            encoding,
            file: None,
            path: None,
            modified: None,
            meter: ProgressMeter::default(),
            buffer: Vec::new(),
            start: 0,
            end: 0,
            offset: 0,
            lines: 0,
            lines_done: false,
            at_end: false,
            may_read_ahead: false,
        }
    }

    pub(super) fn set_plain_file(&mut self, file: Option<PlainFile>) {
        self.file = file.filter(|_| self.encoding == UNENCODED);
    }

    /// Allows a long compressed input to be decompressed on a thread of its own.
    pub(super) fn allow_read_ahead(&mut self) {
        self.may_read_ahead = self.encoding != UNENCODED;
    }

    pub fn disable_read_ahead(&mut self) {
        self.may_read_ahead = false;
    }

    /// Returns the input's path, or `None` for stdin. Some profilers save symbols beside their file.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Returns the progress meter, so that a reader can name a long wait for something other than the input.
    pub fn meter(&self) -> ProgressMeter {
        self.meter.clone()
    }

    /// Consumes `count` bytes, or all that are left.
    pub fn skip(&mut self, mut count: u64) -> Result<()> {
        while count > 0 && !self.peek(1)?.is_empty() {
            count -= self.advance(count.min(self.buffered().len() as u64) as usize).len() as u64;
        }
        Ok(())
    }

    /// Returns the bytes that have been read but not yet consumed.
    #[inline]
    pub fn buffered(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Consumes `count` buffered bytes, and returns them.
    #[inline]
    pub fn advance(&mut self, count: usize) -> &[u8] {
        self.start += count;
        self.offset += count as u64;
        &self.buffer[self.start - count..self.start]
    }

    /// Returns the number of bytes that have been consumed.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Returns the number of the last line taken, if the input is being read by lines.
    pub fn position(&self) -> Position {
        if self.lines > 0 && !self.lines_done { Position::Line(self.lines) } else { Position::Whole }
    }

    /// Reads once more into the buffer. Returns false at the end of the input.
    pub fn fill(&mut self) -> Result<bool> {
        if self.at_end {
            return Ok(false);
        }
        self.make_room()?;
        if self.may_read_ahead && self.offset > BYTES_BEFORE_THREAD {
            self.may_read_ahead = false;
            if super::cores() > 1 {
                self.reader = ReadAhead::start(mem::replace(&mut self.reader, Box::new(io::empty())));
            }
        }
        let count = loop {
            match self.reader.read(&mut self.buffer[self.end..]) {
                Ok(count) => break count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(self.read_error(error)),
            }
        };
        self.end += count;
        self.at_end = count == 0;
        Ok(count > 0)
    }

    /// Reads more, for a caller that will rescan the whole buffer. A long record doubles between scans, which keeps the
    /// total work linear however small the reads are.
    pub fn grow(&mut self) -> Result<bool> {
        let held = self.buffered().len();
        if !self.fill()? {
            return Ok(false);
        }
        let wanted = if held < BUFFER_SIZE { 0 } else { (2 * held).min(MAX_BUFFERED) };
        // A read error is deferred to the next call, so that the bytes before it can be used first.
        while self.buffered().len() < wanted {
            match self.fill() {
                Ok(true) => {}
                Ok(false) => break,
                Err(error) => {
                    self.reader = Box::new(DeferredError(Some(error)));
                    break;
                }
            }
        }
        Ok(true)
    }

    /// Buffers at least `count` bytes, or all that are left, without consuming them.
    pub fn peek(&mut self, count: usize) -> Result<&[u8]> {
        while self.buffered().len() < count && self.fill()? {}
        Ok(self.buffered())
    }

    /// Returns the next line, or `None` at the end.
    #[inline]
    pub fn line(&mut self) -> Result<Option<Line<'_>>> {
        self.line_after(|| Ok(()))
    }

    /// Like `line`, but first calls `before_waiting` if the line is not yet in the buffer.
    #[inline(always)]
    pub fn line_after(&mut self, before_waiting: impl FnOnce() -> Result<()>) -> Result<Option<Line<'_>>> {
        let newline = match find_near(b'\n', self.buffered()) {
            None => before_waiting().and_then(|()| self.read_to_newline())?,
            found => found,
        };
        let length = newline.map_or(self.buffered().len(), |at| at + 1);
        if length == 0 {
            self.lines_done = true;
            return Ok(None);
        }
        self.lines += 1;
        let number = self.lines;
        let text = without_byte_order_mark(&self.advance(length)[..newline.unwrap_or(length)]);
        Ok(Some(Line { text: text.strip_suffix(b"\r").unwrap_or(text), number, ended: newline.is_some() }))
    }

    fn read_to_newline(&mut self) -> Result<Option<usize>> {
        loop {
            let searched = self.buffered().len();
            if !self.fill()? {
                return Ok(None);
            }
            if let Some(at) = memchr(b'\n', &self.buffered()[searched..]) {
                return Ok(Some(searched + at));
            }
        }
    }

    fn make_room(&mut self) -> Result<()> {
        let held = self.buffered().len();
        if held >= MAX_BUFFERED {
            let position = if self.lines > 0 { Position::Line(self.lines + 1) } else { Position::Byte(self.offset) };
            return Err(Error::failed("one line or record is longer than the limit of 256 MiB").at(position));
        }
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            self.start = 0;
            self.end = held;
        }
        if held == self.buffer.len() || self.buffer.len() < BUFFER_SIZE {
            grow(&mut self.buffer, (2 * held).clamp(BUFFER_SIZE, MAX_BUFFERED));
        }
        Ok(())
    }

    fn read_error(&self, error: io::Error) -> Error {
        let error = match error.downcast::<Error>() {
            Ok(from_layer_below) => return from_layer_below,
            Err(error) => error,
        };
        let encoding = self.encoding;
        let error = if error.raw_os_error().is_some() {
            Error::io("cannot read", &error)
        } else if error.kind() == io::ErrorKind::UnexpectedEof {
            Error::new(ErrorKind::CutOff, format!("the {encoding} stream is cut off"))
        } else {
            Error::io(&format!("the {encoding} stream is damaged"), &error)
        };
        error.at(Position::Byte(self.offset + self.buffered().len() as u64))
    }
}

/// A reader that returns one deferred error, and then ends.
struct DeferredError(Option<Error>);

impl Read for DeferredError {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        self.0.take().map_or(Ok(0), |error| Err(io::Error::other(error)))
    }
}

/// Lets decompressors and parser crates read an `Input`. Our errors are wrapped in `io::Error`.
impl BufRead for Input {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.peek(1).map_err(io::Error::other)
    }

    fn consume(&mut self, count: usize) {
        self.advance(count);
    }
}

impl Read for Input {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.len().min(into.len());
        into[..count].copy_from_slice(self.advance(count));
        Ok(count)
    }
}

/// One line, without its line end.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub text: &'a [u8],
    pub number: u64,
    /// Whether a newline ended the line. A last line without one may be truncated.
    pub ended: bool,
}

/// A source of lines, which may have been cleaned up or unwrapped from a log.
pub trait Lines {
    /// Returns the next line, or `None` at the end.
    fn next(&mut self) -> Result<Option<Line<'_>>>;
}

impl dyn Lines + '_ {
    #[inline]
    pub fn for_each(&mut self, mut read: impl FnMut(Line<'_>) -> Result<()>) -> Result<()> {
        // With `?`, the compiler copies each `Line` once more, which makes `pstack-group` 2% slower.
        loop {
            match self.next() {
                Ok(Some(Line { text, number, ended })) => read(Line { text, number, ended })?,
                Ok(None) => return Ok(()),
                Err(error) => return Err(error),
            }
        }
    }
}

/// Strips a byte-order mark. Files that were saved on Windows and then concatenated have one at the start of each.
#[inline]
pub fn without_byte_order_mark(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)
}

/// The number of bytes that one thread takes from a file at a time.
const SHARED_BLOCK_SIZE: usize = 256 << 10;
/// This many bytes at the end of a block are read to find where its last record ends.
const BLOCK_TAIL: usize = 8 << 10;

/// Whole records in a buffer of their own, which one thread can parse while another reads on.
#[derive(Default)]
pub struct Block {
    buffer: Vec<u8>,
    records: Range<usize>,
    /// If the records have not been read yet: their file, and their offset in it.
    unread: Option<(Arc<File>, u64)>,
}

impl Block {
    /// Returns the records, after reading them if `reserve_block` left that to the parsing thread.
    pub fn bytes(&mut self) -> Result<&[u8]> {
        if let Some((file, start)) = self.unread.take() {
            grow(&mut self.buffer, self.records.end);
            let read = file.read_exact_at(&mut self.buffer[self.records.clone()], start);
            read.map_err(|error| Error::io("cannot read", &error).at(Position::Byte(start)))?;
        }
        Ok(&self.buffer[self.records.clone()])
    }

    /// Makes the block `length` bytes long, and returns those for the caller to fill.
    pub fn reset(&mut self, length: usize) -> &mut [u8] {
        grow(&mut self.buffer, length);
        self.records = 0..length;
        self.unread = None;
        &mut self.buffer[..length]
    }
}

impl Input {
    /// Reads into `block` up to the last record boundary, which `whole_records` finds. Returns false at the end.
    pub fn next_block(
        &mut self,
        block: &mut Block,
        whole_records: impl Fn(&[u8]) -> Result<Option<usize>>,
    ) -> Result<bool> {
        self.swap_buffer(&mut block.buffer);
        let length = loop {
            if let Some(length) = whole_records(self.buffered())? {
                break length;
            }
            if !self.grow()? {
                break self.buffered().len();
            }
        };
        self.take_block(block, length);
        Ok(length > 0)
    }

    /// Consumes `length` buffered bytes, and hands them to `block` by swapping buffers with it.
    pub fn take_block(&mut self, block: &mut Block, length: usize) {
        block.records = self.start..self.start + length;
        self.advance(length);
        self.swap_buffer(&mut block.buffer);
    }

    /// Assigns the next records of a plain file to `block` without reading them, so that several threads can read at
    /// once. Returns false where that is impossible: in a stream, near the end of the file, and inside a long record.
    pub fn reserve_block(&mut self, block: &mut Block, whole_records: impl Fn(&[u8]) -> Result<Option<usize>>) -> bool {
        let Some(PlainFile { file, start, .. }) = &self.file else { return false };
        let start = start + self.offset;
        let tail_start = SHARED_BLOCK_SIZE.max(self.end - self.start);
        let mut tail = [0; BLOCK_TAIL];
        if file.read_exact_at(&mut tail, start + tail_start as u64).is_err() {
            return false;
        }
        // The tail keeps its leading newline, so that its first line is not mistaken for the start of a record.
        let Some(newline) = memchr(b'\n', &tail) else { return false };
        let Ok(Some(whole)) = whole_records(&tail[newline..]) else { return false };
        let length = tail_start + newline + whole;
        if (&**file).seek(SeekFrom::Start(start + length as u64)).is_err() {
            return false;
        }
        block.records = 0..length;
        block.unread = Some((file.clone(), start));
        self.meter.advance(length - (self.end - self.start));
        self.offset += length as u64;
        self.start = self.end;
        self.at_end = false;
        true
    }

    /// Copies the unconsumed bytes to `other`, and swaps the two buffers.
    fn swap_buffer(&mut self, other: &mut Vec<u8>) {
        let held = self.buffered().len();
        if other.len() < held {
            other.resize(held, 0);
        }
        other[..held].copy_from_slice(self.buffered());
        mem::swap(&mut self.buffer, other);
        self.start = 0;
        self.end = held;
    }
}

/// Makes a buffer at least `length` long. A new one comes zeroed from the system, so a short input touches few pages.
fn grow(buffer: &mut Vec<u8>, length: usize) {
    // In a debug build, `resize` takes seconds to reach the limit of a record.
    static ZEROS: [u8; 4096] = [0; 4096];
    if buffer.is_empty() {
        *buffer = vec![0; length];
    }
    buffer.reserve(length.saturating_sub(buffer.len()));
    while buffer.len() < length {
        buffer.extend_from_slice(&ZEROS[..ZEROS.len().min(length - buffer.len())]);
    }
}
