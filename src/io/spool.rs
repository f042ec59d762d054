//! Storage for data that must be held back: in memory while it is small, and then in an unnamed file under `TMPDIR`.
//!
//! A `Spool` holds bytes. `Column` and `PackedList` keep lists of fixed-size records in one.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::{Error, Result};

const MAX_IN_MEMORY: usize = 256 << 10;
const CHUNK_SIZE: usize = 64 << 10;

/// An append-only byte store that moves to a temporary file when it grows.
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

    /// Passes the bytes in `range` to `write`, one chunk at a time.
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

    /// Calls `each` with every line that `append_line` has stored.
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

const BLOCK_SIZE: usize = 4 << 10;
/// The size of eight words and their lengths. Whole words are copied, so a block always leaves this much room after the
/// start of a record.
const MAX_RECORD_SIZE: usize = 4 + 8 * 8;
/// Marks the end of the records in a block. No record starts with this byte, since no word is 15 bytes long.
const END: u8 = 0xff;

/// A spooled list of records of `N` words, delta-encoded because writing to the file is most of its cost. Any number of
/// lists can share one spool, and be written in turns.
///
/// Each word is stored as its difference from that of the previous record. The lengths of those differences come first,
/// in four bits each, so that no branch depends on a value.
pub struct PackedList<const N: usize> {
    /// The offsets of the finished blocks in the spool.
    blocks: Vec<u64>,
    /// The block that is being filled, or an empty vector.
    block: Vec<u8>,
    filled: usize,
    last: [u64; N],
}

impl<const N: usize> Default for PackedList<N> {
    fn default() -> Self {
        PackedList { blocks: Vec::new(), block: Vec::new(), filled: 0, last: [0; N] }
    }
}

impl<const N: usize> PackedList<N> {
    #[inline(always)]
    pub fn push(&mut self, record: [u64; N], spool: &mut Spool) -> Result<()> {
        const { assert!(2 <= N && N <= 8) };
        if self.filled + MAX_RECORD_SIZE >= self.block.len() {
            self.flush(spool)?;
            self.block.resize(BLOCK_SIZE, 0);
        }
        let room = &mut self.block[self.filled..][..MAX_RECORD_SIZE];
        let mut lengths = 0_u32;
        let mut size = N.div_ceil(2);
        for (index, (word, last)) in record.iter().zip(self.last).enumerate() {
            let difference = word.wrapping_sub(last) as i64;
            let zigzag = (difference << 1 ^ difference >> 63) as u64;
            let length = 8 - zigzag.leading_zeros() / 8;
            room[size..][..8].copy_from_slice(&zigzag.to_le_bytes());
            size += length as usize;
            lengths |= length << (4 * index);
        }
        room[..N.div_ceil(2)].copy_from_slice(&lengths.to_le_bytes()[..N.div_ceil(2)]);
        self.filled += size;
        self.last = record;
        Ok(())
    }

    /// Writes the current block to the spool. `records` sees only what has been flushed.
    pub fn flush(&mut self, spool: &mut Spool) -> Result<()> {
        let mut block = std::mem::take(&mut self.block);
        if self.filled > 0 {
            block[self.filled] = END;
            self.filled = 0;
            self.blocks.push(spool.len());
            spool.append(&block)?;
        }
        Ok(())
    }

    pub fn records<'a>(&'a self, spool: &'a Spool) -> Records<'a, N> {
        Records { spool, blocks: &self.blocks, block: vec![END; BLOCK_SIZE], taken: 0, last: [0; N] }
    }
}

/// Reads a `PackedList` in order.
pub struct Records<'a, const N: usize> {
    spool: &'a Spool,
    blocks: &'a [u64],
    block: Vec<u8>,
    taken: usize,
    last: [u64; N],
}

impl<const N: usize> Records<'_, N> {
    /// Returns the record that `next` returned last.
    #[inline]
    pub fn latest(&self) -> [u64; N] {
        self.last
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<[u64; N]>> {
        const MASKS: [u64; 16] = {
            let mut masks = [u64::MAX; 16];
            let mut length = 0;
            while length < 8 {
                masks[length] = (1 << (8 * length)) - 1;
                length += 1;
            }
            masks
        };
        if self.block[self.taken] == END {
            let Some(&offset) = self.blocks.split_off_first() else { return Ok(None) };
            self.spool.read_at(offset, &mut self.block)?;
            self.taken = 0;
        }
        let bytes = &self.block[self.taken..][..MAX_RECORD_SIZE];
        let lengths = u32::from_le_bytes(bytes.as_chunks().0[0]);
        let mut size = N.div_ceil(2);
        for index in 0..N {
            let length = (lengths >> (4 * index) & 15) as usize;
            let zigzag = u64::from_le_bytes(bytes[size..].as_chunks().0[0]) & MASKS[length];
            self.last[index] = self.last[index].wrapping_add(zigzag >> 1 ^ (zigzag & 1).wrapping_neg());
            size += length;
        }
        self.taken += size;
        Ok(Some(self.last))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gives_back_what_was_pushed<const N: usize>() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut spool = Spool::default();
        let mut lists: [(PackedList<N>, Vec<[u64; N]>); 4] = Default::default();
        // The first list stays empty, and the second has only the longest differences.
        for _ in 0..100_000 {
            let index = random.usize(1..lists.len());
            let (list, expected) = &mut lists[index];
            let record = std::array::from_fn(|_| match index {
                1 => (expected.len() as u64) << 63,
                _ => (random.i64(..) >> random.u32(..64)) as u64,
            });
            expected.push(record);
            list.push(record, &mut spool).unwrap();
        }
        for (list, expected) in &mut lists {
            list.flush(&mut spool).unwrap();
            let mut records = list.records(&spool);
            assert!(std::iter::from_fn(|| records.next().unwrap()).eq(expected.iter().copied()));
        }
    }

    #[test]
    fn lists_that_share_a_spool_give_back_what_was_pushed() {
        gives_back_what_was_pushed::<2>();
        gives_back_what_was_pushed::<5>();
        gives_back_what_was_pushed::<8>();
    }
}
