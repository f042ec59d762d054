//! Stopping a process's threads with ptrace, for just as long as it takes to copy their registers and stacks.
//!
//! The tracer is a thread of its own. It never waits for a tracee and never detaches from one: it ends, and the kernel
//! then lets them all go. That is the only way to let go of a thread that has not stopped. It also means that a signal
//! which a thread was about to take stays with it, whereas a `waitpid` would leave it for us to pass on, and so lose
//! it if we were killed.

use std::collections::BTreeMap;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::ptrace;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{Pid, gettid};

use super::procfs::{self, CPU, Process};
use crate::io::{Error, Result};
use crate::read::formats::process::image::{ProcessMemory, ThreadImage};
use crate::read::formats::process::registers::ThreadRegisters;

/// How long a thread is given to stop.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long the others are kept waiting for one that sleeps in the kernel.
const PATIENCE_WITH_SLEEPERS: Duration = Duration::from_millis(10);
const POLL_INTERVAL: Duration = Duration::from_micros(100);
/// A function may use so much below the stack pointer.
const RED_ZONE: u64 = 128;
/// Of a stack whose end is not known, as of a coroutine in the heap. The rest is read later, if it is needed.
const UNBOUNDED_STACK_COPY: u64 = 64 << 10;

pub struct Snapshot {
    /// In the order of their ids.
    pub threads: Vec<ThreadImage>,
    /// Those that did not stand still with the others.
    pub late: Vec<u64>,
}

/// By thread; `None` for one that has not stopped.
type Copies = BTreeMap<i32, Option<ThreadImage>>;

pub fn take(process: &Process) -> Result<Snapshot> {
    let deadline = Instant::now() + PATIENCE;
    let all = || procfs::thread_ids(process.pid);
    let mut copies = as_tracer(|| copy_threads(process, all, deadline, PATIENCE_WITH_SLEEPERS))?;
    let late = Vec::from_iter(copies.iter().filter(|(_, copy)| copy.is_none()).map(|(&tid, _)| tid));
    if !late.is_empty() {
        for (tid, copy) in as_tracer(|| copy_threads(process, || late.clone(), deadline, PATIENCE))? {
            // The locks may have changed hands since the others were copied.
            copies.insert(tid, copy.map(|copy| ThreadImage { futex: None, ..copy }));
        }
    }
    let threads = Vec::from_iter(copies.into_iter().filter_map(|(tid, copy)| copy.or_else(|| unstopped(tid))));
    if threads.is_empty() {
        return Err(procfs::has_ended());
    }
    Ok(Snapshot { threads, late: late.into_iter().map(|tid| tid as u64).collect() })
}

/// Runs `trace` on a new thread, and returns when the kernel has let go of all that it traced.
fn as_tracer(trace: impl FnOnce() -> Result<Copies> + Send) -> Result<Copies> {
    // Ctrl-Z would keep the process stopped for as long as we are.
    let suspending = SigSet::from_iter([Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU]);
    let _ = suspending.thread_block();
    let outcome = thread::scope(|scope| {
        let tracer = thread::Builder::new().spawn_scoped(scope, || (gettid(), trace()));
        let (tid, copies) =
            tracer.map_err(|error| Error::io("cannot start a thread", &error))?.join().expect("no panic");
        // A join returns a little before the thread is gone.
        while Path::new(&format!("/proc/self/task/{tid}")).exists() {
            thread::sleep(POLL_INTERVAL);
        }
        copies
    });
    let _ = suspending.thread_unblock();
    outcome
}

