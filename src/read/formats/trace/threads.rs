//! A trace's tracks, each of which is a thread or stands for one, with their names.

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
}

#[derive(Default)]
pub struct Threads {
    /// As first seen.
    tracks: IndexMap<u64, Track, RandomState>,
    /// By machine, and by the track that a thread has if it has no other.
    thread_names: HashMap<(u32, u64), Vec<u8>>,
    /// By machine and pid.
    process_names: HashMap<(u32, Vec<u8>), Vec<u8>>,
}

impl Threads {
    pub fn id_of(&mut self, pid: &[u8], tid: &[u8]) -> Result<ThreadId> {
        self.intern(thread_track(pid, tid), || Track {
            machine: 0,
            pid: pid.into(),
            tid: tid.into(),
            own_name: Vec::new(),
        })
    }

    pub fn track_of(&mut self, event: &impl Event) -> Result<ThreadId> {
        let track = || Track {
            machine: event.machine(),
            pid: event.pid().into(),
            tid: event.tid().into(),
            own_name: event.track_name().into(),
        };
        self.intern(event.track(), track)
    }

    fn intern(&mut self, key: u64, track: impl FnOnce() -> Track) -> Result<ThreadId> {
        let entry = self.tracks.entry(key);
        let index = entry.index();
        entry.or_insert_with(track);
        TABLE_ENTRIES.check(index).map(|()| ThreadId::from_index(index))
    }

    pub fn add_metadata(&mut self, event: &impl Event) -> Result<()> {
        let name = || event.argument_text(&["name"]).map(Vec::from);
        match &*event.name() {
            b"thread_name" => {
                self.id_of(&event.pid(), &event.tid())?;
                self.thread_names
                    .extend(name().map(|name| ((event.machine(), thread_track(&event.pid(), &event.tid())), name)));
            }
            b"process_name" => {
                self.process_names.extend(name().map(|name| ((event.machine(), event.pid().into_owned()), name)))
            }
            _ => {}
        }
        Ok(())
    }

    fn given_name(&self, thread: ThreadId) -> Option<&[u8]> {
        let Track { machine, pid, tid, own_name } = &self.tracks[thread.index()];
        let own = Some(own_name).filter(|name| !name.is_empty());
        self.thread_names.get(&(*machine, thread_track(pid, tid))).or(own).map(Vec::as_slice)
    }

    pub fn name(&self, thread: ThreadId) -> Vec<u8> {
        self.given_name(thread).map_or_else(|| [b"thread ", &self.tracks[thread.index()].tid[..]].concat(), Vec::from)
    }

    pub fn labels(&self, thread: ThreadId, root: Option<&[u8]>, emit: &mut Emitter<'_>) -> Result<LabelSetId> {
        let Track { machine, pid, tid, .. } = &self.tracks[thread.index()];
        let process = self.process_names.get(&(*machine, pid.clone())).map_or(&[][..], Vec::as_slice);
        let name = self.given_name(thread).unwrap_or_default();
        let labels = [(keys::PROCESS, process), (keys::THREAD, name), (keys::PID, pid), (keys::TID, tid)];
        emit.labels(root.map(|root| (RootStyle::Thread, root)), labels)
    }
}
