//! One pass of `trace-strip` over a protobuf trace.
//!
//! `Pass` filters the events of each packet, `PacketWriter` writes the result and chooses the memory dumps, and
//! `TrackPriorities` finds the track descriptors that `--max-size` can leave out.

use std::collections::BTreeMap;
use std::ops::Range;

use ahash::HashMap;
use indexmap::IndexMap;

use super::decoder::{Decoder, Packet, TrackEvents};
use super::event::ProtoEvent;
use super::numbers::packet::{FTRACE_EVENTS, MEMORY_SNAPSHOT, TRACK_DESCRIPTOR, TRACK_EVENT, WRITER};
use super::numbers::track_descriptor::{COUNTER, PROCESS, THREAD, UUID};
use super::numbers::{PACKET, ftrace_bundle};
use super::rewrite::{ArgumentChange, Change, Rewriter};
use super::stream::Lookahead;
use super::tracks::Machines;
use super::{rewrite, stream};
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::counted;
use crate::io::{Advice, Error, Input, Log, Output, Rereadable, Result, Spool};
use crate::profile::Nanos;
use crate::proto::wire::{each_field, fields_of, put_bytes};
use crate::trace::Phase;
use crate::trace::budget::{Priority, SizeTable};
use crate::trace::event::fingerprint;
use crate::trace::prescan::Prescan;
use crate::trace::strip::{EventFilter, KeepDumps, PassResult, StripOptions};

/// What a size limit drops: the events up to a priority, and the descriptors that only those need.
pub struct Cut {
    priority: Priority,
    tracks: TrackPriorities,
}

/// Finds the cut at which the trace fits in `limit` bytes, with no packets compressed.
///
/// The deltas of a dropped event make other packets grow a little, so each candidate cut is checked with a dry run.
pub fn find_cut(
    strip: &StripOptions,
    trace: &Rereadable<'_>,
    prescan: &Prescan<'_>,
    limit: u64,
    log: &mut Log,
) -> Result<Option<Cut>> {
    let mut tracks = TrackPriorities::default();
    let mut try_out = |cut, sizes: Option<&mut SizeTable>| {
        let nowhere = &mut Output::to_writer("nowhere", std::io::sink());
        let pass = Pass { sizes, ..Pass::new(strip, Some(prescan), cut, &mut tracks, nowhere) };
        Ok::<_, Error>(pass.run(&mut trace.open()?, log)?.stats.written.bytes)
    };
    let mut sizes = SizeTable::default();
    let mut size = try_out(None, Some(&mut sizes))?;
    let mut room = sizes.bytes;
    let mut cut = None;
    let mut slack = 0;
    if size > limit {
        cut = Some(Priority::LOWEST);
        size = try_out(cut, None)?;
    }
    while size > limit {
        if room == 0 {
            let error = Error::failed(format!("the metadata alone takes {}", counted(size, "byte")));
            return Err(error.advise(Advice::SizeLimitTooSmall(limit)));
        }
        room = room.saturating_sub(size - limit + slack);
        slack = (2 * slack).max(limit / 1000 + 1);
        cut = sizes.cut(room)?.or(cut);
        size = try_out(cut, None)?;
    }
    Ok(cut.map(|priority| Cut { priority, tracks }))
}

pub fn write(
    strip: &StripOptions,
    input: &mut Input,
    prescan: Option<&Prescan<'_>>,
    cut: Option<Cut>,
    output: &mut Output,
    log: &mut Log,
) -> Result<PassResult> {
    let (cut, mut tracks) = match cut {
        Some(Cut { priority, tracks }) => (Some(priority), tracks),
        None => (None, TrackPriorities::default()),
    };
    Pass::new(strip, prescan, cut, &mut tracks, output).run(input, log)
}

/// For each CPU, the last context switch before the window and the first one after it. They tell a viewer which
/// thread runs at the window's edges.
type EdgeSwitches = BTreeMap<WindowEdge, EdgeSwitch>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct WindowEdge {
    machine: u32,
    cpu: u64,
    is_after: bool,
}

