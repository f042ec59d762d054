//! What all the sequences of one machine share. Pids, tids, uuids and clocks mean nothing on another machine.

use ahash::{HashMap, RandomState};
use indexmap::IndexMap;

use super::clocks::{ClockIndex, Clocks};
use super::numbers::packet::{CLOCK_SNAPSHOT, TRACK_DESCRIPTOR};
use super::numbers::translation_table;
use super::stream::Lookahead;
use super::tracks::{Counter, Tracks};
use crate::io::Result;
use crate::io::limits::NAMES;
use crate::proto::wire::{each_field, fields_of};

/// By machine id.
pub type Machines = IndexMap<u32, Machine, RandomState>;

pub struct Machine {
    pub tracks: Tracks,
    pub clocks: Clocks,
    /// The real names of slices that were recorded under obfuscated ones.
    slice_names: HashMap<Box<[u8]>, Box<[u8]>>,
}

impl Machine {
    /// The place in `machines` of the machine with this id, which is added if it is new.
    pub fn place_of(machines: &mut Machines, id: u32) -> usize {
        let entry = machines.entry(id);
        let place = entry.index();
        entry.or_insert_with(|| Machine {
            tracks: Tracks::of_machine(id),
            clocks: Clocks::default(),
            slice_names: HashMap::default(),
        });
        place
    }

    /// Takes a `TranslationTable`.
    pub fn add_translations(&mut self, table: &[u8]) -> Result<()> {
        use translation_table::*;
        let [names] = fields_of(table, [SLICE_NAME])?;
        each_field(names.unwrap_or_default().bytes(), |entry| {
            let [raw, real] = fields_of(entry.bytes(), [KEY, VALUE])?.map(Option::unwrap_or_default);
            NAMES.room_in(&mut self.slice_names)?.insert(raw.bytes().into(), real.bytes().into());
            Ok(())
        })
    }

    #[inline]
    pub fn real_name<'a>(&'a self, name: &'a [u8]) -> &'a [u8] {
        if self.slice_names.is_empty() { name } else { self.slice_names.get(name).map_or(name, |real| real) }
    }

    /// The clock that `id` means on a sequence. The snapshot that links it to the trace's may still be to come.
    #[inline(never)]
    pub fn find_clock(
        machines: &mut Machines,
        place: usize,
        sequence: u64,
        id: u32,
        lookahead: &mut Lookahead<'_, '_>,
    ) -> Result<ClockIndex> {
        let clock = machines[place].clocks.index_of(sequence, id)?;
        while !machines[place].clocks.is_linked(clock) && read_ahead(machines, lookahead)? {}
        Ok(clock)
    }

    /// How to read the values of a counter, whose descriptor may still be to come.
    #[inline(always)]
    pub fn counter(
        machines: &mut Machines,
        place: usize,
        uuid: u64,
        lookahead: &mut Lookahead<'_, '_>,
    ) -> Result<Counter> {
        if let Some(track) = machines[place].tracks.by_uuid.get(&uuid) {
            return Ok(track.counter);
        }
        Machine::resolve_track(machines, place, uuid, lookahead)?;
        Ok(machines[place].tracks.by_uuid.get(&uuid).map(|track| track.counter).unwrap_or_default())
    }

    /// Resolves a track for its first event. Its descriptor, or an ancestor's, may still be to come.
    #[inline(never)]
    pub fn resolve_track(
        machines: &mut Machines,
        place: usize,
        uuid: u64,
        lookahead: &mut Lookahead<'_, '_>,
    ) -> Result<()> {
        let with_ancestors = lookahead.finds_ancestors;
        while !machines[place].tracks.is_described(uuid, with_ancestors) && read_ahead(machines, lookahead)? {}
        machines[place].tracks.resolve(uuid)
    }
}

/// Learns the tracks and clocks that are new in the next packets. False if there are no more packets.
///
/// Nothing that is known already changes before its packet's turn, so the result does not depend on how far this reads.
fn read_ahead(machines: &mut Machines, lookahead: &mut Lookahead<'_, '_>) -> Result<bool> {
    lookahead.scan_more(|packet| {
        if packet.data.number != TRACK_DESCRIPTOR && !packet.adds_state {
            return Ok(());
        }
        let place = Machine::place_of(machines, packet.machine());
        let machine = &mut machines[place];
        each_field(packet.body, |field| match field.number {
            TRACK_DESCRIPTOR => machine.tracks.describe_if_new(field.bytes()),
            CLOCK_SNAPSHOT => machine.clocks.add_snapshot(packet.sequence, field.bytes(), true),
            _ => Ok(()),
        })
    })
}
