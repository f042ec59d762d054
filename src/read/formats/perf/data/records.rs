//! Splits a recording into its records, and unpacks those that `perf record -z` has compressed.

use linux_perf_data::linux_perf_event_reader::RecordType;
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use super::header::MAGIC;
use super::{damaged, joined};
use crate::io::{Error, Input, Position, Result};
use crate::read::common::bytes::Fields;

pub const HEADER_SIZE: usize = 8;

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub kind: RecordType,
    pub misc: u16,
    pub body: &'a [u8],
    /// The record's offset in the input. An unpacked record has that of the compressed record which held it.
    pub offset: u64,
    /// The record stays at that offset of a mapped file, and so need not be copied.
    pub is_mapped: bool,
}

impl Record<'_> {
    pub fn size(self) -> usize {
        HEADER_SIZE + self.body.len()
    }
}

/// Returns the record that `bytes` start with, if they hold all of it.
#[inline]
pub fn split_record(bytes: &[u8], offset: u64) -> Result<Option<Record<'_>>> {
    let Some(header) = Fields(bytes).u64() else { return Ok(None) };
    let kind = RecordType(header as u32);
    let misc = (header >> 32) as u16;
    let size = (header >> 48) as usize;
    if size < HEADER_SIZE {
        return Err(damaged("a record is shorter than its own header").at(Position::Byte(offset)));
    }
    Ok(bytes.get(HEADER_SIZE..size).map(|body| Record { kind, misc, body, offset, is_mapped: false }))
}

const COMPRESSED: RecordType = RecordType(81);
/// This is like `COMPRESSED`, but starts with the length of its data, so that it can be padded.
const COMPRESSED2: RecordType = RecordType(83);
/// The data of this record follows it, and is not counted in its size.
const TRACING_DATA: RecordType = RecordType(66);
/// The formats of the tracepoints come early in that data. The rest, which may hold all of kallsyms, is passed over.
const TRACING_DATA_KEPT: usize = 4 << 20;

pub enum Source<'a> {
    Pipe(&'a mut Input),
    /// A file up to the end of its records, and the offset of the next record.
    File(&'a [u8], usize),
}

impl Source<'_> {
    fn offset(&self) -> u64 {
        match self {
            Source::Pipe(input) => input.offset(),
            Source::File(_, offset) => *offset as u64,
        }
    }

    fn at_hand(&self) -> &[u8] {
        match self {
            Source::Pipe(input) => input.buffered(),
            Source::File(bytes, offset) => bytes.get(*offset..).unwrap_or_default(),
        }
    }

    /// Waits until the next record is in memory, and returns its kind and size.
    #[inline]
    fn peek(&mut self) -> Result<Option<(RecordType, usize)>> {
        // A machine that crashed may leave zeros where the last records were to be.
        while !self.at_hand().starts_with(&[0; HEADER_SIZE]) {
            if self.at_hand().starts_with(MAGIC) {
                return Err(joined().at(Position::Byte(self.offset())));
            }
            if let Some(record) = split_record(self.at_hand(), self.offset())? {
                return Ok(Some((record.kind, record.size())));
            }
            let Source::Pipe(input) = self else { break };
            if !input.fill()? {
                break;
            }
        }
        Ok(None)
    }

    #[inline]
    fn take(&mut self, size: usize) -> &[u8] {
        match self {
            Source::Pipe(input) => input.advance(size),
            Source::File(bytes, offset) => {
                *offset += size;
                &bytes[*offset - size..*offset]
            }
        }
    }
}

pub struct Records<'a> {
    source: Source<'a>,
    unpacker: Unpacker,
    tracing_data: Vec<u8>,
}

impl<'a> Records<'a> {
    pub fn new(source: Source<'a>) -> Records<'a> {
        Records { source, unpacker: Unpacker::default(), tracing_data: Vec::new() }
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<Record<'_>>> {
        while !self.unpacker.has_record()? {
            let offset = self.source.offset();
            let is_mapped = matches!(self.source, Source::File(..));
            let Some((kind, size)) = self.source.peek()? else { return Ok(None) };
            if ![COMPRESSED, COMPRESSED2, TRACING_DATA].contains(&kind) {
                return Ok(split_record(self.source.take(size), offset)?.map(|record| Record { is_mapped, ..record }));
            }
            let too_short = || damaged("a record is shorter than its data").at(Position::Byte(offset));
            let mut fields = Fields(&self.source.take(size)[HEADER_SIZE..]);
            match kind {
                COMPRESSED => self.unpacker.feed(fields.0, offset),
                COMPRESSED2 => {
                    let packed = fields.u64().and_then(|length| fields.bytes(length)).ok_or_else(too_short)?;
                    self.unpacker.feed(packed, offset);
                }
                _ => {
                    let length = fields.u32().ok_or_else(too_short)?;
                    if let Source::Pipe(input) = &mut self.source {
                        let kept = TRACING_DATA_KEPT.min(length as usize);
                        self.tracing_data = input.peek(kept)?.iter().take(kept).copied().collect();
                        input.skip(length.into())?;
                        return Ok(Some(Record { kind, misc: 0, body: &self.tracing_data, offset, is_mapped: false }));
                    }
                }
            }
        }
        self.unpacker.take_record()
    }

    /// After the last record, returns the offset of any bytes that do not make a complete record.
    pub fn leftover(&self) -> Option<u64> {
        (!self.source.at_hand().is_empty()).then(|| self.source.offset()).or(self.unpacker.leftover())
    }
}

/// This is twice the size of the largest record.
const UNPACKED_SIZE: usize = 128 << 10;

/// All the compressed records together are one zstd stream, and a record in that stream may span two of them.
#[derive(Default)]
struct Unpacker {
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

    /// If the unpacked data ends inside a record, returns the offset of the compressed record that held it.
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
