//! Writes folded stacks: from a whole profile, or one by one as they are read.

use std::ops::Range;

use crate::io::text::{escape_controls, excerpt, last_word};
use crate::io::{Log, Output, Parts, Result};
use crate::profile::{ColumnId, Cursor, Move, Profile, RowId, Sample, Scale, Sink, Stack, StackText, Tables, Weight};

const ROWS_PER_PART: usize = 512;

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

#[derive(Clone, Copy, Default)]
struct LineWeights {
    before: Weight,
    main: Weight,
}

pub struct Writer<'a> {
    output: &'a mut Output,
    columns: Columns,
    weights: Vec<u8>,
    lines: u64,
    /// The first leaf that ends in a number, which flamegraph.pl would take for a weight.
    numbered_leaf: Option<String>,
}

impl<'a> Writer<'a> {
    pub fn new(output: &'a mut Output, columns: Columns) -> Writer<'a> {
        Writer { output, columns, weights: Vec::new(), lines: 0, numbered_leaf: None }
    }

    pub fn write_profile(&mut self, profile: &Profile, order: Order, threads: usize) -> Result<()> {
        let weights = &profile.weights;
        let mut rows: Vec<RowId> =
            if order == Order::First { weights.rows().collect() } else { profile.rows_by_name(threads)? };
        if order == Order::Weight {
            rows.sort_by_key(|&row| std::cmp::Reverse(weights.tally(row, ColumnId::MAIN).weight));
        }
        let columns = self.columns;
        let write_part = |part: Range<usize>, output: &mut Output| {
            let mut writer = Writer::new(output, columns);
            writer.write_rows(profile, &rows[part])?;
            Ok((writer.lines, writer.numbered_leaf))
        };
        let parts = Parts { items: rows.len(), size: ROWS_PER_PART, threads };
        for (lines, numbered_leaf) in parts.write(|| write_part, self.output)? {
            self.lines += lines;
            self.numbered_leaf = self.numbered_leaf.take().or(numbered_leaf);
        }
        Ok(())
    }

    fn write_rows(&mut self, profile: &Profile, rows: &[RowId]) -> Result<()> {
        let Profile { tree, weights, .. } = profile;
        let mut cursor = Cursor::default();
        let mut text = StackText::default();
        for (index, &row) in rows.iter().enumerate() {
            weights.prefetch_ahead(&rows[index..], tree);
            cursor.move_to(tree, weights.node(row), |step| match step {
                Move::Leave(_) => {
                    text.pop();
                    Ok(())
                }
                Move::Enter(node) => text.push(profile.name(node)),
            })?;
            let [before, main] = [ColumnId::BEFORE, ColumnId::MAIN].map(|column| weights.tally(row, column).weight);
            self.write_line(&text, LineWeights { before, main })?;
        }
        Ok(())
    }

    fn write_line(&mut self, stack: &StackText, LineWeights { before, main }: LineWeights) -> Result<()> {
        if before.is_zero() && main.is_zero() {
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
            before.write_to(&mut self.weights);
        }
        self.weights.push(b' ');
        main.write_to(&mut self.weights);
        self.weights.push(b'\n');
        self.lines += 1;
        // The line would be read back as a comment. An empty frame in front prevents that, and a reader drops it.
        if matches!(stack.bytes().trim_ascii_start(), [b'#'] | [b'#', b' ', ..]) {
            self.output.write(b";")?;
        }
        match self.output.is_terminal() {
            true => self.output.write(&escape_controls(stack.bytes()))?,
            false => self.output.write(stack.bytes())?,
        }
        self.output.write(&self.weights)
    }

    /// Returns the number of lines written.
    pub fn finish(self, log: &mut Log) -> u64 {
        if let Some(leaf) = self.numbered_leaf {
            log.note(format!(
                "the leaf {leaf} ends in a number, which flamegraph.pl takes for a second weight; fold-flame does not"
            ));
        }
        self.lines
    }
}

/// The sink for `--no-merge`. It keeps the input's order, and merges only equal neighbours.
pub struct Stream<'a> {
    writer: Writer<'a>,
    scale: Option<Scale>,
    stack: StackText,
    /// The weight of `stack` so far. The next sample may add to it.
    held: LineWeights,
}

impl<'a> Stream<'a> {
    pub fn new(writer: Writer<'a>, scale: Option<Scale>) -> Stream<'a> {
        Stream { writer, scale, stack: StackText::default(), held: LineWeights::default() }
    }

    fn release(&mut self) -> Result<()> {
        let mut held = std::mem::take(&mut self.held);
        if let Some(scale) = self.scale {
            held = LineWeights { before: scale.apply(held.before)?, main: scale.apply(held.main)? };
        }
        self.writer.write_line(&self.stack, held)
    }

    /// Returns the number of lines written.
    pub fn finish(mut self, log: &mut Log) -> Result<u64> {
        self.release()?;
        Ok(self.writer.finish(log))
    }
}

impl Sink for Stream<'_> {
    fn sample(&mut self, tables: &mut Tables, stack: &Stack, sample: &Sample) -> Result<()> {
        // Names are compared and not ids, since the table of frames may have been emptied since the last sample.
        let depth = stack.len().min(self.stack.ends().len());
        let differs = |&at: &usize| tables.frames.name(stack.frames()[at]) != self.stack.frame(at);
        let same = (stack.unchanged()..depth).find(differs).unwrap_or(depth);
        if same != stack.len() || same != self.stack.ends().len() {
            self.release()?;
            self.stack.truncate(same);
            stack.frames()[same..].iter().try_for_each(|&frame| self.stack.push(tables.frames.name(frame)))?;
        }
        let held = if sample.column == ColumnId::BEFORE { &mut self.held.before } else { &mut self.held.main };
        *held = held.checked_add(sample.tally.weight)?;
        Ok(())
    }

    fn flush(&mut self, _: &mut Tables) -> Result<()> {
        self.writer.output.flush()
    }

    fn streams(&self) -> bool {
        true
    }
}
