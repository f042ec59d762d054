//! Self and total weight by function, and by call.

use std::borrow::Cow;

use ahash::RandomState;
use indexmap::IndexMap;

use super::figures::{Counter, Figures, Visit, figures_by, walk};
use crate::io::{Advice, Message, Result};
use crate::profile::{
    ColumnId, FrameDetail, FrameId, Frames, Id, Interner, Move, NodeId, Profile, Tally, Weight, folded_spelling,
    id_type,
};
use crate::symbol::{FrameParts, basename, with_position};

id_type!(pub FunctionId);

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum By {
    /// Frames as they are
    Frame,
    /// A function's lines joined, as `name (file)`
    Function,
    /// The source file
    File,
    /// The program or library
    Module,
}

impl By {
    pub fn detail(self) -> FrameDetail {
        match self {
            By::Frame => FrameDetail::Text,
            By::Function => FrameDetail::Parts,
            By::File | By::Module => FrameDetail::Origins,
        }
    }

    pub fn name(self, frames: &Frames, frame: FrameId) -> Cow<'_, [u8]> {
        let name = frames.name(frame);
        match self {
            By::Function
                if let Some(FrameParts { name, file: Some(file), line: Some(_), .. }) =
                    frames.shown_position(frame) =>
            {
                folded_spelling(&with_position(name, file)).into_owned().into()
            }
            By::Frame | By::Function => name.into(),
            By::File | By::Module => self.origin(frames, frame).unwrap_or(b"[unknown]").into(),
        }
    }

    pub fn origin(self, frames: &Frames, frame: FrameId) -> Option<&[u8]> {
        let parts = frames.parts(frame);
        if self == By::Module { parts.module.map(basename) } else { parts.file }
    }

    /// What to tell the user if no frame has what this goes by.
    pub fn missing_field_note(self, profile: &Profile) -> Option<Message> {
        let advice = match self {
            By::Frame | By::Function => return None,
            By::File => Message::from("no frame has a file").advise(Advice::FoldWithLines),
            By::Module => Message::from("no frame has a module").advise(Advice::FoldWithModules),
        };
        let tree = &profile.tree;
        tree.nodes().all(|node| self.origin(&profile.tables.frames, tree.frame(node)).is_none()).then_some(advice)
    }
}

/// A profile's frames, sorted into functions.
pub struct Functions<'a> {
    profile: &'a Profile,
    /// `None` where each frame is a function of its own name, and the two have the same index.
    renamed: Option<Renamed>,
}

struct Renamed {
    names: Interner<FunctionId>,
    of_frame: Vec<FunctionId>,
}

#[derive(Clone, Copy)]
pub struct Call {
    pub caller: FunctionId,
    pub callee: FunctionId,
    pub figures: Figures,
    /// Like the total, but counted each time that the call is in a stack.
    pub every_time: Weight,
}

#[derive(Default)]
struct CallCounter {
    counter: Counter,
    every_time: Weight,
}

impl<'a> Functions<'a> {
    /// Frames to which `name` gives the same text are one function.
    pub fn new(profile: &'a Profile, name: impl Fn(FrameId) -> Cow<'a, [u8]>) -> Result<Functions<'a>> {
        let frames = &profile.tables.frames;
        if !frames.any_is_described() && frames.ids().all(|frame| *name(frame) == *frames.name(frame)) {
            return Ok(Functions { profile, renamed: None });
        }
        let mut names = Interner::default();
        let of_frame = frames.ids().map(|frame| names.intern(&name(frame))).collect::<Result<_>>()?;
        Ok(Functions { profile, renamed: Some(Renamed { names, of_frame }) })
    }

    pub fn len(&self) -> usize {
        self.renamed.as_ref().map_or(self.profile.tables.frames.len(), |renamed| renamed.names.len())
    }

    pub fn ids(&self) -> impl Iterator<Item = FunctionId> + use<> {
        (0..self.len()).map(FunctionId::from_index)
    }

    #[inline]
    pub fn name(&self, id: FunctionId) -> &[u8] {
        match &self.renamed {
            Some(renamed) => renamed.names.get(id),
            None => self.profile.tables.frames.name(FrameId::from_index(id.index())),
        }
    }

    #[inline]
    pub(super) fn of(&self, node: NodeId) -> FunctionId {
        self.of_frame(self.profile.tree.frame(node))
    }

    #[inline]
    pub fn of_frame(&self, frame: FrameId) -> FunctionId {
        let frame = frame.index();
        self.renamed.as_ref().map_or(FunctionId::from_index(frame), |renamed| renamed.of_frame[frame])
    }

    /// Each function's figures, by its id.
    pub fn figures(&self, column: ColumnId, measure: impl Fn(Tally) -> Weight) -> Result<Vec<Figures>> {
        let weights = &self.profile.weights;
        let stacks = weights.tallies(column).map(|(row, tally)| (weights.node(row), measure(tally)));
        figures_by(&self.profile.tree, stacks, self.len(), |node| self.of(node).index())
    }

    /// Every direct call, as first seen.
    pub fn calls(&self) -> Result<Vec<Call>> {
        let tree = &self.profile.tree;
        // By caller and callee.
        let mut calls: IndexMap<_, CallCounter, RandomState> = IndexMap::default();
        // For each open frame but the outermost: its call, and the running sum when it was made.
        let mut open: Vec<(usize, Weight)> = Vec::new();
        let visit = |visit, sum| match visit {
            Visit::Move(Move::Enter(node)) if tree.parent(node) != NodeId::ROOT => {
                let call = calls.entry((self.of(tree.parent(node)), self.of(node)));
                open.push((call.index(), sum));
                call.or_default().counter.count(visit, sum);
            }
            Visit::Move(Move::Leave(_)) if let Some((index, since)) = open.pop() => {
                let call = &mut calls[index];
                call.counter.count(visit, sum);
                call.every_time += sum - since;
            }
            Visit::Weigh(..) if let Some(&(index, _)) = open.last() => calls[index].counter.count(visit, sum),
            _ => {}
        };
        walk(tree, self.profile.stacks().map(|(node, tally)| (node, tally.weight)), visit)?;
        let call = |((caller, callee), CallCounter { counter, every_time })| Call {
            caller,
            callee,
            figures: counter.figures,
            every_time,
        };
        Ok(calls.into_iter().map(call).collect())
    }
}
