//! Locks and deadlocks, in words.

use super::ThreadReport;
use crate::dump::{Activity, Cycle, Doubt, DumpSource, Lock, Owner, ThreadIndex, TraitsCache, WaitGraph};
use crate::io::text::counted;
use crate::io::{Output, Result};
use crate::report::Emphasis::{self, Alarm, Faint, Good, Plain, Strong};
use crate::symbol::with_position;

const MAX_WAITERS_NAMED: usize = 6;

impl ThreadReport<'_> {
    pub fn write_locks(&self, graph: &WaitGraph, output: &mut Output) -> Result<()> {
        if graph.doubts.contains(&Doubt::DeadlockReported) {
            self.write_line(&[(Alarm, b"The runtime itself reports a deadlock.")], output)?;
        } else if graph.locks.is_empty() && graph.is_complete() {
            self.write_line(&[(Good, b"No thread waits for a lock.")], output)?;
        } else if graph.locks.is_empty()
            && graph.waiting > 0
            && graph.doubts.iter().all(|&doubt| doubt == Doubt::PythonLocks)
        {
            let text = b"Some threads wait, though not for a known lock: a deadlock cannot be ruled out.";
            self.write_line(&[(Strong, text)], output)?;
        } else if graph.locks.is_empty() && graph.doubts.iter().eq([&Doubt::PythonLocks]) {
            let text = b"Python's own locks record no owner: a deadlock cannot be ruled out.";
            self.write_line(&[(Strong, text)], output)?;
        } else if graph.locks.is_empty() {
            let text =
                b"This dump does not show whether a thread is blocked on a lock: a deadlock cannot be ruled out.";
            self.write_line(&[(Strong, text)], output)?;
        }
        for lock in &graph.locks {
            self.write_lock(lock, graph, output)?;
        }
        for cycle in &graph.deadlocks {
            let title = format!("Deadlock of {}", counted(cycle.len(), "thread"));
            self.write_cycle((Alarm, title.as_bytes()), cycle, graph, output)?;
        }
        for cycle in &graph.timed_cycles {
            let title = format!("Cycle of {}, which will time out", counted(cycle.len(), "thread"));
            self.write_cycle((Strong, title.as_bytes()), cycle, graph, output)?;
        }
        Ok(())
    }

    fn write_line(&self, parts: &[(Emphasis, &[u8])], output: &mut Output) -> Result<()> {
        let mut text = Vec::new();
        for &(emphasis, part) in parts {
            self.theme.paint(&mut text, emphasis, part);
        }
        text.push(b'\n');
        output.write(&text)
    }

    fn write_lock(&self, lock: &Lock, graph: &WaitGraph, output: &mut Output) -> Result<()> {
        let is_lock = lock.waiters.iter().any(|&thread| graph.activities[thread] == Activity::WaitsForLock);
        let kind: &[u8] = match (lock.is_join, is_lock) {
            (true, _) => b"Join ",
            (false, true) => b"Lock ",
            (false, false) => b"Futex ",
        };
        self.write_line(&[(Strong, kind), (Strong, &self.lock_name(lock))], output)?;
        let owner_title: &[u8] = if lock.is_join { b"  end of   " } else { b"  held by  " };
        self.write_line(&[(Faint, owner_title), (Plain, &self.describe_owner(lock.owner))], output)?;
        self.write_line(
            &[(Faint, b"  waiting  "), (Plain, &self.describe_some(&lock.waiters, MAX_WAITERS_NAMED))],
            output,
        )?;
        if !lock.timed.is_empty() {
            self.write_line(
                &[(Faint, b"  timed    "), (Plain, &self.describe_some(&lock.timed, MAX_WAITERS_NAMED))],
                output,
            )?;
        }
        Ok(())
    }

    fn describe_owner(&self, owner: Owner) -> Vec<u8> {
        match owner {
            Owner::Unknown => b"not known".into(),
            Owner::Thread(thread) => self.describe(thread),
            Owner::EndedThread(tid) if self.table.source == DumpSource::Core => {
                format!("thread {tid}, which has ended or is in another process").into()
            }
            Owner::EndedThread(tid) => format!("thread {tid}, which has ended").into(),
            Owner::OtherProcess(pid) => format!("process {pid}").into(),
        }
    }

    fn write_cycle(
        &self,
        title: (Emphasis, &[u8]),
        cycle: &Cycle,
        graph: &WaitGraph,
        output: &mut Output,
    ) -> Result<()> {
        self.write_line(&[], output)?;
        self.write_line(&[title], output)?;
        let mut traits = TraitsCache::default();
        for (&(thread, lock), &(owner, _)) in cycle.iter().zip(cycle.iter().cycle().skip(1)) {
            let lock = &graph.locks[lock];
            let owner = self.describe(owner);
            let mut wait = match lock.is_join {
                true => [&owner[..], b" to end"].concat(),
                false => [&self.lock_name(lock)[..], b", held by ", &owner].concat(),
            };
            if lock.timed.contains(&thread) {
                wait.extend(b", with a time limit");
            }
            self.write_line(
                &[(Plain, b"  "), (Strong, &self.describe(thread)), (Plain, b" waits for "), (Plain, &wait)],
                output,
            )?;
            if let Some(place) = self.place_of_wait(thread, &mut traits) {
                self.write_line(&[(Faint, b"    in "), (Plain, &place)], output)?;
            }
        }
        Ok(())
    }

    fn place_of_wait(&self, thread: ThreadIndex, traits: &mut TraitsCache) -> Option<Vec<u8>> {
        let frames = self.table.stack(&self.table.threads[thread]);
        let frame = frames[traits.innermost_own_frame(self.table, frames)?];
        let name = self.table.name(&frame);
        Some(match self.table.position(&frame) {
            Some(position) => with_position(name, &position),
            None if frame.address != 0 => [name, format!(" {:#x}", frame.address).as_bytes()].concat(),
            None => name.to_vec(),
        })
    }

    fn lock_name(&self, lock: &Lock) -> Vec<u8> {
        let Some(name) = lock.name else { return b"at an unknown address".into() };
        let label = name.label.map(|label| [b" <", self.table.text(label), b">"].concat());
        [self.table.text(name.address), &label.unwrap_or_default()].concat()
    }
}
