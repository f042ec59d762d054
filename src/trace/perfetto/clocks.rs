//! Converts timestamps from any clock to the trace's primary clock.
//!
//! A snapshot reads several clocks at one moment. The clocks form a tree with the primary clock at its root, in which
//! each is linked to its parent by the snapshots that hold both. Clocks with no path to the root form trees of their
//! own.

use ahash::HashMap;

use super::numbers::clock_snapshot;
use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::proto::wire::{each_field, fields_of};

pub const MONOTONIC: u32 = 3;
pub const MONOTONIC_RAW: u32 = 5;
pub const BOOT_TIME: u32 = 6;
/// Clocks with these ids are private to one packet sequence.
const SEQUENCE_IDS: std::ops::Range<u32> = 64..128;
/// Real traces chain two or three clocks. The limit bounds the work for any other input.
const MAX_LINKS: usize = 32;

/// The index of a clock in `Clocks`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ClockIndex(usize);

struct Clock {
    is_of_sequence: bool,
    is_incremental: bool,
    /// The number of nanoseconds in one tick of the clock.
    unit: i64,
    /// The current value of an incremental clock, in nanoseconds.
    latest: i64,
    parent: Option<ClockIndex>,
    /// Pairs of a time on this clock and the offset to the parent clock from then on, sorted by time.
    offsets: Vec<(i64, i64)>,
}

/// The clocks of one machine.
pub struct Clocks {
    clocks: Vec<Clock>,
    /// The clocks by sequence and id. A clock that all sequences share has the sequence 0.
    by_id: HashMap<(u64, u32), ClockIndex>,
    primary: ClockIndex,
    /// Whether the primary clock is fixed, which it is once a snapshot has named it or a time has been converted to it.
    is_primary_settled: bool,
}

impl Clock {
    fn new(is_of_sequence: bool) -> Clock {
        Clock { is_of_sequence, is_incremental: false, unit: 1, latest: 0, parent: None, offsets: Vec::new() }
    }

    fn add_offset(&mut self, time: i64, parents_time: i64) -> Result<()> {
        let offset = parents_time.wrapping_sub(time);
        // A sequence may restart its own clock. A shared clock that steps back is ambiguous, and keeps its first
        // offset.
        if self.is_incremental || self.is_of_sequence && self.offsets.last().is_some_and(|&(last, _)| time <= last) {
            self.offsets.clear();
        }
        if self.offsets.last().is_none_or(|&(last_time, last_offset)| last_time <= time && last_offset != offset) {
            TABLE_ENTRIES.push(&mut self.offsets, (time, offset))?;
        }
        Ok(())
    }

    #[inline]
    fn offset_at(&self, time: i64) -> i64 {
        match self.offsets[..] {
            [] => 0,
            [.., (taken, offset)] if taken <= time => offset,
            _ => self.earlier_offset_at(time),
        }
    }

    #[inline(never)]
    fn earlier_offset_at(&self, time: i64) -> i64 {
        self.offsets[self.offsets.partition_point(|&(taken, _)| taken <= time).saturating_sub(1)].1
    }
}

impl Default for Clocks {
    fn default() -> Clocks {
        let primary = ClockIndex(0);
        let by_id = HashMap::from_iter([((0, BOOT_TIME), primary)]);
        Clocks { clocks: vec![Clock::new(false)], by_id, primary, is_primary_settled: false }
    }
}

impl Clocks {
    /// Returns the clock that `id` means on a sequence, and creates it if it is new.
    pub fn index_of(&mut self, sequence: u64, id: u32) -> Result<ClockIndex> {
        let is_of_sequence = SEQUENCE_IDS.contains(&id);
        let next = ClockIndex(self.clocks.len());
        let key = (if is_of_sequence { sequence } else { 0 }, id);
        let index = *TABLE_ENTRIES.reserve_entry(&mut self.by_id)?.entry(key).or_insert(next);
        if index == next {
            TABLE_ENTRIES.push(&mut self.clocks, Clock::new(is_of_sequence))?;
        }
        Ok(index)
    }

