//! A map from thread ids that remembers its last look-up, since consecutive records are mostly of one thread.

use ahash::RandomState;
use indexmap::IndexMap;

use super::sample::Tid;
use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;

pub struct ThreadMap<T> {
    threads: IndexMap<Tid, T, RandomState>,
    last: usize,
}

impl<T> Default for ThreadMap<T> {
    fn default() -> ThreadMap<T> {
        ThreadMap { threads: IndexMap::default(), last: 0 }
    }
}

impl<T> ThreadMap<T> {
    #[inline(always)]
    pub fn get(&mut self, tid: Tid) -> Option<&mut T> {
        if self.threads.get_index(self.last).is_none_or(|(&last, _)| last != tid) {
            self.last = self.search(tid)?;
        }
        Some(&mut self.threads[self.last])
    }

    #[inline(never)]
    fn search(&self, tid: Tid) -> Option<usize> {
        self.threads.get_index_of(&tid)
    }

    /// Returns a thread, and adds an empty one if there is none.
    #[inline(always)]
    pub fn get_or_default(&mut self, tid: Tid) -> Result<&mut T>
    where
        T: Default,
    {
        if self.get(tid).is_none() {
            self.insert(tid, T::default())?;
        }
        Ok(&mut self.threads[self.last])
    }

    /// Returns the thread that had this id before, if there was one.
    #[cold]
    pub fn insert(&mut self, tid: Tid, thread: T) -> Result<Option<T>> {
        TABLE_ENTRIES.check(self.threads.len() + 1)?;
        let (index, earlier) = self.threads.insert_full(tid, thread);
        self.last = index;
        Ok(earlier)
    }

    pub fn remove(&mut self, tid: Tid) -> Option<T> {
        self.threads.swap_remove(&tid)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Tid, &mut T)> {
        self.threads.iter_mut().map(|(&tid, thread)| (tid, thread))
    }
}
