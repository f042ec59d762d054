//! Helpers for the profilers that print a call tree as rows, each with its depth.

use crate::io::{Line, Result};
use crate::profile::{DeclaredMetric, FrameId, NumberError, Sample, Tally, Weight};
use crate::read::emit::Emitter;

/// Cuts the stack to `level` frames and pushes `frame`. Returns false, and reports the row as skipped, if it has no
/// parent row.
pub fn enter_row(level: usize, frame: FrameId, line: Line<'_>, emit: &mut Emitter<'_>) -> Result<bool> {
    if level > emit.stack.len() {
        emit.log.skip_line(line.number, line.text, "the row skips a level")?;
        return Ok(false);
    }
    emit.stack.truncate(level);
    emit.stack.push(frame);
    Ok(true)
}

/// Reports an unreadable row as skipped. Its children are then skipped too, instead of being attached to the previous
/// sibling.
pub fn skip_row(level: usize, cause: &str, line: Line<'_>, emit: &mut Emitter<'_>) -> Result<()> {
    emit.stack.truncate(level);
    emit.log.skip_line(line.number, line.text, cause)
}

/// Emits a row's value as a sample. A row without a valid number is reported, but remains the parent of its children.
pub fn report_figure(
    text: Option<&[u8]>,
    metric: DeclaredMetric,
    tally: fn(Weight) -> Tally,
    line: Line<'_>,
    emit: &mut Emitter<'_>,
) -> Result<()> {
    match Weight::parse(text.unwrap_or_default().trim_ascii()) {
        Ok(weight) => emit.sample(Sample::new(metric, tally(weight))),
        Err(_) if !metric.is_chosen() => Ok(()),
        Err(NumberError::TooLarge) => Err(Weight::overflow()),
        Err(_) => emit.log.skip_line(line.number, line.text, "the row has no number"),
    }
}
