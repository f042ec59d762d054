//! All the threads read: each distinct stack once, and a few words a thread.

use std::rc::Rc;

use ahash::AHashMap;

use super::{LockName, Locks, Runtime, ThreadBuilder};
use crate::profile::{FrameId, FrameMemo, Frames};
use crate::symbol::idle::Activity;

/// A thread's place in `ThreadTable::threads`.
pub type ThreadIndex = usize;

/// One frame of one stack. Its texts are in `ThreadTable::texts`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ThreadFrame {
    pub number: u32,
    pub name: FrameId,
    pub location: Option<FrameId>,
    /// 0 where it is not known, or not needed.
    pub address: u64,
}

impl std::hash::Hash for ThreadFrame {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        let location = self.location.map_or(0, FrameId::index) as u64;
        state.write_u128(u128::from(self.address) << 64 | u128::from(location << 32 | self.name.index() as u64));
    }
}

#[derive(Clone, Copy)]
pub struct Thread {
    /// Counted from 0.
    pub dump: u32,
    pub id: FrameId,
    pub name: Option<FrameId>,
    /// The system's id, as `top -H` shows it.
    pub tid: Option<u64>,
    pub stack: u32,
    pub runtime: Runtime,
    /// What the dump itself says that the thread is doing.
    stated: Option<Activity>,
}

pub(super) struct Wait {
    pub thread: ThreadIndex,
    pub lock: Option<LockName>,
    pub owner_tid: Option<u64>,
}

#[derive(Default)]
pub struct ThreadTable {
    pub texts: Frames,
    pub threads: Vec<Thread>,
    /// Keep every address, and not only those of frames with no name.
    pub(super) keeps_addresses: bool,
    /// Leaf first.
    stacks: Vec<Rc<[ThreadFrame]>>,
    stack_ids: AHashMap<Rc<[ThreadFrame]>, u32>,
    /// In thread order.
    pub(super) waits: Vec<Wait>,
    pub(super) holds: Vec<(ThreadIndex, FrameId)>,
    /// The threads of the dump being read, by id.
    current: AHashMap<FrameId, ThreadIndex>,
    ended_dumps: u32,
}

impl ThreadTable {
    pub fn keeping_addresses() -> ThreadTable {
        ThreadTable { keeps_addresses: true, ..ThreadTable::default() }
    }

    pub fn text(&self, id: FrameId) -> &[u8] {
        self.texts.name(id)
    }

    /// A thread's frames, leaf first.
    pub fn frames(&self, thread: &Thread) -> &[ThreadFrame] {
        &self.stacks[thread.stack as usize]
    }

    pub fn dumps(&self) -> u32 {
        self.threads.last().map_or(0, |last| last.dump + 1)
    }

    /// What each thread is doing. One that holds a lock which another waits for is never idle.
    pub fn activities(&self, memo: &mut FrameMemo<Activity>) -> Vec<Activity> {
        let mut of_frame = |frame: &ThreadFrame| memo.get_or(frame.name, || Activity::of(self.text(frame.name)));
        let mut of_thread = |thread: &Thread| Activity::of_stack(self.frames(thread).iter().map(&mut of_frame));
        let mut activities: Vec<Activity> =
            self.threads.iter().map(|thread| thread.stated.unwrap_or_else(|| of_thread(thread))).collect();
        for owner in Locks::of(self, |_| true).owners() {
            if activities[owner].is_idle() {
                activities[owner] = Activity::Runs;
            }
        }
        activities
    }

    /// Lets go of the threads so far, and keeps their stacks.
    pub fn forget_threads(&mut self) {
        self.threads.clear();
        self.waits.clear();
        self.holds.clear();
    }

    pub(super) fn has_in_current_dump(&self, id: FrameId) -> bool {
        self.current.contains_key(&id)
    }

    /// False if the dump had no thread.
    pub(super) fn end_dump(&mut self) -> bool {
        let had_threads = !self.current.is_empty();
        self.ended_dumps += u32::from(had_threads);
        self.current.clear();
        had_threads
    }

    pub(super) fn add(&mut self, id: FrameId, builder: &ThreadBuilder, runtime: Runtime) {
        let stack = self.stack_ids.get(&builder.frames[..]).copied().unwrap_or_else(|| {
            let (frames, id): (Rc<[ThreadFrame]>, _) = (builder.frames[..].into(), self.stacks.len() as u32);
            self.stacks.push(frames.clone());
            self.stack_ids.insert(frames, id);
            id
        });
        let thread = self.threads.len();
        if builder.waits {
            self.waits.push(Wait { thread, lock: builder.awaited, owner_tid: None });
        }
        self.holds.extend(builder.held.iter().map(|&lock| (thread, lock)));
        self.current.insert(id, thread);
        let stated = if builder.waits { Some(Activity::WaitsForLock) } else { builder.stated };
        self.threads.push(Thread {
            dump: self.ended_dumps,
            id,
            name: builder.name,
            tid: builder.tid,
            stack,
            runtime,
            stated,
        });
    }

    /// Learns that the thread `id`, if it waits for a mutex, waits for the one at `address`, which `owner_tid` holds.
    pub fn set_owner(&mut self, id: &[u8], address: &[u8], owner_tid: u64) {
        let Some(thread) = self.current.get(&self.texts.intern_exact(id)) else { return };
        let Ok(index) = self.waits.binary_search_by_key(thread, |wait| wait.thread) else { return };
        let (wait, address) = (&mut self.waits[index], self.texts.intern_exact(address));
        if wait.lock.get_or_insert(LockName { address, label: None }).address == address {
            wait.owner_tid = Some(owner_tid);
        }
    }
}
