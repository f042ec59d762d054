//! Telling stacks that wait for work from those that run, or wait for a lock.

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::{RegexSet, RegexSetBuilder};

use super::{FrameParts, NameStyle};
use crate::io::Result;

/// What a function says about the thread that is in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// The kernel's idle loop: the CPU has nothing to run.
    CpuIdle,
    WaitsForLock,
    WaitsForWork,
    /// Blocks, for a reason that only its callers tell.
    Blocks,
    /// Stands between a wait and its cause, and says nothing by itself.
    Passes,
    Runs,
}

/// The first pattern that matches a whole function name decides.
const PATTERNS: [(Activity, &str); 5] = [
    (
        Activity::CpuIdle,
        r"(pv_)?native_(safe_)?halt | (default|arch_cpu|poll|mwait|xen|cpu_do|cpu)_idle | intel_idle\w*
        | mwait_idle_with_hints\S* | acpi_(safe_halt|idle_do_entry|idle_enter\w*|processor_ffh_cstate_enter)
        | cpuidle_enter(_state)? | default_idle_call | do_idle | cpu_idle_poll\S* | (xen|tdx|arch)_safe_halt
        | xen_hypercall_sched_op | io_idle | snooze_loop | mach_cpu_idle | i86_mwait | machine_idle",
    ),
    (
        Activity::WaitsForLock,
        r"pthread_(mutex|rwlock|spin)_\w*lock\w* | lll_(timed)?lock_wait\w* | futex_lock_pi\w*
        | psynch_(mutexwait|rw_\w+lock) | os_unfair_lock_lock\w* | Rtl\w*(CriticalSection|SRWLock)\w*
        | .*(Mutex|RwLock)::(lock|read|write)\w* | .*::Mutex::Lock\w*
        | sync\.(runtime_Semacquire(RW)?Mutex\w*|\(\*(RW)?Mutex\)\.\w*[lL]ock\w*) | internal/sync\..*Mutex.*
        | java\.util\.concurrent\.locks\.(Reentrant|Stamped)\S*",
    ),
    (
        Activity::WaitsForWork,
        r"pthread_(cond_\w*wait\w*|\w*join\w*|barrier_wait) | (new_)?sem_\w*wait\w* | epoll_p?wait2? | p?poll
        | p?select(\d+\w*)? | accept4? | (clock_)?nanosleep\w* | u?sleep | pause | sig(timed)?wait\w* | sigsuspend
        | wait(pid|id|4) | msgrcv | mq_\w*receive | io_(getevents|uring_enter) | kevent\w* | port_getn?
        | psynch_cvwait | semwait_signal | workq_kernreturn | mach_msg\w* | semaphore_\w*wait\w*
        | (Zw|Nt)(DelayExecution|RemoveIoCompletion\w*|WaitForWorkViaWorkerFactory)
        | std::(\w+::)*(condition_variable\w*|Condvar)::\w*wait\w* | std::thread::(join|park\w*|sleep)
        | java\.lang\.(Thread\.(sleep\w*|join)|Object\.wait0?|ref\.Reference\.waitForReferencePendingList)
        | java\.util\.concurrent\.locks\.\S*Condition\S* | java\.lang\.ProcessHandleImpl\.waitForProcessExit0
        | sun\.nio\.\S*\.(e?[pP]oll\w*|wait|accept0?|epollWait) | java\.net\.\w+\.(socketAccept|accept0)
        | time\.Sleep | runtime\.(chanrecv\w*|selectgo|netpoll\w*|notet?sleep\w*|epollwait|usleep|block)
        | internal/poll\.runtime_pollWait | os/signal\.signal_recv | sync\.runtime_(notifyListWait|Semacquire\w*)
        | ((Condition|Event|Popen)\.)?wait | (Thread\.)?(wait_for_tstate_lock) | \w*Selector\.\w*select
        | socket\.accept",
    ),
    (
        Activity::Blocks,
        r"\w*futex\w* | .*::futex_wait | ulock_wait2? | lwp_park | (Zw|Nt)?WaitFor\w+ | runtime\.(futex\w*|gopark\w*)
        | (jdk\.internal|sun)\.misc\.Unsafe\.park",
    ),
    (
        Activity::Passes,
        r"syscall | \w*syscall_cancel\w* | kernel_vsyscall | \?\? | runtime\.semacquire\w*
        | java\.util\.concurrent\.(locks\.\S*|ForkJoinPool\.\w*[mM]anagedBlock)",
    ),
];

