//! Reading one module's call frame information, from `.eh_frame` and `.debug_frame`.

use std::ops::Range;

use framehop::{ExplicitModuleSectionInfo, Module};
use gimli::{BaseAddresses, CieOrFde, DebugFrame, LittleEndian, UnwindSection};

use super::program::Program;
use super::spans::Spans;

/// One module's rules, at the addresses that it was linked for, so that all processes share them.
#[derive(Default)]
pub struct Rules<U> {
    pub eh_frame: U,
    pub debug_frame: U,
    pub in_debug_frame: Spans<()>,
}

impl<'s, U: framehop::Unwinder<Module = Module<&'s [u8]>> + Default> Rules<U> {
    /// A program may have both tables, each for some of its code.
    pub fn read(program: &Program<'s>) -> Rules<U> {
        let (elf, base) = (&program.elf, program.lowest_address());
        let common = ExplicitModuleSectionInfo {
            base_svma: base,
            text_svma: elf.section_addresses(".text"),
            got_svma: elf.section_addresses(".got"),
            ..ExplicitModuleSectionInfo::default()
        };
        let eh_frame = ExplicitModuleSectionInfo {
            eh_frame: elf.section(".eh_frame"),
            eh_frame_svma: elf.section_addresses(".eh_frame"),
            eh_frame_hdr: elf.section(".eh_frame_hdr"),
            eh_frame_hdr_svma: elf.section_addresses(".eh_frame_hdr"),
            ..common.clone()
        };
        let debug_frame = elf.section(".debug_frame").or_else(|| program.debug_elf().section(".debug_frame"));
        let mut rules = Rules::<U>::default();
        for covered in covered_addresses(debug_frame.unwrap_or_default()) {
            rules.in_debug_frame.insert(covered.start, covered.end - covered.start, ());
        }
        let module = |sections| Module::new(String::new(), base..u64::MAX, base, sections);
        rules.eh_frame.add_module(module(eh_frame));
        // The linker leaves entries at address 0 for code that it has dropped, and none may be below the base.
        let sections = ExplicitModuleSectionInfo { debug_frame, base_svma: 0, ..common };
        rules.debug_frame.add_module(Module::new(String::new(), 0..u64::MAX, 0, sections));
        rules
    }
}

fn covered_addresses(debug_frame: &[u8]) -> Vec<Range<u64>> {
    let (mut section, bases) = (DebugFrame::new(debug_frame, LittleEndian), BaseAddresses::default());
    section.set_address_size(8);
    let (mut entries, mut covered) = (section.entries(&bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(entry) = entry
            && let Ok(entry) = entry.parse(DebugFrame::cie_from_offset)
            && entry.initial_address() != 0
        {
            covered.push(entry.initial_address()..entry.initial_address().saturating_add(entry.len()));
        }
    }
    covered
}
