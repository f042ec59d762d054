//! What is needed of one ELF file.

use std::borrow::Cow;
use std::ops::Range;

use object::{Object, ObjectKind, ObjectSection, ObjectSegment, ObjectSymbol, SectionKind, SymbolKind};

use super::files::Store;
use super::symbols::{Binding, Symbol};

pub struct Elf<'s> {
    pub file: object::File<'s>,
    pub bytes: &'s [u8],
    pub store: &'s Store,
}

impl<'s> Elf<'s> {
    pub fn parse(bytes: &'s [u8], store: &'s Store) -> Option<Elf<'s>> {
        Some(Elf { file: object::File::parse(bytes).ok()?, bytes, store })
    }

    /// Empty if it has none.
    pub fn build_id(&self) -> &'s [u8] {
        self.file.build_id().ok().flatten().unwrap_or_default()
    }

    /// A section's contents, unpacked. `None` if it is missing, empty or damaged.
    pub fn section(&self, name: &str) -> Option<&'s [u8]> {
        let bytes = match self.file.section_by_name(name)?.uncompressed_data().ok()? {
            Cow::Borrowed(bytes) => bytes,
            Cow::Owned(bytes) => self.store.keep(bytes),
        };
        (!bytes.is_empty()).then_some(bytes)
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.file.section_by_name(name).and_then(|section| section.file_range()).is_some_and(|(_, size)| size > 0)
    }

    pub fn section_addresses(&self, name: &str) -> Option<Range<u64>> {
        let section = self.file.section_by_name(name)?;
        Some(section.address()..section.address().checked_add(section.size())?)
    }

    /// Each loaded part of the file, with the address that it was linked for.
    pub fn segments(&self) -> Vec<(Range<u64>, u64)> {
        if self.is_kernel_module() {
            // It is loaded section by section, and its mapping starts with the first code.
            let mut code = self.file.sections().filter(|section| section.kind() == SectionKind::Text);
            let text = code.find(|section| section.size() > 0).filter(|section| section.name() == Ok(".text"));
            return Vec::from_iter(text.map(|text| (0..text.size(), 0)));
        }
        let part = |(offset, size): (u64, u64)| offset..offset.saturating_add(size);
        self.file.segments().map(|segment| (part(segment.file_range()), segment.address())).collect()
    }

    pub fn is_kernel_module(&self) -> bool {
        self.file.kind() == ObjectKind::Relocatable
    }

    pub fn has_symbol_table(&self) -> bool {
        self.file.symbols().next().is_some()
    }

    /// The symbols of code in the full table.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'s>> {
        self.file.symbols().filter_map(|symbol| self.code_symbol(&symbol))
    }

    pub fn exported_symbols(&self) -> impl Iterator<Item = Symbol<'s>> {
        self.file.dynamic_symbols().filter_map(|symbol| self.code_symbol(&symbol))
    }

    fn code_symbol(&self, symbol: &object::Symbol<'s, '_>) -> Option<Symbol<'s>> {
        let kind = symbol.kind();
        if !matches!(kind, SymbolKind::Text | SymbolKind::Label | SymbolKind::Unknown) {
            return None;
        }
        let section = self.file.section_by_index(symbol.section_index()?).ok()?;
        // Arm's `$x` and `$d` only tell code from data.
        let name = symbol.name_bytes().ok().filter(|name| !matches!(name, [] | [b'$', _] | [b'$', _, b'.', ..]))?;
        if self.is_kernel_module() && section.name() != Ok(".text") {
            return None;
        }
        // In 32-bit Arm, the lowest bit marks Thumb code.
        let is_thumb = kind == SymbolKind::Text && self.file.architecture() == object::Architecture::Arm;
        let (start, has_size) = (symbol.address() & !u64::from(is_thumb), symbol.size() > 0);
        let end =
            if has_size { start.checked_add(symbol.size()) } else { section.address().checked_add(section.size()) };
        let binding = match (symbol.is_weak(), symbol.is_global()) {
            (true, _) => Binding::Weak,
            (_, true) => Binding::Global,
            _ => Binding::Local,
        };
        Some(Symbol { start, end: end?, has_size, binding, name })
    }
}
