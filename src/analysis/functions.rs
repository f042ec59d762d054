//! Self and total weight by function, and by call.
//!
//! A cursor goes from stack to stack with a running sum of their weights. A function's total is how much that
//! sum grows while the function is on the stack, so recursion counts once and depth costs no square.

use std::borrow::Cow;

use ahash::RandomState;
use indexmap::IndexMap;

use crate::io::limits::NAMES;
use crate::io::{Advice, Message, Result};
use crate::profile::{
    ColumnId, Cursor, FrameDetail, FrameId, Id, Interner, Move, NodeId, Profile, Tables, Tally, Weight,
    folded_spelling, id_type,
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

    pub fn name(self, tables: &Tables, frame: FrameId) -> Cow<'_, [u8]> {
        let name = tables.frames.name(frame);
        match self {
            By::Function
                if let Some(FrameParts { name, file: Some(file), line: Some(_), .. }) =
                    tables.frames.shown_position(frame) =>
            {
                folded_spelling(&with_position(name, file)).into_owned().into()
            }
            By::Frame | By::Function => name.into(),
            By::File | By::Module => self.origin(tables, frame).unwrap_or(b"[unknown]").into(),
        }
    }

    fn origin(self, tables: &Tables, frame: FrameId) -> Option<&[u8]> {
        let parts = tables.frames.parts(frame);
        if self == By::Module { parts.module.map(basename) } else { parts.file }
    }

    /// What to tell the user if no frame has what this goes by.
    pub fn lack(self, profile: &Profile) -> Option<Message> {
        let advice = match self {
            By::Frame | By::Function => return None,
            By::File => Message::from("no frame has a file").advise(Advice::FoldWithLines),
            By::Module => Message::from("no frame has a module").advise(Advice::FoldWithModules),
        };
        let tree = &profile.tree;
        tree.nodes().all(|node| self.origin(&profile.tables, tree.frame(node)).is_none()).then_some(advice)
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

#[derive(Clone, Copy, Default)]
pub struct Figures {
    /// The weight of the stacks that end in it.
    pub own: Weight,
    /// The weight of the stacks that hold it, once each.
    pub total: Weight,
}

#[derive(Clone, Copy)]
pub struct Call {
    pub caller: FunctionId,
    pub callee: FunctionId,
    pub figures: Figures,
    /// Like the total, but counted each time that the call is in a stack.
    pub every_time: Weight,
}

/// While a function is on the stack, `total` holds the weight that has passed without it instead. That and the
/// true total add up to the running sum, so one subtraction turns either into the other.
impl Figures {
    /// `depth` is how often it is on the stack.
    #[inline]
    fn enter(&mut self, depth: &mut u32, sum: Weight) {
        if *depth == 0 {
            self.total = sum - self.total;
        }
        *depth += 1;
    }

    #[inline]
    fn leave(&mut self, depth: &mut u32, sum: Weight) {
        *depth -= 1;
        if *depth == 0 {
            self.total = sum - self.total;
        }
    }
}

#[derive(Default)]
struct CallCounter {
    figures: Figures,
    depth: u32,
    every_time: Weight,
}

enum Visit {
    Move(Move),
    /// A stack ends at this node.
    Weigh(NodeId, Weight),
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
        let frame = self.profile.tree.frame(node).index();
        self.renamed.as_ref().map_or(FunctionId::from_index(frame), |renamed| renamed.of_frame[frame])
    }

    #[inline]
    fn walk(
        &self,
        column: ColumnId,
        measure: impl Fn(Tally) -> Weight,
        mut visit: impl FnMut(Visit, Weight),
    ) -> Result<()> {
        let tree = &self.profile.tree;
        let weights = &self.profile.weights;
        let stacks = weights.rows().map(|row| (weights.node(row), measure(weights.tally(row, column))));
        let mut cursor = Cursor::default();
        let mut sum = Weight::ZERO;
        for (node, weight) in stacks.chain([(NodeId::ROOT, Weight::ZERO)]) {
            cursor.move_to(tree, node, |step| {
                visit(Visit::Move(step), sum);
                Ok(())
            })?;
            if node != NodeId::ROOT {
                visit(Visit::Weigh(node, weight), sum);
            }
            sum += weight;
        }
        Ok(())
    }

    /// Each function's figures, by its id.
    pub fn figures(&self, column: ColumnId, measure: impl Fn(Tally) -> Weight) -> Result<Vec<Figures>> {
        let mut figures = NAMES.filled(self.len(), Figures::default())?;
        let mut depths = NAMES.filled(self.len(), 0)?;
        self.walk(column, measure, |visit, sum| {
            let (Visit::Move(Move::Enter(node) | Move::Leave(node)) | Visit::Weigh(node, _)) = visit;
            let function = self.of(node).index();
            match visit {
                Visit::Move(Move::Enter(_)) => figures[function].enter(&mut depths[function], sum),
                Visit::Move(Move::Leave(_)) => figures[function].leave(&mut depths[function], sum),
                Visit::Weigh(_, weight) => figures[function].own += weight,
            }
        })?;
        Ok(figures)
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
                let call = call.or_default();
                call.figures.enter(&mut call.depth, sum);
            }
            Visit::Move(Move::Leave(_)) if let Some((index, since)) = open.pop() => {
                let call = &mut calls[index];
                call.figures.leave(&mut call.depth, sum);
                call.every_time += sum - since;
            }
            Visit::Weigh(_, weight) if let Some(&(index, _)) = open.last() => calls[index].figures.own += weight,
            _ => {}
        };
        self.walk(ColumnId::MAIN, |tally| tally.weight, visit)?;
        let call =
            |((caller, callee), CallCounter { figures, every_time, .. })| Call { caller, callee, figures, every_time };
        Ok(calls.into_iter().map(call).collect())
    }
}
