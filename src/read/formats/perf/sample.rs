//! The records of a perf recording, whether they come from perf.data or from its text, and the one place that reports
//! them.

use super::event::{self, EventKind};
use super::waits::{Switches, Waits};
use crate::io::Result;
use crate::profile::{
    DeclaredMetric, FrameId, LabelSetId, Nanos, NodeId, RootStyle, Sample, Tally, Unit, Weight, keys,
};
use crate::read::emit::Emitter;
use crate::transform::{InputFact, MetricOffer};

const FACTS: [InputFact; 7] = [
    InputFact::SamplesRunningCpus,
    InputFact::HowToTime("add `time` to perf script's -F"),
    InputFact::HowToLabel(keys::PID, "`perf script -F +pid`"),
    InputFact::HowToLabel(keys::TID, "`perf script -F +tid`"),
    InputFact::HowToLabel(keys::CPU, "`perf record --sample-cpu`"),
    InputFact::HowToLabel(keys::PROCESS, "`perf script -F +comm`"),
    InputFact::HowToLabel(keys::THREAD, "`perf script -F +comm`"),
];

/// `perf record --off-cpu` writes its sums at the end, with times from here on so that they sort last.
const MADE_UP_TIMES: Timestamp = (u64::MAX << 32) / 1000 * 1000;

/// Nanoseconds by the recording's own clock.
pub type Timestamp = u64;

#[inline]
pub fn nanos(time: Timestamp) -> Nanos {
    Nanos::new(time.into())
}

/// The id of a thread. It is 0 for the idle task, and negative where it is not known.
pub type Tid = i32;

/// The thread that a record is from. A field is empty if it is not known, or not needed.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub name: &'a [u8],
    pub pid: &'a [u8],
    pub tid: &'a [u8],
    pub cpu: &'a [u8],
}

impl Task<'_> {
    pub fn labels(self, emit: &mut Emitter<'_>) -> Result<LabelSetId> {
        let root = (!self.name.is_empty()).then_some((RootStyle::Process, self.name));
        let zeros = self.cpu.iter().take(self.cpu.len().saturating_sub(1)).take_while(|&&digit| digit == b'0').count();
        // perf has one name for a task, which serves for both its process and its thread.
        let names = [(keys::PROCESS, self.name), (keys::THREAD, self.name)];
        let ids = [(keys::PID, self.pid), (keys::TID, self.tid), (keys::CPU, &self.cpu[zeros..])];
        emit.labels(root, names.into_iter().chain(ids).filter(|(_, value)| !value.is_empty()))
    }
}

/// An event that has been declared as a metric.
#[derive(Clone, Copy)]
pub struct PerfEvent {
    pub metric: DeclaredMetric,
    pub kind: EventKind,
}

impl PerfEvent {
    /// Without their periods, the event's samples weigh 1.
    pub fn declare(name: &[u8], has_period: bool, emit: &mut Emitter<'_>) -> Result<PerfEvent> {
        let unit = if has_period { event::unit(name) } else { Unit::samples() };
        let offer = MetricOffer::new(event::identity(name), Some(unit));
        let metric = emit.register_metric(offer, |wanted| event::is_named(name, wanted))?;
        Ok(PerfEvent { metric, kind: EventKind::of(name, has_period) })
    }
}

/// A sample, whose stack is the emitter's current one.
#[derive(Clone, Copy)]
pub struct PerfSample {
    pub event: PerfEvent,
    pub period: Weight,
    pub labels: LabelSetId,
    pub time: Option<Timestamp>,
    pub tid: Tid,
    /// The fields of `sched:sched_switch`. They are read only while waits are measured.
    pub sched_switch: Option<SchedSwitch>,
}

impl PerfSample {
    /// Returns the time, unless it is one that perf has made up.
    #[inline]
    pub fn real_time(&self) -> Option<Timestamp> {
        self.time.filter(|time| self.event.kind != EventKind::OffCpuTime || *time < MADE_UP_TIMES)
    }
}

/// The ids here are the kernel's own. In a container, they differ from those of the samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SchedSwitch {
    pub previous: Tid,
    pub state: TaskState,
    pub next: Tid,
}

/// The state in which a thread leaves the CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TaskState {
    Runnable,
    Sleeping,
    /// The thread waits for a disk, or for a lock inside the kernel.
    Uninterruptible,
    Dead,
}

