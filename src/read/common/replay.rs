//! Reporting stacks that a reader has had to hold in a tree of its own.

use crate::io::Result;
use crate::profile::{Cursor, FrameId, Id, Move, NodeId, Sample, Stack, Tree};
use crate::read::emit::Emitter;

/// Goes from one of the tree's stacks to the next by the frames in which they differ.
pub struct Replay<'t, F, P> {
    tree: &'t Tree<F>,
    /// Adds the frames that one of the tree's entries stands for.
    push_frames: P,
    cursor: Cursor,
    /// The stack's depth before each open node.
    depths: Vec<usize>,
}

impl<'t, F: Id, P: FnMut(F, &mut Stack)> Replay<'t, F, P> {
    /// The emitter's stack is its own from here on.
    pub fn new(tree: &'t Tree<F>, emit: &mut Emitter<'_>, push_frames: P) -> Self {
        emit.stack.truncate(0);
        emit.has_records = true;
        Replay { tree, push_frames, cursor: Cursor::default(), depths: Vec::new() }
    }

    pub fn sample(&mut self, node: NodeId, sample: Sample, emit: &mut Emitter<'_>) -> Result<()> {
        if sample.tally.is_empty() {
            return Ok(());
        }
        self.move_to(node, emit)?;
        emit.sample(sample)
    }

    /// Reports the stack of `parent` with one more frame.
    pub fn sample_under(
        &mut self,
        parent: NodeId,
        leaf: FrameId,
        sample: Sample,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        self.move_to(parent, emit)?;
        emit.stack.push(leaf);
        emit.sample(sample)?;
        emit.stack.pop();
        Ok(())
    }

    #[inline]
    fn move_to(&mut self, node: NodeId, emit: &mut Emitter<'_>) -> Result<()> {
        self.cursor.move_to(self.tree, node, |step| {
            match step {
                Move::Leave(_) => emit.stack.truncate(self.depths.pop().unwrap_or(0)),
                Move::Enter(node) => {
                    self.depths.push(emit.stack.len());
                    (self.push_frames)(self.tree.frame(node), &mut emit.stack);
                }
            }
            Ok(())
        })
    }
}
