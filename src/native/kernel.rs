//! Symbols for the kernel that was recorded, which need not be the running kernel. They come from a copy of
//! `/proc/kallsyms`:
//!
//! ```text
//! ffffffff81000000 T _text
//! ffffffffc0a01010 t nf_hook_slow    [nf_tables]
//! ```
//!
//! A profile needs a few hundred of its 100,000 lines, so the lines are only indexed, and are parsed during a search.

use std::fs;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use ahash::HashMap;
use bstr::ByteSlice;
use stackpipe_simd::{find_either, find_near};

use super::find::{Store, SymbolSearch, open_regular};
use crate::io::text::{first_word, parse_hex};
use crate::io::{Error, Result, Source};

/// What a recording says about its kernel. An empty field means that the value is not known.
#[derive(Default)]
pub struct RecordedKernel {
    pub build_id: Vec<u8>,
    pub release: Vec<u8>,
    /// A reference symbol, such as `_text`, with the address that it had in the recording.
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

/// The symbol lists that have been loaded. Reading `/proc/kallsyms` takes 60 ms, so the running kernel is tried last.
#[derive(Default)]
pub struct KernelSymbols<'s> {
    /// The list that the user gave, or else perf's cached copy. The outer `None` means that it has not been looked for.
    saved: Option<Option<KernelList<'s>>>,
    running: Option<Option<KernelList<'s>>>,
}

impl<'s> KernelSymbols<'s> {
    /// Returns whether symbols exist for the kernel itself. It fails only if a list that the user gave cannot be read.
    pub fn find_kernel(&mut self, recorded: &RecordedKernel, search: &SymbolSearch, store: &'s Store) -> Result<bool> {
        self.find(|_| true, recorded, search, store)
    }

    pub fn find_module(
        &mut self,
        name: &[u8],
        start: u64,
        recorded: &RecordedKernel,
        search: &SymbolSearch,
        store: &'s Store,
    ) -> Result<bool> {
        self.find(|list| list.module_at(name, start).is_some(), recorded, search, store)
    }

    fn find(
        &mut self,
        serves: impl Fn(&KernelList<'s>) -> bool,
        recorded: &RecordedKernel,
        search: &SymbolSearch,
        store: &'s Store,
    ) -> Result<bool> {
        if self.saved.is_none() {
            self.saved = Some(KernelList::saved(recorded, search, store)?);
        }
        if self.running.is_none() && search.kallsyms.is_none() && !self.lists().any(&serves) {
            self.running = Some(KernelList::running(recorded, store));
        }
        Ok(self.lists().any(serves))
    }

    fn lists(&self) -> impl Iterator<Item = &KernelList<'s>> {
        [&self.saved, &self.running].into_iter().flatten().flatten()
    }

    pub fn symbol(&self, address: u64) -> Option<&'s [u8]> {
        let list = self.lists().next()?;
        list.symbols.kernel.find(address.wrapping_sub(list.shift.unwrap_or(0)))
    }

    /// Returns the addresses that have the same symbol as this one.
    pub fn extent(&self, address: u64) -> Option<Range<u64>> {
        let list = self.lists().next()?;
        let shift = list.shift.unwrap_or(0);
        let lines = &list.symbols.kernel;
        let next = lines.count_up_to(address.wrapping_sub(shift));
        let &[start, end] = lines.starts.get(next.checked_sub(1)?..)?.first_chunk()?;
        let [start, end] = [start, end].map(|line| address_at(lines.text, line).wrapping_add(shift));
        Some(start..end).filter(|extent| extent.contains(&address))
    }

    pub fn module_symbol(&self, name: &[u8], start: u64, offset: u64) -> Option<&'s [u8]> {
        self.lists().find_map(|list| list.module_at(name, start))?.find(start.wrapping_add(offset))
    }
}

struct KernelList<'s> {
    symbols: Kallsyms<'s>,
    /// The kernel's load address in the recording, minus its load address in this list.
    shift: Option<u64>,
}

impl<'s> KernelList<'s> {
    fn saved(recorded: &RecordedKernel, search: &SymbolSearch, store: &'s Store) -> Result<Option<Self>> {
        if let Some(path) = &search.kallsyms {
            let name = path.display().to_string();
            let text = read_given(path, store).map_err(|error| error.in_file(&name))?;
            let no_addresses = || Error::failed("this has no kernel addresses; copy /proc/kallsyms as root");
            return Self::new(text, recorded).map(Some).ok_or_else(|| no_addresses().in_file(&name));
        }
        let cached = search.file_system().cached(&recorded.build_id, "kallsyms");
        Ok(cached.iter().find_map(|path| Self::placed(store.map(&open_regular(path).ok()?).ok()?, recorded)))
    }

    fn running(recorded: &RecordedKernel, store: &'s Store) -> Option<Self> {
        if recorded.landmark.is_none() || !recorded.is_running() {
            return None;
        }
        Self::placed(store.keep(fs::read("/proc/kallsyms").ok()?), recorded)
    }

    /// Accepts a list only if the reference symbol is in it, because each boot loads the kernel at a different address.
    fn placed(text: &'s [u8], recorded: &RecordedKernel) -> Option<Self> {
        Self::new(text, recorded).filter(|list| list.shift.is_some())
    }

    fn new(text: &'s [u8], recorded: &RecordedKernel) -> Option<Self> {
        let symbols = Kallsyms::index(text)?;
        let shift_of = |(name, then): &(Vec<u8>, u64)| Some(then.wrapping_sub(symbols.kernel.address_of(name)?));
        Some(KernelList { shift: recorded.landmark.as_ref().and_then(shift_of), symbols })
    }

