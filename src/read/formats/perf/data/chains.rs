//! Remembers the frames of call chains, so that a chain which comes again is neither located nor named again.

use std::ops::Range;

use crate::native::ModuleId;
use crate::profile::{Fingerprint, FingerprintCache, FrameId, Id, id_type};

/// The cache starts afresh when it holds this many frames.
const MAX_FRAMES: usize = 1 << 18;

id_type!(ChainId);

#[derive(Default)]
pub struct ChainCache {
    /// This is part of every fingerprint, so that changing it empties the cache at no cost.
    generation: u64,
    ids: FingerprintCache<ChainId, { 1 << 10 }>,
    /// Each chain's range in `frames`, and its leaf's module if the leaf has no name.
    chains: Vec<(Range<usize>, Option<ModuleId>)>,
    frames: Vec<FrameId>,
}

impl ChainCache {
    /// Empties the cache. This must be called when an address may have changed its meaning, or a frame its id.
    pub fn clear(&mut self) {
        self.generation += 1;
        self.chains.clear();
        self.frames.clear();
    }

    #[inline]
    pub fn fingerprint(&self, pid: i32, chain: &[[u8; 8]]) -> Fingerprint {
        let context = [self.generation, pid as u64].map(u64::to_ne_bytes);
        self.ids.fingerprint([context.as_flattened(), chain.as_flattened()])
    }

    /// Returns a chain's frames, root first, and its leaf's module if the leaf has no name.
    #[inline]
    pub fn get(&self, chain: Fingerprint) -> Option<(&[FrameId], Option<ModuleId>)> {
        let (frames, unnamed) = self.chains.get(self.ids.get(chain)?.index())?;
        Some((&self.frames[frames.clone()], *unnamed))
    }

    pub fn insert(&mut self, chain: Fingerprint, frames: &[FrameId], unnamed: Option<ModuleId>) {
        if self.frames.len() + frames.len().max(self.chains.len()) > MAX_FRAMES {
            return self.clear();
        }
        self.ids.insert(chain, ChainId::from_index(self.chains.len()));
        self.chains.push((self.frames.len()..self.frames.len() + frames.len(), unnamed));
        self.frames.extend(frames);
    }
}
