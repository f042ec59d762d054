//! A `TrackEvent`, read with the state of the sequence that wrote it.

use ahash::HashMap;

use super::clocks::{ClockIndex, MONOTONIC};
use super::event::{Arguments, Interned, InternedTexts, ProtoEvent};
use super::machine::{Machine, Machines};
use super::numbers::track_event::*;
use super::numbers::{interned_data, legacy_event, packet};
use super::stream::Lookahead;
use super::tracks::Tracks;
use crate::io::Result;
use crate::io::limits::NAMES;
use crate::proto::wire::{Field, each_field, fields_of, next_field};
use crate::trace::event::fingerprint;

/// A value that is written as its difference from the last one on its sequence.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Series {
    Clock(u32),
    Counter(u64),
    /// One of the older fields of `TrackEvent`.
    Field(u32),
}

/// What a flag clears.
#[derive(Default)]
pub struct SequenceState {
    pub texts: InternedTexts,
    pub default_clock: Option<u32>,
    pub default_track: Option<u64>,
    pub default_counters: Vec<u64>,
    pub default_double_counters: Vec<u64>,
    /// The pid and tid of the events that name no track. Older writers also count from that thread's times.
    pub thread: Option<(i64, i64)>,
    pub micros: i64,
    pub thread_micros: i64,
    /// By counter.
    thread_times: HashMap<u64, i64>,
}

#[derive(Default)]
pub struct Sequence {
    /// It has been cleared, and no packet has been lost since.
    pub is_valid: bool,
    pub state: SequenceState,
    /// Its machine's place among all.
    pub machine: usize,
    /// The clock of its last timestamp, with its id.
    pub last_clock: Option<(u32, ClockIndex)>,
}

impl Sequence {
    pub fn on_machine(machine: usize) -> Sequence {
        Sequence { machine, ..Sequence::default() }
    }
}

impl SequenceState {
    /// Takes an `InternedData`.
    pub fn intern(&mut self, data: &[u8]) -> Result<()> {
        use interned_data::*;
        each_field(data, |entry| {
            let table = match entry.number {
                EVENT_CATEGORIES => &mut self.texts.categories,
                EVENT_NAMES => &mut self.texts.names,
                ANNOTATION_NAMES => &mut self.texts.argument_names,
                ANNOTATION_STRINGS => &mut self.texts.argument_values,
                GPU_SPECIFICATIONS => &mut self.texts.gpu_specifications,
                NETWORK_CONTEXTS => &mut self.texts.network_contexts,
                KERNEL_SYMBOLS => &mut self.texts.kernel_symbols,
                _ => return Ok(()),
            };
            let [id, text] = fields_of(entry.bytes(), [ENTRY_IID, ENTRY_TEXT])?.map(Option::unwrap_or_default);
            NAMES.room_in(table)?.insert(id.value, text.bytes().into());
            Ok(())
        })
    }

    /// Takes a `TracePacketDefaults`.
    pub fn set_defaults(&mut self, defaults: &[u8]) -> Result<()> {
        let [clock, of_events] = fields_of(defaults, [packet::CLOCK_ID, packet::TRACK_EVENT])?;
        self.default_clock = clock.map(|clock| clock.value as u32);
        self.default_track = None;
        self.default_counters.clear();
        self.default_double_counters.clear();
        each_field(of_events.unwrap_or_default().bytes(), |field| {
            match field.number {
                TRACK_UUID => self.default_track = Some(field.value),
                EXTRA_COUNTER_TRACK_UUIDS => field.add_values_to(&mut self.default_counters)?,
                EXTRA_DOUBLE_COUNTER_TRACK_UUIDS => field.add_values_to(&mut self.default_double_counters)?,
                _ => {}
            }
            Ok(())
        })
    }
}

/// The lists of the current event, whose memory is kept.
#[derive(Default)]
pub struct Lists {
    category_ids: Vec<u64>,
    category: Vec<u8>,
    pub counter_values: Vec<u64>,
    pub counter_tracks: Vec<u64>,
    pub double_counter_tracks: Vec<u64>,
    /// Its own track, or 0.
    pub track: u64,
    /// The packet's differences, which are lost if it is dropped.
    pub deltas: Vec<(Series, u64)>,
}

