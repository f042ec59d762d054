//! Decodes ftrace events. An atrace mark becomes a slice or a counter, and of any other event only the time is read.

use bstr::ByteSlice;

use super::clocks::{BOOT_TIME, ClockIndex, MONOTONIC, MONOTONIC_RAW};
use super::event::{InternedTexts, ProtoEvent};
use super::numbers::ftrace_bundle::*;
use super::numbers::{compact_sched, ftrace_event};
use super::system::{RecordContext, SystemSlices};
use super::tracks::{Machine, Tracks};
use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::parse_decimal;
use crate::proto::wire::{Field, each_field, fields_of};
use crate::trace::Phase;
use crate::trace::event::{Event, EventVisitor, Kind, fingerprint, thread_track};

const KERNEL_EVENT: ProtoEvent<'static> =
    ProtoEvent { phase: Phase::Kernel, kind: Kind::Kernel, name: b"(kernel)", ..ProtoEvent::NONE };

/// The id for an ftrace clock that no `ClockSnapshot` can name.
const FTRACE_ONLY_CLOCK: u32 = u32::MAX;

/// An `FtraceEventBundle`, which holds a run of events from one CPU.
pub struct Bundle<'a> {
    fields: &'a [u8],
    cpu: u32,
    clock: ClockIndex,
    pub follows_loss: bool,
}

impl<'a> Bundle<'a> {
    pub fn parse(fields: &'a [u8], machine: &mut Machine) -> Result<Bundle<'a>> {
        let [cpu, lost_events, kind, own_time, boot_time] =
            fields_of(fields, [CPU, LOST_EVENTS, FTRACE_CLOCK, FTRACE_TIMESTAMP, BOOT_TIMESTAMP])?;
        let id = match kind.map_or(CLOCK_UNSPECIFIED, |kind| kind.value) {
            CLOCK_UNSPECIFIED => BOOT_TIME,
            CLOCK_MONO_RAW => MONOTONIC_RAW,
            CLOCK_GLOBAL if own_time.is_none() => MONOTONIC,
            _ => FTRACE_ONLY_CLOCK,
        };
        let clocks = &mut machine.clocks;
        let clock = clocks.index_of(0, id)?;
        if let Some((own_time, boot_time)) = own_time.zip(boot_time) {
            let boot_clock = clocks.index_of(0, BOOT_TIME)?;
            clocks.link(&[(boot_clock, boot_time.value as i64), (clock, own_time.value as i64)], false)?;
        }
        Ok(Bundle {
            fields,
            cpu: cpu.unwrap_or_default().value as u32,
            clock,
            follows_loss: lost_events.is_some_and(|flag| flag.value != 0),
        })
    }

    /// Calls `visit` with an event for each `event` and `compact_sched` field.
    pub fn decode(&self, machine: &mut Machine, visit: &mut impl FnMut(&ProtoEvent<'_>) -> Result<()>) -> Result<()> {
        each_field(self.fields, |field| {
            let event = match field.number {
                EVENT => single_event(field, &mut machine.tracks)?,
                COMPACT_SCHED => schedule(field)?,
                _ => return Ok(()),
            };
            let time = event.time.map(|time| machine.clocks.convert(self.clock, time));
            visit(&ProtoEvent { time, name: machine.real_name(event.name), source_field: field.whole, ..event })
        })
    }

    /// Passes the bundle's events to `system`, which derives slices from them.
    pub fn add_to(&self, system: &mut SystemSlices, machine: &mut Machine, texts: &InternedTexts) -> Result<()> {
        each_field(self.fields, |event| {
            if event.number != EVENT {
                return Ok(());
            }
            let mut at = RecordContext { machine: machine.tracks.machine, time: 0, cpu: self.cpu, tid: 0 };
            let mut what_happened = Field::default();
            each_field(event.bytes(), |field| {
                match field.number {
                    ftrace_event::TIMESTAMP => at.time = machine.clocks.convert(self.clock, field.value as i64),
                    ftrace_event::PID => at.tid = field.value as i32,
                    _ if field.body.is_some() => what_happened = field,
                    _ => {}
                }
                Ok(())
            })?;
            system.add_kernel_event(what_happened, at, texts)
        })
    }
}

fn single_event<'a>(field: Field<'a>, tracks: &mut Tracks) -> Result<ProtoEvent<'a>> {
    use ftrace_event::*;
    let [time, tid, print, switch] = fields_of(field.bytes(), [TIMESTAMP, PID, PRINT, SCHED_SWITCH])?;
    let time = time.map(|time| time.value as i64);
    let [text] = fields_of(print.unwrap_or_default().bytes(), [PRINT_BUF])?;
    let tid = tid.map(|tid| tid.value as i64);
    TABLE_ENTRIES.reserve_entry(&mut tracks.pids)?;
    let mark = text.and_then(|text| atrace_mark(text.bytes(), tid, tracks));
    Ok(ProtoEvent { time, has_context_switch: switch.is_some(), ..mark.unwrap_or(KERNEL_EVENT) })
}

/// Decodes the atrace marks in the ftrace text that a JSON trace may hold.
#[derive(Default)]
pub struct TextMarks(Tracks);

