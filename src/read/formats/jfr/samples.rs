//! Reports the samples of each chunk.

use std::collections::BTreeMap;
use std::ops::Range;

use ahash::HashMap;

use super::chunk::{Chunk, damaged};
use super::kinds::{KINDS, Kind, Present, SAMPLED_ALLOCATION, Survey};
use super::names::{self, Subjects};
use super::value::Value;
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{counted, grouped, listed};
use crate::io::{Error, Position, Result};
use crate::profile::{DeclaredMetric, FrameId, LabelSetId, Sample};
use crate::read::emit::Emitter;
use crate::symbol::FrameInfo;
use crate::transform::InputFact;

#[derive(Default)]
pub struct Samples {
    has_begun: bool,
    pid: Option<u64>,
    truncated: u64,
    /// The numbers of the events that no metric counts, by their type.
    unread: BTreeMap<Vec<u8>, u64>,
    lost: u64,
    overflows: u64,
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
}

impl Samples {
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
        let mut known = ChunkIds::default();
        for event in survey.offsets.iter().filter_map(|&offset| chunk.events_from(offset).next()) {
            let event = event?;
            let Some(class) = chunk.metadata.with_id(event.type_id) else { continue };
            let value = Value { chunk, class, cursor: event.fields };
            let Some((kind, metric)) = survey.kind_of(value).and_then(|kind| Some((&KINDS[kind], metrics[kind]?)))
            else {
                continue;
            };
            let tally = kind.tally(value).ok_or_else(|| damaged("an event lacks its weight", event.offset))?;
            if emit.forget_ids_if_large() {
                known = ChunkIds::default();
            }
            let is_truncated = known.set_stack(value, emit)?;
            self.truncated += u64::from(is_truncated && metric.is_chosen());
            let labels = known.labels(value, kind, self.pid, emit)?;
            let time = value.number("startTime").map(|ticks| chunk.header.time(ticks));
            let sample = Sample { labels, time, ..Sample::new(metric, tally) };
            emit.sample(sample).map_err(|error| error.at(Position::Byte(event.offset)))?;
        }
        Ok(())
    }

    /// Declares the chunk's metrics, and returns the metric of each kind that is needed.
    fn declare(&mut self, survey: &Survey, emit: &mut Emitter<'_>) -> Result<[Option<DeclaredMetric>; KINDS.len()]> {
        let present = survey.present;
        if !self.has_begun && present.contains(&true) {
            self.has_begun = true;
            emit.has_records = true;
            if let Some(time) = survey.earliest {
                emit.declare(InputFact::StartsAt(time));
                emit.declare(InputFact::Dated(time));
            }
        }
        let mut metrics = [None; KINDS.len()];
        let kinds = || KINDS.iter().enumerate().filter(|&(index, _)| present[index]);
        // The events of allocation buffers then count the same bytes again.
        let has_sampled_allocations = kinds().any(|(_, kind)| kind.event == SAMPLED_ALLOCATION);
        for (index, kind) in kinds() {
            if !(has_sampled_allocations && kind.event.ends_with("TLAB")) {
                metrics[index] = Some(kind.metric(emit)?).filter(|&metric| metric.is_needed());
            }
        }
        Ok(metrics)
    }

    pub fn finish(self, emit: &mut Emitter<'_>) -> Result<()> {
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
        Ok(*self.labels.entry(key).or_insert(names::labels(Subjects { thread, class, state, pid }, emit)?))
    }
}
