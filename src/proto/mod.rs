//! Protocol buffers: a walk over a stream's top-level fields, and pprof's schema.

pub mod pprof;
