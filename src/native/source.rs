//! Finding and reading the source files that frames name.

use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use std::time::Duration;

use bstr::{ByteSlice, ByteVec};
use md5::{Digest, Md5};

use super::find::{FileSystem, check_folder, open_regular, path_of};
use crate::io::Result;
use crate::symbol::SourceVersion;

/// The most bytes that are read of a source file. The largest generated sources have a fifth of this.
const MAX_SOURCE: u64 = 64 << 20;
const JVM_SUFFIXES: [&str; 4] = [".java", ".kt", ".scala", ".groovy"];
/// A checkout or a copy writes a program and its sources in any order, so a source may be this much newer without
/// having been edited.
const COPYING_TIME: Duration = Duration::from_secs(60);
const TAB_STOP: usize = 4;

#[derive(Clone, Default)]
pub struct SourceSearch {
    /// The folder that holds a copy of the recorded machine's root.
    symfs: Option<PathBuf>,
    /// The folders to search. Ever shorter suffixes of the recorded path are tried under each.
    folders: Vec<PathBuf>,
}

#[derive(Default)]
pub struct SourceFile {
    /// There are no lines if the file was not found, or is known not to be the version that ran.
    lines: Vec<Vec<u8>>,
    /// The local path at which the file was found.
    pub path: Option<PathBuf>,
    edit: Option<Edit>,
}

/// A sign that a file has been edited since the program was compiled.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Edit {
    OtherChecksum,
    NewerThanProgram,
}

impl SourceSearch {
    pub fn new(symfs: Option<PathBuf>, folders: Vec<PathBuf>) -> Result<SourceSearch> {
        folders.iter().try_for_each(|folder| check_folder(folder))?;
        Ok(SourceSearch { symfs, folders })
    }

    /// Reads the first readable file among `paths`, which come from `recorded_paths`. A file with the wrong checksum is
    /// returned only if there is no other.
    pub fn read(&self, paths: &[PathBuf], versions: &[SourceVersion]) -> SourceFile {
        let recorded = paths.iter().map(|path| FileSystem::under(self.symfs.clone()).local(path));
        let mut tails = Vec::from_iter(paths.iter().flat_map(|path| tails(path)));
        tails.sort_by_key(|tail| std::cmp::Reverse(tail.components().count()));
        let elsewhere = tails.iter().flat_map(|tail| self.folders.iter().map(move |folder| folder.join(tail)));
        let mut edited = None;
        for file in recorded.chain(elsewhere).filter_map(|path| SourceFile::read(path, versions).ok()) {
            if file.edit != Some(Edit::OtherChecksum) {
                return file;
            }
            edited.get_or_insert(file);
        }
        edited.unwrap_or_default()
    }
}

impl SourceFile {
    fn read(path: PathBuf, versions: &[SourceVersion]) -> io::Result<SourceFile> {
        let file = open_regular(&path)?;
        let modified = file.metadata()?.modified()?;
        let mut bytes = Vec::new();
        file.take(MAX_SOURCE).read_to_end(&mut bytes)?;
        let mut edit = None;
        for &version in versions {
            match version {
                SourceVersion::Md5(md5) if Md5::digest(&bytes)[..] != md5 => {
                    return Ok(SourceFile { lines: Vec::new(), path: Some(path), edit: Some(Edit::OtherChecksum) });
                }
                SourceVersion::BuiltAt(built) if modified.duration_since(built).is_ok_and(|by| by > COPYING_TIME) => {
                    edit = Some(Edit::NewerThanProgram);
                }
                _ => {}
            }
        }
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        Ok(SourceFile { lines: text.lines().map(<[u8]>::to_vec).collect(), path: Some(path), edit })
    }

    /// Returns a warning if the file was found but may not be the version that ran.
    pub fn edit_note(&self) -> Option<String> {
        let path = self.path.as_ref()?.display();
        Some(match self.edit? {
            Edit::OtherChecksum => format!("{path} is not the version that was compiled, so its text is not shown"),
            Edit::NewerThanProgram => format!("{path} is newer than the program, so its lines may have moved"),
        })
    }

    /// Returns the number of lines.
    pub fn length(&self) -> u32 {
        self.lines.len() as u32
    }

    /// Lines are numbered from 1.
    pub fn line(&self, number: u32) -> Option<&[u8]> {
        self.lines.get((number as usize).checked_sub(1)?).map(Vec::as_slice)
    }

    /// Returns lines for display, with tabs expanded and their common indentation removed.
    pub fn shown(&self, numbers: impl Iterator<Item = u32>) -> Vec<Vec<u8>> {
        let mut lines = Vec::from_iter(numbers.map(|number| without_tabs(self.line(number).unwrap_or_default())));
        let indent = lines.iter().filter_map(|line| line.find_not_byteset(" ")).min().unwrap_or(0);
        lines.iter_mut().for_each(|line| drop(line.drain(..indent.min(line.len()))));
        lines
    }
}

fn without_tabs(line: &[u8]) -> Vec<u8> {
    let mut text = Vec::new();
    for part in line.trim_ascii_end().split_inclusive(|&byte| byte == b'\t') {
        let Some(part) = part.strip_suffix(b"\t") else { return [&text, part].concat() };
        text.extend(part);
        text.resize((text.len() + 1).next_multiple_of(TAB_STOP), b' ');
    }
    text
}

/// Returns the paths that a frame's file name may stand for, most likely first. There is always at least one.
pub fn recorded_paths(function: &[u8], file: &[u8]) -> Vec<PathBuf> {
    if let Some((_, address)) = file.split_once_str("://") {
        let path = address.find_byte(b'/').map_or(&[][..], |slash| &address[slash..]);
        let path = &path[..path.find_byteset("?#").unwrap_or(path.len())];
        return vec![path_of(&percent_encoding::percent_decode(path).collect::<Vec<u8>>()).into()];
    }
    let mut paths = Vec::new();
    if let Some(package) = package_of(function).filter(|_| !file.contains(&b'/')) {
        let in_package = |name: &[u8]| [&package, name].concat().into_path_buf_lossy();
        if JVM_SUFFIXES.iter().any(|suffix| file.ends_with_str(suffix)) {
            paths.push(in_package(file));
        } else if !file.contains(&b'.') {
            // A JFR recording names only the class. Kotlin compiles the top-level functions of Log.kt into the class
            // `LogKt`.
            paths.extend(JVM_SUFFIXES.map(|suffix| in_package(&[file, suffix.as_bytes()].concat())));
            paths.extend(file.strip_suffix(b"Kt").map(|stem| in_package(&[stem, b".kt"].concat())));
        }
    }
    paths.push(path_of(file).into());
    paths
}

/// Turns `org.db.Log.flush` into `org/db/`.
fn package_of(method: &[u8]) -> Option<Vec<u8>> {
    let (class, _) = method.rsplit_once_str(".")?;
    Some(class[..class.rfind_byteset("./").map_or(0, |dot| dot + 1)].replace(".", "/"))
}

/// Turns `/a/x/../b/c` into `a/b/c`, `b/c` and `c`. No result can escape from the folder that it is joined to.
fn tails(path: &Path) -> Vec<PathBuf> {
    let mut names = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => names.push(name),
            Component::ParentDir => _ = names.pop(),
            _ => {}
        }
    }
    (0..names.len()).map(|start| names[start..].iter().collect()).collect()
}
