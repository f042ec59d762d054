//! Takes the parsers' batches in input order, and reports their samples.

use std::ops::Range;

use ahash::HashMap;

use super::batch::{Batch, CodeId, Entry, ParsedSample, ParsedSideRecord, code_of, task_of};
use super::switches::{RecordText, parse_tid};
use crate::io::{Position, Result};
use crate::profile::{FrameId, Id, LabelSetId, Memo, MetricNeed, Stack, Unit, Weight};
use crate::read::emit::Emitter;
use crate::read::formats::perf::event::EventKind;
use crate::read::formats::perf::sample::{PerfEvent, PerfSample, Reporter, SideRecord, Tid};
use crate::symbol::is_entry_point;
use crate::transform::MetricOffer;

pub struct Merge {
    reporter: Reporter,
    /// There is one translation for each parser's thread.
    translations: Vec<Translation>,
    lines: u64,
    events: HashMap<Vec<u8>, PerfEvent>,
    /// The events of the current batch, each looked up when it is first needed.
    batch_events: Vec<Option<PerfEvent>>,
    /// This stands for the event of the samples that do not name theirs.
    unnamed_event: Option<PerfEvent>,
    headers: Headers,
    /// The root frames of the stacks so far, and whether the last stack has a new one that is no entry point.
    known_roots: Memo<FrameId, ()>,
    has_unusual_root: bool,
    /// The line of the last sample, if the input so far ends inside it.
    open_at: Option<u64>,
}

/// What one parser's ids stand for.
#[derive(Default)]
struct Translation {
    /// Each code's frames in turn, outermost first.
    frames: Vec<FrameId>,
    runs: Vec<Range<usize>>,
    tasks: Vec<(LabelSetId, Tid)>,
    entry_points: Memo<FrameId, ()>,
}

/// The kind of headers seen so far. Once samples have unmistakable headers, frames without one are stray lines.
#[derive(Default)]
enum Headers {
    #[default]
    NoneYet,
    /// The first sample, which waits for the second to tell whether it is the tail of one that was cut.
    OneDoubtful(Box<HeldSample>),
    Doubtful,
    Certain,
}

struct HeldSample {
    parsed: ParsedSample,
    task: (LabelSetId, Tid),
    frames: Vec<FrameId>,
}

impl Translation {
    fn learn(&mut self, batch: &Batch, emit: &mut Emitter<'_>) -> Result<()> {
        for entry in &batch.new_entries {
            match entry {
                Entry::Code(code) => {
                    let start = self.frames.len();
                    let code = code_of(code);
                    emit.perf_frames(code, &mut self.frames)?;
                    if is_entry_point(code.name.split(|&byte| byte == b'(').next().unwrap_or_default()) {
                        self.entry_points.set(self.frames[start], ())?;
                    }
                    self.runs.push(start..self.frames.len());
                }
                Entry::Task(task) => {
                    let task = task_of(task);
                    self.tasks.push((task.labels(emit)?, parse_tid(task.tid).unwrap_or(-1)));
                }
            }
        }
        Ok(())
    }

    fn side_record(&self, &ParsedSideRecord { task, time, text, .. }: &ParsedSideRecord) -> SideRecord {
        let (labels, tid) = self.tasks[task.index()];
        match text {
            RecordText::SwitchOut { is_preempted } => SideRecord::SwitchOut { tid, time, labels, is_preempted },
            RecordText::SwitchIn => SideRecord::SwitchIn { tid, time },
            RecordText::Fork(tid) => SideRecord::Fork { tid },
            RecordText::Exit(tid) => SideRecord::Exit { tid },
            RecordText::Lost => SideRecord::Lost,
        }
    }

