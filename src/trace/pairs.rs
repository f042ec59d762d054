//! Matching each end event with its begin, in file order.

use std::borrow::Cow;

use ahash::HashMap;

use super::Event;
use super::budget::fingerprint;
use crate::io::Result;
use crate::io::limits::OPEN_SLICES;
use crate::json::{members, text_of};

const NONE: u32 = u32::MAX;

/// What is known of each begin that has not ended. One costs a hash, a link and a `T`.
pub struct OpenBegins<T> {
    /// By the hash of what pairs them: the slot of the latest begin.
    latest: HashMap<u64, u32>,
    /// Each links to the begin before it with the same hash, or if it is free to the next free one.
    slots: Vec<(T, u32)>,
    free: u32,
}

impl<T> Default for OpenBegins<T> {
    fn default() -> Self {
        OpenBegins { latest: HashMap::default(), slots: Vec::new(), free: NONE }
    }
}

impl<T: Copy> OpenBegins<T> {
    pub fn begin(&mut self, event: &Event<'_>, known: T) -> Result<()> {
        if self.free == NONE {
            self.free = self.slots.len() as u32;
            OPEN_SLICES.push(&mut self.slots, (known, NONE))?;
        }
        let slot = self.free;
        let earlier = OPEN_SLICES.room_in(&mut self.latest)?.insert(pairing_key(event), slot);
        self.free = self.slots[slot as usize].1;
        self.slots[slot as usize] = (known, earlier.unwrap_or(NONE));
        Ok(())
    }

    /// What was known of the begin that `event` ends, if there is one.
    pub fn end(&mut self, event: &Event<'_>) -> Option<T> {
        let key = pairing_key(event);
        let slot = self.latest.remove(&key)?;
        let (known, earlier) = self.slots[slot as usize];
        if earlier != NONE {
            self.latest.insert(key, earlier);
        }
        self.slots[slot as usize].1 = self.free;
        self.free = slot;
        Some(known)
    }
}

/// `B` and `E` pair within a thread. Async events pair by what they are: within a process, unless their id is global.
fn pairing_key(event: &Event<'_>) -> u64 {
    if matches!(event.phase, b'B' | b'E') {
        return fingerprint(&[event.pid(), event.tid()]);
    }
    let id = event.id();
    let scopes = if id.starts_with(b"{") { members(&id, ["global", "local"]) } else { [None, None] };
    let (scope, process, id): (&[u8], _, _) = match scopes {
        [Some(global), _] => (b"global", Cow::default(), text_of(global)),
        [_, Some(local)] => (b"local", event.pid(), text_of(local)),
        _ => (b"", event.pid(), Cow::Borrowed(&id[..])),
    };
    let generation: &[u8] = if event.phase.is_ascii_uppercase() { b"older" } else { b"" };
    fingerprint(&[generation.into(), scope.into(), process, event.category(), event.name(), id])
}
