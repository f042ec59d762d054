//! Symbols for code that a JIT compiler generated, from either of the two files that such compilers write for perf.
//!
//! `/tmp/perf-PID.map` has an address, a size and a name on each line:
//!
//! ```text
//! 7f3a10002c40 1e0 JS:*render view.js:12
//! ```
//!
//! `jit-PID.dump` is a binary log of each function that was compiled or moved, with its code and its line table. It is
//! treated as a module whose offsets are file offsets. Two functions that had the same address at different times
//! therefore have different locations.

use std::cell::OnceCell;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use ahash::HashMap;
use bstr::ByteSlice;

use super::find::{Store, open_regular};
use super::maps::Spans;
use crate::io::text::{first_word, parse_hex};
use crate::symbol::FrameInfo;

pub struct JitMap<'s> {
    path: PathBuf,
    store: &'s Store,
    names: Spans<&'s [u8]>,
    /// The file's length when it was last read, and the end of its last complete line.
    length: u64,
    whole_lines: u64,
}

impl<'s> JitMap<'s> {
    pub fn open(path: PathBuf, store: &'s Store) -> std::io::Result<JitMap<'s>> {
        let file = open_regular(&path)?;
        let mut map = JitMap { path, store, names: Spans::default(), length: 0, whole_lines: 0 };
        map.read_on(&file)?;
        Ok(map)
    }

    /// A running program keeps appending to its map, so an unknown address makes this read any new lines.
    pub fn find(&mut self, address: u64) -> Option<&'s [u8]> {
        if self.names.find(address).is_none() && self.path.metadata().ok()?.len() > self.length {
            self.read_on(&open_regular(&self.path).ok()?).ok()?;
        }
        self.names.find(address).map(|span| span.value)
    }

    fn read_on(&mut self, file: &File) -> std::io::Result<()> {
        self.length = file.metadata()?.len();
        let mut text = vec![0; self.length.saturating_sub(self.whole_lines) as usize];
        file.read_exact_at(&mut text, self.whole_lines)?;
        self.whole_lines += text.rfind_byte(b'\n').map_or(0, |newline| newline as u64 + 1);
        for (start, size, name) in self.store.keep(text).lines().filter_map(parse_line) {
            self.names.insert(start, size, name);
        }
        Ok(())
    }
}

fn parse_line(line: &[u8]) -> Option<(u64, u64, &[u8])> {
    let hex = |word: &[u8]| parse_hex(word.strip_prefix(b"0x").unwrap_or(word));
    let (start, rest) = first_word(line);
    let (size, name) = first_word(rest);
    Some((hex(start)?, hex(size)?, Some(name.trim_ascii()).filter(|name| !name.is_empty())?))
}

const MAGIC: &[u8] = b"DTiJ";
const FLAG_COUNTS_CYCLES: u64 = 1;
const RECORD_HEADER_SIZE: usize = 16;
const CODE_LOAD: u64 = 0;
const CODE_MOVE: u64 = 1;
const DEBUG_INFO: u64 = 2;
/// V8 and LLVM add the size of an ELF header to the addresses in their line tables, to work around an old bug in `perf
/// inject`.
const LINE_SHIFT: u64 = 0x40;
/// The value that V8 writes into the reserved word of the file header, and the offset of that word.
const V8_MARK: u64 = 0xdead_beef;
const RESERVED_AT: usize = 16;
/// An entry of a line table has an address, a line, a column and a file name. These are the offsets of the line and the
/// name.
const ENTRY_LINE_AT: usize = 8;
const ENTRY_FILE_AT: usize = 16;

/// States that a function is at `address` from `time` on.
#[derive(Clone, Copy)]
pub struct Placement {
    pub time: u64,
    pub address: u64,
    pub size: u64,
    /// The offset of the function's code in the jitdump file.
    pub offset: u64,
}

/// One `JIT_CODE_LOAD` record, which announces a newly compiled function.
struct Load<'s> {
    first: Placement,
    name: &'s [u8],
    /// The function's line table, as it is encoded in the file.
    entries: &'s [u8],
    /// The decoded line table in address order, which is built on first use.
    lines: OnceCell<Vec<LineEntry<'s>>>,
}

struct LineEntry<'s> {
    address: u64,
    line: u32,
    file: &'s [u8],
}

