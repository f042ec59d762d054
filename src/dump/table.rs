//! The table of all threads that have been read. It stores each distinct stack once, and a few words for each thread.

use std::borrow::Cow;
use std::collections::BTreeSet;

use ahash::RandomState;
use indexmap::IndexSet;

use super::{Holder, Job, WaitEvidence, WaitKind, numbered};
use crate::io::Result;
use crate::io::limits::{COUNTED_THREADS, TABLE_ENTRIES};
use crate::profile::{FrameId, Frames, Id, Interner, Memo, id_type, keys};
use crate::symbol::FrameInfo;

id_type! {
    /// A text of a dump that is not a frame, such as a thread's name, its state or a lock's address.
    pub TextId
}
id_type!(pub StackId);

/// A thread's index in `ThreadTable::threads`.
pub type ThreadIndex = usize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Runtime {
    Native,
    Java,
    Go,
    Python,
}

/// One frame of a thread's stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ThreadFrame {
    /// The function and its position, in `ThreadTable::frames`.
    pub id: FrameId,
    /// The number that the dump gives the frame, counted from the leaf.
    pub number: u32,
    /// It is 0 where the address is not known or not needed, so that stacks which differ only in it are stored once.
    pub address: u64,
}

impl ThreadFrame {
    /// Makes the only frame of a stack that has no real ones.
    pub fn placeholder(id: FrameId) -> ThreadFrame {
        ThreadFrame { id, number: 0, address: 0 }
    }
}

impl std::hash::Hash for ThreadFrame {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u128(u128::from(self.address) << 64 | self.id.index() as u128);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct LockName {
    /// The address as the dump prints it.
    pub address: TextId,
    /// The lock's variable or class.
    pub label: Option<TextId>,
}

#[derive(Clone, Copy)]
pub struct Thread {
    /// The number of the dump, counted from 0. Each process of a job has dumps of its own.
    pub dump: u32,
    /// The id that the dump prints. It is `None` in a goroutine profile, which only counts threads.
    pub id: Option<TextId>,
    pub name: Option<TextId>,
    /// The system's id, as `top -H` shows it.
    pub tid: Option<u64>,
    pub stack: StackId,
    pub runtime: Runtime,
    /// The state in the runtime's own words, such as `chan send` or `BLOCKED`.
    pub state: Option<TextId>,
    /// How long the thread has been in that state, or 0 if the dump does not say.
    pub minutes: u32,
    /// Most threads have no other evidence than this, so the table keeps the rest in a list of its own.
    pub(super) wait_kind: Option<WaitKind>,
}

#[derive(Clone, Default)]
pub struct ThreadBuilder {
    /// It is false between one thread and the next.
    pub(super) is_open: bool,
    pub(super) id: Option<TextId>,
    pub name: Option<TextId>,
    pub tid: Option<u64>,
    /// The runtime's own number for the thread, by which other threads' entries may name it.
    pub serial: Option<u64>,
    pub state: Option<TextId>,
    pub minutes: u32,
    /// The frames, leaf first.
    pub frames: Vec<ThreadFrame>,
    pub wait: WaitEvidence,
    pub held: Vec<TextId>,
    pub tags: Vec<(TextId, TextId)>,
}

/// One link of a cycle that a dump itself reports.
pub struct StatedWait {
    pub waiter: TextId,
    pub lock: Option<LockName>,
    pub holder: Option<TextId>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum DumpSource {
    #[default]
    Text,
    LiveProcess,
    Core,
}

#[derive(Default)]
pub struct ThreadTable {
    pub texts: Interner<TextId>,
    /// Its names are as the dump printed them, and not in their folded spelling.
    pub frames: Frames,
    pub threads: Vec<Thread>,
    pub job: Job,
    /// Whether to keep every address, and not only those of frames with no name.
    pub keeps_addresses: bool,
    pub keeps_modules: bool,
    /// Whether the last dump was read from text, from a live process or from a core.
    pub source: DumpSource,
    /// What the readers know to be missing from the wait graph.
    pub doubts: BTreeSet<Doubt>,
    /// The distinct stacks, each leaf first.
    stacks: IndexSet<Box<[ThreadFrame]>, RandomState>,
    /// The evidence that says more than a kind of wait, in thread order.
    pub(super) waits: Vec<(ThreadIndex, WaitEvidence)>,
    pub(super) holds: Vec<(ThreadIndex, TextId)>,
    pub(super) serials: Vec<(ThreadIndex, u64)>,
    /// The labels of the threads, in thread order.
    tags: Vec<(ThreadIndex, TextId, TextId)>,
    /// `latest` has the latest thread with each id, and `current_start` is the first thread of the dump that is being
    /// read.
    latest: Memo<TextId, u32>,
    current_start: ThreadIndex,
    ended_dumps: u32,
}

impl ThreadTable {
    pub fn text(&self, id: TextId) -> &[u8] {
        self.texts.get(id)
    }

