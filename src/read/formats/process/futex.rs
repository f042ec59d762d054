//! Telling glibc's mutexes from the other things that threads wait on with a futex, with or without symbols.

use super::image::FutexBytes;
use super::registers::FutexCall;

const FUTEX_WAIT: u32 = 0;
const FUTEX_LOCK_PI: u32 = 6;
const FUTEX_WAIT_BITSET: u32 = 9;
const FUTEX_LOCK_PI2: u32 = 13;
/// The word of a plain mutex that has waiters.
const CONTENDED: u32 = 2;
/// Mutexes of these kinds keep their owner's id in the futex itself, below two flags.
const ROBUST_OR_INHERITING: u32 = 0x10 | 0x20;
const TID_BITS: u32 = (1 << 30) - 1;
/// The type, those two, priority protection, sharing between processes, and lock elision.
const KIND_BITS: u32 = 0x3f3;

/// The fields of `struct __pthread_mutex_s`.
pub struct Mutex {
    lock: u32,
    owner: u32,
    users: u32,
    kind: u32,
    /// Its links in its owner's list of robust mutexes are set.
    is_listed: bool,
}

impl Mutex {
    pub fn at(bytes: &FutexBytes) -> Mutex {
        let word = |index: usize| u32::from_le_bytes(bytes.as_chunks().0[index]);
        Mutex { lock: word(0), owner: word(2), users: word(3), kind: word(4), is_listed: bytes[24..] != [0; 16] }
    }

    /// `None` if these bytes are no mutex that is held, or `call` is no wait for one.
    pub fn owner(&self, call: FutexCall) -> Option<u64> {
        let is_wait = matches!(call.operation, FUTEX_WAIT | FUTEX_WAIT_BITSET);
        let is_awaited = match self.kind & ROBUST_OR_INHERITING {
            0 => is_wait && call.expected == CONTENDED && matches!(self.lock, 1 | CONTENDED) && !self.is_listed,
            _ => {
                (is_wait || matches!(call.operation, FUTEX_LOCK_PI | FUTEX_LOCK_PI2))
                    && self.lock & TID_BITS == self.owner
            }
        };
        let is_held = self.owner != 0 && self.users != 0 && self.kind & !KIND_BITS == 0;
        (is_awaited && is_held).then_some(self.owner.into())
    }
}
