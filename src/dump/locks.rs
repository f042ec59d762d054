//! The wait graph: who waits for which lock, who holds it, and the cycles in that.

use ahash::AHashMap;

use super::{LockName, ThreadIndex, ThreadTable};

pub struct Lock {
    /// `None` stands for all the locks of a dump whose address is not known.
    pub name: Option<LockName>,
    pub owner: Option<ThreadIndex>,
    pub waiters: Vec<ThreadIndex>,
}

pub struct Locks {
    /// Those with a waiter, as first seen.
    pub locks: Vec<Lock>,
    /// Each cycle's threads with the lock that each waits for, which the next one holds.
    pub deadlocks: Vec<Vec<(ThreadIndex, usize)>>,
}

impl Locks {
    /// The locks of the dumps that `is_wanted`.
    pub fn of(table: &ThreadTable, is_wanted: impl Fn(u32) -> bool) -> Locks {
        let dump_of = |thread: ThreadIndex| table.threads[thread].dump;
        let holders: AHashMap<_, _> =
            table.holds.iter().map(|&(thread, lock)| ((dump_of(thread), lock), thread)).collect();
        let mut by_tid = AHashMap::new();
        if table.waits.iter().any(|wait| wait.owner_tid.is_some()) {
            by_tid.extend(table.threads.iter().zip(0..).map(|(thread, index)| ((thread.dump, thread.tid), index)));
        }

        let mut locks: Vec<Lock> = Vec::new();
        let mut by_address = AHashMap::new();
        for wait in table.waits.iter().filter(|wait| is_wanted(dump_of(wait.thread))) {
            let (dump, address) = (dump_of(wait.thread), wait.lock.map(|lock| lock.address));
            let index = *by_address.entry((dump, address)).or_insert_with(|| {
                let owner = address.and_then(|address| holders.get(&(dump, address)).copied());
                locks.push(Lock { name: wait.lock, owner, waiters: Vec::new() });
                locks.len() - 1
            });
            let lock = &mut locks[index];
            lock.waiters.push(wait.thread);
            lock.owner = lock.owner.or_else(|| by_tid.get(&(dump, Some(wait.owner_tid?))).copied());
        }
        Locks { deadlocks: cycles(&locks), locks }
    }

    pub(super) fn owners(&self) -> impl Iterator<Item = ThreadIndex> {
        self.locks.iter().filter_map(|lock| lock.owner)
    }

    /// A lock whose owner the dump does not give, if there is one.
    pub fn unowned(&self) -> Option<&Lock> {
        self.locks.iter().find(|lock| lock.owner.is_none())
    }
}

/// A thread waits for one lock at most, so following the owners from any thread finds its only cycle.
fn cycles(locks: &[Lock]) -> Vec<Vec<(ThreadIndex, usize)>> {
    let waits =
        locks.iter().enumerate().flat_map(|(index, lock)| lock.waiters.iter().map(move |&thread| (thread, index)));
    let mut unvisited: AHashMap<ThreadIndex, usize> = waits.clone().collect();
    let mut cycles = Vec::new();
    for (start, _) in waits {
        let mut path = Vec::new();
        let mut next = Some(start);
        while let Some(thread) = next
            && let Some(lock) = unvisited.remove(&thread)
        {
            path.push((thread, lock));
            next = locks[lock].owner;
        }
        if let Some(first) = path.iter().position(|&(thread, _)| Some(thread) == next) {
            cycles.push(path.split_off(first));
        }
    }
    cycles
}
