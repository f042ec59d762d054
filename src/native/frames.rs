//! A cache from code locations to frames, so that each address is symbolized only once.

use std::ops::Range;

use ahash::HashMap;

use super::dwarf::Detail;
use super::maps::{Location, Span, Spans};
use super::missing::MissingNames;
use super::modules::{ModuleId, Modules};
use crate::io::limits::TABLE_ENTRIES;
use crate::io::{Error, Result};
use crate::symbol::{FrameInfo, Spelling};

/// A range of `FrameCache::frames` that holds a function and the functions inlined into it.
#[derive(Clone, Copy)]
struct Run {
    start: u32,
    length: u16,
    has_name: bool,
}

/// Identifies a function by the addresses of its strings. Those never move, and the strings are too long to hash
/// cheaply.
#[derive(PartialEq, Eq, Hash)]
struct FunctionKey {
    name: (*const u8, usize),
    file: *const u8,
    line: Option<i64>,
    offset: Option<u64>,
}

#[derive(Default)]
struct ModuleFrames {
    /// One map for sampled instructions and one for return addresses. Return addresses are few and frequent, so a map
    /// of their own stays in the CPU's cache.
    by_offset: [HashMap<u64, Run>; 2],
    /// Holds whole functions in place of their offsets, where their frames do not depend on the offset. A large program
    /// has many times more sampled instructions than functions.
    by_extent: Spans<Run>,
    /// The frames for every offset of a module that has no symbols, unless offsets are kept.
    everywhere: Option<Run>,
    /// The frames of each function, which all of the function's addresses share.
    by_function: HashMap<FunctionKey, Run>,
}

impl ModuleFrames {
    #[inline]
    fn at_offset(&self, location: Location) -> Option<Run> {
        self.by_offset[usize::from(location.is_return)].get(&location.offset).copied()
    }
}

/// The function that was last found in each block of code. Searching a module's extents took an eighth of the time
/// of reading a perf.data.
#[derive(Default)]
struct RecentExtents {
    /// This stays empty until there have been many searches, so a short recording does not pay for it.
    slots: Vec<Option<(ModuleId, Span<Run>)>>,
    searches: usize,
}

impl RecentExtents {
    const SLOTS: usize = 1 << 13;
    const BLOCK_BITS: u32 = 8;

    #[inline]
    fn find(&mut self, module: ModuleId, offset: u64, extents: &Spans<Run>) -> Option<Run> {
        let index = (offset >> Self::BLOCK_BITS) as usize % Self::SLOTS;
        if let Some(&Some((its_module, span))) = self.slots.get(index)
            && its_module == module
            && span.contains(offset)
        {
            return Some(span.value);
        }
        let span = extents.find(offset)?;
        self.searches += 1;
        if self.searches >= 4 * Self::SLOTS {
            self.slots.resize(Self::SLOTS, None);
            self.slots[index] = Some((module, span));
        }
        Some(span.value)
    }
}

/// The locations that some frames are for.
enum Reach {
    OneLocation,
    /// A range of instruction offsets.
    Extent(Range<u64>),
    WholeModule,
}

/// `T` is the type in which the reader keeps a frame.
pub struct FrameCache<T> {
    pub detail: Detail,
    pub missing: MissingNames,
    frames: Vec<T>,
    /// Indexed by `slot_of`: slot 0 is for unmapped addresses, and the modules follow.
    modules: Vec<ModuleFrames>,
    recent: RecentExtents,
}

impl<T: Copy> FrameCache<T> {
    pub fn new(detail: Detail) -> FrameCache<T> {
        let missing = MissingNames::default();
        FrameCache { detail, missing, frames: Vec::new(), modules: Vec::new(), recent: RecentExtents::default() }
    }

    /// Empties the cache. A reader calls this when its frame ids have become invalid.
    pub fn forget_frames(&mut self) {
        self.frames.clear();
        self.modules.clear();
        self.recent = RecentExtents::default();
    }

    /// Returns the frames of a location, outermost first, and whether any of them has a name. Returns `None` if the
    /// location has not been symbolized.
    #[inline]
    pub fn known(&mut self, location: Location) -> Option<(&[T], bool)> {
        self.run(location).map(|run| (self.frames_of(run), run.has_name))
    }

    /// Counts a stack for the note on missing symbols, by its leaf. The leaf must already have been symbolized.
    #[inline]
    pub fn count_stack(&mut self, leaf: Option<Location>) {
        let unnamed = leaf.filter(|&leaf| self.run(leaf).is_some_and(|run| !run.has_name));
        self.missing.count_stack(unnamed.and_then(|leaf| leaf.module));
    }

    /// Counts a stack against every module in which it has unnamed code. This suits thread dumps, where the leaf of a
    /// waiting thread is seldom in the program's own code.
    pub fn count_whole_stack(&mut self, stack: &[Location]) {
        let unnamed = stack.iter().filter(|&&location| self.run(location).is_some_and(|run| !run.has_name));
        let mut modules = Vec::from_iter(unnamed.filter_map(|location| location.module));
        modules.sort_unstable();
        modules.dedup();
        self.missing.count_stack(modules);
    }

