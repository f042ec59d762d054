//! Where samples go once they have been selected.

use super::{NodeId, Sample, Stack, Tables, Tree};
use crate::io::Result;

/// Takes samples with their frames.
pub trait Sink {
    /// Adds one sample. Its stack is never empty, and the first `stack.unchanged()` frames are those of the last
    /// call. The sink may hold the sample back until `flush`.
    fn sample(&mut self, tables: &mut Tables, stack: &Stack, sample: &Sample) -> Result<()>;

    /// The reader is about to wait for input, or is done: nothing may be held back that need not be.
    fn flush(&mut self, tables: &mut Tables) -> Result<()>;

    /// Whether each sample is passed on at once, so that the tables may be started afresh at any time.
    fn streams(&self) -> bool {
        false
    }

    /// The ids seen so far have lost their meaning. Only a sink that streams is told this.
    fn forget_ids(&mut self) {}
}

/// Takes samples whose stacks have become nodes of one tree, and keeps what its report needs of them.
pub trait Collector {
    /// Adds one sample. Samples come in input order, and equal stacks have the same `node`.
    fn add(&mut self, tables: &Tables, tree: &Tree, node: NodeId, sample: &Sample) -> Result<()>;

    /// The reader is about to wait for input, or is done.
    fn flush(&mut self, _tables: &Tables, _tree: &Tree) -> Result<()> {
        Ok(())
    }

    /// These nodes come next. It changes nothing but speed.
    fn prefetch(&self, _nodes: impl Iterator<Item = NodeId> + Clone) {}
}
