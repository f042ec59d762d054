//! Finds the processes of a job that are not where their peers are.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use indexmap::IndexMap;

use crate::dump::{Group, ThreadIndex, ThreadTable};

/// With fewer peers than this, none of them is the odd one.
const MIN_PEERS: usize = 3;

/// Processes that have no thread in a group in which most of their peers have one.
pub struct OddProcesses {
    pub odd: BTreeSet<usize>,
    /// Their thread that is most like the ones in that group.
    pub odd_thread: ThreadIndex,
    pub usual: BTreeSet<usize>,
    pub usual_thread: ThreadIndex,
}

pub fn processes_of(table: &ThreadTable, threads: &[ThreadIndex]) -> BTreeSet<usize> {
    threads.iter().map(|&thread| table.job.process_of(table.threads[thread].dump)).collect()
}

/// Returns the odd processes, those with a rank first. A process is compared only with its peers, which have the same
/// name, and have a rank if it has one. So a launcher or a shell is not odd among the workers.
pub fn odd_processes(table: &ThreadTable, groups: &[Group]) -> Vec<OddProcesses> {
    let mut families = IndexMap::<_, BTreeSet<usize>>::new();
    for (index, (key, process)) in table.job.processes.iter().enumerate() {
        families.entry((key.rank.is_some(), process.name)).or_default().insert(index);
    }
    families.sort_by_key(|&(has_rank, _), _| !has_rank);
    let spans = Vec::from_iter(groups.iter().map(|group| processes_of(table, &group.threads)));
    let mut found = Vec::new();
    for peers in families.values().filter(|peers| peers.len() >= MIN_PEERS) {
        let spans = Vec::from_iter(spans.iter().map(|span| span & peers));
        let (usual, unusual): (Vec<usize>, Vec<usize>) = (0..groups.len())
            .filter(|&group| !spans[group].is_empty())
            .partition(|&group| 2 * spans[group].len() > peers.len());
        // The key is the usual group and the odd one, so that processes which are odd in the same way are listed together.
        let mut by_groups = IndexMap::<_, BTreeSet<usize>>::new();
        for &process in peers {
            let lacked = usual.iter().filter(|&&group| !spans[group].contains(&process));
            let own = || unusual.iter().filter(|&&group| spans[group].contains(&process));
            let pairs = lacked.flat_map(|&lacked| own().map(move |&own| (lacked, own)));
            if let Some(pair) = pairs.min_by_key(|&(lacked, own)| Reverse(shared_depth(&groups[lacked], &groups[own])))
            {
                by_groups.entry(pair).or_default().insert(process);
            }
        }
        for ((usual_group, odd_group), odd) in by_groups {
            let usual = spans[usual_group].clone();
            let thread_in = |group: usize, processes: &BTreeSet<usize>| {
                let is_theirs =
                    |&thread: &ThreadIndex| processes.contains(&table.job.process_of(table.threads[thread].dump));
                groups[group].threads.iter().copied().find(is_theirs)
            };
            if let Some((odd_thread, usual_thread)) = thread_in(odd_group, &odd).zip(thread_in(usual_group, &usual)) {
                found.push(OddProcesses { odd, odd_thread, usual, usual_thread });
            }
        }
    }
    found
}

/// Returns the number of outer frames that two groups have in common.
fn shared_depth(first: &Group, second: &Group) -> usize {
    first.keys.iter().rev().zip(second.keys.iter().rev()).take_while(|(a, b)| a == b).count()
}
