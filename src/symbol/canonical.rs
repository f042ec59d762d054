//! Reduces the many spellings of a function to one. Tools, compiler versions and optimisations each add their own parts
//! to a name.

use std::borrow::Cow;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::{Regex, RegexBuilder};

use super::NameStyle;
use super::frame::without_mark;

/// Compilers give these to the copies and parts of a function, sometimes with a number after them.
const CLONE_SUFFIXES: [&str; 8] =
    [".constprop", ".isra", ".part.", ".cold", ".lto_priv", ".llvm.", ".localalias", ".abi0"];

/// Returns the function's path alone: `a::Mutex::lock` for `<a[1f2e]::Mutex<T>>::lock::h0123456789abcdef`, and
/// `pthread_cond_wait` for ``libc.so.6`___pthread_cond_wait@@GLIBC_2.3.2``. A closure counts as its enclosing function.
/// The table of wait functions is written in these names.
pub fn canonical_name(name: &[u8]) -> Vec<u8> {
    let name = without_mark(name);
    let name = name.rsplit(|byte| b"`!".contains(byte)).next().unwrap_or(name);
    let short = NameStyle::Short.apply(name).replace("(anonymous namespace)::", "");
    let mut name = without_square_brackets(&short);
    if let Some(path) = path_of_qualified_self(&name) {
        name = path;
    }
    let mut name = name.trim_ascii();
    // A function template may be printed with its return type.
    if name.contains_str("::") && !name.contains_str("operator ") {
        name = name.rsplit_str(" ").next().unwrap_or(name);
    }
    for end in ["@", "::{{", "::{closure"].into_iter().chain(CLONE_SUFFIXES) {
        name = &name[..name.find(end).unwrap_or(name.len())];
    }
    // The C library has several spellings of each function.
    let name = name.strip_prefix(b"__GI_").unwrap_or(name).trim_start_with(|letter| letter == '_');
    name.strip_prefix(b"libc_").unwrap_or(name).to_vec()
}

/// Drops crate hashes, ABI tags, gdb's `[clone .cold]` and Go's type arguments.
fn without_square_brackets(name: &[u8]) -> Vec<u8> {
    let mut kept = Vec::with_capacity(name.len());
    let mut depth = 0usize;
    for &byte in name {
        match byte {
            b'[' => depth += 1,
            b']' => depth = depth.saturating_sub(1),
            _ if depth == 0 => kept.push(byte),
            _ => {}
        }
    }
    kept
}

/// Turns Rust's `<Type>::method` and `<Type as Trait>::method` into `Type::method`. A blanket implementation, such as
/// `<F as Trait>`, is named after its trait.
fn path_of_qualified_self(name: &[u8]) -> Option<Vec<u8>> {
    let (inside, method) = name.strip_prefix(b"<")?.split_once_str(">::")?;
    let (own_type, its_trait) = inside.split_once_str(" as ").unwrap_or((inside, inside));
    let own_type = own_type.rsplit(|byte| b"& ".contains(byte)).next().unwrap_or(own_type);
    let scope = if own_type.contains_str("::") { own_type } else { its_trait };
    Some([scope, b"::", method].concat())
}

/// Splits a name into words in lower case, whether it is written `take_spinlock`, `TakeSpinLock` or `Ring::take`.
pub fn words_of(name: &[u8]) -> Vec<Vec<u8>> {
    let is_one_word = |before: &u8, after: &u8| !(before.is_ascii_lowercase() && after.is_ascii_uppercase());
    let pieces = name.split(|byte| !byte.is_ascii_alphabetic());
    pieces.flat_map(|piece| piece.chunk_by(is_one_word)).map(<[u8]>::to_ascii_lowercase).collect()
}

