//! Reading at any offset, for a format that keeps at its end what is needed at its start.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use super::{Error, ErrorKind, Position, Result};

pub struct RandomAccess {
    pub(super) file: File,
    /// Where the input starts in the file.
    pub(super) start: u64,
    pub length: u64,
    /// When it was last written, unless it is a copy of a stream.
    pub modified: Option<SystemTime>,
}

impl RandomAccess {
    /// `None` for a pipe or a device.
    pub(super) fn of(mut file: &File) -> Option<RandomAccess> {
        let metadata = file.metadata().ok().filter(|metadata| metadata.is_file())?;
        let start = std::io::Seek::stream_position(&mut file).ok()?;
        let (length, modified) = (metadata.len().saturating_sub(start), metadata.modified().ok());
        Some(RandomAccess { file: file.try_clone().ok()?, start, length, modified })
    }

    /// `what` names the bytes, for the error if the input ends before they do.
    pub fn read(&self, offset: u64, count: u64, what: &str) -> Result<Vec<u8>> {
        if offset.checked_add(count).is_none_or(|end| end > self.length) {
            let error = Error::new(ErrorKind::CutOff, format!("the file is cut off before the end of {what}"));
            return Err(error.at(Position::Byte(self.length)));
        }
        let mut bytes = super::limits::NAME_BYTES.filled(count as usize, 0)?;
        self.file.read_exact_at(&mut bytes, self.start + offset).map_err(|error| Error::io("cannot read", &error))?;
        Ok(bytes)
    }
}
