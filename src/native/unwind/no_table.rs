//! Unwinding through code that no table covers.

use super::registers::{Cpu, Memory, Registers, Stop, read};
use crate::native::returns::{ARM_SIGNAL_RETURN, X86_SIGNAL_RETURN};

/// Where the kernel has saved the registers, from the trampoline's stack pointer (`struct rt_sigframe`).
const X86_SAVED_AT: u64 = 40;
const ARM_SAVED_AT: u64 = 312;
/// DWARF's numbers for them, in the order of `struct sigcontext`. Arm's are in DWARF's order.
const X86_SAVED: [u16; 17] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16];

/// Whether this is the code to which a signal handler returns.
pub fn is_signal_trampoline(code: &[u8], cpu: Cpu) -> bool {
    code.starts_with(if cpu == Cpu::X86_64 { X86_SIGNAL_RETURN } else { ARM_SIGNAL_RETURN })
}

pub fn leave_signal_frame(registers: &mut Registers, memory: &impl Memory) -> Result<(), Stop> {
    let (offset, numbers) = match registers.cpu {
        Cpu::X86_64 => (X86_SAVED_AT, X86_SAVED.to_vec()),
        Cpu::Aarch64 => (ARM_SAVED_AT, Vec::from_iter(0..=Cpu::Aarch64.instruction_pointer())),
    };
    let start = registers.stack().wrapping_add(offset);
    for (index, number) in (0..).zip(numbers) {
        registers.set(number, Some(read(memory, start.wrapping_add(8 * index))?));
    }
    Ok(())
}

/// Leaves a stub that only jumps on, and so has made no frame.
pub fn leave_stub(registers: &mut Registers, memory: &impl Memory) -> Result<(), Stop> {
    let cpu = registers.cpu;
    let caller = match cpu {
        Cpu::X86_64 => {
            let caller = read(memory, registers.stack())?;
            registers.set(cpu.stack_pointer(), Some(registers.stack().wrapping_add(8)));
            caller
        }
        Cpu::Aarch64 => registers.get(cpu.return_address()).ok_or(Stop::UnknownRegister)?,
    };
    registers.set(cpu.instruction_pointer(), Some(cpu.without_signature(caller)));
    Ok(())
}

#[inline]
pub fn follow_frame_pointer(registers: &mut Registers, memory: &impl Memory) -> Result<(), Stop> {
    let frame = registers.get(registers.cpu.frame_pointer()).ok_or(Stop::NoWay)?;
    // Code without frame pointers keeps anything in that register.
    if frame < registers.stack() || !frame.is_multiple_of(8) {
        return Err(Stop::NoWay);
    }
    let callers_frame = read(memory, frame)?;
    let caller = read(memory, frame.wrapping_add(8))?;
    registers.return_to(caller, frame.wrapping_add(16), callers_frame);
    Ok(())
}
