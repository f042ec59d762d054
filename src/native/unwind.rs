//! Finding a thread's callers from its registers and a copy of its stack, by DWARF's call frame information.

use framehop::aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64};
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{FrameAddress, Module};

use super::unwind_rules::Rules;
use super::{AddressSpace, Mapping, Modules};
use crate::io::Result;

/// Each of framehop's caches holds 509 rules, and a large program has many more call sites.
const CACHES: usize = 64;
/// User addresses have 48 bits. Pointer authentication keeps its signatures above them.
const ARM_ADDRESS_BITS: u64 = (1 << 48) - 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cpu {
    X86_64,
    Aarch64,
}

#[derive(Clone, Copy, Default)]
pub struct Registers {
    pub instruction: u64,
    pub stack: u64,
    pub frame: u64,
    /// The return address, on Arm.
    pub link: u64,
}

/// Why there are no more callers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Complete,
    /// The copy of the stack ends.
    OutOfStack,
    /// Neither the unwind tables nor a frame pointer lead on.
    NoWay,
}

pub enum Unwinder<'s> {
    X86_64(Tables<UnwinderX86_64<&'s [u8]>>),
    Aarch64(Tables<UnwinderAarch64<&'s [u8]>>),
}

impl<'s> Unwinder<'s> {
    pub fn new(cpu: Cpu) -> Unwinder<'s> {
        match cpu {
            Cpu::X86_64 => Unwinder::X86_64(Tables::new(CacheX86_64::new)),
            Cpu::Aarch64 => Unwinder::Aarch64(Tables::new(CacheAarch64::new)),
        }
    }

    /// Appends the return addresses, innermost first. `stack` starts at the stack pointer.
    pub fn callers(
        &mut self,
        registers: Registers,
        stack: &[u8],
        space: &mut AddressSpace,
        modules: &mut Modules<'s>,
        callers: &mut Vec<u64>,
    ) -> Result<Stop> {
        let walk = Walk { registers, stack, space, modules, callers };
        let Registers { instruction, stack, frame, link } = registers;
        match self {
            Unwinder::X86_64(tables) => tables.walk(UnwindRegsX86_64::new(instruction, stack, frame), walk),
            Unwinder::Aarch64(tables) => {
                let mask = PtrAuthMask::from_max_known_address(ARM_ADDRESS_BITS);
                tables.walk(UnwindRegsAarch64::new_with_ptr_auth_mask(mask, link, stack, frame), walk)
            }
        }
    }
}

struct Walk<'a, 's> {
    registers: Registers,
    stack: &'a [u8],
    space: &'a mut AddressSpace,
    modules: &'a mut Modules<'s>,
    callers: &'a mut Vec<u64>,
}

pub struct Tables<U: framehop::Unwinder> {
    /// By module.
    rules: Vec<Option<Rules<U>>>,
    /// It has no tables, and so follows the frame pointer.
    fallback: U,
    caches: Vec<Option<U::Cache>>,
    new_cache: fn() -> U::Cache,
}

impl<'s, U: framehop::Unwinder<Module = Module<&'s [u8]>> + Default> Tables<U> {
    fn new(new_cache: fn() -> U::Cache) -> Tables<U> {
        Tables { rules: Vec::new(), fallback: U::default(), caches: (0..CACHES).map(|_| None).collect(), new_cache }
    }

    fn walk(&mut self, mut state: U::UnwindRegs, walk: Walk<'_, 's>) -> Result<Stop> {
        let Walk { registers, stack, space, modules, callers } = walk;
        let mut read_stack = |address: u64| {
            let word = stack.get(address.wrapping_sub(registers.stack) as usize..).and_then(<[u8]>::first_chunk);
            word.map(|&word| u64::from_le_bytes(word)).ok_or(())
        };
        let (mut address, mut is_return) = (registers.instruction, false);
        let mut mapping = space.find(address);
        // Each call but the last has left at least its return address on the stack.
        for _ in 0..=stack.len() / 8 {
            let (unwinder, linked) = self.unwinder_for(address, is_return, mapping, modules)?;
            let unwinder = unwinder.pick(&self.rules, &self.fallback);
            let cache = self.caches[(linked >> 9) as usize % CACHES].get_or_insert_with(self.new_cache);
            let frame = match FrameAddress::from_return_address(linked) {
                Some(caller) if is_return => caller,
                _ => FrameAddress::from_instruction_pointer(linked),
            };
            address = match unwinder.unwind_frame(frame, &mut state, cache, &mut read_stack) {
                Ok(Some(0) | None) => return Ok(Stop::Complete),
                // On Arm, a caller that has saved no return address has none.
                Err(framehop::Error::DidNotAdvance) if is_return => return Ok(Stop::Complete),
                Ok(Some(caller)) => caller,
                Err(framehop::Error::CouldNotReadStack(wanted)) if is_deeper(wanted, registers.stack) => {
                    return Ok(Stop::OutOfStack);
                }
                Err(_) => return Ok(Stop::NoWay),
            };
            (mapping, is_return) = (space.find(address - 1).filter(|mapping| mapping.is_executable), true);
            if mapping.is_none() {
                return Ok(Stop::NoWay);
            }
            callers.push(address);
        }
        Ok(Stop::OutOfStack)
    }

    /// Which tables are for an address, and what the address is in them.
    fn unwinder_for(
        &mut self,
        address: u64,
        is_return: bool,
        mapping: Option<Mapping>,
        modules: &mut Modules<'s>,
    ) -> Result<(Choice, u64)> {
        let back = u64::from(is_return);
        if let Some(Mapping { module, bias, .. }) = mapping
            && let Some(program) = modules.program(module)?
            && let Some(linked) = program.address_of((address - back).wrapping_sub(bias))
        {
            let index = module.index();
            if self.rules.len() <= index {
                self.rules.resize_with(index + 1, || None);
            }
            let rules = self.rules[index].get_or_insert_with(|| Rules::read(program));
            let is_in_debug_frame = rules.in_debug_frame.find(linked).is_some();
            let choice = if is_in_debug_frame { Choice::DebugFrame(index) } else { Choice::EhFrame(index) };
            return Ok((choice, linked.wrapping_add(back)));
        }
        Ok((Choice::FramePointer, address))
    }
}

/// Whether an address may be on the same stack, and is not just a register's other use.
fn is_deeper(address: u64, stack_pointer: u64) -> bool {
    const USUAL_STACK_SIZE: u64 = 8 << 20;
    address.wrapping_sub(stack_pointer) < USUAL_STACK_SIZE
}

enum Choice {
    EhFrame(usize),
    DebugFrame(usize),
    FramePointer,
}

impl Choice {
    fn pick<'a, U>(self, rules: &'a [Option<Rules<U>>], fallback: &'a U) -> &'a U {
        match self {
            Choice::EhFrame(index) => rules[index].as_ref().map_or(fallback, |rules| &rules.eh_frame),
            Choice::DebugFrame(index) => rules[index].as_ref().map_or(fallback, |rules| &rules.debug_frame),
            Choice::FramePointer => fallback,
        }
    }
}
