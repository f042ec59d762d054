//! Decides what a thread is doing. It serves text dumps, live processes, cores and recorded waits alike.
//!
//! A thread is idle only where something shows that it waits for work. Any other wait is reported as a wait, so a kind
//! of lock that is not known here cannot hide a hang.

use ahash::HashMap;

use super::{Doubt, LockName, TextId, ThreadFrame, ThreadIndex, ThreadTable};
use crate::profile::FrameId;
use crate::symbol::is_installed_package;
use crate::symbol::waits::{FrameTraits, Role, WAIT_DEPTH};

/// This many of the program's own callers are checked for a name that suggests a lock.
const MAX_CALLERS_CHECKED: usize = 3;

/// What a reader knows of a thread's wait apart from its frames, from memory or from the runtime's own statement.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct WaitEvidence {
    pub kind: Option<WaitKind>,
    /// The address that the thread waits on.
    pub lock: Option<LockName>,
    pub holder: Holder,
    /// Whether the wait has a time limit. `None` leaves that to the names of the frames.
    pub is_timed: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaitKind {
    /// The thread runs, whatever its frames suggest.
    Running,
    /// Java's `RUNNABLE`: the thread may be in a poll, but it is not parked or blocked.
    Runnable,
    /// The thread is in a system call that reads, writes or does other work.
    SystemCall,
    /// The thread sleeps, polls or receives. Its callers may still show that it does so to wait for something else.
    Work,
    /// The thread waits for the holder to end.
    Join,
    Lock,
    /// The thread waits for a result, or for room in a queue.
    Result,
    /// The thread is in a futex or a semaphore, which only its frames can explain.
    Blocked,
}

