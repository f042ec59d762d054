//! Getting memory: the allocator, and tables that come straight from the kernel.
//!
//! Running out of memory ends the run with a message and exit status 1, where Rust's default is to abort. Nothing needs
//! cleaning up first: an output file has no name until it is whole, and neither has a temporary file.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use memmap2::{MmapMut, MmapOptions};

#[global_allocator]
static ALLOCATOR: ExitingAllocator = ExitingAllocator;

static TOOL_NAME: OnceLock<String> = OnceLock::new();
static BEFORE_EXIT: OnceLock<fn()> = OnceLock::new();

thread_local! {
    /// Whether the caller of the current allocation reports a failure itself.
    static IS_FALLIBLE: Cell<bool> = const { Cell::new(false) };
}

/// Sets the name that the out-of-memory message starts with.
pub fn set_tool_name(name: &str) {
    let _ = TOOL_NAME.set(name.to_owned());
}

/// Has every large block mapped by itself, so that it goes back to the system when it is freed or moved. By default glibc
/// stops doing so once it has freed one such block, and the tables that grow then leave holes of megabytes in its heap.
/// The buffers of one input are smaller, and stay in the heap for the next.
pub fn map_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: these calls only set thresholds, and no other thread has been started yet.
    unsafe {
        nix::libc::mallopt(nix::libc::M_MMAP_THRESHOLD, 160 << 10);
        nix::libc::mallopt(nix::libc::M_TRIM_THRESHOLD, 1 << 20);
    }
}

/// Registers `restore` to run before the message is printed, so that the viewer can reset the terminal.
pub fn before_exit(restore: fn()) {
    let _ = BEFORE_EXIT.set(restore);
}

/// Runs a `try_reserve` so that it can return its error. The allocator cannot otherwise tell such a call from the ones
/// that must end the run.
pub fn allow_allocation_failure<T, E>(reserve: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    IS_FALLIBLE.set(true);
    let result = reserve();
    IS_FALLIBLE.set(false);
    result
}

/// Prints the message and exits, without allocating.
#[cold]
pub fn exit_out_of_memory() -> ! {
    static IS_EXITING: AtomicBool = AtomicBool::new(false);
    // If `restore` itself runs out of memory, it must not wait below for its own thread.
    IS_FALLIBLE.set(true);
    // Several threads may run out at once, and only the first prints.
    while IS_EXITING.swap(true, Ordering::Relaxed) {
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    if let Some(restore) = BEFORE_EXIT.get() {
        restore();
    }
    for part in [TOOL_NAME.get().map_or("stackpipe", String::as_str), ": there is not enough memory to go on\n"] {
        let _ = nix::unistd::write(std::io::stderr(), part.as_bytes());
    }
    // Exit handlers might allocate, or wait for a lock that this thread holds.
    signal_hook::low_level::exit(1)
}

struct ExitingAllocator;

#[inline]
fn checked(block: *mut u8) -> *mut u8 {
    if block.is_null() && !IS_FALLIBLE.get() {
        exit_out_of_memory();
    }
    block
}

// SAFETY: each call goes to the system's allocator with the caller's arguments, so the caller's promises hold for
// that one too. Its result is returned unchanged, or the process ends without unwinding.
unsafe impl GlobalAlloc for ExitingAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        checked(unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        checked(unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        checked(unsafe { System.realloc(block, layout, new_size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe { System.dealloc(block, layout) }
    }
}

const HUGE_PAGE: usize = 2 << 20;

/// The slots of a hash table, each of `N` words that start as zeros.
///
/// A hash table soon touches all its pages, so they are mapped at once, which costs less than a fault for each. A large
/// one gets huge pages, since a random look-up otherwise misses the TLB. The memory goes back to the system on drop.
pub struct Slots<const N: usize> {
    mapping: MmapMut,
    count: usize,
}

impl<const N: usize> Slots<N> {
    pub fn new(count: usize) -> Slots<N> {
        Slots::try_new(count).unwrap_or_else(|| exit_out_of_memory())
    }

    /// Returns `None` if there is not enough memory.
    pub fn try_new(count: usize) -> Option<Slots<N>> {
        let length = count.checked_mul(size_of::<[u32; N]>())?;
        let mut options = MmapOptions::new();
        if length < HUGE_PAGE {
            options.populate();
        }
        let mapping = options.len(length).map_anon().ok()?;
        #[cfg(target_os = "linux")]
        if length >= HUGE_PAGE {
            // A system without huge pages refuses, and that costs only speed.
            let _ = mapping.advise(memmap2::Advice::HugePage);
        }
        Some(Slots { mapping, count })
    }
}

impl<const N: usize> Deref for Slots<N> {
    type Target = [[u32; N]];

    #[inline]
    fn deref(&self) -> &[[u32; N]] {
        // SAFETY: the mapping starts on a page and has room for `count` slots, and any bytes are valid words. A checked
        // cast would divide and test the alignment at each look-up.
        unsafe { std::slice::from_raw_parts(self.mapping.as_ptr().cast(), self.count) }
    }
}

impl<const N: usize> DerefMut for Slots<N> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [[u32; N]] {
        // SAFETY: as in `deref`, and the mapping is private to this value.
        unsafe { std::slice::from_raw_parts_mut(self.mapping.as_mut_ptr().cast(), self.count) }
    }
}
