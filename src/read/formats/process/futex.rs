//! Reading the holder of a lock from the words around its futex, as glibc and musl lay them out. This needs no symbols.

use super::registers::{FutexOperation, FutexWait};

/// The numbers of bytes that are copied before a futex and from its address on. They cover the largest lock, which is a
/// read-write lock.
pub const BYTES_BEFORE: usize = 12;
pub const BYTES_FROM: usize = 40;

/// The value of a plain lock's futex when the lock has waiters.
const CONTENDED: u32 = 2;
/// A robust or priority-inheriting mutex keeps its owner's id in the futex itself, below two flags.
const TID_BITS: u32 = (1 << 30) - 1;
const HAS_WAITERS: u32 = 1 << 31;
/// No thread's id is larger.
const PID_MAX_LIMIT: u32 = 1 << 22;

/// A copy of the memory around a futex, taken while all threads were stopped.
#[derive(Clone, Copy)]
pub struct FutexMemory {
    /// Bytes that are not mapped are zero.
    pub bytes: [u8; BYTES_BEFORE + BYTES_FROM],
}

/// A lock that was recognised, with what it records of its holder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordedLock {
    /// The address of the lock, which may be lower than that of its futex.
    pub address: u64,
    pub holder: RecordedHolder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordedHolder {
    /// An id in the holder's own pid namespace.
    Tid(u64),
    /// A thread id from a layout too small to recognise reliably. It counts only if a thread of the process has this
    /// id.
    LikelyTid(u64),
    /// A thread pointer, which also counts only if it belongs to a thread of the process.
    ThreadPointer(u64),
    Readers,
}

impl FutexMemory {
    /// Returns the 32-bit word at this byte offset from the futex.
    pub fn word(&self, offset: isize) -> u32 {
        let start = BYTES_BEFORE.saturating_add_signed(offset);
        u32::from_le_bytes(self.bytes[start..].as_chunks().0[0])
    }

    fn pointer(&self, offset: isize) -> u64 {
        u64::from(self.word(offset + 4)) << 32 | u64::from(self.word(offset))
    }

    /// Returns `None` unless the memory looks like a held lock, and `wait` is how the C library waits for such a lock.
    pub fn lock(&self, wait: FutexWait) -> Option<RecordedLock> {
        let at_futex = |holder| RecordedLock { address: wait.address, holder };
        let at_futex = self.glibc_mutex(wait).or_else(|| self.stream_lock(wait)).map(at_futex);
        at_futex.or_else(|| self.glibc_rwlock(wait)).or_else(|| self.musl_mutex(wait))
    }

    /// Recognises glibc's `struct __pthread_mutex_s`.
    fn glibc_mutex(&self, wait: FutexWait) -> Option<RecordedHolder> {
        const ROBUST_OR_INHERITING: u32 = 0x10 | 0x20;
        const PRIORITY_PROTECTED: u32 = 0x40;
        const PRIORITY_CEILING: u32 = 0xfff8_0000;
        /// The valid bits of `__kind`: the type, the three flags above, process sharing and lock elision.
        const KIND_BITS: u32 = 0x3f3;
        /// The value of `__owner` in a robust mutex whose last holder died.
        const INCONSISTENT: u32 = i32::MAX as u32;
        /// `__nusers` counts the holder and the waiters of condition variables. A stream's lock has the high half of a
        /// thread pointer in that place, which is larger than this, and whose low half may pass for a thread's id.
        const MAX_USERS: u32 = 0x4000;
        let [lock, owner, users, kind] = [0, 8, 12, 16].map(|offset| self.word(offset));
        let is_in_robust_list = self.pointer(24) != 0 || self.pointer(32) != 0;
        // A mutex uses a bitset wait only when it has a timeout, whereas condition variables always use one.
        let is_wait =
            wait.operation == FutexOperation::Wait || wait.operation == FutexOperation::WaitBitset && wait.is_timed;
        if !wait.address.is_multiple_of(8) || kind & !KIND_BITS != 0 || users > MAX_USERS {
            return None;
        }
        let holder = if kind & ROBUST_OR_INHERITING != 0 {
            let is_consistent = owner == lock & TID_BITS && users != 0 || owner == INCONSISTENT;
            ((is_wait || wait.operation == FutexOperation::LockPi) && is_consistent).then_some(lock & TID_BITS)
        } else {
            let state = if kind & PRIORITY_PROTECTED != 0 { !PRIORITY_CEILING } else { u32::MAX };
            let is_contended = wait.expected & state == CONTENDED && matches!(lock & state, 1 | CONTENDED);
            (is_wait && is_contended && users != 0 && !is_in_robust_list).then_some(owner)
        };
        as_tid(holder?).map(RecordedHolder::Tid)
    }

