//! Going from one row of a stack table to another, and naming the frames on the way.

use bstr::ByteSlice;

use super::symbols::SavedSymbols;
use super::tables::{Document, Library, Table, Thread};
use crate::io::text::{is_digits, parse_build_id, parse_hex};
use crate::io::{Error, Result};
use crate::native::{Location, Module, ModuleKind};
use crate::profile::{FrameId, MAX_FRAMES, too_deep};
use crate::read::common::addresses::AddressNamer;
use crate::read::emit::Emitter;
use crate::symbol::FrameInfo;

/// What a row of the frame table stands for, outermost first; and its place, if it is named from that.
type Frames = (Vec<FrameId>, Option<Location>);

/// One set of tables, which is a thread's own or is shared by all.
pub struct Stacks<'a> {
    document: &'a Document,
    tables: &'a Thread,
    stacks: &'a Table,
    symbols: &'a SavedSymbols,
    /// By row of the frame table, as a leaf and as a caller.
    frames: Vec<[Option<Frames>; 2]>,
    /// The callers that are on the emitter's stack: each one's row, and the stack's depth with it.
    callers: Vec<(usize, usize)>,
    /// By row of the stack table: whether it is among `callers`.
    is_caller: Vec<bool>,
    /// Room for the rows that the next stack adds, innermost first.
    new_rows: Vec<usize>,
}

fn missing(what: &str, index: usize) -> Error {
    Error::failed(format!("the profile refers to {what} {index}, which it does not have"))
}

