//! Austin's folded stacks, whose first comments say what the weights are. In its full mode a line ends in three numbers.
//!
//! ```text
//! # austin: 3.7.0
//! # mode: full
//!
//! P311;T0:311;till.py:main:28;till.py:ring:12 25066,0,4096
//! ```

use bstr::ByteSlice;

use super::is_comment;
use crate::io::text::last_word;
use crate::io::{Input, Result};
use crate::profile::{Sample, Tally, Unit, Weight};
use crate::read::emit::Emitter;
use crate::symbol::FrameInfo;
use crate::transform::MetricOffer;

pub const VERSION_COMMENT: &[u8] = b"# austin: ";

/// The profiled program may print this much before the first stack.
const MAX_HEADER: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Time,
    Memory,
    Full,
}

impl Mode {
    /// Looks at the lines before the first stack, without consuming them. `None` if they are not Austin's.
    pub fn of(input: &mut Input, is_stack: impl Fn(&[u8]) -> bool) -> Result<Option<Mode>> {
        let mut is_austin = false;
        let mut mode = Mode::Time;
        let mut start = 0;
        while start < MAX_HEADER {
            let Some(length) = input.buffered()[start..].find_byte(b'\n') else {
                if input.buffered().len() < MAX_HEADER && input.fill()? {
                    continue;
                }
                break;
            };
            match input.buffered()[start..start + length].trim_ascii() {
                b"# mode: memory" => mode = Mode::Memory,
                b"# mode: full" => mode = Mode::Full,
                line if line.starts_with(VERSION_COMMENT) => is_austin = true,
                line if is_stack(line) || is_austin && !line.is_empty() && !is_comment(line) => break,
                _ => {}
            }
            start += length + 1;
        }
        Ok(is_austin.then_some(mode))
    }

    pub fn unit(self) -> Unit {
        Unit::named(if self == Mode::Memory { "bytes" } else { "microseconds" })
    }
}

/// The weights of `wall`, `cpu` and `alloc`, from `TIME,IDLE,MEMORY` or from `TIME` alone.
fn weights(word: &[u8]) -> Option<[Weight; 3]> {
    let mut numbers = word.split_str(",");
    let time = Weight::parse(numbers.next()?).ok()?;
    match [numbers.next(), numbers.next(), numbers.next()] {
        [None, ..] => Some([time, Weight::ZERO, Weight::ZERO]),
        [Some(idle @ (b"0" | b"1")), Some(memory), None] => {
            let freed = memory.strip_prefix(b"-");
            let bytes = Weight::parse(freed.unwrap_or(memory)).ok()?;
            Some([
                time,
                if idle == b"0" { time } else { Weight::ZERO },
                if freed.is_none() { bytes } else { Weight::ZERO },
            ])
        }
        _ => None,
    }
}

pub fn read_full(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let offers = [("wall", Mode::Time), ("cpu", Mode::Time), ("alloc", Mode::Memory)];
    let needed = emit.metrics(&offers.map(|(name, mode)| MetricOffer::new(name, Some(mode.unit()))), 0)?;
    emit.has_records = true;
    while let Some(line) = input.line_after(|| emit.flush())? {
        let text = line.text.trim_ascii();
        if text.is_empty() || is_comment(text) {
            continue;
        }
        let (stack, word) = last_word(text);
        let Some(weights) = weights(word) else {
            emit.log.skip_line(line.number, text, "the line does not end in TIME,IDLE,MEMORY")?;
            continue;
        };
        if !line.ended {
            super::note_cut_weight(line.number, emit);
        }
        emit.forget_ids_if_large();
        emit.stack.truncate(0);
        for name in stack.trim_ascii_end().split_str(";").filter(|name| !name.is_empty()) {
            let frame = emit.frame(FrameInfo::finished(name))?;
            emit.stack.push(frame);
        }
        for &(offer, metric) in needed.iter().filter(|&&(offer, _)| !weights[offer].is_zero()) {
            emit.sample(Sample::new(metric, Tally::of(weights[offer])))?;
        }
    }
    Ok(())
}
