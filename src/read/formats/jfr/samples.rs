//! Reports the samples of each chunk.

use std::collections::BTreeMap;
use std::ops::Range;

use ahash::HashMap;

use super::chunk::{Chunk, Header, damaged};
use super::kinds::{KINDS, Kind, LIVE_OBJECTS, OBJECT, Present, SAMPLED_ALLOCATION, Survey, Wait, off_cpu_metric};
use super::metadata::Metadata;
use super::names::{self, Subjects};
use super::value::Value;
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{counted, grouped, listed};
use crate::io::{Error, Position, Result};
use crate::profile::{DeclaredMetric, FrameId, LabelSetId, Nanos, Sample, keys};
use crate::read::common::off_cpu::{CpuState, StackJudge};
use crate::read::emit::Emitter;
use crate::symbol::FrameInfo;
use crate::transform::InputFact;

/// With fewer live objects than this, those that the JVM itself made at its start may outweigh a leak.
const ENOUGH_LIVE_OBJECTS: usize = 10;

#[derive(Default)]
pub struct SampleReporter {
    has_begun: bool,
    pid: Option<u64>,
    truncated: u64,
    /// The numbers of the events that no metric counts, by their type.
    unread: BTreeMap<Vec<u8>, u64>,
    lost: u64,
    overflows: u64,
    last_list: Option<LiveList>,
    has_live_stacks: bool,
}

/// The chunk with the latest list of live objects so far. Only a recording's last list counts.
struct LiveList {
    time: Nanos,
    metric: DeclaredMetric,
    header: Header,
    offset: u64,
    bytes: Vec<u8>,
}

/// What the current chunk's keys stand for.
#[derive(Default)]
struct ChunkIds {
    frames: Vec<FrameId>,
    /// The range of each stack in `frames`, and whether the JVM truncated it.
    stacks: HashMap<u64, (Range<usize>, bool)>,
    /// The key is a method's key and a line.
    methods: HashMap<[Option<u64>; 2], FrameId>,
    labels: HashMap<[Option<u64>; 3], LabelSetId>,
    /// The key is an event's own labels, and the name of its kind of wait.
    wait_labels: HashMap<(LabelSetId, &'static str), LabelSetId>,
    /// Whether the thread state with this key is that of a sleeping thread.
    sleeping_states: HashMap<Option<u64>, bool>,
    judge: StackJudge,
}

/// The metrics that are needed of one kind of event.
#[derive(Clone, Copy, Default)]
struct KindMetrics {
    own: Option<DeclaredMetric>,
    off_cpu: Option<DeclaredMetric>,
}

impl SampleReporter {
    /// Declares the default metric, which is that of the first kind present.
    pub fn begin(&self, present: Present, emit: &mut Emitter<'_>) -> Result<()> {
        let first = KINDS.iter().zip(present).find(|&(_, is_present)| is_present);
        first.map_or(Ok(()), |(kind, _)| kind.metric(emit).map(drop))
    }

    pub fn add_chunk(&mut self, chunk: &Chunk<'_>, survey: &Survey, emit: &mut Emitter<'_>) -> Result<()> {
        self.pid = survey.pid.or(self.pid);
        self.lost = self.lost.saturating_add(survey.lost);
        self.overflows += survey.overflows;
        for (class, &count) in chunk.metadata.classes.iter().zip(&survey.unread).filter(|&(_, &count)| count > 0) {
            *self.unread.entry(class.name.clone()).or_default() += count;
        }
        let metrics = self.declare(survey, emit)?;
        if let Some((metric, &(ticks, _))) = metrics[LIVE_OBJECTS].own.zip(survey.live_objects.as_ref()) {
            let time = chunk.header.time(ticks);
            if self.last_list.as_ref().is_none_or(|earlier| earlier.time <= time) {
                let Chunk { header, offset, bytes, .. } = *chunk;
                self.last_list = Some(LiveList { time, metric, header, offset, bytes: bytes.to_vec() });
            }
        }
        self.report_events(chunk, survey, &survey.offsets, &metrics, emit)
    }

