//! Rewrites a packet for `trace-strip`, without its dropped events or its arguments.
//!
//! Timestamps and counters may be deltas from the previous packet of a sequence. So the deltas of a dropped packet are
//! carried over, and added to the next packet that is kept.

use super::decoder::Packet;
use super::event::{InternedTexts, ProtoEvent};
use super::numbers::clock_snapshot;
use super::numbers::packet::{CLOCK_SNAPSHOT, FTRACE_EVENTS, INTERNED_DATA, THREAD_DESCRIPTOR, TIMESTAMP, TRACK_EVENT};
use super::numbers::track_event::{COUNTER_VALUE, DEBUG_ANNOTATIONS, EXTRA_COUNTER_VALUES, *};
use super::numbers::{PACKET, debug_annotation, interned_data, packet};
use super::track_event::{EventScratch, Series};
use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::proto::wire::{Field, each_field, fields_of, put_bytes, put_varint};

/// What to do with a packet's payload.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    None,
    Drop,
    /// Drop some events of an ftrace bundle. They are given by the addresses of their fields, in order.
    DropParts(&'a [*const u8]),
}

/// What `--drop-args` does to a packet.
#[derive(Clone, Copy, Default)]
pub struct ArgumentChange<'a> {
    pub drops_from_event: bool,
    pub drops_interned: bool,
    /// For an event that keeps its arguments while their interned strings are dropped: the strings to write inline.
    pub inlines_strings: Option<&'a InternedTexts>,
}

#[derive(Default)]
pub struct Rewriter {
    /// For each sequence, the deltas that dropped packets have added to each series since the last kept value.
    carried_deltas: Vec<Vec<(Series, u64)>>,
    body: Vec<u8>,
    data: Vec<u8>,
    packet: Vec<u8>,
}

impl Rewriter {
    #[inline]
    pub fn carries_deltas(&self, sequence: usize) -> bool {
        self.carried_deltas.get(sequence).is_some_and(|deltas| !deltas.is_empty())
    }

    /// Returns the bytes to write for a packet, which are empty if it is dropped altogether. `sequence` is the
    /// decoder's index of the packet's sequence.
    #[inline]
    pub fn rewrite<'a>(
        &'a mut self,
        packet: &Packet<'a>,
        sequence: usize,
        scratch: &EventScratch,
        change: Change<'_>,
        arguments: ArgumentChange<'_>,
    ) -> Result<&'a [u8]> {
        let changes_arguments =
            arguments.drops_from_event || arguments.drops_interned || arguments.inlines_strings.is_some();
        let is_unchanged = matches!(change, Change::None) && !changes_arguments;
        if is_unchanged && !self.carries_deltas(sequence) {
            return Ok(packet.whole);
        }
        TABLE_ENTRIES.extend_to(&mut self.carried_deltas, sequence + 1, Vec::new())?;
        let carried_deltas = &mut self.carried_deltas[sequence];
        forget_restarted(packet, carried_deltas)?;
        let is_dropped = matches!(change, Change::Drop);
        let is_gone = is_dropped && !packet.carries_state();
        // A packet that is kept only for its state still has its timestamp.
        let stays = |series: Series| !is_gone && (!is_dropped || matches!(series, Series::Clock(_)));
        for &(series, delta) in scratch.deltas.iter().filter(|&&(series, delta)| delta != 0 && !stays(series)) {
            match carried_deltas.iter_mut().find(|(known, _)| *known == series) {
                Some((_, sum)) => *sum = sum.wrapping_add(delta),
                None => carried_deltas.push((series, delta)),
            }
        }
        if is_gone {
            return Ok(&[]);
        }
        let has_carried =
            |&(series, _): &(Series, u64)| carried_deltas.iter().any(|&(known, sum)| known == series && sum != 0);
        if is_unchanged && !scratch.deltas.iter().any(has_carried) {
            return Ok(packet.whole);
        }

        let mut add_carried =
            |series: Series, value: u64| match carried_deltas.iter().position(|(known, _)| *known == series) {
                Some(index) => value.wrapping_add(carried_deltas.swap_remove(index).1),
                None => value,
            };
        let clock =
            scratch.deltas.first().map(|&(series, _)| series).filter(|series| matches!(series, Series::Clock(_)));
        let Rewriter { body, data, packet: whole, .. } = self;
        body.clear();
        each_field(packet.body, |field| {
            data.clear();
            match (field.number, change) {
                (TIMESTAMP, _) if let Some(clock) = clock => {
                    put_varint(TIMESTAMP, add_carried(clock, field.value), body)
                }
                (number, Change::Drop) if number == packet.data.number => {}
                (TRACK_EVENT, _) => {
                    rewrite_event(field.bytes(), scratch, arguments, &mut add_carried, data)?;
                    put_bytes(TRACK_EVENT, data, body);
                }
                (INTERNED_DATA, _) if arguments.drops_interned => {
                    each_field(field.bytes(), |entry| {
                        if !is_interned_argument(entry.number) {
                            data.extend_from_slice(entry.whole);
                        }
                        Ok(())
                    })?;
                    put_bytes(INTERNED_DATA, data, body);
                }
                (FTRACE_EVENTS, Change::DropParts(mut parts)) => {
                    each_field(field.bytes(), |part| {
                        match parts.split_first() {
                            Some((&next, rest)) if next == part.whole.as_ptr() => parts = rest,
                            _ => data.extend_from_slice(part.whole),
                        }
                        Ok(())
                    })?;
                    put_bytes(FTRACE_EVENTS, data, body);
                }
                _ => body.extend_from_slice(field.whole),
            }
            Ok(())
        })?;
        whole.clear();
        put_bytes(PACKET, body, whole);
        Ok(whole)
    }
}

