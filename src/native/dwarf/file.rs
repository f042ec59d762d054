//! Access to the compilation units of one DWARF file. A unit is read when an address or a reference first leads to it.
//!
//! The unit may be in a compressed section, which can only be decompressed from its start. That is done as far as the
//! last unit requested, into a spool, so that only the units in use take memory.
//!
//! With split DWARF, the program keeps only a skeleton of each unit, and the rest is in a `.dwo` file or a `.dwp`
//! package.

use std::collections::hash_map::Entry;
use std::io;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ahash::{HashMap, HashSet};
use gimli::{Dwarf, DwarfPackage, EndianSlice, LittleEndian, SectionId, UnitOffset};
use object::{CompressionFormat, Object, ObjectSection};

use super::unit::Unit;
use crate::io::Spool;
use crate::native::elf::Elf;
use crate::native::find::{FileSystem, Store, path_of};
use crate::native::maps::RangeIndex;

/// The sections that are loaded whole. The large sections are read one unit at a time, and those that describe
/// variables are not needed.
const WHOLE_SECTIONS: [SectionId; 7] = [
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
    info: UnitSection<'s>,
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
            let bytes = WHOLE_SECTIONS.contains(&id).then(|| elf.section(id.name())).flatten();
            Ok::<_, Fault>(Bytes::new(bytes.unwrap_or_default(), LittleEndian))
        })?;
        dwarf.sup = shared.map(|shared| shared.dwarf.clone());
        let info = UnitSection::of(elf, ".debug_info")?;
        Ok(DebugFile { dwarf: Arc::new(dwarf), info, units: HashMap::default(), starts: vec![0], unlisted: None })
    }

    pub fn unit(&mut self, start: usize) -> Result<Arc<Unit<'s>>, Fault> {
        match self.units.entry(start) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(vacancy) => {
                let unit = self.info.unit(start).and_then(|bytes| Unit::parse(self.dwarf.clone(), bytes));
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
            self.starts.push(self.info.end_of_unit(start)?);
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
            let unit = self.info.unit(start).and_then(|bytes| Unit::parse(self.dwarf.clone(), bytes));
            let of_unit = unit.and_then(|unit| unit.ranges()).unwrap_or_default();
            ranges.extend(of_unit.into_iter().map(|range| (range, start)));
        }
        Ok(RangeIndex::of_code(ranges))
    }
}

const CHUNK_SIZE: usize = 128 << 10;
const RELEASE_STEP: usize = 4 << 20;
/// In 64-bit DWARF, this value takes the place of a unit's length, and the real length follows it.
const LONG_LENGTH: u32 = u32::MAX;

/// A section that is a sequence of units, such as `.debug_info` or `.debug_line`.
pub enum UnitSection<'s> {
    Plain(&'s [u8]),
    Packed { rest: BufReader<Box<dyn Read + Send + 's>>, unpacked: Spool, length: usize, store: &'s Store },
}

impl<'s> UnitSection<'s> {
    /// A missing section is treated as empty.
    pub fn of(elf: &Elf<'s>, name: &str) -> Result<UnitSection<'s>, Fault> {
        let Some(section) = elf.file.section_by_name(name) else { return Ok(UnitSection::Plain(&[])) };
        let contents = section.compressed_data().map_err(|_| Fault::Damaged)?;
        let packed = ReadOnce { bytes: contents.data, consumed: 0, store: elf.store };
        let decoder: Box<dyn Read + Send> = match contents.format {
            CompressionFormat::None => return Ok(UnitSection::Plain(contents.data)),
            CompressionFormat::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(packed)),
            CompressionFormat::Zstandard => Box::new(zstd::Decoder::with_buffer(packed).map_err(|_| Fault::Damaged)?),
            _ => return Err(Fault::Damaged),
        };
        Ok(UnitSection::Packed {
            rest: BufReader::with_capacity(CHUNK_SIZE, decoder),
            unpacked: Spool::default(),
            length: contents.uncompressed_size as usize,
            store: elf.store,
        })
    }

    pub fn len(&self) -> usize {
        match self {
            UnitSection::Plain(bytes) => bytes.len(),
            UnitSection::Packed { length, .. } => *length,
        }
    }

    /// Returns the end offset of the unit that begins at `start`.
    pub fn end_of_unit(&mut self, start: usize) -> Result<usize, Fault> {
        let (length_size, length) = match u32::from_le_bytes(self.array(start)?) {
            LONG_LENGTH => (12, u64::from_le_bytes(self.array(start + 4)?) as usize),
            length => (4, length as usize),
        };
        (start + length_size).checked_add(length).filter(|&end| end <= self.len()).ok_or(Fault::Damaged)
    }

    pub fn unit(&mut self, start: usize) -> Result<&'s [u8], Fault> {
        let end = self.end_of_unit(start)?;
        self.unpack_to(end)?;
        match self {
            UnitSection::Plain(bytes) => Ok(&bytes[start..end]),
            UnitSection::Packed { unpacked, store, .. } => {
                let mut bytes = vec![0; end - start];
                unpacked.read_at(start as u64, &mut bytes).map_err(|_| Fault::NoRoom)?;
                Ok(store.keep(bytes))
            }
        }
    }

    fn array<const N: usize>(&mut self, start: usize) -> Result<[u8; N], Fault> {
        let end = start.checked_add(N).filter(|&end| end <= self.len()).ok_or(Fault::Damaged)?;
        self.unpack_to(end)?;
        let mut array = [0; N];
        match self {
            UnitSection::Plain(bytes) => array.copy_from_slice(&bytes[start..end]),
            UnitSection::Packed { unpacked, .. } => {
                unpacked.read_at(start as u64, &mut array).map_err(|_| Fault::NoRoom)?;
            }
        }
        Ok(array)
    }

    fn unpack_to(&mut self, end: usize) -> Result<(), Fault> {
        let UnitSection::Packed { rest, unpacked, .. } = self else { return Ok(()) };
        while unpacked.len() < end as u64 {
            let chunk = rest.fill_buf().ok().filter(|chunk| !chunk.is_empty()).ok_or(Fault::Damaged)?;
            unpacked.append(chunk).map_err(|_| Fault::NoRoom)?;
            let count = chunk.len();
            rest.consume(count);
        }
        Ok(())
    }
}

/// A reader over part of a mapped file, which releases the pages that it has passed.
struct ReadOnce<'s> {
    bytes: &'s [u8],
    consumed: usize,
    store: &'s Store,
}

impl Read for ReadOnce<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for ReadOnce<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(&self.bytes[self.consumed..])
    }

    fn consume(&mut self, count: usize) {
        self.consumed += count;
        if self.consumed >= RELEASE_STEP {
            let (done, rest) = self.bytes.split_at(self.consumed);
            self.store.release(done);
            self.bytes = rest;
            self.consumed = 0;
        }
    }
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
