//! Thread dumps: the threads that were read, which are alike, who waits for whom, and who has not moved.

mod group;
mod job;
mod locks;
mod recorder;
mod select;
mod table;
mod verdict;

pub use group::{Group, GroupBy, Grouping, profile_of};
pub use job::{Job, ProcessKey, numbered};
pub use locks::{Cycle, Lock, Owner, VerdictCache, WaitGraph};
pub use recorder::{Listener, Recorder};
pub use select::{filter_threads, stuck_threads};
pub use table::{
    Doubt, DumpSource, LockName, Runtime, StackId, StatedWait, TextId, Thread, ThreadBuilder, ThreadFrame, ThreadIndex,
    ThreadTable,
};
pub use verdict::{Activity, Holder, TraitsCache, WaitEvidence, WaitKind, judge};
