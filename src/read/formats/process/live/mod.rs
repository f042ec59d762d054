//! Dumps of a running process. It stands still only while its registers and stacks are copied.

mod mappings;
mod neighbours;
mod procfs;
mod snapshot;
mod tracer;

use std::time::Duration;

use super::dumper::Dumper;
use super::image::{MappedModule, ProcessImage};
use crate::dump::{Doubt, DumpSource, Recorder};
use crate::io::text::listed;
use crate::io::{Error, Position, Result};
use crate::native::{Containers, Store};
use crate::read::format::Symbolizing;
use procfs::Process;
use snapshot::Snapshot;

/// A process that calls `exec` spoils the attempt that is under way. The waits between attempts double from this one.
const FIRST_RETRY_AFTER: Duration = Duration::from_millis(5);
const ATTEMPTS: u32 = 5;

/// Takes one dump, and then another for as long as `wait_for_next` gives true.
pub fn read(
    pid: i32,
    symbolizing: &Symbolizing,
    mut wait_for_next: impl FnMut() -> bool,
    recorder: &mut Recorder<'_>,
) -> Result<()> {
    let pid = procfs::process_of(pid)?;
    let store = Store::default();
    let mut containers = Containers::default();
    let mut dumper = Dumper::new(symbolizing, &store)?;
    recorder.table.source = DumpSource::LiveProcess;
    let mut is_first = true;
    while is_first || wait_for_next() {
        match capture(pid, &mut containers)? {
            Some(capture) => capture.record(&mut dumper, recorder)?,
            None if is_first => return Err(Error::failed("it has ended")),
            None => {
                recorder.log().note_at(Position::Whole, "it ended before the last dump");
                break;
            }
        }
        is_first = false;
    }
    dumper.finish(recorder);
    Ok(())
}

/// The threads of a process and its modules, all from one program.
struct Capture {
    process: Process,
    mappings: Vec<MappedModule>,
    snapshot: Snapshot,
}

/// `None` if the process has ended.
fn capture(pid: i32, containers: &mut Containers) -> Result<Option<Capture>> {
    for attempt in 0..ATTEMPTS {
        if let Some(capture) = try_to_capture(pid, containers)? {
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

/// `None` if the process has replaced its program meanwhile, or has ended.
fn try_to_capture(pid: i32, containers: &mut Containers) -> Result<Option<Capture>> {
    let Some(mut process) = Process::open(pid)? else { return Ok(None) };
    let container = containers.of(process.living_thread);
    let mut mappings = mappings::of(&process, container.clone());
    let mut snapshot = snapshot::take(&process)?;
    if snapshot.threads.is_empty() || !snapshot.is_of_same_program {
        return Ok(None);
    }
    // A library may have been loaded after the mappings were read, as in a program that is just starting.
    let mut places = snapshot.threads.iter().filter_map(|thread| Some(thread.registers?.general.instruction()));
    if !places.all(|address| process.mapping_at(address).is_some_and(|mapping| mapping.is_executable))
        && let Some(later) = Process::open(pid)?.filter(|_| process.runs_same_program())
    {
        process.maps = later.maps;
        mappings = mappings::of(&process, container);
    }
    process.add_names(&mut snapshot.threads);
    Ok(Some(Capture { process, mappings, snapshot }))
}

impl Capture {
    fn record(self, dumper: &mut Dumper<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
        let Capture { process, mappings, snapshot: Snapshot { mut threads, late, is_consistent, .. } } = self;
        let late = Vec::from_iter(threads.iter().filter(|thread| late.contains(&thread.tid)).map(|thread| {
            [format!("{} \"", thread.tid).as_bytes(), thread.name.as_deref().unwrap_or_default(), b"\""].concat()
        }));
        if !late.is_empty() {
            recorder.table.doubts.insert(Doubt::NotAllStopped);
            let note = format!(
                "these threads did not stop with the others, as in a wait for a disk or in vfork: {}",
                listed(&late)
            );
            recorder.log().note_at(Position::Whole, note);
        }
        if !is_consistent {
            recorder.table.doubts.insert(Doubt::NotAllStopped);
            let note = "its memory took over a second to copy, so it was let go early, and no lock's owner was read";
            recorder.log().note_at(Position::Whole, note);
        }
        if process.was_stopped {
            for thread in &mut threads {
                thread.state.get_or_insert("stopped");
            }
            let note = format!("it is stopped, as by SIGSTOP or Ctrl-Z; `kill -CONT {}` lets it run", process.pid);
            recorder.log().note_at(Position::Whole, note);
        }
        let image = ProcessImage {
            pid: process.pid as u64,
            name: process.name(),
            threads,
            mappings,
            memory: &process,
            system: &process,
        };
        dumper.add(&image, recorder)
    }
}
