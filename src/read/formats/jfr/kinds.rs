//! Which events are samples, and of what.

use super::chunk::{Chunk, damaged};
use super::value::Value;
use crate::dump::WaitKind;
use crate::io::Result;
use crate::profile::{DeclaredMetric, Nanos, Tally, Unit};
use crate::read::common::off_cpu::OFF_CPU;
use crate::read::emit::Emitter;
use crate::transform::{InputFact, MetricOffer};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Weighs {
    One,
    /// The event is one sampled object.
    Object,
    /// The named field holds the number of samples that the event stands for.
    Samples(&'static str),
    Bytes(&'static str),
    /// The event weighs its `size` times its `weight`, which is the number of objects that it stands for.
    ScaledBytes,
    Duration,
}

pub struct Kind {
    pub event: &'static str,
    metric: &'static str,
    weighs: Weighs,
    /// The field that names the class which was allocated, locked or parked on.
    pub class: &'static str,
    /// This is `Some` if the event is a wait, which then counts towards `off-cpu`.
    pub wait: Option<Wait>,
}

#[derive(Clone, Copy)]
pub struct Wait {
    /// The value of the label `wait`.
    pub name: &'static str,
    pub kind: WaitKind,
}

const fn kind(event: &'static str, metric: &'static str, weighs: Weighs, class: &'static str) -> Kind {
    Kind { event, metric, weighs, class, wait: None }
}

const fn wait(
    event: &'static str,
    metric: &'static str,
    class: &'static str,
    name: &'static str,
    kind: WaitKind,
) -> Kind {
    Kind { event, metric, weighs: Weighs::Duration, class, wait: Some(Wait { name, kind }) }
}

/// Declares the metric that is the sum of all the waits.
pub fn off_cpu_metric(emit: &mut Emitter<'_>) -> Result<DeclaredMetric> {
    kind("", OFF_CPU, Weighs::Duration, "").metric(emit)
}

pub const SAMPLED_ALLOCATION: &str = "jdk.ObjectAllocationSample";

/// The first of these that a recording has gives its default metric.
pub const KINDS: [Kind; 24] = [
    kind("jdk.ExecutionSample", "cpu", Weighs::One, ""),
    kind("jdk.CPUTimeSample", "cpu-time", Weighs::One, ""),
    kind("jdk.ExecutionSample", "wall", Weighs::One, ""),
    kind("profiler.WallClockSample", "wall", Weighs::Samples("samples"), ""),
    // Datadog's profiler may run beside the JDK's in one recording, so the two must not be added up.
    kind("datadog.ExecutionSample", "datadog-cpu", Weighs::Samples("weight"), ""),
    kind("datadog.MethodSample", "datadog-wall", Weighs::Samples("weight"), ""),
    kind(SAMPLED_ALLOCATION, "alloc", Weighs::Bytes("weight"), "objectClass"),
    kind("jdk.ObjectAllocationInNewTLAB", "alloc", Weighs::Bytes("tlabSize"), "objectClass"),
    kind("jdk.ObjectAllocationOutsideTLAB", "alloc", Weighs::Bytes("allocationSize"), "objectClass"),
    wait("jdk.JavaMonitorEnter", "lock", "monitorClass", "monitor", WaitKind::Lock),
    wait("jdk.ThreadPark", "park", "parkedClass", "park", WaitKind::Blocked),
    kind("jdk.NativeMethodSample", "native", Weighs::One, ""),
    kind("profiler.Malloc", "nativemem", Weighs::Bytes("size"), ""),
    kind("datadog.ObjectSample", "datadog-alloc", Weighs::ScaledBytes, "objectClass"),
    kind("datadog.NativeMemoryAllocation", "datadog-nativemem", Weighs::ScaledBytes, ""),
    kind("profiler.NativeLock", "native-lock", Weighs::Duration, ""),
    wait("jdk.JavaMonitorWait", OFF_CPU, "monitorClass", "object-wait", WaitKind::Work),
    wait("jdk.ThreadSleep", OFF_CPU, "", "sleep", WaitKind::Work),
    wait("jdk.SocketRead", OFF_CPU, "", "socket-read", WaitKind::SystemCall),
    wait("jdk.SocketWrite", OFF_CPU, "", "socket-write", WaitKind::SystemCall),
    wait("jdk.FileRead", OFF_CPU, "", "file-read", WaitKind::SystemCall),
    wait("jdk.FileWrite", OFF_CPU, "", "file-write", WaitKind::SystemCall),
    wait("jdk.FileForce", OFF_CPU, "", "file-force", WaitKind::SystemCall),
    kind("jdk.OldObjectSample", LIVE, Weighs::Object, OBJECT),
];
pub const LIVE: &str = "live";
/// The field that holds a live object, and through that its class.
pub const OBJECT: &str = "object";
/// The index of the objects that were still alive when the recording was dumped.
pub const LIVE_OBJECTS: usize = KINDS.len() - 1;
/// The indexes of the two kinds of execution sample.
const CPU: usize = 0;
const WALL: usize = 2;
/// This many kinds at the start of `KINDS` are samples of time.
const TIME_KINDS: usize = 6;
/// How the names end of the other events that weigh a stack, with a time or with memory.
const UNREAD_KINDS: [&str; 4] = ["Sample", "LiveObject", "MethodTrace", "WallClockSleeping"];

impl Kind {
    pub fn metric(&self, emit: &mut Emitter<'_>) -> Result<DeclaredMetric> {
        let unit = match self.weighs {
            Weighs::One | Weighs::Samples(_) => Unit::samples(),
            Weighs::Object => Unit::named("objects"),
            Weighs::Bytes(_) | Weighs::ScaledBytes => Unit::named("bytes"),
            Weighs::Duration => Unit::named("nanoseconds"),
        };
        let offer = MetricOffer::new(self.metric, Some(unit));
        let metric = emit.register_metric(offer, |wanted| wanted == self.metric.as_bytes())?;
        if metric.is_chosen() && self.weighs == Weighs::Duration {
            emit.declare(InputFact::MeasuresDurations);
        }
        Ok(metric)
    }

    /// Whether the events count towards `off-cpu` and no other metric.
    pub fn is_only_a_wait(&self) -> bool {
        self.metric == OFF_CPU
    }

    /// Whether the events are samples of every thread, running or not.
    pub fn samples_wall_clock(&self) -> bool {
        self.metric.ends_with("wall")
    }

    pub fn tally(&self, event: Value<'_>) -> Option<Tally> {
        let amount = |field| event.number(field).map(|amount| (amount as i64).max(0));
        let (weight, samples) = match self.weighs {
            Weighs::One | Weighs::Object => (1, 1),
            // The first versions of Datadog's events have no such field.
            Weighs::Samples(field) => (amount(field).unwrap_or(1), amount(field).unwrap_or(1)),
            Weighs::ScaledBytes => {
                let size = amount("size").or(amount("allocationSize"))?;
                ((size as f64 * f64::from(event.float("weight").unwrap_or(1.0))).round().max(0.0) as i64, 1)
            }
            Weighs::Bytes(field) => (amount(field)?, 1),
            Weighs::Duration => (event.chunk.header.duration(amount("duration")?), 1),
        };
        Some(Tally::sampled(weight.unsigned_abs().into(), samples.unsigned_abs()))
    }
}

/// For each of `KINDS`, whether the recording has such events.
pub type Present = [bool; KINDS.len()];

pub fn says_where_time_goes(present: Present) -> bool {
    present[..TIME_KINDS].contains(&true)
}

/// What must be known of a chunk before any of its samples is reported.
pub struct Survey {
    pub present: Present,
    /// The time of the earliest sample. A chunk's events are not in time order. A wait such as a sleep may have begun
    /// long before the recording, so it counts only where there is nothing else.
    pub earliest: Option<Nanos>,
    pub pid: Option<u64>,
    /// The offsets of the samples. Most events are something else.
    pub offsets: Vec<u64>,
    /// The time of the chunk's last list of live objects, in ticks, and the offsets of that list's events. They are not
    /// in `offsets`.
    pub live_objects: Option<(u64, Vec<u64>)>,
    /// For each class, the number of its events that have a stack and a weight but belong to no metric.
    pub unread: Vec<u64>,
    /// The samples that the JVM says it has lost.
    pub lost: u64,
    /// How often the JVM's buffers overflowed, which loses events of any kind.
    pub overflows: u64,
    /// For each class, its index in `KINDS`.
    kinds: Vec<Option<usize>>,
    clock: Clock,
}

/// Which execution samples are of the wall clock. async-profiler may write those as it writes the CPU's.
#[derive(Clone, Copy)]
enum Clock {
    Cpu,
    Wall,
    /// Only those in the thread state with this key are the CPU's.
    CpuInState(u64),
}

impl Survey {
    /// Surveys a chunk, and checks that each of its samples fits its type.
    pub fn of(chunk: &Chunk<'_>) -> Result<Survey> {
        let classes = &chunk.metadata.classes;
        let kinds = classes.iter().map(|class| KINDS.iter().position(|kind| kind.event.as_bytes() == class.name));
        let clock = state_key(chunk, b"STATE_DEFAULT").map_or(Clock::Cpu, Clock::CpuInState);
        let mut survey = Survey {
            present: Present::default(),
            earliest: None,
            pid: None,
            offsets: Vec::new(),
            live_objects: None,
            unread: vec![0; classes.len()],
            lost: 0,
            overflows: 0,
            kinds: kinds.collect(),
            clock,
        };
        let is_unread = Vec::from_iter(classes.iter().map(|class| {
            UNREAD_KINDS.iter().any(|end| class.name.ends_with(end.as_bytes()))
                && class.fields.iter().any(|field| field.name == b"stackTrace")
        }));
        let is_async_profilers = classes.iter().any(|class| class.name.starts_with(b"profiler."));
        let sleeping = state_key(chunk, b"STATE_SLEEPING").filter(|_| is_async_profilers);
        let mut is_wall_clock = false;
        let mut earliest = None;
        let mut earliest_wait = None;
        for event in chunk.events() {
            let event = event?;
            let Some(class) = chunk.metadata.with_id(event.type_id).filter(|_| event.type_id > 1) else { continue };
            let value = Value { chunk, class, cursor: event.fields };
            if let Some(kind) = survey.kind_of(value) {
                let fits = chunk.metadata.skip(class, &mut { event.fields }, 0);
                fits.ok_or_else(|| damaged("an event does not fit its type", event.offset))?;
                survey.present[kind] = true;
                if kind == LIVE_OBJECTS {
                    survey.add_live_object(value.number("startTime").unwrap_or(0), event.offset);
                    continue;
                }
                survey.offsets.push(event.offset);
                let first = if KINDS[kind].is_only_a_wait() { &mut earliest_wait } else { &mut earliest };
                *first = first.iter().copied().chain(value.number("startTime")).min();
                is_wall_clock |= kind == CPU && sleeping.is_some() && value.number("state") == sleeping;
            } else if is_unread[class] {
                survey.unread[class] += 1;
            } else if classes[class].name == b"jdk.CPUTimeSamplesLost" {
                survey.lost = survey.lost.saturating_add(value.number("lostSamples").unwrap_or(0));
            } else if classes[class].name == b"jdk.DataLoss" {
                survey.overflows += 1;
            } else if classes[class].name == b"jdk.JVMInformation" {
                survey.pid = value.number("pid");
            } else if classes[class].name == b"jdk.ActiveSetting" {
                let has = |field, text: &[u8]| value.text(field).is_some_and(|found| found == text);
                is_wall_clock |= has("name", b"event") && has("value", b"wall");
            }
        }
        if is_wall_clock && matches!(survey.clock, Clock::Cpu) {
            survey.clock = Clock::Wall;
            survey.present[WALL] = std::mem::take(&mut survey.present[CPU]);
        }
        survey.earliest = earliest.or(earliest_wait).map(|ticks| chunk.header.time(ticks));
        Ok(survey)
    }

    /// Each dump of a recording lists the live objects afresh, and gives all of them its own time.
    fn add_live_object(&mut self, time: u64, offset: u64) {
        match &mut self.live_objects {
            Some((latest, offsets)) if *latest == time => offsets.push(offset),
            Some((latest, _)) if *latest > time => {}
            _ => self.live_objects = Some((time, vec![offset])),
        }
    }

    /// Returns an event's index in `KINDS`.
    #[inline]
    pub fn kind_of(&self, event: Value<'_>) -> Option<usize> {
        Some(match (self.kinds[event.class]?, self.clock) {
            (CPU, Clock::Wall) => WALL,
            (CPU, Clock::CpuInState(state)) if event.number("state") != Some(state) => WALL,
            (kind, _) => kind,
        })
    }
}

fn state_key(chunk: &Chunk<'_>, name: &[u8]) -> Option<u64> {
    let class = chunk.metadata.classes.iter().position(|class| class.name == b"jdk.types.ThreadState")?;
    let is_it = |&(_, cursor): &(u64, _)| Value { chunk, class, cursor }.text("name").is_some_and(|its| its == name);
    chunk.constants(class).find(is_it).map(|(key, _)| key)
}
