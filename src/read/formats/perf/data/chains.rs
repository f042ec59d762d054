//! Two caches in front of the naming of stacks. One has the frames of whole call chains, so that a chain which comes again
//! is not even located. The other has the frames of single callers.

use std::ops::Range;

use crate::io::memory::Slots;
use crate::native::{Location, ModuleId};
use crate::profile::{Fingerprint, FingerprintCache, FrameId, Id, NodeId, id_type};

/// The cache starts afresh when it holds this many frames.
const MAX_FRAMES: usize = 1 << 18;

id_type!(ChainId);

pub struct KnownChain {
    /// The range in `ChainCache::frames`.
    frames: Range<usize>,
    /// The module of the leaf, if the leaf has no name.
    pub unnamed_leaf: Option<ModuleId>,
    /// The node by which the waits know the stack, if waits are measured.
    pub node: Option<NodeId>,
}

#[derive(Default)]
pub struct ChainCache {
    /// This is part of every fingerprint, so that changing it empties the cache at no cost.
    generation: u64,
    ids: FingerprintCache<ChainId, { 1 << 10 }>,
    chains: Vec<KnownChain>,
    frames: Vec<FrameId>,
}

impl ChainCache {
    /// Empties the cache. This must be called when an address may have changed its meaning, or a frame its id.
    pub fn clear(&mut self) {
        self.generation += 1;
        self.chains.clear();
        self.frames.clear();
    }

    #[inline(always)]
    pub fn fingerprint(&self, pid: i32, chain: &[[u8; 8]]) -> Fingerprint {
        self.ids.fingerprint_words(self.generation << 32 | u64::from(pid as u32), chain)
    }

    /// Returns a chain's frames, root first, and what else is known of it.
    #[inline(always)]
    pub fn get(&self, chain: Fingerprint) -> Option<(&[FrameId], &KnownChain)> {
        let known = self.chains.get(self.ids.get(chain)?.index())?;
        Some((&self.frames[known.frames.clone()], known))
    }

    pub fn insert(
        &mut self,
        chain: Fingerprint,
        frames: &[FrameId],
        unnamed_leaf: Option<ModuleId>,
        node: Option<NodeId>,
    ) {
        if self.frames.len() + frames.len().max(self.chains.len()) > MAX_FRAMES {
            return self.clear();
        }
        self.ids.insert(chain, ChainId::from_index(self.chains.len()));
        let range = self.frames.len()..self.frames.len() + frames.len();
        self.chains.push(KnownChain { frames: range, unnamed_leaf, node });
        self.frames.extend(frames);
    }
}

const MIN_SLOTS: usize = 1 << 11;
const MAX_SLOTS: usize = 1 << 15;

/// The frames of recent callers, where those have exactly one. Each location has one possible slot, so a look-up touches
/// one cache line and takes no loop. Leaves seldom repeat, and would only crowd the callers out.
pub struct CallerCache {
    /// A slot has the two halves of the location's offset, its tag with `IS_USED`, and the frame.
    slots: Slots<4>,
    /// The table grows when this reaches its size, so that it stays small for a small program.
    insertions: usize,
}

const IS_USED: u32 = 1 << 31;

impl Default for CallerCache {
    fn default() -> CallerCache {
        CallerCache { slots: Slots::new(MIN_SLOTS), insertions: 0 }
    }
}

impl CallerCache {
    #[inline]
    fn index(&self, location: Location) -> usize {
        (location.offset.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize & (self.slots.len() - 1)
    }

    #[inline]
    pub fn get(&self, location: Location) -> Option<FrameId> {
        let [low, high, tag, frame] = self.slots[self.index(location)];
        let is_same = u64::from(high) << 32 | u64::from(low) == location.offset && tag == location.tag() | IS_USED;
        is_same.then_some(FrameId::from_index(frame as usize))
    }

    pub fn insert(&mut self, location: Location, frame: FrameId) {
        self.insertions += 1;
        if self.insertions >= self.slots.len() && self.slots.len() < MAX_SLOTS {
            self.slots = Slots::new(MAX_SLOTS.min(4 * self.slots.len()));
        }
        let tag = location.tag() | IS_USED;
        let index = self.index(location);
        self.slots[index] = [location.offset as u32, (location.offset >> 32) as u32, tag, frame.index() as u32];
    }
}
