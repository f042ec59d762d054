//! A stack's frames joined by `;`, kept up to date at the cost of the frames that change.

use crate::io::{Result, limits};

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

    /// The text of the frame at `depth`.
    pub fn frame(&self, depth: usize) -> &[u8] {
        &self.text[self.start(depth)..self.ends[depth]]
    }

    /// Where the frame at `depth` starts.
    pub fn start(&self, depth: usize) -> usize {
        depth.checked_sub(1).map_or(0, |outer| self.ends[outer] + 1)
    }
}
