//! The events that were recorded, and the layout of each one's samples.
//!
//! A sample's fields come in the order that `perf_event_open(2)` gives. They are parsed here, since linux-perf-data's
//! own parser misreads the counters that some samples carry, and drops their branch stacks.

use ahash::HashMap;
use byteorder::LittleEndian;
use linux_perf_data::linux_perf_event_reader::constants::*;
use linux_perf_data::linux_perf_event_reader::{AttrFlags, PerfEventAttr, SamplingPolicy};

use super::records::Record;
use super::sample_id::{IN_SAMPLE, IdField, IdLayout, split_task};
use super::{damaged, unsupported};
use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::native::{Cpu, Registers};
use crate::read::common::bytes::Fields;
use crate::read::emit::Emitter;
use crate::read::formats::perf::event::EventKind;
use crate::read::formats::perf::sample::PerfEvent;

/// The generic events in the order of their numbers, for a recording that has lost its events' names.
const HARDWARE_EVENTS: [&str; 6] =
    ["cycles", "instructions", "cache-references", "cache-misses", "branches", "branch-misses"];
const SOFTWARE_EVENTS: [&str; 7] =
    ["cpu-clock", "task-clock", "page-faults", "context-switches", "cpu-migrations", "minor-faults", "major-faults"];

pub struct Event {
    pub attributes: PerfEventAttr,
    pub ids: IdLayout,
    pub layout: SampleLayout,
    name: Vec<u8>,
    /// The event is declared as a metric at its first sample.
    declared: Option<PerfEvent>,
    /// The offset of the call chain in each sample, if the event is `context-switches`, its own metric is not needed and
    /// its samples have nothing but that chain for their stacks.
    bare_switch_chain: Option<usize>,
}

impl Event {
    /// Returns a sample's weight, given the period that it states.
    #[inline]
    pub fn weight(&self, stated: Option<u64>) -> u64 {
        match (stated, self.attributes.sampling_policy) {
            _ if self.layout.is_tracepoint => 1,
            (Some(period), _) => period,
            (None, SamplingPolicy::Period(period)) => period.get(),
            (None, _) => 1,
        }
    }

    #[inline]
    pub fn declared(&mut self, emit: &mut Emitter<'_>) -> Result<PerfEvent> {
        match self.declared {
            Some(event) => Ok(event),
            None => self.declare(emit),
        }
    }

    #[cold]
    fn declare(&mut self, emit: &mut Emitter<'_>) -> Result<PerfEvent> {
        let event = PerfEvent::declare(&self.name, !self.layout.is_tracepoint, emit)?;
        if event.kind == EventKind::ContextSwitch && !event.metric.is_needed() {
            self.bare_switch_chain = self.layout.offset_of_only_chain();
        }
        Ok(*self.declared.insert(event))
    }

    /// Returns a sample's call chain, if all that the sample can tell is where a thread left its CPU.
    #[inline(always)]
    pub fn chain_of_bare_switch<'a>(&self, body: &'a [u8]) -> Option<&'a [[u8; 8]]> {
        let mut fields = Fields(body.get(self.bare_switch_chain?..)?);
        fields.u64().and_then(|count| fields.words(count))
    }
}

#[derive(Default)]
pub struct Events {
    pub list: Vec<Event>,
    /// An event has an id for each CPU or thread.
    by_id: HashMap<u64, usize>,
    id_layouts_differ: bool,
}

impl Events {
    pub fn add(&mut self, description: &[u8], ids: &[u8]) -> Result<()> {
        let unknown = || damaged("an event is of no known kind");
        let (attributes, _) = PerfEventAttr::parse::<_, LittleEndian>(description).map_err(|_| unknown())?;
        let layout = SampleLayout::new(description)?;
        let id_layout = IdLayout::new(layout.fields, attributes.flags.contains(AttrFlags::SAMPLE_ID_ALL));
        self.id_layouts_differ |= self.list.first().is_some_and(|first| first.ids != id_layout);
        let name = plain_name(description).ok_or_else(unknown)?;
        for &id in ids.as_chunks().0 {
            TABLE_ENTRIES.reserve_entry(&mut self.by_id)?.insert(u64::from_le_bytes(id), self.list.len());
        }
        let event =
            Event { attributes, ids: id_layout, layout, name: name.into(), declared: None, bare_switch_chain: None };
        TABLE_ENTRIES.push(&mut self.list, event)
    }

