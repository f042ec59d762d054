//! What a thread's registers, the process's memory and the system say about the thread's wait.

use std::collections::BTreeMap;

use ahash::HashMap;

use super::futex::{FutexMemory, RecordedHolder};
use super::image::{ProcessImage, ThreadImage};
use super::registers::{FutexOperation, FutexWait, SystemCall};
use crate::dump::{Holder, WaitKind};
use crate::symbol::is_c_library;
use crate::symbol::waits::{FrameTraits, LockKind, Role};

/// A `WaitEvidence` whose lock has no name yet.
#[derive(Default)]
pub struct Finding {
    pub kind: Option<WaitKind>,
    pub object: Option<WaitedObject>,
    pub holder: Holder,
    pub is_timed: Option<bool>,
}

pub enum WaitedObject {
    Address(u64),
    Gil(u64),
    File(Vec<u8>),
}

/// What the stack shows of the code that made a system call.
pub struct Caller<'a> {
    /// The path of the innermost frame's module.
    pub module: &'a [u8],
    /// The traits of the innermost frames, leaf first.
    pub frames: &'a [FrameTraits],
}

pub struct Examiner<'a> {
    image: &'a ProcessImage<'a>,
    is_static: bool,
    /// The threads by their ids in the process's own pid namespace.
    by_id: HashMap<u64, &'a ThreadImage>,
    by_thread_pointer: BTreeMap<u64, &'a ThreadImage>,
    /// Caches the holder for a futex address and the id in its lock. Querying the system is slow, and a lock may have
    /// thousands of waiters.
    holders: HashMap<(u64, u64), Holder>,
}

impl<'a> Examiner<'a> {
    pub fn new(image: &'a ProcessImage<'a>) -> Examiner<'a> {
        let with_pointer = |thread: &'a ThreadImage| Some((thread.registers?.thread_pointer?, thread));
        Examiner {
            image,
            is_static: !image.mappings.iter().any(|mapped| is_c_library(&mapped.module.path)),
            by_id: image.threads.iter().map(|thread| (thread.own_tid, thread)).collect(),
            by_thread_pointer: image.threads.iter().filter_map(with_pointer).collect(),
            holders: HashMap::default(),
        }
    }

    pub fn examine(&mut self, thread: &ThreadImage, call: SystemCall, caller: &Caller<'_>) -> Finding {
        let of_kind = |kind| Finding { kind: Some(kind), ..Finding::default() };
        match call {
            SystemCall::AwaitWork => of_kind(WaitKind::Work),
            SystemCall::Block => of_kind(WaitKind::Blocked),
            SystemCall::Other => of_kind(WaitKind::SystemCall),
            SystemCall::LockFile { descriptor } => {
                let Some(lock) = self.image.system.file_lock(descriptor) else { return of_kind(WaitKind::Lock) };
                let holder = lock.holder.map_or(Holder::NotStated, Holder::OtherProcess);
                Finding { object: Some(WaitedObject::File(lock.path)), holder, ..of_kind(WaitKind::Lock) }
            }
            SystemCall::FutexWait(wait) => {
                let memory = thread.futex.filter(|_| self.may_be_c_library_lock(wait, caller));
                let recognised =
                    memory.and_then(|memory| self.join(wait, &memory).or_else(|| self.lock(wait, &memory)));
                let unexplained =
                    if wait.operation == FutexOperation::LockPi { WaitKind::Lock } else { WaitKind::Blocked };
                let (kind, address, holder) = recognised.unwrap_or((unexplained, wait.address, Holder::NotStated));
                Finding {
                    object: Some(WaitedObject::Address(address)),
                    holder,
                    is_timed: Some(wait.is_timed),
                    ..of_kind(kind)
                }
            }
        }
    }

    /// Arbitrary memory can look like a lock, so it is only examined if nothing shows that the futex call came from
    /// outside the C library's locks.
    fn may_be_c_library_lock(&self, wait: FutexWait, caller: &Caller<'_>) -> bool {
        let Some(leaf) = caller.frames.first() else { return false };
        let mut roles = caller.frames.iter().take_while(|frame| frame.is_wait_code()).map(|frame| frame.role);
        let says_why = |role: &Role| !matches!(role, Role::Blocks | Role::Wrapper | Role::Unnamed | Role::Other);
        match roles.find(says_why) {
            Some(Role::RawSystemCall | Role::Sleep) => false,
            _ if !self.is_static && !is_c_library(caller.module) => false,
            Some(Role::Lock(LockKind::PthreadMutex | LockKind::OtherOfCLibrary) | Role::Join) => true,
            // A condition variable reacquires its mutex with a plain futex wait, in code that may have no symbol.
            Some(Role::Condition) => leaf.role == Role::Unnamed && wait.operation != FutexOperation::WaitBitset,
            _ => !self.is_static || leaf.role == Role::Unnamed,
        }
    }

    fn join(&self, wait: FutexWait, memory: &FutexMemory) -> Option<(WaitKind, u64, Holder)> {
        let by_value = self.by_id.get(&wait.expected.into());
        let by_place = self.by_thread_pointer.range(..=wait.address).next_back().map(|(_, thread)| thread);
        let is_joined = |thread: &&&ThreadImage| {
            memory.is_join_of(wait, thread.own_tid, thread.registers.and_then(|registers| registers.thread_pointer))
        };
        let joined = by_value.into_iter().chain(by_place).find(is_joined)?;
        Some((WaitKind::Join, wait.address, Holder::Tid(joined.tid)))
    }

    fn lock(&mut self, wait: FutexWait, memory: &FutexMemory) -> Option<(WaitKind, u64, Holder)> {
        let lock = memory.lock(wait)?;
        let holder = match lock.holder {
            RecordedHolder::Tid(id) => self.holder_with_id(id, wait.address),
            RecordedHolder::LikelyTid(id) => Holder::Tid(self.by_id.get(&id)?.tid),
            RecordedHolder::ThreadPointer(pointer) => Holder::Tid(self.by_thread_pointer.get(&pointer)?.tid),
            RecordedHolder::Readers => Holder::NotStated,
        };
        Some((WaitKind::Lock, lock.address, holder))
    }

    fn holder_with_id(&mut self, id: u64, futex: u64) -> Holder {
        let system = self.image.system;
        let waits_here = |thread: &ThreadImage| {
            thread.registers.and_then(|registers| registers.futex_wait()).is_some_and(|wait| wait.address == futex)
        };
        *self.holders.entry((futex, id)).or_insert_with(|| match self.by_id.get(&id) {
            _ if system.is_shared_with_other_namespace(futex) => Holder::NotStated,
            Some(thread) if waits_here(thread) && system.may_be_a_namesake(futex) => Holder::NotStated,
            Some(thread) => Holder::Tid(thread.tid),
            None => system.absent_holder(id, futex),
        })
    }
}
