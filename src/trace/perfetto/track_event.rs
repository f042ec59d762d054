//! Decodes a `TrackEvent`, using the incremental state of the sequence that wrote it.

use ahash::HashMap;

use super::clocks::{ClockIndex, MONOTONIC};
use super::event::{Arguments, Interned, InternedTexts, ProtoEvent};
use super::numbers::track_event::*;
use super::numbers::{interned_data, legacy_event, packet};
use super::profiles::InternedStacks;
use super::stream::Lookahead;
use super::tracks::{Counter, Machine, Machines, Tracks};
use crate::io::Result;
use crate::proto::wire::{Field, each_field, fields_of, next_field};
use crate::trace::Phase;
use crate::trace::event::fingerprint;

/// A value that is delta-encoded: each packet holds the difference from the previous one on its sequence.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Series {
    Clock(u32),
    Counter(u64),
    /// One of the legacy delta fields of `TrackEvent`, by its number.
    Field(u32),
}

/// The incremental state of a sequence, which a packet's flag can clear.
#[derive(Default)]
pub struct SequenceState {
    pub texts: InternedTexts,
    pub stacks: InternedStacks,
    pub default_clock: Option<u32>,
    pub default_track: Option<u64>,
    pub default_counters: Vec<u64>,
    pub default_double_counters: Vec<u64>,
    /// The pid and tid for events that name no track. The deltas of older writers start from this thread's reference
    /// times.
    pub thread: Option<(i64, i64)>,
    pub micros: i64,
    pub thread_micros: i64,
    /// The uuid and the value of the CPU time counter that was used last. A sequence rarely has another, and this saves
    /// 1% of the instructions of `fold-top --metric cpu`.
    thread_time: (u64, i64),
    /// The values of the other CPU time counters, by uuid.
    other_thread_times: HashMap<u64, i64>,
}

/// A sequence of packets from one writer, usually one thread.
#[derive(Default)]
pub struct Sequence {
    /// Whether the state can be trusted: it has been cleared, and no packet has been lost since.
    pub is_valid: bool,
    pub state: SequenceState,
    /// The number of times that the state has been cleared. An interned id keeps its meaning only until then.
    pub generation: u64,
    /// The index of the sequence's machine in `Machines`.
    pub machine: usize,
    /// The id and the index of the clock that the last timestamp used. This saves 7% of the instructions of
    /// `trace-top`.
    pub last_clock: Option<(u32, ClockIndex)>,
}

impl Sequence {
    pub fn on_machine(machine: usize) -> Sequence {
        Sequence { machine, ..Sequence::default() }
    }
}

impl SequenceState {
    /// Applies a counter's value. If the counter measures the thread's CPU time, returns that time in nanoseconds.
    #[inline(always)]
    fn update_counter(
        &mut self,
        uuid: u64,
        counter: Counter,
        value: u64,
        deltas: &mut Vec<(Series, u64)>,
    ) -> Option<i64> {
        if counter.is_incremental {
            deltas.push((Series::Counter(uuid), value));
        }
        let unit = counter.thread_time_unit?;
        if self.thread_time.0 != uuid {
            self.other_thread_times.insert(self.thread_time.0, self.thread_time.1);
            self.thread_time = (uuid, self.other_thread_times.get(&uuid).copied().unwrap_or(0));
        }
        let before = if counter.is_incremental { self.thread_time.1 } else { 0 };
        self.thread_time.1 = (value as i64).wrapping_mul(unit).wrapping_add(before);
        Some(self.thread_time.1)
    }

    /// Adds the entries of an `InternedData` message.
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
                _ => return self.stacks.add(entry.number, entry.bytes()),
            };
            let [id, text] = fields_of(entry.bytes(), [ENTRY_IID, ENTRY_TEXT])?.map(Option::unwrap_or_default);
            table.insert(id.value, text.bytes())
        })
    }

    /// Replaces the defaults with those of a `TracePacketDefaults` message.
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

/// The repeated fields of the current event. Their vectors are reused from one event to the next.
#[derive(Default)]
pub struct EventScratch {
    /// Whether counter values are ignored. They matter only for CPU times and for rewriting a packet.
    pub skips_counters: bool,
    category_ids: Vec<u64>,
    category: Vec<u8>,
    pub counter_values: Vec<u64>,
    pub counter_tracks: Vec<u64>,
    pub double_counter_tracks: Vec<u64>,
    /// The uuid of the event's track, or 0.
    pub track: u64,
    /// The deltas that the packet holds, which must be carried over if it is dropped.
    pub deltas: Vec<(Series, u64)>,
}

