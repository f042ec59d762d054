//! What is copied from a live process while it stands still: registers, stacks, and the words around each futex.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use ahash::HashMap;

use super::procfs::{self, Process};
use super::tracer::{self, Held, PATIENCE_WITH_SLEEPERS, Request, StoppedThreads};
use crate::io::Result;
use crate::read::formats::process::image::{ProcessMemory, ThreadImage};
use crate::read::formats::process::registers::ThreadRegisters;

/// How long a thread is given to stop.
const PATIENCE: Duration = Duration::from_secs(1);
/// A function may use so much below the stack pointer.
const RED_ZONE: u64 = 128;
/// So much is copied of a stack whose end is not known, such as a fiber's. The rest is read later, if it is needed.
const UNBOUNDED_STACK_COPY: u64 = 64 << 10;
/// The most that is copied of a mapping that is one thread's stack and nothing else.
const MAX_STACK_COPY: u64 = 16 << 20;
/// The most that is copied of a stack that may share its mapping with other things.
const MAX_UNGUARDED_STACK_COPY: u64 = 256 << 10;

pub struct Snapshot {
    /// In the order of their ids.
    pub threads: Vec<ThreadImage>,
    /// The threads that did not stand still with the others.
    pub late: Vec<u64>,
    /// False if the process ran on before the copy was done.
    pub is_consistent: bool,
    /// False if an `exec` came between the opening of the process and the copy.
    pub is_of_same_program: bool,
}

/// By thread. The copy is `None` for a thread that has not stopped.
type Copies = BTreeMap<i32, Option<ThreadImage>>;

pub fn take(process: &Process) -> Result<Snapshot> {
    let pid = process.pid;
    let deadline = Instant::now() + PATIENCE;
    let all = Request { pid, threads: None, deadline, patience_with_sleepers: PATIENCE_WITH_SLEEPERS };
    let copy_all = |stopped| (copy_threads(stopped, process), process.runs_same_program());
    let Held { copy: (mut copies, mut is_of_same_program), is_consistent } = tracer::while_stopped(all, copy_all)?;
    if !is_consistent {
        copies.values_mut().flatten().for_each(|copy| copy.futex = None);
    }
    let late = Vec::from_iter(copies.iter().filter(|(_, copy)| copy.is_none()).map(|(&tid, _)| tid));
    if !late.is_empty() && is_of_same_program {
        let rest = Request { pid, threads: Some(late.clone()), deadline, patience_with_sleepers: PATIENCE };
        for (tid, copy) in tracer::while_stopped(rest, |stopped| copy_threads(stopped, process))?.copy {
            // The locks may have changed hands since the others were copied.
            let without_call = |registers| ThreadRegisters { call: None, ..registers };
            copies.insert(tid, copy.map(|copy| ThreadImage { registers: copy.registers.map(without_call), ..copy }));
        }
        is_of_same_program = process.runs_same_program();
    }
    let threads = Vec::from_iter(copies.into_iter().filter_map(|(tid, copy)| copy.or_else(|| unstopped(tid))));
    let late = late.into_iter().map(|tid| tid as u64).collect();
    Ok(Snapshot { threads, late, is_consistent, is_of_same_program })
}

fn copy_threads(stopped: StoppedThreads, process: &Process) -> Copies {
    // The threads of a pool wait on one futex, which is read once.
    let mut futexes = HashMap::default();
    let mut copy_thread = |tid: i32, registers: ThreadRegisters| {
        let addresses = stack_in_use(&registers, process);
        let mut stack = vec![0; (addresses.end - addresses.start) as usize];
        process.read_some(addresses.start, &mut stack);
        let futex = registers
            .futex_wait()
            .and_then(|wait| *futexes.entry(wait.address).or_insert_with(|| process.around_futex(wait.address)));
        let stack_start = addresses.start;
        ThreadImage { tid: tid as u64, registers: Some(registers), stack, stack_start, futex, ..ThreadImage::default() }
    };
    stopped.into_iter().map(|(tid, registers)| (tid, registers.map(|at| copy_thread(tid, at)))).collect()
}

/// The C library keeps what the thread pointer points to right above a thread's stack. But a thread may be running on a
/// fiber's stack or a signal stack, far below that in the same allocation.
fn stack_in_use(registers: &ThreadRegisters, process: &Process) -> Range<u64> {
    let pointer = registers.general.stack();
    let unbounded_end = pointer.saturating_add(UNBOUNDED_STACK_COPY);
    // A thread that has just started has a stack that the list of mappings lacks.
    let Some(mapping) = process.mapping_at(pointer) else { return pointer..unbounded_end };
    let Range { start, end } = mapping.addresses;
    let has_guard_page =
        start.checked_sub(1).and_then(|below| process.mapping_at(below)).is_some_and(|it| !it.is_readable);
    let most = if has_guard_page { MAX_STACK_COPY } else { MAX_UNGUARDED_STACK_COPY };
    let top = match registers.thread_pointer {
        _ if mapping.path == b"[stack]" => pointer + MAX_STACK_COPY,
        Some(top) if (pointer..end).contains(&top) && top - pointer <= most => top,
        _ => unbounded_end,
    };
    pointer.saturating_sub(RED_ZONE).max(start)..top.min(end)
}

/// `None` if the thread has ended since.
fn unstopped(tid: i32) -> Option<ThreadImage> {
    let state = if procfs::state(tid)? == b'R' { "running" } else { "uninterruptible sleep" };
    let registers = procfs::registers_while_blocked(tid);
    Some(ThreadImage { tid: tid as u64, state: Some(state), registers, ..ThreadImage::default() })
}
