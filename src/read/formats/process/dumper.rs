//! Turns images of a process into thread dumps, by unwinding each stack, symbolizing it, and examining the thread's
//! wait.

use std::ops::Range;

use ahash::HashMap;
use bstr::ByteSlice;

use super::evidence::{Caller, Examiner, Finding, WaitedObject};
use super::image::{ProcessImage, ThreadImage, ThreadMemory};
use super::registers::SystemCall;
use crate::dump::{Activity, LockName, Recorder, ThreadFrame, WaitEvidence, WaitKind, judge};
use crate::io::limits::TABLE_ENTRIES;
use crate::io::text::{counted, grouped};
use crate::io::{Position, Result};
use crate::native::{
    AddressSpace, Cpu, FrameCache, Location, Mapping, ModuleId, ModuleKind, Modules, Stop, Store, ThreadState, Unwinder,
};
use crate::profile::MAX_FRAMES;
use crate::read::format::Symbolizing;
use crate::symbol::{FrameInfo, NameStyle, basename};

/// The number of frames that are kept at each end of a stack that is too deep. This leaves room for a report's root
/// frames.
const KEPT_AT_EACH_END: usize = MAX_FRAMES / 2 - 100;
/// AArch64's `svc #0`.
const SUPERVISOR_CALL: [u8; 4] = [0x01, 0x00, 0x00, 0xd4];

/// Signs of a language runtime, each with a note on the tool that shows that language's frames. A sign is the start of
/// a function name or the end of a module's path.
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
    frames: FrameCache<ThreadFrame>,
    helpers: usize,
    threads: u64,
    cut_stacks: u64,
    shortened_stacks: u64,
    interpreters: [bool; INTERPRETERS.len()],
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
        frames.keeps_offsets = true;
        Ok(Dumper {
            modules: Modules::new(&symbolizing.search, store)?,
            unwinder: Unwinder::for_whole_processes(),
            frames,
            helpers: symbolizing.threads,
            threads: 0,
            cut_stacks: 0,
            shortened_stacks: 0,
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
                let state = ThreadState { registers: &registers.general, memory, max_frames: 2 * MAX_FRAMES };
                let stop = self.unwinder.unwind(&state, &mut layout.space, &mut self.modules, &mut locations);
                self.cut_stacks += u64::from(stop != Stop::Complete);
            }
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
        self.threads += stacks.len() as u64;
        self.modules.open_in_parallel(&locations, self.frames.detail, self.helpers);

        // Whether a frame can explain a wait depends on its module.
        recorder.table.keeps_modules = true;
        let mut examiner = Examiner::new(image);
        recorder.set_process(&image.name, image.pid.to_string().as_bytes())?;
        for (thread, stack) in image.threads.iter().zip(stacks) {
            recorder.begin_thread(thread.tid.to_string().as_bytes(), thread.name.as_deref(), Some(thread.tid))?;
            recorder.set_state(thread.state.unwrap_or_default().as_bytes())?;
            let stack = &locations[stack];
            self.add_frames(stack, recorder)?;
            if thread.took_fatal_signal {
                recorder.thread.wait.kind = Some(WaitKind::Running);
            } else if let (Some(&leaf), Some(call)) = (stack.first(), self.system_call(thread, stack)) {
                let frames = recorder.innermost_traits();
                let module = leaf.module.map_or(&b""[..], |module| &self.modules.get(module).path);
                let finding = examiner.examine(thread, call, &Caller { module, frames: &frames });
                // Looking up the lock's variable is slow, and an idle thread's futex is never shown.
                let needs_label = judge(finding.kind, &frames).activity != Activity::Idle;
                recorder.thread.wait = self.with_lock_name(finding, needs_label, &mut layout, recorder)?;
            }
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
        Ok(Layout { space, files, locks: HashMap::default() })
    }

    fn add_frames(&mut self, stack: &[Location], recorder: &mut Recorder<'_>) -> Result<()> {
        let mut count = 0;
        for index in 0..stack.len() {
            count += self.frames_at(stack, index, recorder)?.map_or(1, <[_]>::len);
        }
        let left_out = if count > MAX_FRAMES { KEPT_AT_EACH_END..count - KEPT_AT_EACH_END } else { 0..0 };
        self.shortened_stacks += u64::from(!left_out.is_empty());

        let mut depth = 0;
        for (index, location) in stack.iter().enumerate() {
            let signal_frame;
            let frames = match self.frames_at(stack, index, recorder)? {
                Some(frames) => frames,
                None => {
                    signal_frame = [recorder.frame(FrameInfo::plain(b"<signal handler called>"))?];
                    &signal_frame
                }
            };
            for &frame in frames.iter().rev() {
                if !left_out.contains(&depth) {
                    let address = if recorder.table.keeps_addresses { location.offset } else { frame.address };
                    recorder.push(ThreadFrame { number: recorder.thread.frames.len() as u32, address, ..frame })?;
                }
                depth += 1;
            }
        }
        self.frames.count_whole_stack(stack);
        Ok(())
    }

    /// Returns the frames at one index of `stack`, outermost first, or `None` if that is a signal trampoline.
    fn frames_at(
        &mut self,
        stack: &[Location],
        index: usize,
        recorder: &mut Recorder<'_>,
    ) -> Result<Option<&[ThreadFrame]>> {
        // If the next outer frame is not at a return address, a signal interrupted it.
        if stack.get(index + 1).is_some_and(|interrupted| !interrupted.is_return) {
            return Ok(None);
        }
        let special_module = match stack[index].module.map(|module| self.modules.get(module).kind) {
            None => Some(&b"unknown"[..]),
            Some(ModuleKind::Jit | ModuleKind::Data) => Some(&b"jit"[..]),
            Some(ModuleKind::Vdso) => Some(&b"vdso"[..]),
            Some(_) => None,
        };
        let interpreters = &mut self.interpreters;
        let make = |frame: FrameInfo<'_>, frames: &mut Vec<ThreadFrame>| {
            let module = special_module.unwrap_or(frame.module);
            frames.push(make_frame(FrameInfo { module, ..frame }, interpreters, recorder)?);
            Ok(())
        };
        self.frames.learn(stack[index], &mut self.modules, make).map(Some)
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
        if self.shortened_stacks > 0 {
            let note = format!(
                "{} had more than {} frames, the limit, and lost some from the middle",
                counted(self.shortened_stacks, "stack"),
                grouped(MAX_FRAMES)
            );
            log.note_at(Position::Whole, note);
        }
        for (_, (_, note)) in self.interpreters.iter().zip(INTERPRETERS).filter(|(is_seen, _)| **is_seen) {
            log.note_at(Position::Whole, note);
        }
    }
}

fn make_frame(frame: FrameInfo<'_>, interpreters: &mut [bool], recorder: &mut Recorder<'_>) -> Result<ThreadFrame> {
    let module = frame.module;
    let name = match frame.name {
        [] => [b"[", basename(module), b"]"].concat(),
        name if name.ends_with(b"@plt") => NameStyle::Tidy.apply(name).into_owned(),
        // A symbol version, as in `pthread_mutex_lock@@GLIBC_2.2.5`, is not part of the function's name.
        name => NameStyle::Tidy.apply(name.split_str("@").next().unwrap_or(name)).into_owned(),
    };
    for (is_seen, (sign, _)) in interpreters.iter_mut().zip(INTERPRETERS) {
        *is_seen |= name.starts_with_str(sign) || module.ends_with_str(sign);
    }
    let made = recorder.frame(FrameInfo { name: &name, ..frame })?;
    Ok(ThreadFrame { address: frame.address.unwrap_or(0), ..made })
}
