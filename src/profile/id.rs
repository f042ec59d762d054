//! Each table has an id type of its own, so that an index into one table cannot be used in another.

use std::hash::Hash;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

use crate::io::Result;
use crate::io::limits::{self, Limit};

pub trait Id: Copy + Eq + Hash {
    fn from_index(index: usize) -> Self;
    fn index(self) -> usize;
}

/// Declares a 32-bit id type. The limits on the sizes of tables keep every index within that range.
macro_rules! id_type {
    ($(#[$doc:meta])* $visibility:vis $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $visibility struct $name(pub(super) u32);

        impl $crate::profile::Id for $name {
            #[inline]
            fn from_index(index: usize) -> $name {
                $name(index as u32)
            }

            #[inline]
            fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}
pub(crate) use id_type;

/// A vector that is indexed by one type of id.
#[derive(Clone)]
pub struct IdVec<K, T> {
    items: Vec<T>,
    key: PhantomData<K>,
}

impl<K, T> Default for IdVec<K, T> {
    fn default() -> Self {
        IdVec::from(Vec::new())
    }
}

impl<K, T> From<Vec<T>> for IdVec<K, T> {
    fn from(items: Vec<T>) -> Self {
        IdVec { items, key: PhantomData }
    }
}

impl<K, T> FromIterator<T> for IdVec<K, T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        IdVec::from(Vec::from_iter(items))
    }
}

impl<K: Id, T> IdVec<K, T> {
    /// Returns `length` copies of `item`, or an error if that passes `limit` or the memory that there is.
    pub fn filled(limit: &Limit, length: usize, item: T) -> Result<Self>
    where
        T: Clone,
    {
        limit.filled(length, item).map(IdVec::from)
    }

    /// Lengthens the vector with copies of `item` until it has `length` items.
    #[inline]
    pub fn extend_to(&mut self, limit: &Limit, length: usize, item: T) -> Result<()>
    where
        T: Clone,
    {
        limit.extend_to(&mut self.items, length, item)
    }

    #[inline]
    pub fn push(&mut self, limit: &Limit, item: T) -> Result<()> {
        limit.push(&mut self.items, item)
    }

    #[inline]
    pub fn get(&self, id: K) -> Option<&T> {
        self.items.get(id.index())
    }

    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Removes all items, and keeps the memory.
    pub fn clear(&mut self) {
        self.items.clear();
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, &T)> {
        (0..).map(K::from_index).zip(&self.items)
    }
}

impl<K: Id, T> Index<K> for IdVec<K, T> {
    type Output = T;

    #[inline]
    fn index(&self, id: K) -> &T {
        &self.items[id.index()]
    }
}

impl<K: Id, T> IndexMut<K> for IdVec<K, T> {
    #[inline]
    fn index_mut(&mut self, id: K) -> &mut T {
        &mut self.items[id.index()]
    }
}

/// Remembers a value for each id that it has been computed for.
pub struct Memo<K, T> {
    answers: Vec<Option<T>>,
    key: PhantomData<K>,
}

impl<K, T> Default for Memo<K, T> {
    fn default() -> Self {
        Memo { answers: Vec::new(), key: PhantomData }
    }
}

impl<K: Id, T: Copy> Memo<K, T> {
    #[inline]
    pub fn get(&self, id: K) -> Option<T> {
        self.answers.get(id.index()).copied().flatten()
    }

    pub fn set(&mut self, id: K, answer: T) -> Result<T> {
        limits::TABLE_ENTRIES.extend_to(&mut self.answers, id.index() + 1, None)?;
        self.answers[id.index()] = Some(answer);
        Ok(answer)
    }

    #[inline]
    pub fn get_or(&mut self, id: K, work_out: impl FnOnce() -> Result<T>) -> Result<T> {
        match self.get(id) {
            Some(answer) => Ok(answer),
            None => self.set(id, work_out()?),
        }
    }

    pub fn forget(&mut self, id: K) {
        if let Some(answer) = self.answers.get_mut(id.index()) {
            *answer = None;
        }
    }

    pub fn clear(&mut self) {
        self.answers.clear();
    }
}
