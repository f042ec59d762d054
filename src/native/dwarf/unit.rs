//! One compilation unit, with the sections that its entries refer to.

use std::ops::Range;
use std::sync::Arc;

use gimli::{
    Attribute, AttributeValue, DebugAddrBase, DebugInfo, DebugLocListsBase, DebugRngListsBase, DebugStrOffsetsBase,
    Dwarf, LittleEndian, UnitHeader, UnitRef, UnitType,
};

use super::bytes::{Bytes, Fault};

pub struct Unit<'s> {
    pub dwarf: Arc<Dwarf<Bytes<'s>>>,
    pub entries: gimli::Unit<Bytes<'s>>,
    /// Where its lines are in `.debug_line`.
    pub line_table: Option<usize>,
}

impl<'s> Unit<'s> {
    pub fn parse(dwarf: Arc<Dwarf<Bytes<'s>>>, bytes: &'s [u8]) -> Result<Unit<'s>, Fault> {
        let header = DebugInfo::new(bytes, LittleEndian).units().next()?.ok_or(Fault::Damaged)?;
        Unit::with_header(dwarf, header)
    }

    /// gimli's own constructor also reads `.debug_line`, which may be large, packed, and of no use.
    pub fn with_header(dwarf: Arc<Dwarf<Bytes<'s>>>, header: UnitHeader<Bytes<'s>>) -> Result<Unit<'s>, Fault> {
        let encoding = header.encoding();
        let mut unit = gimli::Unit {
            abbreviations: dwarf.abbreviations(&header)?,
            name: None,
            comp_dir: None,
            low_pc: 0,
            str_offsets_base: DebugStrOffsetsBase::default_for_encoding_and_file(encoding, dwarf.file_type),
            addr_base: DebugAddrBase(0),
            loclists_base: DebugLocListsBase::default_for_encoding_and_file(encoding, dwarf.file_type),
            rnglists_base: DebugRngListsBase::default_for_encoding_and_file(encoding, dwarf.file_type),
            line_program: None,
            dwo_id: match header.type_() {
                UnitType::Skeleton(id) | UnitType::SplitCompilation(id) => Some(id),
                _ => None,
            },
            header,
        };
        let root = unit.entry(header.root_offset())?;
        let mut line_table = None;
        for attribute in root.attrs() {
            match attribute.value() {
                AttributeValue::DebugStrOffsetsBase(base) => unit.str_offsets_base = base,
                AttributeValue::DebugAddrBase(base) => unit.addr_base = base,
                AttributeValue::DebugRngListsBase(base) => unit.rnglists_base = base,
                AttributeValue::DwoId(id) => unit.dwo_id = Some(id),
                AttributeValue::DebugLineRef(offset) => line_table = Some(offset.0),
                _ => {}
            }
        }
        // These may be indexes, which count from the bases.
        unit.name = root.attr_value(gimli::DW_AT_name).and_then(|name| dwarf.attr_string(&unit, name).ok());
        unit.comp_dir = root.attr_value(gimli::DW_AT_comp_dir).and_then(|path| dwarf.attr_string(&unit, path).ok());
        if let Some(address) = root.attr_value(gimli::DW_AT_low_pc) {
            unit.low_pc = dwarf.attr_address(&unit, address)?.unwrap_or(0);
        }
        Ok(Unit { dwarf, entries: unit, line_table })
    }

    pub fn with_sections(&self) -> UnitRef<'_, Bytes<'s>> {
        self.entries.unit_ref(&self.dwarf)
    }

    /// The addresses of all its code.
    pub fn ranges(&self) -> Result<Vec<Range<u64>>, Fault> {
        let mut ranges = Vec::new();
        self.each_range(self.entries.entry(self.entries.header.root_offset())?.attrs(), |range| ranges.push(range))?;
        Ok(ranges)
    }

    /// The addresses of the code of an entry with these attributes.
    pub fn each_range(
        &self,
        attributes: &[Attribute<Bytes<'s>>],
        mut each: impl FnMut(Range<u64>),
    ) -> Result<(), Fault> {
        let unit = self.with_sections();
        let value_of = |name| attributes.iter().find(|attribute| attribute.name() == name).map(Attribute::value);
        if let Some(list) = value_of(gimli::DW_AT_ranges)
            && let Some(mut ranges) = unit.attr_ranges(list)?
        {
            while let Some(range) = ranges.next()? {
                each(range.begin..range.end);
            }
        } else if let Some(low) = value_of(gimli::DW_AT_low_pc)
            && let Some(high) = value_of(gimli::DW_AT_high_pc)
            && let Some(start) = unit.attr_address(low)?
        {
            let end = match high {
                AttributeValue::Udata(size) => start.saturating_add(size),
                address => unit.attr_address(address)?.unwrap_or(start),
            };
            each(start..end);
        }
        Ok(())
    }
}
