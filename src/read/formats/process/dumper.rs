//! From the images of a process to dumps: unwinding, naming, and the mutex that each thread waits for.

use std::ops::Range;

use ahash::HashMap;
use bstr::ByteSlice;

use super::futex::Mutex;
use super::image::{ProcessImage, ThreadImage, ThreadMemory};
use crate::dump::{FrameText, LockName, Owner, Recorder, ThreadFrame};
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{counted, grouped};
use crate::io::{Position, Result};
use crate::native::{
    AddressSpace, FrameCache, Location, Mapping, ModuleId, ModuleKind, Modules, NativeFrame, Stop, Store, ThreadState,
    Unwinder,
};
use crate::profile::MAX_FRAMES;
use crate::read::format::Symbolizing;
use crate::read::formats::dumps::mutex::MutexRole;
use crate::symbol::idle::Activity;
use crate::symbol::{NameStyle, basename};

/// A lock function is among so many innermost frames of a thread that waits in it.
const MAX_LOCK_DEPTH: usize = 6;
/// Half of what a stack may have, which leaves room for inlined calls.
const MAX_CALLS: usize = MAX_FRAMES / 2;

/// By a part of a function's name, or of its module's: the tool that shows the language's own frames.
const INTERPRETERS: [(&str, &str); 6] = [
    ("_PyEval_EvalFrame", "these are CPython's native frames; `py-spy dump --pid PID` gives the Python ones"),
    ("libjvm.so", "these are the JVM's native frames; `jstack -l PID` gives the Java ones"),
    ("node::Start", "these are Node.js's native frames; `node --perf-basic-prof` names the JavaScript ones"),
    ("vm_exec_core", "these are Ruby's native frames; `rbspy snapshot --pid PID` gives the Ruby ones"),
    ("zend_execute", "these are PHP's native frames; `phpspy -p PID` gives the PHP ones"),
    ("runtime.mstart", "these are Go's system threads; SIGQUIT makes the program print its goroutines, and end"),
];

pub struct Dumper<'s> {
    modules: Modules<'s>,
    unwinder: Unwinder<'s>,
    frames: FrameCache<(ThreadFrame, MutexRole)>,
    helpers: usize,
    threads: u64,
    cut_stacks: u64,
    interpreters: [bool; INTERPRETERS.len()],
}

/// What belongs to one image.
struct Layout {
    space: AddressSpace,
    /// Where each file is mapped from its start, in order.
    files: Vec<(u64, ModuleId)>,
    locks: HashMap<u64, LockName>,
    /// By the id that a thread has in its own namespace.
    tids: HashMap<u64, u64>,
}

