//! Reads the facts about a process from `/proc`.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use ahash::HashMap;
use bstr::ByteSlice;
use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;

use crate::io::text::{first_word, parse_decimal, parse_hex, printable, words};
use crate::io::{Error, Result};
use crate::native::{Cpu, Registers, innermost_id};
use crate::read::common::maps::MapsLine;
use crate::read::formats::process::image::{ProcessMemory, ThreadImage};
use crate::read::formats::process::registers::ThreadRegisters;

pub const CPU: Cpu = if cfg!(target_arch = "x86_64") { Cpu::X86_64 } else { Cpu::Aarch64 };

pub struct Process {
    pub pid: i32,
    /// The thread whose `/proc` folder is used. The main thread may have exited, and its folder then shows no memory or
    /// files.
    pub living_thread: i32,
    /// The mappings, in address order.
    pub maps: Vec<MapsLine>,
    /// Whether a signal had already stopped the process when it was opened.
    pub was_stopped: bool,
    /// Caches, by file descriptor, the process that holds the lock on that file.
    pub file_holders: RefCell<HashMap<i32, Option<u64>>>,
    /// `/proc/PID/mem`, which stays bound to the program that was running when it was opened, and reads as empty after
    /// an `exec`.
    memory: File,
    /// The kernel writes a new auxiliary vector for each program.
    auxiliary_vector: Vec<u8>,
}

/// Returns one field of a task's `status` file.
fn status(tid: i32, key: &str) -> Option<Vec<u8>> {
    Some(value_in(&fs::read(format!("/proc/{tid}/status")).ok()?, key)?.to_vec())
}

fn value_in<'a>(status: &'a [u8], key: &str) -> Option<&'a [u8]> {
    status.lines().find_map(|line| Some(line.strip_prefix(key.as_bytes())?.strip_prefix(b":")?.trim_ascii()))
}

fn status_id(tid: i32, key: &str) -> Option<i32> {
    parse_decimal(&status(tid, key)?)?.try_into().ok()
}

/// Returns the state letter that `ps` shows, or `None` for a thread that has ended.
pub fn state(tid: i32) -> Option<u8> {
    status(tid, "State")?.first().copied().filter(|state| !b"ZX".contains(state))
}

/// Returns the sorted thread ids, or none if the process has ended.
pub fn thread_ids(pid: i32) -> Vec<i32> {
    numbers_in(&format!("/proc/{pid}/task"))
}

pub fn process_ids() -> Vec<i32> {
    numbers_in("/proc")
}

/// Returns the numeric entries of a folder, sorted.
fn numbers_in(folder: &str) -> Vec<i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut ids = Vec::from_iter(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()));
    ids.sort_unstable();
    ids
}

/// Returns a thread's id in its own pid namespace.
pub fn own_id(tid: i32) -> Option<u64> {
    innermost_id(&fs::read(format!("/proc/{tid}/status")).ok()?)
}

fn name_of(pid: i32, tid: i32) -> Option<Vec<u8>> {
    let mut name = fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
    name.pop();
    Some(name)
}

pub fn tracer_of(tid: i32) -> Option<i32> {
    status_id(tid, "TracerPid").filter(|&tracer| tracer != 0)
}

