//! Remembers which frame each line gave, since a recording is mostly the same lines again and again.
//!
//! The key is the text after the address, so it also holds where addresses differ from process to process.
//! A frame's caller is usually the one that it had last time, so each entry predicts the next line, and a
//! right guess costs one comparison: no search for the line's end, and no hash.

use std::hash::{BuildHasher, Hasher};

use ahash::RandomState;
use hashbrown::HashTable;
use memchr::memchr;

use crate::profile::FrameId;

/// The cache starts afresh at this size: under a JIT, lines differ without end.
const MOST_TEXT: usize = 8 << 20;
const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Entry {
    start: u32,
    /// With the newline.
    length: u32,
    frame: FrameId,
    /// The entry whose line came next, last time.
    next: u32,
}

pub struct LineCache {
    text: Vec<u8>,
    entries: Vec<Entry>,
    index: HashTable<u32>,
    hasher: RandomState,
    last: u32,
}

impl Default for LineCache {
    fn default() -> LineCache {
        let (text, entries, index, hasher) = Default::default();
        LineCache { text, entries, index, hasher, last: NONE }
    }
}

impl LineCache {
    /// The frame and the length of the line that `bytes` starts with, if it has been seen.
    #[inline]
    pub fn get(&mut self, bytes: &[u8]) -> Option<(FrameId, usize)> {
        let predicted = self.entries.get(self.last as usize).map_or(NONE, |last| last.next);
        if let Some(&entry) = self.entries.get(predicted as usize)
            && bytes.starts_with(self.line(entry))
        {
            self.last = predicted;
            return Some((entry.frame, entry.length as usize));
        }
        let line = &bytes[..=memchr(b'\n', bytes)?];
        let found = *self.index.find(self.hash(line), |&id| self.line(self.entries[id as usize]) == line)?;
        self.follow_with(found);
        Some((self.entries[found as usize].frame, line.len()))
    }

    /// Adds a line, with its newline, that `get` did not know.
    pub fn insert(&mut self, line: &[u8], frame: FrameId) {
        if self.text.len() + line.len() + 24 * self.entries.len() > MOST_TEXT {
            self.text.clear();
            self.entries.clear();
            self.index.clear();
            self.last = NONE;
        }
        let id = self.entries.len() as u32;
        self.entries.push(Entry { start: self.text.len() as u32, length: line.len() as u32, frame, next: NONE });
        self.text.extend_from_slice(line);
        let mut index = std::mem::take(&mut self.index);
        index.insert_unique(self.hash(line), id, |&id| self.hash(self.line(self.entries[id as usize])));
        self.index = index;
        self.follow_with(id);
    }

    /// The next line is a leaf, which nothing predicts.
    #[inline]
    pub fn start_sample(&mut self) {
        self.last = NONE;
    }

    #[inline]
    fn follow_with(&mut self, id: u32) {
        if let Some(last) = self.entries.get_mut(self.last as usize) {
            last.next = id;
        }
        self.last = id;
    }

    #[inline]
    fn line(&self, entry: Entry) -> &[u8] {
        &self.text[entry.start as usize..][..entry.length as usize]
    }

    #[inline]
    fn hash(&self, line: &[u8]) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(line);
        hasher.finish()
    }
}
