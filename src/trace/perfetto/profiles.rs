//! The stack samples of traced_perf and Chromium, and the heap profiles of heapprofd. Their stacks are interned by
//! sequence, and are resolved here to stacks that hold for the whole trace.
//!
//! ```text
//! sample ─► callstack ─► frames ─► function name
//!                          └─────► mapping ─► the parts of its path, and its build id
//! ```

use std::collections::BTreeSet;

use ahash::{HashMap, RandomState};
use indexmap::{IndexMap, IndexSet};

use super::clocks::{Clocks, MONOTONIC};
use super::decoder::Packet;
use super::event::Interned;
use super::numbers::{
    address_symbols, callstack, frame, heap_sample, interned_data, line, mapping, module_symbols, packet, perf_sample,
    process_heap_samples, profile_packet, streaming_profile,
};
use super::track_event::Sequence;
use crate::io::Result;
use crate::io::limits::{NAMES, TABLE_ENTRIES};
use crate::proto::wire::{Field, each_field, fields_of};

/// The tables of one sequence from which its stacks are built.
#[derive(Default)]
pub struct InternedStacks {
    function_names: Interned,
    mapping_paths: Interned,
    source_paths: Interned,
    build_ids: Interned,
    /// The entries of these three tables are encoded messages.
    mappings: Interned,
    frames: Interned,
    callstacks: Interned,
    /// The index in `StackProfiles::stacks` of each callstack that has been used, and in `frames` of each frame.
    resolved_callstacks: HashMap<u64, usize>,
    resolved_frames: HashMap<u64, usize>,
}

impl InternedStacks {
    /// Adds an entry of an `InternedData` message, if its field `number` is one of these tables.
    pub fn add(&mut self, number: u32, entry: &[u8]) -> Result<()> {
        use interned_data::*;
        let table = match number {
            FUNCTION_NAMES => &mut self.function_names,
            MAPPING_PATHS => &mut self.mapping_paths,
            SOURCE_PATHS => &mut self.source_paths,
            BUILD_IDS => &mut self.build_ids,
            MAPPINGS => &mut self.mappings,
            FRAMES => &mut self.frames,
            CALLSTACKS => &mut self.callstacks,
            _ => return Ok(()),
        };
        let [id, text] = fields_of(entry, [ENTRY_IID, ENTRY_TEXT])?.map(Option::unwrap_or_default);
        match number {
            FRAMES => _ = self.resolved_frames.remove(&id.value),
            CALLSTACKS => _ = self.resolved_callstacks.remove(&id.value),
            _ => {}
        }
        table.insert(id.value, if matches!(number, MAPPINGS | FRAMES | CALLSTACKS) { entry } else { text.bytes() })
    }

