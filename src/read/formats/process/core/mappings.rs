//! The modules of a core, each with what the core's copy of its first page says of its build.

use std::fs::File;
use std::path::Path;

use ahash::{HashMap, HashSet};
use object::elf::{DT_DEBUG, ELF_NOTE_GNU, NT_GNU_BUILD_ID, PF_W, PF_X, PT_DYNAMIC, PT_LOAD, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, ReadCache, ReadRef};

use super::file::{CoreFile, Header};
use super::notes::Notes;
use crate::io::{Error, Result};
use crate::native::{Module, ModuleKind, SymbolSearch};
use crate::read::common::bytes::until_nul;
use crate::read::formats::process::image::{MappedModule, PAGE_SIZE, ProcessMemory, module_of_file};

/// The loader's list is input like any other, and may be damaged.
const MAX_LIBRARIES: usize = 10_000;
const MAX_DYNAMIC_ENTRIES: u64 = 1000;
const MAX_PATH: usize = 4096;

/// Offsets in the loader's `struct r_debug` and `struct link_map`.
const FIRST_LIBRARY: u64 = 8;
const LIBRARY_BIAS: u64 = 0;
const LIBRARY_PATH: u64 = 8;
const NEXT_LIBRARY: u64 = 24;

type Segment = ProgramHeader64<LittleEndian>;

pub fn of(core: &CoreFile, notes: &Notes, search: &SymbolSearch) -> Result<Vec<MappedModule>> {
    let mut mappings = Vec::new();
    // Code that is in no file is a JIT's. The files that follow take their own places from it.
    for segment in core.segments.iter().filter(|segment| segment.is_executable) {
        let addresses = segment.addresses.clone();
        let mut module = Module::new(ModuleKind::Data, b"");
        if notes.vdso == Some(addresses.start) {
            module = Module { image: core.vdso(&addresses), ..Module::new(ModuleKind::Vdso, b"[vdso]") };
        }
        mappings.push(MappedModule { addresses, offset: 0, is_executable: true, module });
    }
    let program = search.program.as_deref();
    let main = notes.files.iter().find(|file| file.addresses.contains(&notes.entry)).map(|file| &file.path);
    let mut modules = HashMap::default();
    for file in &notes.files {
        if file.offset == 0 {
            modules.insert(&file.path, module_at(file.addresses.start, &file.path, core));
        }
        let mut module = modules.get(&file.path).cloned().unwrap_or_else(|| Module::of_mapped_file(&file.path));
        module.file = program.filter(|_| main == Some(&file.path)).map(Path::to_owned);
        // gcore leaves out the segments that are as they are in their files, which code is.
        let is_executable = core.segment_at(file.addresses.start).is_none_or(|segment| segment.is_executable);
        mappings.push(MappedModule { addresses: file.addresses.clone(), offset: file.offset, is_executable, module });
    }
    if let (Some(program), None) = (program, main) {
        let error = || Error::failed("this is no 64-bit ELF program").in_file(&program.display().to_string());
        let (entry, segments) = segments_of_file(program).ok_or_else(error)?;
        // The program's place follows from the address at which it started.
        let bias = notes.entry.wrapping_sub(entry);
        let first_page = notes.program_headers & !(PAGE_SIZE as u64 - 1);
        let module = module_at(first_page, program.as_os_str().as_encoded_bytes(), core);
        mappings.extend(mappings_of(&segments, bias, &Module { file: Some(program.into()), ..module }));
        if notes.files.is_empty() {
            add_libraries(&segments, bias, core, search, &mut mappings);
        }
    }
    Ok(mappings)
}

/// The module whose file is mapped from its start at `address`.
fn module_at(address: u64, path: &[u8], core: &CoreFile) -> Module {
    let mut module = module_of_file(path, address, core);
    let mut page = [0; PAGE_SIZE];
    if core.read(address, &mut page)
        && let Some((_, segments)) = segments_in(&page[..])
    {
        module.build_id = build_id_in(&page, &segments);
        module.after_header = module.build_id.is_none().then(|| unchanging_part(&page, &segments).to_vec());
    }
    module
}

fn build_id_in(page: &[u8], segments: &[Segment]) -> Option<Vec<u8>> {
    for segment in segments {
        let Ok(Some(mut notes)) = segment.notes(LittleEndian, page) else { continue };
        while let Ok(Some(note)) = notes.next() {
            if note.name() == ELF_NOTE_GNU && note.n_type(LittleEndian) == NT_GNU_BUILD_ID && !note.desc().is_empty() {
                return Some(note.desc().to_vec());
            }
        }
    }
    None
}

