//! Each table has an id type of its own, so that an index into one cannot be used in another.

use std::hash::Hash;
use std::marker::PhantomData;

use crate::io::{Result, limits};

pub trait Id: Copy + Eq + Hash {
    fn from_index(index: usize) -> Self;
    fn index(self) -> usize;
}

/// Declares an id of 32 bits. The tables' limits keep indexes within that.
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

/// An answer that is worked out once for each id.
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
