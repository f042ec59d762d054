//! The state that all sequences of one machine share: its tracks, threads, processes and clocks.
//!
//! Pids, tids, uuids and clock ids mean nothing on another machine, so each machine has its own tables.

use std::cell::RefCell;

use ahash::{HashMap, RandomState};
use indexmap::IndexMap;

use super::clocks::{ClockIndex, Clocks};
use super::event::{Arguments, ProtoEvent};
use super::numbers::packet::{CLOCK_SNAPSHOT, TRACK_DESCRIPTOR};
use super::numbers::{
    counter_descriptor, process_descriptor, process_tree, thread_descriptor, track_descriptor, translation_table,
};
use super::stream::Lookahead;
use crate::io::Result;
use crate::io::limits::{NAMES, TABLE_ENTRIES};
use crate::proto::wire::{Field, each_field, fields_of, take_field};
use crate::trace::Phase;
use crate::trace::event::fingerprint;

/// The machines of a trace, by id.
pub type Machines = IndexMap<u32, Machine, RandomState>;

pub struct Machine {
    pub tracks: Tracks,
    pub clocks: Clocks,
    /// The real names of slices that were recorded under obfuscated ones.
    slice_names: HashMap<Box<[u8]>, Box<[u8]>>,
}

impl Machine {
    /// Returns the index in `machines` of the machine with this id, and adds the machine if it is new.
    pub fn index_of(machines: &mut Machines, id: u32) -> usize {
        let entry = machines.entry(id);
        let index = entry.index();
        entry.or_insert_with(|| Machine {
            tracks: Tracks::of_machine(id),
            clocks: Clocks::default(),
            slice_names: HashMap::default(),
        });
        index
    }

    /// Adds the slice names of a `TranslationTable`.
    pub fn add_translations(&mut self, table: &[u8]) -> Result<()> {
        use translation_table::*;
        let [names] = fields_of(table, [SLICE_NAME])?;
        each_field(names.unwrap_or_default().bytes(), |entry| {
            let [raw, real] = fields_of(entry.bytes(), [KEY, VALUE])?.map(Option::unwrap_or_default);
            NAMES.reserve_entry(&mut self.slice_names)?.insert(raw.bytes().into(), real.bytes().into());
            Ok(())
        })
    }

    #[inline]
    pub fn real_name<'a>(&'a self, name: &'a [u8]) -> &'a [u8] {
        if self.slice_names.is_empty() || name.is_empty() {
            name
        } else {
            self.slice_names.get(name).map_or(name, |real| real)
        }
    }

    /// Returns the clock that `id` means on a sequence. Reads ahead if no snapshot has linked it to the primary clock
    /// yet.
    #[inline(never)]
    pub fn find_clock(
        machines: &mut Machines,
        index: usize,
        sequence: u64,
        id: u32,
        lookahead: &mut Lookahead<'_, '_>,
    ) -> Result<ClockIndex> {
        let clock = machines[index].clocks.index_of(sequence, id)?;
        while !machines[index].clocks.is_linked(clock) && read_ahead(machines, lookahead)? {}
        Ok(clock)
    }

    /// Returns how a counter's values are encoded. Reads ahead if its descriptor has not been seen yet.
    #[inline(always)]
    pub fn counter(
        machines: &mut Machines,
        index: usize,
        uuid: u64,
        lookahead: &mut Lookahead<'_, '_>,
    ) -> Result<Counter> {
        if let Some(track) = machines[index].tracks.by_uuid.get(&uuid) {
            return Ok(track.counter);
        }
        Machine::resolve_track(machines, index, uuid, lookahead)?;
        Ok(machines[index].tracks.by_uuid.get(&uuid).map(|track| track.counter).unwrap_or_default())
    }

    /// Resolves a track at its first event. Reads ahead if its descriptor, or an ancestor's, has not been seen yet.
    #[inline(never)]
    pub fn resolve_track(
        machines: &mut Machines,
        index: usize,
        uuid: u64,
        lookahead: &mut Lookahead<'_, '_>,
    ) -> Result<()> {
        let with_ancestors = lookahead.finds_ancestors;
        while !machines[index].tracks.is_described(uuid, with_ancestors) && read_ahead(machines, lookahead)? {}
        machines[index].tracks.resolve(uuid)
    }
}

