//! Turns the switches of a perf recording into samples of the metrics `off-cpu` and `wall`.
//!
//! When a thread leaves a CPU, the kernel writes up to three records, in this order: a `sched:sched_switch` sample, a
//! `context-switches` sample, and a switch-out record. The samples have the stack. The switch records give the times,
//! and where there are none the tracepoint does, since it also names the thread that runs next.

use ahash::HashMap;

use super::event::EventKind;
use super::sample::{PerfSample, SchedSwitch, SideRecord, TaskState, Tid};
use super::thread_map::ThreadMap;
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{counted, grouped};
use crate::io::{Error, Position, Result};
use crate::profile::{DeclaredMetric, FrameId, LabelSetId, Memo, MetricNeed, Nanos, Sample, Tally, Unit, Weight, keys};
use crate::read::common::off_cpu::{CpuState, OFF_CPU, StackJudge, WALL};
use crate::read::emit::Emitter;
use crate::symbol::FrameInfo;
use crate::transform::{InputFact, MetricOffer};

/// A thread still runs for a moment after the record of its switch out, and already runs a moment before that of its
/// switch in. A sample that is this close to a switch does not show that a record is missing.
const SWITCH_NANOS: i128 = 200_000;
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

/// Each metric is `None` if it is not needed, or has not been declared.
#[derive(Clone, Copy, Default)]
pub struct Metrics {
    off_cpu: Option<DeclaredMetric>,
    wall: Option<DeclaredMetric>,
}

#[derive(Default)]
struct Thread {
    /// The stack of the sample at the thread's latest switch out. It is empty if there was none.
    stack: Vec<FrameId>,
    labels: LabelSetId,
    wait: Option<OpenWait>,
    /// The later of the thread's switch in and its last CPU sample.
    running_since: Option<Nanos>,
    /// The time that the thread was on a CPU between its last CPU sample and `running_since`.
    unsampled: Nanos,
    has_exited: bool,
}

#[derive(Clone, Copy)]
struct OpenWait {
    start: Nanos,
    state: TaskState,
    /// A switch record began the wait, so only a switch record can end it.
    is_from_record: bool,
    /// The time of the first sample that has since shown the thread running.
    seen_running: Option<Nanos>,
}

impl Thread {
    fn leave_cpu(&mut self, time: Nanos) {
        if let Some(since) = self.running_since.take() {
            self.unsampled = self.unsampled + (time - since).max(Nanos::ZERO);
        }
    }

