//! A module's name, and the marks that say what kind of module a frame is in.

use bstr::ByteSlice;

/// What the kernel puts after the path of a mapped file that has been removed.
pub const DELETED: &[u8] = b" (deleted)";

pub fn basename(path: &[u8]) -> &[u8] {
    &path[path.rfind_byte(b'/').map_or(0, |slash| slash + 1)..]
}

/// A name without `_[k]` or its kin.
pub(super) fn without_mark(name: &[u8]) -> &[u8] {
    match name {
        [unmarked @ .., b'_', b'[', _, b']'] => unmarked,
        _ => name,
    }
}