/// Adds the tracks and clocks that are new in the next packets. Returns false if there are no more packets.
///
/// Nothing that is known already is changed early, so the result does not depend on how far this reads.
fn read_ahead(machines: &mut Machines, lookahead: &mut Lookahead<'_, '_>) -> Result<bool> {
    lookahead.scan_more(|packet| {
        if packet.data.number != TRACK_DESCRIPTOR && !packet.adds_state {
            return Ok(());
        }
        let index = Machine::index_of(machines, packet.machine());
        let machine = &mut machines[index];
        each_field(packet.body, |field| match field.number {
            TRACK_DESCRIPTOR => machine.tracks.describe_if_new(field.bytes()),
            CLOCK_SNAPSHOT => machine.clocks.add_snapshot(packet.sequence, field.bytes(), true),
            _ => Ok(()),
        })
    })
}

/// The search for a track's thread or process stops after this many ancestors, which also ends a cycle.
const MAX_ANCESTORS: usize = 64;

#[derive(Default)]
pub struct Track {
    pub parent: Option<u64>,
    /// The track's own pid and tid. Once the track is resolved, they may be inherited from an ancestor.
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub name: Box<[u8]>,
    /// Whether this is the track of a thread or of a process itself.
    pub is_owner: bool,
    /// Whether the track's slices nest with those that the kernel has recorded for the same thread.
    shares_thread: bool,
    /// The key by which the track's slices nest. It is set when the track is resolved, at its first event.
    pub key: Option<u64>,
    pub counter: Counter,
}

#[derive(Clone, Copy, Default)]
pub struct Counter {
    pub is_incremental: bool,
    /// For a counter of a thread's CPU time: the number of nanoseconds in one of its units.
    pub thread_time_unit: Option<i64>,
}

/// What descriptors and process trees have said of one machine's tracks, threads and processes.
#[derive(Default)]
pub struct Tracks {
    pub machine: u32,
    /// The tracks are boxed, since a table of them has more empty slots than full ones after it has grown.
    pub by_uuid: HashMap<u64, Box<Track>>,
    /// The pid of each thread, by tid.
    pub pids: HashMap<i64, i64>,
    /// For each tid, the first process whose track events used it.
    first_pid_of_tid: RefCell<HashMap<i64, i64>>,
}

fn id(field: Option<Field<'_>>) -> Option<i64> {
    field.map(|field| field.value as i64)
}

impl Tracks {
    pub fn of_machine(machine: u32) -> Tracks {
        Tracks { machine, ..Tracks::default() }
    }

