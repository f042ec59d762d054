//! One thread, while it is being read and afterwards.

use crate::profile::{Id, id_type};
use crate::symbol::idle::Activity;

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

#[derive(Clone, Copy)]
pub struct LockName {
    /// As printed.
    pub address: TextId,
    /// Its variable or class.
    pub label: Option<TextId>,
}

/// What a waiter's own entry says of who holds its lock.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Owner {
    #[default]
    NotStated,
    /// Any number of readers may hold it, and nothing records who.
    Unknowable,
    Tid(u64),
    Serial(u64),
    /// The name counts only in a dump whose threads have no serial numbers.
    Named {
        name: TextId,
        serial: Option<u64>,
    },
    Thread(ThreadIndex),
}

#[derive(Clone, Copy, Default)]
pub struct Wait {
    pub lock: Option<LockName>,
    pub owner: Owner,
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
    /// What the dump itself says that the thread is doing.
    pub(super) stated: Option<Activity>,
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
    pub stated: Option<Activity>,
    /// Leaf first.
    pub frames: Vec<ThreadFrame>,
    /// It waits for a lock, of which `wait` tells what is known.
    pub waits: bool,
    pub wait: Wait,
    pub held: Vec<TextId>,
    pub tags: Vec<(TextId, TextId)>,
}
