//! For the profilers that print a call tree as rows, each at a level.

use crate::io::{Line, Result};
use crate::profile::{DeclaredMetric, FrameId, NumberError, Sample, Tally, Weight};
use crate::read::emit::Emitter;

/// Makes `frame` the stack's end at `level`. A row that skips a level has no place, and is noted.
pub fn enter_row(level: usize, frame: FrameId, line: Line<'_>, emit: &mut Emitter<'_>) -> Result<bool> {
    if level > emit.stack.len() {
        emit.log.skip_line(line.number, line.text, "the row skips a level")?;
        return Ok(false);
    }
    emit.stack.truncate(level);
    emit.stack.push(frame);
    Ok(true)
}

/// Notes a row that cannot be read. Its children then have no place either, and do not go to its sibling.
pub fn skip_row(level: usize, cause: &str, line: Line<'_>, emit: &mut Emitter<'_>) -> Result<()> {
    emit.stack.truncate(level);
    emit.log.skip_line(line.number, line.text, cause)
}

/// Reports a row's figure. A row without one is noted, and still holds its children.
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