fn phase_of_type(event_type: u64) -> Phase {
    match event_type {
        TYPE_SLICE_BEGIN => Phase::Begin,
        TYPE_SLICE_END => Phase::End,
        TYPE_INSTANT => Phase::Instant,
        TYPE_COUNTER => Phase::Counter,
        _ => Phase::Missing,
    }
}

#[inline]
fn text(table: &Interned, id: u64) -> &[u8] {
    table.get(id).unwrap_or_default()
}

/// Decodes a track event and passes it to `visit`, since it is too large to return cheaply. `time` is the packet's.
#[inline(always)]
pub fn decode<'a>(
    field: Field<'a>,
    time: Option<i64>,
    sequence: &'a mut Sequence,
    machines: &'a mut Machines,
    lookahead: &mut Lookahead<'_, '_>,
    scratch: &'a mut EventScratch,
    visit: &mut impl FnMut(&ProtoEvent<'_>) -> Result<()>,
) -> Result<()> {
    let mut phase = Phase::Missing;
    let mut name: &[u8] = b"";
    let mut thread_time = None;
    let state = &mut sequence.state;
    let mut name_id = None;
    let mut legacy_time = None;
    let mut uuid = state.default_track;
    let mut legacy = None;
    let mut counter_value = None;
    scratch.category_ids.clear();
    scratch.category.clear();
    scratch.counter_values.clear();
    scratch.counter_tracks.clear();
    scratch.double_counter_tracks.clear();
    let mut rest = field.bytes();
    while let Some(field) = next_field(&mut rest)? {
        let micros = field.value as i64;
        match field.number {
            TYPE => phase = phase_of_type(field.value),
            NAME_IID => name_id = Some(field.value),
            NAME => name = field.bytes(),
            CATEGORY_IIDS => field.add_values_to(&mut scratch.category_ids)?,
            CATEGORIES => {
                scratch.category.extend_from_slice(field.bytes());
                scratch.category.push(b',');
            }
            TRACK_UUID => uuid = Some(field.value),
            EXTRA_COUNTER_VALUES | COUNTER_VALUE if scratch.skips_counters => {}
            EXTRA_COUNTER_VALUES => field.add_values_to(&mut scratch.counter_values)?,
            EXTRA_COUNTER_TRACK_UUIDS => field.add_values_to(&mut scratch.counter_tracks)?,
            EXTRA_DOUBLE_COUNTER_TRACK_UUIDS => field.add_values_to(&mut scratch.double_counter_tracks)?,
            COUNTER_VALUE => counter_value = Some(field.value),
            LEGACY_EVENT => legacy = field.body,
            TIMESTAMP_ABSOLUTE_US => legacy_time = Some(micros.wrapping_mul(1000)),
            THREAD_TIME_ABSOLUTE_US => thread_time = Some(micros.wrapping_mul(1000)),
            TIMESTAMP_DELTA_US => {
                state.micros = state.micros.wrapping_add(micros);
                legacy_time = Some(state.micros.wrapping_mul(1000));
            }
            THREAD_TIME_DELTA_US => {
                state.thread_micros = state.thread_micros.wrapping_add(micros);
                thread_time = Some(state.thread_micros.wrapping_mul(1000));
            }
            _ => {}
        }
        if matches!(field.number, TIMESTAMP_DELTA_US | THREAD_TIME_DELTA_US | INSTRUCTION_COUNT_DELTA) {
            scratch.deltas.push((Series::Field(field.number), field.value));
        }
    }

    if !scratch.skips_counters && scratch.counter_tracks.is_empty() {
        scratch.counter_tracks.extend(&state.default_counters);
    }
    scratch.track = uuid.unwrap_or(0);
    for index in 0..scratch.counter_tracks.len().min(scratch.counter_values.len()) {
        let (counter, value) = (scratch.counter_tracks[index], scratch.counter_values[index]);
        let kind = Machine::counter(machines, sequence.machine, counter, lookahead)?;
        thread_time = state.update_counter(counter, kind, value, &mut scratch.deltas).or(thread_time);
    }
    if let Some(value) = counter_value {
        let kind = Machine::counter(machines, sequence.machine, scratch.track, lookahead)?;
        thread_time = state.update_counter(scratch.track, kind, value, &mut scratch.deltas).or(thread_time);
    }
    let time = match legacy_time {
        Some(time) => {
            let clocks = &mut machines[sequence.machine].clocks;
            let clock = clocks.index_of(0, MONOTONIC)?;
            Some(clocks.convert(clock, time))
        }
        None => time,
    };
    let category = match scratch.category_ids[..] {
        [id] if scratch.category.is_empty() => text(&state.texts.categories, id),
        _ => {
            for &id in &scratch.category_ids {
                scratch.category.extend_from_slice(text(&state.texts.categories, id));
                scratch.category.push(b',');
            }
            scratch.category.split_last().map_or(&[][..], |(_, joined)| joined)
        }
    };

    // The uuid 0 stands for no track, and overrides the sequence's default.
    let uuid = scratch.track;
    let mut machine = &machines[sequence.machine];
    let mut track = if uuid == 0 { None } else { machine.tracks.by_uuid.get(&uuid) };
    if uuid != 0 && track.is_none_or(|track| track.key.is_none()) {
        Machine::resolve_track(machines, sequence.machine, uuid, lookahead)?;
        machine = &machines[sequence.machine];
        track = machine.tracks.by_uuid.get(&uuid);
    }
    let (pid, tid) = track.map_or(state.thread.unzip(), |track| (track.pid, track.tid));
    let key = match track {
        Some(track) => track.key.unwrap_or_default(),
        None if uuid == 0 => machine.tracks.key_of_thread(pid, tid)?,
        None => machine.tracks.key_of_uuid(uuid),
    };
    let mut event = ProtoEvent {
        phase,
        name,
        category,
        machine: machine.tracks.machine,
        pid,
        tid,
        time,
        thread_time,
        track: key,
        track_name: track.map_or(&[], |track| &track.name),
        is_beside_thread: tid.is_some() && track.is_some_and(|track| !track.is_owner),
        arguments: Arguments::Annotations(field.bytes(), &state.texts),
        source_field: field.whole,
        ..ProtoEvent::NONE
    };
    if let Some(legacy) = legacy {
        name_id = name_id.or(add_legacy(legacy, &mut event, &machine.tracks)?);
    }
    match name_id {
        Some(id) => event.name = text(&state.texts.names, id),
        None if event.phase == Phase::Counter && event.name.is_empty() => event.name = event.track_name,
        None => {}
    }
    event.name = machine.real_name(event.name);
    visit(&event)
}

