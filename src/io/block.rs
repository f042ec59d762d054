//! Whole records in a buffer of their own, which a thread can parse while another reads on.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::mem;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use memchr::memchr;

use super::mapped::PlainFile;
use super::{Error, Input, Position, Result};

/// What a thread takes of a file at once.
const SHARED_BLOCK_SIZE: usize = 256 << 10;
/// How much of the end of a block is read to find where its last record ends.
const BLOCK_TAIL: usize = 8 << 10;

#[derive(Default)]
pub struct Block {
    buffer: Vec<u8>,
    records: Range<usize>,
    /// The file that the records are still to be read from, and where they start in it.
    unread: Option<(Arc<File>, u64)>,
}

impl Block {
    /// Reads them, if that was left to the thread that parses them.
    pub fn bytes(&mut self) -> Result<&[u8]> {
        if let Some((file, start)) = self.unread.take() {
            self.buffer.resize(self.buffer.len().max(self.records.end), 0);
            let read = file.read_exact_at(&mut self.buffer[self.records.clone()], start);
            read.map_err(|error| Error::io("cannot read", &error).at(Position::Byte(start)))?;
        }
        Ok(&self.buffer[self.records.clone()])
    }
}

impl Input {
    /// Reads into `block` up to the last record boundary, which `whole_records` finds. False at the end.
    pub fn next_block(
        &mut self,
        block: &mut Block,
        whole_records: impl Fn(&[u8]) -> Result<Option<usize>>,
    ) -> Result<bool> {
        self.exchange(&mut block.buffer);
        let length = loop {
            if let Some(length) = whole_records(self.buffered())? {
                break length;
            }
            if !self.grow()? {
                break self.buffered().len();
            }
        };
        block.records = self.start..self.start + length;
        self.advance(length);
        self.exchange(&mut block.buffer);
        Ok(length > 0)
    }

    /// Gives `block` the next records of a plain file without reading them, so that several threads can read at once.
    /// False where that cannot be done: in a stream, near the end, and after the start of a long record.
    pub fn reserve_block(&mut self, block: &mut Block, whole_records: impl Fn(&[u8]) -> Result<Option<usize>>) -> bool {
        let Some(PlainFile { file, start, .. }) = &self.file else { return false };
        let start = start + self.offset;
        let tail_start = SHARED_BLOCK_SIZE.max(self.end - self.start);
        let mut tail = [0; BLOCK_TAIL];
        if file.read_exact_at(&mut tail, start + tail_start as u64).is_err() {
            return false;
        }
        // It keeps that newline, so that its first line is not taken for the first of a record.
        let Some(newline) = memchr(b'\n', &tail) else { return false };
        let Ok(Some(whole)) = whole_records(&tail[newline..]) else { return false };
        let length = tail_start + newline + whole;
        if (&**file).seek(SeekFrom::Start(start + length as u64)).is_err() {
            return false;
        }
        block.records = 0..length;
        block.unread = Some((file.clone(), start));
        self.meter.advance(length - (self.end - self.start));
        self.offset += length as u64;
        self.start = self.end;
        self.at_end = false;
        true
    }

    /// Moves the unread bytes to `other`, and goes on with that buffer.
    fn exchange(&mut self, other: &mut Vec<u8>) {
        let held = self.buffered().len();
        if other.len() < held {
            other.resize(held, 0);
        }
        other[..held].copy_from_slice(self.buffered());
        mem::swap(&mut self.buffer, other);
        self.start = 0;
        self.end = held;
    }
}
