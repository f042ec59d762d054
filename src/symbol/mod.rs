//! What is known about a frame from its name: demangling and tidying it, finding its source position, and telling
//! whether it only waits.

pub mod allocator;
pub mod brackets;
mod canonical;
mod demangle;
mod frame;
mod java;
pub mod kernel;
pub mod label;
mod library;
pub mod perf;
mod tidy;
mod wait_functions;
pub mod waits;

pub use canonical::original_function;
pub use demangle::is_mangled;
pub use frame::{DELETED, FrameInfo, SourceVersion, Spelling, basename, with_position};
pub use java::java_name;
pub use library::{is_c_library, is_entry_point, is_installed_package};
pub use tidy::{NameStyle, class_without_serial, without_offset};
