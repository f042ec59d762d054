//! Scanners that look at many bytes at once. Each is tested against a scalar version that looks at one byte at a time.
//!
//! The step of `find_all` is forced inline, which saves 6% of the instructions of `stackcollapse` on `perf script`
//! output. So is hashing a shape, whose figures are in `trace/mod.rs`.

mod bytes;
mod json;

pub use bytes::{
    after_perf_address, common_prefix, find_all, find_either, find_near, find_text, leading_digits, prefetch,
    word_starts,
};
pub use json::{Shape, ShapeHasher, StringScanner};
