//! Finding the names of the kernel that was recorded, which need not be the one that runs now.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bstr::ByteSlice;

use super::files::{Store, open_regular};
use super::kallsyms::Kallsyms;
use super::modules::Lack;
use super::search::SymbolSearch;
use crate::io::text::{first_word, parse_hex};
use crate::io::{Error, Result, Source};

/// What a recording says of its kernel. Empty fields are not known.
#[derive(Default)]
pub struct RecordedKernel {
    pub build_id: Vec<u8>,
    pub release: Vec<u8>,
    /// A symbol, such as `_text`, and the address that it had.
    pub landmark: Option<(Vec<u8>, u64)>,
}

impl RecordedKernel {
    pub fn is_running(&self) -> bool {
        match fs::read("/sys/kernel/notes") {
            Ok(notes) if !self.build_id.is_empty() => notes.contains_str(&self.build_id),
            _ => fs::read("/proc/sys/kernel/osrelease").is_ok_and(|release| release.trim_ascii() == self.release),
        }
    }
}

pub struct KernelSymbols<'s> {
    list: Kallsyms<'s>,
    /// How much later the kernel was loaded in the recording than in the list.
    shift: Option<u64>,
}

impl<'s> KernelSymbols<'s> {
    /// The outer error is for a list that the user named.
    pub fn find(recorded: &RecordedKernel, search: &SymbolSearch, store: &'s Store) -> Result<Result<Self, Lack>> {
        if let Some(path) = &search.kallsyms {
            let name = path.display().to_string();
            let text = read_given(path, store).map_err(|error| error.in_file(&name))?;
            let no_addresses = || Error::failed("this has no kernel addresses; copy /proc/kallsyms as root");
            return Self::new(text, recorded).map(Ok).ok_or_else(|| no_addresses().in_file(&name));
        }
        // Each boot loads the kernel elsewhere, so with no landmark a list may be for other addresses.
        if recorded.landmark.is_none() {
            return Ok(Err(Lack::Kallsyms));
        }
        let running = recorded.is_running().then(|| fs::read("/proc/kallsyms").ok()).flatten();
        let cached = search.cached(&recorded.build_id, "kallsyms");
        let cached = cached.iter().filter_map(|path| store.map(&open_regular(path).ok()?).ok());
        let mut lists = running.map(|text| store.keep(text)).into_iter().chain(cached);
        Ok(lists.find_map(|text| Self::new(text, recorded).filter(|list| list.shift.is_some())).ok_or(Lack::Kallsyms))
    }

    fn new(text: &'s [u8], recorded: &RecordedKernel) -> Option<Self> {
        let list = Kallsyms::index(text)?;
        let shift_of = |(name, then): &(Vec<u8>, u64)| Some(then.wrapping_sub(list.kernel.address_of(name)?));
        Some(KernelSymbols { shift: recorded.landmark.as_ref().and_then(shift_of), list })
    }

    pub fn symbol(&self, address: u64) -> Option<&'s [u8]> {
        self.list.kernel.find(address.wrapping_sub(self.shift.unwrap_or(0)))
    }

    /// Whether the list has the module where the recording had it. Each load may put it elsewhere.
    pub fn has_module_at(&self, name: &[u8], start: u64) -> bool {
        const PAGE: u64 = 4096;
        let first = self.list.modules.get(name).and_then(|symbols| symbols.first_address());
        first.is_some_and(|first| first.wrapping_sub(start) < PAGE)
    }

    pub fn module_symbol(&self, name: &[u8], address: u64) -> Option<&'s [u8]> {
        self.list.modules.get(name)?.find(address)
    }
}

fn read_given<'s>(path: &Path, store: &'s Store) -> Result<&'s [u8]> {
    if let Ok(text @ [b'0'..=b'9' | b'a'..=b'f', ..]) = open_regular(path).and_then(|file| store.map(&file)) {
        return Ok(text);
    }
    // It is compressed, or a pipe, or the kernel's own file.
    let mut text = Vec::new();
    Source::new(path.into(), None).open()?.read_to_end(&mut text).map_err(|error| Error::io("cannot read", &error))?;
    Ok(store.keep(text))
}

/// The library that the running kernel maps into every process, this one too.
pub fn own_vdso() -> Option<Vec<u8>> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let (start, end) = first_word(maps.lines().find(|line| line.ends_with(b"[vdso]"))?).0.split_once_str("-")?;
    let (start, end) = (parse_hex(start)?, parse_hex(end)?);
    let mut image = vec![0; end.checked_sub(start)? as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut image, start).ok()?;
    Some(image)
}
