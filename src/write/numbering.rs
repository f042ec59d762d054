//! Numbers for the frames that a file really uses.

use crate::io::Result;
use crate::profile::{FrameId, Memo};

/// Counts from 0, in the order of first use. Frame ids will not do: they include what the steps removed.
#[derive(Default)]
pub struct Numbering {
    numbers: Memo<FrameId, u64>,
    pub frames: Vec<FrameId>,
}

impl Numbering {
    pub fn of(&mut self, frame: FrameId) -> Result<u64> {
        self.numbers.get_or(frame, || {
            self.frames.push(frame);
            Ok(self.frames.len() as u64 - 1)
        })
    }
}