    pub fn set_name(&mut self, index: usize, name: &[u8]) {
        if let Some(event) = self.list.get_mut(index).filter(|_| !name.is_empty()) {
            event.name = name.to_vec();
        }
    }

    /// Whether any event makes the kernel write switch records.
    pub fn record_switches(&self) -> bool {
        self.list.iter().any(|event| event.attributes.flags.contains(AttrFlags::CONTEXT_SWITCH))
    }

    /// Returns the kind of each event, whether or not it has had a sample.
    pub fn kinds(&self) -> impl Iterator<Item = EventKind> {
        self.list.iter().map(|event| EventKind::of(&event.name, !event.layout.is_tracepoint))
    }

    pub fn with_id(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    /// Returns where a record has its thread, time and CPU. That is seldom worth a look-up of its event.
    #[inline]
    pub fn id_layout(&self, record: Record<'_>) -> Option<&IdLayout> {
        let index = if self.id_layouts_differ { self.of(record)? } else { 0 };
        Some(&self.list.get(index)?.ids)
    }

    /// Returns the index of the event that a record belongs to. All events keep their ids at the same place in a
    /// record.
    #[inline]
    pub fn of(&self, record: Record<'_>) -> Option<usize> {
        let first = self.list.first()?;
        if self.list.len() == 1 {
            return Some(0);
        }
        match first.ids.read(IdField::Event, record) {
            // The records that perf synthesizes at the start have no id.
            None | Some(0) => Some(0),
            Some(id) => self.with_id(id),
        }
    }
}

fn plain_name(description: &[u8]) -> Option<String> {
    let mut fields = Fields(description);
    let kind = fields.u32()?;
    let _size = fields.u32()?;
    let config = fields.u64()?;
    let known = match kind {
        0 => HARDWARE_EVENTS.get(config as u32 as usize),
        1 => SOFTWARE_EVENTS.get(config as usize),
        _ => None,
    };
    Some(known.map_or_else(|| format!("event-{kind}-{config:#x}"), |name| name.to_string()))
}

/// These flags are newer than linux-perf-data's list.
const FORMAT_LOST: u64 = 1 << 4;
const BRANCH_COUNTERS: u64 = 1 << 19;
const SAMPLE_BUILD_ID_OFFSETS: u64 = 3 << 25;
const KNOWN_SAMPLE_FIELDS: u64 = (1 << 25) - 1;

/// The register masks of `--call-graph dwarf`. They identify the architecture where a recording does not state it.
const X86_REGISTERS: u64 = 0xff_0fff;
const ARM_REGISTERS: u64 = (1 << 33) - 1;
const ARM_VECTOR_LENGTH: u64 = 1 << 46;
/// DWARF's numbers for perf's first x86 registers: ax, bx, cx, dx, si, di, bp, sp and ip.
const X86_NUMBERS: [u16; 9] = [0, 3, 2, 1, 4, 5, 6, 7, 16];

#[derive(Clone, Copy)]
pub struct SampleLayout {
    /// `perf script` prints neither the period nor the address of a tracepoint's sample.
    pub is_tracepoint: bool,
    fields: u64,
    counters: u64,
    branches: u64,
    registers: u64,
}

#[derive(Clone, Copy, Default)]
pub struct RawSample<'a> {
    pub address: Option<u64>,
    /// The process id and the thread id.
    pub task: Option<(i32, i32)>,
    pub time: Option<u64>,
    pub cpu: Option<u32>,
    pub period: Option<u64>,
    /// For each event of a group that is sampled together: its total so far, its id, and perhaps more.
    counters: &'a [[u8; 8]],
    pub chain: &'a [[u8; 8]],
    /// The fields of a tracepoint, or the output of a BPF program.
    pub raw: &'a [u8],
    /// Under `--call-graph lbr`, each call has three words: its source, its target and its flags.
    calls: &'a [[u8; 8]],
    /// This says whether user space runs 32-bit or 64-bit code. It is 0 in a kernel thread.
    pub abi: u64,
    registers: &'a [[u8; 8]],
    pub stack: &'a [u8],
    /// The copy of the stack has the full size that was asked for, so the real stack may be longer.
    pub is_stack_full: bool,
}

