//! From addresses to functions: mappings, ELF, DWARF, unwinding, kallsyms and JIT maps.

mod debug_info;
mod elf;
mod files;
mod jit;
mod kallsyms;
mod kernel;
mod maps;
mod modules;
mod plt;
mod program;
mod search;
mod spans;
mod symbols;
mod unwind;
mod unwind_rules;

pub use debug_info::Function;
pub use files::Store;
pub use maps::{AddressSpace, Mapping};
pub use modules::{Detail, Lack, ModuleId, ModuleKind, Modules, Provenance};
pub use search::SymbolSearch;
pub use unwind::{Cpu, Registers, Stop, Unwinder};
