//! What a frame's name means: tidying, demangling, its source position, and whether it only waits.

pub mod brackets;
mod demangle;
pub mod idle;
mod location;
mod tidy;

pub use location::{SourceLocation, with_position};
pub use tidy::{NameStyle, without_offset};
