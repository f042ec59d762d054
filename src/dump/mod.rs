//! Thread dumps: the threads that were read, which are alike, who waits for whom, and who has not moved.

mod group;
mod locks;
mod recorder;
mod stuck;
mod table;
mod thread;

pub use group::{Group, GroupBy, Grouping};
pub use locks::{Doubt, Lock, Locks};
pub use recorder::{FrameText, Listener, Recorder};
pub use stuck::stuck_threads;
pub use table::{StatedWait, ThreadTable};
pub use thread::{LockName, Owner, Runtime, StackId, TextId, Thread, ThreadBuilder, ThreadFrame, ThreadIndex, Wait};
