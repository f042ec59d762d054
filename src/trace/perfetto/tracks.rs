//! What all the sequences of one machine share. Pids, tids, uuids and clocks mean nothing on another machine.
//!
//! What descriptors and process trees say of one machine's tracks, threads and processes.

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
        index: usize,
        sequence: u64,
        id: u32,
        lookahead: &mut Lookahead<'_, '_>,
    ) -> Result<ClockIndex> {
        let clock = machines[index].clocks.index_of(sequence, id)?;
        while !machines[index].clocks.is_linked(clock) && read_ahead(machines, lookahead)? {}
        Ok(clock)
    }

    /// How to read the values of a counter, whose descriptor may still be to come.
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

    /// Resolves a track for its first event. Its descriptor, or an ancestor's, may still be to come.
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

/// Learns the tracks and clocks that are new in the next packets. False if there are no more packets.
///
/// Nothing that is known already changes before its packet's turn, so the result does not depend on how far this reads.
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

/// How far up its parents a track's owner is looked for. It ends the search in a cycle too.
const MAX_ANCESTORS: usize = 64;

#[derive(Default)]
pub struct Track {
    pub parent: Option<u64>,
    /// Its own, or once it is resolved those of the track that it is under.
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub name: Box<[u8]>,
    /// It is a thread's or a process's own.
    pub is_owner: bool,
    /// Its slices nest with those that the kernel has recorded for its thread.
    shares_thread: bool,
    /// What its slices nest by. It is set when the track is resolved, which is at its first event.
    pub key: Option<u64>,
    pub counter: Counter,
}

#[derive(Clone, Copy, Default)]
pub struct Counter {
    pub is_incremental: bool,
    /// For a counter of a thread's CPU time: the nanoseconds in one of its units.
    pub thread_time_unit: Option<i64>,
}

#[derive(Default)]
pub struct Tracks {
    pub machine: u32,
    pub by_uuid: HashMap<u64, Track>,
    /// By thread.
    pub pids: HashMap<i64, i64>,
    /// By tid: the first process whose track events have used it.
    first_pid_of_tid: RefCell<HashMap<i64, i64>>,
}

fn id(field: Option<Field<'_>>) -> Option<i64> {
    field.map(|field| field.value as i64)
}

impl Tracks {
    pub fn of_machine(machine: u32) -> Tracks {
        Tracks { machine, ..Tracks::default() }
    }

    /// An event of this machine, of which nothing else is known yet.
    pub fn new_event(&self) -> ProtoEvent<'static> {
        ProtoEvent { machine: self.machine, ..ProtoEvent::NONE }
    }

    /// The key of a thread's track. The kernel's events give only the tid.
    pub fn key_of_tid(&self, tid: Option<i64>) -> u64 {
        fingerprint((self.machine, tid))
    }

    /// The key of the track of a thread that track events name. Sandboxed processes may each use the same tid.
    pub fn key_of_thread(&self, pid: Option<i64>, tid: Option<i64>) -> Result<u64> {
        if let (Some(pid), Some(tid)) = (pid, tid) {
            let first_user = *TABLE_ENTRIES.room_in(&mut self.first_pid_of_tid.borrow_mut())?.entry(tid).or_insert(pid);
            if first_user != pid {
                return Ok(fingerprint((self.machine, pid, tid)));
            }
        }
        Ok(self.key_of_tid(tid))
    }

    pub fn key_of_uuid(&self, uuid: u64) -> u64 {
        fingerprint((uuid, self.machine, "uuid"))
    }

    /// A track and its ancestors, up to the first that is a thread or a process. `None` is one with no descriptor.
    fn lineage(&self, uuid: u64) -> impl Iterator<Item = Option<&Track>> {
        let parent_of = |track: &Option<&Track>| {
            let parent = track.filter(|track| !track.is_owner)?.parent?;
            Some(self.by_uuid.get(&parent))
        };
        std::iter::successors(Some(self.by_uuid.get(&uuid)), parent_of).take(MAX_ANCESTORS)
    }

    /// Whether a track has its descriptor, and perhaps all its ancestors too.
    pub fn is_described(&self, uuid: u64, with_ancestors: bool) -> bool {
        self.lineage(uuid).take(if with_ancestors { MAX_ANCESTORS } else { 1 }).all(|track| track.is_some())
    }

    /// After the last packet: the tracks that were resolved before their owners were known. Each has its key, and the
    /// pid and tid that it should have had.
    pub fn late_resolved_tracks(&self) -> impl Iterator<Item = ProtoEvent<'static>> {
        self.by_uuid.iter().filter(|(_, track)| track.pid.is_none()).filter_map(|(&uuid, track)| {
            let owner = self.lineage(uuid).last()?.filter(|owner| owner.pid.is_some())?;
            Some(ProtoEvent { track: track.key?, pid: owner.pid, tid: owner.tid, ..self.new_event() })
        })
    }

    /// Gives a track its key, and what it inherits from its ancestors.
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

    /// Takes a `TrackDescriptor` that is read ahead of its turn, if it is its track's first.
    pub fn describe_if_new(&mut self, descriptor: &[u8]) -> Result<()> {
        let [uuid] = fields_of(descriptor, [track_descriptor::UUID])?;
        if !self.by_uuid.contains_key(&uuid.unwrap_or_default().value) {
            self.describe(descriptor)?;
        }
        Ok(())
    }

    /// Takes a `TrackDescriptor`, which adds to what is known of its track.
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
        let track = TABLE_ENTRIES.room_in(&mut self.by_uuid)?.entry(uuid.unwrap_or_default().value).or_default();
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

    /// Takes a `ProcessTree`.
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
                        TABLE_ENTRIES.room_in(&mut self.pids)?.insert(tid, pid);
                    }
                    OwnerInfo { pid: id(pid), tid: id(tid), name: name.map(Field::bytes), ..OwnerInfo::default() }
                }
                _ => return Ok(()),
            };
            description.emit_name(self.machine, visit)
        })
    }
}

/// What is said of a thread or of a process.
#[derive(Default)]
pub struct OwnerInfo<'a> {
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    name: Option<&'a [u8]>,
    /// The time and the thread's CPU time that older writers count from, in microseconds.
    pub reference_micros: Option<i64>,
    pub reference_thread_micros: Option<i64>,
}

impl<'a> OwnerInfo<'a> {
    /// Takes a `ThreadDescriptor`.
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

    /// Takes a `ProcessDescriptor`.
    pub fn of_process(descriptor: &'a [u8]) -> Result<OwnerInfo<'a>> {
        let [pid, name] = fields_of(descriptor, [process_descriptor::PID, process_descriptor::NAME])?;
        Ok(OwnerInfo { pid: id(pid), name: name.map(Field::bytes), ..OwnerInfo::default() })
    }

    /// Shows `visit` the metadata event that JSON has for the name, if there is one.
    pub fn emit_name(&self, machine: u32, visit: &mut impl FnMut(&ProtoEvent<'_>) -> Result<()>) -> Result<()> {
        let OwnerInfo { pid, tid, name: Some(name), .. } = *self else { return Ok(()) };
        let kind: &[u8] = if tid.is_some() { b"thread_name" } else { b"process_name" };
        let arguments = Arguments::Name(name);
        visit(&ProtoEvent { phase: Phase::Metadata, name: kind, machine, pid, tid, arguments, ..ProtoEvent::NONE })
    }
}
