//! Plays a recording's records in time order: follows its threads and mappings, and reports its samples.

use ahash::HashMap;
use byteorder::LittleEndian;
use indexmap::IndexMap;
use linux_perf_data::linux_perf_event_reader::constants::PERF_RECORD_MISC_FORK_EXEC;
use linux_perf_data::linux_perf_event_reader::{
    AttrFlags, ClockId, CommOrExecRecord, CommonData, CpuMode, ForkOrExitRecord, PerfClock, RecordType,
    get_record_timestamp,
};
use linux_perf_data::{Feature, UserRecordType};

use super::events::RawSample;
use super::header::{Metadata, read_build_id};
use super::losses::Losses;
use super::mappings::{KernelFunction, MappingRecord, kernel_space};
use super::naming::StackNamer;
use super::records::Record;
use super::stacks::{Context, StackWalker, deferred_cookie};
use super::tasks::{JitCode, Process, Tasks};
use super::{damaged, unsupported};
use crate::io::limits::TABLE_ENTRIES;
use crate::io::{Error, Position, Result};
use crate::native::{AddressSpace, Containers, Modules};
use crate::profile::{Nanos, Sample, Tally};
use crate::read::common::bytes::{Fields, until_nul};
use crate::read::emit::Emitter;
use crate::transform::InputFact;

/// These record types are newer than linux-perf-data's list. They are the kernel's last and perf's own last.
const CALLCHAIN_DEFERRED: RecordType = RecordType(22);
const SCHEDSTAT_DOMAIN: u32 = 86;
const FIRST_USER_RECORD: u32 = 64;
/// This flag marks samples that a BPF filter dropped on purpose.
const MISC_LOST_TO_BPF: u16 = 1 << 15;
const UPDATE_OF_NAME: u64 = 2;

/// A sample whose user frames are still to come.
struct Deferred {
    cookie: u64,
    misc: u16,
    body: Vec<u8>,
    offset: u64,
}

pub struct Playback<'s> {
    metadata: Metadata,
    modules: Modules<'s>,
    kernel: AddressSpace,
    tasks: Tasks,
    walker: StackWalker<'s>,
    containers: Containers,
    namer: StackNamer,
    losses: Losses,
    /// The key is a thread id.
    deferred: IndexMap<i32, Vec<Deferred>>,
    /// The last totals of the counters that samples carry, by id and thread.
    totals: HashMap<(u64, i32), u64>,
    /// The samples of the current record, one for each metric.
    samples: Vec<Sample>,
    has_had_sample: bool,
}

fn too_short() -> Error {
    damaged("a record is too short for its fields")
}

