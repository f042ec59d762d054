//! Files mapped into memory, for formats of which only a small part is ever looked at.
//!
//! Most of a DWARF recording is copies of the stack, and most of a program is debug information. Mapping them
//! and not reading them takes a third off the time of the benchmark's DWARF recording.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::SystemTime;

use memmap2::{Mmap, UncheckedAdvice};

use super::memory::exit_out_of_memory;
use super::progress::Meter;
use super::{Error, ErrorKind, Position, Result};

/// Pages are let go of in steps of this size.
const RELEASE_STEP: usize = 2 << 20;

pub fn map_file(file: &File) -> io::Result<Mmap> {
    // SAFETY: the mapping is only read, by parsers that check every bound. It is sound as long as nobody rewrites
    // the file in place meanwhile; perf, linkers and package managers put a new file in its place instead.
    let mapping = unsafe { Mmap::map(file) };
    // A program that cannot be mapped would pass for one that cannot be read, and its names would be missing.
    if mapping.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::OutOfMemory) {
        exit_out_of_memory();
    }
    mapping
}

/// Lets go of the pages of a part of a file's mapping, which has been dealt with.
pub fn release_pages(mapping: &Mmap, part: Range<usize>) {
    // SAFETY: the mapping is shared and never written, so a page that is touched again comes back as it was.
    let _ = unsafe { mapping.unchecked_advise_range(UncheckedAdvice::DontNeed, part.start, part.len()) };
}

/// A regular file that holds an input's very bytes.
#[derive(Clone)]
pub struct PlainFile {
    pub(super) file: Arc<File>,
    /// Where the input starts in it.
    pub(super) start: u64,
    pub(super) modified: Option<SystemTime>,
}

impl PlainFile {
    /// Reads again what the input had at `offset`.
    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let read = self.file.read_exact_at(bytes, self.start + offset);
        read.map_err(|error| Error::io("cannot read a second time", &error).at(Position::Byte(offset)))
    }

    /// `None` for a pipe or a device.
    pub(super) fn of(mut file: &File) -> Option<PlainFile> {
        let modified = file.metadata().ok().filter(|metadata| metadata.is_file())?.modified().ok();
        Some(PlainFile { start: file.stream_position().ok()?, file: file.try_clone().ok()?.into(), modified })
    }
}

pub struct MappedInput {
    mapping: Mmap,
    start: usize,
    released: Cell<usize>,
    meter: Meter,
}

impl MappedInput {
    pub(super) fn new(plain: &PlainFile, meter: Meter) -> Result<MappedInput> {
        let mapping = map_file(&plain.file).map_err(|error| Error::io("cannot map", &error))?;
        Ok(MappedInput { start: mapping.len().min(plain.start as usize), mapping, released: Cell::new(0), meter })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.mapping[self.start..]
    }

    /// `what` names the bytes, for the error if the input ends before they do.
    pub fn part(&self, offset: u64, count: u64, what: &str) -> Result<&[u8]> {
        self.bytes().get(offset as usize..).and_then(|rest| rest.get(..count as usize)).ok_or_else(|| {
            let error = Error::new(ErrorKind::CutOff, format!("the file is cut off before the end of {what}"));
            error.at(Position::Byte(self.bytes().len() as u64))
        })
    }

    /// What precedes `offset` has been dealt with, and need not stay in memory.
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
