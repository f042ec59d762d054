//! Protocol buffers: a walk over a stream's top-level fields, the wire format of a message in memory, and pprof's
//! schema.

pub mod pprof;
mod stream;
pub mod wire;

pub use stream::{FieldHead, MAX_FIELD_HEAD, NextField, buffer_field, first_field, next_field, starts_with_a_line};
