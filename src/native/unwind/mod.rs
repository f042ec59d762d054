//! Stack unwinding, which finds a thread's callers from its registers and its memory.
//!
//! Each step tries these in order: framehop's cached rules, the full rule from the unwind table, an analysis of the
//! machine code, and the frame pointer.

mod frame_pointers;
mod machine_code;
mod registers;
mod tables;

use ahash::HashMap;
use gimli::UnwindContext;

use super::maps::{AddressSpace, Location};
use super::modules::{ModuleId, Modules};
use super::program::Program;
use super::returns::{ARM_SIGNAL_RETURN, X86_SIGNAL_RETURN, may_be_return_address};
use frame_pointers::{FramePointerUse, FramedCalls, follow_frame_pointer};
use machine_code::FrameShape;
use registers::read;
use tables::{Caches, ShortRules, Tables};

pub use registers::{Cpu, Memory, MemoryCopy, Registers, Stop};

/// The stack pointer can only move down when unwinding leaves a signal handler's own stack. More such steps than this
/// indicate a loop.
const MAX_STEPS_BACK: usize = 16;
/// A frame up to this size is searched for return addresses, and is too small to be that of a signal.
const SMALL_FRAME: u64 = 512;

#[derive(Default)]
pub struct Unwinder<'s> {
    /// Whether all of the process's mappings and memory are available, which is not so in a perf recording.
    has_whole_processes: bool,
    /// For a whole process, the stack pointer of each frame of the last stack, innermost first.
    pub stack_pointers: Vec<u64>,
    /// The frame layouts that were derived from machine code, for locations without an unwind table.
    shapes: HashMap<(ModuleId, u64), Option<(FrameShape, Certainty)>>,
    /// Indexed by `ModuleId`.
    modules: Vec<Option<Box<ModuleRules<'s>>>>,
    caches: Caches,
    framed_calls: FramedCalls,
    context: UnwindContext<usize>,
}

struct ModuleRules<'s> {
    short: Option<ShortRules<'s>>,
    tables: Tables<'s>,
    frame_pointers: FramePointerUse,
}

/// The thread whose stack is to be unwound.
pub struct ThreadState<'a, M> {
    pub registers: &'a Registers,
    pub memory: &'a M,
    /// Unwinding stops at this depth. For a whole process it continues instead, and drops frames from the middle.
    pub max_frames: usize,
}

/// Which registers are tracked from frame to frame.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Tracking {
    Pointers,
    AllRegisters,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Certainty {
    Sure,
    ToBeChecked,
}

/// How control passed from a frame to the next inner frame.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Transfer {
    Call,
    Signal,
}