/// Matches a name with no dot of its own, followed by a compiler's suffixes and a symbol version. DTrace's ``module` ``
/// may come before the name, and a mark such as `_[k]` after it. A demangler writes each suffix in brackets, after a
/// name that may have dots.
const SUFFIXED: &str = r"^(?:
        (?<name> (?:[^`]*`)? [^.@?`]+? ) (?: \.(?:isra|constprop|part|lto_priv|llvm)\.\d+ | \.cold(?:\.\d+)? )*
        (?: @@[A-Za-z][\w.]* | @[A-Z][A-Z0-9]*_[A-Z0-9_][\w.]*? )?
      | (?<demangled> .+? ) (?: \ \[clone\ (?:\.\w+)+\] | \ \(\.llvm\.\d+\) )+
    ) (?<mark> _\[\w\] )?$";

static MATCHER: LazyLock<Regex> =
    LazyLock::new(|| RegexBuilder::new(SUFFIXED).ignore_whitespace(true).unicode(false).build().expect("it is valid"));

/// Returns the function behind a compiler's clone or a linker's version: `parse` for `parse.constprop.0.isra.0`,
/// `parse.cold` or `parse@@LIB_1.2`.
pub fn original_function(name: &[u8]) -> Cow<'_, [u8]> {
    let Some(parts) = memchr::memchr2(b'.', b'@', name).and_then(|_| MATCHER.captures(name)) else {
        return name.into();
    };
    let original = parts.name("name").or(parts.name("demangled")).map_or(name, |part| part.as_bytes());
    match parts.name("mark") {
        Some(mark) => [original, mark.as_bytes()].concat().into(),
        None => original.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_function_has_one_canonical_name() {
        let cases = [
            ("a::Mutex::lock", "a::Mutex::lock"),
            ("<a::Mutex>::lock", "a::Mutex::lock"),
            ("<a[1f2e]::Mutex<u32>>::lock", "a::Mutex::lock"),
            ("a::Mutex<T>::lock::h0123456789abcdef", "a::Mutex::lock"),
            ("a::Mutex<u32>::lock<u32>::{closure#0}", "a::Mutex::lock"),
            ("<&a::Mutex<T> as core::ops::Drop>::drop", "a::Mutex::drop"),
            ("<F as core::ops::function::FnOnce<A>>::call_once", "core::ops::function::FnOnce::call_once"),
            ("void std::call_once<void (&)()>(std::once_flag&, void (&)())", "std::call_once"),
            ("(anonymous namespace)::Pool::take(int) [clone .cold]", "Pool::take"),
            ("__new_sem_wait_slow.constprop.0", "new_sem_wait_slow"),
            ("libc.so.6`___pthread_cond_wait@@GLIBC_2.3.2", "pthread_cond_wait"),
            ("__GI___libc_pause", "pause"),
            ("ntdll!NtDelayExecution", "NtDelayExecution"),
            ("sync.(*Mutex).Lock", "sync.(*Mutex).Lock"),
            ("runtime.futex.abi0", "runtime.futex"),
        ];
        for (name, expected) in cases {
            assert_eq!(canonical_name(name.as_bytes()).as_bstr(), expected, "{name}");
        }
    }

    #[test]
    fn words_end_at_marks_and_at_capitals() {
        assert_eq!(bstr::join(" ", words_of(b"Ring::takeSpinLock_slow2")), b"ring take spin lock slow");
    }

    #[test]
    fn suffixes_and_versions_go() {
        let cases = [
            ("parse.constprop.1.isra.0", "parse"),
            ("parse.part.0.cold", "parse"),
            ("parse.cold.2", "parse"),
            ("db::flush.llvm.8311405928361", "db::flush"),
            ("memcpy@GLIBC_2.2.5", "memcpy"),
            ("__libc_start_main@@GLIBC_2.34", "__libc_start_main"),
            ("libc.so.6`qsort.lto_priv.0", "libc.so.6`qsort"),
            ("do_poll.constprop.0_[k]", "do_poll_[k]"),
            ("log(char const*, ...) [clone .isra.0] [clone .cold]", "log(char const*, ...)"),
        ];
        for (name, original) in cases {
            assert_eq!(original_function(name.as_bytes()), original.as_bytes(), "{name}");
        }
    }

    #[test]
    fn other_dots_and_at_signs_stay() {
        for name in ["shop.Cache.cold", "memcpy@plt", "parse.isra", "Job.part", "?run@@YAXXZ", "draw@view.js", ".cold"]
        {
            assert_eq!(original_function(name.as_bytes()), name.as_bytes(), "{name}");
        }
    }
}
