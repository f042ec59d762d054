//! Reads a trace as a stream of packets, with a look-ahead for descriptors that come late. Also recognises the format,
//! and packs and unpacks compressed packets.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::ops::Range;

use super::decoder::Packet;
use super::numbers::PACKET;
use super::numbers::packet::{COMPRESSED_PACKETS, has_body};
use crate::io::text::counted;
use crate::io::{Advice, Block, Error, ErrorKind, Input, Log, MAX_BUFFERED, Position, Result, Spool};
use crate::json::skip_zeros_to_end;
use crate::proto::wire::{Field, each_field, put_bytes, take_field, take_varint};
use crate::proto::{FieldHead, MAX_FIELD_HEAD, NextField, buffer_field, first_field};

/// The key of field 1 with a body, which happens to be a newline.
const PACKET_KEY: u8 = b'\n';

/// Whether the input starts with packets.
///
/// A short packet can read as a line of text, so this goes by the wire types of the packets' fields. Text nearly
/// always fails at its third byte, as does pprof, whose field 1 holds only numbers.
pub fn is_trace(input: &mut Input) -> Result<bool> {
    const MAX_PACKETS_CHECKED: usize = 16;
    const MAX_BYTES_CHECKED: usize = 1 << 20;
    let mut start = 0;
    let mut has_fields = false;
    for _ in 0..MAX_PACKETS_CHECKED {
        if input.peek(start + 1)?.get(start) != Some(&PACKET_KEY) {
            return Ok(false);
        }
        let Some((length, body_start)) = peek_varint(input, start + 1)? else { return Ok(false) };
        if length > 0 && !peek_varint(input, body_start)?.is_some_and(|(key, _)| is_packet_key(key)) {
            return Ok(false);
        }
        let end = body_start.saturating_add(length as usize);
        let checked = end.min(body_start + MAX_BYTES_CHECKED);
        let bytes = input.peek(checked + 1)?;
        let mut rest = &bytes[body_start..checked.min(bytes.len())];
        while take_field(&mut rest).is_some() {}
        // A packet that is huge or cut off ends inside its last field.
        let is_whole = end <= checked.min(bytes.len());
        let is_sound = if is_whole {
            rest.is_empty() && matches!(bytes.get(end), None | Some(&(PACKET_KEY | 0)))
        } else {
            FieldHead::parse(rest).is_some_and(|last| last.has_body)
        };
        has_fields |= length > 0;
        let is_trace = is_sound && has_fields && is_binary(&bytes[..checked.min(bytes.len())]);
        if is_trace || !is_sound || !is_whole {
            return Ok(is_trace);
        }
        start = end;
    }
    Ok(false)
}

/// Returns the varint at `start`, and the offset after it. This never waits on a slow pipe for a byte beyond the
/// varint.
fn peek_varint(input: &mut Input, start: usize) -> Result<Option<(u64, usize)>> {
    for end in start + 1..=start + MAX_FIELD_HEAD / 2 {
        let Some(mut bytes) = input.peek(end)?.get(start..end) else { break };
        if let Some(value) = take_varint(&mut bytes) {
            return Ok(Some((value, end)));
        }
    }
    Ok(None)
}

fn is_packet_key(key: u64) -> bool {
    const VARINT: u64 = 0;
    const LENGTH_DELIMITED: u64 = 2;
    let (number, wire_type) = ((key >> 3) as u32, key & 7);
    match has_body(number) {
        Some(true) => wire_type == LENGTH_DELIMITED,
        Some(false) => wire_type == VARINT,
        // All one-byte keys are known, and any longer key may belong to a newer schema.
        None => key >= 0x80 && matches!(wire_type, VARINT | LENGTH_DELIMITED),
    }
}

fn is_binary(bytes: &[u8]) -> bool {
    const ESCAPE: u8 = 0x1b;
    bytes.iter().any(|&byte| byte < b' ' && !byte.is_ascii_whitespace() && byte != ESCAPE)
        || std::str::from_utf8(bytes).is_err_and(|error| error.error_len().is_some())
}

