//! `--pattern`: the one step that sees a whole stack as text.

use super::Pattern;
use crate::io::Result;
use crate::profile::{FrameId, Frames, Stack, StackText};

pub struct Extract {
    pattern: Pattern,
    /// The last stack searched, and its text.
    last: Stack,
    text: StackText,
}

impl Extract {
    pub fn new(pattern: Pattern) -> Extract {
        Extract { pattern, last: Stack::default(), text: StackText::default() }
    }

    /// Leaves the frames of the match in `stack`, which may be none.
    pub(super) fn apply(&mut self, frames: &mut Frames, stack: &mut Vec<FrameId>) -> Result<()> {
        self.last.assign(stack);
        self.text.truncate(self.last.unchanged());
        for &frame in &stack[self.last.unchanged()..] {
            self.text.push(frames.name(frame))?;
        }
        self.last.mark_delivered();

        stack.clear();
        let Some(found) = self.pattern.find(self.text.bytes())? else { return Ok(()) };
        let ends = self.text.ends();
        let first = ends.partition_point(|&end| end <= found.start);
        for (depth, &end) in ends.iter().enumerate().skip(first) {
            let start = self.text.start(depth);
            let matched = start.max(found.start)..end.min(found.end);
            if matched.is_empty() {
                break;
            }
            let frame = self.last.frames()[depth];
            let is_whole = matched == (start..end);
            stack.push(if is_whole { frame } else { frames.renamed(frame, &self.text.bytes()[matched])? });
        }
        Ok(())
    }

    pub(super) fn forget_frames(&mut self) {
        self.last.truncate(0);
    }
}
