//! What a text gave when it was first parsed. Threads that do the same work print the same lines.

use ahash::HashMap;

/// It keeps the first `MOST` texts, so that a dump in which nothing repeats costs little.
pub struct Known<T, const MOST: usize = 4096>(HashMap<Box<[u8]>, T>);

impl<T, const MOST: usize> Default for Known<T, MOST> {
    fn default() -> Self {
        Known(HashMap::default())
    }
}

impl<T, const MOST: usize> Known<T, MOST> {
    #[inline]
    pub fn get(&self, text: &[u8]) -> Option<&T> {
        self.0.get(text)
    }

    pub fn remember(&mut self, text: &[u8], result: impl FnOnce() -> T) {
        if self.0.len() < MOST {
            self.0.insert(text.into(), result());
        }
    }
}