struct EdgeSwitch {
    time: i64,
    /// A packet that holds only this switch.
    packet: Vec<u8>,
}

/// One pass over the packets, which writes what is kept.
struct Pass<'a> {
    strip: &'a StripOptions,
    filter: EventFilter<'a>,
    cut: Option<Priority>,
    /// In the first pass for a size limit: collects the bytes that dropping each event would save.
    sizes: Option<&'a mut SizeTable>,
    has_filters: bool,
    decoder: Decoder,
    rewriter: Rewriter,
    writer: PacketWriter<'a>,
    /// While inside a compressed packet: the kept packets, which will be compressed again.
    inner: Option<Vec<u8>>,
    /// The addresses of the fields to drop from the current packet.
    dropped: Vec<*const u8>,
    edges: EdgeSwitches,
    tracks: &'a mut TrackPriorities,
    descriptors: LastDescriptors,
    over_budget: u64,
    dropped_args: bool,
}

impl<'a> Pass<'a> {
    fn new(
        strip: &'a StripOptions,
        prescan: Option<&'a Prescan<'a>>,
        cut: Option<Priority>,
        tracks: &'a mut TrackPriorities,
        output: &'a mut Output,
    ) -> Pass<'a> {
        Pass {
            strip,
            filter: EventFilter::new(strip, prescan),
            cut,
            sizes: None,
            has_filters: prescan.is_some(),
            decoder: Decoder::default(),
            rewriter: Rewriter::default(),
            writer: PacketWriter::new(output),
            inner: None,
            dropped: Vec::new(),
            edges: BTreeMap::new(),
            tracks,
            descriptors: LastDescriptors::default(),
            over_budget: 0,
            dropped_args: false,
        }
    }

    fn run(mut self, input: &mut Input, log: &mut Log) -> Result<PassResult> {
        let mut unpacked = Vec::new();
        stream::each_packet(
            input,
            self.strip.salvage,
            self.strip.filter.needs_pid_and_tid(),
            log,
            |field, lookahead| {
                let packet = Packet::parse(field)?;
                if packet.is_compressed() {
                    self.compressed(&packet, lookahead, &mut unpacked)
                } else {
                    self.packet(&packet, lookahead)
                }
            },
        )?;
        if let Some(sizes) = &mut self.sizes {
            self.tracks.finish(&self.decoder.machines, sizes)?;
        }
        self.decoder.note_losses(log);
        for switch in self.edges.values() {
            self.writer.write(&switch.packet)?;
            self.filter.stats.written.events += 1;
        }
        let limit = if let KeepDumps::Last(limit) = self.strip.keep_dumps { limit } else { usize::MAX };
        self.filter.stats.dropped_dumps = self.writer.finish(limit, |dump| {
            if let Some(sizes) = &mut self.sizes {
                sizes.add(dump.priority, dump.saving())?;
            }
            let fits = self.cut.is_none_or(|cut| dump.priority > cut);
            if fits {
                self.filter.stats.written.events += 1;
            } else {
                self.over_budget += 1;
            }
            Ok(fits)
        })?;
        self.filter.stats.written.bytes = self.writer.bytes;
        Ok(PassResult {
            stats: self.filter.stats,
            dropped_args: self.dropped_args,
            cut: self.cut,
            over_budget: self.over_budget,
        })
    }

    fn compressed(
        &mut self,
        packet: &Packet<'_>,
        lookahead: &mut Lookahead<'_, '_>,
        unpacked: &mut Vec<u8>,
    ) -> Result<()> {
        stream::decompress(packet.data, unpacked)?;
        // A size limit counts uncompressed bytes, since a viewer has to hold those.
        self.inner = (self.sizes.is_none() && self.cut.is_none()).then(Vec::new);
        each_field(unpacked, |inner| self.packet(&Packet::parse_inner(inner)?, lookahead))?;
        match self.inner.take() {
            Some(kept) if kept == *unpacked => self.writer.write(packet.whole),
            Some(kept) if !kept.is_empty() => {
                let whole = stream::compress(packet.data.number, &kept)?;
                self.writer.write(if self.strip.max_size.is_some() && whole.len() > kept.len() {
                    &kept
                } else {
                    &whole
                })
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn packet(&mut self, packet: &Packet<'_>, lookahead: &mut Lookahead<'_, '_>) -> Result<()> {
        self.decoder.track_events = if packet.data.number != TRACK_EVENT || self.strip.breakdown || self.strip.drop_args
        {
            TrackEvents::Decoded
        } else if !self.has_filters {
            TrackEvents::Checked
        } else if self.filter.is_next_surely_kept()? && !self.has_deltas_to_carry(packet)? {
            TrackEvents::PassedOver
        } else {
            TrackEvents::Decoded
        };
        if self.decoder.track_events == TrackEvents::Decoded {
            return self.filter_packet(packet, lookahead);
        }
        self.decoder.decode(packet, lookahead, &mut |_| Ok(()))?;
        self.filter.stats.read.events += 1;
        self.filter.stats.written.events += 1;
        write_packet(packet.whole, &mut self.inner, &mut self.writer)
    }

    /// Whether dropped packets have left deltas that this one may have to take over.
    #[inline]
    fn has_deltas_to_carry(&mut self, packet: &Packet<'_>) -> Result<bool> {
        Ok(self.rewriter.carries_deltas(self.decoder.enter_sequence(packet)?))
    }

    /// Runs the filters on a packet's events, and writes what is left of the packet.
    fn filter_packet(&mut self, packet: &Packet<'_>, lookahead: &mut Lookahead<'_, '_>) -> Result<()> {
        let Pass { strip, filter, cut, sizes, decoder, writer, dropped, edges, over_budget, .. } = self;
        let kind = packet.data.number;
        dropped.clear();
        let mut kept = 0;
        let mut drops_arguments = false;
        let mut kept_priority = None;
        let mut dump = None;
        decoder.decode(packet, lookahead, &mut |event: &ProtoEvent<'_>| {
            let priority_if_kept = filter.priority_if_kept(event)?;
            if event.source_field.is_empty() {
                filter.stats.written.events += 1;
                return Ok(());
            }
            if kind == MEMORY_SNAPSHOT && event.phase == Phase::ProcessMemoryDump {
                writer.register_dump(event.id, event.is_detailed_dump);
                match priority_if_kept {
                    Some(priority) => dump = Some((event.id, priority)),
                    None => dropped.push(event.source_field.as_ptr()),
                }
                return Ok(());
            }
            let Some(priority) = priority_if_kept else {
                if event.has_context_switch
                    && let Some(start) = filter.window_start()?
                {
                    keep_if_nearest(event, packet, start, edges)?;
                }
                dropped.push(event.source_field.as_ptr());
                return Ok(());
            };
            if cut.is_some_and(|cut| priority <= cut) {
                *over_budget += 1;
                dropped.push(event.source_field.as_ptr());
                return Ok(());
            }
            kept_priority = Some(priority);
            kept += 1;
            drops_arguments = strip.drop_args && kind == TRACK_EVENT && !rewrite::needs_arguments(event);
            if let Some(sizes) = sizes
                && priority != Priority::HIGHEST
            {
                let goes_whole = kind != FTRACE_EVENTS && !packet.carries_state();
                let arguments = if drops_arguments { rewrite::size_of_arguments(packet)? } else { 0 };
                let removed = if goes_whole { packet.whole } else { event.source_field };
                sizes.add(priority, (removed.len() - arguments) as u64)?;
            }
            Ok(())
        })?;
        filter.stats.written.events += kept;
        if strip.max_size.is_some() {
            self.budget_tracks(packet, kept_priority)?;
        }
        let Pass { strip, decoder, writer, dropped, .. } = self;
        let change = match (dropped.is_empty(), kept) {
            (false, 0) => Change::Drop,
            (false, _) => Change::DropParts(dropped),
            (true, _) => Change::None,
        };
        let mut arguments = ArgumentChange::default();
        if strip.drop_args {
            arguments.drops_from_event = drops_arguments && rewrite::size_of_arguments(packet)? > 0;
            arguments.drops_interned = rewrite::interns_arguments(packet)?;
            arguments.inlines_strings =
                (kind == TRACK_EVENT && kept > 0 && !drops_arguments).then(|| &decoder.state().texts);
            self.dropped_args |= arguments.drops_from_event || arguments.drops_interned;
        }
        let bytes = self.rewriter.rewrite(packet, decoder.sequence_index(), &decoder.scratch, change, arguments)?;
        let Some((id, priority)) = dump else { return write_packet(bytes, &mut self.inner, writer) };
        // A dump must be removable by itself, so it and the rest of its compressed packet are written uncompressed.
        writer.write(&self.inner.take().unwrap_or_default())?;
        let has_rest = packet.carries_state() || !decoder.scratch.deltas.is_empty();
        let rest = if has_rest { without_dump(bytes)? } else { Vec::new() };
        writer.hold_dump(id, priority, bytes, &rest)
    }

    /// In the first pass for a size limit, records the priority of each track. In later passes, drops the descriptors
    /// that no kept event needs. `priority` is that of the packet's event, if it is kept.
    fn budget_tracks(&mut self, packet: &Packet<'_>, priority: Option<Priority>) -> Result<()> {
        let is_first_pass = self.sizes.is_some();
        if packet.data.number == TRACK_DESCRIPTOR {
            let descriptor = self.descriptors.add(packet)?;
            if is_first_pass && !descriptor.is_repeated {
                let part = if packet.carries_state() { packet.data.whole } else { packet.whole };
                self.tracks.add_descriptor(&descriptor, part.len())?;
            }
            if self.cut.is_some_and(|cut| descriptor.is_repeated || self.tracks.priority_of(descriptor.track) <= cut) {
                self.dropped.push(packet.data.whole.as_ptr());
            }
        } else if let Some(priority) = priority
            && is_first_pass
            && packet.data.number == TRACK_EVENT
        {
            let scratch = &self.decoder.scratch;
            let counters = [
                &scratch.counter_tracks,
                &scratch.double_counter_tracks,
                &self.decoder.state().default_double_counters,
            ];
            for &uuid in counters.into_iter().flatten().chain([&scratch.track]) {
                self.tracks.add_use(packet.machine(), uuid, priority)?;
            }
        }
        Ok(())
    }
}

/// Adds a packet to `inner` while a compressed packet is being rebuilt, and otherwise writes it.
#[inline]
fn write_packet(packet: &[u8], inner: &mut Option<Vec<u8>>, writer: &mut PacketWriter<'_>) -> Result<()> {
    match inner {
        Some(inner) => inner.extend_from_slice(packet),
        None => writer.write(packet)?,
    }
    Ok(())
}

/// Builds a packet from the fields of `message` that `is_kept` accepts, followed by `more`.
fn packet_from(message: &[u8], is_kept: impl Fn(u32) -> bool, more: &[u8]) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    each_field(message, |field| {
        if is_kept(field.number) {
            body.extend_from_slice(field.whole);
        }
        Ok(())
    })?;
    let mut packet = Vec::new();
    put_bytes(PACKET, &[&body, more].concat(), &mut packet);
    Ok(packet)
}

