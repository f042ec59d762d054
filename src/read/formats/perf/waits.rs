//! Turns the switches of a perf recording into samples of the metrics `off-cpu` and `wall`.
//!
//! When a thread leaves a CPU, the kernel writes up to three records, in this order: a `sched:sched_switch` sample, a
//! `context-switches` sample, and a switch-out record. The samples have the stack. The switch records give the times,
//! and where there are none the tracepoint does, since it also names the thread that runs next.

use ahash::HashMap;

use super::event::EventKind;
use super::sample::{PerfSample, SchedSwitch, SideRecord, TaskState, Tid, Timestamp, nanos};
use super::thread_map::ThreadMap;
use super::wait_samples::{Metrics, WaitSamples, WaitSite};
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{counted, grouped};
use crate::io::{Error, Position, Result};
use crate::profile::{DeclaredMetric, FrameId, LabelSetId, MetricNeed, NodeId, Sample, Tally, Unit};
use crate::read::common::off_cpu::{CpuState, OFF_CPU, WALL};
use crate::read::emit::Emitter;
use crate::transform::{InputFact, MetricOffer};

/// A thread still runs for a moment after the record of its switch out, and already runs a moment before that of its
/// switch in. A sample that is this close to a switch does not show that a record is missing.
const SWITCH_NANOS: u64 = 200_000;
/// Text does not say in advance whether it has switches. This many CPU samples are held back until one comes.
const MAX_EARLY_SAMPLES: usize = 4096;

const HOW_TO_RECORD: &str = "record with `--switch-events -e cpu-clock -e context-switches/period=1/`, \
    and give `perf script` --show-switch-events";

/// The kinds of record that tell of waits, each with whether the recording has it.
#[derive(Default)]
pub struct Switches {
    pub has_records: bool,
    has_tracepoint: bool,
    has_off_cpu_event: bool,
}

impl Switches {
    pub fn add_event(&mut self, kind: EventKind) {
        self.has_tracepoint |= kind == EventKind::SchedSwitch;
        self.has_off_cpu_event |= kind == EventKind::OffCpuTime;
    }

    fn have_times(&self) -> bool {
        self.has_records || self.has_tracepoint
    }

    pub fn tell_of_waits(&self) -> bool {
        self.have_times() || self.has_off_cpu_event
    }

    /// Declares those of the two metrics that the recording can give.
    pub fn declare_metrics(&self, emit: &mut Emitter<'_>) -> Result<Metrics> {
        Ok(Metrics {
            off_cpu: if self.tell_of_waits() { declare_metric(OFF_CPU, emit)? } else { None },
            wall: if self.have_times() { declare_metric(WALL, emit)? } else { None },
        })
    }
}

/// Returns `None` if the metric is not needed.
fn declare_metric(name: &str, emit: &mut Emitter<'_>) -> Result<Option<DeclaredMetric>> {
    let metric = emit.register_derived_metric(MetricOffer::new(name, Some(Unit::named("nanoseconds"))))?;
    if metric.is_chosen() {
        emit.declare(InputFact::MeasuresDurations);
    }
    Ok(metric.is_needed().then_some(metric))
}

#[derive(Default)]
struct Thread {
    /// The stack of the sample at the thread's latest switch out. It is the root if there was none.
    stack: NodeId,
    labels: LabelSetId,
    wait: Option<OpenWait>,
    /// The later of the thread's switch in and its last CPU sample.
    running_since: Option<Timestamp>,
    /// The nanoseconds that the thread was on a CPU between its last CPU sample and `running_since`.
    unsampled: u64,
    has_exited: bool,
}

#[derive(Clone, Copy)]
struct OpenWait {
    start: Timestamp,
    state: TaskState,
    /// A switch record began the wait, so only a switch record can end it.
    is_from_record: bool,
    /// The time of the first sample that has since shown the thread running.
    seen_running: Option<Timestamp>,
}

impl Thread {
    #[inline]
    fn leave_cpu(&mut self, time: Timestamp) {
        if let Some(since) = self.running_since.take() {
            self.unsampled = self.unsampled.saturating_add(time.saturating_sub(since));
        }
    }

