//! Naming the addresses of a profile that has only those and a list of mappings.

use super::maps::MapsLine;
use crate::io::limits::TABLE_ENTRIES;
use crate::io::{Error, ErrorKind, Input, Result};
use crate::native::{AddressSpace, FrameCache, Location, Mapping, Module, ModuleKind, Modules, NativeFrame, Store};
use crate::profile::{FrameId, MAX_FRAMES, too_deep};
use crate::read::emit::Emitter;
use crate::symbol::allocator::is_allocator;
use crate::symbol::perf::Code;

/// Appends the frames of one function, named as perf names them.
pub fn add_frames(frame: NativeFrame<'_>, frames: &mut Vec<FrameId>, emit: &mut Emitter<'_>) -> Result<()> {
    let NativeFrame { name: symbol, file, line, .. } = frame;
    let address = frame.offset.map_or(String::new(), |offset| format!("{offset:x}"));
    let module = frame.module.map_or(&[][..], |module| &module.path);
    emit.perf_frames(Code { symbol, module, address: address.as_bytes(), file, line: line.map(i64::from) }, frames)
}

#[derive(Clone, Copy)]
pub struct NamedFrame {
    pub id: FrameId,
    pub has_name: bool,
    is_allocator: bool,
}

/// What the innermost address of a stack is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leaf {
    Instruction,
    /// A return address, in or just outside the allocator, whose own frames are dropped.
    Allocation,
}

pub struct AddressNamer<'s> {
    pub modules: Modules<'s>,
    pub frames: FrameCache<NamedFrame>,
    space: AddressSpace,
    locations: Vec<Location>,
    stack: Vec<NamedFrame>,
}

impl<'s> AddressNamer<'s> {
    pub fn new<'e: 's>(store: &'s Store, emit: &Emitter<'e>) -> Result<AddressNamer<'s>> {
        let mut frames = FrameCache::new(emit.needs.detail(true));
        frames.keeps_offsets = emit.needs.addresses;
        let modules = Modules::new(emit.symbols, store)?;
        Ok(AddressNamer { modules, frames, space: AddressSpace::default(), locations: Vec::new(), stack: Vec::new() })
    }

    /// Reads the list of mappings with which the input ends.
    pub fn read_maps(&mut self, input: &mut Input) -> Result<()> {
        let mut is_whole = false;
        while let Some(line) = input.line()? {
            let Some(mapped) = MapsLine::parse(line.text) else {
                is_whole &= line.ended;
                continue;
            };
            is_whole = line.ended || mapped.path.ends_with(b"]");
            let module = match mapped.path.starts_with(b"/") {
                true => Module::of_mapped_file(&mapped.path),
                false => Module::new(ModuleKind::Data, &mapped.path),
            };
            let MapsLine { addresses, offset, is_executable, .. } = mapped;
            let mapping = Mapping {
                module: self.modules.add(&module)?,
                bias: addresses.start.wrapping_sub(offset),
                is_executable,
            };
            self.space.map(addresses.start, addresses.end.saturating_sub(addresses.start), mapping);
        }
        if is_whole { Ok(()) } else { Err(cut_off()) }
    }

    /// The frames at a location, outermost first.
    pub fn frames_at(&mut self, location: Location, emit: &mut Emitter<'_>) -> Result<&[NamedFrame]> {
        self.frames.learn(location, &mut self.modules, |frame, frames| {
            let has_name = !frame.name.is_empty();
            let is_allocator = is_allocator(frame.name, frame.module.map_or(&[], |module| &module.path));
            let mut ids = Vec::new();
            add_frames(frame, &mut ids, emit)?;
            frames.extend(ids.into_iter().map(|id| NamedFrame { id, has_name, is_allocator }));
            Ok(())
        })
    }

    /// Reads the modules that these stacks are in, several at a time.
    pub fn prepare(&mut self, addresses: &[u64], emit: &Emitter<'_>) {
        let distinct = ahash::HashSet::from_iter(addresses.iter().copied());
        let locations = Vec::from_iter(distinct.into_iter().map(|address| self.space.locate(address, true)));
        self.modules.open_in_parallel(&locations, self.frames.detail, emit.needs.threads);
    }

    /// Sets the emitter's stack from addresses, innermost first.
    pub fn set_stack(&mut self, addresses: &[u64], leaf: Leaf, emit: &mut Emitter<'_>) -> Result<()> {
        let mut stack = std::mem::take(&mut self.stack);
        stack.clear();
        self.locations.clear();
        for (depth, &address) in addresses.iter().enumerate().rev() {
            let location = self.space.locate(address, depth > 0 || leaf == Leaf::Allocation);
            let frames = self.frames_at(location, emit)?;
            let own = frames.iter().take_while(|frame| !frame.is_allocator || leaf != Leaf::Allocation).count();
            let is_last = own < frames.len();
            stack.extend(&frames[..own]);
            if own > 0 {
                TABLE_ENTRIES.push(&mut self.locations, location)?;
            }
            if is_last {
                break;
            }
            if stack.len() > MAX_FRAMES {
                return Err(too_deep());
            }
        }
        self.frames.count_stack(self.locations.last().copied());
        emit.stack.truncate(0);
        emit.stack.extend(stack.iter().map(|frame| frame.id));
        self.stack = stack;
        Ok(())
    }

    /// `counted` is what the shares in the note are of.
    pub fn finish(self, counted: &str, emit: &mut Emitter<'_>) {
        self.frames.missing.report(&self.modules, counted, emit.log);
    }
}

pub fn cut_off() -> Error {
    Error::new(ErrorKind::CutOff, "the profile is cut off before the end of its list of mappings, which the names need")
}
