//! Builds the wait graph: who waits for which lock, who holds that lock, the cycles in it, and what it may be missing.

use std::collections::BTreeSet;

use ahash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::verdict::{Verdict, judge};
use super::{
    Activity, Doubt, Holder, LockName, Runtime, StackId, ThreadIndex, ThreadTable, TraitsCache, WaitEvidence, WaitKind,
};
use crate::symbol::waits::Role;

pub struct Lock {
    /// `None` stands for all the locks of a dump whose address is not known.
    pub name: Option<LockName>,
    pub owner: Owner,
    pub waiters: Vec<ThreadIndex>,
    /// The waiters that have a time limit.
    pub timed: Vec<ThreadIndex>,
    /// The waiters wait for the owner to end, and not for a lock.
    pub is_join: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Owner {
    Unknown,
    Thread(ThreadIndex),
    /// The system's id of a thread that is no longer there.
    EndedThread(u64),
    OtherProcess(u64),
}

impl Owner {
    pub fn thread(self) -> Option<ThreadIndex> {
        if let Owner::Thread(thread) = self { Some(thread) } else { None }
    }
}

/// Each thread with the index of the lock that it waits for, which the next thread holds.
pub type Cycle = Vec<(ThreadIndex, usize)>;

pub struct WaitGraph {
    /// The activity of every thread in the table.
    pub activities: Vec<Activity>,
    /// The locks that have a waiter, in the order first seen.
    pub locks: Vec<Lock>,
    pub deadlocks: Vec<Cycle>,
    /// The cycles that a time limit will break.
    pub timed_cycles: Vec<Cycle>,
    /// How many threads are in a wait that is neither for work nor for a lock.
    pub waiting: usize,
    pub doubts: BTreeSet<Doubt>,
}

/// Remembers the verdict on each stack, which lasts from one dump to the next.
#[derive(Default)]
pub struct VerdictCache {
    traits: TraitsCache,
    verdicts: HashMap<(StackId, Option<WaitKind>), Verdict>,
}

impl VerdictCache {
    pub fn verdict(&mut self, table: &ThreadTable, index: ThreadIndex) -> Verdict {
        let thread = &table.threads[index];
        *self.verdicts.entry((thread.stack, thread.wait_kind)).or_insert_with(|| {
            let frames = self.traits.of_stack(table, table.stack(thread));
            let mut verdict = judge(thread.wait_kind, &frames);
            if thread.runtime != Runtime::Native {
                // These runtimes state their waits, or their readers have said that they do not.
                verdict.doubt = None;
            } else if frames.iter().any(|frame| frame.role == Role::HidesThreads) {
                verdict.doubt = Some(Doubt::RuntimeNotShown);
            }
            verdict
        })
    }
}

/// One thread's wait, as an edge of the graph.
struct Edge {
    waiter: ThreadIndex,
    lock: Option<LockName>,
    owner: Owner,
    is_timed: bool,
    /// The thread is idle, unless this join closes a cycle.
    is_idle_join: bool,
    is_join: bool,
}

impl WaitGraph {
    /// Judges every thread. Only the dumps that `is_wanted` give locks, cycles and doubts.
    pub fn of(table: &ThreadTable, verdicts: &mut VerdictCache, is_wanted: impl Fn(u32) -> bool) -> WaitGraph {
        let is_wanted = |thread: ThreadIndex| is_wanted(table.threads[thread].dump);
        let owners = Owners::of(table);
        let mut doubts = table.doubts.clone();
        let mut activities = Vec::with_capacity(table.threads.len());
        let mut edges = Vec::new();
        let mut joining_unknown = HashSet::default();
        for thread in 0..table.threads.len() {
            let verdict = verdicts.verdict(table, thread);
            activities.push(verdict.activity);
            doubts.extend(verdict.doubt.filter(|_| is_wanted(thread)));
            if verdict.is_joining && table.evidence(thread).kind != Some(WaitKind::Join) && is_wanted(thread) {
                joining_unknown.insert(thread);
            }
            if verdict.activity != Activity::Other {
                edges.extend(edge_of(thread, table.evidence(thread), verdict, &owners));
            }
        }

        let in_cycles = HashSet::from_iter(cycles(&edges).into_iter().flatten());
        edges.retain(|edge| !edge.is_idle_join || in_cycles.contains(&edge.waiter));
        for edge in edges.iter().filter(|edge| edge.is_idle_join) {
            activities[edge.waiter] = Activity::WaitsForLock;
        }
        for owner in edges.iter().filter_map(|edge| edge.owner.thread()) {
            if activities[owner] == Activity::Idle {
                activities[owner] = Activity::Other;
            }
            doubts.extend(joining_unknown.contains(&owner).then_some(Doubt::HolderJoins));
        }

        edges.retain(|edge| is_wanted(edge.waiter));
        let (locks, lock_of_waiter) = locks_of(&edges, table);
        let timed = HashSet::from_iter(edges.iter().filter(|edge| edge.is_timed).map(|edge| edge.waiter));
        let with_locks = |cycle: Vec<ThreadIndex>| Cycle::from_iter(cycle.iter().map(|at| (*at, lock_of_waiter[at])));
        let (timed_cycles, deadlocks) = cycles(&edges)
            .into_iter()
            .map(with_locks)
            .partition(|cycle| cycle.iter().any(|(thread, _)| timed.contains(thread)));
        let waiting = (0..activities.len()).filter(|&at| activities[at] == Activity::Waits && is_wanted(at)).count();
        WaitGraph { activities, locks, deadlocks, timed_cycles, waiting, doubts }
    }

