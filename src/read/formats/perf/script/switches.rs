//! Reads the text of the records that tell when a thread leaves a CPU and returns to it.
//!
//! ```text
//! db  4027 [003] 812.500163: PERF_RECORD_SWITCH OUT preempt
//! db  4027 [003] 812.500163: sched:sched_switch: prev_comm=db prev_pid=4027 prev_prio=120 prev_state=S ==> next_comm=…
//! db  4027 [003] 812.500163: sched:sched_switch: db:4027 [120] S ==> swapper/3:0 [120]
//! ```

use bstr::ByteSlice;

use crate::io::text::{first_word, last_word, parse_number, split_while, words};
use crate::read::formats::perf::sample::{SchedSwitch, TaskState, Tid};

/// What a line of a side-band record says, apart from its task and its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordText {
    SwitchOut { is_preempted: bool },
    SwitchIn,
    Fork(Tid),
    Exit(Tid),
    Lost,
}

/// `text` starts with the record's name, or with blanks before it.
pub fn is_switch(text: &[u8]) -> bool {
    text.trim_ascii_start().starts_with(b"PERF_RECORD_SWITCH")
}

/// Returns `None` for a record that says nothing about waits.
pub fn parse_record(text: &[u8]) -> Option<RecordText> {
    let (name, rest) = split_while(text.trim_ascii_start(), |byte| byte.is_ascii_uppercase() || byte == b'_');
    // The ids of a fork or an exit are `(pid:tid):(parent's pid:parent's tid)`.
    let tid = || parse_tid(rest.split_once_str(":")?.1);
    match name.strip_prefix(b"PERF_RECORD_")? {
        b"SWITCH" | b"SWITCH_CPU_WIDE" => match first_word(rest) {
            (b"IN", _) => Some(RecordText::SwitchIn),
            (b"OUT", after) => Some(RecordText::SwitchOut { is_preempted: first_word(after).0 == b"preempt" }),
            _ => None,
        },
        b"FORK" => tid().map(RecordText::Fork),
        b"EXIT" => tid().map(RecordText::Exit),
        b"LOST" => Some(RecordText::Lost),
        _ => None,
    }
}

/// Reads the fields of `sched:sched_switch`, as the kernel's format gives them or as libtraceevent's plugin does. A
/// thread's name may hold any text, so each field is found from the right.
pub fn parse_sched_switch(text: &[u8]) -> Option<SchedSwitch> {
    text.rfind_iter(" ==> ").find_map(|arrow| {
        let (before, after) = text.split_at(arrow);
        let (task, state) = last_word(before);
        match state.strip_prefix(b"prev_state=") {
            Some(state) => Some(SchedSwitch {
                previous: parse_tid(task.rsplit_once_str(" prev_pid=")?.1)?,
                state: parse_state(state),
                next: parse_tid(after.rsplit_once_str(" next_pid=")?.1)?,
            }),
            None => Some(SchedSwitch {
                previous: tid_before_priority(task)?,
                state: parse_state(state),
                next: tid_before_priority(after)?,
            }),
        }
    })
}

/// Finds the id in `name:4027 [120]`. The one frame of a sample without a call graph may follow.
fn tid_before_priority(text: &[u8]) -> Option<Tid> {
    let is_priority = |word: &&[u8]| matches!(word, [b'[', b'-' | b'0'..=b'9', .., b']']);
    let task = words(text).rev().skip_while(|word| !is_priority(word)).nth(1)?;
    parse_tid(task.rsplit_once_str(":")?.1)
}

/// Reads the number that `text` starts with.
pub fn parse_tid(text: &[u8]) -> Option<Tid> {
    parse_number(split_while(text, |byte| byte.is_ascii_digit()).0)?.try_into().ok()
}

fn parse_state(letters: &[u8]) -> TaskState {
    match letters {
        // An old kernel prints its state for idle kernel threads as `D|N`.
        [b'D', b'|', b'N'] => TaskState::Sleeping,
        [b'R', ..] => TaskState::Runnable,
        [b'D', ..] => TaskState::Uninterruptible,
        [b'X' | b'Z' | b'x', ..] => TaskState::Dead,
        _ => TaskState::Sleeping,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_of_the_tracepoint_are_read_whatever_the_threads_are_called() {
        for text in [
            " prev_comm=a prev_pid=1 prev_pid=7 prev_prio=120 prev_state=R+ ==> next_comm=b ==> c next_pid=9 next_prio=-1",
            " pool: a:1 [2]:7 [120] R ==> kworker/0:1:9 [-1]",
            " a:7 [120] R ==> b:9 [120]     ffffffff823e9b3e __schedule+0xbae ([kernel.kallsyms])",
        ] {
            let expected = SchedSwitch { previous: 7, state: TaskState::Runnable, next: 9 };
            assert_eq!(parse_sched_switch(text.as_bytes()), Some(expected), "{text}");
        }
    }

    #[test]
    fn side_band_records_are_read() {
        for (text, expected) in [
            (" PERF_RECORD_SWITCH IN ", Some(RecordText::SwitchIn)),
            (
                " PERF_RECORD_SWITCH_CPU_WIDE OUT preempt  next pid/tid: 5/6",
                Some(RecordText::SwitchOut { is_preempted: true }),
            ),
            (" PERF_RECORD_SWITCH OUT", Some(RecordText::SwitchOut { is_preempted: false })),
            (" PERF_RECORD_EXIT(5:6):(1:1)", Some(RecordText::Exit(6))),
            (" PERF_RECORD_LOST lost 12", Some(RecordText::Lost)),
            (" PERF_RECORD_LOST_SAMPLES lost 12", None),
        ] {
            assert_eq!(parse_record(text.as_bytes()), expected, "{text}");
        }
    }
}
