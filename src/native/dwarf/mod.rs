//! Inlined functions and source positions, from DWARF.
//!
//! A profile touches a small part of a large program's DWARF, so only the units, functions and line tables that its
//! addresses fall in are read.

mod file;
mod unit;
mod unpack;

use std::collections::hash_map::Entry;
use std::sync::Arc;

use ahash::HashMap;
use gimli::{AttributeValue, UnitOffset};

pub use file::{Fault, SplitFiles};

use super::elf::Elf;
use super::find::Store;
use crate::symbol::{FrameInfo, SourceVersion};
use file::{DebugFile, ListedUnits, unit_at};
use unit::{Body, Calls, LineTable, Unit};
use unpack::debug_section;

/// The limit on the chain of `DW_AT_abstract_origin` and `DW_AT_specification` references that leads to a name.
const MAX_REFERENCES: usize = 16;

/// Which facts to look up for an address, in addition to its symbol.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Detail {
    pub inlined: bool,
    pub positions: bool,
    /// When `inlined` is false, reports the position of the outermost inlined call, which lies in the function's own
    /// source.
    pub call_positions: bool,
}

/// The offset of each member of some structures, by the names of the structure and the member.
pub type StructLayouts<'s> = HashMap<(&'static str, &'s [u8]), u64>;

/// The DWARF of one program, with everything that has been parsed from it so far.
pub struct DebugInfo<'s> {
    /// The first problem that was found.
    pub fault: Option<Fault>,
    file: DebugFile<'s>,
    shared_file: Option<DebugFile<'s>>,
    split_files: SplitFiles<'s>,
    elf: Arc<Elf<'s>>,
    /// `.debug_line`, which is unpacked only if a position is asked for.
    line_section: Option<Result<&'s [u8], Fault>>,
    listed: ListedUnits,
    units: HashMap<usize, CodeUnit<'s>>,
}

/// A compilation unit in which at least one address has been looked up.
struct CodeUnit<'s> {
    /// The unit in the program's own DWARF. It has the line table even when it is a skeleton.
    main: Arc<Unit<'s>>,
    /// The unit that describes the functions. For split DWARF, it is loaded on first use.
    full: Option<Arc<Unit<'s>>>,
    calls: Calls,
    lines: Option<Result<LineTable<'s>, Fault>>,
    names: HashMap<UnitOffset, &'s [u8]>,
}

impl<'s> DebugInfo<'s> {
    pub fn read(
        elf: &Arc<Elf<'s>>,
        shared: Option<&Elf<'s>>,
        split_files: SplitFiles<'s>,
    ) -> Result<DebugInfo<'s>, Fault> {
        let shared_file = shared.map(|shared| DebugFile::read(shared, None)).transpose()?;
        Ok(DebugInfo {
            fault: None,
            file: DebugFile::read(elf, shared_file.as_ref())?,
            shared_file,
            split_files,
            elf: elf.clone(),
            line_section: None,
            listed: ListedUnits::read(elf),
            units: HashMap::default(),
        })
    }

    /// Returns the functions at an address, outermost first. Each was inlined into the one before it. Without
    /// `detail.inlined`, there is at most one, and it has no name.
    pub fn functions(&mut self, address: u64, detail: Detail) -> Vec<FrameInfo<'s>> {
        self.try_functions(address, detail).unwrap_or_else(|fault| {
            self.fault.get_or_insert(fault);
            Vec::new()
        })
    }

    /// Finds structures that are declared at the top level of a unit. The units are searched from the last, since Go puts
    /// its types there.
    pub fn struct_layouts(&mut self, names: &[&'static str]) -> Result<StructLayouts<'s>, Fault> {
        let mut layouts = StructLayouts::default();
        let mut missing = names.to_vec();
        for start in self.file.unit_starts()?.into_iter().rev() {
            let unit = self.file.unit(start)?;
            let name_of = |entry: &gimli::DebuggingInformationEntry<_>| {
                Some(unit.with_sections().attr_string(entry.attr_value(gimli::DW_AT_name)?).ok()?.slice())
            };
            let mut tree = unit.entries.entries_tree(None)?;
            let mut declarations = tree.root()?.children();
            while let Some(declaration) = declarations.next()? {
                let is_struct = declaration.entry().tag() == gimli::DW_TAG_structure_type;
                let name = is_struct.then(|| name_of(declaration.entry())).flatten();
                let Some(index) = missing.iter().position(|wanted| Some(wanted.as_bytes()) == name) else { continue };
                let structure = missing.swap_remove(index);
                let mut members = declaration.children();
                while let Some(member) = members.next()? {
                    let offset = member.entry().attr_value(gimli::DW_AT_data_member_location);
                    if let Some((name, offset)) = name_of(member.entry()).zip(offset.and_then(|it| it.udata_value())) {
                        layouts.insert((structure, name), offset);
                    }
                }
                if missing.is_empty() {
                    return Ok(layouts);
                }
            }
        }
        Ok(layouts)
    }

    fn try_functions(&mut self, address: u64, detail: Detail) -> Result<Vec<FrameInfo<'s>>, Fault> {
        let start = match self.listed.index.find(address) {
            None => self.file.unlisted_unit_at(address, &self.listed)?,
            listed => listed,
        };
        let Some(start) = start else { return Ok(Vec::new()) };
        let unit = match self.units.entry(start) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(vacancy) => vacancy.insert(CodeUnit::new(self.file.unit(start)?)),
        };
        let mut functions = Vec::new();
        let mut bodies = Vec::new();
        if detail.inlined || detail.call_positions {
            let full = unit.full(&self.split_files, &mut self.fault);
            bodies = unit.calls.at(&full, address)?;
            for body in bodies.iter().filter(|_| detail.inlined) {
                let name = match unit.names.entry(body.entry) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(vacancy) => {
                        *vacancy.insert(name_of(full.clone(), body.entry, &mut self.file, &mut self.shared_file)?)
                    }
                };
                functions.push(FrameInfo { name, ..FrameInfo::default() });
            }
        }
        if detail.positions {
            functions.resize(functions.len().max(1), FrameInfo::default());
            let section = (*self.line_section.get_or_insert_with(|| debug_section(&self.elf, ".debug_line")))?;
            unit.add_positions(address, &bodies, &mut functions, section, self.elf.store)?;
        }
        Ok(functions)
    }
}

