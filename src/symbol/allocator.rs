//! Tells a memory allocator's own code from the code that calls it.

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::{Regex, RegexBuilder};

use super::canonical::original_function;
use super::{NameStyle, basename};

/// The functions of an allocator that is linked into the program: its entry points, those that they jump to, and its
/// profiler. Rust's own layers above the allocator count too.
const FUNCTIONS: &str = r"^(
    (_rjem_|(\w+_)?je_|tc_|__libc_)?
        (malloc|calloc|realloc|[mrx]allocx|posix_memalign|aligned_alloc|memalign|p?valloc)(_default)?
    | ((\w+_)?je_)prof_\w+ | prof_backtrace\w* | prof_alloc_prep | prof_tctx_create
    | imalloc(_body|_sample|_no_sample|_fastpath)? | i[rx]allocx_prof(_sample)? | do_rallocx | do_realloc_nonnull_zero
    | (void\ ?\*\ ?)?(fallback_impl|fallbackNewImpl|newImpl|alignedNewImpl)(<.*>)?
    | tc_new(array)?(_aligned)?(_nothrow)? | (void\ ?\*\ ?)?tcmalloc::.* | MallocHook(::.*|_\w+) | operator\ new.*
    | (__rustc(\[\w+\])?::)?__r(ust|g|dl)_(re)?alloc(_zeroed)? | <?alloc::(alloc|raw_vec)::.*
    | .*GlobalAlloc(\ for\ .*)?>::\w+ | std::sys::(pal::unix::)?alloc::.*
)$";

/// Every name in `FUNCTIONS` contains one of these texts, mangled or not. Most other names contain none, and so need no
/// demangling.
const COMMON_SUBSTRINGS: [&str; 7] = ["lloc", "_Zn", "new", "NewImpl", "align", "prof_", "fallback_impl"];

static MATCHER: LazyLock<Regex> =
    LazyLock::new(|| RegexBuilder::new(FUNCTIONS).ignore_whitespace(true).unicode(false).build().expect("it is valid"));

/// Whether a frame is an allocator's. `symbol` may be mangled or empty. A program's own function may have such a name
/// too, so call this only for the frames at the leaf end of a stack.
pub fn is_allocator(symbol: &[u8], module: &[u8]) -> bool {
    let module = basename(module);
    if module.starts_with(b"libjemalloc") || module.starts_with(b"libtcmalloc") {
        return true;
    }
    COMMON_SUBSTRINGS.iter().any(|part| symbol.contains_str(part))
        && MATCHER.is_match(&original_function(&NameStyle::Tidy.apply(symbol)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allocator_that_is_linked_in_is_known_by_name() {
        let cases = [
            ("do_rallocx", true),
            ("imalloc_body.constprop.0", true),
            ("_Z13fallback_implILb0EEPvm", true),
            ("_Z15fallbackNewImplILb1EEPvm", true),
            ("_Znam", true),
            ("_rjem_je_malloc_default", true),
            ("tc_newarray_nothrow", true),
            ("tc_new_pattern", false),
            ("MallocHookTest", false),
            ("xmalloc", false),
        ];
        for (symbol, expected) in cases {
            assert_eq!(is_allocator(symbol.as_bytes(), b"/srv/app"), expected, "{symbol}");
        }
    }
}
