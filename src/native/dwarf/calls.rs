//! The functions of one unit, and the calls that were inlined into each. A function is read at its first address.

use std::collections::hash_map::Entry;
use std::ops::Range;

use ahash::HashMap;
use gimli::{Attribute, UnitOffset};

use super::bytes::{Bytes, Fault};
use super::unit::Unit;
use crate::native::spans::RangeIndex;

/// A function's own code, or the code of a call that was inlined into it.
#[derive(Clone, Copy)]
pub struct Body {
    pub entry: UnitOffset,
    /// Where the call is, for one that was inlined. The file is an index into the unit's line table.
    pub call_file: Option<u64>,
    pub call_line: Option<u32>,
}

struct InlinedCall {
    body: Body,
    /// Which of the function's `ranges` it has.
    ranges: Range<usize>,
    /// The index of the first call after it that is not inside it.
    next: usize,
}

#[derive(Default)]
struct Function {
    /// Each comes before those inside it.
    calls: Vec<InlinedCall>,
    ranges: Vec<Range<u64>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Search {
    /// Most of a unit describes types and variables, which seldom have functions' code inside.
    OuterEntries,
    AllEntries,
}

#[derive(Default)]
pub struct Calls {
    outer_functions: Option<RangeIndex<UnitOffset>>,
    all_functions: Option<RangeIndex<UnitOffset>>,
    functions: HashMap<UnitOffset, Function>,
}

impl Calls {
    /// The bodies that an address is in, outermost first.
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
                // It stays empty if the unit is damaged, so that this is tried once.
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
        let is_passed_over = search == Search::OuterEntries
            && kind.has_children()
            && kind.tag() != gimli::DW_TAG_namespace
            && has(gimli::DW_AT_sibling);
        if !has_code && !is_passed_over {
            entries.skip_attributes(kind.attributes())?;
            continue;
        }
        entries.read_attributes(kind.attributes(), &mut attributes)?;
        if has_code {
            unit.each_range(&attributes, |range| ranges.push((range, offset)))?;
        }
        if is_passed_over
            && let Some(gimli::AttributeValue::UnitRef(sibling)) = value_of(&attributes, gimli::DW_AT_sibling)
            && sibling > offset
        {
            entries = unit.entries.entries_raw(Some(sibling))?;
        }
    }
    Ok(RangeIndex::of_code(ranges))
}

fn read_function(unit: &Unit<'_>, entry: UnitOffset) -> Result<Function, Fault> {
    let mut function = Function::default();
    let mut entries = unit.entries.entries_raw(Some(entry))?;
    let mut attributes = Vec::new();
    // The calls that the next entry may be inside, each with its depth.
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
