//! What a reader works with: it names frames, shapes `stack`, and calls `sample`.

use super::{Flows, Options};
use crate::io::text::listed;
use crate::io::{Error, Log, Position, Result};
use crate::profile::{
    Cursor, FrameId, FrameMemo, Frames, MAX_FRAMES, Move, NodeId, Sink, Stack, Tally, Tree, Unit, Window, too_deep,
};
use crate::symbol::idle::Activity;
use crate::symbol::{NameStyle, with_position};
use crate::transform::Steps;

/// What lasts from one input to the next.
#[derive(Default)]
pub struct Run {
    pub frames: Frames,
    pub steps: Steps,
    pub unit: Option<Unit>,
    /// The perf event that counts, once the first has been seen.
    pub event: Option<Vec<u8>>,
    pub flows: Flows,
    /// Names as printed, and the frame that each becomes.
    symbols: Frames,
    styled: FrameMemo<FrameId>,
    activities: FrameMemo<Activity>,
}

/// What one input turned out to have.
#[derive(Default)]
pub struct Found {
    pub records: bool,
    pub times: bool,
    pub metrics: bool,
    pub uncounted: bool,
}

pub struct Context<'a> {
    pub options: &'a Options,
    pub log: &'a mut Log,
    pub run: &'a mut Run,
    /// The frames of the next sample, root first. They stay until the reader changes them.
    pub stack: Stack,
    pub found: Found,
    sink: &'a mut dyn Sink,
    /// The stack as the steps leave it.
    shaped: Stack,
    scratch: Vec<FrameId>,
}

