//! Scanners that look at many bytes at once. Each is tested against a scalar version that looks at one byte at a time.

mod bytes;
mod json;

pub use bytes::{
    after_perf_address, common_prefix, find_all, find_either, find_near, find_text, has_either, leading_digits,
    prefetch, word_starts,
};
pub use json::{Shape, ShapeHasher, StringScanner};
