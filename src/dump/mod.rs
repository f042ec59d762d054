//! Thread dumps: the threads that were read, which are alike, who waits for whom, and who has not moved.

mod census;
mod group;
mod locks;
mod recorder;
mod stuck;

pub use census::{Census, Site, Thread, ThreadIndex};
pub use group::{Group, GroupBy, Grouping};
pub use locks::{Lock, Locks};
pub use recorder::{Draft, Listener, LockName, Recorder, Runtime};
pub use stuck::stuck_threads;
