//! One chunk of a recording: its header, its events, and where each of its constants is.

use ahash::HashMap;

use super::metadata::Metadata;
use super::value::Cursor;
use crate::io::limits::NAME_BYTES;
use crate::io::{Error, ErrorKind, Input, Position, Result};
use crate::profile::Nanos;
use crate::read::common::bytes::Fields;

pub const MAGIC: &[u8] = b"FLR\0";
const HEADER_SIZE: usize = 68;
const METADATA: u64 = 0;
const POOLS: u64 = 1;

#[derive(Clone, Copy)]
pub struct Header {
    size: u64,
    metadata: u64,
    start_nanos: u64,
    start_ticks: u64,
    ticks_per_second: u64,
    /// The JVM was still writing the chunk, so `size` is the size at its last flush.
    pub is_unfinished: bool,
}

impl Header {
    fn parse(bytes: &[u8]) -> Option<Header> {
        let mut fields = Fields(bytes.get(8..HEADER_SIZE)?);
        let [size, _pools, metadata, start_nanos, _duration, start_ticks, ticks_per_second] =
            fields.words(7)?.first_chunk()?.map(u64::from_be_bytes);
        let is_unfinished = fields.array::<1>()? != [0];
        Some(Header { size, metadata, start_nanos, start_ticks, ticks_per_second, is_unfinished })
    }

    /// Converts ticks to nanoseconds, and rounds as the JDK does.
    pub fn duration(&self, ticks: i64) -> i64 {
        (ticks as f64 / (self.ticks_per_second as f64 / 1e9)) as i64
    }

    pub fn time(&self, ticks: u64) -> Nanos {
        Nanos::new(
            i128::from(self.start_nanos) + i128::from(self.duration(ticks.wrapping_sub(self.start_ticks) as i64)),
        )
    }
}

/// Reads the next chunk into `bytes`.
pub fn read_chunk(input: &mut Input, bytes: &mut Vec<u8>) -> Result<Header> {
    let cut_off = |input: &Input| {
        let error = Error::new(ErrorKind::CutOff, "the recording is cut off in a chunk");
        let end = Position::Byte(input.offset() + input.buffered().len() as u64);
        error.at(end).advise("copy it again, or write it anew with `jcmd PID JFR.dump`")
    };
    let header = match input.peek(HEADER_SIZE)? {
        start if !start.starts_with(MAGIC) && !MAGIC.starts_with(start) => {
            return Err(Error::failed("this is no chunk of a flight recording, which starts with FLR"));
        }
        [_, _, _, _, 0, 0, ..] => {
            return Err(Error::failed("this recording is from Oracle's Java 8; record with OpenJDK 8u262 or later"));
        }
        [_, _, _, _, 0, 3..=u8::MAX, ..] => {
            return Err(Error::failed("this recording is of a newer version than 2, which is the last that is read"));
        }
        start => Header::parse(start),
    };
    let header = header.ok_or_else(|| cut_off(input))?;
    if header.size < HEADER_SIZE as u64 || header.metadata == 0 || header.ticks_per_second == 0 {
        return Err(Error::failed("this chunk was never finished; stop the recording, or use `jcmd PID JFR.dump`"));
    }
    bytes.clear();
    while let missing @ 1.. = header.size - bytes.len() as u64 {
        let count = missing.min(input.peek(1)?.len() as u64) as usize;
        if count == 0 {
            return Err(cut_off(input));
        }
        NAME_BYTES.reserve(bytes, count)?;
        bytes.extend_from_slice(input.advance(count));
    }
    Ok(header)
}

/// Skips what a killed JVM wrote after its last flush, which refers to constants that were never written. Returns the
/// number of bytes skipped.
pub fn skip_unflushed(input: &mut Input) -> Result<u64> {
    const NEXT_CHUNK: &[u8] = b"FLR\0\0\x02";
    let start = input.offset();
    loop {
        let bytes = input.peek(NEXT_CHUNK.len())?;
        let is_end = bytes.len() < NEXT_CHUNK.len();
        let found = if is_end { Some(bytes.len()) } else { memchr::memmem::find(bytes, NEXT_CHUNK) };
        let count = found.unwrap_or_else(|| bytes.len() + 1 - NEXT_CHUNK.len());
        input.advance(count);
        if found.is_some() {
            return Ok(input.offset() - start);
        }
    }
}