    /// Returns a blank event on this machine.
    pub fn new_event(&self) -> ProtoEvent<'static> {
        ProtoEvent { machine: self.machine, ..ProtoEvent::NONE }
    }

    /// Returns the key of a thread's track from its tid alone, which is all that kernel events give.
    pub fn key_of_tid(&self, tid: Option<i64>) -> u64 {
        fingerprint((self.machine, tid))
    }

    /// Returns the key of a thread's track for a track event. Sandboxed processes may each use the same tid, so only
    /// the first process to use a tid shares its track with the kernel's events.
    pub fn key_of_thread(&self, pid: Option<i64>, tid: Option<i64>) -> Result<u64> {
        if let (Some(pid), Some(tid)) = (pid, tid) {
            let first_user =
                *TABLE_ENTRIES.reserve_entry(&mut self.first_pid_of_tid.borrow_mut())?.entry(tid).or_insert(pid);
            if first_user != pid {
                return Ok(fingerprint((self.machine, pid, tid)));
            }
        }
        Ok(self.key_of_tid(tid))
    }

    pub fn key_of_uuid(&self, uuid: u64) -> u64 {
        fingerprint((uuid, self.machine, "uuid"))
    }

    /// Yields a track and its ancestors, up to the first thread or process. A track without a descriptor is `None`.
    fn lineage(&self, uuid: u64) -> impl Iterator<Item = Option<&Track>> {
        let parent_of = |track: &Option<&Track>| {
            let parent = track.filter(|track| !track.is_owner)?.parent?;
            Some(self.by_uuid.get(&parent).map(Box::as_ref))
        };
        std::iter::successors(Some(self.by_uuid.get(&uuid).map(Box::as_ref)), parent_of).take(MAX_ANCESTORS)
    }

    /// Whether a track's descriptor has been seen, and with `with_ancestors` those of its ancestors too.
    pub fn is_described(&self, uuid: u64, with_ancestors: bool) -> bool {
        self.lineage(uuid).take(if with_ancestors { MAX_ANCESTORS } else { 1 }).all(|track| track.is_some())
    }

    /// Returns the tracks that were resolved before their thread or process was known. Each is an event with the
    /// track's key, and with the pid and tid that it should have had.
    pub fn late_resolved_tracks(&self) -> impl Iterator<Item = ProtoEvent<'static>> {
        self.by_uuid.iter().filter(|(_, track)| track.pid.is_none()).filter_map(|(&uuid, track)| {
            let owner = self.lineage(uuid).last()?.filter(|owner| owner.pid.is_some())?;
            Some(ProtoEvent { track: track.key?, pid: owner.pid, tid: owner.tid, ..self.new_event() })
        })
    }

    /// Sets a track's key, and the pid, tid and name that it inherits from its ancestors.
    pub fn resolve(&mut self, uuid: u64) -> Result<()> {
        let ancestors = || self.lineage(uuid).flatten();
        let Some(&Track { pid, tid, .. }) = ancestors().last() else { return Ok(()) };
        let name = ancestors().map(|track| &track.name).find(|name| !name.is_empty()).cloned().unwrap_or_default();
        let key =
            if self.by_uuid[&uuid].shares_thread { self.key_of_thread(pid, tid)? } else { self.key_of_uuid(uuid) };
        let track = self.by_uuid.entry(uuid).or_default();
        (track.pid, track.tid, track.name, track.key) = (pid, tid, name, Some(key));
        Ok(())
    }

    /// Applies a `TrackDescriptor` that was found by reading ahead, if it is the first one for its track.
    pub fn describe_if_new(&mut self, descriptor: &[u8]) -> Result<()> {
        let [uuid] = fields_of(descriptor, [track_descriptor::UUID])?;
        if !self.by_uuid.contains_key(&uuid.unwrap_or_default().value) {
            self.describe(descriptor)?;
        }
        Ok(())
    }

    /// Merges a `TrackDescriptor` into what is known of its track. Returns the thread or process that it describes.
    pub fn describe<'a>(&mut self, descriptor: &'a [u8]) -> Result<OwnerInfo<'a>> {
        use track_descriptor::*;
        let [uuid, parent, name, static_name, atrace_name, process, thread, counter, stays_apart] = fields_of(
            descriptor,
            [UUID, PARENT_UUID, NAME, STATIC_NAME, ATRACE_NAME, PROCESS, THREAD, COUNTER, DISALLOW_MERGING],
        )?;
        let owner = match (thread, process) {
            (Some(thread), _) => OwnerInfo::of_thread(thread.bytes())?,
            (_, Some(process)) => OwnerInfo::of_process(process.bytes())?,
            _ => OwnerInfo::default(),
        };
        let track = TABLE_ENTRIES.reserve_entry(&mut self.by_uuid)?.entry(uuid.unwrap_or_default().value).or_default();
        track.parent = parent.map(|parent| parent.value).filter(|&parent| parent != 0).or(track.parent);
        if thread.or(process).is_some() {
            track.is_owner = true;
            track.pid = owner.pid.or(track.pid);
            track.tid = owner.tid.or(track.tid);
            track.shares_thread = track.tid.is_some() && stays_apart.is_none_or(|flag| flag.value == 0);
        }
        let process_name = owner.name.filter(|_| thread.is_none());
        if let Some(name) = name.or(static_name).or(atrace_name).map(Field::bytes).or(process_name)
            && !name.is_empty()
            && *track.name != *name
        {
            track.name = name.into();
        }
        if let Some(counter) = counter {
            use counter_descriptor::*;
            let values = fields_of(counter.bytes(), [TYPE, UNIT_MULTIPLIER, IS_INCREMENTAL])?;
            let [kind, unit, is_incremental] = values.map(|field| field.map_or(0, |field| field.value));
            track.counter.is_incremental = is_incremental != 0;
            track.counter.thread_time_unit = (kind == TYPE_THREAD_TIME).then_some((unit as i64).max(1));
        }
        Ok(owner)
    }

    /// Records the threads of a `ProcessTree`, and calls `visit` with a metadata event for each name.
    pub fn add_tree(&mut self, tree: &[u8], visit: &mut impl FnMut(&ProtoEvent<'_>) -> Result<()>) -> Result<()> {
        use process_tree::*;
        each_field(tree, |entry| {
            let description = match entry.number {
                PROCESS => {
                    let [pid] = fields_of(entry.bytes(), [PROCESS_PID])?;
                    let mut fields = entry.bytes();
                    let program = std::iter::from_fn(|| take_field(&mut fields)).find(|field| field.number == CMDLINE);
                    OwnerInfo { pid: id(pid), name: program.map(Field::bytes), ..OwnerInfo::default() }
                }
                THREAD => {
                    let [tid, name, pid] = fields_of(entry.bytes(), [TID, THREAD_NAME, TGID])?;
                    if let (Some(tid), Some(pid)) = (id(tid), id(pid)) {
                        TABLE_ENTRIES.reserve_entry(&mut self.pids)?.insert(tid, pid);
                    }
                    OwnerInfo { pid: id(pid), tid: id(tid), name: name.map(Field::bytes), ..OwnerInfo::default() }
                }
                _ => return Ok(()),
            };
            description.emit_name(self.machine, visit)
        })
    }
}

