//! From addresses to functions, for any input that holds addresses.
//!
//! - An `AddressSpace` turns an address into a `Location` in one of the `Modules`.
//! - The `Unwinder` finds the locations of a thread's callers.
//! - A `FrameCache` turns a location into frames, and gathers what could not be named for one note.

mod container;
mod dwarf;
mod elf;
mod files;
mod find;
mod frames;
mod go;
mod jit;
mod jitdump;
mod kallsyms;
mod kernel;
mod maps;
mod missing;
mod module;
mod modules;
mod plt;
mod program;
mod returns;
mod search;
mod source;
mod spans;
mod symbols;
mod unwind;

pub use container::{Container, Containers, innermost_id};
pub use dwarf::Detail;
pub use files::Store;
pub use find::Provenance;
pub use frames::FrameCache;
#[cfg(fuzzing)]
pub use jitdump::JitDump;
pub use jitdump::Placement;
pub use maps::{AddressSpace, Location, Mapping};
pub use module::{Module, ModuleId, ModuleKind, is_anonymous};
pub use modules::Modules;
pub use returns::Callers;
pub use search::{SymbolSearch, path_of};
pub use source::{SourceFile, SourceSearch, recorded_paths};
pub use unwind::{Cpu, Memory, MemoryCopy, Registers, Stop, ThreadState, Unwinder};
