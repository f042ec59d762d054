//! Stores each distinct text once, so that the rest of the code can refer to it by id.

use std::hash::{BuildHasher, Hasher};

use ahash::RandomState;
use hashbrown::HashTable;

use super::{Id, id_type};
use crate::io::memory::allow_allocation_failure;
use crate::io::{Result, limits};

id_type! {
    /// The id of a text that has no table of its own, such as a label's key or value.
    pub StrId
}

/// Ids count from 0 in the order in which texts were first seen.
pub struct Interner<K> {
    texts: Texts,
    ids: HashTable<K>,
}

#[derive(Default)]
struct Texts {
    bytes: Vec<u8>,
    /// Where each text starts and ends in `bytes`.
    spans: Vec<[u32; 2]>,
    hasher: RandomState,
}

impl Texts {
    #[inline]
    fn get(&self, index: usize) -> &[u8] {
        let [start, end] = self.spans[index];
        &self.bytes[start as usize..end as usize]
    }

    #[inline]
    fn hash(&self, text: &[u8]) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(text);
        hasher.finish()
    }
}

impl<K> Default for Interner<K> {
    fn default() -> Self {
        Interner { texts: Texts::default(), ids: HashTable::new() }
    }
}

impl<K: Id> Interner<K> {
    #[inline(always)]
    pub fn find(&self, text: &[u8]) -> Option<K> {
        self.find_hashed(text, self.texts.hash(text))
    }

    #[inline(always)]
    fn find_hashed(&self, text: &[u8], hash: u64) -> Option<K> {
        self.ids.find(hash, |&id| self.get(id) == text).copied()
    }

    #[inline]
    pub fn intern(&mut self, text: &[u8]) -> Result<K> {
        let hash = self.texts.hash(text);
        self.find_hashed(text, hash).map_or_else(|| self.add(text, hash), Ok)
    }

    fn add(&mut self, text: &[u8], hash: u64) -> Result<K> {
        if self.ids.len() == self.ids.capacity() {
            self.grow()?;
        }
        let id = K::from_index(self.len());
        let start = self.texts.bytes.len();
        limits::NAME_BYTES.reserve(&mut self.texts.bytes, text.len())?;
        limits::NAMES.push(&mut self.texts.spans, [start as u32, (start + text.len()) as u32])?;
        self.texts.bytes.extend_from_slice(text);
        self.ids.insert_unique(hash, id, |_| unreachable!("it has room"));
        Ok(id)
    }

    /// Doubles the hash table. The texts are rehashed in the order in which they are stored, since the table's own
    /// order would cost a cache miss for each.
    #[cold]
    fn grow(&mut self) -> Result<()> {
        let capacity = 2 * std::mem::take(&mut self.ids).capacity().max(7);
        allow_allocation_failure(|| self.ids.try_reserve(capacity, |_| 0))
            .map_err(|_| limits::NAMES.out_of_memory(self.len()))?;
        for index in 0..self.len() {
            let hash = self.texts.hash(self.texts.get(index));
            self.ids.insert_unique(hash, K::from_index(index), |_| unreachable!("it has room"));
        }
        Ok(())
    }

    #[inline]
    pub fn get(&self, id: K) -> &[u8] {
        self.texts.get(id.index())
    }

    pub fn len(&self) -> usize {
        self.texts.spans.len()
    }

    pub fn ids(&self) -> impl Iterator<Item = K> + use<K> {
        (0..self.len()).map(K::from_index)
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.ids().map(|id| self.get(id))
    }

    /// Whether the table has grown so large that a streaming run should empty it.
    pub fn is_large(&self) -> bool {
        self.texts.bytes.len() + 32 * self.len() > 2 << 20
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_keeps_its_first_id_as_the_table_grows() {
        let mut texts = Interner::<StrId>::default();
        let mut ids = Vec::new();
        for text in (0..1000).map(|number| "x".repeat(number * 7 % 1000)) {
            let id = texts.intern(text.as_bytes()).unwrap();

            ids.push((text, id));
        }
        assert!(ids.iter().all(|(text, id)| texts.find(text.as_bytes()) == Some(*id)));
        assert_eq!(texts.ids.len(), 1000);
    }
}
