//! A program or library that has been found, with its debug file. Each part is read when it is first needed.

use std::cell::OnceCell;
use std::ops::Range;
use std::path::{Path, PathBuf};

use object::Object;

use super::debug_info::DebugInfo;
use super::elf::Elf;
use super::files::open_regular;
use super::plt;
use super::search::{SymbolSearch, path_of};
use super::symbols::SymbolTable;

pub struct Program<'s> {
    pub elf: Elf<'s>,
    /// With the path that it has on this machine.
    debug_file: Option<(Elf<'s>, PathBuf)>,
    search: &'s SymbolSearch,
    segments: Vec<(Range<u64>, u64)>,
    stub_sections: Vec<Range<u64>>,
    symbols: OnceCell<SymbolTable<'s>>,
    stubs: OnceCell<SymbolTable<'s>>,
    debug_info: OnceCell<Option<DebugInfo<'s>>>,
}

impl<'s> Program<'s> {
    /// `path` is the one in the recording.
    pub fn new(elf: Elf<'s>, path: &Path, search: &'s SymbolSearch) -> Program<'s> {
        Program {
            debug_file: if elf.has_section(".debug_info") { None } else { find_debug_file(&elf, path, search) },
            search,
            segments: elf.segments(),
            stub_sections: plt::SECTIONS.iter().filter_map(|name| elf.section_addresses(name)).collect(),
            symbols: OnceCell::new(),
            stubs: OnceCell::new(),
            debug_info: OnceCell::new(),
            elf,
        }
    }

    /// The address that the code at this offset of the file was linked for.
    #[inline]
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let (part, address) = self.segments.iter().find(|(part, _)| part.contains(&offset))?;
        address.checked_add(offset - part.start)
    }

    pub fn lowest_address(&self) -> u64 {
        self.segments.iter().map(|&(_, address)| address).min().unwrap_or(0)
    }

    /// The file with its DWARF, if it has any.
    pub fn debug_elf(&self) -> &Elf<'s> {
        self.debug_file.as_ref().map_or(&self.elf, |(elf, _)| elf)
    }

    pub fn is_stripped(&self) -> bool {
        !self.elf.has_symbol_table() && !self.debug_elf().has_symbol_table()
    }

    pub fn symbol(&self, address: u64) -> Option<&'s [u8]> {
        let symbols = self.symbols.get_or_init(|| self.read_symbols());
        let is_stub = self.stub_sections.iter().any(|section| section.contains(&address));
        let stub = is_stub.then(|| self.stubs.get_or_init(|| plt::stubs(&self.elf, symbols)).find(address));
        stub.flatten().or_else(|| symbols.find(address))
    }

    fn read_symbols(&self) -> SymbolTable<'s> {
        if let Some(elf) = [self.debug_elf(), &self.elf].into_iter().find(|elf| elf.has_symbol_table()) {
            return SymbolTable::new(elf.symbols().collect());
        }
        // MiniDebugInfo has the symbols that are not exported.
        let store = self.elf.store;
        let mini = self.elf.section(".gnu_debugdata").and_then(|packed| Elf::parse(store.unpack(packed)?, store));
        SymbolTable::new(self.elf.exported_symbols().chain(mini.iter().flat_map(Elf::symbols)).collect())
    }

    pub fn has_debug_info(&self) -> bool {
        // A kernel module's is of no use until it has been relocated.
        self.debug_elf().has_section(".debug_info") && !self.elf.is_kernel_module()
    }

    /// `None` if it is damaged.
    pub fn debug_info(&self) -> Option<&DebugInfo<'s>> {
        self.debug_info.get_or_init(|| DebugInfo::read(self.debug_elf(), self.find_shared_file().as_ref())).as_ref()
    }

    fn find_shared_file(&self) -> Option<Elf<'s>> {
        let (link, build_id) = self.debug_elf().file.gnu_debugaltlink().ok()??;
        let linked = match &self.debug_file {
            Some((_, path)) if path_of(link).is_relative() => path.canonicalize().ok()?.with_file_name(path_of(link)),
            _ => self.search.local(path_of(link)),
        };
        let places = [linked].into_iter().chain(self.search.debug_files_by_id(build_id));
        places.filter_map(|path| open_beside(&self.elf, &path)).find(|shared| shared.build_id() == build_id)
    }
}

fn open_beside<'s>(elf: &Elf<'s>, path: &Path) -> Option<Elf<'s>> {
    Elf::parse(elf.store.map(&open_regular(path).ok()?).ok()?, elf.store)
}

fn find_debug_file<'s>(elf: &Elf<'s>, path: &Path, search: &SymbolSearch) -> Option<(Elf<'s>, PathBuf)> {
    let link = elf.file.gnu_debuglink().ok().flatten();
    let belongs = |debug: &Elf<'_>| match elf.build_id() {
        [] => link.is_some_and(|(_, expected)| checksum(debug.bytes) == expected),
        build_id => debug.build_id() == build_id,
    };
    let by_link = link.map(|(name, _)| search.debug_files_by_link(path, path_of(name)));
    let places = search.debug_files_by_id(elf.build_id()).into_iter().chain(by_link.unwrap_or_default());
    places
        .filter_map(|path| Some((open_beside(elf, &path)?, path)))
        .find(|(debug, _)| (debug.has_symbol_table() || debug.has_section(".debug_info")) && belongs(debug))
}

fn checksum(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}
