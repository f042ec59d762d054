//! What a frame says about whether its thread waits, and for what.

use std::sync::LazyLock;

use bstr::ByteSlice;

use super::canonical::{canonical_name, words_of};
use super::library::{is_library_frame, python_module};
use super::wait_functions::WAIT_FUNCTIONS;
use super::{FrameInfo, basename};
use crate::io::Result;

/// How many of a stack's innermost frames can explain its wait. A build without inlining needs about a dozen.
pub const WAIT_DEPTH: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// The idle loop of the kernel or of V8, which has nothing to run.
    IdleLoop,
    /// The frames inside this one are a signal handler's.
    SignalFrame,
    /// Takes a lock, whatever it sleeps in further down.
    Lock(LockKind),
    /// Runs the program's code once, and makes other threads wait for that as for a lock.
    Initialiser,
    /// Waits for a result or for room: a future, a latch, a full queue.
    AwaitsResult,
    Condition,
    Join,
    /// A system call that sleeps, polls or accepts. Over a futex it can only be another function of that name.
    Sleep,
    /// A sleep, poll or accept in Go, Java or Python, where it may be built on a park.
    RuntimeSleep,
    /// Waits for work by means of the functions that it calls: a queue's receive, or a pool's parking.
    AwaitsWork,
    /// A futex, a semaphore or a park. Only its callers tell why the thread is in it.
    Blocks,
    /// `syscall`, which libraries call mostly for futexes.
    RawSystemCall,
    /// A function between a wait and its cause, which says nothing by itself.
    Wrapper,
    /// Starts the life of a forked child, and never returns. PostgreSQL up to 15 forks inside a signal handler.
    ForkedMain,
    /// CPython's evaluation loop.
    Interpreter,
    /// Belongs to a runtime that has threads or locks of its own, which native frames do not show.
    HidesThreads,
    /// The function is not in the table, and has a word such as `lock` in its name.
    NamedLikeALock,
    Unnamed,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    PthreadMutex,
    OtherOfCLibrary,
    Other,
}

/// All that a frame's name and place say about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameTraits {
    pub role: Role,
    /// The function takes a lock with a time limit.
    pub is_timed: bool,
    /// The frame is not the program's own.
    pub is_library: bool,
}

impl FrameTraits {
    pub fn of(info: FrameInfo<'_>) -> FrameTraits {
        let FrameInfo { name, file, module, .. } = info;
        if let Some(module) = module_of_unnamed(name, module) {
            let role = if basename(module) == b"libjvm.so" { Role::HidesThreads } else { Role::Unnamed };
            return FrameTraits { role, is_timed: false, is_library: is_library_frame(b"", b"", file, module) };
        }
        if name == b"<signal handler called>" {
            return FrameTraits { role: Role::SignalFrame, is_timed: false, is_library: true };
        }
        if name == b"(idle)" {
            return FrameTraits { role: Role::IdleLoop, is_timed: false, is_library: true };
        }
        let canonical = canonical_name(name);
        let is_library = is_library_frame(name, &canonical, file, module);
        let listed = match python_module(file) {
            Some(python_module) if is_library => {
                let function = name.rsplit_str(".").next().unwrap_or(name);
                role_in_table(&[b"py:", python_module, b":", function].concat())
            }
            // The program's own Python functions may be called anything, `wait` and `poll` too.
            Some(_) => None,
            None => role_in_table(&canonical),
        };
        let mut components = canonical.rsplit(|byte| b":.".contains(byte)).filter(|part| !part.is_empty());
        let function = words_of(components.next().unwrap_or_default());
        let class = words_of(components.next().unwrap_or_default());
        let is_timed = has_time_limit(&function);
        let role = match listed {
            Some(Role::Lock(_)) if never_waits(&function) && !is_timed => Role::Other,
            Some(role) => role,
            None if !is_library && !never_waits(&function) && (names_a_lock(&function) || names_a_lock(&class)) => {
                Role::NamedLikeALock
            }
            None => Role::Other,
        };
        FrameTraits { role, is_timed: is_timed && matches!(role, Role::Lock(_)), is_library }
    }

