//! Remembers which frame each line gave, since a recording is mostly the same lines again and again.
//!
//! The key is the text after the address, so it also holds where addresses differ from process to process.
//! A line is known by 111 bits of its hash, and its text is not kept. So a look-up touches one cache line,
//! where waiting for memory was most of the cost, and the table has a fixed size whatever the input. Even a
//! trillion look-ups have less than one chance in 10^16 of taking one line for another.

use xxhash_rust::xxh3::xxh3_128;

use crate::profile::{FrameId, prefetch};

const SETS: usize = 1 << 15;
const FRAME_BITS: u32 = 32;

#[derive(Clone, Copy)]
pub struct Fingerprint(u128);

impl Fingerprint {
    #[inline]
    pub fn of(text: &[u8]) -> Fingerprint {
        Fingerprint(xxh3_128(text))
    }

    fn set(self) -> usize {
        self.0 as usize % SETS
    }

    fn tag(self) -> u128 {
        self.0 >> FRAME_BITS
    }
}

/// Each entry is a tag, then a frame's index plus one. The newest comes first.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Set([u128; 4]);

pub struct LineCache(Vec<Set>);

impl Default for LineCache {
    fn default() -> LineCache {
        LineCache(vec![Set([0; 4]); SETS])
    }
}

impl LineCache {
    #[inline]
    pub fn prefetch(&self, line: Fingerprint) {
        prefetch(self.0.get(line.set()));
    }

    #[inline]
    pub fn get(&self, line: Fingerprint) -> Option<FrameId> {
        // With no branch on which entry it is, there is none to guess wrong.
        let matching = |entry: &u128| *entry as u32 * u32::from(entry >> FRAME_BITS == line.tag());
        let found = self.0[line.set()].0.iter().map(matching).fold(0, |found, frame| found | frame);
        found.checked_sub(1).map(|index| FrameId::from_index(index as usize))
    }

    /// Adds a line that `get` does not know.
    pub fn insert(&mut self, line: Fingerprint, frame: FrameId) {
        let entries = &mut self.0[line.set()].0;
        entries.rotate_right(1);
        entries[0] = line.tag() << FRAME_BITS | (frame.index() as u128 + 1);
    }
}