impl<'s> Dumper<'s> {
    pub fn new(symbolizing: &'s Symbolizing, store: &'s Store) -> Result<Dumper<'s>> {
        let mut frames = FrameCache::new(symbolizing.detail);
        frames.keeps_offsets = true;
        Ok(Dumper {
            modules: Modules::new(&symbolizing.search, store)?,
            unwinder: Unwinder::default(),
            frames,
            helpers: symbolizing.threads,
            threads: 0,
            cut_stacks: 0,
            interpreters: Default::default(),
        })
    }

    /// Records one whole dump.
    pub fn add(&mut self, image: &ProcessImage<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
        let mut layout = self.layout_of(image)?;
        let mut locations = Vec::new();
        let mut stacks: Vec<Range<usize>> = Vec::new();
        for thread in &image.threads {
            let start = locations.len();
            if let Some(registers) = &thread.registers {
                let memory = &ThreadMemory::new(thread, image.memory);
                let state = ThreadState { registers: &registers.general, memory, max_frames: MAX_CALLS };
                let stop = self.unwinder.unwind(&state, &mut layout.space, &mut self.modules, &mut locations);
                self.cut_stacks += u64::from(stop != Stop::Complete);
            }
            // Most threads of a pool stand in the same place.
            match stacks.last().filter(|&last| locations[last.clone()] == locations[start..]) {
                Some(last) => {
                    locations.truncate(start);
                    stacks.push(last.clone());
                }
                None => stacks.push(start..locations.len()),
            }
            TABLE_ENTRIES.check(locations.len())?;
        }
        self.threads += stacks.len() as u64;
        self.modules.open_in_parallel(&locations, self.frames.detail, self.helpers);

        recorder.table.has_seen_memory = true;
        recorder.set_process(&image.name, image.pid.to_string().as_bytes())?;
        for (thread, stack) in image.threads.iter().zip(stacks) {
            recorder.begin_thread(thread.tid.to_string().as_bytes(), thread.name.as_deref(), Some(thread.tid))?;
            recorder.set_state(thread.state.unwrap_or_default().as_bytes())?;
            recorder.thread.stated = thread.took_fatal_signal.then_some(Activity::Runs);
            let role = self.add_frames(&locations[stack], recorder)?;
            self.add_wait(thread, role, &mut layout, recorder)?;
        }
        recorder.reach_trailer()?;
        recorder.end_dump()
    }

    fn layout_of(&mut self, image: &ProcessImage<'_>) -> Result<Layout> {
        let mut space = AddressSpace::default();
        let mut files = Vec::new();
        for mapped in &image.mappings {
            let Range { start, end } = mapped.addresses;
            let module = self.modules.add(&mapped.module)?;
            let bias = start.wrapping_sub(mapped.offset);
            space.map(start, end.saturating_sub(start), Mapping { module, bias, is_executable: mapped.is_executable });
            if mapped.offset == 0 && matches!(mapped.module.kind, ModuleKind::File | ModuleKind::DeletedFile) {
                files.push((start, module));
            }
        }
        // A small file's first page is mapped again for each of its segments.
        files.dedup_by_key(|&mut (_, module)| module);
        let tids = image.threads.iter().map(|thread| (thread.own_tid, thread.tid)).collect();
        Ok(Layout { space, files, locks: HashMap::default(), tids })
    }

    /// Gives the kind of lock function that the thread is in.
    fn add_frames(&mut self, stack: &[Location], recorder: &mut Recorder<'_>) -> Result<MutexRole> {
        let mut role = MutexRole::None;
        for (index, &location) in stack.iter().enumerate() {
            let interpreters = &mut self.interpreters;
            let frames = self.frames.learn(location, &mut self.modules, |frame, frames| {
                frames.push(make_frame(frame, interpreters, recorder)?);
                Ok(())
            })?;
            // Only a signal leaves a frame without a call.
            if stack.get(index + 1).is_some_and(|interrupted| !interrupted.is_return) {
                recorder.add_frame(FrameText { name: b"<signal handler called>", ..FrameText::default() })?;
                continue;
            }
            for &(mut frame, frames_role) in frames.iter().rev() {
                frame.number = recorder.thread.frames.len() as u32;
                if recorder.table.keeps_addresses {
                    frame.address = location.offset;
                }
                recorder.push(frame)?;
                if index < MAX_LOCK_DEPTH && matches!(role, MutexRole::None | MutexRole::Names) {
                    role = frames_role;
                }
            }
        }
        self.frames.count_whole_stack(stack);
        Ok(role)
    }

    fn add_wait(
        &mut self,
        thread: &ThreadImage,
        role: MutexRole,
        layout: &mut Layout,
        recorder: &mut Recorder<'_>,
    ) -> Result<()> {
        let Some(call) = thread.registers.and_then(|registers| registers.futex) else { return Ok(()) };
        if role == MutexRole::LocksShared {
            return role.record(b"", recorder);
        }
        let is_in_lock = role == MutexRole::Locks;
        let owner = thread.futex.and_then(|bytes| Mutex::at(&bytes).owner(call));
        let owner = owner.and_then(|owner| layout.tids.get(&owner));
        if !is_in_lock && owner.is_none() {
            return Ok(());
        }
        recorder.thread.waits = true;
        recorder.thread.wait.owner = owner.map_or(Owner::Unknowable, |&tid| Owner::Tid(tid));
        if !layout.locks.contains_key(&call.address) {
            let label = self.label_of(call.address, layout).unwrap_or_default();
            layout.locks.insert(call.address, recorder.lock_name(format!("{:#x}", call.address).as_bytes(), &label)?);
        }
        recorder.thread.wait.lock = Some(layout.locks[&call.address]);
        Ok(())
    }

    /// `variable` or `variable+16`, as gdb writes it.
    fn label_of(&mut self, address: u64, layout: &Layout) -> Option<Vec<u8>> {
        let &(start, module) = layout.files[..layout.files.partition_point(|&(start, _)| start <= address)].last()?;
        let (name, offset) = self.modules.variable_at(module, address.checked_sub(start)?)?;
        let offset = if offset > 0 { format!("+{offset}") } else { String::new() };
        Some([&NameStyle::Tidy.apply(name)[..], offset.as_bytes()].concat())
    }

    pub fn finish(self, recorder: &mut Recorder<'_>) {
        let log = recorder.log();
        self.frames.missing.report(&self.modules, "threads", log);
        if self.cut_stacks > 0 {
            let stacks = format!("{} of {}", grouped(self.cut_stacks), counted(self.threads, "stack"));
            log.note_at(
                Position::Whole,
                format!("unwinding stopped early in {stacks}, whose outer frames are missing"),
            );
        }
        for (_, (_, note)) in self.interpreters.iter().zip(INTERPRETERS).filter(|(is_seen, _)| **is_seen) {
            log.note_at(Position::Whole, note);
        }
    }
}

fn make_frame(
    frame: NativeFrame<'_>,
    interpreters: &mut [bool],
    recorder: &mut Recorder<'_>,
) -> Result<(ThreadFrame, MutexRole)> {
    let module = frame.module.map_or(&b"unknown"[..], |module| match module.kind {
        ModuleKind::Jit | ModuleKind::Data => b"jit",
        ModuleKind::Vdso => b"vdso",
        _ => &module.path,
    });
    let name = match frame.name {
        [] => [b"[", basename(module), b"]"].concat(),
        name if name.ends_with(b"@plt") => NameStyle::Tidy.apply(name).into_owned(),
        // A version, as in `pthread_mutex_lock@@GLIBC_2.2.5`, is no part of the function's name.
        name => NameStyle::Tidy.apply(name.split_str("@").next().unwrap_or(name)).into_owned(),
    };
    for (is_seen, (sign, _)) in interpreters.iter_mut().zip(INTERPRETERS) {
        *is_seen |= name.starts_with_str(sign) || module.ends_with_str(sign);
    }
    let line = frame.line.map_or(String::new(), |line| format!(":{line}"));
    let location = if frame.file.is_empty() { Vec::new() } else { [frame.file, line.as_bytes()].concat() };
    let made = recorder.frame(FrameText { name: &name, location: &location, module, address: None })?;
    Ok((ThreadFrame { address: frame.offset.unwrap_or(0), ..made }, MutexRole::of(&name)))
}
