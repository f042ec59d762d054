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
pub use format::{Format, FrameChoice, Symbolizing};
pub use formats::jfr::LIVE;
pub use formats::process::ProcessChoice;
pub use formats::process::live::read as read_processes;
#[cfg(fuzzing)]
pub use formats::process::read_arbitrary_memory;
pub use formats::trace::GPU;
pub use load::{Loader, ReadSummary, no_dump, read_dump};
pub use registry::{DUMP_FORMATS, FORMATS};
