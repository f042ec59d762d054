//! What a core's notes say: the threads, the process's name, and the files that were mapped.
//!
//! Most of their bytes are vector registers, so the notes are walked in the file and only some are read.

use std::ops::Range;

use bstr::ByteSlice;

use super::file::{CoreFile, damaged};
use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::read::common::bytes::{Fields, until_nul};
use crate::read::formats::process::image::ThreadImage;
use crate::read::formats::process::registers::ThreadRegisters;

const NT_PRSTATUS: u32 = 1;
const NT_PRPSINFO: u32 = 3;
const NT_AUXV: u32 = 6;
const NT_FILE: u32 = 0x4649_4c45;
const AT_PHDR: u64 = 3;
const AT_ENTRY: u64 = 9;
const AT_SYSINFO_EHDR: u64 = 33;

/// The kernel's list of files stops at 16 MiB.
const MAX_NOTE_SIZE: u64 = 64 << 20;
/// Those whose default action is to write a core. Any other has only stopped the process for a debugger.
const FATAL_SIGNALS: [(u8, &str); 10] = [
    (3, "SIGQUIT"),
    (4, "SIGILL"),
    (5, "SIGTRAP"),
    (6, "SIGABRT"),
    (7, "SIGBUS"),
    (8, "SIGFPE"),
    (11, "SIGSEGV"),
    (24, "SIGXCPU"),
    (25, "SIGXFSZ"),
    (31, "SIGSYS"),
];

pub struct MappedFile {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub path: Vec<u8>,
}

#[derive(Default)]
pub struct Notes {
    pub pid: u64,
    pub name: Vec<u8>,
    pub threads: Vec<ThreadImage>,
    pub files: Vec<MappedFile>,
    /// Where the program started.
    pub entry: u64,
    /// Where the program's table of segments is, which is in its first page.
    pub program_headers: u64,
    pub vdso: Option<u64>,
    pub are_cut: bool,
}

impl Notes {
    pub fn read(core: &CoreFile) -> Result<Notes> {
        let mut notes = Notes::default();
        let mut end_of_last = 0;
        for range in &core.notes {
            if range.start < end_of_last {
                return Err(damaged("two segments of notes overlap", range.start));
            }
            notes.read_segment(range, core)?;
            end_of_last = range.end;
        }
        if notes.threads.is_empty() {
            return Err(damaged("it lists no threads, as when a core from gcore has lost its end", core.length));
        }
        Ok(notes)
    }

    fn read_segment(&mut self, range: &Range<u64>, core: &CoreFile) -> Result<()> {
        let mut offset = range.start;
        while offset < range.end {
            // Three numbers, and the start of the owner's name.
            let mut header = [0; 16];
            if !core.read_at(offset, &mut header) {
                self.are_cut = range.end > core.length;
                break;
            }
            let [name_size, size, kind] = [0, 1, 2].map(|index| u32::from_le_bytes(header.as_chunks().0[index]));
            if header == [0; 16] {
                break;
            }
            let start = offset + 12 + u64::from(name_size).next_multiple_of(4);
            let end = start + u64::from(size);
            if end > range.end || u64::from(size) > MAX_NOTE_SIZE {
                return Err(damaged("a note is longer than its segment", offset));
            }
            if end > core.length {
                self.are_cut = true;
                break;
            }
            if header.ends_with(b"CORE") && [NT_PRSTATUS, NT_PRPSINFO, NT_AUXV, NT_FILE].contains(&kind) {
                let mut body = vec![0; size as usize];
                core.read_at(start, &mut body);
                self.add(kind, &body, core).ok_or_else(|| damaged("a note is too short for its kind", offset))?;
                TABLE_ENTRIES.check(self.threads.len() + self.files.len())?;
            }
            offset = start + u64::from(size).next_multiple_of(4);
        }
        Ok(())
    }

    fn add(&mut self, kind: u32, body: &[u8], core: &CoreFile) -> Option<()> {
        let words = |bytes: &[u8]| Vec::from_iter(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
        match kind {
            NT_PRSTATUS => {
                let tid = Fields(body.get(32..)?).u32()?.into();
                let registers = Some(ThreadRegisters::from_words(core.cpu, &words(body.get(112..)?))?);
                // Each thread has the signal's number, and the one that took it comes first.
                let signal = FATAL_SIGNALS.iter().find(|(number, _)| *number == body[12] && self.threads.is_empty());
                let state = signal.map(|&(_, name)| name);
                let took_fatal_signal = signal.is_some();
                self.threads.push(ThreadImage {
                    tid,
                    own_tid: tid,
                    state,
                    took_fatal_signal,
                    registers,
                    ..Default::default()
                });
            }
            NT_PRPSINFO => {
                self.pid = Fields(body.get(24..)?).u32()?.into();
                self.name = until_nul(body.get(40..56)?).to_vec();
            }
            NT_AUXV => {
                let pairs = words(body);
                let value_of = |key| pairs.as_chunks().0.iter().find(|[own, _]| *own == key).map(|&[_, value]| value);
                self.entry = value_of(AT_ENTRY).unwrap_or(0);
                self.program_headers = value_of(AT_PHDR).unwrap_or(0);
                self.vdso = value_of(AT_SYSINFO_EHDR);
            }
            _ => {
                let mut fields = Fields(body);
                let count = fields.u64()?;
                let page_size = fields.u64()?;
                let places = words(fields.bytes(count.checked_mul(24)?)?);
                for (&[start, end, pages], path) in places.as_chunks().0.iter().zip(fields.0.split_str("\0")) {
                    let offset = pages.wrapping_mul(page_size);
                    self.files.push(MappedFile { addresses: start..end, offset, path: path.to_vec() });
                }
            }
        }
        Some(())
    }
}
