//! The threads and processes of a recording as they come and go, with their names, mappings and JIT code.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::vec::IntoIter;

use linux_perf_data::linux_perf_event_reader::ForkOrExitRecord;

use crate::io::text::printable;
use crate::io::{Advice, Log, Message, Position, Result};
use crate::native::{AddressSpace, Container, Mapping, Module, ModuleId, Modules, Placement};
use crate::profile::LabelSetId;
use crate::read::emit::Emitter;
use crate::read::formats::perf::sample::Task;
use crate::read::formats::perf::thread_map::ThreadMap;

/// A thread is still sampled for a moment after its exit record, so this many ended threads are kept.
const MAX_ENDED: usize = 512;

#[derive(Default)]
pub struct Process {
    pub space: AddressSpace,
    /// The process's container. If the process has ended, this is its parent's.
    pub container: Option<Container>,
    pub has_been_looked_up: bool,
    pub jit_code: Option<JitCode>,
    /// The process's mappings hold code from its parent's jitdump file.
    pub inherits_jit_code: bool,
}

impl Process {
    /// The child gets the JIT code that has been made by `time`, and none that its parent makes later.
    fn fork(&mut self, time: u64) -> Process {
        if let Some(jit_code) = &mut self.jit_code {
            jit_code.catch_up(time, &mut self.space);
        }
        let inherits_jit_code = self.has_jit_code();
        let container = self.container.clone().map(|container| Container { pid: None, ..container });
        Process { space: self.space.clone(), container, has_been_looked_up: false, jit_code: None, inherits_jit_code }
    }

    pub fn has_jit_code(&self) -> bool {
        self.jit_code.is_some() || self.inherits_jit_code
    }

    pub fn begin_exec(&mut self) {
        self.space.begin_exec();
        self.jit_code = None;
        self.inherits_jit_code = false;
    }
}

pub struct Thread {
    pid: i32,
    tid: i32,
    name: Option<Rc<[u8]>>,
    pub process: Rc<RefCell<Process>>,
    /// The labels of the thread's last sample, with the CPU that they name.
    labels: Option<(Option<u32>, LabelSetId)>,
    has_ended: bool,
}

impl Thread {
    pub fn rename(&mut self, name: &[u8]) {
        self.name = Some(name.trim_ascii().into());
        self.labels = None;
    }

    #[inline(always)]
    pub fn labels(&mut self, cpu: Option<u32>, emit: &mut Emitter<'_>) -> Result<LabelSetId> {
        let cpu = cpu.filter(|_| emit.needs.labels);
        match self.labels {
            Some((known, labels)) if known == cpu => Ok(labels),
            _ => self.make_labels(cpu, emit),
        }
    }

    #[cold]
    fn make_labels(&mut self, cpu: Option<u32>, emit: &mut Emitter<'_>) -> Result<LabelSetId> {
        let unnamed = if self.tid == 0 { "swapper".into() } else { format!(":{}", self.tid) };
        let [mut pid, mut tid, mut number] = [itoa::Buffer::new(); 3];
        let task = Task {
            name: self.name.as_deref().unwrap_or(unnamed.as_bytes()),
            pid: pid.format(self.pid).as_bytes(),
            tid: tid.format(self.tid).as_bytes(),
            cpu: cpu.map_or("", |cpu| number.format(cpu)).as_bytes(),
        };
        Ok(self.labels.insert((cpu, task.labels(emit)?)).1)
    }
}

#[derive(Default)]
pub struct Tasks {
    threads: ThreadMap<Thread>,
    ended: VecDeque<i32>,
}

impl Tasks {
    /// Returns a thread. One that is not known yet is added to its process.
    #[inline(always)]
    pub fn thread(&mut self, pid: i32, tid: i32) -> Result<&mut Thread> {
        match self.threads.index_of(tid) {
            Some(index) if self.threads.at(index).pid == pid => Ok(self.threads.at(index)),
            _ => self.add_unknown(pid, tid),
        }
    }

    #[cold]
    fn add_unknown(&mut self, pid: i32, tid: i32) -> Result<&mut Thread> {
        let process = if pid == tid { Rc::default() } else { self.thread(pid, pid)?.process.clone() };
        self.add(pid, tid, None, process)?;
        self.thread(pid, tid)
    }

    fn add(&mut self, pid: i32, tid: i32, name: Option<Rc<[u8]>>, process: Rc<RefCell<Process>>) -> Result<()> {
        self.threads.insert(tid, Thread { pid, tid, name, process, labels: None, has_ended: false }).map(drop)
    }

    /// `inherits` is false for a process that was running before perf began, since records of its own mappings follow.
    pub fn fork(&mut self, record: &ForkOrExitRecord, inherits: bool) -> Result<()> {
        let ForkOrExitRecord { pid, tid, ppid, ptid, timestamp } = *record;
        let parent = self.thread(ppid, ptid)?;
        let process = match (pid == parent.pid, inherits) {
            (true, _) => parent.process.clone(),
            (false, true) => Rc::new(parent.process.borrow_mut().fork(timestamp).into()),
            (false, false) => Rc::default(),
        };
        let name = parent.name.clone();
        self.add(pid, tid, name, process)
    }

    pub fn end(&mut self, tid: i32) {
        let Some(thread) = self.threads.get(tid) else { return };
        thread.has_ended = true;
        self.ended.push_back(tid);
        if self.ended.len() > MAX_ENDED
            && let Some(oldest) = self.ended.pop_front()
            && self.threads.get(oldest).is_some_and(|thread| thread.has_ended)
        {
            self.threads.remove(oldest);
        }
    }

    pub fn forget_ids(&mut self) {
        self.threads.iter_mut().for_each(|(_, thread)| thread.labels = None);
    }
}

/// A process's jitdump file, which is played back along with the recording.
pub struct JitCode {
    module: ModuleId,
    /// The loads and moves of code that have not been played yet.
    placements: IntoIter<Placement>,
}

impl JitCode {
    /// Returns `None` if the file cannot be read. `is_monotonic` says that the recording uses the same clock as the
    /// file.
    pub fn open(
        module: &Module,
        is_monotonic: bool,
        modules: &mut Modules<'_>,
        log: &mut Log,
    ) -> Result<Option<JitCode>> {
        let name = printable(&module.path);
        let module = modules.add(module)?;
        let Some(dump) = modules.jit_dump(module)? else {
            let note =
                Message::from(format!("{name} was not found or is no jitdump file, so JIT code may have no names"));
            log.note_at(Position::Whole, note.advise(Advice::GiveSymbolFolder));
            return Ok(None);
        };
        if dump.is_cut {
            log.note_at(Position::Whole, format!("{name} is cut off or damaged, so the last JIT code has no names"));
        }
        let mut placements = dump.placements.clone();
        if !is_monotonic || dump.counts_cycles {
            let note =
                format!("{name} has another clock, so each address has the name of the last code that was there");
            log.note_at(Position::Whole, Message::from(note).advise("record with `perf record -k mono`"));
            placements.iter_mut().for_each(|placement| placement.time = 0);
        }
        Ok(Some(JitCode { module, placements: placements.into_iter() }))
    }

    /// Maps the code that has been made or moved by `time`.
    #[inline]
    pub fn catch_up(&mut self, time: u64, space: &mut AddressSpace) {
        while let Some(&Placement { address, size, offset, .. }) =
            self.placements.as_slice().first().filter(|next| next.time <= time)
        {
            space.map(
                address,
                size,
                Mapping { module: self.module, bias: address.wrapping_sub(offset), is_executable: true },
            );
            self.placements.next();
        }
    }
}
