//! A small cache with a code location as its key, for what is asked of every frame of every sample.

use super::maps::Location;
use crate::io::memory::Slots;

const MIN_SLOTS: usize = 1 << 11;
const MAX_SLOTS: usize = 1 << 15;
const IS_USED: u32 = 1 << 31;

/// A number for each of the recently inserted locations. A location has one possible slot, so a look-up touches one cache
/// line and takes no loop.
pub struct LocationCache {
    /// A slot has the two halves of the location's offset, its tag, and the number.
    slots: Slots<4>,
    /// The table grows when this reaches its size, so that it stays small for a small program.
    insertions: usize,
}

impl Default for LocationCache {
    fn default() -> LocationCache {
        LocationCache { slots: Slots::new(MIN_SLOTS), insertions: 0 }
    }
}

impl LocationCache {
    #[inline]
    fn index(&self, location: Location) -> usize {
        (location.offset.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize & (self.slots.len() - 1)
    }

    #[inline]
    pub fn get(&self, location: Location) -> Option<u32> {
        let [low, high, tag, value] = self.slots[self.index(location)];
        let is_same = u64::from(high) << 32 | u64::from(low) == location.offset && tag == tag_of(location);
        is_same.then_some(value)
    }

    pub fn insert(&mut self, location: Location, value: u32) {
        self.insertions += 1;
        if self.insertions >= self.slots.len() && self.slots.len() < MAX_SLOTS {
            self.slots = Slots::new(MAX_SLOTS.min(4 * self.slots.len()));
        }
        let index = self.index(location);
        self.slots[index] = [location.offset as u32, (location.offset >> 32) as u32, tag_of(location), value];
    }
}

/// Returns a number that tells a location from every other with the same offset, and from an empty slot.
#[inline]
fn tag_of(location: Location) -> u32 {
    IS_USED | location.module.map_or(0, |module| module.index() as u32 + 1) << 1 | u32::from(location.is_return)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::native::ModuleId;

    #[test]
    fn a_location_gets_its_latest_number_or_none() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut cache = LocationCache::default();
        let mut latest = std::collections::HashMap::new();
        for value in 0..4 * MIN_SLOTS as u32 {
            let key @ (module, offset, is_return) =
                (random.usize(..3), random.u64(..99) << random.u32(..40), random.bool());
            let location = Location { module: module.checked_sub(1).map(ModuleId::from_index), offset, is_return };
            assert!(cache.get(location).is_none_or(|found| Some(&found) == latest.get(&key)));
            cache.insert(location, value);
            latest.insert(key, value);
            assert_eq!(cache.get(location), Some(value));
        }
    }
}
