//! What a text gave when it was first parsed. Threads that do the same work print the same lines.

use ahash::HashMap;

/// It keeps the first `CAPACITY` texts, so that a dump in which nothing repeats costs little.
pub struct LineCache<T, const CAPACITY: usize = 4096>(HashMap<Box<[u8]>, T>);

impl<T, const CAPACITY: usize> Default for LineCache<T, CAPACITY> {
    fn default() -> Self {
        LineCache(HashMap::default())
    }
}

impl<T, const CAPACITY: usize> LineCache<T, CAPACITY> {
    #[inline]
    pub fn get(&self, text: &[u8]) -> Option<&T> {
        self.0.get(text)
    }

    pub fn remember(&mut self, text: &[u8], result: impl FnOnce() -> T) {
        if self.0.len() < CAPACITY {
            self.0.insert(text.into(), result());
        }
    }
}
