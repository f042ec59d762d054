//! Opening the files that a recording names. It may name anything, so only regular files are read.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use memmap2::Mmap;

use crate::io::{Input, map_file, release_pages};

/// For what must be unpacked in memory: a kernel module, or MiniDebugInfo.
const MAX_UNPACKED: u64 = 1 << 30;

/// Keeps bytes for as long as a recording is read, so that symbols can borrow from them.
#[derive(Default)]
pub struct Store {
    mapped: boxcar::Vec<Mmap>,
    owned: boxcar::Vec<Vec<u8>>,
}

impl Store {
    pub(super) fn map(&self, file: &File) -> io::Result<&[u8]> {
        Ok(&self.mapped[self.mapped.push(map_file(file)?)])
    }

    /// These bytes need not stay in memory, if they are part of a file.
    pub(super) fn release(&self, bytes: &[u8]) {
        if let Some((_, file)) = self.mapped.iter().find(|(_, file)| file.as_ptr_range().contains(&bytes.as_ptr())) {
            let start = bytes.as_ptr().addr() - file.as_ptr().addr();
            release_pages(file, start..start + bytes.len());
        }
    }

    pub(super) fn keep(&self, bytes: Vec<u8>) -> &[u8] {
        &self.owned[self.owned.push(bytes)]
    }

    pub(super) fn unpack(&self, packed: &[u8]) -> Option<&[u8]> {
        let mut bytes = Vec::new();
        Input::decoding(io::Cursor::new(packed.to_vec())).ok()?.take(MAX_UNPACKED).read_to_end(&mut bytes).ok()?;
        Some(self.keep(bytes))
    }
}

pub fn open_regular(path: &Path) -> io::Result<File> {
    let check = |metadata: fs::Metadata| match metadata.is_file() {
        true => Ok(()),
        false => Err(io::Error::other("not a regular file")),
    };
    // Merely opening a device can have effects. The second check is for a file that was swapped in between.
    check(fs::metadata(path)?)?;
    let file = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path)?;
    check(file.metadata()?)?;
    Ok(file)
}
