//! Stops all threads of a process with ptrace, in a way that cannot leave them stopped.
//!
//! The tracer is a separate thread. It never waits for a stopped tracee and never detaches from one. It simply exits,
//! and the kernel then releases all its tracees. That is the only way to release a thread that has not stopped. It also
//! leaves a pending signal with its thread, whereas `waitpid` would hand the signal to this tool to forward, and it
//! would be lost if the tool were killed.
//!
//! Once the threads have stopped, the tracer does nothing that can block for long, and it enforces its own time limit.
//! The calling thread does the copying, and handles two cases that the tracer cannot.
//!
//! First, an `exec` waits until the process's dead threads are reaped, and `PTRACE_SEIZE` waits until the `exec` is
//! over. The calling thread therefore reaps them.
//!
//! Second, a tracee stays stopped for as long as its tracer is stopped. The signals that would stop this tool are
//! therefore blocked, and a timer undoes SIGSTOP, which cannot be blocked.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::sys::ptrace;
use nix::sys::signal::{SigEvent, SigSet, SigevNotify, SigmaskHow, Signal};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};
use nix::time::ClockId;
use nix::unistd::{Pid, gettid};

use super::procfs::{self, CPU};
use crate::io::{Error, Result};
use crate::read::formats::process::registers::ThreadRegisters;

/// How long the stopped threads are kept waiting for one that sleeps in the kernel.
pub const PATIENCE_WITH_SLEEPERS: Duration = Duration::from_millis(10);
/// The tracer releases the threads after this time even if the copy is incomplete, as when memory is on a slow disk.
const MAX_COPY_TIME: Duration = Duration::from_secs(1);
/// A tracer that is this far past its deadline is blocked in the kernel, and is abandoned.
const MAX_OVERRUN: Duration = Duration::from_secs(2);
/// How long a SIGSTOP can keep the tool, and so the process, from running.
const WAKE_UP_AFTER: Duration = Duration::from_millis(250);
const REAP_INTERVAL: Duration = Duration::from_millis(5);
const POLL_INTERVAL: Duration = Duration::from_micros(100);
/// `PTRACE_SEIZE` fails briefly for a thread that is exiting, or that is taking over the main thread's id in an `exec`.
const SEIZE_ATTEMPTS: usize = 3;

/// The registers of each thread, by its id. They are `None` for a thread that did not stop in time.
pub type StoppedThreads = BTreeMap<i32, Option<ThreadRegisters>>;

/// Which threads to stop, and how long to wait for them.
pub struct Request {
    pub pid: i32,
    /// The threads to stop. `None` means all threads, including any that start in the meantime.
    pub threads: Option<Vec<i32>>,
    pub deadline: Instant,
    pub patience_with_sleepers: Duration,
}

pub struct Held<T> {
    pub copy: T,
    /// Whether the threads stayed stopped until the copy was complete.
    pub is_consistent: bool,
}

/// Stops the threads, calls `copy`, and returns once the kernel has released them all.
pub fn while_stopped<T>(request: Request, copy: impl FnOnce(StoppedThreads) -> T) -> Result<Held<T>> {
    let mut guard = SuspensionGuard::new()?;
    let give_up_at = request.deadline.max(Instant::now()) + MAX_OVERRUN;
    let (report, reported) = mpsc::channel();
    let (release, released) = mpsc::channel::<()>();
    let trace = move || {
        let stopped = stop_threads(&request);
        let is_holding = stopped.is_ok();
        let _ = report.send(stopped);
        let is_consistent = is_holding && released.recv_timeout(MAX_COPY_TIME) != Err(RecvTimeoutError::Timeout);
        (gettid(), is_consistent)
    };
    let tracer = thread::Builder::new().spawn(trace).map_err(|error| Error::io("cannot start a thread", &error))?;

    let stopped = loop {
        guard.postpone_wake_up();
        match reported.recv_timeout(REAP_INTERVAL) {
            Ok(stopped) => break stopped,
            // The second wait allows for a tool that was frozen, and whose tracer has not had time to run since.
            Err(_) if Instant::now() > give_up_at => match reported.recv_timeout(MAX_OVERRUN) {
                Ok(stopped) => break stopped,
                Err(_) => return Err(Error::failed("it cannot be traced now, since an exec of its own does not end")),
            },
            Err(_) => reap_dead_threads(),
        }
    };
    let copy = stopped.map(copy);
    drop(release);
    let (tracer_id, is_consistent) = tracer.join().expect("a panic ends the tool");
    // `join` returns shortly before the kernel has removed the thread.
    while Path::new(&format!("/proc/self/task/{tracer_id}")).exists() {
        thread::sleep(POLL_INTERVAL);
    }
    Ok(Held { copy: copy?, is_consistent })
}

/// Prevents this tool from being suspended while the guard exists. Threads that start in that time inherit the signal
/// mask.
struct SuspensionGuard {
    earlier_mask: SigSet,
    /// The timer sends SIGCONT. That would also discard a pending Ctrl-Z, so it fires only if the tool has stalled.
    timer: Timer,
}