    /// Returns the thread's time on a CPU since the last call.
    fn take_time_on_cpu(&mut self, time: Nanos) -> Nanos {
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
    reported: u64,
    without_stack: u64,
    without_end: u64,
    cpu_samples: u64,
}

pub struct Waits {
    off_cpu_need: MetricNeed,
    wall_need: MetricNeed,
    /// Some record has told of a wait, and so the metrics have been declared.
    has_begun: bool,
    metrics: Metrics,
    early: EarlySamples,
    threads: ThreadMap<Thread>,
    /// Maps the ids in the tracepoint's fields to those of the samples.
    sample_ids: HashMap<Tid, Tid>,
    /// The metric of the one clock event that gives the time on the CPU. A second clock would count that time again.
    clock: Option<DeclaredMetric>,
    /// The time of the latest sample or switch.
    end: Nanos,
    /// The tracepoint has shown the idle task leaving a CPU, which it does only if the whole system is recorded.
    is_system_wide: bool,
    /// Some switch has had a time and a thread. `perf script -F` may leave either out.
    has_threads: bool,
    counts: Counts,
    judge: StackJudge,
    /// For each state, maps a set of labels to that set with the state added.
    with_state: [Memo<LabelSetId, LabelSetId>; 3],
    spare_stack: Vec<FrameId>,
}

impl Waits {
    pub fn if_needed(emit: &Emitter<'_>) -> Option<Waits> {
        let [off_cpu_need, wall_need] = [OFF_CPU, WALL].map(|name| emit.will_need_derived(name));
        (off_cpu_need != MetricNeed::None || wall_need != MetricNeed::None).then(|| Waits {
            off_cpu_need,
            wall_need,
            has_begun: false,
            metrics: Metrics::default(),
            early: EarlySamples::Held(Vec::new()),
            threads: ThreadMap::default(),
            sample_ids: HashMap::default(),
            clock: None,
            end: Nanos::SINCE_EVER,
            is_system_wide: false,
            has_threads: false,
            counts: Counts::default(),
            judge: StackJudge::default(),
            with_state: Default::default(),
            spare_stack: Vec::new(),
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
            self.metrics.off_cpu = declare_metric(OFF_CPU, emit)?;
            return Ok(());
        };
        self.metrics = switches.declare_metrics(emit)?;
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
            (EventKind::ContextSwitch, _) => self.add_stack_at_switch(sample, time, emit),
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
                    thread.stack.clear();
                    thread.running_since = None;
                }
            }
        }
        Ok(self.counts.reported > 0)
    }

    fn see_running(&mut self, tid: Tid, time: Nanos) {
        self.end = self.end.max(time);
        let Some(thread) = self.threads.get(tid) else { return };
        let Some(wait) = thread.wait.as_mut().filter(|wait| !is_same_switch(wait.start, time)) else { return };
        if !is_same_switch(*wait.seen_running.get_or_insert(time), time) {
            thread.wait = None;
            thread.stack.clear();
            self.counts.without_end += 1;
        }
    }

    fn add_cpu_sample(&mut self, sample: &PerfSample, emit: &mut Emitter<'_>) -> Result<()> {
        let Some(time) = sample.time else { return Ok(()) };
        self.see_running(sample.tid, time);
        let Some(wall) = self.metrics.wall else { return Ok(()) };
        let metric = sample.event.metric;
        let weight = match sample.event.kind {
            EventKind::Clock if self.clock.get_or_insert(metric).id == metric.id => sample.period,
            _ if self.clock.is_some() => return Ok(()),
            _ => match live_thread(&mut self.threads, sample.tid)? {
                Some(thread) => nanoseconds(thread.take_time_on_cpu(time)),
                None => return Ok(()),
            },
        };
        self.counts.cpu_samples += 1;
        let labels = self.labels_with_state(sample.labels, CpuState::Running, emit)?;
        emit.sample(Sample { labels, time: Some(time), ..Sample::new(wall, Tally::sampled(weight, 1)) })
    }

    #[inline]
    fn add_stack_at_switch(&mut self, sample: &PerfSample, time: Nanos, emit: &Emitter<'_>) -> Result<()> {
        self.end = self.end.max(time);
        let Some(thread) = live_thread(&mut self.threads, sample.tid)? else { return Ok(()) };
        // A wait that the tracepoint has just begun is this same switch.
        if thread.wait.take_if(|wait| wait.is_from_record).is_some() {
            self.counts.without_end += 1;
            thread.stack.clear();
        }
        if thread.stack.len() <= emit.stack.len() || thread.wait.is_none() {
            emit.stack.frames().clone_into(&mut thread.stack);
        }
        Ok(())
    }

    fn add_tracepoint(
        &mut self,
        sample: &PerfSample,
        SchedSwitch { previous, state, next }: SchedSwitch,
        time: Nanos,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        self.end = self.end.max(time);
        self.is_system_wide |= previous == 0;
        self.has_threads = true;
        let tid = if sample.tid > 0 { sample.tid } else { *self.sample_ids.get(&previous).unwrap_or(&previous) };
        TABLE_ENTRIES.reserve_entry(&mut self.sample_ids)?.insert(previous, tid);
        if let Some(thread) = live_thread(&mut self.threads, tid)? {
            self.counts.without_end += u64::from(thread.wait.is_some());
            thread.leave_cpu(time);
            thread.labels = sample.labels;
            thread.wait = Some(OpenWait { start: time, state, is_from_record: false, seen_running: None });
            emit.stack.frames().clone_into(&mut thread.stack);
        }
        let Some(&next) = self.sample_ids.get(&next) else { return Ok(()) };
        if self.threads.get(next).is_some_and(|thread| thread.wait.is_some_and(|wait| wait.is_from_record)) {
            return Ok(());
        }
        emit.stack.frames().clone_into(&mut self.spare_stack);
        self.switch_in(next, time, emit)?;
        emit.stack.assign(&self.spare_stack);
        Ok(())
    }

    #[inline]
    fn switch_out(&mut self, tid: Tid, time: Nanos, labels: LabelSetId, is_preempted: bool) -> Result<()> {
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
                thread.stack.clear();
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

    #[inline]
    fn switch_in(&mut self, tid: Tid, time: Nanos, emit: &mut Emitter<'_>) -> Result<()> {
        self.end = self.end.max(time);
        self.has_threads |= tid >= 0;
        let Some(thread) = live_thread(&mut self.threads, tid)? else { return Ok(()) };
        thread.running_since = Some(time);
        let Some(wait) = thread.wait.take() else {
            thread.stack.clear();
            return Ok(());
        };
        let labels = thread.labels;
        emit.stack.exchange(&mut thread.stack);
        thread.stack.clear();
        if wait.seen_running.is_some_and(|seen| !is_same_switch(seen, time)) {
            self.counts.without_end += 1;
            return Ok(());
        }
        self.report_wait(Some(wait.start), time - wait.start, wait.state, labels, emit)
    }

    /// Reports a sample of `perf record --off-cpu`, which is taken when the wait ends.
    fn add_measured_wait(&mut self, sample: &PerfSample, switches: &Switches, emit: &mut Emitter<'_>) -> Result<()> {
        // The switches give the same waits.
        if switches.have_times() {
            return Ok(());
        }
        self.begin(switches, emit)?;
        let length = Nanos::new(sample.period.to_f64() as i128);
        self.report_wait(sample.real_time().map(|end| end - length), length, TaskState::Sleeping, sample.labels, emit)
    }

    /// Reports a wait whose stack is the emitter's.
    #[inline]
    fn report_wait(
        &mut self,
        start: Option<Nanos>,
        length: Nanos,
        state: TaskState,
        labels: LabelSetId,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        // The last switch of a thread starts no wait. What seems to end it is a new thread with the same id.
        let has_exited = state == TaskState::Dead || state == TaskState::Sleeping && self.judge.has_exited(emit)?;
        if has_exited || length <= Nanos::ZERO {
            return Ok(());
        }
        self.counts.reported += 1;
        if emit.stack.len() == 0 {
            self.counts.without_stack += 1;
            let frame = emit.frame(FrameInfo::literal(b"[stack not recorded]"))?;
            emit.stack.push(frame);
        }
        let is_idle = emit.needs.idleness && state == TaskState::Sleeping && self.judge.awaits_work(None, emit)?;
        let state = if state == TaskState::Runnable { CpuState::Preempted } else { CpuState::Blocked };
        let labels = self.labels_with_state(labels, state, emit)?;
        let duration = if start.is_some() { length } else { Nanos::ZERO };
        let mut report = |metric| {
            let sample = Sample::new(metric, Tally::sampled(nanoseconds(length), 1));
            emit.sample(Sample { labels, time: start, duration, is_idle: Some(is_idle), is_waiting: true, ..sample })
        };
        self.metrics.off_cpu.map_or(Ok(()), &mut report)?;
        self.metrics.wall.map_or(Ok(()), report)
    }

    #[inline]
    fn labels_with_state(&mut self, set: LabelSetId, state: CpuState, emit: &mut Emitter<'_>) -> Result<LabelSetId> {
        if !emit.needs.labels {
            return Ok(set);
        }
        self.with_state[state as usize].get_or(set, || emit.add_label(set, keys::STATE, state.name()))
    }

    /// Reports the waits that are still open, and notes what the recording lacks.
    pub fn finish(mut self, switches: &Switches, emit: &mut Emitter<'_>) -> Result<()> {
        self.refuse_if_chosen(switches)?;
        if !self.has_begun {
            // Another metric may have been chosen, whose note names these two.
            return switches.declare_metrics(emit).map(drop);
        }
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
        if self.chosen_name().is_some() {
            for note in self.notes().into_iter().flatten() {
                emit.log.note_at(Position::Whole, note);
            }
        }
        Ok(())
    }

    /// Whether the tracepoint is the only record of switches, and misses those at which the threads return to a CPU.
    fn sees_only_own_threads(&self, switches: &Switches) -> bool {
        let Counts { reported, without_end, .. } = self.counts;
        let misses_many = without_end > 0 && reported == 0 || without_end >= 10 && without_end * 10 > reported;
        switches.has_tracepoint && !switches.has_records && !self.is_system_wide && misses_many
    }

    fn notes(&self) -> [Option<String>; 3] {
        let Counts { reported, without_stack, without_end, cpu_samples } = self.counts;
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

fn is_same_switch(earlier: Nanos, later: Nanos) -> bool {
    (later - earlier).get() <= SWITCH_NANOS
}

fn nanoseconds(length: Nanos) -> Weight {
    u64::try_from(length.get()).unwrap_or(u64::MAX).into()
}
