//! A thread's general registers, in the order in which ptrace and core files give them.

use crate::native::{Cpu, Registers};

/// Where each register is in `user_regs_struct`, by its number in DWARF.
const X86_64_PLACES: [usize; 17] = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16];
const X86_64_SYSTEM_CALL: usize = 15;
const X86_64_FS_BASE: usize = 21;
/// `futex`; and `restart_syscall`, in which a wait with a time limit goes on after a stop, with its arguments in place.
const X86_64_FUTEX: [u64; 2] = [202, 219];
const AARCH64_FUTEX: [u64; 2] = [98, 128];

#[derive(Clone, Copy)]
pub struct ThreadRegisters {
    pub general: Registers,
    /// glibc keeps what it points to right above a thread's stack.
    pub thread_pointer: Option<u64>,
    /// The futex call that the thread seems to be in.
    pub futex: Option<FutexCall>,
}

#[derive(Clone, Copy)]
pub struct FutexCall {
    pub address: u64,
    /// Without its flags.
    pub operation: u32,
    pub expected: u32,
}

impl ThreadRegisters {
    /// `None` if there are too few words.
    pub fn from_words(cpu: Cpu, words: &[u64]) -> Option<ThreadRegisters> {
        let mut general = Registers::unknown(cpu);
        for number in 0..=cpu.instruction_pointer() {
            let place = if cpu == Cpu::X86_64 { X86_64_PLACES[usize::from(number)] } else { number.into() };
            general.set(number, Some(*words.get(place)?));
        }
        let (is_futex, arguments, thread_pointer) = match cpu {
            Cpu::X86_64 => {
                (X86_64_FUTEX.contains(&words[X86_64_SYSTEM_CALL]), [5, 4, 1], words.get(X86_64_FS_BASE).copied())
            }
            // The kernel has put the first argument back, so that the call can start again.
            Cpu::Aarch64 => (AARCH64_FUTEX.contains(&words[8]), [0, 1, 2], None),
        };
        let [address, operation, expected] = arguments.map(|number| general.get(number).unwrap_or(0));
        let futex = FutexCall { address, operation: operation as u32 & 0x7f, expected: expected as u32 };
        Some(ThreadRegisters { general, thread_pointer, futex: is_futex.then_some(futex) })
    }
}