fn without_dump(packet: &[u8]) -> Result<Vec<u8>> {
    let [packet] = fields_of(packet, [PACKET])?;
    packet_from(packet.unwrap_or_default().bytes(), |number| number != MEMORY_SNAPSHOT, b"")
}

/// Saves a context switch from outside the window as a packet of its own, if it is the nearest so far on its CPU and on
/// its side of the window.
fn keep_if_nearest(
    event: &ProtoEvent<'_>,
    packet: &Packet<'_>,
    window_start: Nanos,
    edges: &mut EdgeSwitches,
) -> Result<()> {
    use ftrace_bundle::*;
    let bundle_fields = fields_of(packet.data.bytes(), [CPU, FTRACE_CLOCK, FTRACE_TIMESTAMP, BOOT_TIMESTAMP])?;
    let [cpu, clock, own_time, boot_time] = bundle_fields.map(Option::unwrap_or_default);

    let time = event.time.unwrap_or(0);
    let is_after = Nanos::new(time.into()) >= window_start;
    let edge = WindowEdge { machine: packet.machine(), cpu: cpu.value, is_after };
    let is_nearer = |known: &EdgeSwitch| if is_after { time < known.time } else { time >= known.time };
    if edges.get(&edge).is_none_or(is_nearer) {
        let mut bundle = Vec::new();
        put_bytes(
            FTRACE_EVENTS,
            &[cpu.whole, event.source_field, clock.whole, own_time.whole, boot_time.whole].concat(),
            &mut bundle,
        );
        let is_writers = |number| WRITER.contains(&number);
        edges.insert(edge, EdgeSwitch { time, packet: packet_from(packet.body, is_writers, &bundle)? });
    }
    Ok(())
}

