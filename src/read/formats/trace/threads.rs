//! The tracks of a trace, each of which becomes a thread, with their names and labels.

use ahash::{HashMap, RandomState};
use indexmap::IndexMap;

use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::profile::{Id, LabelSetId, RootStyle, id_type, keys};
use crate::read::emit::Emitter;
use crate::trace::{Event, thread_track};

id_type!(pub ThreadId);

struct Track {
    machine: u32,
    pid: Vec<u8>,
    tid: Vec<u8>,
    own_name: Vec<u8>,
    is_beside_thread: bool,
}

#[derive(Default)]
pub struct Threads {
    /// The tracks by key, in the order of first appearance.
    tracks: IndexMap<u64, Track, RandomState>,
    /// The index of the track that was looked up last, since a track's events come in runs. This saves 2% of the
    /// instructions of `fold-top` on protobuf.
    last_track: usize,
    /// The thread names, by machine and `thread_track`.
    thread_names: HashMap<(u32, u64), Vec<u8>>,
    /// The process names, by machine and pid.
    process_names: HashMap<(u32, Vec<u8>), Vec<u8>>,
}

impl Threads {
    pub fn id_of(&mut self, pid: &[u8], tid: &[u8]) -> Result<ThreadId> {
        self.id_on_machine(0, pid, tid)
    }

    pub fn id_on_machine(&mut self, machine: u32, pid: &[u8], tid: &[u8]) -> Result<ThreadId> {
        self.intern(thread_track(pid, tid) ^ u64::from(machine), || Track {
            machine,
            pid: pid.into(),
            tid: tid.into(),
            own_name: Vec::new(),
            is_beside_thread: false,
        })
    }

    pub fn track_of(&mut self, event: &impl Event) -> Result<ThreadId> {
        let track = || Track {
            machine: event.machine(),
            pid: event.pid().into(),
            tid: event.tid().into(),
            own_name: event.track_name().into(),
            is_beside_thread: event.is_beside_thread(),
        };
        self.intern(event.track(), track)
    }

    fn intern(&mut self, key: u64, track: impl FnOnce() -> Track) -> Result<ThreadId> {
        if self.tracks.get_index(self.last_track).is_some_and(|(&last, _)| last == key) {
            return Ok(ThreadId::from_index(self.last_track));
        }
        let entry = self.tracks.entry(key);
        let index = entry.index();
        self.last_track = index;
        entry.or_insert_with(track);
        TABLE_ENTRIES.check(index)?;
        Ok(ThreadId::from_index(index))
    }

    pub fn add_metadata(&mut self, event: &impl Event) -> Result<()> {
        match &*event.name() {
            b"thread_name" => {
                self.id_of(&event.pid(), &event.tid())?;
                if let Some(name) = event.argument_text(&["name"]) {
                    self.thread_names.insert((event.machine(), thread_track(&event.pid(), &event.tid())), name.into());
                }
            }
            b"process_name" => {
                if let Some(name) = event.argument_text(&["name"]) {
                    self.process_names.insert((event.machine(), event.pid().into_owned()), name.into());
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn given_name(&self, thread: ThreadId) -> Option<&[u8]> {
        let Track { machine, pid, tid, own_name, .. } = &self.tracks[thread.index()];
        let own = Some(own_name).filter(|name| !name.is_empty());
        self.thread_names.get(&(*machine, thread_track(pid, tid))).or(own).map(Vec::as_slice)
    }

    fn name(&self, thread: ThreadId) -> Vec<u8> {
        self.given_name(thread).map_or_else(|| [b"thread ", &self.tracks[thread.index()].tid[..]].concat(), Vec::from)
    }

    pub fn pid(&self, thread: ThreadId) -> &[u8] {
        &self.tracks[thread.index()].pid
    }

    pub fn is_beside_thread(&self, thread: ThreadId) -> bool {
        self.tracks[thread.index()].is_beside_thread
    }

    /// Returns a process's name, which is empty if the trace gives none.
    pub fn process_name(&self, machine: u32, pid: &[u8]) -> &[u8] {
        self.process_names.get(&(machine, pid.to_vec())).map_or(&[][..], Vec::as_slice)
    }

    /// Returns the labels of a thread's samples, with its name as their root frame.
    pub fn labels_with_root(&self, thread: ThreadId, emit: &mut Emitter<'_>) -> Result<LabelSetId> {
        self.labels(thread, Some(&self.name(thread)), emit)
    }

    pub fn labels(&self, thread: ThreadId, root: Option<&[u8]>, emit: &mut Emitter<'_>) -> Result<LabelSetId> {
        let Track { machine, pid, tid, .. } = &self.tracks[thread.index()];
        let process = self.process_name(*machine, pid);
        let name = self.given_name(thread).unwrap_or_default();
        let labels = [(keys::PROCESS, process), (keys::THREAD, name), (keys::PID, pid), (keys::TID, tid)];
        let track = self.is_beside_thread(thread).then_some((keys::TRACK, &b"async"[..]));
        emit.labels(root.map(|root| (RootStyle::Thread, root)), labels.into_iter().chain(track))
    }
}
