//! A table of symbols by address, which chooses among aliases as perf does.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use ahash::HashMap;
use object::read::elf::{ElfFile, FileHeader, Sym};
use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, SectionKind, SymbolIndex, SymbolKind};

use super::elf::Elf;
use crate::symbol::NameStyle;

/// The most symbols that a lookup steps back over to find the function that encloses them.
const MAX_NESTED: usize = 16;
const ENTRIES_PER_BUCKET: u64 = 2;

/// The variants are in order of increasing preference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    Weak,
    Local,
    Global,
}

#[derive(Clone, Copy)]
pub struct Symbol<'s> {
    pub start: u64,
    /// For a symbol without a size, this is the end of its section, and the symbol extends to the next symbol.
    pub end: u64,
    pub has_size: bool,
    pub binding: Binding,
    pub name: &'s [u8],
}

enum Source<'s> {
    FullTable(Arc<Elf<'s>>),
    Exported(Arc<Elf<'s>>),
    List(Vec<Symbol<'s>>),
}

/// An index entry for one symbol. A profile uses few of a large program's symbols, so each is only parsed when a lookup
/// reaches it.
#[derive(Clone, Copy, Default)]
struct Entry {
    start: u64,
    source: u32,
    index: u32,
}

/// The first bucket starts at `lowest`, and each covers two to the power of `bits` addresses.
#[derive(Default)]
struct Buckets {
    lowest: u64,
    bits: u32,
}

impl Buckets {
    fn of(&self, address: u64) -> usize {
        (address.saturating_sub(self.lowest) >> self.bits) as usize
    }
}

#[derive(Default)]
pub struct SymbolTable<'s> {
    sources: Vec<Source<'s>>,
    /// The entries in order of their addresses.
    entries: Vec<Entry>,
    buckets: Buckets,
    bucket_ends: Vec<u32>,
    /// The groups of symbols with the same address that have been parsed. The key is the index of the group's last
    /// entry. The value is the index of its first entry, and its symbols in order of preference.
    aliases: HashMap<usize, (usize, Vec<Symbol<'s>>)>,
    /// Maps a number of entries to the lowest address after them that has been found to have no symbol. In a stripped
    /// program most addresses are in a few such gaps.
    gaps: HashMap<usize, u64>,
}

impl<'s> SymbolTable<'s> {
    pub fn add_full_table(&mut self, elf: &Arc<Elf<'s>>) {
        self.sources.push(Source::FullTable(elf.clone()));
    }

    pub fn add_exported(&mut self, elf: &Arc<Elf<'s>>) {
        self.sources.push(Source::Exported(elf.clone()));
    }

    pub fn add_list(&mut self, symbols: Vec<Symbol<'s>>) {
        self.sources.push(Source::List(symbols));
    }

    /// Indexes the symbols. They are first dealt into buckets by their address, which is several times faster than one
    /// sort of them all, and shortens each search too.
    pub fn sorted(mut self) -> SymbolTable<'s> {
        let mut count = 0_u64;
        let mut highest = 0;
        let mut lowest = u64::MAX;
        each_entry(&self.sources, |entry| {
            count += 1;
            lowest = lowest.min(entry.start);
            highest = highest.max(entry.start);
        });
        let width = highest.saturating_sub(lowest) / (count / ENTRIES_PER_BUCKET + 1);
        self.buckets = Buckets { lowest, bits: width.checked_ilog2().map_or(0, |bits| (bits + 1).min(u64::BITS - 1)) };

        let mut ends = vec![0_u32; self.buckets.of(highest) + 2];
        each_entry(&self.sources, |entry| ends[self.buckets.of(entry.start) + 1] += 1);
        for index in 1..ends.len() {
            ends[index] += ends[index - 1];
        }
        // Each bucket's start moves on as it is filled, and so becomes its end.
        self.entries = vec![Entry::default(); count as usize];
        each_entry(&self.sources, |entry| {
            let end = &mut ends[self.buckets.of(entry.start)];
            self.entries[*end as usize] = entry;
            *end += 1;
        });
        let mut start = 0;
        for &end in &ends {
            self.entries[start..end as usize].sort_unstable_by_key(|entry| entry.start);
            start = end as usize;
        }
        self.bucket_ends = ends;
        self
    }

    /// Returns the number of entries that start at or before an address.
    fn entries_up_to(&self, address: u64) -> usize {
        let bucket = self.buckets.of(address);
        let Some(&end) = self.bucket_ends.get(bucket) else { return self.entries.len() };
        let start = bucket.checked_sub(1).map_or(0, |before| self.bucket_ends[before] as usize);
        start + self.entries[start..end as usize].partition_point(|entry| entry.start <= address)
    }

    pub fn find(&mut self, address: u64) -> Option<&'s [u8]> {
        self.symbol_at(address).map(|symbol| symbol.name)
    }

    /// Returns addresses around this one that all have its symbol, unless that symbol is hidden by others in part.
    pub fn extent(&mut self, address: u64) -> Option<Range<u64>> {
        let symbol = self.symbol_at(address)?;
        let end = self.entries_up_to(address | 1);
        let (_, aliases) = self.aliases.get(&end.checked_sub(1)?)?;
        let is_preferred = aliases.first().is_some_and(|best| (best.start, best.end) == (symbol.start, symbol.end));
        let next = self.entries.get(end).map_or(u64::MAX, |entry| entry.start & !1);
        Some(symbol.start..symbol.end.min(next)).filter(|extent| is_preferred && extent.contains(&address))
    }

    pub fn symbol_at(&mut self, address: u64) -> Option<Symbol<'s>> {
        // The address of a Thumb function has its lowest bit set.
        let preceding = self.entries_up_to(address | 1);
        if self.gaps.get(&preceding).is_some_and(|&start| start <= address) {
            return None;
        }
        let mut end = preceding;
        let mut passed = 0;
        while end > 0 && passed < MAX_NESTED {
            let (first, aliases) = self.aliases.entry(end - 1).or_insert_with(|| {
                let start = self.entries[end - 1].start;
                let first = self.entries[..end].iter().rposition(|entry| entry.start != start).map_or(0, |at| at + 1);
                (first, ranked(&self.sources, &mut self.entries, first..end))
            });
            let covers = |symbol: &&Symbol<'_>| (symbol.start..symbol.end).contains(&address);
            if let Some(symbol) = aliases.iter().find(covers).filter(|symbol| symbol.has_size || passed == 0) {
                return Some(*symbol);
            }
            passed += usize::from(aliases.first().is_some_and(|symbol| symbol.start <= address));
            end = *first;
        }
        // The last of the entries may start just after an even address, and then ends the gap.
        if self.entries[..preceding].last().is_none_or(|entry| entry.start <= address) {
            self.gaps.insert(preceding, address);
        }
        None
    }
}