    /// Returns a thread's frames, leaf first.
    pub fn stack(&self, thread: &Thread) -> &[ThreadFrame] {
        &self.stacks[thread.stack.index()]
    }

    pub fn name(&self, frame: &ThreadFrame) -> &[u8] {
        self.frames.name(frame.id)
    }

    /// Returns a frame's `file:line`, or whatever the dump printed in its place.
    pub fn position(&self, frame: &ThreadFrame) -> Option<Cow<'_, [u8]>> {
        self.info(frame).position()
    }

    pub fn info(&self, frame: &ThreadFrame) -> FrameInfo<'_> {
        // The name of a placeholder, such as `[hidden]`, has no parts.
        if self.frames.is_described(frame.id) { self.frames.info(frame.id) } else { FrameInfo::plain(self.name(frame)) }
    }

    /// Returns the number of dumps, which in a job is the most of any one process.
    pub fn dumps(&self) -> u32 {
        self.job.rounds()
    }

    /// Records that these ranks have output but no dump, and returns the note for that if there are any.
    pub fn note_silent_ranks(&mut self, ranks: impl Iterator<Item = u64>) -> Option<String> {
        let ranks = numbered("rank", ranks)?;
        self.doubts.insert(Doubt::MissingProcesses);
        Some(format!("there is no thread of {ranks}; a process that did not answer is often the cause of a hang"))
    }

    /// Returns a thread's labels. A thread with no name has its id as the label `thread`.
    pub fn labels(&self, index: ThreadIndex) -> Vec<(&[u8], Cow<'_, [u8]>)> {
        let thread = &self.threads[index];
        let text = |id| Cow::Borrowed(self.text(id));
        let own = [
            (keys::THREAD, thread.name.or(thread.id).map(text)),
            (keys::TID, thread.tid.map(|tid| tid.to_string().into_bytes().into())),
            (keys::STATE, thread.state.map(text)),
            (keys::RANK, self.job.key_of(thread.dump).rank.map(|rank| rank.to_string().into_bytes().into())),
        ];
        let tags = self.tags[self.tags.partition_point(|tag| tag.0 < index)..].iter().take_while(|tag| tag.0 == index);
        let tags = tags.map(|&(_, key, value)| (self.text(key), text(value)));
        tags.chain(own.into_iter().filter_map(|(key, value)| Some((key, value?)))).collect()
    }

    pub(super) fn evidence(&self, thread: ThreadIndex) -> WaitEvidence {
        let details = self.find_wait(thread).map_or(WaitEvidence::default(), |at| self.waits[at].1);
        WaitEvidence { kind: self.threads[thread].wait_kind, ..details }
    }

    fn set_evidence(&mut self, thread: ThreadIndex, evidence: WaitEvidence) {
        self.threads[thread].wait_kind = evidence.kind;
        match self.find_wait(thread) {
            Ok(at) => self.waits[at].1 = evidence,
            Err(at) => self.waits.insert(at, (thread, evidence)),
        }
    }

    /// Removes the threads so far, and keeps their stacks.
    pub fn forget_threads(&mut self) {
        for id in self.threads.drain(..).filter_map(|thread| thread.id) {
            self.latest.forget(id);
        }
        self.waits.clear();
        self.holds.clear();
        self.serials.clear();
        self.tags.clear();
        self.current_start = 0;
    }

    pub fn has_in_current_dump(&self, id: TextId) -> bool {
        self.in_current_dump(id).is_some()
    }

    pub(super) fn in_current_dump(&self, id: TextId) -> Option<ThreadIndex> {
        self.latest.get(id).map(|thread| thread as ThreadIndex).filter(|&thread| thread >= self.current_start)
    }

    /// Ends the current dump. Returns false if it had no thread.
    pub(super) fn end_dump(&mut self) -> bool {
        let had_threads = self.current_start < self.threads.len();
        self.ended_dumps += u32::from(had_threads);
        self.current_start = self.threads.len();
        had_threads
    }

