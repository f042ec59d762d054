//! The steps that filter and reshape stacks, such as `--focus` and `--hide`. Every tool that has them runs this code.

use super::{OwnCode, Pattern};
use crate::io::Result;
use crate::profile::{FrameId, FrameNameId, Frames, Memo, StackText};

/// The only frame of a stack whose own frames have all been removed.
pub const HIDDEN: &[u8] = b"[hidden]";

pub enum Step {
    Extract(Extract),
    Focus(FrameTest),
    Ignore(FrameTest),
    Hide(FrameTest),
    Show(FrameTest),
    ShowFrom(FrameTest),
    PruneFrom(FrameTest),
    OwnCode(OwnCode),
    Rename(Rename),
    FoldRecursion,
    MaxDepth(usize),
    Reverse,
    Prefix(Vec<u8>),
}

/// One entry of a stack that goes through the steps. It is a frame, perhaps with data that must stay with that frame.
pub trait StackEntry: Copy {
    /// Makes the entry for a frame that a step adds.
    fn new(frame: FrameId) -> Self;
    fn frame(self) -> FrameId;
    fn with_frame(self, frame: FrameId) -> Self;
}

impl StackEntry for FrameId {
    fn new(frame: FrameId) -> FrameId {
        frame
    }

    fn frame(self) -> FrameId {
        self
    }

    fn with_frame(self, frame: FrameId) -> FrameId {
        frame
    }
}

#[derive(Default)]
pub struct Steps(pub Vec<Step>);

impl Steps {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether any step must tell the program's own frames from those of its libraries.
    pub fn tell_libraries_apart(&self) -> bool {
        self.0.iter().any(|step| matches!(step, Step::OwnCode(_)))
    }

    /// Runs the steps in order on a stack, which is root first. A stack that they drop is left empty.
    pub fn apply<E: StackEntry>(&mut self, frames: &mut Frames, stack: &mut Vec<E>) -> Result<()> {
        for step in &mut self.0 {
            if step.apply(frames, stack)? == Outcome::Drop {
                stack.clear();
                break;
            }
        }
        Ok(())
    }

    /// Clears the cached answers, after the table of frames has been emptied.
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
                Step::OwnCode(own_code) => *own_code = OwnCode::default(),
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
    fn apply<E: StackEntry>(&mut self, frames: &mut Frames, stack: &mut Vec<E>) -> Result<Outcome> {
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
                replace_each(frames, stack, |frames, frame| Ok((!test.matches(frames, frame)?).then_some(frame)))?;
            }
            Step::Show(test) => {
                replace_each(frames, stack, |frames, frame| Ok(test.matches(frames, frame)?.then_some(frame)))?;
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
            Step::OwnCode(own_code) => own_code.apply(frames, stack)?,
            Step::Rename(rename) => replace_each(frames, stack, |frames, frame| rename.apply(frames, frame))?,
            Step::FoldRecursion => fold_recursion(frames, stack),
            Step::MaxDepth(depth) => stack.truncate(*depth),
            Step::Reverse => stack.reverse(),
            Step::Prefix(name) => stack.insert(0, E::new(frames.intern(name)?)),
        }
        Ok(Outcome::Keep)
    }
}

/// Keeps one of each run of frames with the same name. That is the innermost, whose line is where the weight was spent.
fn fold_recursion(frames: &Frames, stack: &mut Vec<impl StackEntry>) {
    stack.dedup_by(|inner, outer| {
        let is_same = frames.name_id(inner.frame()) == frames.name_id(outer.frame());
        if is_same {
            *outer = *inner;
        }
        is_same
    });
}

/// Replaces or removes each frame. A stack that loses all its frames keeps its weight, as `[hidden]`.
fn replace_each<E: StackEntry>(
    frames: &mut Frames,
    stack: &mut Vec<E>,
    mut replace: impl FnMut(&mut Frames, FrameId) -> Result<Option<FrameId>>,
) -> Result<()> {
    let mut kept = 0;
    for depth in 0..stack.len() {
        if let Some(frame) = replace(frames, stack[depth].frame())? {
            stack[kept] = stack[depth].with_frame(frame);
            kept += 1;
        }
    }
    stack.truncate(kept);
    if kept == 0 {
        stack.push(E::new(frames.intern(HIDDEN)?));
    }
    Ok(())
}

/// Tells which frames a step applies to. A pattern is run once for each distinct frame.
pub struct FrameTest {
    wanted: Wanted,
    answers: Memo<FrameId, bool>,
}

