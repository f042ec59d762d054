//! Splitting a recording into its records.

use linux_perf_data::linux_perf_event_reader::RecordType;

use super::header::MAGIC;
use super::record::{HEADER_SIZE, Record, split_record};
use super::refusals::{damaged, joined};
use super::unpack::Unpacker;
use crate::io::{Input, Position, Result};
use crate::read::common::bytes::Fields;

const COMPRESSED: RecordType = RecordType(81);
/// The same with the data's length first, so that it can be padded.
const COMPRESSED2: RecordType = RecordType(83);
/// Its data follows it, and is not counted in its size.
const TRACING_DATA: RecordType = RecordType(66);

pub enum Source<'a> {
    Pipe(&'a mut Input),
    /// A file up to the end of its records, and the offset of the next.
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

    /// The kind and the size of the next record, once it is at hand.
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
}

impl<'a> Records<'a> {
    pub fn new(source: Source<'a>) -> Records<'a> {
        Records { source, unpacker: Unpacker::default() }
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
                        input.skip(length.into())?;
                    }
                }
            }
        }
        self.unpacker.take_record()
    }

    /// When there are no more: the offset of what is left and is no whole record.
    pub fn leftover(&self) -> Option<u64> {
        (!self.source.at_hand().is_empty()).then(|| self.source.offset()).or(self.unpacker.leftover())
    }
}