/// Parses the symbols that start at one address, and sorts them by preference. Symbols without a size are kept only if
/// none has a size.
fn ranked<'s>(sources: &[Source<'s>], entries: &mut [Entry], range: Range<usize>) -> Vec<Symbol<'s>> {
    let entries = &mut entries[range];
    entries.sort_unstable_by_key(|entry| (entry.source, entry.index));
    let mut aliases =
        Vec::from_iter(entries.iter().filter_map(|entry| sources[entry.source as usize].read(entry.index)));
    if aliases.iter().any(|symbol| symbol.has_size) {
        aliases.retain(|symbol| symbol.has_size);
    }
    aliases.dedup_by_key(|symbol| symbol.name);
    // Ranking by name needs demangling, which is slow, so the symbols with a worse binding are dropped first.
    let mut best_of_each_end: HashMap<u64, Binding> = HashMap::default();
    for symbol in &aliases {
        let best = best_of_each_end.entry(symbol.end).or_insert(symbol.binding);
        *best = symbol.binding.max(*best);
    }
    aliases.retain(|symbol| symbol.binding == best_of_each_end[&symbol.end]);
    aliases.sort_by_cached_key(|symbol| {
        let name = NameStyle::Tidy.apply(symbol.name);
        (Reverse(symbol.binding), name.iter().take_while(|&&byte| byte == b'_').count(), Reverse(name.len()))
    });
    aliases
}

impl<'s> Source<'s> {
    fn read(&self, index: u32) -> Option<Symbol<'s>> {
        let (elf, table) = match self {
            Source::FullTable(elf) => (elf, elf.file.symbol_table()?),
            Source::Exported(elf) => (elf, elf.file.dynamic_symbol_table()?),
            Source::List(symbols) => return symbols.get(index as usize).copied(),
        };
        code_symbol(elf, &table.symbol_by_index(SymbolIndex(index as usize)).ok()?)
    }
}