/// Explains why a live thread cannot be traced.
pub fn refusal(tid: i32) -> Error {
    if let Some(tracer) = tracer_of(tid) {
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

/// Returns the id of the process that a thread belongs to.
pub fn process_of(id: i32) -> Result<i32> {
    // While an `exec` transfers the main thread's id to another thread, the status may be missing or name no process.
    let exists = || kill(Pid::from_raw(id), None) != Err(Errno::ESRCH);
    let pid = status_id(id, "Tgid").filter(|&pid| pid != 0).or_else(|| exists().then_some(id));
    match pid {
        None => Err(Error::failed("there is no such process")),
        Some(pid) if pid as u32 == std::process::id() => Err(Error::failed("that is this very process")),
        Some(pid) => Ok(pid),
    }
}

/// A zombie main thread is not enough: it also occurs during another thread's `exec`, when it is not the only thread.
pub fn has_ended(pid: i32) -> bool {
    let text = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    let is_zombie = value_in(&text, "State").is_some_and(|state| state.starts_with(b"Z"));
    is_zombie && value_in(&text, "Threads") == Some(b"1") || kill(Pid::from_raw(pid), None) == Err(Errno::ESRCH)
}

/// Returns a numeric field of a task's `stat` file. Fields are counted from 1, as in proc(5).
fn stat_field(tid: i32, number: usize) -> Option<u64> {
    let text = fs::read(format!("/proc/{tid}/stat")).ok()?;
    // The second field is the name, which may contain spaces.
    parse_decimal(words(text.rsplit_once_str(")")?.1).nth(number - 3)?)
}

/// Returns a task's start time, in clock ticks since boot.
pub fn start_time(tid: i32) -> Option<u64> {
    const START_TIME_FIELD: usize = 22;
    stat_field(tid, START_TIME_FIELD)
}

pub fn parent_of(pid: i32) -> Option<i32> {
    const PARENT_FIELD: usize = 4;
    stat_field(pid, PARENT_FIELD)?.try_into().ok()
}

/// Returns the rank that a launcher has put in the process's environment. Nothing else of the environment is kept.
pub fn rank_of(pid: i32) -> Option<u64> {
    let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
    ["RANK=", "OMPI_COMM_WORLD_RANK=", "PMI_RANK=", "SLURM_PROCID="].iter().find_map(|name| {
        parse_decimal(environment.split(|&byte| byte == 0).find_map(|entry| entry.strip_prefix(name.as_bytes()))?)
    })
}

fn is_kernel_thread(pid: i32) -> bool {
    const FLAGS_FIELD: usize = 9;
    const PF_KTHREAD: u64 = 0x0020_0000;
    stat_field(pid, FLAGS_FIELD).is_some_and(|flags| flags & PF_KTHREAD != 0)
}

impl Process {
    /// Returns `None` if no thread has an address space, because the process has ended or is in an `exec`.
    pub fn open(pid: i32) -> Result<Option<Process>> {
        if is_kernel_thread(pid) {
            return Err(Error::failed("it has no memory of its own, as a kernel thread has none"));
        }
        if !Path::new("/proc/self/status").exists() {
            return Err(Error::failed("/proc is not mounted"));
        }
        let is_alive = |&tid: &i32| state(tid).is_some();
        let living_thread = Some(pid).filter(is_alive).or_else(|| thread_ids(pid).into_iter().find(is_alive));
        let Some(living_thread) = living_thread else {
            // `hidepid` hides the processes of other users.
            let is_hidden = kill(Pid::from_raw(pid), None) == Err(Errno::EPERM) && thread_ids(pid).is_empty();
            return if is_hidden { Err(refusal(pid)) } else { Ok(None) };
        };
        let process = match Process::read(pid, living_thread) {
            Ok(process) => process,
            // The `/proc` files of a thread that has released its memory belong to root.
            Err(_) if status(living_thread, "VmSize").is_none() => return Ok(None),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(refusal(living_thread)),
            Err(error) if error.raw_os_error() == Some(Errno::ESRCH as i32) => return Ok(None),
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(Error::io("cannot read its memory", &error)),
        };
        // The list of mappings is truncated if the program is replaced while it is read.
        if process.maps.is_empty() || !process.runs_same_program() {
            return Ok(None);
        }
        if process.maps.iter().all(|mapping| mapping.addresses.end <= 1 << 32) {
            return Err(Error::failed("it is a 32-bit process").advise("pipe in gdb's `thread apply all bt`"));
        }
        Ok(Some(process))
    }

    /// The memory is opened first, so that any later `exec` can be detected through it.
    fn read(pid: i32, living_thread: i32) -> io::Result<Process> {
        let memory = File::open(format!("/proc/{living_thread}/mem"))?;
        let auxiliary_vector = fs::read(format!("/proc/{living_thread}/auxv"))?;
        let maps = fs::read(format!("/proc/{living_thread}/maps"))?;
        let maps = Vec::from_iter(maps.lines().filter_map(MapsLine::parse));
        let was_stopped = state(living_thread) == Some(b'T');
        Ok(Process {
            pid,
            living_thread,
            maps,
            was_stopped,
            file_holders: RefCell::default(),
            memory,
            auxiliary_vector,
        })
    }

    /// Tells whether the process still runs the program that it ran when it was opened.
    pub fn runs_same_program(&self) -> bool {
        // Nothing is mapped at address 0, so this read fails. It returns 0 only if the whole address space is gone.
        let is_memory_gone = matches!(self.memory.read_at(&mut [0], 0), Ok(0));
        // After a `vfork` child calls `exec`, its old address space lives on in the parent, so that check is not
        // enough.
        let vector = fs::read(self.path("auxv")).unwrap_or_default();
        !is_memory_gone && (vector.is_empty() || vector == self.auxiliary_vector)
    }

    /// Reads into `bytes`, and truncates it to the length that could be read.
    pub fn read_some(&self, address: u64, bytes: &mut Vec<u8>) {
        let count = self.memory.read_at(bytes, address).unwrap_or(0);
        bytes.truncate(count);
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

    /// Tells whether the process is in a different pid namespace from this tool.
    pub fn has_own_ids(&self) -> bool {
        fs::read_link(self.path("ns/pid")).ok() != fs::read_link("/proc/self/ns/pid").ok()
    }

    /// Gives each thread its name, and its id in the process's own namespace.
    pub fn add_names(&self, threads: &mut [ThreadImage]) {
        let has_own_ids = self.has_own_ids();
        for thread in threads {
            thread.name = name_of(self.pid, thread.tid as i32);
            thread.own_tid = has_own_ids.then(|| own_id(thread.tid as i32)).flatten().unwrap_or(thread.tid);
        }
    }
}

/// Returns the instruction and stack pointers, which the kernel shows for a blocked thread without stopping it.
pub fn registers_while_blocked(tid: i32) -> Option<ThreadRegisters> {
    let text = fs::read(format!("/proc/{tid}/syscall")).ok()?;
    let mut last = text.rsplit_str(" 0x").map(|word| parse_hex(first_word(word.trim_ascii()).0));
    let mut general = Registers::unknown(CPU);
    general.set(CPU.instruction_pointer(), Some(last.next()??));
    general.set(CPU.stack_pointer(), Some(last.next()??));
    Some(ThreadRegisters { general, thread_pointer: None, call: None })
}

impl ProcessMemory for Process {
    fn read(&self, address: u64, bytes: &mut [u8]) -> bool {
        self.memory.read_exact_at(bytes, address).is_ok()
    }
}
