//! CPython's threads and frames, from its memory. No debug information is needed, and no code is run in the process.
//!
//! ```text
//! _PyRuntime ─► interpreter ─► interpreter …
//!                   └─► thread state ─► thread state …
//!                            └─► frame ─► its caller …  each with a code object, and a place in that code
//! ```

mod layout;
mod lines;
mod objects;
mod threads;

use std::ops::Range;
use std::rc::Rc;

use ahash::{HashMap, HashSet};

use super::pages::Pages;
use crate::profile::MAX_FRAMES;
use layout::Layout;
use objects::Objects;
pub use threads::{PythonThreads, native_indexes};

/// At most this many nodes of all lists together are read, so that no damaged list can keep the process stopped.
const MAX_NODES: usize = MAX_FRAMES / 2;
/// At most this many bytes of names and line tables are copied.
const MAX_CODE_BYTES: usize = 64 << 20;
/// A frame whose owner is this or more only marks where a native call of the evaluation loop begins.
const OWNED_BY_NATIVE_CALL: u8 = 3;

/// A CPython of a known version, in one process.
pub struct Python {
    layout: Layout,
    runtime: u64,
    /// The address of `PyCode_Type`. That a frame's code has this type shows that the layout fits the build.
    code_type: u64,
}

pub struct Code {
    pub name: Vec<u8>,
    pub file: Vec<u8>,
    first_line: i64,
    line_table: Vec<u8>,
}

pub struct PythonFrame {
    pub code: Rc<Code>,
    /// The index of the current instruction. It is `None` before the first.
    instruction: Option<u64>,
    /// An address in the native frame of the evaluation loop that runs this frame, or `u64::MAX` if that is not known.
    pub native_address: u64,
}

pub struct PythonThread {
    address: u64,
    /// The thread's `pthread_t`, by which `threading` knows it too.
    pub thread_id: u64,
    native_id: Option<u64>,
    /// The frames, innermost first.
    pub frames: Vec<PythonFrame>,
    pub is_torn: bool,
}

pub struct Gil {
    pub addresses: Range<u64>,
    /// The index of the holder in `PythonStacks::threads`.
    pub holder: Option<usize>,
}

/// What is copied while the process stands still.
#[derive(Default)]
pub struct PythonStacks {
    pub threads: Vec<PythonThread>,
    pub gils: Vec<Gil>,
    /// The list of interpreters or of threads could not be read to its end.
    pub is_torn: bool,
    interpreters: Vec<u64>,
}

impl Python {
    /// `version` is `PY_VERSION_HEX`. Returns `None` if it is not one that is known.
    pub fn new(version: u32, runtime: u64, code_type: u64, memory: &Pages<'_>) -> Option<Python> {
        Some(Python { layout: Layout::of(version, runtime, memory)?, runtime, code_type })
    }

    pub fn line_of(&self, frame: &PythonFrame) -> Option<i64> {
        let Code { line_table, first_line, .. } = &*frame.code;
        frame.instruction.map_or(Some(*first_line), |at| lines::line_of(self.layout.minor, line_table, *first_line, at))
    }

    pub fn copy(&self, memory: &Pages<'_>) -> PythonStacks {
        let objects = Objects { memory, layout: &self.layout };
        let mut copier =
            Copier { python: self, objects, seen: HashSet::default(), codes: HashMap::default(), code_bytes: 0 };
        let mut stacks = PythonStacks::default();
        stacks.is_torn = copier.copy_interpreters(&mut stacks).is_none();
        stacks
    }

