//! Reads a trace as a profile. The weights are the self times of its slices, its work on a GPU, or the stack samples and
//! heap profiles that it holds.
//!
//! ```text
//! [{"ph": "M", "name": "thread_name", "pid": 1, "tid": 2, "args": {"name": "writer"}},
//!  {"ph": "X", "name": "flush", "pid": 1, "tid": 2, "ts": 100, "dur": 42.5}]
//! ```

mod gpu;
mod samples;
mod slices;
mod stack_profiles;
mod threads;

use crate::io::text::counted;
use crate::io::{Error, Log, Position, Result};
use crate::json;
use crate::profile::{MetricNeed, Nanos, Unit};
use crate::read::common::heap::HEAP_METRICS;
use crate::read::emit::Emitter;
use crate::read::format::{Claim, Detector, Format, Reader};
use crate::trace::Phase;
use crate::trace::json::{JsonEvent, Visitor, system_trace, walk};
use crate::trace::{Event, EventVisitor, Role, perfetto};
use crate::transform::{InputFact, MetricOffer};
use gpu::GpuWork;
use samples::Samples;
use slices::{SliceMetrics, Slices};
use threads::Threads;

pub const FORMAT: Format = Format {
    name: "trace",
    help: "Chrome trace events, and the V8 samples in a DevTools recording",
    has_addresses: false,
    detector: Detector::JsonKey(claim),
    reader: Reader::Samples(|input, emit| read_trace(emit, |reader, log| walk(input, reader, false, log))),
};

pub const PROTOBUF_FORMAT: Format = Format {
    name: "perfetto",
    help: "Perfetto's protobuf traces, from Chromium, Android and its SDK",
    has_addresses: false,
    detector: Detector::Binary(|input| perfetto::is_trace(input).map(Claim::sure_if)),
    reader: Reader::Samples(|input, emit| {
        read_trace(emit, |reader, log| {
            reader.profiles = perfetto::read_events(input, reader, false, log)?;
            reader.found.unread_profiles = std::mem::take(&mut reader.profiles.unread);
            reader.found.samples = !reader.profiles.samples.is_empty();
            Ok(())
        })
    }),
};

pub const GPU: &str = "gpu";

fn claim(key: &[u8], value: &[u8]) -> Claim {
    let is_list_of_events = key.is_empty() && value.starts_with(b"[") && !super::dumps::py_spy::is_json_dump(value);
    Claim::sure_if(key == b"traceEvents" || key == b"stackFrames" || is_list_of_events)
}

/// Whether a memory dump has allocations by stack. Dumps are large, so a quick search comes before any parsing.
fn has_heap_profile(dump: &JsonEvent<'_>) -> bool {
    memchr::memmem::find(dump.text, b"\"heaps").is_some()
        && ["heaps", "heaps_v2"].iter().any(|key| dump.argument(&["dumps", key]).is_some())
}

/// LLVM ends a trace with a total for each kind of slice, which repeats the time that those hold.
fn is_compilers_summary(event: &impl Event) -> bool {
    event.name().starts_with(b"Total ") && ["count", "avg ms"].iter().all(|key| event.argument_text(&[key]).is_some())
}

/// What a trace turned out to hold, which decides its metrics and its notes.
#[derive(Default)]
struct TraceContents {
    events: u64,
    phases: bool,
    slices: bool,
    /// Whether any slice has a duration. Hermes writes an empty slice for each thread, beside its samples.
    lasting_slices: bool,
    cpu_times: bool,
    gpu_work: bool,
    samples: bool,
    untimed_slices: u64,
    /// The number of complete events whose duration is missing or negative.
    slices_without_duration: u64,
    async_spans: u64,
    /// The number of memory dumps that hold a heap profile.
    heap_dumps: u64,
    /// The number of sample events that are not read: all in protobuf, and in JSON those that are not V8's.
    unread_sample_events: u64,
    /// The counts of a protobuf trace's profiles that are not read, such as `5 Java heap graph packets`.
    unread_profiles: Vec<String>,
    has_unread_system_trace: bool,
    origin: Option<Nanos>,
}

