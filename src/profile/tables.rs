//! What the ids in stacks and samples stand for.

use super::{FrameId, Frames, Interner, LabelSetId, LabelSets, Metrics, id_type};
use crate::symbol::{SourceLocation, module_in_frame};

id_type! {
    /// A module, a file, or a label's key or value.
    pub StrId
}

#[derive(Default)]
pub struct Tables {
    pub frames: Frames,
    pub strings: Interner<StrId>,
    pub labels: LabelSets,
    pub metrics: Metrics,
}

impl Tables {
    /// A frame's module: from its origin, or else as its text spells it.
    pub fn module(&self, frame: FrameId) -> Option<&[u8]> {
        match self.frames.origin(frame).module {
            Some(module) => Some(self.strings.get(module)),
            None => module_in_frame(self.frames.name(frame)),
        }
    }

    /// A frame's file and line: from its origin, or else as its text spells them.
    pub fn file_and_line(&self, frame: FrameId) -> Option<(&[u8], Option<i64>)> {
        let origin = self.frames.origin(frame);
        if let Some(file) = origin.file {
            return Some((self.strings.get(file), origin.line));
        }
        let location = SourceLocation::of(self.frames.name(frame))?;
        Some((location.file, location.line.and_then(|line| line.try_into().ok())))
    }

    /// Each label's key and value.
    pub fn labels_of(&self, set: LabelSetId) -> impl Iterator<Item = (&[u8], &[u8])> + Clone {
        self.labels.get(set).labels.iter().map(|label| (self.strings.get(label.key), self.strings.get(label.value)))
    }

    /// Whether a run that streams should start them afresh.
    pub fn is_large(&self) -> bool {
        self.frames.is_large() || self.strings.is_large() || self.labels.is_large()
    }

    /// Makes every id void but those of metrics.
    pub fn forget(&mut self) {
        *self = Tables { metrics: std::mem::take(&mut self.metrics), ..Tables::default() };
    }
}