    /// Returns the traits of a frame that is only text, as in folded stacks.
    pub fn of_text(frame: &[u8]) -> FrameTraits {
        FrameTraits::of(FrameInfo::of_text(frame))
    }

    /// Whether the frame can stand between the place where a thread sleeps and the function that says why.
    pub fn is_wait_code(self) -> bool {
        self.is_library
            || !matches!(self.role, Role::Other | Role::NamedLikeALock | Role::ForkedMain | Role::Interpreter)
    }

    /// Whether the frame has a name, and is neither a library's nor the code of a wait.
    pub fn is_programs_own(self) -> bool {
        !self.is_wait_code()
    }
}

/// Returns the module of a frame that has no name, and `None` for any other frame. A frame with no name is written
/// `??`, `[libc.so.6]` or as an address.
fn module_of_unnamed<'a>(name: &'a [u8], module: &'a [u8]) -> Option<&'a [u8]> {
    match name {
        [b'[', inside @ .., b']'] => Some(inside),
        b"??" | [b'0', b'x', ..] => Some(module),
        _ => None,
    }
}

fn role_in_table(name: &[u8]) -> Option<Role> {
    static PATTERNS: LazyLock<Vec<(Vec<&str>, Role)>> = LazyLock::new(|| {
        let mut patterns = Vec::new();
        for (role, names) in WAIT_FUNCTIONS {
            patterns.extend(names.split_ascii_whitespace().map(|pattern| (pattern.split('*').collect(), role)));
        }
        patterns
    });
    PATTERNS.iter().find(|(pieces, _)| matches_pattern(pieces, name)).map(|&(_, role)| role)
}

/// Matches a name against a pattern, whose `pieces` are the texts between its stars.
fn matches_pattern(pieces: &[&str], name: &[u8]) -> bool {
    let [first, middle @ .., last] = pieces else { return pieces[0].as_bytes() == name };
    let Some(mut rest) = name.strip_prefix(first.as_bytes()).and_then(|rest| rest.strip_suffix(last.as_bytes())) else {
        return false;
    };
    for piece in middle {
        let Some((_, after)) = rest.split_once_str(piece) else { return false };
        rest = after;
    }
    true
}

fn has_any(words: &[Vec<u8>], wanted: &[&str]) -> bool {
    words.iter().any(|word| wanted.iter().any(|wanted| word == wanted.as_bytes()))
}

fn has_time_limit(function: &[Vec<u8>]) -> bool {
    let is_timed = |word: &Vec<u8>| word.starts_with(b"timed") || word.starts_with(b"clock");
    function.iter().any(is_timed) || has_any(function, &["nanos", "timeout"]) || {
        has_any(function, &["try"]) && has_any(function, &["for", "until"])
    }
}

fn never_waits(function: &[Vec<u8>]) -> bool {
    has_any(function, &["unlock", "unlocked", "release", "leave", "try", "trylock", "tryrdlock", "trywrlock"])
}

fn names_a_lock(words: &[Vec<u8>]) -> bool {
    const WORDS: [&str; 9] = ["lock", "spinlock", "rwlock", "rlock", "rdlock", "wrlock", "lwlock", "mutex", "rwmutex"];
    // `with_lock` and `hold_mutex` have their lock already, and a lock-free queue has none.
    has_any(words, &WORDS) && !has_any(words, &["with", "without", "under", "hold", "holding", "held", "free"])
}

