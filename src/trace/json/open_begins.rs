//! Pairing in file order, for a pass that cannot wait for the end of the file.

use ahash::HashMap;

use crate::io::Result;
use crate::io::limits::OPEN_SLICES;

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Default)]
pub struct OpenBegin {
    pub position: u64,
    pub time: i64,
    pub is_kept: bool,
}

/// The begins that have not ended, on all tracks.
pub struct OpenBegins {
    /// By key: the slot of the latest begin.
    latest: HashMap<u64, u32>,
    /// Each links to the begin before it with the same key, or if it is free to the next free one.
    slots: Vec<(OpenBegin, u32)>,
    free: u32,
}

impl Default for OpenBegins {
    fn default() -> Self {
        OpenBegins { latest: HashMap::default(), slots: Vec::new(), free: NONE }
    }
}

impl OpenBegins {
    pub fn begin(&mut self, key: u64, begin: OpenBegin) -> Result<()> {
        if self.free == NONE {
            self.free = self.slots.len() as u32;
            OPEN_SLICES.push(&mut self.slots, (begin, NONE))?;
        }
        let slot = self.free;
        let earlier = OPEN_SLICES.room_in(&mut self.latest)?.insert(key, slot);
        self.free = self.slots[slot as usize].1;
        self.slots[slot as usize] = (begin, earlier.unwrap_or(NONE));
        Ok(())
    }

    /// Takes the latest begin with this key.
    pub fn end(&mut self, key: u64) -> Option<OpenBegin> {
        let slot = self.latest.remove(&key)?;
        let (begin, earlier) = std::mem::replace(&mut self.slots[slot as usize], (OpenBegin::default(), self.free));
        if earlier != NONE {
            self.latest.insert(key, earlier);
        }
        self.free = slot;
        Some(begin)
    }

    /// Each begin with its key, in no order.
    pub fn iter(&self) -> impl Iterator<Item = (u64, OpenBegin)> {
        self.latest.iter().flat_map(|(&key, &latest)| {
            let slots = std::iter::successors(self.slots.get(latest as usize), |&&(_, earlier)| {
                self.slots.get(earlier as usize)
            });
            slots.map(move |&(begin, _)| (key, begin))
        })
    }
}
