//! Reports the stack samples and the heap profiles of a protobuf trace.

use ahash::HashMap;

use super::threads::Threads;
use crate::dump::numbered;
use crate::io::text::counted;
use crate::io::{Position, Result};
use crate::profile::{DeclaredMetric, Nanos, RootStyle, Sample, Tally, Weight, keys};
use crate::read::common::addresses::{NamedFrame, add_named_frames};
use crate::read::common::heap::{drop_allocator, heap_offers};
use crate::read::emit::Emitter;
use crate::symbol::FrameInfo;
use crate::trace::perfetto::{StackFrame, StackProfiles};
use crate::transform::MetricOffer;

/// Names each distinct frame once.
struct StackNamer<'p> {
    profiles: &'p StackProfiles,
    named: HashMap<usize, Vec<NamedFrame>>,
    /// The current stack, outermost first. Each frame comes with its module.
    stack: Vec<(NamedFrame, &'p [u8])>,
}

impl<'p> StackNamer<'p> {
    fn new(profiles: &'p StackProfiles) -> StackNamer<'p> {
        StackNamer { profiles, named: HashMap::default(), stack: Vec::new() }
    }

    fn name(&mut self, stack: usize, emit: &mut Emitter<'_>) -> Result<()> {
        self.stack.clear();
        for &index in &self.profiles.stacks[stack] {
            let frame = &self.profiles.frames[index];
            if !self.named.contains_key(&index) {
                self.named.insert(index, self.frames_of(frame, emit)?);
            }
            self.stack.extend(self.named[&index].iter().map(|&named| (named, &frame.module[..])));
        }
        Ok(())
    }

    /// Returns the functions at a frame's address, outermost first.
    fn frames_of(&self, frame: &StackFrame, emit: &mut Emitter<'_>) -> Result<Vec<NamedFrame>> {
        let mut named = Vec::new();
        for function in self.profiles.functions_at(frame).iter().rev() {
            let info = FrameInfo {
                module: &frame.module,
                file: &function.file,
                line: function.line,
                address: frame.address.filter(|_| emit.needs.addresses),
                ..FrameInfo::native(&function.name)
            };
            add_named_frames(info, &mut named, emit)?;
        }
        Ok(named)
    }

    fn set_stack(&self, emit: &mut Emitter<'_>) {
        emit.stack.truncate(0);
        emit.stack.extend(self.stack.iter().map(|(frame, _)| frame.id));
    }
}

pub fn report_samples(
    profiles: &StackProfiles,
    threads: &mut Threads,
    origin: Option<Nanos>,
    metric: DeclaredMetric,
    emit: &mut Emitter<'_>,
) -> Result<()> {
    let time_of = |time: i64| Nanos::new(time.into());
    let first = profiles.samples.iter().filter_map(|sample| sample.time).min().map(time_of);
    let origin = origin.into_iter().chain(first).min().unwrap_or_default();
    let mut namer = StackNamer::new(profiles);
    let mut label_sets = HashMap::default();
    for sample in &profiles.samples {
        let labels = match label_sets.get(&sample.thread) {
            Some(&labels) => labels,
            None => {
                let (machine, pid, tid) = sample.thread;
                let thread = threads.id_on_machine(machine, pid.to_string().as_bytes(), tid.to_string().as_bytes())?;
                *label_sets.entry(sample.thread).or_insert(threads.labels_with_root(thread, emit)?)
            }
        };
        namer.name(sample.stack, emit)?;
        namer.set_stack(emit);
        let time = sample.time.map(|time| time_of(time) - origin);
        emit.sample(Sample { labels, time, ..Sample::new(metric, Tally::sampled(Weight::ONE, 1)) })?;
    }
    if !metric.is_chosen() {
        return Ok(());
    }
    if profiles.lost_records > 0 {
        let records = counted(profiles.lost_records, "record");
        emit.log.note_at(Position::Whole, format!("the kernel lost {records}; record with more ring_buffer_pages"));
    }
    if profiles.has_stopped_sampling {
        emit.log.note_at(Position::Whole, "traced_perf reached its limit on memory, and stopped early");
    }
    note_unknown_stacks(profiles.samples_of_unknown_stacks, emit)
}

pub fn heap_metrics(profiles: &StackProfiles) -> Vec<MetricOffer<'static>> {
    if profiles.heaps.is_empty() { Vec::new() } else { heap_offers(profiles.has_allocation_totals) }
}

/// `metrics` are those that are needed, in the order of `HEAP_METRICS`.
pub fn report_heaps(
    profiles: &StackProfiles,
    threads: &Threads,
    metrics: [Option<DeclaredMetric>; 4],
    emit: &mut Emitter<'_>,
) -> Result<()> {
    if metrics.iter().all(Option::is_none) {
        return Ok(());
    }
    emit.has_records = true;
    let mut namer = StackNamer::new(profiles);
    for (site, figures) in profiles.heap_figures() {
        let pid = site.pid.to_string().into_bytes();
        let process = threads.process_name(site.machine, &pid);
        let root = if process.is_empty() { [b"process ", &pid[..]].concat() } else { process.to_vec() };
        let labels = [(keys::PROCESS, process), (keys::PID, &pid), (b"heap", &site.heap)];
        let labels = emit.labels([(RootStyle::Thread, &root[..])], labels)?;
        namer.name(site.stack, emit)?;
        drop_allocator(&mut namer.stack, Some);
        namer.set_stack(emit);
        for (metric, figure) in metrics.into_iter().zip(figures).filter(|&(_, figure)| figure > 0) {
            let sample = |metric| Sample { labels, ..Sample::new(metric, Tally::of(figure.into())) };
            metric.map_or(Ok(()), |metric| emit.sample(sample(metric)))?;
        }
    }
    if !metrics.into_iter().flatten().any(DeclaredMetric::is_chosen) {
        return Ok(());
    }
    if let Some(processes) = numbered("pid", profiles.unfinished_heaps.iter().copied()) {
        let note = format!("heapprofd could not follow {processes} to the end of the recording");
        emit.log.note_at(Position::Whole, note);
    }
    note_unknown_stacks(profiles.heap_rows_of_unknown_stacks, emit)
}

fn note_unknown_stacks(count: u64, emit: &mut Emitter<'_>) -> Result<()> {
    let describe = || format!("the trace lacks the stacks of {}", counted(count, "sample"));
    if count == 0 { Ok(()) } else { emit.log.problems(Position::Whole, count, "kept without frames", describe) }
}
