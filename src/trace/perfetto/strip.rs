//! One pass of `trace-strip` over protobuf.

use std::collections::BTreeMap;
use std::io::Write;

use ahash::HashMap;

use super::decoder::Decoder;
use super::event::ProtoEvent;
use super::numbers::packet::{
    COMPRESSED_PACKETS, FTRACE_EVENTS, MEMORY_SNAPSHOT, SEQUENCE_ID, TRACK_DESCRIPTOR, TRACK_EVENT, WRITER,
};
use super::numbers::{PACKET, ftrace_bundle, track_event};
use super::packet::Packet;
use super::rewrite::{Change, Rewriter};
use super::sink::Sink;
use super::stream;
use crate::io::text::counted;
use crate::io::{Advice, Error, Input, Log, Output, Rereadable, Result};
use crate::profile::Nanos;
use crate::proto::wire::{each_field, fields_of, put_bytes, take_field};
use crate::trace::budget::{Priority, SizeTable};
use crate::trace::event::fingerprint;
use crate::trace::judge::{Judge, keeps_arguments};
use crate::trace::options::{KeepDumps, Outcome, Strip};
use crate::trace::prescan::Prescan;

/// The greatest priority that must go for the rest to fit in `most` bytes, with no packets compressed.
///
/// What a dropped event leaves behind makes others grow a little, so each guess is tried out.
pub fn find_cut(
    strip: &Strip,
    trace: &Rereadable<'_>,
    prescan: &Prescan<'_>,
    most: u64,
    log: &mut Log,
) -> Result<Option<Priority>> {
    let mut try_out = |cut, sizes: Option<&mut SizeTable>| {
        let nowhere = &mut Output::to_writer("nowhere", std::io::sink());
        let pass = Pass { sizes, ..Pass::new(strip, Some(prescan), cut, nowhere) };
        Ok::<_, Error>(pass.run(&mut trace.open()?, log)?.stats.written.bytes)
    };
    let mut sizes = SizeTable::default();
    let mut size = try_out(None, Some(&mut sizes))?;
    let mut room = sizes.bytes;
    let mut cut = None;
    let mut slack = 0;
    if size > most {
        cut = Some(Priority::LOWEST);
        size = try_out(cut, None)?;
    }
    while size > most {
        if room == 0 {
            let error = Error::failed(format!("the metadata alone takes {}", counted(size, "byte")));
            return Err(error.advise(Advice::SizeLimitTooSmall(most)));
        }
        room = room.saturating_sub(size - most + slack);
        slack = (2 * slack).max(most / 1000 + 1);
        cut = sizes.cut(room)?.or(cut);
        size = try_out(cut, None)?;
    }
    Ok(cut)
}

pub fn write(
    strip: &Strip,
    input: &mut Input,
    prescan: Option<&Prescan<'_>>,
    cut: Option<Priority>,
    output: &mut Output,
    log: &mut Log,
) -> Result<Outcome> {
    Pass::new(strip, prescan, cut, output).run(input, log)
}

struct Pass<'a> {
    strip: &'a Strip,
    judge: Judge<'a>,
    cut: Option<Priority>,
    /// What dropping each event would save.
    sizes: Option<&'a mut SizeTable>,
    decoder: Decoder,
    rewriter: Rewriter,
    sink: Sink<'a>,
    /// Inside compressed packets: what is written of them, which is compressed again.
    inner: Option<Vec<u8>>,
    /// The current packet's fields that go.
    dropped: Vec<*const u8>,
    /// The switches next to the window, which say who runs at its edges: by CPU, and whether they come after it.
    edges: BTreeMap<(u64, bool), (i64, Vec<u8>)>,
    /// By track: what stands for the descriptor that was last written.
    described: HashMap<u64, u64>,
    over_budget: u64,
    lost_args: bool,
}

