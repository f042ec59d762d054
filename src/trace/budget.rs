//! The size budget of `--max-size`: gives each event a priority, and finds the lowest cut at which the trace fits.

use std::num::NonZeroU64;

use ahash::HashMap;

use super::Phase;
use super::event::{Event, Kind, fingerprint};
use crate::io::{PackedList, Result, Spool};
use crate::profile::Nanos;

/// The order in which a size limit drops events, lowest first: shorter before longer, and among equals the later one
/// first. Events that must be kept or dropped together have the same priority.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Priority {
    duration: u64,
    /// The complement of the event's position. It is never 0, which keeps an `Option<Priority>` small.
    earliness: NonZeroU64,
}

/// Two durations that exceed any real one. Unfinished slices are dropped after all others, and memory dumps and V8
/// profiles last of all.
const UNFINISHED: u64 = u64::MAX - 2;
const DUMP_OR_PROFILE: u64 = u64::MAX - 1;

/// This is added to the position of a packet that is no event, such as a log, so that it is dropped before any instant.
const AFTER_ALL_EVENTS: u64 = 1 << 63;

impl Priority {
    /// The priority of metadata, and of every event when there is no size limit.
    pub const HIGHEST: Priority = Priority { duration: u64::MAX, earliness: NonZeroU64::MAX };

    /// A priority below that of any event.
    pub const LOWEST: Priority = Priority { duration: 0, earliness: NonZeroU64::MIN };

    fn new(duration: u64, position: u64) -> Priority {
        Priority { duration, earliness: NonZeroU64::new(!position).unwrap_or(NonZeroU64::MIN) }
    }

    /// Describes what was dropped, if this was the highest priority to be dropped.
    pub fn describe_cut(self) -> String {
        match self.duration {
            0 => "instants, counters, flows and slices of no length".into(),
            UNFINISHED => "every slice that ends, and some that do not".into(),
            DUMP_OR_PROFILE => "every slice, and whole memory dumps or V8 profiles".into(),
            nanos => format!("slices of up to {}, and all that has no length", Nanos::new(nanos.into())),
        }
    }
}

#[derive(Default)]
pub struct Prioritizer {
    /// The position at which each flow, memory dump and V8 profile first appeared, by fingerprint.
    groups: HashMap<u64, u64>,
}

impl Prioritizer {
    /// Returns an event's priority. `position` is the event's position in the trace, or for an end that of its begin.
    pub fn priority(&mut self, event: &impl Event, duration: Nanos, position: u64) -> Priority {
        let (duration, group) = match event.phase() {
            _ if event.kind() == Kind::Unknown && event.timestamp().is_none() => return Priority::HIGHEST,
            _ if event.kind() == Kind::Unknown => return Priority::new(0, position | AFTER_ALL_EVENTS),
            _ if event.kind() == Kind::Kernel => return Priority::new(0, position),
            Phase::Metadata => return Priority::HIGHEST,
            Phase::FlowStart | Phase::FlowStep | Phase::FlowEnd => {
                (0, fingerprint(("flow", event.category(), event.id())))
            }
            Phase::ProcessMemoryDump | Phase::GlobalMemoryDump => (DUMP_OR_PROFILE, fingerprint(("dump", event.id()))),
            Phase::Sample => (DUMP_OR_PROFILE, fingerprint(("profile", event.pid(), event.id()))),
            _ => return Priority::new(duration.get().clamp(0, UNFINISHED.into()) as u64, position),
        };
        Priority::new(duration, *self.groups.entry(group).or_insert(position))
    }
}

/// The priority and size of every event that could be dropped.
#[derive(Default)]
pub struct SizeTable {
    entries: PackedList<3>,
    spool: Spool,
    pub bytes: u64,
}

impl SizeTable {
    pub fn add(&mut self, priority: Priority, bytes: u64) -> Result<()> {
        self.bytes += bytes;
        self.entries.push([priority.duration, priority.earliness.get(), bytes], &mut self.spool)
    }

    /// Returns the highest priority that must be dropped for the rest to fit in `room`, or `None` if everything fits.
    ///
    /// This is a radix selection, sixteen bits at a time from the top, so that memory does not grow with the events.
    pub fn cut(&mut self, mut room: u64) -> Result<Option<Priority>> {
        if self.bytes <= room {
            return Ok(None);
        }
        self.entries.flush(&mut self.spool)?;
        let mut cut = 0_u128;
        let mut sizes = vec![0u64; 1 << u16::BITS];
        // The bits that are set in any, and in all, of the priorities that matched in the last pass.
        let (mut in_any, mut in_all) = (u128::MAX, 0);
        for shift in (0..u128::BITS).step_by(u16::BITS as usize).rev() {
            // A digit that all candidates share needs no pass. Most high digits of a duration or a position are such.
            if ((in_any ^ in_all) >> shift) as u16 == 0 {
                cut = cut << u16::BITS | u128::from((in_all >> shift) as u16);
                continue;
            }
            (in_any, in_all) = (0, u128::MAX);
            sizes.fill(0);
            let mut entries = self.entries.records(&self.spool);
            while let Some([duration, earliness, bytes]) = entries.next()? {
                let priority = u128::from(duration) << 64 | u128::from(earliness);
                let digits = priority >> shift;
                if digits >> u16::BITS == cut {
                    sizes[usize::from(digits as u16)] += bytes;
                    in_any |= priority;
                    in_all &= priority;
                }
            }
            let mut digit = u16::MAX;
            while digit > 0 && sizes[usize::from(digit)] <= room {
                room -= sizes[usize::from(digit)];
                digit -= 1;
            }
            cut = cut << u16::BITS | u128::from(digit);
        }
        Ok(Some(Priority::new((cut >> 64) as u64, !(cut as u64))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cut_drops_the_shortest_and_then_the_latest_until_the_rest_fits() {
        // The duration and the position of events of ten bytes each, in the order in which they are dropped.
        let events = [(0, 9), (0, 2), (70_000, 5), (70_001, 6), (1 << 40, 1)];
        let priorities = events.map(|(duration, position)| Priority::new(duration, position));
        let mut table = SizeTable::default();
        for index in [3, 0, 4, 2, 1] {
            table.add(priorities[index], 10).unwrap();
        }
        for (room, dropped) in [(99, 0_usize), (50, 0), (49, 1), (40, 1), (39, 2), (20, 3), (10, 4), (9, 5), (0, 5)] {
            let expected = dropped.checked_sub(1).map(|last| priorities[last]);
            assert!(table.cut(room).unwrap() == expected, "{room}");
        }
    }

    #[test]
    fn events_of_one_priority_are_dropped_together() {
        let flow = Priority::new(0, 3);
        let mut table = SizeTable::default();
        for priority in [flow, Priority::new(5, 4), flow] {
            table.add(priority, 10).unwrap();
        }
        assert!(table.cut(29).unwrap() == Some(flow));
        assert!(table.cut(10).unwrap() == Some(flow));
    }
}
