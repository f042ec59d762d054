//! A section that is a run of units, as `.debug_info` and `.debug_line` are, read one unit at a time.
//!
//! A compressed one can only be unpacked from its start. It is unpacked as far as the last unit that is asked for, into
//! a spool, so that only the units in use take memory.

use std::io::{self, BufRead, BufReader, Read};

use object::{CompressionFormat, Object, ObjectSection};

use super::bytes::Fault;
use crate::io::Spool;
use crate::native::elf::Elf;
use crate::native::files::Store;

const CHUNK_SIZE: usize = 128 << 10;
const RELEASE_STEP: usize = 4 << 20;
/// A length that is followed by the true one, in 64 bits.
const LONG_LENGTH: u32 = u32::MAX;

pub enum UnitSection<'s> {
    Plain(&'s [u8]),
    Packed { rest: BufReader<Box<dyn Read + Send + 's>>, unpacked: Spool, length: usize, store: &'s Store },
}

impl<'s> UnitSection<'s> {
    /// A section that is missing is empty.
    pub fn of(elf: &Elf<'s>, name: &str) -> Result<UnitSection<'s>, Fault> {
        let Some(section) = elf.file.section_by_name(name) else { return Ok(UnitSection::Plain(&[])) };
        let contents = section.compressed_data().map_err(|_| Fault::Damaged)?;
        let packed = ReadOnce { bytes: contents.data, consumed: 0, store: elf.store };
        let decoder: Box<dyn Read + Send> = match contents.format {
            CompressionFormat::None => return Ok(UnitSection::Plain(contents.data)),
            CompressionFormat::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(packed)),
            CompressionFormat::Zstandard => Box::new(zstd::Decoder::with_buffer(packed).map_err(|_| Fault::Damaged)?),
            _ => return Err(Fault::Damaged),
        };
        Ok(UnitSection::Packed {
            rest: BufReader::with_capacity(CHUNK_SIZE, decoder),
            unpacked: Spool::default(),
            length: contents.uncompressed_size as usize,
            store: elf.store,
        })
    }

    pub fn len(&self) -> usize {
        match self {
            UnitSection::Plain(bytes) => bytes.len(),
            UnitSection::Packed { length, .. } => *length,
        }
    }

    /// Where the unit that starts at `start` ends.
    pub fn end_of_unit(&mut self, start: usize) -> Result<usize, Fault> {
        let (length_size, length) = match u32::from_le_bytes(self.array(start)?) {
            LONG_LENGTH => (12, u64::from_le_bytes(self.array(start + 4)?) as usize),
            length => (4, length as usize),
        };
        (start + length_size).checked_add(length).filter(|&end| end <= self.len()).ok_or(Fault::Damaged)
    }

    pub fn unit(&mut self, start: usize) -> Result<&'s [u8], Fault> {
        let end = self.end_of_unit(start)?;
        self.unpack_to(end)?;
        match self {
            UnitSection::Plain(bytes) => Ok(&bytes[start..end]),
            UnitSection::Packed { unpacked, store, .. } => {
                let mut bytes = vec![0; end - start];
                unpacked.read_at(start as u64, &mut bytes).map_err(|_| Fault::NoRoom)?;
                Ok(store.keep(bytes))
            }
        }
    }

    fn array<const N: usize>(&mut self, start: usize) -> Result<[u8; N], Fault> {
        let end = start.checked_add(N).filter(|&end| end <= self.len()).ok_or(Fault::Damaged)?;
        self.unpack_to(end)?;
        let mut array = [0; N];
        match self {
            UnitSection::Plain(bytes) => array.copy_from_slice(&bytes[start..end]),
            UnitSection::Packed { unpacked, .. } => {
                unpacked.read_at(start as u64, &mut array).map_err(|_| Fault::NoRoom)?;
            }
        }
        Ok(array)
    }

    fn unpack_to(&mut self, end: usize) -> Result<(), Fault> {
        let UnitSection::Packed { rest, unpacked, .. } = self else { return Ok(()) };
        while unpacked.len() < end as u64 {
            let chunk = rest.fill_buf().ok().filter(|chunk| !chunk.is_empty()).ok_or(Fault::Damaged)?;
            unpacked.append(chunk).map_err(|_| Fault::NoRoom)?;
            let count = chunk.len();
            rest.consume(count);
        }
        Ok(())
    }
}

/// Part of a mapped file, whose pages are let go of once they have been read.
struct ReadOnce<'s> {
    bytes: &'s [u8],
    consumed: usize,
    store: &'s Store,
}

impl Read for ReadOnce<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for ReadOnce<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(&self.bytes[self.consumed..])
    }

    fn consume(&mut self, count: usize) {
        self.consumed += count;
        if self.consumed >= RELEASE_STEP {
            let (done, rest) = self.bytes.split_at(self.consumed);
            self.store.release(done);
            self.bytes = rest;
            self.consumed = 0;
        }
    }
}
