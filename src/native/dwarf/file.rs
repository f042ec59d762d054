//! Access to the compilation units of one DWARF file. A unit is read when an address or a reference first leads to it.
//!
//! With split DWARF, the program keeps only a skeleton of each unit, and the rest is in a `.dwo` file or a `.dwp`
//! package.

use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ahash::{HashMap, HashSet};
use gimli::{Dwarf, DwarfPackage, EndianSlice, LittleEndian, Reader, SectionId, UnitOffset};

use super::unit::Unit;
use super::unpack::debug_section;
use crate::native::elf::Elf;
use crate::native::find::{FileSystem, Store, path_of};
use crate::native::maps::RangeIndex;

/// The sections that all units share. Those that describe variables are not needed.
const SHARED_SECTIONS: [SectionId; 7] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

/// One file with DWARF. Its units are identified by their offsets in `.debug_info`.
pub struct DebugFile<'s> {
    pub dwarf: Arc<Dwarf<Bytes<'s>>>,
    info: &'s [u8],
    units: HashMap<usize, Result<Arc<Unit<'s>>, Fault>>,
    /// The offsets of the units that have been located so far, followed by the offset of the next unit.
    starts: Vec<usize>,
    /// An index of the units that `.debug_aranges` omits, which includes all units from clang and Go.
    unlisted: Option<RangeIndex<usize>>,
}

/// The address ranges of the units that `.debug_aranges` lists.
#[derive(Default)]
pub struct ListedUnits {
    pub index: RangeIndex<usize>,
    starts: HashSet<usize>,
}

impl ListedUnits {
    pub fn read(elf: &Elf<'_>) -> ListedUnits {
        let section = gimli::DebugAranges::new(elf.section(".debug_aranges").unwrap_or_default(), LittleEndian);
        let mut headers = section.headers();
        let mut ranges = Vec::new();
        let mut starts = HashSet::default();
        while let Ok(Some(header)) = headers.next() {
            let start = header.debug_info_offset().0;
            starts.insert(start);
            let mut entries = header.entries();
            while let Ok(Some(entry)) = entries.next() {
                ranges.push((entry.range().begin..entry.range().end, start));
            }
        }
        ListedUnits { index: RangeIndex::of_code(ranges), starts }
    }
}

impl<'s> DebugFile<'s> {
    /// `shared` is the supplementary file, into which `dwz` moves the entries that several programs have in common.
    pub fn read(elf: &Elf<'s>, shared: Option<&DebugFile<'s>>) -> Result<DebugFile<'s>, Fault> {
        let mut dwarf = Dwarf::load(|id| {
            let bytes = SHARED_SECTIONS.contains(&id).then(|| debug_section(elf, id.name())).transpose()?;
            Ok::<_, Fault>(Bytes::new(bytes.unwrap_or_default(), LittleEndian))
        })?;
        dwarf.sup = shared.map(|shared| shared.dwarf.clone());
        let info = debug_section(elf, ".debug_info")?;
        Ok(DebugFile { dwarf: Arc::new(dwarf), info, units: HashMap::default(), starts: vec![0], unlisted: None })
    }

    pub fn unit(&mut self, start: usize) -> Result<Arc<Unit<'s>>, Fault> {
        match self.units.entry(start) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(vacancy) => {
                let unit = unit_at(self.info, start).and_then(|bytes| Unit::parse(self.dwarf.clone(), bytes));
                vacancy.insert(unit.map(Arc::new)).clone()
            }
        }
    }

    /// Returns the unit that contains an offset of `.debug_info`, and the offset within that unit.
    pub fn entry(&mut self, offset: usize) -> Result<(Arc<Unit<'s>>, UnitOffset), Fault> {
        self.count_units_to(offset)?;
        let start = self.starts[self.starts.partition_point(|&start| start <= offset) - 1];
        Ok((self.unit(start)?, UnitOffset(offset - start)))
    }

    /// Returns the offset of every unit.
    pub fn unit_starts(&mut self) -> Result<Vec<usize>, Fault> {
        self.count_units_to(usize::MAX)?;
        Ok(self.starts.iter().copied().filter(|&start| start < self.info.len()).collect())
    }

    fn count_units_to(&mut self, offset: usize) -> Result<(), Fault> {
        while let Some(&start) = self.starts.last().filter(|&&start| start <= offset && start < self.info.len()) {
            self.starts.push(start + unit_at(self.info, start)?.len());
        }
        Ok(())
    }

    pub fn unlisted_unit_at(&mut self, address: u64, listed: &ListedUnits) -> Result<Option<usize>, Fault> {
        if self.unlisted.is_none() {
            self.unlisted = Some(RangeIndex::default());
            self.unlisted = Some(self.index_unlisted(listed)?);
        }
        Ok(self.unlisted.as_ref().and_then(|index| index.find(address)))
    }

    fn index_unlisted(&mut self, listed: &ListedUnits) -> Result<RangeIndex<usize>, Fault> {
        self.count_units_to(usize::MAX)?;
        let mut ranges = Vec::new();
        for &start in self.starts.iter().filter(|start| !listed.starts.contains(start)) {
            // A damaged unit is left out, so that the other units can still be used.
            let unit = unit_at(self.info, start).and_then(|bytes| Unit::parse(self.dwarf.clone(), bytes));
            let of_unit = unit.and_then(|unit| unit.ranges()).unwrap_or_default();
            ranges.extend(of_unit.into_iter().map(|range| (range, start)));
        }
        Ok(RangeIndex::of_code(ranges))
    }
}

