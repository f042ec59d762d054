//! Remembers which frame each line gave, since a recording is mostly the same lines again and again.
//!
//! The key is the text after the address, so it also holds where addresses differ from process to process.
//! A line is known by 111 bits of its hash, and its text is not kept. So a look-up touches one cache line,
//! where waiting for memory was most of the cost, and the table has a fixed size whatever the input. Even a
//! trillion look-ups have less than one chance in 10^16 of taking one line for another.

use wide::u32x4;
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

use super::header::Who;
use crate::profile::FrameId;
use crate::simd::prefetch;

const SETS: usize = 1 << 15;

/// The first word picks the set, and the other three are the tag.
#[derive(Clone, Copy)]
pub struct Fingerprint([u32; 4]);

impl Fingerprint {
    #[inline]
    pub fn of(text: &[u8]) -> Fingerprint {
        Fingerprint::from_hash(xxh3_128(text))
    }

    /// For what names a sample's process. The seeds keep it apart from any frame line.
    #[inline]
    pub fn of_process(who: Who<'_>) -> Fingerprint {
        Fingerprint::from_hash(xxh3_128_with_seed(who.text, 1 + u64::from(who.is_padded)))
    }

    #[inline]
    fn from_hash(hash: u128) -> Fingerprint {
        Fingerprint([0, 32, 64, 96].map(|shift| (hash >> shift) as u32))
    }

    fn set(self) -> usize {
        self.0[0] as usize % SETS
    }
}

/// Four entries, the newest first, stored word by word so that all are compared at once.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Set {
    tags: [[u32; 4]; 3],
    frames: [u32; 4],
}

pub struct LineCache(Vec<Set>);

impl Default for LineCache {
    fn default() -> LineCache {
        LineCache(vec![Set::default(); SETS])
    }
}

impl LineCache {
    #[inline]
    pub fn prefetch(&self, line: Fingerprint) {
        prefetch(self.0.get(line.set()));
    }

    #[inline]
    pub fn get(&self, line: Fingerprint) -> Option<FrameId> {
        let set = &self.0[line.set()];
        let agree = |word: usize| u32x4::from_array(set.tags[word]).simd_eq(u32x4::splat(line.0[word + 1]));
        let entry = (agree(0) & agree(1) & agree(2)).to_bitmask().trailing_zeros();
        set.frames.get(entry as usize).map(|&frame| FrameId::from_index(frame as usize))
    }

    pub fn insert(&mut self, line: Fingerprint, frame: FrameId) {
        let Set { tags, frames } = &mut self.0[line.set()];
        for (words, &new) in tags.iter_mut().zip(&line.0[1..]).chain([(frames, &(frame.index() as u32))]) {
            *words = [new, words[0], words[1], words[2]];
        }
    }
}
