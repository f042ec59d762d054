//! Which of a recording's events count, and in what unit.

use bstr::ByteSlice;

use crate::io::text::split_while;
use crate::profile::Unit;

/// The event's name, the same on every kind of core of a hybrid CPU. Each kind has a counting unit of its own.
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

/// What the event's periods measure.
pub fn unit(event: &[u8]) -> Unit {
    let event = identity(event);
    let base = split_while(event, |byte| !b":/".contains(&byte)).0;
    match base {
        b"cpu-clock" | b"task-clock" => Unit::named("nanoseconds"),
        // What follows is a tracepoint's own name, or a unit's terms.
        _ if !are_modifiers(event.get(base.len() + 1..).unwrap_or(b""))
            && (base == b"cpu" || event[base.len()] == b':') =>
        {
            Unit::from_bytes(event)
        }
        _ => Unit::from_bytes(base),
    }
}