impl<'a> Context<'a> {
    pub fn new(options: &'a Options, log: &'a mut Log, run: &'a mut Run, sink: &'a mut dyn Sink) -> Context<'a> {
        // Symbols are styled by format, and the next input may have another.
        (run.symbols, run.styled) = Default::default();
        let (stack, shaped, scratch, found) = Default::default();
        Context { options, log, run, stack, found, sink, shaped, scratch }
    }

    /// A frame that is named exactly so.
    #[inline]
    pub fn frame(&mut self, name: &[u8]) -> FrameId {
        self.run.frames.intern(name)
    }

    /// A frame whose name another tool has finished. It is restyled only if `--names` is given.
    #[inline]
    pub fn finished_frame(&mut self, name: &[u8]) -> FrameId {
        match self.options.names {
            None => self.frame(name),
            Some(_) => self.styled_frame(name, NameStyle::apply_to_frame),
        }
    }

    /// A frame for a native symbol as printed.
    pub fn native_frame(&mut self, symbol: &[u8]) -> FrameId {
        self.styled_frame(symbol, |style, symbol| style.apply(symbol).into_owned())
    }

    /// The frame that `spell` makes of `printed`, which it sees once.
    #[inline]
    pub fn styled_frame(&mut self, printed: &[u8], spell: impl FnOnce(NameStyle, &[u8]) -> Vec<u8>) -> FrameId {
        let Run { symbols, styled, frames, .. } = self.run;
        let style = self.options.names.unwrap_or(NameStyle::Tidy);
        styled.get_or(symbols.intern_exact(printed), || frames.intern(&spell(style, printed)))
    }

    /// Under `--lines`, the frame with its source position.
    pub fn placed(&mut self, frame: FrameId, file: &[u8], line: Option<i64>) -> FrameId {
        if !self.options.lines || file.is_empty() {
            return frame;
        }
        let line = line.map_or(String::new(), |line| format!(":{line}"));
        self.frame(&with_position(self.run.frames.name(frame), &[file, line.as_bytes()].concat()))
    }

    /// `--since` and `--until`, for a reader that has times to apply them to.
    pub fn window(&mut self) -> Option<Window> {
        self.found.times = true;
        self.options.window
    }

    /// `--metric`, for a reader that has a choice.
    pub fn metric(&mut self) -> Option<&'a str> {
        self.found.metrics = true;
        self.options.metric.as_deref()
    }

    /// The index of the `--metric` among `choices`, or else `default`, with a note of the others.
    pub fn choose_metric<T: AsRef<[u8]>>(&mut self, choices: &[T], default: usize) -> Result<usize> {
        let Some(wanted) = self.metric() else {
            let others = choices.iter().enumerate().filter(|(index, _)| *index != default);
            self.note_default_metric(choices[default].as_ref(), others.map(|(_, name)| name));
            return Ok(default);
        };
        choices.iter().position(|name| name.as_ref() == wanted.as_bytes()).ok_or_else(|| no_metric(wanted, choices))
    }

    pub fn note_default_metric<T: AsRef<[u8]>>(&mut self, chosen: &[u8], others: impl IntoIterator<Item = T>) {
        let others = listed(others);
        if !others.is_empty() {
            let chosen = listed([chosen]);
            self.log.note_at(Position::Whole, &format!("the weights are {chosen}; --metric picks another: {others}"));
        }
    }

    pub fn set_unit(&mut self, unit: Unit) -> Result<()> {
        // `--count` makes samples of every unit.
        if self.options.count {
            return Ok(());
        }
        match &self.run.unit {
            Some(known) if *known != unit => Err(Error::failed(format!(
                "the weights are {unit}, but earlier ones are {known}; pick the same --metric, or --count"
            ))),
            _ => {
                self.run.unit = Some(unit);
                Ok(())
            }
        }
    }

    /// What the thread with the current stack is doing.
    pub fn activity(&mut self) -> Activity {
        let Run { activities, frames, .. } = self.run;
        let leaf_first = self.stack.frames().iter().rev();
        Activity::of_stack(leaf_first.map(|&frame| activities.get_or(frame, || Activity::of(frames.name(frame)))))
    }

    /// Counts the current stack, unless it is idle and those are skipped.
    #[inline]
    pub fn sample(&mut self, tally: Tally) -> Result<()> {
        self.found.records = true;
        if self.options.skip_idle && self.activity().is_idle() { Ok(()) } else { self.busy_sample(tally) }
    }

    /// Counts the current stack, for a reader with its own idea of idle.
    pub fn busy_sample(&mut self, mut tally: Tally) -> Result<()> {
        self.found.records = true;
        if self.stack.len() > MAX_FRAMES {
            return Err(too_deep());
        }
        if tally.samples == 0 {
            self.found.uncounted |= !tally.is_zero();
        } else if self.options.count {
            tally.weight = tally.samples.into();
        }
        self.run.flows.read.add(tally);
        let stack = if self.run.steps.is_empty() && self.stack.len() > 0 {
            self.shaped.truncate(0);
            &mut self.stack
        } else {
            self.shape()?;
            if self.scratch.is_empty() {
                return Ok(());
            }
            self.shaped.assign(&self.scratch);
            self.stack.mark_undelivered();
            &mut self.shaped
        };
        self.run.flows.kept.add(tally);
        self.sink.sample(&self.run.frames, stack, tally)?;
        stack.mark_delivered();
        Ok(())
    }

    fn shape(&mut self) -> Result<()> {
        self.scratch.clear();
        self.scratch.extend(self.stack.frames());
        if self.scratch.is_empty() {
            self.scratch.push(self.run.frames.intern(b"[unknown]"));
        }
        self.run.steps.apply(&mut self.run.frames, &mut self.scratch)
    }

    /// Counts stacks that a reader has had to hold in a tree of its own. `frames_of` adds the frames that
    /// one of its nodes stands for.
    pub fn replay(
        &mut self,
        tree: &Tree,
        samples: impl IntoIterator<Item = Result<(NodeId, Tally)>>,
        mut frames_of: impl FnMut(FrameId, &mut Stack),
    ) -> Result<()> {
        let mut cursor = Cursor::default();
        let mut depths = Vec::new();
        for sample in samples.into_iter().chain([Ok((NodeId::ROOT, Tally::default()))]) {
            let (node, tally) = sample?;
            cursor.move_to(tree, node, |step| match step {
                Move::Leave(_) => self.stack.truncate(depths.pop().unwrap_or(0)),
                Move::Enter(node) => {
                    depths.push(self.stack.len());
                    frames_of(tree.frame(node), &mut self.stack);
                }
            });
            if !tally.is_zero() || tally.samples > 0 {
                self.sample(tally)?;
            }
        }
        self.found.records = true;
        Ok(())
    }

    /// Lets a sink that streams write what it has, before the reader waits for input.
    pub fn flush(&mut self) -> Result<()> {
        self.sink.flush()
    }

    pub fn streams(&self) -> bool {
        self.sink.streams()
    }

    /// Keeps a streaming run in constant memory. If this gives true, every frame id is void and `stack` is empty.
    pub fn forget_frames_if_large(&mut self) -> bool {
        let forget = (self.run.frames.is_large() || self.run.symbols.is_large()) && self.streams();
        if forget {
            let Run { frames, symbols, styled, activities, steps, .. } = self.run;
            (*frames, *symbols, *styled, *activities) = Default::default();
            steps.forget_frames();
            self.stack.truncate(0);
            self.shaped.truncate(0);
        }
        forget
    }
}

pub fn no_metric<T: AsRef<[u8]>>(wanted: &str, choices: impl IntoIterator<Item = T>) -> Error {
    let choices = listed(choices);
    let choices = if choices.is_empty() { "none" } else { &choices };
    Error::failed(format!("there is no metric or event `{wanted}`; this input has {choices}"))
}
