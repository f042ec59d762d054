//! Symbolization for the formats whose stacks hold addresses instead of names.

use crate::io::Result;
use crate::native::{FrameCache, Location, Modules, Store};
use crate::profile::FrameId;
use crate::read::emit::Emitter;
use crate::symbol::FrameInfo;
use crate::symbol::allocator::is_allocator;

#[derive(Clone, Copy)]
pub struct NamedFrame {
    pub id: FrameId,
    pub has_name: bool,
    pub is_allocator: bool,
}

pub struct AddressNamer<'s> {
    pub modules: Modules<'s>,
    pub frames: FrameCache<NamedFrame>,
}

impl<'s> AddressNamer<'s> {
    pub fn new<'e: 's>(store: &'s Store, emit: &Emitter<'e>) -> Result<AddressNamer<'s>> {
        let mut frames = FrameCache::new(emit.needs.detail(true));
        frames.missing.shows_addresses = emit.needs.addresses;
        Ok(AddressNamer { modules: Modules::new(emit.symbols, store)?, frames })
    }

    /// Returns the frames at a location, outermost first.
    pub fn frames_at(&mut self, location: Location, emit: &mut Emitter<'_>) -> Result<&[NamedFrame]> {
        self.frames.learn(location, &mut self.modules, |frame, frames| add_named_frames(frame, frames, emit))
    }

    /// Returns the frames at a location whose `functions` the input itself names. There must be at least one function.
    pub fn frames_named(
        &mut self,
        location: Location,
        functions: &[FrameInfo<'s>],
        emit: &mut Emitter<'_>,
    ) -> Result<&[NamedFrame]> {
        self.frames
            .learn_named(location, functions, &self.modules, |frame, frames| add_named_frames(frame, frames, emit))
    }

    /// Reports any missing symbols. `counted` names what the percentages refer to, such as "samples".
    pub fn finish(self, counted: &str, emit: &mut Emitter<'_>) {
        self.frames.missing.report(&self.modules, counted, emit.log);
    }
}

pub fn add_named_frames(frame: FrameInfo<'_>, frames: &mut Vec<NamedFrame>, emit: &mut Emitter<'_>) -> Result<()> {
    let has_name = !frame.name.is_empty();
    let is_allocator = is_allocator(frame.name, frame.module);
    let mut ids = Vec::new();
    emit.perf_frames(frame, &mut ids)?;
    frames.extend(ids.into_iter().map(|id| NamedFrame { id, has_name, is_allocator }));
    Ok(())
}
