//! Symbolizes a profile's stacks of addresses, using the list of mappings at the end of the profile.

use ahash::HashSetExt;
use bstr::ByteSlice;

use super::symbols::Symbols;
use crate::io::{Error, ErrorKind, Input, Log, Result};
use crate::native::{AddressSpace, Callers, Location, Mapping, Module, ModuleKind, Store};
use crate::profile::{MAX_FRAMES, too_deep};
use crate::read::common::addresses::{AddressNamer, NamedFrame};
use crate::read::common::heap::drop_allocator;
use crate::read::common::maps::MapsLine;
use crate::read::emit::Emitter;

/// The meaning of a stack's innermost address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leaf {
    Instruction,
    /// A return address in or just outside the allocator. The allocator's own frames are dropped.
    Allocation,
}

pub struct StackNamer<'s> {
    namer: AddressNamer<'s>,
    symbols: &'s Symbols,
    leaf: Leaf,
    space: AddressSpace,
    /// The current stack's frames with their locations, outermost first.
    stack: Vec<(NamedFrame, Location)>,
}

impl<'s> StackNamer<'s> {
    pub fn new<'e: 's>(store: &'s Store, symbols: &'s Symbols, leaf: Leaf, emit: &Emitter<'e>) -> Result<Self> {
        let namer = AddressNamer::new(store, emit)?;
        Ok(StackNamer { namer, symbols, leaf, space: AddressSpace::default(), stack: Vec::new() })
    }

    /// Reads the mappings, up to the end of the input or the start of another profile.
    pub fn read_maps(
        &mut self,
        input: &mut Input,
        starts_profile: fn(&mut Input) -> Result<bool>,
        log: &mut Log,
    ) -> Result<()> {
        // The mappings have no build ids, and a small edit may leave every return address after a call.
        self.namer.modules.provenance.written = input.modified;
        let mut is_whole = !self.symbols.is_empty();
        // A line such as `build=/out` defines a variable, which later paths use as `$build`.
        let mut folders = ahash::HashMap::<Vec<u8>, Vec<u8>>::default();
        while !starts_profile(input)?
            && let Some(line) = input.line()?
        {
            let text = line.text.trim_ascii();
            if let Some(mut mapped) = MapsLine::parse_in_profile(text) {
                is_whole = line.ended || mapped.path.ends_with(b"]");
                if let Some((name, rest)) = mapped.path.strip_prefix(b"$").and_then(|path| path.split_once_str("/"))
                    && let Some(folder) = folders.get(name)
                {
                    mapped.path = [folder, &b"/"[..], rest].concat();
                }
                self.map(&mapped)?;
            } else if let Some((name, folder)) = text.split_once_str("=")
                && name.iter().all(u8::is_ascii_alphabetic)
            {
                folders.insert(name.to_vec(), folder.to_vec());
            } else if !line.ended && !text.is_empty() {
                is_whole = false;
            } else if !text.is_empty() {
                log.skip_line(line.number, text, "not a mapping")?;
            }
        }
        if is_whole { Ok(()) } else { Err(cut_off()) }
    }

    fn map(&mut self, mapped: &MapsLine) -> Result<()> {
        let MapsLine { ref addresses, offset, is_executable, ref path, .. } = *mapped;
        let module =
            if path.starts_with(b"/") { Module::of_mapped_file(path) } else { Module::new(ModuleKind::Data, path) };
        let module = self.namer.modules.add(&module)?;
        let mapping = Mapping { module, bias: addresses.start.wrapping_sub(offset), is_executable };
        self.space.map(addresses.start, addresses.end.saturating_sub(addresses.start), mapping);
        Ok(())
    }

    /// Rejects the programs that do not match these stacks, and preloads the symbols of the others in parallel.
    pub fn prepare<'a>(&mut self, stacks: impl Iterator<Item = &'a [u64]> + Clone, emit: &Emitter<'_>) {
        let mut returns = ahash::HashSet::with_capacity(stacks.clone().map(<[u64]>::len).sum());
        let mut instructions = ahash::HashSet::default();
        for stack in stacks {
            let (leaf, callers) = stack.split_at(stack.len().min(usize::from(self.leaf == Leaf::Instruction)));
            instructions.extend(leaf.iter().copied());
            returns.extend(callers.iter().copied());
        }
        let mut locations = Vec::from_iter(returns.into_iter().filter_map(|at| self.space.locate_code(at, true)));
        self.namer.modules.reject_other_builds(locations.iter().copied(), Callers::Unwound);
        if self.symbols.is_empty() {
            locations.extend(instructions.into_iter().map(|address| self.space.locate(address, false)));
            self.namer.modules.open_in_parallel(&locations, self.namer.frames.detail, emit.needs.threads);
        }
    }

    /// Sets the emitter's stack from `addresses`, which are innermost first.
    pub fn set_stack(&mut self, addresses: &[u64], emit: &mut Emitter<'_>) -> Result<()> {
        self.stack.clear();
        for (depth, &address) in addresses.iter().enumerate().rev() {
            let location = self.space.locate(address, depth > 0 || self.leaf == Leaf::Allocation);
            let functions =
                if self.symbols.is_empty() { Vec::new() } else { self.symbols.functions(address, depth == 0) };
            // The profile's own names are certain to match the build that ran, but only the program has source lines.
            let frames =
                if functions.is_empty() || emit.needs.positions && self.namer.modules.symbol_at(location).is_some() {
                    self.namer.frames_at(location, emit)?
                } else {
                    self.namer.frames_named(location, &functions, emit)?
                };
            // Any function that was inlined into an allocator function counts as part of the allocator.
            let mut is_allocator = false;
            for &frame in frames {
                is_allocator |= frame.is_allocator;
                self.stack.push((NamedFrame { is_allocator, ..frame }, location));
            }
            if self.stack.len() > MAX_FRAMES {
                return Err(too_deep());
            }
        }
        if self.leaf == Leaf::Allocation {
            drop_allocator(&mut self.stack, |location| location.module);
        }
        self.namer.frames.count_stack(self.stack.last().map(|&(_, location)| location));
        emit.stack.truncate(0);
        emit.stack.extend(self.stack.iter().map(|(frame, _)| frame.id));
        Ok(())
    }

    pub fn finish(self, emit: &mut Emitter<'_>) {
        self.namer.finish("stacks", emit);
    }
}

pub fn cut_off() -> Error {
    Error::new(ErrorKind::CutOff, "the profile is cut off before the end of its list of mappings, which the names need")
}
