//! Thread dumps: the threads that were read, which are alike, who waits for whom, and who has not moved.

mod filter;
mod group;
mod locks;
mod profile;
mod recorder;
mod stuck;
mod table;
mod thread;

pub use filter::filter_threads;
pub use group::{Group, GroupBy, Grouping};
pub use locks::{Lock, Locks};
pub use profile::profile_of;
pub use recorder::{FrameText, Listener, Recorder};
pub use stuck::stuck_threads;
pub use table::{Doubt, StatedWait, ThreadTable, has_no_name};
pub use thread::{LockName, Owner, Runtime, StackId, TextId, Thread, ThreadBuilder, ThreadFrame, ThreadIndex, Wait};
