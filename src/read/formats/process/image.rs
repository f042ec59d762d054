//! What is known of a process at one moment.

use std::cell::RefCell;
use std::ops::Range;

use super::registers::ThreadRegisters;
use crate::native::{Memory, MemoryCopy, Module};

const PAGE_SIZE: usize = 4096;
/// A vdso is a few pages.
const MAX_VDSO_SIZE: u64 = 1 << 20;

pub struct ProcessImage<'m> {
    pub pid: u64,
    pub name: Vec<u8>,
    pub threads: Vec<ThreadImage>,
    /// In the order of their addresses.
    pub mappings: Vec<MappedModule>,
    pub memory: &'m dyn ProcessMemory,
}

#[derive(Default)]
pub struct ThreadImage {
    pub tid: u64,
    /// Its id in the process's own pid namespace, which is what a mutex records.
    pub own_tid: u64,
    pub name: Option<Vec<u8>>,
    pub state: Option<&'static str>,
    pub took_fatal_signal: bool,
    pub registers: Option<ThreadRegisters>,
    /// The part of its stack that was copied while it stood still, and where that starts.
    pub stack: Vec<u8>,
    pub stack_start: u64,
    /// What was at the address of the futex that it waits on, while all threads stood still.
    pub futex: Option<FutexBytes>,
}

/// As many bytes as a mutex has.
pub type FutexBytes = [u8; 40];

pub struct MappedModule {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub is_executable: bool,
    pub module: Module,
}

pub trait ProcessMemory {
    /// False if not all of the bytes can be read.
    fn read(&self, address: u64, bytes: &mut [u8]) -> bool;

    fn futex_of(&self, registers: &ThreadRegisters) -> Option<FutexBytes> {
        let mut bytes = [0; _];
        self.read(registers.futex?.address, &mut bytes).then_some(bytes)
    }

    fn vdso(&self, addresses: &Range<u64>) -> Option<Vec<u8>> {
        let mut image = vec![0; addresses.end.saturating_sub(addresses.start).min(MAX_VDSO_SIZE) as usize];
        self.read(addresses.start, &mut image).then_some(image)
    }
}

/// A thread's view: its copied stack, and behind that the process's memory, a page at a time.
pub struct ThreadMemory<'a> {
    stack: MemoryCopy<'a>,
    process: &'a dyn ProcessMemory,
    page: RefCell<(Option<u64>, [u8; PAGE_SIZE])>,
}

impl<'a> ThreadMemory<'a> {
    pub fn new(thread: &'a ThreadImage, process: &'a dyn ProcessMemory) -> ThreadMemory<'a> {
        let stack = MemoryCopy { start: thread.stack_start, bytes: &thread.stack };
        ThreadMemory { stack, process, page: RefCell::new((None, [0; _])) }
    }

    fn word_in_process(&self, address: u64) -> Option<u64> {
        let start = address & !(PAGE_SIZE as u64 - 1);
        let (held, bytes) = &mut *self.page.borrow_mut();
        if *held != Some(start) {
            *held = self.process.read(start, bytes).then_some(start);
        }
        held.and_then(|start| MemoryCopy { start, bytes }.word(address)).or_else(|| {
            // It lies across two pages, or in a page of which a core has only a part.
            let mut word = [0; 8];
            self.process.read(address, &mut word).then(|| u64::from_le_bytes(word))
        })
    }
}

impl Memory for ThreadMemory<'_> {
    fn word(&self, address: u64) -> Option<u64> {
        self.stack.word(address).or_else(|| self.word_in_process(address))
    }
}
