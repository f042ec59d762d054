//! Selects the threads of a dump, for `--where` and for `--stuck`.

use ahash::HashMap;

use super::{StackId, TextId, Thread, ThreadIndex, ThreadTable};
use crate::io::Result;
use crate::transform::{KeysSeen, LabelFilter};

pub fn filter_threads(
    table: &ThreadTable,
    threads: Vec<ThreadIndex>,
    filters: &[LabelFilter],
) -> Result<Vec<ThreadIndex>> {
    let mut keys = KeysSeen::default();
    for thread in 0..table.threads.len() {
        table.labels(thread).iter().for_each(|(key, _)| keys.add(key));
    }
    filters.iter().try_for_each(|filter| keys.check(&filter.key, "thread"))?;
    let mut kept = Vec::new();
    for thread in threads {
        if LabelFilter::all_keep(filters, table.labels(thread).iter().map(|(key, value)| (*key, &value[..])))? {
            kept.push(thread);
        }
    }
    Ok(kept)
}

/// What identifies a thread from one dump to the next. gdb renumbers threads on each attach, so the system's id is
/// preferred.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Identity {
    System(u64),
    Printed(TextId),
    /// A thread with no id can be told from another only by its stack.
    Stack(StackId),
}

/// Returns the threads of the first dump that are in the same functions in every later dump.
///
/// Each thread is also given its first id in the later dumps, so that all reports name it alike.
pub fn stuck_threads(table: &mut ThreadTable) -> Vec<ThreadIndex> {
    // Java's names and goroutine 0 may repeat. The nth thread with an id is then matched with the nth in the other
    // dump.
    let mut repeats = HashMap::default();
    let mut key = |thread: &Thread| {
        let identity = thread
            .tid
            .map(Identity::System)
            .or(thread.id.map(Identity::Printed))
            .unwrap_or(Identity::Stack(thread.stack));
        (identity, *repeats.entry((thread.dump, identity)).and_modify(|count| *count += 1).or_insert(0u32))
    };
    let first_dump = table.threads.partition_point(|thread| thread.dump == 0);
    let originals: HashMap<_, ThreadIndex> = table.threads[..first_dump].iter().map(&mut key).zip(0..).collect();
    let mut same_in = vec![1; first_dump];
    for later in first_dump..table.threads.len() {
        let Some(&original) = originals.get(&key(&table.threads[later])) else { continue };
        let names = |thread: ThreadIndex| {
            table.stack(&table.threads[thread]).iter().map(|frame| table.frames.name_id(frame.id))
        };
        same_in[original] += u32::from(names(original).eq(names(later)));
        table.threads[later].id = table.threads[original].id;
    }
    (0..first_dump).filter(|&thread| same_in[thread] == table.dumps()).collect()
}
