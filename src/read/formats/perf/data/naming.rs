//! Names the stacks of samples, and reports them in order.
//!
//! A sample that meets a new module is held back with those after it, so that the modules which they meet can be opened
//! together, on several threads, and can be checked against their return addresses before they give any name.

use std::ops::Range;

use super::chains::ChainCache;
use crate::io::Result;
use crate::native::{Callers, FrameCache, Location, LocationCache, ModuleId, Modules};
use crate::profile::{Fingerprint, FrameId, Id, NodeId};
use crate::read::emit::Emitter;
use crate::read::formats::perf::sample::{PerfSample, Reporter, SideRecord};

/// How many locations may be held back: 1 MiB of them. Unwound stacks are fewer and deeper, so twice as many often
/// hold a whole recording, whose pages are then free before the symbols take theirs.
const MAX_HELD: usize = 64 << 10;
const MAX_HELD_UNWOUND: usize = 2 * MAX_HELD;
const MAX_HELD_RECORDS: usize = 8192;

/// What has been held back, in the order of the recording.
enum Held {
    /// The following samples have the stack in this range of `held_locations`.
    Stack(Range<usize>),
    Sample(PerfSample),
    SideRecord(SideRecord),
}

struct NamedStack {
    /// The module of the stack's leaf, if the leaf has no name.
    unnamed_leaf: Option<ModuleId>,
}

pub struct StackNamer {
    pub reporter: Reporter,
    frames: FrameCache<FrameId>,
    /// The frames of recent callers, where those have exactly one. Leaves seldom repeat, and would only crowd them out.
    callers: LocationCache,
    chains: ChainCache,
    held: Vec<Held>,
    held_locations: Vec<Location>,
    max_held: usize,
}

impl StackNamer {
    pub fn new(emit: &mut Emitter<'_>) -> StackNamer {
        let mut frames = FrameCache::new(emit.needs.detail(false));
        frames.missing.shows_addresses = emit.needs.addresses;
        StackNamer {
            reporter: Reporter::new(emit),
            frames,
            callers: LocationCache::default(),
            chains: ChainCache::default(),
            held: Vec::new(),
            held_locations: Vec::new(),
            max_held: MAX_HELD,
        }
    }

    /// Says whether the next stack was unwound from a copy. By default only those show inlined functions.
    pub fn expect_stack(&mut self, is_unwound: bool, emit: &Emitter<'_>) {
        self.frames.detail.inlined = emit.needs.inlined.unwrap_or(is_unwound);
        self.max_held = if is_unwound { MAX_HELD_UNWOUND } else { MAX_HELD };
    }

    /// Whether samples or the stacks of waits are held, whose ids must keep their meaning.
    pub fn is_holding(&self) -> bool {
        !self.held.is_empty() || self.reporter.measures_waits()
    }

    pub fn forget_ids(&mut self) {
        self.frames.forget_frames();
        self.callers = LocationCache::default();
        self.chains.clear();
    }

    /// This must be called when any address space changes.
    pub fn forget_chains(&mut self) {
        self.chains.clear();
    }

    #[inline]
    pub fn fingerprint(&self, pid: i32, chain: &[[u8; 8]]) -> Fingerprint {
        self.chains.fingerprint(pid, chain)
    }

    /// Reports samples whose call chain has been named before. Returns false if it has not.
    #[inline]
    pub fn report_if_known(
        &mut self,
        chain: Option<Fingerprint>,
        samples: &[PerfSample],
        emit: &mut Emitter<'_>,
    ) -> Result<bool> {
        let known = chain.filter(|_| self.held.is_empty()).and_then(|chain| self.chains.get(chain));
        let Some((frames, known)) = known else { return Ok(false) };
        emit.stack.assign(frames);
        self.frames.missing.count_stack(known.unnamed_leaf);
        samples.iter().try_for_each(|sample| self.reporter.sample(sample, emit))?;
        Ok(true)
    }

    /// Returns the node by which the waits know a call chain's stack, and counts a sample with that stack. Returns `None`
    /// if the chain is new, or if earlier records are being held back.
    #[inline(always)]
    pub fn count_known_wait(&mut self, pid: i32, chain: &[[u8; 8]]) -> Option<NodeId> {
        let (_, known) = self.chains.get(self.chains.fingerprint(pid, chain)).filter(|_| self.held.is_empty())?;
        let stack = known.node?;
        self.frames.missing.count_stack(known.unnamed_leaf);
        Some(stack)
    }

    /// Reports samples that share one stack, which is leaf first. It is remembered under `chain`, if that is given.
    #[inline]
    pub fn report(
        &mut self,
        stack: &[Location],
        chain: Option<Fingerprint>,
        samples: &[PerfSample],
        modules: &mut Modules<'_>,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        if self.held.is_empty()
            && let Some(NamedStack { unnamed_leaf }) = self.set_stack(stack, false, modules, emit)?
        {
            if let Some(chain) = chain {
                let node = self.reporter.node_of_wait(emit.stack.frames())?;
                self.chains.insert(chain, emit.stack.frames(), unnamed_leaf, node);
            }
            return samples.iter().try_for_each(|sample| self.reporter.sample(sample, emit));
        }
        self.held.push(Held::Stack(self.held_locations.len()..self.held_locations.len() + stack.len()));
        self.held.extend(samples.iter().map(|&sample| Held::Sample(sample)));
        self.held_locations.extend(stack);
        self.flush_if_full(modules, emit)
    }

