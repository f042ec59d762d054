//! A core's segments, and the memory that they hold.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use object::elf::{EM_AARCH64, EM_X86_64, FileHeader64, PF_X, PT_LOAD, PT_NOTE};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, ReadCache};

use crate::io::{Error, Position, Result};
use crate::native::Cpu;
use crate::read::formats::process::image::ProcessMemory;

pub type Header = FileHeader64<LittleEndian>;

pub struct Segment {
    pub addresses: Range<u64>,
    /// The part of it that was written, which may be none.
    pub in_file: Range<u64>,
    pub is_executable: bool,
}

pub struct CoreFile {
    file: File,
    pub cpu: Cpu,
    pub length: u64,
    /// By its own table of segments.
    pub whole_length: u64,
    /// In the order of their addresses.
    pub segments: Vec<Segment>,
    pub notes: Vec<Range<u64>>,
}

pub fn damaged(what: &str, offset: u64) -> Error {
    Error::failed(format!("the core is damaged or cut off: {what}")).at(Position::Byte(offset))
}

impl CoreFile {
    pub fn open(file: File) -> Result<CoreFile> {
        let length = file.metadata().map_err(|error| Error::io("cannot read", &error))?.len();
        let cache = ReadCache::new(&file);
        let other_cpu = || {
            Error::failed("this is no core of an x86-64 or AArch64 process")
                .advise("pipe in gdb's `thread apply all bt`")
        };
        if length < size_of::<Header>() as u64 {
            return Err(damaged("its header is not whole", length));
        }
        let header = Header::parse(&cache).ok().filter(|header| header.is_little_endian()).ok_or_else(other_cpu)?;
        let cpu = match header.e_machine(LittleEndian) {
            EM_X86_64 => Cpu::X86_64,
            EM_AARCH64 => Cpu::Aarch64,
            _ => return Err(other_cpu()),
        };
        let table = header.program_headers(LittleEndian, &cache);
        let table = table.map_err(|_| damaged("its table of segments cannot be read", header.e_phoff(LittleEndian)))?;
        let mut segments = Vec::new();
        let mut notes = Vec::new();
        for entry in table {
            let range = |(start, size): (u64, u64)| start..start.saturating_add(size);
            let in_file = range(entry.file_range(LittleEndian));
            match entry.p_type(LittleEndian) {
                PT_NOTE => notes.push(in_file),
                PT_LOAD => segments.push(Segment {
                    addresses: range((entry.p_vaddr(LittleEndian), entry.p_memsz(LittleEndian))),
                    in_file,
                    is_executable: entry.p_flags(LittleEndian) & PF_X == PF_X,
                }),
                _ => {}
            }
        }
        drop(cache);
        segments.sort_by_key(|segment| segment.addresses.start);
        let parts = segments.iter().map(|segment| &segment.in_file).chain(&notes).filter(|part| !part.is_empty());
        let whole_length = parts.map(|part| part.end).max().unwrap_or(0);
        Ok(CoreFile { file, cpu, length, whole_length, segments, notes })
    }

    pub fn segment_at(&self, address: u64) -> Option<&Segment> {
        let before = &self.segments[..self.segments.partition_point(|segment| segment.addresses.start <= address)];
        before.last().filter(|segment| segment.addresses.contains(&address))
    }

    /// False if the file ends first.
    pub fn read_at(&self, offset: u64, bytes: &mut [u8]) -> bool {
        self.file.read_exact_at(bytes, offset).is_ok()
    }
}

impl ProcessMemory for CoreFile {
    fn read(&self, mut address: u64, mut bytes: &mut [u8]) -> bool {
        while !bytes.is_empty() {
            let Some(Segment { addresses, in_file, .. }) = self.segment_at(address) else { return false };
            let offset = in_file.start.saturating_add(address - addresses.start);
            let count = in_file.end.saturating_sub(offset).min(addresses.end - address).min(bytes.len() as u64);
            let (part, rest) = bytes.split_at_mut(count as usize);
            if count == 0 || !self.read_at(offset, part) {
                return false;
            }
            address += count;
            bytes = rest;
        }
        true
    }
}