/// A memory dump's packet in the spool. `rest` is what remains of the packet if the dump is dropped.
pub struct HeldDump {
    id: u64,
    pub priority: Priority,
    pub packet: Range<u64>,
    rest: Range<u64>,
}

impl HeldDump {
    pub fn saving(&self) -> u64 {
        (self.packet.end - self.packet.start).saturating_sub(self.rest.end - self.rest.start)
    }
}

/// Writes the kept packets. They keep their order, so everything after the first memory dump is spooled until it is
/// known which dumps are the last ones.
pub struct PacketWriter<'o> {
    output: &'o mut Output,
    pub bytes: u64,
    /// Whether each dump is detailed, by id and in the order of first appearance.
    dumps: IndexMap<u64, bool>,
    held: Vec<HeldDump>,
    spool: Spool,
}

impl<'o> PacketWriter<'o> {
    pub fn new(output: &'o mut Output) -> PacketWriter<'o> {
        PacketWriter { output, bytes: 0, dumps: IndexMap::new(), held: Vec::new(), spool: Spool::default() }
    }

    #[inline]
    pub fn write(&mut self, packet: &[u8]) -> Result<()> {
        self.bytes += packet.len() as u64;
        if self.held.is_empty() { self.output.write(packet) } else { self.spool.append(packet) }
    }

    /// Records that a dump exists. The last dumps are chosen before the filters apply, so this must be called for all.
    pub fn register_dump(&mut self, id: u64, is_detailed: bool) {
        self.dumps.entry(id).or_insert(is_detailed);
    }

    pub fn hold_dump(&mut self, id: u64, priority: Priority, packet: &[u8], rest: &[u8]) -> Result<()> {
        let start = self.spool.len();
        self.spool.append(packet)?;
        let middle = self.spool.len();
        self.spool.append(rest)?;
        TABLE_ENTRIES
            .push(&mut self.held, HeldDump { id, priority, packet: start..middle, rest: middle..self.spool.len() })
    }

    /// Writes the held packets with the last `limit` dumps, preferring detailed ones. `stays` may still reject each of
    /// those. Returns the number of dumps beyond `limit`.
    pub fn finish(&mut self, limit: usize, mut stays: impl FnMut(&HeldDump) -> Result<bool>) -> Result<u64> {
        let surplus = self.dumps.len().saturating_sub(limit) as u64;
        self.dumps.reverse();
        self.dumps.sort_by_key(|_, &is_detailed| !is_detailed);
        self.dumps.truncate(limit);
        let mut copied = 0;
        for dump in &self.held {
            let part = if self.dumps.contains_key(&dump.id) && stays(dump)? { &dump.packet } else { &dump.rest };
            self.bytes += part.end - part.start;
            for range in [copied..dump.packet.start, part.clone()] {
                self.spool.copy(range, |bytes| self.output.write(bytes))?;
            }
            copied = dump.rest.end;
        }
        self.spool.copy(copied..self.spool.len(), |bytes| self.output.write(bytes))?;
        Ok(surplus)
    }
}

/// A machine's id and a track's uuid.
type TrackId = (u32, u64);

/// For each track, the highest priority among the events that need its descriptor. The first pass fills this in.
#[derive(Default)]
pub struct TrackPriorities {
    priorities: HashMap<TrackId, Priority>,
    /// The bytes that dropping a track's descriptors would save.
    sizes: HashMap<TrackId, u64>,
}

impl TrackPriorities {
    pub fn add_use(&mut self, machine: u32, uuid: u64, priority: Priority) -> Result<()> {
        let highest = TABLE_ENTRIES.reserve_entry(&mut self.priorities)?.entry((machine, uuid)).or_insert(priority);
        *highest = priority.max(*highest);
        Ok(())
    }