    /// Returns the thread's nanoseconds on a CPU since the last call.
    fn take_time_on_cpu(&mut self, time: Timestamp) -> u64 {
        self.leave_cpu(time);
        self.running_since = self.wait.is_none().then_some(time);
        std::mem::take(&mut self.unsampled)
    }
}

/// What becomes of the CPU samples that come before the first switch.
enum EarlySamples {
    Held(Vec<(PerfSample, Vec<FrameId>)>),
    /// There were too many to hold, so `wall` would lack them.
    Dropped,
    Reported,
}

#[derive(Default)]
struct Counts {
    without_end: u64,
    cpu_samples: u64,
}

pub struct Waits {
    off_cpu_need: MetricNeed,
    wall_need: MetricNeed,
    /// Some record has told of a wait, and so the metrics have been declared.
    has_begun: bool,
    samples: WaitSamples,
    early: EarlySamples,
    threads: ThreadMap<Thread>,
    /// Maps the ids in the tracepoint's fields to those of the samples.
    sample_ids: HashMap<Tid, Tid>,
    /// The metric of the one clock event that gives the time on the CPU. A second clock would count that time again.
    clock: Option<DeclaredMetric>,
    /// The time of the latest sample or switch.
    end: Timestamp,
    /// The tracepoint has shown the idle task leaving a CPU, which it does only if the whole system is recorded.
    is_system_wide: bool,
    /// Some switch has had a time and a thread. `perf script -F` may leave either out.
    has_threads: bool,
    counts: Counts,
}

impl Waits {
    pub fn if_needed(emit: &Emitter<'_>) -> Option<Waits> {
        let [off_cpu_need, wall_need] = [OFF_CPU, WALL].map(|name| emit.will_need_derived(name));
        (off_cpu_need != MetricNeed::None || wall_need != MetricNeed::None).then(|| Waits {
            off_cpu_need,
            wall_need,
            has_begun: false,
            samples: WaitSamples::default(),
            early: EarlySamples::Held(Vec::new()),
            threads: ThreadMap::default(),
            sample_ids: HashMap::default(),
            clock: None,
            end: 0,
            is_system_wide: false,
            has_threads: false,
            counts: Counts::default(),
        })
    }

    pub fn needs_stack(&self, kind: EventKind) -> bool {
        match kind {
            EventKind::Clock | EventKind::Counter => self.wall_need != MetricNeed::None,
            EventKind::ContextSwitch | EventKind::SchedSwitch | EventKind::OffCpuTime => true,
            EventKind::Incidental => false,
        }
    }