impl<'s> Unwinder<'s> {
    /// Returns an unwinder for live processes and core files.
    pub fn for_whole_processes() -> Unwinder<'s> {
        Unwinder { has_whole_processes: true, ..Unwinder::default() }
    }

    /// Appends the location of each frame, innermost first, and returns the reason why unwinding stopped.
    pub fn unwind(
        &mut self,
        thread: &ThreadState<'_, impl Memory>,
        space: &mut AddressSpace,
        modules: &mut Modules<'s>,
        frames: &mut Vec<Location>,
    ) -> Stop {
        let start = frames.len();
        let mut stop = self.walk(thread, Tracking::Pointers, space, modules, frames);
        if stop == Stop::UnknownRegister {
            frames.truncate(start);
            stop = self.walk(thread, Tracking::AllRegisters, space, modules, frames);
        }
        let is_outermost = |last: &Location| modules.program(last.module?)?.is_outermost(last.instruction_offset());
        match frames.last().and_then(is_outermost) {
            Some(true) => Stop::Complete,
            Some(false) => Stop::NoUnwindRule,
            None => stop,
        }
    }

    fn walk(
        &mut self,
        thread: &ThreadState<'_, impl Memory>,
        tracking: Tracking,
        space: &mut AddressSpace,
        modules: &mut Modules<'s>,
        frames: &mut Vec<Location>,
    ) -> Stop {
        let start = frames.len();
        let mut registers = *thread.registers;
        let mut location = space.locate(registers.instruction(), false);
        let mut steps_back = 0;
        self.stack_pointers.clear();
        loop {
            frames.push(location);
            if self.has_whole_processes {
                self.stack_pointers.push(registers.stack());
            }
            if frames.len() - start >= thread.max_frames {
                if !self.has_whole_processes {
                    return Stop::NoUnwindRule;
                }
                let third = thread.max_frames / 3;
                frames.drain(start + third..start + 2 * third);
                self.stack_pointers.drain(third..2 * third);
            }
            let callees_stack = registers.stack();
            let transfer = match self.step(location, &mut registers, tracking, thread.memory, space, modules) {
                Ok(transfer) => transfer,
                Err(stop) => return stop,
            };
            if registers.instruction() == 0 && transfer == Transfer::Call {
                return Stop::Complete;
            }
            if registers.stack() <= callees_stack {
                steps_back += 1;
                // A caller's frame is above its callee's, unless the callee is a signal handler on an alternate stack.
                if location.is_return && transfer == Transfer::Call || steps_back > MAX_STEPS_BACK {
                    return Stop::NoUnwindRule;
                }
            }
            location = match space.locate_code(registers.instruction(), transfer == Transfer::Call) {
                Some(caller) => caller,
                // The signal was raised by a jump to an address without code.
                None if transfer == Transfer::Signal && self.has_whole_processes => {
                    space.locate(registers.instruction(), false)
                }
                None => return Stop::NoUnwindRule,
            };
        }
    }

    #[inline]
    fn step(
        &mut self,
        location: Location,
        registers: &mut Registers,
        tracking: Tracking,
        memory: &impl Memory,
        space: &mut AddressSpace,
        modules: &mut Modules<'s>,
    ) -> Result<Transfer, Stop> {
        let takes_short_cuts = tracking == Tracking::Pointers && !self.has_whole_processes;
        if takes_short_cuts && self.framed_calls.contains(location) && follow_frame_pointer(registers, memory).is_ok() {
            return Ok(Transfer::Call);
        }
        // After a call to an address without code, no frame has been set up yet.
        if self.has_whole_processes
            && !location.is_return
            && space.locate_code(registers.instruction(), false).is_none()
        {
            return leave_stub(registers, memory).map(|()| Transfer::Call);
        }
        let program = location.module.and_then(|module| Some((module.index(), modules.program(module)?)));
        let Some((index, program)) = program else { return step_without_table(location, None, registers, memory) };
        if let Some(linked) = program.address_of(location.instruction_offset()) {
            if self.modules.len() <= index {
                self.modules.resize_with(index + 1, || None);
            }
            let rules = self.modules[index].get_or_insert_with(|| ModuleRules::read(program, registers.cpu));
            if tracking == Tracking::Pointers
                && let Some(short) = &rules.short
                && short.step(linked, location.is_return, registers, &mut self.caches, memory).is_some()
            {
                return Ok(Transfer::Call);
            }
            if let Some(rule) = rules.tables.rule(linked, &mut self.context) {
                rule.apply(registers, location.is_return, memory)?;
                if takes_short_cuts && rule.is_frame_pointer_rule(registers.cpu) {
                    self.framed_calls.insert(location);
                }
                return Ok(if rule.is_signal_frame { Transfer::Signal } else { Transfer::Call });
            }
        }
        if self.trusts_frame_pointer(location, registers, memory, space, modules) {
            self.framed_calls.insert(location);
            return follow_frame_pointer(registers, memory).map(|()| Transfer::Call);
        }
        if let Some(caller) = self.step_by_machine_code(location, registers, memory, space, modules) {
            *registers = caller;
            return Ok(Transfer::Call);
        }
        let program = location.module.and_then(|module| modules.program(module));
        step_without_table(location, program.as_deref(), registers, memory)
    }

    fn frame_pointer_use(&mut self, module: ModuleId) -> Option<&mut FramePointerUse> {
        Some(&mut self.modules.get_mut(module.index())?.as_mut()?.frame_pointers)
    }

    /// Whether a recording's frame needs no analysis of its machine code. A dump has few frames, and all are analysed.
    fn trusts_frame_pointer(
        &mut self,
        location: Location,
        registers: &Registers,
        memory: &impl Memory,
        space: &mut AddressSpace,
        modules: &mut Modules<'s>,
    ) -> bool {
        let usage = location.module.and_then(|module| self.frame_pointer_use(module));
        if !usage.is_some_and(|usage| usage.is_proven()) || self.has_whole_processes {
            return false;
        }
        let mut holds_code = |address| memory.word(address).is_some_and(|word| space.locate_code(word, true).is_some());
        let frame = registers.stack()..registers.frame();
        if frame.end < frame.start || !holds_code(frame.end.wrapping_add(8)) {
            return false;
        }
        let is_small = frame.end - frame.start <= SMALL_FRAME;
        if location.is_return {
            let mut code = || modules.code_at(location.module?, location.offset);
            return is_small || !code().is_some_and(|code| is_signal_trampoline(code, registers.cpu));
        }
        // The innermost function may have no frame pointer yet, or none at all. Its own return address is then below the
        // frame that the register points to.
        is_small && !frame.step_by(8).any(holds_code)
    }

    /// Returns the caller's registers, if analysing the machine code yields a plausible return address.
    #[cold]
    fn step_by_machine_code(
        &mut self,
        location: Location,
        registers: &Registers,
        memory: &impl Memory,
        space: &mut AddressSpace,
        modules: &mut Modules<'s>,
    ) -> Option<Registers> {
        let module = location.module.filter(|_| registers.cpu == Cpu::X86_64)?;
        // Go code has frame pointers, and it switches stacks in ways that the analysis cannot follow.
        let program = modules.program(module).filter(|program| !program.is_go)?;
        let offset = location.offset;
        if is_signal_trampoline(program.code_at(offset), registers.cpu) {
            return None;
        }
        let mut is_new_call = false;
        let (shape, certainty) = (*self.shapes.entry((module, offset)).or_insert_with(|| {
            is_new_call = location.is_return;
            let code = program.code_at(0);
            match program
                .function_start(location.instruction_offset())
                .and_then(|start| FrameShape::from_start(code, start, offset))
            {
                Some(shape) => Some((shape, Certainty::Sure)),
                None => Some((FrameShape::from_return(code, offset)?, Certainty::ToBeChecked)),
            }
        }))?;
        let caller = shape.apply(registers, memory).ok()?;
        let place = space.locate_code(caller.instruction(), true)?;
        let is_return_address = |program: &mut Program<'_>| may_be_return_address(program, place.offset);
        // JIT code cannot be inspected, so a return into it is accepted.
        let is_sound = certainty == Certainty::Sure || modules.program(place.module?).is_none_or(is_return_address);
        if !is_sound {
            return None;
        }
        let is_framed = caller.stack() == registers.frame().wrapping_add(16);
        if is_framed && memory.word(registers.frame()) == Some(caller.frame()) {
            self.framed_calls.insert(location);
        }
        if is_new_call && let Some(usage) = self.frame_pointer_use(module) {
            usage.count_call(is_framed);
        }
        Some(caller)
    }
}

