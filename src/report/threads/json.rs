//! The groups and locks as JSON.

use bstr::ByteSlice;
use serde::Serialize;

use super::ThreadReport;
use crate::dump::{DumpSource, Group, Lock, Owner, TextId, ThreadIndex, WaitGraph};
use crate::io::{Output, Result};
use crate::json::{Text, Writer};

#[derive(Serialize)]
struct GroupJson<'a> {
    count: usize,
    threads: Vec<Option<String>>,
    tids: Vec<Option<u64>>,
    names: Vec<Option<Text<'a>>>,
    states: Vec<Option<Text<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pids: Option<Vec<Option<u64>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ranks: Option<Vec<Option<u64>>>,
    frames: Vec<FrameJson<'a>>,
}

#[derive(Serialize)]
struct ProcessJson<'a> {
    pid: Option<u64>,
    rank: Option<u64>,
    name: Option<Text<'a>>,
}

#[derive(Serialize)]
struct FrameJson<'a> {
    name: Text<'a>,
    location: Option<String>,
}

#[derive(Serialize)]
struct LockJson<'a> {
    lock: Option<Text<'a>>,
    label: Option<Text<'a>>,
    owner: Option<String>,
    waiters: Vec<Option<String>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    timed: Vec<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner_tid: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner_pid: Option<u64>,
}

impl ThreadReport<'_> {
    pub fn write_json(&self, locks: Option<&WaitGraph>, output: &mut Output) -> Result<()> {
        let mut json = Writer::new(output)?;
        json.member("threads", self.thread_count())?;
        json.member("dumps", self.table.dumps())?;
        if self.names_processes() {
            let processes = self.table.job.processes.iter().map(|(key, process)| ProcessJson {
                pid: key.pid,
                rank: key.rank,
                name: self.text_json(process.name),
            });
            json.member("processes", Vec::from_iter(processes))?;
        }
        json.rows("groups", self.largest_first().into_iter().map(|group| self.group_json(group)))?;
        if let Some(locks) = locks {
            let cycles = locks.deadlocks.iter().map(|cycle| self.ids(cycle.iter().map(|(thread, _)| thread)));
            json.on_new_line().member("locks", Vec::from_iter(locks.locks.iter().map(|lock| self.lock_json(lock))))?;
            json.on_new_line().member("deadlocks", Vec::from_iter(cycles))?;
            json.member("owners_known", locks.is_complete())?;
        }
        json.finish()
    }

    fn names_processes(&self) -> bool {
        self.table.job.is_job() || self.table.source == DumpSource::LiveProcess
    }

    fn group_json(&self, group: &Group) -> GroupJson<'_> {
        let threads = || group.threads.iter().map(|&thread| &self.table.threads[thread]);
        let processes = || threads().map(|thread| self.table.job.key_of(thread.dump));
        let frames = group.frames.iter().map(|frame| FrameJson {
            name: Text(self.table.name(frame)),
            location: self.table.position(frame).map(|position| position.to_str_lossy().into_owned()),
        });
        GroupJson {
            count: group.threads.len(),
            threads: self.ids(&group.threads),
            tids: threads().map(|thread| thread.tid).collect(),
            names: threads().map(|thread| self.text_json(thread.name)).collect(),
            states: threads().map(|thread| self.text_json(thread.state)).collect(),
            pids: self.names_processes().then(|| processes().map(|process| process.pid).collect()),
            ranks: self.names_processes().then(|| processes().map(|process| process.rank).collect()),
            frames: frames.collect(),
        }
    }

    fn lock_json(&self, lock: &Lock) -> LockJson<'_> {
        LockJson {
            lock: self.text_json(lock.name.map(|name| name.address)),
            label: self.text_json(lock.name.and_then(|name| name.label)),
            owner: lock.owner.thread().map(|owner| self.id(owner).to_str_lossy().into_owned()),
            waiters: self.ids(&lock.waiters),
            timed: self.ids(&lock.timed),
            owner_tid: if let Owner::EndedThread(tid) = lock.owner { Some(tid) } else { None },
            owner_pid: if let Owner::OtherProcess(pid) = lock.owner { Some(pid) } else { None },
        }
    }

    fn ids<'t>(&self, threads: impl IntoIterator<Item = &'t ThreadIndex>) -> Vec<Option<String>> {
        let id =
            |&thread: &ThreadIndex| self.table.threads[thread].id.map(|_| self.id(thread).to_str_lossy().into_owned());
        threads.into_iter().map(id).collect()
    }

    fn text_json(&self, text: Option<TextId>) -> Option<Text<'_>> {
        text.map(|text| Text(self.table.text(text)))
    }
}
