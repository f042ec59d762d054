//! Turns slices into samples: each stretch of time belongs to the stack of slices that are open during it. Each track
//! becomes a thread, whose name is the root of its stacks.

use ahash::{HashMap, RandomState};
use indexmap::IndexMap;

use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::counted;
use crate::io::{Position, Result};
use crate::profile::{DeclaredMetric, FrameId, Id, LabelSetId, Nanos, RootStyle, Sample, Tally, id_type, keys};
use crate::read::emit::Emitter;
use crate::symbol::FrameInfo;
use crate::trace::Phase;
use crate::trace::{Clipped, Event, Nesting, NestingEvent, Pair, Pairing, Payload, PayloadWords, Slice, thread_track};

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
    /// For a begin: the index of its slice in `Slices::nesting`.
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
    nesting: Nesting<FrameId>,
    pairing: Pairing<BoundaryInfo>,
    /// The time of the last slice event on each track.
    last_times: Vec<Nanos>,
    /// The CPU time within each slice, indexed like `nesting.slices`.
    cpu_times: Vec<CpuTime>,
}

/// The metrics to report. One that no report needs is `None`.
#[derive(Clone, Copy, Default)]
pub struct SliceMetrics {
    pub time: Option<DeclaredMetric>,
    pub cpu: Option<DeclaredMetric>,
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
        time: Nanos,
        duration: Nanos,
        thread: ThreadId,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        TABLE_ENTRIES.extend_to(&mut self.last_times, thread.index() + 1, Nanos::SINCE_EVER)?;
        self.last_times[thread.index()] = self.last_times[thread.index()].max(time + duration);
        let cpu_time = if self.keeps_cpu_times { CpuTime::new(event.thread_time()) } else { CpuTime::UNKNOWN };
        let mut order = 0;
        if event.phase() != Phase::End {
            order = self.nesting.add(
                thread.index() as u32,
                emit.frame(FrameInfo::plain(&event.name()))?,
                event.role(),
                time,
                duration,
            )?;
        }
        if event.phase() == Phase::Complete {
            return self.set_cpu_time(order as usize, cpu_time);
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
    fn pair(&mut self) -> Result<NestingProblems> {
        let mut problems = NestingProblems::default();
        std::mem::take(&mut self.pairing).finish(|pair| {
            match pair {
                Pair::Matched { begin, end } | Pair::ClosedByParent { begin, end } => {
                    self.nesting.slices[begin.payload.slice].end = end.time().unwrap_or_default();
                    if let (Some(before), Some(after)) = (begin.payload.cpu_time.get(), end.payload.cpu_time.get()) {
                        self.set_cpu_time(begin.payload.slice, CpuTime::new(Some(after - before)))?;
                    }
                }
                Pair::UnmatchedBegin(begin) => {
                    let slice = &mut self.nesting.slices[begin.payload.slice];
                    slice.end = self.last_times[slice.track as usize];
                    slice.has_end = false;
                    problems.unmatched_begins += 1;
                }
                Pair::UnmatchedEnd(_) => problems.unmatched_ends += 1,
                Pair::RepeatedBegin { .. } => {}
            }
            Ok(())
        })?;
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
        emit.stack.truncate(0);
        let mut problems = self.pair()?;
        let mut total = Nanos::ZERO;
        let mut in_unended = Nanos::ZERO;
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
                        let thread = ThreadId::from_index(slice.track as usize);
                        labels = threads.labels(thread, Some(&threads.name(thread)), emit)?;
                    }
                    emit.stack.push(slice.name);
                    in_children.push(Nanos::ZERO);
                }
                NestingEvent::SelfTime(slice, from, to) => {
                    total = total + (to - from);
                    if !slice.has_end {
                        in_unended = in_unended + (to - from);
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
            note(&problems, in_unended.seconds().share_of(total.seconds()), emit)?;
        }
        Ok(())
    }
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

id_type!(pub ThreadId);

struct Track {
    machine: u32,
    pid: Vec<u8>,
    tid: Vec<u8>,
    own_name: Vec<u8>,
}

#[derive(Default)]
pub struct Threads {
    /// The tracks by key, in the order of first appearance.
    tracks: IndexMap<u64, Track, RandomState>,
    /// The index of the track that was looked up last, since a track's events come in runs. This saves 2% of the
    /// instructions of `fold-top` on protobuf.
    last_track: usize,
    /// The thread names, by machine and `thread_track`.
    thread_names: HashMap<(u32, u64), Vec<u8>>,
    /// The process names, by machine and pid.
    process_names: HashMap<(u32, Vec<u8>), Vec<u8>>,
}

impl Threads {
    pub fn id_of(&mut self, pid: &[u8], tid: &[u8]) -> Result<ThreadId> {
        self.intern(thread_track(pid, tid), || Track {
            machine: 0,
            pid: pid.into(),
            tid: tid.into(),
            own_name: Vec::new(),
        })
    }

    pub fn track_of(&mut self, event: &impl Event) -> Result<ThreadId> {
        let track = || Track {
            machine: event.machine(),
            pid: event.pid().into(),
            tid: event.tid().into(),
            own_name: event.track_name().into(),
        };
        self.intern(event.track(), track)
    }

    fn intern(&mut self, key: u64, track: impl FnOnce() -> Track) -> Result<ThreadId> {
        if self.tracks.get_index(self.last_track).is_some_and(|(&last, _)| last == key) {
            return Ok(ThreadId::from_index(self.last_track));
        }
        let entry = self.tracks.entry(key);
        let index = entry.index();
        self.last_track = index;
        entry.or_insert_with(track);
        TABLE_ENTRIES.check(index)?;
        Ok(ThreadId::from_index(index))
    }

    pub fn add_metadata(&mut self, event: &impl Event) -> Result<()> {
        match &*event.name() {
            b"thread_name" => {
                self.id_of(&event.pid(), &event.tid())?;
                if let Some(name) = event.argument_text(&["name"]) {
                    self.thread_names.insert((event.machine(), thread_track(&event.pid(), &event.tid())), name.into());
                }
            }
            b"process_name" => {
                if let Some(name) = event.argument_text(&["name"]) {
                    self.process_names.insert((event.machine(), event.pid().into_owned()), name.into());
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn given_name(&self, thread: ThreadId) -> Option<&[u8]> {
        let Track { machine, pid, tid, own_name } = &self.tracks[thread.index()];
        let own = Some(own_name).filter(|name| !name.is_empty());
        self.thread_names.get(&(*machine, thread_track(pid, tid))).or(own).map(Vec::as_slice)
    }

    pub fn name(&self, thread: ThreadId) -> Vec<u8> {
        self.given_name(thread).map_or_else(|| [b"thread ", &self.tracks[thread.index()].tid[..]].concat(), Vec::from)
    }

    pub fn labels(&self, thread: ThreadId, root: Option<&[u8]>, emit: &mut Emitter<'_>) -> Result<LabelSetId> {
        let Track { machine, pid, tid, .. } = &self.tracks[thread.index()];
        let process = self.process_names.get(&(*machine, pid.clone())).map_or(&[][..], Vec::as_slice);
        let name = self.given_name(thread).unwrap_or_default();
        let labels = [(keys::PROCESS, process), (keys::THREAD, name), (keys::PID, pid), (keys::TID, tid)];
        emit.labels(root.map(|root| (RootStyle::Thread, root)), labels)
    }
}
