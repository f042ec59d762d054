//! A module as an input describes it, before it is looked for.

use std::num::NonZeroU32;
use std::path::PathBuf;

use super::search::FileSystem;
use crate::symbol::DELETED;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModuleId(NonZeroU32);

impl ModuleId {
    pub(super) fn from_index(index: usize) -> ModuleId {
        ModuleId(NonZeroU32::MIN.saturating_add(index as u32))
    }

    #[inline]
    pub(super) fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// What a module is, which also says what its offsets count from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ModuleKind {
    /// A program or a library; from the start of its file.
    File,
    /// One whose file was deleted while it ran, so that another may have its path.
    DeletedFile,
    Vdso,
    /// Code that a JIT compiler made, with the path of its map. Offsets are addresses.
    Jit,
    /// The same, with the path of its jitdump file; from the start of that.
    JitDump,
    /// Offsets are addresses.
    Kernel,
    /// From its first code, which is at this address.
    KernelModule(u64),
    /// One function, such as a BPF program, whose name is the module's path.
    Function,
    /// Memory that holds no known code.
    Data,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Module {
    pub kind: ModuleKind,
    pub path: Vec<u8>,
    /// Where the mapping itself gave it. An empty vector will not do for none: with AVX-512, `memcmp` is very slow on
    /// its dangling pointer, and every mapping is compared.
    pub build_id: Option<Vec<u8>>,
    /// For a module with no build id: the bytes that follow its ELF header, where the input holds them.
    pub after_header: Option<Vec<u8>>,
    pub inode: Option<u64>,
    /// The files of the process, where those are not this machine's.
    pub container: Option<FileSystem>,
    /// Where its file is to be read now, if that is known.
    pub file: Option<PathBuf>,
    /// Its bytes, where the input holds them.
    pub image: Option<Vec<u8>>,
}

impl Module {
    pub fn new(kind: ModuleKind, path: &[u8]) -> Module {
        Module {
            kind,
            path: path.to_vec(),
            build_id: None,
            after_header: None,
            inode: None,
            container: None,
            file: None,
            image: None,
        }
    }

    /// By its path as the kernel gives it. Memory that only seems to be a file holds no known code.
    pub fn of_mapped_file(path: &[u8]) -> Module {
        match path.strip_suffix(DELETED) {
            _ if is_anonymous(path) => Module::new(ModuleKind::Data, path),
            Some(path) => Module::new(ModuleKind::DeletedFile, path),
            None => Module::new(ModuleKind::File, path),
        }
    }
}

/// Why some of a module's code has no name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MissingSymbols {
    NotFound,
    Unreadable,
    OtherBuild,
    Stripped,
    StrippedGo,
    NoJitMap,
    NoKallsyms,
}

/// Whether the path of a mapping is that of memory with no file.
pub fn is_anonymous(path: &[u8]) -> bool {
    const STARTS: [&str; 8] = ["//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "/memfd:", "[anon", "[heap", "[stack"];
    STARTS.iter().any(|start| path.starts_with(start.as_bytes()))
}
