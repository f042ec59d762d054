//! The tree's hash table. It is our own because a slot must be found, and prefetched, without reading memory.

use ahash::RandomState;

use super::{Id, NodeId};
use crate::io::Result;
use crate::io::limits::TREE_NODES;
use crate::io::memory::fallibly;
use crate::simd::prefetch;

#[derive(Clone, Copy)]
struct Slot {
    parent: NodeId,
    frame: u32,
    /// The root, which is nobody's child, marks a free slot.
    child: NodeId,
}

const FREE: Slot = Slot { parent: NodeId::ROOT, frame: 0, child: NodeId::ROOT };

/// Open addressing with linear probing, at most five eighths full.
pub struct Branches {
    slots: Vec<Slot>,
    used: usize,
    /// Random, so that no input can aim at one slot.
    seed: u64,
}

impl Default for Branches {
    fn default() -> Branches {
        Branches { slots: vec![FREE; 16], used: 0, seed: RandomState::default().hash_one(0) }
    }
}

impl Branches {
    #[inline]
    fn home(&self, parent: NodeId, frame: u32) -> usize {
        let key = (parent.index() as u64) << 32 | u64::from(frame);
        let product = u128::from(key ^ self.seed) * 0x9e37_79b9_7f4a_7c15;
        (product as u64 ^ (product >> 64) as u64) as usize & (self.slots.len() - 1)
    }

    /// The slot that holds this branch, or else the free one where it would go.
    #[inline]
    fn position(&self, parent: NodeId, frame: u32) -> usize {
        let mut at = self.home(parent, frame);
        loop {
            let slot = self.slots[at];
            if slot.parent == parent && slot.frame == frame || slot.child == NodeId::ROOT {
                return at;
            }
            at = (at + 1) & (self.slots.len() - 1);
        }
    }

    #[inline]
    pub fn prefetch(&self, parent: NodeId, frame: u32) {
        prefetch(self.slots.get(self.home(parent, frame)));
    }

    #[inline]
    pub fn get(&self, parent: NodeId, frame: u32) -> Option<NodeId> {
        Some(self.slots[self.position(parent, frame)].child).filter(|&child| child != NodeId::ROOT)
    }

    /// Adds a branch that is not there yet.
    pub fn insert(&mut self, parent: NodeId, frame: u32, child: NodeId) -> Result<()> {
        self.used += 1;
        if 8 * self.used > 5 * self.slots.len() {
            let mut larger = Vec::new();
            let length = 2 * self.slots.len();
            fallibly(|| larger.try_reserve_exact(length)).map_err(|_| TREE_NODES.out_of_memory(child.index()))?;
            larger.resize(length, FREE);
            let old = std::mem::replace(&mut self.slots, larger);
            old.into_iter().filter(|slot| slot.child != NodeId::ROOT).for_each(|slot| self.place(slot));
        }
        self.place(Slot { parent, frame, child });
        Ok(())
    }

    fn place(&mut self, slot: Slot) {
        let at = self.position(slot.parent, slot.frame);
        self.slots[at] = slot;
    }
}
