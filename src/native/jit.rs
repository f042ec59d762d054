//! The names that a JIT compiler writes to `/tmp/perf-PID.map`: an address, a size and a name on each line.
//!
//! ```text
//! 7f3a10002c40 1e0 JS:*render view.js:12
//! ```
//!
//! A `jit-PID.dump` file, in which a JIT compiler logs each function that it makes or moves, with its code and lines.
//!
//! It serves as a module whose offsets are those of the code in the file, so that two functions which had the same
//! address at different times are two places.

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
    /// How long the file was when it was last read, and where its last whole line ended.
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

    /// A program that is still running adds to its map, so that is read on where it has no name yet.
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
/// V8 and LLVM add the size of an ELF header to the addresses of their lines, for an old fault of `perf inject`.
const LINE_SHIFT: u64 = 0x40;
/// What V8 writes into the reserved word of the file's header, and where that is.
const V8_MARK: u64 = 0xdead_beef;
const RESERVED_AT: usize = 16;
/// An entry of a line table is an address, a line and a column, and then its file.
const ENTRY_LINE_AT: usize = 8;
const ENTRY_FILE_AT: usize = 16;

/// From `time` on, a function is at `address`.
#[derive(Clone, Copy)]
pub struct Placement {
    pub time: u64,
    pub address: u64,
    pub size: u64,
    /// Of its code in the file.
    pub offset: u64,
}

struct Load<'s> {
    first: Placement,
    name: &'s [u8],
    /// The entries of its line table, as they are in the file.
    entries: &'s [u8],
    /// The same table in address order, once a line has been asked for.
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
            // `\xff` stands for the file of the entry before, and V8 sometimes writes memory that it has freed.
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

    /// LLVM's tables start at a function's first byte, before the shift. V8's may start anywhere in it, and so may
    /// those of runtimes that do not shift them.
    fn is_shifted(&self, lines: &[LineEntry<'_>], is_from_v8: bool) -> bool {
        let (Some(first), Some(last)) = (lines.first(), lines.last()) else { return false };
        let [first, last] = [first, last].map(|entry| entry.address.saturating_sub(self.first.address));
        let is_script = is_from_v8 || self.name.starts_with(b"JS:") || self.name.starts_with(b"LazyCompile:");
        first == LINE_SHIFT || first > LINE_SHIFT && (is_script || last > self.first.size)
    }
}

#[derive(Default)]
pub struct JitDump<'s> {
    /// Its times are the CPU's own counter, and not those of the monotonic clock.
    pub counts_cycles: bool,
    /// It ends inside a record.
    pub is_cut: bool,
    /// In time order.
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

    /// `lines` has the tables that wait for their code, by its address; and `offsets` each function's, by its index.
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
