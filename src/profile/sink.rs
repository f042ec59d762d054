//! What readers push, and what they push it into.

use super::{FrameId, Frames, Scale, Weight};
use crate::io::{Error, Result};

pub const MAX_FRAMES: usize = 1_000_000;

pub fn too_deep() -> Error {
    Error::failed("a stack is deeper than the limit of 1,000,000 frames")
}

pub trait Sink {
    fn sample(&mut self, frames: &Frames, stack: &Stack, tally: Tally) -> Result<()>;

    /// The reader is about to wait for input, or is done: nothing may be held back that need not be.
    fn flush(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether each sample is passed on at once, and no frame id is kept.
    fn streams(&self) -> bool {
        false
    }
}

/// Frames, root first, and how many of the outer ones the last sample had too.
///
/// A sink need only look at the rest, so a deep tree costs its nodes and not their square.
#[derive(Default)]
pub struct Stack {
    frames: Vec<FrameId>,
    unchanged: usize,
    /// Neighbouring samples have little in common, as with samples from many threads.
    pub is_scattered: bool,
}

impl Stack {
    pub fn frames(&self) -> &[FrameId] {
        &self.frames
    }

    pub fn len(&self) -> usize {
        self.frames.len()
    }

    pub fn unchanged(&self) -> usize {
        self.unchanged
    }

    #[inline]
    pub fn push(&mut self, frame: FrameId) {
        self.frames.push(frame);
    }

    pub fn pop(&mut self) {
        self.truncate(self.len().saturating_sub(1));
    }

    #[inline]
    pub fn truncate(&mut self, depth: usize) {
        self.frames.truncate(depth);
        self.unchanged = self.unchanged.min(depth);
    }

    /// Replaces all the frames.
    #[inline]
    pub fn assign(&mut self, frames: &[FrameId]) {
        let same = self.frames.iter().zip(frames).take_while(|(old, new)| old == new).count();
        self.truncate(same);
        self.frames.extend_from_slice(&frames[same..]);
    }

    /// The sink has seen these frames.
    pub fn mark_delivered(&mut self) {
        self.unchanged = self.len();
    }

    /// The sink has since seen another stack.
    pub fn mark_undelivered(&mut self) {
        self.unchanged = 0;
    }
}

/// What a stack weighs. The `before` figures are the other side of a comparison, and else zero.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub weight: Weight,
    pub before: Weight,
    /// How many samples make up `weight`; 0 where the input does not say.
    pub samples: u64,
    pub samples_before: u64,
}

impl Tally {
    /// A weight made of an unknown number of samples.
    pub fn of(weight: Weight) -> Tally {
        Tally { weight, ..Tally::default() }
    }

    pub fn sampled(weight: Weight, samples: u64) -> Tally {
        Tally { weight, samples, ..Tally::default() }
    }

    pub fn is_zero(&self) -> bool {
        self.weight.is_zero() && self.before.is_zero()
    }

    #[inline]
    pub fn add(&mut self, other: Tally) -> Result<()> {
        self.weight = self.weight.checked_add(other.weight)?;
        self.before = self.before.checked_add(other.before)?;
        self.samples = self.samples.saturating_add(other.samples);
        self.samples_before = self.samples_before.saturating_add(other.samples_before);
        Ok(())
    }

    pub fn scaled(self, scale: Scale) -> Result<Tally> {
        Ok(Tally { weight: scale.apply(self.weight)?, before: scale.apply(self.before)?, ..self })
    }
}
