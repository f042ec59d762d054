//! Remembers which id some bytes gave, since a recording is mostly the same lines and stacks again and again.
//!
//! The bytes are known by more than 108 bits of their hash, and are not kept. So a look-up touches one cache line,
//! where waiting for memory was most of the cost, and the table has a fixed size whatever the input. Even a
//! trillion look-ups have less than one chance in 10^16 of taking one text for another.

use wide::u32x4;
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

use super::Id;
use crate::simd::prefetch;

/// The first word picks the set, and the other three are the tag.
#[derive(Clone, Copy)]
pub struct Fingerprint([u32; 4]);

impl Fingerprint {
    #[inline]
    pub fn of(text: &[u8]) -> Fingerprint {
        Fingerprint::from_hash(xxh3_128(text))
    }

    /// Keeps texts of different kinds apart in one cache. `of` is for kind 0.
    #[inline]
    pub fn of_kind(text: &[u8], kind: u64) -> Fingerprint {
        Fingerprint::from_hash(xxh3_128_with_seed(text, kind))
    }

    #[inline]
    fn from_hash(hash: u128) -> Fingerprint {
        Fingerprint([0, 32, 64, 96].map(|shift| (hash >> shift) as u32))
    }
}

/// Four entries, the newest first, stored word by word so that all are compared at once.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Set {
    tags: [[u32; 4]; 3],
    ids: [u32; 4],
}

/// It holds up to four times `SETS` ids, in 64 times `SETS` bytes.
pub struct FingerprintCache<const SETS: usize>(Vec<Set>);

impl<const SETS: usize> Default for FingerprintCache<SETS> {
    fn default() -> Self {
        FingerprintCache(vec![Set::default(); SETS])
    }
}

impl<const SETS: usize> FingerprintCache<SETS> {
    fn set(key: Fingerprint) -> usize {
        key.0[0] as usize % SETS
    }

    #[inline]
    pub fn prefetch(&self, key: Fingerprint) {
        prefetch(self.0.get(Self::set(key)));
    }

    #[inline]
    pub fn get<K: Id>(&self, key: Fingerprint) -> Option<K> {
        let set = &self.0[Self::set(key)];
        let agree = |word: usize| u32x4::from_array(set.tags[word]).simd_eq(u32x4::splat(key.0[word + 1]));
        let entry = (agree(0) & agree(1) & agree(2)).to_bitmask().trailing_zeros();
        set.ids.get(entry as usize).map(|&id| K::from_index(id as usize))
    }

    pub fn insert(&mut self, key: Fingerprint, id: impl Id) {
        let Set { tags, ids } = &mut self.0[Self::set(key)];
        for (words, &new) in tags.iter_mut().zip(&key.0[1..]).chain([(ids, &(id.index() as u32))]) {
            *words = [new, words[0], words[1], words[2]];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::FrameId;

    const SETS: usize = 1 << 12;

    #[test]
    fn a_line_gives_its_own_id_or_none_however_many_have_been_evicted() {
        let (mut cache, lines) = (FingerprintCache::<SETS>::default(), 12 * SETS);
        let fingerprint = |line: usize| Fingerprint::of(format!("f{line}+0x10 (/bin/app)").as_bytes());
        for line in 0..lines {
            assert_eq!(cache.get::<FrameId>(fingerprint(line)), None);
            cache.insert(fingerprint(line), FrameId::from_index(line));
        }
        let found: Vec<_> =
            (0..lines).filter_map(|line| Some((line, cache.get::<FrameId>(fingerprint(line))?))).collect();
        assert!(found.iter().all(|(line, id)| id.index() == *line));
        assert!((3 * SETS..=4 * SETS).contains(&found.len()));
    }
}
