//! From a block of whole lines to a batch of ids. Nothing carries over between blocks but the names' ids.

use std::ops::Range;

use bstr::ByteSlice;

use crate::io::text::{excerpt, is_digits, last_word};
use crate::io::{Error, Result, without_byte_order_mark};
use crate::profile::{Fingerprint, FingerprintCache, Id, MAX_FRAMES, NumberError, Weight, id_type, too_deep};
use crate::read::common::blocks::BlockParser;
use crate::read::emit::ReaderRequirements;
use crate::simd::{common_prefix, find_all, find_near};

id_type! {
    /// A name, as one parser knows it. One that its cache has lost gets another.
    pub NameId
}

/// What a name costs the merge to remember, beyond its bytes.
const BYTES_PER_NAME: usize = 32;
/// After so many names, the ids start afresh, and the merge can forget the old ones.
const MAX_NAME_BYTES: usize = 64 << 20;
const MAX_NAME_BYTES_IN_STREAM: usize = 1 << 20;

#[derive(Default)]
pub struct Batch {
    /// The parser has forgotten its ids, and counts from 0 again.
    pub restarted: bool,
    pub stacks: Vec<ParsedStack>,
    /// Each stack's frames in turn, less those that it shares with the one before.
    pub names: Vec<NameId>,
    /// The names that have got ids in this block, each followed by a `;`.
    pub new_names: Vec<u8>,
    pub lines: u64,
    /// The block's last byte is of a stack's weight, as when the input is cut off.
    pub ends_in_weight: bool,
    pub skipped: u64,
    pub first_skipped: Option<(u64, String)>,
    /// What is wrong with the last of the lines, if the run cannot go on.
    pub failure: Option<fn() -> Error>,
}

pub struct ParsedStack {
    /// Counted from the start of the block.
    pub line: u64,
    pub shared: usize,
    pub names_end: usize,
    pub before: Weight,
    pub weight: Weight,
}

pub struct Parser {
    needs: ReaderRequirements,
    cache: FingerprintCache<NameId, { 1 << 13 }>,
    /// The names that have been given ids.
    name_count: usize,
    name_bytes: usize,
    /// Where each frame of the last stack ends in its text.
    ends: Vec<usize>,
    /// The block's names, by their place in it. They are looked up at its end, when the cache has had time to load.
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
            // Neighbouring lines mostly start alike, so only what differs is searched, split and looked up.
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

    /// It starts at `offset` in the block, and its first `same` bytes are those of the last stack.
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
