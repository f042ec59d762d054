//! One parser's tables of the code and the tasks that it has met. Each is described to the merge once.

use bstr::ByteSlice;

use super::frame::FrameLine;
use super::header::Header;
use crate::io::Result;
use crate::io::text::parse_hex;
use crate::profile::{Id, Interner, id_type};
use crate::read::emit::ReaderRequirements;
use crate::read::formats::perf::facts::Task;
use crate::symbol::FrameInfo;
use crate::symbol::perf::is_jit;

id_type!(pub CodeId);
id_type!(pub TaskId);

/// What a parser has added to its tables.
pub enum Entry {
    Code(Vec<u8>),
    Task(Vec<u8>),
}

/// An entry is its four fields, each on a line.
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
