//! The modules that an input maps, such as programs, libraries, the kernel and JIT code.
//!
//! A module's symbols are looked for once, when the first address in it is symbolized.

use std::cmp::Reverse;
use std::num::NonZeroU32;
use std::ops::Range;
use std::path::PathBuf;

use ahash::RandomState;
use bstr::ByteSlice;
use indexmap::IndexSet;

use super::dwarf::Detail;
use super::dwarf::StructLayouts;
use super::find::{FileSystem, Finder, Provenance, Store, SymbolSearch, open_regular, path_of};
use super::go_table::GoTable;
use super::jit::{JitDump, JitMap};
use super::kernel::KernelSymbols;
use super::maps::Location;
use super::program::Program;
use super::returns::{Callers, is_another_build};
use crate::io::limits::TABLE_ENTRIES;
use crate::io::{ProgressMeter, Result, map_in_parallel};
use crate::symbol::{DELETED, FrameInfo, basename};

/// The source of a module's symbols.
enum Names<'s> {
    NotSought,
    None(Option<MissingSymbols>),
    Program(Box<Program<'s>>),
    Jit(JitMap<'s>),
    JitDump(JitDump<'s>),
    Kallsyms,
    /// The whole module is one function, with this name.
    Own(&'s [u8]),
}

pub struct Modules<'s> {
    pub provenance: Provenance,
    /// Shows progress while large debug information is read.
    pub meter: ProgressMeter,
    search: &'s SymbolSearch,
    store: &'s Store,
    modules: IndexSet<Module, RandomState>,
    /// Indexed by `ModuleId`.
    names: Vec<Names<'s>>,
    kernel: KernelSymbols<'s>,
}

impl<'s> Modules<'s> {
    pub fn new(search: &'s SymbolSearch, store: &'s Store) -> Result<Modules<'s>> {
        search.check()?;
        Ok(Modules {
            provenance: Provenance::default(),
            meter: ProgressMeter::default(),
            search,
            store,
            modules: IndexSet::default(),
            names: Vec::new(),
            kernel: KernelSymbols::default(),
        })
    }

    pub fn add(&mut self, module: &Module) -> Result<ModuleId> {
        let index = TABLE_ENTRIES.intern(&mut self.modules, module)?;
        self.names.resize_with(self.modules.len(), || Names::NotSought);
        Ok(ModuleId::from_index(index))
    }

    pub fn get(&self, id: ModuleId) -> &Module {
        &self.modules[id.index()]
    }

    /// Tells whether the recorded processes may be running on this machine.
    pub fn is_local(&self) -> bool {
        self.search.symfs.is_none()
    }

    /// Looks for the module's symbols, unless that has already been done. Returns whether it has any.
    pub(super) fn seek(&mut self, id: ModuleId) -> Result<bool> {
        if matches!(self.names[id.index()], Names::NotSought) {
            self.names[id.index()] = self.find_names(id)?;
        }
        Ok(!matches!(self.names[id.index()], Names::None(_)))
    }

    #[inline]
    pub(super) fn program(&mut self, id: ModuleId) -> Option<&mut Program<'s>> {
        if matches!(self.names[id.index()], Names::NotSought) {
            // Only loading kallsyms can fail. The error can be dropped here, because it recurs when a kernel address is
            // symbolized.
            self.seek(id).ok()?;
        }
        if let Names::Program(program) = &mut self.names[id.index()] { Some(program) } else { None }
    }

    pub(super) fn found_program(&self, id: ModuleId) -> Option<&Program<'s>> {
        if let Names::Program(program) = &self.names[id.index()] { Some(program) } else { None }
    }

    /// Returns why some of a module's code has no name, if that is something the user can fix.
    pub(super) fn missing_symbols(&self, id: ModuleId) -> Option<MissingSymbols> {
        match &self.names[id.index()] {
            Names::None(cause) => *cause,
            Names::Program(program) if self.get(id).kind != ModuleKind::Vdso => program.missing_symbols(),
            _ => None,
        }
    }

    pub fn jit_dump(&mut self, id: ModuleId) -> Result<Option<&JitDump<'s>>> {
        self.seek(id)?;
        Ok(if let Names::JitDump(dump) = &self.names[id.index()] { Some(dump) } else { None })
    }

    /// Converts an address relative to the module's load address into a file offset.
    pub fn offset_of_relative(&mut self, id: ModuleId, distance: u64) -> Option<u64> {
        let program = self.program(id)?;
        program.offset_of(program.lowest_address().checked_add(distance)?)
    }

    /// Returns the variable at an address relative to the module's load address, and the offset within that variable.
    pub fn variable_at(&mut self, id: ModuleId, distance: u64) -> Option<(&'s [u8], u64)> {
        self.program(id)?.variable_at(distance)
    }

    /// Looks up several symbols of a module in one pass, and returns their distances from its load address. A program's
    /// full table is large, so it is searched only if `is_exported` is false.
    pub fn symbol_distances<const N: usize>(
        &mut self,
        id: ModuleId,
        names: [&str; N],
        is_exported: bool,
    ) -> [Option<u64>; N] {
        self.program(id).map_or([None; N], |program| program.symbol_distances(names, is_exported))
    }

    /// Returns the function table of a Go program, and `None` for any other module.
    pub fn go_table(&mut self, id: ModuleId) -> Option<GoTable<'s>> {
        GoTable::of(&self.program(id).filter(|program| program.is_go)?.elf)
    }

    /// Returns the members of these structures, as far as the module's DWARF describes them.
    pub fn struct_layouts(&mut self, id: ModuleId, names: &[&'static str]) -> StructLayouts<'s> {
        self.program(id).map_or(StructLayouts::default(), |program| program.struct_layouts(names))
    }

    /// Returns the bytes of a module's file from `offset` to the end.
    pub fn code_at(&mut self, id: ModuleId, offset: u64) -> Option<&'s [u8]> {
        Some(self.program(id)?.code_at(offset))
    }

    /// Stops using each program whose code does not match these return addresses, since it must be another build.
    /// Programs with a recorded build id need no such check, and those that have already given names are skipped.
    pub fn reject_other_builds(&mut self, locations: impl IntoIterator<Item = Location>, callers: Callers) {
        let mut by_module = vec![Vec::new(); self.names.len()];
        for location in locations {
            if let Some(module) = location.module.filter(|_| self.is_unopened_at(location)) {
                by_module[module.index()].push(location.offset);
            }
        }
        for (index, mut offsets) in by_module.into_iter().enumerate() {
            let Names::Program(program) = &mut self.names[index] else { continue };
            if !program.is_open() && self.provenance.build_id(&self.modules[index]).is_empty() {
                offsets.sort_unstable();
                offsets.dedup();
                if is_another_build(program, &offsets, callers) {
                    self.names[index] = Names::None(Some(MissingSymbols::OtherBuild));
                }
            }
        }
    }

    /// Stops using a program whose build id does not start with the bytes of a Breakpad id. A program without a build
    /// id is accepted, because Breakpad then identifies it by a hash of its code.
    pub fn check_start_of_build_id(&mut self, id: ModuleId, start: &[u8; 16]) {
        let build_id = self.program(id).map_or(&[][..], |program| program.elf.build_id());
        if build_id.iter().zip(start).any(|(own, recorded)| own != recorded) {
            self.names[id.index()] = Names::None(Some(MissingSymbols::OtherBuild));
        }
    }

    /// Returns the symbol that covers a location, if its program has been found.
    pub fn symbol_at(&mut self, location: Location) -> Option<&'s [u8]> {
        self.program(location.module?)?.symbol_at(location.instruction_offset())
    }

    /// Tells whether a location is in a program or a kernel that has not been opened for naming yet.
    pub fn is_unopened_at(&mut self, location: Location) -> bool {
        let Some(id) = location.module else { return false };
        let is_new_kernel =
            matches!(self.names[id.index()], Names::NotSought) && self.get(id).kind == ModuleKind::Kernel;
        is_new_kernel || self.program(id).is_some_and(|program| !program.is_open())
    }

    /// Preloads the symbols and debug information for these locations. Each module is read by one thread.
    pub fn open_in_parallel(&mut self, locations: &[Location], detail: Detail, threads: usize) {
        let mut offsets = vec![Vec::new(); self.names.len()];
        for location in locations {
            if let Some(module) = location.module.filter(|_| self.is_unopened_at(*location)) {
                offsets[module.index()].push(location.instruction_offset());
            }
        }
        let mut jobs = Vec::new();
        for (names, offsets) in self.names.iter_mut().zip(offsets) {
            if let Names::Program(program) = names
                && !offsets.is_empty()
            {
                jobs.push((program, offsets));
            }
        }
        jobs.sort_by_key(|(program, _)| Reverse(program.debug_elf().bytes.len()));
        map_in_parallel(jobs, threads, |(program, offsets)| program.open(offsets, detail, &self.meter));
    }

    /// Returns at least one function for a location, outermost first. `seek` must have been called for the module.
    pub(super) fn functions(&mut self, id: ModuleId, location: Location, detail: Detail) -> Vec<FrameInfo<'s>> {
        let offset = location.instruction_offset();
        let module = &self.modules[id.index()];
        let name = match (&mut self.names[id.index()], module.kind) {
            (Names::Program(program), _) => {
                let functions = program.functions(offset, detail, &self.meter);
                // A signal handler returns to the first byte of the trampoline, so there is no call before this
                // address.
                if location.is_return && functions[0].name.is_empty() && program.symbol_at(location.offset).is_some() {
                    return program.functions(location.offset, detail, &self.meter);
                }
                return functions;
            }
            (Names::JitDump(dump), _) => return vec![dump.function_at(offset, detail.positions)],
            (Names::Jit(map), _) => map.find(offset),
            (Names::Kallsyms, ModuleKind::KernelModule(start)) => {
                self.kernel.module_symbol(&kernel_module_name(&module.path), start, offset)
            }
            (Names::Kallsyms, _) => self.kernel.symbol(offset),
            (Names::Own(name), _) => Some(*name),
            _ => None,
        };
        vec![FrameInfo { name: name.unwrap_or_default(), ..FrameInfo::default() }]
    }

    /// Returns the instruction offsets around a location that `functions` gives the same for, where that is known.
    pub(super) fn extent(&mut self, location: Location, detail: Detail) -> Option<Range<u64>> {
        let index = location.module?.index();
        match (&mut self.names[index], self.modules[index].kind) {
            (Names::Program(program), _) => program.extent(location.instruction_offset(), detail),
            (Names::Kallsyms, ModuleKind::Kernel) => self.kernel.extent(location.instruction_offset()),
            _ => None,
        }
    }

    #[cold]
    fn find_names(&mut self, id: ModuleId) -> Result<Names<'s>> {
        let module = &self.modules[id.index()];
        let finder = Finder { provenance: &self.provenance, search: self.search, store: self.store };
        let program = || finder.program(module).map(|program| Names::Program(Box::new(program)));
        let recorded = &self.provenance.kernel;
        let found = match module.kind {
            ModuleKind::Data => Ok(Names::None(None)),
            ModuleKind::Function => Ok(Names::Own(self.store.keep(module.path.clone()))),
            ModuleKind::Jit => {
                let path =
                    module.file.clone().unwrap_or_else(|| self.search.file_system().local(path_of(&module.path)));
                JitMap::open(path, self.store).map(Names::Jit).map_err(|_| MissingSymbols::NoJitMap)
            }
            ModuleKind::JitDump => {
                let files = module.container.iter().cloned().chain([self.search.file_system()]);
                let file = files.filter_map(|files| open_regular(&files.local(path_of(&module.path))).ok()).next();
                Ok(file
                    .and_then(|file| JitDump::parse(self.store.map(&file).ok()?))
                    .map_or(Names::None(None), Names::JitDump))
            }
            ModuleKind::Kernel => match self.kernel.find_kernel(recorded, self.search, self.store)? {
                true => Ok(Names::Kallsyms),
                false => Err(MissingSymbols::NoKallsyms),
            },
            ModuleKind::KernelModule(start) => {
                let name = kernel_module_name(&module.path);
                match self.kernel.find_module(&name, start, recorded, self.search, self.store)? {
                    true => Ok(Names::Kallsyms),
                    false => program().map_err(|_| MissingSymbols::NoKallsyms),
                }
            }
            ModuleKind::File | ModuleKind::DeletedFile | ModuleKind::Vdso => program(),
        };
        Ok(found.unwrap_or_else(|cause| Names::None(Some(cause))))
    }
}