    /// Returns the names that `threading` has given, by thread id. They seldom change, so they are read after the stop.
    pub fn thread_names(&self, stacks: &PythonStacks, memory: &Pages<'_>) -> HashMap<u64, Vec<u8>> {
        let objects = Objects { memory, layout: &self.layout };
        let active_threads = |&interpreter: &u64| {
            let modules = objects.items(memory.pointer(interpreter, self.layout.interpreter.modules)?)?;
            objects.items(objects.attribute(objects.find(modules, "threading")?, "_active")?)
        };
        let ids = HashSet::from_iter(stacks.threads.iter().map(|thread| thread.thread_id));
        let mut names = HashMap::default();
        // The first interpreter comes last in the list, and its names are those that the user gave.
        for (id, thread) in stacks.interpreters.last().and_then(active_threads).unwrap_or_default() {
            if let Some(id) = objects.unsigned(id).filter(|id| ids.contains(id) && !names.contains_key(id)) {
                names.insert(
                    id,
                    objects.attribute(thread, "_name").and_then(|name| objects.string(name)).unwrap_or_default(),
                );
            }
        }
        names
    }
}

/// Each of its methods returns `None` where a list is torn.
struct Copier<'a> {
    python: &'a Python,
    objects: Objects<'a>,
    /// The nodes of all lists so far. A node that comes again closes a loop.
    seen: HashSet<u64>,
    codes: HashMap<u64, Rc<Code>>,
    code_bytes: usize,
}

