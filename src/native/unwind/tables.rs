//! One module's unwind tables, `.eh_frame` and `.debug_frame`. A program may have both, each for part of its code. They
//! are looked up by link-time address, so that all processes can share them.
//!
//! `ShortRules` is the fast path. It uses framehop's cached rules, which track only the stack pointer and the frame
//! pointer. When framehop has no rule or cannot express one, it silently guesses, so a step that looks like a guess is
//! rejected.
//!
//! `FullRule` then evaluates the table's row in full, with all registers and with DWARF expressions.

use std::collections::hash_map::Entry;

use ahash::HashMap;
use framehop::aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64};
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, FrameAddress, Module, Unwinder};
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, Encoding, EndianSlice, EvaluationResult,
    FrameDescriptionEntry, LittleEndian, Location, ParsedEhFrameHdr, Register, RegisterRule, UnwindContext,
    UnwindExpression, UnwindSection, Value, Vendor,
};

use super::registers::{ARM_ADDRESS_BITS, Cpu, Memory, Registers, Stop, read};
use crate::native::maps::RangeIndex;
use crate::native::program::Program;

type Bytes<'s> = EndianSlice<'s, LittleEndian>;

pub struct Tables<'s> {
    bases: BaseAddresses,
    eh_frame: EhFrame<Bytes<'s>>,
    eh_frame_index: EhFrameIndex<'s>,
    debug_frame: DebugFrame<Bytes<'s>>,
    debug_frame_index: RangeIndex<usize>,
    /// The rule for each address that has been looked up, or `None` if no table covers the address.
    rules: HashMap<u64, Option<Box<FullRule<'s>>>>,
}

enum EhFrameIndex<'s> {
    /// The index that the linker wrote to `.eh_frame_hdr`.
    Header(ParsedEhFrameHdr<Bytes<'s>>),
    /// An index built here, since static programs often lack `.eh_frame_hdr`.
    Built(RangeIndex<usize>),
}

impl<'s> Tables<'s> {
    pub fn read(program: &Program<'s>, cpu: Cpu) -> Tables<'s> {
        let elf = &program.elf;
        let start_of = |name| elf.section_addresses(name).map_or(0, |addresses| addresses.start);
        let bases = BaseAddresses::default()
            .set_eh_frame(start_of(".eh_frame"))
            .set_eh_frame_hdr(start_of(".eh_frame_hdr"))
            .set_text(start_of(".text"))
            .set_got(start_of(".got"));
        let vendor = if cpu == Cpu::Aarch64 { Vendor::AArch64 } else { Vendor::Default };

        let mut eh_frame = EhFrame::new(elf.section(".eh_frame").unwrap_or_default(), LittleEndian);
        eh_frame.set_vendor(vendor);
        let header = EhFrameHdr::new(elf.section(".eh_frame_hdr").unwrap_or_default(), LittleEndian);
        let eh_frame_index = match header.parse(&bases, 8) {
            Ok(header) if header.table().is_some() => EhFrameIndex::Header(header),
            _ => EhFrameIndex::Built(index_of(&eh_frame, &bases)),
        };

        let bytes = elf.section(".debug_frame").or_else(|| program.debug_elf().section(".debug_frame"));
        let mut debug_frame = DebugFrame::new(bytes.unwrap_or_default(), LittleEndian);
        debug_frame.set_vendor(vendor);
        let debug_frame_index = index_of(&debug_frame, &bases);
        Tables { bases, eh_frame, eh_frame_index, debug_frame, debug_frame_index, rules: HashMap::default() }
    }

    #[inline]
    pub fn rule(&mut self, address: u64, context: &mut UnwindContext<usize>) -> Option<&FullRule<'s>> {
        let Tables { bases, eh_frame, eh_frame_index, debug_frame, debug_frame_index, rules } = self;
        let vacancy = match rules.entry(address) {
            Entry::Occupied(known) => return known.into_mut().as_deref(),
            Entry::Vacant(vacancy) => vacancy,
        };
        let in_eh_frame = match eh_frame_index {
            EhFrameIndex::Header(header) => {
                let table = header.table();
                table.and_then(|table| table.fde_for_address(eh_frame, bases, address, EhFrame::cie_from_offset).ok())
            }
            EhFrameIndex::Built(index) => indexed_entry(eh_frame, bases, index, address),
        };
        let rule = match in_eh_frame {
            Some(entry) => rule_in(eh_frame, bases, &entry, address, context),
            None => indexed_entry(debug_frame, bases, debug_frame_index, address)
                .and_then(|entry| rule_in(debug_frame, bases, &entry, address, context)),
        };
        vacancy.insert(rule.map(Box::new)).as_deref()
    }
}

fn index_of<'s, S: UnwindSection<Bytes<'s>>>(section: &S, bases: &BaseAddresses) -> RangeIndex<usize> {
    let mut entries = section.entries(bases);
    let mut ranges = Vec::new();
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(entry) = entry
            && let Ok(entry) = entry.parse(S::cie_from_offset)
        {
            ranges.push((entry.initial_address()..entry.end_address(), entry.offset()));
        }
    }
    RangeIndex::of_code(ranges)
}

