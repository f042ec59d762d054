//! The groups and locks as JSON.

use super::ThreadReport;
use crate::dump::{Group, Lock, Locks, TextId, ThreadIndex};
use crate::io::{Output, Result};
use crate::json::{array, quoted};

impl ThreadReport<'_> {
    pub fn write_json(&self, locks: Option<&Locks>, output: &mut Output) -> Result<()> {
        write!(output, "{{\"threads\":{},\"dumps\":{},\"groups\":[", self.thread_count(), self.table.dumps())?;
        for (index, group) in self.largest_first().into_iter().enumerate() {
            write!(output, "{}\n{}", if index > 0 { "," } else { "" }, self.group_json(group))?;
        }
        write!(output, "]")?;
        if let Some(locks) = locks {
            let cycles = locks.deadlocks.iter().map(|cycle| self.ids(cycle.iter().map(|(thread, _)| thread)));
            write!(output, ",\n\"locks\":{}", array(locks.locks.iter().map(|lock| self.lock_json(lock))))?;
            write!(output, ",\n\"deadlocks\":{},\"owners_known\":{}", array(cycles), locks.is_complete())?;
        }
        writeln!(output, "}}")
    }

    fn group_json(&self, group: &Group) -> String {
        let threads = || group.threads.iter().map(|&thread| &self.table.threads[thread]);
        let frames = group.frames.iter().map(|frame| {
            format!("{{\"name\":{},\"location\":{}}}", self.text_json(Some(frame.name)), self.text_json(frame.location))
        });
        format!(
            "{{\"count\":{},\"threads\":{},\"tids\":{},\"names\":{},\"states\":{},\"frames\":{}}}",
            group.threads.len(),
            self.ids(&group.threads),
            array(threads().map(|thread| thread.tid.map_or("null".into(), |tid| tid.to_string()))),
            array(threads().map(|thread| self.text_json(thread.name))),
            array(threads().map(|thread| self.text_json(thread.state))),
            array(frames),
        )
    }

    fn lock_json(&self, lock: &Lock) -> String {
        format!(
            "{{\"lock\":{},\"label\":{},\"owner\":{},\"waiters\":{}}}",
            self.text_json(lock.name.map(|name| name.address)),
            self.text_json(lock.name.and_then(|name| name.label)),
            lock.owner.map_or("null".into(), |owner| quoted(&self.id(owner))),
            self.ids(&lock.waiters),
        )
    }

    fn ids<'t>(&self, threads: impl IntoIterator<Item = &'t ThreadIndex>) -> String {
        let id =
            |&thread: &ThreadIndex| self.table.threads[thread].id.map_or("null".into(), |_| quoted(&self.id(thread)));
        array(threads.into_iter().map(id))
    }

    fn text_json(&self, text: Option<TextId>) -> String {
        text.map_or("null".into(), |text| quoted(self.table.text(text)))
    }
}