impl SampleLayout {
    /// `description` is a `perf_event_attr`, whose later fields older kernels lack.
    pub fn new(description: &[u8]) -> Result<SampleLayout> {
        let word = |offset: usize| description.get(offset..).and_then(|rest| Fields(rest).u64()).unwrap_or(0);
        let is_tracepoint = word(0) as u32 == PERF_TYPE_TRACEPOINT;
        let layout = SampleLayout {
            is_tracepoint,
            fields: word(24),
            counters: word(32),
            branches: word(72),
            registers: word(80),
        };
        match layout.fields & !KNOWN_SAMPLE_FIELDS {
            0 => Ok(layout),
            newer if newer & SAMPLE_BUILD_ID_OFFSETS != 0 => Err(unsupported("samples with build ids for addresses")),
            newer => Err(unsupported(&format!("samples with fields of a newer kernel ({newer:#x})"))),
        }
    }

    fn has(&self, field: u64) -> bool {
        self.fields & field != 0
    }

    /// Returns the layout of a sample that `RawSample::unpack_off_cpu` has made.
    pub fn of_unpacked(self) -> SampleLayout {
        SampleLayout { fields: PERF_SAMPLE_CALLCHAIN, ..self }
    }

    pub fn has_stack_copy(&self) -> bool {
        self.has(PERF_SAMPLE_STACK_USER) && self.has(PERF_SAMPLE_REGS_USER)
    }

    pub fn has_call_graph(&self) -> bool {
        self.has(PERF_SAMPLE_CALLCHAIN)
    }

    /// Returns where the samples have their call chain, unless they have other fields that bear on their stack or weight.
    fn offset_of_only_chain(&self) -> Option<usize> {
        const OTHERS: u64 = PERF_SAMPLE_READ | PERF_SAMPLE_RAW | PERF_SAMPLE_BRANCH_STACK | PERF_SAMPLE_REGS_USER;
        let words = IN_SAMPLE.into_iter().chain([PERF_SAMPLE_PERIOD]).filter(|&field| self.has(field)).count();
        (self.has_call_graph() && !self.has(OTHERS)).then_some(8 * words)
    }

    pub fn cpu_by_registers(&self) -> Option<Cpu> {
        match self.registers & !ARM_VECTOR_LENGTH {
            X86_REGISTERS => Some(Cpu::X86_64),
            ARM_REGISTERS => Some(Cpu::Aarch64),
            _ => None,
        }
    }

