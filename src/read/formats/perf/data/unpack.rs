//! What `perf record -z` has packed. All the packed records together are one zstd stream, and a record in it may span
//! two of them.

use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use super::record::{Record, split_record};
use crate::io::{Error, Position, Result};

/// Twice the largest record.
const UNPACKED_SIZE: usize = 128 << 10;

#[derive(Default)]
pub struct Unpacker {
    decoder: Option<Decoder<'static>>,
    packed: Vec<u8>,
    consumed: usize,
    /// The decoder may give more without being fed.
    has_more: bool,
    unpacked: Vec<u8>,
    taken: usize,
    offset: u64,
}

impl Unpacker {
    pub fn feed(&mut self, packed: &[u8], offset: u64) {
        packed.clone_into(&mut self.packed);
        self.consumed = 0;
        self.has_more = true;
        self.offset = offset;
    }

    #[inline]
    pub fn has_record(&mut self) -> Result<bool> {
        while split_record(&self.unpacked[self.taken..], self.offset)?.is_none() {
            if !self.has_more {
                return Ok(false);
            }
            let position = Position::Byte(self.offset);
            self.unpack().map_err(|error| Error::io("the packed records are damaged", &error).at(position))?;
        }
        Ok(true)
    }

    pub fn take_record(&mut self) -> Result<Option<Record<'_>>> {
        let record = split_record(&self.unpacked[self.taken..], self.offset)?;
        self.taken += record.map_or(0, Record::size);
        Ok(record)
    }

    /// The offset of the record in which an unfinished one was packed.
    pub fn leftover(&self) -> Option<u64> {
        (self.taken < self.unpacked.len()).then_some(self.offset)
    }

    fn unpack(&mut self) -> std::io::Result<()> {
        let decoder = match &mut self.decoder {
            Some(decoder) => decoder,
            none => none.insert(Decoder::new()?),
        };
        self.unpacked.drain(..self.taken);
        self.taken = 0;
        let held = self.unpacked.len();
        self.unpacked.reserve(UNPACKED_SIZE - held);
        let mut packed = InBuffer::around(&self.packed[self.consumed..]);
        decoder.run(&mut packed, &mut OutBuffer::around_pos(&mut self.unpacked, held))?;
        self.consumed += packed.pos();
        self.has_more = self.consumed < self.packed.len() || self.unpacked.len() == self.unpacked.capacity();
        Ok(())
    }
}