    #[inline(always)]
    pub fn report_side_record(
        &mut self,
        record: SideRecord,
        modules: &mut Modules<'_>,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        if self.held.is_empty() {
            return self.reporter.side_record(record, emit);
        }
        self.held.push(Held::SideRecord(record));
        self.flush_if_full(modules, emit)
    }

    fn flush_if_full(&mut self, modules: &mut Modules<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        let is_full = self.held_locations.len() >= self.max_held || self.held.len() >= MAX_HELD_RECORDS;
        if is_full { self.flush(modules, emit) } else { Ok(()) }
    }

    pub fn flush(&mut self, modules: &mut Modules<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        if self.held.is_empty() {
            return Ok(());
        }
        modules.reject_other_builds(without_most_repeats(self.credible_callers()), Callers::Sampled);
        let locations = without_most_repeats(self.held_locations.iter().copied());
        modules.open_in_parallel(&locations, self.frames.detail, emit.needs.threads);
        let held_locations = std::mem::take(&mut self.held_locations);
        for held in std::mem::take(&mut self.held) {
            match held {
                Held::Stack(range) => _ = self.set_stack(&held_locations[range], true, modules, emit)?,
                Held::Sample(sample) => self.reporter.sample(&sample, emit)?,
                Held::SideRecord(record) => self.reporter.side_record(record, emit)?,
            }
        }
        Ok(())
    }

    /// Returns the held return addresses. A chain of frame pointers that has once left the code holds only stray values
    /// from there on.
    fn credible_callers(&self) -> impl Iterator<Item = Location> {
        let stacks = self.held.iter().filter_map(|held| match held {
            Held::Stack(range) => Some(&self.held_locations[range.clone()]),
            _ => None,
        });
        let in_code = stacks.flat_map(|stack| stack.iter().copied().take_while(|location| location.module.is_some()));
        in_code.filter(|location| location.is_return)
    }

    /// Sets the emitter's stack. Returns `None` if that needs a module which is not open yet, unless `may_open` is set.
    #[inline]
    fn set_stack(
        &mut self,
        stack: &[Location],
        may_open: bool,
        modules: &mut Modules<'_>,
        emit: &mut Emitter<'_>,
    ) -> Result<Option<NamedStack>> {
        emit.stack.truncate(0);
        let mut unnamed_leaf = None;
        if let Some((&leaf, mut callers)) = stack.split_first() {
            loop {
                let frame_of = |&caller| self.callers.get(caller).map(|index| FrameId::from_index(index as usize));
                let known = emit.stack.extend_while(callers.iter().rev(), frame_of);
                let Some((&new, rest)) = callers[..callers.len() - known].split_last() else { break };
                if self.push_frames(new, true, may_open, modules, emit)?.is_none() {
                    return Ok(None);
                }
                callers = rest;
            }
            let Some(has_name) = self.push_frames(leaf, false, may_open, modules, emit)? else { return Ok(None) };
            unnamed_leaf = leaf.module.filter(|_| !has_name);
        }
        self.frames.missing.count_stack(unnamed_leaf);
        Ok(Some(NamedStack { unnamed_leaf }))
    }

    /// Does the work of `set_stack` for a location that is not in the cache. Returns whether any of its frames has a name.
    #[inline(never)]
    fn push_frames(
        &mut self,
        location: Location,
        is_caller: bool,
        may_open: bool,
        modules: &mut Modules<'_>,
        emit: &mut Emitter<'_>,
    ) -> Result<Option<bool>> {
        let (frames, has_name) = match self.frames.known(location) {
            Some(known) => known,
            None if !may_open && modules.is_unopened_at(location) => return Ok(None),
            None => {
                self.frames.learn(location, modules, |frame, frames| emit.perf_frames(frame, frames))?;
                self.frames.known(location).unwrap_or_default()
            }
        };
        if is_caller && let &[frame] = frames {
            self.callers.insert(location, frame.index() as u32);
        }
        emit.stack.extend(frames.iter().copied());
        Ok(Some(has_name))
    }

    pub fn finish(mut self, modules: &mut Modules<'_>, emit: &mut Emitter<'_>) -> Result<()> {
        self.flush(modules, emit)?;
        self.frames.missing.report(modules, "samples", emit.log);
        self.reporter.finish(emit)
    }
}

/// Removes most duplicates cheaply. Stacks repeat their callers, so a small table of the latest ones finds those.
fn without_most_repeats(locations: impl Iterator<Item = Location>) -> Vec<Location> {
    const SLOTS: usize = 1024;
    let mut latest = [None; SLOTS];
    let mut kept = Vec::new();
    for location in locations {
        let slot = &mut latest[location.offset as usize % SLOTS];
        if slot.replace(location) != Some(location) {
            kept.push(location);
        }
    }
    kept
}
