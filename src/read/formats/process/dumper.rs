//! Turns images of a process into thread dumps, by unwinding each stack, symbolizing it, and examining the thread's
//! wait.

use std::ops::Range;

use ahash::HashMap;
use bstr::ByteSlice;

use super::evidence::{Caller, Examiner, Finding, WaitedObject};
use super::goroutines::{Go, Goroutines};
use super::image::{MappedModule, ProcessImage, ProcessMemory, ThreadImage, ThreadMemory};
use super::language::{Language, LanguageFinder, LanguageKind, LanguageStacks};
use super::notes::Notes;
use super::pages::Pages;
use super::python::{Python, PythonFrame, PythonThreads, native_indexes};
use super::registers::SystemCall;
use crate::dump::{Activity, Doubt, LockName, Recorder, Runtime, ThreadFrame, WaitEvidence, WaitKind, judge};
use crate::io::limits::TABLE_ENTRIES;
use crate::io::{Log, Result};
use crate::native::{
    AddressSpace, Cpu, FrameCache, Location, Mapping, ModuleId, ModuleKind, Modules, Stop, Store, ThreadState, Unwinder,
};
use crate::profile::MAX_FRAMES;
use crate::read::format::{FrameChoice, Symbolizing};
use crate::symbol::{FrameInfo, NameStyle, basename};

/// The number of frames that are kept at each end of a stack that is too deep. This leaves room for a report's root
/// frames.
const KEPT_AT_EACH_END: usize = MAX_FRAMES / 2 - 100;
/// AArch64's `svc #0`.
const SUPERVISOR_CALL: [u8; 4] = [0x01, 0x00, 0x00, 0xd4];

pub struct Dumper<'s> {
    modules: Modules<'s>,
    unwinder: Unwinder<'s>,
    frames: FrameCache<ThreadFrame>,
    languages: LanguageFinder<'s>,
    choice: FrameChoice,
    helpers: usize,
    notes: Notes,
    /// The process that is being recorded.
    pid: u64,
}

/// One frame of a thread's stack, before it is named.
#[derive(Clone, Copy)]
enum RawFrame<'a> {
    Native(Location),
    SignalTrampoline(Location),
    Python(&'a Python, &'a PythonFrame),
}

/// The mappings of one process image, and the names of its locks.
struct Layout {
    space: AddressSpace,
    /// The address at which each file's first page is mapped, in address order.
    files: Vec<(u64, ModuleId)>,
    /// The locks that have been named, by address and by whether the variable's name was looked up.
    locks: HashMap<(u64, bool), LockName>,
}

