//! Remembers which id some bytes gave, since a recording is mostly the same lines and stacks again and again.
//!
//! The bytes are known by a hash of 64 bits, and are not kept. So a look-up touches one cache line, where waiting for
//! memory was most of the cost, and the table has a fixed size whatever the input. A text that the table does not
//! hold has less than one chance in 10^14 of being taken for one that it does.

use wide::u32x4;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::Id;
use crate::io::Result;
use crate::simd::prefetch;

#[derive(Clone, Copy, Default)]
pub struct Fingerprint(u64);

impl Fingerprint {
    #[inline]
    pub fn of(text: &[u8]) -> Fingerprint {
        Fingerprint(xxh3_64(text))
    }

    /// Keeps texts of different kinds apart in one cache. `of` is for kind 0.
    #[inline]
    pub fn of_kind(text: &[u8], kind: u64) -> Fingerprint {
        Fingerprint(xxh3_64_with_seed(text, kind))
    }

    /// For a pair of texts, of which this stands for the first.
    pub fn with(self, text: &[u8]) -> Fingerprint {
        Fingerprint::of_kind(text, self.0)
    }

    #[inline]
    fn halves(self) -> [u32; 2] {
        [self.0 as u32, (self.0 >> 32) as u32]
    }
}

/// Four entries, the newest first, stored word by word so that all are compared at once.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Set {
    halves: [[u32; 4]; 2],
    ids: [u32; 4],
}

/// It holds up to four times `SETS` ids, in 64 times `SETS` bytes.
pub struct FingerprintCache<const SETS: usize>(Box<[Set; SETS]>);

impl<const SETS: usize> Default for FingerprintCache<SETS> {
    fn default() -> Self {
        // Built as a list, since an array would first stand on the stack.
        let Ok(sets) = vec![Set::default(); SETS].try_into() else { unreachable!("the lengths are the same") };
        FingerprintCache(sets)
    }
}

impl<const SETS: usize> FingerprintCache<SETS> {
    fn set(key: Fingerprint) -> usize {
        key.0 as usize % SETS
    }

    #[inline]
    pub fn prefetch(&self, key: Fingerprint) {
        prefetch(self.0.get(Self::set(key)));
    }

    #[inline]
    pub fn get<K: Id>(&self, key: Fingerprint) -> Option<K> {
        let set = &self.0[Self::set(key)];
        let agree = |half: usize| u32x4::from_array(set.halves[half]).simd_eq(u32x4::splat(key.halves()[half]));
        let entry = (agree(0) & agree(1)).to_bitmask().trailing_zeros();
        set.ids.get(entry as usize).map(|&id| K::from_index(id as usize))
    }

    #[inline]
    pub fn get_or<K: Id>(&mut self, key: Fingerprint, find: impl FnOnce() -> Result<K>) -> Result<K> {
        if let Some(id) = self.get(key) {
            return Ok(id);
        }
        let id = find()?;
        self.insert(key, id);
        Ok(id)
    }

    pub fn insert(&mut self, key: Fingerprint, id: impl Id) {
        let Set { halves, ids } = &mut self.0[Self::set(key)];
        for (words, new) in halves.iter_mut().zip(key.halves()).chain([(ids, id.index() as u32)]) {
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