    fn frame(&self, id: u64) -> Result<Option<StackFrame>> {
        use frame::*;
        let Some(frame) = self.frames.get(id) else { return Ok(None) };
        let [name, in_mapping, address, file, line] =
            fields_of(frame, [FUNCTION_NAME_ID, MAPPING_ID, REL_PC, SOURCE_PATH_IID, LINE_NUMBER])?;
        let text = |table: &Interned, id: Option<Field<'_>>| {
            id.and_then(|id| table.get(id.value)).unwrap_or_default().to_vec()
        };
        let in_mapping = text(&self.mappings, in_mapping);
        let [build_id] = fields_of(&in_mapping, [mapping::BUILD_ID])?;
        let mut module = Vec::new();
        for part in values_of(&in_mapping, mapping::PATH_STRING_IDS)? {
            let part = self.mapping_paths.get(part).unwrap_or_default();
            module.extend(if part.starts_with(b"/") { None } else { Some(b'/') });
            module.extend(part);
        }
        let function = Function {
            name: text(&self.function_names, name),
            file: text(&self.source_paths, file),
            line: known_line(line),
        };
        let build_id = text(&self.build_ids, build_id);
        Ok(Some(StackFrame { function, module, build_id, address: address.map(|address| address.value) }))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Function {
    /// The name, which is empty if it is not known.
    pub name: Vec<u8>,
    pub file: Vec<u8>,
    pub line: Option<i64>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct StackFrame {
    function: Function,
    pub module: Vec<u8>,
    build_id: Vec<u8>,
    /// The address within the module.
    pub address: Option<u64>,
}

pub struct StackSample {
    /// The machine, the pid and the tid.
    pub thread: (u32, u32, u32),
    pub time: Option<i64>,
    /// The index in `StackProfiles::stacks`.
    pub stack: usize,
}

/// A stack that allocates from one heap of one process.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct AllocationSite {
    pub machine: u32,
    pub pid: u64,
    pub heap: Vec<u8>,
    pub stack: usize,
}

/// The bytes and the objects that are in use, and then those that have been allocated in all.
type HeapFigures = [u64; 4];

/// The latest figures of one site. Several callstacks may have the same frames, and each has its own figures.
#[derive(Default)]
pub struct SiteFigures {
    /// The sequence and its generation, within which the ids of the callstacks hold.
    writer: (u64, u64),
    by_callstack: HashMap<u64, HeapFigures>,
}

/// A row of a heap dump. heapprofd writes a dump's callstacks after its rows.
struct HeapRow {
    pid: u64,
    heap: Vec<u8>,
    callstack: u64,
    figures: HeapFigures,
}

#[derive(Default)]
pub struct StackProfiles {
    pub frames: IndexSet<StackFrame, RandomState>,
    /// Each stack is indexes in `frames`, outermost first.
    pub stacks: IndexSet<Vec<usize>, RandomState>,
    pub samples: Vec<StackSample>,
    pub heaps: IndexMap<AllocationSite, SiteFigures, RandomState>,
    /// Some heap dump has what was allocated in all. A dump of the peak does not.
    pub has_allocation_totals: bool,
    pub lost_records: u64,
    pub has_stopped_sampling: bool,
    pub samples_of_unknown_stacks: u64,
    pub heap_rows_of_unknown_stacks: u64,
    /// The processes that heapprofd has had to give up.
    pub unfinished_heaps: BTreeSet<u64>,
    /// The counts of the profiles that are not read, such as `5 stack samples`.
    pub unread: Vec<String>,
    /// The rows of each sequence's current dump.
    heap_rows: HashMap<u64, Vec<HeapRow>>,
    /// The functions that have been looked up after the recording, innermost first, by module and address.
    symbols: HashMap<(Vec<u8>, u64), Vec<Function>>,
}

impl StackProfiles {
    /// Takes any packet, and keeps what it says of profiles.
    pub fn add_packet(
        &mut self,
        packet: &Packet<'_>,
        time: Option<i64>,
        sequence: &mut Sequence,
        clocks: &mut Clocks,
    ) -> Result<()> {
        let message = packet.data.bytes();
        match packet.data.number {
            packet::PERF_SAMPLE => self.add_perf_sample(message, packet.machine(), time, sequence),
            packet::STREAMING_PROFILE => self.add_streamed_samples(message, packet.machine(), sequence, clocks),
            packet::PROFILE_PACKET => self.add_heap_packet(message, packet.sequence, sequence),
            packet::MODULE_SYMBOLS => self.add_symbols(message),
            _ => Ok(()),
        }
    }

    /// Returns the functions at a frame's address, innermost first. There is at least one.
    pub fn functions_at<'a>(&'a self, frame: &'a StackFrame) -> &'a [Function] {
        let key = frame.address.map(|address| (module_key(&frame.build_id, &frame.module), address));
        key.and_then(|key| self.symbols.get(&key)).map_or(std::slice::from_ref(&frame.function), Vec::as_slice)
    }

    /// Returns the last figures of each site. They run from the start of the recording.
    pub fn heap_figures(&self) -> impl Iterator<Item = (&AllocationSite, HeapFigures)> {
        let add = |sum: HeapFigures, more: &HeapFigures| std::array::from_fn(|at| sum[at].saturating_add(more[at]));
        self.heaps.iter().map(move |(site, figures)| (site, figures.by_callstack.values().fold([0; 4], add)))
    }

    /// Returns the index of a callstack in `stacks`, or `None` if the trace lacks it or one of its frames.
    fn resolve(&mut self, id: u64, tables: &mut InternedStacks) -> Result<Option<usize>> {
        if let Some(&known) = tables.resolved_callstacks.get(&id) {
            return Ok(Some(known));
        }
        let Some(callstack) = tables.callstacks.get(id) else { return Ok(None) };
        let mut frames = Vec::new();
        for id in values_of(callstack, callstack::FRAME_IDS)? {
            if !tables.resolved_frames.contains_key(&id) {
                let Some(frame) = tables.frame(id)? else { return Ok(None) };
                tables.resolved_frames.insert(id, NAMES.intern(&mut self.frames, &frame)?);
            }
            frames.push(tables.resolved_frames[&id]);
        }
        let stack = TABLE_ENTRIES.intern(&mut self.stacks, &frames)?;
        tables.resolved_callstacks.insert(id, stack);
        Ok(Some(stack))
    }

