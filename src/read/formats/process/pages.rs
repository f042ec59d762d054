//! Reads a runtime's data structures from a process. They are many small objects that lie close together, so memory is
//! read by the page and kept.
//!
//! What is read here is input from outside. Every read may fail, and no length in it is trusted.

use std::cell::RefCell;
use std::ops::Range;

use ahash::HashMap;

use super::image::{PAGE_SIZE, ProcessMemory};

const MAX_PAGES: usize = 4096;

/// The contents of mapped files, by their addresses. A core leaves out the pages that are unchanged from their file.
pub type MappedFiles<'s> = [(Range<u64>, &'s [u8])];

pub struct Pages<'a> {
    memory: &'a dyn ProcessMemory,
    files: &'a MappedFiles<'a>,
    /// `None` stands for a page that cannot be read.
    known: RefCell<HashMap<u64, Option<Box<[u8; PAGE_SIZE]>>>>,
}

impl<'a> Pages<'a> {
    pub fn new(memory: &'a dyn ProcessMemory, files: &'a MappedFiles<'a>) -> Pages<'a> {
        Pages { memory, files, known: RefCell::default() }
    }

    fn load(&self, start: u64) -> Option<Box<[u8; PAGE_SIZE]>> {
        let mut page = Box::new([0; PAGE_SIZE]);
        if !self.memory.read(start, &mut page[..]) {
            let (addresses, bytes) = self.files.iter().find(|(addresses, _)| addresses.contains(&start))?;
            let in_file = bytes.get((start - addresses.start) as usize..)?;
            let length = in_file.len().min(PAGE_SIZE);
            page[..length].copy_from_slice(&in_file[..length]);
        }
        Some(page)
    }

    fn read(&self, mut address: u64, mut bytes: &mut [u8]) -> Option<()> {
        let known = &mut *self.known.borrow_mut();
        while !bytes.is_empty() {
            if known.len() >= MAX_PAGES {
                known.clear();
            }
            let offset = address as usize % PAGE_SIZE;
            let start = address - offset as u64;
            let page = known.entry(start).or_insert_with(|| self.load(start)).as_ref()?;
            let (part, rest) = bytes.split_at_mut(bytes.len().min(PAGE_SIZE - offset));
            part.copy_from_slice(&page[offset..][..part.len()]);
            address = address.checked_add(part.len() as u64)?;
            bytes = rest;
        }
        Some(())
    }

    /// Reads `N` bytes at an offset from an address.
    pub fn array<const N: usize>(&self, address: u64, offset: u64) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        self.read(address.checked_add(offset)?, &mut bytes).map(|()| bytes)
    }

    pub fn u8(&self, address: u64, offset: u64) -> Option<u8> {
        self.array(address, offset).map(u8::from_le_bytes)
    }

    pub fn u32(&self, address: u64, offset: u64) -> Option<u32> {
        self.array(address, offset).map(u32::from_le_bytes)
    }

    pub fn u64(&self, address: u64, offset: u64) -> Option<u64> {
        self.array(address, offset).map(u64::from_le_bytes)
    }

    /// Returns `None` for a null pointer too.
    pub fn pointer(&self, address: u64, offset: u64) -> Option<u64> {
        self.u64(address, offset).filter(|&pointer| pointer != 0)
    }

    /// Returns `None` if `length` is over `limit`.
    pub fn bytes(&self, address: u64, length: u64, limit: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; Some(length).filter(|&length| length <= limit)? as usize];
        self.read(address, &mut bytes).map(|()| bytes)
    }
}

/// Memory that is one block of bytes, for the tests and the fuzzer.
#[cfg(any(test, fuzzing))]
pub struct Block<'a>(pub &'a [u8]);

#[cfg(any(test, fuzzing))]
impl ProcessMemory for Block<'_> {
    /// The block repeats through the first 4 GiB, so that random pointers lead somewhere.
    fn read(&self, address: u64, bytes: &mut [u8]) -> bool {
        let is_mapped = address < 1 << 32 && !self.0.is_empty();
        for (index, byte) in bytes.iter_mut().enumerate().filter(|_| is_mapped) {
            *byte = self.0[(address as usize + index) % self.0.len()];
        }
        is_mapped
    }
}
