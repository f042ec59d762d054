//! Numbers for the frames that a file really uses.

use crate::profile::{FrameId, FrameMemo};

/// Counts from 0, in the order of first use. Frame ids will not do: they include what the steps removed.
#[derive(Default)]
pub struct Numbering {
    numbers: FrameMemo<u64>,
    pub frames: Vec<FrameId>,
}

impl Numbering {
    pub fn of(&mut self, frame: FrameId) -> u64 {
        self.numbers.get_or(frame, || {
            self.frames.push(frame);
            self.frames.len() as u64 - 1
        })
    }
}