    /// `codes` are leaf first.
    #[inline]
    fn set_stack(&self, codes: &[CodeId], stack: &mut Stack) {
        stack.truncate(0);
        let has_no_inlining = self.frames.len() == self.runs.len();
        if has_no_inlining {
            return stack.extend(codes.iter().rev().map(|code| self.frames[code.index()]));
        }
        for code in codes.iter().rev() {
            self.frames[self.runs[code.index()].clone()].iter().for_each(|&frame| stack.push(frame));
        }
    }
}

impl Merge {
    pub fn new(reporter: Reporter, threads: usize) -> Merge {
        Merge {
            reporter,
            translations: (0..threads).map(|_| Translation::default()).collect(),
            lines: 0,
            events: HashMap::default(),
            batch_events: Vec::new(),
            unnamed_event: None,
            headers: Headers::NoneYet,
            known_roots: Memo::default(),
            has_unusual_root: false,
            open_at: None,
        }
    }

    pub fn next_line(&self) -> Position {
        Position::Line(self.lines + 1)
    }

    pub fn add(&mut self, thread: usize, batch: &Batch, emit: &mut Emitter<'_>) -> Result<()> {
        let mut translation = std::mem::take(&mut self.translations[thread]);
        if batch.restarted {
            self.release_first(emit)?;
            translation = Translation::default();
            if !self.reporter.measures_waits() {
                emit.forget_ids_if_large();
            }
            self.known_roots.clear();
        }
        translation.learn(batch, emit)?;
        self.batch_events.clear();
        self.batch_events.resize(batch.events.len(), None);
        let mut first_stray = batch.first_stray.as_ref();
        let mut start = 0;
        let mut side_records = batch.side_records.iter().peekable();
        for (index, parsed) in batch.samples.iter().enumerate() {
            while let Some(record) = side_records.next_if(|record| record.samples_before == index) {
                self.reporter.side_record(translation.side_record(record), emit)?;
            }
            if let Some(stray) = first_stray.take_if(|(line, _)| *line < parsed.line) {
                self.report_strays(stray, batch.strays, emit)?;
            }
            let codes = &batch.codes[start..parsed.codes_end];
            start = parsed.codes_end;
            let parsed = ParsedSample { line: self.lines + parsed.line, ..*parsed };
            self.add_sample(&parsed, codes, &translation, batch, emit)
                .map_err(|error| error.at(Position::Line(parsed.line)))?;
        }
        for record in side_records {
            self.reporter.side_record(translation.side_record(record), emit)?;
        }
        self.reporter.switches.has_records |= batch.has_switches;
        if let Some(stray) = first_stray {
            self.report_strays(stray, batch.strays, emit)?;
        }
        self.translations[thread] = translation;
        self.open_at = batch.samples.last().filter(|_| batch.ends_open).map(|last| self.lines + last.line);
        self.lines += batch.lines;
        emit.flush()
    }

    fn report_strays(&self, (line, text): &(u64, String), count: u64, emit: &mut Emitter<'_>) -> Result<()> {
        let describe = || format!("not part of a perf sample: {text}");
        emit.log.problems(Position::Line(self.lines + line), count, "skipped", describe)
    }

    #[inline]
    fn add_sample(
        &mut self,
        parsed: &ParsedSample,
        codes: &[CodeId],
        translation: &Translation,
        batch: &Batch,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        match (&self.headers, parsed.is_certain) {
            (Headers::Certain, false) => return skip(parsed, codes.len(), NO_HEADER, emit),
            (Headers::OneDoubtful(first), true) => skip(&first.parsed, first.frames.len(), NO_HEADER, emit)?,
            (Headers::OneDoubtful(_), false) => self.release_first(emit)?,
            _ => {}
        }
        translation.set_stack(codes, &mut emit.stack);
        self.has_unusual_root = match emit.stack.frames().first() {
            Some(&frame) if self.known_roots.get(frame).is_some() => false,
            Some(&frame) => {
                self.known_roots.set(frame, ())?;
                translation.entry_points.get(frame).is_none()
            }
            None => true,
        };
        let task = translation.tasks[parsed.task.index()];
        if parsed.is_certain {
            self.headers = Headers::Certain;
        } else if matches!(self.headers, Headers::NoneYet) && parsed.event.is_none() {
            let frames = emit.stack.frames().to_vec();
            self.headers = Headers::OneDoubtful(Box::new(HeldSample { parsed: *parsed, task, frames }));
            return Ok(());
        }
        let event = match parsed.event {
            Some(event) => self.event_of(event, batch, parsed, emit)?,
            None if !self.events.is_empty() => {
                return skip(parsed, codes.len(), "a sample's header lacks the event that the others have", emit);
            }
            None => self.unnamed_event(parsed, emit)?,
        };
        self.report(parsed, event, task, emit)
    }

