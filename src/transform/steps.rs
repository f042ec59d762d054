//! The steps and the order they run in. A pattern meets each distinct frame once.
//!
//! `--pattern`: the one step that sees a whole stack as text.

use super::Pattern;
use crate::io::Result;
use crate::profile::{FrameId, Frames, Id, Memo, Stack, StackText};

pub enum Step {
    Extract(Extract),
    Focus(FrameTest),
    Ignore(FrameTest),
    Hide(FrameTest),
    Show(FrameTest),
    ShowFrom(FrameTest),
    PruneFrom(FrameTest),
    Rename(Rename),
    FoldRecursion,
    MaxDepth(usize),
    Reverse,
    Prefix(Vec<u8>),
}

#[derive(Default)]
pub struct Steps(pub Vec<Step>);

impl Steps {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Runs the steps on a stack, root first. One that they drop is left empty.
    pub fn apply(&mut self, frames: &mut Frames, stack: &mut Vec<FrameId>) -> Result<()> {
        for step in &mut self.0 {
            if step.apply(frames, stack)? == Outcome::Drop {
                stack.clear();
                break;
            }
        }
        Ok(())
    }

    /// The frame ids seen so far have lost their meaning.
    pub fn forget_frames(&mut self) {
        for step in &mut self.0 {
            match step {
                Step::Extract(extract) => extract.forget_frames(),
                Step::Focus(test)
                | Step::Ignore(test)
                | Step::Hide(test)
                | Step::Show(test)
                | Step::ShowFrom(test)
                | Step::PruneFrom(test) => test.answers.clear(),
                Step::Rename(rename) => rename.answers.clear(),
                Step::FoldRecursion | Step::MaxDepth(_) | Step::Reverse | Step::Prefix(_) => {}
            }
        }
    }
}

#[derive(PartialEq, Eq)]
enum Outcome {
    Keep,
    Drop,
}

impl Step {
    fn apply(&mut self, frames: &mut Frames, stack: &mut Vec<FrameId>) -> Result<Outcome> {
        match self {
            Step::Extract(extract) => {
                extract.apply(frames, stack)?;
                if stack.is_empty() {
                    return Ok(Outcome::Drop);
                }
            }
            Step::Focus(test) => {
                if test.first_match(frames, stack)?.is_none() {
                    return Ok(Outcome::Drop);
                }
            }
            Step::Ignore(test) => {
                if test.first_match(frames, stack)?.is_some() {
                    return Ok(Outcome::Drop);
                }
            }
            Step::Hide(test) => {
                replace_each(frames, stack, |frames, frame| {
                    Ok((!test.matches(frame, frames.name(frame))?).then_some(frame))
                })?;
            }
            Step::Show(test) => {
                replace_each(frames, stack, |frames, frame| {
                    Ok(test.matches(frame, frames.name(frame))?.then_some(frame))
                })?;
            }
            Step::ShowFrom(test) => {
                let Some(depth) = test.first_match(frames, stack)? else { return Ok(Outcome::Drop) };
                stack.drain(..depth);
            }
            Step::PruneFrom(test) => {
                if let Some(depth) = test.first_match(frames, stack)? {
                    stack.truncate(depth + 1);
                }
            }
            Step::Rename(rename) => replace_each(frames, stack, |frames, frame| rename.apply(frames, frame))?,
            Step::FoldRecursion => fold_recursion(frames, stack),
            Step::MaxDepth(depth) => stack.truncate(*depth),
            Step::Reverse => stack.reverse(),
            Step::Prefix(name) => stack.insert(0, frames.intern(name)?),
        }
        Ok(Outcome::Keep)
    }
}

/// Of neighbours with equal text the innermost stays, since its origin is where the weight was spent.
fn fold_recursion(frames: &Frames, stack: &mut Vec<FrameId>) {
    stack.dedup_by(|inner, outer| {
        let is_same = frames.by_text(*inner) == frames.by_text(*outer);
        if is_same {
            *outer = *inner;
        }
        is_same
    });
}

/// Replaces or removes each frame. A stack that loses them all keeps its weight, as `[hidden]`.
fn replace_each(
    frames: &mut Frames,
    stack: &mut Vec<FrameId>,
    mut replace: impl FnMut(&mut Frames, FrameId) -> Result<Option<FrameId>>,
) -> Result<()> {
    let mut kept = 0;
    for depth in 0..stack.len() {
        if let Some(frame) = replace(frames, stack[depth])? {
            stack[kept] = frame;
            kept += 1;
        }
    }
    stack.truncate(kept);
    if kept == 0 {
        stack.push(frames.intern(b"[hidden]")?);
    }
    Ok(())
}

/// A pattern that meets each distinct frame once. `F` is the frames' id.
pub struct FrameTest<F = FrameId> {
    pattern: Pattern,
    answers: Memo<F, bool>,
}

impl<F: Id> FrameTest<F> {
    pub fn new(pattern: Pattern) -> FrameTest<F> {
        FrameTest { pattern, answers: Memo::default() }
    }

    #[inline]
    pub fn matches(&mut self, frame: F, name: &[u8]) -> Result<bool> {
        self.answers.get_or(frame, || self.pattern.is_match(name))
    }
}

impl FrameTest {
    fn first_match(&mut self, frames: &Frames, stack: &[FrameId]) -> Result<Option<usize>> {
        for (depth, &frame) in stack.iter().enumerate() {
            if self.matches(frame, frames.name(frame))? {
                return Ok(Some(depth));
            }
        }
        Ok(None)
    }
}

pub struct Rename {
    pattern: Pattern,
    replacement: String,
    answers: Memo<FrameId, Option<FrameId>>,
}

impl Rename {
    pub fn new(pattern: Pattern, replacement: &str) -> Rename {
        Rename { pattern, replacement: replacement.to_owned(), answers: Memo::default() }
    }

    fn apply(&mut self, frames: &mut Frames, frame: FrameId) -> Result<Option<FrameId>> {
        self.answers.get_or(frame, || {
            let name = self.pattern.replace_all(frames.name(frame), &self.replacement)?;
            (!name.is_empty()).then(|| frames.renamed(frame, &name)).transpose()
        })
    }
}

pub struct Extract {
    pattern: Pattern,
    /// The last stack searched, and its text.
    last: Stack,
    text: StackText,
}

impl Extract {
    pub fn new(pattern: Pattern) -> Extract {
        Extract { pattern, last: Stack::default(), text: StackText::default() }
    }

    /// Leaves the frames of the match in `stack`, which may be none.
    pub(super) fn apply(&mut self, frames: &mut Frames, stack: &mut Vec<FrameId>) -> Result<()> {
        self.last.assign(stack);
        self.text.truncate(self.last.unchanged());
        for &frame in &stack[self.last.unchanged()..] {
            self.text.push(frames.name(frame))?;
        }
        self.last.mark_delivered();

        stack.clear();
        let Some(found) = self.pattern.find(self.text.bytes())? else { return Ok(()) };
        let ends = self.text.ends();
        let first = ends.partition_point(|&end| end <= found.start);
        for (depth, &end) in ends.iter().enumerate().skip(first) {
            let start = self.text.start(depth);
            let matched = start.max(found.start)..end.min(found.end);
            if matched.is_empty() {
                break;
            }
            let frame = self.last.frames()[depth];
            let is_whole = matched == (start..end);
            stack.push(if is_whole { frame } else { frames.renamed(frame, &self.text.bytes()[matched])? });
        }
        Ok(())
    }

    pub(super) fn forget_frames(&mut self) {
        self.last.truncate(0);
    }
}
