//! Access to an input as a file, for the readers that cannot take it as one stream: mapping it into memory, reading it
//! at any offset, and reading it more than once. A pipe is first copied to a temporary file.
//!
//! Most of a DWARF recording is copies of the stack, and most of a program is debug information. Mapping them instead
//! of reading them takes a third off the time of the benchmark's DWARF recording.

use std::cell::Cell;
use std::cell::OnceCell;
use std::fs::File;
use std::io;
use std::io::Read;
use std::io::Seek;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use memmap2::Mmap;
use memmap2::UncheckedAdvice;

use super::input::UNENCODED;
use super::memory::exit_out_of_memory;
use super::progress::ProgressMeter;
use super::source::length_of;
use super::spool::temporary_file_error;
use super::{Error, ErrorKind, Input, Position, Result, Source};

/// Mapped pages are released in steps of this many bytes.
const RELEASE_STEP: usize = 2 << 20;

#[allow(unsafe_code)]
pub fn map_file(file: &File) -> io::Result<Mmap> {
    // SAFETY: the mapping is only read, by parsers that check every bound. It is sound as long as nobody rewrites
    // the file in place meanwhile; perf, linkers and package managers put a new file in its place instead.
    let mapping = unsafe { Mmap::map(file) };
    // Otherwise a binary that is too large to map would count as unreadable, and its symbols would go missing.
    if mapping.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::OutOfMemory) {
        exit_out_of_memory();
    }
    mapping
}

/// Releases the pages of a part of a mapping that is no longer needed.
#[allow(unsafe_code)]
pub fn release_pages(mapping: &Mmap, part: Range<usize>) {
    // SAFETY: the mapping is shared and never written, so a page that is touched again comes back as it was.
    let _ = unsafe { mapping.unchecked_advise_range(UncheckedAdvice::DontNeed, part.start, part.len()) };
}

/// A regular file that holds the input without compression or another encoding.
#[derive(Clone)]
pub struct PlainFile {
    pub(super) file: Arc<File>,
    /// The offset in the file at which the input starts.
    pub(super) start: u64,
}

impl PlainFile {
    /// Fills `bytes` from this offset of the input, without moving the read position.
    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let read = self.file.read_exact_at(bytes, self.start + offset);
        read.map_err(|error| Error::io("cannot read a second time", &error).at(Position::Byte(offset)))
    }

    /// Returns `None` for a pipe or a device.
    pub(super) fn of(mut file: &File) -> Option<PlainFile> {
        file.metadata().ok().filter(|metadata| metadata.is_file())?;
        Some(PlainFile { start: file.stream_position().ok()?, file: file.try_clone().ok()?.into() })
    }
}

/// A whole input that is mapped into memory.
pub struct MappedInput {
    mapping: Mmap,
    start: usize,
    released: Cell<usize>,
    meter: ProgressMeter,
}

impl MappedInput {
    pub(super) fn new(plain: &PlainFile, meter: ProgressMeter) -> Result<MappedInput> {
        let mapping = map_file(&plain.file).map_err(|error| Error::io("cannot map", &error))?;
        Ok(MappedInput { start: mapping.len().min(plain.start as usize), mapping, released: Cell::new(0), meter })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.mapping[self.start..]
    }

    /// Returns `count` bytes at `offset`. If the input is too short, the error calls those bytes `what`.
    pub fn part(&self, offset: u64, count: u64, what: &str) -> Result<&[u8]> {
        self.bytes().get(offset as usize..).and_then(|rest| rest.get(..count as usize)).ok_or_else(|| {
            let error = Error::new(ErrorKind::CutOff, format!("the file is cut off before the end of {what}"));
            error.at(Position::Byte(self.bytes().len() as u64))
        })
    }

    /// Releases the pages before `offset`, which the caller has finished with.
    pub fn release_before(&self, offset: u64) {
        let in_file = self.start.saturating_add(offset as usize).min(self.mapping.len());
        let start = self.released.get();
        let end = in_file / RELEASE_STEP * RELEASE_STEP;
        if end > start {
            release_pages(&self.mapping, start..end);
            self.released.set(end);
            self.meter.show(in_file as u64);
        }
    }
}

impl Input {
    pub fn plain_file(&self) -> Option<PlainFile> {
        self.file.clone()
    }

