//! Finding the file that a module ran from, and no other build of it.
//!
//! Where programs and their debug files are looked for.
//!
//! Opening the files that a recording names. It may name anything, so only regular files are read.
//!
//! The files of a process that is still alive in a mount namespace of its own.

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

/// What an input says of where it was made.
#[derive(Default)]
pub struct Provenance {
    /// By path.
    pub build_ids: HashMap<Vec<u8>, Vec<u8>>,
    pub kernel: RecordedKernel,
    /// When it was last written, if it is a file.
    pub written: Option<SystemTime>,
}

impl Provenance {
    /// Empty if the input gives none for the module.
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

/// Whether a file is the one that ran.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Identity {
    Same,
    /// It is the very file that was mapped, with a later time, and nothing tells whether its bytes have changed.
    Touched,
}

impl<'s> Finder<'_, 's> {
    /// It is looked for at its own path, and then in perf's cache. What went wrong at the first is the reason.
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
        // Another file may have the path now, or have it on the host, and only a build id can tell.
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
            // A copy is always newer, so its time says nothing.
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

/// With no id to go by, a file that is newer than the recording is another build. But `go build` touches a program
/// that is up to date, and before Go 1.24 such a program has no id that a recording could keep.
fn identity_by_time(elf: &Elf<'_>, file: &Metadata, module: &Module, recorded: SystemTime) -> Option<Identity> {
    if file.modified().ok()? <= recorded {
        return Some(Identity::Same);
    }
    // A new file may get the inode of the one that it replaces, and is then born later.
    let is_mapped_file = module.inode == Some(file.ino()) && file.created().is_ok_and(|born| born <= recorded);
    (is_mapped_file && elf.build_id().is_empty()).then_some(Identity::Touched)
}

/// perf keeps 20 bytes of an id, and older versions pad a shorter one with zeros.
fn is_build(elf: &Elf<'_>, recorded: &[u8]) -> bool {
    let own = elf.build_id();
    let is_padding = |rest: &[u8]| rest.iter().all(|&byte| byte == 0);
    recorded.is_empty() || recorded == own || recorded.strip_prefix(&own[..own.len().min(20)]).is_some_and(is_padding)
}

const DEBUG_ROOT: &str = "/usr/lib/debug";

#[derive(Clone, Default)]
pub struct SymbolSearch {
    /// The folder that stands for the recorded machine's root.
    pub symfs: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    /// Where the main program of a core is now.
    pub program: Option<PathBuf>,
}

impl SymbolSearch {
    /// A mistyped path would otherwise only show as missing names.
    pub fn check(&self) -> Result<()> {
        self.symfs.as_deref().map_or(Ok(()), check_folder)?;
        for file in self.kallsyms.iter().chain(&self.program) {
            std::fs::metadata(file).map_err(|error| cannot_open(file, &error))?;
        }
        Ok(())
    }

    /// Where a path of the recorded machine is on this one.
    pub fn local_path(&self, path: &[u8]) -> PathBuf {
        self.file_system().local(path_of(path))
    }

    pub(super) fn file_system(&self) -> FileSystem {
        FileSystem::under(self.symfs.clone())
    }
}

/// The files that a program ran among.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct FileSystem {
    /// `None` for this machine's own.
    root: Option<PathBuf>,
}

impl FileSystem {
    pub fn under(root: Option<PathBuf>) -> FileSystem {
        FileSystem { root }
    }

    /// Where one of its paths is on this machine.
    pub fn local(&self, path: &Path) -> PathBuf {
        match &self.root {
            Some(root) => root.join(path.strip_prefix("/").unwrap_or(path)),
            None => path.to_owned(),
        }
    }

    /// The places of an entry of perf's build-id cache: `elf`, `debug`, `vdso` or `kallsyms`.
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

    /// The places of the debug file of the program at `path`, which may give that file's name as `link`.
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

/// `.build-id/ab/cdef…`.
fn build_id_path(build_id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = build_id.split_first()?;
    let rest = String::from_iter(rest.iter().map(|byte| format!("{byte:02x}")));
    Some(format!(".build-id/{first:02x}/{rest}").into())
}

/// A mistyped folder must not pass for one that has nothing in it.
pub(super) fn check_folder(folder: &Path) -> Result<()> {
    std::fs::metadata(folder.join(".")).map(drop).map_err(|error| cannot_open(folder, &error))
}

fn cannot_open(path: &Path, error: &std::io::Error) -> Error {
    Error::io("cannot open", error).in_file(&path.display().to_string())
}

/// For what must be unpacked in memory: a kernel module, or MiniDebugInfo.
const MAX_UNPACKED: u64 = 1 << 30;

/// Keeps bytes for as long as a recording is read, so that symbols can borrow from them.
#[derive(Default)]
pub struct Store {
    mapped: boxcar::Vec<Mmap>,
    owned: boxcar::Vec<Vec<u8>>,
}

impl Store {
    pub(super) fn map(&self, file: &File) -> io::Result<&[u8]> {
        Ok(&self.mapped[self.mapped.push(map_file(file)?)])
    }

    /// These bytes need not stay in memory, if they are part of a file.
    pub(super) fn release(&self, bytes: &[u8]) {
        if let Some((_, file)) = self.mapped.iter().find(|(_, file)| file.as_ptr_range().contains(&bytes.as_ptr())) {
            let start = bytes.as_ptr().addr() - file.as_ptr().addr();
            release_pages(file, start..start + bytes.len());
        }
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
    // Merely opening a device can have effects. The second check is for a file that was swapped in between.
    check(fs::metadata(path)?)?;
    let file = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path)?;
    check(file.metadata()?)?;
    Ok(file)
}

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
