//! Lists the modules of a live process, each with a path that leads to the exact file that is mapped.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use ahash::HashMap;

use super::procfs::Process;
use crate::native::{Container, Containers, Module, ModuleKind, path_of};
use crate::read::common::maps::MapsLine;
use crate::read::formats::process::image::{MappedModule, ProcessMemory, module_of_file};

/// Gives a file the same module in every process that maps it, so that it is read only once.
#[derive(Default)]
pub struct MappedFiles {
    containers: Containers,
    known: HashMap<FileKey, Module>,
}

/// A file's path, device and inode.
type FileKey = (Vec<u8>, Option<(u64, u64)>, u64);

impl MappedFiles {
    pub fn of(&mut self, process: &Process) -> Vec<MappedModule> {
        let container = self.containers.of(process.living_thread);
        let mut files = HashMap::default();
        for line in process.maps.iter().filter(|line| line.is_executable && line.path.starts_with(b"/")) {
            files.entry((&line.path, line.inode)).or_insert_with(|| self.module_of(line, process, container.as_ref()));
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

    fn module_of(&mut self, line: &MapsLine, process: &Process, container: Option<&Container>) -> Module {
        let key = (line.path.clone(), line.device, line.inode);
        // A path under `/proc` ends with the process that it belongs to.
        if let Some(known) = self.known.get(&key).filter(|known| known.file.as_ref().is_some_and(|file| file.exists()))
        {
            return known.clone();
        }
        let is_start = |other: &&MapsLine| other.offset == 0 && (other.inode, &other.path) == (line.inode, &line.path);
        let start = process.maps.iter().find(is_start).unwrap_or(line).addresses.start;
        let module = module_of_file(&line.path, start, process);
        let container = container.map(|container| container.file_system.clone());
        let module = Module { file: find_file(line, &module, process), container, ..module };
        self.known.entry(key).insert_entry(module).get().clone()
    }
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
