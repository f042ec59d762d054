//! Turns slices into samples: each stretch of time belongs to the stack of slices that are open during it. Each track
//! becomes a thread, whose name is the root of its stacks.

use std::borrow::Cow;

use ahash::HashMap;

use super::gpu::GpuWork;
use super::threads::{ThreadId, Threads};
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::counted;
use crate::io::{Advice, Message, Position, Result};
use crate::profile::{DeclaredMetric, FrameId, Id, Interner, LabelSetId, Nanos, Sample, StrId, Tally};
use crate::read::emit::Emitter;
use crate::symbol::FrameInfo;
use crate::trace::{
    Clipped, Event, Nesting, NestingEvent, Pair, Pairing, Payload, PayloadWords, Phase, Role, Slice, add_arguments,
};

/// A thread's CPU time in nanoseconds, if the trace gives it. One is kept for each slice, so it takes only one word.
#[derive(Clone, Copy, PartialEq, Eq)]
struct CpuTime(i64);

impl CpuTime {
    const UNKNOWN: CpuTime = CpuTime(i64::MIN);

    fn new(time: Option<Nanos>) -> CpuTime {
        time.and_then(|time| time.get().try_into().ok()).map_or(CpuTime::UNKNOWN, CpuTime)
    }

    fn get(self) -> Option<Nanos> {
        (self != CpuTime::UNKNOWN).then(|| Nanos::new(self.0.into()))
    }
}

/// The pairing payload of a begin or an end.
#[derive(Clone, Copy)]
struct BoundaryInfo {
    /// For a begin: the index of its slice in `Slices::nesting`. For an end: 0, or one more than the index in
    /// `Slices::texts` of what its arguments add to the name.
    slice: usize,
    cpu_time: CpuTime,
}

impl Payload for BoundaryInfo {
    fn to_words(self) -> PayloadWords {
        [self.slice as u64, self.cpu_time.0 as u64]
    }

    fn from_words([slice, cpu_time]: PayloadWords) -> BoundaryInfo {
        BoundaryInfo { slice: slice as usize, cpu_time: CpuTime(cpu_time as i64) }
    }
}

#[derive(Default)]
pub struct Slices {
    pub keeps_cpu_times: bool,
    /// This is `None` unless GPU time is needed.
    pub gpu: Option<GpuWork>,
    nesting: Nesting<FrameId>,
    pairing: Pairing<BoundaryInfo>,
    /// The time of the last slice event on each track.
    last_times: Vec<Nanos>,
    /// The CPU time within each slice, indexed like `nesting.slices`.
    cpu_times: Vec<CpuTime>,
    /// The names of the begins that lack the arguments asked for, by the index of their slice. Their ends may have them.
    bare_names: HashMap<u32, StrId>,
    texts: Interner<StrId>,
}

/// The metrics to report. One that no report needs is `None`.
#[derive(Clone, Copy, Default)]
pub struct SliceMetrics {
    pub time: Option<DeclaredMetric>,
    pub cpu: Option<DeclaredMetric>,
    pub gpu: Option<DeclaredMetric>,
}

/// Counts the slices that did not pair or nest properly.
#[derive(Default)]
struct NestingProblems {
    unmatched_begins: u64,
    unmatched_ends: u64,
    clipped: Clipped,
}

impl Slices {
    /// Adds a complete event, a begin or an end.
    pub fn add(
        &mut self,
        event: &impl Event,
        role: Role,
        time: Nanos,
        duration: Nanos,
        thread: ThreadId,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        TABLE_ENTRIES.extend_to(&mut self.last_times, thread.index() + 1, Nanos::SINCE_EVER)?;
        self.last_times[thread.index()] = self.last_times[thread.index()].max(time + duration);
        let cpu_time = if self.keeps_cpu_times { CpuTime::new(event.thread_time()) } else { CpuTime::UNKNOWN };
        let is_end = event.ends();
        let mut name = if is_end { Cow::default() } else { event.name() };
        let naming = emit.slice_naming();
        let has_arguments = add_arguments(event, &naming.arguments, &mut name);
        let lacks_arguments = !has_arguments && !naming.arguments.is_empty();
        naming.has_found_any |= has_arguments;
        if is_end {
            let suffix = if has_arguments { self.texts.intern(&name)?.index() + 1 } else { 0 };
            return self.pairing.add(event, BoundaryInfo { slice: suffix, cpu_time });
        }
        let frame = emit.frame(FrameInfo::plain(&name))?;
        let order = self.nesting.add(thread.index() as u32, frame, role, time, duration)?;
        if event.phase() == Phase::Complete {
            if let Some(gpu) = &mut self.gpu {
                gpu.add_slice(event, &self.nesting.slices[order as usize])?;
            }
            return self.set_cpu_time(order as usize, cpu_time);
        }
        if lacks_arguments {
            TABLE_ENTRIES.reserve_entry(&mut self.bare_names)?.insert(order, self.texts.intern(&name)?);
        }
        self.pairing.add(event, BoundaryInfo { slice: order as usize, cpu_time })
    }

    /// The list grows only for known times, so a trace without CPU times pays nothing for it.
    fn set_cpu_time(&mut self, slice: usize, time: CpuTime) -> Result<()> {
        if time != CpuTime::UNKNOWN {
            TABLE_ENTRIES.extend_to(&mut self.cpu_times, slice + 1, CpuTime::UNKNOWN)?;
            self.cpu_times[slice] = time;
        }
        Ok(())
    }