/// Whether a sampled stack, leaf first, only waits for work. A profile says nothing but its frames, and is no verdict
/// on a hang, so here a thread that blocks for no known reason counts as idle.
pub fn is_idle_sample(mut roles: impl Iterator<Item = Result<Role>>) -> Result<bool> {
    let mut is_asleep = false;
    for role in roles.by_ref() {
        match role? {
            Role::IdleLoop => return Ok(true),
            Role::Lock(_) => return Ok(false),
            Role::Wrapper | Role::RawSystemCall | Role::Unnamed => continue,
            Role::Blocks | Role::Condition | Role::Join | Role::Sleep | Role::RuntimeSleep => is_asleep = true,
            _ => {}
        }
        break;
    }
    if !is_asleep {
        return Ok(false);
    }
    // A library's own mutex may park, sleep or wait on a condition, through helpers that are not in the table.
    for role in roles.take(WAIT_DEPTH) {
        if let Role::Lock(_) = role? {
            return Ok(false);
        }
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn functions_have_their_roles_however_they_are_written() {
        let lock = Role::Lock(LockKind::Other);
        let cases = [
            ("___pthread_mutex_lock", Role::Lock(LockKind::PthreadMutex)),
            ("__pthread_mutex_unlock_usercnt", Role::Other),
            ("pthread_rwlock_tryrdlock", Role::Other),
            ("<std[e28293b1aa0f68bd]::sys::sync::mutex::futex::Mutex>::lock_contended", lock),
            ("std::sys::sync::rwlock::futex::RwLock::read_unlock", Role::Other),
            ("absl::lts_20240722::Mutex::LockSlowLoop(absl::lts_20240722::SynchWaitParams*, int)", lock),
            ("parking_lot::raw_rwlock::RawRwLock::lock_shared_slow::h1d67b106209553dd", lock),
            ("std::__1::recursive_mutex::lock()", lock),
            ("sync.(*RWMutex).RLock", lock),
            ("runtime.goparkunlock", Role::Blocks),
            ("take_spinlock", Role::NamedLikeALock),
            ("Table::unlock_all", Role::Other),
            ("LockFreeQueue::pop", Role::Other),
            ("Cache::with_lock", Role::Other),
            ("read_block", Role::Other),
            ("__new_sem_wait_slow.constprop.0", Role::Blocks),
            ("java.util.concurrent.SynchronousQueue$TransferQueue.transfer", Role::Other),
            ("Future.result (concurrent/futures/_base.py:451)", Role::AwaitsResult),
            ("wait (/usr/lib/python3.11/threading.py:320)", Role::Condition),
            ("wait (shop.py:3)", Role::Other),
            ("[libc.so.6]", Role::Unnamed),
        ];
        for (frame, role) in cases {
            assert_eq!(FrameTraits::of_text(frame.as_bytes()).role, role, "{frame}");
        }
    }

    #[test]
    fn a_lock_with_a_time_limit_is_told_by_its_function_and_not_its_class() {
        let is_timed = |name: &str| FrameTraits::of_text(name.as_bytes()).is_timed;
        assert!(is_timed("__pthread_mutex_clocklock_common") && is_timed("std::timed_mutex::try_lock_for<long>"));
        assert!(!is_timed("std::timed_mutex::lock") && !is_timed("absl::Mutex::LockSlowWithDeadline"));
    }

    #[test]
    fn frames_of_the_standard_library_are_not_the_programs_own() {
        let cases = [
            ("<std::sync::poison::mutex::Mutex<u32>>::lock", false),
            ("<F as core::ops::function::FnOnce<A>>::call_once", false),
            ("lock<u32> (/rustc/59807616e/library/std/src/sync/poison/mutex.rs:490)", false),
            ("fputs (./libio/iofputs.c:36)", false),
            ("libc.so.6`qsort", false),
            ("get (/usr/lib/python3.11/queue.py:171)", false),
            ("_helper (shop.py:3)", true),
            ("<shop::Cart as core::fmt::Debug>::fmt", true),
            ("take_both (dock.rs:21)", true),
        ];
        for (frame, is_own) in cases {
            assert_eq!(FrameTraits::of_text(frame.as_bytes()).is_programs_own(), is_own, "{frame}");
        }
    }
}
