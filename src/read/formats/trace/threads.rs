//! A trace's threads, with their names and their slices.

use ahash::HashMap;

use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::json::text_of;
use crate::profile::{Id, Interner, id_type, keys};
use crate::read::emit::Emitter;
use crate::trace::{Event, Timeline};

id_type!(pub ThreadId);

#[derive(Default)]
struct Thread {
    pid: Vec<u8>,
    tid: Vec<u8>,
    name: Option<Vec<u8>>,
    timeline: Timeline,
}

#[derive(Default)]
pub struct Threads {
    ids: Interner<ThreadId>,
    threads: Vec<Thread>,
    /// By pid.
    process_names: HashMap<Vec<u8>, Vec<u8>>,
    key: Vec<u8>,
}

impl Threads {
    pub fn id_of(&mut self, pid: &[u8], tid: &[u8]) -> Result<ThreadId> {
        Event::key(&[pid.into(), tid.into()], &mut self.key);
        let id = self.ids.intern(&self.key)?;
        if id.index() == self.threads.len() {
            TABLE_ENTRIES
                .push(&mut self.threads, Thread { pid: pid.to_vec(), tid: tid.to_vec(), ..Thread::default() })?;
        }
        Ok(id)
    }

    /// As first seen.
    pub fn ids(&self) -> impl Iterator<Item = ThreadId> + use<> {
        self.ids.ids()
    }

    pub fn timeline(&mut self, thread: ThreadId) -> &mut Timeline {
        &mut self.threads[thread.index()].timeline
    }

    pub fn add_metadata(&mut self, event: &Event<'_>) -> Result<()> {
        let name = || event.argument(&["name"]).map(|name| text_of(name).into_owned());
        match &*event.name() {
            b"thread_name" => {
                let thread = self.id_of(&event.pid(), &event.tid())?;
                self.threads[thread.index()].name = name();
            }
            b"process_name" => self.process_names.extend(name().map(|name| (event.pid().into_owned(), name))),
            _ => {}
        }
        Ok(())
    }

    pub fn name(&self, thread: ThreadId) -> Vec<u8> {
        let Thread { name, tid, .. } = &self.threads[thread.index()];
        name.clone().unwrap_or_else(|| [b"thread ", &tid[..]].concat())
    }

    /// Adds the thread's labels to the emitter's next set.
    pub fn add_labels(&self, thread: ThreadId, emit: &mut Emitter<'_>) -> Result<()> {
        let Thread { pid, tid, name, .. } = &self.threads[thread.index()];
        emit.label(keys::PROCESS, self.process_names.get(pid).map_or(&[], Vec::as_slice))?;
        emit.label(keys::THREAD, name.as_deref().unwrap_or_default())?;
        emit.label(keys::PID, pid)?;
        emit.label(keys::TID, tid)
    }
}
