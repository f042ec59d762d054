//! What `/proc` tells of a process.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use bstr::ByteSlice;

use crate::io::text::{first_word, parse_decimal, parse_hex, printable};
use crate::io::{Error, Result};
use crate::native::{Cpu, Registers, innermost_id};
use crate::read::common::maps::MapsLine;
use crate::read::formats::process::image::{ProcessMemory, ThreadImage};
use crate::read::formats::process::registers::ThreadRegisters;

pub const CPU: Cpu = if cfg!(target_arch = "x86_64") { Cpu::X86_64 } else { Cpu::Aarch64 };

pub struct Process {
    pub pid: i32,
    /// The main thread may have ended, and its folder then shows no memory and no files.
    pub living_thread: i32,
    /// In the order of their addresses.
    pub maps: Vec<MapsLine>,
    memory: File,
}

/// One value of a task's `status`.
fn status(tid: i32, key: &str) -> Option<Vec<u8>> {
    let text = fs::read(format!("/proc/{tid}/status")).ok()?;
    text.lines().find_map(|line| Some(line.strip_prefix(key.as_bytes())?.strip_prefix(b":")?.trim_ascii().to_vec()))
}

fn status_id(tid: i32, key: &str) -> Option<i32> {
    parse_decimal(&status(tid, key)?)?.try_into().ok()
}

/// The letter that `ps` shows; `None` for a thread that has ended.
pub fn state(tid: i32) -> Option<u8> {
    status(tid, "State")?.first().copied().filter(|state| !b"ZX".contains(state))
}

/// Sorted; none if the process has ended.
pub fn thread_ids(pid: i32) -> Vec<i32> {
    let entries = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let mut ids = Vec::from_iter(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()));
    ids.sort_unstable();
    ids
}

fn name_of(pid: i32, tid: i32) -> Option<Vec<u8>> {
    let mut name = fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
    name.pop();
    Some(name)
}

/// Why a thread that is alive cannot be traced.
pub fn refusal(tid: i32) -> Error {
    if let Some(tracer) = status_id(tid, "TracerPid").filter(|&tracer| tracer != 0) {
        let pid = status_id(tracer, "Tgid").unwrap_or(tracer);
        let name = printable(&name_of(pid, pid).unwrap_or_default());
        return Error::failed(format!("{name} (pid {pid}) is tracing it already")).advise("detach that first");
    }
    let advice = match fs::read("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default().trim_ascii() {
        b"1" => {
            "Yama lets only root trace a process that is not its child; use sudo, or set kernel.yama.ptrace_scope to 0"
        }
        b"2" => "Yama lets only root trace a process; use sudo",
        b"3" => "Yama forbids all tracing until the machine restarts",
        _ => "run as the process's own user, or as root",
    };
    Error::failed("there is no permission to trace it").advise(advice).advise("a container needs --cap-add SYS_PTRACE")
}

pub fn has_ended() -> Error {
    Error::failed("it has ended")
}

impl Process {
    /// `id` may be that of any of its threads.
    pub fn open(id: i32) -> Result<Process> {
        let pid = status_id(id, "Tgid").ok_or_else(|| Error::failed("there is no such process"))?;
        if pid as u32 == std::process::id() {
            return Err(Error::failed("that is this very process"));
        }
        let is_alive = |&tid: &i32| state(tid).is_some();
        let living_thread = Some(pid).filter(is_alive).or_else(|| thread_ids(pid).into_iter().find(is_alive));
        let living_thread = living_thread.ok_or_else(has_ended)?;
        let failed = |error: io::Error| match error.kind() {
            io::ErrorKind::PermissionDenied => refusal(living_thread),
            _ => Error::io("cannot read its memory", &error),
        };
        let maps = fs::read(format!("/proc/{living_thread}/maps")).map_err(failed)?;
        let maps = Vec::from_iter(maps.lines().filter_map(MapsLine::parse));
        match maps.last() {
            None => return Err(Error::failed("it has no memory of its own, as a kernel thread has none")),
            Some(last) if last.addresses.end <= 1 << 32 => {
                return Err(Error::failed("it is a 32-bit process").advise("pipe in gdb's `thread apply all bt`"));
            }
            Some(_) => {}
        }
        let memory = File::open(format!("/proc/{living_thread}/mem")).map_err(failed)?;
        Ok(Process { pid, living_thread, maps, memory })
    }

    pub fn is_alive(pid: i32) -> bool {
        let has_memory = |tid| status(tid, "VmSize").is_some();
        thread_ids(pid).into_iter().any(has_memory)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.living_thread).into()
    }

    pub fn name(&self) -> Vec<u8> {
        name_of(self.pid, self.pid).unwrap_or_default()
    }

    pub fn mapping_at(&self, address: u64) -> Option<&MapsLine> {
        let before = &self.maps[..self.maps.partition_point(|line| line.addresses.start <= address)];
        before.last().filter(|line| line.addresses.contains(&address))
    }

    /// Gives each thread its name, and its id in the process's own namespace.
    pub fn add_names(&self, threads: &mut [ThreadImage]) {
        let own_id = |tid| innermost_id(&fs::read(format!("/proc/{tid}/status")).ok()?);
        let has_own_ids = fs::read_link(self.path("ns/pid")).ok() != fs::read_link("/proc/self/ns/pid").ok();
        for thread in threads {
            thread.name = name_of(self.pid, thread.tid as i32);
            thread.own_tid = has_own_ids.then(|| own_id(thread.tid)).flatten().unwrap_or(thread.tid);
        }
    }
}

/// The two registers that the kernel shows of a blocked thread without stopping it.
pub fn registers_while_blocked(tid: i32) -> Option<ThreadRegisters> {
    let text = fs::read(format!("/proc/{tid}/syscall")).ok()?;
    let mut last = text.rsplit_str(" 0x").map(|word| parse_hex(first_word(word.trim_ascii()).0));
    let mut general = Registers::unknown(CPU);
    general.set(CPU.instruction_pointer(), Some(last.next()??));
    general.set(CPU.stack_pointer(), Some(last.next()??));
    Some(ThreadRegisters { general, thread_pointer: None, futex: None })
}

impl ProcessMemory for Process {
    fn read(&self, address: u64, bytes: &mut [u8]) -> bool {
        self.memory.read_exact_at(bytes, address).is_ok()
    }
}