    fn report_live_objects(&mut self, list: &LiveList, emit: &mut Emitter<'_>) -> Result<()> {
        let mut metadata = Metadata::default();
        let chunk = Chunk::parse(list.header, &list.bytes, list.offset, &mut metadata)?;
        let mut survey = Survey::of(&chunk)?;
        let (_, offsets) = survey.live_objects.take().unwrap_or_default();
        let mut metrics = [KindMetrics::default(); KINDS.len()];
        metrics[LIVE_OBJECTS].own = Some(list.metric);
        self.report_events(&chunk, &survey, &offsets, &metrics, emit)?;
        if list.metric.is_chosen() && !self.has_live_stacks {
            let advice = "record with -XX:StartFlightRecording=settings=profile";
            emit.log.note_at(Position::Whole, format!("the live objects were recorded without their stacks; {advice}"));
        }
        if list.metric.is_chosen() && offsets.len() < ENOUGH_LIVE_OBJECTS {
            let objects = counted(offsets.len(), "live object");
            let note =
                format!("the JVM has listed only {objects}, too few to judge by; dump again when the heap has grown");
            emit.log.note_at(Position::Whole, note);
        }
        Ok(())
    }

    fn report_events(
        &mut self,
        chunk: &Chunk<'_>,
        survey: &Survey,
        offsets: &[u64],
        metrics: &[KindMetrics; KINDS.len()],
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        let mut known = ChunkIds::default();
        for event in offsets.iter().filter_map(|&offset| chunk.events_from(offset).next()) {
            let event = event?;
            let Some(class) = chunk.metadata.with_id(event.type_id) else { continue };
            let value = Value { chunk, class, cursor: event.fields };
            let Some(index) = survey.kind_of(value) else { continue };
            let kind = &KINDS[index];
            let KindMetrics { own, off_cpu } = metrics[index];
            if own.is_none() && off_cpu.is_none() {
                continue;
            }
            let tally = kind.tally(value).ok_or_else(|| damaged("an event lacks its weight", event.offset))?;
            if emit.forget_ids_if_large() {
                known = ChunkIds::default();
            }
            let is_truncated = known.set_stack(value, emit)?;
            self.truncated += u64::from(is_truncated && own.into_iter().chain(off_cpu).any(DeclaredMetric::is_chosen));
            self.has_live_stacks |= index == LIVE_OBJECTS && value.get("stackTrace").is_some();
            let labels = known.labels(value, kind, self.pid, emit)?;
            let time = value.number("startTime").map(|ticks| chunk.header.time(ticks));
            let sample_of = |metric| Sample { labels, time, ..Sample::new(metric, tally) };
            let at_event = |error: Error| error.at(Position::Byte(event.offset));
            if let Some(metric) = own {
                let is_waiting = kind.samples_wall_clock() && known.is_sleeping(value);
                let is_idle = kind.wait.map(|wait| known.awaits_work(wait, emit)).transpose()?;
                emit.sample(Sample { is_waiting, is_idle, ..sample_of(metric) }).map_err(at_event)?;
            }
            if let Some((metric, wait)) = off_cpu.zip(kind.wait) {
                known.report_wait(sample_of(metric), wait, emit).map_err(at_event)?;
            }
        }
        Ok(())
    }

    /// Declares the chunk's metrics, and returns those that are needed of each kind.
    fn declare(&mut self, survey: &Survey, emit: &mut Emitter<'_>) -> Result<[KindMetrics; KINDS.len()]> {
        let present = survey.present;
        if !self.has_begun && present.contains(&true) {
            self.has_begun = true;
            emit.has_records = true;
            if let Some(time) = survey.earliest {
                emit.declare(InputFact::StartsAt(time));
                emit.declare(InputFact::Dated(time));
            }
        }
        let mut metrics = [KindMetrics::default(); KINDS.len()];
        let kinds = || KINDS.iter().enumerate().filter(|&(index, _)| present[index]);
        // The events of allocation buffers then count the same bytes again.
        let has_sampled_allocations = kinds().any(|(_, kind)| kind.event == SAMPLED_ALLOCATION);
        for (index, kind) in kinds() {
            if !(kind.is_only_a_wait() || has_sampled_allocations && kind.event.ends_with("TLAB")) {
                metrics[index].own = Some(kind.metric(emit)?).filter(|&metric| metric.is_needed());
            }
        }
        for (index, _) in kinds().filter(|(_, kind)| kind.wait.is_some()) {
            metrics[index].off_cpu = Some(off_cpu_metric(emit)?).filter(|&metric| metric.is_needed());
        }
        Ok(metrics)
    }

