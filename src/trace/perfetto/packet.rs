//! One packet's own fields.

use super::numbers::packet::*;
use crate::io::{Error, Result};
use crate::proto::wire::{Field, next_field};

const FLAG_CLEARS_STATE: u64 = 1;
const FLAG_NEEDS_STATE: u64 = 2;

#[derive(Default)]
pub struct Packet<'a> {
    /// With its key and length.
    pub whole: &'a [u8],
    pub body: &'a [u8],
    /// The id of its sequence, and above that the id of its machine.
    pub sequence: u64,
    pub timestamp: Option<u64>,
    pub clock: Option<u32>,
    pub clears_state: bool,
    pub needs_state: bool,
    pub follows_loss: bool,
    /// It has interned data, defaults or a clock snapshot.
    pub adds_state: bool,
    pub is_first: bool,
    /// What it is about. Its number is 0 if that is only its sequence's state.
    pub data: Field<'a>,
}

impl<'a> Packet<'a> {
    #[inline(always)]
    pub fn parse(field: Field<'a>) -> Result<Packet<'a>> {
        let mut packet = Packet { whole: field.whole, body: field.bytes(), ..Packet::default() };
        let mut rest = packet.body;
        while let Some(field) = next_field(&mut rest)? {
            match field.number {
                TIMESTAMP => packet.timestamp = Some(field.value),
                SEQUENCE_ID => packet.sequence |= u64::from(field.value as u32),
                MACHINE_ID => packet.sequence |= field.value << u32::BITS,
                CLOCK_ID => packet.clock = Some(field.value as u32),
                SEQUENCE_FLAGS => {
                    packet.clears_state |= field.value & FLAG_CLEARS_STATE != 0;
                    packet.needs_state = field.value & FLAG_NEEDS_STATE != 0;
                }
                STATE_CLEARED => packet.clears_state |= field.value != 0,
                PREVIOUS_DROPPED => packet.follows_loss = field.value != 0,
                FIRST_ON_SEQUENCE => packet.is_first = field.value != 0,
                INTERNED_DATA | DEFAULTS | CLOCK_SNAPSHOT => packet.adds_state = true,
                TRACK_EVENT => packet.data = field,
                _ if field.body.is_some() && packet.data.number != TRACK_EVENT => packet.data = field,
                _ => {}
            }
        }
        Ok(packet)
    }

    /// One of those that a compressed packet holds.
    pub fn parse_inner(field: Field<'a>) -> Result<Packet<'a>> {
        let packet = Packet::parse(field)?;
        if packet.is_compressed() {
            return Err(Error::failed("the trace is damaged: compressed packets hold more compressed packets"));
        }
        Ok(packet)
    }

    pub fn machine(&self) -> u32 {
        (self.sequence >> u32::BITS) as u32
    }

    pub fn is_compressed(&self) -> bool {
        matches!(self.data.number, COMPRESSED_PACKETS | ZSTD_COMPRESSED_PACKETS)
    }

    /// Whether later packets would be read differently without it.
    pub fn carries_state(&self) -> bool {
        self.adds_state || self.clears_state || self.follows_loss || self.is_first
    }
}