    /// Adds a `ClockSnapshot`. A snapshot that is found by reading ahead only links the clocks that have no link yet.
    pub fn add_snapshot(&mut self, sequence: u64, message: &[u8], is_read_ahead: bool) -> Result<()> {
        use clock_snapshot::*;
        let mut readings = Vec::new();
        each_field(message, |field| {
            if field.number == PRIMARY_TRACE_CLOCK && field.value != 0 && !is_read_ahead && !self.is_primary_settled {
                self.primary = self.index_of(sequence, field.value as u32)?;
                self.is_primary_settled = true;
                self.make_root(self.primary);
            } else if field.number == CLOCK {
                let values = fields_of(field.bytes(), [CLOCK_ID, TIMESTAMP, IS_INCREMENTAL, UNIT_MULTIPLIER_NS])?;
                let [id, time, is_incremental, unit] = values.map(|field| field.map_or(0, |field| field.value));
                let unit = (unit as i64).max(1);
                let time = (time as i64).wrapping_mul(unit);
                let index = self.index_of(sequence, id as u32)?;
                let clock = &mut self.clocks[index.0];
                if !is_read_ahead || clock.parent.is_none() {
                    (clock.unit, clock.is_incremental, clock.latest) = (unit, is_incremental != 0, time);
                }
                readings.push((index, time));
            }
            Ok(())
        })?;
        self.link(&readings, is_read_ahead)
    }

