//! Pairing in file order, for a pass that cannot wait for the end of the file.

use ahash::HashMap;

use crate::io::Result;
use crate::io::limits::OPEN_SLICES;

const NONE: u32 = u32::MAX;

/// Whether each begin that has not ended was kept. One costs a hash and a link.
pub struct OpenBegins {
    /// By key: the slot of the latest begin.
    latest: HashMap<u64, u32>,
    /// Each links to the begin before it with the same key, or if it is free to the next free one.
    slots: Vec<(bool, u32)>,
    free: u32,
}

impl Default for OpenBegins {
    fn default() -> Self {
        OpenBegins { latest: HashMap::default(), slots: Vec::new(), free: NONE }
    }
}

impl OpenBegins {
    pub fn begin(&mut self, key: u64, is_kept: bool) -> Result<()> {
        if self.free == NONE {
            self.free = self.slots.len() as u32;
            OPEN_SLICES.push(&mut self.slots, (false, NONE))?;
        }
        let slot = self.free;
        let earlier = OPEN_SLICES.room_in(&mut self.latest)?.insert(key, slot);
        self.free = self.slots[slot as usize].1;
        self.slots[slot as usize] = (is_kept, earlier.unwrap_or(NONE));
        Ok(())
    }

    /// Whether the latest begin with this key was kept, if there is one.
    pub fn end(&mut self, key: u64) -> Option<bool> {
        let slot = self.latest.remove(&key)?;
        let (is_kept, earlier) = std::mem::replace(&mut self.slots[slot as usize], (false, self.free));
        if earlier != NONE {
            self.latest.insert(key, earlier);
        }
        self.free = slot;
        Some(is_kept)
    }
}