impl TraceContents {
    /// Describes the data that carries weight but is in no metric.
    fn skipped_notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.async_spans > 0 {
            let spans = counted(self.async_spans, "async span");
            notes.push(format!("left out {spans}, since those are on no thread's stack; trace-top counts them"));
        }
        if self.slices_without_duration > 0 {
            notes.push(format!(
                "left out {} with a missing or negative dur",
                counted(self.slices_without_duration, "slice")
            ));
        }
        if self.heap_dumps > 0 {
            notes.push(format!("left out {}, whose stacks are not read", counted(self.heap_dumps, "heap dump")));
        }
        if self.unread_sample_events > 0 {
            notes.push(format!(
                "left out {}, whose stacks are not read",
                counted(self.unread_sample_events, "sample event")
            ));
        }
        if !self.unread_profiles.is_empty() {
            let profiles = self.unread_profiles.join(", ");
            notes.push(format!("left out {profiles}, whose stacks are not read; Perfetto's UI shows them"));
        }
        if self.has_unread_system_trace {
            notes.push(system_trace::UNREAD.into());
        }
        notes
    }
}

/// Collects slices and samples while the trace is read, and emits them at its end.
struct TraceReader<'a, 'e> {
    emit: &'a mut Emitter<'e>,
    needs_slices: bool,
    needs_samples: bool,
    threads: Threads,
    slices: Slices,
    samples: Samples,
    profiles: perfetto::StackProfiles,
    found: TraceContents,
}

fn read_trace(
    emit: &mut Emitter<'_>,
    read: impl FnOnce(&mut TraceReader<'_, '_>, &mut Log) -> Result<()>,
) -> Result<()> {
    // The walk and the emitter cannot both hold the log, and only the walk writes to it.
    let mut log = std::mem::take(emit.log);
    let mut slices = Slices::default();
    slices.keeps_cpu_times = matches!(emit.will_need("cpu"), Some(MetricNeed::Chosen | MetricNeed::Optional));
    slices.gpu = (emit.will_need_derived(GPU) != MetricNeed::None).then(GpuWork::default);
    let mut reader = TraceReader {
        needs_slices: slices.keeps_cpu_times
            || slices.gpu.is_some()
            || emit.will_need("time") != Some(MetricNeed::None),
        slices,
        needs_samples: emit.will_need("samples") != Some(MetricNeed::None),
        emit,
        threads: Threads::default(),
        samples: Samples::default(),
        profiles: perfetto::StackProfiles::default(),
        found: TraceContents::default(),
    };
    let walked = read(&mut reader, &mut log);
    *reader.emit.log = log;
    walked?;
    reader.report()
}

impl EventVisitor for TraceReader<'_, '_> {
    const WANTS_SYSTEM_SLICES: bool = true;
    const WANTS_STACK_PROFILES: bool = true;

    /// Unless CPU time is reported, one value is enough to know that the trace offers it.
    fn needs_thread_time(&self) -> bool {
        self.slices.keeps_cpu_times || !self.found.cpu_times
    }

    fn event(&mut self, event: &impl Event) -> Result<()> {
        self.lower_origin(event);
        match event.phase() {
            Phase::Complete | Phase::Begin | Phase::End
                if let role = event.role()
                    && role != Role::Async =>
            {
                self.add_slice_event(event, role)
            }
            Phase::AsyncBegin | Phase::AsyncEnd if event.role() == Role::Header => {
                self.add_slice_event(event, Role::Header)
            }
            Phase::FlowStart | Phase::FlowEnd if let Some(gpu) = &mut self.slices.gpu => {
                gpu.add_flow(event, &mut self.threads)
            }
            Phase::Complete | Phase::AsyncBegin | Phase::LegacyAsyncBegin => {
                self.found.async_spans += 1;
                Ok(())
            }
            Phase::Sample => {
                self.found.unread_sample_events += 1;
                Ok(())
            }
            Phase::Metadata => self.threads.add_metadata(event),
            _ => Ok(()),
        }
    }
}

impl Visitor for TraceReader<'_, '_> {
    fn event(&mut self, event: &JsonEvent<'_>) -> Result<()> {
        self.found.events += 1;
        self.found.phases |= event.has_phase();
        if event.phase == Phase::ProcessMemoryDump && has_heap_profile(event) {
            self.found.heap_dumps += 1;
        }
        if !Samples::is_carried_by(event) {
            return EventVisitor::event(self, event);
        }
        self.lower_origin(event);
        self.found.samples |= *event.name() != *b"Profile";
        if self.needs_samples { self.samples.add_event(event, &mut self.threads, self.emit) } else { Ok(()) }
    }

