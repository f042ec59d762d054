//! What is known of one sample, apart from its stack.
//!
//! Where samples go once they have been selected.

use super::{DeclaredMetric, LabelSetId, Nanos, NodeId, Scale, Stack, Tables, Tree, Weight, id_type};
use crate::io::Result;

id_type!(pub ColumnId);

impl ColumnId {
    /// The only column of most profiles, and a comparison's later side.
    pub const MAIN: ColumnId = ColumnId(0);
    /// A comparison's earlier side.
    pub const BEFORE: ColumnId = ColumnId(1);
}

#[derive(Clone, Copy)]
pub struct Sample {
    pub metric: DeclaredMetric,
    pub tally: Tally,
    pub labels: LabelSetId,
    /// A reader gives it by the input's own clock. A sink gets it counted from the input's first sample.
    pub time: Option<Nanos>,
    /// For a slice: the weight is spread evenly over so long from `time`.
    pub duration: Nanos,
    /// Whether the thread was waiting for work, where the input knows more than the stack shows.
    pub is_idle: Option<bool>,
    pub column: ColumnId,
}

impl Sample {
    #[inline]
    pub fn new(metric: DeclaredMetric, tally: Tally) -> Sample {
        let labels = LabelSetId::default();
        Sample { metric, tally, labels, time: None, duration: Nanos::ZERO, is_idle: None, column: ColumnId::MAIN }
    }
}

/// What a stack weighs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub weight: Weight,
    /// How many samples make up `weight`; 0 where the input does not say.
    pub samples: u64,
}

impl Tally {
    /// A weight made of an unknown number of samples.
    pub fn of(weight: Weight) -> Tally {
        Tally { weight, samples: 0 }
    }

    pub fn sampled(weight: Weight, samples: u64) -> Tally {
        Tally { weight, samples }
    }

    /// It has neither weight nor samples.
    pub fn is_empty(&self) -> bool {
        self.weight.is_zero() && self.samples == 0
    }

    #[inline]
    pub fn add(&mut self, other: Tally) -> Result<()> {
        self.weight = self.weight.checked_add(other.weight)?;
        self.samples = self.samples.saturating_add(other.samples);
        Ok(())
    }

    pub fn scaled(self, scale: Scale) -> Result<Tally> {
        Ok(Tally { weight: scale.apply(self.weight)?, ..self })
    }
}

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
