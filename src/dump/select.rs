//! Selects the threads of a dump, for `--where` and for `--stuck`.

use ahash::HashMap;

use super::{StackId, TextId, ThreadIndex, ThreadTable};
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

/// Returns the threads of each process's first dump that are in the same functions in every later dump of it. A process
/// that has only one dump, or has ended, is left out.
///
/// Each thread is also given its first id in the later dumps, so that all reports name it alike.
pub fn stuck_threads(table: &mut ThreadTable) -> Vec<ThreadIndex> {
    // Java's names and goroutine 0 may repeat. The nth thread with an id is then matched with the nth in the other
    // dump.
    let mut repeats = HashMap::default();
    let mut originals = HashMap::default();
    let mut same_in = vec![0; table.threads.len()];
    for index in 0..table.threads.len() {
        let thread = table.threads[index];
        let printed = thread.id.map(Identity::Printed);
        let identity = thread.tid.map(Identity::System).or(printed).unwrap_or(Identity::Stack(thread.stack));
        let nth = *repeats.entry((thread.dump, identity)).and_modify(|count| *count += 1).or_insert(0u32);
        let key = (table.job.is_job().then(|| table.job.process_of(thread.dump)), identity, nth);
        if table.job.round_of(thread.dump) == 0 {
            originals.insert(key, index);
        }
        let Some(&original) = originals.get(&key) else { continue };
        let names = |thread: ThreadIndex| {
            table.stack(&table.threads[thread]).iter().map(|frame| table.frames.name_id(frame.id))
        };
        same_in[original] += u32::from(names(original).eq(names(index)));
        table.threads[index].id = table.threads[original].id;
    }
    let is_stuck = |&thread: &ThreadIndex| {
        let dump = table.threads[thread].dump;
        let has_ended = table.job.is_job() && table.job.processes[table.job.process_of(dump)].has_ended;
        same_in[thread] > 1 && same_in[thread] == table.job.rounds_beside(dump) && !has_ended
    };
    (0..table.threads.len()).filter(is_stuck).collect()
}
