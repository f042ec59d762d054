//! Names for PLT stubs, such as `memcpy@plt`, through which a program calls into libraries.

use ahash::HashMap;
use bstr::ByteSlice;
use object::elf::Rela64;
use object::{Architecture, LittleEndian, Object, ObjectSymbol, ObjectSymbolTable, SymbolIndex};

use super::elf::Elf;
use super::symbols::SymbolTable;

pub const SECTIONS: [&str; 3] = [".plt", ".plt.sec", ".plt.got"];

/// Each stub jumps through a GOT slot, whose relocation names the target. Stubs are named on demand.
#[derive(Default)]
pub struct Stubs<'s> {
    /// The stubs of each PLT section that has been decoded.
    jumps: HashMap<&'static str, Vec<Jump>>,
    /// The name of each stub, by the address of its GOT slot.
    names: HashMap<u64, Option<&'s [u8]>>,
}

impl<'s> Stubs<'s> {
    /// `own` is the program's symbol table, which names the resolvers of indirect functions.
    pub fn name(&mut self, address: u64, elf: &Elf<'s>, own: &mut SymbolTable<'s>) -> Option<&'s [u8]> {
        let (section, addresses) = SECTIONS
            .iter()
            .find_map(|&name| Some((name, elf.section_addresses(name).filter(|stubs| stubs.contains(&address))?)))?;
        let jumps = self.jumps.entry(section).or_insert_with(|| {
            let code = elf.section(section).unwrap_or_default();
            match elf.file.architecture() {
                Architecture::X86_64 => x86_jumps(addresses.start, code),
                Architecture::Aarch64 => arm_jumps(addresses.start, code),
                _ => Vec::new(),
            }
        });
        let slot = jumps[..jumps.partition_point(|jump| jump.stub <= address)].last()?.slot;
        *self.names.entry(slot).or_insert_with(|| {
            let name = target_of(slot, elf, own)?;
            Some(elf.store.keep([name.split_str("@").next().unwrap_or(name), b"@plt"].concat()))
        })
    }
}

fn target_of<'s>(slot: u64, elf: &Elf<'s>, own: &mut SymbolTable<'s>) -> Option<&'s [u8]> {
    // The search runs backwards, since a large program has a million relocations of other kinds, which the linker puts
    // first.
    let relocation = [".rela.plt", ".rela.dyn"].iter().find_map(|name| {
        let relocations: &[Rela64<LittleEndian>] = object::pod::slice_from_all_bytes(elf.section(name)?).ok()?;
        relocations.iter().rfind(|relocation| relocation.r_offset.get(LittleEndian) == slot)
    })?;
    match relocation.r_sym(LittleEndian, false) {
        // An IRELATIVE relocation has no symbol. Its addend is the address of the resolver function.
        0 => own.find(relocation.r_addend.get(LittleEndian) as u64),
        index => elf.file.dynamic_symbol_table()?.symbol_by_index(SymbolIndex(index as usize)).ok()?.name_bytes().ok(),
    }
}

struct Jump {
    stub: u64,
    slot: u64,
}

/// Stubs start at multiples of 8, with `jmp *slot(%rip)`, perhaps after `endbr64` and `bnd`.
fn x86_jumps(start: u64, code: &[u8]) -> Vec<Jump> {
    let jump_at = |offset: usize| {
        let rest = code[offset..].strip_prefix(b"\xf3\x0f\x1e\xfa").unwrap_or(&code[offset..]);
        let rest = rest.strip_prefix(b"\xf2").unwrap_or(rest).strip_prefix(b"\xff\x25")?;
        let (distance, after) = rest.split_first_chunk()?;
        let next_instruction = start.wrapping_add((code.len() - after.len()) as u64);
        let slot = next_instruction.wrapping_add_signed(i32::from_le_bytes(*distance).into());
        Some(Jump { stub: start.wrapping_add(offset as u64), slot })
    };
    (0..code.len()).step_by(8).filter_map(jump_at).collect()
}

/// Stubs start with `adrp x16, page` and `ldr x17, [x16, offset]`.
fn arm_jumps(start: u64, code: &[u8]) -> Vec<Jump> {
    let instructions = Vec::from_iter(code.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes)));
    let jump_at = |(index, pair): (usize, &[u32])| {
        let adrp = pair[0];
        let ldr = pair[1];
        if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0211 {
            return None;
        }
        let stub = start.wrapping_add(4 * index as u64);
        let pages = ((adrp >> 5 & 0x7ffff) << 13 | (adrp >> 29 & 3) << 11) as i32 >> 11;
        let page = (stub & !0xfff).wrapping_add_signed(i64::from(pages) << 12);
        Some(Jump { stub, slot: page.wrapping_add(u64::from(ldr >> 10 & 0xfff) * 8) })
    };
    instructions.windows(2).enumerate().filter_map(jump_at).collect()
}
