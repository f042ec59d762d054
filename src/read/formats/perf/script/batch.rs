//! What a parser makes of one block, and the parser's own tables of the code and the tasks that it has met. Each entry
//! of those tables is described to the merge once.

use bstr::ByteSlice;

use super::frame::FrameLine;
use super::header::Header;
use super::switches::RecordText;
use crate::io::Result;
use crate::io::text::{excerpt, parse_hex};
use crate::profile::{Id, Interner, Weight, id_type};
use crate::read::emit::ReaderRequirements;
use crate::read::formats::perf::sample::{SchedSwitch, Task, Timestamp};
use crate::symbol::FrameInfo;
use crate::symbol::perf::is_jit;

#[derive(Default)]
pub struct Batch {
    /// The parser has forgotten its ids, and counts from 0 again.
    pub restarted: bool,
    /// The entries that the parser's tables have gained since its last batch.
    pub new_entries: Vec<Entry>,
    /// The block may end inside its last sample: no blank line follows it, and it is not one complete line.
    pub ends_open: bool,
    /// Each sample's frames in turn, leaf first.
    pub codes: Vec<CodeId>,
    pub samples: Vec<ParsedSample>,
    pub events: Vec<Vec<u8>>,
    /// These are parsed only while waits are measured.
    pub side_records: Vec<ParsedSideRecord>,
    pub has_switches: bool,
    pub lines: u64,
    pub strays: u64,
    pub first_stray: Option<(u64, String)>,
}

#[derive(Clone, Copy, Default)]
pub struct ParsedSample {
    /// The line is counted from the start of the block.
    pub line: u64,
    pub codes_end: usize,
    pub task: TaskId,
    pub event: Option<usize>,
    /// The time is parsed only if it is needed.
    pub time: Option<Timestamp>,
    /// This is `None` if the period is too large.
    pub weight: Option<Weight>,
    pub has_period: bool,
    /// Only perf could have written the sample's header.
    pub is_certain: bool,
    pub sched_switch: Option<SchedSwitch>,
}

#[derive(Clone, Copy)]
pub struct ParsedSideRecord {
    /// The number of the batch's samples that come before the record.
    pub samples_before: usize,
    pub task: TaskId,
    pub time: Timestamp,
    pub text: RecordText,
}

impl Batch {
    pub fn clear(&mut self) {
        self.codes.clear();
        self.samples.clear();
        self.events.clear();
        self.side_records.clear();
        self.has_switches = false;
        self.lines = 0;
        self.strays = 0;
        self.first_stray = None;
    }

    pub fn event_index(&mut self, event: &[u8]) -> usize {
        self.events.iter().position(|known| known == event).unwrap_or_else(|| {
            self.events.push(event.to_vec());
            self.events.len() - 1
        })
    }

    #[cold]
    pub fn add_stray(&mut self, line: u64, text: &[u8]) {
        self.strays += 1;
        if self.first_stray.as_ref().is_none_or(|(first, _)| line < *first) {
            self.first_stray = Some((line, excerpt(text)));
        }
    }
}

id_type!(pub CodeId);
id_type!(pub TaskId);

/// What a parser has added to its tables.
pub enum Entry {
    Code(Vec<u8>),
    Task(Vec<u8>),
}

/// Each entry of these tables is four fields, each ended by a line break.
#[derive(Default)]
pub struct Names {
    needs: ReaderRequirements,
    codes: Interner<CodeId>,
    tasks: Interner<TaskId>,
    /// The entries that the merge has not been told of, in input order.
    pub unsent: Vec<Entry>,
    entry: Vec<u8>,
}

impl Names {
    pub fn new(needs: ReaderRequirements) -> Names {
        Names { needs, ..Names::default() }
    }

    pub fn is_large(&self) -> bool {
        self.codes.is_large() || self.tasks.is_large()
    }

    /// Whether lines that differ only in their address are different code.
    pub fn needs_address(&self, code: FrameLine<'_>) -> bool {
        self.needs.addresses && code.symbol.is_empty()
    }

    pub fn code(&mut self, code: FrameLine<'_>) -> Result<CodeId> {
        let address = if self.needs_address(code) { code.address } else { b"" };
        // A JIT has a module for each process, or each method, and any one of them gives the same names.
        let is_any_jit = !self.needs.modules && !code.symbol.is_empty() && is_jit(code.module);
        let module = if is_any_jit { b"[JIT app cache]" } else { code.module };
        join([code.symbol, module, address, b""], &mut self.entry);
        intern(&mut self.codes, &self.entry, Entry::Code, &mut self.unsent)
    }

    pub fn with_position(&mut self, code: CodeId, position: &[u8]) -> Result<CodeId> {
        let [symbol, module, address, _] = split(self.codes.get(code));
        join([symbol, module, address, position], &mut self.entry);
        intern(&mut self.codes, &self.entry, Entry::Code, &mut self.unsent)
    }

    pub fn task(&mut self, header: &Header<'_>) -> Result<TaskId> {
        let [pid, tid, cpu] =
            [header.pid, header.tid, header.cpu].map(|id| id.filter(|_| self.needs.labels).unwrap_or_default());
        join([header.process, pid, tid, cpu], &mut self.entry);
        intern(&mut self.tasks, &self.entry, Entry::Task, &mut self.unsent)
    }
}

fn intern<K: Id>(
    table: &mut Interner<K>,
    entry: &[u8],
    kind: fn(Vec<u8>) -> Entry,
    unsent: &mut Vec<Entry>,
) -> Result<K> {
    let known = table.len();
    let id = table.intern(entry)?;
    if id.index() == known {
        unsent.push(kind(entry.to_vec()));
    }
    Ok(id)
}

pub fn code_of(entry: &[u8]) -> FrameInfo<'_> {
    let [symbol, module, address, position] = split(entry);
    FrameInfo { module, address: parse_hex(address), ..FrameInfo::native(symbol) }.at(position)
}

pub fn task_of(entry: &[u8]) -> Task<'_> {
    let [name, pid, tid, cpu] = split(entry);
    Task { name, pid, tid, cpu }
}

fn join(fields: [&[u8]; 4], entry: &mut Vec<u8>) {
    entry.clear();
    for field in fields {
        entry.extend_from_slice(field);
        entry.push(b'\n');
    }
}

fn split(entry: &[u8]) -> [&[u8]; 4] {
    let mut fields = entry.split_str("\n");
    std::array::from_fn(|_| fields.next().unwrap_or_default())
}
