//! Decodes `TracePacket`s into events, and keeps the incremental state that each sequence of packets builds up.

use ahash::RandomState;
use indexmap::IndexMap;

use super::event::ProtoEvent;
use super::numbers::memory_snapshot;
use super::numbers::packet::*;
use super::profiles::StackProfiles;
use super::stream::Lookahead;
use super::system::{RecordContext, SystemSlices};
use super::track_event::{EventScratch, Sequence, SequenceState, Series};
use super::tracks::{Machine, Machines, OwnerInfo};
use super::{ftrace, stream, track_event};
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::counted;
use crate::io::{Error, Input, Log, Position, Result};
use crate::proto::wire::{Field, each_field, fields_of, next_field};
use crate::trace::Phase;
use crate::trace::event::{EventVisitor, Kind};

/// The kinds of packet that hold profiles and are not read. They are counted for a note.
const UNREAD_PROFILES: [(u32, &str); 3] = [
    (STACK_SAMPLE, "stack sample"),
    (STREAMING_ALLOCATION, "streaming allocation packet"),
    (HEAP_GRAPH, "Java heap graph packet"),
];

/// Passes every event to `visitor`, and returns the trace's profiles if that wants them.
pub fn read_events<V: EventVisitor>(
    input: &mut Input,
    visitor: &mut V,
    salvage: bool,
    log: &mut Log,
) -> Result<StackProfiles> {
    let mut decoder = Decoder {
        system: V::WANTS_SYSTEM_SLICES.then(Box::default),
        profiles: V::WANTS_STACK_PROFILES.then(Box::default),
        ..Decoder::default()
    };
    let mut unpacked = Vec::new();
    let finds_ancestors = visitor.needs_pid_and_tid();

    stream::each_packet(input, salvage, finds_ancestors, log, |field, lookahead| {
        decoder.scratch.skips_counters = !visitor.needs_thread_time();
        let visit = &mut |event: &ProtoEvent<'_>| visitor.event(event);
        let packet = Packet::parse(field)?;
        if !packet.is_compressed() {
            return decoder.decode(&packet, lookahead, visit);
        }
        stream::decompress(packet.data, &mut unpacked)?;
        each_field(&unpacked, |inner| decoder.decode(&Packet::parse_inner(inner)?, lookahead, visit))
    })?;
    if let Some(system) = decoder.system.take() {
        system.finish(&decoder.machines, log, &mut |event| visitor.event(event))?;
    }
    for owner in decoder.machines.values().flat_map(|machine| machine.tracks.late_resolved_tracks()) {
        visitor.resolve_track_owner(&owner);
    }
    decoder.note_losses(log);
    let mut profiles = *decoder.profiles.unwrap_or_default();
    for (&id, sequence) in &mut decoder.sequences {
        profiles.end_heap_dump(id, sequence)?;
    }
    let unread = UNREAD_PROFILES.iter().zip(decoder.unread_profiles).filter(|&(_, count)| count > 0);
    profiles.unread = unread.map(|((_, noun), count)| counted(count, noun)).collect();
    Ok(profiles)
}

/// How much is done with a track event.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum TrackEvents {
    #[default]
    Decoded,
    /// Nothing will ask for its content, so it is only checked for damage.
    Checked,
    /// An earlier pass has checked it too.
    PassedOver,
}

#[derive(Default)]
pub struct Decoder {
    pub track_events: TrackEvents,
    sequences: IndexMap<u64, Sequence, RandomState>,
    /// The index in `sequences` of the last packet's sequence. Packets come in long runs from one sequence. Checking it
    /// first saves 4% of the instructions of `trace-top`.
    current: usize,
    pub machines: Machines,
    /// The repeated fields and the deltas of the last packet.
    pub scratch: EventScratch,
    system: Option<Box<SystemSlices>>,
    unreadable: u64,
    bundles_after_loss: u64,
    profiles: Option<Box<StackProfiles>>,
    /// The number of packets of each kind in `UNREAD_PROFILES`.
    unread_profiles: [u64; UNREAD_PROFILES.len()],
}