impl<'s> Dumper<'s> {
    pub fn new(symbolizing: &'s Symbolizing, store: &'s Store) -> Result<Dumper<'s>> {
        let mut frames = FrameCache::new(symbolizing.detail);
        frames.missing.shows_addresses = true;
        Ok(Dumper {
            modules: Modules::new(&symbolizing.search, store)?,
            unwinder: Unwinder::for_whole_processes(),
            frames,
            languages: LanguageFinder::default(),
            choice: symbolizing.frames,
            helpers: symbolizing.threads,
            notes: Notes::new(symbolizing.frames == FrameChoice::Native),
            pid: 0,
        })
    }

    /// Returns the language whose stacks must be copied along with a process's threads.
    pub fn language_of(&mut self, mappings: &[MappedModule], memory: &dyn ProcessMemory) -> Result<Language<'s>> {
        match self.choice {
            FrameChoice::Native => Ok(Language::none()),
            _ => self.languages.find(mappings, memory, &mut self.modules),
        }
    }

    /// Records one whole dump. `stacks` are those that `language` has copied.
    pub fn add(
        &mut self,
        image: &ProcessImage<'_>,
        language: &Language<'s>,
        stacks: &LanguageStacks,
        recorder: &mut Recorder<'_>,
    ) -> Result<()> {
        self.pid = image.pid;
        // Whether a frame can explain a wait depends on its module.
        recorder.table.keeps_modules = true;
        recorder.identify_process(&image.name, Some(image.pid))?;
        let memory = &language.pages(image.memory);
        match (&language.kind, stacks) {
            (LanguageKind::Go(go), LanguageStacks::Go(goroutines)) if !goroutines.list.is_empty() => {
                self.add_goroutines(go, goroutines, memory, recorder)?;
            }
            (LanguageKind::Python { python, version, interpreter }, LanguageStacks::Python(stacks)) => {
                let mut threads = PythonThreads::new(
                    python,
                    *interpreter,
                    stacks,
                    python.thread_names(stacks, memory),
                    &image.threads,
                );
                threads.is_only_interpreter = basename(&self.modules.get(*interpreter).path).contains_str("python");
                self.notes.has_found_python = true;
                recorder.table.doubts.insert(Doubt::PythonLocks);
                if threads.has_failed() {
                    self.notes.unknown_pythons.insert(version.clone());
                } else if threads.is_torn() {
                    self.notes.torn_processes.insert(image.pid);
                }
                self.add_threads(image, Some(&threads).filter(|threads| !threads.has_failed()), recorder)?;
            }
            (LanguageKind::UnknownPython { version }, _) => {
                self.notes.has_found_python = true;
                self.notes.unknown_pythons.insert(version.clone());
                recorder.table.doubts.insert(Doubt::PythonLocks);
                self.add_threads(image, None, recorder)?;
            }
            _ => self.add_threads(image, None, recorder)?,
        }
        recorder.reach_trailer()?;
        recorder.end_dump()
    }

    fn add_goroutines(
        &mut self,
        go: &Go<'s>,
        goroutines: &Goroutines,
        memory: &Pages<'_>,
        recorder: &mut Recorder<'_>,
    ) -> Result<()> {
        recorder.runtime = Runtime::Go;
        let cut_stacks = goroutines.list.iter().filter(|goroutine| !goroutine.is_whole).count();
        self.notes.stacks += goroutines.list.len() as u64;
        self.notes.cut_stacks += cut_stacks as u64;
        recorder.table.doubts.extend((cut_stacks > 0).then_some(Doubt::UnreadFrames));
        if goroutines.is_torn {
            self.notes.torn_processes.insert(self.pid);
            recorder.table.doubts.insert(Doubt::MissingThreads);
        }
        go.record(goroutines, memory, recorder)
    }

    fn add_threads(
        &mut self,
        image: &ProcessImage<'_>,
        python: Option<&PythonThreads<'_>>,
        recorder: &mut Recorder<'_>,
    ) -> Result<()> {
        let mut layout = self.layout_of(image)?;
        let mut locations = Vec::new();
        let mut stacks: Vec<Range<usize>> = Vec::new();
        // Each Python frame of each thread, with the index of the native frame that runs it.
        let mut python_frames = Vec::new();
        for thread in &image.threads {
            let start = locations.len();
            self.unwinder.stack_pointers.clear();
            if let Some(registers) = &thread.registers {
                let memory = &ThreadMemory::new(thread, image.memory);
                let state = ThreadState { registers: &registers.general, memory, max_frames: 2 * MAX_FRAMES };
                let stop = self.unwinder.unwind(&state, &mut layout.space, &mut self.modules, &mut locations);
                self.notes.cut_stacks += u64::from(stop != Stop::Complete);
            }
            let frames = python.map_or(Vec::new(), |python| python.frames_of(thread));
            python_frames
                .push(Vec::from_iter(native_indexes(&frames, &self.unwinder.stack_pointers).into_iter().zip(frames)));
            // Most threads of a pool have the same stack, which is stored only once.
            match stacks.last().filter(|&last| locations[last.clone()] == locations[start..]) {
                Some(last) => {
                    locations.truncate(start);
                    stacks.push(last.clone());
                }
                None => stacks.push(start..locations.len()),
            }
            TABLE_ENTRIES.check(locations.len())?;
        }
        self.notes.stacks += stacks.len() as u64;
        // The interpreter's own frames are mostly left out, and its debug information is large.
        let interpreter = python.filter(|python| python.is_only_interpreter).map(|python| python.interpreter);
        let shown =
            Vec::from_iter(locations.iter().copied().filter(|it| interpreter.is_none() || it.module != interpreter));
        self.modules.open_in_parallel(&shown, self.frames.detail, self.helpers);

        let mut examiner = Examiner::new(image);
        for ((thread, stack), python_frames) in image.threads.iter().zip(stacks).zip(python_frames) {
            let name = python.and_then(|python| python.name_of(thread)).or(thread.name.as_deref());
            recorder.begin_thread(thread.tid.to_string().as_bytes(), name, Some(thread.tid))?;
            recorder.runtime = if python_frames.is_empty() { Runtime::Native } else { Runtime::Python };
            let stack = &locations[stack];
            let raw_stack = self.raw_frames(stack, python.filter(|_| !python_frames.is_empty()), &python_frames);
            self.add_frames(&raw_stack, recorder)?;
            let for_gil = python.and_then(|python| python.wait_for_gil(thread));
            let holds_gil = python.is_some_and(|python| python.holds_gil(thread));
            let gil_state = for_gil.as_ref().map(|_| "waits for the GIL").or(holds_gil.then_some("holds the GIL"));
            recorder.set_state(thread.state.or(gil_state).unwrap_or_default().as_bytes())?;
            if thread.took_fatal_signal {
                recorder.thread.wait.kind = Some(WaitKind::Running);
            } else if let (Some(&leaf), Some(call)) = (stack.first(), self.system_call(thread, stack)) {
                let frames = recorder.innermost_traits();
                let module = leaf.module.map_or(&b""[..], |module| &self.modules.get(module).path);
                let finding =
                    for_gil.unwrap_or_else(|| examiner.examine(thread, call, &Caller { module, frames: &frames }));
                // Looking up the lock's variable is slow, and an idle thread's futex is never shown.
                let needs_label = judge(finding.kind, &frames).activity != Activity::Idle;
                recorder.thread.wait = self.with_lock_name(finding, needs_label, &mut layout, recorder)?;
            } else if !python_frames.is_empty() && thread.registers.is_some() {
                // The thread is in no system call, whatever its Python functions are called.
                recorder.thread.wait.kind = Some(WaitKind::Running);
            }
            if self.choice == FrameChoice::Language && !python_frames.is_empty() {
                recorder.thread.frames.clear();
                self.add_frames(
                    &Vec::from_iter(raw_stack.into_iter().filter(|raw| matches!(raw, RawFrame::Python(..)))),
                    recorder,
                )?;
            }
        }
        Ok(())
    }

    /// Returns a thread's frames, innermost first. Python's stand in place of the interpreter's, which change as code
    /// warms up, and would part threads that are at one place.
    fn raw_frames<'a>(
        &mut self,
        stack: &[Location],
        python: Option<&PythonThreads<'a>>,
        python_frames: &[(usize, &'a PythonFrame)],
    ) -> Vec<RawFrame<'a>> {
        let mut raw_stack = Vec::with_capacity(stack.len());
        let mut python_frames = python_frames.iter().peekable();
        for index in 0..=stack.len() {
            let before = raw_stack.len();
            while let Some((python, &(_, frame))) = python.zip(python_frames.next_if(|(native, _)| *native <= index)) {
                raw_stack.push(RawFrame::Python(python.python, frame));
            }
            let Some(&location) = stack.get(index) else { break };
            let in_interpreter = python.filter(|python| location.module == Some(python.interpreter));
            let is_left_out = in_interpreter.is_some_and(|python| {
                let is_pythons = |name: &[u8]| name.starts_with(b"Py") || name.starts_with(b"_Py");
                python.is_only_interpreter
                    || raw_stack.len() > before
                    || self.modules.symbol_at(location).is_some_and(is_pythons)
            });
            // If the next outer frame is not at a return address, a signal interrupted it.
            if stack.get(index + 1).is_some_and(|interrupted| !interrupted.is_return) {
                raw_stack.push(RawFrame::SignalTrampoline(location));
            } else if !is_left_out {
                raw_stack.push(RawFrame::Native(location));
            }
        }
        raw_stack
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
        Ok(Layout { space, files, locks: HashMap::default() })
    }

    fn add_frames(&mut self, raw_stack: &[RawFrame<'_>], recorder: &mut Recorder<'_>) -> Result<()> {
        let mut count = 0;
        for &raw in raw_stack {
            count += if let RawFrame::Native(location) = raw { self.frames_at(location, recorder)?.len() } else { 1 };
        }
        let left_out = if count > MAX_FRAMES { KEPT_AT_EACH_END..count - KEPT_AT_EACH_END } else { 0..0 };
        self.notes.shortened_stacks += u64::from(!left_out.is_empty());

        let mut depth = 0;
        for &raw in raw_stack {
            let only_frame;
            let frames = match raw {
                RawFrame::Native(location) => self.frames_at(location, recorder)?,
                RawFrame::SignalTrampoline(_) => {
                    only_frame = [recorder.frame(FrameInfo::plain(b"<signal handler called>"))?];
                    &only_frame
                }
                RawFrame::Python(python, frame) => {
                    let info = FrameInfo {
                        file: &frame.code.file,
                        line: python.line_of(frame),
                        ..FrameInfo::plain(&frame.code.name)
                    };
                    only_frame = [recorder.frame(info)?];
                    &only_frame
                }
            };
            let offset = raw.location().filter(|_| recorder.table.keeps_addresses).map(|location| location.offset);
            for &frame in frames.iter().rev() {
                if !left_out.contains(&depth) {
                    let address = offset.unwrap_or(frame.address);
                    recorder.push(ThreadFrame { number: recorder.thread.frames.len() as u32, address, ..frame })?;
                }
                depth += 1;
            }
        }
        self.frames.count_whole_stack(&Vec::from_iter(raw_stack.iter().filter_map(|raw| raw.location())));
        Ok(())
    }

    /// Returns the frames at a location, outermost first.
    fn frames_at(&mut self, location: Location, recorder: &mut Recorder<'_>) -> Result<&[ThreadFrame]> {
        let special_module = match location.module.map(|module| self.modules.get(module).kind) {
            None => Some(&b"unknown"[..]),
            Some(ModuleKind::Jit | ModuleKind::Data) => Some(&b"jit"[..]),
            Some(ModuleKind::Vdso) => Some(&b"vdso"[..]),
            Some(_) => None,
        };
        let Dumper { notes, pid, .. } = self;
        let make = |frame: FrameInfo<'_>, frames: &mut Vec<ThreadFrame>| {
            let module = special_module.unwrap_or(frame.module);
            frames.push(make_frame(FrameInfo { module, ..frame }, notes, *pid, recorder)?);
            Ok(())
        };
        self.frames.learn(location, &mut self.modules, make)
    }

    fn system_call(&mut self, thread: &ThreadImage, stack: &[Location]) -> Option<SystemCall> {
        let registers = thread.registers?;
        let call = registers.call?;
        if registers.general.cpu == Cpu::X86_64 {
            return Some(call);
        }
        // A system call that will be restarted has its instruction pointer at the `svc`, and any other has it just
        // after.
        let leaf = stack.first()?;
        match leaf.module.and_then(|module| self.modules.code_at(module, leaf.offset.checked_sub(4)?)) {
            Some(code) => code.as_chunks().0.iter().take(2).any(|&word| word == SUPERVISOR_CALL).then_some(call),
            None => registers.futex_wait().map(|_| call),
        }
    }

    fn with_lock_name(
        &mut self,
        finding: Finding,
        needs_label: bool,
        layout: &mut Layout,
        recorder: &mut Recorder<'_>,
    ) -> Result<WaitEvidence> {
        let lock = match finding.object {
            None => None,
            Some(WaitedObject::Gil(address)) => Some(recorder.lock_name(format!("{address:#x}").as_bytes(), b"GIL")?),
            Some(WaitedObject::File(path)) => Some(recorder.lock_name(&path, b"")?),
            Some(WaitedObject::Address(address)) if let Some(&known) = layout.locks.get(&(address, needs_label)) => {
                Some(known)
            }
            Some(WaitedObject::Address(address)) => {
                let label = needs_label.then(|| self.label_of(address, layout)).flatten().unwrap_or_default();
                let name = recorder.lock_name(format!("{address:#x}").as_bytes(), &label)?;
                layout.locks.insert((address, needs_label), name);
                Some(name)
            }
        };
        Ok(WaitEvidence { kind: finding.kind, lock, holder: finding.holder, is_timed: finding.is_timed })
    }

    /// Names the variable at an address as gdb does: `variable` or `variable+16`.
    fn label_of(&mut self, address: u64, layout: &Layout) -> Option<Vec<u8>> {
        let &(start, module) = layout.files[..layout.files.partition_point(|&(start, _)| start <= address)].last()?;
        let (name, offset) = self.modules.variable_at(module, address.checked_sub(start)?)?;
        let offset = if offset > 0 { format!("+{offset}") } else { String::new() };
        Some([&NameStyle::Tidy.apply(name)[..], offset.as_bytes()].concat())
    }

    pub fn finish(self, log: &mut Log) {
        self.frames.missing.report(&self.modules, "threads", log);
        self.notes.report(log);
    }
}

impl RawFrame<'_> {
    fn location(self) -> Option<Location> {
        match self {
            RawFrame::Native(location) | RawFrame::SignalTrampoline(location) => Some(location),
            RawFrame::Python(..) => None,
        }
    }
}

fn make_frame(frame: FrameInfo<'_>, notes: &mut Notes, pid: u64, recorder: &mut Recorder<'_>) -> Result<ThreadFrame> {
    let module = frame.module;
    let name = match frame.name {
        [] => [b"[", basename(module), b"]"].concat(),
        name if name.ends_with(b"@plt") => NameStyle::Tidy.apply(name).into_owned(),
        // A symbol version, as in `pthread_mutex_lock@@GLIBC_2.2.5`, is not part of the function's name.
        name => NameStyle::Tidy.apply(name.split_str("@").next().unwrap_or(name)).into_owned(),
    };
    notes.see_frame(&name, module, pid);
    let made = recorder.frame(FrameInfo { name: &name, ..frame })?;
    Ok(ThreadFrame { address: frame.address.unwrap_or(0), ..made })
}