/// Calls `visit` with each packet of the file. A truncated trace is an error, unless `salvage` is set.
pub fn each_packet(
    input: &mut Input,
    salvage: bool,
    finds_ancestors: bool,
    log: &mut Log,
    mut visit: impl FnMut(Field<'_>, &mut Lookahead<'_, '_>) -> Result<()>,
) -> Result<()> {
    let mut offset = input.offset();
    let mut stream = Stream { input, read_ahead: VecDeque::new(), spool: Spool::default(), ending: None };
    let mut block = Block::default();
    let mut block_ahead = Block::default();
    let mut packets = 0_u64;
    loop {
        let (mut rest, is_scanned) = match stream.read_ahead.pop_front() {
            Some(range) => (stream.read_again(range, &mut block)?, true),
            None if stream.read_block(&mut block) => (block.bytes()?, false),
            None => break,
        };
        let mut lookahead = Lookahead {
            unscanned: (!is_scanned).then_some(rest),
            stream: &mut stream,
            block: &mut block_ahead,
            finds_ancestors,
        };
        while let Some(packet) = take_field(&mut rest) {
            visit(packet, &mut lookahead).map_err(|error| error.at(Position::Byte(offset)))?;
            offset += packet.whole.len() as u64;
            packets += 1;
        }
    }
    let position = Position::Byte(offset);
    match stream.ending {
        Some(Err(error)) if error.kind() != ErrorKind::CutOff => Err(error.at(position)),
        Some(Err(error)) if !salvage => Err(error.at(position).advise(Advice::Salvage(packets))),
        Some(Err(_)) => {
            let whole = counted(packets, "whole packet");
            log.note_at(position, format!("the trace is cut off from here on; kept the {whole} before"));
            Ok(())
        }
        _ => Ok(()),
    }
}

/// The input, in blocks of whole packets.
struct Stream<'i> {
    input: &'i mut Input,
    /// The blocks that a `Lookahead` has read early. They are ranges of the input if that is a plain file, and
    /// otherwise of `spool`.
    read_ahead: VecDeque<Range<u64>>,
    spool: Spool,
    /// Why there are no more blocks. An error waits here until the packets before it have been visited.
    ending: Option<Result<()>>,
}

impl Stream<'_> {
    /// Reads the next block. Returns false if no whole packet is left.
    fn read_block(&mut self, block: &mut Block) -> bool {
        if self.ending.is_none() {
            self.ending = match read_whole_packets(self.input, block) {
                Ok(true) => None,
                Ok(false) => Some(Ok(())),
                Err(error) => Some(Err(error)),
            };
        }
        self.ending.is_none()
    }

    /// Queues the block that has just been read ahead, to be visited later.
    fn defer(&mut self, block: &[u8]) -> Result<()> {
        let mut end = self.input.offset();
        if self.input.plain_file().is_none() {
            self.spool.append(block)?;
            end = self.spool.len();
        }
        self.read_ahead.push_back(end - block.len() as u64..end);
        Ok(())
    }

    fn read_again<'b>(&mut self, range: Range<u64>, block: &'b mut Block) -> Result<&'b [u8]> {
        let bytes = block.reset((range.end - range.start) as usize);
        match self.input.plain_file() {
            Some(file) => file.read_at(range.start, bytes)?,
            None => self.spool.read_at(range.start, bytes)?,
        }
        if self.read_ahead.is_empty() {
            self.spool = Spool::default();
        }
        Ok(bytes)
    }
}

/// Searches the following packets for a descriptor or a snapshot that an event depends on. Those packets are still
/// visited in order afterwards.
pub struct Lookahead<'a, 'i> {
    /// The current block, unless it has been searched already.
    unscanned: Option<&'a [u8]>,
    stream: &'a mut Stream<'i>,
    block: &'a mut Block,
    /// Whether an event needs the pid, tid and name that its track inherits. If not, only its own descriptor is looked for.
    pub finds_ancestors: bool,
}