    fn read_key(&mut self, key: &[u8], json: &mut json::Reader<'_>) -> Result<bool> {
        match (key, json.peek()?) {
            (b"samples", Some(b'[')) => json.each_item(|json| {
                self.found.samples = true;
                self.samples.add_table_sample(json.value()?, &mut self.threads)
            })?,
            (b"stackFrames", Some(b'{')) => self.samples.read_frame_table(json, self.emit)?,
            (system_trace::KEY, _) => self.found.has_unread_system_trace |= !system_trace::read(json, self)?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl TraceReader<'_, '_> {
    /// Moves the start of the trace back to this event, if it is the earliest so far.
    fn lower_origin(&mut self, event: &impl Event) {
        if self.emit.needs.times
            && let Some(time) = event.time_for_origin()
        {
            self.found.origin = Some(self.found.origin.map_or(time, |origin| origin.min(time)));
        }
    }

    fn add_slice_event(&mut self, event: &impl Event, role: Role) -> Result<()> {
        self.found.slices |= !event.ends();
        self.found.gpu_work |= event.phase() == Phase::Complete && role == Role::GpuWork;
        self.found.cpu_times = self.found.cpu_times || event.thread_time().is_some();
        self.found.lasting_slices = self.found.lasting_slices || event.begins() || event.duration() > Nanos::ZERO;
        if !self.needs_slices {
            return Ok(());
        }
        let Some(time) = event.timestamp() else {
            self.found.untimed_slices += 1;
            return Ok(());
        };
        let mut duration = Nanos::ZERO;
        if event.phase() == Phase::Complete {
            if role == Role::WholeRecording || time == Nanos::ZERO && is_compilers_summary(event) {
                return Ok(());
            }
            duration = event.duration();
            if duration < Nanos::ZERO || event.lacks_duration() {
                self.found.slices_without_duration += 1;
            }
        }
        let thread = match event.phase() {
            Phase::AsyncBegin | Phase::AsyncEnd => self.threads.id_of(&event.pid(), &event.tid())?,
            _ => self.threads.track_of(event)?,
        };
        self.slices.add(event, role, time, duration, thread, self.emit)
    }

    fn report(mut self) -> Result<()> {
        let emit = self.emit;
        let found = self.found;
        if found.events > 0 && !found.phases {
            let advice = "for Caliper, record with output.format=json-split";
            return Err(Error::failed("this is a JSON list of records, but not of trace events").advise(advice));
        }
        if found.untimed_slices > 0 {
            emit.log
                .problems(Position::Whole, found.untimed_slices, "skipped", || "a slice event has no time".into())?;
        }
        let time = found.slices.then(|| MetricOffer::new("time", Some(Unit::named("microseconds"))));
        let samples = found.samples.then(|| MetricOffer::new("samples", Some(Unit::samples())));
        let cpu = (found.slices && found.cpu_times).then(|| MetricOffer::new("cpu", Some(Unit::named("microseconds"))));
        let default = usize::from(found.slices && found.samples && !found.lasting_slices);
        let gpu = found.gpu_work.then(|| MetricOffer::new(GPU, Some(Unit::named("microseconds"))));
        let heap = stack_profiles::heap_metrics(&self.profiles);
        let offers: Vec<_> = [time, samples, cpu, gpu].into_iter().flatten().chain(heap).collect();
        if offers.is_empty() {
            let skipped_notes = found.skipped_notes();
            if skipped_notes.is_empty() {
                return Ok(());
            }
            return Err(Error::failed(format!("this trace has no slices on a thread; {}", skipped_notes.join("; "))));
        }
        for note in found.skipped_notes() {
            emit.log.note_at(Position::Whole, note);
        }
        emit.declare(InputFact::StartsAt(Nanos::ZERO));
        let needed = emit.metrics(&offers, default)?;
        let metric = |name: &[u8]| needed.iter().find(|&&(offer, _)| offers[offer].name == name).map(|&(_, id)| id);
        let metrics = SliceMetrics { time: metric(b"time"), cpu: metric(b"cpu"), gpu: metric(GPU.as_bytes()) };
        if metrics.time.or(metrics.cpu).or(metrics.gpu).is_some() {
            self.slices.report(&self.threads, found.origin.unwrap_or_default(), metrics, emit)?;
        }
        if let Some(metric) = metric(b"samples") {
            self.samples.report(&self.threads, metric, emit)?;
            stack_profiles::report_samples(&self.profiles, &mut self.threads, found.origin, metric, emit)?;
        }
        let heap_metrics = HEAP_METRICS.map(|(name, _)| metric(name.as_bytes()));
        stack_profiles::report_heaps(&self.profiles, &self.threads, heap_metrics, emit)
    }
}
