//! What a goroutine's state and labels say.

use bstr::ByteSlice;

use crate::dump::{Recorder, WaitKind};
use crate::io::Result;
use crate::io::text::{first_word, parse_number, split_while};
use crate::json::text_of;

/// How the states in `runtime.waitReasonStrings` start. The first row that matches decides.
const STATES: [(WaitKind, &[&str]); 5] = [
    (WaitKind::Running, &["running", "runnable", "preempted"]),
    (WaitKind::Lock, &["sync.Mutex", "sync.RWMutex"]),
    (WaitKind::Result, &["chan send", "chan receive (nil chan)", "sync.WaitGroup", "synctest.", "coroutine"]),
    (
        WaitKind::Work,
        &[
            "chan receive",
            "select",
            "sleep",
            "IO wait",
            "sync.Cond",
            "idle",
            "finalizer wait",
            "cleanup wait",
            "GC sweep wait",
            "GC scavenge wait",
            "trace reader",
        ],
    ),
    (WaitKind::Blocked, &["semacquire", "GC assist wait", "wait for GC cycle", "GC weak to strong wait"]),
];

/// Reads what stands in a header's brackets: `chan send, 12 minutes, locked to thread`.
pub fn record_state(about: &[u8], recorder: &mut Recorder<'_>) -> Result<()> {
    let (state, details) = split_while(about, |byte| byte != b',');
    recorder.set_state(state)?;
    let minutes = details.strip_prefix(b",").map(first_word).filter(|(_, unit)| unit.starts_with(b" minute"));
    recorder.thread.minutes = minutes.and_then(|(minutes, _)| parse_number(minutes)?.try_into().ok()).unwrap_or(0);
    // Tracebacks mostly hide the runtime's frames, so only the state tells that a goroutine waits.
    let listed = STATES.iter().find(|(_, starts)| starts.iter().any(|start| state.starts_with_str(start)));
    let is_idle_helper = state.ends_with(b"(idle)");
    recorder.thread.wait.kind = listed.map(|&(kind, _)| kind).or(is_idle_helper.then_some(WaitKind::Work));
    Ok(())
}

/// Reads `{"key": "value", other: plain}`. Newer versions quote only what needs it.
pub fn record_labels(text: &[u8], recorder: &mut Recorder<'_>) -> Result<()> {
    let mut rest = text.trim_ascii_start().strip_prefix(b"{").unwrap_or_default();
    while let Some((key, after_key)) = split_item(rest, b':')
        && let Some((value, after_value)) = split_item(after_key, b',')
    {
        recorder.add_tag(&text_of(key), &text_of(value))?;
        rest = after_value;
    }
    Ok(())
}

/// A key or value as it is written, and what follows its `separator`.
fn split_item(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let text = text.trim_ascii_start();
    let mut is_quoted = false;
    let mut is_escaped = false;
    let end = text.iter().position(|&byte| {
        is_quoted ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        !is_quoted && (byte == separator || byte == b'}')
    })?;
    Some((&text[..end], &text[end + 1..]))
}