impl Lookahead<'_, '_> {
    /// Calls `scan` with the next block's packets, which may start a little before the current packet. Returns false if
    /// none are left.
    #[cold]
    pub fn scan_more(&mut self, mut scan: impl FnMut(&Packet<'_>) -> Result<()>) -> Result<bool> {
        let packets = match self.unscanned.take() {
            Some(current) => current,
            None if self.stream.read_block(self.block) => {
                let packets = self.block.bytes()?;
                self.stream.defer(packets)?;
                packets
            }
            None => return Ok(false),
        };
        let mut unpacked = Vec::new();
        each_field(packets, |field| {
            // A damaged packet is reported when it is visited, with its own offset.
            let _ = Packet::parse(field).and_then(|packet| {
                if !packet.is_compressed() {
                    return scan(&packet);
                }
                decompress(packet.data, &mut unpacked)?;
                each_field(&unpacked, |inner| scan(&Packet::parse_inner(inner)?))
            });
            Ok(())
        })?;
        Ok(true)
    }
}

fn is_packet(head: &FieldHead) -> bool {
    head.field == PACKET && head.has_body
}

/// Moves at least one packet to `block`, and all the whole ones that are buffered. Returns false at the end of the trace.
///
/// A file that lost power ends in zeros, which may start inside a packet. So a packet whose last byte is zero is known
/// to be whole only by the byte that follows it.
fn read_whole_packets(input: &mut Input, block: &mut Block) -> Result<bool> {
    let cut_off = || Error::new(ErrorKind::CutOff, "the trace is cut off in this packet");
    let mut end = match buffer_field(input, is_packet)? {
        NextField::Whole(_, length) => length,
        NextField::End => return Ok(false),
        NextField::CutOff if input.buffered()[0] == PACKET_KEY => return Err(cut_off()),
        NextField::CutOff | NextField::Invalid => return Err(explain_missing_packet(input)?),
        NextField::TooLong => return Err(Error::failed("one packet is longer than the limit of 256 MiB")),
    };
    if input.buffered()[end - 1] == 0 {
        match input.peek(end + 1)?.get(end).copied() {
            Some(0) => return Err(explain_missing_packet(input)?),
            None if !is_whole_last_packet(input.buffered()) => return Err(cut_off()),
            _ => {}
        }
    }
    let bytes = input.buffered();
    while let NextField::Whole(_, length) = first_field(&bytes[end..], is_packet) {
        let may_be_cut = bytes[end + length - 1] == 0 && bytes.get(end + length).is_none_or(|&next| next == 0);
        if may_be_cut {
            break;
        }
        end += length;
    }
    input.take_block(block, end);
    Ok(true)
}

/// Zeros that have replaced the end of a packet read as fields with the number 0, which no message has.
fn is_whole_last_packet(mut bytes: &[u8]) -> bool {
    let Some(mut fields) = take_field(&mut bytes).map(Field::bytes) else { return false };
    std::iter::from_fn(|| take_field(&mut fields)).all(|field| field.number != 0) && fields.is_empty()
}

/// Returns the error for a missing packet: the trace is truncated if only zeros follow, and otherwise damaged.
fn explain_missing_packet(input: &mut Input) -> Result<Error> {
    let packet = take_field(&mut input.buffered()).filter(|field| field.number == PACKET && field.body.is_some());
    input.advance(packet.map_or(0, |packet| packet.whole.len()));
    Ok(if skip_zeros_to_end(input)? {
        Error::new(ErrorKind::CutOff, "the trace is cut off here, and ends in zero bytes")
    } else {
        Error::failed("the trace is damaged: no packet starts here")
    })
}

/// Decompresses a field of compressed packets into `packets`.
pub fn decompress(field: Field<'_>, packets: &mut Vec<u8>) -> Result<()> {
    let limit = MAX_BUFFERED as u64 + 1;
    packets.clear();
    let result = if field.number == COMPRESSED_PACKETS {
        flate2::bufread::ZlibDecoder::new(field.bytes()).take(limit).read_to_end(packets)
    } else {
        zstd::Decoder::with_buffer(field.bytes()).and_then(|decoder| decoder.take(limit).read_to_end(packets))
    };
    result.map_err(|error| Error::io("the trace is damaged: cannot unpack its compressed packets", &error))?;
    if packets.len() > MAX_BUFFERED {
        return Err(Error::failed("one run of compressed packets is longer than the limit of 256 MiB"));
    }
    Ok(())
}

/// Builds one packet that holds `packets` in the field `number`, with the compression of that field.
pub fn compress(number: u32, packets: &[u8]) -> Result<Vec<u8>> {
    const LEVEL: u8 = 3;
    let compressed = if number == COMPRESSED_PACKETS {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::new(LEVEL.into()));
        encoder.write_all(packets).and_then(|()| encoder.finish())
    } else {
        zstd::bulk::compress(packets, LEVEL.into())
    };
    let mut body = Vec::new();
    put_bytes(number, &compressed.map_err(|error| Error::io("cannot compress", &error))?, &mut body);
    let mut whole = Vec::new();
    put_bytes(PACKET, &body, &mut whole);
    Ok(whole)
}
