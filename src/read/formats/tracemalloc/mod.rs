//! The snapshots of Python's tracemalloc. The file is a pickle, which is read as data: its values are told by their
//! shapes, and nothing that it names is imported or called.
//!
//! ```text
//! Snapshot  {"traces": _Traces {"_traces": [block, …]}, "traceback_limit": 25}
//! block     (domain, bytes, (frame, …), number of frames before any were cut off)    the last is there from Python 3.9
//! frame     (file, line)                                                             the most recent comes first
//! ```

mod pickle;

use ahash::RandomState;
use indexmap::IndexSet;

use crate::io::limits::TABLE_ENTRIES;
use crate::io::{Error, Input, Position, Result};
use crate::profile::{Interner, Sample, StrId, Tally, Weight};
use crate::read::common::heap::heap_offers;
use crate::read::emit::Emitter;
use crate::read::format::{Claim, Detector, Format, Reader};
use crate::symbol::{FrameInfo, Spelling};
use pickle::{Operation, is_pickle, next_operation};

pub const FORMAT: Format = Format {
    name: "tracemalloc",
    help: "a snapshot of Python's tracemalloc, from Snapshot.dump()",
    has_addresses: false,
    detector: Detector::Binary(|input| is_pickle(input).map(Claim::sure_if)),
    reader: Reader::Samples(read),
};

#[derive(Clone, Copy)]
enum Value {
    Number(i64),
    Text(StrId),
    Frame(StrId, i64),
    /// An index in `Snapshot::tracebacks`.
    Traceback(u32),
    Block {
        bytes: u64,
        traceback: u32,
        is_truncated: bool,
    },
    Other,
}

#[derive(Default)]
struct Snapshot {
    stack: Vec<Value>,
    /// The height of the stack at each mark.
    marks: Vec<usize>,
    /// The values to which later operations may refer.
    memo: Vec<Value>,
    texts: Interner<StrId>,
    tracebacks: IndexSet<Vec<(StrId, i64)>, RandomState>,
    /// The bytes and the number of blocks of each traceback.
    figures: Vec<[Weight; 2]>,
    /// The pickle has named the class of a snapshot.
    is_recognised: bool,
    /// The bytes of the blocks whose outer frames are missing.
    truncated: Weight,
}

/// Snapshots that `cat` has joined are added up, as their files would be.
fn read(input: &mut Input, emit: &mut Emitter<'_>) -> Result<()> {
    while !input.peek(1)?.is_empty() {
        if !is_pickle(input)? {
            return Err(Error::failed("this is no snapshot of tracemalloc, which would be a pickle"));
        }
        let mut snapshot = Snapshot::default();
        while snapshot.apply(next_operation(input)?)? {}
        snapshot.report(emit)?;
    }
    Ok(())
}

fn other_pickle() -> Error {
    Error::failed("this is a pickle, but no snapshot of tracemalloc").advise("`Snapshot.dump()` writes one")
}

impl Snapshot {
    fn damaged(&self) -> Error {
        if self.is_recognised { Error::failed("the snapshot's pickle is damaged") } else { other_pickle() }
    }

    /// Returns where the last `count` values start on the stack, or without a count those after the last mark.
    fn start_of(&mut self, count: Option<usize>) -> Result<usize> {
        let start = count.map_or_else(|| self.marks.pop(), |count| self.stack.len().checked_sub(count));
        start.filter(|&start| start <= self.stack.len()).ok_or_else(|| self.damaged())
    }