    #[inline]
    fn report(
        &mut self,
        parsed: &ParsedSample,
        event: PerfEvent,
        (labels, tid): (LabelSetId, Tid),
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        let period = parsed.weight.ok_or_else(Weight::overflow)?;
        let ParsedSample { time, sched_switch, .. } = *parsed;
        self.reporter.sample(&PerfSample { event, period, labels, time, tid, sched_switch }, emit)
    }

    /// `index` is the event's place in the batch.
    #[inline]
    fn event_of(
        &mut self,
        index: usize,
        batch: &Batch,
        parsed: &ParsedSample,
        emit: &mut Emitter<'_>,
    ) -> Result<PerfEvent> {
        if let Some(event) = self.batch_events[index] {
            return Ok(event);
        }
        let name = &batch.events[index];
        let event = match self.events.get(name) {
            Some(&event) => event,
            None => PerfEvent::declare(name, parsed.has_period, emit)?,
        };
        self.reporter.switches.add_event(event.kind);
        self.events.insert(name.clone(), event);
        self.batch_events[index] = Some(event);
        Ok(event)
    }

    /// Returns the event of samples that do not name theirs. It counts by default whatever other inputs have, and no
    /// `--metric` can pick it.
    fn unnamed_event(&mut self, parsed: &ParsedSample, emit: &mut Emitter<'_>) -> Result<PerfEvent> {
        if let Some(event) = self.unnamed_event {
            return Ok(event);
        }
        let (name, unit) = if parsed.has_period { ("period", None) } else { ("samples", Some(Unit::samples())) };
        let metric = match emit.will_need(name) {
            Some(MetricNeed::None) => emit.register_metric(MetricOffer::new(name, unit), |_| false)?,
            _ => emit.only_metric(name, unit)?,
        };
        // Such a sample may be one of a switch, so it cannot be given a share of the time on the CPU.
        Ok(*self.unnamed_event.insert(PerfEvent { metric, kind: EventKind::Incidental }))
    }

    pub fn finish(mut self, emit: &mut Emitter<'_>) -> Result<()> {
        if let Some(line) = self.open_at.filter(|_| self.has_unusual_root) {
            let note = "the last sample has no blank line after it and ends as no other does, so it may be cut off";
            emit.log.note_at(Position::Line(line), note);
        }
        self.release_first(emit)?;
        self.reporter.finish(emit)
    }

    /// Reports the first sample, if it is still held back.
    fn release_first(&mut self, emit: &mut Emitter<'_>) -> Result<()> {
        let Headers::OneDoubtful(first) = &self.headers else { return Ok(()) };
        emit.stack.assign(&first.frames);
        let parsed = first.parsed;
        let task = first.task;
        self.headers = Headers::Doubtful;
        let event = self.unnamed_event(&parsed, emit)?;
        self.report(&parsed, event, task, emit)
    }
}

const NO_HEADER: &str = "frames with no sample header above them";

fn skip(parsed: &ParsedSample, frames: usize, cause: &str, emit: &mut Emitter<'_>) -> Result<()> {
    emit.log.problems(Position::Line(parsed.line), frames.max(1) as u64, "skipped", || cause.into())
}