impl<'s> ModuleRules<'s> {
    #[cold]
    fn read(program: &Program<'s>, cpu: Cpu) -> Box<ModuleRules<'s>> {
        Box::new(ModuleRules {
            short: ShortRules::read(program, cpu),
            tables: Tables::read(program, cpu),
            frame_pointers: FramePointerUse::default(),
        })
    }
}

fn step_without_table(
    location: Location,
    program: Option<&Program<'_>>,
    registers: &mut Registers,
    memory: &impl Memory,
) -> Result<Transfer, Stop> {
    let offset = location.offset;
    if !location.is_return && program.is_some_and(|program| program.is_stub(offset)) {
        return leave_stub(registers, memory).map(|()| Transfer::Call);
    }
    if program.is_some_and(|program| is_signal_trampoline(program.code_at(offset), registers.cpu)) {
        return leave_signal_frame(registers, memory).map(|()| Transfer::Signal);
    }
    // The ABI marks the outermost frame with a frame pointer of 0.
    let may_be_outermost = location.is_return || program.is_some_and(|program| program.is_entry_code(offset));
    if may_be_outermost && registers.get(registers.cpu.frame_pointer()) == Some(0) {
        return Err(Stop::Complete);
    }
    follow_frame_pointer(registers, memory).map(|()| Transfer::Call)
}

/// The offset of the saved registers in `struct rt_sigframe`, from the stack pointer of the signal trampoline.
const X86_SAVED_AT: u64 = 40;
const ARM_SAVED_AT: u64 = 312;
/// The DWARF numbers of the registers in x86-64's `struct sigcontext`. On Arm they are saved in DWARF order.
const X86_SAVED: [u16; 17] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16];

/// Tells whether `code` starts with the trampoline to which a signal handler returns.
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

/// Unwinds from code that has not set up a frame, such as a PLT stub.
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
