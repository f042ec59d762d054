//! Folded stacks. Each line has the frames from root to leaf, and then a weight.
//!
//! ```text
//! main;parse;read 42
//! main;draw 0.5
//! ```
//!
//! Blocks of lines are parsed in parallel into batches of name ids, which `Merge` then emits in input order.
//!
//! Austin starts its output with comments that say what the weights mean. In its full mode, a line ends in three
//! numbers:
//!
//! ```text
//! # austin: 3.7.0
//! # mode: full
//!
//! P311;T0:311;till.py:main:28;till.py:ring:12 25066,0,4096
//! ```

use std::ops::Range;

use bstr::ByteSlice;
use memchr::memchr_iter;
use stackpipe_simd::{common_prefix, find_all, find_near};

use crate::io::text::{excerpt, is_digits, last_word};
use crate::io::{Error, Input, Position, Result, without_byte_order_mark};
use crate::profile::{
    ColumnId, DeclaredMetric, Fingerprint, FingerprintCache, FrameId, Id, MAX_FRAMES, NumberError, Sample, Tally, Unit,
    Weight, id_type, too_deep,
};
use crate::read::common::blocks::{BlockParser, parse_blocks};
use crate::read::emit::{Emitter, ReaderRequirements};
use crate::read::format::{Candidate, Claim, Detector, Format, Reader};
use crate::symbol::FrameInfo;
use crate::transform::MetricOffer;

pub const FORMAT: Format = Format {
    name: "folded",
    help: "one stack a line, as from FlameGraph, async-profiler, py-spy and austin",
    has_addresses: false,
    detector: Detector::Line(claim),
    reader: Reader::Samples(read),
};

/// Any text may have lines that end in a number, so one such line is only a weak claim.
fn claim(Candidate { line, previous }: Candidate<'_>) -> Claim {
    match has_weight(line) {
        true if has_weight(previous) && has_frames(line) => Claim::Sure,
        true => Claim::Maybe,
        false => Claim::sure_if(line.starts_with(VERSION_COMMENT)),
    }
}

pub fn has_frames(line: &[u8]) -> bool {
    // In prose and in source code, a `;` is followed by a space.
    memchr_iter(b';', line).any(|at| line.get(at + 1) != Some(&b' '))
}

fn has_weight(line: &[u8]) -> bool {
    !is_comment(line) && Weight::parse(last_word(line).1).is_ok()
}

fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    let needs = emit.needs;
    let austin = Mode::of(input, has_weight)?;
    if austin == Some(Mode::Full) {
        return read_full(input, emit);
    }
    let metric = emit.only_metric("weight", austin.map(Mode::unit))?;
    let mut merge = Merge { metric, frames: vec![Vec::new(); needs.threads], lines: 0, stacks: 0 };
    parse_blocks(input, emit.take_threads(), || Parser::new(needs), |thread, batch| merge.add(thread, batch, emit))?;
    // A file with only comments is a valid empty profile.
    emit.has_records |= emit.log.first_problem().is_none();
    Ok(())
}

fn note_cut_weight(line: u64, emit: &mut Emitter<'_>) {
    emit.log.note_at(Position::Line(line), "the last line has no newline, so its weight may be cut");
}

/// Receives the parsers' batches in input order, and emits their stacks.
struct Merge {
    metric: DeclaredMetric,
    /// For each thread, the frames that its parser's name ids stand for.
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
        // A single stack without a newline was probably typed by hand, and not cut off.
        if batch.ends_in_weight && self.stacks > 1 {
            note_cut_weight(self.lines, emit);
        }
        emit.flush()
    }
}

/// Turns name ids into frames. A name is interned at its first use, so that frame ids do not depend on how the input
/// was divided into blocks.
struct Names<'a> {
    frames: &'a mut Vec<FrameId>,
    new: &'a [u8],
}