    pub fn finish(mut self, emit: &mut Emitter<'_>) -> Result<()> {
        if let Some(list) = self.last_list.take() {
            self.report_live_objects(&list, emit)?;
        }
        let unread =
            self.unread.iter().map(|(name, count)| [name, format!(" ({})", grouped(count)).as_bytes()].concat());
        let unread = (!self.unread.is_empty()).then(|| format!("no metric counts these events: {}", listed(unread)));
        if !self.has_begun {
            let mut error = Error::failed("the recording has no samples of CPU time, allocation or waiting");
            if let Some(unread) = &unread {
                error = error.advise(unread);
            }
            return Err(error.advise("record for longer, with -XX:StartFlightRecording=settings=profile"));
        }
        let lost = (self.lost > 0).then(|| format!("the JVM lost {} of CPU time", counted(self.lost, "sample")));
        let overflows = (self.overflows > 0).then(|| {
            let times = counted(self.overflows, "time");
            format!("the JVM's buffers overflowed {times}, and it lost events; record with a larger memorysize")
        });
        for note in [unread, lost, overflows].into_iter().flatten() {
            emit.log.note_at(Position::Whole, note);
        }
        if self.truncated > 0 {
            let samples = counted(self.truncated, "sample");
            let advice = "record with -XX:FlightRecorderOptions:stackdepth=2048";
            emit.log.note_at(Position::Whole, format!("the JVM cut the outer frames off {samples}; {advice}"));
        }
        Ok(())
    }
}

impl ChunkIds {
    fn is_sleeping(&mut self, event: Value<'_>) -> bool {
        *self.sleeping_states.entry(event.number("state")).or_insert_with(|| {
            let name = event.get("state").and_then(|state| state.text("name"));
            name.is_some_and(|name| name.ends_with(b"SLEEPING"))
        })
    }

    fn awaits_work(&mut self, wait: Wait, emit: &Emitter<'_>) -> Result<bool> {
        Ok(emit.needs.idleness && self.judge.awaits_work(Some(wait.kind), emit.stack.frames(), emit)?)
    }

    /// Reports a sample of `off-cpu`, whose stack is the emitter's and whose weight is the wait's length.
    fn report_wait(&mut self, sample: Sample, wait: Wait, emit: &mut Emitter<'_>) -> Result<()> {
        let labels = match self.wait_labels.get(&(sample.labels, wait.name)) {
            Some(&labels) => labels,
            None => {
                let labels = emit.add_label(sample.labels, keys::STATE, CpuState::Blocked.name())?;
                let labels = emit.add_label(labels, b"wait", wait.name.as_bytes())?;
                *self.wait_labels.entry((sample.labels, wait.name)).or_insert(labels)
            }
        };
        let is_idle = self.awaits_work(wait, emit)?;
        let duration = Nanos::new(sample.tally.weight.to_f64() as i128);
        emit.sample(Sample { labels, duration, is_idle: Some(is_idle), is_waiting: true, ..sample })
    }

    /// Sets the emitter's stack, and returns whether the JVM truncated it.
    fn set_stack(&mut self, event: Value<'_>, emit: &mut Emitter<'_>) -> Result<bool> {
        let key = event.number("stackTrace");
        let (frames, is_truncated) = match key.and_then(|key| self.stacks.get(&key)) {
            Some(known) => known.clone(),
            None => {
                let stack = self.read_stack(event.get("stackTrace"), emit)?;
                self.stacks.extend(key.map(|key| (key, stack.clone())));
                stack
            }
        };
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
            self.frames.push(emit.frame(FrameInfo::literal(b"[no frames]"))?);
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
        let class = if kind.class == OBJECT { class.and_then(|object| object.get("type")) } else { class };
        Ok(*self.labels.entry(key).or_insert(names::labels(Subjects { thread, class, state, pid }, emit)?))
    }
}
