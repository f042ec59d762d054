//! One thread, while it is being read and afterwards.

use super::{WaitEvidence, WaitKind};
use crate::profile::{Id, id_type};

id_type! {
    /// Any text of a dump: a name, a location, a state, a lock's address.
    pub TextId
}
id_type!(pub StackId);

/// A thread's place in `ThreadTable::threads`.
pub type ThreadIndex = usize;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Runtime {
    Native,
    Java,
    Go,
    Python,
}

/// One frame of one stack.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ThreadFrame {
    pub number: u32,
    pub name: TextId,
    pub location: Option<TextId>,
    /// `None` where it is not known, or not needed; and so is an `address` of 0.
    pub module: Option<TextId>,
    pub address: u64,
}

impl ThreadFrame {
    /// The only frame of a stack that has no real ones.
    pub fn placeholder(name: TextId) -> ThreadFrame {
        ThreadFrame { number: 0, name, location: None, module: None, address: 0 }
    }
}

impl std::hash::Hash for ThreadFrame {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        let location = self.location.map_or(0, TextId::index) as u64;
        state.write_u128(u128::from(self.address) << 64 | u128::from(location << 32 | self.name.index() as u64));
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct LockName {
    /// As printed.
    pub address: TextId,
    /// Its variable or class.
    pub label: Option<TextId>,
}

#[derive(Clone, Copy)]
pub struct Thread {
    /// Counted from 0.
    pub dump: u32,
    /// `None` in a profile of threads, which only counts them.
    pub id: Option<TextId>,
    pub name: Option<TextId>,
    /// The system's id, as `top -H` shows it.
    pub tid: Option<u64>,
    pub stack: StackId,
    pub runtime: Runtime,
    /// In the runtime's own words: `chan send`, `BLOCKED`.
    pub state: Option<TextId>,
    /// How long it has been in that state; 0 if the dump does not say.
    pub minutes: u32,
    /// Most threads have no other evidence than this. The table keeps the rest apart.
    pub(super) wait_kind: Option<WaitKind>,
}

#[derive(Clone, Default)]
pub struct ThreadBuilder {
    /// False between threads.
    pub(super) is_open: bool,
    pub(super) id: Option<TextId>,
    pub name: Option<TextId>,
    pub tid: Option<u64>,
    /// The runtime's own number for it, by which other entries may name it.
    pub serial: Option<u64>,
    pub state: Option<TextId>,
    pub minutes: u32,
    /// Leaf first.
    pub frames: Vec<ThreadFrame>,
    pub wait: WaitEvidence,
    pub held: Vec<TextId>,
    pub tags: Vec<(TextId, TextId)>,
}