/// The content of a thread's or a process's descriptor.
#[derive(Default)]
pub struct OwnerInfo<'a> {
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    name: Option<&'a [u8]>,
    /// The time and the thread's CPU time from which the deltas of older writers start, in microseconds.
    pub reference_micros: Option<i64>,
    pub reference_thread_micros: Option<i64>,
}

impl<'a> OwnerInfo<'a> {
    /// Parses a `ThreadDescriptor`.
    pub fn of_thread(descriptor: &'a [u8]) -> Result<OwnerInfo<'a>> {
        use thread_descriptor::*;
        let [pid, tid, time, thread_time, name] =
            fields_of(descriptor, [PID, TID, REFERENCE_TIMESTAMP_US, REFERENCE_THREAD_TIME_US, NAME])?;
        Ok(OwnerInfo {
            pid: id(pid),
            tid: id(tid),
            name: name.map(Field::bytes),
            reference_micros: id(time),
            reference_thread_micros: id(thread_time),
        })
    }

    /// Parses a `ProcessDescriptor`.
    pub fn of_process(descriptor: &'a [u8]) -> Result<OwnerInfo<'a>> {
        let [pid, name] = fields_of(descriptor, [process_descriptor::PID, process_descriptor::NAME])?;
        Ok(OwnerInfo { pid: id(pid), name: name.map(Field::bytes), ..OwnerInfo::default() })
    }

    /// If there is a name, calls `visit` with the `thread_name` or `process_name` event that a JSON trace would have.
    pub fn emit_name(&self, machine: u32, visit: &mut impl FnMut(&ProtoEvent<'_>) -> Result<()>) -> Result<()> {
        let OwnerInfo { pid, tid, name: Some(name), .. } = *self else { return Ok(()) };
        let kind: &[u8] = if tid.is_some() { b"thread_name" } else { b"process_name" };
        let arguments = Arguments::Name(name);
        visit(&ProtoEvent { phase: Phase::Metadata, name: kind, machine, pid, tid, arguments, ..ProtoEvent::NONE })
    }
}