    pub fn add_descriptor(&mut self, descriptor: &Descriptor, bytes: usize) -> Result<()> {
        let (machine, uuid) = descriptor.track;
        if descriptor.is_owner {
            return self.add_use(machine, uuid, Priority::HIGHEST);
        }
        *TABLE_ENTRIES.reserve_entry(&mut self.sizes)?.entry(descriptor.track).or_default() += bytes as u64;
        Ok(())
    }

    /// Passes each track's priority on to its ancestors, and adds the descriptors that could be dropped to `table`.
    pub fn finish(&mut self, machines: &Machines, table: &mut SizeTable) -> Result<()> {
        let mut used = Vec::from_iter(self.priorities.iter().map(|(&track, &priority)| (priority, track)));
        // Going from the highest priority down, each ancestor is raised only once.
        used.sort_unstable();
        for (priority, (machine, mut uuid)) in used.into_iter().rev() {
            let parent_of = |uuid| machines.get(&machine)?.tracks.by_uuid.get(&uuid)?.parent;
            while let Some(parent) = parent_of(uuid).filter(|&parent| self.priority_of((machine, parent)) < priority) {
                self.add_use(machine, parent, priority)?;
                uuid = parent;
            }
        }
        for (&track, &bytes) in &self.sizes {
            let priority = self.priority_of(track);
            if priority != Priority::LOWEST && priority != Priority::HIGHEST {
                table.add(priority, bytes)?;
            }
        }
        Ok(())
    }

