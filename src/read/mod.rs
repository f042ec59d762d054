//! From bytes to samples. Each module here uses only those before it in this order: `emit`, `format`, `common`,
//! `formats`, `unsupported`, `registry`, `detect`, `load`.

mod common;
mod detect;
mod emit;
mod format;
mod formats;
mod load;
mod registry;
mod unsupported;

pub use common::off_cpu::{OFF_CPU, WALL};
pub use emit::ReportRequirements;
pub use format::{Format, Symbolizing};
pub use load::{Loader, ReadSummary, read_dump, read_process};
pub use registry::{DUMP_FORMATS, FORMATS};
