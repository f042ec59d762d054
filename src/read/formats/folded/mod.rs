//! Folded stacks: frames root first, then a weight.
//!
//! ```text
//! main;parse;read 42
//! main;draw 0.5
//! ```

mod austin;
mod parser;

use bstr::ByteSlice;
use memchr::memchr_iter;

use crate::io::text::last_word;
use crate::io::{Input, Position, Result};
use crate::profile::{ColumnId, DeclaredMetric, FrameId, Id, Sample, Tally, Weight};
use crate::read::common::blocks::parse_blocks;
use crate::read::emit::Emitter;
use crate::read::format::{Candidate, Claim, Detector, Format, Reader};
use crate::symbol::FrameInfo;
pub use parser::is_comment;
use parser::{Batch, NameId, ParsedStack, Parser};

pub const FORMAT: Format = Format {
    name: "folded",
    help: "one stack a line, as from FlameGraph, async-profiler, py-spy and austin",
    has_addresses: false,
    detector: Detector::Line(claim),
    reader: Reader::Samples(read),
};

/// Any text may have lines that end in a number, so this is the weakest claim.
fn claim(Candidate { line, previous }: Candidate<'_>) -> Claim {
    match has_weight(line) {
        true if has_weight(previous) && has_frames(line) => Claim::Sure,
        true => Claim::Maybe,
        false => Claim::sure_if(line.starts_with(austin::VERSION_COMMENT)),
    }
}

pub fn has_frames(line: &[u8]) -> bool {
    // In prose and in source code, a blank follows a `;`.
    memchr_iter(b';', line).any(|at| line.get(at + 1) != Some(&b' '))
}

fn has_weight(line: &[u8]) -> bool {
    !is_comment(line) && Weight::parse(last_word(line).1).is_ok()
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let needs = emit.needs;
    let austin = austin::Mode::of(input, has_weight)?;
    if austin == Some(austin::Mode::Full) {
        return austin::read_full(input, emit);
    }
    let metric = emit.only_metric("weight", austin.map(austin::Mode::unit))?;
    let mut merge = Merge { metric, frames: vec![Vec::new(); needs.threads], lines: 0, stacks: 0 };
    parse_blocks(input, needs.threads, || Parser::new(needs), |thread, batch| merge.add(thread, batch, emit))?;
    // Comments alone are an empty profile.
    emit.has_records |= emit.log.first_problem().is_none();
    Ok(())
}

fn note_cut_weight(line: u64, emit: &mut Emitter<'_>) {
    emit.log.note_at(Position::Line(line), "the last line has no newline, so its weight may be cut");
}

/// Takes the parsers' batches in input order, and reports their stacks.
struct Merge {
    metric: DeclaredMetric,
    /// By thread: what its parser's ids stand for.
    frames: Vec<Vec<FrameId>>,
    lines: u64,
    stacks: u64,
}

impl Merge {
    fn add(&mut self, thread: usize, batch: &Batch, emit: &mut Emitter<'_>) -> Result<()> {
        if batch.restarted {
            self.frames[thread].clear();
            emit.forget_ids_if_large();
        }
        let line = |in_block: u64| Position::Line(self.lines + in_block);
        let report_skipped = |(number, text): &(u64, String), emit: &mut Emitter<'_>| {
            emit.log.problems(line(*number), batch.skipped, "skipped", || text.clone())
        };
        let mut first_skipped = batch.first_skipped.as_ref();
        let mut names = Names { frames: &mut self.frames[thread], new: &batch.new_names };
        let mut start = 0;
        for stack in &batch.stacks {
            if let Some(skipped) = first_skipped.take_if(|(number, _)| *number < stack.line) {
                report_skipped(skipped, emit)?;
            }
            emit.stack.truncate(stack.shared);
            names
                .push_all(&batch.names[start..stack.names_end], emit)
                .and_then(|()| report(stack, self.metric, emit))
                .map_err(|error| error.at(line(stack.line)))?;
            start = stack.names_end;
        }
        first_skipped.map_or(Ok(()), |skipped| report_skipped(skipped, emit))?;
        if let Some(failure) = batch.failure {
            return Err(failure().at(line(batch.lines)));
        }
        self.lines += batch.lines;
        self.stacks += batch.stacks.len() as u64;
        // A single stack with no newline was typed, and not cut.
        if batch.ends_in_weight && self.stacks > 1 {
            note_cut_weight(self.lines, emit);
        }
        emit.flush()
    }
}

/// A name is looked up where it is first used, so that frames are numbered alike however the input was divided.
struct Names<'a> {
    frames: &'a mut Vec<FrameId>,
    new: &'a [u8],
}

impl Names<'_> {
    #[inline]
    fn push_all(&mut self, ids: &[NameId], emit: &mut Emitter<'_>) -> Result<()> {
        for id in ids {
            if id.index() == self.frames.len() {
                let (name, rest) = self.new.split_at(self.new.find_byte(b';').unwrap_or_default());
                self.frames.push(emit.frame(FrameInfo::finished(name))?);
                self.new = &rest[1..];
            }
            emit.stack.push(self.frames[id.index()]);
        }
        Ok(())
    }
}

#[inline]
fn report(stack: &ParsedStack, metric: DeclaredMetric, emit: &mut Emitter<'_>) -> Result<()> {
    if emit.needs.two_weights {
        emit.sample(Sample { column: ColumnId::BEFORE, ..Sample::new(metric, Tally::of(stack.before)) })?;
    }
    emit.sample(Sample::new(metric, Tally::of(stack.weight)))
}