/// Calls `visit` for each symbol that may be of code.
fn each_entry(sources: &[Source<'_>], mut visit: impl FnMut(Entry)) {
    for (symbols, source) in sources.iter().zip(0..) {
        let mut visit = |start: u64, index: usize| visit(Entry { start, source, index: index as u32 });
        let is_exported = matches!(symbols, Source::Exported(_));
        match symbols {
            Source::List(symbols) => symbols.iter().enumerate().for_each(|(index, symbol)| visit(symbol.start, index)),
            Source::FullTable(elf) | Source::Exported(elf) => match &elf.file {
                object::File::Elf32(file) => each_elf_symbol(file, is_exported, visit),
                object::File::Elf64(file) => each_elf_symbol(file, is_exported, visit),
                _ => {}
            },
        }
    }
}

/// This reads the raw table, since the interface that `object` has for all formats takes several times as long.
fn each_elf_symbol<H: FileHeader>(file: &ElfFile<'_, H>, is_exported: bool, mut visit: impl FnMut(u64, usize)) {
    use object::elf::{STT_FUNC, STT_GNU_IFUNC, STT_NOTYPE};
    let table = if is_exported { file.elf_dynamic_symbol_table() } else { file.elf_symbol_table() };
    for (index, symbol) in table.symbols().iter().enumerate() {
        let may_be_code = matches!(symbol.st_type(), STT_FUNC | STT_GNU_IFUNC | STT_NOTYPE);
        if may_be_code && !symbol.is_undefined(file.endian()) && !symbol.is_absolute(file.endian()) {
            visit(symbol.st_value(file.endian()).into(), index);
        }
    }
}

fn code_symbol<'s>(elf: &Elf<'s>, symbol: &object::Symbol<'s, '_>) -> Option<Symbol<'s>> {
    let section = elf.file.section_by_index(symbol.section_index()?).ok()?;
    // With link-time optimisation, GCC puts a label in `.debug_info`. Its offset there may look like an address of code.
    if matches!(section.kind(), SectionKind::Other | SectionKind::OtherString | SectionKind::Debug) {
        return None;
    }
    // Arm's mapping symbols, such as `$x` and `$d`, only mark where code and data begin.
    let name = symbol.name_bytes().ok().filter(|name| !matches!(name, [] | [b'$', _] | [b'$', _, b'.', ..]))?;
    if elf.is_kernel_module() && section.name() != Ok(".text") {
        return None;
    }
    // In 32-bit Arm, the lowest bit marks Thumb code.
    let is_thumb = symbol.kind() == SymbolKind::Text && elf.file.architecture() == object::Architecture::Arm;
    let start = symbol.address() & !u64::from(is_thumb);
    let has_size = symbol.size() > 0;
    let end = if has_size { start.checked_add(symbol.size()) } else { section.address().checked_add(section.size()) };
    let binding = match (symbol.is_weak(), symbol.is_global()) {
        (true, _) => Binding::Weak,
        (_, true) => Binding::Global,
        _ => Binding::Local,
    };
    Some(Symbol { start, end: end?, has_size, binding, name })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(symbols: &[(u64, u64, Binding, &'static str)]) -> SymbolTable<'static> {
        let symbol = |&(start, size, binding, name): &(u64, u64, Binding, &'static str)| {
            let end = if size == 0 { 100 } else { start + size };
            Symbol { start, end, has_size: size > 0, binding, name: name.as_bytes() }
        };
        let mut table = SymbolTable::default();
        table.add_list(symbols.iter().map(symbol).collect());
        table.sorted()
    }

    #[test]
    fn aliases_rank_by_size_binding_underscores_and_length() {
        let mut aliases = vec![
            (0, 0, Binding::Global, "no_size"),
            (0, 8, Binding::Weak, "weak"),
            (0, 8, Binding::Local, "local"),
            (0, 8, Binding::Global, "__underscores"),
            (0, 8, Binding::Global, "short"),
            (0, 8, Binding::Global, "longer"),
        ];
        while let Some(&(.., best)) = aliases.last() {
            assert_eq!(table(&aliases).find(4), Some(best.as_bytes()));
            aliases.pop();
        }
    }

    #[test]
    fn an_earlier_look_up_changes_no_answer() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..100 {
            let symbols = ["a", "b", "c", "d"].map(|name| (random.u64(..60), random.u64(..9), Binding::Global, name));
            let mut used = table(&symbols);
            for address in 0..80 {
                assert_eq!(used.find(address), table(&symbols).find(address), "{address}");
            }
        }
    }

    #[test]
    fn buckets_agree_with_a_search_of_all_entries_however_the_addresses_are_spread() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let mut address = || random.u64(..u64::MAX) >> random.u32(..64);
            let starts = Vec::from_iter((0..address() % 40).map(|_| address()));
            let table = table(&Vec::from_iter(starts.iter().map(|&start| (start, 1, Binding::Global, "f"))));
            assert!(table.entries.is_sorted_by_key(|entry| entry.start));
            for wanted in starts.iter().copied().chain([0, address(), u64::MAX]) {
                assert_eq!(table.entries_up_to(wanted), starts.iter().filter(|&&start| start <= wanted).count());
            }
        }
    }

    #[test]
    fn every_address_of_an_extent_has_the_same_symbol() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut found = 0;
        for _ in 0..500 {
            let bindings = [Binding::Weak, Binding::Local, Binding::Global];
            let symbol = |name| (random.u64(..40), random.u64(..16), bindings[random.usize(..3)], name);
            let mut table = table(&["a", "b", "c", "d", "e", "f", "g", "h"].map(symbol));
            for address in 0..60 {
                for other in table.extent(address).unwrap_or_default() {
                    assert_eq!(table.find(other), table.find(address));
                    found += 1;
                }
            }
        }
        assert!(found > 10_000);
    }

    #[test]
    fn a_symbol_covers_its_size_or_runs_to_the_next() {
        let global = Binding::Global;
        let mut table = table(&[(10, 0, global, "label"), (20, 20, global, "outer"), (24, 4, global, "inner")]);
        let names = [5, 19, 25, 30, 40].map(|address| table.find(address).map(|name| str::from_utf8(name).unwrap()));
        assert_eq!(names, [None, Some("label"), Some("inner"), Some("outer"), None]);
    }
}