    /// Sets the end of each slice from its end event. A begin without one lasts until its track's last slice event.
    fn pair(&mut self, emit: &mut Emitter<'_>) -> Result<NestingProblems> {
        let mut problems = NestingProblems::default();
        let mut unended = Vec::new();
        std::mem::take(&mut self.pairing).finish(|pair| {
            match pair {
                Pair::Matched { begin, end } | Pair::ClosedByParent { begin, end } => {
                    let slice = &mut self.nesting.slices[begin.payload.slice];
                    slice.end = end.time().unwrap_or_default();
                    if let Some(suffix) = end.payload.slice.checked_sub(1).map(StrId::from_index)
                        && let Some(&name) = self.bare_names.get(&slice.order)
                    {
                        slice.name =
                            emit.frame(FrameInfo::plain(&[name, suffix].map(|it| self.texts.get(it)).concat()))?;
                    }
                    if let (Some(before), Some(after)) = (begin.payload.cpu_time.get(), end.payload.cpu_time.get()) {
                        self.set_cpu_time(begin.payload.slice, CpuTime::new(Some(after - before)))?;
                    }
                }
                Pair::UnmatchedBegin(begin) => TABLE_ENTRIES.push(&mut unended, begin.payload.slice)?,
                Pair::UnmatchedEnd(_) => problems.unmatched_ends += 1,
                Pair::RepeatedBegin { .. } => {}
            }
            Ok(())
        })?;
        problems.unmatched_begins = unended.len() as u64;
        for index in unended {
            let slice = &mut self.nesting.slices[index];
            slice.end = self.last_times[slice.track as usize];
            slice.has_end = false;
        }
        Ok(problems)
    }

    pub fn report(
        mut self,
        threads: &Threads,
        origin: Nanos,
        metrics: SliceMetrics,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        emit.has_records = true;
        let mut problems = self.pair(emit)?;
        if let Some((gpu, metric)) = self.gpu.zip(metrics.gpu) {
            self.nesting.sort();
            gpu.report(&self.nesting.slices, threads, origin, metric, emit)?;
        }
        if metrics.time.or(metrics.cpu).is_none() {
            return Ok(());
        }
        emit.stack.truncate(0);
        let mut total = Nanos::ZERO;
        let mut in_unended = Nanos::ZERO;
        let mut beside_threads = Nanos::ZERO;
        let mut track = None;
        let mut labels = LabelSetId::default();
        // This holds the CPU time of each open slice's children.
        let mut in_children = Vec::new();
        let sample = |metric, weight: Nanos, labels, start, end| Sample {
            labels,
            time: Some(start - origin),
            duration: end - start,
            ..Sample::new(metric, Tally::of(weight.micros()))
        };
        problems.clipped = self.nesting.sweep(|step| {
            match step {
                NestingEvent::Enter(slice) => {
                    if track.replace(slice.track) != Some(slice.track) {
                        labels = threads.labels_with_root(ThreadId::from_index(slice.track as usize), emit)?;
                    }
                    emit.stack.push(slice.name);
                    in_children.push(Nanos::ZERO);
                }
                NestingEvent::SelfTime(slice, from, to) => {
                    total = total + (to - from);
                    if !slice.has_end {
                        in_unended = in_unended + (to - from);
                    }
                    if threads.is_beside_thread(ThreadId::from_index(slice.track as usize)) {
                        beside_threads = beside_threads + (to - from);
                    }
                    metrics.time.map_or(Ok(()), |time| emit.sample(sample(time, to - from, labels, from, to)))?;
                }
                NestingEvent::Leave(&Slice { start, end, order, .. }) => {
                    let children = in_children.pop().unwrap_or_default();
                    let recorded = self.cpu_times.get(order as usize).and_then(|time| time.get());
                    let whole = recorded.unwrap_or_default().max(children);
                    if let Some(parents) = in_children.last_mut() {
                        *parents = *parents + whole;
                    }
                    if let Some(cpu) = metrics.cpu.filter(|_| whole > children) {
                        emit.sample(sample(cpu, whole - children, labels, start, end))?;
                    }
                    emit.stack.pop();
                }
            }
            Ok(())
        })?;
        if metrics.time.is_some_and(DeclaredMetric::is_chosen) {
            let share_of_total = |part: Nanos| part.seconds().share_of(total.seconds());
            if beside_threads > Nanos::ZERO {
                note_async_tracks(share_of_total(beside_threads), emit);
            }
            note(&problems, share_of_total(in_unended), emit)?;
        }
        Ok(())
    }
}

fn note_async_tracks(share: f64, emit: &mut Emitter<'_>) {
    let cause =
        format!("{:.1}% of the total is on async tracks, whose time overlaps that of their threads", 100.0 * share);
    emit.log.note_at(Position::Whole, Message::from(cause).advise(Advice::LeaveOutAsyncTracks));
}

fn note(problems: &NestingProblems, unended_share: f64, emit: &mut Emitter<'_>) -> Result<()> {
    if problems.unmatched_begins > 0 {
        let begins = counted(problems.unmatched_begins, "begin");
        let percent = 100.0 * unended_share;
        let note =
            format!("{begins} with no end last to the end of their threads, and weigh {percent:.1}% of the total");
        emit.log.note_at(Position::Whole, &note);
    }
    problems.clipped.note(emit.log);
    if problems.unmatched_ends > 0 {
        let describe = || format!("{} with no begin", counted(problems.unmatched_ends, "end event"));
        emit.log.problems(Position::Whole, problems.unmatched_ends, "skipped", describe)?;
    }
    Ok(())
}
