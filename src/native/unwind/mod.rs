//! Finding a thread's callers from its registers and its memory.
//!
//! Each step tries framehop's short rules, then the table's full rule, and then the frame pointer.

mod full_rule;
mod no_table;
mod registers;
mod short_rules;
mod tables;

use gimli::UnwindContext;

pub use registers::{Cpu, Memory, MemoryCopy, Registers, Stop};

use super::maps::{AddressSpace, Location};
use super::modules::Modules;
use super::program::Program;
use short_rules::{Caches, ShortRules};
use tables::Tables;

#[derive(Default)]
pub struct Unwinder<'s> {
    /// By module.
    modules: Vec<Option<Box<ModuleRules<'s>>>>,
    caches: Caches,
    context: UnwindContext<usize>,
}

struct ModuleRules<'s> {
    short: Option<ShortRules<'s>>,
    tables: Tables<'s>,
}

/// The thread whose stack is wanted.
pub struct ThreadState<'a, M> {
    pub registers: &'a Registers,
    pub memory: &'a M,
    /// Damaged tables or memory can lead round in a circle.
    pub max_frames: usize,
}

/// Which registers are followed from frame to frame.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Tracking {
    Pointers,
    AllRegisters,
}

/// How a frame was left.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Transfer {
    Call,
    Signal,
}

impl<'s> Unwinder<'s> {
    /// Appends the place of each frame, innermost first, and tells why there are no more.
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
            Some(false) => Stop::NoWay,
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
        let mut registers = *thread.registers;
        let mut location = space.locate(registers.instruction(), false);
        frames.push(location);
        for _ in 1..thread.max_frames {
            let callees_stack = registers.stack();
            let transfer = match self.step(location, &mut registers, tracking, thread.memory, modules) {
                Ok(transfer) => transfer,
                Err(stop) => return stop,
            };
            if registers.instruction() == 0 && transfer == Transfer::Call {
                return Stop::Complete;
            }
            // Only a signal handler may have a stack of its own.
            if location.is_return && transfer == Transfer::Call && registers.stack() <= callees_stack {
                return Stop::NoWay;
            }
            match space.locate_code(registers.instruction(), transfer == Transfer::Call) {
                Some(caller) => location = caller,
                None => return Stop::NoWay,
            }
            frames.push(location);
        }
        Stop::NoWay
    }

    #[inline]
    fn step(
        &mut self,
        location: Location,
        registers: &mut Registers,
        tracking: Tracking,
        memory: &impl Memory,
        modules: &mut Modules<'s>,
    ) -> Result<Transfer, Stop> {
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
                return Ok(if rule.is_signal_frame { Transfer::Signal } else { Transfer::Call });
            }
        }
        step_without_table(location, Some(program), registers, memory)
    }
}

impl<'s> ModuleRules<'s> {
    #[cold]
    fn read(program: &Program<'s>, cpu: Cpu) -> Box<ModuleRules<'s>> {
        Box::new(ModuleRules { short: ShortRules::read(program, cpu), tables: Tables::read(program, cpu) })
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
        return no_table::leave_stub(registers, memory).map(|()| Transfer::Call);
    }
    if program.is_some_and(|program| no_table::is_signal_trampoline(program.code_at(offset), registers.cpu)) {
        return no_table::leave_signal_frame(registers, memory).map(|()| Transfer::Signal);
    }
    // The ABI marks the outermost frame with a frame pointer of 0.
    let may_be_outermost = location.is_return || program.is_some_and(|program| program.is_entry_code(offset));
    if may_be_outermost && registers.get(registers.cpu.frame_pointer()) == Some(0) {
        return Err(Stop::Complete);
    }
    no_table::follow_frame_pointer(registers, memory).map(|()| Transfer::Call)
}
