//! Shortens a name for a box that may be too narrow for it. The name loses its position, then its template arguments,
//! and then its package and namespaces from the left. The function's own name is cut last.

use bstr::ByteSlice;
use stackpipe_simd::find_text;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::brackets::closer;
use super::frame::without_position;
use super::{FrameInfo, NameStyle};

/// Compilers add these to a function's name for its parts and its closures. They are listed without any digits at their
/// end.
const PARTS: [&str; 13] = [
    "",
    "abi",
    "cold",
    "constprop",
    "deferwrap",
    "func",
    "gowrap",
    "isra",
    "llvm",
    "localalias",
    "lto_priv",
    "operator()",
    "part",
];

/// In fewer columns than this, a part of a name says nothing.
pub const MIN_ROOM: usize = 3;

pub struct Label {
    /// The name without its position, module and arguments.
    pub plain: String,
    /// The offsets in `plain` at which a shorter label may start, from left to right.
    pub cuts: Vec<usize>,
}

impl Label {
    pub fn of(name: &str) -> Label {
        let name = without_position(name.as_bytes());
        // A script's function may be followed by its file.
        let name = &name[..[" /", " ./", " file:"]
            .iter()
            .filter_map(|path| find_text(path.as_bytes(), name))
            .min()
            .unwrap_or(name.len())];
        let name = FrameInfo::module_of_text(name)
            .and_then(|module| name.strip_prefix(module)?.strip_prefix(b"`"))
            .unwrap_or(name);
        let plain = NameStyle::Short.apply(&without_trait(name)).to_str_lossy().into_owned();
        Label { cuts: cuts(plain.as_bytes()), plain }
    }

    /// Returns the longest form that fits in `room` columns, or else the start of the shortest form.
    pub fn fit(&self, room: usize) -> String {
        if room < MIN_ROOM {
            return String::new();
        }
        let mut forms = [0].iter().chain(&self.cuts).map(|&start| &self.plain[start..]);
        if let Some(form) = forms.clone().find(|form| form.width() <= room) {
            return form.into();
        }
        let mut used = 0;
        let fits = |character: &char| {
            used += character.width().unwrap_or(0);
            used < room
        };
        forms.next_back().unwrap_or_default().chars().take_while(fits).chain(['…']).collect()
    }
}

/// Returns as much of a name as fits in `room` columns.
pub fn fit(name: &str, room: usize) -> String {
    if name.width() <= room { name.into() } else { Label::of(name).fit(room) }
}

/// Turns Rust's `<Type as Trait>::method` into `Type::method`.
fn without_trait(name: &[u8]) -> Vec<u8> {
    match name.starts_with(b"<").then(|| closer(name, 0)).flatten() {
        Some(close) if name[close + 1..].starts_with(b"::") => {
            let inside = &name[1..close];
            [&inside[..inside.rfind(" as ").unwrap_or(inside.len())], &name[close + 1..]].concat()
        }
        _ => name.to_vec(),
    }
}

fn cuts(name: &[u8]) -> Vec<usize> {
    let mut cuts = Vec::new();
    let mut at = 0;
    while let Some(&byte) = name.get(at).filter(|&&byte| byte != b' ') {
        at += 1;
        match byte {
            b'(' | b'[' | b'{' | b'<' => at = closer(name, at - 1).map_or(name.len(), |close| close + 1),
            // The dots in a Go package's path are not places to cut.
            b'/' => cuts = vec![at],
            b'.' => cuts.push(at),
            b':' if name.get(at) == Some(&b':') => {
                at += 1;
                cuts.push(at);
            }
            _ => continue,
        }
    }
    let mut end = name.len();
    while let Some(start) = cuts.pop_if(|start| is_part(&name[*start..end])) {
        end = name[..start].trim_end_with(|mark| ".:/".contains(mark)).len().max(cuts.last().copied().unwrap_or(0));
    }
    cuts
}

fn is_part(segment: &[u8]) -> bool {
    let stem = super::frame::without_mark(segment).trim_end_with(|digit| digit.is_ascii_digit());
    PARTS.iter().any(|part| part.as_bytes() == stem) || segment.starts_with(b"{")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_functions_own_name_gives_way_last() {
        for (name, room, expected) in [
            ("cmd/compile/internal/ssa.(*Func).newValue", 22, "ssa.(*Func).newValue"),
            ("cmd/compile/internal/ssa.(*Func).newValue", 10, "newValue"),
            ("cmd/compile/internal/ssa.(*Func).newValue", 5, "newV…"),
            ("example.org/db.flush.func1.2", 14, "flush.func1.2"),
            ("example.org/db.flush.func1.2", 8, "flush.f…"),
            ("std::vector<std::pair<int, int> >::push_back", 20, "vector::push_back"),
            ("<db::Log<T> as core::ops::Drop>::drop::{{closure}}", 22, "Log::drop::{{closure}}"),
            ("java.util.HashMap.put", 12, "HashMap.put"),
            ("flush (/srv/app/log.py:88)", 9, "flush"),
            ("JS:*render /srv/app/view.js:12", 12, "JS:*render"),
            ("libc.so.6`_int_malloc", 12, "_int_malloc"),
            ("finish_switch.isra.0", 9, "finish_s…"),
            ("[libc.so.6]", 8, "[libc.s…"),
            ("読み込みと書き込み", 6, "読み…"),
            ("anything", 2, ""),
        ] {
            assert_eq!(fit(name, room), expected);
        }
    }
}
