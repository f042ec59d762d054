//! The report that `pstack-group --to json` writes, read back as a dump.
//!
//! The report has no version number. Keys are only ever added to it, so every key but `groups` may be missing here.

use std::collections::BTreeMap;

use ahash::HashMap;
use bstr::ByteSlice;
use serde::Deserialize;

use super::go::record_state;
use crate::dump::{Doubt, Holder, ProcessKey, Recorder, Runtime, WaitEvidence, WaitKind};
use crate::io::{Error, Input, Result};
use crate::json;
use crate::read::format::{Claim, Detector, Format, Reader};
use crate::symbol::FrameInfo;
use crate::symbol::waits::Role;

pub const FORMAT: Format = Format {
    name: "groups",
    help: "the JSON that pstack-group writes",
    has_addresses: false,
    detector: Detector::JsonKey(|key, value| {
        Claim::sure_if(key == b"dumps" && value.first().is_some_and(u8::is_ascii_digit))
    }),
    reader: Reader::ThreadDocument(Runtime::Native, read),
};

#[derive(Default)]
struct Report {
    dumps: u32,
    processes: Vec<Process>,
    groups: Vec<Group>,
    locks: Vec<Lock>,
    deadlocks: Vec<Vec<Option<String>>>,
    owners_known: bool,
}

#[derive(Deserialize)]
struct Process {
    pid: Option<u64>,
    rank: Option<u64>,
    name: Option<String>,
}

/// Each list but `frames` has one entry for each thread.
#[derive(Deserialize)]
struct Group {
    threads: Vec<Option<String>>,
    #[serde(default)]
    tids: Vec<Option<u64>>,
    #[serde(default)]
    names: Vec<Option<String>>,
    #[serde(default)]
    states: Vec<Option<String>>,
    #[serde(default)]
    pids: Vec<Option<u64>>,
    #[serde(default)]
    ranks: Vec<Option<u64>>,
    frames: Vec<Frame>,
}

#[derive(Deserialize)]
struct Frame {
    name: String,
    location: Option<String>,
}

#[derive(Deserialize)]
struct Lock {
    lock: Option<String>,
    label: Option<String>,
    owner: Option<String>,
    waiters: Vec<Option<String>>,
    #[serde(default)]
    timed: Vec<Option<String>>,
    owner_tid: Option<u64>,
    owner_pid: Option<u64>,
}

fn read(input: &mut Input, recorder: &mut Recorder<'_>) -> Result<()> {
    let mut json = json::Reader::new(input);
    recorder.allows_repeated_ids = true;
    while json.peek()?.is_some() {
        let mut report = Report::default();
        json.each_member(|key, json| {
            match key {
                b"dumps" => report.dumps = json::parse(json.value()?, "the number of dumps")?,
                b"processes" => report.processes = json::parse(json.value()?, "the list of processes")?,
                b"groups" => {
                    json.each_item(|json| json::parse(json.value()?, "a group").map(|it| report.groups.push(it)))?
                }
                b"locks" => report.locks = json::parse(json.value()?, "the list of locks")?,
                b"deadlocks" => report.deadlocks = json::parse(json.value()?, "the list of deadlocks")?,
                b"owners_known" => report.owners_known = json::parse(json.value()?, "true or false")?,
                _ => json.skip_value()?,
            }
            Ok(())
        })?;
        report.record(recorder)?;
    }
    json.finish(recorder.log())
}

/// A thread of the report.
struct Entry<'r> {
    /// The id as the report writes it, with its dump and its process.
    full_id: Option<&'r str>,
    /// The thread's group and its place there. It is `None` for a thread that only the locks name, since a filter had
    /// left it out of the groups.
    member: Option<(&'r Group, usize)>,
}

impl Entry<'_> {
    fn field<'g, T>(&'g self, list: impl Fn(&'g Group) -> &'g Vec<Option<T>>) -> Option<&'g T> {
        self.member.and_then(|(group, index)| list(group).get(index)?.as_ref())
    }
}

impl Report {
    fn is_job(&self) -> bool {
        self.processes.len() > 1 || self.processes.iter().any(|process| process.rank.is_some())
    }

