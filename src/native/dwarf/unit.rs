//! One DWARF compilation unit: its root entry, its line table, and its functions with the calls inlined into them.
//!
//! A function's entries are parsed when the first address in that function is looked up.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use ahash::HashMap;
use gimli::{
    Attribute, AttributeValue, DebugAddrBase, DebugInfo, DebugLine, DebugLineOffset, DebugLocListsBase,
    DebugRngListsBase, DebugStrOffsetsBase, Dwarf, LineProgramHeader, LittleEndian, UnitHeader, UnitOffset, UnitRef,
    UnitType,
};

use super::file::{Bytes, Fault};
use crate::native::find::{Store, path_of};
use crate::native::maps::RangeIndex;

pub struct Unit<'s> {
    pub dwarf: Arc<Dwarf<Bytes<'s>>>,
    pub entries: gimli::Unit<Bytes<'s>>,
    /// The offset of the unit's line table in `.debug_line`.
    pub line_table: Option<usize>,
}

impl<'s> Unit<'s> {
    pub fn parse(dwarf: Arc<Dwarf<Bytes<'s>>>, bytes: &'s [u8]) -> Result<Unit<'s>, Fault> {
        let header = DebugInfo::new(bytes, LittleEndian).units().next()?.ok_or(Fault::Damaged)?;
        Unit::with_header(dwarf, header)
    }

    /// Does the work of `gimli::Unit::new` without reading `.debug_line`, which may be large, compressed and not
    /// needed.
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
        // These attributes may be indexes into other sections, so they can only be read once the bases are known.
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

    /// Returns the address ranges of all the code in the unit.
    pub fn ranges(&self) -> Result<Vec<Range<u64>>, Fault> {
        let mut ranges = Vec::new();
        self.each_range(self.entries.entry(self.entries.header.root_offset())?.attrs(), |range| ranges.push(range))?;
        Ok(ranges)
    }

    /// Calls `each` with every address range of the entry that has these attributes.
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

#[derive(Clone, Copy)]
pub struct Row {
    address: u64,
    pub file: u32,
    /// The line is 0 for code that belongs to no source line.
    pub line: u32,
}

pub struct LineTable<'s> {
    header: LineProgramHeader<Bytes<'s>>,
    rows: Vec<Row>,
    /// Maps each sequence of contiguous addresses to its range of `rows`.
    sequences: RangeIndex<(usize, usize)>,
    /// The paths that have been built so far, by file index.
    paths: Vec<Option<&'s [u8]>>,
}

impl<'s> LineTable<'s> {
    pub fn parse(unit: &Unit<'s>, bytes: &'s [u8]) -> Result<LineTable<'s>, Fault> {
        let gimli::Unit { header, comp_dir, name, .. } = unit.entries;
        let section = DebugLine::new(bytes, LittleEndian);
        let mut program = section.program(DebugLineOffset(0), header.address_size(), comp_dir, name)?.rows();
        let mut rows: Vec<Row> = Vec::new();
        let mut sequences = Vec::new();
        let mut first = 0;
        while let Some((_, row)) = program.next_row()? {
            if row.end_sequence() {
                if let Some(start) = rows.get(first) {
                    sequences.push((start.address..row.address(), (first, rows.len())));
                }
                first = rows.len();
                continue;
            }
            // When several rows have the same address, the last one applies.
            if rows.len() > first {
                rows.pop_if(|last| last.address == row.address());
            }
            let line = row.line().map_or(0, |line| line.get() as u32);
            rows.push(Row { address: row.address(), file: row.file_index() as u32, line });
        }
        let header = program.header().clone();
        let paths = vec![None; header.file_names().len() + 1];
        Ok(LineTable { header, rows, sequences: RangeIndex::of_code(sequences), paths })
    }

    pub fn row(&self, address: u64) -> Option<Row> {
        let (start, end) = self.sequences.find(address)?;
        let rows = &self.rows[start..end];
        rows[..rows.partition_point(|row| row.address <= address)].last().copied()
    }

    /// Returns the checksum of a source file, which clang records from DWARF 5 on.
    pub fn md5(&self, index: u64) -> Option<[u8; 16]> {
        // The GNU assembler fills in zeros for the files that were given none.
        self.header.file(index).map(|file| *file.md5()).filter(|&md5| self.header.file_has_md5() && md5 != [0; 16])
    }

    /// Returns the path of a source file, or an empty path if the index names no file.
    pub fn path(&mut self, index: u64, unit: &Unit<'s>, store: &'s Store) -> Result<&'s [u8], Fault> {
        let is_file = index != 0 || self.header.version() >= 5;
        let Some((known, file)) = self.paths.get_mut(index as usize).zip(self.header.file(index)).filter(|_| is_file)
        else {
            return Ok(&[]);
        };
        if let Some(path) = known {
            return Ok(path);
        }
        let mut path = PathBuf::from_iter(unit.entries.comp_dir.map(|folder| path_of(folder.slice())));
        // Directory 0 is the compilation directory, which `path` already starts with.
        let folder = file.directory(&self.header).filter(|_| file.directory_index() != 0);
        for part in folder.into_iter().chain([file.path_name()]) {
            path.push(path_of(unit.with_sections().attr_string(part)?.slice()));
        }
        Ok(known.insert(store.keep(path.into_os_string().into_encoded_bytes())))
    }
}