    /// Returns false at the end of the pickle.
    fn apply(&mut self, operation: Operation<'_>) -> Result<bool> {
        let (start, result) = match operation {
            Operation::Framing => return Ok(true),
            Operation::Remember => {
                let value = self.stack.last().copied().ok_or_else(|| self.damaged())?;
                return TABLE_ENTRIES.push(&mut self.memo, value).map(|()| true);
            }
            Operation::Text(text) => (self.stack.len(), Some(Value::Text(self.texts.intern(text)?))),
            Operation::Class => {
                let start = self.start_of(Some(2))?;
                let [Value::Text(module), Value::Text(class)] = self.stack[start..] else { return Err(self.damaged()) };
                let wanted: &[u8] = if self.is_recognised { b"_Traces" } else { b"Snapshot" };
                if self.texts.get(module) != b"tracemalloc" || self.texts.get(class) != wanted {
                    return Err(other_pickle());
                }
                self.is_recognised = true;
                (start, Some(Value::Other))
            }
            _ if !self.is_recognised => return Err(other_pickle()),
            Operation::Number(number) => (self.stack.len(), Some(Value::Number(number))),
            Operation::Constant => (self.stack.len(), Some(Value::Other)),
            Operation::Recall(index) => (self.stack.len(), Some(*self.memo.get(index).ok_or_else(|| self.damaged())?)),
            Operation::Mark => return TABLE_ENTRIES.push(&mut self.marks, self.stack.len()).map(|()| true),
            Operation::Tuple(count) => {
                let start = self.start_of(count)?;
                (start, Some(self.tuple(start)?))
            }
            Operation::Append(count) => {
                let start = self.start_of(count)?;
                self.add_blocks(start)?;
                (start, None)
            }
            Operation::Fill(count) => (self.start_of(count)?, None),
            Operation::Instance => (self.start_of(Some(2))?, Some(Value::Other)),
            Operation::Stop if self.stack.len() == 1 => return Ok(false),
            Operation::Stop | Operation::Other => return Err(self.damaged()),
        };
        self.stack.truncate(start);
        result.map_or(Ok(()), |value| TABLE_ENTRIES.push(&mut self.stack, value)).map(|()| true)
    }

    /// Returns what the values from `start` on stand for as a tuple.
    fn tuple(&mut self, start: usize) -> Result<Value> {
        Ok(match self.stack[start..] {
            [Value::Text(file), Value::Number(line)] => Value::Frame(file, line),
            [Value::Number(_), Value::Number(bytes @ 0..), Value::Traceback(traceback), ref rest @ ..] => {
                let kept = self.tracebacks[traceback as usize].len() as i64;
                let is_truncated = matches!(rest, [Value::Number(all)] if *all > kept);
                Value::Block { bytes: bytes as u64, traceback, is_truncated }
            }
            // A program may build a snapshot from a tuple of blocks.
            [Value::Block { .. }, ..] => self.add_blocks(start).map(|()| Value::Other)?,
            ref values => {
                let frame =
                    |value: &Value| if let Value::Frame(file, line) = *value { Some((file, line)) } else { None };
                let frames =
                    values.iter().rev().map(frame).collect::<Option<Vec<_>>>().ok_or_else(|| self.damaged())?;
                Value::Traceback(TABLE_ENTRIES.intern(&mut self.tracebacks, &frames)? as u32)
            }
        })
    }

    fn add_blocks(&mut self, start: usize) -> Result<()> {
        TABLE_ENTRIES.extend_to(&mut self.figures, self.tracebacks.len(), [Weight::ZERO; 2])?;
        for value in &self.stack[start..] {
            let Value::Block { bytes, traceback, is_truncated } = *value else { return Err(self.damaged()) };
            let [all_bytes, blocks] = &mut self.figures[traceback as usize];
            *all_bytes = all_bytes.checked_add(bytes.into())?;
            *blocks = blocks.checked_add(Weight::ONE)?;
            if is_truncated {
                self.truncated = self.truncated.checked_add(bytes.into())?;
            }
        }
        Ok(())
    }

    fn report(&self, emit: &mut Emitter<'_>) -> Result<()> {
        emit.has_records = true;
        let metrics = emit.metrics(&heap_offers(false), 0)?;
        for (frames, figures) in self.tracebacks.iter().zip(&self.figures).filter(|(_, [_, blocks])| !blocks.is_zero())
        {
            emit.stack.truncate(0);
            for &(file, line) in frames {
                let file = self.texts.get(file);
                let frame =
                    emit.frame(FrameInfo { file, line: Some(line), ..FrameInfo::new(file, Spelling::Position) })?;
                emit.stack.push(frame);
            }
            for &(index, metric) in &metrics {
                emit.sample(Sample::new(metric, Tally::of(figures[index])))?;
            }
        }
        let percent = 100.0 * self.truncated.share_of(self.figures.iter().map(|&[bytes, _]| bytes).sum());
        if percent >= 1.0 {
            let advice = "a larger N in `-X tracemalloc=N` keeps more";
            let note =
                format!("tracemalloc cut the outer frames off the stacks of {percent:.0}% of the bytes; {advice}");
            emit.log.note_at(Position::Whole, note);
        }
        Ok(())
    }
}
