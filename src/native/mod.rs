//! From addresses to functions, for any input that holds addresses.
//!
//! - An `AddressSpace` turns an address into a `Location` in one of the `Modules`.
//! - The `Unwinder` finds the locations of a thread's callers.
//! - A `FrameCache` turns a location into frames, and gathers what could not be named for one note.

mod dwarf;
mod elf;
mod find;
mod frames;
mod go;
mod go_table;
mod jit;
mod kernel;
mod location_cache;
mod maps;
mod missing;
mod modules;
mod plt;
mod program;
mod returns;
mod source;
mod symbols;
mod unwind;

pub use dwarf::{Detail, StructLayouts};
pub use find::{Container, Containers, Provenance, Store, SymbolSearch, innermost_id, path_of};
pub use frames::FrameCache;
pub use go_table::{GoFrame, GoFunction, GoTable};
#[cfg(fuzzing)]
pub use jit::JitDump;
pub use jit::Placement;
pub use location_cache::LocationCache;
pub use maps::{AddressSpace, Location, Mapping};
pub use modules::{Module, ModuleId, ModuleKind, Modules, is_anonymous};
pub use returns::Callers;
pub use source::{SourceFile, SourceSearch, recorded_paths};
pub use unwind::{Cpu, Memory, MemoryCopy, Registers, Stop, ThreadState, Unwinder};
