//! `--own-code`, the step that ends each stack in the program's own code. Every wait ends in the scheduler, so a
//! table by self weight says nothing until that weight has moved to the line that waited.

use super::StackEntry;
use crate::io::Result;
use crate::profile::{FrameId, Frames, Memo};
use crate::symbol::FrameInfo;
use crate::symbol::kernel::KernelRole;
use crate::symbol::waits::{FrameTraits, Role, WAIT_DEPTH};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Kernel,
    /// The frame takes a lock. Its callees are the lock's own code, whatever they are called.
    Lock,
    Library,
    /// The frame has no name, and is not known to be a library's.
    Unnamed,
    Program,
}

impl Origin {
    fn of(info: FrameInfo<'_>) -> Origin {
        let traits = FrameTraits::of(info);
        if KernelRole::of(info).is_surely_kernel() {
            Origin::Kernel
        } else if matches!(traits.role, Role::Lock(_)) {
            Origin::Lock
        } else if traits.is_programs_own() {
            Origin::Program
        } else if traits.role == Role::Unnamed && !traits.is_library && !info.name.starts_with(b"[unknown") {
            Origin::Unnamed
        } else {
            Origin::Library
        }
    }
}

#[derive(Default)]
pub struct OwnCode {
    known: Memo<FrameId, Origin>,
    /// A buffer for the origins of one stack's frames.
    origins: Vec<Origin>,
}

impl OwnCode {
    /// Cuts the stack after its innermost frame of the program. A name says more than a nearer frame without one,
    /// unless it is the root, which is usually the process. A stack with no such frame loses only the kernel's part.
    pub(super) fn apply(&mut self, frames: &Frames, stack: &mut Vec<impl StackEntry>) -> Result<()> {
        self.origins.clear();
        for entry in stack.iter() {
            match self.known.get_or(entry.frame(), || Ok(Origin::of(frames.info_with_module(entry.frame()))))? {
                Origin::Kernel => break,
                origin => self.origins.push(origin),
            }
        }
        let user_depth = self.origins.len();
        let near = user_depth.saturating_sub(WAIT_DEPTH);
        let lock = self.origins[near..].iter().position(|&origin| origin == Origin::Lock);
        let callers = &self.origins[..lock.map_or(user_depth, |lock| near + lock)];
        let innermost = |wanted| callers.iter().rposition(|&origin| origin == wanted);
        let named = innermost(Origin::Program);
        let own = named.filter(|&own| own > 0).or(innermost(Origin::Unnamed)).or(named);
        let depth = own.map_or(user_depth, |own| own + 1);
        if depth > 0 {
            stack.truncate(depth);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_ends_at_the_programs_innermost_frame() {
        for (stack, expected) in [
            ("main;save;libc.so.6`fsync;entry_SYSCALL_64;ext4_sync_file;schedule", "main;save"),
            ("main;commit;LWLockAcquire;PGSemaphoreLock;sem_wait;__x64_sys_futex;schedule", "main;commit"),
            ("main;std::sort;by_price;[unknown];asm_exc_page_fault;schedule", "main;std::sort;by_price"),
            ("db;main;commit;[db];LWLockAcquire;[db];sem_wait", "db;main;commit"),
            ("server;[server];[libc.so.6]", "server;[server]"),
            ("[server];[libc.so.6];[[kernel.kallsyms]]", "[server]"),
            ("__libc_read;entry_SYSCALL_64;schedule", "__libc_read"),
            ("ret_from_fork;kthread;schedule", "ret_from_fork;kthread;schedule"),
        ] {
            let mut frames = Frames::default();
            let mut ids = Vec::from_iter(stack.split(';').map(|name| frames.intern(name.as_bytes()).unwrap()));
            OwnCode::default().apply(&frames, &mut ids).unwrap();
            assert_eq!(bstr::BString::from(bstr::join(";", ids.iter().map(|&frame| frames.name(frame)))), expected);
        }
    }
}
