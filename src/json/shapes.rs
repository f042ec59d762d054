//! Remembers what the scanner found in objects of each shape, since most events of a trace differ from an earlier
//! one only in their digits.
//!
//! A shape is known by its length and a hash of 64 bits, and its text is not kept, so the table has a fixed size.
//! A new shape has less than one chance in 10^15 of being taken for a known one.

use super::skip_space;
use crate::simd::{Shape, ShapeHasher, find_text};

const SLOTS: usize = 1 << 13;
/// Where shapes do not repeat, the cache rests for `REST` items after so many more misses than hits.
const PATIENCE: u32 = 1024;
const REST: u32 = 32 * PATIENCE;

/// For the items of one array. `M` is what a scan notes of an object's members.
pub struct ShapeCache<M> {
    slots: Vec<(Shape, M)>,
    hasher: ShapeHasher,
    misses: u32,
    resting: u32,
}

impl<M: Clone + Default> Default for ShapeCache<M> {
    fn default() -> ShapeCache<M> {
        ShapeCache { slots: vec![Default::default(); SLOTS], hasher: ShapeHasher::default(), misses: 0, resting: 0 }
    }
}

impl<M: Clone> ShapeCache<M> {
    /// `bytes` start with the comma before the item.
    #[inline(always)]
    pub(super) fn shape_of(&mut self, bytes: &[u8]) -> Option<Shape> {
        if self.resting > 0 {
            self.resting -= 1;
            return None;
        }
        let window = bytes.first_chunk().filter(|window| window[0] == b',')?;
        // The item after this one is likely to have as much white space before it.
        let gap = 1 + skip_space(window, 1)?;
        let shape = self.hasher.shape_of(window, gap);
        if shape.is_none() {
            self.count_miss();
        }
        shape
    }

    #[inline]
    pub(super) fn knows(&mut self, shape: Shape) -> bool {
        let is_known = self.slots[slot(shape)].0 == shape;
        if is_known {
            self.misses = self.misses.saturating_sub(1);
        } else {
            self.count_miss();
        }
        is_known
    }

    fn count_miss(&mut self) {
        self.misses += 1;
        if self.misses == PATIENCE {
            self.misses = 0;
            self.resting = REST;
        }
    }

    /// The members of a shape that it `knows`.
    #[inline]
    pub(super) fn members(&self, shape: Shape) -> &M {
        &self.slots[slot(shape)].1
    }

    /// `item` is valid JSON as it stands, and starts where `shape` does.
    pub(super) fn learn(&mut self, shape: Shape, item: &[u8], members: &M) {
        // The digits of an escape may spell a key.
        if item.len() == shape.length && find_text(b"\\u", item).is_none() {
            self.slots[slot(shape)] = (shape, members.clone());
        }
    }
}

fn slot(shape: Shape) -> usize {
    shape.hash as usize % SLOTS
}
