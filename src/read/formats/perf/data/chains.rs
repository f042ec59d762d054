//! A cache of the frames of whole call chains, so that a chain which comes again is not even located.

use std::ops::Range;

use crate::native::ModuleId;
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