    fn empty_stack(&mut self) -> usize {
        self.stacks.insert_full(Vec::new()).0
    }

    fn add_sample(
        &mut self,
        thread: (u32, u32, u32),
        time: Option<i64>,
        callstack: Option<u64>,
        sequence: &mut Sequence,
    ) -> Result<()> {
        let stack = callstack.map(|id| self.resolve(id, &mut sequence.state.stacks)).transpose()?;
        self.samples_of_unknown_stacks += u64::from(stack == Some(None));
        let stack = stack.flatten().unwrap_or_else(|| self.empty_stack());
        TABLE_ENTRIES.push(&mut self.samples, StackSample { thread, time, stack })
    }

    fn add_perf_sample(
        &mut self,
        sample: &[u8],
        machine: u32,
        time: Option<i64>,
        sequence: &mut Sequence,
    ) -> Result<()> {
        use perf_sample::*;
        let [pid, tid, callstack, lost, producer_event] =
            fields_of(sample, [PID, TID, CALLSTACK_IID, KERNEL_RECORDS_LOST, PRODUCER_EVENT])?;
        self.lost_records = self.lost_records.saturating_add(value(lost));
        self.has_stopped_sampling |= producer_event.is_some();
        if value(lost) > 0 || producer_event.is_some() {
            return Ok(());
        }
        self.add_sample((machine, value(pid) as u32, value(tid) as u32), time, callstack.map(|id| id.value), sequence)
    }

    /// The samples are of the sequence's thread, and their times go on from the sequence's last one.
    fn add_streamed_samples(
        &mut self,
        samples: &[u8],
        machine: u32,
        sequence: &mut Sequence,
        clocks: &mut Clocks,
    ) -> Result<()> {
        let (pid, tid) = sequence.state.thread.unwrap_or_default();
        let clock = clocks.index_of(0, MONOTONIC)?;
        let mut deltas = values_of(samples, streaming_profile::TIMESTAMP_DELTA_US)?.into_iter();
        for callstack in values_of(samples, streaming_profile::CALLSTACK_IID)? {
            sequence.state.micros = sequence.state.micros.wrapping_add(deltas.next().unwrap_or(0) as i64);
            let time = clocks.convert(clock, sequence.state.micros.wrapping_mul(1000));
            self.add_sample((machine, pid as u32, tid as u32), Some(time), Some(callstack), sequence)?;
        }
        Ok(())
    }

    fn add_heap_packet(&mut self, message: &[u8], sequence_id: u64, sequence: &mut Sequence) -> Result<()> {
        use interned_data::{BUILD_IDS, FUNCTION_NAMES, MAPPING_PATHS};
        use profile_packet::*;
        let tables = &mut sequence.state.stacks;
        let mut is_continued = false;
        // Android 10 has the tables in these packets, with one table for all strings.
        each_field(message, |field| match field.number {
            STRINGS => {
                [FUNCTION_NAMES, MAPPING_PATHS, BUILD_IDS].iter().try_for_each(|&it| tables.add(it, field.bytes()))
            }
            MAPPINGS => tables.add(interned_data::MAPPINGS, field.bytes()),
            FRAMES => tables.add(interned_data::FRAMES, field.bytes()),
            CALLSTACKS => tables.add(interned_data::CALLSTACKS, field.bytes()),
            PROCESS_DUMPS => self.add_heap_rows(field.bytes(), sequence_id),
            CONTINUED => {
                is_continued = field.value != 0;
                Ok(())
            }
            _ => Ok(()),
        })?;
        if is_continued { Ok(()) } else { self.end_heap_dump(sequence_id, sequence) }
    }

