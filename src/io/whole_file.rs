//! An input as a whole file, for the formats that cannot be read from start to end.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::input::UNENCODED;
use super::mapped::PlainFile;
use super::spool::temporary_file_error;
use super::{Error, ErrorKind, Input, MappedInput, Meter, Result};

impl Input {
    pub fn plain_file(&self) -> Option<PlainFile> {
        self.file.clone()
    }

    /// When the input was last written, if it is a plain file.
    pub fn modified(&self) -> Option<std::time::SystemTime> {
        self.file.as_ref()?.modified
    }

    /// Takes all of an input of which nothing has been consumed. A stream is first copied to a temporary file.
    pub fn map(&mut self) -> Result<MappedInput> {
        let mapped = match self.file.take() {
            Some(plain) => MappedInput::new(&plain, self.meter())?,
            None => MappedInput::new(&self.spool()?, Meter::default())?,
        };
        *self = Input::new(io::empty(), UNENCODED);
        self.offset = mapped.bytes().len() as u64;
        Ok(mapped)
    }

    /// Like `map`, for a reader that picks small parts from all over a huge input. It also tells whether the input
    /// was whole, since a compressed stream that is cut off gives what it has.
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
        Ok(PlainFile { file: file.into(), start: 0, modified: None })
    }

    /// Zeros become holes, since they are most of a core.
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
