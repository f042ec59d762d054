//! The one function behind the names that compilers and linkers give its copies, parts and versions.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

/// A name with no dot of its own, its suffixes, and its symbol version. DTrace's ``module` `` may stand before it, and
/// a mark such as `_[k]` after it. A demangler writes each suffix in brackets, after a name that may have dots.
const SUFFIXED: &str = r"^(?:
        (?<name> (?:[^`]*`)? [^.@?`]+? ) (?: \.(?:isra|constprop|part|lto_priv|llvm)\.\d+ | \.cold(?:\.\d+)? )*
        (?: @@[A-Za-z][\w.]* | @[A-Z][A-Z0-9]*_[A-Z0-9_][\w.]*? )?
      | (?<demangled> .+? ) (?: \ \[clone\ (?:\.\w+)+\] | \ \(\.llvm\.\d+\) )+
    ) (?<mark> _\[\w\] )?$";

static MATCHER: LazyLock<Regex> =
    LazyLock::new(|| RegexBuilder::new(SUFFIXED).ignore_whitespace(true).unicode(false).build().expect("it is valid"));

/// `parse` for `parse.constprop.0.isra.0`, `parse.cold` or `parse@@LIB_1.2`.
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