    fn add_heap_rows(&mut self, dump: &[u8], sequence_id: u64) -> Result<()> {
        use heap_sample::*;
        use process_heap_samples::*;
        let [pid, heap] = fields_of(dump, [PID, HEAP_NAME])?;
        let failures =
            fields_of(dump, [REJECTED_CONCURRENT, BUFFER_OVERRAN, BUFFER_CORRUPTED, HIT_GUARDRAIL, CLIENT_ERROR])?;
        self.unfinished_heaps.extend(failures.into_iter().any(|flag| value(flag) != 0).then_some(value(pid)));
        let rows = self.heap_rows.entry(sequence_id).or_default();
        each_field(dump, |row| {
            if row.number != SAMPLES {
                return Ok(());
            }
            let [callstack, peak, peak_objects] = fields_of(row.bytes(), [CALLSTACK_ID, SELF_MAX, SELF_MAX_COUNT])?;
            let [bytes, freed_bytes, objects, freed_objects] =
                fields_of(row.bytes(), [SELF_ALLOCATED, SELF_FREED, ALLOC_COUNT, FREE_COUNT])?.map(value);
            self.has_allocation_totals |= peak.is_none();
            let figures = match peak {
                Some(peak) => [peak.value, value(peak_objects), 0, 0],
                None => [bytes.saturating_sub(freed_bytes), objects.saturating_sub(freed_objects), bytes, objects],
            };
            let heap = heap.unwrap_or_default().bytes().to_vec();
            TABLE_ENTRIES.push(rows, HeapRow { pid: value(pid), heap, callstack: value(callstack), figures })
        })
    }

    /// Replaces the figures of each site that the sequence's current dump has.
    pub fn end_heap_dump(&mut self, sequence_id: u64, sequence: &mut Sequence) -> Result<()> {
        let writer = (sequence_id, sequence.generation);
        for HeapRow { pid, heap, callstack, figures } in self.heap_rows.remove(&sequence_id).unwrap_or_default() {
            let stack = self.resolve(callstack, &mut sequence.state.stacks)?;
            self.heap_rows_of_unknown_stacks += u64::from(stack.is_none());
            let stack = stack.unwrap_or_else(|| self.empty_stack());
            let machine = (sequence_id >> u32::BITS) as u32;
            TABLE_ENTRIES.check(self.heaps.len())?;
            let site = self.heaps.entry(AllocationSite { machine, pid, heap, stack }).or_default();
            if std::mem::replace(&mut site.writer, writer) != writer {
                site.by_callstack.clear();
            }
            site.by_callstack.insert(callstack, figures);
        }
        Ok(())
    }

    /// Adds a `ModuleSymbols` message, which `traceconv symbolize` appends to a trace.
    fn add_symbols(&mut self, message: &[u8]) -> Result<()> {
        let [path, build_id] =
            fields_of(message, [module_symbols::PATH, module_symbols::BUILD_ID])?.map(Option::unwrap_or_default);
        each_field(message, |at_address| {
            if at_address.number != module_symbols::ADDRESS_SYMBOLS {
                return Ok(());
            }
            let mut functions = Vec::new();
            each_field(at_address.bytes(), |field| {
                if field.number == address_symbols::LINES {
                    let [name, file, number] =
                        fields_of(field.bytes(), [line::FUNCTION_NAME, line::SOURCE_FILE_NAME, line::LINE_NUMBER])?;
                    let [name, file] = [name, file].map(|text| text.unwrap_or_default().bytes().to_vec());
                    functions.push(Function { name, file, line: known_line(number) });
                }
                Ok(())
            })?;
            let [address] = fields_of(at_address.bytes(), [address_symbols::ADDRESS])?;
            if !functions.is_empty() {
                let key = (module_key(build_id.bytes(), path.bytes()), value(address));
                NAMES.reserve_entry(&mut self.symbols)?.insert(key, functions);
            }
            Ok(())
        })
    }
}

/// A module is known by its build id, or else by its path.
fn module_key(build_id: &[u8], path: &[u8]) -> Vec<u8> {
    if build_id.is_empty() { path } else { build_id }.to_vec()
}

fn value(field: Option<Field<'_>>) -> u64 {
    field.map_or(0, |field| field.value)
}

fn known_line(field: Option<Field<'_>>) -> Option<i64> {
    Some(i64::from(value(field) as u32)).filter(|&line| line > 0)
}

/// Returns the values of a repeated field of numbers, packed or not.
fn values_of(message: &[u8], number: u32) -> Result<Vec<u64>> {
    let mut values = Vec::new();
    each_field(message, |field| if field.number == number { field.add_values_to(&mut values) } else { Ok(()) })?;
    Ok(values)
}
