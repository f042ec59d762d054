//! Limits on the size of tables. A small file can describe a huge table, and that must end in an error message.
//!
//! The limits apply to the whole process, like its memory: `--raise-limits` sets one factor for all of them.

use std::hash::Hash;
use std::sync::OnceLock;

use ahash::HashMap;
use ahash::RandomState;
use indexmap::IndexSet;

use super::memory::allow_allocation_failure;
use super::text::grouped;
use super::{Advice, Error, Result};

pub const NAMES: Limit = Limit { what: "distinct names", default: 50_000_000 };
pub const NAME_BYTES: Limit = Limit { what: "bytes of distinct names", default: 1 << 30 };
pub const TREE_NODES: Limit = Limit { what: "stack tree nodes", default: 100_000_000 };
/// The limit for each list that a reader must hold, such as strings, locations, threads or slices.
pub const TABLE_ENTRIES: Limit = Limit { what: "entries in one table", default: 100_000_000 };
/// One line of a goroutine profile can claim any number of threads, and each of them takes memory.
pub const COUNTED_THREADS: Limit =
    Limit { what: "threads and their labels in a profile of threads", default: 10_000_000 };
pub const OPEN_SLICES: Limit = Limit { what: "slices open at once", default: 50_000_000 };
pub const LINE_BYTES: Limit = Limit { what: "bytes in one written line", default: 1 << 28 };

/// No limit can be raised past this, because ids have 32 bits and the largest value is reserved.
const CEILING: usize = u32::MAX as usize - 1;

static FACTOR: OnceLock<f64> = OnceLock::new();

/// Multiplies every limit. Only the first call counts.
pub fn raise(factor: f64) {
    let _ = FACTOR.set(factor);
}

pub struct Limit {
    what: &'static str,
    default: usize,
}

impl Limit {
    #[inline]
    fn max(&self) -> usize {
        FACTOR.get().map_or(self.default, |factor| ((self.default as f64 * factor) as usize).min(CEILING))
    }

    /// Fails if a table of `length` entries would exceed the limit.
    #[inline]
    pub fn check(&self, length: usize) -> Result<()> {
        if length <= self.max() { Ok(()) } else { Err(self.exceeded()) }
    }

    #[cold]
    fn exceeded(&self) -> Error {
        let error = Error::failed(format!("this passes the limit of {} {}", grouped(self.max()), self.what));
        if self.max() < CEILING { error.advise(Advice::RaiseLimits) } else { error }
    }

    pub fn out_of_memory(&self, length: usize) -> Error {
        let length = grouped(length);
        let max = grouped(self.max());
        Error::failed(format!("there is not enough memory for {length} {} (the limit is {max})", self.what))
    }

    /// Makes room for `more` entries.
    #[inline]
    pub fn reserve<T>(&self, table: &mut Vec<T>, more: usize) -> Result<()> {
        if more <= table.capacity() - table.len() { Ok(()) } else { self.grow(table, more) }
    }

    #[cold]
    fn grow<T>(&self, table: &mut Vec<T>, more: usize) -> Result<()> {
        let needed = table.len().saturating_add(more);
        self.check(needed)?;
        // Capacity never passes the limit, so a table that has room needs no check.
        let capacity = (2 * table.len()).max(8).clamp(needed, self.max());
        allow_allocation_failure(|| table.try_reserve_exact(capacity - table.len()))
            .map_err(|_| self.out_of_memory(needed))
    }

    #[inline]
    pub fn push<T>(&self, table: &mut Vec<T>, entry: T) -> Result<()> {
        self.reserve(table, 1)?;
        table.push(entry);
        Ok(())
    }

    /// Lengthens `table` to at least `length` entries.
    #[inline]
    pub fn extend_to<T: Clone>(&self, table: &mut Vec<T>, length: usize, entry: T) -> Result<()> {
        if length > table.len() {
            self.reserve(table, length - table.len())?;
            table.resize(length, entry);
        }
        Ok(())
    }

    pub fn filled<T: Clone>(&self, length: usize, entry: T) -> Result<Vec<T>> {
        let mut table = Vec::new();
        self.extend_to(&mut table, length, entry)?;
        Ok(table)
    }

    /// Returns the index of `entry` in a set, after adding it if it is new.
    pub fn intern<T: Clone + Eq + Hash>(&self, set: &mut IndexSet<T, RandomState>, entry: &T) -> Result<usize> {
        if let Some(index) = set.get_index_of(entry) {
            return Ok(index);
        }
        self.check(set.len() + 1)?;
        allow_allocation_failure(|| set.try_reserve(1)).map_err(|_| self.out_of_memory(set.len() + 1))?;
        Ok(set.insert_full(entry.clone()).0)
    }

    /// Makes room in a map for one more entry, and returns the map.
    #[inline]
    pub fn reserve_entry<'m, K: Eq + Hash, V>(&self, map: &'m mut HashMap<K, V>) -> Result<&'m mut HashMap<K, V>> {
        self.check(map.len() + 1)?;
        if map.len() == map.capacity() {
            allow_allocation_failure(|| map.try_reserve(1)).map_err(|_| self.out_of_memory(map.len() + 1))?;
        }
        Ok(map)
    }
}
