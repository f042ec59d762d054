//! Finds the members of a job that are not where their peers are. A member is a rank with all its processes, or else a
//! single process.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use ahash::{HashMap, HashSet};
use indexmap::IndexMap;

use crate::dump::{Activity, Group, Job, ThreadIndex, ThreadTable, TraitsCache, VerdictCache};
use crate::profile::FrameNameId;

/// With fewer peers than this, none of them is the odd one.
const MIN_PEERS: usize = 3;

/// Members that are odd in the same way. Each member is given as the index of its first process.
pub struct OddProcesses {
    pub odd: BTreeSet<usize>,
    pub odd_thread: ThreadIndex,
    pub usual: BTreeSet<usize>,
    /// The peers' thread that is most like the odd one. It is `None` if the odd members only have a thread more.
    pub usual_thread: Option<ThreadIndex>,
}

/// Members that should be alike. This maps each of their processes to its member.
type Peers = HashMap<usize, usize>;

/// A stack as far as the program's own code and the library call that this makes. Threads that differ only inside
/// that call are at one place, as the workers of a pool are when one reads their queue and the others await their turn.
struct Place<'g> {
    /// The frames, leaf first.
    keys: &'g [FrameNameId],
    /// The members that have a thread here, each with one such thread.
    threads: BTreeMap<usize, ThreadIndex>,
}

pub fn processes_of(table: &ThreadTable, threads: &[ThreadIndex]) -> BTreeSet<usize> {
    threads.iter().map(|&thread| table.job.process_of(table.threads[thread].dump)).collect()
}

pub fn odd_processes(table: &ThreadTable, groups: &[Group]) -> Vec<OddProcesses> {
    let mut traits = TraitsCache::default();
    let mut verdicts = VerdictCache::default();
    let mut found = Vec::new();
    for peers in sets_of_peers(&table.job) {
        let members = BTreeSet::from_iter(peers.values().copied());
        if members.len() < MIN_PEERS {
            continue;
        }
        let places = places_of(table, groups, &peers, &mut traits);
        let (usual, unusual): (Vec<_>, Vec<_>) = places.iter().partition(|it| 2 * it.threads.len() > members.len());
        let elsewhere = members_elsewhere(&members, &usual, &unusual);
        if elsewhere.is_empty() {
            let rare = unusual.iter().filter(|place| 2 * place.threads.len() < members.len());
            found.extend(rare.filter_map(|place| with_extra_thread(table, place, &members, &mut verdicts)));
        }
        found.extend(elsewhere);
    }
    found
}

/// The ranks are each other's peers. Other processes are peers if they have the same name, and either all or none of
/// them have children in the job. So a launcher, or the master of a pool, is not odd among its workers.
fn sets_of_peers(job: &Job) -> Vec<Peers> {
    let mut first_of_rank = HashMap::default();
    let mut ranks = Peers::default();
    for (index, rank) in job.processes.keys().enumerate().filter_map(|(index, key)| Some((index, key.rank?))) {
        ranks.insert(index, *first_of_rank.entry(rank).or_insert(index));
    }
    // All the workers of a pool may have inherited one rank.
    if first_of_rank.len() < MIN_PEERS {
        ranks.clear();
    }
    let parents = HashSet::from_iter(job.processes.values().filter_map(|process| process.parent));
    let mut others = IndexMap::<_, Peers>::new();
    for (index, (key, process)) in job.processes.iter().enumerate().filter(|(index, _)| !ranks.contains_key(index)) {
        let is_parent = key.pid.is_some_and(|pid| parents.contains(&pid));
        others.entry((key.rank.is_some(), process.name, is_parent)).or_default().insert(index, index);
    }
    std::iter::once(ranks).chain(others.into_values()).collect()
}

fn places_of<'g>(table: &ThreadTable, groups: &'g [Group], peers: &Peers, traits: &mut TraitsCache) -> Vec<Place<'g>> {
    let mut places = IndexMap::<_, BTreeMap<usize, ThreadIndex>>::new();
    for group in groups {
        let call = traits.innermost_own_frame(table, &group.frames).map_or(0, |own| own.saturating_sub(1));
        for &thread in &group.threads {
            if let Some(&member) = peers.get(&table.job.process_of(table.threads[thread].dump)) {
                places.entry(group.keys.get(call..).unwrap_or_default()).or_default().entry(member).or_insert(thread);
            }
        }
    }
    places.into_iter().map(|(keys, threads)| Place { keys, threads }).collect()
}

/// Returns the members that lack a usual place, and have an unusual one.
fn members_elsewhere(members: &BTreeSet<usize>, usual: &[&Place<'_>], unusual: &[&Place<'_>]) -> Vec<OddProcesses> {
    let mut by_places = IndexMap::new();
    for &member in members {
        let lacked = usual.iter().filter(|place| !place.threads.contains_key(&member));
        let own = || unusual.iter().filter(|place| place.threads.contains_key(&member));
        let pairs = lacked.flat_map(|lacked| own().map(move |own| (lacked, own)));
        let Some((lacked, own)) = pairs.min_by_key(|(lacked, own)| Reverse(shared_depth(lacked, own))) else {
            continue;
        };
        let new = || OddProcesses {
            odd: BTreeSet::new(),
            odd_thread: own.threads[&member],
            usual: lacked.threads.keys().copied().collect(),
            usual_thread: lacked.threads.values().next().copied(),
        };
        by_places.entry((lacked.keys, own.keys)).or_insert_with(new).odd.insert(member);
    }
    by_places.into_values().collect()
}

/// Returns the members at a rare place, unless their thread is idle. One rank often has a helper that the others lack.
fn with_extra_thread(
    table: &ThreadTable,
    place: &Place<'_>,
    members: &BTreeSet<usize>,
    verdicts: &mut VerdictCache,
) -> Option<OddProcesses> {
    let odd_thread = *place.threads.values().next()?;
    let activity = verdicts.verdict(table, odd_thread).activity;
    let odd = BTreeSet::from_iter(place.threads.keys().copied());
    (activity != Activity::Idle).then(|| OddProcesses { usual: members - &odd, odd, odd_thread, usual_thread: None })
}

/// Returns the number of outer frames that two places have in common.
fn shared_depth(first: &Place<'_>, second: &Place<'_>) -> usize {
    first.keys.iter().rev().zip(second.keys.iter().rev()).take_while(|(a, b)| a == b).count()
}
