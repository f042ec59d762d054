//! One module's unwind tables, `.eh_frame` and `.debug_frame`. A program may have both, each for some of its code.
//!
//! They are used at the addresses that the module was linked for, so that all processes share them.

use std::collections::hash_map::Entry;

use ahash::HashMap;
use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry, LittleEndian,
    ParsedEhFrameHdr, UnwindContext, UnwindSection, Vendor,
};

use super::full_rule::FullRule;
use super::registers::Cpu;
use crate::native::program::Program;
use crate::native::spans::RangeIndex;

type Bytes<'s> = EndianSlice<'s, LittleEndian>;

pub struct Tables<'s> {
    bases: BaseAddresses,
    eh_frame: EhFrame<Bytes<'s>>,
    eh_frame_index: EhFrameIndex<'s>,
    debug_frame: DebugFrame<Bytes<'s>>,
    debug_frame_index: RangeIndex<usize>,
    /// `None` for an address that no table covers.
    rules: HashMap<u64, Option<FullRule<'s>>>,
}

enum EhFrameIndex<'s> {
    /// The linker's own, in `.eh_frame_hdr`.
    Header(ParsedEhFrameHdr<Bytes<'s>>),
    /// Static programs often lack that.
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
            Entry::Occupied(known) => return known.into_mut().as_ref(),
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
        vacancy.insert(rule).as_ref()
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
