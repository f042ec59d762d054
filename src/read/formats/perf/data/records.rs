//! Splitting a recording into its records, and unpacking those that `perf record -z` has packed.

use linux_perf_data::linux_perf_event_reader::RecordType;
use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use super::damaged;
use super::header::Layout;
use crate::io::{Error, Input, Position, Result};
use crate::read::common::bytes::Fields;

const HEADER_SIZE: usize = 8;
/// Twice the largest record.
const UNPACKED_SIZE: usize = 128 << 10;

const COMPRESSED: RecordType = RecordType(81);
/// The same with the data's length first, so that it can be padded.
const COMPRESSED2: RecordType = RecordType(83);
/// Its data follows it, and is not counted in its size.
const TRACING_DATA: RecordType = RecordType(66);

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub kind: RecordType,
    pub misc: u16,
    pub body: &'a [u8],
    /// Where it is in the input, or the record that it was packed in.
    pub offset: u64,
}

impl Record<'_> {
    pub fn size(self) -> usize {
        HEADER_SIZE + self.body.len()
    }
}

/// The record that `bytes` start with, if they hold all of it.
#[inline]
pub fn split_record(bytes: &[u8], offset: u64) -> Result<Option<Record<'_>>> {
    let Some(header) = Fields(bytes).u64() else { return Ok(None) };
    let (kind, misc, size) = (RecordType(header as u32), (header >> 32) as u16, (header >> 48) as usize);
    if size < HEADER_SIZE {
        return Err(damaged("a record is shorter than its own header").at(Position::Byte(offset)));
    }
    Ok(bytes.get(HEADER_SIZE..size).map(|body| Record { kind, misc, body, offset }))
}

pub struct Records<'a> {
    input: &'a mut Input,
    layout: Layout,
    unpacker: Unpacker,
    /// The input ends in the record at this offset.
    pub cut_at: Option<u64>,
}

impl<'a> Records<'a> {
    pub fn new(input: &'a mut Input, layout: Layout) -> Records<'a> {
        Records { input, layout, unpacker: Unpacker::default(), cut_at: None }
    }

    #[inline]
    pub fn next(&mut self) -> Result<Option<Record<'_>>> {
        loop {
            if self.unpacker.has_record()? {
                return self.unpacker.take_record();
            }
            let offset = self.input.offset();
            let Some((kind, size)) = self.buffer_record()? else { return self.end() };
            if ![COMPRESSED, COMPRESSED2, TRACING_DATA].contains(&kind) {
                return split_record(self.input.advance(size), offset);
            }
            let too_short = || damaged("a record is shorter than its data").at(Position::Byte(offset));
            let mut fields = Fields(&self.input.advance(size)[HEADER_SIZE..]);
            match kind {
                COMPRESSED => self.unpacker.feed(fields.0, offset),
                COMPRESSED2 => {
                    let packed = fields.u64().and_then(|length| fields.bytes(length)).ok_or_else(too_short)?;
                    self.unpacker.feed(packed, offset);
                }
                _ => {
                    let length = fields.u32().ok_or_else(too_short)?;
                    self.input.skip(length.into())?;
                }
            }
        }
    }

    /// Buffers the next record, and gives its kind and size.
    #[inline]
    fn buffer_record(&mut self) -> Result<Option<(RecordType, usize)>> {
        let offset = self.input.offset();
        let room = if let Layout::File(end) = self.layout { end.saturating_sub(offset) } else { u64::MAX };
        // A machine that crashed may leave zeros where the last records were to be.
        if room == 0 || self.layout == Layout::Unfinished && self.input.peek(HEADER_SIZE)?.starts_with(&[0; 8]) {
            return Ok(None);
        }
        loop {
            match split_record(self.input.buffered(), offset)?.map(|record| (record.kind, record.size())) {
                Some((_, size)) if size as u64 > room => break,
                Some(found) => return Ok(Some(found)),
                None if self.input.fill()? => continue,
                None => break,
            }
        }
        if matches!(self.layout, Layout::File(_)) {
            return Err(damaged("a record runs past the end of the samples").at(Position::Byte(offset)));
        }
        self.cut_at = (!self.input.buffered().is_empty()).then_some(offset);
        Ok(None)
    }

    fn end(&mut self) -> Result<Option<Record<'_>>> {
        if self.unpacker.taken < self.unpacker.unpacked.len() {
            self.cut_at.get_or_insert(self.unpacker.offset);
        }
        Ok(None)
    }
}

/// All the packed records together are one zstd stream, and a record in it may span two of them.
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
    fn feed(&mut self, packed: &[u8], offset: u64) {
        packed.clone_into(&mut self.packed);
        (self.consumed, self.has_more, self.offset) = (0, true, offset);
    }

    #[inline]
    fn has_record(&mut self) -> Result<bool> {
        while split_record(&self.unpacked[self.taken..], self.offset)?.is_none() {
            if !self.has_more {
                return Ok(false);
            }
            let position = Position::Byte(self.offset);
            self.unpack().map_err(|error| Error::io("the packed records are damaged", &error).at(position))?;
        }
        Ok(true)
    }

    fn take_record(&mut self) -> Result<Option<Record<'_>>> {
        let record = split_record(&self.unpacked[self.taken..], self.offset)?;
        self.taken += record.map_or(0, Record::size);
        Ok(record)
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
