//! Plays a recording's records in time order: follows its threads and mappings, and reports its samples.

use ahash::HashMap;
use byteorder::LittleEndian;
use indexmap::IndexMap;
use linux_perf_data::linux_perf_event_reader::constants::{
    PERF_RECORD_MISC_FORK_EXEC, PERF_RECORD_MISC_SWITCH_OUT, PERF_RECORD_MISC_SWITCH_OUT_PREEMPT,
};
use linux_perf_data::linux_perf_event_reader::{
    AttrFlags, ClockId, CommOrExecRecord, CpuMode, ForkOrExitRecord, PerfClock, RecordType,
};
use linux_perf_data::{Feature, UserRecordType};

use super::events::RawSample;
use super::header::{Metadata, read_build_id};
use super::losses::Losses;
use super::mappings::{KernelFunction, MappingRecord, kernel_space};
use super::naming::StackNamer;
use super::records::Record;
use super::sample_id::{FIRST_USER_RECORD, IdField, split_task};
use super::stacks::{Context, StackWalker, deferred_cookie};
use super::tasks::{JitCode, Process, Tasks};
use super::{damaged, unsupported};
use crate::io::limits::TABLE_ENTRIES;
use crate::io::{Error, Position, Result};
use crate::native::{AddressSpace, Containers, Modules};
use crate::profile::{LabelSetId, NodeId};
use crate::read::common::bytes::{Fields, until_nul};
use crate::read::emit::Emitter;
use crate::read::formats::perf::event::EventKind;
use crate::read::formats::perf::sample::{PerfEvent, PerfSample, SideRecord, Tid, Timestamp};

/// These record types are newer than linux-perf-data's list. They are the kernel's last and perf's own last.
const CALLCHAIN_DEFERRED: RecordType = RecordType(22);
const SCHEDSTAT_DOMAIN: u32 = 86;
/// This flag marks samples that a BPF filter dropped on purpose.
const MISC_LOST_TO_BPF: u16 = 1 << 15;
const UPDATE_OF_NAME: u64 = 2;

/// A sample whose user frames are still to come, or a later switch of its thread.
enum Deferred {
    Sample { cookie: u64, misc: u16, body: Vec<u8>, offset: u64 },
    Switch(SideRecord),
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
    samples: Vec<PerfSample>,
    has_had_sample: bool,
}

fn too_short() -> Error {
    damaged("a record is too short for its fields")
}

