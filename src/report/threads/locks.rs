//! Locks and deadlocks, in words.

use super::ThreadReport;
use crate::dump::{Doubt, Lock, Locks};
use crate::io::text::counted;
use crate::io::{Output, Result};
use crate::report::Emphasis;
use crate::symbol::with_position;

const MAX_WAITERS_NAMED: usize = 6;

impl ThreadReport<'_> {
    pub fn write_locks(&self, locks: &Locks, output: &mut Output) -> Result<()> {
        let mut line = |parts: &[(Emphasis, &[u8])]| {
            let mut text = Vec::new();
            parts.iter().for_each(|&(emphasis, part)| self.theme.paint(&mut text, emphasis, part));
            text.push(b'\n');
            output.write(&text)
        };
        let plain = |text| (Emphasis::Plain, text);
        if locks.doubts.contains(&Doubt::DeadlockReported) {
            line(&[(Emphasis::Alarm, b"The runtime itself reports a deadlock.")])?;
        } else if locks.locks.is_empty() && locks.is_complete() {
            line(&[(Emphasis::Good, b"No thread waits for a lock.")])?;
        } else if locks.locks.is_empty() {
            line(&[(
                Emphasis::Strong,
                b"This dump does not show whether a thread is blocked on a lock: a deadlock cannot be ruled out.",
            )])?;
        }
        for lock in &locks.locks {
            let owner = lock.owner.map_or(b"not known".to_vec(), |owner| self.describe(owner));
            line(&[(Emphasis::Strong, b"Lock "), (Emphasis::Strong, &self.lock_name(lock))])?;
            line(&[(Emphasis::Faint, b"  held by  "), (Emphasis::Plain, &owner)])?;
            line(&[
                (Emphasis::Faint, b"  waiting  "),
                (Emphasis::Plain, &self.describe_some(&lock.waiters, MAX_WAITERS_NAMED)),
            ])?;
        }
        for cycle in &locks.deadlocks {
            line(&[])?;
            line(&[(Emphasis::Alarm, format!("Deadlock of {}", counted(cycle.len(), "thread")).as_bytes())])?;
            for (&(thread, lock), &(owner, _)) in cycle.iter().zip(cycle.iter().cycle().skip(1)) {
                let place = self.table.place_of_wait(thread);
                let thread = self.describe(thread);
                let lock = self.lock_name(&locks.locks[lock]);
                let owner = self.describe(owner);
                line(&[
                    plain(&b"  "[..]),
                    (Emphasis::Strong, &thread),
                    plain(b" waits for "),
                    (Emphasis::Plain, &lock),
                    plain(b", held by "),
                    (Emphasis::Plain, &owner),
                ])?;
                if let Some(frame) = place {
                    let name = self.table.text(frame.name);
                    let text = match frame.location {
                        Some(location) => with_position(name, self.table.text(location)),
                        None if frame.address != 0 => [name, format!(" {:#x}", frame.address).as_bytes()].concat(),
                        None => name.to_vec(),
                    };
                    line(&[(Emphasis::Faint, b"    in "), (Emphasis::Plain, &text)])?;
                }
            }
        }
        Ok(())
    }

    fn lock_name(&self, lock: &Lock) -> Vec<u8> {
        let Some(name) = lock.name else { return b"at an unknown address".into() };
        let label = name.label.map(|label| [b" <", self.table.text(label), b">"].concat());
        [self.table.text(name.address), &label.unwrap_or_default()].concat()
    }
}
