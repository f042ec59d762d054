//! Names are stored once, and known everywhere else by number.

use ahash::RandomState;
use hashbrown::HashTable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FrameId(u32);

impl FrameId {
    pub const fn from_index(index: usize) -> FrameId {
        FrameId(index as u32)
    }

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// An interner. Ids count from 0 in the order in which names were first seen.
#[derive(Default)]
pub struct Frames {
    text: Vec<u8>,
    ends: Vec<usize>,
    ids: HashTable<FrameId>,
    hasher: RandomState,
}

impl Frames {
    /// The id of a frame, spelled so that folded stacks can hold it: `;` as `:`, a line break as a blank.
    #[inline]
    pub fn intern(&mut self, name: &[u8]) -> FrameId {
        self.find(name).unwrap_or_else(|| self.intern_new(name))
    }

    #[inline]
    pub fn find(&self, name: &[u8]) -> Option<FrameId> {
        self.ids.find(self.hash(name), |&id| self.name(id) == name).copied()
    }

    #[cold]
    fn intern_new(&mut self, name: &[u8]) -> FrameId {
        let clean = name.iter().map(|&byte| match byte {
            b';' => b':',
            b'\n' | b'\r' => b' ',
            _ => byte,
        });
        if name.is_empty() {
            self.intern_exact(b"[unknown]")
        } else if memchr::memchr3(b';', b'\n', b'\r', name).is_some() {
            self.intern_exact(&clean.collect::<Vec<u8>>())
        } else {
            self.intern_exact(name)
        }
    }

    /// The id of any bytes, for a table that holds other text than frames.
    pub fn intern_exact(&mut self, name: &[u8]) -> FrameId {
        if let Some(id) = self.find(name) {
            return id;
        }
        let id = FrameId::from_index(self.ends.len());
        self.text.extend_from_slice(name);
        self.ends.push(self.text.len());
        let mut ids = std::mem::take(&mut self.ids);
        ids.insert_unique(self.hash(name), id, |&id| self.hash(self.name(id)));
        self.ids = ids;
        id
    }

    #[inline]
    fn hash(&self, name: &[u8]) -> u64 {
        use std::hash::{BuildHasher, Hasher};
        let mut hasher = self.hasher.build_hasher();
        hasher.write(name);
        hasher.finish()
    }

    #[inline]
    pub fn name(&self, id: FrameId) -> &[u8] {
        let start = id.index().checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.text[start..self.ends[id.index()]]
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn ids(&self) -> impl Iterator<Item = FrameId> + use<> {
        (0..self.len()).map(FrameId::from_index)
    }

    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.ids().map(|id| self.name(id))
    }

    /// Whether a table that is only a cache has grown enough to be started afresh.
    pub fn is_large(&self) -> bool {
        self.text.len() + 32 * self.len() > 2 << 20
    }
}

/// An answer that is worked out once per distinct frame.
pub struct FrameMemo<T>(Vec<Option<T>>);

impl<T> Default for FrameMemo<T> {
    fn default() -> Self {
        FrameMemo(Vec::new())
    }
}

impl<T: Copy> FrameMemo<T> {
    #[inline]
    pub fn get_or(&mut self, frame: FrameId, work_out: impl FnOnce() -> T) -> T {
        let Ok(answer) = self.try_get_or(frame, || Ok::<T, std::convert::Infallible>(work_out()));
        answer
    }

    #[inline]
    pub fn try_get_or<E>(&mut self, frame: FrameId, work_out: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        if let Some(&Some(answer)) = self.0.get(frame.index()) {
            return Ok(answer);
        }
        if self.0.len() <= frame.index() {
            self.0.resize(frame.index() + 1, None);
        }
        Ok(*self.0[frame.index()].insert(work_out()?))
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}
