//! The one model that every profile becomes: interned frames and labels, a tree of stacks, and exact weights.

mod decimal;
mod fingerprint;
mod finished;
mod frames;
mod groups;
mod id;
mod interner;
mod live;
mod order;
mod sample;
mod samples;
mod stack;
mod tables;
mod time;
mod tree;
mod unit;
mod weight;
mod weights;

pub use decimal::NumberError;
pub use fingerprint::{Fingerprint, FingerprintCache};
pub use finished::{Profile, Recording};
pub use frames::{FrameDetail, FrameId, FrameNameId, Frames, folded_spelling};
pub use groups::{By, FrameGroups, GroupId, GroupedTree};
pub(crate) use id::id_type;
pub use id::{Id, IdVec, Memo};
pub use interner::{Interner, StrId};
pub use live::{LabelId, LiveProfile, SharedProfile, WeightSettings};
pub use sample::{Collector, ColumnId, Sample, Sink, Tally};
pub use samples::{Samples, StoredSample};
pub use stack::{MAX_FRAMES, Stack, StackText, too_deep};
pub use tables::{
    DeclaredMetric, Label, LabelSet, LabelSetId, Metric, MetricId, MetricNeed, Metrics, RootStyle, Tables, keys,
};
pub use time::{Nanos, Window};
pub use tree::{Children, Cursor, Descent, FinishedTree, Move, NodeId, Tree};
pub use unit::Unit;
pub use weight::{Scale, Threshold, Weight};
pub use weights::{RowId, RowPer, Weights};
