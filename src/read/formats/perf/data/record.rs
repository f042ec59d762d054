//! One record of a recording.

use linux_perf_data::linux_perf_event_reader::RecordType;

use super::refusals::damaged;
use crate::io::{Position, Result};
use crate::read::common::bytes::Fields;

pub const HEADER_SIZE: usize = 8;

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub kind: RecordType,
    pub misc: u16,
    pub body: &'a [u8],
    /// Where it is in the input, or the record that it was packed in.
    pub offset: u64,
    /// It stays at that offset of a mapped file, and so need not be copied.
    pub is_mapped: bool,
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
    let kind = RecordType(header as u32);
    let misc = (header >> 32) as u16;
    let size = (header >> 48) as usize;
    if size < HEADER_SIZE {
        return Err(damaged("a record is shorter than its own header").at(Position::Byte(offset)));
    }
    Ok(bytes.get(HEADER_SIZE..size).map(|body| Record { kind, misc, body, offset, is_mapped: false }))
}