impl Decoder {
    /// Calls `visit` with each of the packet's events. Every field that `trace-strip` could drop counts as an event,
    /// even if its content is unknown.
    #[inline]
    pub fn decode(
        &mut self,
        packet: &Packet<'_>,
        lookahead: &mut Lookahead<'_, '_>,
        visit: &mut impl FnMut(&ProtoEvent<'_>) -> Result<()>,
    ) -> Result<()> {
        self.scratch.deltas.clear();
        self.enter_sequence(packet)?;
        let sequence = &mut self.sequences[self.current];
        let mut has_snapshot = false;
        if packet.carries_state() {
            has_snapshot = update_state(packet, sequence, &mut self.machines[sequence.machine])?;
        }
        let data = packet.data;
        let other = || ProtoEvent {
            phase: Phase::Other(b'?'),
            kind: Kind::Unknown,
            name: b"(other)",
            source_field: data.whole,
            ..ProtoEvent::NONE
        };
        if packet.needs_state && !sequence.is_valid {
            self.unreadable += 1;
            return visit(&ProtoEvent { kind: Kind::Kernel, name: b"(unreadable)", ..other() });
        }
        let clock_id = packet.clock.or(sequence.state.default_clock).filter(|&id| id != 0);
        let time = match (packet.timestamp, clock_id) {
            (None, _) => None,
            // A snapshot has just set its clocks, so its own timestamp must not advance an incremental one.
            _ if has_snapshot => None,
            (Some(timestamp), None) => Some(timestamp as i64),
            (Some(timestamp), Some(id)) => {
                let clock = match sequence.last_clock {
                    Some((last_id, clock)) if last_id == id => clock,
                    _ => Machine::find_clock(&mut self.machines, sequence.machine, packet.sequence, id, lookahead)?,
                };
                sequence.last_clock = Some((id, clock));
                let clocks = &mut self.machines[sequence.machine].clocks;
                if clocks.is_incremental(clock) {
                    self.scratch.deltas.push((Series::Clock(id), timestamp));
                }
                Some(clocks.read(clock, timestamp))
            }
        };
        match data.number {
            TRACK_EVENT if self.track_events != TrackEvents::Decoded => {
                if self.track_events == TrackEvents::Checked {
                    each_field(data.bytes(), |_| Ok(()))?;
                }
                visit(&other())
            }
            TRACK_EVENT => {
                track_event::decode(data, time, sequence, &mut self.machines, lookahead, &mut self.scratch, visit)
            }
            _ => self.decode_other(packet, ProtoEvent { time, ..other() }, visit),
        }
    }

    /// Makes the packet's sequence the current one, and returns its `sequence_index`.
    #[inline(always)]
    pub fn enter_sequence(&mut self, packet: &Packet<'_>) -> Result<usize> {
        if self.sequences.get_index(self.current).is_none_or(|(&id, _)| id != packet.sequence) {
            self.change_sequence(packet)?;
        }
        Ok(self.current)
    }

    #[inline(never)]
    fn change_sequence(&mut self, packet: &Packet<'_>) -> Result<()> {
        let entry = self.sequences.entry(packet.sequence);
        self.current = entry.index();
        entry.or_insert_with(|| Sequence::on_machine(Machine::index_of(&mut self.machines, packet.machine())));
        TABLE_ENTRIES.check(self.sequences.len())
    }

    /// Decodes any packet but a track event. `other` is the event to report if the packet's kind is unknown.
    #[inline(never)]
    fn decode_other(
        &mut self,
        packet: &Packet<'_>,
        other: ProtoEvent<'_>,
        visit: &mut impl FnMut(&ProtoEvent<'_>) -> Result<()>,
    ) -> Result<()> {
        let sequence = &mut self.sequences[self.current];
        let machine = &mut self.machines[sequence.machine];
        let (data, time) = (packet.data, other.time);
        if let Some(profiles) = &mut self.profiles {
            profiles.add_packet(packet, time, sequence, &mut machine.clocks)?;
        }
        if let Some(kind) = UNREAD_PROFILES.iter().position(|&(number, _)| number == data.number) {
            self.unread_profiles[kind] += 1;
        }
        let state = &mut sequence.state;
        if let Some(system) = &mut self.system {
            let at = RecordContext { machine: packet.machine(), time: time.unwrap_or(0), cpu: 0, tid: 0 };
            system.add_packet(data, at, &state.texts)?;
        }
        match data.number {
            FTRACE_EVENTS => {
                let bundle = ftrace::Bundle::parse(data.bytes(), machine)?;
                self.bundles_after_loss += u64::from(bundle.follows_loss);
                if let Some(system) = &mut self.system {
                    bundle.add_to(system, machine, &state.texts)?;
                }
                bundle.decode(machine, visit)
            }
            TRACK_DESCRIPTOR => {
                let owner = machine.tracks.describe(data.bytes())?;
                if owner.tid.is_some() && sequence.is_valid {
                    state.thread = owner.pid.zip(owner.tid);
                    state.micros = owner.reference_micros.unwrap_or(state.micros);
                    state.thread_micros = owner.reference_thread_micros.unwrap_or(state.thread_micros);
                }
                owner.emit_name(packet.machine(), visit)
            }
            THREAD_DESCRIPTOR => {
                let thread = OwnerInfo::of_thread(data.bytes())?;
                state.thread = thread.tid.map(|tid| (thread.pid.unwrap_or(0), tid));
                state.micros = thread.reference_micros.unwrap_or(0);
                state.thread_micros = thread.reference_thread_micros.unwrap_or(0);
                thread.emit_name(packet.machine(), visit)
            }
            PROCESS_DESCRIPTOR => OwnerInfo::of_process(data.bytes())?.emit_name(packet.machine(), visit),
            PROCESS_TREE => machine.tracks.add_tree(data.bytes(), visit),
            TRANSLATION_TABLE => machine.add_translations(data.bytes()),
            MEMORY_SNAPSHOT => {
                use memory_snapshot::*;
                let [id, level] = fields_of(data.bytes(), [GLOBAL_DUMP_ID, LEVEL_OF_DETAIL])?;
                // Chromium writes no dump id, but gives all packets of one dump the same time.
                let id = id.map(|id| id.value).or(time.map(|time| time as u64)).unwrap_or(0);
                let is_detailed_dump = level.is_none_or(|level| level.value == DETAIL_FULL);
                let dump =
                    ProtoEvent { phase: Phase::ProcessMemoryDump, name: b"memory dump", id, time, ..ProtoEvent::NONE };
                visit(&ProtoEvent { is_detailed_dump, source_field: data.whole, ..dump })
            }
            number if number == 0 || METADATA.contains(&number) => Ok(()),
            _ => visit(&ProtoEvent { time: time.filter(|_| !packet.carries_state()), ..other }),
        }
    }

    /// Returns a small number that identifies the last packet's sequence.
    pub fn sequence_index(&self) -> usize {
        self.current
    }

    /// Returns the incremental state of the last packet's sequence.
    pub fn state(&self) -> &SequenceState {
        &self.sequences[self.current].state
    }

    pub fn note_losses(&self, log: &mut Log) {
        const REMEDY: &str = "record with a larger buffer";
        if self.unreadable > 0 {
            let packets = counted(self.unreadable, "packet");
            let note = format!("skipped {packets} that cannot be read without earlier ones, which the recording lost");
            log.note_at(Position::Whole, format!("{note}; {REMEDY}"));
        }
        if self.bundles_after_loss > 0 {
            let places = counted(self.bundles_after_loss, "place");
            let note = format!("the kernel lost events in {places}, so a slice may end with another's end");
            log.note_at(Position::Whole, format!("{note}; {REMEDY}"));
        }
    }
}

/// Applies a packet's flags, interned data, defaults and clock snapshot. Returns whether it had a snapshot.
#[cold]
fn update_state(packet: &Packet<'_>, sequence: &mut Sequence, machine: &mut Machine) -> Result<bool> {
    if packet.clears_state {
        sequence.state = Default::default();
        sequence.generation += 1;
    }
    sequence.is_valid = packet.clears_state || sequence.is_valid && !packet.follows_loss;
    let mut has_snapshot = false;
    each_field(packet.body, |field| match field.number {
        INTERNED_DATA => sequence.state.intern(field.bytes()),
        DEFAULTS => sequence.state.set_defaults(field.bytes()),
        CLOCK_SNAPSHOT => {
            has_snapshot = true;
            machine.clocks.add_snapshot(packet.sequence, field.bytes(), false)
        }
        _ => Ok(()),
    })?;
    Ok(has_snapshot)
}

/// The fields of a `TracePacket` that apply to every kind of payload.
#[derive(Default)]
pub struct Packet<'a> {
    /// The packet as it was written, with its key and length.
    pub whole: &'a [u8],
    pub body: &'a [u8],
    /// The sequence id in the low 32 bits, and the machine id in the high ones.
    pub sequence: u64,
    pub timestamp: Option<u64>,
    pub clock: Option<u32>,
    pub clears_state: bool,
    pub needs_state: bool,
    pub follows_loss: bool,
    /// Whether the packet has interned data, defaults or a clock snapshot.
    pub adds_state: bool,
    pub is_first: bool,
    /// The packet's payload. Its number is 0 if the packet only updates its sequence's state.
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

    /// Parses a packet from inside a compressed packet, which must not be compressed again.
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

    /// Whether later packets would be read differently without this one.
    pub fn carries_state(&self) -> bool {
        self.adds_state || self.clears_state || self.follows_loss || self.is_first
    }
}