    /// Returns `None` if the record is too short.
    #[inline]
    pub fn parse<'a>(&self, body: &'a [u8]) -> Option<RawSample<'a>> {
        let mut fields = Fields(body);
        let mut next = |field: u64| if self.has(field) { fields.u64().map(Some) } else { Some(None) };
        next(PERF_SAMPLE_IDENTIFIER)?;
        let address = next(PERF_SAMPLE_IP)?;
        let task = next(PERF_SAMPLE_TID)?.map(split_task);
        let time = next(PERF_SAMPLE_TIME)?;
        for unused in [PERF_SAMPLE_ADDR, PERF_SAMPLE_ID, PERF_SAMPLE_STREAM_ID] {
            next(unused)?;
        }
        let cpu = next(PERF_SAMPLE_CPU)?.map(|cpu| cpu as u32);
        let period = next(PERF_SAMPLE_PERIOD)?;
        let mut sample = RawSample { address, task, time, cpu, period, ..RawSample::default() };
        if self.has(PERF_SAMPLE_READ) {
            sample.counters = self.parse_counters(&mut fields)?;
        }
        if self.has(PERF_SAMPLE_CALLCHAIN) {
            sample.chain = fields.u64().and_then(|count| fields.words(count))?;
        }
        if self.has(PERF_SAMPLE_RAW) {
            sample.raw = fields.u32().and_then(|size| fields.bytes(size.into()))?;
        }
        if self.has(PERF_SAMPLE_BRANCH_STACK) {
            sample.calls = self.parse_calls(&mut fields)?;
        }
        if self.has(PERF_SAMPLE_REGS_USER) {
            sample.abi = fields.u64()?;
            // Vector registers may follow, whose layout is not known here.
            if sample.abi > PERF_SAMPLE_REGS_ABI_64 {
                return Some(sample);
            }
            sample.registers = fields.words(if sample.abi == 0 { 0 } else { self.registers.count_ones().into() })?;
        }
        if self.has(PERF_SAMPLE_STACK_USER) {
            let stack = fields.u64().and_then(|size| fields.bytes(size))?;
            sample.stack = if stack.is_empty() { stack } else { stack.get(..fields.u64()? as usize)? };
            sample.is_stack_full = sample.stack.len() == stack.len();
        }
        Some(sample)
    }

    fn words_of(&self, flags: u64) -> u64 {
        (self.counters & flags).count_ones().into()
    }

    fn parse_counters<'a>(&self, fields: &mut Fields<'a>) -> Option<&'a [[u8; 8]]> {
        let times = self.words_of(PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING);
        let each = 1 + self.words_of(PERF_FORMAT_ID | FORMAT_LOST);
        if self.counters & PERF_FORMAT_GROUP == 0 {
            return fields.words(times + each);
        }
        let count = fields.u64()?;
        fields.words(times)?;
        fields.words(count.checked_mul(each)?)
    }

    /// Whether the samples carry the totals of counters, each with its id.
    #[inline]
    pub fn has_counters(&self, sample: &RawSample<'_>) -> bool {
        !sample.counters.is_empty() && self.counters & PERF_FORMAT_ID != 0
    }

    /// Returns the id and the running total of each event that the sample counts, if it `has_counters`.
    pub fn counters(&self, sample: &RawSample<'_>) -> impl Iterator<Item = (u64, u64)> {
        let after_id = self.words_of(FORMAT_LOST) as usize;
        let each = if self.counters & PERF_FORMAT_GROUP == 0 { sample.counters.len().max(1) } else { 2 + after_id };
        let word = |bytes: [u8; 8]| u64::from_le_bytes(bytes);
        sample.counters.chunks_exact(each).map(move |counter| (word(counter[each - 1 - after_id]), word(counter[0])))
    }

    /// Returns the branch records if they form a call stack, and nothing if they are other branches.
    fn parse_calls<'a>(&self, fields: &mut Fields<'a>) -> Option<&'a [[u8; 8]]> {
        let count = fields.u64()?;
        fields.words((self.branches & PERF_SAMPLE_BRANCH_HW_INDEX != 0).into())?;
        let branches = fields.words(count.checked_mul(3)?)?;
        fields.words(if self.branches & BRANCH_COUNTERS == 0 { 0 } else { count })?;
        Some(if self.branches & PERF_SAMPLE_BRANCH_CALL_STACK == 0 { &[] } else { branches })
    }

    pub fn registers(&self, sample: &RawSample<'_>, cpu: Cpu) -> Registers {
        let mut registers = Registers::unknown(cpu);
        let recorded = (0..64).filter(|bit| self.registers >> bit & 1 == 1);
        for (bit, &value) in recorded.zip(sample.registers) {
            let number = match (cpu, bit) {
                (Cpu::X86_64, ..=PERF_REG_X86_IP) => X86_NUMBERS[bit as usize],
                (Cpu::X86_64, PERF_REG_X86_R8..=PERF_REG_X86_R15) => (bit - PERF_REG_X86_R8 + 8) as u16,
                (Cpu::X86_64, _) => continue,
                (Cpu::Aarch64, _) => bit as u16,
            };
            registers.set(number, Some(u64::from_le_bytes(value)));
        }
        registers
    }
}

impl<'a> RawSample<'a> {
    /// Since perf 6.16, `--off-cpu` has BPF pack a sample's thread, period and call chain into its raw data.
    pub fn unpack_off_cpu(&self) -> Option<RawSample<'a>> {
        let mut fields = Fields(self.raw);
        let task = Some((fields.u32()? as i32, fields.u32()? as i32));
        let period = Some(fields.u64()?);
        let chain = fields.u64().and_then(|count| fields.words(count))?;
        Some(RawSample { task, period, chain, time: self.time, cpu: self.cpu, ..RawSample::default() })
    }

    /// Whether the sample has a call chain, and no registers or branch records that would add to it.
    pub fn has_only_chain(&self) -> bool {
        !self.chain.is_empty() && self.abi == 0 && self.calls.is_empty()
    }

    /// Returns the addresses of the calls in the CPU's branch records, innermost first.
    pub fn call_sites(&self) -> impl ExactSizeIterator<Item = u64> {
        self.calls.as_chunks::<3>().0.iter().map(|&[from, ..]| u64::from_le_bytes(from))
    }
}
