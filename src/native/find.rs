//! Finding and opening the file that a module was loaded from, while rejecting other builds of it.
//!
//! Programs and debug files are looked for on this machine, under `SymbolSearch::symfs`, in perf's build-id cache, and
//! in the mount namespaces of live containers. A recording may name any path, so only regular files are opened.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::Read;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use ahash::HashMap;
use bstr::ByteSlice;
use memmap2::Mmap;

use super::elf::Elf;
use super::kernel::{RecordedKernel, own_vdso};
use super::modules::{MissingSymbols, Module, ModuleKind};
use super::program::Program;
use crate::io::text::{last_word, parse_decimal};
use crate::io::{Error, Input, Result, map_file, release_pages};
use crate::symbol::{DELETED, basename};

/// What an input records about the machine and the programs that it came from.
#[derive(Default)]
pub struct Provenance {
    /// The recorded build id of each module, by path.
    pub build_ids: HashMap<Vec<u8>, Vec<u8>>,
    pub kernel: RecordedKernel,
    /// The input's modification time, if the input is a file.
    pub written: Option<SystemTime>,
}

impl Provenance {
    /// Returns an empty slice if the input records no build id for the module.
    pub(super) fn build_id<'m>(&'m self, module: &'m Module) -> &'m [u8] {
        if let Some(build_id) = &module.build_id {
            return build_id;
        }
        let ids = &self.build_ids;
        let of_deleted = (module.kind == ModuleKind::DeletedFile).then(|| ids.get(&[&module.path, DELETED].concat()));
        of_deleted.flatten().or_else(|| ids.get(&module.path)).map_or(&[], Vec::as_slice)
    }
}

#[derive(Clone, Copy)]
pub struct Finder<'a, 's> {
    pub provenance: &'a Provenance,
    pub search: &'a SymbolSearch,
    pub store: &'s Store,
}

/// How sure it is that a file is the build that ran.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Identity {
    Same,
    /// The file has the inode that was mapped but a later modification time, and its contents cannot be checked.
    Touched,
}

