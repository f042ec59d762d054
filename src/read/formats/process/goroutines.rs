//! The goroutines of a Go program, from its memory. `runtime.allgs` lists them, the program's DWARF has the layout of
//! the runtime's structures, and each stack is unwound and named by `.gopclntab`, as the runtime's own traceback is.

use std::borrow::Cow;
use std::collections::hash_map::Entry;

use ahash::HashMap;
use bstr::ByteSlice;

use super::image::ThreadImage;
use super::pages::Pages;
use crate::dump::{Doubt, Recorder, ThreadFrame};
use crate::io::Result;
use crate::native::{Cpu, GoFrame, GoFunction, GoTable, StructLayouts};
use crate::profile::MAX_FRAMES;
use crate::read::formats::dumps::go::record_state;
use crate::symbol::FrameInfo;

pub const SYMBOLS: [&str; 4] =
    ["runtime.allgs", "runtime.gStatusStrings", "runtime.waitReasonStrings", "runtime.firstmoduledata"];
pub const STRUCTS: [&str; 4] = ["runtime.g", "runtime.gobuf", "runtime.m", "runtime.moduledata"];

const MAX_GOROUTINES: u64 = 1 << 24;
/// At most this many frames of all stacks together are kept.
const MAX_ALL_FRAMES: usize = 1 << 25;
const MAX_STATE_BYTES: u64 = 100;
/// The garbage collector adds this bit to the status of a goroutine whose stack it is scanning.
const SCANNING: u32 = 0x1000;
/// A traceback does not say what created the main goroutine.
const MAIN_ID: u64 = 1;
const RUNNING: u32 = 2;
const WAITING: u32 = 4;
/// The second is a spare goroutine for callbacks from C, from Go 1.26.
const DEAD: [u32; 2] = [6, 11];
/// The runtime makes it look as if the interrupted instruction had called one of these.
const INJECTED_CALLS: [&str; 3] = ["runtime.sigpanic", "runtime.asyncPreempt", "runtime.debugCallV2"];
const ARM_LINK_REGISTER: u16 = 30;

/// The offsets in `runtime.g`, but for the last two, which are in `runtime.m`.
struct Offsets {
    stack: u64,
    saved_stack_pointer: u64,
    saved_instruction: u64,
    saved_link: u64,
    system_call_stack_pointer: u64,
    system_call_instruction: u64,
    status: u64,
    wait_reason: u64,
    id: u64,
    created_at: u64,
    thread: u64,
    vdso_stack_pointer: u64,
    vdso_instruction: u64,
}

pub struct Go<'s> {
    table: GoTable<'s>,
    offsets: Offsets,
    list: u64,
    status_names: u64,
    wait_reason_names: u64,
    text: u64,
    function_data: u64,
}

pub struct Goroutine {
    pub id: u64,
    status: u32,
    wait_reason: u8,
    /// For each frame, innermost first, an address within its current instruction, counted from the start of the text.
    pub addresses: Vec<u64>,
    created_at: u64,
    pub is_whole: bool,
}

#[derive(Default)]
pub struct Goroutines {
    pub list: Vec<Goroutine>,
    pub is_torn: bool,
}

/// The registers from which a stack is unwound.
struct Start {
    instruction: u64,
    stack_pointer: u64,
    link: u64,
    /// The instruction is the next one to run, and not a return address.
    is_exact: bool,
}

/// The function and the frame size at each address that has been met.
type KnownFrames<'s> = HashMap<u64, Option<(GoFunction<'s>, u64)>>;

