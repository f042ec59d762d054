//! Thread dumps: the threads that were read, which are alike, who waits for whom, and who has not moved.

mod group;
mod locks;
mod recorder;
mod stuck;
mod table;

pub use group::{Group, GroupBy, Grouping};
pub use locks::{Lock, Locks};
pub use recorder::{Listener, LockName, Recorder, Runtime, ThreadBuilder};
pub use stuck::stuck_threads;
pub use table::{Thread, ThreadFrame, ThreadIndex, ThreadTable};