    /// Maps the whole input, of which nothing may have been consumed. A stream is first copied to a temporary file.
    pub fn map(&mut self) -> Result<MappedInput> {
        let mapped = match self.file.take() {
            Some(plain) => MappedInput::new(&plain, self.meter())?,
            None => MappedInput::new(&self.spool()?, ProgressMeter::default())?,
        };
        *self = Input::new(io::empty(), UNENCODED);
        self.offset = mapped.bytes().len() as u64;
        Ok(mapped)
    }

    /// Like `map`, for a reader that picks small parts from all over a huge input. Also returns whether the input was
    /// complete, since a truncated compressed stream still yields its first part.
    pub fn take_as_file(&mut self) -> Result<(File, bool)> {
        if let Some(plain) = self.file.take().filter(|plain| plain.start == 0) {
            return Ok((plain.file.try_clone().map_err(|error| Error::io("cannot read", &error))?, true));
        }
        let file = tempfile::tempfile().map_err(temporary_file_error)?;
        match self.spool_into(&file) {
            Err(error) if error.kind() != ErrorKind::CutOff => Err(error),
            result => Ok((file, result.is_ok())),
        }
    }

    fn spool(&mut self) -> Result<PlainFile> {
        let file = tempfile::tempfile().map_err(temporary_file_error)?;
        self.spool_into(&file)?;
        Ok(PlainFile { file: file.into(), start: 0 })
    }

    /// Copies the rest of the input to `file`. Pages of zeros become holes, since they make up most of a core dump.
    fn spool_into(&mut self, file: &File) -> Result<()> {
        const ZEROS: [u8; 4096] = [0; _];
        let is_blank = |page: &[u8]| *page == ZEROS[..page.len()];
        let mut length = 0;
        while !self.peek(1)?.is_empty() {
            let mut bytes = self.advance(self.end - self.start);
            while let Some(first) = bytes.chunks(ZEROS.len()).next() {
                let alike = bytes.chunks(ZEROS.len()).take_while(|page| is_blank(page) == is_blank(first));
                let (run, rest) = bytes.split_at(alike.map(<[u8]>::len).sum());
                if !is_blank(first) {
                    file.write_all_at(run, length).map_err(temporary_file_error)?;
                }
                length += run.len() as u64;
                bytes = rest;
            }
            file.set_len(length).map_err(temporary_file_error)?;
        }
        Ok(())
    }
}

/// A source that can be read more than once, even if it is a pipe.
pub struct Rereadable<'a> {
    source: &'a Source,
    /// The file itself, or the temporary copy of a pipe.
    kept: OnceCell<PlainFile>,
}

impl<'a> Rereadable<'a> {
    pub fn new(source: &'a Source) -> Rereadable<'a> {
        Rereadable { source, kept: OnceCell::new() }
    }

    /// Opens the source at its start. Unless it is a regular file, the first pass must end before another begins.
    pub fn open(&self) -> Result<Input> {
        if let Some(plain) = self.kept.get() {
            let mut input = self
                .source
                .input(FileCursor { file: plain.file.clone(), position: plain.start }, length_of(&plain.file))?;
            input.set_plain_file(Some(plain.clone()));
            return Ok(input);
        }
        let file = self.source.open_file()?;
        if let Some(plain) = PlainFile::of(&file) {
            self.kept.get_or_init(|| plain);
            return self.open();
        }
        let copy = Arc::new(tempfile::tempfile().map_err(temporary_file_error)?);
        self.kept.get_or_init(|| PlainFile { file: copy.clone(), start: 0 });
        self.source.input(Tee { pipe: file, copy }, None)
    }

    /// Opens the source for the last pass, which needs no copy of a pipe.
    pub fn open_last(&self) -> Result<Input> {
        if self.kept.get().is_some() { self.open() } else { self.source.open() }
    }
}

/// Reads a shared file from a position of its own, since the previous pass may still be reading ahead.
struct FileCursor {
    file: Arc<File>,
    position: u64,
}

impl Read for FileCursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}

/// Reads a pipe, and copies its bytes to a temporary file.
struct Tee {
    pipe: File,
    copy: Arc<File>,
}

impl Read for Tee {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.pipe.read(buffer)?;
        self.copy.write_all(&buffer[..count]).map_err(|error| io::Error::other(temporary_file_error(error)))?;
        Ok(count)
    }
}