    #[inline]
    fn run(&mut self, location: Location) -> Option<Run> {
        let module = self.modules.get(slot_of(location.module))?;
        let in_extent = || self.recent.find(location.module?, location.instruction_offset(), &module.by_extent);
        module.at_offset(location).or(module.everywhere).or_else(in_extent)
    }

    #[inline]
    fn frames_of(&self, run: Run) -> &[T] {
        &self.frames[run.start as usize..][..run.length.into()]
    }

    /// Symbolizes a location and returns its frames, outermost first. `make` appends the frames for each new function.
    pub fn learn(
        &mut self,
        location: Location,
        modules: &mut Modules<'_>,
        make: impl FnMut(FrameInfo<'_>, &mut Vec<T>) -> Result<()>,
    ) -> Result<&[T]> {
        if let Some(run) = self.run(location) {
            return Ok(self.frames_of(run));
        }
        let mut functions = vec![FrameInfo::default()];
        let mut has_names = false;
        if let Some(module) = location.module {
            has_names = modules.seek(module)?;
            functions = modules.functions(module, location, self.detail);
            self.missing.meet_code(module, !functions[0].name.is_empty());
        }
        let reach = match modules.extent(location, self.detail) {
            Some(extent) if !functions[0].name.is_empty() => Reach::Extent(extent),
            _ if has_names || self.missing.shows_addresses => Reach::OneLocation,
            _ => Reach::WholeModule,
        };
        self.add(location, &functions, reach, modules, make)
    }

    /// Like `learn`, but takes the functions from the input, outermost first. Their names must not move in memory while
    /// this cache is in use.
    pub fn learn_named(
        &mut self,
        location: Location,
        functions: &[FrameInfo<'_>],
        modules: &Modules<'_>,
        make: impl FnMut(FrameInfo<'_>, &mut Vec<T>) -> Result<()>,
    ) -> Result<&[T]> {
        let known = self.modules.get(slot_of(location.module)).and_then(|module| module.at_offset(location));
        if let Some(run) = known.filter(|run| run.has_name) {
            return Ok(self.frames_of(run));
        }
        let shown = if self.detail.inlined { functions } else { &functions[..1] };
        self.add(location, shown, Reach::OneLocation, modules, make)
    }

    fn add(
        &mut self,
        location: Location,
        functions: &[FrameInfo<'_>],
        reach: Reach,
        modules: &Modules<'_>,
        mut make: impl FnMut(FrameInfo<'_>, &mut Vec<T>) -> Result<()>,
    ) -> Result<&[T]> {
        let slot = slot_of(location.module);
        if self.modules.len() <= slot {
            self.modules.resize_with(slot + 1, ModuleFrames::default);
        }
        let module = location.module.map_or(&[][..], |module| &modules.get(module).path);
        let mut runs = Vec::new();
        for (depth, &function) in functions.iter().enumerate() {
            // An inlined function without a name adds no information, so it is left out.
            if depth == 0 || !function.name.is_empty() {
                let address = (self.missing.shows_addresses && function.name.is_empty()).then_some(location.offset);
                let info = FrameInfo { module, address, spelling: Spelling::Native, ..function };
                runs.push(self.run_of(info, slot, &mut make)?);
            }
        }
        let run = self.join(&runs)?;
        let known = &mut self.modules[slot];
        match reach {
            Reach::OneLocation => {
                let by_offset = TABLE_ENTRIES.reserve_entry(&mut known.by_offset[usize::from(location.is_return)])?;
                by_offset.insert(location.offset, run);
            }
            Reach::Extent(Range { start, end }) => known.by_extent.insert(start, end - start, run),
            Reach::WholeModule => known.everywhere = Some(run),
        }
        Ok(self.frames_of(run))
    }

    fn run_of(
        &mut self,
        frame: FrameInfo<'_>,
        slot: usize,
        make: &mut impl FnMut(FrameInfo<'_>, &mut Vec<T>) -> Result<()>,
    ) -> Result<Run> {
        let FrameInfo { name, file, line, address: offset, .. } = frame;
        let key = FunctionKey { name: (name.as_ptr(), name.len()), file: file.as_ptr(), line, offset };
        if let Some(&run) = self.modules[slot].by_function.get(&key) {
            return Ok(run);
        }
        let start = self.frames.len();
        make(frame, &mut self.frames)?;
        let run = self.run_from(start, !name.is_empty())?;
        TABLE_ENTRIES.reserve_entry(&mut self.modules[slot].by_function)?.insert(key, run);
        Ok(run)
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

    /// Returns the range of the frames from index `start` to the end.
    fn run_from(&self, start: usize, has_name: bool) -> Result<Run> {
        TABLE_ENTRIES.check(self.frames.len())?;
        let too_many = |_| Error::failed("one address stands for more than 65,535 inlined functions");
        Ok(Run { start: start as u32, length: (self.frames.len() - start).try_into().map_err(too_many)?, has_name })
    }
}

#[inline]
fn slot_of(module: Option<ModuleId>) -> usize {
    module.map_or(0, |module| module.index() + 1)
}
