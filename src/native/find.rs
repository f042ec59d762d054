//! Finding the file that a module ran from, and no other build of it.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ahash::HashMap;
use bstr::ByteSlice;

use super::elf::Elf;
use super::files::{Store, open_regular};
use super::kernel::{RecordedKernel, own_vdso};
use super::module::{MissingSymbols, Module, ModuleKind};
use super::program::Program;
use super::search::{SymbolSearch, path_of};
use crate::symbol::DELETED;
use crate::symbol::basename;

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
