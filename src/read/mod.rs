//! From bytes to samples. Each module here uses only those before it:
//! `emit`, `format`, `common`, `formats`, `foreign`, `registry`, `detect`, `load`.

mod common;
mod detect;
mod emit;
mod foreign;
mod format;
mod formats;
mod load;
mod registry;

pub use emit::Demand;
pub use format::{Format, Symbolizing};
pub use load::{Loader, Reading, read_dump, read_process};
pub use registry::{DUMP_FORMATS, FORMATS};
