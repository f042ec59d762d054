//! Unpacks compressed debug sections into files, which are then mapped, so that only the parts in use take memory.
//!
//! Unpacking takes most of the time of a run on a distribution's debug package. So the large sections are kept in the
//! user's cache folder, under a name that changes whenever the debug file does.

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, File, FileTimes};
use std::io::{self, BufRead, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use object::{CompressedData, CompressionFormat, Object, ObjectSection};

use super::file::Fault;
use crate::io::Replacement;
use crate::native::elf::Elf;
use crate::native::find::{Store, open_regular};

/// A section that unpacks to less than this is unpacked in memory, in every run.
const MIN_CACHED: u64 = 256 << 10;
/// Beyond this size, the cache loses the sections that have gone unused for longest.
const MAX_CACHE_SIZE: u64 = 1 << 30;
/// Every file in the cache is dated to the start of the year 2000. One with another date has been written to since.
const SEAL: Duration = Duration::from_secs(946_684_800);
const CHUNK_SIZE: usize = 128 << 10;
const RELEASE_STEP: usize = 4 << 20;

/// Returns a section's contents. A missing section is empty.
pub fn debug_section<'s>(elf: &Elf<'s>, name: &str) -> Result<&'s [u8], Fault> {
    let Some(section) = elf.file.section_by_name(name) else { return Ok(&[]) };
    let packed = section.compressed_data().map_err(|_| Fault::Damaged)?;
    if packed.format == CompressionFormat::None || packed.uncompressed_size < MIN_CACHED {
        return elf.contents(&section).ok_or(Fault::Damaged);
    }
    let entry = elf.store.identity_of(packed.data).filter(|_| packed.uncompressed_size <= MAX_CACHE_SIZE);
    let path = entry.and_then(|entry| Some(cache_folder()?.join(entry)));
    let file = match path.and_then(|path| cached(&path, packed, elf.store)) {
        Some(file) => file?,
        None => {
            let file = tempfile::tempfile().map_err(|_| Fault::NoRoom)?;
            unpack(packed, elf.store, &file).map(|()| file)?
        }
    };
    elf.store.map(&file).map_err(|_| Fault::NoRoom)
}

/// Returns the cache's file at `path`, and makes it if it is not there. Returns `None` if the cache cannot be written.
fn cached(path: &Path, packed: CompressedData<'_>, store: &Store) -> Option<Result<File, Fault>> {
    let sealed = SystemTime::UNIX_EPOCH + SEAL;
    let just_used = FileTimes::new().set_accessed(SystemTime::now()).set_modified(sealed);
    let is_intact = |file: fs::Metadata| file.len() == packed.uncompressed_size && file.modified().ok() == Some(sealed);
    if let Some(file) = open_regular(path).ok().filter(|file| file.metadata().is_ok_and(is_intact)) {
        let _ = file.set_times(just_used);
        return Some(Ok(file));
    }
    make_room(path.parent()?, packed.uncompressed_size).ok()?;
    let (file, Some(replacement)) = Replacement::open(path).ok()? else { return None };
    match unpack(packed, store, &file) {
        Err(Fault::NoRoom) => return None,
        Err(fault) => return Some(Err(fault)),
        // The contents serve this run even if they cannot be kept.
        Ok(()) => _ = file.set_times(just_used).and_then(|()| replacement.commit()),
    }
    Some(Ok(file))
}

/// Returns the cache's folder, and makes it if need be.
fn cache_folder() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    if variable("STACKPIPE_NO_CACHE").is_some() {
        return None;
    }
    let caches = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))?;
    let folder = caches.join("stackpipe");
    // Under sudo, the home may be another user's. Root must neither trust the files there nor leave its own.
    let owner = folder.ancestors().find_map(|folder| folder.metadata().ok())?.uid();
    if !folder.is_absolute() || owner != nix::unistd::geteuid().as_raw() {
        return None;
    }
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok().map(|()| folder)
}

fn make_room(folder: &Path, needed: u64) -> io::Result<()> {
    let entries = fs::read_dir(folder)?.filter_map(|entry| {
        let entry = entry.ok()?;
        let file = entry.metadata().ok()?;
        Some((Reverse(file.accessed().ok()?), file.len(), entry.path()))
    });
    let mut newest_first = Vec::from_iter(entries);
    newest_first.sort_unstable();
    let mut size = needed;
    for (_, length, path) in newest_first {
        size = size.saturating_add(length);
        if size > MAX_CACHE_SIZE {
            // Another run may have removed it already.
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

fn unpack(packed: CompressedData<'_>, store: &Store, mut file: &File) -> Result<(), Fault> {
    let bytes = ReadOnce { bytes: packed.data, consumed: 0, store };
    let decoder: Box<dyn Read> = match packed.format {
        CompressionFormat::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(bytes)),
        CompressionFormat::Zstandard => Box::new(zstd::Decoder::with_buffer(bytes).map_err(|_| Fault::Damaged)?),
        _ => return Err(Fault::Damaged),
    };
    let mut decoder = decoder.take(packed.uncompressed_size);
    let mut chunk = vec![0; CHUNK_SIZE];
    while decoder.limit() > 0 {
        let chunk = &mut chunk[..decoder.limit().min(CHUNK_SIZE as u64) as usize];
        decoder.read_exact(chunk).map_err(|_| Fault::Damaged)?;
        file.write_all(chunk).map_err(|_| Fault::NoRoom)?;
    }
    store.release(packed.data);
    Ok(())
}

/// A reader over part of a mapped file, which releases the pages that it has passed.
struct ReadOnce<'s> {
    bytes: &'s [u8],
    consumed: usize,
    store: &'s Store,
}

impl Read for ReadOnce<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl BufRead for ReadOnce<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(&self.bytes[self.consumed..])
    }

    fn consume(&mut self, count: usize) {
        self.consumed += count;
        if self.consumed >= RELEASE_STEP {
            let (done, rest) = self.bytes.split_at(self.consumed);
            self.store.release(done);
            self.bytes = rest;
            self.consumed = 0;
        }
    }
}
