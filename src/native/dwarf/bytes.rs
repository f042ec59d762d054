//! What DWARF is read from, and what can go wrong with that.

use gimli::{EndianSlice, LittleEndian};

pub type Bytes<'s> = EndianSlice<'s, LittleEndian>;

/// Why some lines or inlined functions are missing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fault {
    Damaged,
    NoSplitFile,
    /// There was no temporary file to unpack it into.
    NoRoom,
}

impl From<gimli::Error> for Fault {
    fn from(_: gimli::Error) -> Fault {
        Fault::Damaged
    }
}