fn text(table: &Interned, id: u64) -> &[u8] {
    table.get(&id).map_or(&[], |text| text)
}

/// Shows `visit` the event, which is too large to return cheaply. `time` is the packet's.
#[inline(always)]
pub fn decode<'a>(
    field: Field<'a>,
    time: Option<i64>,
    sequence: &'a mut Sequence,
    machines: &'a mut Machines,
    lookahead: &mut Lookahead<'_, '_>,
    lists: &'a mut Lists,
    visit: &mut impl FnMut(&ProtoEvent<'_>) -> Result<()>,
) -> Result<()> {
    let mut event = ProtoEvent { time, part: field.whole, ..ProtoEvent::NONE };
    let state = &mut sequence.state;
    let mut name_id = None;
    let mut legacy_time = None;
    let mut uuid = state.default_track;
    let mut legacy = None;
    let mut counter_value = None;
    lists.category_ids.clear();
    lists.category.clear();
    lists.counter_values.clear();
    lists.counter_tracks.clear();
    lists.double_counter_tracks.clear();
    let mut rest = field.bytes();
    while let Some(field) = next_field(&mut rest)? {
        let micros = field.value as i64;
        match field.number {
            TYPE => event.phase = *b"\0BEIC".get(field.value as usize).unwrap_or(&0),
            NAME_IID => name_id = Some(field.value),
            NAME => event.name = field.bytes(),
            CATEGORY_IIDS => field.add_values_to(&mut lists.category_ids)?,
            CATEGORIES => {
                lists.category.extend_from_slice(field.bytes());
                lists.category.push(b',');
            }
            TRACK_UUID => uuid = Some(field.value),
            EXTRA_COUNTER_VALUES => field.add_values_to(&mut lists.counter_values)?,
            EXTRA_COUNTER_TRACK_UUIDS => field.add_values_to(&mut lists.counter_tracks)?,
            EXTRA_DOUBLE_COUNTER_TRACK_UUIDS => field.add_values_to(&mut lists.double_counter_tracks)?,
            COUNTER_VALUE => counter_value = Some(field.value),
            LEGACY_EVENT => legacy = field.body,
            TIMESTAMP_ABSOLUTE_US => legacy_time = Some(micros.wrapping_mul(1000)),
            THREAD_TIME_ABSOLUTE_US => event.thread_time = Some(micros.wrapping_mul(1000)),
            TIMESTAMP_DELTA_US => {
                state.micros = state.micros.wrapping_add(micros);
                legacy_time = Some(state.micros.wrapping_mul(1000));
            }
            THREAD_TIME_DELTA_US => {
                state.thread_micros = state.thread_micros.wrapping_add(micros);
                event.thread_time = Some(state.thread_micros.wrapping_mul(1000));
            }
            _ => {}
        }
        if matches!(field.number, TIMESTAMP_DELTA_US | THREAD_TIME_DELTA_US | INSTRUCTION_COUNT_DELTA) {
            lists.deltas.push((Series::Field(field.number), field.value));
        }
    }

    if lists.counter_tracks.is_empty() {
        lists.counter_tracks.extend(&state.default_counters);
    }
    lists.track = uuid.unwrap_or(0);
    let own_counter = counter_value.map(|value| (lists.track, value));
    for (counter, value) in
        lists.counter_tracks.iter().copied().zip(lists.counter_values.iter().copied()).chain(own_counter)
    {
        let mut track = machines[sequence.machine].tracks.by_uuid.get(&counter);
        if track.is_none() {
            Machine::resolve_track(machines, sequence.machine, counter, lookahead)?;
            track = machines[sequence.machine].tracks.by_uuid.get(&counter);
        }
        let Some(track) = track else { continue };
        if track.is_incremental {
            lists.deltas.push((Series::Counter(counter), value));
        }
        if let Some(unit) = track.thread_time_unit {
            let latest = state.thread_times.entry(counter).or_default();
            *latest = (value as i64).wrapping_mul(unit).wrapping_add(if track.is_incremental { *latest } else { 0 });
            event.thread_time = Some(*latest);
        }
    }

    if let Some(time) = legacy_time {
        let clocks = &mut machines[sequence.machine].clocks;
        let clock = clocks.index_of(0, MONOTONIC)?;
        event.time = Some(clocks.convert(clock, time));
    }
    event.arguments = Arguments::Annotations(field.bytes(), &state.texts);
    for &id in &lists.category_ids {
        lists.category.extend_from_slice(text(&state.texts.categories, id));
        lists.category.push(b',');
    }
    event.category = lists.category.split_last().map_or(&[], |(_, joined)| joined);

    // The uuid 0 stands for no track, and overrides the sequence's default.
    let uuid = lists.track;
    let mut machine = &machines[sequence.machine];
    let mut track = machine.tracks.by_uuid.get(&uuid).filter(|_| uuid != 0);
    if legacy.is_some() || track.is_none_or(|track| track.key.is_none()) {
        if uuid != 0 && track.is_none_or(|track| track.key.is_none()) {
            Machine::resolve_track(machines, sequence.machine, uuid, lookahead)?;
        }
        let tracks = &mut machines[sequence.machine].tracks;
        place_on_track(&mut event, uuid, state.thread, tracks)?;
        if let Some(legacy) = legacy {
            name_id = name_id.or(add_legacy(legacy, &mut event, tracks)?);
        }
        machine = &machines[sequence.machine];
        track = machine.tracks.by_uuid.get(&uuid).filter(|_| uuid != 0);
    } else if let Some(track) = track {
        (event.pid, event.tid, event.track) = (track.pid, track.tid, track.key.unwrap_or_default());
    }
    let track_name = track.map_or(&[][..], |track| &track.name);
    let mut event = ProtoEvent { machine: machine.tracks.machine, track_name, ..event };
    match name_id {
        Some(id) => event.name = text(&state.texts.names, id),
        None if event.phase == b'C' && event.name.is_empty() => event.name = event.track_name,
        None => {}
    }
    event.name = machine.real_name(event.name);
    visit(&event)
}