    /// Returns a kernel module's symbols, if the list has the module at the recorded address. Each load may place it
    /// elsewhere.
    fn module_at(&self, name: &[u8], start: u64) -> Option<&SymbolLines<'s>> {
        const PAGE: u64 = 4096;
        let symbols = self.symbols.modules.get(name)?;
        (symbols.first_address()?.wrapping_sub(start) < PAGE).then_some(symbols)
    }
}

fn read_given<'s>(path: &Path, store: &'s Store) -> Result<&'s [u8]> {
    if let Ok(text @ [b'0'..=b'9' | b'a'..=b'f', ..]) = open_regular(path).and_then(|file| store.map(&file)) {
        return Ok(text);
    }
    // The file cannot be mapped as text: it is compressed, or a pipe, or `/proc/kallsyms` itself.
    let mut text = Vec::new();
    Source::new(path.into(), None).open()?.read_to_end(&mut text).map_err(|error| Error::io("cannot read", &error))?;
    Ok(store.keep(text))
}

/// Copies the running kernel's vDSO out of this process's own memory.
pub fn own_vdso() -> Option<Vec<u8>> {
    let maps = fs::read("/proc/self/maps").ok()?;
    let (start, end) = first_word(maps.lines().find(|line| line.ends_with(b"[vdso]"))?).0.split_once_str("-")?;
    let start = parse_hex(start)?;
    let end = parse_hex(end)?;
    let mut image = vec![0; end.checked_sub(start)? as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut image, start).ok()?;
    Some(image)
}

/// The symbols of the kernel or of one module. Each symbol extends to the next.
#[derive(Default)]
pub struct SymbolLines<'s> {
    text: &'s [u8],
    /// The offset of each symbol's line in `text`, in address order.
    starts: Vec<u32>,
    is_unsorted: bool,
    last_address: &'s [u8],
}

impl<'s> SymbolLines<'s> {
    #[inline]
    fn add(&mut self, start: u32, address: &'s [u8]) {
        self.is_unsorted |= comes_before(address, self.last_address);
        self.last_address = address;
        self.starts.push(start);
    }

    fn finish(&mut self, text: &'s [u8]) {
        self.text = text;
        if self.is_unsorted {
            self.starts.sort_by_cached_key(|&start| address_at(text, start));
        }
    }

    fn name_at(&self, start: u32) -> &'s [u8] {
        let line = self.text[start as usize..].lines().next().unwrap_or_default();
        first_word(first_word(first_word(line).1).1).0
    }

    pub fn first_address(&self) -> Option<u64> {
        self.starts.first().map(|&start| address_at(self.text, start))
    }

    pub fn address_of(&self, name: &[u8]) -> Option<u64> {
        self.starts.iter().find(|&&start| self.name_at(start) == name).map(|&start| address_at(self.text, start))
    }

    /// When several symbols share an address, this returns the last, as perf does.
    pub fn find(&self, address: u64) -> Option<&'s [u8]> {
        Some(self.name_at(self.starts[self.count_up_to(address).checked_sub(1)?]))
    }

    /// Returns the number of symbols that start at or before an address.
    fn count_up_to(&self, address: u64) -> usize {
        let wanted = format!("{address:0width$x}", width = self.last_address.len());
        let is_before = |&start: &u32| {
            let line = &self.text[start as usize..];
            !comes_before(wanted.as_bytes(), &line[..line.len().min(wanted.len())])
        };
        self.starts.partition_point(is_before)
    }
}

/// Compares two addresses by their digits, which are padded with zeros to one width.
#[inline]
fn comes_before(address: &[u8], other: &[u8]) -> bool {
    match (address.try_into(), other.try_into()) {
        (Ok(address), Ok(other)) => u128::from_be_bytes(address) < u128::from_be_bytes(other),
        _ => (address.len(), address) < (other.len(), other),
    }
}

fn address_at(text: &[u8], start: u32) -> u64 {
    let digits = text[start as usize..].iter().take(16).map_while(|&byte| char::from(byte).to_digit(16));
    digits.fold(0, |address, digit| address << 4 | u64::from(digit))
}

#[derive(Default)]
pub struct Kallsyms<'s> {
    pub kernel: SymbolLines<'s>,
    pub modules: HashMap<&'s [u8], SymbolLines<'s>>,
}

impl<'s> Kallsyms<'s> {
    /// Returns `None` if the addresses are all zero, which is what most systems show to users other than root.
    pub fn index(text: &'s [u8]) -> Option<Kallsyms<'s>> {
        let mut list = Kallsyms::default();
        let mut start = 0;
        while start < text.len() {
            let length = find_near(b'\n', &text[start..]).unwrap_or(text.len() - start);
            list.add_line(&text[start..start + length], start.try_into().ok()?);
            start += length + 1;
        }
        list.modules.values_mut().chain([&mut list.kernel]).for_each(|lines| lines.finish(text));
        (address_at(text, *list.kernel.starts.last()?) != 0).then_some(list)
    }

    #[inline]
    fn add_line(&mut self, line: &'s [u8], start: u32) {
        let (address, rest) = line.split_at(find_either(b' ', b' ', line).unwrap_or(0));
        // Only code symbols are wanted, and not Arm's mapping symbols such as `$x`.
        let [b' ', b'T' | b't' | b'W' | b'w', b' ', name @ ..] = rest.trim_ascii_end() else { return };
        match name {
            [b'$', ..] => {}
            [in_module @ .., b']'] if let Some((_, module)) = in_module.rsplit_once_str("[") => {
                self.modules.entry(module).or_default().add(start, address);
            }
            _ => self.kernel.add(start, address),
        }
    }
}