    /// Links clocks by the times, in nanoseconds, that they showed at one moment. Each is attached to the one among
    /// them that is nearest to the primary clock.
    pub fn link(&mut self, readings: &[(ClockIndex, i64)], only_if_new: bool) -> Result<()> {
        let distance = |&&(index, _): &&(ClockIndex, i64)| {
            let (root, depth) = self.root_of(index);
            (root != self.primary, depth, self.clocks[index.0].is_of_sequence)
        };
        let Some(&(nearest, nearest_time)) = readings.iter().min_by_key(distance) else { return Ok(()) };
        let (root, nearest_depth) = self.root_of(nearest);
        for &(index, time) in readings.iter().filter(|&&(index, _)| index != nearest) {
            let (own_root, depth) = self.root_of(index);
            if own_root != root {
                self.make_root(index);
            } else if only_if_new {
                continue;
            }
            let clock = &mut self.clocks[index.0];
            let parents_reading = readings.iter().take(MAX_LINKS).find(|&&(other, _)| Some(other) == clock.parent);
            let is_shortcut = nearest_depth + 1 < depth;
            match parents_reading {
                Some(&(_, parents_time)) if !is_shortcut => clock.add_offset(time, parents_time)?,
                _ if own_root != root || is_shortcut || clock.is_of_sequence => {
                    clock.parent = Some(nearest);
                    clock.offsets.clear();
                    clock.add_offset(time, nearest_time)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Returns the root of a clock's tree, and the number of links to it.
    fn root_of(&self, index: ClockIndex) -> (ClockIndex, usize) {
        let path = std::iter::successors(Some(index), |index| self.clocks[index.0].parent);
        path.zip(0..MAX_LINKS).last().unwrap_or((index, 0))
    }

    /// Makes a clock the root of its tree, by reversing the links above it.
    fn make_root(&mut self, mut index: ClockIndex) {
        let mut parent = None;
        let mut offsets = Vec::new();
        for _ in 0..MAX_LINKS {
            let clock = &mut self.clocks[index.0];
            let old_offsets = std::mem::replace(&mut clock.offsets, offsets);
            let Some(old_parent) = std::mem::replace(&mut clock.parent, parent) else { return };
            let reversed = |&(time, offset): &(i64, i64)| (time.wrapping_add(offset), offset.wrapping_neg());
            offsets = old_offsets.iter().map(reversed).collect();
            parent = Some(index);
            index = old_parent;
        }
    }

    /// Whether the snapshots so far connect a clock to the primary one.
    pub fn is_linked(&self, index: ClockIndex) -> bool {
        self.root_of(index).0 == self.primary
    }

    pub fn is_incremental(&self, index: ClockIndex) -> bool {
        self.clocks[index.0].is_incremental
    }

    /// Converts a packet's timestamp to the primary clock. An incremental clock advances by that timestamp.
    #[inline]
    pub fn read(&mut self, index: ClockIndex, timestamp: u64) -> i64 {
        let clock = &mut self.clocks[index.0];
        let mut time = (timestamp as i64).wrapping_mul(clock.unit);
        if clock.is_incremental {
            time = clock.latest.wrapping_add(time);
            clock.latest = time;
        }
        self.convert(index, time)
    }

    /// Converts a time in nanoseconds to the primary clock, or as far towards it as the snapshots lead.
    #[inline]
    pub fn convert(&mut self, mut index: ClockIndex, mut time: i64) -> i64 {
        self.is_primary_settled = true;
        for _ in 0..MAX_LINKS {
            let clock = &self.clocks[index.0];
            let Some(parent) = clock.parent else { break };
            time = time.wrapping_add(clock.offset_at(time));
            index = parent;
        }
        time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Converts the time 1,000 of clock 200 to the primary clock, after these snapshots.
    fn converted(snapshots: &[&[(u32, i64)]]) -> i64 {
        let mut clocks = Clocks::default();
        for snapshot in snapshots {
            let readings = Vec::from_iter(snapshot.iter().map(|&(id, time)| (clocks.index_of(1, id).unwrap(), time)));
            clocks.link(&readings, false).unwrap();
        }
        let clock = clocks.index_of(1, 200).unwrap();
        clocks.convert(clock, 1000)
    }

    #[test]
    fn a_time_takes_the_shortest_way_by_the_last_snapshots_before_it() {
        let to_boot: &[_] = &[(MONOTONIC, 0), (BOOT_TIME, 20)];
        let to_monotonic: &[_] = &[(200, 0), (MONOTONIC, 5)];
        assert_eq!(converted(&[]), 1000);
        assert_eq!(converted(&[to_boot, to_monotonic]), 1025);
        assert_eq!(converted(&[to_monotonic, to_boot]), 1025);
        assert_eq!(converted(&[to_boot, to_monotonic, &[(MONOTONIC, 900), (BOOT_TIME, 2900)]]), 3005);
        assert_eq!(converted(&[to_boot, to_monotonic, &[(MONOTONIC, 1900), (BOOT_TIME, 2900)]]), 1025);
        assert_eq!(converted(&[to_boot, to_monotonic, &[(200, 0), (BOOT_TIME, 7)]]), 1007);
        assert_eq!(converted(&[&[(200, 0), (64, 3)], &[(64, 0), (BOOT_TIME, 40)]]), 1043);
    }

    #[test]
    fn an_incremental_clock_adds_up_its_timestamps_in_its_own_unit() {
        use clock_snapshot::*;

        use crate::proto::wire::{put_bytes, put_varint};

        let mut snapshot = Vec::new();
        for clock in [[64, 5, 1, 1000], [BOOT_TIME.into(), 70_000, 0, 0]] {
            let mut fields = Vec::new();
            for (number, value) in [CLOCK_ID, TIMESTAMP, IS_INCREMENTAL, UNIT_MULTIPLIER_NS].into_iter().zip(clock) {
                put_varint(number, value, &mut fields);
            }
            put_bytes(CLOCK, &fields, &mut snapshot);
        }
        let mut clocks = Clocks::default();
        clocks.add_snapshot(1, &snapshot, false).unwrap();
        let clock = clocks.index_of(1, 64).unwrap();
        assert_eq!([2, 0, 3].map(|delta| clocks.read(clock, delta)), [72_000, 72_000, 75_000]);
        let of_other_sequence = clocks.index_of(2, 64).unwrap();
        assert!(clocks.is_linked(clock) && !clocks.is_linked(of_other_sequence));
    }
}
