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
    /// For the low bits of an id, the id and the index of the last thread that was found with those bits.
    hints: [(Tid, u32); HINTS],
}

/// Returns a hint that matches no thread, since its id belongs in another slot.
fn no_hint(slot: usize) -> (Tid, u32) {
    (slot as Tid + 1, 0)
}

impl<T> Default for ThreadMap<T> {
    fn default() -> ThreadMap<T> {
        ThreadMap { threads: IndexMap::default(), hints: std::array::from_fn(no_hint) }
    }
}

impl<T> ThreadMap<T> {
    #[inline(always)]
    pub fn index_of(&mut self, tid: Tid) -> Option<usize> {
        let (hinted, index) = self.hints[tid as usize % HINTS];
        if hinted == tid { Some(index as usize) } else { self.search(tid) }
    }

    #[cold]
    fn search(&mut self, tid: Tid) -> Option<usize> {
        let index = self.threads.get_index_of(&tid)?;
        self.hints[tid as usize % HINTS] = (tid, index as u32);
        Some(index)
    }

    /// The index is valid until a thread is removed.
    #[inline(always)]
    pub fn at(&mut self, index: usize) -> &mut T {
        &mut self.threads[index]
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
        // The last thread takes the place of the one that is removed.
        for slot in [tid, *self.threads.last()?.0].map(|moved| moved as usize % HINTS) {
            self.hints[slot] = no_hint(slot);
        }
        self.threads.swap_remove(&tid)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (Tid, &mut T)> {
        self.threads.iter_mut().map(|(&tid, thread)| (tid, thread))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn hints_never_lead_to_another_thread() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut threads = ThreadMap::default();
        let mut plain = BTreeMap::new();
        for value in 0..20_000 {
            let tid = random.i32(-1..3 * HINTS as i32);
            match random.u8(..4) {
                0 => assert_eq!(threads.insert(tid, value).unwrap(), plain.insert(tid, value)),
                1 => assert_eq!(threads.remove(tid), plain.remove(&tid)),
                _ => assert_eq!(threads.get(tid), plain.get_mut(&tid)),
            }
        }
    }
}
