//! The units of one file with DWARF. Each is read when an address or a reference first leads to it.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use ahash::{HashMap, HashSet};
use gimli::{Dwarf, LittleEndian, SectionId, UnitOffset};

use super::bytes::{Bytes, Fault};
use super::section::UnitSection;
use super::unit::Unit;
use crate::native::elf::Elf;
use crate::native::spans::RangeIndex;

/// The sections that are needed whole. The large ones are read by the unit, and variables are of no use.
const WHOLE_SECTIONS: [SectionId; 7] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

/// Units go by where they start in `.debug_info`.
pub struct DebugFile<'s> {
    pub dwarf: Arc<Dwarf<Bytes<'s>>>,
    info: UnitSection<'s>,
    units: HashMap<usize, Result<Arc<Unit<'s>>, Fault>>,
    /// Of all the units so far as they have been counted, and of the next.
    starts: Vec<usize>,
    /// The units that `.debug_aranges` does not list, as it lists none of clang's or Go's.
    unlisted: Option<RangeIndex<usize>>,
}

/// Which unit has which code, by `.debug_aranges`.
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
    /// `shared` is the file into which `dwz` has moved what several programs have in common.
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

    /// The entry at an offset of `.debug_info`, with its unit.
    pub fn entry(&mut self, offset: usize) -> Result<(Arc<Unit<'s>>, UnitOffset), Fault> {
        self.count_units_to(offset)?;
        let start = self.starts[self.starts.partition_point(|&start| start <= offset) - 1];
        Ok((self.unit(start)?, UnitOffset(offset - start)))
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
            // A unit that cannot be read does not keep the others from being used.
            let unit = self.info.unit(start).and_then(|bytes| Unit::parse(self.dwarf.clone(), bytes));
            let of_unit = unit.and_then(|unit| unit.ranges()).unwrap_or_default();
            ranges.extend(of_unit.into_iter().map(|range| (range, start)));
        }
        Ok(RangeIndex::of_code(ranges))
    }
}
