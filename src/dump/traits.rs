//! What each frame of a dump says about waiting, worked out once for each distinct frame.

use ahash::HashMap;

use super::{TextId, ThreadFrame, ThreadTable};
use crate::symbol::waits::{FrameTraits, Role, WAIT_DEPTH};

#[derive(Default)]
pub struct TraitsCache(HashMap<(TextId, Option<TextId>, Option<TextId>), FrameTraits>);

impl TraitsCache {
    pub fn of(&mut self, table: &ThreadTable, frame: &ThreadFrame) -> FrameTraits {
        *self.0.entry((frame.name, frame.location, frame.module)).or_insert_with(|| {
            let text = |id: Option<TextId>| id.map_or(&b""[..], |id| table.text(id));
            FrameTraits::of(table.text(frame.name), text(frame.location), text(frame.module))
        })
    }

    pub fn of_stack(&mut self, table: &ThreadTable, frames: &[ThreadFrame]) -> Vec<FrameTraits> {
        frames.iter().map(|frame| self.of(table, frame)).collect()
    }

    /// The innermost frames, which are all that can explain a wait.
    pub fn of_innermost(&mut self, table: &ThreadTable, frames: &[ThreadFrame]) -> Vec<FrameTraits> {
        self.of_stack(table, &frames[..frames.len().min(WAIT_DEPTH)])
    }

    /// The index of the frame at which the program itself stands, in a stack that is leaf first. That is the innermost
    /// one outside the libraries and the code of its lock, and one with a source position if there is any.
    pub fn place_in(&mut self, table: &ThreadTable, frames: &[ThreadFrame]) -> Option<usize> {
        let innermost = self.of_innermost(table, frames);
        let in_handler = innermost.iter().take_while(|frame| frame.role != Role::SignalFrame).count();
        // A library's own mutex may wait through helpers that are not in the table.
        let start = innermost[..in_handler].iter().rposition(|frame| matches!(frame.role, Role::Lock(_))).unwrap_or(0);
        let mut without_position = None;
        for (index, frame) in frames.iter().enumerate().skip(start) {
            let traits = self.of(table, frame);
            if traits.is_programs_own() && frame.location.is_some() {
                return Some(index);
            }
            let is_unnamed_code = traits.role == Role::Unnamed && !traits.is_library && frame.address != 0;
            if traits.is_programs_own() || is_unnamed_code {
                without_position.get_or_insert(index);
            }
        }
        without_position
    }
}
