//! The search for a header within a line.

use crate::read::format::FindHeader;

/// A format may try each quote of a line against the rest of it, so longer lines are not searched.
const MAX_LINE: usize = 4096;

#[derive(Clone, Copy)]
pub struct HeaderFinder(pub FindHeader);

impl HeaderFinder {
    #[inline]
    pub fn find(self, line: &[u8]) -> Option<usize> {
        if line.len() > MAX_LINE { None } else { self.0(line) }
    }
}