impl<'s> Go<'s> {
    /// `symbols` are the addresses of `SYMBOLS`. Returns `None` if any of them, or any member of `STRUCTS`, is missing.
    pub fn new(
        table: GoTable<'s>,
        symbols: [Option<u64>; 4],
        layouts: &StructLayouts<'_>,
        memory: &Pages<'_>,
    ) -> Option<Go<'s>> {
        let [g, gobuf, m, module] = STRUCTS;
        let offset = |structure, member: &'static str| layouts.get(&(structure, member.as_bytes())).copied();
        let saved = |member| offset(g, "sched")?.checked_add(offset(gobuf, member)?);
        let offsets = Offsets {
            stack: offset(g, "stack")?,
            saved_stack_pointer: saved("sp")?,
            saved_instruction: saved("pc")?,
            saved_link: saved("lr")?,
            system_call_stack_pointer: offset(g, "syscallsp")?,
            system_call_instruction: offset(g, "syscallpc")?,
            status: offset(g, "atomicstatus")?,
            wait_reason: offset(g, "waitreason")?,
            id: offset(g, "goid")?,
            created_at: offset(g, "gopc")?,
            thread: offset(g, "m")?,
            vdso_stack_pointer: offset(m, "vdsoSP")?,
            vdso_instruction: offset(m, "vdsoPC")?,
        };
        let [list, status_names, wait_reason_names, first_module] = symbols;
        Some(Go {
            table,
            offsets,
            list: list?,
            status_names: status_names?,
            wait_reason_names: wait_reason_names?,
            text: memory.pointer(first_module?, offset(module, "text")?)?,
            function_data: memory.u64(first_module?, offset(module, "gofunc")?)?,
        })
    }

    pub fn copy(&self, memory: &Pages<'_>, threads: &[&ThreadImage]) -> Goroutines {
        let mut goroutines = Goroutines::default();
        goroutines.is_torn = self.copy_list(memory, threads, &mut goroutines.list).is_none();
        goroutines
    }

    fn copy_list(&self, memory: &Pages<'_>, threads: &[&ThreadImage], list: &mut Vec<Goroutine>) -> Option<()> {
        let offsets = &self.offsets;
        let cpu = threads.iter().find_map(|thread| thread.registers).map_or(Cpu::X86_64, |it| it.general.cpu);
        let pointers = memory.u64(self.list, 0)?;
        let mut known = KnownFrames::default();
        let mut frame_count = 0;
        for index in 0..memory.u64(self.list, 8).filter(|&count| count <= MAX_GOROUTINES)? {
            let g = memory.pointer(pointers, 8 * index).filter(|_| frame_count < MAX_ALL_FRAMES)?;
            let status = memory.u32(g, offsets.status)? & !SCANNING;
            if DEAD.contains(&status) {
                continue;
            }
            let top = memory.u64(g, offsets.stack.checked_add(8)?)?;
            let mut addresses = Vec::new();
            let start = self.start_of(g, status, top, memory, threads);
            let is_whole =
                start.and_then(|start| self.unwind(start, top, cpu, memory, &mut known, &mut addresses)).is_some();
            frame_count += addresses.len() + 1;
            list.push(Goroutine {
                id: memory.u64(g, offsets.id)?,
                status,
                wait_reason: memory.u8(g, offsets.wait_reason)?,
                addresses,
                created_at: memory.u64(g, offsets.created_at)?,
                is_whole,
            });
        }
        Some(())
    }

    fn start_of(&self, g: u64, status: u32, top: u64, memory: &Pages<'_>, threads: &[&ThreadImage]) -> Option<Start> {
        let offsets = &self.offsets;
        let saved = |structure, stack_pointer, instruction| {
            let stack_pointer = memory.pointer(structure, stack_pointer)?;
            Some(Start { instruction: memory.u64(structure, instruction)?, stack_pointer, link: 0, is_exact: false })
        };
        let in_system_call = saved(g, offsets.system_call_stack_pointer, offsets.system_call_instruction);
        if let Some(thread) =
            memory.pointer(g, offsets.thread).filter(|_| status == RUNNING && in_system_call.is_none())
        {
            if let Some(start) = saved(thread, offsets.vdso_stack_pointer, offsets.vdso_instruction) {
                return Some(start);
            }
            // While its thread is on the system's stack, a running goroutine has saved its registers like any other.
            let own_stack = memory.u64(g, offsets.stack)?..top;
            let mut all = threads.iter().filter_map(|thread| Some(thread.registers?.general));
            if let Some(registers) = all.find(|registers| own_stack.contains(&registers.stack())) {
                let link = registers.get(ARM_LINK_REGISTER).filter(|_| registers.cpu == Cpu::Aarch64).unwrap_or(0);
                return Some(Start {
                    instruction: registers.instruction(),
                    stack_pointer: registers.stack(),
                    link,
                    is_exact: true,
                });
            }
        }
        in_system_call.or_else(|| {
            Some(Start {
                link: memory.u64(g, offsets.saved_link)?,
                ..saved(g, offsets.saved_stack_pointer, offsets.saved_instruction)?
            })
        })
    }

    /// Returns `None` if the outermost frame is not reached. `top` is the end of the goroutine's stack.
    fn unwind(
        &self,
        mut at: Start,
        top: u64,
        cpu: Cpu,
        memory: &Pages<'_>,
        known: &mut KnownFrames<'s>,
        addresses: &mut Vec<u64>,
    ) -> Option<()> {
        while at.stack_pointer <= top && addresses.len() < MAX_FRAMES / 2 {
            let address = at.instruction.checked_sub(self.text)?;
            let (function, size) = (*known.entry(address).or_insert_with(|| {
                self.table.function_at(address).and_then(|function| Some((function, function.frame_size(address)?)))
            }))?;
            addresses.push(address - u64::from(!at.is_exact && address > function.entry));
            if function.is_outermost() {
                return Some(());
            }
            let (instruction, frame_end) = match cpu {
                Cpu::X86_64 => (memory.u64(at.stack_pointer, size)?, size + 8),
                Cpu::Aarch64 if size == 0 => (at.link, 0),
                Cpu::Aarch64 => (memory.u64(at.stack_pointer, 0)?, size),
            };
            let is_exact = INJECTED_CALLS.iter().any(|name| name.as_bytes() == function.name());
            at = Start { instruction, stack_pointer: at.stack_pointer.checked_add(frame_end)?, link: 0, is_exact };
        }
        None
    }

    /// Adds each goroutine to the dump, as a thread.
    pub fn record(&self, goroutines: &Goroutines, memory: &Pages<'_>, recorder: &mut Recorder<'_>) -> Result<()> {
        let make = |prefix: &str, GoFrame { name, file, line }, address, recorder: &mut Recorder<'_>| {
            let name = [prefix.as_bytes(), &printed_name(name)].concat();
            // The C code under this frame is on the system's stack, and may wait for a lock of its own.
            if name == b"runtime.cgocall" {
                recorder.table.doubts.insert(Doubt::CallsIntoC);
            }
            recorder.frame(FrameInfo { file, line, address: Some(address), ..FrameInfo::plain(&name) })
        };
        let mut known = HashMap::<u64, Vec<ThreadFrame>>::default();
        let mut creators = HashMap::<u64, Option<ThreadFrame>>::default();
        for goroutine in &goroutines.list {
            recorder.begin_thread(itoa::Buffer::new().format(goroutine.id).as_bytes(), None, None)?;
            record_state(&self.state_of(goroutine, memory).unwrap_or_default(), recorder)?;
            for &address in &goroutine.addresses {
                if let Entry::Vacant(vacancy) = known.entry(address) {
                    let frames = self.frames_at(address, memory).into_iter().map(|it| make("", it, address, recorder));
                    vacancy.insert(frames.collect::<Result<_>>()?);
                }
                known[&address].iter().try_for_each(|&frame| push(frame, recorder))?;
            }
            let created_at = goroutine.created_at;
            if let Entry::Vacant(vacancy) = creators.entry(created_at) {
                vacancy.insert(self.creator_at(created_at).map(|it| make("created by ", it, 0, recorder)).transpose()?);
            }
            creators[&created_at].filter(|_| goroutine.id != MAIN_ID).map_or(Ok(()), |frame| push(frame, recorder))?;
        }
        Ok(())
    }

    /// Returns a goroutine's state in the runtime's own words.
    fn state_of(&self, goroutine: &Goroutine, memory: &Pages<'_>) -> Option<Vec<u8>> {
        let (names, index) = match goroutine.status == WAITING && goroutine.wait_reason != 0 {
            true => (self.wait_reason_names, u64::from(goroutine.wait_reason)),
            false => (self.status_names, u64::from(goroutine.status)),
        };
        memory.bytes(memory.u64(names, 16 * index)?, memory.u64(names, 16 * index + 8)?, MAX_STATE_BYTES)
    }

    /// Returns the functions at one of a goroutine's addresses, innermost first.
    fn frames_at(&self, address: u64, memory: &Pages<'_>) -> Vec<GoFrame<'s>> {
        let data = |offset| memory.u32(self.function_data, offset);
        self.table.function_at(address).map_or(Vec::new(), |function| function.frames_at(address, data))
    }

    /// Returns the `go` statement that started a goroutine.
    fn creator_at(&self, return_address: u64) -> Option<GoFrame<'s>> {
        let address = return_address.checked_sub(self.text)?;
        let function = self.table.function_at(address)?;
        Some(function.frame_at(function.name(), address - u64::from(address > function.entry)))
    }
}