/// Gives an event the track `uuid`, which may be 0 or have no descriptor. `thread` is its sequence's.
fn place_on_track(
    event: &mut ProtoEvent<'_>,
    uuid: u64,
    thread: Option<(i64, i64)>,
    tracks: &mut Tracks,
) -> Result<()> {
    if let Some(track) = tracks.by_uuid.get(&uuid).filter(|_| uuid != 0) {
        (event.pid, event.tid, event.track) = (track.pid, track.tid, track.key.unwrap_or_default());
        return Ok(());
    }
    (event.pid, event.tid) = thread.unzip();
    event.track = if uuid == 0 { tracks.key_of_thread(event.pid, event.tid)? } else { tracks.key_of_uuid(uuid) };
    Ok(())
}

/// Adds what a `LegacyEvent` says, and gives its name's id if it has one.
fn add_legacy(legacy: &[u8], event: &mut ProtoEvent<'_>, tracks: &mut Tracks) -> Result<Option<u64>> {
    use legacy_event::{NAME_IID, *};
    event.is_legacy = true;
    let [name, phase, duration, thread_duration, unscoped, local, global, scope, pid, tid] = fields_of(
        legacy,
        [
            NAME_IID,
            PHASE,
            DURATION_US,
            THREAD_DURATION_US,
            UNSCOPED_ID,
            LOCAL_ID,
            GLOBAL_ID,
            ID_SCOPE,
            PID_OVERRIDE,
            TID_OVERRIDE,
        ],
    )?;
    let nanos = |field: Field<'_>| (field.value as i64).wrapping_mul(1000);
    if let Some(phase) = phase.filter(|_| event.phase == 0) {
        event.phase = phase.value as u8;
    }
    if event.phase == b'X' {
        event.duration = duration.map_or(0, nanos);
        event.thread_time = thread_duration.map(nanos);
    }
    event.pid = pid.map(|pid| pid.value as i64).or(event.pid);
    if let Some(tid) = tid {
        event.tid = Some(tid.value as i64);
        event.track = tracks.key_of_thread(event.pid, event.tid)?;
    }
    event.id = unscoped.or(local).or(global).unwrap_or_default().value;
    if matches!(event.phase, b'b' | b'e' | b'S' | b'F') {
        let process = event.pid.filter(|_| local.is_some());
        let is_older = event.phase.is_ascii_uppercase();
        event.track =
            fingerprint((is_older, tracks.machine, process, event.category, scope.map(Field::bytes), event.id));
    }
    Ok(name.map(|name| name.value))
}
