//! The places in code that make up a sample's stack: from its call chain, its copy of the stack, or its address.

use linux_perf_data::linux_perf_event_reader::CpuMode;
use linux_perf_data::linux_perf_event_reader::constants::*;

use super::frames::Location;
use super::sample::{RawSample, SampleLayout};
use super::unsupported;
use crate::io::Result;
use crate::native::{AddressSpace, Cpu, Modules, Registers, Stop, Unwinder};

/// The chain ends with this and a number. Its user part comes later, in a record with the same number.
const CONTEXT_USER_DEFERRED: u64 = -640_i64 as u64;

/// The number of the record that will have the rest of this sample's chain.
pub fn deferred_cookie(sample: &RawSample<'_>) -> Option<u64> {
    let [mark, cookie] = sample.chain.last_chunk()?.map(u64::from_le_bytes);
    (mark == CONTEXT_USER_DEFERRED).then_some(cookie)
}

/// A sample, with what is needed to place its addresses.
pub struct Context<'a, 's> {
    pub sample: &'a RawSample<'a>,
    pub layout: &'a SampleLayout,
    pub mode: CpuMode,
    pub deferred_chain: &'a [[u8; 8]],
    pub architecture: &'a [u8],
    pub process: &'a mut AddressSpace,
    pub kernel: &'a mut AddressSpace,
    pub modules: &'a mut Modules<'s>,
}

impl Context<'_, '_> {
    #[inline]
    fn locate(&mut self, address: u64, mode: CpuMode, is_return: bool) -> Location {
        let inside = address.wrapping_sub(is_return.into());
        let mapping = match mode {
            CpuMode::User => self.process.find(inside),
            CpuMode::Kernel => self.kernel.find(inside),
            _ => None,
        };
        let offset = address.wrapping_sub(mapping.map_or(0, |mapping| mapping.bias));
        Location { module: mapping.map(|mapping| mapping.module), offset, is_return }
    }

    fn cpu(&self) -> Option<Cpu> {
        match self.architecture {
            b"x86_64" => Some(Cpu::X86_64),
            b"aarch64" | b"arm64" => Some(Cpu::Aarch64),
            b"" => self.layout.cpu_by_registers(),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct StackWalker<'s> {
    /// Leaf first.
    pub locations: Vec<Location>,
    unwinder: Option<Unwinder<'s>>,
    callers: Vec<u64>,
}

impl<'s> StackWalker<'s> {
    #[inline]
    pub fn walk(&mut self, context: &mut Context<'_, 's>) -> Result<Stop> {
        self.locations.clear();
        let sample = context.sample;
        if !context.layout.has_call_graph() {
            let (mode, address) = (context.mode, sample.address.filter(|_| !context.layout.is_tracepoint));
            self.locations.extend(address.map(|address| context.locate(address, mode, false)));
            return Ok(Stop::Complete);
        }
        let deferred = if deferred_cookie(sample).is_some() { 2 } else { 0 };
        let mut user_start = self.add_chain(&sample.chain[..sample.chain.len() - deferred], context);
        if !context.deferred_chain.is_empty() {
            user_start = self.add_chain(context.deferred_chain, context);
        }
        if sample.call_sites().len() > 0 {
            self.locations.truncate(user_start + 1);
            self.locations.extend(sample.call_sites().map(|call| context.locate(call, CpuMode::User, false)));
        } else if sample.abi != 0 && context.layout.has_stack_copy() {
            self.locations.truncate(user_start);
            let stop = self.unwind(context)?;
            // As in perf, a stack that stops early does not pass for a whole one.
            self.locations.extend((stop != Stop::Complete).then_some(Location::UNKNOWN));
            return Ok(stop);
        } else if sample.abi == PERF_SAMPLE_REGS_ABI_64 && context.cpu() == Some(Cpu::Aarch64) {
            self.add_caller_in_register(user_start, context)?;
        }
        Ok(Stop::Complete)
    }

    /// Marks in the chain say whose the addresses after them are. Gives where the user's start.
    #[inline]
    fn add_chain(&mut self, chain: &[[u8; 8]], context: &mut Context<'_, 's>) -> usize {
        let (mut mode, mut is_return, mut user_start) = (CpuMode::User, false, self.locations.len());
        for address in chain.iter().map(|&word| u64::from_le_bytes(word)) {
            if address >= PERF_CONTEXT_MAX {
                is_return = false;
                mode = match address {
                    PERF_CONTEXT_KERNEL => CpuMode::Kernel,
                    PERF_CONTEXT_USER => CpuMode::User,
                    _ => CpuMode::Unknown,
                };
                continue;
            }
            self.locations.push(context.locate(address, mode, is_return));
            is_return = true;
            if mode != CpuMode::User {
                user_start = self.locations.len();
            }
        }
        user_start
    }

    fn unwind(&mut self, context: &mut Context<'_, 's>) -> Result<Stop> {
        let cpu = match (context.cpu(), context.sample.abi) {
            (Some(cpu), PERF_SAMPLE_REGS_ABI_32 | PERF_SAMPLE_REGS_ABI_64) => cpu,
            (Some(_), _) => return Err(unsupported("DWARF stacks that come with vector registers")),
            (None, _) => return Err(unsupported("DWARF stacks of any CPU but x86-64 and AArch64")),
        };
        let registers = context.layout.registers(context.sample, cpu);
        self.locations.push(context.locate(registers.instruction, CpuMode::User, false));
        if context.sample.abi == PERF_SAMPLE_REGS_ABI_32 || context.sample.stack.is_empty() {
            return Ok(Stop::NoWay);
        }
        let stop = self.find_callers(cpu, registers, context)?;
        self.locations.extend(self.callers.iter().map(|&caller| context.locate(caller, CpuMode::User, true)));
        Ok(stop)
    }

    fn find_callers(&mut self, cpu: Cpu, registers: Registers, context: &mut Context<'_, 's>) -> Result<Stop> {
        self.callers.clear();
        let unwinder = self.unwinder.get_or_insert_with(|| Unwinder::new(cpu));
        unwinder.callers(registers, context.sample.stack, context.process, context.modules, &mut self.callers)
    }

    /// On Arm, a function that calls no other leaves its caller in a register, and so out of the chain.
    fn add_caller_in_register(&mut self, user_start: usize, context: &mut Context<'_, 's>) -> Result<()> {
        let mut words = context.sample.chain.iter().map(|&word| u64::from_le_bytes(word));
        let Some(instruction) = words.by_ref().skip_while(|&word| word != PERF_CONTEXT_USER).nth(1) else {
            return Ok(());
        };
        let registers = Registers { instruction, ..context.layout.registers(context.sample, Cpu::Aarch64) };
        self.find_callers(Cpu::Aarch64, registers, context)?;
        if let Some(&caller) = self.callers.first().filter(|&&caller| words.next() != Some(caller))
            && user_start < self.locations.len()
        {
            self.locations.insert(user_start + 1, context.locate(caller, CpuMode::User, true));
        }
        Ok(())
    }
}
