//! Reading a source more than once, even if it is a pipe.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::mapped::PlainFile;
use super::source::length_of;
use super::spool::temporary_file_error;
use super::{Input, Result, Source};

pub struct Rereadable<'a> {
    source: &'a Source,
    /// The file, or the copy of a pipe's bytes.
    kept: OnceCell<PlainFile>,
}

impl<'a> Rereadable<'a> {
    pub fn new(source: &'a Source) -> Rereadable<'a> {
        Rereadable { source, kept: OnceCell::new() }
    }

    /// The source from its start. Unless it is a regular file, the first pass must end before another begins.
    pub fn open(&self) -> Result<Input> {
        if let Some(plain) = self.kept.get() {
            let mut input =
                self.source.input(Pass { file: plain.file.clone(), position: plain.start }, length_of(&plain.file))?;
            input.stands_on(Some(plain.clone()));
            return Ok(input);
        }
        let file = self.source.open_file()?;
        if let Some(plain) = PlainFile::of(&file) {
            self.kept.get_or_init(|| plain);
            return self.open();
        }
        let copy = Arc::new(tempfile::tempfile().map_err(temporary_file_error)?);
        self.kept.get_or_init(|| PlainFile { file: copy.clone(), start: 0, modified: None });
        self.source.input(Tee { pipe: file, copy }, None)
    }

    /// The source from its start, where no pass follows.
    pub fn open_last(&self) -> Result<Input> {
        if self.kept.get().is_some() { self.open() } else { self.source.open() }
    }
}

/// It has a position of its own, since the pass before may still be reading ahead.
struct Pass {
    file: Arc<File>,
    position: u64,
}

impl Read for Pass {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.position)?;
        self.position += count as u64;
        Ok(count)
    }
}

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
