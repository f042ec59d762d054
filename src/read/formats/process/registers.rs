//! A thread's general registers, in the order in which ptrace and core files give them, and the system call that they
//! show it to be in.

use crate::native::{Cpu, Registers};

/// The index of each register in `user_regs_struct`, by its DWARF number.
const X86_64_PLACES: [usize; 17] = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16];
const X86_64_RESULT: usize = 10;
const X86_64_SYSTEM_CALL: usize = 15;
const X86_64_FS_BASE: usize = 21;
/// DWARF's numbers for the registers of the first four arguments.
const X86_64_ARGUMENTS: [u16; 4] = [5, 4, 1, 10];
const AARCH64_ARGUMENTS: [u16; 4] = [0, 1, 2, 3];
const AARCH64_SYSTEM_CALL: usize = 8;

/// The numbers of the system calls that matter here, on one kind of processor.
struct CallNumbers {
    futex: u64,
    /// A sleep, a poll or a timed futex wait continues in this call after a stop, with its original arguments still in
    /// place.
    restart_syscall: u64,
    flock: u64,
    fcntl: u64,
    sched_yield: u64,
    /// The calls that sleep, poll, accept, or wait for a signal, a child, a message or a completion.
    awaiting_work: &'static [u64],
    /// The calls for System V semaphores, sending to a message queue, and the newer futex interface.
    blocking: &'static [u64],
}

const X86_64_CALLS: CallNumbers = CallNumbers {
    futex: 202,
    restart_syscall: 219,
    flock: 73,
    fcntl: 72,
    sched_yield: 24,
    awaiting_work: &[7, 23, 34, 35, 43, 61, 70, 128, 130, 208, 230, 232, 243, 247, 270, 271, 281, 288, 333, 426, 441],
    blocking: &[65, 69, 220, 242, 449, 455],
};

const AARCH64_CALLS: CallNumbers = CallNumbers {
    futex: 98,
    restart_syscall: 128,
    flock: 32,
    fcntl: 25,
    sched_yield: 124,
    awaiting_work: &[4, 22, 72, 73, 95, 101, 115, 133, 137, 183, 188, 202, 242, 260, 292, 426, 441],
    blocking: &[182, 189, 192, 193, 449, 455],
};

const F_SETLKW: u32 = 7;
const F_OFD_SETLKW: u32 = 38;
const FUTEX_PRIVATE_FLAG: u32 = 128;
const FUTEX_CLOCK_REALTIME: u32 = 256;
/// The return values of a call that was interrupted by a stop: `EINTR`, and the kernel's four internal restart codes.
const INTERRUPTED: [i64; 5] = [-4, -512, -513, -514, -516];
const TIMED_OUT: i64 = -110;
/// Nothing is ever mapped in the first page.
const LOWEST_ADDRESS: u64 = 4096;