pub struct Event<'c> {
    pub type_id: u64,
    pub fields: Cursor<'c>,
    /// The event's offset in the input.
    pub offset: u64,
}

pub struct Chunk<'c> {
    pub header: Header,
    pub metadata: &'c Metadata,
    pub bytes: &'c [u8],
    pub offset: u64,
    /// For each class, the place of each constant by its key.
    pools: Vec<HashMap<u64, Cursor<'c>>>,
}

impl<'c> Chunk<'c> {
    /// `offset` is where the chunk starts in the input.
    pub fn parse(header: Header, bytes: &'c [u8], offset: u64, metadata: &'c mut Metadata) -> Result<Chunk<'c>> {
        let event = split_event(bytes.get(header.metadata as usize..).unwrap_or_default());
        let read =
            event.filter(|&(type_id, ..)| type_id == METADATA).and_then(|(_, fields, _)| metadata.update(fields));
        read.ok_or_else(|| damaged("its list of types cannot be read", offset.saturating_add(header.metadata)))?;
        let mut chunk = Chunk { header, metadata, bytes, offset, pools: Vec::new() };
        chunk.pools.resize_with(chunk.metadata.classes.len(), HashMap::default);
        for event in chunk.events() {
            let Event { type_id, fields, offset } = event?;
            if type_id == POOLS {
                chunk.index_pools(fields).ok_or_else(|| damaged("its constants do not fit their types", offset))?;
            }
        }
        Ok(chunk)
    }

    pub fn events(&self) -> impl Iterator<Item = Result<Event<'c>>> + use<'c> {
        self.events_from(self.offset + HEADER_SIZE as u64)
    }

    /// Returns the events from the one at `offset` on.
    pub fn events_from(&self, offset: u64) -> impl Iterator<Item = Result<Event<'c>>> + use<'c> {
        let mut rest = &self.bytes[(offset - self.offset) as usize..];
        let end = self.offset + self.bytes.len() as u64;
        std::iter::from_fn(move || {
            if rest.is_empty() {
                return None;
            }
            let offset = end - rest.len() as u64;
            let bytes = std::mem::take(&mut rest);
            let Some((type_id, fields, after)) = split_event(bytes) else {
                return Some(Err(damaged("an event does not fit its chunk", offset)));
            };
            rest = after;
            Some(Ok(Event { type_id, fields, offset }))
        })
    }

    fn index_pools(&mut self, mut cursor: Cursor<'c>) -> Option<()> {
        let _start = cursor.number()?;
        let _duration = cursor.number()?;
        let _previous = cursor.number()?;
        let _purpose = cursor.bytes(1)?;
        for _ in 0..cursor.count()? {
            let class = self.metadata.with_id(cursor.number()?)?;
            for _ in 0..cursor.count()? {
                // The JDK's own reader keeps the first value of a key.
                self.pools[class].entry(cursor.number()?).or_insert(cursor);
                self.metadata.skip(class, &mut cursor, 0)?;
            }
        }
        Some(())
    }

    pub fn constants(&self, class: usize) -> impl Iterator<Item = (u64, Cursor<'c>)> {
        self.pools[class].iter().map(|(&key, &cursor)| (key, cursor))
    }

    pub fn constant(&self, class: usize, key: u64) -> Option<Cursor<'c>> {
        self.pools[class].get(&key).copied()
    }
}

/// Returns the type and the fields of the event that `bytes` start with, and the bytes after it.
#[inline(always)]
fn split_event(bytes: &[u8]) -> Option<(u64, Cursor<'_>, &[u8])> {
    let mut after_size = Cursor(bytes);
    let (event, rest) = bytes.split_at_checked(after_size.number()? as usize)?;
    let mut fields = Cursor(event.get(bytes.len() - after_size.0.len()..)?);
    Some((fields.number()?, fields, rest))
}

pub fn damaged(what: &str, offset: u64) -> Error {
    Error::failed(format!("the recording is damaged: {what}")).at(Position::Byte(offset))
}
