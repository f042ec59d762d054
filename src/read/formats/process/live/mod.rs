//! Thread dumps of running processes. They are stopped one at a time, and each only while it is copied.

mod mappings;
mod neighbours;
mod procfs;
mod snapshot;
mod tracer;

use std::time::Duration;

use ahash::HashMap;
use indexmap::{IndexMap, IndexSet};

use super::ProcessChoice;
use super::dumper::Dumper;
use super::image::{MappedModule, ProcessImage};
use super::language::Language;
use crate::dump::{Doubt, DumpSource, ProcessKey, Recorder, Runtime, ThreadTable, numbered};
use crate::io::text::listed;
use crate::io::{Error, Log, Message, Result};
use crate::native::Store;
use crate::read::format::Symbolizing;
use mappings::MappedFiles;
use procfs::Process;
use snapshot::Snapshot;

/// An `exec` in the process invalidates the current attempt. The delay between attempts starts here and doubles.
const FIRST_RETRY_AFTER: Duration = Duration::from_millis(5);
const ATTEMPTS: u32 = 5;

/// Takes one dump of each process, and then another each time that `wait_for_next` returns true.
pub fn read(
    choice: &ProcessChoice,
    symbolizing: &Symbolizing,
    mut wait_for_next: impl FnMut() -> bool,
    table: &mut ThreadTable,
    log: &mut Log,
) -> Result<()> {
    let store = Store::default();
    let mut reader = LiveReader {
        dumper: Dumper::new(symbolizing, &store)?,
        files: MappedFiles::default(),
        table,
        failures: Vec::new(),
        remarks: IndexMap::new(),
    };
    reader.table.source = DumpSource::LiveProcess;
    let mut targets = reader.choose(choice);
    let subject = match (&targets[..], &reader.failures[..]) {
        ([only], []) => format!("process {}", only.pid),
        _ => "the job".into(),
    };
    loop {
        let mut alive = Vec::new();
        for target in targets {
            if log.within(&format!("process {}", target.pid), |log| reader.dump(target, log))? {
                alive.push(target);
            }
        }
        targets = alive;
        if targets.is_empty() || !wait_for_next() {
            break;
        }
    }
    reader.finish(&subject, log)
}

#[derive(Clone, Copy)]
struct Target {
    pid: i32,
    rank: Option<u64>,
}

impl Target {
    fn key(self) -> ProcessKey {
        ProcessKey { pid: Some(self.pid as u64), rank: self.rank }
    }
}

struct LiveReader<'s, 't> {
    dumper: Dumper<'s>,
    files: MappedFiles,
    table: &'t mut ThreadTable,
    /// The processes that could not be read.
    failures: Vec<(i32, Error)>,
    /// Each note about single processes, with the processes that it holds for.
    remarks: IndexMap<String, IndexSet<i32>>,
}

/// The threads and the modules of a process, with no `exec` between the reading of the two.
struct Capture<'s> {
    process: Process,
    mappings: Vec<MappedModule>,
    language: Language<'s>,
    snapshot: Snapshot,
}