impl<'s> Finder<'_, 's> {
    /// Looks for a module at its recorded path, and then in perf's cache. An error describes the failure at the
    /// recorded path.
    pub fn program(self, module: &Module) -> Result<Program<'s>, MissingSymbols> {
        let build_id = self.provenance.build_id(module);
        let host = self.search.file_system();
        let file_systems = Vec::from_iter(module.container.iter().cloned().chain([host.clone()]));
        let mut failure = None;
        let given = module.image.as_ref().and_then(|image| Elf::parse(self.store.keep(image.clone()), self.store));
        if let Some(elf) = given.or_else(|| (module.kind == ModuleKind::Vdso).then(|| self.running_vdso(build_id))?) {
            return Ok(Program::new(elf, module, PathBuf::new(), file_systems));
        }
        let cached = host.cached(build_id, if module.kind == ModuleKind::Vdso { "vdso" } else { "elf" });
        let own = self.places(module, build_id);
        for (index, path) in own.iter().chain(&cached).enumerate() {
            match self.open(path, module, build_id) {
                Ok((elf, identity)) => {
                    let mut program = Program::new(elf, module, path.clone(), file_systems);
                    program.is_touched = identity == Identity::Touched;
                    return Ok(program);
                }
                Err(MissingSymbols::NotFound) => {}
                Err(cause) => failure = failure.or((index < own.len()).then_some(cause)),
            }
        }
        Err(failure.unwrap_or(MissingSymbols::NotFound))
    }

    fn places(self, module: &Module, build_id: &[u8]) -> Vec<PathBuf> {
        let mut places = Vec::from_iter(module.file.clone());
        let host = self.search.file_system();
        let path = path_of(&module.path);
        // The path may name a different file by now, or on the host. Only a build id or recorded bytes can reveal that.
        let can_tell = !build_id.is_empty() || module.after_header.is_some();
        let is_copied = self.search.symfs.is_some();
        if module.kind == ModuleKind::DeletedFile && is_copied {
            places.push(host.local(path_of(&[&module.path, DELETED].concat())));
        }
        if module.kind == ModuleKind::Vdso || module.kind == ModuleKind::DeletedFile && !can_tell && !is_copied {
            return places;
        }
        places.extend(module.container.as_ref().map(|container| container.local(path)));
        if module.container.is_none() || can_tell {
            places.push(host.local(path));
        }
        places
    }

    fn open(self, path: &Path, module: &Module, build_id: &[u8]) -> Result<(Elf<'s>, Identity), MissingSymbols> {
        let cause = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => MissingSymbols::NotFound,
            _ => MissingSymbols::Unreadable,
        };
        let file = open_regular(path).map_err(cause)?;
        let mut bytes = self.store.map(&file).map_err(cause)?;
        if basename(path.as_os_str().as_encoded_bytes()).contains_str(".ko.") {
            bytes = self.store.unpack(bytes).ok_or(MissingSymbols::Unreadable)?;
        }
        let elf = Elf::parse(bytes, self.store).ok_or(MissingSymbols::Unreadable)?;
        let after_header =
            bytes.get(size_of::<object::elf::FileHeader64<object::LittleEndian>>()..).unwrap_or_default();
        if module.after_header.as_ref().is_some_and(|recorded| !after_header.starts_with(recorded)) {
            return Err(MissingSymbols::OtherBuild);
        }
        let identity = match (build_id, self.provenance.written) {
            // A copied file is always newer than the recording, so its time proves nothing.
            ([], Some(recorded)) if self.search.symfs.is_none() && module.file.as_deref() != Some(path) => {
                identity_by_time(&elf, &file.metadata().map_err(cause)?, module, recorded)
            }
            _ => is_build(&elf, build_id).then_some(Identity::Same),
        };
        Ok((elf, identity.ok_or(MissingSymbols::OtherBuild)?))
    }

    fn running_vdso(self, build_id: &[u8]) -> Option<Elf<'s>> {
        let can_tell = self.search.symfs.is_none() && (!build_id.is_empty() || self.provenance.kernel.is_running());
        let image = self.store.keep(can_tell.then(own_vdso)??);
        Elf::parse(image, self.store).filter(|elf| is_build(elf, build_id))
    }
}

/// Without a build id, a file that is newer than the recording counts as another build. The exception is for `go
/// build`, which touches a program that is up to date. Before Go 1.24, such a program has no GNU build id.
fn identity_by_time(elf: &Elf<'_>, file: &Metadata, module: &Module, recorded: SystemTime) -> Option<Identity> {
    if file.modified().ok()? <= recorded {
        return Some(Identity::Same);
    }
    // A new file may reuse the inode of the file that it replaces, but it then has a later creation time.
    let is_mapped_file = module.inode == Some(file.ino()) && file.created().is_ok_and(|born| born <= recorded);
    (is_mapped_file && elf.build_id().is_empty()).then_some(Identity::Touched)
}

/// Compares build ids. perf keeps only 20 bytes of an id, and its older versions pad a shorter id with zeros.
fn is_build(elf: &Elf<'_>, recorded: &[u8]) -> bool {
    let own = elf.build_id();
    let is_padding = |rest: &[u8]| rest.iter().all(|&byte| byte == 0);
    recorded.is_empty() || recorded == own || recorded.strip_prefix(&own[..own.len().min(20)]).is_some_and(is_padding)
}

const DEBUG_ROOT: &str = "/usr/lib/debug";

/// The user's hints on where to find symbols.
#[derive(Clone, Default)]
pub struct SymbolSearch {
    /// The folder that holds a copy of the recorded machine's root.
    pub symfs: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    /// The current path of a core file's main program.
    pub program: Option<PathBuf>,
}