/// Applies the fields of a `LegacyEvent` to `event`, and returns its interned name's id if it has one.
fn add_legacy(mut legacy: &[u8], event: &mut ProtoEvent<'_>, tracks: &Tracks) -> Result<Option<u64>> {
    use legacy_event::{NAME_IID, *};
    let mut name_id = None;
    let mut duration = 0;
    let mut thread_duration = None;
    let mut is_local = false;
    let mut scope = None;
    let mut is_of_other_thread = false;
    while let Some(field) = next_field(&mut legacy)? {
        let number = field.value as i64;
        match field.number {
            NAME_IID => name_id = Some(field.value),
            PHASE if event.phase == Phase::Missing => event.phase = Phase::from_letter(field.value as u8),
            DURATION_US => duration = number.wrapping_mul(1000),
            THREAD_DURATION_US => thread_duration = Some(number.wrapping_mul(1000)),
            UNSCOPED_ID | LOCAL_ID | GLOBAL_ID => (event.id, is_local) = (field.value, field.number == LOCAL_ID),
            ID_SCOPE => scope = field.body,
            PID_OVERRIDE => event.pid = Some(number),
            TID_OVERRIDE => (event.tid, is_of_other_thread) = (Some(number), true),
            _ => {}
        }
    }
    event.is_legacy = true;
    if event.phase == Phase::Complete {
        event.duration = duration;
        event.thread_time = thread_duration;
    }
    if event.phase.is_async_boundary() {
        let process = event.pid.filter(|_| is_local);
        let is_legacy = event.phase.is_legacy_async_boundary();
        event.track = fingerprint((is_legacy, tracks.machine, process, event.category, scope, event.id));
    } else if is_of_other_thread {
        event.track = tracks.key_of_thread(event.pid, event.tid)?;
        event.is_beside_thread = false;
    }
    Ok(name_id)
}
