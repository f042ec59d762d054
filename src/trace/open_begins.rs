//! Pairing in file order, for a pass that cannot wait for the end of the file.

use ahash::HashMap;

use crate::io::Result;
use crate::io::limits::OPEN_SLICES;

const NONE: u32 = u32::MAX;

/// What is known of each begin that has not ended. One costs a hash, a link and a `T`.
pub struct OpenBegins<T> {
    /// By key: the slot of the latest begin.
    latest: HashMap<u64, u32>,
    /// Each links to the begin before it with the same key, or if it is free to the next free one.
    slots: Vec<(Option<T>, u32)>,
    free: u32,
}

impl<T> Default for OpenBegins<T> {
    fn default() -> Self {
        OpenBegins { latest: HashMap::default(), slots: Vec::new(), free: NONE }
    }
}

impl<T> OpenBegins<T> {
    pub fn begin(&mut self, key: u64, known: T) -> Result<()> {
        if self.free == NONE {
            self.free = self.slots.len() as u32;
            OPEN_SLICES.push(&mut self.slots, (None, NONE))?;
        }
        let slot = self.free;
        let earlier = OPEN_SLICES.room_in(&mut self.latest)?.insert(key, slot);
        self.free = self.slots[slot as usize].1;
        self.slots[slot as usize] = (Some(known), earlier.unwrap_or(NONE));
        Ok(())
    }

    /// What was known of the latest begin with this key, if there is one.
    pub fn end(&mut self, key: u64) -> Option<T> {
        let slot = self.latest.remove(&key)?;
        let (known, earlier) = std::mem::replace(&mut self.slots[slot as usize], (None, self.free));
        if earlier != NONE {
            self.latest.insert(key, earlier);
        }
        self.free = slot;
        known
    }
}
