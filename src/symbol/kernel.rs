//! What the name of a Linux kernel function says about a sampled stack: where its kernel part starts, and why the
//! thread sleeps there.

use bstr::ByteSlice;

use super::frame::{without_mark, without_position};
use super::{FrameInfo, basename};

/// The kernel's names for the function of a system call are one of these and the call's name.
const SYSTEM_CALL_PREFIXES: [&str; 9] = [
    "__x64_sys_",
    "__ia32_sys_",
    "__ia32_compat_sys_",
    "__arm64_sys_",
    "__arm64_compat_sys_",
    "__riscv_sys_",
    "__se_sys_",
    "__do_sys_",
    "SyS_",
];
/// These calls sleep, poll, accept, or wait for a signal, a child, a message or a completion.
const CALLS_AWAITING_WORK: &str = "
    poll ppoll select pselect6 epoll_wait epoll_pwait epoll_pwait2 nanosleep clock_nanosleep pause accept accept4
    wait4 waitid rt_sigtimedwait rt_sigsuspend msgrcv mq_timedreceive io_getevents io_pgetevents io_uring_enter";
const BLOCKING_CALLS: &str = "futex futex_wait futex_waitv semop semtimedop msgsnd mq_timedsend";
/// A kernel thread that sleeps directly in one of these has nothing to do.
const IDLE_THREAD_LOOPS: &str = "
    worker_thread rescuer_thread smpboot_thread_fn kthread_worker_fn kthreadd rcu_gp_kthread rcu_nocb_gp_kthread
    rcu_nocb_cb_kthread rcu_tasks_kthread kswapd_try_to_sleep kcompactd khugepaged kjournald2 irq_wait_for_interrupt";
/// The functions through which a system call or a new thread enters the kernel start with these.
const ENTRIES: &str =
    "entry_SYSCALL entry_SYSENTER entry_INT80 do_syscall_64 ret_from_fork el0t_64_sync el0_sync el0_svc system_call_";
/// The functions through which a page fault or an interrupt enters the kernel start with these.
const EXCEPTION_ENTRIES: &str = "asm_exc_ asm_sysvec_ asm_common_interrupt el0t_64_irq el0_da el0_ia el0_irq";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KernelRole {
    SystemCall(SystemCallKind),
    Exception,
    /// The frame is the kernel's, and says no more than that.
    Unspecific,
    /// The frame is the loop of a kernel thread, unless it is a program's function of the same name.
    AwaitsWork,
    /// The thread has exited, and leaves the CPU for the last time.
    EndsThread,
    /// Nothing shows that the frame is the kernel's.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SystemCallKind {
    AwaitsWork,
    /// The call is for a futex or a semaphore, so only its callers can explain it.
    Blocks,
    LocksFile,
    Other,
}

impl KernelRole {
    pub fn of(info: FrameInfo<'_>) -> KernelRole {
        let name = bare_name(info);
        let is_marked = info.name.ends_with(b"_[k]");
        let starts_with_any =
            |prefixes: &str| prefixes.split_ascii_whitespace().any(|prefix| name.starts_with_str(prefix));
        if let Some(call) = SYSTEM_CALL_PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix.as_bytes())) {
            return role_of_system_call(call);
        }
        if name == b"do_task_dead" {
            KernelRole::EndsThread
        } else if is_among(name, IDLE_THREAD_LOOPS) {
            KernelRole::AwaitsWork
        } else if starts_with_any(EXCEPTION_ENTRIES) {
            KernelRole::Exception
        } else if is_marked || starts_with_any(ENTRIES) || is_kernel_image(info.module) || is_kernel_image(name) {
            KernelRole::Unspecific
        } else {
            KernelRole::Unknown
        }
    }

    /// Whether this frame, and so every frame inside it, is the kernel's.
    pub fn is_surely_kernel(self) -> bool {
        !matches!(self, KernelRole::AwaitsWork | KernelRole::Unknown)
    }
}

/// Whether the frame is the one in which a thread leaves the CPU.
pub fn is_scheduler(info: FrameInfo<'_>) -> bool {
    matches!(bare_name(info), b"schedule" | b"__schedule")
}

/// Returns the function's name without its module, its position or its mark.
fn bare_name(info: FrameInfo<'_>) -> &[u8] {
    let name = without_mark(without_position(info.name));
    name.rsplit_str("`").next().unwrap_or(name)
}

fn role_of_system_call(call: &[u8]) -> KernelRole {
    let call = call.split_str(".").next().unwrap_or(call);
    let kind = match call {
        // This continues a sleep, a poll or a futex wait that a signal has interrupted.
        b"restart_syscall" => return KernelRole::Unspecific,
        b"flock" | b"fcntl" | b"fcntl64" => SystemCallKind::LocksFile,
        _ if is_among(call, CALLS_AWAITING_WORK) => SystemCallKind::AwaitsWork,
        _ if is_among(call, BLOCKING_CALLS) => SystemCallKind::Blocks,
        _ => SystemCallKind::Other,
    };
    KernelRole::SystemCall(kind)
}

fn is_among(name: &[u8], names: &str) -> bool {
    names.split_ascii_whitespace().any(|listed| listed.as_bytes() == name)
}

/// Whether the text names the kernel's own module. A frame with no symbol has that name in brackets.
fn is_kernel_image(module: &[u8]) -> bool {
    let name = basename(module).trim_start_with(|letter| letter == '[');
    name.starts_with(b"kernel.kallsyms]") || name.starts_with(b"vmlinux")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernel_frames_are_known_however_they_are_written() {
        let awaits_work = KernelRole::SystemCall(SystemCallKind::AwaitsWork);
        for (frame, role) in [
            ("__x64_sys_epoll_wait", awaits_work),
            ("[kernel.kallsyms]`__do_sys_wait4.isra.0_[k]", awaits_work),
            ("__arm64_sys_futex (kernel/futex/syscalls.c:160)", KernelRole::SystemCall(SystemCallKind::Blocks)),
            ("__se_sys_fdatasync", KernelRole::SystemCall(SystemCallKind::Other)),
            ("asm_exc_page_fault", KernelRole::Exception),
            ("entry_SYSCALL_64_after_hwframe", KernelRole::Unspecific),
            ("[[kernel.kallsyms]]", KernelRole::Unspecific),
            ("ext4_sync_file_[k]", KernelRole::Unspecific),
            ("do_task_dead", KernelRole::EndsThread),
            ("schedule", KernelRole::Unknown),
        ] {
            assert_eq!(KernelRole::of(FrameInfo::of_text(frame.as_bytes())), role, "{frame}");
        }
    }
}
