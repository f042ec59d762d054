//! What a frame's name means: tidying, demangling, its source position, and whether it only waits.

pub mod allocator;
pub mod brackets;
mod canonical;
mod copies;
mod demangle;
mod entry;
pub mod java;
pub mod label;
mod library;
mod module;
mod parts;
pub mod perf;
mod tidy;
mod wait_functions;
pub mod waits;

pub use copies::original_function;
pub use demangle::is_mangled;
pub use entry::is_entry_point;
pub use library::is_c_library;
pub use module::{DELETED, basename};
pub use parts::{FrameParts, SourceVersion, with_position};
pub use tidy::{NameStyle, without_offset};
