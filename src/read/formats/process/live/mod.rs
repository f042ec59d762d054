//! Thread dumps of a running process. The process is stopped only while its registers, its stacks and the memory around
//! each futex are copied.

mod neighbours;
mod procfs;
mod tracer;

use std::collections::BTreeMap;
use std::fs;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use ahash::HashMap;

use super::dumper::Dumper;
use super::image::{MappedModule, ProcessImage, ProcessMemory, ThreadImage, module_of_file};
use super::registers::ThreadRegisters;
use crate::dump::{Doubt, DumpSource, Recorder};
use crate::io::text::listed;
use crate::io::{Error, Position, Result};
use crate::native::{Container, Containers, Module, ModuleKind, Store, path_of};
use crate::read::common::maps::MapsLine;
use crate::read::format::Symbolizing;
use procfs::Process;
use tracer::{Held, PATIENCE_WITH_SLEEPERS, Request, StoppedThreads};

/// An `exec` in the process invalidates the current attempt. The delay between attempts starts here and doubles.
const FIRST_RETRY_AFTER: Duration = Duration::from_millis(5);
const ATTEMPTS: u32 = 5;

/// Takes one dump, and then another each time that `wait_for_next` returns true.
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

/// The threads and the modules of a process, with no `exec` between the reading of the two.
struct Capture {
    process: Process,
    mappings: Vec<MappedModule>,
    snapshot: Snapshot,
}

/// Returns `None` if the process has ended.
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

