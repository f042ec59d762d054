//! A stack builder for the tracers that list a stack's frames leaf first, and then its count.

use crate::io::{Line, Position, Result};
use crate::profile::{
    DeclaredMetric, FingerprintCache, FrameId, LabelSetId, MAX_FRAMES, Sample, Tally, Weight, too_deep,
};
use crate::read::emit::Emitter;
use crate::symbol::FrameInfo;

#[derive(Default)]
pub struct LeafFirst {
    frames: Vec<FrameId>,
    first_line: u64,
    /// The frames of recent lines, by the hash of the line.
    known: FingerprintCache<FrameId, { 1 << 12 }>,
}

impl LeafFirst {
    #[inline]
    pub fn push(&mut self, frame: FrameId, line: Line<'_>) -> Result<()> {
        if self.frames.is_empty() {
            self.first_line = line.number;
        }
        self.frames.push(frame);
        if self.frames.len() > MAX_FRAMES { Err(too_deep()) } else { Ok(()) }
    }

    /// Adds the frame that `symbol` parses from a line. The result is cached, so it must depend only on the line's
    /// text.
    #[inline]
    pub fn push_line<'l>(
        &mut self,
        line: Line<'l>,
        symbol: impl FnOnce() -> FrameInfo<'l>,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        let frame = self.known.get_or(self.known.fingerprint([line.text]), || emit.frame(symbol()))?;
        self.push(frame, line)
    }

    pub fn is_empty(&self) -> bool {
        self.frames.is_empty()
    }

    /// Reports the stack as a sample, and starts a new one. `count` is the weight in decimal digits.
    pub fn count(
        &mut self,
        count: &[u8],
        metric: DeclaredMetric,
        labels: LabelSetId,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        self.frames.reverse();
        emit.stack.assign(&self.frames);
        self.frames.clear();
        let tally = Tally::of(Weight::parse(count).map_err(|_| Weight::overflow())?);

        emit.sample(Sample { labels, ..Sample::new(metric, tally) })?;
        if emit.forget_ids_if_large() {
            self.known = FingerprintCache::default();
        }
        Ok(())
    }

    /// Silently discards a stack that is not wanted.
    pub fn discard(&mut self) {
        self.frames.clear();
    }

    /// Discards any frames that were not followed by a count, and reports them as skipped.
    pub fn abandon(&mut self, emit: &mut Emitter<'_>) -> Result<()> {
        match std::mem::take(&mut self.frames).len() as u64 {
            0 => Ok(()),
            lines => {
                emit.log.problems(Position::Line(self.first_line), lines, "skipped", || "a stack with no count".into())
            }
        }
    }
}
