//! Split DWARF: the program keeps a skeleton of each unit, and the rest is in a `.dwo` file or a `.dwp` package.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gimli::{Dwarf, DwarfPackage, LittleEndian, SectionId};

use super::bytes::{Bytes, Fault};
use super::unit::Unit;
use crate::native::elf::Elf;
use crate::native::files::Store;
use crate::native::search::{FileSystem, path_of};

pub struct SplitFiles<'s> {
    package: Option<DwarfPackage<Bytes<'s>>>,
    /// The program's, on this machine.
    folder: PathBuf,
    file_system: FileSystem,
    store: &'s Store,
}

impl<'s> SplitFiles<'s> {
    /// `programs` are the paths on this machine of the program and of its debug file.
    pub fn new(programs: &[&PathBuf], file_system: FileSystem, store: &'s Store) -> SplitFiles<'s> {
        let package = programs.iter().find_map(|path| {
            let elf = Elf::open(&path.with_added_extension("dwp"), store)?;
            DwarfPackage::load(|id| split_section(&elf, id), Bytes::new(&[], LittleEndian)).ok()
        });
        let folder = programs.first().and_then(|path| path.parent()).map(Path::to_owned).unwrap_or_default();
        SplitFiles { package, folder, file_system, store }
    }

    /// The unit that a skeleton stands for. One of another build has another id.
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

    /// Where the compiler left the `.dwo` file, and then beside the program.
    fn paths_of(&self, skeleton: &Unit<'s>) -> Result<Vec<PathBuf>, Fault> {
        let Some(name) = skeleton.entries.dwo_name()? else { return Ok(Vec::new()) };
        let name = path_of(skeleton.with_sections().attr_string(name)?.slice());
        let build_folder = path_of(skeleton.entries.comp_dir.map_or(&[], |folder| folder.slice()));
        let file_name = name.file_name().unwrap_or_default();
        Ok(vec![self.file_system.local(&build_folder.join(name)), self.folder.join(name), self.folder.join(file_name)])
    }
}

/// With type units, a `.dwo` file has many sections of one name. The code is described in the last.
fn split_section<'s>(elf: &Elf<'s>, id: SectionId) -> Result<Bytes<'s>, gimli::Error> {
    let bytes = id.dwo_name().and_then(|name| elf.last_section(name));
    Ok(Bytes::new(bytes.unwrap_or_default(), LittleEndian))
}