    fn chosen_name(&self) -> Option<&'static str> {
        [(OFF_CPU, self.off_cpu_need), (WALL, self.wall_need)]
            .into_iter()
            .find_map(|(name, need)| (need == MetricNeed::Chosen).then_some(name))
    }

    /// It is an error if the user has chosen a metric that the recording cannot give.
    pub fn refuse_if_chosen(&self, switches: &Switches) -> Result<()> {
        match self.chosen_name() {
            Some(OFF_CPU) if switches.has_off_cpu_event => Ok(()),
            Some(name) if !switches.have_times() || !self.has_threads => {
                let cause = format!("`{name}` needs the time and the thread of each switch, and this input has none");
                Err(Error::failed(cause).advise(HOW_TO_RECORD))
            }
            _ => Ok(()),
        }
    }

    /// Declares the metrics, at the first record that tells of a wait. The emitter's stack is kept.
    #[inline]
    fn begin(&mut self, switches: &Switches, emit: &mut Emitter<'_>) -> Result<()> {
        if self.has_begun { Ok(()) } else { self.declare_and_catch_up(switches, emit) }
    }

    #[cold]
    fn declare_and_catch_up(&mut self, switches: &Switches, emit: &mut Emitter<'_>) -> Result<()> {
        self.has_begun = true;
        let early = std::mem::replace(&mut self.early, EarlySamples::Reported);
        let EarlySamples::Held(samples) = early else {
            self.samples.metrics.off_cpu = declare_metric(OFF_CPU, emit)?;
            return Ok(());
        };
        self.samples.metrics = switches.declare_metrics(emit)?;
        let current = emit.stack.frames().to_vec();
        for (sample, stack) in samples {
            emit.stack.assign(&stack);
            self.add_cpu_sample(&sample, emit)?;
        }
        emit.stack.assign(&current);
        Ok(())
    }

    /// The emitter's stack is the sample's, and stays so.
    #[inline]
    pub fn add_sample(&mut self, sample: &PerfSample, switches: &Switches, emit: &mut Emitter<'_>) -> Result<()> {
        if sample.event.kind == EventKind::OffCpuTime {
            return self.add_measured_wait(sample, switches, emit);
        }
        let Some(time) = sample.time else { return Ok(()) };
        match (sample.event.kind, sample.sched_switch) {
            (EventKind::SchedSwitch, Some(switch)) => {
                self.begin(switches, emit)?;
                self.add_tracepoint(sample, switch, time, emit)
            }
            (EventKind::ContextSwitch, _) => {
                let stack = self.intern(emit.stack.frames())?;
                self.add_stack_at_switch(sample.tid, time, stack)
            }
            (EventKind::Clock | EventKind::Counter, _) if self.wall_need != MetricNeed::None => {
                if self.has_begun || switches.have_times() {
                    self.begin(switches, emit)?;
                    return self.add_cpu_sample(sample, emit);
                }
                self.hold_early_sample(sample, emit)
            }
            _ => {
                self.see_running(sample.tid, time);
                Ok(())
            }
        }
    }

    /// Returns the node by which `add_stack_at_switch` knows a stack.
    pub fn intern(&mut self, frames: &[FrameId]) -> Result<NodeId> {
        self.samples.intern(frames)
    }

    fn hold_early_sample(&mut self, sample: &PerfSample, emit: &mut Emitter<'_>) -> Result<()> {
        let EarlySamples::Held(samples) = &mut self.early else { return Ok(()) };
        samples.push((*sample, emit.stack.frames().to_vec()));
        if samples.len() < MAX_EARLY_SAMPLES {
            return Ok(());
        }
        if self.wall_need == MetricNeed::Chosen {
            // The run fails at its end if no switch comes, so these samples can be reported already.
            return self.begin(&Switches { has_records: true, ..Switches::default() }, emit);
        }
        self.early = EarlySamples::Dropped;
        Ok(())
    }

    /// Returns whether any wait has been reported so far.
    #[inline(always)]
    pub fn add_side_record(&mut self, record: SideRecord, switches: &Switches, emit: &mut Emitter<'_>) -> Result<bool> {
        match record {
            SideRecord::SwitchOut { tid, time, labels, is_preempted } => {
                self.begin(switches, emit)?;
                self.switch_out(tid, time, labels, is_preempted)?;
            }
            SideRecord::SwitchIn { tid, time } => {
                self.begin(switches, emit)?;
                self.switch_in(tid, time, emit)?;
            }
            SideRecord::Running { tid, time } => self.see_running(tid, time),
            SideRecord::Fork { tid } => {
                // The id may be that of an earlier thread.
                let earlier = self.threads.remove(tid);
                self.counts.without_end += u64::from(earlier.is_some_and(|thread| thread.wait.is_some()));
            }
            SideRecord::Exit { tid } => {
                let exited = Thread { has_exited: true, ..Thread::default() };
                let earlier = self.threads.insert(tid, exited)?;
                self.counts.without_end += u64::from(earlier.is_some_and(|thread| thread.wait.is_some()));
            }
            SideRecord::Lost => {
                // Any thread may have run and left the CPU again, and its wait would then seem longer than it was.
                for (_, thread) in self.threads.iter_mut() {
                    self.counts.without_end += u64::from(thread.wait.take().is_some());
                    thread.stack = NodeId::ROOT;
                    thread.running_since = None;
                }
            }
        }
        Ok(self.samples.reported > 0)
    }

    fn see_running(&mut self, tid: Tid, time: Timestamp) {
        self.end = self.end.max(time);
        let Some(thread) = self.threads.get(tid) else { return };
        let Some(wait) = thread.wait.as_mut().filter(|wait| !is_same_switch(wait.start, time)) else { return };
        if !is_same_switch(*wait.seen_running.get_or_insert(time), time) {
            thread.wait = None;
            thread.stack = NodeId::ROOT;
            self.counts.without_end += 1;
        }
    }

    fn add_cpu_sample(&mut self, sample: &PerfSample, emit: &mut Emitter<'_>) -> Result<()> {
        let Some(time) = sample.time else { return Ok(()) };
        self.see_running(sample.tid, time);
        let Some(wall) = self.samples.metrics.wall else { return Ok(()) };
        let metric = sample.event.metric;
        let weight = match sample.event.kind {
            EventKind::Clock if self.clock.get_or_insert(metric).id == metric.id => sample.period,
            _ if self.clock.is_some() => return Ok(()),
            _ => match live_thread(&mut self.threads, sample.tid)? {
                Some(thread) => thread.take_time_on_cpu(time).into(),
                None => return Ok(()),
            },
        };
        self.counts.cpu_samples += 1;
        let labels = self.samples.labels_with_state(sample.labels, CpuState::Running, emit)?;
        emit.sample(Sample { labels, time: Some(nanos(time)), ..Sample::new(wall, Tally::sampled(weight, 1)) })
    }

    /// Adds a sample of `context-switches`.
    #[inline(always)]
    pub fn add_stack_at_switch(&mut self, tid: Tid, time: Timestamp, stack: NodeId) -> Result<()> {
        self.end = self.end.max(time);
        let Some(thread) = live_thread(&mut self.threads, tid)? else { return Ok(()) };
        // A wait that the tracepoint has just begun is this same switch.
        if thread.wait.take_if(|wait| wait.is_from_record).is_some() {
            self.counts.without_end += 1;
        }
        if thread.wait.is_none() || self.samples.depth(thread.stack) <= self.samples.depth(stack) {
            thread.stack = stack;
        }
        Ok(())
    }

    fn add_tracepoint(
        &mut self,
        sample: &PerfSample,
        SchedSwitch { previous, state, next }: SchedSwitch,
        time: Timestamp,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        self.end = self.end.max(time);
        self.is_system_wide |= previous == 0;
        self.has_threads = true;
        let tid = if sample.tid > 0 { sample.tid } else { *self.sample_ids.get(&previous).unwrap_or(&previous) };
        TABLE_ENTRIES.reserve_entry(&mut self.sample_ids)?.insert(previous, tid);
        let stack = self.intern(emit.stack.frames())?;
        if let Some(thread) = live_thread(&mut self.threads, tid)? {
            self.counts.without_end += u64::from(thread.wait.is_some());
            thread.leave_cpu(time);
            thread.labels = sample.labels;
            thread.wait = Some(OpenWait { start: time, state, is_from_record: false, seen_running: None });
            thread.stack = stack;
        }
        let Some(&next) = self.sample_ids.get(&next) else { return Ok(()) };
        if self.threads.get(next).is_some_and(|thread| thread.wait.is_some_and(|wait| wait.is_from_record)) {
            return Ok(());
        }
        self.switch_in(next, time, emit)?;
        self.samples.restore(stack, emit);
        Ok(())
    }

    #[inline(always)]
    fn switch_out(&mut self, tid: Tid, time: Timestamp, labels: LabelSetId, is_preempted: bool) -> Result<()> {
        self.end = self.end.max(time);
        self.has_threads |= tid >= 0;
        let Some(thread) = live_thread(&mut self.threads, tid)? else { return Ok(()) };
        let mut state = TaskState::Sleeping;
        match thread.wait {
            Some(wait) if !wait.is_from_record => state = wait.state,
            // Two events may each report the switch.
            Some(wait) if wait.start == time => return Ok(()),
            Some(_) => {
                self.counts.without_end += 1;
                thread.stack = NodeId::ROOT;
            }
            None => {}
        }
        if is_preempted {
            state = TaskState::Runnable;
        }
        thread.leave_cpu(time);
        thread.labels = labels;
        thread.wait = Some(OpenWait { start: time, state, is_from_record: true, seen_running: None });
        Ok(())
    }

    #[inline(always)]
    fn switch_in(&mut self, tid: Tid, time: Timestamp, emit: &mut Emitter<'_>) -> Result<()> {
        self.end = self.end.max(time);
        self.has_threads |= tid >= 0;
        let Some(thread) = live_thread(&mut self.threads, tid)? else { return Ok(()) };
        thread.running_since = Some(time);
        let stack = std::mem::replace(&mut thread.stack, NodeId::ROOT);
        let Some(wait) = thread.wait.take() else { return Ok(()) };
        if wait.seen_running.is_some_and(|seen| !is_same_switch(seen, time)) {
            self.counts.without_end += 1;
            return Ok(());
        }
        self.samples.add(WaitSite { stack, labels: thread.labels, state: wait.state }, wait.start, time, emit)
    }

    /// Reports a sample of `perf record --off-cpu`, which is taken when the wait ends.
    fn add_measured_wait(&mut self, sample: &PerfSample, switches: &Switches, emit: &mut Emitter<'_>) -> Result<()> {
        // The switches give the same waits.
        if switches.have_times() {
            return Ok(());
        }
        self.begin(switches, emit)?;
        let length = sample.period.to_f64() as u64;
        let stack = self.intern(emit.stack.frames())?;
        let site = WaitSite { stack, labels: sample.labels, state: TaskState::Sleeping };
        self.samples.add_measured(site, length, sample.real_time(), emit)
    }

    /// Reports the waits that are still open, and notes what the recording lacks.
    pub fn finish(mut self, switches: &Switches, emit: &mut Emitter<'_>) -> Result<()> {
        self.refuse_if_chosen(switches)?;
        if !self.has_begun {
            // Another metric may have been chosen, whose note names these two.
            return switches.declare_metrics(emit).map(drop);
        }
        self.samples.flush(emit)?;
        if self.sees_only_own_threads(switches) {
            let cause = "`sched:sched_switch` shows when a wait ends only if the whole system is recorded (-a)";
            if self.chosen_name().is_some() {
                return Err(Error::failed(cause).advise(HOW_TO_RECORD));
            }
            emit.log.note_at(Position::Whole, format!("`{OFF_CPU}` and `{WALL}` lack most waits, since {cause}"));
        }
        let mut waiting =
            Vec::from_iter(self.threads.iter_mut().filter_map(|(tid, thread)| Some((thread.wait?.start, tid))));
        waiting.sort_unstable();
        for (_, tid) in waiting {
            self.switch_in(tid, self.end, emit)?;
        }
        self.samples.flush(emit)?;
        if self.chosen_name().is_some() {
            for note in self.notes().into_iter().flatten() {
                emit.log.note_at(Position::Whole, note);
            }
        }
        Ok(())
    }

    /// Whether the tracepoint is the only record of switches, and misses those at which the threads return to a CPU.
    fn sees_only_own_threads(&self, switches: &Switches) -> bool {
        let (reported, without_end) = (self.samples.reported, self.counts.without_end);
        let misses_many = without_end > 0 && reported == 0 || without_end >= 10 && without_end * 10 > reported;
        switches.has_tracepoint && !switches.has_records && !self.is_system_wide && misses_many
    }

    fn notes(&self) -> [Option<String>; 3] {
        let WaitSamples { reported, without_stack, .. } = self.samples;
        let Counts { without_end, cpu_samples } = self.counts;
        [
            (without_stack > 0).then(|| {
                let share = format!("{} of {}", grouped(without_stack), counted(reported, "wait"));
                format!("no stack was recorded for {share}; record with -g -e context-switches/period=1/")
            }),
            (without_end > 0).then(|| format!("left out {} whose end was not recorded", counted(without_end, "wait"))),
            (self.wall_need == MetricNeed::Chosen && cpu_samples == 0)
                .then(|| format!("there are no CPU samples, so `{WALL}` has only the waits; record with -e cpu-clock")),
        ]
    }
}

/// Returns a thread, and adds it if it is new. Returns `None` for one that cannot wait: the idle task, a thread with no
/// id, or one that has exited.
#[inline(always)]
fn live_thread(threads: &mut ThreadMap<Thread>, tid: Tid) -> Result<Option<&mut Thread>> {
    if tid <= 0 {
        return Ok(None);
    }
    Ok(Some(threads.get_or_default(tid)?).filter(|thread| !thread.has_exited))
}

fn is_same_switch(earlier: Timestamp, later: Timestamp) -> bool {
    later.saturating_sub(earlier) <= SWITCH_NANOS
}
