//! The frames of each address, which are worked out once.

use std::io::Write;

use foldhash::HashMap;

use super::gaps::Gaps;
use crate::io::limits::TABLE_ENTRIES;
use crate::io::{Error, Result};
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

impl Location {
    pub const UNKNOWN: Location = Location { module: None, offset: u64::MAX, is_return: false };
    #[inline]
    fn slot(&self) -> usize {
        self.module.map_or(0, |module| module.index() + 1)
    }
}

/// A frame, and those that were inlined into it.
#[derive(Clone, Copy)]
struct Run {
    /// The frame itself if there is only one; else where they start in `FrameCache::frames`, outermost first.
    first: u32,
    length: u16,
    has_name: bool,
}

#[derive(Default)]
struct ModuleFrames {
    /// Return addresses are few and come all the time, so they are kept apart from the others, where they stay in
    /// the CPU's cache.
    by_offset: [HashMap<u64, Run>; 2],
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
    /// Sets the emitter's stack to the frames of `locations`, which are leaf first. Gives whether the leaf has a name.
    #[inline]
    pub fn set_stack(&mut self, locations: &[Location], lookup: &mut Lookup<'_, '_, '_>) -> Result<bool> {
        lookup.emit.stack.truncate(0);
        let mut has_name = true;
        for location in locations.iter().rev() {
            let run = match self.known(location) {
                Some(run) => run,
                None => self.learn(*location, lookup)?,
            };
            self.for_each_frame(run, |frame| lookup.emit.stack.push(frame));
            has_name = run.has_name;
        }
        Ok(has_name)
    }

    #[inline]
    fn known(&self, location: &Location) -> Option<Run> {
        let module = self.modules.get(location.slot())?;
        module.everywhere.or_else(|| module.by_offset[usize::from(location.is_return)].get(&location.offset).copied())
    }

    #[inline]
    fn for_each_frame(&self, run: Run, mut each: impl FnMut(FrameId)) {
        match run.length {
            1 => each(FrameId::from_index(run.first as usize)),
            length => self.frames[run.first as usize..][..length.into()].iter().copied().for_each(each),
        }
    }

    #[cold]
    fn learn(&mut self, location: Location, lookup: &mut Lookup<'_, '_, '_>) -> Result<Run> {
        let (slot, offset) = (location.slot(), location.offset.wrapping_sub(location.is_return.into()));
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
            TABLE_ENTRIES
                .room_in(&mut self.modules[slot].by_offset[usize::from(location.is_return)])?
                .insert(location.offset, run);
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
            let mut frames = Vec::new();
            emit.perf_frames(Code { symbol, module, address, position: &position }, &mut frames)?;
            let run = self.keep(&frames, has_name)?;
            self.code_runs.push(run);
        }
        Ok(self.code_runs[code.index()])
    }

    fn join(&mut self, runs: &[Run]) -> Result<Run> {
        if let [only] = runs {
            return Ok(*only);
        }
        let mut frames = Vec::new();
        runs.iter().for_each(|&run| self.for_each_frame(run, |frame| frames.push(frame)));
        self.keep(&frames, runs.iter().any(|run| run.has_name))
    }

    fn keep(&mut self, frames: &[FrameId], has_name: bool) -> Result<Run> {
        if let [only] = frames {
            return Ok(Run { first: only.index() as u32, length: 1, has_name });
        }
        let too_many = |_| Error::failed("one address stands for more than 65,535 inlined functions");
        let run = Run { first: self.frames.len() as u32, length: frames.len().try_into().map_err(too_many)?, has_name };
        TABLE_ENTRIES.reserve(&mut self.frames, frames.len())?;
        self.frames.extend(frames);
        Ok(run)
    }
}