fn push(frame: ThreadFrame, recorder: &mut Recorder<'_>) -> Result<()> {
    recorder.push(ThreadFrame { number: recorder.thread.frames.len() as u32, ..frame })
}

/// Spells a function's name as a traceback does, which leaves out type arguments.
fn printed_name(name: &[u8]) -> Cow<'_, [u8]> {
    match name.find_byte(b'[').zip(name.rfind_byte(b']')) {
        _ if name == b"runtime.gopanic" => b"panic".into(),
        Some((open, close)) if open < close => [&name[..open], b"[...", &name[close..]].concat().into(),
        _ => name.into(),
    }
}

/// Reads arbitrary bytes as a function table and as a process's memory, which must neither panic nor take long.
#[cfg(fuzzing)]
pub fn read_arbitrary(bytes: &[u8]) {
    let Some(table) = GoTable::parse(bytes) else { return };
    let block = super::pages::Block(bytes);
    let memory = &Pages::new(&block, &[]);
    let members =
        "stack sched sp pc lr syscallsp syscallpc atomicstatus waitreason goid gopc m vdsoSP vdsoPC text gofunc";
    let of_struct =
        |name| members.split(' ').zip(0..).map(move |(member, index)| ((name, member.as_bytes()), 8 * index));
    let Some(go) = Go::new(table, [Some(72); 4], &STRUCTS.into_iter().flat_map(of_struct).collect(), memory) else {
        return;
    };
    for goroutine in go.copy(memory, &[]).list.iter().take(100) {
        go.state_of(goroutine, memory);
        go.creator_at(goroutine.created_at);
        goroutine.addresses.iter().take(100).for_each(|&address| _ = go.frames_at(address, memory));
    }
}
