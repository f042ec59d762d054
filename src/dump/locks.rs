//! The wait graph: who waits for which lock, who holds it, the cycles in that, and what it may be missing.

use std::collections::BTreeSet;

use ahash::HashMap;
use indexmap::IndexMap;

use super::{
    Doubt, LockName, Owner, Runtime, StackId, TextId, Thread, ThreadFrame, ThreadIndex, ThreadTable, Wait, has_no_name,
};
use crate::io::Result;
use crate::profile::Memo;
use crate::symbol::idle::{Activity, MAX_LOCK_HELPERS, hints_at_a_lock, is_plumbing, is_unlock};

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
    pub doubts: BTreeSet<Doubt>,
}

/// What a stack shows, where the dump states no wait.
#[derive(Clone, Copy)]
enum Appearance {
    Free,
    WaitsForLock,
    Doubtful(Doubt),
}

impl ThreadTable {
    /// Where a thread took its wait: the innermost frame outside the lock's own code.
    pub fn place_of_wait(&self, thread: ThreadIndex) -> Option<&ThreadFrame> {
        let frames = self.frames(&self.threads[thread]);
        let activity = |frame: &ThreadFrame| Activity::of(self.text(frame.name));
        let is_lock_code = |frame: &&ThreadFrame| {
            let name = self.text(frame.name);
            let location = frame.location.map(|location| self.text(location));
            activity(frame) != Activity::Runs || hints_at_a_lock(name) && is_plumbing(name, location)
        };
        // A library's own mutex may wait through helpers that we do not know.
        let lock = frames.iter().take(MAX_LOCK_HELPERS).position(|frame| activity(frame) == Activity::WaitsForLock);
        frames[lock.unwrap_or(0)..].iter().find(|frame| !is_lock_code(frame) && self.text(frame.name) != b"[no frames]")
    }

    /// What each thread is doing. One that holds a lock which another waits for is never idle.
    pub fn activities(&self, memo: &mut Memo<TextId, Activity>) -> Result<Vec<Activity>> {
        let mut activities = Vec::new();
        for (index, thread) in self.threads.iter().enumerate() {
            activities.push(match thread.stated {
                _ if self.find_wait(index).is_ok() => Activity::WaitsForLock,
                Some(stated) => stated,
                None => Activity::of_stack(self.frame_activities(thread, memo))?,
            });
        }
        for owner in Locks::stated(self, |_| true).owners() {
            if activities[owner].is_idle() {
                activities[owner] = Activity::Runs;
            }
        }
        Ok(activities)
    }
}

impl Locks {
    /// The locks of the dumps that `is_wanted`. A thread whose frames show a wait counts, stated or not.
    pub fn of(table: &ThreadTable, is_wanted: impl Fn(u32) -> bool) -> Result<Locks> {
        let mut waits = table.waits.clone();
        let mut doubts = table.doubts.clone();
        let mut activities = Memo::default();
        let mut appearances = Memo::<StackId, _>::default();
        for (index, thread) in table.threads.iter().enumerate() {
            if !is_wanted(thread.dump) || table.find_wait(index).is_ok() {
                continue;
            }
            let is_stated_free =
                thread.stated.is_some() || thread.state.is_some_and(|state| table.text(state) == b"RUNNABLE");
            match appearances.get_or(thread.stack, || appearance(table, thread, &mut activities))? {
                Appearance::WaitsForLock if !is_stated_free => waits.push((index, Wait::default())),
                Appearance::Doubtful(doubt) => doubts.extend([doubt]),
                _ => continue,
            }
        }
        waits.sort_by_key(|&(thread, _)| thread);
        Ok(Locks { doubts, ..Locks::from_waits(table, &waits, is_wanted) })
    }

    /// Only what the dumps state.
    fn stated(table: &ThreadTable, is_wanted: impl Fn(u32) -> bool) -> Locks {
        Locks::from_waits(table, &table.waits, is_wanted)
    }

