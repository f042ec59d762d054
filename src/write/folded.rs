//! Writes folded stacks: from a whole profile, or one by one as they are read.

use crate::io::text::{escape_controls, excerpt, last_word};
use crate::io::{Log, Output, Result};
use crate::profile::{Cursor, Frames, Move, NodeId, Profile, Scale, Sink, Stack, StackText, Tally, Weight};
use crate::simd::prefetch;

const LOOK_AHEAD: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Order {
    /// As first seen
    First,
    /// By the stack's bytes
    Name,
    /// Heaviest first
    Weight,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Columns {
    One,
    BeforeAndAfter,
}

pub struct Writer<'a> {
    output: &'a mut Output,
    columns: Columns,
    weights: Vec<u8>,
    lines: u64,
    /// The first leaf that flamegraph.pl would misread.
    numbered_leaf: Option<String>,
}

impl<'a> Writer<'a> {
    pub fn new(output: &'a mut Output, columns: Columns) -> Writer<'a> {
        Writer { output, columns, weights: Vec::new(), lines: 0, numbered_leaf: None }
    }

    pub fn write_profile(&mut self, profile: &Profile, order: Order) -> Result<()> {
        let mut stacks: Vec<(NodeId, &Tally)> = match order {
            Order::First => profile.stacks.iter().collect(),
            Order::Name | Order::Weight => profile.stacks.sorted(&profile.frames),
        };
        if order == Order::Weight {
            stacks.sort_by_key(|(_, tally)| std::cmp::Reverse(tally.weight));
        }
        let tree = profile.stacks.tree();
        let (mut cursor, mut text) = (Cursor::default(), StackText::default());
        for (index, &(node, tally)) in stacks.iter().enumerate() {
            if let Some(&(node, tally)) = stacks.get(index + LOOK_AHEAD) {
                tree.prefetch(node);
                prefetch(Some(tally));
            }
            cursor.move_to(tree, node, |step| match step {
                Move::Leave(_) => text.pop(),
                Move::Enter(node) => text.push(profile.frames.name(tree.frame(node))),
            });
            self.write_line(&text, tally)?;
        }
        Ok(())
    }

    fn write_line(&mut self, stack: &StackText, tally: &Tally) -> Result<()> {
        if tally.is_zero() {
            return Ok(());
        }
        if self.columns == Columns::One && self.numbered_leaf.is_none() {
            let leaf = stack.frame(stack.ends().len() - 1);
            let numbered = |(before, word): (&[u8], _)| !before.is_empty() && Weight::parse(word).is_ok();
            if leaf.last().is_some_and(u8::is_ascii_digit) && numbered(last_word(leaf)) {
                self.numbered_leaf = Some(excerpt(leaf));
            }
        }
        self.weights.clear();
        if self.columns == Columns::BeforeAndAfter {
            self.weights.push(b' ');
            tally.before.write_to(&mut self.weights);
        }
        self.weights.push(b' ');
        tally.weight.write_to(&mut self.weights);
        self.weights.push(b'\n');
        self.lines += 1;
        match self.output.is_terminal() {
            true => self.output.write(&escape_controls(stack.bytes()))?,
            false => self.output.write(stack.bytes())?,
        }
        self.output.write(&self.weights)
    }

    /// Gives the number of lines written.
    pub fn finish(self, log: &mut Log) -> u64 {
        if let Some(leaf) = self.numbered_leaf {
            log.note(format!(
                "the leaf {leaf} ends in a number, which flamegraph.pl takes for a second weight; fold-flame does not"
            ));
        }
        self.lines
    }
}

/// The sink for `--no-merge`: keeps the input's order, and joins only equal neighbours.
pub struct Stream<'a> {
    writer: Writer<'a>,
    scale: Option<Scale>,
    stack: StackText,
    /// What `stack` weighs so far; the next sample may add to it.
    held: Option<Tally>,
}

impl<'a> Stream<'a> {
    pub fn new(writer: Writer<'a>, scale: Option<Scale>) -> Stream<'a> {
        Stream { writer, scale, stack: StackText::default(), held: None }
    }

    fn release(&mut self) -> Result<()> {
        let Some(tally) = self.held.take() else { return Ok(()) };
        self.writer.write_line(&self.stack, &self.scale.map_or(Ok(tally), |scale| tally.scaled(scale))?)
    }

    /// Gives the number of lines written.
    pub fn finish(mut self, log: &mut Log) -> Result<u64> {
        self.release()?;
        Ok(self.writer.finish(log))
    }
}

impl Sink for Stream<'_> {
    fn sample(&mut self, frames: &Frames, stack: &Stack, tally: Tally) -> Result<()> {
        // Names are compared, since the ids may have been given out afresh.
        let depth = stack.len().min(self.stack.ends().len());
        let differs = |&at: &usize| frames.name(stack.frames()[at]) != self.stack.frame(at);
        let same = (stack.unchanged()..depth).find(differs).unwrap_or(depth);
        if let Some(held) = &mut self.held
            && same == stack.len()
            && same == self.stack.ends().len()
        {
            return held.add(tally);
        }
        self.release()?;
        self.stack.truncate(same);
        for &frame in &stack.frames()[same..] {
            self.stack.push(frames.name(frame));
        }
        self.held = Some(tally);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.writer.output.flush()
    }

    fn streams(&self) -> bool {
        true
    }
}