impl SymbolSearch {
    /// Checks that the given paths exist. A mistyped path would otherwise only show as missing names.
    pub fn check(&self) -> Result<()> {
        self.symfs.as_deref().map_or(Ok(()), check_folder)?;
        for file in self.kallsyms.iter().chain(&self.program) {
            std::fs::metadata(file).map_err(|error| cannot_open(file, &error))?;
        }
        Ok(())
    }

    /// Translates a path on the recorded machine to a local path.
    pub fn local_path(&self, path: &[u8]) -> PathBuf {
        self.file_system().local(path_of(path))
    }

    pub(super) fn file_system(&self) -> FileSystem {
        FileSystem::under(self.symfs.clone())
    }
}

/// The file system that a recorded program saw.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct FileSystem {
    /// The local path of its root, or `None` for this machine's own file system.
    root: Option<PathBuf>,
}

impl FileSystem {
    pub fn under(root: Option<PathBuf>) -> FileSystem {
        FileSystem { root }
    }

    /// Translates a path in this file system to a local path.
    pub fn local(&self, path: &Path) -> PathBuf {
        match &self.root {
            Some(root) => root.join(path.strip_prefix("/").unwrap_or(path)),
            None => path.to_owned(),
        }
    }

    /// Returns the candidate paths of an entry in perf's build-id cache. `entry` is `elf`, `debug`, `vdso` or
    /// `kallsyms`.
    pub(super) fn cached(&self, build_id: &[u8], entry: &str) -> Vec<PathBuf> {
        let Some(name) = build_id_path(build_id) else { return Vec::new() };
        let homes = std::env::home_dir().map(|home| self.local(&home)).into_iter().chain(self.root.clone());
        // Older versions of perf keep the file itself where newer ones have a folder.
        homes.map(|home| home.join(".debug").join(&name)).flat_map(|place| [place.join(entry), place]).collect()
    }

    pub(super) fn debug_files_by_id(&self, build_id: &[u8]) -> Vec<PathBuf> {
        let installed = build_id_path(build_id).map(|name| Path::new(DEBUG_ROOT).join(name).with_extension("debug"));
        installed.map(|path| self.local(&path)).into_iter().chain(self.cached(build_id, "debug")).collect()
    }

    /// Returns the candidate paths of a program's debug file. `link` is the name in its `.gnu_debuglink` section.
    pub(super) fn debug_files_by_name(&self, path: &Path, link: Option<&Path>) -> Vec<PathBuf> {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { return Vec::new() };
        let hidden = folder.join(".debug");
        let installed = Path::new(DEBUG_ROOT).join(folder.strip_prefix("/").unwrap_or(folder));
        let linked = link.into_iter().flat_map(|link| [folder.join(link), hidden.join(link), installed.join(link)]);
        let unlinked = [installed.join(name).with_added_extension("debug"), installed.join(name), hidden.join(name)];
        linked.chain(unlinked).map(|path| self.local(&path)).collect()
    }
}

pub fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Returns a path of the form `.build-id/ab/cdef…`.
fn build_id_path(build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_first()?;
    let rest = String::from_iter(rest.iter().map(|byte| format!("{byte:02x}")));
    Some(format!(".build-id/{first:02x}/{rest}").into())
}

/// Checks that a folder exists, so that a mistyped folder is not mistaken for an empty one.
pub(super) fn check_folder(folder: &Path) -> Result<()> {
    std::fs::metadata(folder.join(".")).map(drop).map_err(|error| cannot_open(folder, &error))
}

fn cannot_open(path: &Path, error: &std::io::Error) -> Error {
    Error::io("cannot open", error).in_file(&path.display().to_string())
}

/// The size limit for what is decompressed in memory, which is a kernel module or MiniDebugInfo.
const MAX_UNPACKED: u64 = 1 << 30;