    pub fn priority_of(&self, track: TrackId) -> Priority {
        self.priorities.get(&track).copied().unwrap_or(Priority::LOWEST)
    }
}

pub struct Descriptor {
    pub track: TrackId,
    /// Whether this describes a thread or a process.
    is_owner: bool,
    /// Whether this is identical to the previous descriptor of its track.
    pub is_repeated: bool,
}

/// The fingerprint of each track's last descriptor.
#[derive(Default)]
pub struct LastDescriptors(HashMap<TrackId, u64>);

impl LastDescriptors {
    /// Classifies a descriptor. A writer describes its tracks again whenever it clears its state, but only a counter's
    /// descriptor must be repeated.
    pub fn add(&mut self, packet: &Packet<'_>) -> Result<Descriptor> {
        let [uuid, counter, thread, process] = fields_of(packet.data.bytes(), [UUID, COUNTER, THREAD, PROCESS])?;
        let track = (packet.machine(), uuid.unwrap_or_default().value);
        let own = fingerprint(packet.data.bytes());
        let mut is_repeated = false;
        if counter.is_none() {
            let previous = TABLE_ENTRIES.reserve_entry(&mut self.0)?.insert(track, own);
            is_repeated = previous == Some(own);
        }
        Ok(Descriptor { track, is_owner: thread.or(process).is_some(), is_repeated })
    }
}