/// Stops the threads that `list` gives, until it gives no new ones. None runs again before this thread ends.
fn copy_threads(
    process: &Process,
    list: impl Fn() -> Vec<i32>,
    deadline: Instant,
    patience_with_sleepers: Duration,
) -> Result<Copies> {
    let mut stopped = BTreeMap::new();
    loop {
        let mut pending = list();
        pending.retain(|tid| !stopped.contains_key(tid));
        if pending.is_empty() {
            break;
        }
        // Seizing stops nothing, so a refusal comes before any harm.
        for &tid in &pending {
            seize(tid)?;
        }
        for &tid in &pending {
            // It fails for a thread that has ended.
            let _ = ptrace::interrupt(Pid::from_raw(tid));
            stopped.insert(tid, None);
        }
        let interrupted = Instant::now();
        loop {
            pending.retain(|&tid| registers_of(tid).map(|registers| stopped.insert(tid, Some(registers))).is_none());
            let may_yet_stop = |&tid: &i32| match procfs::state(tid) {
                Some(b'D' | b'I') => interrupted.elapsed() < patience_with_sleepers,
                state => state.is_some(),
            };
            if Instant::now() > deadline.max(interrupted + PATIENCE_WITH_SLEEPERS) || !pending.iter().any(may_yet_stop)
            {
                break;
            }
            thread::sleep(POLL_INTERVAL.max(interrupted.elapsed() / 16));
        }
        if Instant::now() > deadline {
            break;
        }
    }
    stopped.retain(|&tid, registers| registers.is_some() || procfs::state(tid).is_some());
    // Memory is copied only now, so that all of it is from a time at which no thread ran.
    Ok(stopped.into_iter().map(|(tid, registers)| (tid, registers.map(|at| copy_thread(tid, at, process)))).collect())
}

fn seize(tid: i32) -> Result<()> {
    match ptrace::seize(Pid::from_raw(tid), ptrace::Options::empty()) {
        Ok(()) | Err(Errno::ESRCH) => Ok(()),
        // One that is ending is refused like one that is forbidden.
        Err(_) if procfs::state(tid).is_none() => Ok(()),
        Err(Errno::EPERM) => Err(procfs::refusal(tid)),
        Err(error) => Err(Error::io("cannot trace it", &error.into())),
    }
}

/// `None` until the thread has stopped.
fn registers_of(tid: i32) -> Option<ThreadRegisters> {
    let r = ptrace::getregs(Pid::from_raw(tid)).ok()?;
    #[cfg(target_arch = "x86_64")]
    let words = [
        r.r15, r.r14, r.r13, r.r12, r.rbp, r.rbx, r.r11, r.r10, r.r9, r.r8, r.rax, r.rcx, r.rdx, r.rsi, r.rdi,
        r.orig_rax, r.rip, r.cs, r.eflags, r.rsp, r.ss, r.fs_base,
    ];
    #[cfg(target_arch = "aarch64")]
    let words = [&r.regs[..], &[r.sp, r.pc]].concat();
    ThreadRegisters::from_words(CPU, &words)
}

fn copy_thread(tid: i32, registers: ThreadRegisters, process: &Process) -> ThreadImage {
    let pointer = registers.general.stack();
    let mut stack = Vec::new();
    let mut stack_start = 0;
    if let Some(mapping) = process.mapping_at(pointer) {
        let end = match registers.thread_pointer {
            _ if mapping.path == b"[stack]" => mapping.addresses.end,
            Some(top) if (pointer..mapping.addresses.end).contains(&top) && mapping.path.is_empty() => top,
            _ => mapping.addresses.end.min(pointer + UNBOUNDED_STACK_COPY),
        };
        stack_start = pointer.saturating_sub(RED_ZONE).max(mapping.addresses.start);
        stack = vec![0; (end - stack_start) as usize];
        if !process.read(stack_start, &mut stack) {
            stack.clear();
        }
    }
    let futex = process.futex_of(&registers);
    ThreadImage { tid: tid as u64, registers: Some(registers), stack, stack_start, futex, ..ThreadImage::default() }
}

/// `None` if it has ended since.
fn unstopped(tid: i32) -> Option<ThreadImage> {
    let state = if procfs::state(tid)? == b'R' { "running" } else { "uninterruptible sleep" };
    let registers = procfs::registers_while_blocked(tid);
    Some(ThreadImage { tid: tid as u64, state: Some(state), registers, ..ThreadImage::default() })
}
