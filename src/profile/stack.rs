//! The stack that a reader edits between samples, and its folded text.

use super::FrameId;
use crate::io::{Error, Result, limits};

pub const MAX_FRAMES: usize = 1_000_000;

pub fn too_deep() -> Error {
    Error::failed("a stack is deeper than the limit of 1,000,000 frames")
}

/// The frames of a sample, root first, and the number of outer frames that the last sample had too.
///
/// A sink looks only at the frames that have changed. So a deep tree costs time in proportion to its nodes, and not to
/// their square.
#[derive(Default)]
pub struct Stack {
    frames: Vec<FrameId>,
    unchanged: usize,
    /// Consecutive samples share few frames, as when they come from many threads.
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

    #[inline]
    pub fn extend_from_slice(&mut self, frames: &[FrameId]) {
        self.frames.extend_from_slice(frames);
    }

    /// Pushes the frame of each item, up to the first that has none. Returns the number of frames. This is faster than
    /// pushing them one by one, which must store the length each time.
    #[inline]
    pub fn extend_while<T>(
        &mut self,
        items: impl Iterator<Item = T>,
        frame_of: impl Fn(T) -> Option<FrameId>,
    ) -> usize {
        const AT_ONCE: usize = 32;
        let start = self.len();
        let mut frames = items.map_while(frame_of);
        loop {
            let mut found = [FrameId::default(); AT_ONCE];
            let count = found.iter_mut().zip(&mut frames).map(|(place, frame)| *place = frame).count();
            let length = self.len() + count;
            self.frames.extend_from_slice(&found);
            self.frames.truncate(length);
            if count < AT_ONCE {
                return length - start;
            }
        }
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

    /// Records that the sink has seen all the current frames.
    pub fn mark_delivered(&mut self) {
        self.unchanged = self.len();
    }
}

/// A stack's frames joined by `;`. Updating it costs only the frames that change.
#[derive(Default)]
pub struct StackText {
    text: Vec<u8>,
    /// Where each frame ends in `text`.
    ends: Vec<usize>,
}

impl StackText {
    pub fn bytes(&self) -> &[u8] {
        &self.text
    }

    pub fn ends(&self) -> &[usize] {
        &self.ends
    }

    #[inline]
    pub fn push(&mut self, name: &[u8]) -> Result<()> {
        limits::LINE_BYTES.reserve(&mut self.text, name.len() + 1)?;
        if !self.ends.is_empty() {
            self.text.push(b';');
        }
        self.text.extend_from_slice(name);
        self.ends.push(self.text.len());
        Ok(())
    }

    #[inline]
    pub fn pop(&mut self) {
        self.truncate(self.ends.len().saturating_sub(1));
    }

    #[inline]
    pub fn truncate(&mut self, depth: usize) {
        self.ends.truncate(depth);
        self.text.truncate(self.ends.last().copied().unwrap_or(0));
    }

    /// Returns the text of the frame at `depth`.
    pub fn frame(&self, depth: usize) -> &[u8] {
        &self.text[self.start(depth)..self.ends[depth]]
    }

    /// Returns the offset at which the frame at `depth` starts.
    pub fn start(&self, depth: usize) -> usize {
        depth.checked_sub(1).map_or(0, |outer| self.ends[outer] + 1)
    }
}
