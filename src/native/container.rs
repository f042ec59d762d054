//! The files of a process that is still alive in a mount namespace of its own.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use ahash::HashMap;
use bstr::ByteSlice;

use super::search::FileSystem;
use crate::io::text::{last_word, parse_decimal};

#[derive(Clone)]
pub struct Container {
    pub file_system: FileSystem,
    /// The id that the process has inside.
    pub pid: Option<u64>,
}

impl Container {
    /// The process's JIT map, if it has written one.
    pub fn jit_map(&self) -> Option<PathBuf> {
        let path = self.file_system.local(Path::new(&format!("/tmp/perf-{}.map", self.pid?)));
        path.exists().then_some(path)
    }
}

pub struct Containers {
    own_namespace: Option<PathBuf>,
    /// By namespace. A root that is held open can be read after its process has ended.
    roots: HashMap<PathBuf, File>,
}

impl Default for Containers {
    fn default() -> Containers {
        Containers { own_namespace: fs::read_link("/proc/self/ns/mnt").ok(), roots: HashMap::default() }
    }
}

impl Containers {
    /// `None` for a process that has ended, that may not be looked at, or that has this machine's files.
    pub fn of(&mut self, pid: i32) -> Option<Container> {
        let process = PathBuf::from(format!("/proc/{pid}"));
        let namespace = fs::read_link(process.join("ns/mnt")).ok()?;
        if self.own_namespace.as_ref()? == &namespace {
            return None;
        }
        if !self.roots.contains_key(&namespace) {
            self.roots.insert(namespace.clone(), File::open(process.join("root")).ok()?);
        }
        let root = format!("/proc/self/fd/{}", self.roots[&namespace].as_raw_fd());
        let status = fs::read(process.join("status")).unwrap_or_default();
        Some(Container { file_system: FileSystem::under(Some(root.into())), pid: innermost_id(&status) })
    }
}

/// The id that a task has in its own pid namespace, from its `status` in `/proc`.
pub fn innermost_id(status: &[u8]) -> Option<u64> {
    parse_decimal(last_word(status.lines().find(|line| line.starts_with(b"NSpid:"))?).1)
}
