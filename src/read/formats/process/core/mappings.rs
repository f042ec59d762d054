//! The modules of a core: the files that it lists, each with the build id that is in its copy of their first page.

use std::fs::File;
use std::path::Path;

use ahash::HashMap;
use object::elf::{ELF_NOTE_GNU, NT_GNU_BUILD_ID, PF_X, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian, ReadCache};

use super::file::{CoreFile, Header};
use super::notes::Notes;
use crate::io::{Error, Result};
use crate::native::{Module, ModuleKind};
use crate::read::formats::process::image::{MappedModule, ProcessMemory};

/// `program` is where the main program is now.
pub fn of(core: &CoreFile, notes: &Notes, program: Option<&Path>) -> Result<Vec<MappedModule>> {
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
    let main = notes.files.iter().find(|file| file.addresses.contains(&notes.entry)).map(|file| &file.path);
    let mut build_ids = HashMap::default();
    for file in &notes.files {
        if file.offset == 0
            && let Some(build_id) = build_id_at(file.addresses.start, core)
        {
            build_ids.insert(&file.path, build_id);
        }
        let mut module = Module::of_mapped_file(&file.path);
        module.build_id = build_ids.get(&file.path).filter(|id| !id.is_empty()).cloned();
        module.file = program.filter(|_| main == Some(&file.path)).map(Path::to_owned);
        // gcore leaves out the segments that are as they are in their files, which code is.
        let is_executable = core.segment_at(file.addresses.start).is_none_or(|segment| segment.is_executable);
        mappings.push(MappedModule { addresses: file.addresses.clone(), offset: file.offset, is_executable, module });
    }
    if let (Some(program), None) = (program, main) {
        let error = || Error::failed("this is no 64-bit ELF program").in_file(&program.display().to_string());
        mappings.extend(unlisted_program(program, notes.entry).ok_or_else(error)?);
    }
    Ok(mappings)
}

fn build_id_at(address: u64, core: &CoreFile) -> Option<Vec<u8>> {
    let mut page = [0; 4096];
    let page = core.read(address, &mut page).then_some(&page[..])?;
    for segment in Header::parse(page).ok()?.program_headers(LittleEndian, page).ok()? {
        let Ok(Some(mut notes)) = segment.notes(LittleEndian, page) else { continue };
        while let Ok(Some(note)) = notes.next() {
            if note.name() == ELF_NOTE_GNU && note.n_type(LittleEndian) == NT_GNU_BUILD_ID {
                return Some(note.desc().to_vec());
            }
        }
    }
    None
}

/// qemu lists no files. The program's place then follows from the address at which it started.
fn unlisted_program(path: &Path, entry: u64) -> Option<Vec<MappedModule>> {
    let cache = ReadCache::new(File::open(path).ok()?);
    let header = Header::parse(&cache).ok()?;
    let bias = entry.wrapping_sub(header.e_entry(LittleEndian));
    let module = Module { file: Some(path.into()), ..Module::of_mapped_file(path.as_os_str().as_encoded_bytes()) };
    let segments = header.program_headers(LittleEndian, &cache).ok()?.iter();
    let mappings = segments.filter(|segment| segment.p_type(LittleEndian) == PT_LOAD).map(|segment| {
        let start = segment.p_vaddr(LittleEndian).wrapping_add(bias);
        let (offset, size) = segment.file_range(LittleEndian);
        let is_executable = segment.p_flags(LittleEndian) & PF_X == PF_X;
        MappedModule { addresses: start..start.saturating_add(size), offset, is_executable, module: module.clone() }
    });
    Some(mappings.collect())
}
