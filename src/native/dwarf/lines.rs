//! One unit's line table.

use std::path::PathBuf;

use gimli::{DebugLine, DebugLineOffset, LineProgramHeader, LittleEndian};

use super::bytes::{Bytes, Fault};
use super::unit::Unit;
use crate::native::files::Store;
use crate::native::search::path_of;
use crate::native::spans::RangeIndex;

#[derive(Clone, Copy)]
pub struct Row {
    address: u64,
    pub file: u32,
    /// 0 for code that belongs to no line.
    pub line: u32,
}

pub struct LineTable<'s> {
    header: LineProgramHeader<Bytes<'s>>,
    rows: Vec<Row>,
    /// Each run of addresses, with where its rows start and end.
    sequences: RangeIndex<(usize, usize)>,
    /// By index, for the files that have been asked for.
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
            // Of several rows for one address, the last holds.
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

    /// The checksum of a file's contents, which clang writes from DWARF 5 on.
    pub fn md5(&self, index: u64) -> Option<[u8; 16]> {
        // The GNU assembler fills in zeros for the files that were given none.
        self.header.file(index).map(|file| *file.md5()).filter(|&md5| self.header.file_has_md5() && md5 != [0; 16])
    }

    /// Empty if there is no such file.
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
        // Folder 0 is the one in which the unit was compiled.
        let folder = file.directory(&self.header).filter(|_| file.directory_index() != 0);
        for part in folder.into_iter().chain([file.path_name()]) {
            path.push(path_of(unit.with_sections().attr_string(part)?.slice()));
        }
        Ok(known.insert(store.keep(path.into_os_string().into_encoded_bytes())))
    }
}
