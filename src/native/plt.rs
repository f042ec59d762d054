//! Names for the stubs through which a program calls into libraries: `memcpy@plt`.

use bstr::ByteSlice;
use foldhash::HashMap;
use object::{Architecture, Object, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

use super::elf::Elf;
use super::symbols::{Binding, Symbol, SymbolTable};

/// Each stub jumps through a slot, whose relocation names the function. `own` names those of the program itself.
pub fn stubs<'s>(elf: &Elf<'s>, own: &SymbolTable<'s>) -> SymbolTable<'s> {
    let imports = elf.file.dynamic_symbol_table();
    let mut names = HashMap::default();
    for (slot, relocation) in elf.file.dynamic_relocations().into_iter().flatten() {
        let name = match (relocation.target(), &imports) {
            (RelocationTarget::Symbol(index), Some(table)) => {
                table.symbol_by_index(index).and_then(|symbol| symbol.name_bytes()).ok()
            }
            // One that is chosen at run time gives the address of the code that chooses.
            _ => own.find(relocation.addend() as u64),
        };
        names.extend(name.map(|name| (slot, name)));
    }
    let mut stubs = Vec::new();
    for section in SECTIONS {
        let (Some(addresses), Some(code)) = (elf.section_addresses(section), elf.section(section)) else { continue };
        let jumps = match elf.file.architecture() {
            Architecture::X86_64 => x86_jumps(addresses.start, code),
            Architecture::Aarch64 => arm_jumps(addresses.start, code),
            _ => Vec::new(),
        };
        let ends = jumps.iter().skip(1).map(|jump| jump.stub).chain([addresses.end]);
        for (jump, end) in jumps.iter().zip(ends) {
            let Some(name) = names.get(&jump.slot) else { continue };
            let name = elf.store.keep([name.split_str("@").next().unwrap_or(name), b"@plt"].concat());
            stubs.push(Symbol { start: jump.stub, end, has_size: true, binding: Binding::Global, name });
        }
    }
    SymbolTable::new(stubs)
}

pub const SECTIONS: [&str; 3] = [".plt", ".plt.sec", ".plt.got"];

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
        let (adrp, ldr) = (pair[0], pair[1]);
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
