//! What the name of a perf event says: which `--metric` picks it, what its periods measure, and what its samples tell
//! about time off the CPU.

use bstr::ByteSlice;

use crate::io::text::split_while;
use crate::profile::Unit;

/// What an event's samples contribute to the metrics `off-cpu` and `wall`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// A sample's period is time on the CPU.
    Clock,
    /// A sample shows where a running thread is, but its period is not a time.
    Counter,
    /// A sample has the stack with which a thread leaves the CPU.
    ContextSwitch,
    /// A sample is like that of `ContextSwitch`, and also names the thread that gets the CPU next.
    SchedSwitch,
    /// A sample's period is a wait that BPF has measured.
    OffCpuTime,
    /// A sample says nothing about where a thread spends its time. The scheduler's other tracepoints are of this kind.
    Incidental,
}

impl EventKind {
    /// `has_period` is false if the samples do not state their periods.
    pub fn of(event: &[u8], has_period: bool) -> EventKind {
        match base_name(event) {
            b"cpu-clock" | b"task-clock" if has_period => EventKind::Clock,
            b"offcpu-time" if has_period => EventKind::OffCpuTime,
            b"context-switches" | b"cs" => EventKind::ContextSwitch,
            b"sched" if is_named(event, b"sched:sched_switch") => EventKind::SchedSwitch,
            b"sched" | b"offcpu-time" => EventKind::Incidental,
            _ => EventKind::Counter,
        }
    }
}

/// Returns the name without its modifiers and terms. For a tracepoint, that is its subsystem.
fn base_name(event: &[u8]) -> &[u8] {
    split_while(identity(event), |byte| !b":/".contains(&byte)).0
}

/// Returns the name that the event has on every kind of core. A hybrid CPU has a PMU for each kind, whose name perf
/// puts before the event's.
pub fn identity(event: &[u8]) -> &[u8] {
    match event.split_once_str("/") {
        Some((unit, name)) if is_core_unit(unit) => name.strip_suffix(b"/").unwrap_or(name),
        _ => event,
    }
}

fn is_core_unit(unit: &[u8]) -> bool {
    ["cpu_", "armv7_", "armv8_", "armv9_"].iter().any(|family| unit.starts_with_str(family))
        || unit.starts_with(b"apple_") && unit.ends_with(b"_pmu")
}

/// Whether `event` is `wanted`, with any `:modifiers` or `/terms/`.
pub fn is_named(event: &[u8], wanted: &[u8]) -> bool {
    [event, identity(event)].iter().filter_map(|name| name.strip_prefix(wanted)).any(|rest| match rest {
        [] | [b'/', ..] => true,
        [b':', modifiers @ ..] => are_modifiers(modifiers),
        modifiers => wanted.ends_with(b"/") && are_modifiers(modifiers),
    })
}

fn are_modifiers(text: &[u8]) -> bool {
    text.iter().all(|letter| b"ukhIGHpPSDWebRX/".contains(letter))
}

/// Returns the unit of the event's periods.
pub fn unit(event: &[u8]) -> Unit {
    let event = identity(event);
    let base = base_name(event);
    match base {
        b"cpu-clock" | b"task-clock" | b"offcpu-time" => Unit::named("nanoseconds"),
        // The rest is a tracepoint's own name or a PMU's terms, and so is part of what is counted.
        _ if !are_modifiers(event.get(base.len() + 1..).unwrap_or(b""))
            && (base == b"cpu" || event[base.len()] == b':') =>
        {
            Unit::from_bytes(event)
        }
        _ => Unit::from_bytes(base),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_keeps_its_kind_with_modifiers_and_terms() {
        for (event, kind) in [
            ("cpu-clock:pppH", EventKind::Clock),
            ("task-clock/freq=99/", EventKind::Clock),
            ("context-switches/period=1/", EventKind::ContextSwitch),
            ("cs:k", EventKind::ContextSwitch),
            ("sched:sched_switch/call-graph=dwarf/", EventKind::SchedSwitch),
            ("sched:sched_switch_extra", EventKind::Incidental),
            ("sched:sched_waking", EventKind::Incidental),
            ("cpu_core/cycles/", EventKind::Counter),
            ("offcpu-time", EventKind::OffCpuTime),
        ] {
            assert_eq!(EventKind::of(event.as_bytes(), true), kind, "{event}");
        }
        assert_eq!(EventKind::of(b"cpu-clock", false), EventKind::Counter);
    }
}