impl<'s> LiveReader<'s, '_> {
    fn choose(&mut self, choice: &ProcessChoice) -> Vec<Target> {
        let mut pids = IndexSet::new();
        for id in IndexSet::<i32>::from_iter(choice.pids.iter().copied()) {
            match procfs::process_of(id) {
                Ok(pid) => _ = pids.insert(pid),
                // A list from `pgrep` may hold this very command.
                Err(_) if id as u32 == std::process::id() && choice.pids.len() > 1 => {}
                Err(error) => self.failures.push((id, error)),
            }
        }
        if choice.with_descendants {
            add_descendants(&mut pids);
        }
        pids.into_iter().map(|pid| Target { pid, rank: procfs::rank_of(pid) }).collect()
    }

    /// Returns whether the process was read, and so can be read again.
    fn dump(&mut self, target: Target, log: &mut Log) -> Result<bool> {
        let captured = self.capture(target.pid);
        let known = self.table.job.processes.get_mut(&target.key());
        match (captured, known) {
            (Ok(Some(capture)), _) => return self.record(capture, target, log).map(|()| true),
            (Ok(None), Some(process)) => {
                process.has_ended = true;
                self.remark(target.pid, "it ended before the last dump");
            }
            (Ok(None), None) => self.failures.push((target.pid, Error::failed("it has ended"))),
            (Err(error), _) => self.failures.push((target.pid, error)),
        }
        Ok(false)
    }

    fn remark(&mut self, pid: i32, text: &str) {
        self.remarks.entry(text.into()).or_default().insert(pid);
    }

    /// Returns `None` if the process has ended.
    fn capture(&mut self, pid: i32) -> Result<Option<Capture<'s>>> {
        for attempt in 0..ATTEMPTS {
            if let Some(capture) = self.try_to_capture(pid)? {
                return Ok(Some(capture));
            }
            std::thread::sleep(FIRST_RETRY_AFTER * (1 << attempt));
            if procfs::has_ended(pid) {
                return Ok(None);
            }
        }
        Err(Error::failed(format!("it was in an exec, or on its way out, at each of {ATTEMPTS} attempts"))
            .advise("try again"))
    }

    /// Returns `None` if the process has called `exec` in the meantime, or has ended.
    fn try_to_capture(&mut self, pid: i32) -> Result<Option<Capture<'s>>> {
        let Some(mut process) = Process::open(pid)? else { return Ok(None) };
        let mut mappings = self.files.of(&process);
        let language = self.dumper.language_of(&mappings, &process)?;
        let mut snapshot = snapshot::take(&process, &language)?;
        if snapshot.threads.is_empty() || !snapshot.is_of_same_program {
            return Ok(None);
        }
        // A library may have been loaded after the mappings were read, as in a program that is just starting.
        let mut places = snapshot.threads.iter().filter_map(|thread| Some(thread.registers?.general.instruction()));
        if !places.all(|address| process.mapping_at(address).is_some_and(|mapping| mapping.is_executable))
            && let Some(later) = Process::open(pid)?.filter(|_| process.runs_same_program())
        {
            process.maps = later.maps;
            mappings = self.files.of(&process);
        }
        process.add_names(&mut snapshot.threads);
        Ok(Some(Capture { process, mappings, language, snapshot }))
    }

    fn record(&mut self, capture: Capture<'s>, target: Target, log: &mut Log) -> Result<()> {
        let Capture { process, mappings, language, snapshot } = capture;
        let Snapshot { mut threads, stacks, late, is_consistent, .. } = snapshot;
        let late = Vec::from_iter(threads.iter().filter(|thread| late.contains(&thread.tid)).map(|thread| {
            [format!("{} \"", thread.tid).as_bytes(), thread.name.as_deref().unwrap_or_default(), b"\""].concat()
        }));
        if !late.is_empty() {
            self.table.doubts.insert(Doubt::NotAllStopped);
            let note = "these threads did not stop with the others, as in a wait for a disk or in vfork";
            self.remark(target.pid, &format!("{note}: {}", listed(&late)));
        }
        if !is_consistent {
            self.table.doubts.insert(Doubt::NotAllStopped);
            self.remark(
                target.pid,
                "its memory took over a second to copy, so it was let go early, and no lock's owner was read",
            );
        }
        if process.was_stopped {
            for thread in &mut threads {
                thread.state.get_or_insert("stopped");
            }
            self.remark(target.pid, "it is stopped, as by SIGSTOP or Ctrl-Z; `kill -CONT PID` lets it run");
        }
        let image = ProcessImage {
            pid: process.pid as u64,
            name: process.name(),
            threads,
            mappings,
            memory: &process,
            system: &process,
        };
        self.table.job.current.rank = target.rank;
        self.dumper.add(&image, &language, &stacks, &mut Recorder::new(self.table, Runtime::Native, log))?;
        if let Some(member) = self.table.job.processes.get_mut(&target.key()) {
            member.parent = procfs::parent_of(target.pid).map(|parent| parent as u64);
        }
        Ok(())
    }

    /// Gives the notes. It is an error if no process was read, and under `--strict` if any was not.
    fn finish(self, subject: &str, log: &mut Log) -> Result<()> {
        let mut by_cause = IndexMap::<String, (Message, IndexSet<i32>)>::new();
        let is_fatal = self.table.threads.is_empty() || log.is_strict();
        for (pid, error) in self.failures {
            if is_fatal {
                return Err(error.in_file(&format!("process {pid}")));
            }
            self.table.doubts.insert(Doubt::MissingProcesses);
            by_cause.entry(error.to_string()).or_insert_with(|| (error.message(), IndexSet::new())).1.insert(pid);
        }
        let remarks = self.remarks.into_iter().map(|(text, pids)| match pids.len() {
            1 => (text.replace("PID", &pids[0].to_string()).into(), pids),
            _ => (text.into(), pids),
        });
        for (message, pids) in by_cause.into_values().chain(remarks) {
            let names = numbered("process", pids.into_iter().map(|pid| pid as u64)).unwrap_or_default();
            log.note(Message { place: Some(names), ..message });
        }
        log.within(subject, |log| {
            self.dumper.finish(log);
            Ok(())
        })
    }
}

/// Adds all the descendants of these processes, but for this tool itself.
fn add_descendants(pids: &mut IndexSet<i32>) {
    let mut children = HashMap::<i32, Vec<i32>>::default();
    for pid in procfs::process_ids().into_iter().filter(|&pid| pid as u32 != std::process::id()) {
        children.entry(procfs::parent_of(pid).unwrap_or(0)).or_default().push(pid);
    }
    let mut next = 0;
    while let Some(parent) = pids.get_index(next) {
        pids.extend(children.remove(parent).unwrap_or_default());
        next += 1;
    }
}