    fn from_waits(table: &ThreadTable, waits: &[(ThreadIndex, Wait)], is_wanted: impl Fn(u32) -> bool) -> Locks {
        let dump_of = |thread: ThreadIndex| table.threads[thread].dump;
        let holders: HashMap<_, _> =
            table.holds.iter().map(|&(thread, lock)| ((dump_of(thread), lock), thread)).collect();
        let is_indirect = |wait: &Wait| matches!(wait.owner, Owner::Tid(_) | Owner::Serial(_) | Owner::Named { .. });
        let named =
            if waits.iter().any(|(_, wait)| is_indirect(wait)) { threads_by_name(table) } else { HashMap::default() };
        let mut locks = IndexMap::new();
        for &(thread, wait) in waits.iter().filter(|(thread, _)| is_wanted(dump_of(*thread))) {
            let dump = dump_of(thread);
            let address = wait.lock.map(|lock| lock.address);
            let find = |name| named.get(&(dump, name)).copied().flatten();
            let stated = match wait.owner {
                Owner::Thread(owner) => Some(owner),
                Owner::Named { name, serial } => serial
                    .and_then(|serial| find(Owner::Serial(serial)))
                    .or_else(|| find(Owner::Named { name, serial: None })),
                name => find(name),
            };
            // Locks with no address are told apart only by their owners.
            let key = (dump, address, stated.filter(|_| address.is_none()));
            let lock = locks.entry(key).or_insert_with(|| {
                let owner = address.and_then(|address| holders.get(&(dump, address)).copied());
                Lock { name: wait.lock, owner, waiters: Vec::new() }
            });
            lock.waiters.push(thread);
            lock.owner = stated.or(lock.owner);
        }
        let locks = Vec::from_iter(locks.into_values());
        Locks { deadlocks: cycles(&locks), locks, doubts: BTreeSet::new() }
    }

    pub(super) fn owners(&self) -> impl Iterator<Item = ThreadIndex> {
        self.locks.iter().filter_map(|lock| lock.owner)
    }

    /// A lock whose owner the dump does not give, if there is one.
    pub fn unowned(&self) -> Option<&Lock> {
        self.locks.iter().find(|lock| lock.owner.is_none())
    }

    /// Whether there can be no other deadlock on locks than those found.
    pub fn is_complete(&self) -> bool {
        self.unowned().is_none() && self.doubts.is_empty()
    }
}

/// By dump, and by each way in which a waiter may name a thread. `None` stands for a name that several have.
fn threads_by_name(table: &ThreadTable) -> HashMap<(u32, Owner), Option<ThreadIndex>> {
    let serials: HashMap<ThreadIndex, u64> = table.serials.iter().copied().collect();
    let mut named = HashMap::default();
    for (index, thread) in table.threads.iter().enumerate() {
        let own = match serials.get(&index) {
            Some(&serial) => Some(Owner::Serial(serial)),
            None => thread.name.map(|name| Owner::Named { name, serial: None }),
        };
        for name in thread.tid.map(Owner::Tid).into_iter().chain(own) {
            named.entry((thread.dump, name)).and_modify(|only| *only = None).or_insert(Some(index));
        }
    }
    named
}

fn appearance(table: &ThreadTable, thread: &Thread, memo: &mut Memo<TextId, Activity>) -> Result<Appearance> {
    let mut names = table.frames(thread).iter().take(MAX_LOCK_HELPERS).map(|frame| table.text(frame.name));
    let activity = Activity::of_stack(table.frame_activities(thread, memo))?;
    if activity == Activity::WaitsForLock {
        return Ok(if names.take(2).any(is_unlock) { Appearance::Free } else { Appearance::WaitsForLock });
    }
    // Java and Go say what each thread waits for.
    if thread.runtime != Runtime::Native {
        return Ok(Appearance::Free);
    }
    let mut causes = table.frame_activities(thread, memo).take(MAX_LOCK_HELPERS);
    let cause = causes.find(|cause| !matches!(cause, Ok(Activity::Blocks | Activity::Passes))).transpose()?;
    let has_no_leaf = names.clone().next().is_some_and(has_no_name);
    Ok(match cause {
        None | Some(Activity::Runs) if has_no_leaf => Appearance::Doubtful(Doubt::UnreadFrames),
        Some(Activity::Runs) if activity == Activity::Runs && !names.clone().take(2).any(hints_at_a_lock) => {
            Appearance::Free
        }
        Some(Activity::WaitsForWork | Activity::CpuIdle) if !names.any(hints_at_a_lock) => Appearance::Free,
        _ => Appearance::Doubtful(Doubt::UnexplainedWait),
    })
}

/// A thread waits for one lock at most, so following the owners from any thread finds its only cycle.
fn cycles(locks: &[Lock]) -> Vec<Vec<(ThreadIndex, usize)>> {
    let waits =
        locks.iter().enumerate().flat_map(|(index, lock)| lock.waiters.iter().map(move |&thread| (thread, index)));
    let mut unvisited: HashMap<ThreadIndex, usize> = waits.clone().collect();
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
