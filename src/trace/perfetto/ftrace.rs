//! The kernel's events: atrace marks, which are slices and counters, and the rest, which only have their times.

use bstr::ByteSlice;

use super::clocks::{BOOT_TIME, Clocks};
use super::event::ProtoEvent;
use super::numbers::ftrace_bundle::{COMPACT_SCHED, EVENT};
use super::tracks::{Tracks, track_of_thread};
use crate::io::Result;
use crate::io::text::parse_decimal;
use crate::proto::wire::{Field, each_field, fields_of};
use crate::trace::event::{Kind, fingerprint};

const BULK: ProtoEvent<'static> = ProtoEvent { phase: b'K', kind: Kind::Bulk, name: b"(kernel)", ..ProtoEvent::NONE };

/// Shows `visit` an event for each `event` and `compact_sched` of a `FtraceEventBundle`.
pub fn decode(
    bundle: &[u8],
    clocks: &Clocks,
    tracks: &mut Tracks,
    visit: &mut impl FnMut(&ProtoEvent<'_>) -> Result<()>,
) -> Result<()> {
    each_field(bundle, |field| {
        let event = match field.number {
            EVENT => single_event(field, tracks)?,
            COMPACT_SCHED => schedule(field)?,
            _ => return Ok(()),
        };
        visit(&ProtoEvent { time: event.time.map(|time| clocks.convert(BOOT_TIME, time)), part: field.whole, ..event })
    })
}

fn single_event<'a>(field: Field<'a>, tracks: &mut Tracks) -> Result<ProtoEvent<'a>> {
    let [time, tid, print, switch] = fields_of(field.bytes(), [1, 2, 3, 4])?;
    let time = time.map(|time| time.value as i64);
    let [text] = fields_of(print.unwrap_or_default().bytes(), [2])?;
    let tid = tid.map(|tid| tid.value as i64);
    let mark = text.and_then(|text| atrace_mark(text.bytes(), tid, tracks));
    Ok(ProtoEvent { time, switches: switch.is_some(), ..mark.unwrap_or(BULK) })
}

/// `B|pid|name`, `E|pid`, `C|pid|name|value`, `I|pid|name`, the async `S|pid|name|cookie` and `F`, and those on a
/// named track: `G|pid|track|name|cookie`, `H|pid|track|cookie` and `N|pid|track|name`.
fn atrace_mark<'a>(text: &'a [u8], tid: Option<i64>, tracks: &mut Tracks) -> Option<ProtoEvent<'a>> {
    let text = text.trim_end_with(|end| end == '\n' || end == '\0');
    let mut parts = text.splitn(3, |&byte| byte == b'|');
    let &[phase] = parts.next()? else { return None };
    let stated = parts.next().and_then(parse_decimal).map(|pid| pid as i64);
    let rest = parts.next().unwrap_or_default();
    let known = tid.and_then(|tid| tracks.pids.get(&tid).copied());
    tracks.pids.extend(tid.zip(stated).filter(|_| known.is_none()));
    let pid = known.or(stated);
    let event = ProtoEvent { phase, name: rest, pid, tid, track: track_of_thread(tid), ..ProtoEvent::NONE };
    let (first, others) = rest.split_once_str("|").unwrap_or((rest, b""));
    let (before_last, last) = rest.rsplit_once_str("|").unwrap_or((rest, b""));
    Some(match phase {
        b'B' | b'E' | b'I' => event,
        b'C' => ProtoEvent { name: first, ..event },
        b'N' => ProtoEvent { phase: b'I', name: others, ..event },
        b'S' | b'F' => ProtoEvent { name: before_last, track: fingerprint((stated, rest)), ..event },
        b'G' | b'H' => {
            let name = before_last.get(first.len() + 1..).unwrap_or_default();
            let phase = if phase == b'G' { b'B' } else { b'E' };
            ProtoEvent { phase, name, tid: None, track: fingerprint((stated, first, last)), track_name: first, ..event }
        }
        _ => return None,
    })
}

/// All of one bundle's switches and wakings, which lasts from the first to the last.
fn schedule(field: Field<'_>) -> Result<ProtoEvent<'_>> {
    let mut lists = [Vec::new(), Vec::new()];
    each_field(field.bytes(), |list| match list.number {
        1 => list.add_values_to(&mut lists[0]),
        7 => list.add_values_to(&mut lists[1]),
        _ => Ok(()),
    })?;
    // Each time but the first is a difference.
    let first = lists.iter().filter_map(|times| times.first()).min().map(|&time| time as i64);
    let last = lists.iter().map(|times| times.iter().fold(0, |sum: u64, &time| sum.wrapping_add(time))).max();
    let duration = (last.unwrap_or(0) as i64).wrapping_sub(first.unwrap_or(0)).max(0);
    Ok(ProtoEvent { time: first, duration, switches: !lists[0].is_empty(), ..BULK })
}
