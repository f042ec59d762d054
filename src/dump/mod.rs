//! Thread dumps: the threads that were read, which are alike, who waits for whom, and who has not moved.

mod filter;
mod group;
mod locks;
mod profile;
mod recorder;
mod stuck;
mod table;
mod thread;
mod traits;
mod verdict;

pub use filter::filter_threads;
pub use group::{Group, GroupBy, Grouping};
pub use locks::{Cycle, Judge, Lock, Owner, WaitGraph};
pub use profile::profile_of;
pub use recorder::{FrameText, Listener, Recorder};
pub use stuck::stuck_threads;
pub use table::{Doubt, DumpSource, StatedWait, ThreadTable};
pub use thread::{LockName, Runtime, StackId, TextId, Thread, ThreadBuilder, ThreadFrame, ThreadIndex};
pub use traits::TraitsCache;
pub use verdict::{Activity, Holder, WaitEvidence, WaitKind, judge};