/// Turns `/lib/modules/…/nf-tables.ko.xz` or `[nf_tables]` into `nf_tables`.
fn kernel_module_name(path: &[u8]) -> Vec<u8> {
    let name = basename(path).split_str(".ko").next().unwrap_or(path);
    name.trim_with(|mark| mark == '[' || mark == ']').replace("-", "_")
}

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

/// The kind of a module, which also determines what its offsets are relative to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ModuleKind {
    /// A program or a library. Offsets are file offsets.
    File,
    /// A file that was deleted while it was mapped, so that another file may now have its path.
    DeletedFile,
    Vdso,
    /// JIT code that is described by a perf map, whose path is the module's. Offsets are absolute addresses.
    Jit,
    /// JIT code that is described by a jitdump file, whose path is the module's. Offsets are offsets in that file.
    JitDump,
    /// The kernel. Offsets are absolute addresses.
    Kernel,
    /// A kernel module whose code starts at this address. Offsets are relative to that.
    KernelModule(u64),
    /// One function, such as a BPF program, whose name is the module's path.
    Function,
    /// Memory that holds no known code.
    Data,
}

/// A module as the input describes it, before its file is looked for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Module {
    pub kind: ModuleKind,
    pub path: Vec<u8>,
    /// The build id, if the mapping itself records one. This is not an empty vector when absent, because modules are
    /// compared for every mapping, and with AVX-512 `memcmp` is very slow on an empty vector's dangling pointer.
    pub build_id: Option<Vec<u8>>,
    /// The bytes that follow the ELF header, if the input holds them. They identify a module that has no build id.
    pub after_header: Option<Vec<u8>>,
    pub inode: Option<u64>,
    /// The process's file system, if that differs from this machine's.
    pub container: Option<FileSystem>,
    /// The local path from which the file can be read, if that is known.
    pub file: Option<PathBuf>,
    /// The module's contents, if the input holds them.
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

    /// Classifies a mapping by the path that the kernel reports. Anonymous memory with a path, such as a memfd, counts
    /// as data.
    pub fn of_mapped_file(path: &[u8]) -> Module {
        match path.strip_suffix(DELETED) {
            _ if is_anonymous(path) => Module::new(ModuleKind::Data, path),
            Some(path) => Module::new(ModuleKind::DeletedFile, path),
            None => Module::new(ModuleKind::File, path),
        }
    }
}

/// The reason why some of a module's code has no name.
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

/// Tells whether a mapping's path denotes anonymous memory.
pub fn is_anonymous(path: &[u8]) -> bool {
    const STARTS: [&str; 8] = ["//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "/memfd:", "[anon", "[heap", "[stack"];
    STARTS.iter().any(|start| path.starts_with(start.as_bytes()))
}