impl<'s> Playback<'s> {
    pub fn new(metadata: Metadata, mut modules: Modules<'s>, emit: &mut Emitter<'_>) -> Result<Playback<'s>> {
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
        let time = self.metadata.events.id_layout(record)?.read(IdField::Time, record);
        time.filter(|&time| time != 0 && time != u64::MAX)
    }

    #[inline]
    pub fn play(&mut self, record: Record<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        let played = match record.kind {
            RecordType::SAMPLE => match self.known_switch(record) {
                Some((tid, time, stack)) => self.namer.reporter.stack_at_switch(tid, time, stack),
                None => self.play_sample(record, None, emit),
            },
            CALLCHAIN_DEFERRED => self.play_deferred_chain(record, emit),
            RecordType::SWITCH | RecordType::SWITCH_CPU_WIDE => self.play_switch(record, emit),
            RecordType(1..=21) => self.play_change(record, emit),
            RecordType(FIRST_USER_RECORD..=SCHEDSTAT_DOMAIN) => self.play_description(record),
            RecordType(other) => {
                let describe = || format!("a record of a kind that is not known ({other})");
                emit.log.problems(Position::Byte(record.offset), 1, "skipped", describe)
            }
        };
        played.map_err(|error| error.at(Position::Byte(record.offset)))
    }

    /// Returns the thread, time and stack of a sample that serves only to say where a wait began, if its call chain has been
    /// named before. A busy program has millions of those, and so they are not parsed in full.
    #[inline(always)]
    fn known_switch(&mut self, record: Record<'_>) -> Option<(Tid, Timestamp, NodeId)> {
        if !self.namer.reporter.measures_waits() {
            return None;
        }
        let event = &self.metadata.events.list[self.metadata.events.of(record)?];
        let chain = event.chain_of_bare_switch(record.body)?;
        let (pid, tid) = split_task(event.ids.read(IdField::Task, record)?);
        let time = event.ids.read(IdField::Time, record)?;
        let stack = self.namer.count_known_wait(pid, chain)?;
        self.losses.count_sample(None);
        Some((tid, time, stack))
    }

    /// The record is in the name of the thread that leaves the CPU, or of the one that gets it.
    #[inline]
    fn play_switch(&mut self, record: Record<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        self.namer.reporter.switches.has_records = true;
        if !self.namer.reporter.measures_waits() {
            return Ok(());
        }
        let Some(ids) = self.metadata.events.id_layout(record) else { return Ok(()) };
        let Some((task, time)) = ids.read(IdField::Task, record).zip(ids.read(IdField::Time, record)) else {
            return Ok(());
        };
        let (pid, tid) = split_task(task);
        let switch = if record.misc & PERF_RECORD_MISC_SWITCH_OUT == 0 {
            SideRecord::SwitchIn { tid, time }
        } else {
            let cpu = if emit.needs.labels { ids.read(IdField::Cpu, record).map(|cpu| cpu as u32) } else { None };
            let labels = self.tasks.thread(pid, tid)?.labels(cpu, emit)?;
            SideRecord::SwitchOut {
                tid,
                time,
                labels,
                is_preempted: record.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT != 0,
            }
        };
        // A deferred call chain comes only when its thread returns to user space, so the switch must wait for it.
        if !self.deferred.is_empty()
            && let Some(deferred) = self.deferred.get_mut(&tid)
        {
            return TABLE_ENTRIES.push(deferred, Deferred::Switch(switch));
        }
        self.report_side_record(switch, emit)
    }

    #[inline(always)]
    fn report_side_record(&mut self, record: SideRecord, emit: &mut Emitter<'_>) -> Result<()> {
        if !self.namer.reporter.measures_waits() {
            return Ok(());
        }
        self.namer.report_side_record(record, &mut self.modules, emit)
    }

    /// Plays a side-band record, in which the kernel reports a change to a thread or a mapping.
    fn play_change(&mut self, record: Record<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        let mut fields = Fields(record.body);
        self.namer.forget_chains();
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
                    self.report_side_record(SideRecord::Exit { tid: task.tid }, emit)?;
                } else {
                    let inherits = record.misc & PERF_RECORD_MISC_FORK_EXEC == 0;
                    self.tasks.fork(&task, inherits)?;
                    self.report_side_record(SideRecord::Fork { tid: task.tid }, emit)?;
                }
            }
            RecordType::THROTTLE => self.losses.throttles += 1,
            RecordType::LOST => {
                let (_id, count) = fields.u64().zip(fields.u64()).ok_or_else(too_short)?;
                self.losses.lost_records = self.losses.lost_records.saturating_add(count);
                self.report_side_record(SideRecord::Lost, emit)?;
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
            Some(UserRecordType::PERF_HEADER_TRACING_DATA) => {
                self.metadata.read_feature(Feature::TRACING_DATA, record.body, &mut self.modules.provenance)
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
        let task = self.metadata.events.id_layout(record).and_then(|ids| ids.read(IdField::Task, record));
        self.release_deferred(split_task(task.ok_or_else(too_short)?).1, Some((cookie, chain)), emit)
    }

    /// Reports a thread's deferred samples. `rest` is a cookie and its user frames. Samples with another cookie will
    /// never get theirs.
    fn release_deferred(&mut self, tid: i32, rest: Option<(u64, &[[u8; 8]])>, emit: &mut Emitter<'_>) -> Result<()> {
        for deferred in self.deferred.swap_remove(&tid).unwrap_or_default() {
            match deferred {
                Deferred::Sample { cookie, misc, body, offset } => {
                    let chain = rest.filter(|&(its, _)| its == cookie).map_or(&[][..], |(_, chain)| chain);
                    let record = Record { kind: RecordType::SAMPLE, misc, body: &body, offset, is_mapped: false };
                    self.play_sample(record, Some(chain), emit)?;
                }
                Deferred::Switch(switch) => self.report_side_record(switch, emit)?,
            }
        }
        Ok(())
    }

    /// Tells the reporter what the events can say about waits. In a pipe, all have been described by the first sample.
    #[cold]
    fn begin_samples(&mut self, emit: &mut Emitter<'_>) -> Result<()> {
        self.has_had_sample = true;
        emit.has_records = true;
        let events = &self.metadata.events;
        self.namer.reporter.expect(events.record_switches(), events.kinds())
    }

    #[inline]
    fn play_sample(&mut self, record: Record<'_>, rest: Option<&[[u8; 8]]>, emit: &mut Emitter<'_>) -> Result<()> {
        let index = self.metadata.events.of(record).ok_or_else(|| damaged("a sample is of no recorded event"))?;
        if !self.has_had_sample {
            self.begin_samples(emit)?;
        }
        let mut layout = self.metadata.events.list[index].layout;
        let mut sample = layout.parse(record.body).ok_or_else(too_short)?;
        if !sample.raw.is_empty() && self.metadata.events.list[index].declared(emit)?.kind == EventKind::OffCpuTime {
            sample = sample.unpack_off_cpu().ok_or_else(too_short)?;
            layout = layout.of_unpacked();
        }
        let (pid, tid) = sample.task.unwrap_or((-1, -1));
        let time = sample.time;
        self.namer.reporter.start_at(time, emit);
        if let (Some(cookie), None) = (deferred_cookie(&sample), rest) {
            let deferred =
                Deferred::Sample { cookie, misc: record.misc, body: record.body.to_vec(), offset: record.offset };
            return TABLE_ENTRIES.push(self.deferred.entry(tid).or_default(), deferred);
        }
        self.weigh(index, &sample, emit)?;
        if self.samples.is_empty() {
            return time.map_or(Ok(()), |time| self.report_side_record(SideRecord::Running { tid, time }, emit));
        }
        if !self.namer.is_holding() && emit.forget_ids_if_large() {
            self.namer.forget_ids();
            self.tasks.forget_ids();
        }
        let thread = self.tasks.thread(pid, tid)?;
        let labels = thread.labels(sample.cpu, emit)?;
        self.samples.iter_mut().for_each(|sample| sample.labels = labels);
        let mode = CpuMode::from_misc(record.misc);
        let Process { space: process, jit_code, .. } = &mut *thread.process.borrow_mut();
        if let Some(jit_code) = jit_code {
            jit_code.catch_up(sample.time.unwrap_or(u64::MAX), process);
        }
        if mode == CpuMode::User {
            process.end_exec();
        }
        // Threads wait in few places, so the call chains of switches repeat. Those of other samples seldom do.
        let is_at_switch = matches!(self.samples[0].event.kind, EventKind::ContextSwitch | EventKind::SchedSwitch);
        let chain_is_whole_stack = sample.has_only_chain() && rest.is_none() && jit_code.is_none();
        let chain = (is_at_switch && chain_is_whole_stack).then(|| self.namer.fingerprint(pid, sample.chain));
        if self.namer.report_if_known(chain, &self.samples, emit)? {
            self.losses.count_sample(None);
            return Ok(());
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
        self.namer.expect_stack(layout.has_stack_copy(), emit);
        self.namer.report(&self.walker.locations, chain, &self.samples, &mut self.modules, emit)
    }

    /// Makes a sample for each metric that is needed. One that carries counters weighs what they have grown by.
    #[inline]
    fn weigh(&mut self, index: usize, sample: &RawSample<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        self.samples.clear();
        let Metadata { events, sched_switch, .. } = &mut self.metadata;
        let tid = sample.task.map_or(-1, |(_, tid)| tid);
        let sample_of = |event: PerfEvent, period: u64| PerfSample {
            event,
            period: period.into(),
            labels: LabelSetId::default(),
            time: sample.time,
            tid,
            sched_switch: if event.kind == EventKind::SchedSwitch { sched_switch.parse(sample.raw) } else { None },
        };
        let leader = &mut events.list[index];
        let layout = leader.layout;
        if !layout.has_counters(sample) {
            let event = leader.declared(emit)?;
            if self.namer.reporter.needs_stack(event) {
                self.samples.push(sample_of(event, leader.weight(sample.period)));
            }
            return Ok(());
        }
        let counted_tid = if leader.attributes.flags.contains(AttrFlags::INHERIT) { tid } else { 0 };
        for (id, total) in layout.counters(sample) {
            let before = TABLE_ENTRIES.reserve_entry(&mut self.totals)?.insert((id, counted_tid), total).unwrap_or(0);
            let Some(member) = events.with_id(id).filter(|_| total > before) else { continue };
            let mut event = events.list[member].declared(emit)?;
            // Only the group's leader caused the sample. A count of switches that is read with it is not a switch.
            if member != index {
                event.kind = EventKind::Incidental;
            }
            self.samples.push(sample_of(event, events.list[member].weight(Some(total - before))));
        }
        self.samples.retain(|sample| self.namer.reporter.needs_stack(sample.event));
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
        self.losses.report(emit.log);
        self.namer.finish(&mut self.modules, emit)?;
        if !emit.has_records && emit.log.first_problem().is_none() {
            return Err(Error::failed("the recording has no samples; record for longer, or at a higher rate (-F)"));
        }
        Ok(())
    }
}
