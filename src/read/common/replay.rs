//! Emits the stacks that a reader has had to collect in a tree of its own.

use crate::io::Result;
use crate::profile::{Cursor, FrameId, Id, Move, NodeId, Sample, Stack, Tree};
use crate::read::emit::Emitter;

/// Moves the emitter's stack from one node of the tree to the next, changing only the frames that differ.
pub struct Replay<'t, F, P> {
    tree: &'t Tree<F>,
    /// Pushes the frames that one entry of the tree stands for.
    push_frames: P,
    cursor: Cursor,
    /// For each node on the current path, the depth of the stack before its frames were pushed.
    depths: Vec<usize>,
}

impl<'t, F: Id, P: FnMut(F, &mut Stack)> Replay<'t, F, P> {
    /// Clears the emitter's stack, which nothing else may change while the replay is in use.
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

    /// Emits a sample whose stack is that of `parent` followed by `leaf`.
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
    pub fn move_to(&mut self, node: NodeId, emit: &mut Emitter<'_>) -> Result<()> {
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
