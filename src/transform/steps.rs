//! The steps and the order they run in. A pattern meets each distinct frame once.

use super::{Extract, Pattern};
use crate::io::Result;
use crate::profile::{FrameId, FrameMemo, Frames};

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
            if stack.is_empty() {
                break;
            }
            step.apply(frames, stack)?;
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

impl Step {
    fn apply(&mut self, frames: &mut Frames, stack: &mut Vec<FrameId>) -> Result<()> {
        match self {
            Step::Extract(extract) => extract.apply(frames, stack)?,
            Step::Focus(test) => stack.truncate(test.first_match(frames, stack)?.map_or(0, |_| stack.len())),
            Step::Ignore(test) => stack.truncate(test.first_match(frames, stack)?.map_or(stack.len(), |_| 0)),
            Step::Hide(test) => {
                replace_each(frames, stack, |frames, frame| Ok((!test.matches(frames, frame)?).then_some(frame)))?;
            }
            Step::Show(test) => {
                replace_each(frames, stack, |frames, frame| Ok(test.matches(frames, frame)?.then_some(frame)))?;
            }
            Step::ShowFrom(test) => drop(stack.drain(..test.first_match(frames, stack)?.unwrap_or(stack.len()))),
            Step::PruneFrom(test) => stack.truncate(test.first_match(frames, stack)?.map_or(stack.len(), |at| at + 1)),
            Step::Rename(rename) => replace_each(frames, stack, |frames, frame| rename.apply(frames, frame))?,
            Step::FoldRecursion => stack.dedup(),
            Step::MaxDepth(depth) => stack.truncate(*depth),
            Step::Reverse => stack.reverse(),
            Step::Prefix(name) => stack.insert(0, frames.intern(name)),
        }
        Ok(())
    }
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
        stack.push(frames.intern(b"[hidden]"));
    }
    Ok(())
}

pub struct FrameTest {
    pattern: Pattern,
    answers: FrameMemo<bool>,
}

impl FrameTest {
    pub fn new(pattern: Pattern) -> FrameTest {
        FrameTest { pattern, answers: FrameMemo::default() }
    }

    #[inline]
    pub fn matches(&mut self, frames: &Frames, frame: FrameId) -> Result<bool> {
        self.answers.try_get_or(frame, || self.pattern.is_match(frames.name(frame)))
    }

    pub fn first_match(&mut self, frames: &Frames, stack: &[FrameId]) -> Result<Option<usize>> {
        for (depth, &frame) in stack.iter().enumerate() {
            if self.matches(frames, frame)? {
                return Ok(Some(depth));
            }
        }
        Ok(None)
    }
}

pub struct Rename {
    pattern: Pattern,
    replacement: String,
    answers: FrameMemo<Option<FrameId>>,
}

impl Rename {
    pub fn new(pattern: Pattern, replacement: &str) -> Rename {
        Rename { pattern, replacement: replacement.to_owned(), answers: FrameMemo::default() }
    }

    fn apply(&mut self, frames: &mut Frames, frame: FrameId) -> Result<Option<FrameId>> {
        self.answers.try_get_or(frame, || {
            let name = self.pattern.replace_all(frames.name(frame), &self.replacement)?;
            Ok((!name.is_empty()).then(|| frames.intern(&name)))
        })
    }
}