impl<'a> Pass<'a> {
    fn new(
        strip: &'a Strip,
        prescan: Option<&'a Prescan<'a>>,
        cut: Option<Priority>,
        output: &'a mut Output,
    ) -> Pass<'a> {
        let mut decoder = Decoder::default();
        decoder.skims = prescan.is_none() && !strip.breakdown && !strip.drop_args;
        Pass {
            strip,
            judge: Judge::new(strip, prescan),
            cut,
            sizes: None,
            decoder,
            rewriter: Rewriter::default(),
            sink: Sink::new(output),
            inner: None,
            dropped: Vec::new(),
            edges: BTreeMap::new(),
            described: HashMap::default(),
            over_budget: 0,
            lost_args: false,
        }
    }

    fn run(mut self, input: &mut Input, log: &mut Log) -> Result<Outcome> {
        let mut inflated = Vec::new();
        stream::each_packet(input, self.strip.salvage, log, |field| {
            let packet = Packet::parse(field)?;
            match packet.data.number {
                COMPRESSED_PACKETS => self.compressed(&packet, &mut inflated),
                _ => self.packet(&packet),
            }
        })?;
        self.decoder.note_losses(log);
        for (_, packet) in self.edges.values() {
            self.sink.write(packet)?;
            self.judge.stats.written.events += 1;
        }
        let most = if let KeepDumps::Last(most) = self.strip.keep_dumps { most } else { usize::MAX };
        self.sink.finish(most, |dump| {
            if let Some(sizes) = &mut self.sizes {
                sizes.add(dump.priority, dump.saving())?;
            }
            let fits = self.cut.is_none_or(|cut| dump.priority > cut);
            *if fits { &mut self.judge.stats.written.events } else { &mut self.over_budget } += 1;
            Ok(fits)
        })?;
        self.judge.stats.written.bytes = self.sink.bytes;
        Ok(Outcome { stats: self.judge.stats, lost_args: self.lost_args, cut: self.cut, over_budget: self.over_budget })
    }

    fn compressed(&mut self, packet: &Packet<'_>, inflated: &mut Vec<u8>) -> Result<()> {
        stream::inflate(packet.data.bytes(), inflated)?;
        // A size limit counts what a viewer has to unpack.
        self.inner = (self.sizes.is_none() && self.cut.is_none()).then(Vec::new);
        each_field(inflated, |inner| self.packet(&Packet::parse_inner(inner)?))?;
        match self.inner.take() {
            Some(kept) if kept == *inflated => self.sink.write(packet.whole),
            Some(kept) if !kept.is_empty() => {
                let mut deflater = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::new(3));
                let deflated = deflater.write_all(&kept).and_then(|()| deflater.finish());
                let mut body = Vec::new();
                put_bytes(
                    COMPRESSED_PACKETS,
                    &deflated.map_err(|error| Error::io("cannot compress", &error))?,
                    &mut body,
                );
                let mut whole = Vec::new();
                put_bytes(PACKET, &body, &mut whole);
                self.sink.write(if self.strip.max_size.is_some() && whole.len() > kept.len() { &kept } else { &whole })
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn packet(&mut self, packet: &Packet<'_>) -> Result<()> {
        let Pass { strip, judge, cut, sizes, decoder, sink, dropped, edges, over_budget, .. } = self;
        let kind = packet.data.number;
        dropped.clear();
        let mut kept = 0;
        let mut drops_arguments = false;
        let mut dump = None;
        decoder.decode(packet, &mut |event: &ProtoEvent<'_>| {
            let mut fate = judge.fate(event)?;
            if event.part.is_empty() {
                judge.stats.written.events += 1;
                return Ok(());
            }
            if kind == MEMORY_SNAPSHOT && event.phase == b'v' {
                sink.meet_dump(event.id, event.is_detailed_dump);
                dump = fate.map(|priority| (event.id, priority));
                dropped.extend(fate.is_none().then_some(event.part.as_ptr()));
                return Ok(());
            }
            if fate.is_none()
                && event.switches
                && let Some(start) = judge.window_start()?
            {
                keep_if_nearest(event, packet, start, edges)?;
            }
            *over_budget += u64::from(fate.take_if(|priority| cut.is_some_and(|cut| *priority <= cut)).is_some());
            let Some(priority) = fate else {
                dropped.push(event.part.as_ptr());
                return Ok(());
            };
            kept += 1;
            drops_arguments = strip.drop_args && kind == TRACK_EVENT && !keeps_arguments(event.phase);
            if let Some(sizes) = sizes.as_mut().filter(|_| priority != Priority::HIGHEST) {
                let goes_whole = kind != FTRACE_EVENTS && !packet.carries_state();
                let arguments = if drops_arguments { size_of_arguments(packet)? } else { 0 };
                sizes.add(priority, (if goes_whole { packet.whole } else { event.part }.len() - arguments) as u64)?;
            }
            Ok(())
        })?;
        judge.stats.written.events += kept;
        if kind == TRACK_DESCRIPTOR && cut.is_some() && is_repeated(packet.data.bytes(), &mut self.described)? {
            dropped.push(packet.data.whole.as_ptr());
        }
        let change = match (dropped.is_empty(), kept) {
            (false, 0) => Change::Drop,
            (false, _) => Change::DropParts(dropped),
            (true, _) if drops_arguments && size_of_arguments(packet)? > 0 => Change::DropArguments,
            (true, _) => Change::None,
        };
        self.lost_args |= matches!(change, Change::DropArguments);
        let bytes = self.rewriter.rewrite(packet, &decoder.lists, change)?;
        match (dump, &mut self.inner) {
            (Some((id, priority)), inner) => {
                sink.write(&inner.take().unwrap_or_default())?;
                let has_rest = packet.carries_state() || !decoder.lists.deltas.is_empty();
                sink.hold_dump(id, priority, bytes, &if has_rest { without_dump(bytes)? } else { Vec::new() })
            }
            (None, Some(inner)) => {
                inner.extend_from_slice(bytes);
                Ok(())
            }
            (None, None) => sink.write(bytes),
        }
    }
}