/// Owns mapped files and buffers for as long as a recording is read, so that symbols can borrow from them.
#[derive(Default)]
pub struct Store {
    mapped: boxcar::Vec<(Mmap, Metadata)>,
    owned: boxcar::Vec<Vec<u8>>,
}

impl Store {
    pub(super) fn map(&self, file: &File) -> io::Result<&[u8]> {
        Ok(&self.mapped[self.mapped.push((map_file(file)?, file.metadata()?))].0)
    }

    /// Returns the mapped file that these bytes belong to, if any, and their offset in it.
    fn place_of(&self, bytes: &[u8]) -> Option<(&(Mmap, Metadata), usize)> {
        let (_, file) =
            self.mapped.iter().find(|(_, (mapping, _))| mapping.as_ptr_range().contains(&bytes.as_ptr()))?;
        Some((file, bytes.as_ptr().addr() - file.0.as_ptr().addr()))
    }

    /// Lets the kernel drop these bytes from memory, if they belong to a mapped file.
    pub(super) fn release(&self, bytes: &[u8]) {
        if let Some(((mapping, _), start)) = self.place_of(bytes) {
            release_pages(mapping, start..start + bytes.len());
        }
    }

    /// Returns a name for bytes of a mapped file, which no other bytes on this machine have. It rests on what the kernel
    /// says of the file, and not on a build id, which any file can claim.
    pub(super) fn identity_of(&self, bytes: &[u8]) -> Option<String> {
        let ((_, file), start) = self.place_of(bytes)?;
        let changed = i128::from(file.ctime()) * 1_000_000_000 + i128::from(file.ctime_nsec());
        Some(format!("{:x}-{:x}-{:x}-{changed:x}-{start:x}", file.dev(), file.ino(), file.len()))
    }

    pub(super) fn keep(&self, bytes: Vec<u8>) -> &[u8] {
        &self.owned[self.owned.push(bytes)]
    }

    pub(super) fn unpack(&self, packed: &[u8]) -> Option<&[u8]> {
        let mut bytes = Vec::new();
        Input::decoding(io::Cursor::new(packed.to_vec())).ok()?.take(MAX_UNPACKED).read_to_end(&mut bytes).ok()?;
        Some(self.keep(bytes))
    }
}

pub fn open_regular(path: &Path) -> io::Result<File> {
    let check = |metadata: fs::Metadata| match metadata.is_file() {
        true => Ok(()),
        false => Err(io::Error::other("not a regular file")),
    };
    // Opening a device can have side effects, so the path is checked first. The second check catches a file that was
    // swapped in between.
    check(fs::metadata(path)?)?;
    let file = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path)?;
    check(file.metadata()?)?;
    Ok(file)
}

/// A live process that has a mount namespace of its own.
#[derive(Clone)]
pub struct Container {
    pub file_system: FileSystem,
    /// The process's id in its own pid namespace.
    pub pid: Option<u64>,
}

impl Container {
    /// Returns the path of the process's JIT map, if it has written one.
    pub fn jit_map(&self) -> Option<PathBuf> {
        let path = self.file_system.local(Path::new(&format!("/tmp/perf-{}.map", self.pid?)));
        path.exists().then_some(path)
    }
}

pub struct Containers {
    own_namespace: Option<PathBuf>,
    /// The root folder of each mount namespace. Holding it open keeps it readable after the process has ended.
    roots: HashMap<PathBuf, File>,
}

impl Default for Containers {
    fn default() -> Containers {
        Containers { own_namespace: fs::read_link("/proc/self/ns/mnt").ok(), roots: HashMap::default() }
    }
}

impl Containers {
    /// Returns `None` if the process has ended, may not be inspected, or shares this tool's mount namespace.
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

/// Returns a task's id in its own pid namespace, given the text of `/proc/PID/status`.
pub fn innermost_id(status: &[u8]) -> Option<u64> {
    parse_decimal(last_word(status.lines().find(|line| line.starts_with(b"NSpid:"))?).1)
}
