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
mod kallsyms;
mod kernel;
mod maps;
mod missing;
mod module;
mod modules;
mod plt;
mod program;
mod search;
mod spans;
mod symbols;
mod unwind;

pub use container::{Container, Containers};
pub use dwarf::Detail;
pub use files::Store;
pub use find::Provenance;
pub use frames::{FrameCache, NativeFrame};
pub use maps::{AddressSpace, Location, Mapping};
pub use module::{Module, ModuleKind};
pub use modules::Modules;
pub use search::SymbolSearch;
pub use unwind::{Cpu, MemoryCopy, Registers, Stop, ThreadState, Unwinder};
