//! Lists of numbers that are too long for memory. Writing them out is most of their cost, so they are made small first.
//!
//! A record is `N` words, each stored as its difference from the one in the record before. Four bits for each give its
//! length in bytes, and come first, so that no branch depends on a value.

use super::{Result, Spool};

const BLOCK_SIZE: usize = 4 << 10;
/// Eight words and their lengths. Whole words are copied, so a block always leaves this much room after a record's start.
const MAX_RECORD_SIZE: usize = 4 + 8 * 8;
/// No word is that long, so it can stand where a block has no more records.
const END: u8 = 0xff;

/// Any number of lists can share one spool, and be written in turns.
pub struct PackedList<const N: usize> {
    /// Where the spool has them.
    blocks: Vec<u64>,
    /// The block that is being filled, if any is.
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

    /// Only what has been flushed is read.
    pub fn flush(&mut self, spool: &mut Spool) -> Result<()> {
        let mut block = std::mem::take(&mut self.block);
        if self.filled > 0 {
            block[std::mem::take(&mut self.filled)] = END;
            self.blocks.push(spool.len());
            spool.append(&block)?;
        }
        Ok(())
    }

    pub fn records<'a>(&'a self, spool: &'a Spool) -> Records<'a, N> {
        Records { spool, blocks: &self.blocks, block: vec![END; BLOCK_SIZE], taken: 0, last: [0; N] }
    }
}

pub struct Records<'a, const N: usize> {
    spool: &'a Spool,
    blocks: &'a [u64],
    block: Vec<u8>,
    taken: usize,
    last: [u64; N],
}

impl<const N: usize> Records<'_, N> {
    /// What `next` gave last.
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
        // The first stays empty, and the second has only the longest differences.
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
