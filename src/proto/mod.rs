//! Protocol buffers: a walk over a stream's top-level fields, one over a message in memory, and pprof's schema.

mod fields;
pub mod pprof;
pub mod wire;

pub use fields::{FieldHead, MAX_HEAD, next_field, starts_with_a_line};
