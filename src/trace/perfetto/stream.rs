//! A trace as a run of packets, some of which hold more packets, deflated.

use std::io::Read;

use super::numbers::PACKET;
use crate::io::text::counted;
use crate::io::{Advice, Error, ErrorKind, Input, Log, MAX_BUFFERED, Position, Result};
use crate::proto::wire::{Field, take_field};
use crate::proto::{FieldHead, MAX_HEAD, starts_with_a_line};

/// It is all packets in field 1. pprof has small messages there too, but theirs have only fields 1 and 2.
pub fn is_trace(input: &mut Input) -> Result<bool> {
    const MAX_JUDGED: usize = 1 << 20;
    if !input.peek(1)?.starts_with(b"\n") || starts_with_a_line(input)? {
        return Ok(false);
    }
    let Some(head) = FieldHead::parse(input.peek(MAX_HEAD)?) else { return Ok(false) };
    let end = head.length.saturating_add(head.body_length());
    let bytes = input.peek(end.min(MAX_JUDGED) + 1)?;
    let mut rest = &bytes[head.length..end.min(bytes.len())];
    let mut is_packet = false;
    while let Some(field) = take_field(&mut rest) {
        is_packet |= field.number > 2 || field.body.is_some();
    }
    // A packet that is huge or cut off ends inside its last field.
    let is_sound =
        if end > bytes.len() { FieldHead::parse(rest).is_some_and(|last| last.has_body) } else { rest.is_empty() };
    is_packet |= is_sound && !rest.is_empty();
    let is_binary = bytes.iter().take(end).any(|&byte| byte < b'\t');
    Ok(is_packet && is_sound && is_binary && matches!(bytes.get(end), None | Some(b'\n')))
}

/// Shows `visit` each packet of the file. `salvage` ends quietly at a cut, where that is else an error.
pub fn each_packet(
    input: &mut Input,
    salvage: bool,
    log: &mut Log,
    mut visit: impl FnMut(Field<'_>) -> Result<()>,
) -> Result<()> {
    let mut packets = 0_u64;
    loop {
        let mut rest = input.buffered();
        let mut offset = input.offset();
        while let Some(packet) = take_field(&mut rest).filter(|field| field.number == PACKET && field.body.is_some()) {
            visit(packet).map_err(|error| error.at(Position::Byte(offset)))?;
            offset += packet.whole.len() as u64;
            packets += 1;
        }
        input.advance((offset - input.offset()) as usize);
        let place = Position::Byte(offset);
        match buffer_next(input) {
            Ok(true) => {}
            Ok(false) => return Ok(()),
            Err(error) if error.kind() != ErrorKind::CutOff => return Err(error.at(place)),
            Err(error) if !salvage => return Err(error.at(place).advise(Advice::Salvage(packets))),
            Err(_) => {
                let whole = counted(packets, "whole packet");
                log.note_at(place, format!("the trace is cut off from here on; kept the {whole} before"));
                return Ok(());
            }
        }
    }
}

/// False at the end of the trace.
fn buffer_next(input: &mut Input) -> Result<bool> {
    let cut_off = || Error::new(ErrorKind::CutOff, "the trace is cut off in this packet");
    let head = loop {
        match FieldHead::parse(input.buffered()) {
            Some(head) if head.field == PACKET && head.has_body => break head,
            None if input.buffered().len() < MAX_HEAD && input.buffered().first().is_none_or(|&key| key == b'\n') => {
                if !input.fill()? {
                    return if input.buffered().is_empty() { Ok(false) } else { Err(cut_off()) };
                }
            }
            _ => return Err(Error::failed("the trace is damaged: no packet starts here")),
        }
    };
    if head.body_length() > MAX_BUFFERED - MAX_HEAD {
        return Err(Error::failed("one packet is longer than the limit of 256 MiB"));
    }
    let length = head.length + head.body_length();
    if input.peek(length)?.len() < length { Err(cut_off()) } else { Ok(true) }
}

/// Makes `packets` what a `compressed_packets` field holds.
pub fn inflate(deflated: &[u8], packets: &mut Vec<u8>) -> Result<()> {
    packets.clear();
    let mut inflated = flate2::bufread::ZlibDecoder::new(deflated).take(MAX_BUFFERED as u64 + 1);
    inflated.read_to_end(packets).map_err(|error| Error::io("the trace is damaged: cannot inflate packets", &error))?;
    if packets.len() > MAX_BUFFERED {
        return Err(Error::failed("one run of compressed packets is longer than the limit of 256 MiB"));
    }
    Ok(())
}
