//! Bringing the times of every clock to the trace's own, by the snapshots that have come so far.

use ahash::HashMap;

use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::proto::wire::{each_field, fields_of};

pub const BOOT_TIME: u32 = 6;
/// Clocks with these ids belong to one sequence.
const SEQUENCE_IDS: std::ops::Range<u32> = 64..128;

/// A clock that one sequence has defined, by another that all share.
#[derive(Clone, Copy)]
pub struct SequenceClock {
    pub id: u32,
    pub is_incremental: bool,
    unit: i64,
    /// In nanoseconds.
    latest: i64,
    shared: u32,
    to_shared: i64,
}

#[derive(Default)]
pub struct Clocks {
    primary: Option<u32>,
    /// By clock, in order: its time at each snapshot, and what to add for the trace's.
    offsets: HashMap<u32, Vec<(i64, i64)>>,
}

impl Clocks {
    /// Takes a `ClockSnapshot`.
    pub fn add_snapshot(&mut self, snapshot: &[u8], own: &mut Vec<SequenceClock>) -> Result<()> {
        let mut clocks = Vec::new();
        each_field(snapshot, |field| {
            if field.number == 2 {
                self.primary.get_or_insert(field.value as u32);
            } else if field.number == 1 {
                let values = fields_of(field.bytes(), [1, 2, 3, 4])?.map(|field| field.map_or(0, |field| field.value));
                let [id, time, is_incremental, unit] = values;
                let unit = (unit as i64).max(1);
                let latest = (time as i64).wrapping_mul(unit);
                let is_incremental = is_incremental != 0;
                clocks.push(SequenceClock { id: id as u32, is_incremental, unit, latest, shared: 0, to_shared: 0 });
            }
            Ok(())
        })?;
        let is_shared = |clock: &&SequenceClock| !SEQUENCE_IDS.contains(&clock.id);
        let primary = clocks.iter().find(|clock| clock.id == self.primary.unwrap_or(BOOT_TIME));
        let reference = primary.or_else(|| clocks.iter().find(is_shared));
        for clock in &clocks {
            let offset = reference.map_or(0, |reference| reference.latest.wrapping_sub(clock.latest));
            if !is_shared(&clock) {
                own.retain(|known| known.id != clock.id);
                own.push(SequenceClock { shared: reference.map_or(0, |other| other.id), to_shared: offset, ..*clock });
            } else if primary.is_some() {
                let offsets = self.offsets.entry(clock.id).or_default();
                if offsets.last().is_none_or(|&(time, last)| time <= clock.latest && last != offset) {
                    TABLE_ENTRIES.push(offsets, (clock.latest, offset))?;
                }
            }
        }
        Ok(())
    }

    /// A time of a clock that all sequences share. One that no snapshot has is taken as it is.
    #[inline]
    pub fn convert(&self, clock: u32, time: i64) -> i64 {
        if clock == self.primary.unwrap_or(BOOT_TIME) {
            return time;
        }
        let Some(offsets) = self.offsets.get(&clock) else { return time };
        time.wrapping_add(offsets[offsets.partition_point(|&(taken, _)| taken <= time).saturating_sub(1)].1)
    }

    /// The time that a packet's timestamp stands for. An incremental clock moves on by it.
    #[inline]
    pub fn read(&self, clock: &mut SequenceClock, timestamp: u64) -> i64 {
        let mut time = (timestamp as i64).wrapping_mul(clock.unit);
        if clock.is_incremental {
            time = clock.latest.wrapping_add(time);
            clock.latest = time;
        }
        self.convert(clock.shared, time.wrapping_add(clock.to_shared))
    }
}
