//! What a sample's input knows of it. A whole set is interned, so that a sample carries four bytes.

use ahash::RandomState;
use indexmap::IndexSet;

use super::{Id, StrId, id_type};
use crate::io::{Result, limits};

id_type! {
    /// The default is the empty set.
    pub LabelSetId
}

/// The keys that formats share. Tags have keys of their own.
pub mod keys {
    pub const PROCESS: &[u8] = b"process";
    pub const PID: &[u8] = b"pid";
    pub const THREAD: &[u8] = b"thread";
    pub const TID: &[u8] = b"tid";
    pub const CPU: &[u8] = b"cpu";
    pub const STATE: &[u8] = b"state";
    pub const FILE: &[u8] = b"file";
    pub const RANK: &[u8] = b"rank";

    /// The keys whose values say which process or thread a sample is from, and so differ from run to run.
    pub const OF_TASKS: [&[u8]; 5] = [PROCESS, PID, THREAD, TID, FILE];
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Label {
    pub key: StrId,
    pub value: StrId,
    /// Set, perhaps to the empty text, where the input holds the value as a number.
    pub unit: Option<StrId>,
}

/// How a format's own tools write the root frame that says whose a stack is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum RootStyle {
    /// Blanks are written `_`, and ids may follow.
    Process,
    /// As it is, and ids may follow.
    Thread,
    /// Like `Thread`, and only there if ids are asked for.
    WithIdsOnly,
    /// Blanks are written `_`.
    MapKey,
    /// As it is.
    Title,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct LabelSet {
    /// The names that the format puts above a stack, outermost first.
    pub roots: Vec<(RootStyle, StrId)>,
    /// A key may repeat.
    pub labels: Vec<Label>,
}

pub struct LabelSets(IndexSet<LabelSet, RandomState>);

impl Default for LabelSets {
    fn default() -> LabelSets {
        LabelSets(IndexSet::from_iter([LabelSet::default()]))
    }
}

impl LabelSets {
    pub fn intern(&mut self, set: &LabelSet) -> Result<LabelSetId> {
        limits::TABLE_ENTRIES.intern(&mut self.0, set).map(LabelSetId::from_index)
    }

    pub fn get(&self, id: LabelSetId) -> &LabelSet {
        &self.0[id.index()]
    }

    pub(super) fn is_large(&self) -> bool {
        self.0.len() > 1 << 14
    }
}
