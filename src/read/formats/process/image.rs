//! What is known of a process at one moment.

use std::cell::RefCell;
use std::ops::Range;

use super::futex::{BYTES_BEFORE, FutexMemory};
use super::registers::ThreadRegisters;
use crate::dump::Holder;
use crate::native::{Memory, MemoryCopy, Module, ModuleKind};
use crate::symbol::DELETED;

pub const PAGE_SIZE: usize = 4096;
/// A vdso is a few pages.
const MAX_VDSO_SIZE: u64 = 1 << 20;

pub struct ProcessImage<'m> {
    pub pid: u64,
    pub name: Vec<u8>,
    pub threads: Vec<ThreadImage>,
    /// The mappings, in address order.
    pub mappings: Vec<MappedModule>,
    pub memory: &'m dyn ProcessMemory,
    pub system: &'m dyn System,
}

#[derive(Default)]
pub struct ThreadImage {
    pub tid: u64,
    /// The thread's id in the process's own pid namespace, which is the id that a mutex records.
    pub own_tid: u64,
    pub name: Option<Vec<u8>>,
    pub state: Option<&'static str>,
    pub took_fatal_signal: bool,
    pub registers: Option<ThreadRegisters>,
    /// The part of the stack that was copied while the thread was stopped. It starts at `stack_start`.
    pub stack: Vec<u8>,
    pub stack_start: u64,
    /// The memory around the futex that the thread waits on, if that was copied while all threads were stopped.
    pub futex: Option<FutexMemory>,
}

pub struct MappedModule {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub is_executable: bool,
    pub module: Module,
}

pub trait ProcessMemory {
    /// Returns false unless all of the bytes can be read.
    fn read(&self, address: u64, bytes: &mut [u8]) -> bool;

    fn word(&self, address: u64) -> Option<u64> {
        let mut word = [0; 8];
        self.read(address, &mut word).then(|| u64::from_le_bytes(word))
    }

    /// Copies the memory around a futex. A small lock may lie at either end of a mapping, so only the futex itself must
    /// be readable.
    fn around_futex(&self, address: u64) -> Option<FutexMemory> {
        let mut bytes = [0; _];
        let start = address.checked_sub(BYTES_BEFORE as u64)?;
        if self.read(start, &mut bytes) {
            return Some(FutexMemory { bytes });
        }
        bytes.fill(0);
        for (word, offset) in bytes.chunks_mut(4).zip((0..).step_by(4)) {
            if !self.read(start.wrapping_add(offset), word) && offset == BYTES_BEFORE as u64 {
                return None;
            }
        }
        Some(FutexMemory { bytes })
    }

    fn vdso(&self, addresses: &Range<u64>) -> Option<Vec<u8>> {
        let mut image = vec![0; addresses.end.saturating_sub(addresses.start).min(MAX_VDSO_SIZE) as usize];
        self.read(addresses.start, &mut image).then_some(image)
    }
}

/// What is known about other processes, which may hold this process's locks.
pub trait System {
    /// Tells whether a process in another pid namespace shares this memory. A thread id stored there may then belong to
    /// that process.
    fn is_shared_with_other_namespace(&self, address: u64) -> bool;

    /// Tells whether a thread that finds its own id in the lock at this address may really be waiting for a thread with
    /// the same id, in a process that cannot be inspected.
    fn may_be_a_namesake(&self, _address: u64) -> bool {
        false
    }

    /// Identifies the holder of a lock when it is not one of the process's threads.
    fn absent_holder(&self, id: u64, address: u64) -> Holder;

    /// Describes the file that a thread is waiting to lock.
    fn file_lock(&self, descriptor: i32) -> Option<FileLock>;
}

pub struct FileLock {
    pub path: Vec<u8>,
    /// The id of the process that holds the lock.
    pub holder: Option<u64>,
}

/// Returns the module for a file whose start is mapped at `address`. A memfd may hold either JIT code or a whole
/// program.
pub fn module_of_file(path: &[u8], address: u64, memory: &dyn ProcessMemory) -> Module {
    let mut magic = [0; 4];
    if path.starts_with(b"/memfd:") && memory.read(address, &mut magic) && magic == object::elf::ELFMAG {
        return Module::new(ModuleKind::DeletedFile, path.strip_suffix(DELETED).unwrap_or(path));
    }
    Module::of_mapped_file(path)
}

/// The memory that one thread is unwound from: its copied stack, and otherwise the process's memory, read one page at a
/// time.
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
        // The word may lie across two pages, or in a page of which a core has only a part.
        held.and_then(|start| MemoryCopy { start, bytes }.word(address)).or_else(|| self.process.word(address))
    }
}

impl Memory for ThreadMemory<'_> {
    fn word(&self, address: u64) -> Option<u64> {
        self.stack.word(address).or_else(|| self.word_in_process(address))
    }
}
