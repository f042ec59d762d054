//! Where programs and their debug files are looked for.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::io::{Error, Result};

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