    /// Returns a lock that a thread is known to wait for, and whose holder is not known.
    pub fn unowned(&self) -> Option<&Lock> {
        let is_lock =
            |lock: &Lock| lock.waiters.iter().any(|&thread| self.activities[thread] == Activity::WaitsForLock);
        self.locks.iter().find(|lock| lock.owner == Owner::Unknown && is_lock(lock))
    }

    /// Whether there can be no other deadlock than those found.
    pub fn is_complete(&self) -> bool {
        self.locks.iter().all(|lock| lock.owner.thread().is_some()) && self.waiting == 0 && self.doubts.is_empty()
    }
}

fn edge_of(waiter: ThreadIndex, evidence: WaitEvidence, verdict: Verdict, owners: &Owners<'_>) -> Option<Edge> {
    let is_join = evidence.kind == Some(WaitKind::Join);
    let is_listed = match verdict.activity {
        Activity::WaitsForLock => true,
        Activity::Waits => evidence.lock.is_some(),
        Activity::Idle => is_join,
        Activity::Other => false,
    };
    let is_timed = match evidence.is_timed {
        _ if matches!(evidence.holder, Holder::InReportedCycle(_)) => false,
        Some(is_timed) if !verdict.retries_after_timeout => is_timed,
        _ => verdict.takes_timed_lock,
    };
    let is_idle_join = verdict.activity == Activity::Idle;
    is_listed.then(|| Edge {
        waiter,
        lock: evidence.lock,
        owner: owners.find(waiter, &evidence),
        is_timed,
        is_idle_join,
        is_join,
    })
}

/// Collects the waiters on each address into one lock, and returns the index of each waiter's lock.
fn locks_of(edges: &[Edge], table: &ThreadTable) -> (Vec<Lock>, HashMap<ThreadIndex, usize>) {
    let mut locks = IndexMap::new();
    let mut lock_of_waiter = HashMap::default();
    for edge in edges {
        let address = edge.lock.map(|lock| lock.address);
        // Locks with no address are told apart only by their owners.
        let entry = locks.entry((table.threads[edge.waiter].dump, address, address.is_none().then_some(edge.owner)));
        lock_of_waiter.insert(edge.waiter, entry.index());
        let lock = entry.or_insert_with(|| Lock {
            name: edge.lock,
            owner: Owner::Unknown,
            waiters: Vec::new(),
            timed: Vec::new(),
            is_join: edge.is_join,
        });
        lock.waiters.push(edge.waiter);
        lock.timed.extend(edge.is_timed.then_some(edge.waiter));
        if edge.owner != Owner::Unknown {
            lock.owner = edge.owner;
        }
    }
    (locks.into_values().collect(), lock_of_waiter)
}

/// Finds a lock's owner among the threads of its dump, from what any of them says.
struct Owners<'t> {
    table: &'t ThreadTable,
    /// The owner of each lock, by dump and address.
    by_lock: HashMap<(u32, super::TextId), ThreadIndex>,
    /// The threads by dump, and by each way in which a waiter may name them. `None` stands for a name that several
    /// threads have.
    by_name: HashMap<(u32, Holder), Option<ThreadIndex>>,
}

