//! A program or library that has been found, with its debug file. Each part is read when it is first needed.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bstr::ByteSlice;
use object::{Object, ObjectSegment, ObjectSymbol, SymbolKind};

use super::dwarf::{DebugInfo, Detail, Fault, SplitFiles, StructLayouts};
use super::elf::Elf;
use super::find::{FileSystem, path_of};
use super::modules::{MissingSymbols, Module};
use super::plt::Stubs;
use super::symbols::SymbolTable;
use super::{go, plt};
use crate::io::ProgressMeter;
use crate::io::text::printable;
use crate::symbol::{FrameInfo, SourceVersion, basename};

/// The length that is assumed for the code at a program's entry point, which often has no unwind table.
const ENTRY_CODE_SIZE: u64 = 64;

pub struct Program<'s> {
    pub elf: Arc<Elf<'s>>,
    /// The file is newer than the recording, so it is used only if the recording's return addresses fit its code.
    pub is_touched: bool,
    /// The file's modification time.
    modified: Option<SystemTime>,
    /// The file's local path.
    path: PathBuf,
    /// The text of the progress bar while the debug information is read.
    activity: String,
    debug_file: Option<(Arc<Elf<'s>>, PathBuf)>,
    has_debug_info: bool,
    pub is_go: bool,
    /// The file systems to search for debug files, starting with that of the process.
    file_systems: Vec<FileSystem>,
    segments: Vec<(Range<u64>, u64)>,
    stub_sections: Vec<Range<u64>>,
    symbols: Option<SymbolTable<'s>>,
    is_open: bool,
    stubs: Stubs<'s>,
    debug_info: Option<Result<DebugInfo<'s>, Fault>>,
}

impl<'s> Program<'s> {
    pub fn new(elf: Elf<'s>, module: &Module, path: PathBuf, file_systems: Vec<FileSystem>) -> Program<'s> {
        let mut debug_file = None;
        if !elf.has_section(".debug_info") {
            debug_file = file_systems.iter().find_map(|files| find_debug_file(&elf, path_of(&module.path), files));
        }
        let debug_elf = debug_file.as_ref().map_or(&elf, |(debug, _)| debug);
        Program {
            is_touched: false,
            modified: path.metadata().and_then(|file| file.modified()).ok(),
            path,
            activity: format!("reading the debug information of {}", printable(basename(&module.path))),
            // A kernel module's DWARF cannot be used without applying its relocations.
            has_debug_info: debug_elf.has_section(".debug_info") && !elf.is_kernel_module(),
            is_go: go::is_go_program(&elf),
            debug_file,
            file_systems,
            segments: elf.segments(),
            stub_sections: plt::SECTIONS.iter().filter_map(|name| elf.section_addresses(name)).collect(),
            symbols: None,
            is_open: false,
            stubs: Stubs::default(),
            debug_info: None,
            elf: Arc::new(elf),
        }
    }

    /// Converts a file offset into a link-time address.
    #[inline]
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let (part, address) = self.segments.iter().find(|(part, _)| part.contains(&offset))?;
        address.checked_add(offset - part.start)
    }

    pub fn offset_of(&self, address: u64) -> Option<u64> {
        let offset_in = |(part, start): &(Range<u64>, u64)| {
            part.start.checked_add(address.checked_sub(*start)?).filter(|offset| part.contains(offset))
        };
        self.segments.iter().find_map(offset_in)
    }

    pub fn lowest_address(&self) -> u64 {
        self.segments.iter().map(|&(_, address)| address).min().unwrap_or(0)
    }

