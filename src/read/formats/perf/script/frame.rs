//! A frame line, `ADDRESS [symbol[+0xOFFSET]] [(module)]`, and the names that it gives.

use bstr::ByteSlice;

use crate::io::text::{first_word, is_digits, is_hex};
use crate::read::Options;
use crate::symbol::NameStyle;
use crate::symbol::brackets::split_trailing_group;

pub struct FrameLine<'a> {
    pub address: &'a [u8],
    /// How far into the line the address ends.
    pub address_end: usize,
    /// The symbol and the module.
    pub rest: &'a [u8],
}

impl<'a> FrameLine<'a> {
    pub fn parse(line: &'a [u8]) -> Option<FrameLine<'a>> {
        let (address, rest) = first_word(line);
        let address_end = line.len() - rest.len();
        (is_hex(address) && address.len() <= 16).then(|| FrameLine { address, address_end, rest: rest.trim_ascii() })
    }
}

pub fn split_module(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    match split_trailing_group(text) {
        Some((symbol, module)) => (symbol, Some(module.strip_suffix(b" (deleted)").unwrap_or(module))),
        None => (text, None),
    }
}

/// A frame line's symbol and module.
#[derive(Clone, Copy)]
pub struct Code<'a> {
    /// Empty if it is not known.
    pub symbol: &'a [u8],
    pub module: &'a [u8],
}

impl<'a> Code<'a> {
    /// `None` if the line was cut off inside its module.
    pub fn parse(text: &'a [u8]) -> Option<Code<'a>> {
        let (symbol, module) = split_module(text.trim_ascii());
        let opens_module = |at: usize| matches!(symbol[at + 2..], [] | [b'/' | b'[', ..]);
        if module.is_none() && symbol.rfind(" (").is_some_and(|at| opens_module(at) && !symbol[at..].contains(&b')')) {
            return None;
        }
        let symbol = match symbol.rfind_byte(b'+').map(|plus| symbol.split_at(plus)) {
            Some((name, [b'+', b'0', b'x', offset @ ..])) if is_hex(offset) => name,
            _ => symbol,
        };
        Some(Code { symbol: if symbol == b"[unknown]" { b"" } else { symbol }, module: module.unwrap_or(b"") })
    }

    /// As much of the module as bears on the frame's name. A JIT has a module for each process, or each method.
    pub fn module_kind(self) -> &'a [u8] {
        if !self.symbol.is_empty() && self.is_jit() { b"[JIT app cache]" } else { self.module }
    }

    fn is_jit(self) -> bool {
        let stem = |prefix: &[u8], suffix: &[u8]| basename(self.module.strip_suffix(suffix)?).strip_prefix(prefix);
        stem(b"perf-", b".map").is_some_and(is_digits)
            || stem(b"jitted-", b".so").is_some()
            || self.module == b"[JIT app cache]"
    }

    fn is_kernel(self) -> bool {
        let name = basename(self.module);
        matches!(self.module, [b'[', .., b']']) && self.module != b"[unknown]"
            || name.starts_with(b"vmlinux")
            || name.ends_with(b".ko")
            || name.contains_str(".ko.")
    }

    /// The frames that this stands for, outermost first. There are several where a JIT has inlined.
    pub fn names(self, address: &[u8], options: &Options) -> Vec<Vec<u8>> {
        let is_jit = self.is_jit();
        let mut names = if self.symbol.is_empty() {
            let module = if matches!(self.module, b"" | b"[unknown]") { b"unknown" } else { basename(self.module) };
            let address = if options.addresses { [b" <", address, b">"].concat() } else { Vec::new() };
            vec![[b"[", module, &address, b"]"].concat()]
        } else {
            let style = options.names.unwrap_or(NameStyle::Tidy);
            match is_jit {
                true => {
                    inlined_calls(self.symbol).map(|name| style.apply(without_java_l(name, style)).into()).collect()
                }
                false => vec![style.apply(self.symbol).into_owned()],
            }
        };
        let mark = match is_jit {
            true => options.mark_jit.then_some(b"_[j]"),
            false => (options.mark_kernel && self.is_kernel()).then_some(b"_[k]"),
        };
        for (index, name) in names.iter_mut().enumerate() {
            if let Some(mark) = if index > 0 { Some(b"_[i]") } else { mark }
                && !name.ends_with(mark)
                && !name.ends_with(b"_[i]")
            {
                name.extend(mark);
            }
        }
        names
    }
}

fn basename(path: &[u8]) -> &[u8] {
    &path[path.rfind_byte(b'/').map_or(0, |slash| slash + 1)..]
}

/// The parts of `a->b->c`. The arrow of `operator->` divides nothing.
fn inlined_calls(symbol: &[u8]) -> impl Iterator<Item = &[u8]> {
    let arrows = symbol.find_iter("->").filter(|&at| !symbol[..at].ends_with(b"operator"));
    let mut start = 0;
    arrows.chain([symbol.len()]).map(move |end| &symbol[std::mem::replace(&mut start, end + 2)..end])
}

/// `Ljava/io/File;::read` is a class in the JVM's own spelling.
fn without_java_l(name: &[u8], style: NameStyle) -> &[u8] {
    let Some(class) = name.strip_prefix(b"L").filter(|_| style != NameStyle::Full) else { return name };
    let after_package = class.iter().find(|&&byte| !byte.is_ascii_alphanumeric() && !b"_$".contains(&byte));
    if after_package == Some(&b'/') { class } else { name }
}

/// The text of a line that `-F +srcline` puts under a frame: `Some(None)` if it gives no real position.
pub fn source_position(line: &[u8]) -> Option<Option<&[u8]>> {
    let mut text = line.trim_ascii();
    while let Some((head, remark)) = split_trailing_group(text)
        && (remark == b"inlined" || remark.starts_with(b"discriminator "))
    {
        text = head;
    }
    if let Some(address) = text.strip_suffix(b"]").and_then(|text| text.rsplit_once_str("[")) {
        return is_hex(address.1).then_some(None);
    }
    let (file, number) = text.rsplit_once_str(":")?;
    let real = !matches!(file, b"" | b"??" | b".") && !matches!(number, b"0" | b"?");
    (is_digits(number) || number == b"?").then(|| real.then_some(text))
}