impl<'t> Owners<'t> {
    fn of(table: &'t ThreadTable) -> Owners<'t> {
        let dump_of = |thread: ThreadIndex| table.threads[thread].dump;
        let by_lock = table.holds.iter().map(|&(thread, lock)| ((dump_of(thread), lock), thread)).collect();
        let is_named = |holder| matches!(holder, Holder::Tid(_) | Holder::Serial(_) | Holder::Named { .. });
        let has_names = table.waits.iter().any(|(_, wait)| is_named(wait.holder));
        let by_name = if has_names { threads_by_name(table) } else { HashMap::default() };
        let mut owners = Owners { table, by_lock, by_name };
        // What one waiter says of a lock holds for its other waiters too.
        for (waiter, wait) in &table.waits {
            if let (Some(lock), Some(owner)) = (wait.lock, owners.stated(*waiter, wait.holder).thread()) {
                owners.by_lock.insert((dump_of(*waiter), lock.address), owner);
            }
        }
        owners
    }

    fn find(&self, waiter: ThreadIndex, evidence: &WaitEvidence) -> Owner {
        let dump = self.table.threads[waiter].dump;
        let holds_it = evidence.lock.and_then(|lock| self.by_lock.get(&(dump, lock.address)));
        match self.stated(waiter, evidence.holder) {
            Owner::Unknown => holds_it.map_or(Owner::Unknown, |&thread| Owner::Thread(thread)),
            stated => stated,
        }
    }

    fn stated(&self, waiter: ThreadIndex, holder: Holder) -> Owner {
        let find = |name| self.by_name.get(&(self.table.threads[waiter].dump, name)).copied().flatten();
        let thread = match holder {
            Holder::NotStated => None,
            Holder::EndedThread(tid) => return Owner::EndedThread(tid),
            Holder::OtherProcess(pid) => return Owner::OtherProcess(pid),
            Holder::InReportedCycle(owner) => Some(owner),
            Holder::Named { name, serial } => serial
                .and_then(|serial| find(Holder::Serial(serial)))
                .or_else(|| find(Holder::Named { name, serial: None })),
            Holder::Tid(_) | Holder::Serial(_) => find(holder),
        };
        thread.map_or(Owner::Unknown, Owner::Thread)
    }
}

fn threads_by_name(table: &ThreadTable) -> HashMap<(u32, Holder), Option<ThreadIndex>> {
    let serials: HashMap<ThreadIndex, u64> = table.serials.iter().copied().collect();
    let mut named = HashMap::default();
    for (index, thread) in table.threads.iter().enumerate() {
        let own = match serials.get(&index) {
            Some(&serial) => Some(Holder::Serial(serial)),
            None => thread.name.map(|name| Holder::Named { name, serial: None }),
        };
        for name in thread.tid.map(Holder::Tid).into_iter().chain(own) {
            named.entry((thread.dump, name)).and_modify(|only| *only = None).or_insert(Some(index));
        }
    }
    named
}

/// Returns the cycles. A thread waits for one thing at most, so following the owners from any thread leads to at most
/// one cycle.
fn cycles(edges: &[Edge]) -> Vec<Vec<ThreadIndex>> {
    let mut unvisited = HashMap::from_iter(edges.iter().map(|edge| (edge.waiter, edge.owner.thread())));
    let mut cycles = Vec::new();
    for edge in edges {
        let mut path = Vec::new();
        let mut next = Some(edge.waiter);
        while let Some(thread) = next
            && let Some(owner) = unvisited.remove(&thread)
        {
            path.push(thread);
            next = owner;
        }
        if let Some(first) = path.iter().position(|&thread| Some(thread) == next) {
            cycles.push(path.split_off(first));
        }
    }
    cycles
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cycle_is_found_once_and_without_the_threads_that_only_lead_to_it() {
        let edge = |(waiter, owner): (usize, Option<usize>)| Edge {
            waiter,
            lock: None,
            owner: owner.map_or(Owner::Unknown, Owner::Thread),
            is_timed: false,
            is_idle_join: false,
            is_join: false,
        };
        let waits = [
            (0, Some(1)),
            (1, Some(2)),
            (2, Some(1)),
            (3, Some(2)),
            (4, Some(4)),
            (5, None),
            (6, Some(5)),
            (7, Some(9)),
        ];
        assert_eq!(cycles(&waits.map(edge)), [vec![1, 2], vec![4]]);
    }
}
