//! Scanners that look at many bytes at once. Each is tested against a scalar version that looks at one byte at a time.
//!
//! They have a crate of their own so that a debug build can optimise them, and not the rest. Without that they are
//! slower than plain loops, and take a third of the tests' time. An inline function would be compiled with its caller, so
//! the public ones are inline only in a release build.
//!
//! The step of `find_all` is forced inline, which saves 6% of the instructions of `stackcollapse` on `perf script`
//! output. So is hashing a shape, whose figures are in `src/trace/mod.rs`.

mod bytes;
mod json;
mod tables;

pub use bytes::{
    after_perf_address, common_prefix, find_all, find_either, find_near, find_text, leading_digits, leading_printable,
    word_starts,
};
pub use json::{Shape, ShapeHasher, StringScanner};
pub use tables::{find_in_four, prefetch};