/// Discards the carried deltas of each series that restarts with this packet.
fn forget_restarted(packet: &Packet<'_>, carried_deltas: &mut Vec<(Series, u64)>) -> Result<()> {
    if packet.clears_state {
        carried_deltas.retain(|(series, _)| matches!(series, Series::Clock(_)));
    }
    if packet.data.number == THREAD_DESCRIPTOR {
        carried_deltas.retain(|(series, _)| !matches!(series, Series::Field(_)));
    }
    if !packet.adds_state {
        return Ok(());
    }
    let [snapshot] = fields_of(packet.body, [CLOCK_SNAPSHOT])?;
    each_field(snapshot.unwrap_or_default().bytes(), |clock| {
        if let [Some(id)] = fields_of(clock.bytes(), [clock_snapshot::CLOCK_ID])? {
            carried_deltas.retain(|(series, _)| *series != Series::Clock(id.value as u32));
        }
        Ok(())
    })
}

fn rewrite_event(
    event: &[u8],
    scratch: &EventScratch,
    arguments: ArgumentChange<'_>,
    add_carried: &mut impl FnMut(Series, u64) -> u64,
    data: &mut Vec<u8>,
) -> Result<()> {
    let mut has_put_counters = false;
    each_field(event, |field| {
        let own = Series::Field(field.number);
        match field.number {
            number if arguments.drops_from_event && is_argument(number) => {}
            DEBUG_ANNOTATIONS if let Some(texts) = arguments.inlines_strings => put_annotation(field, texts, 0, data)?,
            EXTRA_COUNTER_VALUES if has_put_counters => {}
            EXTRA_COUNTER_VALUES => {
                has_put_counters = true;
                for (index, &value) in scratch.counter_values.iter().enumerate() {
                    let value = match scratch.counter_tracks.get(index) {
                        Some(&track) => add_carried(Series::Counter(track), value),
                        None => value,
                    };
                    put_varint(field.number, value, data);
                }
            }
            COUNTER_VALUE => put_varint(field.number, add_carried(Series::Counter(scratch.track), field.value), data),
            number if scratch.deltas.iter().any(|(series, _)| *series == own) => {
                put_varint(number, add_carried(own, field.value), data);
            }
            _ => data.extend_from_slice(field.whole),
        }
        Ok(())
    })
}

/// Annotations that nest more deeply are copied as they are.
const MAX_DEPTH: usize = 64;

/// Whether a field of `TrackEvent` is an argument. Programs add typed arguments of their own, so every field counts
/// that is not known to be something else.
pub fn is_argument(number: u32) -> bool {
    let is_own = matches!(number, TYPE | NAME | NAME_IID | CATEGORIES | CATEGORY_IIDS | TRACK_UUID | LEGACY_EVENT);
    !is_own && !TIMES.contains(&number) && !COUNTERS.contains(&number) && !FLOWS.contains(&number)
}

/// Whether an event is useless without its arguments. Only a legacy event can be, since a newer counter has a field for
/// its value.
pub fn needs_arguments(event: &ProtoEvent<'_>) -> bool {
    event.is_legacy && event.phase.needs_arguments()
}

/// Returns the number of bytes that the arguments of a packet's track event take.
pub fn size_of_arguments(packet: &Packet<'_>) -> Result<usize> {
    size_of_fields(packet.data.bytes(), is_argument)
}

/// Whether a packet interns values that only arguments refer to.
pub fn interns_arguments(packet: &Packet<'_>) -> Result<bool> {
    if !packet.adds_state {
        return Ok(false);
    }
    let mut size = 0;
    each_field(packet.body, |field| {
        if field.number == packet::INTERNED_DATA {
            size += size_of_fields(field.bytes(), is_interned_argument)?;
        }
        Ok(())
    })?;
    Ok(size > 0)
}

pub fn is_interned_argument(number: u32) -> bool {
    interned_data::ARGUMENT_VALUES.contains(&number)
}

fn size_of_fields(message: &[u8], counts: impl Fn(u32) -> bool) -> Result<usize> {
    let mut size = 0;
    each_field(message, |field| {
        if counts(field.number) {
            size += field.whole.len();
        }
        Ok(())
    })?;
    Ok(size)
}

/// Copies a `DebugAnnotation` with its interned strings written inline, since their table is dropped.
pub fn put_annotation(annotation: Field<'_>, texts: &InternedTexts, depth: usize, message: &mut Vec<u8>) -> Result<()> {
    use debug_annotation::*;
    let [id, entry, item] = fields_of(annotation.bytes(), [STRING_VALUE_IID, DICT_ENTRIES, ARRAY_VALUES])?;
    if id.or(entry).or(item).is_none() || depth == MAX_DEPTH {
        message.extend_from_slice(annotation.whole);
        return Ok(());
    }
    let mut body = Vec::new();
    each_field(annotation.bytes(), |field| {
        match field.number {
            STRING_VALUE_IID => {
                put_bytes(STRING_VALUE, texts.argument_values.get(field.value).unwrap_or_default(), &mut body);
            }
            DICT_ENTRIES | ARRAY_VALUES => put_annotation(field, texts, depth + 1, &mut body)?,
            _ => body.extend_from_slice(field.whole),
        }
        Ok(())
    })?;
    put_bytes(annotation.number, &body, message);
    Ok(())
}
