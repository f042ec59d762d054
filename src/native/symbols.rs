//! A table of symbols by address, which chooses among aliases as perf does.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use ahash::HashMap;
use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, SectionKind, SymbolIndex, SymbolKind};

use super::elf::Elf;
use crate::symbol::NameStyle;

/// The most symbols that a lookup steps back over to find the function that encloses them.
const MAX_NESTED: usize = 16;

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
#[derive(Clone, Copy)]
struct Entry {
    start: u64,
    source: u32,
    index: u32,
}

#[derive(Default)]
pub struct SymbolTable<'s> {
    sources: Vec<Source<'s>>,
    entries: Vec<Entry>,
    /// The groups of symbols with the same address that have been parsed. The key is the index of the group's last
    /// entry. The value is the index of its first entry, and its symbols in order of preference.
    aliases: HashMap<usize, (usize, Vec<Symbol<'s>>)>,
}

impl<'s> SymbolTable<'s> {
    pub fn add_full_table(&mut self, elf: &Arc<Elf<'s>>) {
        self.add_elf_symbols(elf.file.symbols());
        self.sources.push(Source::FullTable(elf.clone()));
    }

    pub fn add_exported(&mut self, elf: &Arc<Elf<'s>>) {
        self.add_elf_symbols(elf.file.dynamic_symbols());
        self.sources.push(Source::Exported(elf.clone()));
    }

    pub fn add_list(&mut self, symbols: Vec<Symbol<'s>>) {
        let source = self.sources.len() as u32;
        self.entries.extend(symbols.iter().zip(0..).map(|(symbol, index)| Entry {
            start: symbol.start,
            source,
            index,
        }));
        self.sources.push(Source::List(symbols));
    }

    fn add_elf_symbols(&mut self, symbols: object::SymbolIterator<'s, '_>) {
        let source = self.sources.len() as u32;
        for symbol in symbols.filter(|symbol| may_be_code(symbol) && symbol.section_index().is_some()) {
            self.entries.push(Entry { start: symbol.address(), source, index: symbol.index().0 as u32 });
        }
    }

    pub fn sorted(mut self) -> SymbolTable<'s> {
        self.entries.sort_unstable_by_key(|entry| entry.start);
        self
    }

    pub fn find(&mut self, address: u64) -> Option<&'s [u8]> {
        self.symbol_at(address).map(|symbol| symbol.name)
    }

    pub fn symbol_at(&mut self, address: u64) -> Option<Symbol<'s>> {
        // The address of a Thumb function has its lowest bit set.
        let mut end = self.entries.partition_point(|entry| entry.start <= address | 1);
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

fn may_be_code(symbol: &object::Symbol<'_, '_>) -> bool {
    matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Label | SymbolKind::Unknown)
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
    fn a_symbol_covers_its_size_or_runs_to_the_next() {
        let global = Binding::Global;
        let mut table = table(&[(10, 0, global, "label"), (20, 20, global, "outer"), (24, 4, global, "inner")]);
        let names = [5, 19, 25, 30, 40].map(|address| table.find(address).map(|name| str::from_utf8(name).unwrap()));
        assert_eq!(names, [None, Some("label"), Some("inner"), Some("outer"), None]);
    }
}