/// Returns `None` if the process has called `exec` in the meantime, or has ended.
fn try_to_capture(pid: i32, containers: &mut Containers) -> Result<Option<Capture>> {
    let Some(mut process) = Process::open(pid)? else { return Ok(None) };
    let container = containers.of(process.living_thread);
    let mut mappings = of(&process, container.clone());
    let mut snapshot = take(&process)?;
    if snapshot.threads.is_empty() || !snapshot.is_of_same_program {
        return Ok(None);
    }
    // A library may have been loaded after the mappings were read, as in a program that is just starting.
    let mut places = snapshot.threads.iter().filter_map(|thread| Some(thread.registers?.general.instruction()));
    if !places.all(|address| process.mapping_at(address).is_some_and(|mapping| mapping.is_executable))
        && let Some(later) = Process::open(pid)?.filter(|_| process.runs_same_program())
    {
        process.maps = later.maps;
        mappings = of(&process, container);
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

/// Lists the modules of a process, each with a path that leads to the exact file that is mapped.
pub fn of(process: &Process, container: Option<Container>) -> Vec<MappedModule> {
    let mut files = HashMap::default();
    for line in process.maps.iter().filter(|line| line.is_executable && line.path.starts_with(b"/")) {
        files.entry((&line.path, line.inode)).or_insert_with(|| {
            let is_start =
                |other: &&MapsLine| other.offset == 0 && (other.inode, &other.path) == (line.inode, &line.path);
            let start = process.maps.iter().find(is_start).unwrap_or(line).addresses.start;
            let module = module_of_file(&line.path, start, process);
            let container = container.as_ref().map(|container| container.file_system.clone());
            Module { file: find_file(line, &module, process), container, ..module }
        });
    }
    let mut jit = Module::new(ModuleKind::Jit, format!("/tmp/perf-{}.map", process.pid).as_bytes());
    jit.file = container.and_then(|container| container.jit_map());

    let mut mappings = Vec::new();
    for line in &process.maps {
        let MapsLine { is_executable, offset, .. } = *line;
        let addresses = line.addresses.clone();
        let (module, offset) = match files.get(&(&line.path, line.inode)) {
            Some(module) if module.kind != ModuleKind::Data => (module.clone(), offset),
            _ if line.path == b"[vdso]" => {
                (Module { image: process.vdso(&addresses), ..Module::new(ModuleKind::Vdso, &line.path) }, 0)
            }
            _ if is_executable => (jit.clone(), addresses.start),
            _ => continue,
        };
        mappings.push(MappedModule { addresses, offset, is_executable, module });
    }
    mappings
}

/// Finds a readable path to a mapped file. Its own path is preferred, since split debug files are looked for beside it,
/// and `map_files` needs privileges.
fn find_file(line: &MapsLine, module: &Module, process: &Process) -> Option<PathBuf> {
    let path = path_of(&module.path);
    let in_root = process.path("root").join(path.strip_prefix("/").ok()?);
    let is_mapped_file = |place: &PathBuf| fs::metadata(place).is_ok_and(|file| file.ino() == line.inode);
    let by_address = process.path(&format!("map_files/{:x}-{:x}", line.addresses.start, line.addresses.end));
    let can_be_read = |place: &PathBuf| place.is_file() && File::open(place).is_ok();
    let is_program = fs::read_link(process.path("exe")).is_ok_and(|program| program == path_of(&line.path));
    let by_path = Some(in_root.clone()).filter(|_| module.kind == ModuleKind::File);
    // A file without a path, such as a memfd, may still have an open descriptor.
    let open_files = || fs::read_dir(process.path("fd")).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_same_name = |link: &PathBuf| fs::read_link(link).is_ok_and(|name| name == path_of(&line.path));
    let by_descriptor = || open_files().find(|link| is_same_name(link) && is_mapped_file(link));
    let others = [Some(by_address), is_program.then(|| process.path("exe")), by_path.clone()];
    by_path.filter(is_mapped_file).or_else(|| others.into_iter().flatten().find(can_be_read)).or_else(by_descriptor)
}

/// How long a thread is given to stop.
const PATIENCE: Duration = Duration::from_secs(1);
/// The number of bytes below the stack pointer that a function may use.
const RED_ZONE: u64 = 128;
/// The number of bytes that are copied from a stack whose end is unknown, such as a fiber's. The rest is read later if
/// needed.
const UNBOUNDED_STACK_COPY: u64 = 64 << 10;
/// The most that is copied of a mapping that is one thread's stack and nothing else.
const MAX_STACK_COPY: u64 = 16 << 20;
/// The most that is copied of a stack that may share its mapping with other things.
const MAX_UNGUARDED_STACK_COPY: u64 = 256 << 10;

pub struct Snapshot {
    /// The threads, in order of their ids.
    pub threads: Vec<ThreadImage>,
    /// The threads that did not stop together with the others.
    pub late: Vec<u64>,
    /// Whether the process stayed stopped until the copy was complete.
    pub is_consistent: bool,
    /// Whether there was no `exec` between opening the process and copying it.
    pub is_of_same_program: bool,
}

/// The copy of each thread by its id, or `None` for a thread that did not stop.
type Copies = BTreeMap<i32, Option<ThreadImage>>;

pub fn take(process: &Process) -> Result<Snapshot> {
    let pid = process.pid;
    let deadline = Instant::now() + PATIENCE;
    let all = Request { pid, threads: None, deadline, patience_with_sleepers: PATIENCE_WITH_SLEEPERS };
    let copy_all = |stopped| (copy_threads(stopped, process), process.runs_same_program());
    let Held { copy: (mut copies, mut is_of_same_program), is_consistent } = tracer::while_stopped(all, copy_all)?;
    if !is_consistent {
        copies.values_mut().flatten().for_each(|copy| copy.futex = None);
    }
    let late = Vec::from_iter(copies.iter().filter(|(_, copy)| copy.is_none()).map(|(&tid, _)| tid));
    if !late.is_empty() && is_of_same_program {
        let rest = Request { pid, threads: Some(late.clone()), deadline, patience_with_sleepers: PATIENCE };
        for (tid, copy) in tracer::while_stopped(rest, |stopped| copy_threads(stopped, process))?.copy {
            // The locks may have changed hands since the others were copied.
            let without_call = |registers| ThreadRegisters { call: None, ..registers };
            copies.insert(tid, copy.map(|copy| ThreadImage { registers: copy.registers.map(without_call), ..copy }));
        }
        is_of_same_program = process.runs_same_program();
    }
    let threads = Vec::from_iter(copies.into_iter().filter_map(|(tid, copy)| copy.or_else(|| unstopped(tid))));
    let late = late.into_iter().map(|tid| tid as u64).collect();
    Ok(Snapshot { threads, late, is_consistent, is_of_same_program })
}

fn copy_threads(stopped: StoppedThreads, process: &Process) -> Copies {
    // The threads of a pool wait on one futex, which is read once.
    let mut futexes = HashMap::default();
    let mut copy_thread = |tid: i32, registers: ThreadRegisters| {
        let addresses = stack_in_use(&registers, process);
        let mut stack = vec![0; (addresses.end - addresses.start) as usize];
        process.read_some(addresses.start, &mut stack);
        let futex = registers
            .futex_wait()
            .and_then(|wait| *futexes.entry(wait.address).or_insert_with(|| process.around_futex(wait.address)));
        let stack_start = addresses.start;
        ThreadImage { tid: tid as u64, registers: Some(registers), stack, stack_start, futex, ..ThreadImage::default() }
    };
    stopped.into_iter().map(|(tid, registers)| (tid, registers.map(|at| copy_thread(tid, at)))).collect()
}

/// Returns the part of a thread's stack to copy. The thread pointer usually marks the top of the stack, but the thread
/// may be running on a fiber's stack or a signal stack, far below that in the same allocation.
fn stack_in_use(registers: &ThreadRegisters, process: &Process) -> Range<u64> {
    let pointer = registers.general.stack();
    let unbounded_end = pointer.saturating_add(UNBOUNDED_STACK_COPY);
    // The stack of a thread that has just started is not yet in the list of mappings.
    let Some(mapping) = process.mapping_at(pointer) else { return pointer..unbounded_end };
    let Range { start, end } = mapping.addresses;
    let has_guard_page =
        start.checked_sub(1).and_then(|below| process.mapping_at(below)).is_some_and(|it| !it.is_readable);
    let most = if has_guard_page { MAX_STACK_COPY } else { MAX_UNGUARDED_STACK_COPY };
    let top = match registers.thread_pointer {
        _ if mapping.path == b"[stack]" => pointer + MAX_STACK_COPY,
        Some(top) if (pointer..end).contains(&top) && top - pointer <= most => top,
        _ => unbounded_end,
    };
    pointer.saturating_sub(RED_ZONE).max(start)..top.min(end)
}

/// Describes a thread that could not be stopped. Returns `None` if the thread has since ended.
fn unstopped(tid: i32) -> Option<ThreadImage> {
    let state = if procfs::state(tid)? == b'R' { "running" } else { "uninterruptible sleep" };
    let registers = procfs::registers_while_blocked(tid);
    Some(ThreadImage { tid: tid as u64, state: Some(state), registers, ..ThreadImage::default() })
}
