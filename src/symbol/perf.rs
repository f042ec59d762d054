//! Names frames as perf's users know them: code with no symbol, and the marks for kernel, JIT and inlined frames.

use bstr::ByteSlice;

use super::frame::{FrameInfo, is_regular_expression, without_tier};
use super::{NameStyle, basename};
use crate::io::text::is_digits;

#[derive(Clone, Copy, Default)]
pub struct Marks {
    pub kernel: bool,
    pub jit: bool,
}

/// Whether a module holds code that a JIT compiler made.
pub fn is_jit(module: &[u8]) -> bool {
    let stem = |prefix: &[u8], suffix: &[u8]| basename(module.strip_suffix(suffix)?).strip_prefix(prefix);
    stem(b"perf-", b".map").is_some_and(is_digits)
        || stem(b"jitted-", b".so").is_some()
        || is_jit_dump(module)
        || module == b"[JIT app cache]"
}

fn is_kernel(module: &[u8]) -> bool {
    let name = basename(module);
    matches!(module, [b'[', .., b']']) && module != b"[unknown]"
        || name.starts_with(b"vmlinux")
        || name.starts_with(b"bpf_prog_")
        || name.starts_with(b"bpf_trampoline_")
        || name.ends_with(b".ko")
        || name.contains_str(".ko.")
}

/// Returns the names of the frames that one of perf's frames stands for, outermost first. There are several where a JIT
/// compiler has inlined calls.
pub fn frame_names(info: FrameInfo<'_>, style: NameStyle, marks: Marks) -> Vec<Vec<u8>> {
    let is_jit = is_jit(info.module);
    let mut names = if info.name.is_empty() {
        vec![name_without_symbol(info)]
    } else if is_jit && !is_regular_expression(info.name) {
        inlined_calls(info.name).map(|name| jit_name(name, style)).collect()
    } else {
        vec![style.apply(info.name).into_owned()]
    };
    if is_jit && marks.jit {
        add_mark(&mut names[0], b"_[j]");
    } else if !is_jit && marks.kernel && is_kernel(info.module) {
        add_mark(&mut names[0], b"_[k]");
    }
    for inlined in &mut names[1..] {
        add_mark(inlined, b"_[i]");
    }
    names
}

fn name_without_symbol(info: FrameInfo<'_>) -> Vec<u8> {
    let module = if matches!(info.module, b"" | b"[unknown]") { b"unknown" } else { basename(info.module) };
    let address = info.address.map_or(String::new(), |address| format!(" <{address:x}>"));
    [b"[", module, address.as_bytes(), b"]"].concat()
}

pub fn is_jit_dump(path: &[u8]) -> bool {
    let name = path.strip_suffix(b".dump").and_then(|stem| basename(stem).strip_prefix(b"jit-"));
    name.is_some_and(|name| name.first().is_some_and(u8::is_ascii_digit))
}

fn add_mark(name: &mut Vec<u8>, mark: &[u8]) {
    if !name.ends_with(mark) && !name.ends_with(b"_[i]") {
        name.extend(mark);
    }
}

/// Splits a JIT's list of inlined calls, `a->b->c`. The arrow of `operator->` does not split it.
fn inlined_calls(symbol: &[u8]) -> impl Iterator<Item = &[u8]> {
    let arrows = symbol.find_iter("->").filter(|&at| !symbol[..at].ends_with(b"operator"));
    let mut start = 0;
    arrows.chain([symbol.len()]).map(move |end| {
        let name = &symbol[start..end];
        start = end + 2;
        name
    })
}

/// Styles a name from a JIT's map. A script's function ends in the path of its file, where a bracket opens no argument
/// list: `py::f:/a (b)/c.py`.
fn jit_name(name: &[u8], style: NameStyle) -> Vec<u8> {
    let name = &if style == NameStyle::Short { without_tier(without_return_type(name)) } else { name.into() };
    let path = [":/", " /", ":./", " ./"].iter().filter_map(|opening| name.find(opening)).min();
    match path.filter(|&at| !name[..at].contains(&b'(') && name[at..].contains(&b'(')) {
        Some(at) => [&style.apply(&name[..at]), &name[at..]].concat(),
        None => style.apply(without_java_l(name, style)).into(),
    }
}

/// Removes the return type that the JVM's own map has, as in `int java.lang.String.indexOf(int)`.
fn without_return_type(name: &[u8]) -> &[u8] {
    let is_java = |text: &[u8]| {
        text.iter().all(|&byte| byte.is_ascii_alphanumeric() || b"._$[]<>/".contains(&byte) || byte > 127)
    };
    match name.split_once_str("(").and_then(|(head, _)| head.split_once_str(" ")) {
        Some((result, method)) if is_java(result) && is_java(method) && method.contains(&b'.') => {
            &name[result.len() + 1..]
        }
        _ => name,
    }
}

/// Removes the `L` with which the JVM spells a class, as in `Ljava/io/File;::read`.
fn without_java_l(name: &[u8], style: NameStyle) -> &[u8] {
    let Some(class) = name.strip_prefix(b"L").filter(|_| style != NameStyle::Full) else { return name };
    let after_package = class.iter().find(|&&byte| !byte.is_ascii_alphanumeric() && !b"_$".contains(&byte));
    if after_package == Some(&b'/') { class } else { name }
}