/// A writer describes its tracks again each time that it clears its state. Only a counter's has to be there again.
fn is_repeated(descriptor: &[u8], described: &mut HashMap<u64, u64>) -> Result<bool> {
    let [uuid, counter] = fields_of(descriptor, [1, 8])?;
    let own = fingerprint(descriptor);
    Ok(counter.is_none() && described.insert(uuid.unwrap_or_default().value, own) == Some(own))
}

fn size_of_arguments(packet: &Packet<'_>) -> Result<usize> {
    let mut size = 0;
    each_field(packet.data.bytes(), |field| {
        size += if field.number == track_event::DEBUG_ANNOTATIONS { field.whole.len() } else { 0 };
        Ok(())
    })?;
    Ok(size)
}

/// A packet that has the fields of `message` that `is_kept`, and then `more`.
fn packet_from(message: &[u8], is_kept: impl Fn(u32) -> bool, more: &[u8]) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    each_field(message, |field| {
        body.extend_from_slice(if is_kept(field.number) { field.whole } else { b"" });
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

/// Remembers a switch that is outside the window, as a packet of its own, if none on its CPU and side is nearer.
fn keep_if_nearest(
    event: &ProtoEvent<'_>,
    packet: &Packet<'_>,
    window_start: Nanos,
    edges: &mut BTreeMap<(u64, bool), (i64, Vec<u8>)>,
) -> Result<()> {
    let mut fields = packet.data.bytes();
    let cpu = std::iter::from_fn(|| take_field(&mut fields)).find(|field| field.number == ftrace_bundle::CPU);
    let cpu = cpu.unwrap_or_default();
    let time = event.time.unwrap_or(0);
    let is_after = Nanos::new(time.into()) >= window_start;
    let is_nearer = |&(known, _): &(i64, Vec<u8>)| if is_after { time < known } else { time >= known };
    if edges.get(&(cpu.value, is_after)).is_none_or(is_nearer) {
        let mut bundle = Vec::new();
        put_bytes(FTRACE_EVENTS, &[cpu.whole, event.part].concat(), &mut bundle);
        let is_writers = |number| WRITER.contains(&number) || number == SEQUENCE_ID;
        edges.insert((cpu.value, is_after), (time, packet_from(packet.body, is_writers, &bundle)?));
    }
    Ok(())
}
