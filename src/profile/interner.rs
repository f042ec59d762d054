//! Texts are stored once, and known everywhere else by number.

use std::hash::{BuildHasher, Hasher};

use ahash::RandomState;
use hashbrown::HashTable;

use super::{Id, id_type};
use crate::io::{Result, limits};

id_type! {
    /// A text with no table of its own, such as a label's key or value.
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
        self.ids.find(self.texts.hash(text), |&id| self.get(id) == text).copied()
    }

    #[inline]
    pub fn intern(&mut self, text: &[u8]) -> Result<K> {
        match self.find(text) {
            Some(id) => Ok(id),
            None => self.add(text),
        }
    }

    fn add(&mut self, text: &[u8]) -> Result<K> {
        let id = K::from_index(self.len());
        let texts = &mut self.texts;
        let start = texts.bytes.len();
        limits::NAME_BYTES.reserve(&mut texts.bytes, text.len())?;
        limits::NAMES.push(&mut texts.spans, [start as u32, (start + text.len()) as u32])?;
        texts.bytes.extend_from_slice(text);
        let rehash = |id: &K| texts.hash(texts.get(id.index()));
        self.ids.try_reserve(1, rehash).map_err(|_| limits::NAMES.out_of_memory(texts.spans.len()))?;
        self.ids.insert_unique(texts.hash(text), id, rehash);
        Ok(id)
    }

    /// A new id for the same text. `find` goes on giving the first.
    pub(super) fn alias(&mut self, id: K) -> Result<K> {
        let span = self.texts.spans[id.index()];
        limits::NAMES.push(&mut self.texts.spans, span)?;
        Ok(K::from_index(self.len() - 1))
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

    /// Whether a table that is only a cache has grown enough to be started afresh.
    pub fn is_large(&self) -> bool {
        self.texts.bytes.len() + 32 * self.len() > 2 << 20
    }
}
