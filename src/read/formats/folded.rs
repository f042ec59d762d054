//! Folded stacks: frames root first, then a weight.
//!
//! ```text
//! main;parse;read 42
//! main;draw 0.5
//! ```

use memchr::memchr_iter;

use crate::io::text::{is_digits, last_word};
use crate::io::{Input, Result};
use crate::profile::{MAX_FRAMES, NumberError, Tally, Weight, too_deep};
use crate::read::context::Context;
use crate::read::detect::{Candidate, Detector};
use crate::read::formats::{Format, Reader};
use crate::simd::{common_prefix, find_near};

pub const FORMAT: Format = Format {
    name: "folded",
    help: "one stack a line, as from FlameGraph, async-profiler, py-spy and austin",
    detector: Detector::Line(claims),
    reader: Reader::Samples(read),
};

fn claims(candidate: Candidate<'_>) -> bool {
    // In prose and in source code, a blank follows a `;`.
    let has_frames = |line: &[u8]| memchr_iter(b';', line).any(|at| line.get(at + 1) != Some(&b' '));
    has_weight(candidate.line) && has_weight(candidate.previous) && has_frames(candidate.line)
}

pub fn has_weight(line: &[u8]) -> bool {
    !is_comment(line) && Weight::parse(last_word(line).1).is_ok()
}

fn is_comment(line: &[u8]) -> bool {
    line.starts_with(b"# ") || line == b"#"
}

fn read(input: &mut Input, cx: &mut Context<'_>) -> Result<()> {
    let mut last = LastStack::default();
    while let Some(line) = input.line_after(|| cx.flush())? {
        let text = line.text.trim_ascii();
        if text.is_empty() || is_comment(text) {
            continue;
        }
        match split_weights(text, cx.options.two_weights) {
            Ok((stack, tally)) => {
                if cx.forget_frames_if_large() {
                    last = LastStack::default();
                }
                last.replace_with(stack, cx)?;
                cx.sample(tally)?;
            }
            Err(NumberError::TooLarge) => return Err(Weight::overflow()),
            Err(error) => cx.log.skip_line(line.number, text, why_no_weight(text, error, cx.options.two_weights))?,
        }
    }
    // Comments alone are an empty profile.
    cx.found.records |= cx.log.first_problem().is_none();
    Ok(())
}

#[inline]
fn split_weights(line: &[u8], two_weights: bool) -> Result<(&[u8], Tally), NumberError> {
    let (mut stack, word) = last_word(line);
    let mut tally = Tally::of(Weight::parse(word)?);
    if two_weights {
        let (rest, word) = last_word(stack);
        (stack, tally.before) = (rest, Weight::parse(word)?);
    }
    Ok((stack.trim_ascii_end(), tally))
}

fn why_no_weight(line: &[u8], error: NumberError, two_weights: bool) -> &'static str {
    let word = last_word(line).1;
    if error == NumberError::Negative {
        "the weight is negative"
    } else if word.contains(&b',') && word.split(|byte| b",.".contains(byte)).all(is_digits) {
        "the weight has a comma, where only a decimal point is read"
    } else if two_weights {
        "the line does not end in the two weights that --diff reads"
    } else {
        "the line does not end in a weight"
    }
}

/// Neighbouring lines mostly start alike, so only the frames that differ are split and looked up.
#[derive(Default)]
struct LastStack {
    text: Vec<u8>,
    /// Where each frame of `Context::stack` ends in `text`.
    ends: Vec<usize>,
}

impl LastStack {
    #[inline]
    fn replace_with(&mut self, stack: &[u8], cx: &mut Context<'_>) -> Result<()> {
        let same = common_prefix(&self.text, stack);
        self.text.truncate(same);
        self.text.extend_from_slice(&stack[same..]);
        let ends_frame = stack.get(same).is_none_or(|&byte| byte == b';');
        let shared = self.ends.partition_point(|&end| end < same + usize::from(ends_frame));
        self.ends.truncate(shared);
        cx.stack.truncate(shared);

        let mut start = self.ends.last().map_or(0, |&end| end + 1);
        while start < stack.len() {
            let end = find_near(b';', &stack[start..]).map_or(stack.len(), |length| start + length);
            if end > start {
                let frame = cx.finished_frame(&stack[start..end]);
                cx.stack.push(frame);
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
