//! The frames of each address, which are worked out once.

use std::io::Write;

use ahash::AHashMap;

use super::gaps::Gaps;
use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::native::{Detail, Function, ModuleId, Modules};
use crate::profile::{FrameId, Id, Interner, id_type};
use crate::read::emit::Emitter;
use crate::symbol::perf::Code;

id_type! {
    /// A function, with as much of its position as is asked for.
    CodeId
}

/// A place in some code.
#[derive(Clone, Copy)]
pub struct Location {
    /// `None` where nothing is mapped; the offset is then the address.
    pub module: Option<ModuleId>,
    pub offset: u64,
    /// The offset is that of the instruction after a call, which may belong to another line or function.
    pub is_return: bool,
}

/// Some of `FrameCache::frames`, outermost first.
#[derive(Clone, Copy)]
struct Run {
    start: u32,
    length: u16,
    has_name: bool,
}

#[derive(Default)]
struct ModuleFrames {
    by_offset: AHashMap<u64, Run>,
    /// For a module with no names, whose offsets are not asked for.
    everywhere: Option<Run>,
}

#[derive(Default)]
pub struct FrameCache {
    frames: Vec<FrameId>,
    /// By module, after the addresses that are in none.
    modules: Vec<ModuleFrames>,
    /// Many addresses are in one function, whose name is tidied once.
    codes: Interner<CodeId>,
    code_runs: Vec<Run>,
}

/// What it takes to find the frames of a new address.
pub struct Lookup<'a, 's, 'e> {
    pub modules: &'a mut Modules<'s>,
    pub detail: Detail,
    pub gaps: &'a mut Gaps,
    pub emit: &'a mut Emitter<'e>,
}

impl FrameCache {
    /// Pushes a location's frames on the emitter's stack. False if its code has no name.
    #[inline]
    pub fn push(&mut self, location: Location, lookup: &mut Lookup<'_, '_, '_>) -> Result<bool> {
        let slot = location.module.map_or(0, |module| module.index() + 1);
        let offset = location.offset.wrapping_sub(location.is_return.into());
        let known = self
            .modules
            .get(slot)
            .and_then(|module| module.everywhere.or_else(|| module.by_offset.get(&offset).copied()));
        let run = match known {
            Some(run) => run,
            None => self.learn(slot, offset, location, lookup)?,
        };
        for &frame in &self.frames[run.start as usize..][..run.length.into()] {
            lookup.emit.stack.push(frame);
        }
        Ok(run.has_name)
    }

    #[cold]
    fn learn(&mut self, slot: usize, offset: u64, location: Location, lookup: &mut Lookup<'_, '_, '_>) -> Result<Run> {
        let Lookup { modules, detail, gaps, emit } = lookup;
        let has_names = location.module.map(|module| modules.seek(module)).transpose()?.unwrap_or(false);
        let path = location.module.map(|module| modules.path(module).to_vec()).unwrap_or_default();
        let (functions, is_damaged) = match location.module {
            Some(module) if has_names => modules.functions(module, offset, *detail),
            _ => (vec![Function::default()], false),
        };
        if let Some(module) = location.module {
            gaps.meet_code(module, !functions[0].name.is_empty(), is_damaged);
        }
        let address = if emit.needs.addresses { format!("{:x}", location.offset) } else { String::new() };
        let mut runs = Vec::new();
        // An inlined function whose name is not known says nothing.
        for (_, &function) in
            functions.iter().enumerate().filter(|(depth, found)| *depth == 0 || !found.name.is_empty())
        {
            let function =
                if detail.positions { function } else { Function { name: function.name, ..Function::default() } };
            runs.push(self.run_of(function, slot, &path, address.as_bytes(), emit)?);
        }
        let run = self.join(&runs)?;
        if self.modules.len() <= slot {
            self.modules.resize_with(slot + 1, ModuleFrames::default);
        }
        if has_names || emit.needs.addresses {
            TABLE_ENTRIES.room_in(&mut self.modules[slot].by_offset)?.insert(offset, run);
        } else {
            self.modules[slot].everywhere = Some(run);
        }
        Ok(run)
    }

    fn run_of(
        &mut self,
        function: Function<'_>,
        slot: usize,
        module: &[u8],
        address: &[u8],
        emit: &mut Emitter<'_>,
    ) -> Result<Run> {
        let mut position = function.file.as_bytes().to_vec();
        if let Some(line) = function.line.filter(|_| !position.is_empty()) {
            let _ = write!(position, ":{line}");
        }
        let (symbol, has_name) = (function.name, !function.name.is_empty());
        let address = if has_name { b"" } else { address };
        let code = self.codes.intern(&[&slot.to_le_bytes(), symbol, b"\0", &position, b"\0", address].concat())?;
        if code.index() == self.code_runs.len() {
            let start = self.frames.len();
            emit.perf_frames(Code { symbol, module, address, position: &position }, &mut self.frames)?;
            self.code_runs.push(self.run_from(start, has_name)?);
        }
        Ok(self.code_runs[code.index()])
    }

    fn join(&mut self, runs: &[Run]) -> Result<Run> {
        if let [only] = runs {
            return Ok(*only);
        }
        let start = self.frames.len();
        for run in runs {
            self.frames.extend_from_within(run.start as usize..run.start as usize + usize::from(run.length));
        }
        self.run_from(start, runs.iter().any(|run| run.has_name))
    }

    /// The frames from `start` to the last.
    fn run_from(&self, start: usize, has_name: bool) -> Result<Run> {
        TABLE_ENTRIES.check(self.frames.len())?;
        let too_many = |_| crate::io::Error::failed("one address stands for more than 65,535 inlined functions");
        Ok(Run { start: start as u32, length: (self.frames.len() - start).try_into().map_err(too_many)?, has_name })
    }
}
