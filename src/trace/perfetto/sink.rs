//! Where the packets that stay go. They keep their order, so all that follows a memory dump waits for the last dump.

use std::ops::Range;

use indexmap::IndexMap;

use crate::io::limits::TABLE_ENTRIES;
use crate::io::{Output, Result, Spool};
use crate::trace::budget::Priority;

/// The packet of a memory dump, and after it in the spool what is left of it if it goes.
pub struct HeldDump {
    id: u64,
    pub priority: Priority,
    pub packet: Range<u64>,
    rest: Range<u64>,
}

impl HeldDump {
    pub fn saving(&self) -> u64 {
        (self.packet.end - self.packet.start).saturating_sub(self.rest.end - self.rest.start)
    }
}

pub struct Sink<'o> {
    output: &'o mut Output,
    pub bytes: u64,
    /// Whether each dump is detailed, as first seen.
    dumps: IndexMap<u64, bool>,
    held: Vec<HeldDump>,
    spool: Spool,
}

impl<'o> Sink<'o> {
    pub fn new(output: &'o mut Output) -> Sink<'o> {
        Sink { output, bytes: 0, dumps: IndexMap::new(), held: Vec::new(), spool: Spool::default() }
    }

    #[inline]
    pub fn write(&mut self, packet: &[u8]) -> Result<()> {
        self.bytes += packet.len() as u64;
        if self.held.is_empty() { self.output.write(packet) } else { self.spool.append(packet) }
    }

    /// Dumps are chosen before the filters run, so this hears of all.
    pub fn meet_dump(&mut self, id: u64, is_detailed: bool) {
        self.dumps.entry(id).or_insert(is_detailed);
    }

    pub fn hold_dump(&mut self, id: u64, priority: Priority, packet: &[u8], rest: &[u8]) -> Result<()> {
        let start = self.spool.len();
        self.spool.append(packet)?;
        let middle = self.spool.len();
        self.spool.append(rest)?;
        TABLE_ENTRIES
            .push(&mut self.held, HeldDump { id, priority, packet: start..middle, rest: middle..self.spool.len() })
    }

    /// Writes what was held, with the last `most` dumps, detailed ones first. `stays` has the last word on each.
    /// Gives how many dumps were beyond `most`.
    pub fn finish(&mut self, most: usize, mut stays: impl FnMut(&HeldDump) -> Result<bool>) -> Result<u64> {
        let surplus = self.dumps.len().saturating_sub(most) as u64;
        self.dumps.reverse();
        self.dumps.sort_by_key(|_, &is_detailed| !is_detailed);
        self.dumps.truncate(most);
        let mut copied = 0;
        for dump in &self.held {
            let part = if self.dumps.contains_key(&dump.id) && stays(dump)? { &dump.packet } else { &dump.rest };
            self.bytes += part.end - part.start;
            for range in [copied..dump.packet.start, part.clone()] {
                self.spool.copy(range, |bytes| self.output.write(bytes))?;
            }
            copied = dump.rest.end;
        }
        self.spool.copy(copied..self.spool.len(), |bytes| self.output.write(bytes))?;
        Ok(surplus)
    }
}
