//! Reads the fields of `sched:sched_switch` from a sample's raw data. Their layout differs between kernels, so a
//! recording carries the kernel's own description of it:
//!
//! ```text
//! name: sched_switch
//! …
//!         field:pid_t prev_pid;   offset:24;      size:4; signed:1;
//! ```

use bstr::ByteSlice;

use crate::io::text::{parse_number, split_while};
use crate::read::common::bytes::{Fields, until_nul};
use crate::read::formats::perf::sample::{SchedSwitch, TaskState, Tid};

/// A runnable thread has none of these bits in its state. A higher bit marks one that was preempted.
const NOT_RUNNABLE: u32 = 0xff;
const UNINTERRUPTIBLE: u32 = 0x2;
const DEAD_OR_ZOMBIE: u32 = 0x30;
/// Up to Linux 4.13, these marked a thread's last switch, and an idle kernel thread. The first now means parked.
const OLD_DEAD: u32 = 0x40;
const OLD_NO_LOAD: u32 = 0x400;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SchedSwitchLayout {
    previous: usize,
    state: usize,
    next: usize,
    has_old_states: bool,
}

/// The layout of most 64-bit kernels serves for a recording that was killed before perf wrote the description.
impl Default for SchedSwitchLayout {
    fn default() -> SchedSwitchLayout {
        SchedSwitchLayout { previous: 24, state: 32, next: 56, has_old_states: false }
    }
}

impl SchedSwitchLayout {
    /// Returns `None` if the tracing data does not describe this tracepoint.
    pub fn find(tracing_data: &[u8]) -> Option<SchedSwitchLayout> {
        let format = until_nul(tracing_data.split_once_str("name: sched_switch\n")?.1);
        let offset = |field: &str| {
            let after = format.split_once_str(&format!(" {field};\toffset:"))?.1;
            usize::try_from(parse_number(split_while(after, |byte| byte.is_ascii_digit()).0)?).ok()
        };
        Some(SchedSwitchLayout {
            previous: offset("prev_pid")?,
            state: offset("prev_state")?,
            next: offset("next_pid")?,
            has_old_states: format.contains_str("\"x\""),
        })
    }

    pub fn parse(self, raw: &[u8]) -> Option<SchedSwitch> {
        let field = |offset: usize| Fields(raw.get(offset..)?).u32();
        let bits = field(self.state)?;
        let state = if bits & NOT_RUNNABLE == 0 {
            TaskState::Runnable
        } else if bits & DEAD_OR_ZOMBIE != 0 || self.has_old_states && bits & OLD_DEAD != 0 {
            TaskState::Dead
        } else if bits & UNINTERRUPTIBLE != 0 && bits & OLD_NO_LOAD == 0 {
            TaskState::Uninterruptible
        } else {
            TaskState::Sleeping
        };
        Some(SchedSwitch { previous: field(self.previous)? as Tid, state, next: field(self.next)? as Tid })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fields_are_where_the_recording_says() {
        let description = "name: sched_waking\n\tfield:pid_t prev_pid;\toffset:1;\n\0name: sched_switch\n\
            \tfield:pid_t prev_pid;\toffset:4;\tsize:4;\n\tfield:long prev_state;\toffset:8;\tsize:8;\n\
            \tfield:pid_t next_pid;\toffset:16;\tsize:4;\n";
        let layout = SchedSwitchLayout::find(description.as_bytes()).unwrap();
        for (bits, state) in [
            (0x100, TaskState::Runnable),
            (0x1, TaskState::Sleeping),
            (0x2, TaskState::Uninterruptible),
            (0x20, TaskState::Dead),
            (0x40, TaskState::Sleeping),
        ] {
            let raw = [0, 7, bits, 0, 9].map(u32::to_le_bytes);
            assert_eq!(layout.parse(raw.as_flattened()), Some(SchedSwitch { previous: 7, state, next: 9 }));
        }
    }
}