fn indexed_entry<'s, S: UnwindSection<Bytes<'s>>>(
    section: &S,
    bases: &BaseAddresses,
    index: &RangeIndex<usize>,
    address: u64,
) -> Option<FrameDescriptionEntry<Bytes<'s>>> {
    section.fde_from_offset(bases, index.find(address)?.into(), S::cie_from_offset).ok()
}

fn rule_in<'s, S: UnwindSection<Bytes<'s>>>(
    section: &S,
    bases: &BaseAddresses,
    entry: &FrameDescriptionEntry<Bytes<'s>>,
    address: u64,
    context: &mut UnwindContext<usize>,
) -> Option<FullRule<'s>> {
    let row = entry.unwind_info_for_address(section, bases, context, address).ok()?;
    Some(FullRule {
        cfa: row.cfa().clone(),
        registers: row.registers().cloned().collect(),
        return_address: entry.cie().return_address_register(),
        is_signal_frame: entry.is_signal_trampoline(),
        section: section.section().slice(),
        encoding: entry.cie().encoding(),
    })
}

/// The number of framehop caches. Each holds only 509 rules, and a large program has many more call sites.
const CACHES: usize = 128;

pub enum ShortRules<'s> {
    X86_64(UnwinderX86_64<&'s [u8]>),
    Aarch64(UnwinderAarch64<&'s [u8]>),
}

/// framehop's rule caches, which all modules share.
pub struct Caches {
    x86_64: [Option<CacheX86_64>; CACHES],
    aarch64: [Option<CacheAarch64>; CACHES],
}

impl Default for Caches {
    fn default() -> Caches {
        Caches { x86_64: [const { None }; CACHES], aarch64: [const { None }; CACHES] }
    }
}

impl<'s> ShortRules<'s> {
    /// Returns `None` for a module without `.eh_frame_hdr`, whose tables framehop would have to index first.
    pub fn read(program: &Program<'s>, cpu: Cpu) -> Option<ShortRules<'s>> {
        let elf = &program.elf;
        let base = program.lowest_address();
        let sections = ExplicitModuleSectionInfo {
            base_svma: base,
            text_svma: elf.section_addresses(".text"),
            got_svma: elf.section_addresses(".got"),
            eh_frame: Some(elf.section(".eh_frame")?),
            eh_frame_svma: elf.section_addresses(".eh_frame"),
            eh_frame_hdr: Some(elf.section(".eh_frame_hdr")?),
            eh_frame_hdr_svma: elf.section_addresses(".eh_frame_hdr"),
            ..ExplicitModuleSectionInfo::default()
        };
        let module = Module::new(String::new(), base..u64::MAX, base, sections);
        Some(match cpu {
            Cpu::X86_64 => ShortRules::X86_64(unwinder_of(module)),
            Cpu::Aarch64 => ShortRules::Aarch64(unwinder_of(module)),
        })
    }

    /// Moves `registers` to the caller, unless the result may be a guess. `linked` is the link-time address to look up.
    #[inline]
    pub fn step(
        &self,
        linked: u64,
        has_called: bool,
        registers: &mut Registers,
        caches: &mut Caches,
        memory: &impl Memory,
    ) -> Option<()> {
        let address = match has_called {
            true => FrameAddress::from_return_address(linked.checked_add(1)?)?,
            false => FrameAddress::from_instruction_pointer(linked),
        };
        let cache = (linked >> 9) as usize % CACHES;
        let read = &mut |address| memory.word(address).ok_or(());
        let (caller, stack, frame, bare_frame_size) = match self {
            ShortRules::X86_64(unwinder) => {
                let mut state = UnwindRegsX86_64::new(registers.instruction(), registers.stack(), registers.frame());
                let cache = caches.x86_64[cache].get_or_insert_with(CacheX86_64::new);
                (unwinder.unwind_frame(address, &mut state, cache, read).ok()??, state.sp(), state.bp(), 8)
            }
            ShortRules::Aarch64(unwinder) => {
                let mask = PtrAuthMask::from_max_known_address(ARM_ADDRESS_BITS);
                let link = registers.get(Cpu::Aarch64.return_address()).unwrap_or(0);
                let mut state =
                    UnwindRegsAarch64::new_with_ptr_auth_mask(mask, link, registers.stack(), registers.frame());
                let cache = caches.aarch64[cache].get_or_insert_with(CacheAarch64::new);
                (unwinder.unwind_frame(address, &mut state, cache, read).ok()??, state.sp(), state.fp(), 0)
            }
        };
        let follows_frame_pointer = stack == registers.frame().wrapping_add(16);
        let assumes_no_frame = stack == registers.stack().wrapping_add(bare_frame_size);
        if follows_frame_pointer || assumes_no_frame {
            return None;
        }
        registers.return_to(caller, stack, frame);
        Some(())
    }
}

fn unwinder_of<U: Unwinder + Default>(module: U::Module) -> U {
    let mut unwinder = U::default();
    unwinder.add_module(module);
    unwinder
}

/// The limit on the operations of one DWARF expression, since an expression can loop.
const MAX_OPERATIONS: u32 = 1000;

pub struct FullRule<'s> {
    /// The canonical frame address: the stack pointer before the call.
    pub cfa: CfaRule<usize>,
    pub registers: Box<[(Register, RegisterRule<usize>)]>,
    pub return_address: Register,
    /// Whether the next outer frame was interrupted by a signal, instead of making a call.
    pub is_signal_frame: bool,
    /// The bytes of the unwind section, which the expressions point into.
    pub section: &'s [u8],
    pub encoding: Encoding,
}

impl FullRule<'_> {
    /// Whether the rule finds the caller just as the chain of frame pointers does.
    pub fn is_frame_pointer_rule(&self, cpu: Cpu) -> bool {
        let frame_pointer = Register(cpu.frame_pointer());
        let is_saved_at = |register, offset| self.registers.contains(&(register, RegisterRule::Offset(offset)));
        self.cfa == CfaRule::RegisterAndOffset { register: frame_pointer, offset: 16 }
            && is_saved_at(self.return_address, -8)
            && is_saved_at(frame_pointer, -16)
            && !self.is_signal_frame
    }

    /// Moves `registers` to the caller. `has_called` is false for the innermost frame, and for an interrupted one.
    pub fn apply(&self, registers: &mut Registers, has_called: bool, memory: &impl Memory) -> Result<(), Stop> {
        let cpu = registers.cpu;
        match self.registers.iter().find(|(register, _)| *register == self.return_address).map(|(_, rule)| rule) {
            Some(RegisterRule::Undefined) => return Err(Stop::Complete),
            // On Arm, the return address stays in the link register until the function makes a call of its own.
            None | Some(RegisterRule::SameValue) if has_called || cpu == Cpu::X86_64 => return Err(Stop::Complete),
            _ => {}
        }
        let callee = *registers;
        let cfa = match self.cfa {
            CfaRule::RegisterAndOffset { register, offset } => value_of(&callee, register)?.wrapping_add_signed(offset),
            CfaRule::Expression(expression) => self.evaluate(expression, None, &callee, memory)?,
        };
        registers.set(cpu.stack_pointer(), Some(cfa));
        for (register, rule) in &self.registers {
            match self.restore(*register, rule, cfa, &callee, memory) {
                Ok(value) => registers.set(register.0, Some(value)),
                Err(stop) if *register == self.return_address => return Err(stop),
                // A function that is about to return has already popped this register, which its table need not
                // reflect.
                Err(Stop::Unreadable(address)) if address < callee.stack() => {}
                Err(_) => registers.set(register.0, None),
            }
        }
        let caller = value_of(registers, self.return_address)?;
        registers.set(cpu.instruction_pointer(), Some(cpu.without_signature(caller)));
        Ok(())
    }

    #[inline]
    fn restore(
        &self,
        register: Register,
        rule: &RegisterRule<usize>,
        cfa: u64,
        callee: &Registers,
        memory: &impl Memory,
    ) -> Result<u64, Stop> {
        match *rule {
            RegisterRule::Offset(offset) => read(memory, cfa.wrapping_add_signed(offset)),
            RegisterRule::ValOffset(offset) => Ok(cfa.wrapping_add_signed(offset)),
            RegisterRule::SameValue => value_of(callee, register),
            RegisterRule::Register(other) => value_of(callee, other),
            RegisterRule::Expression(place) => read(memory, self.evaluate(place, Some(cfa), callee, memory)?),
            RegisterRule::ValExpression(value) => self.evaluate(value, Some(cfa), callee, memory),
            RegisterRule::Constant(value) => Ok(value),
            RegisterRule::Undefined | RegisterRule::Architectural => Err(Stop::NoUnwindRule),
        }
    }

    fn evaluate(
        &self,
        expression: UnwindExpression<usize>,
        initial: Option<u64>,
        registers: &Registers,
        memory: &impl Memory,
    ) -> Result<u64, Stop> {
        let code = self.section.get(expression.offset..).and_then(|rest| rest.get(..expression.length));
        let code = EndianSlice::new(code.ok_or(Stop::NoUnwindRule)?, LittleEndian);
        let mut evaluation = gimli::Evaluation::new(code, self.encoding);
        evaluation.set_max_iterations(MAX_OPERATIONS);
        if let Some(initial) = initial {
            evaluation.set_initial_value(initial);
        }
        let mut progress = evaluation.evaluate();
        loop {
            progress = match progress.map_err(|_| Stop::NoUnwindRule)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(value_of(registers, register)?))
                }
                EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => {
                    let mask = u64::MAX >> (64 - 8 * size);
                    evaluation.resume_with_memory(Value::Generic(read(memory, address)? & mask))
                }
                _ => return Err(Stop::NoUnwindRule),
            };
        }
        match evaluation.as_result().last().map(|piece| &piece.location) {
            Some(&Location::Address { address }) => Ok(address),
            _ => Err(Stop::NoUnwindRule),
        }
    }
}

#[inline]
fn value_of(registers: &Registers, register: Register) -> Result<u64, Stop> {
    registers.get(register.0).ok_or(Stop::UnknownRegister)
}
