//! Runs independent jobs on several threads.

use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread;

/// Returns the number of cores that this process may use. Finding it out takes some twenty system calls.
pub fn cores() -> usize {
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Returns the result of each job, in the order of the jobs. They also start in that order.
pub fn map_in_parallel<J: Send, R: Send>(jobs: Vec<J>, threads: usize, run: impl Fn(J) -> R + Sync) -> Vec<R> {
    let helpers = threads.min(jobs.len()).saturating_sub(1);
    let jobs = Mutex::new(jobs.into_iter().enumerate());
    let next_job = || jobs.lock().unwrap_or_else(PoisonError::into_inner).next();
    let work = || Vec::from_iter(std::iter::from_fn(next_job).map(|(index, job)| (index, run(job))));
    let mut results = thread::scope(|scope| {
        // If a thread cannot be started, the other threads do its share.
        let helpers =
            Vec::from_iter((0..helpers).filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok()));
        let mut results = work();
        for helper in helpers {
            results.extend(result_of(helper.join()));
        }
        results
    });
    results.sort_unstable_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// Runs `here` on the calling thread, and meanwhile `elsewhere` on another if there is one to spare.
pub fn both<A, B: Send>(threads: usize, here: impl FnOnce() -> A, elsewhere: impl Fn() -> B + Sync) -> (A, B) {
    thread::scope(|scope| {
        let helper = (threads > 1).then(|| thread::Builder::new().spawn_scoped(scope, &elsewhere).ok()).flatten();
        let first = here();
        (first, helper.map_or_else(&elsewhere, |helper| result_of(helper.join())))
    })
}

/// Returns what a joined thread gave, or goes on with its panic.
pub fn result_of<R>(joined: thread::Result<R>) -> R {
    joined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
