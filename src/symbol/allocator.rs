//! Telling a memory allocator's own code from that which asks it for memory.

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::{Regex, RegexBuilder};

use super::{NameStyle, basename};

/// The ways into an allocator that is linked into the program, and Rust's own layers above those.
const FUNCTIONS: &str = r"^(
    (je_|_rjem_(je_)?|tc_|__libc_)?(malloc|calloc|realloc|[mr]allocx|posix_memalign|aligned_alloc|memalign|p?valloc)(_default)?
    | (_rjem_)?je_prof_\w+ | prof_backtrace\w* | tc_new\w* | tcmalloc::.* | MallocHook.* | operator\ new.*
    | (__rustc(\[\w+\])?::)?__r(ust|g|dl)_(re)?alloc(_zeroed)? | <?alloc::(alloc|raw_vec)::.* | .*GlobalAlloc>::\w+
)$";

static MATCHER: LazyLock<Regex> =
    LazyLock::new(|| RegexBuilder::new(FUNCTIONS).ignore_whitespace(true).unicode(false).build().expect("it is valid"));

/// `symbol` may be mangled, or empty.
pub fn is_allocator(symbol: &[u8], module: &[u8]) -> bool {
    let module = basename(module);
    let may_be = ["lloc", "_Zn", "new", "align", "prof_"].iter().any(|part| symbol.contains_str(part));
    module.starts_with(b"libjemalloc")
        || module.starts_with(b"libtcmalloc")
        || may_be && MATCHER.is_match(&NameStyle::Tidy.apply(symbol))
}
