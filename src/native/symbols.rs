//! A table of symbols by address, which chooses among aliases as perf does.

use std::cmp::Reverse;

use crate::symbol::NameStyle;

/// How many symbols may stand within a function, and the function still be found behind them.
const MAX_NESTED: usize = 16;

/// The most preferred comes last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    Weak,
    Local,
    Global,
}

#[derive(Clone, Copy)]
pub struct Symbol<'s> {
    pub start: u64,
    /// With no size, this is where its section ends, and it runs to the next symbol before that.
    pub end: u64,
    pub has_size: bool,
    pub binding: Binding,
    pub name: &'s [u8],
}

#[derive(Default)]
pub struct SymbolTable<'s>(Vec<Symbol<'s>>);

impl<'s> SymbolTable<'s> {
    pub fn new(mut symbols: Vec<Symbol<'s>>) -> SymbolTable<'s> {
        symbols.sort_by_key(|symbol| symbol.start);
        SymbolTable(symbols)
    }

    pub fn find(&self, address: u64) -> Option<&'s [u8]> {
        let before = &self.0[..self.0.partition_point(|symbol| symbol.start <= address)];
        for (index, aliases) in before.chunk_by(|a, b| a.start == b.start).rev().take(MAX_NESTED).enumerate() {
            let has_size = aliases.iter().any(|symbol| symbol.has_size);
            let covers = |symbol: &&Symbol<'_>| address < symbol.end && symbol.has_size == has_size;
            if (has_size || index == 0)
                && let Some(symbol) = aliases.iter().filter(covers).reduce(preferred)
            {
                return Some(symbol.name);
            }
        }
        None
    }
}

fn preferred<'a, 's>(first: &'a Symbol<'s>, second: &'a Symbol<'s>) -> &'a Symbol<'s> {
    let rank = |symbol: &Symbol<'_>| {
        let name = NameStyle::Tidy.apply(symbol.name);
        (symbol.binding, Reverse(name.iter().take_while(|&&byte| byte == b'_').count()), name.len())
    };
    if rank(second) > rank(first) { second } else { first }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(symbols: &[(u64, u64, Binding, &'static str)]) -> SymbolTable<'static> {
        let symbol = |&(start, size, binding, name): &(u64, u64, Binding, &'static str)| {
            let end = if size == 0 { 100 } else { start + size };
            Symbol { start, end, has_size: size > 0, binding, name: name.as_bytes() }
        };
        SymbolTable::new(symbols.iter().map(symbol).collect())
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
        let table = table(&[(10, 0, global, "label"), (20, 20, global, "outer"), (24, 4, global, "inner")]);
        let names = [5, 19, 25, 30, 40].map(|address| table.find(address).map(|name| str::from_utf8(name).unwrap()));
        assert_eq!(names, [None, Some("label"), Some("inner"), Some("outer"), None]);
    }
}