#[derive(Clone, Copy)]
pub struct ThreadRegisters {
    pub general: Registers,
    /// On x86-64, this points to the C library's `struct pthread`, which is directly above the thread's stack.
    pub thread_pointer: Option<u64>,
    /// On AArch64, the registers do not show whether the thread is in a system call at all, so its code must confirm
    /// this.
    pub call: Option<SystemCall>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SystemCall {
    FutexWait(FutexWait),
    LockFile {
        descriptor: i32,
    },
    AwaitWork,
    Block,
    /// Any other call, such as a read or a write.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FutexWait {
    pub address: u64,
    pub operation: FutexOperation,
    pub is_private: bool,
    /// The value that the futex had when the thread went to sleep.
    pub expected: u32,
    pub is_timed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FutexOperation {
    Wait,
    WaitBitset,
    /// Takes a priority-inheriting lock.
    LockPi,
    /// Waits on a condition variable whose mutex is priority-inheriting.
    WaitRequeuePi,
}

impl ThreadRegisters {
    /// Returns `None` if there are too few words.
    pub fn from_words(cpu: Cpu, words: &[u64]) -> Option<ThreadRegisters> {
        let mut general = Registers::unknown(cpu);
        for number in 0..=cpu.instruction_pointer() {
            let place = if cpu == Cpu::X86_64 { X86_64_PLACES[usize::from(number)] } else { number.into() };
            general.set(number, Some(*words.get(place)?));
        }
        let arguments = |numbers: [u16; 4]| numbers.map(|number| general.get(number).unwrap_or(0));
        let (call, thread_pointer) = match cpu {
            Cpu::X86_64 => {
                let call = x86_64_call(words[X86_64_SYSTEM_CALL], words[X86_64_RESULT], arguments(X86_64_ARGUMENTS));
                (call, words.get(X86_64_FS_BASE).copied())
            }
            // The kernel has restored the first argument, so that the call can be restarted.
            Cpu::Aarch64 => (AARCH64_CALLS.classify(words[AARCH64_SYSTEM_CALL], arguments(AARCH64_ARGUMENTS)), None),
        };
        Some(ThreadRegisters { general, thread_pointer, call })
    }

    pub fn futex_wait(&self) -> Option<FutexWait> {
        if let Some(SystemCall::FutexWait(wait)) = self.call { Some(wait) } else { None }
    }
}

fn x86_64_call(number: u64, result: u64, arguments: [u64; 4]) -> Option<SystemCall> {
    // The number is -1 for a thread that was stopped in its own code.
    if number.cast_signed() < 0 {
        return None;
    }
    let call = X86_64_CALLS.classify(number, arguments)?;
    // After an earlier stop, the kernel may already have set up the registers to restart the call.
    let goes_on =
        INTERRUPTED.contains(&result.cast_signed()) || [number, X86_64_CALLS.restart_syscall].contains(&result);
    // A thread whose time has run out has not been woken. One that waits for the GIL does that every 5 ms, and tries again.
    let has_been_woken = matches!(call, SystemCall::FutexWait(_) | SystemCall::LockFile { .. })
        && !goes_on
        && result.cast_signed() != TIMED_OUT;
    (!has_been_woken).then_some(call)
}

impl CallNumbers {
    /// Returns `None` for `sched_yield`, which a spinning thread calls.
    fn classify(&self, number: u64, arguments: [u64; 4]) -> Option<SystemCall> {
        let waits_for_range = number == self.fcntl && [F_SETLKW, F_OFD_SETLKW].contains(&(arguments[1] as u32));
        Some(if number == self.futex {
            FutexWait::from_arguments(arguments).map_or(SystemCall::Other, SystemCall::FutexWait)
        } else if number == self.restart_syscall {
            // The arguments of a sleep or a poll are very unlikely to be valid futex arguments.
            let wait = FutexWait::from_arguments(arguments).filter(|wait| {
                let is_plain = matches!(wait.operation, FutexOperation::Wait | FutexOperation::WaitBitset);
                is_plain && wait.address >= LOWEST_ADDRESS && arguments[3] >= LOWEST_ADDRESS
            });
            wait.map_or(SystemCall::AwaitWork, SystemCall::FutexWait)
        } else if number == self.flock || waits_for_range {
            SystemCall::LockFile { descriptor: arguments[0] as i32 }
        } else if self.awaiting_work.contains(&number) {
            SystemCall::AwaitWork
        } else if self.blocking.contains(&number) {
            SystemCall::Block
        } else if number == self.sched_yield {
            return None;
        } else {
            SystemCall::Other
        })
    }
}

impl FutexWait {
    /// Returns `None` for a futex operation that does not wait, such as a wake-up.
    fn from_arguments([address, flags, expected, timeout]: [u64; 4]) -> Option<FutexWait> {
        let flags = flags as u32;
        let operation = match flags & !(FUTEX_PRIVATE_FLAG | FUTEX_CLOCK_REALTIME) {
            0 => FutexOperation::Wait,
            9 => FutexOperation::WaitBitset,
            6 | 13 => FutexOperation::LockPi,
            11 => FutexOperation::WaitRequeuePi,
            _ => return None,
        };
        let is_private = flags & FUTEX_PRIVATE_FLAG != 0;
        Some(FutexWait { address, operation, is_private, expected: expected as u32, is_timed: timeout != 0 })
    }
}
