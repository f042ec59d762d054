//! The threads that are in the same functions in every dump.

use ahash::AHashMap;

use super::{Census, Thread, ThreadIndex};
use crate::profile::FrameId;

/// gdb renumbers threads on each attach, so the system's id comes first.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Identity {
    System(u64),
    Printed(FrameId),
}

/// The stuck threads, as the first dump has them.
///
/// Each takes the same id in the later dumps, so that a report on those names it alike.
pub fn stuck_threads(census: &mut Census) -> Vec<ThreadIndex> {
    // Java's names, and goroutine 0, may repeat; then the nth goes with the nth.
    let mut repeats = AHashMap::new();
    let mut key = |thread: &Thread| {
        let identity = thread.tid.map_or(Identity::Printed(thread.id), Identity::System);
        (identity, *repeats.entry((thread.dump, identity)).and_modify(|count| *count += 1).or_insert(0u32))
    };
    let first_dump = census.threads.partition_point(|thread| thread.dump == 0);
    let originals: AHashMap<_, ThreadIndex> = census.threads[..first_dump].iter().map(&mut key).zip(0..).collect();
    let mut same_in = vec![1; first_dump];
    for later in first_dump..census.threads.len() {
        let Some(&original) = originals.get(&key(&census.threads[later])) else { continue };
        let names = |thread: ThreadIndex| census.frames(&census.threads[thread]).iter().map(|site| site.name);
        same_in[original] += u32::from(names(original).eq(names(later)));
        census.threads[later].id = census.threads[original].id;
    }
    (0..first_dump).filter(|&thread| same_in[thread] == census.dumps()).collect()
}
