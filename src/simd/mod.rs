//! Scanners that look at many bytes at once. Each is tested against a plain twin that looks at one.

mod address;
mod bytes;
mod json_shape;
mod json_specials;
mod prefetch;

pub use address::after_perf_address;
pub use bytes::{common_prefix, find_all, find_either, find_near, find_text, has_either, leading_digits, word_starts};
pub use json_shape::{Shape, ShapeHasher};
pub use json_specials::Specials;
pub use prefetch::prefetch;
