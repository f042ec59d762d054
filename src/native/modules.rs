//! All the modules that a recording maps. Each is looked for once, when the first address falls in it.

use std::io;
use std::path::Path;
use std::time::SystemTime;

use bstr::ByteSlice;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::debug_info::Function;
use super::elf::Elf;
use super::files::{Store, open_regular};
use super::jit::JitMap;
use super::kernel::{KernelSymbols, RecordedKernel, own_vdso};
use super::program::Program;
use super::search::{SymbolSearch, path_of};
use crate::io::Result;
use crate::io::limits::TABLE_ENTRIES;
use crate::symbol::basename;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct ModuleId(pub(super) u32);

impl ModuleId {
    pub fn index(self) -> usize {
        self.0 as usize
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
    /// Offsets are addresses.
    Kernel,
    /// From its first code, which is at this address.
    KernelModule(u64),
    /// One function, such as a BPF program, whose name the recording gives.
    Function,
    /// Memory that holds no known code.
    Data,
}

/// Why a module's code has no names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lack {
    NotFound,
    Unreadable,
    OtherBuild,
    Stripped,
    JitMap,
    Kallsyms,
}

/// What to find out of an address, beyond its symbol.
#[derive(Clone, Copy)]
pub struct Detail {
    pub inlined: bool,
    pub positions: bool,
}

/// What a recording says of where it was made.
#[derive(Default)]
pub struct Provenance {
    /// By path.
    pub build_ids: HashMap<Vec<u8>, Vec<u8>>,
    pub kernel: RecordedKernel,
    /// When it was last written, if it is a file.
    pub written: Option<SystemTime>,
}

#[derive(PartialEq, Eq, Hash)]
struct Identity {
    kind: ModuleKind,
    path: Vec<u8>,
    /// Empty unless the mapping itself gave it.
    build_id: Vec<u8>,
}

enum Names<'s> {
    NotSought,
    Lacking(Option<Lack>),
    Program(Box<Program<'s>>),
    Jit(JitMap<'s>),
    Kallsyms,
    /// It is one function, and its path is the name.
    Own,
}

pub struct Modules<'s> {
    pub provenance: Provenance,
    search: &'s SymbolSearch,
    store: &'s Store,
    modules: IndexMap<Identity, Names<'s>, RandomState>,
    kernel: Option<Result<KernelSymbols<'s>, Lack>>,
}

