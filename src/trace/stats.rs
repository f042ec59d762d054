//! The figures of `trace-strip --stats`: events and bytes by phase, category and name.

use ahash::HashSet;

use super::Phase;
use super::event::{Event, fingerprint};
use crate::io::Result;
use crate::profile::{Id, Interner, id_type};

id_type!(NameId);

/// A number of events, and the bytes that they take.
#[derive(Clone, Copy, Default)]
pub struct Volume {
    pub events: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Breakdown {
    names: Interner<NameId>,
    shares: Vec<Volume>,
}

impl Breakdown {
    fn add(&mut self, name: &[u8], bytes: u64) -> Result<()> {
        // Some programs put a counter in every name, so the number of distinct names is capped.
        let id = match self.names.find(name) {
            Some(id) => id,
            None => self.names.intern(if self.names.is_large() { b"(too many others to count)" } else { name })?,
        };
        self.shares.resize(self.names.len(), Volume::default());
        self.shares[id.index()].events += 1;
        self.shares[id.index()].bytes += bytes;
        Ok(())
    }

    pub fn largest_first(&self) -> Vec<(&[u8], Volume)> {
        let mut shares: Vec<_> = self.names.iter().zip(self.shares.iter().copied()).collect();
        shares.sort_by_key(|&(name, share)| (std::cmp::Reverse(share.bytes), name));
        shares
    }
}

/// The top-level keys of a JSON trace, other than its events, that take at least 1% of it.
#[derive(Default)]
pub struct LargeKeys(Vec<(Vec<u8>, u64)>);

impl LargeKeys {
    /// Records a key and the size of its value, which ends at `offset` in the trace.
    pub fn add(&mut self, key: &[u8], bytes: u64, offset: u64) {
        self.0.push((key.into(), bytes));
        self.0.retain(|&(_, bytes)| 100 * bytes >= offset);
    }

    /// Returns the keys that take at least 1% of `total`, the largest first.
    pub fn of_total(&self, total: u64) -> Vec<(&[u8], u64)> {
        let large = self.0.iter().filter(|&&(_, bytes)| 100 * bytes >= total);
        let mut keys = Vec::from_iter(large.map(|(key, bytes)| (&key[..], *bytes)));
        keys.sort_by_key(|&(_, bytes)| std::cmp::Reverse(bytes));
        keys
    }
}

#[derive(Default)]
pub struct Stats {
    pub phases: Breakdown,
    pub categories: Breakdown,
    pub names: Breakdown,
    dumps: HashSet<u64>,
    /// The number of memory dumps beyond the number to keep.
    pub dropped_dumps: u64,
    pub large_keys: LargeKeys,
    pub read: Volume,
    pub written: Volume,
}

impl Stats {
    pub(super) fn add(&mut self, event: &impl Event) -> Result<()> {
        let bytes = event.size();
        let letter = if event.phase() == Phase::Missing { b'?' } else { event.phase().letter() };
        self.phases.add(&[letter], bytes)?;
        self.categories.add(&event.category(), bytes)?;
        self.names.add(&event.name(), bytes)?;
        if event.phase() == Phase::ProcessMemoryDump {
            self.dumps.insert(fingerprint(event.id()));
        }
        Ok(())
    }

    pub fn memory_dumps(&self) -> usize {
        self.dumps.len()
    }
}
