//! `--drop-args` on protobuf: which fields hold arguments, in events and among the interned data.

use super::event::{InternedTexts, ProtoEvent};
use super::numbers::track_event::*;
use super::numbers::{debug_annotation, interned_data, packet};
use super::packet::Packet;
use crate::io::Result;
use crate::proto::wire::{Field, each_field, fields_of, put_bytes};
use crate::trace::judge::keeps_arguments;

/// Annotations that nest more deeply are copied as they are.
const MAX_DEPTH: usize = 64;

/// Whether a field of `TrackEvent` is an argument. Programs add typed ones of their own, so it is the others that are known.
pub fn is_argument(number: u32) -> bool {
    let is_own = matches!(number, TYPE | NAME | NAME_IID | CATEGORIES | CATEGORY_IIDS | TRACK_UUID | LEGACY_EVENT);
    !is_own && !TIMES.contains(&number) && !COUNTERS.contains(&number) && !FLOWS.contains(&number)
}

/// Whether an event is nothing without its arguments. Only legacy events are so, since a counter has a field for its value.
pub fn are_essential(event: &ProtoEvent<'_>) -> bool {
    event.is_legacy && keeps_arguments(event.phase)
}

/// The bytes that a packet's event has in arguments.
pub fn size_in_event(packet: &Packet<'_>) -> Result<usize> {
    size_of_fields(packet.data.bytes(), is_argument)
}

/// Whether a packet interns values that only arguments refer to.
pub fn are_interned_by(packet: &Packet<'_>) -> Result<bool> {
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
        size += if counts(field.number) { field.whole.len() } else { 0 };
        Ok(())
    })?;
    Ok(size)
}

/// Copies a `DebugAnnotation` that stays, with its interned strings spelt out, since their table goes.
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