impl<'s> Modules<'s> {
    pub fn new(search: &'s SymbolSearch, store: &'s Store) -> Modules<'s> {
        Modules { provenance: Provenance::default(), search, store, modules: IndexMap::default(), kernel: None }
    }

    pub fn add(&mut self, kind: ModuleKind, path: &[u8], build_id: &[u8]) -> Result<ModuleId> {
        TABLE_ENTRIES.check(self.modules.len() + 1)?;
        let entry = self.modules.entry(Identity { kind, path: path.to_vec(), build_id: build_id.to_vec() });
        let id = ModuleId(entry.index() as u32);
        entry.or_insert(Names::NotSought);
        Ok(id)
    }

    fn identity(&self, id: ModuleId) -> &Identity {
        self.modules.get_index(id.index()).expect("ids come from `add`").0
    }

    pub fn path(&self, id: ModuleId) -> &[u8] {
        &self.identity(id).path
    }

    /// Looks for the module, unless that has been done. False if it has no names at all.
    #[inline]
    pub fn seek(&mut self, id: ModuleId) -> Result<bool> {
        if matches!(self.modules[id.index()], Names::NotSought) {
            self.modules[id.index()] = self.find_names(id)?;
        }
        Ok(!matches!(self.modules[id.index()], Names::Lacking(_)))
    }

    /// Why some of a module's code has no name, if anything can be done about it.
    pub fn lack(&self, id: ModuleId) -> Option<Lack> {
        match &self.modules[id.index()] {
            Names::Lacking(lack) => *lack,
            Names::Program(program) if self.identity(id).kind != ModuleKind::Vdso => {
                program.is_stripped().then_some(Lack::Stripped)
            }
            _ => None,
        }
    }

    pub(super) fn program(&mut self, id: ModuleId) -> Result<Option<&Program<'s>>> {
        self.seek(id)?;
        Ok(if let Names::Program(program) = &self.modules[id.index()] { Some(program) } else { None })
    }

    /// The functions at an offset of a module that has been sought, outermost first. There is at least one.
    /// With them comes whether the module's debug information was found to be damaged.
    pub fn functions(&mut self, id: ModuleId, offset: u64, detail: Detail) -> (Vec<Function<'_>>, bool) {
        let Some((identity, names)) = self.modules.get_index_mut(id.index()) else { return (Vec::new(), false) };
        let name = match (names, &self.kernel, identity.kind) {
            (Names::Program(program), ..) => return functions_in(program, offset, detail),
            (Names::Jit(map), ..) => map.find(offset),
            (Names::Kallsyms, Some(Ok(kernel)), ModuleKind::KernelModule(start)) => {
                kernel.module_symbol(&kernel_module_name(&identity.path), start.wrapping_add(offset))
            }
            (Names::Kallsyms, Some(Ok(kernel)), _) => kernel.symbol(offset),
            (Names::Own, ..) => Some(&identity.path[..]),
            _ => None,
        };
        (vec![Function { name: name.unwrap_or_default(), ..Function::default() }], false)
    }

    fn find_names(&mut self, id: ModuleId) -> Result<Names<'s>> {
        let kind = self.identity(id).kind;
        if matches!(kind, ModuleKind::Kernel | ModuleKind::KernelModule(_)) && self.kernel.is_none() {
            self.kernel = Some(KernelSymbols::find(&self.provenance.kernel, self.search, self.store)?);
        }
        let identity = self.identity(id);
        let found = match (kind, &self.kernel) {
            (ModuleKind::Data, _) => Ok(Names::Lacking(None)),
            (ModuleKind::Function, _) => Ok(Names::Own),
            (ModuleKind::Jit, _) => {
                let map = JitMap::open(self.search.local(path_of(&identity.path)), self.store);
                map.map(Names::Jit).map_err(|_| Lack::JitMap)
            }
            (ModuleKind::Kernel, Some(Ok(_))) => Ok(Names::Kallsyms),
            (ModuleKind::Kernel, _) => Err(Lack::Kallsyms),
            (ModuleKind::KernelModule(start), Some(Ok(kernel)))
                if kernel.has_module_at(&kernel_module_name(&identity.path), start) =>
            {
                Ok(Names::Kallsyms)
            }
            (ModuleKind::KernelModule(_), _) => self.find_program(identity).map_err(|_| Lack::Kallsyms),
            (ModuleKind::File | ModuleKind::DeletedFile | ModuleKind::Vdso, _) => self.find_program(identity),
        };
        Ok(found.unwrap_or_else(|lack| Names::Lacking(Some(lack))))
    }

    /// It is looked for at its own path, and then in perf's cache. What went wrong at the first is the reason.
    fn find_program(&self, identity: &Identity) -> Result<Names<'s>, Lack> {
        let build_id = match &identity.build_id[..] {
            [] => self.provenance.build_ids.get(&identity.path).map_or(&[][..], Vec::as_slice),
            own => own,
        };
        let (path, is_vdso) = (path_of(&identity.path), identity.kind == ModuleKind::Vdso);
        let own = match identity.kind {
            ModuleKind::Vdso => self.running_vdso(build_id),
            ModuleKind::DeletedFile if build_id.is_empty() => Err(Lack::NotFound),
            _ => self.open_elf(&self.search.local(path), build_id),
        };
        let elf = own.or_else(|lack| {
            let cached = self.search.cached(build_id, if is_vdso { "vdso" } else { "elf" });
            cached.iter().find_map(|path| self.open_elf(path, build_id).ok()).ok_or(lack)
        })?;
        Ok(Names::Program(Box::new(Program::new(elf, path, self.search))))
    }

    fn open_elf(&self, path: &Path, build_id: &[u8]) -> Result<Elf<'s>, Lack> {
        let lack = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => Lack::NotFound,
            _ => Lack::Unreadable,
        };
        let file = open_regular(path).map_err(lack)?;
        let mut bytes = self.store.map(&file).map_err(lack)?;
        if basename(path.as_os_str().as_encoded_bytes()).contains_str(".ko.") {
            bytes = self.store.unpack(bytes).ok_or(Lack::Unreadable)?;
        }
        let elf = Elf::parse(bytes, self.store).ok_or(Lack::Unreadable)?;
        let is_same = match (build_id, self.provenance.written) {
            // With no id to go by, a file that is newer than the recording is another build. A copy is always newer.
            ([], Some(recorded)) if self.search.symfs.is_none() => {
                file.metadata().and_then(|metadata| metadata.modified()).map_err(lack)? <= recorded
            }
            _ => is_build(&elf, build_id),
        };
        if is_same { Ok(elf) } else { Err(Lack::OtherBuild) }
    }

    fn running_vdso(&self, build_id: &[u8]) -> Result<Elf<'s>, Lack> {
        let can_tell = self.search.symfs.is_none() && (!build_id.is_empty() || self.provenance.kernel.is_running());
        let image = can_tell.then(own_vdso).flatten().map(|image| self.store.keep(image));
        image
            .and_then(|image| Elf::parse(image, self.store))
            .filter(|elf| is_build(elf, build_id))
            .ok_or(Lack::NotFound)
    }
}

/// perf keeps 20 bytes of an id, and older versions pad a shorter one with zeros.
fn is_build(elf: &Elf<'_>, recorded: &[u8]) -> bool {
    let own = &elf.build_id()[..elf.build_id().len().min(20)];
    let is_padding = |rest: &[u8]| rest.iter().all(|&byte| byte == 0);
    recorded.is_empty() || recorded.strip_prefix(own).is_some_and(is_padding)
}

/// `nf_tables`, of `/lib/modules/…/nf-tables.ko.xz` or of `[nf_tables]`.
fn kernel_module_name(path: &[u8]) -> Vec<u8> {
    let name = basename(path).split_str(".ko").next().unwrap_or(path);
    name.trim_with(|mark| mark == '[' || mark == ']').replace("-", "_")
}

fn functions_in<'a>(program: &'a Program<'_>, offset: u64, detail: Detail) -> (Vec<Function<'a>>, bool) {
    let Some(address) = program.address_of(offset) else { return (vec![Function::default()], false) };
    let mut found = Some(Vec::new());
    if (detail.inlined || detail.positions) && program.has_debug_info() {
        found = program.debug_info().and_then(|info| info.functions(address).ok());
    }
    let (is_damaged, mut functions) = (found.is_none(), found.unwrap_or_default());
    if !detail.inlined || functions.is_empty() {
        // The position is then that of the very instruction, as in `perf script -F +srcline`.
        functions = vec![Function { name: b"", ..functions.last().copied().unwrap_or_default() }];
    }
    functions[0].name = program.symbol(address).unwrap_or(functions[0].name);
    (functions, is_damaged)
}