    /// Adds `count` threads that are all the same.
    pub(super) fn add(&mut self, builder: &ThreadBuilder, runtime: Runtime, count: usize) -> Result<()> {
        let known = self.stacks.get_index_of(&builder.frames[..]);
        let stack = StackId::from_index(known.unwrap_or_else(|| self.stacks.insert_full(builder.frames[..].into()).0));
        let ThreadBuilder { id, name, tid, state, minutes, wait, .. } = *builder;
        let thread =
            Thread { dump: self.ended_dumps, id, name, tid, stack, runtime, state, minutes, wait_kind: wait.kind };
        if self.current_start == self.threads.len() && count > 0 {
            self.job.add_dump();
        }
        let has_details = wait != WaitEvidence { kind: wait.kind, ..WaitEvidence::default() };
        if count > 1 {
            let added = count.saturating_mul(1 + builder.tags.len());
            COUNTED_THREADS.check(added.saturating_add(self.threads.len() + self.tags.len()))?;
        }
        TABLE_ENTRIES.reserve(&mut self.threads, count)?;
        TABLE_ENTRIES.reserve(&mut self.tags, count.saturating_mul(builder.tags.len()))?;
        for index in self.threads.len()..self.threads.len() + count {
            if has_details {
                self.waits.push((index, wait));
            }
            self.holds.extend(builder.held.iter().map(|&lock| (index, lock)));
            self.serials.extend(builder.serial.map(|serial| (index, serial)));
            self.tags.extend(builder.tags.iter().map(|&(key, value)| (index, key, value)));
            if let Some(id) = id {
                self.latest.set(id, index as u32)?;
            }
            self.threads.push(thread);
        }
        Ok(())
    }

    /// Records that a thread waits for the mutex at `address`, unless its frames have named another.
    pub(super) fn set_mutex(&mut self, thread: ThreadIndex, address: TextId, holder: Holder) {
        let known = self.evidence(thread);
        let lock = known.lock.unwrap_or(LockName { address, label: None });
        if lock.address == address {
            self.set_evidence(thread, WaitEvidence { lock: Some(lock), holder, ..known });
        }
    }

    /// Adds a cycle that the current dump reports, in which each holder is also a waiter.
    pub fn add_stated_cycle(&mut self, cycle: &[StatedWait]) {
        let mut members: Vec<Option<ThreadIndex>> = Vec::new();
        for link in cycle {
            members.push(self.find_waiter(link, &members));
        }
        for (at, link) in cycle.iter().enumerate() {
            // Names may repeat, and the holder is then the next of that name.
            let mut later = (at + 1..cycle.len()).chain(0..=at);
            let holder = later.find(|&other| Some(cycle[other].waiter) == link.holder).and_then(|other| members[other]);
            let Some(waiter) = members[at] else { continue };
            let known = self.evidence(waiter);
            let holder = holder.map_or(known.holder, Holder::InReportedCycle);
            let lock = known.lock.or(link.lock);
            self.set_evidence(waiter, WaitEvidence { kind: Some(WaitKind::Lock), lock, holder, ..known });
        }
    }

    /// Returns the index of a thread's entry in `waits`, or else the index at which it belongs.
    fn find_wait(&self, thread: ThreadIndex) -> std::result::Result<usize, usize> {
        self.waits.binary_search_by_key(&thread, |&(waiter, _)| waiter)
    }

    /// Returns the thread of this name that waits for this lock, or else the last thread of this name.
    fn find_waiter(&self, link: &StatedWait, taken: &[Option<ThreadIndex>]) -> Option<ThreadIndex> {
        let address = |lock: Option<LockName>| lock.map(|lock| lock.address);
        let is_it = |&&(thread, wait): &&(ThreadIndex, WaitEvidence)| {
            self.threads[thread].id == Some(link.waiter)
                && address(wait.lock) == address(link.lock)
                && !taken.contains(&Some(thread))
        };
        let (Ok(first) | Err(first)) = self.find_wait(self.current_start);
        let exact = self.waits[first..].iter().find(is_it).map(|&(thread, _)| thread);
        exact.or_else(|| self.in_current_dump(link.waiter))
    }
}

/// A reason why there may be a deadlock that the graph does not show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    /// The runtime reports a deadlock, and does not say between which threads.
    DeadlockReported,
    /// A thread runs in a function whose name suggests a lock.
    MayBeSpinning,
    /// A lock's holder waits for another thread to end, and the dump does not say which.
    HolderJoins,
    /// Some threads were not seen at the same moment as the others.
    NotAllStopped,
    /// Native frames do not show the threads and locks of the program's runtime.
    RuntimeNotShown,
    /// Frames were not read, or have no names.
    UnreadFrames,
    MissingThreads,
    /// A process of the job could not be read, or a rank has no dump.
    MissingProcesses,
    /// Python's own locks record no owner.
    PythonLocks,
    /// A goroutine is in C code, whose frames are not shown.
    CallsIntoC,
    /// A saved report could not rule out a deadlock, or was saved without its locks.
    InSavedReport,
    VirtualThreads,
    /// A Java class is being initialised, and the dump does not say who waits for that.
    ClassInitialiser,
    /// The format shows locks, but no other waits.
    WaitsNotShown,
    /// The format shows no locks at all.
    LocksNotShown,
}
