//! Reading a source more than once, even if it is a pipe.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::FileExt;

use super::source::length_of;
use super::spool::temporary_file_error;
use super::{Error, Input, Result, Source};

pub struct Rereadable<'a> {
    source: &'a Source,
    /// The file, or the copy of a pipe's bytes, and where they start in it.
    kept: Option<(File, u64)>,
}

impl<'a> Rereadable<'a> {
    pub fn new(source: &'a Source) -> Rereadable<'a> {
        Rereadable { source, kept: None }
    }

    /// The source from its start. The pass before must have read to the end.
    pub fn open(&mut self) -> Result<Input> {
        let failed = |error| Error::io("cannot read a second time", &error);
        if let Some((file, start)) = &self.kept {
            return self
                .source
                .input(Pass { file: file.try_clone().map_err(failed)?, position: *start }, length_of(file));
        }
        let mut file = self.source.open_file()?;
        if length_of(&file).is_some() {
            let start = file.stream_position().map_err(failed)?;
            self.kept = Some((file, start));
            return self.open();
        }
        let copy = tempfile::tempfile().map_err(temporary_file_error)?;
        self.kept = Some((copy.try_clone().map_err(failed)?, 0));
        self.source.input(Tee { pipe: file, copy }, None)
    }

    /// The source from its start, for the last time.
    pub fn open_last(mut self) -> Result<Input> {
        if self.kept.is_some() { self.open() } else { self.source.open() }
    }
}

/// It has a position of its own, since the pass before may still be reading ahead.
struct Pass {
    file: File,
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
    copy: File,
}

impl Read for Tee {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.pipe.read(buffer)?;
        self.copy.write_all(&buffer[..count]).map_err(|error| io::Error::other(temporary_file_error(error)))?;
        Ok(count)
    }
}
