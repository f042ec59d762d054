//! Folded stacks: frames root first, then a weight.
//!
//! ```text
//! main;parse;read 42
//! main;draw 0.5
//! ```

use bstr::ByteSlice;
use memchr::memchr_iter;

use crate::io::text::{is_digits, last_word};
use crate::io::{Input, Result};
use crate::profile::{ColumnId, MAX_FRAMES, NumberError, Sample, Tally, Weight, too_deep};
use crate::read::emit::Emitter;
use crate::read::format::{Candidate, Claim, Detector, Format, Reader};
use crate::simd::{common_prefix, find_all};
use crate::transform::Symbol;

pub const FORMAT: Format = Format {
    name: "folded",
    help: "one stack a line, as from FlameGraph, async-profiler, py-spy and austin",
    detector: Detector::Line(claim),
    reader: Reader::Samples(read),
};

/// Any text may have lines that end in a number, so this is the weakest claim.
fn claim(Candidate { line, previous }: Candidate<'_>) -> Claim {
    match has_weight(line) {
        true if has_weight(previous) && has_frames(line) => Claim::Sure,
        true => Claim::Maybe,
        false => Claim::No,
    }
}

pub fn has_frames(line: &[u8]) -> bool {
    // In prose and in source code, a blank follows a `;`.
    memchr_iter(b';', line).any(|at| line.get(at + 1) != Some(&b' '))
}

fn has_weight(line: &[u8]) -> bool {
    !is_comment(line) && Weight::parse(last_word(line).1).is_ok()
}

pub fn is_comment(line: &[u8]) -> bool {
    line.starts_with(b"# ") || line == b"#"
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let metric = emit.only_metric("weight", None)?;
    let two_weights = emit.needs.two_weights;
    let mut last = LastStack::default();
    while let Some(line) = input.line_after(|| emit.flush())? {
        let text = line.text.trim_ascii();
        if text.is_empty() || is_comment(text) {
            continue;
        }
        let Weighed { stack, before, weight } = match split_weights(text, two_weights) {
            Ok(weighed) => weighed,
            Err(NumberError::TooLarge) => return Err(Weight::overflow()),
            Err(error) => {
                emit.log.skip_line(line.number, text, why_no_weight(text, error, two_weights))?;
                continue;
            }
        };
        if emit.forget_ids_if_large() {
            last = LastStack::default();
        }
        last.replace_with(stack, emit)?;
        if let Some(before) = before {
            emit.sample(Sample { column: ColumnId::BEFORE, ..Sample::new(metric, Tally::of(before)) })?;
        }
        emit.sample(Sample::new(metric, Tally::of(weight)))?;
    }
    // Comments alone are an empty profile.
    emit.has_records |= emit.log.first_problem().is_none();
    Ok(())
}

struct Weighed<'a> {
    stack: &'a [u8],
    before: Option<Weight>,
    weight: Weight,
}

#[inline]
fn split_weights(line: &[u8], two_weights: bool) -> Result<Weighed<'_>, NumberError> {
    let (mut stack, word) = last_word(line);
    let weight = Weight::parse(word)?;
    let mut before = None;
    if two_weights {
        let (rest, word) = last_word(stack);
        (stack, before) = (rest, Some(Weight::parse(word)?));
    }
    Ok(Weighed { stack: stack.trim_ascii_end(), before, weight })
}

fn why_no_weight(line: &[u8], error: NumberError, two_weights: bool) -> &'static str {
    let word = last_word(line).1;
    if error == NumberError::Negative {
        "the weight is negative"
    } else if word.contains(&b',') && word.split(|byte| b",.".contains(byte)).all(is_digits) {
        "the weight has a comma, where only a decimal point is read"
    } else if word.contains_str("\u{a0}") {
        "a no-break space stands before the weight, as in text pasted from a web page"
    } else if two_weights {
        "the line does not end in the two weights of a diff"
    } else {
        "the line does not end in a weight"
    }
}

/// Neighbouring lines mostly start alike, so only the frames that differ are split and looked up.
#[derive(Default)]
struct LastStack {
    text: Vec<u8>,
    /// Where each frame of the emitter's stack ends in `text`.
    ends: Vec<usize>,
}

impl LastStack {
    #[inline]
    fn replace_with(&mut self, stack: &[u8], emit: &mut Emitter<'_>) -> Result<()> {
        let same = common_prefix(&self.text, stack);
        self.text.truncate(same);
        self.text.extend_from_slice(&stack[same..]);
        let ends_frame = stack.get(same).is_none_or(|&byte| byte == b';');
        let shared = self.ends.iter().rposition(|&end| end < same + usize::from(ends_frame)).map_or(0, |last| last + 1);
        self.ends.truncate(shared);
        emit.stack.truncate(shared);

        let first = self.ends.last().map_or(0, |&end| stack.len().min(end + 1));
        let mut start = first;
        for end in find_all(b';', &stack[first..]).map(|at| first + at).chain([stack.len()]) {
            if end > start {
                let frame = emit.frame(Symbol::finished(&stack[start..end]))?;
                emit.push(frame);
                self.ends.push(end);
                if self.ends.len() > MAX_FRAMES {
                    return Err(too_deep());
                }
            }
            start = end + 1;
        }
        Ok(())
    }
}
