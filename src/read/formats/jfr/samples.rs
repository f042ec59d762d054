//! Which events are samples, and of what.

use std::ops::Range;

use foldhash::HashMap;

use super::chunk::Chunk;
use super::damaged;
use super::names::{self, Subjects};
use super::value::Value;
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::counted;
use crate::io::{Error, Position, Result};
use crate::profile::{FrameId, LabelSetId, MetricId, Nanos, Sample, Tally, Unit};
use crate::read::emit::Emitter;
use crate::transform::MetricOffer;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Weighs {
    One,
    /// The field with how many samples it stands for.
    Samples(&'static str),
    Bytes(&'static str),
    Duration,
}

struct Kind {
    event: &'static str,
    metric: &'static str,
    weighs: Weighs,
    /// The field with the class that it is about.
    class: &'static str,
}

const fn kind(event: &'static str, metric: &'static str, weighs: Weighs, class: &'static str) -> Kind {
    Kind { event, metric, weighs, class }
}

const SAMPLED_ALLOCATION: &str = "jdk.ObjectAllocationSample";

/// The first that a recording has is its default.
const KINDS: [Kind; 9] = [
    kind("jdk.ExecutionSample", "cpu", Weighs::One, ""),
    kind("jdk.CPUTimeSample", "cpu-time", Weighs::One, ""),
    kind("profiler.WallClockSample", "wall", Weighs::Samples("samples"), ""),
    kind(SAMPLED_ALLOCATION, "alloc", Weighs::Bytes("weight"), "objectClass"),
    kind("jdk.ObjectAllocationInNewTLAB", "alloc", Weighs::Bytes("tlabSize"), "objectClass"),
    kind("jdk.ObjectAllocationOutsideTLAB", "alloc", Weighs::Bytes("allocationSize"), "objectClass"),
    kind("jdk.JavaMonitorEnter", "lock", Weighs::Duration, "monitorClass"),
    kind("jdk.ThreadPark", "park", Weighs::Duration, "parkedClass"),
    kind("jdk.NativeMethodSample", "native", Weighs::One, ""),
];
/// How many of those say where time goes.
const TIME_KINDS: usize = 3;

impl Kind {
    fn metric(&self, emit: &mut Emitter<'_>) -> Result<MetricId> {
        let unit = match self.weighs {
            Weighs::One | Weighs::Samples(_) => Unit::samples(),
            Weighs::Bytes(_) => Unit::named("bytes"),
            Weighs::Duration => Unit::named("nanoseconds"),
        };
        emit.meet_metric(MetricOffer::new(self.metric, Some(unit)), |wanted| wanted == self.metric.as_bytes())
    }

    fn tally(&self, event: Value<'_>) -> Option<Tally> {
        let amount = |field| event.number(field).map(|amount| (amount as i64).max(0));
        let (weight, samples) = match self.weighs {
            Weighs::One => (1, 1),
            Weighs::Samples(field) => (amount(field)?, amount(field)?),
            Weighs::Bytes(field) => (amount(field)?, 1),
            Weighs::Duration => (event.chunk.header.duration(amount("duration")?), 1),
        };
        Some(Tally::sampled(weight.unsigned_abs().into(), samples.unsigned_abs()))
    }
}

#[derive(Default)]
pub struct Samples {
    has_begun: bool,
    /// The events of allocation buffers then count the same bytes again.
    has_sampled_allocations: bool,
    pid: Option<u64>,
    truncated: u64,
}

/// What the current chunk's keys stand for.
#[derive(Default)]
struct Known {
    frames: Vec<FrameId>,
    /// With whether it was truncated.
    stacks: HashMap<u64, (Range<usize>, bool)>,
    /// By method and line.
    methods: HashMap<[Option<u64>; 2], FrameId>,
    labels: HashMap<[Option<u64>; 3], LabelSetId>,
}

impl Samples {
    pub fn add_chunk(&mut self, chunk: &Chunk<'_>, is_last: bool, emit: &mut Emitter<'_>) -> Result<()> {
        let kind_of = |class: &[u8]| KINDS.iter().position(|kind| kind.event.as_bytes() == class);
        let kinds = Vec::from_iter(chunk.metadata.classes.iter().map(|class| kind_of(&class.name)));
        let (present, earliest) = self.survey(chunk, &kinds)?;
        let metrics = self.declare(present, earliest, is_last, emit)?;
        let mut known = Known::default();
        for event in chunk.events() {
            let event = event?;
            let Some(class) = chunk.metadata.with_id(event.type_id) else { continue };
            let Some((kind, metric)) = kinds[class].and_then(|kind| Some((&KINDS[kind], metrics[kind]?))) else {
                continue;
            };
            let value = Value { chunk, class, cursor: event.fields };
            let tally = kind.tally(value).ok_or_else(|| damaged("an event lacks its weight", event.offset))?;
            if emit.forget_ids_if_large() {
                known = Known::default();
            }
            let is_truncated = known.set_stack(value, emit)?;
            self.truncated += u64::from(is_truncated && emit.is_essential(metric));
            let labels = known.labels(value, kind, self.pid, emit)?;
            let time = value.number("startTime").map(|ticks| chunk.header.time(ticks));
            let sample = Sample { labels, time, ..Sample::new(metric, tally) };
            emit.sample(sample).map_err(|error| error.at(Position::Byte(event.offset)))?;
        }
        Ok(())
    }

    /// Checks the samples, and gives which kinds there are and the earliest time: they are not in order.
    fn survey(&mut self, chunk: &Chunk<'_>, kinds: &[Option<usize>]) -> Result<([bool; KINDS.len()], Option<Nanos>)> {
        let (mut present, mut earliest) = ([false; KINDS.len()], None::<u64>);
        for event in chunk.events() {
            let event = event?;
            let Some(class) = chunk.metadata.with_id(event.type_id).filter(|_| event.type_id > 1) else { continue };
            let value = Value { chunk, class, cursor: event.fields };
            if let Some(kind) = kinds[class] {
                let fits = chunk.metadata.skip(class, &mut { event.fields }, 0);
                fits.ok_or_else(|| damaged("an event does not fit its type", event.offset))?;
                present[kind] = true;
                earliest = earliest.into_iter().chain(value.number("startTime")).min();
            } else if chunk.metadata.classes[class].name == b"jdk.JVMInformation" {
                self.pid = value.number("pid");
            }
        }
        Ok((present, earliest.map(|ticks| chunk.header.time(ticks))))
    }

    /// Gives the metric of each kind that is needed.
    fn declare(
        &mut self,
        present: [bool; KINDS.len()],
        earliest: Option<Nanos>,
        is_last: bool,
        emit: &mut Emitter<'_>,
    ) -> Result<[Option<MetricId>; KINDS.len()]> {
        if !self.has_begun && present.contains(&true) {
            (self.has_begun, emit.has_records) = (true, true);
            if let Some(time) = earliest {
                emit.set_time_zero(time);
            }
            // A program that was idle at first may have its CPU samples in a later chunk.
            if !is_last && !present[..TIME_KINDS].contains(&true) {
                KINDS[0].metric(emit)?;
            }
        }
        let mut metrics = [None; KINDS.len()];
        for (index, kind) in KINDS.iter().enumerate().filter(|&(index, _)| present[index]) {
            self.has_sampled_allocations |= kind.event == SAMPLED_ALLOCATION;
            if !(self.has_sampled_allocations && kind.event.ends_with("TLAB")) {
                metrics[index] = Some(kind.metric(emit)?).filter(|&metric| emit.needs_metric(metric));
            }
        }
        Ok(metrics)
    }

    pub fn finish(self, emit: &mut Emitter<'_>) -> Result<()> {
        if !self.has_begun {
            let error = Error::failed("the recording has no samples of CPU time, allocation or waiting");
            return Err(error.advise("record for longer, with -XX:StartFlightRecording=settings=profile"));
        }
        if self.truncated > 0 {
            let samples = counted(self.truncated, "sample");
            let advice = "record with -XX:FlightRecorderOptions:stackdepth=2048";
            emit.log.note_at(Position::Whole, &format!("the JVM cut the outer frames off {samples}; {advice}"));
        }
        Ok(())
    }
}

impl Known {
    /// Gives whether the stack was truncated.
    fn set_stack(&mut self, event: Value<'_>, emit: &mut Emitter<'_>) -> Result<bool> {
        let key = event.number("stackTrace");
        let (frames, is_truncated) = match key.and_then(|key| self.stacks.get(&key)) {
            Some(known) => known.clone(),
            None => self.read_stack(event.get("stackTrace"), emit)?,
        };
        self.stacks.extend(key.map(|key| (key, (frames.clone(), is_truncated))));
        emit.stack.truncate(0);
        emit.stack.extend(self.frames[frames].iter().rev().copied());
        Ok(is_truncated)
    }

    fn read_stack(&mut self, trace: Option<Value<'_>>, emit: &mut Emitter<'_>) -> Result<(Range<usize>, bool)> {
        let start = self.frames.len();
        for frame in trace.and_then(|trace| trace.items("frames")).into_iter().flatten() {
            let key = [frame.number("method"), emit.needs.positions.then(|| frame.number("lineNumber")).flatten()];
            let id = match self.methods.get(&key).filter(|_| key[0].is_some()) {
                Some(&id) => id,
                None => *self.methods.entry(key).insert_entry(names::frame(frame, emit)?).get(),
            };
            TABLE_ENTRIES.push(&mut self.frames, id)?;
        }
        if self.frames.len() == start {
            self.frames.push(emit.literal_frame(b"[no frames]")?);
        }
        Ok((start..self.frames.len(), trace.and_then(|trace| trace.number("truncated")) == Some(1)))
    }

    fn labels(
        &mut self,
        event: Value<'_>,
        kind: &Kind,
        pid: Option<u64>,
        emit: &mut Emitter<'_>,
    ) -> Result<LabelSetId> {
        if !emit.needs.labels {
            return Ok(LabelSetId::default());
        }
        let thread = if event.number("sampledThread").is_some() { "sampledThread" } else { "eventThread" };
        let fields = [thread, kind.class, "state"];
        let key = fields.map(|field| event.number(field));
        if let Some(&labels) = self.labels.get(&key) {
            return Ok(labels);
        }
        let [thread, class, state] = fields.map(|field| event.get(field));
        Ok(*self.labels.entry(key).or_insert(names::labels(Subjects { thread, class, state, pid }, emit)?))
    }
}