    fn entries(&self) -> Vec<Entry<'_>> {
        let mut entries = Vec::new();
        for group in &self.groups {
            let entry = |(index, id)| Entry { full_id: Option::as_deref(id), member: Some((group, index)) };
            entries.extend(group.threads.iter().enumerate().map(entry));
        }
        let mut known = ahash::HashSet::from_iter(entries.iter().filter_map(|entry| entry.full_id));
        let in_locks = self.locks.iter().flat_map(|lock| lock.waiters.iter().chain([&lock.owner])).flatten();
        entries.extend(in_locks.filter(|id| known.insert(id)).map(|id| Entry { full_id: Some(id), member: None }));
        entries
    }

    fn record(&self, recorder: &mut Recorder<'_>) -> Result<()> {
        let entries = self.entries();
        let mut serials = HashMap::<&str, Option<u64>>::default();
        for (id, serial) in entries.iter().zip(0..).filter_map(|(entry, serial)| Some((entry.full_id?, serial))) {
            // Java's names may repeat, and then say nothing of which thread is meant.
            serials.entry(id).and_modify(|only| *only = None).or_insert(Some(serial));
        }
        let is_ambiguous = |id: &Option<String>| id.as_deref().and_then(|id| *serials.get(id)?).is_none();
        if self.deadlocks.iter().flatten().any(is_ambiguous) {
            recorder.table.doubts.insert(Doubt::DeadlockReported);
        }
        if !self.owners_known {
            recorder.table.doubts.insert(Doubt::InSavedReport);
        }
        let mut waits = HashMap::default();
        for lock in &self.locks {
            let timed = ahash::HashSet::from_iter(&lock.timed);
            for waiter in lock.waiters.iter().filter(|waiter| !is_ambiguous(waiter)) {
                waits.insert(waiter.as_deref(), wait_for(lock, timed.contains(waiter), &serials, recorder)?);
            }
        }

        // Under `--stuck`, the ids name no dump though there were several.
        let names_dumps = self.dumps > 1 && serials.keys().all(|id| split_dump(id).is_some());
        let mut dumps = BTreeMap::<(u32, usize), Vec<(&Entry<'_>, Option<&str>, u64)>>::new();
        let by_key = HashMap::from_iter(self.processes.iter().zip(0..).map(|(it, index)| ((it.pid, it.rank), index)));
        for (entry, serial) in entries.iter().zip(0..) {
            let in_dump = entry.full_id.and_then(split_dump).filter(|_| names_dumps);
            let id = in_dump.map(|(_, id)| id).or(entry.full_id);
            let in_process = id.and_then(|id| id.split_once('/')).filter(|_| self.is_job());
            let key = (entry.field(|group| &group.pids).copied(), entry.field(|group| &group.ranks).copied());
            let process = match in_process {
                Some((name, _)) if entry.member.is_none() => self.processes.iter().position(|it| it.is_called(name)),
                _ => by_key.get(&key).copied(),
            };
            let threads = dumps.entry((in_dump.map_or(0, |(dump, _)| dump), process.unwrap_or(0))).or_default();
            threads.push((entry, in_process.map(|(_, id)| id).or(id), serial));
        }
        let rank_of_file = recorder.table.job.current.rank;
        for ((_, process), threads) in dumps {
            let process = self.processes.get(process);
            let ProcessKey { pid, rank } =
                process.map_or(ProcessKey::default(), |it| ProcessKey { pid: it.pid, rank: it.rank });
            recorder.table.job.current.rank = rank.or(rank_of_file);
            recorder.identify_process(process.and_then(|it| it.name.as_deref()).unwrap_or_default().as_bytes(), pid)?;
            for (entry, id, serial) in threads {
                record_thread(entry, id, waits.get(&entry.full_id).copied(), recorder)?;
                recorder.thread.serial = Some(serial);
                recorder.reach_trailer()?;
            }
            recorder.end_dump()?;
        }
        recorder.table.job.current.rank = rank_of_file;
        if entries.is_empty() { Err(Error::failed("this report has no threads")) } else { Ok(()) }
    }
}

impl Process {
    /// Whether an id that starts `name/` is of this process.
    fn is_called(&self, name: &str) -> bool {
        match self.pid {
            Some(pid) => name.parse() == Ok(pid),
            None => name.strip_prefix("rank").and_then(|rank| rank.parse().ok()) == self.rank,
        }
    }
}

fn split_dump(id: &str) -> Option<(u32, &str)> {
    let (dump, rest) = id.split_once(':')?;
    Some((dump.parse().ok()?, rest))
}

fn wait_for(
    lock: &Lock,
    is_timed: bool,
    serials: &HashMap<&str, Option<u64>>,
    recorder: &mut Recorder<'_>,
) -> Result<WaitEvidence> {
    let by_id = lock.owner.as_deref().and_then(|owner| *serials.get(owner)?).map(Holder::Serial);
    let holder = by_id.or(lock.owner_tid.map(Holder::EndedThread)).or(lock.owner_pid.map(Holder::OtherProcess));
    let label = lock.label.as_deref().unwrap_or_default();
    Ok(WaitEvidence {
        // A futex with no owner may be no lock, which only the waiter's frames can tell.
        kind: Some(if holder.is_some() { WaitKind::Lock } else { WaitKind::Blocked }),
        lock: lock.lock.as_ref().map(|name| recorder.lock_name(name.as_bytes(), label.as_bytes())).transpose()?,
        holder: holder.unwrap_or_default(),
        is_timed: Some(is_timed),
    })
}

fn record_thread(
    entry: &Entry<'_>,
    id: Option<&str>,
    wait: Option<WaitEvidence>,
    recorder: &mut Recorder<'_>,
) -> Result<()> {
    let frames = entry.member.map_or(&[][..], |(group, _)| &group.frames);
    let name = entry.field(|group| &group.names).map(String::as_bytes);
    match id {
        Some(id) => recorder.begin_thread(id.as_bytes(), name, entry.field(|group| &group.tids).copied())?,
        None => recorder.begin_anonymous_thread()?,
    }
    recorder.runtime = runtime_of(frames);
    for Frame { name, location } in frames {
        recorder.add_frame(FrameInfo::plain(name.as_bytes()).at(location.as_deref().unwrap_or_default().as_bytes()))?;
    }
    let state = entry.field(|group| &group.states).map_or(&b""[..], String::as_bytes);
    if recorder.runtime == Runtime::Go {
        record_state(state, recorder)?
    } else {
        recorder.set_state(state)?
    }
    if let Some(mut wait) = wait {
        if wait.kind == Some(WaitKind::Lock) && recorder.innermost_traits().iter().any(|frame| frame.role == Role::Join)
        {
            wait.kind = Some(WaitKind::Join);
        }
        recorder.thread.wait = wait;
    }
    Ok(())
}

/// The report does not name a thread's language, but its source files show it.
fn runtime_of(frames: &[Frame]) -> Runtime {
    let mut locations = frames.iter().filter_map(|frame| frame.location.as_ref().map(String::as_bytes));
    let by_suffix = [(".go:", Runtime::Go), (".java:", Runtime::Java), (".py:", Runtime::Python)];
    let of_location = |location: &[u8]| by_suffix.iter().find(|(suffix, _)| location.contains_str(suffix));
    locations.find_map(of_location).map_or(Runtime::Native, |&(_, runtime)| runtime)
}