/// What a waiter's own entry says of who holds its lock.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Holder {
    #[default]
    NotStated,
    Tid(u64),
    Serial(u64),
    /// The name counts only in a dump whose threads have no serial numbers.
    Named {
        name: TextId,
        serial: Option<u64>,
    },
    /// The runtime itself reports this edge as part of a deadlock.
    InReportedCycle(ThreadIndex),
    EndedThread(u64),
    OtherProcess(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// The thread is known to wait for work.
    Idle,
    WaitsForLock,
    /// The thread is in any other wait.
    Waits,
    /// The thread runs, reads or writes, or it holds a lock that has waiters.
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Verdict {
    pub activity: Activity,
    /// A frame takes a lock with a time limit.
    pub takes_timed_lock: bool,
    /// A lock function sleeps on a condition variable, and tries again when that times out.
    pub retries_after_timeout: bool,
    /// The thread waits for another to end.
    pub is_joining: bool,
    /// Why the thread may be part of a deadlock though it does not seem to wait.
    pub doubt: Option<Doubt>,
}

/// Judges a thread by the kind of wait that its reader found, and by its whole stack, leaf first.
pub fn judge(kind: Option<WaitKind>, frames: &[FrameTraits]) -> Verdict {
    let signal = frames
        .iter()
        .take_while(|frame| frame.role != Role::ForkedMain)
        .position(|frame| frame.role == Role::SignalFrame);
    let near = &frames[..signal.unwrap_or(frames.len()).min(WAIT_DEPTH)];
    let mut activity = activity_of(kind, near);
    if let Some(signal) = signal {
        let interrupted = &frames[signal + 1..];
        let interrupted = activity_of(None, &interrupted[..interrupted.len().min(WAIT_DEPTH)]);
        let returns_to_a_wait = matches!(interrupted, Activity::WaitsForLock | Activity::Waits);
        // The code under a handler has not finished, and may hold anything.
        if activity == Activity::Idle
            || activity == Activity::Other && returns_to_a_wait && kind != Some(WaitKind::Running)
        {
            activity = Activity::Waits;
        }
    }
    let is_lock = activity == Activity::WaitsForLock;
    Verdict {
        activity,
        takes_timed_lock: is_lock && near.iter().any(|frame| frame.is_timed),
        retries_after_timeout: is_lock && kind != Some(WaitKind::Lock) && has(near, Role::Condition),
        is_joining: activity == Activity::Idle && has(near, Role::Join),
        doubt: if activity == Activity::Other && kind.is_none() { doubt_about_running(near) } else { None },
    }
}

fn has(frames: &[FrameTraits], role: Role) -> bool {
    frames.iter().any(|frame| frame.role == role)
}

fn activity_of(kind: Option<WaitKind>, near: &[FrameTraits]) -> Activity {
    let (wait_code, callers) = near.split_at(near.iter().take_while(|frame| frame.is_wait_code()).count());
    match kind {
        Some(WaitKind::Running) => return Activity::Other,
        Some(WaitKind::Lock) => return Activity::WaitsForLock,
        Some(WaitKind::Runnable) if innermost_role(near) == Some(Role::RuntimeSleep) => return Activity::Idle,
        Some(WaitKind::Runnable) => return Activity::Other,
        _ => {}
    }
    if near.iter().any(|frame| matches!(frame.role, Role::Lock(_))) {
        return Activity::WaitsForLock;
    }
    let is_asleep = match kind {
        Some(kind) => kind != WaitKind::SystemCall,
        None => innermost_role(near).is_some_and(sleeps),
    };
    if !is_asleep {
        return Activity::Other;
    }
    let awaits_work = matches!(kind, Some(WaitKind::Work | WaitKind::Join));
    if !awaits_work && waits_for_initialiser(wait_code) {
        return Activity::WaitsForLock;
    }
    let has_other_reason = kind == Some(WaitKind::Result)
        || has(near, Role::AwaitsResult)
        || has(&callers[..callers.len().min(MAX_CALLERS_CHECKED)], Role::NamedLikeALock)
        || may_wait_for_gil(near);
    if !has_other_reason && ends_in_wait_for_work(kind, wait_code) { Activity::Idle } else { Activity::Waits }
}

/// Returns the role of the innermost frame that is neither a wrapper nor unnamed.
fn innermost_role(frames: &[FrameTraits]) -> Option<Role> {
    frames.iter().map(|frame| frame.role).find(|role| !matches!(role, Role::Wrapper | Role::Unnamed))
}

fn sleeps(role: Role) -> bool {
    let is_explained = matches!(role, Role::Condition | Role::Join | Role::Sleep | Role::RuntimeSleep | Role::IdleLoop);
    is_explained || matches!(role, Role::AwaitsResult | Role::Initialiser | Role::Blocks | Role::RawSystemCall)
}

/// Whether the thread waits for another to run an initialiser. The thread that runs it has that frame too, so the wait
/// must come straight from the frame.
fn waits_for_initialiser(wait_code: &[FrameTraits]) -> bool {
    let is_other_wait = |role| matches!(role, Role::Sleep | Role::Join | Role::AwaitsWork | Role::AwaitsResult);
    // The code with no name may be the program's, and a condition variable may then be its own.
    let is_unknown_code = |frame: &FrameTraits| frame.role == Role::Unnamed && !frame.is_library;
    let Some(at) = wait_code.iter().position(|frame| frame.role == Role::Initialiser) else { return false };
    let inner = &wait_code[..at];
    let may_be_programs_condition = has(inner, Role::Condition) && inner.iter().any(is_unknown_code);
    !may_be_programs_condition && !inner.iter().any(|frame| is_other_wait(frame.role))
}

/// Whether CPython's evaluation loop waits on a condition variable through code with no name. A stripped CPython has no
/// name for the function that takes the GIL.
fn may_wait_for_gil(near: &[FrameTraits]) -> bool {
    let Some(interpreter) = near.iter().position(|frame| frame.role == Role::Interpreter) else { return false };
    let called = &near[..interpreter];
    let outermost_named = called.iter().rev().find(|frame| frame.role != Role::Unnamed);
    called.iter().all(|frame| frame.is_wait_code())
        && outermost_named.is_some_and(|frame| frame.role == Role::Condition)
}

/// Whether the wait is for work. Each layer of a wait can be built on any other, such as a park on a condition
/// variable, so the outermost layer decides.
fn ends_in_wait_for_work(kind: Option<WaitKind>, wait_code: &[FrameTraits]) -> bool {
    let mut awaits_work = matches!(kind, Some(WaitKind::Work | WaitKind::Join));
    let mut is_in_futex = kind == Some(WaitKind::Blocked);
    let mut is_explained_by_frame = false;
    for frame in wait_code {
        match frame.role {
            Role::Sleep if is_in_futex => {}
            Role::Condition | Role::Join | Role::Sleep | Role::RuntimeSleep | Role::AwaitsWork | Role::IdleLoop => {
                awaits_work = true;
                is_explained_by_frame = true;
            }
            Role::Blocks => {
                is_in_futex = true;
                // A park below every other frame is only how the stated wait is done.
                awaits_work &= !is_explained_by_frame;
            }
            _ => {}
        }
    }
    awaits_work
}

/// A thread that seems to run may be spinning on a lock, or be in a wait whose frames have no names.
fn doubt_about_running(near: &[FrameTraits]) -> Option<Doubt> {
    if near.first().is_some_and(|leaf| leaf.role == Role::Unnamed) {
        return Some(Doubt::UnreadFrames);
    }
    let mut own = near.iter().filter(|frame| frame.is_programs_own());
    own.next().is_some_and(|frame| frame.role == Role::NamedLikeALock).then_some(Doubt::MayBeSpinning)
}

/// Remembers what each distinct frame of a dump says about waiting.
#[derive(Default)]
pub struct TraitsCache(HashMap<FrameId, FrameTraits>);

impl TraitsCache {
    pub fn of(&mut self, table: &ThreadTable, frame: &ThreadFrame) -> FrameTraits {
        *self.0.entry(frame.id).or_insert_with(|| FrameTraits::of(table.info(frame)))
    }

    pub fn of_stack(&mut self, table: &ThreadTable, frames: &[ThreadFrame]) -> Vec<FrameTraits> {
        frames.iter().map(|frame| self.of(table, frame)).collect()
    }

    /// Returns the traits of the innermost frames, which are all that can explain a wait.
    pub fn of_innermost(&mut self, table: &ThreadTable, frames: &[ThreadFrame]) -> Vec<FrameTraits> {
        self.of_stack(table, &frames[..frames.len().min(WAIT_DEPTH)])
    }

    /// Returns the index of the program's own innermost frame, in a stack that is leaf first. That frame is outside the
    /// libraries and the code of the lock. A frame with a source position is preferred.
    pub fn innermost_own_frame(&mut self, table: &ThreadTable, frames: &[ThreadFrame]) -> Option<usize> {
        let innermost = self.of_innermost(table, frames);
        let in_handler = innermost.iter().take_while(|frame| frame.role != Role::SignalFrame).count();
        // A library's own mutex may wait through helpers that are not in the table.
        let start = innermost[..in_handler].iter().rposition(|frame| matches!(frame.role, Role::Lock(_))).unwrap_or(0);
        let mut without_position = None;
        for (index, frame) in frames.iter().enumerate().skip(start) {
            let traits = self.of(table, frame);
            if traits.is_programs_own() && !table.info(frame).file.is_empty() {
                return Some(index);
            }
            let is_unnamed_code = traits.role == Role::Unnamed && !traits.is_library && frame.address != 0;
            if traits.is_programs_own() || is_unnamed_code {
                without_position.get_or_insert(index);
            }
        }
        without_position
    }

    /// Returns the index of the innermost own frame that is not from an installed Python package either. In a training
    /// job, that is the line of the script which has called into the framework.
    pub fn innermost_script_frame(&mut self, table: &ThreadTable, frames: &[ThreadFrame]) -> Option<usize> {
        let own = self.innermost_own_frame(table, frames)?;
        if !is_installed_package(table.info(&frames[own]).file) {
            return Some(own);
        }
        let is_script = |frame: &ThreadFrame| {
            let file = table.info(frame).file;
            file.ends_with(b".py") && !is_installed_package(file) && self.of(table, frame).is_programs_own()
        };
        Some(own + frames[own..].iter().position(is_script).unwrap_or(0))
    }
}

#[cfg(test)]
mod tests {
    use super::Activity::{Idle, Other, Waits, WaitsForLock};
    use super::*;

    fn verdict(kind: Option<WaitKind>, stack: &str) -> Verdict {
        judge(kind, &Vec::from_iter(stack.split(" < ").map(|frame| FrameTraits::of_text(frame.as_bytes()))))
    }

    #[test]
    fn frames_alone_give_each_kind_of_thread() {
        let cases = [
            ("futex_wait < pthread_cond_wait < next_job < main", Idle),
            ("?? < pthread_cond_wait < main", Idle),
            ("epoll_wait < WaitLatch < CheckpointerMain", Idle),
            ("syscall < std::thread::park < std::sync::mpmc::list::Channel<T>::recv < serve", Idle),
            ("sem_wait < uv_sem_wait < node::inspector::(anonymous namespace)::StartIoThreadMain", Idle),
            ("epoll_wait < WaitLatch < WalWriterMain < AuxiliaryProcessMain < <signal handler called> < main", Idle),
            ("nanosleep < load_tariffs < pthread_once < main", Idle),
            ("pthread_cond_wait < load_tariffs < pthread_once < main", Idle),
            ("futex_wait < __pthread_once_slow < main", WaitsForLock),
            ("syscall < g_cond_wait < g_once_impl < main", WaitsForLock),
            ("pthread_cond_timedwait < take_gil < _PyEval_EvalFrameDefault", WaitsForLock),
            ("epoll_wait < WaitLatch < ProcSleep < heap_update", WaitsForLock),
            ("pthread_spin_lock < take_spinlock < main", WaitsForLock),
            ("futex_wait < __pthread_mutex_cond_lock < pthread_cond_wait < main", WaitsForLock),
            ("syscall < main", Waits),
            ("syscall < std::thread::park < main", Waits),
            ("sem_wait < main", Waits),
            ("futex_wait < poll < main", Waits),
            ("pthread_cond_wait < Parker::park < Unsafe_Park < [jit]", Waits),
            ("pthread_cond_wait < std::__1::future<int>::get < main", Waits),
            ("nanosleep < take_spinlock < main", Waits),
            ("pthread_cond_timedwait < [python3] < _PyEval_EvalFrameDefault", Waits),
            ("nanosleep < on_alarm < <signal handler called> < main", Waits),
            ("count < <signal handler called> < pthread_mutex_lock < main", Waits),
            ("count < <signal handler called> < epoll_wait < main", Other),
            ("pthread_cond_wait < c10d::Work::wait < main", Waits),
            ("read < main", Other),
            ("pthread_mutex_unlock < main", Other),
            ("parse < tokio::runtime::Runtime::block_on < main", Other),
        ];
        for (stack, activity) in cases {
            assert_eq!(verdict(None, stack).activity, activity, "{stack}");
        }
    }

    #[test]
    fn evidence_outranks_names_and_callers_refine_it() {
        let cases = [
            (WaitKind::Work, "[app] < [app]", Idle),
            (WaitKind::Work, "runtime.gopark < main.worker", Idle),
            (WaitKind::Work, "runtime.gopark < main.(*Gate).Lock", Waits),
            (WaitKind::Blocked, "[app] < [app]", Waits),
            (WaitKind::Blocked, "[libc.so.6] < pthread_cond_wait < [app]", Idle),
            (WaitKind::Lock, "[libc.so.6] < pthread_cond_wait < [app]", WaitsForLock),
            (WaitKind::Blocked, "__wait < __pthread_once_full < main", WaitsForLock),
            (WaitKind::Join, "[libc.so.6] < [app]", Idle),
            (WaitKind::SystemCall, "syscall < main", Other),
            (WaitKind::Runnable, "java.util.concurrent.locks.ReentrantLock.lock < Shop.main", Other),
            (WaitKind::Running, "pause < main", Other),
        ];
        for (kind, stack, activity) in cases {
            assert_eq!(verdict(Some(kind), stack).activity, activity, "{kind:?} {stack}");
        }
    }

    #[test]
    fn a_running_thread_casts_doubt_only_if_it_may_be_in_a_lock() {
        assert!(verdict(None, "take_spinlock < main").doubt == Some(Doubt::MayBeSpinning));
        assert!(verdict(None, "?? < main").doubt == Some(Doubt::UnreadFrames));
        assert!(verdict(None, "parse < main").doubt.is_none());
        assert!(verdict(Some(WaitKind::SystemCall), "[app] < [app]").doubt.is_none());
    }
}