impl TextMarks {
    pub fn emit(
        &mut self,
        text: &[u8],
        time: i64,
        tid: i64,
        thread_name: &[u8],
        visitor: &mut impl EventVisitor,
    ) -> Result<()> {
        TABLE_ENTRIES.reserve_entry(&mut self.0.pids)?;
        let Some(mut mark) = atrace_mark(text, Some(tid), &mut self.0) else { return Ok(()) };
        if mark.phase.is_sync_boundary() && mark.tid.is_some() {
            // The mark must nest with the JSON events of its thread.
            mark.track = thread_track(&mark.pid(), &mark.tid());
            mark.track_name = if thread_name == b"<...>" { b"" } else { thread_name };
        }
        visitor.event(&ProtoEvent { time: Some(time), is_derived: true, ..mark })
    }
}

/// Parses an atrace mark: `B|pid|name`, `E|pid`, `C|pid|name|value`, `I|pid|name`, the async `S|pid|name|cookie` and
/// `F`, or one on a named track: `G|pid|track|name|cookie`, `H|pid|track|cookie` and `N|pid|track|name`.
fn atrace_mark<'a>(text: &'a [u8], tid: Option<i64>, tracks: &mut Tracks) -> Option<ProtoEvent<'a>> {
    let text = text.trim_end_with(|end| end == '\n' || end == '\0');
    let mut parts = text.splitn(3, |&byte| byte == b'|');
    let &[letter] = parts.next()? else { return None };
    let stated = parts.next().and_then(parse_decimal).map(|pid| pid as i64);
    // Any program may write any text to the trace. Of the real marks, only an end may lack a pid.
    if stated.is_none() && letter != b'E' {
        return None;
    }
    let rest = parts.next().unwrap_or_default();
    let known = tid.and_then(|tid| tracks.pids.get(&tid).copied());
    if let (Some(tid), Some(pid), None) = (tid, stated, known) {
        tracks.pids.insert(tid, pid);
    }
    let pid = known.or(stated);
    let phase = Phase::from_letter(letter);
    let event = ProtoEvent { phase, name: rest, pid, tid, track: tracks.key_of_tid(tid), ..tracks.new_event() };
    let process = (tracks.machine, stated);
    let (first, others) = rest.split_once_str("|").unwrap_or((rest, b""));
    let (before_last, last) = rest.rsplit_once_str("|").unwrap_or((rest, b""));
    Some(match letter {
        b'B' if rest.is_empty() => ProtoEvent { name: b"[empty slice name]", ..event },
        b'B' | b'I' => event,
        b'E' => ProtoEvent { name: b"", ..event },
        b'C' => ProtoEvent { name: first, ..event },
        b'N' => ProtoEvent { phase: Phase::Instant, name: others, ..event },
        b'S' | b'F' => {
            ProtoEvent { name: before_last, track: fingerprint((process, rest)), is_unnestable: true, ..event }
        }
        b'G' | b'H' => {
            let (phase, name) = match letter {
                b'G' => (Phase::Begin, before_last.get(first.len() + 1..).unwrap_or_default()),
                _ => (Phase::End, &b""[..]),
            };
            let track = fingerprint((process, first, last));
            ProtoEvent { phase, name, tid: None, track, track_name: first, ..event }
        }
        _ => return None,
    })
}

/// Decodes a bundle's compact context switches and wakings as one event, which lasts from the first to the last.
fn schedule(field: Field<'_>) -> Result<ProtoEvent<'_>> {
    let mut timestamps = [Vec::new(), Vec::new()];
    each_field(field.bytes(), |list| match list.number {
        compact_sched::SWITCH_TIMESTAMP => list.add_values_to(&mut timestamps[0]),
        compact_sched::WAKING_TIMESTAMP => list.add_values_to(&mut timestamps[1]),
        _ => Ok(()),
    })?;
    // Each timestamp after the first is a delta.
    let first = timestamps.iter().filter_map(|times| times.first()).min().map(|&time| time as i64);
    let last = timestamps.iter().map(|times| times.iter().fold(0, |sum: u64, &time| sum.wrapping_add(time))).max();
    let duration = (last.unwrap_or(0) as i64).wrapping_sub(first.unwrap_or(0)).max(0);
    Ok(ProtoEvent { time: first, duration, has_context_switch: !timestamps[0].is_empty(), ..KERNEL_EVENT })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn atrace_marks_give_their_phase_and_name() {
        let cases = [
            ("B|7|draw|more\n", Some((Phase::Begin, "draw|more"))),
            ("B|7|", Some((Phase::Begin, "[empty slice name]"))),
            ("E", Some((Phase::End, ""))),
            ("E|7|draw", Some((Phase::End, ""))),
            ("C|7|frames|3", Some((Phase::Counter, "frames"))),
            ("S|7|load|12", Some((Phase::LegacyAsyncBegin, "load"))),
            ("F|7|load|12", Some((Phase::LegacyAsyncEnd, "load"))),
            ("G|7|track|load|12", Some((Phase::Begin, "load"))),
            ("H|7|track|12", Some((Phase::End, ""))),
            ("N|7|track|tick", Some((Phase::Instant, "tick"))),
            ("B|seven|draw", None),
            ("X|7|draw", None),
            ("hello", None),
        ];
        for (text, expected) in cases {
            let mark = atrace_mark(text.as_bytes(), Some(8), &mut Tracks::default());
            assert_eq!(mark.map(|mark| (mark.phase, str::from_utf8(mark.name).unwrap())), expected, "{text}");
        }
    }
}
