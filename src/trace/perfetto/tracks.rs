//! What descriptors and process trees say of tracks, threads and processes.

use ahash::HashMap;

use super::event::{Arguments, ProtoEvent};
use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::proto::wire::{Field, each_field, fields_of, take_field};
use crate::trace::event::fingerprint;

const COUNTER_THREAD_TIME: u64 = 1;

#[derive(Clone, Default)]
pub struct Track {
    /// Its own, or those of the track that it is under.
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub name: Box<[u8]>,
    pub is_incremental: bool,
    /// For a counter of a thread's CPU time: the nanoseconds in one of its units.
    pub thread_time_unit: Option<i64>,
}

#[derive(Default)]
pub struct Tracks {
    pub by_uuid: HashMap<u64, Track>,
    /// By thread.
    pub pids: HashMap<i64, i64>,
}

/// The track of a thread's events that name none.
pub fn track_of_thread(tid: Option<i64>) -> u64 {
    fingerprint(tid)
}

fn id(field: Option<Field<'_>>) -> Option<i64> {
    field.map(|field| field.value as i64)
}

/// The metadata event that JSON has for the name of a thread or of a process.
fn name_event<'a>(pid: Option<i64>, tid: Option<i64>, name: Option<Field<'a>>) -> Option<ProtoEvent<'a>> {
    let kind: &[u8] = if tid.is_some() { b"thread_name" } else { b"process_name" };
    let arguments = Arguments::Name(name?.bytes());
    Some(ProtoEvent { phase: b'M', name: kind, pid, tid, arguments, ..ProtoEvent::NONE })
}

impl Tracks {
    /// Takes a `TrackDescriptor`.
    pub fn describe<'a>(&mut self, descriptor: &'a [u8]) -> Result<Option<ProtoEvent<'a>>> {
        let [uuid, parent, name, static_name, atrace_name, process, thread, counter] =
            fields_of(descriptor, [1, 5, 2, 10, 13, 3, 4, 8])?;
        let mut track = parent.and_then(|parent| self.by_uuid.get(&parent.value)).cloned().unwrap_or_default();
        let mut named = None;
        if let Some(thread) = thread {
            let [pid, tid, name] = fields_of(thread.bytes(), [1, 2, 5])?;
            track.pid = id(pid);
            track.tid = id(tid);
            named = name_event(track.pid, track.tid, name);
        } else if let Some(process) = process {
            let [pid, name] = fields_of(process.bytes(), [1, 6])?;
            track.pid = id(pid);
            track.name = name.unwrap_or_default().bytes().into();
            named = name_event(track.pid, None, name);
        }
        if let Some(name) = name.or(static_name).or(atrace_name) {
            track.name = name.bytes().into();
        }
        let counter = fields_of(counter.unwrap_or_default().bytes(), [1, 4, 5])?;
        let [kind, unit, is_incremental] = counter.map(|field| field.map_or(0, |field| field.value));
        track.is_incremental = is_incremental != 0;
        track.thread_time_unit = (kind == COUNTER_THREAD_TIME).then_some((unit as i64).max(1));
        TABLE_ENTRIES.room_in(&mut self.by_uuid)?.insert(uuid.unwrap_or_default().value, track);
        Ok(named)
    }

    /// Takes a `ProcessTree`.
    pub fn add_tree(&mut self, tree: &[u8], visit: &mut impl FnMut(&ProtoEvent<'_>) -> Result<()>) -> Result<()> {
        each_field(tree, |entry| {
            let named = match entry.number {
                1 => {
                    let [pid] = fields_of(entry.bytes(), [1])?;
                    let mut fields = entry.bytes();
                    let program = std::iter::from_fn(|| take_field(&mut fields)).find(|field| field.number == 3);
                    name_event(id(pid), None, program)
                }
                2 => {
                    let [tid, name, pid] = fields_of(entry.bytes(), [1, 2, 3])?;
                    TABLE_ENTRIES.room_in(&mut self.pids)?.extend(id(tid).zip(id(pid)));
                    name_event(id(pid), id(tid), name)
                }
                _ => None,
            };
            named.as_ref().map_or(Ok(()), &mut *visit)
        })
    }
}

/// The pid and tid in a sequence's own `ThreadDescriptor`, its first times in microseconds, and its name.
pub fn sequence_thread(descriptor: &[u8]) -> Result<([Option<i64>; 4], Option<ProtoEvent<'_>>)> {
    let [pid, tid, time, thread_time, name] = fields_of(descriptor, [1, 2, 6, 7, 5])?;
    Ok(([pid, tid, time, thread_time].map(id), name_event(id(pid), id(tid), name)))
}
