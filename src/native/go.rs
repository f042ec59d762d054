//! Symbols for a stripped Go program. The runtime needs them for tracebacks, so they remain in `.gopclntab`.
//!
//! ```text
//! header     magic, 0, 0, instruction size, pointer size; then words: functions, …, where the names are, …
//! functions  for each: where its code starts, and where its record is; and last, where all the code ends
//! record     where its code starts, where its name is, …
//! ```

use super::elf::Elf;
use super::symbols::{Binding, Symbol};

pub const SECTIONS: [&str; 2] = [".gopclntab", ".data.rel.ro.gopclntab"];
const GO_1_2: u64 = 0xffff_fffb;
const GO_1_16: u64 = 0xffff_fffa;
pub const GO_1_18: u64 = 0xffff_fff0;
pub const GO_1_20: u64 = 0xffff_fff1;

pub fn is_go_program(elf: &Elf<'_>) -> bool {
    [".go.buildinfo", ".note.go.buildid"].iter().chain(&SECTIONS).any(|name| elf.has_section(name))
}

/// Tells whether a stack whose outermost frame is this runtime function is complete, or `None` for other functions.
/// Go's unwind tables do not mark the outermost frame.
pub fn is_outermost(function: &[u8]) -> Option<bool> {
    let name = function.strip_prefix(b"runtime.")?;
    match name.strip_suffix(b".abi0").unwrap_or(name) {
        b"goexit" | b"mstart" | b"mcall" | b"rt0_go" | b"clone" => Some(true),
        // These functions run on the thread's system stack, while their callers are on a goroutine's stack.
        b"systemstack" | b"morestack" | b"asmcgocall" => Some(false),
        _ => None,
    }
}

pub fn functions<'s>(elf: &Elf<'s>) -> Vec<Symbol<'s>> {
    let text = elf.section_addresses(".text").map_or(0, |text| text.start);
    let table = SECTIONS.iter().find_map(|name| FunctionTable::parse(elf.section(name)?, text));
    table.iter().flat_map(|table| (0..table.count).map_while(|index| table.function(index))).collect()
}

struct FunctionTable<'s> {
    count: usize,
    functions: &'s [u8],
    records: &'s [u8],
    names: &'s [u8],
    /// The size in bytes of each of the two fields in an entry of `functions`.
    field_size: usize,
    /// The address to which the functions' start offsets are relative.
    base: u64,
}

impl<'s> FunctionTable<'s> {
    fn parse(bytes: &'s [u8], text: u64) -> Option<FunctionTable<'s>> {
        let word_size = usize::from(*bytes.get(7).filter(|size| matches!(size, 4 | 8))?);
        let word = |index: usize| number(bytes, 8 + index * word_size, word_size);
        let part = |index: usize| bytes.get(word(index)? as usize..);
        let (functions, records, names, field_size, base) = match number(bytes, 0, 4)? {
            GO_1_2 => (bytes.get(8 + word_size..)?, bytes, bytes, word_size, 0),
            GO_1_16 => (part(6)?, part(6)?, part(2)?, word_size, 0),
            // The header leaves the start of the text at 0 if that is only known at load time.
            GO_1_18 | GO_1_20 => (part(7)?, part(7)?, part(3)?, 4, word(2).filter(|&start| start != 0).unwrap_or(text)),
            _ => return None,
        };
        Some(FunctionTable { count: word(0)? as usize, functions, records, names, field_size, base })
    }

    fn function(&self, index: usize) -> Option<Symbol<'s>> {
        let field = |at: usize| number(self.functions, at * self.field_size, self.field_size);
        let record = self.records.get(field(2 * index + 1)? as usize..)?;
        let name = self.names.get(number(record, self.field_size, 4)? as usize..)?;
        Some(Symbol {
            start: self.base.checked_add(field(2 * index)?)?,
            end: self.base.checked_add(field(2 * index + 2)?)?,
            has_size: true,
            binding: Binding::Global,
            name: &name[..memchr::memchr(0, name)?],
        })
    }
}

pub fn number(bytes: &[u8], at: usize, size: usize) -> Option<u64> {
    Some(bytes.get(at..)?.get(..size)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}