/// What neither the running program nor `strip` changes in a file's first page. `strip` rewrites the ELF header.
fn unchanging_part<'p>(page: &'p [u8], segments: &[Segment]) -> &'p [u8] {
    let table_end = size_of::<Header>() + size_of_val(segments);
    let first = segments.iter().find(|segment| segment.p_type(LittleEndian) == PT_LOAD);
    let read_only =
        first.filter(|first| first.p_flags(LittleEndian) & PF_W != PF_W && first.p_offset(LittleEndian) == 0);
    let end = read_only.map_or(table_end, |first| first.p_filesz(LittleEndian) as usize);
    page.get(size_of::<Header>()..end.min(page.len())).unwrap_or_default()
}

/// The entry point, and the table of segments.
fn segments_in<'d>(data: impl ReadRef<'d>) -> Option<(u64, Vec<Segment>)> {
    let header = Header::parse(data).ok()?;
    Some((header.e_entry(LittleEndian), header.program_headers(LittleEndian, data).ok()?.to_vec()))
}

fn segments_of_file(path: &Path) -> Option<(u64, Vec<Segment>)> {
    segments_in(&ReadCache::new(path.is_file().then(|| File::open(path))?.ok()?))
}

fn mappings_of(segments: &[Segment], bias: u64, module: &Module) -> impl Iterator<Item = MappedModule> {
    segments.iter().filter(|segment| segment.p_type(LittleEndian) == PT_LOAD).map(move |segment| {
        let start = segment.p_vaddr(LittleEndian).wrapping_add(bias);
        let (offset, size) = segment.file_range(LittleEndian);
        let is_executable = segment.p_flags(LittleEndian) & PF_X == PF_X;
        MappedModule { addresses: start..start.saturating_add(size), offset, is_executable, module: module.clone() }
    })
}

/// For a core that lists no files, as qemu's: walks the list that the dynamic loader keeps for debuggers.
fn add_libraries(
    program: &[Segment],
    bias: u64,
    core: &CoreFile,
    search: &SymbolSearch,
    mappings: &mut Vec<MappedModule>,
) {
    let mut next = loader_state(program, bias, core).and_then(|state| core.word(state.wrapping_add(FIRST_LIBRARY)));
    let mut seen = HashSet::default();
    while let Some(entry) = next.filter(|&entry| entry != 0 && seen.len() < MAX_LIBRARIES && seen.insert(entry)) {
        let field = |offset| core.word(entry.wrapping_add(offset));
        next = field(NEXT_LIBRARY);
        // The program itself has no path there, and the vdso has a bare name.
        let path = field(LIBRARY_PATH).map(|address| text_at(address, core)).filter(|path| path.contains(&b'/'));
        let (Some(path), Some(bias)) = (path, field(LIBRARY_BIAS)) else { continue };
        let mut page = [0; PAGE_SIZE];
        let in_core = core.read(bias, &mut page).then(|| segments_in(&page[..])).flatten();
        if let Some((_, segments)) = in_core.or_else(|| segments_of_file(&search.local_path(&path))) {
            mappings.extend(mappings_of(&segments, bias, &module_at(bias, &path, core)));
        }
    }
}

/// The address of `struct r_debug`, which the loader writes into the program's dynamic section.
fn loader_state(program: &[Segment], bias: u64, core: &CoreFile) -> Option<u64> {
    let dynamic = program.iter().find(|segment| segment.p_type(LittleEndian) == PT_DYNAMIC)?;
    let start = dynamic.p_vaddr(LittleEndian).wrapping_add(bias);
    let count = (dynamic.p_memsz(LittleEndian) / 16).min(MAX_DYNAMIC_ENTRIES);
    let mut entries = (0..count).map(|index| start.wrapping_add(16 * index));
    let entry = entries.find(|&entry| core.word(entry) == Some(DT_DEBUG.0 as u64))?;
    core.word(entry.wrapping_add(8))
}

/// A C string, or as much of it as the core holds.
fn text_at(address: u64, core: &CoreFile) -> Vec<u8> {
    let mut text = Vec::new();
    while text.len() < MAX_PATH && !text.contains(&0) {
        let next = address.wrapping_add(text.len() as u64);
        let mut rest_of_page = vec![0; PAGE_SIZE - next as usize % PAGE_SIZE];
        if !core.read(next, &mut rest_of_page) {
            break;
        }
        text.extend(rest_of_page);
    }
    until_nul(&text).to_vec()
}
