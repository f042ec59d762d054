//! Copies what must be read at one moment: registers, stacks, the memory around each futex, and the stacks of the
//! process's language. The process stands still only for this.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use ahash::HashMap;

use super::procfs::{self, Process};
use super::tracer::{self, Held, PATIENCE_WITH_SLEEPERS, Request, StoppedThreads};
use crate::io::Result;
use crate::read::formats::process::image::{ProcessMemory, ThreadImage};
use crate::read::formats::process::language::{Language, LanguageStacks};
use crate::read::formats::process::registers::ThreadRegisters;

/// How long a thread is given to stop.
const PATIENCE: Duration = Duration::from_secs(1);
/// The number of bytes below the stack pointer that a function may use.
const RED_ZONE: u64 = 128;
/// The number of bytes that are copied from a stack whose end is unknown, such as a fiber's. The rest is read later if
/// needed.
const UNBOUNDED_STACK_COPY: u64 = 64 << 10;
/// The most that is copied of a mapping that is one thread's stack and nothing else.
const MAX_STACK_COPY: u64 = 16 << 20;
/// The most that is copied of a stack that may share its mapping with other things.
const MAX_UNGUARDED_STACK_COPY: u64 = 256 << 10;

pub struct Snapshot {
    /// The threads, in order of their ids.
    pub threads: Vec<ThreadImage>,
    pub stacks: LanguageStacks,
    /// The threads that did not stop together with the others.
    pub late: Vec<u64>,
    /// Whether the process stayed stopped until the copy was complete.
    pub is_consistent: bool,
    /// Whether there was no `exec` between opening the process and copying it.
    pub is_of_same_program: bool,
}

/// The copy of each thread by its id, or `None` for a thread that did not stop.
type Copies = BTreeMap<i32, Option<ThreadImage>>;

pub fn take(process: &Process, language: &Language<'_>) -> Result<Snapshot> {
    let pid = process.pid;
    let deadline = Instant::now() + PATIENCE;
    let all = Request { pid, threads: None, deadline, patience_with_sleepers: PATIENCE_WITH_SLEEPERS };
    let copy_all = |stopped| {
        let copies = copy_threads(stopped, process);
        let stacks = language.copy(process, &Vec::from_iter(copies.values().flatten()));
        (copies, stacks, process.runs_same_program())
    };
    let Held { copy: (mut copies, stacks, mut is_of_same_program), is_consistent } =
        tracer::while_stopped(all, copy_all)?;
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
    Ok(Snapshot { threads, stacks, late, is_consistent, is_of_same_program })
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

/// Returns the part of a thread's stack to copy. The thread pointer usually marks the top of the stack, but the thread
/// may be running on a fiber's stack or a signal stack, far below that in the same allocation.
fn stack_in_use(registers: &ThreadRegisters, process: &Process) -> Range<u64> {
    let pointer = registers.general.stack();
    let unbounded_end = pointer.saturating_add(UNBOUNDED_STACK_COPY);
    // The stack of a thread that has just started is not yet in the list of mappings.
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

/// Describes a thread that could not be stopped. Returns `None` if the thread has since ended.
fn unstopped(tid: i32) -> Option<ThreadImage> {
    let state = if procfs::state(tid)? == b'R' { "running" } else { "uninterruptible sleep" };
    let registers = procfs::registers_while_blocked(tid);
    Some(ThreadImage { tid: tid as u64, state: Some(state), registers, ..ThreadImage::default() })
}
