//! The fast path: framehop's cached rules, which follow only the stack pointer and the frame pointer.
//!
//! Where framehop has no rule or cannot express one, it guesses in silence. So a step that looks like one of its
//! guesses is not believed, and is left to the full rule.

use framehop::aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64};
use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
use framehop::{ExplicitModuleSectionInfo, FrameAddress, Module, Unwinder};

use super::registers::{ARM_ADDRESS_BITS, Cpu, Memory, Registers};
use crate::native::program::Program;

/// Each of framehop's caches holds 509 rules, and a large program has many more call sites.
const CACHES: usize = 128;

pub enum ShortRules<'s> {
    X86_64(UnwinderX86_64<&'s [u8]>),
    Aarch64(UnwinderAarch64<&'s [u8]>),
}

/// All modules share them.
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
    /// `None` for a module whose tables framehop would have to index first.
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

    /// Moves `registers` to the caller, if that is sure. `linked` is the address to look up.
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
