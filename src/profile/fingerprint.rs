//! Caches the id that a text was given, since a recording repeats the same lines and stacks again and again.
//!
//! A text is known by a 64-bit hash, and is not stored. So a look-up touches one cache line, and the table has a bounded
//! size whatever the input. The hash has a new random key in each run, so no input can be written to collide. A text
//! that the table does not hold has less than one chance in 10^14 of being taken for one that it does.

use std::hash::{BuildHasher, Hasher};
use std::marker::PhantomData;

use ahash::RandomState;
use stackpipe_simd::{find_in_four, prefetch};

use super::Id;
use crate::io::Result;
use crate::io::memory::Slots;

/// The hash of a text. It is valid only for the cache that computed it.
#[derive(Clone, Copy, Default)]
pub struct Fingerprint(u64);

impl Fingerprint {
    #[inline]
    fn halves(self) -> [u32; 2] {
        [self.0 as u32, (self.0 >> 32) as u32]
    }
}

/// A set is one cache line with four entries, the newest first. It has the four low halves of their fingerprints, then
/// the high halves, and then the ids, so that SIMD compares all four at once.
const WORDS_IN_SET: usize = 16;
const FIRST_ID: usize = 8;

/// A cache starts with this many sets, which fill one page. Mapping all of them would cost more than reading a small file.
const FIRST_SETS: usize = 64;

/// A cache of up to four times `SETS` ids, in 64 times `SETS` bytes. `SETS` must be a power of two.
pub struct FingerprintCache<K, const SETS: usize> {
    sets: Slots<WORDS_IN_SET>,
    insertions: usize,
    key: RandomState,
    id: PhantomData<K>,
}

impl<K, const SETS: usize> Default for FingerprintCache<K, SETS> {
    fn default() -> Self {
        const { assert!(SETS.is_power_of_two()) };
        FingerprintCache {
            sets: Slots::new(SETS.min(FIRST_SETS)),
            insertions: 0,
            key: RandomState::new(),
            id: PhantomData,
        }
    }
}

impl<K: Id, const SETS: usize> FingerprintCache<K, SETS> {
    /// Hashes the parts with their lengths, so the same bytes split in another way have another fingerprint.
    #[inline(always)]
    pub fn fingerprint<const PARTS: usize>(&self, parts: [&[u8]; PARTS]) -> Fingerprint {
        let mut hasher = self.key.build_hasher();
        for part in parts {
            hasher.write(part);
        }
        Fingerprint(hasher.finish())
    }

    /// Hashes some words with their context. For a call chain, that is faster than to hash it as a text.
    #[inline(always)]
    pub fn fingerprint_words(&self, context: u64, words: &[[u8; 8]]) -> Fingerprint {
        let mut hasher = self.key.build_hasher();
        let (pairs, odd) = words.as_chunks::<2>();
        hasher.write_u128(u128::from(context) << 64 | words.len() as u128);
        for &[low, high] in pairs {
            hasher.write_u128(u128::from(u64::from_ne_bytes(high)) << 64 | u128::from(u64::from_ne_bytes(low)));
        }
        hasher.write_u64(odd.first().map_or(0, |&word| u64::from_ne_bytes(word)));
        Fingerprint(hasher.finish())
    }

    #[inline]
    fn set(&self, key: Fingerprint) -> usize {
        key.0 as usize & (self.sets.len() - 1)
    }

    #[inline]
    pub fn prefetch(&self, key: Fingerprint) {
        prefetch(self.sets.get(self.set(key)));
    }

    #[inline(always)]
    pub fn get(&self, key: Fingerprint) -> Option<K> {
        let set = &self.sets[self.set(key)];
        let entry = find_in_four(key.0, [set[0], set[1], set[2], set[3]], [set[4], set[5], set[6], set[7]]);
        set[FIRST_ID..FIRST_ID + 4].get(entry).map(|&id| K::from_index(id as usize))
    }

    #[inline]
    pub fn get_or(&mut self, key: Fingerprint, find: impl FnOnce() -> Result<K>) -> Result<K> {
        if let Some(id) = self.get(key) {
            return Ok(id);
        }
        let id = find()?;
        self.insert(key, id);
        Ok(id)
    }

    pub fn insert(&mut self, key: Fingerprint, id: K) {
        self.insertions += 1;
        if self.insertions == 4 * FIRST_SETS && SETS > FIRST_SETS {
            self.sets = Slots::new(SETS);
        }
        let [low, high] = key.halves();
        let set = self.set(key);
        for (words, new) in self.sets[set].as_chunks_mut().0.iter_mut().zip([low, high, id.index() as u32]) {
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
        let mut cache = FingerprintCache::<FrameId, SETS>::default();
        let lines = (0..12 * SETS).map(|line| cache.fingerprint([format!("f{line}+0x10 (/bin/app)").as_bytes()]));
        let lines = Vec::from_iter(lines.enumerate());
        for &(line, fingerprint) in &lines {
            assert_eq!(cache.get(fingerprint), None);
            cache.insert(fingerprint, FrameId::from_index(line));
        }
        let found = Vec::from_iter(lines.iter().filter_map(|&(line, key)| Some((line, cache.get(key)?))));
        assert!(found.iter().all(|(line, id)| id.index() == *line));
        assert!((3 * SETS..=4 * SETS).contains(&found.len()));
    }

    #[test]
    fn a_fingerprint_depends_on_the_cache_and_on_where_its_parts_divide() {
        let [first, second] = [(); 2].map(|()| FingerprintCache::<FrameId, 1>::default());
        assert_ne!(first.fingerprint([b"main"]).0, second.fingerprint([b"main"]).0);
        assert_ne!(first.fingerprint([b"ma", b"in"]).0, first.fingerprint([b"mai", b"n"]).0);
    }
}
