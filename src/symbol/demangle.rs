//! Demangles C++ and Rust names, and decodes Rust's half-demangled legacy spelling.

use std::borrow::Cow;
use std::fmt::{self, Write};

use bstr::ByteSlice;

use crate::io::text::is_hex;

/// Returns the readable form of a name, with no return type, hash or crate disambiguator.
pub fn demangle(name: &[u8]) -> Cow<'_, [u8]> {
    // Version and PLT marks, as in `@plt`, are not part of the mangling.
    let (symbol, mark) = name.split_at(name.find_byte(b'@').unwrap_or(name.len()));
    match unmangled(symbol) {
        Some(text) => Cow::Owned([text.as_bytes(), mark].concat()),
        None => decode_rust_legacy(name),
    }
}

/// Whether a symbol is mangled. Mach-O puts an underscore of its own in front.
pub fn is_mangled(symbol: &[u8]) -> bool {
    matches!(symbol, [b'_', b'Z' | b'R', ..] | [b'_', b'_', b'Z' | b'R', ..])
}

fn unmangled(symbol: &[u8]) -> Option<String> {
    if !is_mangled(symbol) {
        return None;
    }
    let symbol = if symbol.starts_with(b"__") { &symbol[1..] } else { symbol };
    let mut text = Bounded(String::new());
    if let Ok(rust) = rustc_demangle::try_demangle(symbol.to_str().ok()?) {
        write!(text, "{rust:#}").ok()?;
    } else {
        let options = cpp_demangle::DemangleOptions::new().no_return_type();
        cpp_demangle::Symbol::new(symbol).ok()?.structured_demangle(&mut text, &options).ok()?;
        return Some(as_binutils_spells(&text.0));
    }
    Some(text.0)
}

/// Respells a name as binutils would. perf and gdb demangle with binutils, and a function should have one name
/// whichever tool it comes through.
fn as_binutils_spells(name: &str) -> String {
    const SUFFIXES: [(&str, &str); 5] = [
        ("(unsigned int)", "u"),
        ("(long)", "l"),
        ("(unsigned long)", "ul"),
        ("(long long)", "ll"),
        ("(unsigned long long)", "ull"),
    ];
    let mut spelt = String::with_capacity(name.len());
    let mut rest = name;
    while let Some(at) = memchr::memchr2(b'(', b',', rest.as_bytes()) {
        spelt += &rest[..at];
        rest = &rest[at..];
        let literal =
            SUFFIXES.iter().find_map(|(cast, suffix)| Some((leading_number(rest.strip_prefix(cast)?)?, suffix)));
        if let Some(((number, after), suffix)) = literal {
            spelt.extend([number, suffix]);
            rest = after;
        } else if rest.starts_with(", >") || rest.starts_with(", , ") {
            // An empty parameter pack leaves its comma behind.
            rest = &rest[2..];
        } else {
            spelt += &rest[..1];
            rest = &rest[1..];
        }
    }
    spelt + rest
}

fn leading_number(text: &str) -> Option<(&str, &str)> {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let after = digits.trim_start_matches(|digit: char| digit.is_ascii_digit());
    (after.len() < digits.len()).then(|| text.split_at(text.len() - after.len()))
}

/// A string that refuses to grow past a limit. Back-references let a short symbol stand for a name of any length.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > 1 << 18 { Err(fmt::Error) } else { Ok(()) }
    }
}

fn decode_rust_legacy(name: &[u8]) -> Cow<'_, [u8]> {
    let unhashed = name.len().checked_sub(19).filter(|&at| name[at..].starts_with(b"::h") && is_hex(&name[at + 3..]));
    let mut rest = &name[..unhashed.unwrap_or(name.len())];
    // Other languages look alike: .NET has `Type..ctor`, and Java has `Outer$C$1`.
    let only_rust = |text: &[u8]| text.starts_with(b"$LT$") || text.starts_with(b"$u") && escape(text).is_some();
    if unhashed.is_none() && !memchr::memchr_iter(b'$', rest).any(|at| only_rust(&rest[at..])) {
        return Cow::Borrowed(name);
    }
    let mut decoded = Vec::with_capacity(rest.len());
    while let Some((&byte, after)) = rest.split_first() {
        if let Some((character, after)) = escape(rest) {
            decoded.extend(character.encode_utf8(&mut [0; 4]).bytes());
            rest = after;
        } else if let Some(after) = rest.strip_prefix(b"..") {
            decoded.extend(b"::");
            rest = after;
        } else {
            let opens_segment = decoded.is_empty() || decoded.ends_with(b"::");
            if !(byte == b'_' && opens_segment && escape(after).is_some()) {
                decoded.push(byte);
            }
            rest = after;
        }
    }
    Cow::Owned(decoded)
}

/// Returns the character that a leading `$LT$` or `$u20$` stands for, and the text after it.
fn escape(text: &[u8]) -> Option<(char, &[u8])> {
    let text = text.strip_prefix(b"$")?;
    let length = text.iter().take(8).position(|&byte| byte == b'$')?;
    let character = match &text[..length] {
        b"LT" => '<',
        b"GT" => '>',
        b"LP" => '(',
        b"RP" => ')',
        b"RF" => '&',
        b"BP" => '*',
        b"SP" => '@',
        b"C" => ',',
        [b'u', code @ ..] if code.len() > 1 => char::from_u32(u32::from_str_radix(code.to_str().ok()?, 16).ok()?)?,
        _ => return None,
    };
    Some((character, &text[length + 1..]))
}
