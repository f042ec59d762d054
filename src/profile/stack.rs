//! The stack that a reader edits between samples.

use super::FrameId;
use crate::io::Error;

pub const MAX_FRAMES: usize = 1_000_000;

pub fn too_deep() -> Error {
    Error::failed("a stack is deeper than the limit of 1,000,000 frames")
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

    #[inline]
    pub fn extend(&mut self, frames: impl IntoIterator<Item = FrameId>) {
        self.frames.extend(frames);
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
}
