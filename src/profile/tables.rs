//! What the ids in stacks and samples stand for.

use super::{Frames, Interner, LabelSetId, LabelSets, Metrics, StrId};

#[derive(Default)]
pub struct Tables {
    pub frames: Frames,
    pub strings: Interner<StrId>,
    pub labels: LabelSets,
    pub metrics: Metrics,
}

impl Tables {
    /// Each label's key and value.
    pub fn labels_of(&self, set: LabelSetId) -> impl Iterator<Item = (&[u8], &[u8])> + Clone {
        self.labels.get(set).labels.iter().map(|label| (self.strings.get(label.key), self.strings.get(label.value)))
    }

    /// The first value of a key.
    pub fn label(&self, set: LabelSetId, key: &[u8]) -> Option<&[u8]> {
        self.labels_of(set).find(|label| label.0 == key).map(|label| label.1)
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
