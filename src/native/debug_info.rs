//! Inlined functions and source positions, from DWARF.

use gimli::{Dwarf, EndianSlice, LittleEndian, SectionId};

use super::elf::Elf;

type Bytes<'s> = EndianSlice<'s, LittleEndian>;

/// One of the functions at an address. Empty fields are not known.
#[derive(Clone, Copy, Default)]
pub struct Function<'a> {
    /// As in the symbol table, and so perhaps mangled.
    pub name: &'a [u8],
    pub file: &'a str,
    pub line: Option<u32>,
}

pub struct DebugInfo<'s>(addr2line::Context<Bytes<'s>>);

impl<'s> DebugInfo<'s> {
    /// `shared` is the file into which `dwz` has moved what several programs have in common.
    pub fn read(elf: &Elf<'s>, shared: Option<&Elf<'s>>) -> Option<DebugInfo<'s>> {
        let sections_of = |elf: &Elf<'s>, id: SectionId| {
            // These describe variables, and are large to unpack.
            let is_unused = matches!(id, SectionId::DebugLoc | SectionId::DebugLocLists | SectionId::DebugMacro);
            let bytes = if is_unused { None } else { elf.section(id.name()) };
            Ok::<_, gimli::Error>(Bytes::new(bytes.unwrap_or_default(), LittleEndian))
        };
        let mut dwarf = Dwarf::load(|id| sections_of(elf, id)).ok()?;
        if let Some(shared) = shared {
            dwarf.load_sup(|id| sections_of(shared, id)).ok()?;
        }
        addr2line::Context::from_dwarf(dwarf).ok().map(DebugInfo)
    }

    /// The functions at an address, outermost first: each later one was inlined into the one before it.
    pub fn functions(&self, address: u64) -> gimli::Result<Vec<Function<'_>>> {
        let mut frames = self.0.find_frames(address).skip_all_loads()?;
        let mut functions = Vec::new();
        while let Some(frame) = frames.next()? {
            let name = frame.function.map_or(&[][..], |function| function.name.slice());
            let (file, line) = frame.location.map_or((None, None), |location| (location.file, location.line));
            functions.push(Function { name, file: file.unwrap_or_default(), line });
        }
        functions.reverse();
        Ok(functions)
    }
}