/// A function's own code, or the code of a call that was inlined into it.
#[derive(Clone, Copy)]
pub struct Body {
    pub entry: UnitOffset,
    /// The call site of an inlined call. The file is an index into the unit's line table.
    pub call_file: Option<u64>,
    pub call_line: Option<u32>,
}

struct InlinedCall {
    body: Body,
    /// This call's part of `Function::ranges`.
    ranges: Range<usize>,
    /// The index of the first later call that is not nested in this one.
    next: usize,
}

#[derive(Default)]
struct Function {
    /// The inlined calls in preorder, so that each comes before the calls nested in it.
    calls: Vec<InlinedCall>,
    ranges: Vec<Range<u64>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Search {
    /// Skips the children of types and variables, which are most of a unit and seldom contain code.
    OuterEntries,
    AllEntries,
}

/// Finds the function, and the inlined calls, that contain an address.
#[derive(Default)]
pub struct Calls {
    outer_functions: Option<RangeIndex<UnitOffset>>,
    all_functions: Option<RangeIndex<UnitOffset>>,
    functions: HashMap<UnitOffset, Function>,
}

impl Calls {
    /// Returns the bodies that contain an address, outermost first.
    pub fn at(&mut self, unit: &Unit<'_>, address: u64) -> Result<Vec<Body>, Fault> {
        let Some(entry) = self.function_at(unit, address)? else { return Ok(Vec::new()) };
        let function = match self.functions.entry(entry) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(vacancy) => vacancy.insert(read_function(unit, entry)?),
        };
        let mut bodies = vec![Body { entry, call_file: None, call_line: None }];
        let mut candidates = 0..function.calls.len();
        while !candidates.is_empty() {
            let call = &function.calls[candidates.start];
            if function.ranges[call.ranges.clone()].iter().any(|range| range.contains(&address)) {
                bodies.push(call.body);
                candidates = candidates.start + 1..call.next;
            } else {
                candidates.start = call.next;
            }
        }
        Ok(bodies)
    }