impl Names<'_> {
    #[inline]
    fn push_all(&mut self, ids: &[NameId], emit: &mut Emitter<'_>) -> Result<()> {
        // A new name has the highest id so far, and the new names are in the order of their ids.
        let needed = ids.iter().map(|id| id.index() + 1).max().unwrap_or(0);
        while self.frames.len() < needed {
            let (name, rest) = self.new.split_at(self.new.find_byte(b';').unwrap_or_default());
            self.frames.push(emit.frame(FrameInfo::finished(name))?);
            self.new = &rest[1..];
        }
        emit.stack.extend(ids.iter().map(|id| self.frames[id.index()]));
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

id_type! {
    /// One parser's id for a name. A name that was evicted from the parser's cache gets a new id.
    pub NameId
}

/// The estimated memory that the merge needs for each name, in addition to its text.
const BYTES_PER_NAME: usize = 32;
/// When a parser's names exceed this size, its ids restart from 0, so that the merge can forget the old names.
const MAX_NAME_BYTES: usize = 64 << 20;
const MAX_NAME_BYTES_IN_STREAM: usize = 1 << 20;

#[derive(Default)]
pub struct Batch {
    /// Whether the parser restarted its ids from 0 before this batch.
    pub restarted: bool,
    pub stacks: Vec<ParsedStack>,
    /// The frames of all stacks in sequence, without those that a stack shares with the previous stack.
    pub names: Vec<NameId>,
    /// The names that were given ids in this block, each followed by a `;`.
    pub new_names: Vec<u8>,
    pub lines: u64,
    /// Whether the block ends in the digits of a weight, as it does when the input is cut off.
    pub ends_in_weight: bool,
    pub skipped: u64,
    pub first_skipped: Option<(u64, String)>,
    /// A fatal error in the last line that was parsed.
    pub failure: Option<fn() -> Error>,
}

pub struct ParsedStack {
    /// The line number, counted from the start of the block.
    pub line: u64,
    pub shared: usize,
    pub names_end: usize,
    pub before: Weight,
    pub weight: Weight,
}

pub struct Parser {
    needs: ReaderRequirements,
    cache: FingerprintCache<NameId, { 1 << 13 }>,
    /// The number of names that have been given ids.
    name_count: usize,
    name_bytes: usize,
    /// The end offset of each frame in the text of the previous stack.
    ends: Vec<usize>,
    /// The block's names, with their ranges in the block. They are looked up at the end of the block, after their cache
    /// entries have been prefetched.
    pending: Vec<(Fingerprint, Range<usize>)>,
}

impl BlockParser for Parser {
    type Batch = Batch;

    fn whole_records(bytes: &[u8]) -> Result<Option<usize>> {
        Ok(memchr::memrchr(b'\n', bytes).map(|newline| newline + 1))
    }

    fn parse(&mut self, block: &[u8], batch: &mut Batch) -> Result<()> {
        let most = if self.needs.streams { MAX_NAME_BYTES_IN_STREAM } else { MAX_NAME_BYTES };
        let restarted = self.name_bytes + BYTES_PER_NAME * self.name_count > most;
        if restarted {
            *self = Parser::new(self.needs);
        }
        batch.clear();
        batch.restarted = restarted;
        self.ends.clear();
        let mut last_stack: &[u8] = b"";
        let mut rest = block;
        while !rest.is_empty() && batch.failure.is_none() {
            // Neighbouring lines mostly share a long prefix, so only the rest is searched, split and looked up.
            let same = common_prefix(last_stack, rest);
            let (line, after) = rest.split_at(find_near(b'\n', &rest[same..]).map_or(rest.len(), |end| same + end + 1));
            rest = after;
            batch.lines += 1;
            let text = without_byte_order_mark(line).trim_ascii();
            if text.is_empty() || is_comment(text) {
                continue;
            }
            match split_weights(text, self.needs.two_weights) {
                Ok(weighed) => {
                    let same = if text.as_ptr() == line.as_ptr() { same.min(weighed.stack.len()) } else { 0 };
                    self.add_stack(&weighed, same, weighed.stack.as_ptr().addr() - block.as_ptr().addr(), batch);
                    last_stack = weighed.stack;
                }
                Err(NumberError::TooLarge) => batch.failure = Some(Weight::overflow),
                Err(error) => batch.skip(text, why_no_weight(text, error, self.needs.two_weights)),
            }
        }
        let ends_in_stack = batch.stacks.last().is_some_and(|stack| stack.line == batch.lines);
        batch.ends_in_weight = ends_in_stack && block.last().is_some_and(|byte| !byte.is_ascii_whitespace());
        self.look_up_pending(block, batch);
        Ok(())
    }
}

impl Parser {
    pub fn new(needs: ReaderRequirements) -> Parser {
        Parser {
            needs,
            cache: FingerprintCache::default(),
            name_count: 0,
            name_bytes: 0,
            ends: Vec::new(),
            pending: Vec::new(),
        }
    }

    /// Adds a stack that starts at `offset` in the block. Its first `same` bytes equal those of the previous stack.
    #[inline]
    fn add_stack(
        &mut self,
        &Weighed { stack, before, weight }: &Weighed<'_>,
        same: usize,
        offset: usize,
        batch: &mut Batch,
    ) {
        let ends_frame = stack.get(same).is_none_or(|&byte| byte == b';');
        let shared = self.ends.iter().rposition(|&end| end < same + usize::from(ends_frame)).map_or(0, |last| last + 1);
        self.ends.truncate(shared);

        let first = self.ends.last().map_or(0, |&end| stack.len().min(end + 1));
        let mut start = first;
        for end in find_all(b';', &stack[first..]).map(|at| first + at).chain([stack.len()]) {
            if end > start {
                let fingerprint = self.cache.fingerprint([&stack[start..end]]);
                self.cache.prefetch(fingerprint);
                self.pending.push((fingerprint, offset + start..offset + end));
                self.ends.push(end);
                if self.ends.len() > MAX_FRAMES {
                    batch.failure = Some(too_deep);
                    return;
                }
            }
            start = end + 1;
        }
        batch.stacks.push(ParsedStack { line: batch.lines, shared, names_end: self.pending.len(), before, weight });
    }

    fn look_up_pending(&mut self, block: &[u8], batch: &mut Batch) {
        for (fingerprint, place) in self.pending.drain(..) {
            let id = self.cache.get(fingerprint).unwrap_or_else(|| {
                let id = NameId::from_index(self.name_count);
                self.name_count += 1;
                self.cache.insert(fingerprint, id);
                batch.new_names.extend_from_slice(&block[place]);
                batch.new_names.push(b';');
                id
            });
            batch.names.push(id);
        }
        self.name_bytes += batch.new_names.len();
    }
}

impl Batch {
    fn clear(&mut self) {
        self.stacks.clear();
        self.names.clear();
        self.new_names.clear();
        self.lines = 0;
        self.skipped = 0;
        self.first_skipped = None;
        self.failure = None;
    }

    #[cold]
    fn skip(&mut self, text: &[u8], cause: &str) {
        self.skipped += 1;
        self.first_skipped.get_or_insert_with(|| (self.lines, format!("{cause}: {}", excerpt(text))));
    }
}

pub fn is_comment(line: &[u8]) -> bool {
    line.starts_with(b"# ") || line == b"#"
}

struct Weighed<'a> {
    stack: &'a [u8],
    before: Weight,
    weight: Weight,
}

#[inline]
fn split_weights(line: &[u8], two_weights: bool) -> Result<Weighed<'_>, NumberError> {
    let (mut stack, word) = last_word(line);
    let weight = Weight::parse(word)?;
    let mut before = Weight::ZERO;
    if two_weights {
        let (rest, word) = last_word(stack);
        before = Weight::parse(word)?;
        stack = rest;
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

pub const VERSION_COMMENT: &[u8] = b"# austin: ";

/// The most output that the profiled program may print before the first stack.
const MAX_HEADER: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Time,
    Memory,
    Full,
}

impl Mode {
    /// Peeks at the lines before the first stack. Returns `None` unless they are Austin's header.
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

/// Parses `TIME,IDLE,MEMORY`, or `TIME` alone, into the weights of `wall`, `cpu` and `alloc`.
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
            note_cut_weight(line.number, emit);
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