impl SuspensionGuard {
    fn new() -> Result<SuspensionGuard> {
        let failed = |error: Errno| Error::io("cannot set a timer", &error.into());
        let resume = SigEvent::new(SigevNotify::SigevSignal { signal: Signal::SIGCONT, si_value: 0 });
        let timer = Timer::new(ClockId::CLOCK_MONOTONIC, resume).map_err(failed)?;
        // After SIGQUIT, the tracer would stay alive until this tool's own core dump was written.
        let put_off = SigSet::from_iter([Signal::SIGTSTP, Signal::SIGTTIN, Signal::SIGTTOU, Signal::SIGQUIT]);
        let earlier_mask = put_off.thread_swap_mask(SigmaskHow::SIG_BLOCK).map_err(failed)?;
        let mut guard = SuspensionGuard { earlier_mask, timer };
        guard.postpone_wake_up();
        Ok(guard)
    }

    fn postpone_wake_up(&mut self) {
        // Setting a timer that exists fails only for a time that is not valid.
        let _ = self.timer.set(Expiration::Interval(WAKE_UP_AFTER.into()), TimerSetTimeFlags::empty());
    }
}

impl Drop for SuspensionGuard {
    fn drop(&mut self) {
        // The timer is disarmed first, or it would undo a pending Ctrl-Z that is about to be delivered.
        let _ = self.timer.set(Expiration::OneShot(Duration::ZERO.into()), TimerSetTimeFlags::empty());
        let _ = self.earlier_mask.thread_set_mask();
    }
}

/// Reaps the tracees that have died. A plain wait would also report stopped tracees and consume their signals, so each
/// is first examined with `WNOWAIT`. During an `exec` no stopped tracee can hide the dead ones, since it kills them
/// all.
fn reap_dead_threads() {
    let flags = WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::__WALL;
    while let Ok(WaitStatus::Exited(tid, _) | WaitStatus::Signaled(tid, ..)) =
        waitid(Id::All, flags | WaitPidFlag::WNOWAIT)
    {
        if waitid(Id::Pid(tid), flags).is_err() {
            break;
        }
    }
}

/// Stops the requested threads. They stay stopped until the calling thread exits.
fn stop_threads(request: &Request) -> Result<StoppedThreads> {
    let mut stopped = StoppedThreads::new();
    loop {
        let mut pending = request.threads.clone().unwrap_or_else(|| procfs::thread_ids(request.pid));
        pending.retain(|tid| !stopped.contains_key(tid));
        if pending.is_empty() {
            break;
        }
        // Seizing does not stop a thread, so a permission error comes before the process is disturbed.
        for &tid in &pending {
            seize(tid)?;
        }
        for &tid in &pending {
            interrupt(tid);
            stopped.insert(tid, None);
        }
        collect_registers(pending, request, &mut stopped);
        if Instant::now() > request.deadline {
            break;
        }
    }
    stopped.retain(|&tid, registers| registers.is_some() || procfs::state(tid).is_some());
    Ok(stopped)
}

/// Waits until the interrupted threads have stopped, or the request's patience has run out.
fn collect_registers(mut pending: Vec<i32>, request: &Request, stopped: &mut StoppedThreads) {
    let start = Instant::now();
    let deadline = request.deadline.max(start + PATIENCE_WITH_SLEEPERS);
    loop {
        pending.retain(|&tid| {
            let registers = registers_of(tid);
            stopped.insert(tid, registers);
            registers.is_none()
        });
        let may_yet_stop = |&tid: &i32| match procfs::state(tid) {
            Some(b'D' | b'I') => start.elapsed() < request.patience_with_sleepers,
            state => state.is_some(),
        };
        if Instant::now() > deadline || !pending.iter().any(may_yet_stop) {
            return;
        }
        // After an `exec`, the main thread's id is that of another thread, which may not be traced or interrupted yet.
        if start.elapsed() > PATIENCE_WITH_SLEEPERS && pending.contains(&request.pid) && seize(request.pid).is_ok() {
            interrupt(request.pid);
        }
        thread::sleep(POLL_INTERVAL.max(start.elapsed() / 16));
    }
}

/// Succeeds also if the thread has ended, or is already traced by this tracer.
fn seize(tid: i32) -> Result<()> {
    for _ in 0..SEIZE_ATTEMPTS {
        match ptrace::seize(Pid::from_raw(tid), ptrace::Options::empty()) {
            Ok(()) | Err(Errno::ESRCH) => return Ok(()),
            Err(Errno::EPERM) if procfs::state(tid).is_none() => return Ok(()),
            Err(Errno::EPERM) if procfs::tracer_of(tid) == Some(gettid().as_raw()) => return Ok(()),
            Err(Errno::EPERM) => continue,
            Err(error) => return Err(Error::io("cannot trace it", &error.into())),
        }
    }
    Err(procfs::refusal(tid))
}

fn interrupt(tid: i32) {
    // The call fails only for a thread that has ended.
    let _ = ptrace::interrupt(Pid::from_raw(tid));
}

/// Returns `None` until the thread has stopped.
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
