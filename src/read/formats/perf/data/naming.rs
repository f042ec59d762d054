//! Names the stacks of samples, and reports them in order.
//!
//! A sample that meets a new module is held back with those after it, so that the modules which they meet can be opened
//! together, on several threads, and can be checked against their return addresses before they give any name.

use std::ops::Range;

use crate::io::Result;
use crate::native::{Callers, FrameCache, Location, Modules};
use crate::profile::{FrameId, Sample};

use crate::read::emit::Emitter;

/// How many locations may be held back: 2 MiB of them.
const MAX_HELD: usize = 128 << 10;
const MAX_HELD_SAMPLES: usize = 4096;

pub struct StackNamer {
    frames: FrameCache<FrameId>,
    /// For each stack, its range in `held_locations`, and the range of its samples in `held_samples`.
    held: Vec<(Range<usize>, Range<usize>)>,
    held_locations: Vec<Location>,
    held_samples: Vec<Sample>,
}

impl StackNamer {
    pub fn new(emit: &Emitter<'_>) -> StackNamer {
        let mut frames = FrameCache::new(emit.needs.detail(false));
        frames.keeps_offsets = emit.needs.addresses;
        StackNamer { frames, held: Vec::new(), held_locations: Vec::new(), held_samples: Vec::new() }
    }

    pub fn show_inlined(&mut self, inlined: bool) {
        self.frames.detail.inlined = inlined;
    }

    /// Whether samples are held back, whose ids must keep their meaning.
    pub fn is_holding(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn forget_ids(&mut self) {
        self.frames.forget_frames();
    }

    /// Reports samples that share one stack, which is leaf first.
    #[inline]
    pub fn report(
        &mut self,
        stack: &[Location],
        samples: &[Sample],
        modules: &mut Modules<'_>,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        if self.held.is_empty() && set_stack(&mut self.frames, stack, false, modules, emit)? {
            return samples.iter().try_for_each(|&sample| emit.sample(sample));
        }
        let locations = self.held_locations.len()..self.held_locations.len() + stack.len();
        self.held.push((locations, self.held_samples.len()..self.held_samples.len() + samples.len()));
        self.held_locations.extend(stack);
        self.held_samples.extend(samples);
        if self.held_locations.len() >= MAX_HELD || self.held_samples.len() >= MAX_HELD_SAMPLES {
            self.flush(modules, emit)?;
        }
        Ok(())
    }

    pub fn flush(&mut self, modules: &mut Modules<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        if self.held.is_empty() {
            return Ok(());
        }
        let locations = without_most_repeats(&self.held_locations);
        let callers = locations.iter().copied().filter(|location| location.is_return);
        modules.reject_other_builds(callers, Callers::Sampled);
        modules.open_in_parallel(&locations, self.frames.detail, emit.needs.threads);
        for (locations, samples) in self.held.drain(..) {
            set_stack(&mut self.frames, &self.held_locations[locations], true, modules, emit)?;
            self.held_samples[samples].iter().try_for_each(|&sample| emit.sample(sample))?;
        }
        self.held_locations.clear();
        self.held_samples.clear();
        Ok(())
    }

    pub fn finish(&mut self, modules: &mut Modules<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        self.flush(modules, emit)?;
        self.frames.missing.report(modules, "samples", emit.log);
        Ok(())
    }
}

/// Removes most duplicates cheaply. Stacks repeat their callers, so a small table of the latest ones finds those.
fn without_most_repeats(locations: &[Location]) -> Vec<Location> {
    const SLOTS: usize = 1024;
    let mut latest = [None; SLOTS];
    let mut kept = Vec::new();
    for &location in locations {
        let slot = &mut latest[location.offset as usize % SLOTS];
        if slot.replace(location) != Some(location) {
            kept.push(location);
        }
    }
    kept
}

/// Sets the emitter's stack. Returns false if that needs a module which is not open yet, unless `may_open` is set.
#[inline]
fn set_stack(
    cache: &mut FrameCache<FrameId>,
    stack: &[Location],
    may_open: bool,
    modules: &mut Modules<'_>,
    emit: &mut Emitter<'_>,
) -> Result<bool> {
    emit.stack.truncate(0);
    for &location in stack.iter().rev() {
        let frames = match cache.known(location) {
            Some(frames) => frames,
            None if !may_open && modules.is_unopened_at(location) => return Ok(false),
            None => cache.learn(location, modules, |frame, frames| emit.perf_frames(frame, frames))?,
        };
        frames.iter().for_each(|&frame| emit.stack.push(frame));
    }
    cache.count_stack(stack.first().copied());
    Ok(true)
}
