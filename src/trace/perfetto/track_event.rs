//! A `TrackEvent`, read with the state of the sequence that wrote it.

use ahash::HashMap;

use super::clocks::SequenceClock;
use super::event::{Arguments, Interned, InternedTexts, ProtoEvent};
use super::numbers::track_event::*;
use super::tracks::{Tracks, track_of_thread};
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
    /// Older writers describe their thread, and count from its times.
    pub pid: Option<i64>,
    pub tid: Option<i64>,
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
    pub clocks: Vec<SequenceClock>,
}

impl SequenceState {
    /// Takes an `InternedData`.
    pub fn intern(&mut self, data: &[u8]) -> Result<()> {
        each_field(data, |entry| {
            let table = match entry.number {
                1 => &mut self.texts.categories,
                2 => &mut self.texts.names,
                3 => &mut self.texts.argument_names,
                29 => &mut self.texts.argument_values,
                _ => return Ok(()),
            };
            let [id, text] = fields_of(entry.bytes(), [1, 2])?.map(Option::unwrap_or_default);
            NAMES.room_in(table)?.insert(id.value, text.bytes().into());
            Ok(())
        })
    }

    /// Takes a `TracePacketDefaults`.
    pub fn set_defaults(&mut self, defaults: &[u8]) -> Result<()> {
        let [clock, of_events] = fields_of(defaults, [58, 11])?;
        self.default_clock = clock.map(|clock| clock.value as u32);
        self.default_track = None;
        self.default_counters.clear();
        each_field(of_events.unwrap_or_default().bytes(), |field| {
            match field.number {
                TRACK_UUID => self.default_track = Some(field.value),
                EXTRA_COUNTER_TRACK_UUIDS => field.add_values_to(&mut self.default_counters)?,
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
    /// The track of its `counter_value`.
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
    state: &'a mut SequenceState,
    tracks: &'a Tracks,
    lists: &'a mut Lists,
    visit: &mut impl FnMut(&ProtoEvent<'_>) -> Result<()>,
) -> Result<()> {
    let mut event = ProtoEvent { time, part: field.whole, ..ProtoEvent::NONE };
    let mut name_id = None;
    let mut uuid = state.default_track;
    let mut legacy = None;
    let mut counter_value = None;
    lists.category_ids.clear();
    lists.category.clear();
    lists.counter_values.clear();
    lists.counter_tracks.clear();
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
            COUNTER_VALUE => counter_value = Some(field.value),
            LEGACY_EVENT => legacy = field.body,
            TIMESTAMP_ABSOLUTE_US => event.time = Some(micros.wrapping_mul(1000)),
            THREAD_TIME_ABSOLUTE_US => event.thread_time = Some(micros.wrapping_mul(1000)),
            TIMESTAMP_DELTA_US => {
                state.micros = state.micros.wrapping_add(micros);
                event.time = Some(state.micros.wrapping_mul(1000));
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
    let mut count = |counter: u64, value: u64| {
        let Some(track) = tracks.by_uuid.get(&counter) else { return };
        if track.is_incremental {
            lists.deltas.push((Series::Counter(counter), value));
        }
        if let Some(unit) = track.thread_time_unit {
            let latest = state.thread_times.entry(counter).or_default();
            *latest = (value as i64).wrapping_mul(unit).wrapping_add(if track.is_incremental { *latest } else { 0 });
            event.thread_time = Some(*latest);
        }
    };
    for (&counter, &value) in lists.counter_tracks.iter().zip(&lists.counter_values) {
        count(counter, value);
    }
    if let Some(value) = counter_value {
        count(lists.track, value);
    }

    let track = uuid.and_then(|uuid| tracks.by_uuid.get(&uuid));
    event.pid = track.map_or(state.pid, |track| track.pid);
    event.tid = track.map_or(state.tid, |track| track.tid);
    event.track = uuid.unwrap_or_else(|| track_of_thread(state.tid));
    event.track_name = track.map_or(&[], |track| &track.name);
    event.arguments = Arguments::Annotations(field.bytes(), &state.texts);
    for &id in &lists.category_ids {
        lists.category.extend_from_slice(text(&state.texts.categories, id));
        lists.category.push(b',');
    }
    event.category = lists.category.split_last().map_or(&[], |(_, joined)| joined);
    if let Some(legacy) = legacy {
        name_id = name_id.or(add_legacy(legacy, &mut event)?);
    }
    match name_id {
        Some(id) => event.name = text(&state.texts.names, id),
        None if event.phase == b'C' && event.name.is_empty() => event.name = event.track_name,
        None => {}
    }
    visit(&event)
}

/// Adds what a `LegacyEvent` says, and gives its name's id if it has one.
fn add_legacy(legacy: &[u8], event: &mut ProtoEvent<'_>) -> Result<Option<u64>> {
    let [name, phase, duration, thread_duration, unscoped, local, global, scope, pid, tid] =
        fields_of(legacy, [1, 2, 3, 4, 6, 10, 11, 7, 18, 19])?;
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
        event.track = track_of_thread(event.tid);
    }
    event.id = unscoped.or(local).or(global).unwrap_or_default().value;
    if matches!(event.phase, b'b' | b'e' | b'S' | b'F') {
        let process = event.pid.filter(|_| local.is_some());
        let is_older = event.phase.is_ascii_uppercase();
        event.track = fingerprint((is_older, process, event.category, scope.map(Field::bytes), event.id));
    }
    Ok(name.map(|name| name.value))
}