impl<'s> Playback<'s> {
    pub fn new(metadata: Metadata, mut modules: Modules<'s>, emit: &Emitter<'_>) -> Result<Playback<'s>> {
        Ok(Playback {
            metadata,
            kernel: kernel_space(&mut modules)?,
            modules,
            tasks: Tasks::default(),
            walker: StackWalker::default(),
            containers: Containers::default(),
            namer: StackNamer::new(emit),
            losses: Losses::default(),
            deferred: IndexMap::new(),
            totals: HashMap::default(),
            samples: Vec::new(),
            has_had_sample: false,
        })
    }

    /// Returns `None` for a record that has no time, and so takes effect at once.
    #[inline]
    pub fn time_of(&self, record: Record<'_>) -> Option<u64> {
        let event = &self.metadata.events.list[self.metadata.events.of(record)?];
        let time = get_record_timestamp::<LittleEndian>(record.kind, record.body.into(), &event.parse_info);
        time.filter(|&time| time != 0 && time != u64::MAX)
    }

    #[inline]
    pub fn play(&mut self, record: Record<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        let played = match record.kind {
            RecordType::SAMPLE => self.play_sample(record, None, emit),
            CALLCHAIN_DEFERRED => self.play_deferred_chain(record, emit),
            RecordType(1..=21) => self.play_change(record, emit),
            RecordType(FIRST_USER_RECORD..=SCHEDSTAT_DOMAIN) => self.play_description(record),
            RecordType(other) => {
                let describe = || format!("a record of a kind that is not known ({other})");
                emit.log.problems(Position::Byte(record.offset), 1, "skipped", describe)
            }
        };
        played.map_err(|error| error.at(Position::Byte(record.offset)))
    }

    /// Plays a side-band record, in which the kernel reports a change to a thread or a mapping.
    fn play_change(&mut self, record: Record<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        let mut fields = Fields(record.body);
        match record.kind {
            RecordType::MMAP | RecordType::MMAP2 => {
                self.map(&MappingRecord::parse(record).ok_or_else(too_short)?, emit)?
            }
            RecordType::KSYMBOL => {
                let function = KernelFunction::parse(record.body).ok_or_else(too_short)?;
                function.add_to_kernel(&mut self.kernel, &mut self.modules)?;
            }
            RecordType::COMM => {
                let named = CommOrExecRecord::parse::<LittleEndian>(record.body.into(), record.misc);
                let named = named.map_err(|_| too_short())?;
                self.release_deferred(named.tid, None, emit)?;
                let thread = self.tasks.thread(named.pid, named.tid)?;
                thread.rename(&named.name.as_slice());
                if named.is_execve {
                    thread.process.borrow_mut().begin_exec();
                }
            }
            RecordType::FORK | RecordType::EXIT => {
                let task = ForkOrExitRecord::parse::<LittleEndian>(record.body.into()).map_err(|_| too_short())?;
                self.release_deferred(task.tid, None, emit)?;
                if record.kind == RecordType::EXIT {
                    self.tasks.end(task.tid);
                } else {
                    let inherits = record.misc & PERF_RECORD_MISC_FORK_EXEC == 0;
                    self.tasks.fork(&task, inherits)?;
                }
            }
            RecordType::THROTTLE => self.losses.throttles += 1,
            RecordType::LOST => {
                let (_id, count) = fields.u64().zip(fields.u64()).ok_or_else(too_short)?;
                self.losses.lost_records = self.losses.lost_records.saturating_add(count);
            }
            RecordType::LOST_SAMPLES if record.misc & MISC_LOST_TO_BPF == 0 => {
                self.losses.lost_samples = self.losses.lost_samples.saturating_add(fields.u64().ok_or_else(too_short)?);
            }
            _ => return Ok(()),
        }
        Ok(())
    }

    fn map(&mut self, mapping: &MappingRecord<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        match mapping.mode {
            CpuMode::Kernel => mapping.add_to_kernel(&mut self.kernel, &mut self.modules),
            CpuMode::GuestKernel | CpuMode::GuestUser => Ok(()),
            _ => {
                let process = &mut *self.tasks.thread(mapping.pid, mapping.tid)?.process.borrow_mut();
                if !process.has_been_looked_up && self.modules.is_local() {
                    process.has_been_looked_up = true;
                    process.container = self.containers.of(mapping.pid).or(process.container.take());
                }
                if let Some(dump) = mapping.jit_dump(process).filter(|_| process.jit_code.is_none()) {
                    let is_monotonic = self
                        .metadata
                        .events
                        .list
                        .iter()
                        .any(|event| matches!(event.attributes.clock, PerfClock::ClockId(ClockId::Monotonic)));
                    process.jit_code = JitCode::open(&dump, is_monotonic, &mut self.modules, emit.log)?;
                }
                mapping.add_to_process(process, &mut self.modules)
            }
        }
    }

    /// Plays one of perf's own records. In a pipe, they say what a file has in its header.
    fn play_description(&mut self, record: Record<'_>) -> Result<()> {
        let mut fields = Fields(record.body);
        let events = &mut self.metadata.events;
        match UserRecordType::try_from(record.kind) {
            Some(UserRecordType::PERF_HEADER_ATTR) => {
                let (_kind, size) = fields.u32().zip(fields.u32()).ok_or_else(too_short)?;
                let (description, ids) = record.body.split_at_checked(size as usize).ok_or_else(too_short)?;
                events.add(description, ids)
            }
            Some(UserRecordType::PERF_HEADER_FEATURE) => {
                let feature = Feature(fields.u64().ok_or_else(too_short)? as u32);
                self.metadata.read_feature(feature, fields.0, &mut self.modules.provenance)
            }
            Some(UserRecordType::PERF_HEADER_BUILD_ID) => {
                read_build_id(record, &mut self.modules.provenance).ok_or_else(too_short)
            }
            Some(UserRecordType::PERF_EVENT_UPDATE) => {
                let (what, id) = fields.u64().zip(fields.u64()).ok_or_else(too_short)?;
                if let Some(index) = events.with_id(id).filter(|_| what == UPDATE_OF_NAME) {
                    events.set_name(index, until_nul(fields.0));
                }
                Ok(())
            }
            Some(UserRecordType::PERF_AUXTRACE_INFO | UserRecordType::PERF_AUXTRACE) => {
                Err(unsupported("a hardware trace (Intel PT, Arm SPE or CoreSight)"))
            }
            _ => Ok(()),
        }
    }

    fn play_deferred_chain(&mut self, record: Record<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        let mut fields = Fields(record.body);
        let (cookie, count) = fields.u64().zip(fields.u64()).ok_or_else(too_short)?;
        let chain = fields.words(count).ok_or_else(too_short)?;
        let event = self.metadata.events.list.get(self.metadata.events.of(record).unwrap_or(0));
        let task = event.and_then(|event| CommonData::parse_nonsample(record.body.into(), &event.parse_info).ok());
        self.release_deferred(task.and_then(|task| task.tid).ok_or_else(too_short)?, Some((cookie, chain)), emit)
    }

    /// Reports a thread's deferred samples. `rest` is a cookie and its user frames. Samples with another cookie will
    /// never get theirs.
    fn release_deferred(&mut self, tid: i32, rest: Option<(u64, &[[u8; 8]])>, emit: &mut Emitter<'_>) -> Result<()> {
        for Deferred { cookie, misc, body, offset } in self.deferred.swap_remove(&tid).unwrap_or_default() {
            let chain = rest.filter(|&(its, _)| its == cookie).map_or(&[][..], |(_, chain)| chain);
            self.play_sample(
                Record { kind: RecordType::SAMPLE, misc, body: &body, offset, is_mapped: false },
                Some(chain),
                emit,
            )?;
        }
        Ok(())
    }

    #[inline]
    fn play_sample(&mut self, record: Record<'_>, rest: Option<&[[u8; 8]]>, emit: &mut Emitter<'_>) -> Result<()> {
        let event = self.metadata.events.of(record).ok_or_else(|| damaged("a sample is of no recorded event"))?;
        let layout = self.metadata.events.list[event].layout;
        let sample = layout.parse(record.body).ok_or_else(too_short)?;
        let (pid, tid) = sample.task.unwrap_or((-1, -1));
        let time = sample.time.map(|time| Nanos::new(time.into()));
        if !self.has_had_sample {
            self.has_had_sample = true;
            emit.has_records = true;
            if let Some(time) = time {
                emit.declare(InputFact::StartsAt(time));
            }
        }
        if let (Some(cookie), None) = (deferred_cookie(&sample), rest) {
            let deferred = Deferred { cookie, misc: record.misc, body: record.body.to_vec(), offset: record.offset };
            return TABLE_ENTRIES.push(self.deferred.entry(tid).or_default(), deferred);
        }
        self.weigh(event, &sample, emit)?;
        if self.samples.is_empty() {
            return Ok(());
        }
        if !self.namer.is_holding() && emit.forget_ids_if_large() {
            self.namer.forget_ids();
            self.tasks.forget_ids();
        }
        let thread = self.tasks.thread(pid, tid)?;
        let labels = thread.labels(sample.cpu, emit)?;
        let mode = CpuMode::from_misc(record.misc);
        let Process { space: process, jit_code, .. } = &mut *thread.process.borrow_mut();
        if let Some(jit_code) = jit_code {
            jit_code.catch_up(sample.time.unwrap_or(u64::MAX), process);
        }
        if mode == CpuMode::User {
            process.end_exec();
        }
        let truncation = self.walker.walk(&mut Context {
            sample: &sample,
            layout: &layout,
            mode,
            deferred_chain: rest.unwrap_or_default(),
            architecture: &self.metadata.architecture,
            process,
            kernel: &mut self.kernel,
            modules: &mut self.modules,
        })?;
        self.losses.count_sample(truncation);
        for sample in &mut self.samples {
            sample.labels = labels;
            sample.time = time;
        }
        self.namer.show_inlined(emit.needs.inlined.unwrap_or(layout.has_stack_copy()));
        self.namer.report(&self.walker.locations, &self.samples, &mut self.modules, emit)
    }

    /// Makes a sample for each metric that is needed. One that carries counters weighs what they have grown by.
    #[inline]
    fn weigh(&mut self, event: usize, sample: &RawSample<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        self.samples.clear();
        let weighing = |metric, weight: u64| Sample::new(metric, Tally::sampled(weight.into(), 1));
        let events = &mut self.metadata.events;
        let layout = events.list[event].layout;
        let is_by_thread = events.list[event].attributes.flags.contains(AttrFlags::INHERIT);
        let mut counters = layout.counters(sample).peekable();
        if counters.peek().is_none() {
            self.samples.push(weighing(events.list[event].metric(emit)?, events.list[event].weight(sample.period)));
        }
        for (id, total) in counters {
            let tid = sample.task.filter(|_| is_by_thread).map_or(0, |(_, tid)| tid);
            let before = TABLE_ENTRIES.reserve_entry(&mut self.totals)?.insert((id, tid), total).unwrap_or(0);
            if let Some(event) = events.with_id(id).filter(|_| total > before).map(|index| &mut events.list[index]) {
                self.samples.push(weighing(event.metric(emit)?, event.weight(Some(total - before))));
            }
        }
        self.samples.retain(|sample| sample.metric.is_needed());
        Ok(())
    }

    /// Reports the samples that have been held back.
    pub fn flush(&mut self, emit: &mut Emitter<'_>) -> Result<()> {
        self.namer.flush(&mut self.modules, emit)
    }

    pub fn finish(mut self, emit: &mut Emitter<'_>) -> Result<()> {
        while let Some((&tid, _)) = self.deferred.last() {
            self.release_deferred(tid, None, emit)?;
        }
        if !self.has_had_sample && emit.log.first_problem().is_none() {
            return Err(Error::failed("the recording has no samples; record for longer, or at a higher rate (-F)"));
        }
        self.losses.report(emit.log);
        self.namer.finish(&mut self.modules, emit)
    }
}
