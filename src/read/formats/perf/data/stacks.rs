//! Finds the code locations that make up a sample's stack, from its call chain, its copy of the stack or its address.

use linux_perf_data::linux_perf_event_reader::CpuMode;
use linux_perf_data::linux_perf_event_reader::constants::*;
use stackpipe_simd::prefetch;

use super::events::{RawSample, SampleLayout};
use super::losses::Truncation;
use super::unsupported;
use crate::io::Result;
use crate::native::{AddressSpace, Cpu, Location, MemoryCopy, Modules, Registers, Stop, ThreadState, Unwinder};

/// A deferred chain ends with this mark and a cookie. Its user part comes later, in a record with the same cookie.
const CONTEXT_USER_DEFERRED: u64 = -640_i64 as u64;

const USUAL_STACK_SIZE: u64 = 8 << 20;

/// Returns the cookie of the record that will have the rest of this sample's chain.
pub fn deferred_cookie(sample: &RawSample<'_>) -> Option<u64> {
    let [mark, cookie] = sample.chain.last_chunk()?.map(u64::from_le_bytes);
    (mark == CONTEXT_USER_DEFERRED).then_some(cookie)
}

/// A sample, with all that is needed to map its addresses to modules.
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
        match mode {
            CpuMode::User => self.process.locate(address, is_return),
            CpuMode::Kernel => self.kernel.locate(address, is_return),
            _ => Location { module: None, offset: address, is_return },
        }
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
    /// The locations are leaf first.
    pub locations: Vec<Location>,
    unwinder: Unwinder<'s>,
}

impl<'s> StackWalker<'s> {
    /// Sets `locations`. If outer frames are missing, returns why.
    #[inline]
    pub fn walk(&mut self, context: &mut Context<'_, 's>) -> Result<Option<Truncation>> {
        self.locations.clear();
        let sample = context.sample;
        if !context.layout.has_call_graph() {
            let mode = context.mode;
            let address = sample.address.filter(|_| !context.layout.is_tracepoint);
            self.locations.extend(address.map(|address| context.locate(address, mode, false)));
            return Ok(None);
        }
        let deferred = if deferred_cookie(sample).is_some() { 2 } else { 0 };
        let mut user_start = self.add_chain(&sample.chain[..sample.chain.len() - deferred], context);
        if !context.deferred_chain.is_empty() {
            user_start = self.add_chain(context.deferred_chain, context);
        }
        // A kernel thread has no user part, so the CPU's branch records are then another thread's.
        if sample.call_sites().len() > 0 && user_start < self.locations.len() {
            self.locations.truncate(user_start + 1);
            self.locations.extend(sample.call_sites().map(|call| context.locate(call, CpuMode::User, false)));
        } else if sample.abi != 0 && context.layout.has_stack_copy() {
            self.locations.truncate(user_start);
            let truncation = self.unwind(context)?;
            // As in perf, a truncated stack ends in an unknown frame, so that it is not taken for a complete one.
            self.locations.extend(truncation.map(|_| Location::UNKNOWN));
            return Ok(truncation);
        } else if sample.abi == PERF_SAMPLE_REGS_ABI_64 && context.cpu() == Some(Cpu::Aarch64) {
            self.add_caller_in_register(user_start, context);
        }
        Ok(None)
    }

    /// Appends a call chain, in which marks separate the kernel's addresses from the user's. Returns the index of the
    /// first user location.
    #[inline]
    fn add_chain(&mut self, mut chain: &[[u8; 8]], context: &mut Context<'_, 's>) -> usize {
        let is_mark = |word: &[u8; 8]| u64::from_le_bytes(*word) >= PERF_CONTEXT_MAX;
        let mut mode = CpuMode::User;
        let mut user_start = self.locations.len();
        loop {
            let (addresses, rest) = chain.split_at(chain.iter().position(is_mark).unwrap_or(chain.len()));
            match mode {
                _ if addresses.is_empty() => {}
                CpuMode::User => context.process.locate_chain(addresses, &mut self.locations),
                CpuMode::Kernel => context.kernel.locate_chain(addresses, &mut self.locations),
                _ => AddressSpace::default().locate_chain(addresses, &mut self.locations),
            }
            if mode != CpuMode::User && !addresses.is_empty() {
                user_start = self.locations.len();
            }
            let Some((&mark, rest)) = rest.split_first() else { return user_start };
            mode = match u64::from_le_bytes(mark) {
                PERF_CONTEXT_KERNEL => CpuMode::Kernel,
                PERF_CONTEXT_USER => CpuMode::User,
                _ => CpuMode::Unknown,
            };
            chain = rest;
        }
    }

    fn unwind(&mut self, context: &mut Context<'_, 's>) -> Result<Option<Truncation>> {
        let cpu = match (context.cpu(), context.sample.abi) {
            (Some(cpu), PERF_SAMPLE_REGS_ABI_32 | PERF_SAMPLE_REGS_ABI_64) => cpu,
            (Some(_), _) => return Err(unsupported("DWARF stacks that come with vector registers")),
            (None, _) => return Err(unsupported("DWARF stacks of any CPU but x86-64 and AArch64")),
        };
        let sample = context.sample;
        let registers = context.layout.registers(sample, cpu);
        // Each call has left its return address on the stack, but for one in a register and one beyond the copy.
        let max_frames = if sample.abi == PERF_SAMPLE_REGS_ABI_32 { 1 } else { sample.stack.len() / 8 + 3 };
        Ok(match self.add_user_frames(&registers, max_frames, context) {
            Stop::Complete => None,
            _ if sample.stack.is_empty() => Some(Truncation::NoCopy),
            Stop::Unreadable(address) if address.wrapping_sub(registers.stack()) < USUAL_STACK_SIZE => {
                Some(if sample.is_stack_full { Truncation::CopyTooShort } else { Truncation::NoCopy })
            }
            _ => Some(Truncation::NoUnwindInfo),
        })
    }

    fn add_user_frames(&mut self, registers: &Registers, max_frames: usize, context: &mut Context<'_, 's>) -> Stop {
        // The copy is not in the CPU's cache, and each frame would wait for its own line of it.
        context.sample.stack.iter().step_by(64).for_each(|byte| prefetch(Some(byte)));
        let memory = &MemoryCopy { start: registers.stack(), bytes: context.sample.stack };
        let thread = ThreadState { registers, memory, max_frames };
        self.unwinder.unwind(&thread, context.process, context.modules, &mut self.locations)
    }

    /// On Arm, a function that calls no other leaves its caller in a register, and so out of the chain.
    fn add_caller_in_register(&mut self, user_start: usize, context: &mut Context<'_, 's>) {
        let words = context.sample.chain.iter().map(|&word| u64::from_le_bytes(word));
        let Some(instruction) = words.skip_while(|&word| word != PERF_CONTEXT_USER).nth(1) else { return };
        let mut registers = context.layout.registers(context.sample, Cpu::Aarch64);
        registers.set(Cpu::Aarch64.instruction_pointer(), Some(instruction));
        // perf records only the link register, and a leaf's rule needs no true stack pointer.
        registers.set(Cpu::Aarch64.stack_pointer(), Some(registers.stack()));
        let length = self.locations.len();
        self.add_user_frames(&registers, 2, context);
        let caller = self.locations.drain(length..).nth(1);
        if let Some(caller) = caller.filter(|caller| self.locations.get(user_start + 1) != Some(caller))
            && user_start < length
        {
            self.locations.insert(user_start + 1, caller);
        }
    }
}
