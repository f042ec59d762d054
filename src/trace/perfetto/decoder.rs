//! From packets to events, with the state that each sequence of packets builds up.

use ahash::RandomState;
use indexmap::IndexMap;

use super::clocks::Clocks;
use super::event::ProtoEvent;
use super::numbers::packet::*;
use super::packet::Packet;
use super::track_event::{Lists, Sequence, Series};
use super::tracks::{Tracks, sequence_thread};
use super::{ftrace, stream, track_event};
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::counted;
use crate::io::{Input, Log, Position, Result};
use crate::proto::wire::{each_field, fields_of};
use crate::trace::event::{EventVisitor, Kind};

/// `DETAIL_FULL`.
const DETAILED: u64 = 0;

pub fn read_events(input: &mut Input, visitor: &mut impl EventVisitor, salvage: bool, log: &mut Log) -> Result<()> {
    let mut decoder = Decoder::default();
    let mut inflated = Vec::new();
    let visit = &mut |event: &ProtoEvent<'_>| visitor.event(event);
    stream::each_packet(input, salvage, log, |field| {
        let packet = Packet::parse(field)?;
        if packet.data.number != COMPRESSED_PACKETS {
            return decoder.decode(&packet, visit);
        }
        stream::inflate(packet.data.bytes(), &mut inflated)?;
        each_field(&inflated, |inner| decoder.decode(&Packet::parse_inner(inner)?, visit))
    })?;
    decoder.note_losses(log);
    Ok(())
}

#[derive(Default)]
pub struct Decoder {
    /// Track events are only checked, since nothing will ask what they say.
    pub skims: bool,
    sequences: IndexMap<u32, Sequence, RandomState>,
    /// The place of the last packet's sequence, since they come in long runs.
    current: usize,
    clocks: Clocks,
    tracks: Tracks,
    /// Of the last packet.
    pub lists: Lists,
    unreadable: u64,
}

impl Decoder {
    /// Shows `visit` the packet's events. Each field that may be dropped is one, even if nothing is known of it.
    #[inline]
    pub fn decode(&mut self, packet: &Packet<'_>, visit: &mut impl FnMut(&ProtoEvent<'_>) -> Result<()>) -> Result<()> {
        self.lists.deltas.clear();
        if self.sequences.get_index(self.current).is_none_or(|(&id, _)| id != packet.sequence) {
            let entry = self.sequences.entry(packet.sequence);
            self.current = entry.index();
            entry.or_default();
            TABLE_ENTRIES.check(self.sequences.len())?;
        }
        let sequence = &mut self.sequences[self.current];
        let mut has_snapshot = false;
        if packet.carries_state() {
            has_snapshot = take_state(packet, sequence, &mut self.clocks)?;
        }
        let data = packet.data;
        let other =
            || ProtoEvent { phase: b'?', kind: Kind::Unknown, name: b"(other)", part: data.whole, ..ProtoEvent::NONE };
        if packet.needs_state && !sequence.is_valid {
            self.unreadable += 1;
            return visit(&ProtoEvent { kind: Kind::Bulk, name: b"(unreadable)", ..other() });
        }
        let clock = packet.clock.or(sequence.state.default_clock);
        let time = packet.timestamp.filter(|_| !has_snapshot).map(|timestamp| {
            let Some(own) = sequence.clocks.iter_mut().find(|own| Some(own.id) == clock) else {
                return clock.map_or(timestamp as i64, |clock| self.clocks.convert(clock, timestamp as i64));
            };
            if own.is_incremental {
                self.lists.deltas.push((Series::Clock(own.id), timestamp));
            }
            self.clocks.read(own, timestamp)
        });
        let state = &mut sequence.state;
        match data.number {
            TRACK_EVENT if self.skims => {
                each_field(data.bytes(), |_| Ok(()))?;
                visit(&other())
            }
            TRACK_EVENT => track_event::decode(data, time, state, &self.tracks, &mut self.lists, visit),
            FTRACE_EVENTS => ftrace::decode(data.bytes(), &self.clocks, &mut self.tracks, visit),
            TRACK_DESCRIPTOR => self.tracks.describe(data.bytes())?.as_ref().map_or(Ok(()), visit),
            PROCESS_TREE => self.tracks.add_tree(data.bytes(), visit),
            THREAD_DESCRIPTOR => {
                let ([pid, tid, micros, thread_micros], named) = sequence_thread(data.bytes())?;
                state.pid = pid;
                state.tid = tid;
                state.micros = micros.unwrap_or(0);
                state.thread_micros = thread_micros.unwrap_or(0);
                named.as_ref().map_or(Ok(()), visit)
            }
            MEMORY_SNAPSHOT => {
                let [id, level] = fields_of(data.bytes(), [1, 2])?.map(|field| field.map(|field| field.value));
                // Chromium gives no id, and the same time to all the packets of one dump.
                let id = id.or(time.map(|time| time as u64)).unwrap_or(0);
                let dump =
                    ProtoEvent { phase: b'v', name: b"memory dump", id, time, part: data.whole, ..ProtoEvent::NONE };
                visit(&ProtoEvent { is_detailed_dump: level.unwrap_or(DETAILED) == DETAILED, ..dump })
            }
            number if number == 0 || DESCRIPTIONS.contains(&number) => Ok(()),
            _ => visit(&ProtoEvent { time: time.filter(|_| !packet.carries_state()), ..other() }),
        }
    }

    pub fn note_losses(&self, log: &mut Log) {
        if self.unreadable > 0 {
            let packets = counted(self.unreadable, "packet");
            let note = format!("skipped {packets} that cannot be read without earlier ones, which the recording lost");
            log.note_at(Position::Whole, format!("{note}; record with a larger buffer"));
        }
    }
}

/// Gives whether the packet has a clock snapshot.
#[cold]
fn take_state(packet: &Packet<'_>, sequence: &mut Sequence, clocks: &mut Clocks) -> Result<bool> {
    if packet.clears_state {
        sequence.state = Default::default();
    }
    sequence.is_valid = packet.clears_state || sequence.is_valid && !packet.follows_loss;
    let mut has_snapshot = false;
    each_field(packet.body, |field| match field.number {
        INTERNED_DATA => sequence.state.intern(field.bytes()),
        DEFAULTS => sequence.state.set_defaults(field.bytes()),
        CLOCK_SNAPSHOT => {
            has_snapshot = true;
            clocks.add_snapshot(field.bytes(), &mut sequence.clocks)
        }
        _ => Ok(()),
    })?;
    Ok(has_snapshot)
}
