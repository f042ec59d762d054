//! A map from thread ids that remembers where its recent look-ups led. Each switch takes several of those, and
//! hashing for them all made reading a million switches a tenth slower.

use ahash::RandomState;
use indexmap::IndexMap;

use super::sample::Tid;
use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;

const HINTS: usize = 256;

pub struct ThreadMap<T> {
    threads: IndexMap<Tid, T, RandomState>,
    /// For the low bits of an id, the index of the last thread that was found with those bits.
    hints: [usize; HINTS],
}

impl<T> Default for ThreadMap<T> {
    fn default() -> ThreadMap<T> {
        ThreadMap { threads: IndexMap::default(), hints: [0; HINTS] }
    }
}

impl<T> ThreadMap<T> {
    #[inline(always)]
    fn index_of(&mut self, tid: Tid) -> Option<usize> {
        let hint = self.hints[tid as usize % HINTS];
        let is_right = self.threads.get_index(hint).is_some_and(|(&found, _)| found == tid);
        if is_right { Some(hint) } else { self.search(tid) }
    }

    #[inline(never)]
    fn search(&mut self, tid: Tid) -> Option<usize> {
        let index = self.threads.get_index_of(&tid)?;
        self.hints[tid as usize % HINTS] = index;
        Some(index)
    }

    #[inline(always)]
    pub fn get(&mut self, tid: Tid) -> Option<&mut T> {
        self.index_of(tid).map(|index| &mut self.threads[index])
    }

    /// Returns a thread, and adds an empty one if there is none.
    #[inline(always)]
    pub fn get_or_default(&mut self, tid: Tid) -> Result<&mut T>
    where
        T: Default,
    {
        let index = match self.index_of(tid) {
            Some(index) => index,
            None => self.insert(tid, T::default()).map(|_| self.threads.len() - 1)?,
        };
        Ok(&mut self.threads[index])
    }

    /// Returns the thread that had this id before, if there was one.
    #[cold]
    pub fn insert(&mut self, tid: Tid, thread: T) -> Result<Option<T>> {
        TABLE_ENTRIES.check(self.threads.len() + 1)?;
        Ok(self.threads.insert(tid, thread))
    }

    pub fn remove(&mut self, tid: Tid) -> Option<T> {
        self.threads.swap_remove(&tid)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Tid, &mut T)> {
        self.threads.iter_mut().map(|(&tid, thread)| (tid, thread))
    }
}