impl<'a> Stacks<'a> {
    pub fn new(document: &'a Document, tables: &'a Thread, symbols: &'a SavedSymbols) -> Result<Stacks<'a>> {
        let stacks = tables.stack_table.as_ref().filter(|stacks| stacks.prefix.len() == stacks.frame.len());
        let stacks = stacks.ok_or_else(|| Error::failed("the profile has no table of stacks with their prefixes"))?;
        let frames = vec![[None, None]; tables.frame_table.func.len().max(tables.frame_table.location.len())];
        let is_caller = vec![false; stacks.frame.len()];
        Ok(Stacks { document, tables, stacks, symbols, frames, callers: Vec::new(), is_caller, new_rows: Vec::new() })
    }

    /// Must be called when anything else has changed the emitter's stack.
    pub fn forget_callers(&mut self) {
        for (row, _) in self.callers.drain(..) {
            self.is_caller[row] = false;
        }
    }

    /// Makes the emitter's stack that of a row, at the cost of the frames in which it differs from the last.
    pub fn set_stack(
        &mut self,
        leaf: usize,
        thread: &'a Thread,
        namer: &mut AddressNamer<'a>,
        emit: &mut Emitter<'_>,
    ) -> Result<()> {
        let mut shared = self.stacks.prefix.index(leaf);
        while let Some(row) = shared
            && !*self.is_caller.get(row).ok_or_else(|| missing("stack", row))?
        {
            if self.new_rows.len() == MAX_FRAMES.min(self.is_caller.len()) {
                return Err(too_deep().advise(&format!("or the prefixes of stack {leaf} form a cycle")));
            }
            self.new_rows.push(row);
            shared = self.stacks.prefix.index(row);
        }
        while let Some((row, _)) = self.callers.pop_if(|(row, _)| Some(*row) != shared) {
            self.is_caller[row] = false;
        }
        emit.stack.truncate(self.callers.last().map_or(0, |&(_, depth)| depth));
        while let Some(row) = self.new_rows.pop() {
            self.push_frames(row, true, thread, namer, emit)?;
            self.callers.push((row, emit.stack.len()));
            self.is_caller[row] = true;
        }
        let location = self.push_frames(leaf, false, thread, namer, emit)?;
        namer.frames.count_stack(location);
        Ok(())
    }

    fn push_frames(
        &mut self,
        stack: usize,
        is_caller: bool,
        thread: &'a Thread,
        namer: &mut AddressNamer<'a>,
        emit: &mut Emitter<'_>,
    ) -> Result<Option<Location>> {
        let row = self.stacks.frame.index(stack).ok_or_else(|| missing("stack", stack))?;
        // Gecko has a caller's return address. The processed form has stepped back from that already.
        let is_return = is_caller && self.tables.frame_table.func.index(row).is_none();
        if self.frames.get(row).ok_or_else(|| missing("frame", row))?[usize::from(is_return)].is_none() {
            let named =
                FrameNamer { document: self.document, tables: self.tables, thread, symbols: self.symbols, namer }
                    .frames(row, is_return, emit)?;
            self.frames[row][usize::from(is_return)] = Some(named);
        }
        let (frames, location) = self.frames[row][usize::from(is_return)].get_or_insert_default();
        emit.stack.extend(frames.iter().copied());
        Ok(*location)
    }
}

struct FrameNamer<'a, 'n> {
    document: &'a Document,
    tables: &'a Thread,
    thread: &'a Thread,
    symbols: &'a SavedSymbols,
    namer: &'n mut AddressNamer<'a>,
}

impl<'a> FrameNamer<'a, '_> {
    fn string(&self, index: Option<usize>) -> Result<&'a [u8]> {
        let Some(index) = index else { return Ok(b"") };
        let strings = self.thread.strings.as_ref().or(self.document.shared.strings.as_ref());
        Ok(strings.and_then(|strings| strings.get(index)).ok_or_else(|| missing("string", index))?)
    }

    fn frames(&mut self, row: usize, is_return: bool, emit: &mut Emitter<'_>) -> Result<Frames> {
        let Thread { frame_table: frames, func_table: functions, resource_table: resources, .. } = self.tables;
        let libraries = self.thread.libs.as_ref().unwrap_or(&self.document.libs);
        let Some(function) = frames.func.index(row) else {
            let text = self.string(frames.location.index(row))?;
            let address = text.strip_prefix(b"0x").and_then(parse_hex);
            let holder = address.and_then(|address| libraries.iter().find(|it| (it.start..it.end).contains(&address)));
            return match address.zip(holder) {
                Some((address, library)) => {
                    self.name_address(library, (address - library.start).wrapping_add(library.offset), is_return, emit)
                }
                None => Ok((vec![emit.frame(FrameInfo::finished(without_source_index(text)))?], None)),
            };
        };
        let name = self.string(Some(functions.name.index(function).ok_or_else(|| missing("function", function))?))?;
        let of_resource = || resources.lib.index(functions.resource.index(function)?);
        let library = frames.lib.index(row).or_else(of_resource).and_then(|library| libraries.get(library));
        let lacks_name = self.document.meta.symbolicated != Some(true) && name.starts_with(b"0x");
        if let (Some(library), Some(address), true) = (library, frames.address.index(row), lacks_name) {
            return self.name_address(library, address as u64, false, emit);
        }
        let source = functions.source.index(function).and_then(|it| self.document.shared.sources.filename.index(it));
        let symbol = FrameInfo {
            module: library.map_or(&[], path_of),
            file: self.string(functions.file_name.index(function).or(source))?,
            line: frames.line.index(row).or(functions.line_number.index(function)).map(|line| line as i64),
            ..if library.is_some() { FrameInfo::native(name) } else { FrameInfo::plain(name) }
        };
        Ok((vec![emit.frame(symbol)?], None))
    }

    /// `address` counts from where the library is loaded.
    fn name_address(
        &mut self,
        library: &Library,
        address: u64,
        is_return: bool,
        emit: &mut Emitter<'_>,
    ) -> Result<Frames> {
        let build_id = library.code_id.as_ref().and_then(|id| parse_build_id(id.as_bytes()));
        let kind = if path_of(library) == b"[vdso]" { ModuleKind::Vdso } else { ModuleKind::File };
        let modules = &mut self.namer.modules;
        let is_identified = build_id.is_some();
        let module = modules.add(&Module { build_id, ..Module::new(kind, path_of(library)) })?;
        if let Some(start) = start_of_build_id(library).filter(|_| !is_identified) {
            modules.check_start_of_build_id(module, &start);
        }
        let offset = modules.offset_of_relative(module, address).unwrap_or(address);
        let location = Location { module: Some(module), offset, is_return };
        // The program has the line and the inlined calls of every address, so it comes first if it is surely the one.
        let frames = match self.symbols.functions(library, address.wrapping_sub(is_return.into())) {
            Some(functions) if !(is_identified && modules.has_symbol_at(location)) => {
                self.namer.frames_named(location, &functions, emit)?
            }
            _ => self.namer.frames_at(location, emit)?,
        };
        Ok((frames.iter().map(|frame| frame.id).collect(), Some(location)))
    }
}

/// Older profiles have only Breakpad's id of a library. It is the build id's first bytes, written as a GUID, whose
/// first three fields are little-endian numbers.
fn start_of_build_id(library: &Library) -> Option<[u8; 16]> {
    let mut id = u128::from_str_radix(library.breakpad_id.as_ref()?.get(..32)?, 16).ok()?.to_be_bytes();
    for field in [0..4, 4..6, 6..8] {
        id[field].reverse();
    }
    (id != [0; 16]).then_some(id)
}

/// From version 32, Gecko spells a script's function `name (url:1:2)[7]`, with a number that differs from run to run.
fn without_source_index(location: &[u8]) -> &[u8] {
    match location.strip_suffix(b"]").and_then(|rest| rest.rsplit_once_str(")[")) {
        Some((start, index)) if is_digits(index) => &location[..=start.len()],
        _ => location,
    }
}

fn path_of(library: &Library) -> &[u8] {
    library.path.iter().chain(&library.name).find(|path| !path.is_empty()).map_or(&[], |path| path)
}
