//! Reads `.gopclntab` as Go's runtime does for a traceback: the size of a frame, and the inlined calls and lines at an
//! instruction. This knows the formats of Go 1.18 and later, on 64-bit processors.
//!
//! ```text
//! header     magic, 0, 0, instruction size, 8; then words: functions, files, text, and where each part starts
//! function   entry, name, …, the offsets of its tables of frame sizes, files and lines, …; more tables; data offsets
//! table      pairs of varints: the change of the value, and the length of the code that has it
//! ```

use super::elf::Elf;
use super::go::{GO_1_18, GO_1_20, SECTIONS, number};

/// The indexes of a function's table of inlined calls, and of the tree that this table points into.
const INLINE_INDEX_TABLE: usize = 2;
const INLINE_TREE_DATA: usize = 3;
/// No function has more calls inlined into each other than this.
const MAX_INLINE_DEPTH: usize = 1000;

#[derive(Clone, Copy)]
pub struct GoTable<'s> {
    is_since_1_20: bool,
    instruction_size: u64,
    count: usize,
    names: &'s [u8],
    /// For each compilation unit in turn, the offsets of its files' names.
    units: &'s [u8],
    files: &'s [u8],
    tables: &'s [u8],
    functions: &'s [u8],
}

/// All addresses here are distances from the start of the program's text.
#[derive(Clone, Copy)]
pub struct GoFunction<'s> {
    table: GoTable<'s>,
    record: &'s [u8],
    pub entry: u64,
}

pub struct GoFrame<'s> {
    pub name: &'s [u8],
    pub file: &'s [u8],
    pub line: Option<i64>,
}

fn text_at(texts: &[u8], offset: u64) -> Option<&[u8]> {
    let rest = texts.get(offset as usize..)?;
    Some(&rest[..memchr::memchr(0, rest)?])
}

impl<'s> GoTable<'s> {
    pub(super) fn of(elf: &Elf<'s>) -> Option<GoTable<'s>> {
        SECTIONS.iter().find_map(|name| GoTable::parse(elf.section(name)?))
    }

    pub fn parse(bytes: &'s [u8]) -> Option<GoTable<'s>> {
        let magic =
            number(bytes, 0, 4).filter(|magic| [GO_1_18, GO_1_20].contains(magic) && bytes.get(7) == Some(&8))?;
        let word = |index: usize| number(bytes, 8 + 8 * index, 8);
        let part = |index: usize| bytes.get(word(index)? as usize..);
        let functions = part(7)?;
        Some(GoTable {
            is_since_1_20: magic == GO_1_20,
            instruction_size: bytes[6].into(),
            count: (word(0)? as usize).min(functions.len() / 8),
            names: part(3)?,
            units: part(4)?,
            files: part(5)?,
            tables: part(6)?,
            functions,
        })
    }

    pub fn function_at(self, address: u64) -> Option<GoFunction<'s>> {
        // The list has one more entry than there are functions, for where the last one ends.
        let entries = self.functions.as_chunks::<8>().0;
        let entries = &entries[..entries.len().min(self.count + 1)];
        let start_of = |entry: &[u8; 8]| number(entry, 0, 4).unwrap_or(0);
        let index = entries.partition_point(|entry| start_of(entry) <= address).checked_sub(1)?;
        let record = self.functions.get(number(&entries[index], 4, 4)? as usize..).filter(|_| index < self.count)?;
        Some(GoFunction { table: self, record, entry: start_of(&entries[index]) })
    }
}

impl<'s> GoFunction<'s> {
    /// Returns one of the 32-bit fields with which the record starts.
    fn field(self, index: usize) -> Option<u64> {
        number(self.record, 4 * index, 4)
    }

    /// Returns the number of those fields. The last holds four single bytes.
    fn field_count(self) -> usize {
        if self.table.is_since_1_20 { 11 } else { 10 }
    }

    fn flags(self) -> u64 {
        self.field(self.field_count() - 1).unwrap_or(0) >> 8
    }

    pub fn name(self) -> &'s [u8] {
        self.field(1).and_then(|offset| text_at(self.table.names, offset)).unwrap_or_default()
    }

    /// Whether the function is the outermost of its stack, as `runtime.goexit` is.
    pub fn is_outermost(self) -> bool {
        self.flags() & 1 != 0
    }

    /// Returns how far the stack pointer is below its value on entry.
    pub fn frame_size(self, address: u64) -> Option<u64> {
        self.value_in(self.field(4)?, address)?.try_into().ok()
    }

    /// Returns the value that the table at this offset gives for an address. Offset 0 stands for no table.
    fn value_in(self, table: u64, address: u64) -> Option<i64> {
        let mut bytes = self.table.tables.get(table as usize..).filter(|_| table != 0)?;
        let mut varint = || prost::encoding::decode_varint(&mut bytes).ok().and_then(|it| u32::try_from(it).ok());
        let mut value = -1;
        let mut end = self.entry;
        loop {
            let change = i64::from(varint().filter(|&change| change != 0 || end == self.entry)?);
            value += if change & 1 == 0 { change >> 1 } else { !(change >> 1) };
            end += u64::from(varint()?) * self.table.instruction_size;
            if address < end {
                return Some(value);
            }
        }
    }

    pub fn frame_at(self, name: &'s [u8], address: u64) -> GoFrame<'s> {
        let value = |field| self.value_in(self.field(field)?, address).filter(|&value| value >= 0);
        let file = value(5).and_then(|file| {
            let offset = number(self.table.units, 4 * (self.field(8)? + file as u64) as usize, 4)?;
            text_at(self.table.files, offset)
        });
        GoFrame { name, file: file.unwrap_or_default(), line: value(6) }
    }

    /// Returns the functions at an address, innermost first. `data` reads 32 bits at an offset from the symbol
    /// `go:func.*`, where the trees of inlined calls are.
    pub fn frames_at(self, mut address: u64, data: impl Fn(u64) -> Option<u32>) -> Vec<GoFrame<'s>> {
        let mut frames = Vec::new();
        while let Some((name, call)) = self.inlined_at(address, &data).filter(|_| frames.len() < MAX_INLINE_DEPTH) {
            frames.push(self.frame_at(name, address));
            address = call;
        }
        frames.push(self.frame_at(self.name(), address));
        frames
    }

    /// Returns the innermost function that is inlined at an address, and an address in its caller that has the call's
    /// position.
    fn inlined_at(self, address: u64, data: &impl Fn(u64) -> Option<u32>) -> Option<(&'s [u8], u64)> {
        let table_count = self.field(7)? as usize;
        let data_count = (self.field(self.field_count() - 1)? >> 24) as usize;
        if table_count <= INLINE_INDEX_TABLE || data_count <= INLINE_TREE_DATA {
            return None;
        }
        let index =
            u64::try_from(self.value_in(self.field(self.field_count() + INLINE_INDEX_TABLE)?, address)?).ok()?;
        let tree = self.field(self.field_count() + table_count + INLINE_TREE_DATA)?;
        let (entry_size, name_offset) = if self.table.is_since_1_20 { (16, 4) } else { (20, 12) };
        let name = tree + index * entry_size + name_offset;
        Some((text_at(self.table.names, data(name)?.into())?, self.entry + u64::from(data(name + 4)?)))
    }
}