enum Wanted {
    Matching(Pattern),
    Named(FrameNameId),
}

impl FrameTest {
    pub fn new(pattern: Pattern) -> FrameTest {
        FrameTest { wanted: Wanted::Matching(pattern), answers: Memo::default() }
    }

    /// Matches the frames that have exactly this name.
    pub fn named(name: FrameNameId) -> FrameTest {
        FrameTest { wanted: Wanted::Named(name), answers: Memo::default() }
    }

    #[inline]
    fn matches(&mut self, frames: &Frames, frame: FrameId) -> Result<bool> {
        self.answers.get_or(frame, || match &self.wanted {
            Wanted::Matching(pattern) => pattern.is_match(frames.name(frame)),
            Wanted::Named(name) => Ok(frames.name_id(frame) == *name),
        })
    }

    fn first_match(&mut self, frames: &Frames, stack: &[impl StackEntry]) -> Result<Option<usize>> {
        for (depth, entry) in stack.iter().enumerate() {
            if self.matches(frames, entry.frame())? {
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

/// `--pattern`, which is the one step that sees a whole stack as text.
pub struct Extract {
    pattern: Pattern,
    /// The last stack that was searched. Only the frames that differ from it are added to `text`.
    last: Vec<FrameId>,
    text: StackText,
}

impl Extract {
    pub fn new(pattern: Pattern) -> Extract {
        Extract { pattern, last: Vec::new(), text: StackText::default() }
    }

    /// Leaves in `stack` the frames of the match, which may be none.
    fn apply<E: StackEntry>(&mut self, frames: &mut Frames, stack: &mut Vec<E>) -> Result<()> {
        let same = self.last.iter().zip(stack.iter()).take_while(|(old, new)| **old == new.frame()).count();
        self.last.truncate(same);
        self.text.truncate(same);
        for entry in &stack[same..] {
            self.last.push(entry.frame());
            self.text.push(frames.name(entry.frame()))?;
        }

        let found = self.pattern.find(self.text.bytes())?.unwrap_or_default();
        let ends = self.text.ends();
        let first = ends.partition_point(|&end| end <= found.start);
        let mut kept = 0;
        for (depth, &end) in ends.iter().enumerate().skip(first) {
            let start = self.text.start(depth);
            let matched = start.max(found.start)..end.min(found.end);
            if matched.is_empty() {
                break;
            }
            let mut entry = stack[depth];
            if matched != (start..end) {
                entry = entry.with_frame(frames.renamed(entry.frame(), &self.text.bytes()[matched])?);
            }
            stack[kept] = entry;
            kept += 1;
        }
        stack.truncate(kept);
        Ok(())
    }

    fn forget_frames(&mut self) {
        self.last.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transform::PatternOptions;

    fn pattern(source: &str) -> Pattern {
        Pattern::new("--test", source, PatternOptions::default()).unwrap()
    }

    fn test(source: &str) -> FrameTest {
        FrameTest::new(pattern(source))
    }

    #[test]
    fn each_step_reshapes_a_stack_and_their_order_counts() {
        let cases = [
            (vec![Step::Focus(test("walk"))], "main;walk;walk;read"),
            (vec![Step::Focus(test("write"))], ""),
            (vec![Step::Ignore(test("read"))], ""),
            (vec![Step::Hide(test("walk"))], "main;read"),
            (vec![Step::Show(test("write"))], "[hidden]"),
            (vec![Step::ShowFrom(test("walk"))], "walk;walk;read"),
            (vec![Step::PruneFrom(test("walk"))], "main;walk"),
            (vec![Step::Rename(Rename::new(pattern("^(r|m).*"), "$1"))], "m;walk;walk;r"),
            (vec![Step::Extract(Extract::new(pattern("lk;w.*;re")))], "lk;walk;re"),
            (vec![Step::FoldRecursion, Step::Reverse, Step::MaxDepth(2)], "read;walk"),
            (vec![Step::MaxDepth(2), Step::Reverse, Step::Prefix(b"top".into())], "top;walk;main"),
            (vec![Step::Hide(test("walk")), Step::Focus(test("walk"))], ""),
        ];
        for (steps, expected) in cases {
            let mut frames = Frames::default();
            let mut stack =
                Vec::from(["main", "walk", "walk", "read"].map(|name| frames.intern(name.as_bytes()).unwrap()));
            Steps(steps).apply(&mut frames, &mut stack).unwrap();
            assert_eq!(bstr::BString::from(bstr::join(";", stack.iter().map(|&frame| frames.name(frame)))), expected);
        }
    }
}
