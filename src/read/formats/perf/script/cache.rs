//! Remembers which frame each line gave, since a recording is mostly the same lines again and again.
//!
//! The key is the text after the address, so it also holds where addresses differ from process to process.
//! A line is known by 111 bits of its hash, and its text is not kept. So a look-up touches one cache line,
//! where waiting for memory was most of the cost, and the table has a fixed size whatever the input. Even a
//! trillion look-ups have less than one chance in 10^16 of taking one line for another.

use wide::u32x4;
use xxhash_rust::xxh3::{xxh3_128, xxh3_128_with_seed};

use super::header::Who;
use crate::profile::Id;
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
    ids: [u32; 4],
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
    pub fn get<K: Id>(&self, line: Fingerprint) -> Option<K> {
        let set = &self.0[line.set()];
        let agree = |word: usize| u32x4::from_array(set.tags[word]).simd_eq(u32x4::splat(line.0[word + 1]));
        let entry = (agree(0) & agree(1) & agree(2)).to_bitmask().trailing_zeros();
        set.ids.get(entry as usize).map(|&id| K::from_index(id as usize))
    }

    pub fn insert(&mut self, line: Fingerprint, id: impl Id) {
        let Set { tags, ids } = &mut self.0[line.set()];
        for (words, &new) in tags.iter_mut().zip(&line.0[1..]).chain([(ids, &(id.index() as u32))]) {
            *words = [new, words[0], words[1], words[2]];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::read::formats::perf::script::names::CodeId;

    #[test]
    fn a_line_gives_its_own_id_or_none_however_many_have_been_evicted() {
        let (mut cache, lines) = (LineCache::default(), 12 * SETS);
        let fingerprint = |line: usize| Fingerprint::of(format!("f{line}+0x10 (/bin/app)").as_bytes());
        for line in 0..lines {
            assert_eq!(cache.get::<CodeId>(fingerprint(line)), None);
            cache.insert(fingerprint(line), CodeId::from_index(line));
        }
        let found: Vec<_> =
            (0..lines).filter_map(|line| Some((line, cache.get::<CodeId>(fingerprint(line))?))).collect();
        assert!(found.iter().all(|(line, id)| id.index() == *line));
        assert!((3 * SETS..=4 * SETS).contains(&found.len()));
    }
}
