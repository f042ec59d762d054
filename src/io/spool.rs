//! What has to be held back: in memory while it is small, then in a file with no name under `TMPDIR`.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::{Error, Result};

const MAX_IN_MEMORY: usize = 256 << 10;
const CHUNK_SIZE: usize = 64 << 10;

#[derive(Default)]
pub struct Spool {
    file: Option<File>,
    in_file: u64,
    tail: Vec<u8>,
}

impl Spool {
    pub fn len(&self) -> u64 {
        self.in_file + self.tail.len() as u64
    }

    #[inline(always)]
    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if self.tail.len() + bytes.len() > MAX_IN_MEMORY {
            return self.spill(bytes).map_err(temporary_file_error);
        }
        self.tail.extend_from_slice(bytes);
        Ok(())
    }

    fn spill(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        for part in [&self.tail, bytes] {
            file.write_all_at(part, self.in_file)?;
            self.in_file += part.len() as u64;
        }
        self.tail.clear();
        Ok(())
    }

    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let (early, late) = bytes.split_at_mut(self.in_file.saturating_sub(offset).min(bytes.len() as u64) as usize);
        if let Some(file) = &self.file {
            file.read_exact_at(early, offset).map_err(temporary_file_error)?;
        }
        late.copy_from_slice(&self.tail[offset.saturating_sub(self.in_file) as usize..][..late.len()]);
        Ok(())
    }

    /// Hands over the bytes in `range`, a piece at a time.
    pub fn copy(&self, range: Range<u64>, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut chunk = Vec::new();
        for offset in range.clone().step_by(CHUNK_SIZE) {
            chunk.resize((range.end - offset).min(CHUNK_SIZE as u64) as usize, 0);
            self.read_at(offset, &mut chunk)?;
            write(&chunk)?;
        }
        Ok(())
    }

    pub fn append_line(&mut self, line: &[u8]) -> Result<()> {
        self.append(line)?;
        self.append(b"\n")
    }

    /// Hands over what each `append_line` was given.
    pub fn each_line(&self, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let mut line = Vec::new();
        self.copy(0..self.len(), |chunk| {
            chunk.split_inclusive(|&byte| byte == b'\n').try_for_each(|part| {
                line.extend_from_slice(part);
                if line.pop_if(|last| *last == b'\n').is_some() {
                    each(&line)?;
                    line.clear();
                }
                Ok(())
            })
        })
    }
}

/// A spooled list of records of `N` bytes.
#[derive(Default)]
pub struct Column<const N: usize>(Spool);

impl<const N: usize> Column<N> {
    pub fn len(&self) -> u64 {
        self.0.len() / N as u64
    }

    #[inline]
    pub fn push(&mut self, record: [u8; N]) -> Result<()> {
        self.0.append(&record)
    }

    pub fn iter(&self) -> impl Iterator<Item = Result<[u8; N]>> {
        let mut chunk = Vec::new();
        let mut taken = 0;
        let mut read = 0;
        std::iter::from_fn(move || {
            if taken == chunk.len() {
                chunk.resize((self.len() - read).min((CHUNK_SIZE / N) as u64) as usize, [0; N]);
                let result = self.0.read_at(read * N as u64, chunk.as_flattened_mut());
                taken = 0;
                read += chunk.len() as u64;
                if let Err(error) = result {
                    return Some(Err(error));
                }
            }
            let record = *chunk.get(taken)?;
            taken += 1;
            Some(Ok(record))
        })
    }
}

pub(super) fn temporary_file_error(error: io::Error) -> Error {
    let folder = std::env::temp_dir().display().to_string();
    Error::io("cannot use a temporary file here", &error).advise("set TMPDIR to a folder with room").in_file(&folder)
}