impl<'s> Load<'s> {
    fn read_lines(&self, is_from_v8: bool) -> Vec<LineEntry<'s>> {
        let mut lines = Vec::new();
        let mut rest = self.entries;
        let mut file = &[][..];
        while let (Some(address), Some(line), Some(name)) =
            (number::<8>(rest, 0), number::<4>(rest, ENTRY_LINE_AT), text_at(rest, ENTRY_FILE_AT))
        {
            // The name `\xff` repeats the previous entry's file. V8 sometimes writes freed memory here, which is
            // treated likewise.
            if name.is_utf8() && !name.iter().any(u8::is_ascii_control) {
                file = name;
            }
            lines.push(LineEntry { address, line: line as u32, file });
            rest = &rest[ENTRY_FILE_AT + name.len() + 1..];
        }
        lines.sort_by_key(|entry| entry.address);
        if self.is_shifted(&lines, is_from_v8) {
            lines.iter_mut().for_each(|entry| entry.address = entry.address.wrapping_sub(LINE_SHIFT));
        }
        lines
    }

    /// Guesses whether `LINE_SHIFT` was added to a table. LLVM's tables start at the function's first byte plus the
    /// shift. V8's may start anywhere in the function, as may the tables of runtimes that add no shift.
    fn is_shifted(&self, lines: &[LineEntry<'_>], is_from_v8: bool) -> bool {
        let (Some(first), Some(last)) = (lines.first(), lines.last()) else { return false };
        let [first, last] = [first, last].map(|entry| entry.address.saturating_sub(self.first.address));
        let is_script = is_from_v8 || self.name.starts_with(b"JS:") || self.name.starts_with(b"LazyCompile:");
        first == LINE_SHIFT || first > LINE_SHIFT && (is_script || last > self.first.size)
    }
}

#[derive(Default)]
pub struct JitDump<'s> {
    /// Whether the timestamps come from the CPU's cycle counter instead of the monotonic clock.
    pub counts_cycles: bool,
    /// Whether the file ends in the middle of a record.
    pub is_cut: bool,
    /// The placements of all functions, in time order.
    pub placements: Vec<Placement>,
    loads: Vec<Load<'s>>,
    is_from_v8: bool,
}

fn number<const SIZE: usize>(bytes: &[u8], at: usize) -> Option<u64> {
    let mut word = [0; 8];
    word[..SIZE].copy_from_slice(bytes.get(at..)?.get(..SIZE)?);
    Some(u64::from_le_bytes(word))
}

fn text_at(bytes: &[u8], at: usize) -> Option<&[u8]> {
    let rest = bytes.get(at..)?;
    Some(&rest[..memchr::memchr(0, rest)?])
}

impl<'s> JitDump<'s> {
    pub fn parse(file: &'s [u8]) -> Option<JitDump<'s>> {
        let flags = number::<8>(file, 32).filter(|_| file.starts_with(MAGIC))?;
        let mut dump = JitDump { counts_cycles: flags & FLAG_COUNTS_CYCLES != 0, ..JitDump::default() };
        dump.is_from_v8 = number::<4>(file, RESERVED_AT) == Some(V8_MARK);
        let mut at = number::<4>(file, 8)? as usize;
        let mut lines = HashMap::default();
        let mut offsets = HashMap::default();
        while at < file.len() {
            let size = number::<4>(file, at + 4).map(|size| size as usize).filter(|&size| size >= RECORD_HEADER_SIZE);
            let record = size.and_then(|size| file[at..].get(..size));
            if record.and_then(|record| dump.add(record, at, &mut lines, &mut offsets)).is_none() {
                dump.is_cut = true;
                break;
            }
            at += size?;
        }
        dump.placements.sort_by_key(|placement| placement.time);
        Some(dump)
    }

    /// Adds one record. `lines` holds the line tables whose code is still to come, by code address. `offsets` holds the
    /// file offset of each function's code, by code index.
    fn add(
        &mut self,
        record: &'s [u8],
        at: usize,
        lines: &mut HashMap<u64, &'s [u8]>,
        offsets: &mut HashMap<u64, u64>,
    ) -> Option<()> {
        let word = |at| number::<8>(record, at);
        let time = word(8)?;
        match number::<4>(record, 0)? {
            CODE_LOAD => {
                let name = text_at(record, 56)?;
                let offset = (at + 56 + name.len() + 1) as u64;
                let first = Placement { time, address: word(32)?, size: word(40)?.min(record.len() as u64), offset };
                offsets.insert(word(48)?, offset);
                self.placements.push(first);
                let entries = lines.remove(&first.address).unwrap_or_default();
                self.loads.push(Load { first, name, entries, lines: OnceCell::new() });
            }
            CODE_MOVE if let Some(&offset) = offsets.get(&word(56)?) => {
                self.placements.push(Placement { time, address: word(40)?, size: word(48)?, offset });
            }
            DEBUG_INFO => _ = lines.insert(word(16)?, record.get(32..)?),
            _ => {}
        }
        Some(())
    }

    pub fn function_at(&self, offset: u64, wants_position: bool) -> FrameInfo<'s> {
        let Some(load) = self.loads[..self.loads.partition_point(|load| load.first.offset <= offset)].last() else {
            return FrameInfo::default();
        };
        let mut function = FrameInfo { name: load.name, ..FrameInfo::default() };
        if wants_position {
            let address = load.first.address.wrapping_add(offset - load.first.offset);
            let lines = load.lines.get_or_init(|| load.read_lines(self.is_from_v8));
            if let Some(entry) = lines[..lines.partition_point(|entry| entry.address <= address)].last() {
                function.file = entry.file;
                function.line = Some(entry.line.into());
            }
        }
        function
    }
}
