//! One sample, and the traits of the stages that samples are passed to.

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
    /// A reader reports the time by the input's own clock. A sink gets it counted from the input's first sample.
    pub time: Option<Nanos>,
    /// The weight of a slice or a wait is spread evenly over this long from `time`. It is zero for other samples.
    pub duration: Nanos,
    /// Whether the thread was waiting for work, where the input knows more than the stack shows.
    pub is_idle: Option<bool>,
    /// The weight is time that the thread spent off the CPU.
    pub is_waiting: bool,
    pub column: ColumnId,
    /// How many of the input's records a reader has added up in this sample. `time` and `duration` then span them all.
    pub records: u64,
}

impl Sample {
    #[inline]
    pub fn new(metric: DeclaredMetric, tally: Tally) -> Sample {
        Sample {
            metric,
            tally,
            labels: LabelSetId::default(),
            time: None,
            duration: Nanos::ZERO,
            is_idle: None,
            is_waiting: false,
            column: ColumnId::MAIN,
            records: 1,
        }
    }
}

/// The weight of a stack, and the number of samples behind it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub weight: Weight,
    /// The number of samples that make up `weight`, or 0 where the input does not say.
    pub samples: u64,
}

impl Tally {
    /// Returns the tally of a weight whose number of samples is not known.
    pub fn of(weight: Weight) -> Tally {
        Tally { weight, samples: 0 }
    }

    pub fn sampled(weight: Weight, samples: u64) -> Tally {
        Tally { weight, samples }
    }

    /// Whether there is neither weight nor a sample.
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

/// Receives the samples that have been selected, with their stacks of frames.
pub trait Sink {
    /// Adds one sample. Its stack is never empty, and the first `stack.unchanged()` frames are those of the last
    /// call. The sink may hold the sample back until `flush`.
    fn sample(&mut self, tables: &mut Tables, stack: &Stack, sample: &Sample) -> Result<()>;

    /// Passes on any samples that were held back. It is called before the reader waits for input, and at the end.
    fn flush(&mut self, tables: &mut Tables) -> Result<()>;

    /// Says whether a thread is to spare during this input. It is called before the input's first sample.
    fn allow_helper(&mut self, _is_allowed: bool) {}

    /// Finishes any work that is still under way on another thread. It is called after each input.
    fn end_input(&mut self, _tables: &mut Tables) -> Result<()> {
        Ok(())
    }

    /// Whether the sink only adds samples up, so that a reader may add up some of them itself.
    fn only_sums(&self) -> bool {
        false
    }

    /// Whether the sink keeps no ids between samples, so that the tables may be emptied at any time.
    fn streams(&self) -> bool {
        false
    }

    /// Tells a sink that streams that the tables have been emptied, so all earlier ids are invalid.
    fn forget_ids(&mut self) {}
}

/// Receives samples whose stacks have become nodes of one tree, and keeps what its report needs.
pub trait Collector: Send + 'static {
    /// A collector that never looks at the tables, and needs no `flush`, may be run on another thread than the reader.
    const READS_TABLES: bool = true;

    /// Adds one sample. Samples come in input order, and equal stacks have the same `node`.
    fn add(&mut self, tables: &Tables, tree: &Tree, node: NodeId, sample: &Sample) -> Result<()>;

    /// This is called before the reader waits for input, and at the end.
    fn flush(&mut self, _tables: &Tables, _tree: &Tree) -> Result<()> {
        Ok(())
    }

    /// Whether the result depends neither on the order of the samples nor on their times.
    fn only_sums(&self) -> bool {
        false
    }

    /// Announces the nodes of the next samples. This changes nothing but speed.
    fn prefetch(&self, _nodes: impl Iterator<Item = NodeId> + Clone) {}
}
