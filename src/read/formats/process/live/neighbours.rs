//! The other processes that may hold what a live process waits for, as `/proc` shows them.

use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;

use bstr::ByteSlice;

use super::procfs::{self, Process};
use crate::dump::Holder;
use crate::io::text::{parse_decimal, words};
use crate::read::common::maps::MapsLine;
use crate::read::formats::process::image::{FileLock, System};

/// Stopping a waiter removes it from `/proc/locks` until it has run again, so that file is read up to this many times.
const LOOKS_FOR_WAITER: u32 = 6;
const FIRST_PAUSE: Duration = Duration::from_millis(2);

impl System for Process {
    fn is_shared_with_other_namespace(&self, address: u64) -> bool {
        let Some(shared) = self.mapping_at(address).filter(|mapping| mapping.is_shared) else { return false };
        let own = pid_namespace(self.living_thread);
        procfs::process_ids()
            .into_iter()
            .any(|pid| pid_namespace(pid).is_some_and(|its| Some(its) != own) && maps_too(pid, shared))
    }

    fn absent_holder(&self, id: u64, address: u64) -> Holder {
        let Some(tid) = self.thread_with_own_id(id) else { return Holder::EndedThread(id) };
        let Ok(pid) = procfs::process_of(tid) else { return Holder::EndedThread(id) };
        // Thread ids are reused, so the thread that has this id now must have been able to take the lock: either in
        // shared memory, or before the `fork` that created this process.
        let had_the_chance = match self.mapping_at(address).filter(|mapping| mapping.is_shared) {
            Some(shared) => maps_too(tid, shared),
            None => procfs::start_time(tid) <= procfs::start_time(self.pid),
        };
        match (pid == self.pid, had_the_chance) {
            (true, _) => Holder::NotStated,
            (false, true) => Holder::OtherProcess(pid as u64),
            (false, false) => Holder::EndedThread(id),
        }
    }

    fn file_lock(&self, descriptor: i32) -> Option<FileLock> {
        let link = self.path(&format!("fd/{descriptor}"));
        let path = fs::read_link(&link).ok()?.into_os_string().into_vec();
        let inode = fs::metadata(&link).ok()?.ino();
        let mut holders = self.file_holders.borrow_mut();
        Some(FileLock { path, holder: *holders.entry(descriptor).or_insert_with(|| self.holder_of_file(inode)) })
    }
}

impl Process {
    /// Finds the live thread that has this id in the process's pid namespace, and returns its id in this tool's
    /// namespace.
    fn thread_with_own_id(&self, id: u64) -> Option<i32> {
        let is_alive = |&tid: &i32| procfs::state(tid).is_some();
        if !self.has_own_ids() {
            return i32::try_from(id).ok().filter(is_alive);
        }
        let namespace = pid_namespace(self.living_thread);
        let neighbours = procfs::process_ids().into_iter().filter(|&pid| pid_namespace(pid) == namespace);
        neighbours.flat_map(procfs::thread_ids).find(|&tid| procfs::own_id(tid) == Some(id)).filter(is_alive)
    }

    fn holder_of_file(&self, inode: u64) -> Option<u64> {
        for look in 0..LOOKS_FOR_WAITER {
            let locks = fs::read("/proc/locks").ok()?;
            // A stopped process does not resume its wait, so any lock on the file may be the one that blocks it.
            let mut holders = blockers(&locks, inode, (!self.was_stopped).then_some(self.pid));
            holders.dedup();
            match holders[..] {
                [] if !self.was_stopped => std::thread::sleep(FIRST_PAUSE * (1 << look)),
                // `/proc/locks` names the process that took the lock, which may have passed it to a child and exited.
                [Some(pid)] if !procfs::has_ended(pid) => return Some(pid as u64),
                _ => return None,
            }
        }
        None
    }
}

fn pid_namespace(tid: i32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{tid}/ns/pid")).ok()
}

fn maps_too(tid: i32, shared: &MapsLine) -> bool {
    let maps = fs::read(format!("/proc/{tid}/maps")).unwrap_or_default();
    let is_same =
        |mapping: MapsLine| mapping.is_shared && (mapping.device, mapping.inode) == (shared.device, shared.inode);
    maps.lines().filter_map(MapsLine::parse).any(is_same)
}

/// Returns the holders of the locks on a file that block `waiter`, or of all its locks if `waiter` is `None`.
/// `/proc/locks` lists each lock with its waiters below it. Open file description locks and their waiters have no pid.
///
/// ```text
/// 1: FLOCK  ADVISORY  WRITE 4021 fe:00:131090 0 EOF
/// 1: -> FLOCK  ADVISORY  WRITE 4027 fe:00:131090 0 EOF
/// ```
fn blockers(locks: &[u8], inode: u64, waiter: Option<i32>) -> Vec<Option<i32>> {
    let mut found = Vec::new();
    let mut holder = None;
    for line in locks.lines() {
        let [_end, _start, file, pid] = words(line).rev().take(4).collect::<Vec<_>>()[..] else { continue };
        let pid = parse_decimal(pid).and_then(|pid| i32::try_from(pid).ok()).filter(|&pid| pid > 0);
        let is_waiter = line.contains_str("->");
        if !is_waiter {
            holder = pid;
        }
        let is_wanted = match waiter {
            Some(_) => is_waiter && (pid == waiter || pid.is_none()),
            None => !is_waiter,
        };
        if is_wanted && file.rsplit_str(":").next().and_then(parse_decimal) == Some(inode) {
            found.push(holder);
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::blockers;

    #[test]
    fn a_waiter_is_blocked_by_the_lock_that_it_is_listed_under() {
        let locks = b"1: POSIX  ADVISORY  WRITE 11 fe:00:500 0 9\n\
            2: POSIX  ADVISORY  WRITE 12 fe:00:500 10 19\n\
            2: -> POSIX  ADVISORY  WRITE 40 fe:00:500 10 19\n\
            2:  -> POSIX  ADVISORY  WRITE 41 fe:00:500 10 19\n\
            3: OFDLCK ADVISORY  WRITE -1 fe:00:600 0 EOF\n\
            3: -> POSIX  ADVISORY  WRITE 41 fe:00:600 0 EOF\n";
        assert_eq!(blockers(locks, 500, Some(41)), [Some(12)]);
        assert_eq!(blockers(locks, 600, Some(41)), [None]);
        assert_eq!(blockers(locks, 500, Some(42)), []);
        assert_eq!(blockers(locks, 500, None), [Some(11), Some(12)]);
    }
}