    /// Recognises the lock of a `FILE`, which is glibc's `_IO_lock_t` or a single word in musl.
    fn stream_lock(&self, wait: FutexWait) -> Option<RecordedHolder> {
        const MUSL_MAY_HAVE_WAITERS: u32 = 1 << 30;
        if wait.operation != FutexOperation::Wait || !wait.is_private || wait.is_timed {
            return None;
        }
        if wait.expected & MUSL_MAY_HAVE_WAITERS != 0 && wait.expected == self.word(0) {
            return as_tid(wait.expected & !MUSL_MAY_HAVE_WAITERS).map(RecordedHolder::LikelyTid);
        }
        let is_held = wait.expected == CONTENDED && matches!(self.word(0), 1 | CONTENDED) && self.pointer(8) != 0;
        (is_held && wait.address.is_multiple_of(8)).then(|| RecordedHolder::ThreadPointer(self.pointer(8)))
    }

    /// Recognises `struct __pthread_rwlock_arch_t` from glibc 2.25 on. Readers and the next writer sleep on its third
    /// word, and other writers on its fourth.
    fn glibc_rwlock(&self, wait: FutexWait) -> Option<RecordedLock> {
        const WRITE_PHASE: u32 = 1;
        const WRITE_LOCKED: u32 = 2;
        const READER_SHIFT: u32 = 3;
        const FUTEX_USED: u32 = 2;
        let start: isize = if wait.address.is_multiple_of(8) { -8 } else { -12 };
        let [state, phase_futex, writers_futex, writer] = [0, 8, 12, 24].map(|offset| self.word(start + offset));
        let is_wait = matches!(wait.operation, FutexOperation::Wait | FutexOperation::WaitBitset);
        let is_rwlock = is_wait
            && wait.expected & !1 == FUTEX_USED
            && wait.expected == self.word(0)
            && state & WRITE_LOCKED != 0
            && writers_futex & !FUTEX_USED == 1
            && phase_futex & !FUTEX_USED == state & WRITE_PHASE
            && self.pointer(start + 16) == 0;
        let holder = match state & WRITE_PHASE {
            _ if !is_rwlock => return None,
            0 if writer == 0 && state >> READER_SHIFT > 0 => RecordedHolder::Readers,
            0 => return None,
            _ => RecordedHolder::Tid(as_tid(writer)?),
        };
        Some(RecordedLock { address: wait.address.wrapping_add_signed(start as i64), holder })
    }

    /// musl's mutex starts with its type, and then has its futex and a count of waiters. A plain one records no owner.
    fn musl_mutex(&self, wait: FutexWait) -> Option<RecordedLock> {
        const KINDS_WITH_OWNER: u32 = 0xf;
        const SHARED: u32 = 0x80;
        let [kind, lock, waiters] = [-4, 0, 4].map(|offset| self.word(offset));
        let is_awaited = match wait.operation {
            FutexOperation::Wait => wait.expected == lock && waiters > 0,
            FutexOperation::LockPi => true,
            FutexOperation::WaitBitset | FutexOperation::WaitRequeuePi => false,
        };
        let has_owner = kind & KINDS_WITH_OWNER != 0 && kind & !(KINDS_WITH_OWNER | SHARED) == 0;
        if !is_awaited || !has_owner || lock & HAS_WAITERS == 0 || wait.address % 8 != 4 {
            return None;
        }
        Some(RecordedLock { address: wait.address - 4, holder: RecordedHolder::Tid(as_tid(lock & TID_BITS)?) })
    }