impl<'s> CodeUnit<'s> {
    fn new(main: Arc<Unit<'s>>) -> CodeUnit<'s> {
        let full = main.entries.dwo_id.is_none().then(|| main.clone());
        CodeUnit { main, full, calls: Calls::default(), lines: None, names: HashMap::default() }
    }

    /// Returns the unit that describes the functions. If the split file is missing, this is the skeleton, which may
    /// still list the inlined calls.
    fn full(&mut self, split_files: &SplitFiles<'s>, first_fault: &mut Option<Fault>) -> Arc<Unit<'s>> {
        let full = self.full.get_or_insert_with(|| match split_files.unit_of(&self.main) {
            Ok(unit) => Arc::new(unit),
            Err(fault) => {
                first_fault.get_or_insert(fault);
                self.main.clone()
            }
        });
        full.clone()
    }

    /// Sets each function's position to its call of the next function. The innermost gets the position of the address
    /// itself.
    fn add_positions(
        &mut self,
        address: u64,
        bodies: &[Body],
        functions: &mut [FrameInfo<'s>],
        section: &'s [u8],
        store: &'s Store,
    ) -> Result<(), Fault> {
        let Some(start) = self.main.line_table else { return Ok(()) };
        let table = self.lines.get_or_insert_with(|| LineTable::parse(&self.main, unit_at(section, start)?));
        let table = table.as_mut().map_err(|fault| *fault)?;
        let row = table.row(address);
        let innermost = (row.map(|row| u64::from(row.file)), row.map(|row| row.line).filter(|&line| line != 0));
        let calls = bodies.iter().skip(1).map(|body| (body.call_file, body.call_line));
        for (function, (file, line)) in functions.iter_mut().zip(calls.chain([innermost])) {
            if let Some(file) = file {
                function.file = table.path(file, &self.main, store)?;
                function.line = line.map(i64::from);
                function.version = table.md5(file).map(SourceVersion::Md5);
            }
        }
        Ok(())
    }
}

/// Returns an entry's name. The linkage name is preferred, because only that includes the namespace.
fn name_of<'s>(
    mut unit: Arc<Unit<'s>>,
    mut offset: UnitOffset,
    file: &mut DebugFile<'s>,
    shared_file: &mut Option<DebugFile<'s>>,
) -> Result<&'s [u8], Fault> {
    for _ in 0..MAX_REFERENCES {
        let entry = unit.entries.entry(offset)?;
        let names = [gimli::DW_AT_linkage_name, gimli::DW_AT_MIPS_linkage_name, gimli::DW_AT_name];
        let mut names = names.into_iter().filter_map(|name| entry.attr_value(name));
        if let Some(name) = names.find_map(|name| unit.with_sections().attr_string(name).ok()) {
            return Ok(name.slice());
        }
        let origin = entry.attr_value(gimli::DW_AT_abstract_origin).or(entry.attr_value(gimli::DW_AT_specification));
        let is_in = |file: &DebugFile<'s>| Arc::ptr_eq(&unit.dwarf, &file.dwarf);
        (unit, offset) = match (origin, &mut *shared_file) {
            (Some(AttributeValue::UnitRef(offset)), _) => (unit, offset),
            (Some(AttributeValue::DebugInfoRef(offset)), _) if is_in(file) => file.entry(offset.0)?,
            (Some(AttributeValue::DebugInfoRef(offset)), Some(shared)) if is_in(shared) => shared.entry(offset.0)?,
            (Some(AttributeValue::DebugInfoRefSup(offset)), Some(shared)) => shared.entry(offset.0)?,
            _ => break,
        };
    }
    Ok(&[])
}