/// How many frames may stand between a wait and the lock function that it serves.
pub const MAX_LOCK_HELPERS: usize = 12;

static MATCHER: LazyLock<RegexSet> = LazyLock::new(|| {
    let whole_names = PATTERNS.iter().map(|(_, names)| format!("^({names})$"));
    RegexSetBuilder::new(whole_names).ignore_whitespace(true).unicode(false).build().expect("the patterns are valid")
});

/// Whether a function lets go of a lock, though its name has the same words as one that takes it.
pub fn is_unlock(name: &[u8]) -> bool {
    NameStyle::Short.apply(name).contains_str("nlock")
}

/// Whether a name suggests some lock or one-time initialisation that the patterns above do not know.
pub fn hints_at_a_lock(name: &[u8]) -> bool {
    let name = NameStyle::Short.apply(name).to_ascii_lowercase();
    let is_lock = |at: usize| !["b", "c", "un"].iter().any(|other_word| name[..at].ends_with_str(other_word));
    name.find_iter("lock").any(is_lock)
        || ["guard_acquire", "pthread_once", "call_once", "fcntl", "critical"]
            .iter()
            .any(|hint| name.contains_str(hint))
}

/// Whether a frame belongs to a language's runtime or standard library.
pub fn is_plumbing(name: &[u8], location: Option<&[u8]>) -> bool {
    const PREFIXES: [&str; 12] =
        ["_", "::_", "std::", "core::", "alloc::", "java.", "jdk.", "sun.", "runtime.", "sync.", "futex_", "lll_"];
    const FOLDERS: [&str; 4] = ["/usr/include/", "sysdeps/", "nptl/", "threading.py"];
    // A function template may be printed with its return type.
    let name = name.rsplit_str(" ").next().filter(|last| last.starts_with(b"std::")).unwrap_or(name);
    PREFIXES.iter().any(|prefix| name.starts_with_str(prefix))
        || name.contains_str("$$Lambda")
        || location.is_some_and(|location| FOLDERS.iter().any(|folder| location.contains_str(folder)))
}

impl Activity {
    pub fn of(frame: &[u8]) -> Activity {
        let name = FrameParts::of_text(frame).name;
        let name = name.rsplit(|byte| b"`!".contains(byte)).next().unwrap_or(name);
        let name = NameStyle::Short.apply(name.strip_suffix(b"_[k]").unwrap_or(name));
        let mut name = &name[..name.find_byte(b'@').unwrap_or(name.len())];
        // The C library has several spellings of each function.
        for prefix in ["__GI_", "_", "_", "_", "libc_"] {
            name = name.strip_prefix(prefix.as_bytes()).unwrap_or(name);
        }
        MATCHER.matches(name).iter().next().map_or(Activity::Runs, |first| PATTERNS[first].0)
    }

    /// What a thread does, from what its frames say, leaf first.
    pub fn of_stack(mut frames: impl Iterator<Item = Result<Activity>>) -> Result<Activity> {
        let mut cause = Activity::Runs;
        let mut blocks = false;
        for activity in frames.by_ref() {
            match activity? {
                Activity::Blocks => blocks = true,
                Activity::Passes => continue,
                telling => {
                    cause = telling;
                    break;
                }
            }
        }
        if matches!(cause, Activity::CpuIdle | Activity::WaitsForLock) || cause == Activity::Runs && !blocks {
            return Ok(cause);
        }
        // A library's own mutex may park, sleep or wait on a condition, through helpers that we do not know.
        for outer in frames.take(MAX_LOCK_HELPERS) {
            if outer? == Activity::WaitsForLock {
                return Ok(Activity::WaitsForLock);
            }
        }
        Ok(Activity::WaitsForWork)
    }

    pub fn is_idle(self) -> bool {
        matches!(self, Activity::CpuIdle | Activity::WaitsForWork)
    }
}
