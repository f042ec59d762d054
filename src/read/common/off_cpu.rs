//! What the formats that measure waits share: the names of their metrics and states, and the judgement of a waiting
//! thread's stack.

use crate::dump::{Activity, WaitKind, judge};
use crate::io::Result;
use crate::profile::{FrameId, Memo};
use crate::read::emit::Emitter;
use crate::symbol::kernel::{KernelRole, SystemCallKind};
use crate::symbol::waits::{FrameTraits, WAIT_DEPTH};

pub const OFF_CPU: &str = "off-cpu";
pub const WALL: &str = "wall";

/// The scheduler's own frames, which may follow the one in which a thread ends, are at most this many.
const SCHEDULER_DEPTH: usize = 4;

/// The values of the label `state`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CpuState {
    Running,
    /// The thread is ready, and waits for a CPU.
    Preempted,
    Blocked,
}

impl CpuState {
    pub fn named(name: &[u8]) -> Option<CpuState> {
        [CpuState::Running, CpuState::Preempted, CpuState::Blocked].into_iter().find(|state| state.name() == name)
    }

    pub fn name(self) -> &'static [u8] {
        match self {
            CpuState::Running => b"running",
            CpuState::Preempted => b"preempted",
            CpuState::Blocked => b"blocked",
        }
    }
}

/// Judges a waiting thread's stack. It remembers what each frame means, so it must not outlive the emitter's ids.
#[derive(Default)]
pub struct StackJudge {
    kernel_roles: Memo<FrameId, KernelRole>,
    traits: Memo<FrameId, FrameTraits>,
    /// A buffer for the traits of the innermost frames in user space.
    innermost: Vec<FrameTraits>,
}

impl StackJudge {
    #[inline]
    fn kernel_role(&mut self, frame: FrameId, emit: &Emitter<'_>) -> Result<KernelRole> {
        match self.kernel_roles.get(frame) {
            Some(role) => Ok(role),
            None => self.learn_kernel_role(frame, emit),
        }
    }

    #[cold]
    fn learn_kernel_role(&mut self, frame: FrameId, emit: &Emitter<'_>) -> Result<KernelRole> {
        self.kernel_roles.set(frame, KernelRole::of(emit.frames().info_with_module(frame)))
    }

    /// Whether the stack is that of a thread's last switch.
    #[inline]
    pub fn has_exited(&mut self, emit: &Emitter<'_>) -> Result<bool> {
        for &frame in emit.stack.frames().iter().rev().take(SCHEDULER_DEPTH) {
            if self.kernel_role(frame, emit)? == KernelRole::EndsThread {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether a blocked thread waits for work, by the same rules as a thread in a dump. `stated` is the kind of wait
    /// if the format gives it. Otherwise the kernel's frames show the system call, as a live thread's registers do.
    pub fn awaits_work(&mut self, stated: Option<WaitKind>, stack: &[FrameId], emit: &Emitter<'_>) -> Result<bool> {
        let mut kernel_start = None;
        let mut kind = stated;
        for (depth, &frame) in stack.iter().enumerate() {
            let role = self.kernel_role(frame, emit)?;
            if role.is_surely_kernel() {
                kernel_start.get_or_insert(depth);
            }
            if kernel_start.is_some() && kind.is_none() {
                kind = wait_kind(role);
            }
        }
        self.innermost.clear();
        for &frame in stack[..kernel_start.unwrap_or(stack.len())].iter().rev().take(WAIT_DEPTH) {
            let traits = self.traits.get_or(frame, || Ok(FrameTraits::of(emit.frames().info_with_module(frame))))?;
            self.innermost.push(traits);
        }
        Ok(judge(kind, &self.innermost).activity == Activity::Idle)
    }
}

fn wait_kind(role: KernelRole) -> Option<WaitKind> {
    match role {
        KernelRole::SystemCall(SystemCallKind::AwaitsWork) | KernelRole::AwaitsWork => Some(WaitKind::Work),
        KernelRole::SystemCall(SystemCallKind::Blocks) => Some(WaitKind::Blocked),
        KernelRole::SystemCall(SystemCallKind::LocksFile) => Some(WaitKind::Lock),
        KernelRole::SystemCall(SystemCallKind::Other) | KernelRole::Exception => Some(WaitKind::SystemCall),
        KernelRole::Unspecific | KernelRole::EndsThread | KernelRole::Unknown => None,
    }
}