    /// Tells whether `wait` joins the thread with this id and thread pointer. A join's futex is in the C library's
    /// `struct pthread` for that thread. It holds the thread id up to glibc 2.42, and a state in later versions and in
    /// musl.
    pub fn is_join_of(&self, wait: FutexWait, tid: u64, thread_pointer: Option<u64>) -> bool {
        const GLIBC_RECORD_SIZE: u64 = 0x900;
        const MUSL_STATE_OFFSET: u64 = 56;
        const JOINABLE: u32 = 2;
        let offset = thread_pointer.map(|pointer| wait.address.wrapping_sub(pointer));
        let is_in_record = offset.map(|offset| offset < GLIBC_RECORD_SIZE);
        let is_joinable = wait.expected == JOINABLE;
        match wait.operation {
            _ if wait.expected != self.word(0) => false,
            FutexOperation::Wait if wait.is_private => is_joinable && offset == Some(MUSL_STATE_OFFSET),
            FutexOperation::Wait | FutexOperation::WaitBitset if !wait.is_private => {
                u64::from(wait.expected) == tid && is_in_record != Some(false)
                    || is_joinable && is_in_record == Some(true)
            }
            _ => false,
        }
    }
}

fn as_tid(word: u32) -> Option<u64> {
    (1..=PID_MAX_LIMIT).contains(&word).then_some(word.into())
}

#[cfg(test)]
mod tests {
    use super::FutexOperation::{Wait, WaitBitset};
    use super::*;

    const LOCK: u64 = 0x7000;

    /// Makes a lock from `words`, and a wait on one of those words for its current value.
    fn waiting_on(words: &[u32], index: usize, operation: FutexOperation) -> (FutexMemory, FutexWait) {
        let all = Vec::from_iter([0; 3].iter().chain(words).chain(&[0; 16]).flat_map(|word| word.to_le_bytes()));
        let bytes = *all[4 * index..].first_chunk().unwrap();
        let address = LOCK + 4 * index as u64;
        (
            FutexMemory { bytes },
            FutexWait { address, operation, is_private: true, expected: words[index], is_timed: false },
        )
    }

    #[test]
    fn each_layout_gives_its_holder_and_the_start_of_the_lock() {
        let cases: [(&[u32], usize, FutexOperation, Option<RecordedHolder>); 9] = [
            (&[2, 0, 77, 1, 0], 0, Wait, Some(RecordedHolder::Tid(77))),
            (&[2, 0, 77, 1, 0], 0, WaitBitset, None),
            (&[HAS_WAITERS | 77, 1, i32::MAX as u32, 0, 0x90], 0, Wait, Some(RecordedHolder::Tid(77))),
            (&[2, 1, 0x1234_5000, 0x7f00], 0, Wait, Some(RecordedHolder::ThreadPointer(0x7f00_1234_5000))),
            (&[11, 0, 3, 1, 0, 0, 77], 2, WaitBitset, Some(RecordedHolder::Tid(77))),
            (&[3, 0, 1, 3, 0, 0, 77], 3, WaitBitset, Some(RecordedHolder::Tid(77))),
            (&[10, 0, 2, 1, 0, 0, 0], 2, WaitBitset, Some(RecordedHolder::Readers)),
            (&[1, HAS_WAITERS | 77, 1], 1, Wait, Some(RecordedHolder::Tid(77))),
            (&[0, HAS_WAITERS | 16, 1], 1, Wait, None),
        ];
        for (words, index, operation, holder) in cases {
            let (memory, wait) = waiting_on(words, index, operation);
            assert_eq!(memory.lock(wait), holder.map(|holder| RecordedLock { address: LOCK, holder }), "{words:?}");
        }
    }

    #[test]
    fn a_join_is_known_by_the_id_or_by_the_state_in_the_threads_record() {
        let is_join = |value, thread_pointer| {
            let (memory, wait) = waiting_on(&[value], 0, WaitBitset);
            memory.is_join_of(FutexWait { is_private: false, ..wait }, 77, thread_pointer)
        };
        assert!(is_join(77, None) && is_join(77, Some(LOCK - 720)) && is_join(2, Some(LOCK - 0x610)));
        assert!(!is_join(77, Some(LOCK + 8)) && !is_join(2, None) && !is_join(2, Some(LOCK - 0x1000)));
    }
}
