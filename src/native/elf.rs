//! The sections, segments and build id of an ELF file.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;

use object::{Object, ObjectKind, ObjectSection, ObjectSegment, SectionKind};

use super::find::{Store, open_regular};

pub struct Elf<'s> {
    pub file: object::File<'s>,
    pub bytes: &'s [u8],
    pub store: &'s Store,
}

impl<'s> Elf<'s> {
    pub fn parse(bytes: &'s [u8], store: &'s Store) -> Option<Elf<'s>> {
        Some(Elf { file: object::File::parse(bytes).ok()?, bytes, store })
    }

    pub fn open(path: &Path, store: &'s Store) -> Option<Elf<'s>> {
        Elf::parse(store.map(&open_regular(path).ok()?).ok()?, store)
    }

    /// Returns an empty slice if the file has no build id.
    pub fn build_id(&self) -> &'s [u8] {
        self.file.build_id().ok().flatten().unwrap_or_default()
    }

    /// Returns a section's decompressed contents, or `None` if the section is missing, empty or damaged.
    pub fn section(&self, name: &str) -> Option<&'s [u8]> {
        self.contents(&self.file.section_by_name(name)?).filter(|bytes| !bytes.is_empty())
    }

    pub fn last_section(&self, name: &str) -> Option<&'s [u8]> {
        self.contents(&self.file.sections().filter(|section| section.name() == Ok(name)).last()?)
    }

    /// Returns `None` if the section is damaged.
    pub fn contents(&self, section: &object::Section<'s, '_>) -> Option<&'s [u8]> {
        match section.uncompressed_data().ok()? {
            Cow::Borrowed(bytes) => Some(bytes),
            Cow::Owned(bytes) => {
                self.store.release(section.data().ok()?);
                Some(self.store.keep(bytes))
            }
        }
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.file.section_by_name(name).and_then(|section| section.file_range()).is_some_and(|(_, size)| size > 0)
    }

    pub fn section_addresses(&self, name: &str) -> Option<Range<u64>> {
        let section = self.file.section_by_name(name)?;
        Some(section.address()..section.address().checked_add(section.size())?)
    }

    /// Returns the file range of each loaded segment, with its link-time address.
    pub fn segments(&self) -> Vec<(Range<u64>, u64)> {
        if self.is_kernel_module() {
            // A kernel module is loaded section by section, and its mapping starts at its first code section.
            let mut code = self.file.sections().filter(|section| section.kind() == SectionKind::Text);
            let text = code.find(|section| section.size() > 0).filter(|section| section.name() == Ok(".text"));
            return Vec::from_iter(text.map(|text| (0..text.size(), 0)));
        }
        let part = |(offset, size): (u64, u64)| offset..offset.saturating_add(size);
        let segments = self.file.segments().map(|segment| (part(segment.file_range()), segment.address()));
        // In the files that `perf inject --jit` writes, the segment is missing or too short, so the code sections count
        // too.
        let code = self.file.sections().filter(|section| section.kind() == SectionKind::Text);
        segments.chain(code.filter_map(|section| Some((part(section.file_range()?), section.address())))).collect()
    }

    pub fn is_kernel_module(&self) -> bool {
        self.file.kind() == ObjectKind::Relocatable
    }

    pub fn has_symbol_table(&self) -> bool {
        self.file.symbols().next().is_some()
    }
}