/// Returns the unit that begins at `start`, in a section that is a sequence of units, such as `.debug_info`.
pub fn unit_at(section: &[u8], start: usize) -> Result<&[u8], Fault> {
    let rest = section.get(start..).ok_or(Fault::Damaged)?;
    let mut header = Bytes::new(rest, LittleEndian);
    let (length, format) = header.read_initial_length()?;
    length.checked_add(format.initial_length_size().into()).and_then(|end| rest.get(..end)).ok_or(Fault::Damaged)
}

pub type Bytes<'s> = EndianSlice<'s, LittleEndian>;

/// The reason why some lines or inlined functions are missing.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Fault {
    Damaged,
    NoSplitFile,
    /// No temporary file could be written to hold the decompressed section.
    NoRoom,
}

impl From<gimli::Error> for Fault {
    fn from(_: gimli::Error) -> Fault {
        Fault::Damaged
    }
}

/// Finds the split DWARF files of one program.
pub struct SplitFiles<'s> {
    package: Option<DwarfPackage<Bytes<'s>>>,
    /// The local folder that holds the program.
    folder: PathBuf,
    file_system: FileSystem,
    store: &'s Store,
}

impl<'s> SplitFiles<'s> {
    /// `programs` are the local paths of the program and of its debug file.
    pub fn new(programs: &[&PathBuf], file_system: FileSystem, store: &'s Store) -> SplitFiles<'s> {
        let package = programs.iter().find_map(|path| {
            let elf = Elf::open(&path.with_added_extension("dwp"), store)?;
            DwarfPackage::load(|id| split_section(&elf, id), Bytes::new(&[], LittleEndian)).ok()
        });
        let folder = programs.first().and_then(|path| path.parent()).map(Path::to_owned).unwrap_or_default();
        SplitFiles { package, folder, file_system, store }
    }

    /// Finds the full unit for a skeleton unit. Units of other builds are rejected by their DWO id.
    pub fn unit_of(&self, skeleton: &Unit<'s>) -> Result<Unit<'s>, Fault> {
        let id = skeleton.entries.dwo_id.ok_or(Fault::Damaged)?;
        let packaged = self.package.as_ref().map(|package| package.find_cu(id, &skeleton.dwarf)).transpose()?.flatten();
        let paths = self.paths_of(skeleton)?;
        let in_files = paths.iter().filter_map(|path| {
            let elf = Elf::open(path, self.store)?;
            let mut dwarf = Dwarf::load(|id| split_section(&elf, id)).ok()?;
            dwarf.make_dwo(&skeleton.dwarf);
            Some(dwarf)
        });
        for dwarf in packaged.into_iter().chain(in_files).map(Arc::new) {
            let mut headers = dwarf.units();
            while let Some(header) = headers.next()? {
                let mut unit = Unit::with_header(dwarf.clone(), header)?;
                if unit.entries.dwo_id == Some(id) {
                    unit.entries.copy_relocated_attributes(&skeleton.entries);
                    return Ok(unit);
                }
            }
        }
        Err(Fault::NoSplitFile)
    }

    /// Returns the candidate paths of the `.dwo` file: where the compiler wrote it, and then beside the program.
    fn paths_of(&self, skeleton: &Unit<'s>) -> Result<Vec<PathBuf>, Fault> {
        let Some(name) = skeleton.entries.dwo_name()? else { return Ok(Vec::new()) };
        let name = path_of(skeleton.with_sections().attr_string(name)?.slice());
        let build_folder = path_of(skeleton.entries.comp_dir.map_or(&[], |folder| folder.slice()));
        let file_name = name.file_name().unwrap_or_default();
        Ok(vec![self.file_system.local(&build_folder.join(name)), self.folder.join(name), self.folder.join(file_name)])
    }
}

/// With type units, a `.dwo` file has many sections of the same name. The last one describes the code.
fn split_section<'s>(elf: &Elf<'s>, id: SectionId) -> Result<Bytes<'s>, gimli::Error> {
    let bytes = id.dwo_name().and_then(|name| elf.last_section(name));
    Ok(Bytes::new(bytes.unwrap_or_default(), LittleEndian))
}