/// A record that has no stack. Readers pass these on only while waits are measured.
#[derive(Clone, Copy)]
pub enum SideRecord {
    SwitchOut {
        tid: Tid,
        time: Timestamp,
        labels: LabelSetId,
        is_preempted: bool,
    },
    SwitchIn {
        tid: Tid,
        time: Timestamp,
    },
    /// A sample whose stack is not needed shows that the thread runs.
    Running {
        tid: Tid,
        time: Timestamp,
    },
    Fork {
        tid: Tid,
    },
    Exit {
        tid: Tid,
    },
    /// The kernel has dropped some records.
    Lost,
}

/// Reports the samples of one recording, and the waits between them.
pub struct Reporter {
    /// This is `None` if neither `off-cpu` nor `wall` can be needed.
    waits: Option<Waits>,
    /// What the recording has shown so far. It decides which of those two metrics are offered.
    pub switches: Switches,
    has_started: bool,
}

impl Reporter {
    pub fn new(emit: &mut Emitter<'_>) -> Reporter {
        for fact in FACTS {
            emit.declare(fact);
        }
        Reporter { waits: Waits::if_needed(emit), switches: Switches::default(), has_started: false }
    }

    /// If this is true, the reader must pass on side records, times and thread ids. The emitter must also keep its ids,
    /// since the stacks of the waiting threads are held here.
    pub fn measures_waits(&self) -> bool {
        self.waits.is_some()
    }

    /// Returns the node by which the waits know a stack, if they are measured.
    pub fn node_of_wait(&mut self, frames: &[FrameId]) -> Result<Option<NodeId>> {
        self.waits.as_mut().map(|waits| waits.intern(frames)).transpose()
    }

    /// Does the work of `sample` for one of `context-switches`, where that metric is not needed.
    #[inline(always)]
    pub fn stack_at_switch(&mut self, tid: Tid, time: Timestamp, stack: NodeId) -> Result<()> {
        self.waits.as_mut().map_or(Ok(()), |waits| waits.add_stack_at_switch(tid, time, stack))
    }

    /// Takes note of all the events, for a reader that knows them in advance. If they cannot tell of a wait, none are
    /// measured.
    pub fn expect(&mut self, has_switch_records: bool, kinds: impl Iterator<Item = EventKind>) -> Result<()> {
        self.switches.has_records |= has_switch_records;
        kinds.for_each(|kind| self.switches.add_event(kind));
        match self.waits.take_if(|_| !self.switches.tell_of_waits()) {
            Some(waits) => waits.refuse_if_chosen(&self.switches),
            None => Ok(()),
        }
    }

    /// Whether a sample of this event needs its stack.
    #[inline]
    pub fn needs_stack(&self, event: PerfEvent) -> bool {
        event.metric.is_needed() || self.waits.as_ref().is_some_and(|waits| waits.needs_stack(event.kind))
    }

    /// Notes the time of a sample. The first one is the recording's start, whichever metric is chosen.
    #[inline]
    pub fn start_at(&mut self, time: Option<Timestamp>, emit: &mut Emitter<'_>) {
        if !self.has_started
            && let Some(time) = time.filter(|time| *time < MADE_UP_TIMES)
        {
            self.has_started = true;
            emit.declare(InputFact::StartsAt(nanos(time)));
        }
    }

    #[inline]
    pub fn sample(&mut self, sample: &PerfSample, emit: &mut Emitter<'_>) -> Result<()> {
        let PerfSample { event, period, labels, .. } = *sample;
        let time = sample.real_time();
        self.start_at(time, emit);
        emit.has_records = true;
        // A sample that does not count still shows how long the recording is, unless the waits show that.
        if event.metric.is_needed() || self.waits.is_none() {
            emit.sample(Sample {
                labels,
                time: time.map(nanos),
                ..Sample::new(event.metric, Tally::sampled(period, 1))
            })?;
        }
        match &mut self.waits {
            Some(waits) => waits.add_sample(sample, &self.switches, emit),
            None => Ok(()),
        }
    }

    #[inline(always)]
    pub fn side_record(&mut self, record: SideRecord, emit: &mut Emitter<'_>) -> Result<()> {
        let Some(waits) = &mut self.waits else { return Ok(()) };
        self.switches.has_records |= matches!(record, SideRecord::SwitchOut { .. } | SideRecord::SwitchIn { .. });
        // A wait that ends before the first sample starts the recording itself.
        self.has_started |= waits.add_side_record(record, &self.switches, emit)?;
        Ok(())
    }

    pub fn finish(self, emit: &mut Emitter<'_>) -> Result<()> {
        match self.waits {
            Some(waits) => waits.finish(&self.switches, emit),
            None => self.switches.declare_metrics(emit).map(drop),
        }
    }
}