    fn function_at(&mut self, unit: &Unit<'_>, address: u64) -> Result<Option<UnitOffset>, Fault> {
        for (index, search) in
            [(&mut self.outer_functions, Search::OuterEntries), (&mut self.all_functions, Search::AllEntries)]
        {
            let index = match index {
                Some(index) => index,
                // An empty index is stored first, so that a damaged unit is only tried once.
                None => {
                    let index = index.insert(RangeIndex::default());
                    *index = index_functions(unit, search)?;
                    index
                }
            };
            if let Some(entry) = index.find(address) {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }
}

fn index_functions(unit: &Unit<'_>, search: Search) -> Result<RangeIndex<UnitOffset>, Fault> {
    let mut entries = unit.entries.entries_raw(None)?;
    let mut attributes = Vec::new();
    let mut ranges = Vec::new();
    while !entries.is_empty() {
        let offset = entries.next_offset();
        let Some(kind) = entries.read_abbreviation()? else { continue };
        let has = |name| kind.attributes().iter().any(|attribute| attribute.name() == name);
        let has_code = kind.tag() == gimli::DW_TAG_subprogram && (has(gimli::DW_AT_low_pc) || has(gimli::DW_AT_ranges));
        let may_pass_over =
            search == Search::OuterEntries && kind.has_children() && kind.tag() != gimli::DW_TAG_namespace;
        let sibling = if has_code {
            entries.read_attributes(kind.attributes(), &mut attributes)?;
            unit.each_range(&attributes, |range| ranges.push((range, offset)))?;
            value_of(&attributes, gimli::DW_AT_sibling).filter(|_| may_pass_over)
        } else if may_pass_over {
            read_only_sibling(&mut entries, kind.attributes())?
        } else {
            entries.skip_attributes(kind.attributes())?;
            None
        };
        if let Some(AttributeValue::UnitRef(sibling)) = sibling
            && sibling > offset
        {
            entries = unit.entries.entries_raw(Some(sibling))?;
        }
    }
    Ok(RangeIndex::of_code(ranges))
}

/// Moves past an entry's attributes, and returns its `DW_AT_sibling`. Skipping the others is faster than reading them.
fn read_only_sibling<'s>(
    entries: &mut gimli::EntriesRaw<'_, Bytes<'s>>,
    attributes: &[gimli::AttributeSpecification],
) -> Result<Option<AttributeValue<Bytes<'s>>>, Fault> {
    let at = attributes.iter().position(|attribute| attribute.name() == gimli::DW_AT_sibling);
    let (before, rest) = attributes.split_at(at.unwrap_or(attributes.len()));
    entries.skip_attributes(before)?;
    let Some((&sibling, after)) = rest.split_first() else { return Ok(None) };
    let sibling = entries.read_attribute(sibling)?.value();
    entries.skip_attributes(after)?;
    Ok(Some(sibling))
}

fn read_function(unit: &Unit<'_>, entry: UnitOffset) -> Result<Function, Fault> {
    let mut function = Function::default();
    let mut entries = unit.entries.entries_raw(Some(entry))?;
    let mut attributes = Vec::new();
    // The calls that may enclose the next entry, as pairs of depth and index.
    let mut open: Vec<(isize, usize)> = Vec::new();
    loop {
        let offset = entries.next_offset();
        let depth = entries.next_depth();
        let is_past_end = offset != entry && (depth <= 0 || entries.is_empty());
        while let Some((_, call)) = open.pop_if(|(its_depth, _)| is_past_end || *its_depth >= depth) {
            function.calls[call].next = function.calls.len();
        }
        if is_past_end {
            return Ok(function);
        }
        let Some(kind) = entries.read_abbreviation()? else { continue };
        if kind.tag() != gimli::DW_TAG_inlined_subroutine {
            entries.skip_attributes(kind.attributes())?;
            continue;
        }
        entries.read_attributes(kind.attributes(), &mut attributes)?;
        let first_range = function.ranges.len();
        unit.each_range(&attributes, |range| function.ranges.push(range))?;
        let call_file = match value_of(&attributes, gimli::DW_AT_call_file) {
            Some(gimli::AttributeValue::FileIndex(index)) => Some(index),
            _ => None,
        };
        let call_line = value_of(&attributes, gimli::DW_AT_call_line).and_then(|line| line.udata_value());
        let call_line = call_line.and_then(|line| u32::try_from(line).ok()).filter(|&line| line != 0);
        open.push((depth, function.calls.len()));
        let body = Body { entry: offset, call_file, call_line };
        function.calls.push(InlinedCall { body, ranges: first_range..function.ranges.len(), next: 0 });
    }
}

fn value_of<'s>(attributes: &[Attribute<Bytes<'s>>], name: gimli::DwAt) -> Option<gimli::AttributeValue<Bytes<'s>>> {
    attributes.iter().find(|attribute| attribute.name() == name).map(Attribute::value)
}