    /// Returns the bytes of the file from `offset` to the end.
    pub fn code_at(&self, offset: u64) -> &'s [u8] {
        self.elf.bytes.get(offset as usize..).unwrap_or_default()
    }

    pub fn is_stub(&self, offset: u64) -> bool {
        self.address_of(offset).is_some_and(|address| self.stub_sections.iter().any(|stubs| stubs.contains(&address)))
    }

    pub fn is_entry_code(&self, offset: u64) -> bool {
        self.address_of(offset).is_some_and(|address| address.wrapping_sub(self.elf.file.entry()) < ENTRY_CODE_SIZE)
    }

    /// Tells whether a stack that ends at this offset is complete, for programs whose unwind tables do not say so.
    pub fn is_outermost(&mut self, offset: u64) -> Option<bool> {
        if self.is_go { go::is_outermost(self.symbol_at(offset)?) } else { None }
    }

    /// Returns the separate debug file if there is one, and otherwise the program itself.
    pub fn debug_elf(&self) -> &Arc<Elf<'s>> {
        self.debug_file.as_ref().map_or(&self.elf, |(elf, _)| elf)
    }

    pub fn missing_symbols(&self) -> Option<MissingSymbols> {
        if self.elf.has_symbol_table() || self.debug_elf().has_symbol_table() {
            return None;
        }
        Some(if self.is_go { MissingSymbols::StrippedGo } else { MissingSymbols::Stripped })
    }

    /// Returns the first problem that was found in the debug information.
    pub fn debug_fault(&self) -> Option<Fault> {
        self.debug_info.as_ref()?.as_ref().map_or_else(|fault| Some(*fault), |info| info.fault)
    }

    /// Tells whether the program is in use for naming frames. The unwinder may read its symbols before that.
    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// Preloads the symbols and debug information for these offsets.
    pub fn open(&mut self, mut offsets: Vec<u64>, detail: Detail, meter: &ProgressMeter) {
        self.is_open = true;
        self.read_symbols();
        if self.has_debug_info && detail != Detail::default() {
            offsets.sort_unstable();
            offsets.dedup();
            for offset in offsets {
                self.debug_functions(offset, detail, meter);
            }
        }
    }

    /// Returns at least one function for an offset, outermost first.
    pub fn functions(&mut self, offset: u64, detail: Detail, meter: &ProgressMeter) -> Vec<FrameInfo<'s>> {
        self.is_open = true;
        let mut functions = self.debug_functions(offset, detail, meter);
        functions.resize(functions.len().max(1), FrameInfo::default());
        functions[0].name = self.symbol_at(offset).unwrap_or(functions[0].name);
        for function in functions.iter_mut().filter(|function| !function.file.is_empty()) {
            function.version = function.version.or(self.modified.map(SourceVersion::BuiltAt));
        }
        functions
    }

    pub fn symbol_at(&mut self, offset: u64) -> Option<&'s [u8]> {
        self.read_symbols();
        let address = self.address_of(offset)?;
        let is_stub = self.is_stub(offset);
        let symbols = self.symbols.as_mut()?;
        let stub = is_stub.then(|| self.stubs.name(address, &self.elf, symbols));
        stub.flatten().or_else(|| symbols.find(address))
    }

    /// Returns offsets around this one for which `functions` gives the same, where only the symbol table has a say.
    pub fn extent(&mut self, offset: u64, detail: Detail) -> Option<Range<u64>> {
        let address = self.address_of(offset).filter(|_| !self.has_debug_info || detail == Detail::default())?;
        let Range { start, end } = self.symbols.as_mut()?.extent(address)?;
        let offsets = offset.checked_sub(address - start)?..offset.checked_add(end - address)?;
        let is_in_one_segment =
            self.address_of(offsets.start) == Some(start) && self.address_of(offsets.end - 1) == Some(end - 1);
        let has_stubs = self.stub_sections.iter().any(|stubs| stubs.start < end && start < stubs.end);
        (is_in_one_segment && !has_stubs).then_some(offsets)
    }

    /// Returns the start of the function that contains an offset. Assembly labels and the `.cold` parts of functions do
    /// not count, since they are not entered by a call.
    pub fn function_start(&mut self, offset: u64) -> Option<u64> {
        self.read_symbols();
        let address = self.address_of(offset)?;
        let symbol = self.symbols.as_mut()?.symbol_at(address)?;
        self.offset_of(symbol.start).filter(|_| symbol.has_size && !symbol.name.contains_str(".cold"))
    }

    pub fn variable_at(&self, distance: u64) -> Option<(&'s [u8], u64)> {
        let address = self.address_of(0)?.checked_add(distance)?;
        let offset_in = |start: u64, size: u64| address.checked_sub(start).filter(|&offset| offset < size);
        // Most locks are on the heap, and this check spares them the search of the symbols.
        self.elf.file.segments().find_map(|segment| offset_in(segment.address(), segment.size()))?;
        let symbols =
            self.debug_elf().file.symbols().chain(self.elf.file.symbols()).chain(self.elf.file.dynamic_symbols());
        symbols.filter(|symbol| symbol.kind() == SymbolKind::Data).find_map(|symbol| {
            let offset = offset_in(symbol.address(), symbol.size())?;
            Some((symbol.name_bytes().ok()?, offset))
        })
    }

    pub fn symbol_distances<const N: usize>(&self, names: [&str; N], is_exported: bool) -> [Option<u64>; N] {
        let symbols = if is_exported { self.elf.file.dynamic_symbols() } else { self.debug_elf().file.symbols() };
        let mut distances = [None; N];
        for symbol in symbols.filter(|symbol| !symbol.is_undefined()) {
            let name = symbol.name_bytes().unwrap_or_default();
            if let Some(index) = names.iter().position(|wanted| wanted.as_bytes() == name) {
                distances[index] = self.address_of(0).and_then(|start| symbol.address().checked_sub(start));
            }
        }
        distances
    }

    pub fn struct_layouts(&mut self, names: &[&'static str]) -> StructLayouts<'s> {
        let info = self.has_debug_info.then(|| self.read_debug_info().ok()).flatten();
        info.and_then(|mut info| info.struct_layouts(names).ok()).unwrap_or_default()
    }

    fn read_symbols(&mut self) {
        if self.symbols.is_some() {
            return;
        }
        let mut table = SymbolTable::default();
        if let Some(elf) = [self.debug_elf(), &self.elf].into_iter().find(|elf| elf.has_symbol_table()) {
            table.add_full_table(elf);
        } else {
            // MiniDebugInfo, in `.gnu_debugdata`, holds the symbols that are not exported.
            let store = self.elf.store;
            let mini = self.elf.section(".gnu_debugdata").and_then(|packed| Elf::parse(store.unpack(packed)?, store));
            if let Some(mini) = mini {
                table.add_full_table(&Arc::new(mini));
            }
            table.add_list(go::functions(&self.elf));
        }
        table.add_exported(&self.elf);
        self.symbols = Some(table.sorted());
    }

    fn debug_functions(&mut self, offset: u64, detail: Detail, meter: &ProgressMeter) -> Vec<FrameInfo<'s>> {
        let is_wanted = self.has_debug_info && detail != Detail::default() && !self.is_stub(offset);
        let Some(address) = self.address_of(offset).filter(|_| is_wanted) else { return Vec::new() };
        let _activity = meter.begin(&self.activity);
        if self.debug_info.is_none() {
            self.debug_info = Some(self.read_debug_info());
        }
        match &mut self.debug_info {
            Some(Ok(info)) => info.functions(address, detail),
            _ => Vec::new(),
        }
    }

    fn read_debug_info(&self) -> Result<DebugInfo<'s>, Fault> {
        let paths = Vec::from_iter([&self.path].into_iter().chain(self.debug_file.as_ref().map(|(_, path)| path)));
        let split_files = SplitFiles::new(&paths, self.file_systems[0].clone(), self.elf.store);
        DebugInfo::read(self.debug_elf(), self.find_shared_file().as_ref(), split_files)
    }

    /// Finds the supplementary file, into which `dwz` moves the entries that several programs have in common.
    fn find_shared_file(&self) -> Option<Elf<'s>> {
        let (link, build_id) = self.debug_elf().file.gnu_debugaltlink().ok()??;
        let link = path_of(link);
        let mut places = Vec::new();
        if link.is_relative() {
            let own = self.debug_file.as_ref().map_or(&self.path, |(_, path)| path);
            places.extend(own.canonicalize().map(|own| own.with_file_name(link)));
        }
        for files in &self.file_systems {
            places.push(files.local(link));
            places.extend(files.debug_files_by_id(build_id));
        }
        places.iter().filter_map(|path| Elf::open(path, self.elf.store)).find(|shared| shared.build_id() == build_id)
    }
}

fn find_debug_file<'s>(elf: &Elf<'s>, path: &Path, files: &FileSystem) -> Option<(Arc<Elf<'s>>, PathBuf)> {
    let link = elf.file.gnu_debuglink().ok().flatten();
    let belongs = |debug: &Elf<'_>| match (elf.build_id(), link) {
        ([], Some((_, expected))) => checksum(debug.bytes) == expected,
        ([], None) => debug.section_addresses(".text") == elf.section_addresses(".text"),
        (build_id, _) => debug.build_id() == build_id,
    };
    let by_name = files.debug_files_by_name(path, link.map(|(name, _)| path_of(name)));
    let places = files.debug_files_by_id(elf.build_id()).into_iter().chain(by_name);
    places
        .filter_map(|path| Some((Arc::new(Elf::open(&path, elf.store)?), path)))
        .find(|(debug, _)| (debug.has_symbol_table() || debug.has_section(".debug_info")) && belongs(debug))
}

fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}
