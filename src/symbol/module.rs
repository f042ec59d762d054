//! The module that some frames carry in their text.

use bstr::ByteSlice;

use super::SourceLocation;

pub fn basename(path: &[u8]) -> &[u8] {
    &path[path.rfind_byte(b'/').map_or(0, |slash| slash + 1)..]
}

/// The module of ``libc.so.6`malloc``, or of `[libc.so.6]`, which stands for code with no symbol.
pub fn module_in_frame(frame: &[u8]) -> Option<&[u8]> {
    if let Some((module, _)) = frame.split_once_str("`") {
        // Microsoft's C++ names and Ruby's methods have backticks of their own.
        let is_part_of_name = matches!(module, [] | [.., b' ' | b':']) || module.contains(&b'<');
        return (!is_part_of_name).then_some(module);
    }
    let name = without_mark(&frame[..SourceLocation::name_length(frame)]);
    let inside = name.strip_prefix(b"[")?.strip_suffix(b"]")?;
    // `--addrs` adds the address.
    let module = inside.split_once_str(" <").map_or(inside, |(module, _)| module);
    (!matches!(module, b"" | b"unknown" | b"hidden") && !module.contains(&b' ')).then_some(module)
}

/// A name without `_[k]` or its kin.
pub(super) fn without_mark(name: &[u8]) -> &[u8] {
    match name {
        [unmarked @ .., b'_', b'[', _, b']'] => unmarked,
        _ => name,
    }
}
