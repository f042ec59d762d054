//! Whole records in a buffer of their own, which a thread can parse while another reads on.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::{Error, Position, Result};

#[derive(Default)]
pub struct Block {
    pub(super) buffer: Vec<u8>,
    pub(super) records: Range<usize>,
    /// The file that the records are still to be read from, and where they start in it.
    pub(super) unread: Option<(Arc<File>, u64)>,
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
