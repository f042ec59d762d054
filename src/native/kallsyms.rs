//! The kernel's list of its symbols, and of its modules'.
//!
//! ```text
//! ffffffff81000000 T _text
//! ffffffffc0a01010 t nf_hook_slow    [nf_tables]
//! ```

use ahash::AHashMap;
use bstr::ByteSlice;

use super::symbols::{Binding, Symbol, SymbolTable};
use crate::io::text::parse_hex;
use crate::simd::find_either;

pub struct Kallsyms<'s> {
    pub kernel: SymbolTable<'s>,
    pub modules: AHashMap<&'s [u8], SymbolTable<'s>>,
    /// The address of the symbol that was asked for.
    pub landmark: Option<u64>,
}

impl<'s> Kallsyms<'s> {
    /// `None` if it has no addresses, which only root may see on most systems.
    pub fn parse(text: &'s [u8], landmark_name: &[u8]) -> Option<Kallsyms<'s>> {
        let (mut kernel, mut modules, mut landmark) = (Vec::new(), AHashMap::<_, Vec<_>>::new(), None);
        for (symbol, module) in text.lines().filter_map(parse_line) {
            match module {
                Some(module) => modules.entry(module).or_default().push(symbol),
                None => kernel.push(symbol),
            }
            if module.is_none() && symbol.name == landmark_name {
                landmark = Some(symbol.start);
            }
        }
        let modules = modules.into_iter().map(|(name, symbols)| (name, SymbolTable::new(symbols))).collect();
        (!kernel.is_empty()).then(|| Kallsyms { kernel: SymbolTable::new(kernel), modules, landmark })
    }
}

fn parse_line(line: &[u8]) -> Option<(Symbol<'_>, Option<&[u8]>)> {
    let (address, rest) = line.split_at(find_either(b' ', b' ', line)?);
    let (binding, rest) = match rest {
        [b' ', b'T', b' ', rest @ ..] => (Binding::Global, rest),
        [b' ', b't', b' ', rest @ ..] => (Binding::Local, rest),
        [b' ', b'W' | b'w', b' ', rest @ ..] => (Binding::Weak, rest),
        _ => return None,
    };
    let (name, module) = match rest.strip_suffix(b"]").and_then(|rest| rest.rsplit_once_str("[")) {
        Some((name, module)) => (name, Some(module)),
        None => (rest, None),
    };
    let start = parse_hex(address).filter(|&start| start != 0 && !name.starts_with(b"$"))?;
    Some((Symbol { start, end: u64::MAX, has_size: false, binding, name: name.trim_ascii_end() }, module))
}