impl Copier<'_> {
    fn visit(&mut self, node: u64) -> Option<()> {
        (self.seen.len() < MAX_NODES && self.seen.insert(node)).then_some(())
    }

    fn copy_interpreters(&mut self, stacks: &mut PythonStacks) -> Option<()> {
        let Objects { memory, layout } = self.objects;
        let mut interpreter = memory.u64(self.python.runtime, layout.first_interpreter)?;
        while interpreter != 0 {
            self.visit(interpreter)?;
            stacks.interpreters.push(interpreter);
            let mut state = memory.u64(interpreter, layout.interpreter.first_thread)?;
            while state != 0 {
                self.visit(state)?;
                memory.u64(state, layout.thread.interpreter).filter(|&its| its == interpreter)?;
                let mut frames = Vec::new();
                let is_torn = self.copy_frames(state, &mut frames).is_none();
                let thread_id = memory.u64(state, layout.thread.thread_id)?;
                let native_id = memory.u64(state, layout.thread.native_id).filter(|_| layout.minor > 10);
                stacks.threads.push(PythonThread { address: state, thread_id, native_id, frames, is_torn });
                state = memory.u64(state, layout.thread.next)?;
            }
            interpreter = memory.u64(interpreter, layout.interpreter.next)?;
        }
        let states = HashMap::from_iter(stacks.threads.iter().zip(0..).map(|(thread, index)| (thread.address, index)));
        stacks.gils = stacks.interpreters.iter().filter_map(|&interpreter| self.gil_of(interpreter, &states)).collect();
        Some(())
    }

    fn gil_of(&self, interpreter: u64, states: &HashMap<u64, usize>) -> Option<Gil> {
        let Objects { memory, layout } = self.objects;
        let start = match layout.minor {
            ..=11 => self.python.runtime.checked_add(layout.interpreter.gil)?,
            _ => memory.pointer(interpreter, layout.interpreter.gil)?,
        };
        let is_locked = memory.u32(start, layout.gil_holder() + 8)? == 1;
        let holder = states.get(&memory.u64(start, layout.gil_holder())?).copied().filter(|_| is_locked);
        Some(Gil { addresses: start..start.checked_add(layout.gil_size())?, holder })
    }

    fn copy_frames(&mut self, state: u64, frames: &mut Vec<PythonFrame>) -> Option<()> {
        let Objects { memory, layout } = self.objects;
        let mut c_frame = memory.u64(state, layout.thread.c_frame)?;
        let holder_of_innermost = if matches!(layout.minor, 11 | 12) { c_frame } else { state };
        let mut frame = memory.u64(holder_of_innermost, layout.thread.innermost_frame)?;
        // The frames from this one on belong to a native call of the loop whose own frame is still to come.
        let mut run_start = 0;
        while frame != 0 {
            self.visit(frame)?;
            let kind = memory.u8(frame, layout.frame.kind)?;
            let is_marker = layout.minor >= 12 && kind >= OWNED_BY_NATIVE_CALL;
            if !is_marker {
                // CPython puts a frame of its own under a specialised call of a class.
                frames.extend(Some(self.frame_at(frame)?).filter(|frame| frame.code.file != b"__init__"));
            }
            if is_marker || layout.minor == 10 || layout.minor == 11 && kind != 0 {
                let native_address = if is_marker { frame } else { c_frame };
                frames[run_start..].iter_mut().for_each(|frame| frame.native_address = native_address);
                run_start = frames.len();
                c_frame = memory.pointer(c_frame, if layout.minor == 10 { 8 } else { 16 }).unwrap_or(u64::MAX);
            }
            frame = memory.u64(frame, layout.frame.previous)?;
        }
        Some(())
    }

    fn frame_at(&mut self, frame: u64) -> Option<PythonFrame> {
        let Objects { memory, layout } = self.objects;
        // From 3.14, the low bits of the pointer say how the reference is counted.
        let code = memory.pointer(frame, layout.frame.code)? & !3;
        let instruction = if layout.minor == 10 {
            u64::try_from(memory.u32(frame, layout.frame.instruction)?.cast_signed()).ok()
        } else {
            let bytecode = match layout.is_free_threaded && layout.minor >= 14 {
                true => memory.u64(
                    memory.u64(code, layout.code.copies)?,
                    8 + 8 * u64::from(memory.u32(frame, layout.frame.copy_index)?),
                )?,
                false => code.checked_add(layout.code.bytecode)?,
            };
            memory.u64(frame, layout.frame.instruction)?.checked_sub(bytecode).map(|offset| offset / 2)
        };
        Some(PythonFrame { code: self.code_at(code)?, instruction, native_address: u64::MAX })
    }

    fn code_at(&mut self, address: u64) -> Option<Rc<Code>> {
        if let Some(known) = self.codes.get(&address) {
            return Some(known.clone());
        }
        let objects @ Objects { memory, layout } = self.objects;
        objects.type_of(address).filter(|&class| class == self.python.code_type && self.code_bytes < MAX_CODE_BYTES)?;
        let code = Code {
            name: objects.string(memory.pointer(address, layout.code.name)?)?,
            file: objects.string(memory.pointer(address, layout.code.file)?)?,
            first_line: memory.u32(address, layout.code.first_line)?.cast_signed().into(),
            line_table: objects.bytes(memory.pointer(address, layout.code.line_table)?)?,
        };
        self.code_bytes += code.name.len() + code.file.len() + code.line_table.len();
        Some(self.codes.entry(address).insert_entry(Rc::new(code)).get().clone())
    }
}

/// Reads arbitrary bytes as the memory of every version, which must neither panic nor take long.
#[cfg(any(test, fuzzing))]
pub fn read_arbitrary(bytes: &[u8]) {
    let block = super::pages::Block(bytes);
    let memory = &Pages::new(&block, &[]);
    for minor in 10..=15 {
        let Some(python) = Python::new(0x0300_00f0 | minor << 16, 0, 8, memory) else { continue };
        let stacks = python.copy(memory);
        stacks.threads.iter().flat_map(|thread| &thread.frames).for_each(|frame| _ = python.line_of(frame));
        python.thread_names(&stacks, memory);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn memory_full_of_stray_pointers_is_read_to_an_end() {
        for seed in 0..40 {
            let random = &mut fastrand::Rng::with_seed(seed);
            let choices = [0, 8, 8, 16, 24, u64::MAX, 0x3100_0000, 8 * random.u64(..64)];
            let words = Vec::from_iter((0..random.usize(1..200)).map(|_| choices[random.usize(..8)].to_le_bytes()));
            let cookie = if seed % 2 == 0 { &b"xdebugpy"[..] } else { b"" };
            super::read_arbitrary(&[cookie, words.as_flattened()].concat());
        }
    }
}
